"""The benchmark's sparse products and its Poisson solve, beside SciPy and PyTorch."""

import importlib
import importlib.util
import operator
import timeit
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.measure import relative_error
from ndres._cli.output import CommandError, Table, format_seconds
from ndres._cli.overheads import best_seconds

GRID_SIDES = [16, 100, 1000]
UNEVEN_ROWS = [300, 20_000, 500_000]
SOLVED_SIDES = [32, 100, 300]
WIDTH = 32
SOLVE_TOLERANCE = {"float32": 1e-3, "float64": 1e-8}
PRODUCT_TOLERANCE = {"float32": 1e-3, "float64": 1e-11}


def grid_matrix(side: int) -> Any:
    """The five-point Laplacian, whose rows are all alike."""
    import scipy.sparse

    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))


def uneven_matrix(rows: int) -> Any:
    """Row lengths follow a power law, longest first, so that equal shares of rows are unequal work.
    The first row is nearly full, and the median one has three entries."""
    import scipy.sparse

    rng = np.random.default_rng(0)
    lengths = np.minimum(rng.pareto(1.25, rows) * 3 + 1, rows).astype(int)
    lengths = lengths[np.argsort(-np.maximum(lengths, 100), kind="stable")]
    lengths[0] = 2 * rows
    row = np.repeat(np.arange(rows, dtype="int32"), lengths)
    col = rng.integers(0, rows, len(row), "int32")
    return scipy.sparse.csr_array((rng.standard_normal(len(row)), (row, col)), (rows, rows))


def product_cases() -> Iterator[tuple[str, Any, tuple[int, ...]]]:
    """A label, SciPy's matrix, and the axes of the dense operand after its first."""
    for kind, make, sizes in (
        ("regular", grid_matrix, GRID_SIDES),
        ("uneven", uneven_matrix, UNEVEN_ROWS),
    ):
        small, medium, large = map(make, sizes)
        for matrix in (small, medium, large):
            yield f"{kind}, A @ x", matrix, ()
        yield f"{kind}, A.T @ x", large.T, ()
        yield f"{kind}, A @ X ({WIDTH} columns)", medium, (WIDTH,)


def conjugate_gradients(a: Any, b: Any, tolerance: float) -> Any:
    """As in examples/solve_poisson.py."""
    x, residual, direction = b * 0, b * 1, b * 1
    error = (residual * residual).sum()
    enough = float(error) * tolerance**2
    while float(error) > enough:
        image = a @ direction
        length = error / (direction * image).sum()
        x += length * direction
        residual -= length * image
        error, before = (residual * residual).sum(), error
        direction = residual + (error / before) * direction
    return x


def to_torch(torch: Library, matrix: Any) -> Any:
    matrix = matrix.tocsr()
    parts = map(torch.upload, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that its sparse arrays are in beta
        return importlib.import_module("torch").sparse_csr_tensor(*parts, matrix.shape)


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases whose result is not SciPy's."""
    if not importlib.util.find_spec("scipy"):
        raise CommandError("the sparse part needs SciPy")
    from scipy.sparse.linalg import cg

    dtype = "float64" if ndres.device.has_float64 else "float32"
    torch = next((peer for peer in peers if peer.name == "torch"), None)
    print(f"\nSparse arrays, CSR in {dtype} with int32 indices. PyTorch gets A.T as CSR, untimed.")
    columns = {"case": 28, "entries": 9, "ndres": 8, "scipy": 8, "torch": 8, "vs scipy": 0, "": 0}
    table = Table(columns)
    wrong = []

    def time_on(library: Library, work: Callable[..., Any], *operands: Any) -> float:
        return best_seconds(timeit.Timer(lambda: library.finish([work(*operands)])), seconds)

    def compare(
        label: str,
        matrix: Any,
        host: Any,
        work: Callable[..., Any],
        scipys: Callable[..., Any],
        tolerance: float,
    ) -> None:
        matrix, host = matrix.astype(dtype), host.astype(dtype)
        with ndres.scope():
            operands = nd.sparse.from_scipy(matrix).copy(), ndres.upload(host)
            error = relative_error(ndres.download(work(*operands)), scipys(matrix, host))
            ours = time_on(ndres, work, *operands)
        theirs = time_on(Library(), scipys, matrix, host)
        torchs = torch and time_on(torch, work, to_torch(torch, matrix), torch.upload(host))
        if error > tolerance:
            wrong.append(f"{label}, {matrix.nnz:,} entries")
        times = (format_seconds(t) if t else "-" for t in (ours, theirs, torchs))
        verdict = "WRONG" if error > tolerance else ""
        table.row(label, f"{matrix.nnz:,}", *times, f"{theirs / ours:.2f}x", verdict)

    rng = np.random.default_rng(0)
    for label, matrix, rest in product_cases():
        host = rng.standard_normal((matrix.shape[1], *rest))
        compare(label, matrix, host, operator.matmul, operator.matmul, PRODUCT_TOLERANCE[dtype])
    rtol = SOLVE_TOLERANCE[dtype]
    for side in SOLVED_SIDES:
        compare(
            f"Poisson solve, {side} by {side}",
            grid_matrix(side),
            rng.standard_normal(side * side),
            lambda a, b: conjugate_gradients(a, b, rtol),
            lambda a, b: cg(a, b, rtol=rtol)[0],
            100 * rtol,
        )
    return wrong
