"""Runs one program on one library: its time, its peak memory and its error.

A timed run goes from operands that are resident on the device to finished outputs. Making the
operands and freeing the outputs are not timed.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ndres._cli.libraries import Library
from ndres._cli.programs import Program

LEAST_REPEATS = 3


@dataclass(frozen=True)
class Measurement:
    first_seconds: float
    best_seconds: float
    peak_bytes: int | None
    error: float
    moved_bytes: int  # each operand and output once


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, and would slow whatever is timed next."""
    nap = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def with_precision(host: Any, dtype: Any) -> Any:
    """Casts a real or complex array to the precision of a float dtype."""
    kind = host.dtype.kind if isinstance(host, np.ndarray) else ""
    target = {"f": np.dtype(dtype), "c": np.promote_types(dtype, np.complex64)}
    return host.astype(target[kind], copy=False) if kind in target else host


def reference_outputs(program: Program, operands: Sequence[Any]) -> list[Any]:
    """NumPy's outputs in float64, since its float32 sums drift too far to judge by."""
    widened = (with_precision(operand, np.float64).copy() for operand in operands)
    precision = operands[0].real.dtype if operands[0].dtype.kind in "fc" else np.float64
    return [with_precision(np.asarray(x), precision) for x in program.outputs(np, *widened)]


def relative_error(got: Any, expected: Any) -> float:
    """The largest error over the largest value; infinite for a NaN, a wrong integer, or a wrong
    shape or dtype."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return math.inf
    if np.array_equal(got, expected):
        return 0
    if got.dtype.kind not in "fc":
        return math.inf
    got, expected = (x.ravel().view(x.real.dtype) for x in (got, expected))
    scale = max(np.max(expected), -np.min(expected)) or 1.0
    difference = got - expected
    error = float(np.maximum(np.max(difference), -np.min(difference)) / scale)
    return math.inf if math.isnan(error) else abs(error)


def measure(
    library: Library,
    program: Program,
    hosts: Sequence[Any],
    expected: Sequence[Any],
    seconds: float = 0,
    repeats: int = LEAST_REPEATS,
) -> Measurement:
    """Warm runs fill `seconds`, and number at least `repeats`. The first and last are checked."""
    with library.scope():
        run = library.prepare(program)
        operands = [library.upload(host) for host in hosts]
        outputs: list[Any] = []

        def reset() -> None:
            outputs.clear()
            for position in program.writes:
                operands[position] = library.upload(hosts[position])
            library.finish(operands)

        def timed_run() -> float:
            start = time.perf_counter()
            outputs.extend(run(*operands))
            library.finish(outputs)
            return time.perf_counter() - start

        def error() -> float:
            return max(
                relative_error(library.download(output), reference)
                for output, reference in zip(outputs, expected, strict=True)
            )

        library.finish(operands)
        wait_until_idle()
        first_seconds = timed_run()
        first_error = error()

        reset()
        peak_bytes = library.peak_bytes(timed_run)

        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(times) < repeats or time.perf_counter() < deadline:
            reset()
            times.append(timed_run())
        moved_bytes = sum(host.nbytes for host in (*hosts, *expected))
        worst = max(first_error, error())
        return Measurement(first_seconds, min(times), peak_bytes, worst, moved_bytes)
