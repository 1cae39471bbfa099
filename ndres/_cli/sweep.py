"""The benchmark's sweep: every public function beside NumPy's, worst first."""

import functools
import importlib
import importlib.util
import math
import sys
import time
import timeit
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.calls import CALLS, OPERANDS, Call
from ndres._cli.libraries import Library, Ndres, NumPy
from ndres._cli.measure import relative_error, wait_until_idle, with_precision
from ndres._cli.output import CommandError, Table, format_bytes, format_seconds
from ndres._cli.overheads import best_seconds

SIZES = [16, 10_000, 10_000_000]

# Calls that take this long are timed one at a time, and those that take that long only once.
SLOW_SECONDS = 0.005
VERY_SLOW_SECONDS = 0.1
MORE_ROUNDS = 2

LEGEND = """
Every function beside NumPy's or SciPy's, worst first. Times are the best of warm runs, from
resident operands to finished outputs, which are checked against NumPy's. "scratch" is the most
memory held beyond operands and outputs: ndres's pool plus what tracemalloc sees."""


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    scratch_bytes: int


@dataclass(frozen=True)
class Row:
    call: Call
    ours: Run
    theirs: Run
    error: float

    @property
    def speed_up(self) -> float:
        return self.theirs.seconds / self.ours.seconds


def choose_calls(names: Sequence[str] | None) -> list[Call]:
    for name in names or ():
        if not any(call.is_of(name) for call in CALLS):
            raise CommandError(f"the sweep has no function {name!r}; try sort or linalg.inv")
    calls = [call for call in CALLS if not names or any(map(call.is_of, names))]
    if importlib.util.find_spec("scipy"):
        return calls
    lacking = [call for call in calls if "special." in call.theirs]
    if lacking:
        print(f"Left out for want of SciPy: {', '.join(call.name for call in lacking)}")
    return [call for call in calls if call not in lacking]


@functools.lru_cache(maxsize=8)
def make_operand(name: str, dtype: str, size: int) -> Any:
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return with_precision(OPERANDS[name](rng, size), dtype)


def namespace(library: Library, call: Call, dtype: str, size: int) -> dict[str, Any]:
    """The library's names, and the call's operands, resident. Use it in the library's scope."""
    hosts = {name: make_operand(name, dtype, size) for name in call.operands}
    arrays = {name: library.upload(host) for name, host in hosts.items() if np.ndim(host)}
    library.finish(list(arrays.values()))
    names = {**vars(library.xp), **hosts, **arrays}
    if library.xp is np:
        names |= {"fft": np.fft, "linalg": np.linalg}  # which NumPy imports on demand
        if "special." in call.theirs:
            names["special"] = importlib.import_module("scipy.special")
    return names


def finishing(text: str, result: Any, written: str) -> str:
    """The statement that makes ndres's call and waits for it, given a result of that call."""
    if result is None:
        return f"{text}; sync({written})"
    if isinstance(result, nd.NDArray):
        return f"sync({text})"
    has_arrays = isinstance(result, tuple | list) and isinstance(result[0], nd.NDArray)
    return f"sync(*{text})" if has_arrays else text


def work_done() -> list[int]:
    counts = nd.stats()
    return [counts[name] for name in ("kernels", "blas_calls", "allocations", "bytes_to_device")]


def time_statement(timer: timeit.Timer, first_seconds: float, seconds: float) -> float:
    if first_seconds < SLOW_SECONDS:
        return best_seconds(timer, seconds)
    wait_until_idle()
    once = timer.timeit(1)
    if once < SLOW_SECONDS:  # the first run paid for kernels or pages
        return best_seconds(timer, seconds)
    return min([once, *timer.repeat(2 if once < VERY_SLOW_SECONDS else 0, 1)])


