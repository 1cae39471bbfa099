"""The row-sparse format: some whole rows of an array of any rank."""

import math
from typing import Any, Self

from ndres import _core
from ndres._core import NDArray
from ndres._selecting import flatnonzero
from ndres._support import DType, DTypeLike, cast, filled, positions
from ndres.sparse import _kernels
from ndres.sparse._array import Index, SparseArray
from ndres.sparse._checks import (
    Shape,
    check_index,
    check_range,
    index_dtype,
    least_length,
    read_parts,
)


def _check_rank(shape: Shape) -> None:
    if not shape:
        raise ValueError("a row_sparse_array needs at least one axis")


class row_sparse_array(SparseArray):
    """Whole rows by index, in any order: row `indices[i]` is `data[i]`. Duplicates add up.

    Made from `(data, indices)`, a shape, or a dense or sparse array. It may have any rank.
    """

    __module__ = "ndres.sparse"
    __slots__ = ()
    _FORMAT = "row_sparse"

    @property
    def indices(self) -> NDArray:
        """For each stored row, which one it is."""
        return self._index[0]

    @classmethod
    def _check(cls, data: NDArray, index: Index, shape: Shape | None) -> Shape:
        (indices,) = index
        _check_rank(data.shape)
        check_index(indices, "indices", len(data), "one for each row of data")
        if shape is None:
            shape = (least_length(indices, "indices"), *data.shape[1:])
        _check_rank(shape)
        if shape[1:] != data.shape[1:]:
            raise ValueError(
                f"the rows of data have the shape {data.shape[1:]}, "
                f"which are not those of an array of shape {shape}"
            )
        check_range(indices, "indices", shape[0], 0)
        return shape

    @classmethod
    def _from_tuple(cls, parts: Any, shape: Shape | None, dtype: DTypeLike, device: Any) -> Self:
        if len(parts) != 2:
            raise TypeError("row_sparse_array takes the tuple (data, indices)")
        data, *index = read_parts(parts, dtype, device)
        return cls._checked(data, index, shape)

    @classmethod
    def _from_rows(cls, rows: NDArray, indices: NDArray, shape: Shape) -> Self:
        return cls._of(rows, [indices.astype(index_dtype(len(rows), shape[0]))], shape)

    @classmethod
    def _empty(cls, shape: Shape, dtype: DTypeLike, device: Any) -> Self:
        _check_rank(shape)
        data = _core.zeros((0, *shape[1:]), dtype, device=device)
        return cls._from_rows(data, positions(data, 0), shape)

    @classmethod
    def _from_dense(cls, x: NDArray) -> Self:
        _check_rank(x.shape)
        indices = flatnonzero(cast(x, _core.bool).any(axis=tuple(range(1, x.ndim))))
        return cls._from_rows(x[indices], indices, x.shape)

    @classmethod
    def _from_key(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        rows, (indices,) = _kernels.coalesce(values, list(key), shape[:1])
        return cls._from_rows(rows.copy() if rows is values else rows, indices, shape)

    @classmethod
    def _from_entries(cls, values: NDArray, row: NDArray, col: NDArray, shape: Shape) -> Self:
        values, (row, col) = _kernels.coalesce(values, [row, col], shape)
        starts = filled(row, row.shape, True, _core.bool)
        starts[1:] = row[1:] != row[:-1]
        indices = row[starts]
        rows = filled(values, (len(indices), shape[1]), 0)
        rows[starts.cumsum() - 1, col] = values
        return cls._from_rows(rows, indices, shape)

    def _entries(self) -> tuple[NDArray, NDArray, NDArray]:
        """Zeros within the rows are left out."""
        values, width = self.data.ravel(), self._shape[1]
        flat = flatnonzero(values)
        stored_row = flat // max(width, 1)
        return values[flat], self.indices[stored_row], flat - stored_row * width

    def _key(self) -> tuple[NDArray, ...]:
        return (self.indices,)

    def _spread(self, rows: NDArray) -> NDArray:
        """The dense array that has these in place of the stored rows."""
        return self._of(rows, self._index, (self._shape[0], *rows.shape[1:])).to_dense()

    def _multiply(self, dense: NDArray, transposed: bool) -> NDArray:
        matrix = dense.reshape(len(dense), math.prod(dense.shape[1:]))
        if transposed:
            found = self.data.T @ matrix[self.indices]
        else:
            found = self._spread(self.data @ matrix)
        return found.reshape(len(found), *dense.shape[1:])

    def _sum(self, axes: tuple[int, ...], dtype: DType) -> NDArray:
        totals = self.data.sum(axes, dtype)
        return totals if 0 in axes else self._spread(totals)

    def _transposed(self) -> SparseArray:
        return self.tocoo().T
