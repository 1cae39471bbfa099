"""The benchmark's part on Dask: one pipeline, with ndres's arrays as chunks and with NumPy's.

Both run on Dask's threaded scheduler, from chunks in memory to a computed result. The time includes
optimising and scheduling the graph, which is the same for both.
"""

import importlib.util
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from ndres._cli.libraries import Library, Ndres
from ndres._cli.measure import relative_error
from ndres._cli.output import CommandError, Table, format_seconds
from ndres._cli.overheads import best_seconds

SHAPE = (8000, 2000)
CHUNKS = (1000, 2000)
TOLERANCE = {"float32": 1e-3, "float64": 1e-10}


def _activation(x: Any, y: Any) -> Any:
    hidden = 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    return ((hidden - y) ** 2).mean(axis=0)


def _distances(x: Any, y: Any) -> Any:
    chord = np.sin((x - 0.3) / 2) ** 2 + np.cos(x) ** 2 * np.sin((y + 0.1) / 2) ** 2
    return np.sqrt(chord).sum()


def _standardize(x: Any, y: Any) -> Any:
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return np.where(z > 0, z * y, np.exp(z) - 1).max(axis=1)


def _laplacian(block: Any) -> Any:
    around = block[:-2, 1:-1] + block[2:, 1:-1] + block[1:-1, :-2] + block[1:-1, 2:]
    return around - 4 * block[1:-1, 1:-1]


def _stencil(x: Any, y: Any) -> Any:
    edges = {"depth": 1, "boundary": "periodic", "trim": False, "chunks": x.chunks}
    return abs(x.map_overlap(_laplacian, **edges) * y).sum(axis=0)


PIPELINES: dict[str, Callable[[Any, Any], Any]] = {
    "gelu, squared error": _activation,
    "distances, sum": _distances,
    "standardize, elu, max": _standardize,
    "map_overlap stencil": _stencil,
}


def _time(pipeline: Callable[..., Any], operands: list[Any], seconds: float) -> tuple[float, Any]:
    lazy = pipeline(*operands)
    timer = timeit.Timer(lambda: lazy.compute(scheduler="threads"))
    return best_seconds(timer, seconds), np.asarray(lazy.compute(scheduler="threads"))


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases with a wrong result."""
    if not importlib.util.find_spec("dask"):
        raise CommandError("the part on Dask needs it: pip install 'ndres[dask]'")
    import dask.array as da

    wrong = []
    for dtype in TOLERANCE if ndres.device.has_float64 else ["float32"]:
        print(f"\nDask's threaded scheduler: {dtype}, shape {SHAPE}, chunks of {CHUNKS}")
        table = Table({"pipeline": 21, "ndres": 8, "numpy": 8, "vs numpy": 0, "": 0})
        rng: Any = np.random.default_rng(0)
        theirs = [da.from_array(rng.standard_normal(SHAPE, dtype), CHUNKS, False) for _ in "xy"]
        ours = [x.to_backend("ndres", device=ndres.device).persist() for x in theirs]
        for name, pipeline in PIPELINES.items():
            our_time, found = _time(pipeline, ours, seconds)
            their_time, expected = _time(pipeline, theirs, seconds)
            is_right = relative_error(found, expected) <= TOLERANCE[dtype]
            wrong += [] if is_right else [f"{name}, {dtype}"]
            times = map(format_seconds, (our_time, their_time))
            table.row(name, *times, f"{their_time / our_time:.2f}x", "" if is_right else "WRONG")
    return wrong
