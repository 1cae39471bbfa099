"""Find the fastest way of making large matrix products on an OpenCL device, and store it.

It tries ndres's tiled kernel, and CLBlast with one set of parameters after another until the time
is up. Every candidate's results are checked. Nobody has to run this: each device has defaults.
"""

import argparse
import math
import os
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import ndres as nd
from ndres import _core, _writing
from ndres._cli import trial
from ndres._cli.info import find_device
from ndres._cli.output import CommandError
from ndres._cli.trial import Outcome, Parameters, Trial

DTYPES = ["float32", "float64", "complex64", "complex128"]
THRESHOLD = "XGEMM_MIN_INDIRECT_SIZE"  # below this side, CLBlast runs its direct kernel
ALWAYS_DIRECT = 1 << 20
SWITCHES = ["SA", "SB", "STRM", "STRN"]
CLEAR_GAIN = 1.03  # anything less may be noise

# Winners in CLBlast's tuning database, in the order of `_core._gemm_choice`.
GPU_WINNERS = [
    (32, 2, 16, 16, 128, 32, 8, 128, 1, 1, 1, 1, 4, 4),  # RTX 5070 Laptop
    (16, 2, 8, 8, 32, 8, 16, 128, 1, 0, 1, 1, 4, 8),  # RTX 4080
    (32, 2, 32, 32, 128, 8, 8, 64, 0, 1, 1, 1, 4, 4),  # RTX 4090
    (32, 2, 8, 8, 64, 32, 16, 128, 1, 1, 1, 1, 2, 2),  # RTX 3080
    (32, 2, 8, 8, 32, 16, 16, 64, 1, 1, 0, 0, 4, 4),  # A100
    (32, 2, 16, 16, 128, 16, 8, 64, 1, 1, 1, 0, 4, 1),  # RX 6900 XT
    (32, 2, 16, 16, 64, 8, 8, 32, 0, 1, 1, 0, 4, 4),  # RX 7900 XTX
    (32, 2, 16, 8, 64, 16, 8, 128, 1, 1, 0, 1, 4, 8),  # RX 9070 XT
    (16, 2, 8, 8, 64, 16, 8, 64, 1, 1, 0, 1, 1, 2),  # Iris Xe
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="opencl", help="default: the strongest OpenCL device")
    add("--dtypes", nargs="+", choices=DTYPES, help="default: float32, and float64 if it has that")
    add("--seconds", type=float, default=180, help="the most that it takes; default: 180")
    add("--reset", action="store_true", help="remove what is stored, and go back to the defaults")


class Progress:
    """A bar of the time spent, which a terminal shows below the lines that are printed."""

    WIDTH = 40

    def __init__(self, seconds: float) -> None:
        self.start, self.seconds = time.monotonic(), seconds

    def _show(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)

    def draw(self) -> None:
        spent = min(time.monotonic() - self.start, self.seconds)
        bar = "#" * round(self.WIDTH * spent / self.seconds)
        self._show(f"[{bar:.<{self.WIDTH}}] {spent:.0f} of {self.seconds:.0f} s")

    def print(self, line: str) -> None:
        self._show("")
        print(line, flush=True)


