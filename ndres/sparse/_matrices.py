"""The formats that store single elements of a matrix: CSR, CSC and COO."""

from typing import Any, ClassVar, Self

from ndres import _core
from ndres._core import NDArray, _is_tracked, _multiply_sparse
from ndres._selecting import flatnonzero
from ndres._support import DType, DTypeLike, Operand, cast, filled, is_inexact, on_host
from ndres.sparse import _kernels
from ndres.sparse._array import Index, SparseArray, format_named
from ndres.sparse._checks import (
    Shape,
    check_bounds,
    check_index,
    check_matrix,
    check_range,
    check_vector,
    index_dtype,
    least_length,
    read_parts,
)
from ndres.sparse._kernels import BY_SOURCE, BY_TARGET, UNGROUPED, Pattern, Regroupings


class _Matrix(SparseArray):
    __slots__ = ("_whole_pattern",)

    def _hold(
        self, data: NDArray, index: Index, shape: Shape, regroupings: Regroupings | None
    ) -> None:
        super()._hold(data, index, shape, regroupings)
        self._whole_pattern = self._pattern_of(*self._parts[1:])

    def _pattern_of(self, first: NDArray, second: NDArray, /) -> Pattern:
        raise NotImplementedError

    @property
    def _pattern(self) -> Pattern:
        return self._pattern_of(*self._index)

    @classmethod
    def _from_tuple(cls, parts: Any, shape: Shape | None, dtype: DTypeLike, device: Any) -> Self:
        if len(parts) == 3 and issubclass(cls, _Compressed):
            data, *index = read_parts(parts, dtype, device)
            return cls._checked(data, index, shape)
        try:
            values, (row, col) = parts
        except (TypeError, ValueError):
            forms = " or (data, indices, indptr)" if issubclass(cls, _Compressed) else ""
            raise TypeError(f"{cls.__name__} takes the tuple (data, (row, col)){forms}") from None
        data, *index = read_parts((values, row, col), dtype, device)
        if issubclass(cls, coo_array):
            return cls._checked(data, index, shape)
        given = coo_array._checked(data, index, shape)
        return cls._from_entries(*given._entries(), given.shape)

    @classmethod
    def _empty(cls, shape: Shape, dtype: DTypeLike, device: Any) -> Self:
        check_matrix(shape, f"a {cls.__name__}")
        data = _core.zeros(0, dtype, device=device)
        nowhere = filled(data, [0], 0, index_dtype(*shape))
        return cls._from_entries(data, nowhere, nowhere, shape)

    @classmethod
    def _from_dense(cls, x: NDArray) -> Self:
        check_matrix(x.shape, f"a {cls.__name__}")
        lines = x.T if issubclass(cls, csc_array) else x
        flat = flatnonzero(lines)
        major = flat // max(lines.shape[1], 1)
        minor = flat - major * lines.shape[1]
        return cls._from_sorted(lines[major, minor], [major, minor], x.shape)

    @classmethod
    def _from_sorted(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        """From values that are in the format's order, and their indices, the slower one first."""
        raise NotImplementedError

    def _entries(self) -> tuple[NDArray, NDArray, NDArray]:
        return self.data, *self._key()

    def _key(self) -> tuple[NDArray, NDArray]:
        return self._pattern.coordinates()

    def _multiply(self, dense: NDArray, transposed: bool) -> NDArray:
        return self._multiply_with(self.data, dense, transposed)

    def _multiply_with(self, values: NDArray, dense: NDArray, transposed: bool) -> NDArray:
        if transposed:
            return _kernels.multiply(values, self._pattern.transposed(), dense, self._swapped())
        return _kernels.multiply(values, self._pattern, dense, self._regroupings)

    def _swapped(self) -> Regroupings | None:
        return self._regroupings and self._regroupings[::-1]

    def _sum(self, axes: tuple[int, ...], dtype: DType) -> NDArray:
        values = cast(self.data, dtype)
        if not axes:
            return self.with_data(values).to_dense()
        if dtype.kind == "c":  # (1 + 0j) * inf has a NaN in it
            real, imag = (self.with_data(x)._sum(axes, x.dtype) for x in (values.real, values.imag))
            return _core._complex(real, imag, dtype=dtype)
        # There a column is added up one entry after another, which drifts in single precision.
        wide = _core.float64 if on_host(values) and is_inexact(dtype) else dtype
        ones = filled(values, [self._shape[axes[0]]], 1, wide)
        return cast(self._multiply_with(values, ones, axes == (0,)), dtype)

    def __matmul__(self, other: Operand) -> Any:
        targets, sources, form, rows, columns = self._check_open()._whole_pattern
        values = self._parts[0]
        if _is_tracked(values, other):
            return super().__matmul__(other)
        found = _multiply_sparse(values, targets, sources, other, form, rows, columns)
        return super().__matmul__(other) if found is None else found


class _Compressed(_Matrix):
    __slots__ = ()

    _AXIS: ClassVar[int]  # that `indptr` runs along

    def _live_parts(self) -> list[NDArray]:
        """SciPy merges duplicates in place, even in `abs`, and leaves stale entries at the end."""
        data, indices, indptr = parts = self._check_open()._parts
        if not on_host(data) or not 0 <= (end := indptr.item(-1)) < len(data):
            return parts
        return [data[:end], indices[:end], indptr]

    @property
    def indices(self) -> NDArray:
        """For each stored value, its position along the axis that is not compressed."""
        return self._index[0]

    @property
    def indptr(self) -> NDArray:
        """Where in `data` each row (column, for CSC) starts, and where the last one ends."""
        return self._index[1]

    @classmethod
    def _check(cls, data: NDArray, index: Index, shape: Shape | None) -> Shape:
        indices, indptr = index
        check_vector(data, "data")
        check_index(indices, "indices", len(data), "one for each value")
        check_index(indptr, "indptr")
        if shape is None:
            lengths = max(len(indptr) - 1, 0), least_length(indices, "indices")
            shape = lengths[::-1] if cls._AXIS else lengths
        check_matrix(shape, f"a {cls.__name__}")
        line = "column" if cls._AXIS else "row"
        check_vector(indptr, "indptr", shape[cls._AXIS] + 1, f"one for each {line}, and one more")
        check_bounds(indptr, len(data))
        check_range(indices, "indices", shape[1 - cls._AXIS], 1 - cls._AXIS)
        return shape

    @classmethod
    def _from_sorted(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        dtype = index_dtype(len(values), *shape)
        indptr = _kernels.compress(cast(key[0], dtype), shape[cls._AXIS])
        return cls._of(values, (key[1].astype(dtype), indptr), shape)

    @classmethod
    def _from_key(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        step = -1 if cls._AXIS else 1
        summed, ordered = _kernels.coalesce(values, list(key)[::step], shape[::step])
        return cls._from_sorted(summed.copy() if summed is values else summed, ordered, shape)

    @classmethod
    def _from_entries(cls, values: NDArray, row: NDArray, col: NDArray, shape: Shape) -> Self:
        return cls._from_key(values, (row, col), shape)

    def to_sparse(self, format: str = "csr") -> SparseArray:
        """The array in that format: itself if it has it already, else a copy."""
        kind, step = format_named(format), -1 if self._AXIS else 1
        if format == self._FORMAT or not issubclass(kind, _Matrix):
            return super().to_sparse(format)
        values, *key = self._entries()
        if not issubclass(kind, _Compressed):
            key[1 - self._AXIS] = self.indices.copy()
            return kind._of(values.copy(), key, self._shape)
        found = _kernels.regroup(values, key[::step], self._shape[kind._AXIS])
        if found is None:
            return kind._from_key(values, key, self._shape)
        indptr, values, indices = found
        return kind._of(values, (indices, indptr), self._shape)

    asformat = to_sparse

    def _merge(self, ufunc: _core.ufunc, other: SparseArray, dtype: DType) -> Self | None:
        if other.sparse_format != self._FORMAT or not on_host(self.data):
            return None
        values = [cast(x.data, dtype) for x in (self, other)]
        if not all(map(_kernels.is_movable, values)):
            return None
        narrow = index_dtype(self.nnz + other.nnz, *self._shape)
        a, b = ([cast(x, narrow) for x in array._index[::-1]] for array in (self, other))
        indptr, indices, data = _core._merge_groups(
            *a, values[0], *b, values[1], ufunc is _core.subtract
        )
        end = indptr.item(-1)
        return self._of(data[:end], (indices[:end], indptr), self._shape)

    def _diagonal(self, offset: int, length: int) -> NDArray:
        data, indices, indptr = self._live_parts()
        if not _kernels.is_movable(data):
            return super()._diagonal(offset, length)
        offset = -offset if self._AXIS else offset
        bounds = indptr[max(-offset, 0) :][: length + 1]
        return _core._sum_diagonal(bounds, indices, data, max(offset, 0))[0]


class csr_array(_Compressed):
    """Compressed sparse rows: the format that is quickest in `A @ x`.

    Made from `(data, indices, indptr)`, `(data, (row, col))`, a shape, or a dense or sparse array.
    """

    __module__ = "ndres.sparse"
    __slots__ = ()
    _FORMAT, _AXIS = "csr", 0

    def _pattern_of(self, indices: NDArray, indptr: NDArray, /) -> Pattern:
        return Pattern(indptr, indices, BY_TARGET, *self._shape)

    def _transposed(self) -> "csc_array":
        return csc_array._of(self.data, self._index, self._shape[::-1], self._swapped())


class csc_array(_Compressed):
    """Compressed sparse columns: the transpose of a CSR array, and the quickest in `x @ A`.

    Made from `(data, indices, indptr)`, `(data, (row, col))`, a shape, or a dense or sparse array.
    """

    __module__ = "ndres.sparse"
    __slots__ = ()
    _FORMAT, _AXIS = "csc", 1

    def _pattern_of(self, indices: NDArray, indptr: NDArray, /) -> Pattern:
        return Pattern(indices, indptr, BY_SOURCE, *self._shape)

    def _transposed(self) -> csr_array:
        return csr_array._of(self.data, self._index, self._shape[::-1], self._swapped())


class coo_array(_Matrix):
    """Coordinates: a row and a column for each value, in any order. Duplicates add up.

    Made from `(data, (row, col))`, a shape, or a dense or sparse array.
    """

    __module__ = "ndres.sparse"
    __slots__ = ()
    _FORMAT = "coo"

    @property
    def row(self) -> NDArray:
        """The row of each stored value."""
        return self.coords[0]

    @property
    def col(self) -> NDArray:
        """The column of each stored value."""
        return self.coords[1]

    @property
    def coords(self) -> tuple[NDArray, ...]:
        """`(row, col)`."""
        return self._index

    def _pattern_of(self, row: NDArray, col: NDArray, /) -> Pattern:
        return Pattern(row, col, UNGROUPED, *self._shape)

    @classmethod
    def _check(cls, data: NDArray, index: Index, shape: Shape | None) -> Shape:
        named = list(zip(index, ("row", "col"), strict=True))
        check_vector(data, "data")
        for x, name in named:
            check_index(x, name, len(data), "one for each value")
        if shape is None:
            shape = tuple(least_length(x, name) for x, name in named)
        check_matrix(shape, "a sparse matrix")
        for axis, (x, name) in enumerate(named):
            check_range(x, name, shape[axis], axis)
        return shape

    @classmethod
    def _from_sorted(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        dtype = index_dtype(len(values), *shape)
        return cls._of(values, [x.astype(dtype) for x in key], shape)

    @classmethod
    def _from_key(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        summed, ordered = _kernels.coalesce(values, list(key), shape)
        return cls._from_sorted(summed.copy() if summed is values else summed, ordered, shape)

    @classmethod
    def _from_entries(cls, values: NDArray, row: NDArray, col: NDArray, shape: Shape) -> Self:
        return cls._from_sorted(values.copy(), (row, col), shape)

    def _transposed(self) -> Self:
        return self._of(self.data, self._index[::-1], self._shape[::-1], self._swapped())
