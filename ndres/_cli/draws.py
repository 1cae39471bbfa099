"""The benchmark of random numbers: draws and dropout beside NumPy's default_rng, and pi."""

import math
import time
import timeit
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.output import Table, format_bytes, format_seconds
from ndres._cli.overheads import best_seconds

# A call, its largest size, and the mean and variance of its numbers.
DRAWS = [
    ("random(n)", 10**7, 1 / 2, 1 / 12),
    ("random(n, np.float32)", 10**7, 1 / 2, 1 / 12),
    ("uniform(-1.0, 1.0, n)", 10**7, 0, 1 / 3),
    ("standard_normal(n)", 10**7, 0, 1),
    ("standard_normal(n, np.float32)", 10**7, 0, 1),
    ("normal(1.0, 2.0, n)", 10**7, 1, 4),
    ("exponential(2.0, n)", 10**7, 2, 4),
    ("integers(0, 100, n)", 10**7, 49.5, 9999 / 12),
    ("gamma(3.0, 1.0, n)", 10**6, 3, 3),
    ("poisson(50.0, n)", 10**6, 50, 50),
    ("binomial(100, 0.3, n)", 10**6, 30, 21),
    ("permutation(n)", 10**6, (10**6 - 1) / 2, 10**12 / 12),
]
SMALL_SIZE = 16
PI_POINTS = 10**9
PI_BYTES = 100 * 10**6


def has_moments(sample: Any, mean: float, variance: float) -> bool:
    """Within what chance exceeds less than once in a million runs."""
    error = 6 / math.sqrt(sample.size)
    close = abs(sample.mean(dtype=float) - mean) < error * math.sqrt(variance)
    return bool(close and abs(sample.var(dtype=float) / variance - 1) < 3 * error)


def time_draws(ndres: Ndres, seconds: float) -> list[str]:
    print("\nRandom draws, beside NumPy's default_rng")
    table = Table({"call": 30, "n": 10, "ndres": 8, "numpy": 8, "vs numpy": 0, "": 0})
    ours, theirs = nd.random.default_rng(0), np.random.default_rng(0)
    wrong = []
    for call, largest, mean, variance in DRAWS:
        sample = eval(f"rng.{call}", {"np": np, "rng": ours, "n": largest})
        right = has_moments(ndres.download(sample), mean, variance)
        wrong += [] if right else [call]
        sample.close()
        for size in (SMALL_SIZE, largest):
            # The cpu device makes a small draw at once. Any other waits until it is asked for.
            ask = "{}" if ndres.device == "cpu" and size == SMALL_SIZE else "nd.sync({})"
            names = {"nd": nd, "np": np, "n": size, "ours": ours, "theirs": theirs}
            our_time, their_time = (
                best_seconds(timeit.Timer(statement, globals=names), seconds)
                for statement in (ask.format(f"ours.{call}"), f"theirs.{call}")
            )
            times = map(format_seconds, (our_time, their_time))
            ratio = f"{their_time / our_time:.2f}x"
            table.row(call, f"{size:,}", *times, ratio, "" if right else "WRONG")
    return wrong


def time_dropout(ndres: Ndres, seconds: float) -> list[str]:
    host, theirs = np.ones(10**7, np.float32), np.random.default_rng(0)
    x = nd.array(host)
    our_time, their_time = (
        best_seconds(timeit.Timer(work), seconds)
        for work in (
            lambda: nd.sync(nd.dropout(x, 0.2)),
            lambda: host * (theirs.random(host.size, np.float32) >= 0.2) * 1.25,
        )
    )
    print(
        f"\nDropout of {host.size:,} float32: {format_seconds(our_time)}, "
        f"{their_time / our_time:.2f}x NumPy"
    )
    return [] if has_moments(ndres.download(nd.dropout(x, 0.2, 0)), 1, 0.25) else ["dropout"]


def estimate_pi(count: int) -> float:
    rng = nd.random.default_rng(0)
    x, y = rng.random(count), rng.random(count)
    return 4 * int((x * x + y * y < 1).sum()) / count


def time_pi(ndres: Ndres) -> list[str]:
    found = []
    start = time.perf_counter()
    peak = ndres.peak_bytes(lambda: found.append(estimate_pi(PI_POINTS)))
    elapsed = time.perf_counter() - start
    print(
        f"\nPi from {PI_POINTS:,} points: {found[0]:.6f}, in {format_seconds(elapsed)} "
        f"with {format_bytes(peak)} of arrays"
    )
    right = abs(found[0] - math.pi) < 10 / math.sqrt(PI_POINTS) and peak < PI_BYTES
    return [] if right else ["the estimate of pi"]


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    with ndres.scope():
        return time_draws(ndres, seconds) + time_dropout(ndres, seconds) + time_pi(ndres)
