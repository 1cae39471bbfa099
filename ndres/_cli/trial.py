"""Checks and times one way of making large products, in a process of its own.

Unsuitable parameters can crash a driver, a build cannot be interrupted, and CLBlast never gets its
own parameters back once it has been given others.
"""

import itertools
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

import ndres as nd
from ndres import _core

Parameters = dict[str, int]

SIDES = [256, 512, 1024, 2048, 4096]
LONG_ENOUGH = 0.005  # seconds, beside which the cost of a launch is nothing
TIMING_SECONDS = 0.1
AWKWARD_SHAPE = 301, 271, 290  # m, k and n, which no tile divides


@dataclass(frozen=True)
class Trial:
    device: str
    dtype: str
    by_clblast: bool
    parameters: Parameters | None  # None leaves CLBlast untuned
    sides: list[int] | None = None  # None goes through SIDES until a product takes long enough


@dataclass(frozen=True)
class Outcome:
    """The time of a square product of each side, or why there is none."""

    seconds: list[float] = field(default_factory=list)
    problem: str = ""


class Failure(Exception):
    pass


def operations(dtype: str, multiplications: int) -> int:
    return (8 if np.dtype(dtype).kind == "c" else 2) * multiplications


def whole_numbers(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Any:
    """So small that their products are exact, in whatever order they are added."""
    parts = 2 if np.dtype(dtype).kind == "c" else 1
    numbers = rng.integers(-1, 2, (*shape[:-1], parts * shape[-1]), np.int8)
    return numbers.astype(np.finfo(dtype).dtype).view(dtype)


def is_product(c: Any, a: Any, b: Any) -> bool:
    """Freivalds's test, exact for `whole_numbers`: c and a @ b do the same to a random vector."""
    b, c = (b[:, None], c[..., None]) if b.ndim == 1 else (b, c)
    a, c = (a[None], c[None]) if a.ndim == 1 else (a, c)
    probe = np.random.default_rng(0).integers(1, 1000, (b.shape[-1], 1)).astype(np.float64)
    return bool(np.array_equal(c @ probe, a @ (b @ probe)))


def check(trial: Trial, a: Any, b: Any, x: nd.NDArray, y: nd.NDArray) -> None:
    """`x` and `y` are `a` and `b` on the device."""
    nd.sync()
    launches = nd.stats()["kernels"]
    product = (x @ y).to_numpy()
    if trial.by_clblast and nd.stats()["kernels"] > launches:
        raise Failure("CLBlast did not take it")
    if not is_product(product, a, b):
        raise Failure("wrong result")


def best_time(x: nd.NDArray, y: nd.NDArray) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        nd.sync(x @ y)
        times.append(time.perf_counter() - start)
    return min(times)


def perform(trial: Trial) -> list[float]:
    if not _core._choose_gemm(
        nd.Device(trial.device), trial.dtype, trial.by_clblast, trial.parameters
    ):
        raise Failure("does not fit the device")
    rng = np.random.default_rng(0)
    m, k, n = AWKWARD_SHAPE
    a, b = whole_numbers(rng, (m, k), trial.dtype), whole_numbers(rng, (k, n), trial.dtype)
    for x, y in itertools.product(*([nd.array(h), nd.array(h.T.copy()).T] for h in (a, b))):
        check(trial, a, b, x, y)

    seconds = []
    for side in trial.sides or SIDES:
        a, b = whole_numbers(rng, (2, side, side), trial.dtype)
        x, y = nd.array(a), nd.array(b)
        check(trial, a, b, x, y)
        seconds.append(best_time(x, y))
        if trial.sides is None and seconds[-1] > LONG_ENOUGH:
            break
    return seconds


def run_here(trial: Trial) -> Outcome:
    try:
        with nd.NDManager(trial.device), nd.fallback("error"):
            return Outcome(perform(trial))
    except (Failure, nd.DeviceError, MemoryError) as error:
        return Outcome(problem=str(error).partition("\n")[0])


def run(
    trial: Trial, deadline: float = math.inf, on_tick: Callable[[], None] = lambda: None
) -> Outcome:
    """Gives up at `deadline`, a time of `time.monotonic`."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, json.dumps(asdict(trial))],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as child:
        try:
            while (left := deadline - time.monotonic()) > 0:
                on_tick()
                try:
                    output, _ = child.communicate(timeout=min(left, 0.25))
                except subprocess.TimeoutExpired:
                    continue
                lines = output.splitlines() or [""]
                reports = [line for line in lines if line.startswith('{"seconds"')]
                if child.returncode or not reports:
                    return Outcome(problem=f"failed with status {child.returncode}: {lines[-1]}")
                return Outcome(**json.loads(reports[-1]))
            return Outcome(problem="out of time")
        finally:
            child.kill()


if __name__ == "__main__":
    print("\n" + json.dumps(asdict(run_here(Trial(**json.loads(sys.argv[1]))))), flush=True)
