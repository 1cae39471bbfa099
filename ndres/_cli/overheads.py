"""The benchmark's two limits: the cost of a call on a small array, and the speed of a copy."""

import math
import time
import timeit
from collections.abc import Callable

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres, NumPy
from ndres._cli.measure import LEAST_REPEATS, wait_until_idle
from ndres._cli.output import Table, format_bytes, format_seconds

SMALL_CASES = [
    "a + b",
    "a * 2.5",
    "xp.add(a, b)",
    "np.add(a, b)",
    "xp.exp(a)",
    "np.exp(a)",
    "a.sum()",
    "xp.sum(a)",
    "np.sum(a)",
    "a[3]",
    "a[2:10]",
    "a.reshape(4, 4)",
    "xp.zeros(16)",
    "xp.arange(16)",
    "xp.array(host)",
]


def best_seconds(timer: timeit.Timer, seconds: float) -> float:
    """The time of one call, in the best of the millisecond batches that fit in `seconds`."""
    timer.timeit(1)
    wait_until_idle()
    calls = math.ceil(1e-3 / (timer.timeit(2) / 2))
    batches: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(batches) < LEAST_REPEATS or time.perf_counter() < deadline:
        batches.append(timer.timeit(calls))
    return min(batches) / calls


def time_small_cases(ndres: Ndres, seconds: float) -> list[str]:
    """Returns the cases whose result is not NumPy's."""
    host = np.linspace(0.5, 2, 16)
    # The cpu device computes small results at once. OpenCL would drop one that nobody reads.
    statement = "{}" if ndres.device == "cpu" else "xp.sync({})"
    print(f"\nOne call on 16 float64 elements{'' if statement == '{}' else ', with a wait'}")
    table = Table({"call": 26, "ndres": 8, "numpy": 8, "vs numpy": 0, "": 0})
    wrong = []
    with ndres.scope():
        ours, theirs = (
            {"np": np, "xp": xp, "host": host, "a": xp.array(host), "b": xp.array(host[::-1])}
            for xp in (ndres.xp, NumPy.xp)
        )
        for case in SMALL_CASES:
            got, expected = ndres.download(eval(case, ours)), eval(case, theirs)
            right = got.shape == expected.shape and np.allclose(got, expected, 1e-12, 0)
            if not right:
                wrong.append(case)
            our_time = best_seconds(timeit.Timer(statement.format(case), globals=ours), seconds)
            their_time = best_seconds(timeit.Timer(case, globals=theirs), seconds)
            times = map(format_seconds, (our_time, their_time))
            table.row(case, *times, f"{their_time / our_time:.2f}x", "" if right else "WRONG")
        case = "with xp.NDManager(): pass"
        our_time = best_seconds(timeit.Timer(case, globals=ours), seconds)
        table.row(case, format_seconds(our_time), "-", "-", "")
    return wrong


def time_copies(ndres: Ndres, peers: list[Library], size: int, seconds: float) -> None:
    host = np.ones(size)
    print(f"\nCopying {format_bytes(host.nbytes)}")
    table = Table({"copy": 36, "bandwidth": 10})

    def report(label: str, passes: int, copy: Callable[[], object]) -> None:
        rate = passes * host.nbytes / best_seconds(timeit.Timer(copy), seconds)
        table.row(label, f"{format_bytes(rate)}/s")

    def report_resident(library: Library) -> None:
        with library.scope():
            source, target = library.upload(host), library.upload(host)

            def copy() -> None:
                target[...] = source
                library.finish([target])

            report(f"{library.name}, bytes read plus written", 2, copy)

    for library in [ndres, *peers]:
        if library.name != "jax":  # whose arrays cannot be written
            report_resident(library)
    with ndres.scope():
        resident = nd.array(host)
        report(f"nd.array(host) to {ndres.device}", 1, lambda: nd.sync(nd.array(host)))
        report(f"x.to_numpy() from {ndres.device}", 1, resident.to_numpy)
