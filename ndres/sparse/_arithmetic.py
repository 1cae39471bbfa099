"""NumPy's functions of two operands, of which at least one is sparse.

Elements that are not stored take no part, so they stay zero beside infinities and NaNs.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from ndres import _core, _fallback
from ndres._core import NDArray
from ndres._support import SCALARS, Operand, beside, cast, deliver
from ndres.sparse import _scipy
from ndres.sparse._checks import check_matrix

if TYPE_CHECKING:
    from ndres.sparse._array import SparseArray


def _is_sparse(x: Operand) -> bool:
    return isinstance(x, _core.NDResource) and getattr(x, "sparse_format", "dense") != "dense"


def is_operand(x: object) -> bool:
    dense = NDArray, Number, np.ndarray, np.generic, list, tuple
    return isinstance(x, dense) or _is_sparse(x) or _scipy.is_scipys(x)


def _refuse_sparse(other: Operand, what: str) -> None:
    if _is_sparse(other) or _scipy.is_scipys(other):
        raise TypeError(f"{what} of two sparse arrays is not supported: make one dense")


def _owned_like(sparse: SparseArray, first: Operand) -> SparseArray:
    """Outside any block, results belong to the manager of the first operand."""
    if type(first) is not NDArray or first.manager is sparse.manager:
        return sparse
    return sparse.with_data(_core._as_result(sparse.data, first, False))


def _product(sparse: SparseArray, other: Operand, reflected: bool, keeps_batch: bool) -> Any:
    _refuse_sparse(other, "the product")
    dense = beside(other, sparse.data)
    check_matrix(sparse.shape, "a sparse product")
    shapes = (dense.shape, sparse.shape) if reflected else (sparse.shape, dense.shape)
    if dense.ndim == 0:
        raise ValueError("matmul: a scalar does not have enough dimensions; use *")
    axis = dense.ndim - 1 if reflected else max(dense.ndim - 2, 0)
    if dense.shape[axis] != sparse.shape[0 if reflected else 1]:
        raise ValueError(
            f"matmul: shapes {shapes[0]} and {shapes[1]} have a mismatch in their inner dimension"
        )
    sparse = _owned_like(sparse, other) if reflected else sparse
    if axis == 0:
        return sparse._multiply(dense, reflected)
    found = sparse._multiply(_core.moveaxis(dense, axis, 0), reflected)
    return _core.moveaxis(found, 0, axis) if reflected or keeps_batch else found


def _matmul(sparse: SparseArray, other: Operand, reflected: bool) -> Any:
    return _product(sparse, other, reflected, True)


def _dot(sparse: SparseArray, other: Operand, reflected: bool) -> Any:
    if np.ndim(other) == 0:
        return _multiply(sparse, other, reflected)
    return _product(sparse, other, reflected, False)


def factors(sparse: SparseArray, other: Operand) -> Operand:
    """The elements of a scalar or a dense array at the places of the stored values."""
    if type(other) in SCALARS:
        return other
    _refuse_sparse(other, "element-wise scaling")
    dense = beside(other, sparse.data)
    lengths = zip(dense.shape[::-1], sparse.shape[::-1], strict=False)
    if dense.ndim > sparse.ndim or any(own not in (1, length) for own, length in lengths):
        raise ValueError(
            f"an array of shape {dense.shape} cannot scale a sparse one of shape {sparse.shape}"
        )
    if dense.size == 1:
        return dense.reshape(())
    return _core.broadcast_to(dense, sparse.shape)[sparse._key()]


def _multiply(sparse: SparseArray, other: Operand, reflected: bool) -> Any:
    scale = factors(sparse, other)
    return sparse._with_values(scale * sparse.data if reflected else sparse.data * scale)


def _divide(sparse: SparseArray, other: Operand, reflected: bool) -> Any:
    if reflected:
        raise TypeError("cannot divide by a sparse array: use its to_dense()")
    return sparse._with_values(sparse.data / factors(sparse, other))


def _have_one_pattern(a: SparseArray, b: SparseArray) -> bool:
    if a.sparse_format != b.sparse_format or a.nnz != b.nnz or len(a.data) != len(b.data):
        return False
    return all((x == y).all() for x, y in zip(a._index, b._index, strict=True))


def _join(ufunc: _core.ufunc, a: SparseArray, b: SparseArray) -> SparseArray:
    """The sum or difference, in the format of `a` if that can hold it compactly."""
    _fallback.check_same_device(a.data, b.data)
    if a.shape != b.shape:
        raise ValueError(f"sparse arrays of shapes {a.shape} and {b.shape} cannot be added")
    if _have_one_pattern(a, b):
        return a._with_values(ufunc(a.data, b.data))
    dtype = ufunc(a.data.ravel()[:0], b.data.ravel()[:0]).dtype
    merged = a._merge(ufunc, b, dtype)
    if merged is not None:
        return merged
    if a.sparse_format != b.sparse_format:
        a = a.tocsr() if a.sparse_format == "row_sparse" else a
        b = b.tocoo() if b.sparse_format == "row_sparse" else b
    added = cast(b.data, dtype)
    values = _core.concatenate([cast(a.data, dtype), added if ufunc is _core.add else -added])
    key = [_core.concatenate(pair) for pair in zip(a._key(), b._key(), strict=True)]
    return a._from_key(values, key, a.shape)


def _add_or_subtract(ufunc: _core.ufunc) -> Callable[[SparseArray, Operand, bool], Any]:
    def operate(sparse: SparseArray, other: Operand, reflected: bool) -> Any:
        if _scipy.is_scipys(other):
            other = _scipy.from_scipy(other, device=sparse.device)
        if _is_sparse(other):
            return _join(ufunc, other, sparse) if reflected else _join(ufunc, sparse, other)
        if type(other) in SCALARS:
            if other != 0:
                raise TypeError("adding a number would fill a sparse array: use its to_dense()")
            operands = (other, sparse.data) if reflected else (sparse.data, other)
            return sparse._with_values(ufunc(*operands))
        if reflected:
            return ufunc(other, _owned_like(sparse, other).to_dense())
        return ufunc(sparse.to_dense(), other)

    return operate


FUNCTIONS = {
    "add": _add_or_subtract(_core.add),
    "subtract": _add_or_subtract(_core.subtract),
    "multiply": _multiply,
    "divide": _divide,
    "matmul": _matmul,
    "dot": _dot,
}


def _update(ufunc: _core.ufunc, dense: NDArray, sparse: SparseArray) -> NDArray:
    """`dense += sparse`, which touches only the stored places."""
    values, key = sparse._coalesced()
    found = dense[tuple(key)]
    dense[tuple(key)] = ufunc(found, values, found)
    return dense


def call(name: str, sparse: SparseArray, a: Operand, b: Operand, out: Any) -> Any:
    """`sparse` is `a` or `b`."""
    if name not in FUNCTIONS:
        raise TypeError(f"{name} is not supported for sparse arrays: use to_dense()")
    if out is a and type(a) is NDArray and name in ("add", "subtract") and a.shape == sparse.shape:
        _fallback.check_same_device(a, sparse.data)
        return _update(getattr(_core, name), a, sparse)
    found = FUNCTIONS[name](sparse, b if a is sparse else a, a is not sparse)
    if out is None:
        return found
    if not isinstance(out, NDArray | np.ndarray):
        raise TypeError(f"`out` must be a dense array, not {type(out).__name__}")
    return deliver(found.to_dense() if _is_sparse(found) else found, out)