def run_call(
    library: Library, call: Call, dtype: str, size: int, seconds: float
) -> tuple[Run, list[Any]]:
    """Also gives the outputs of the first run, on the host."""
    is_ours = library.xp is nd
    text = call.ours if is_ours else call.theirs
    written = call.operands[0]  # by a call that returns nothing
    with library.scope():
        names = namespace(library, call, dtype, size)
        code = compile(text, "<sweep>", "eval")
        result: Any = None
        outputs: list[Any] = []
        first_seconds, traced_bytes = 0.0, 0

        def first_run() -> None:
            nonlocal result, first_seconds
            start = time.perf_counter()
            result = eval(code, names)
            given = names[written] if result is None else result
            outputs.extend(given if isinstance(given, tuple | list) else [given])
            library.finish([x for x in outputs if isinstance(x, nd.NDArray)])
            first_seconds = time.perf_counter() - start

        def traced_run() -> None:
            nonlocal traced_bytes
            traced_bytes = NumPy().peak_bytes(first_run)

        # NumPy's routines serve as kernels on cpu, and allocate outside the pool.
        before = work_done()
        if is_ours:
            peak_bytes = (library.peak_bytes(traced_run) or 0) + traced_bytes
        else:
            peak_bytes = NumPy().peak_bytes(first_run)
        kept_bytes = 0 if result is None else sum(getattr(x, "nbytes", 0) for x in outputs)
        # What was written is copied, since later runs write it again.
        hosts = [np.array(x) if is_ours or result is None else np.asarray(x) for x in outputs]
        waits = is_ours and work_done() != before  # a view leaves nothing to wait for
        timer = timeit.Timer(finishing(text, result, written) if waits else text, globals=names)
        result = None
        outputs.clear()
        best = time_statement(timer, first_seconds, seconds)
    return Run(best, max(peak_bytes - kept_bytes, 0)), hosts


def compare(ndres: Ndres, call: Call, dtype: str, size: int, seconds: float) -> Row:
    ours, got = run_call(ndres, call, dtype, size, seconds)
    theirs, expected = run_call(NumPy(), call, dtype, size, seconds)
    # A shared machine has slow spells, which must not fall on one side alone.
    for _ in range(MORE_ROUNDS if seconds and ours.seconds < SLOW_SECONDS else 0):
        ours = min(ours, run_call(ndres, call, dtype, size, seconds)[0])
        theirs = min(theirs, run_call(NumPy(), call, dtype, size, seconds)[0])
    if not ndres.device.has_float64 and dtype == "float32":
        expected = [with_precision(host, dtype) for host in expected]
    error = max(map(relative_error, got, expected)) if len(got) == len(expected) else math.inf
    return Row(call, ours, theirs, error)


def show_progress(text: str) -> None:
    """Rows can be sorted only when all are in, which takes minutes."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def time_calls(
    ndres: Ndres, calls: list[Call], dtype: str, size: int, seconds: float, tolerance: float
) -> list[str]:
    """Prints one table, and returns the calls with a wrong result."""
    print(f"\n{dtype}, {size:,} elements", flush=True)
    rows = []
    for number, call in enumerate(calls, 1):
        show_progress(f"{number}/{len(calls)} {call.ours}")
        rows.append(compare(ndres, call, dtype, size, seconds))
    show_progress("")
    make_operand.cache_clear()
    if not rows:
        return []
    rows.sort(key=lambda row: row.speed_up)
    columns = {"call": max(len(call.ours) for call in calls), "ndres": 7, "numpy": 7, "vs numpy": 0}
    table = Table({**columns, "scratch": 7, "numpy scratch": 0, "": 0})
    for row in rows:
        times = [format_seconds(run.seconds) for run in (row.ours, row.theirs)]
        scratch = [format_bytes(run.scratch_bytes) for run in (row.ours, row.theirs)]
        verdict = "WRONG" if row.error > tolerance else ""
        table.row(row.call.ours, *times, f"{row.speed_up:.2f}x", *scratch, verdict)
    mean = geometric_mean(row.speed_up for row in rows)
    behind = sum(row.speed_up < 0.8 for row in rows)
    print(f"Against NumPy: geometric mean {mean:.2f}x; {behind} of {len(rows)} are under 0.8x")
    return [
        f"{row.call.ours}, {dtype}, {size:,}: ndres is off by {row.error:.1e}"
        for row in rows
        if row.error > tolerance
    ]
