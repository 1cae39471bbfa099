"""Creation functions that are made of the C ones."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import Device, NDArray, NDManager
from ndres._selecting import nonzero
from ndres._shapes import broadcast_arrays
from ndres._support import (
    SCALARS,
    DTypeLike,
    Function,
    Operand,
    as_array,
    as_arrays,
    cast,
    filled,
    new,
    positions,
    to_numpy,
)

__all__ = [
    "diag", "fill_diagonal", "identity", "indices", "logspace", "meshgrid", "tri", "tril",
    "tril_indices", "triu", "triu_indices",
]  # fmt: skip


def creating(function: Function) -> Function:
    """Makes a function that creates an array a method of NDManager too."""

    @functools.wraps(function)
    def method(self: NDManager, /, *args: Any, **kwargs: Any) -> Any:
        with self.use():
            return function(*args, **kwargs)

    own = inspect.signature(function)
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    vars(method)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])
    _core._add_member(NDManager, function.__name__, method)
    return function


@creating
def identity(n: int, dtype: DTypeLike = None, *, device: Device | str | None = None) -> NDArray:
    """The square matrix with ones on its diagonal."""
    return _core.eye(n, dtype=dtype, device=device)


@creating
def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike = None,
    *,
    device: Device | str | None = None,
) -> NDArray:
    """Powers of `base` for evenly spaced exponents from start to stop."""
    powers = base ** _core.linspace(start, stop, num, endpoint, device=device)
    return powers if dtype is None else cast(powers, dtype)


def _below(like: NDArray, rows: int, columns: int, k: int, dtype: DTypeLike) -> NDArray:
    """Ones on and below the k-th diagonal, as a view of one element for each diagonal."""
    # As Python's integers, which do not wrap. A fraction counts as it does in `arange`.
    rows, columns = max(math.ceil(rows), 0), max(math.ceil(columns), 0)
    k = max(-rows, min(operator.index(k), columns))
    diagonals = filled(like, (rows + columns,), 0, dtype)
    diagonals[: rows + k] = 1
    step = diagonals.itemsize
    return _core._restride(diagonals, dtype, (rows, columns), (-step, step), (rows - 1) * step)


@creating
def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    *,
    device: Device | str | None = None,
) -> NDArray:
    """A matrix with ones on and below the k-th diagonal."""
    like = _core.empty(0, dtype, device=device)
    return _below(like, N, N if M is None else M, k, like.dtype).copy()


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | str | None = None
) -> tuple[NDArray, ...]:
    """The rows and columns of the places on and below the k-th diagonal of an n by m matrix."""
    return nonzero(tri(n, m, k, _core.bool, device=device))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Device | str | None = None
) -> tuple[NDArray, ...]:
    """The rows and columns of the places on and above the k-th diagonal of an n by m matrix."""
    return nonzero(~tri(n, m, operator.index(k) - 1, _core.bool, device=device))


@creating
def indices(
    dimensions: Any, dtype: DTypeLike = int, *, device: Device | str | None = None
) -> NDArray:
    """An array whose i-th item has, at each place of a grid, its index along axis i."""
    grid = new(_core.empty(0, dtype, device=device), (len(dimensions), *dimensions))
    for axis, length in enumerate(dimensions):
        grid[axis] = positions(grid, length).reshape((length,) + (1,) * (grid.ndim - 2 - axis))
    return grid


def _triangle(x: Operand, k: int, choose: Callable[[NDArray, NDArray, Any], NDArray]) -> NDArray:
    array = as_array(x)
    if array.ndim == 0:
        raise TypeError("a triangle needs an array of at least one dimension")
    rows, columns = array.shape[-2:] if array.ndim > 1 else array.shape * 2
    return choose(_below(array, rows, columns, k, _core.bool), array, array.dtype.type(0))


def tril(x: Operand, /, k: int = 0) -> NDArray:
    """A copy of each matrix with zeros above the k-th diagonal."""
    return _triangle(x, k, _core.where)


def triu(x: Operand, /, k: int = 0) -> NDArray:
    """A copy of each matrix with zeros below the k-th diagonal."""
    return _triangle(
        x, operator.index(k) - 1, lambda below, array, zero: _core.where(below, zero, array)
    )


def diag(x: Operand, /, k: int = 0) -> NDArray:
    """The k-th diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    array = as_array(x)
    if array.ndim == 2:
        return array.diagonal(k)
    if array.ndim != 1:
        raise ValueError("diag needs an array of 1 or 2 dimensions")
    matrix = filled(array, (len(array) + abs(operator.index(k)),) * 2, 0)
    _core._writable_diagonal(matrix, k)[...] = array
    return matrix


def fill_diagonal(x: NDArray, /, val: Operand) -> None:
    """Store values, repeated as needed, on the main diagonal of the array itself."""
    if not isinstance(x, NDArray):
        return np.fill_diagonal(x, to_numpy(val))
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError("the array must have 2 dimensions, or more that are all of one length")
    diagonal = _core._writable_diagonal(x, 0)
    while diagonal.ndim > 1:
        diagonal = _core._writable_diagonal(diagonal, 0)
    if type(val) in SCALARS:
        diagonal[...] = val
    else:
        diagonal.flat = val


def meshgrid(
    *arrays: Operand, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[NDArray, ...]:
    """Each vector laid along one axis of a grid. With "xy" the first two axes are exchanged."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = tuple(
        x.reshape([x.size if k == axis else 1 for k in range(len(arrays))])
        for x, axis in zip(as_arrays(*arrays), axes, strict=True)
    )
    if not sparse:
        grids = broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids
