"""Runs random programs on ndres and on NumPy, and compares all that they see.

    python tests/program_runner.py 0 10000 --device cpu --length 60 [--mode tight] [--no-reads]

tries seeds 0 to 9999, and prints each failing program, cut down to the lines that matter.
"""

import argparse
import contextlib
import contextvars
import gc
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from program_writer import Writer

import ndres as nd


def data(seed, shape, dtype, order):
    """Small whole numbers."""
    low = 0 if np.dtype(dtype).kind in "ub" else -4
    parts = np.random.default_rng(seed).integers(low, 2 if dtype == "bool" else 6, (2, *shape))
    values = parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]
    return np.array(values, dtype, order=order)


def indices(seed, shape, length):
    return np.random.default_rng(seed).integers(-length, length, shape)


def observer(seen):
    def see(x):
        seen.append((sys._getframe(1).f_lineno, np.array(x)))

    return see


def numpy_names(seen):
    return {
        "xp": np,
        "data": data,
        "indices": indices,
        "see": observer(seen),
        # NumPy does not always read an overlapping source before it stores.
        "first": lambda x: x.copy() if isinstance(x, np.ndarray) else x,
        "sync": lambda *arrays: None,
        "export": np.ndarray.view,
        "share": np.ndarray.view,
        "scope": contextlib.nullcontext,
        "keep": lambda manager, x: None,
        "borrow": lambda host: contextlib.nullcontext(host.view()),
    }


def ndres_names(seen, manager):
    return {
        "xp": nd,
        "data": data,
        "indices": indices,
        "see": observer(seen),
        "first": lambda x: x,
        "sync": nd.sync,
        "export": lambda x: np.asarray(x, copy=False),
        "share": lambda host: nd.asarray(host, copy=False),
        "scope": nd.NDManager,
        "keep": nd.NDManager.keep,
        "borrow": manager.borrow,
    }


class Shortage:
    """Keeps memory tight. A line that runs out is run again without a limit."""

    def __init__(self, seed, device):
        self.random = random.Random(seed)
        self.device = device
        self.failures = 0

    def run(self, line, names):
        room = self.random.choice([0, 10_000, 30_000, 60_000, 200_000])
        nd.set_memory_limit(nd.stats(self.device)["live_bytes"] + room, self.device)
        try:
            exec(line, names)
        except MemoryError:
            self.failures += 1
            nd.set_memory_limit(None, self.device)
            exec(line, names)
        finally:
            # Blocks close in the shortage, but a borrow needs memory to begin and end.
            if names["borrows"]:
                nd.set_memory_limit(None, self.device)


class Relay:
    """Hands each line to one of a few threads, each of which has a tape of its own."""

    threads = [ThreadPoolExecutor(1) for _ in range(3)]

    def __init__(self, seed, device):
        self.random = random.Random(seed)

    def run(self, line, names):
        thread = self.random.choice(self.threads)
        thread.submit(contextvars.copy_context().run, exec, line, names).result()


MODES = {"plain": lambda seed, device: None, "tight": Shortage, "threads": Relay}


def through_mode(line):
    statement = line.lstrip()
    if statement.startswith("with "):
        return line
    return f"{line[: -len(statement)]}mode.run({statement!r}, globals())"


def expected_of(lines):
    seen = []
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        exec("\n".join(lines), numpy_names(seen))
    return seen


def seen_by_ndres(lines, device, mode=None):
    seen = []
    with nd.NDManager(device) as manager, warnings.catch_warnings(action="ignore"):
        names = ndres_names(seen, manager)
        if mode:
            names |= {"mode": mode, "borrows": any("borrow(" in line for line in lines)}
            lines = map(through_mode, lines)
        try:
            exec("\n".join(lines), names)
        finally:
            names.clear()
            nd.set_memory_limit(None, device)
    return seen


def live_bytes():
    return sum(nd.stats(device)["live_bytes"] for device in nd.devices())


def fault_of(lines, device, mode=None):
    """What ndres does wrong with this program, or None."""
    expected = expected_of(lines)
    before = live_bytes()
    try:
        actual = seen_by_ndres(lines, device, mode)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    for (line, wanted), (_, got) in zip(expected, actual, strict=True):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"type: line {line} sees {got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
        if not np.array_equal(got, wanted, equal_nan=True):
            wrong = got != wanted
            return f"values: line {line} sees {got[wrong][:4]} for {wanted[wrong][:4]}"
    if live_bytes() > before:
        gc.collect()
    return f"leak: {live_bytes() - before} bytes" if live_bytes() > before else None


def write_program(seed, length, reads=True):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return Writer(seed, numpy_names([]), reads).write(length)


def shrink(lines, find_fault):
    """Leaves out every line that the fault does not need."""
    kind = find_fault(lines).partition(":")[0]
    for index in reversed(range(len(lines))):
        shorter = lines[:index] + lines[index + 1 :]
        with contextlib.suppress(Exception):  # NumPy cannot run it either
            if (find_fault(shorter) or "").startswith(kind):
                lines = shorter
    return lines


def check(seed, device, length, mode="plain", reads=True):
    """None, or a report with the source of the failing program."""

    def find_fault(lines):
        return fault_of(lines, device, MODES[mode](seed, device))

    lines = write_program(seed, length, reads)
    fault = find_fault(lines)
    if fault and device == "cpu":  # elsewhere each try would compile kernels
        lines = shrink(lines, find_fault)
        fault = find_fault(lines)
    return fault and "\n".join([f"# seed {seed} on {device}: {fault}", *lines])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--length", type=int, default=40, help="lines of each program")
    parser.add_argument("--mode", choices=MODES, default="plain")
    parser.add_argument("--no-reads", action="store_true", help="read only at the end")
    options = parser.parse_args()
    failures = 0
    for seed in range(options.first, options.end):
        report = check(seed, options.device, options.length, options.mode, not options.no_reads)
        if report:
            print(report, end="\n\n", flush=True)
            failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
