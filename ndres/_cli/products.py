"""The benchmark of matrix products: square, batched, thin and with a vector.

On OpenCL the square ones are also timed with CLBlast as it comes, untuned.
"""

import itertools
import math
import timeit
from typing import Any

import numpy as np

from ndres import _core
from ndres._cli import trial, tune
from ndres._cli.libraries import Library, Ndres
from ndres._cli.output import Table
from ndres._cli.overheads import best_seconds

Shape = tuple[int, ...]
SIDES = [1024, 2048, 4096]


def cases(side: int) -> dict[str, tuple[Shape, Shape]]:
    long = 4 * side
    return {
        "square": ((side, side), (side, side)),
        "uneven": ((side - 24, side + 5), (side + 5, side - 51)),
        "batched": ((side // 4, 64, 64), (side // 4, 64, 64)),
        "thin": ((16 * side, side // 4), (side // 4, 8)),
        "long inner axis": ((32, 64 * side), (64 * side, 32)),
        "matrix by vector": ((long, long), (long,)),
        "vector by matrix": ((long,), (long, long)),
    }


def time_product(library: Library, a: Any, b: Any, seconds: float) -> tuple[float, bool]:
    """Its best time, and whether it is right."""
    with library.scope():
        x, y = library.upload(a), library.upload(b)
        right = trial.is_product(library.download(x @ y), a, b)
        return best_seconds(timeit.Timer(lambda: library.finish([x @ y])), seconds), right


def choose_side(ndres: Ndres) -> int:
    for side in SIDES:
        ones = np.ones((side, side), np.float32)
        if time_product(ndres, ones, ones, 0)[0] > trial.LONG_ENOUGH / 2:
            break
    return side


def compare_with_untuned(ndres: Ndres, dtype: str, side: int, our_seconds: float) -> str:
    outcome = trial.run(trial.Trial(ndres.device.name, dtype, True, None, [side]))
    if outcome.problem:
        return f"untuned CLBlast: {outcome.problem}"
    rate = trial.operations(dtype, side**3) / outcome.seconds[0] / 1e9
    ratio = outcome.seconds[0] / our_seconds
    return f"{ratio:.2f}x untuned CLBlast, which has {rate:,.1f} GFLOP/s"


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    libraries = [ndres, *(peer for peer in peers if peer.has_products)]
    dtypes = ["float32", "float64"] if ndres.device.has_float64 else ["float32"]
    side = choose_side(ndres)
    print("\nMatrix products, in GFLOP/s, without TF32")
    columns = {"product": 16, "dtype": 7, "shapes": 33, **{each.name: 8 for each in libraries}}
    table = Table({**columns, "vs best": 0, "": 0})
    wrong: list[str] = []
    squares: dict[str, float] = {}
    for dtype, (name, shapes) in itertools.product(dtypes, cases(side).items()):
        rng = np.random.default_rng(0)
        a, b = (trial.whole_numbers(rng, shape, dtype) for shape in shapes)
        times, rights = zip(*(time_product(each, a, b, seconds) for each in libraries), strict=True)
        work = trial.operations(dtype, a.size * (b.shape[-1] if b.ndim > 1 else 1))
        faulty = [each.name for each, right in zip(libraries, rights, strict=True) if not right]
        wrong += [f"{name} product, {dtype}: {library}" for library in faulty]
        best = min(times[1:], default=math.inf)
        table.row(
            name,
            dtype,
            " @ ".join("x".join(map(str, shape)) for shape in shapes),
            *(f"{work / each / 1e9:,.1f}" for each in times),
            f"{best / times[0]:.2f}x" if best < math.inf else "-",
            "WRONG" if faulty else "",
        )
        squares.setdefault(dtype, times[0])
    if ndres.device != "cpu" and not _core._clblast_problem():
        for dtype, ours in squares.items():
            way = tune.describe(ndres.device, dtype)
            print(f"Square {dtype} ({way}): {compare_with_untuned(ndres, dtype, side, ours)}")
    return wrong