def neighbours(parameters: Parameters) -> list[Parameters]:
    """Those with one value changed, or two that have to change together."""
    groups = [[name] for name in parameters if name != THRESHOLD]
    groups += [["MDIMA", "MDIMC"], ["NDIMB", "NDIMC"], ["MWG", "VWM"], ["NWG", "VWN"], ["SA", "SB"]]
    found = []
    for names in groups:
        if names[0] in SWITCHES:
            found.append(parameters | {name: 1 - parameters[name] for name in names})
        else:
            found.append(parameters | {name: parameters[name] * 2 for name in names})
            found.append(parameters | {name: parameters[name] // 2 for name in names})
    return found


def crossover(sides: list[int], direct: list[float], indirect: list[float]) -> int:
    """The side from which CLBlast's indirect kernel stays ahead of its direct one."""
    behind = [side for side, d, i in zip(sides, direct, indirect, strict=True) if d < i]
    return max(behind) * 3 // 2 if behind else 1


class Search:
    """For one dtype. It climbs from the best set of parameters so far to a better neighbour."""

    def __init__(self, device: nd.Device, dtype: str, deadline: float, progress: Progress) -> None:
        self.device, self.dtype, self.deadline, self.progress = device, dtype, deadline, progress
        _, self.present, _ = _core._gemm_choice(device, dtype)
        self.best = self.present | {THRESHOLD: 1}
        self.best_seconds: list[float] = []
        self.sides: list[int] | None = None

    def attempt(self, label: str, by_clblast: bool, parameters: Parameters | None) -> Outcome:
        candidate = Trial(self.device.name, self.dtype, by_clblast, parameters, self.sides)
        outcome = trial.run(candidate, self.deadline, self.progress.draw)
        verdict = outcome.problem
        if outcome.seconds:
            self.sides = trial.SIDES[: len(outcome.seconds)]
            rate = trial.operations(self.dtype, self.sides[-1] ** 3) / outcome.seconds[-1]
            verdict = f"{rate / 1e9:,.1f} GFLOP/s"
        self.progress.print(f"  {label:<50} {verdict}")
        return outcome

    def try_parameters(self, parameters: Parameters) -> None:
        values = " ".join(str(value) for name, value in parameters.items() if name != THRESHOLD)
        seconds = self.attempt(f"CLBlast {values}", True, parameters).seconds
        if seconds and (not self.best_seconds or seconds[-1] * CLEAR_GAIN < self.best_seconds[-1]):
            self.best, self.best_seconds = parameters, seconds

    def fits(self, parameters: Parameters) -> bool:
        """This process makes no product, so it may choose anything until `run` ends."""
        return _core._choose_gemm(self.device, self.dtype, True, parameters)

    def candidates(self) -> Iterator[Parameters]:
        has_teams = self.best["MDIMC"] * self.best["NDIMC"] > 1  # else it is a CPU
        winners = [dict(zip(self.best, (*row, 1), strict=True)) for row in GPU_WINNERS]
        tried, rng = [self.best], random.Random(0)
        while time.monotonic() < self.deadline:
            fresh = [each for each in winners * has_teams if each not in tried][:1]
            fresh = fresh or [each for each in neighbours(self.best) if each not in tried]
            if not fresh:
                return
            tried.append(rng.choice(fresh))
            if self.fits(tried[-1]):
                yield tried[-1]

    def run(self) -> bool:
        """Makes the winner the device's choice. False, and no change, if nothing was compared."""
        tiled = self.attempt("ndres's tiled kernel", False, None).seconds
        if tiled:
            self.try_parameters(self.best)
        if not self.best_seconds:
            return False
        always_direct = self.best | {THRESHOLD: ALWAYS_DIRECT}
        direct = self.attempt("CLBlast's direct kernel", True, always_direct).seconds
        for parameters in self.candidates():
            self.try_parameters(parameters)

        threshold, fastest = self.present[THRESHOLD], self.best_seconds[-1]
        if direct and self.sides:
            threshold = crossover(self.sides, direct, self.best_seconds)
            fastest = min(fastest, direct[-1])
        chosen = self.best | {THRESHOLD: threshold}
        return _core._choose_gemm(self.device, self.dtype, fastest < tiled[-1], chosen)


def describe(device: nd.Device, dtype: str) -> str:
    by_clblast, _, tuned = _core._gemm_choice(device, dtype)
    way = "CLBlast" if by_clblast else "ndres's tiled kernel"
    return f"{way}, {'as tuned' if tuned else 'by default'}"


def file_of(device: nd.Device) -> Path:
    path = _core._tuning_file_path(device)
    if not path:
        raise CommandError("there is no folder to store the result in; set XDG_CACHE_HOME or HOME")
    return Path(os.fsdecode(path))


def store(device: nd.Device) -> None:
    with _writing.replacing(str(file_of(device))) as draft:
        draft.write(_core._tuning_file_contents(device))


def tune(device: nd.Device, dtypes: list[str], seconds: float) -> bool:
    path = file_of(device)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise CommandError(f"cannot write to {path.parent}; set XDG_CACHE_HOME to another folder")
    progress, end = Progress(seconds), time.monotonic() + seconds
    names = " ".join(name for name in _core._gemm_choice(device, "float32")[1] if name != THRESHOLD)
    print(f"{device}: {device.description}\nCLBlast's parameters are {names}.")
    complete = True
    for done, dtype in enumerate(dtypes):
        progress.print(f"\n{dtype}")
        share = (end - time.monotonic()) / (len(dtypes) - done)
        if Search(device, dtype, time.monotonic() + share, progress).run():
            store(device)
            progress.print(f"{dtype} products use {describe(device, dtype)}; stored in {path}")
        else:
            complete = False
            progress.print(f"Nothing is stored for {dtype}; if time ran out, give more --seconds")
    return complete


def run(options: argparse.Namespace) -> bool:
    if not 0 < options.seconds < math.inf:
        raise CommandError(f"--seconds cannot be {options.seconds}")
    device = find_device(options.device)
    if device == "cpu":
        raise CommandError("only OpenCL devices are tuned; cpu uses NumPy's BLAS")
    usable = [each for each in DTYPES if device.has_float64 or each in ("float32", "complex64")]
    dtypes = list(dict.fromkeys(options.dtypes or [each for each in DTYPES[:2] if each in usable]))
    if not set(dtypes) <= set(usable):
        raise CommandError(f"{device} has no double precision")
    try:
        if options.reset:
            file_of(device).unlink(missing_ok=True)
            print(f"{device} uses the defaults")
            return True
        if problem := _core._clblast_problem():
            raise CommandError(f"there is nothing to tune: {problem}")
        return tune(device, dtypes, options.seconds)
    except OSError as error:
        raise CommandError(error) from error
