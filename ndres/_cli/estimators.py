"""The benchmark's part on scikit-learn: its estimators on ndres's arrays, and on NumPy's.

NumPy's arrays take scikit-learn's usual way, with its compiled loops; the others go through its
Array API dispatch. That needs a variable set before SciPy is imported, so the fits run in a new
process. Every fit makes the same number of iterations, and is checked against NumPy's in float64.
"""

import importlib.util
import multiprocessing
import os
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import PEERS, Library, Ndres
from ndres._cli.measure import relative_error
from ndres._cli.output import CommandError, Table, format_seconds
from ndres._cli.overheads import best_seconds

ROWS = 200_000
COLUMNS = 20
CLASSES = 5
TOLERANCE = {"float32": 1e-2, "float64": 1e-8}


def _scale(x: Any, y: Any) -> Any:
    from sklearn.preprocessing import StandardScaler

    return StandardScaler().fit_transform(x)


def _mix(x: Any, y: Any) -> Any:
    from sklearn.mixture import GaussianMixture

    start = {"init_params": "random_from_data", "random_state": 0}
    return GaussianMixture(CLASSES, max_iter=3, tol=0, **start).fit(x).covariances_


def _classify(x: Any, y: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=5, tol=0).fit(x, y).coef_


# What is timed, and how many classes its targets have.
CASES: dict[str, tuple[Callable[[Any, Any], Any], int]] = {
    "StandardScaler": (_scale, CLASSES),
    "GaussianMixture": (_mix, CLASSES),
    "LogisticRegression, 2 classes": (_classify, 2),
    f"LogisticRegression, {CLASSES} classes": (_classify, CLASSES),
}


def _time(
    library: Library, fit: Callable[..., Any], hosts: list[Any], exact: Any, seconds: float
) -> tuple[float, float]:
    """The best time of a fit, and its error."""
    import sklearn

    with library.scope(), sklearn.config_context(array_api_dispatch=library.name != "numpy"):
        arrays = [library.upload(host) for host in hosts]

        def once() -> Any:
            found = fit(*arrays)
            library.finish([found])
            return found

        error = relative_error(library.download(once()).astype(float), exact)
        return best_seconds(timeit.Timer(once), seconds), error


def _time_case(
    name: str, dtype: str, rows: int, device: str, peers: list[str], seconds: float
) -> list[tuple[float, float]]:
    """Runs in the new process. Gives ndres's time and error, then each peer's."""
    os.environ["SCIPY_ARRAY_API"] = "1"
    from sklearn.exceptions import ConvergenceWarning

    warnings.simplefilter("ignore", ConvergenceWarning)
    fit, classes = CASES[name]
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    x = rng.normal(0, 0.5, (classes, COLUMNS))[y] + rng.standard_normal((rows, COLUMNS))
    exact = fit(x, y)
    libraries = [Ndres(nd.Device(device)), *[PEERS[peer](device != "cpu") for peer in peers]]
    return [_time(each, fit, [x.astype(dtype), y], exact, seconds) for each in libraries]


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases with a wrong result."""
    if not importlib.util.find_spec("sklearn"):
        raise CommandError("the part sklearn needs scikit-learn: pip install scikit-learn")
    names = [peer.name for peer in peers if peer.name != "jax"]  # whose arrays cannot be written
    columns = {"estimator": 38, "ndres": 8}
    for name in names:
        columns |= {name: 8, f"vs {name}": 0}
    print(f"\nscikit-learn, on {ROWS:,} rows of {COLUMNS}")
    table = Table({**columns, "": 0})
    wrong = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for dtype in TOLERANCE if ndres.device.has_float64 else ["float32"]:
            for case in CASES:
                job = pool.submit(_time_case, case, dtype, ROWS, ndres.device.name, names, seconds)
                times, errors = zip(*job.result(), strict=True)
                cells = [format_seconds(times[0])]
                for theirs in times[1:]:
                    cells += [format_seconds(theirs), f"{theirs / times[0]:.2f}x"]
                label, is_wrong = f"{case}, {dtype}", max(errors) > TOLERANCE[dtype]
                if is_wrong:
                    wrong.append(label)
                table.row(label, *cells, "WRONG" if is_wrong else "")
    return wrong
