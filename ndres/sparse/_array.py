"""What all sparse formats share: being a resource, conversions, and the operators.

A sparse array has handles of its own on its values and index vectors, so closing it closes nothing
that it was made from. Its parts are contiguous, and its index vectors are all int32 or all int64.
Operations copy the indices, since SciPy reorders shared ones in place along with their own values.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, cast

import numpy as np

from ndres import _core
from ndres._core import Device, NDArray, NDResource
from ndres._selecting import flatnonzero
from ndres._support import (
    Axes,
    DType,
    DTypeLike,
    Operand,
    axes_of,
    beside,
    contiguous,
    deliver,
    filled,
    is_inexact,
)
from ndres.sparse import _arithmetic, _scipy
from ndres.sparse._checks import Shape, check_matrix, in_one_dtype, read_parts, read_shape
from ndres.sparse._kernels import Regrouping, Regroupings, coalesce

if TYPE_CHECKING:
    from ndres.sparse._matrices import coo_array, csc_array, csr_array

Index = Sequence[NDArray]

_FORMATS: dict[str, type["SparseArray"]] = {}

# NumPy's own code for these only asks for an attribute or a method.
_BY_METHOD = {np.iscomplexobj, np.mean, np.ndim, np.shape, np.sum, np.transpose}

# What `h @= a` passes to matmul.
_AXES_IN_PLACE = [(-1,), (-2, -1), (-1,)], [(-2, -1)] * 3


def format_named(name: str) -> type["SparseArray"]:
    if name not in _FORMATS:
        raise ValueError(f"a sparse format is one of {sorted(_FORMATS)}, not {name!r}")
    return _FORMATS[name]


def _restore_sparse(version: int, format: str, shape: Shape, *parts: NDArray) -> "SparseArray":
    from ndres._pickling import check_version

    check_version("a pickled sparse array", version, newest=1)
    made = format_named(format)._checked(parts[0], parts[1:], shape)
    made.data.requires_grad = parts[0].requires_grad
    return made


def _operator(name: str, reflected: bool = False) -> Callable[["SparseArray", Operand], Any]:
    def operate(self: "SparseArray", other: Operand) -> Any:
        if not _arithmetic.is_operand(other):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        return self._call(name, a, b, None)

    return operate


class SparseArray(NDResource):
    """The base of the sparse formats: an array of which only some elements are stored."""

    __module__ = "ndres.sparse"
    __slots__ = ("_parts", "_regroupings", "_shape")

    _FORMAT: ClassVar[str]
    _parts: list[NDArray]  # the values, then the index vectors
    _shape: Shape
    _regroupings: Regroupings | None

    def __init_subclass__(cls) -> None:
        if "_FORMAT" in vars(cls):
            _FORMATS[cls._FORMAT] = cls

    def __init__(
        self,
        arg1: Any,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike = None,
        copy: bool = False,
        *,
        device: Device | str | None = None,
    ) -> None:
        wanted = None if shape is None else read_shape(shape)
        if _scipy.is_scipys(arg1):
            arg1 = _scipy.from_scipy(arg1, device=device)
        if isinstance(arg1, SparseArray):
            made = arg1 if device is None else arg1.to_device(device)
            made = made.astype(arg1.dtype if dtype is None else dtype, copy=False)
            made = made.to_sparse(self._FORMAT)
        elif not isinstance(arg1, tuple):
            made = self._from_dense(read_parts((arg1,), dtype, device)[0])
        elif all(isinstance(length, int | np.integer) for length in arg1):
            made = self._empty(read_shape(arg1), dtype, device)
        else:
            made = self._from_tuple(arg1, wanted, dtype, device)
        if wanted not in (None, made.shape):
            raise ValueError(f"`shape` is {wanted}, but the array has the shape {made.shape}")
        made = made.copy() if copy else made
        self._hold(made.data, made._index, made._shape, made._regroupings)

    # Making one. Only `_checked` and `_from_tuple` look at the indices.

    def _hold(
        self, data: NDArray, index: Index, shape: Shape, regroupings: Regroupings | None
    ) -> None:
        self._parts = [_core._as_result(x, data, False) for x in (contiguous(data), *index)]
        self._shape = shape
        self._regroupings = regroupings or (Regrouping(), Regrouping())
        NDResource.__init__(self, manager=self._parts[0].manager)

    @classmethod
    def _of(
        cls, data: NDArray, index: Index, shape: Shape, regroupings: Regroupings | None = None
    ) -> Self:
        made = cls.__new__(cls)
        made._hold(data, index, shape, regroupings)
        return made

    @classmethod
    def _checked(cls, data: NDArray, index: Index, shape: Shape | None) -> Self:
        shape = cls._check(data, index, shape)
        return cls._of(data, in_one_dtype(index, len(data), *shape), shape)

    # What each format provides.

    @classmethod
    def _check(cls, data: NDArray, index: Index, shape: Shape | None) -> Shape:
        """Raises unless these are the parts of an array. Returns its shape."""
        raise NotImplementedError

    @classmethod
    def _from_tuple(cls, parts: Any, shape: Shape | None, dtype: DTypeLike, device: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def _empty(cls, shape: Shape, dtype: DTypeLike, device: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def _from_dense(cls, x: NDArray) -> Self:
        raise NotImplementedError

    @classmethod
    def _from_entries(cls, values: NDArray, row: NDArray, col: NDArray, shape: Shape) -> Self:
        """The result shares no memory with the arguments."""
        raise NotImplementedError

    @classmethod
    def _from_key(cls, values: NDArray, key: Index, shape: Shape) -> Self:
        """Likewise, and is sorted and has no duplicates."""
        raise NotImplementedError

    def _entries(self) -> tuple[NDArray, NDArray, NDArray]:
        """The value, row and column of each stored element of a matrix."""
        raise NotImplementedError

    def _key(self) -> tuple[NDArray, ...]:
        """What picks `data` from a dense array."""
        raise NotImplementedError

    def _multiply(self, dense: NDArray, transposed: bool) -> NDArray:
        """The product of the matrix, or its transpose, with the first axis of `dense`."""
        raise NotImplementedError

    def _sum(self, axes: tuple[int, ...], dtype: DType) -> NDArray:
        raise NotImplementedError

    def _merge(self, ufunc: _core.ufunc, other: "SparseArray", dtype: DType) -> Self | None:
        """The sum or difference, if the format has a quicker way to it than sorting."""
        return None

    def _diagonal(self, offset: int, length: int) -> NDArray:
        found = filled(self.data, [length], 0)
        values, row, col = self._entries()
        chosen = flatnonzero(col - row == offset)
        places = (row if offset > 0 else col)[chosen]
        values, (places,) = coalesce(values[chosen], [places], (length,))
        found[places] = values
        return found

    def _transposed(self) -> "SparseArray":
        raise NotImplementedError

    # Facts.

    def _live_parts(self) -> list[NDArray]:
        return self._check_open()._parts

    @property
    def _index(self) -> tuple[NDArray, ...]:
        return tuple(self._live_parts()[1:])

    @property
    def data(self) -> NDArray:
        """The stored values, which may be written to."""
        return self._live_parts()[0]

    @data.setter
    def data(self, values: NDArray) -> None:
        places = [
            (_core._storage_id(x), x._offset, x.shape, x.strides, x.dtype)
            for x in (self.data, values)
            if type(x) is NDArray
        ]
        if places[0] not in places[1:]:  # it is after `data *= 2`
            raise AttributeError("`data` cannot be replaced: use data[:] = ..., or with_data()")

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def dtype(self) -> DType:
        """The type of the values."""
        return self._parts[0].dtype

    @property
    def device(self) -> Device:
        """Where its parts are."""
        return self._parts[0].device

    @property
    def nnz(self) -> int:
        """How many values are stored, zeros and duplicates included."""
        return self.data.size

    @property
    def nbytes(self) -> int:
        """The bytes of its values and indices."""
        return sum(x.nbytes for x in self._parts)

    @property
    def sparse_format(self) -> str:
        """One of "csr", "csc", "coo" and "row_sparse"."""
        return self._FORMAT

    format = sparse_format

    def __repr__(self) -> str:
        if not hasattr(self, "_shape") or any(x.closed for x in (self, *self._parts)):
            return super().__repr__()
        name = "" if self.name is None else f" {self.name!r}"
        facts = f"{self._shape} {self.dtype} with {self.nnz:,} stored values on {self.device}"
        return f"<{type(self).__name__}{name} {facts}>"

    # As a resource.

    def resource_arrays(self) -> list[NDArray]:
        self._check_open()
        return list(self._parts) if hasattr(self, "_shape") else []

    def close(self) -> None:
        self._regroupings = None
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_sparse, (1, self._FORMAT, self._shape, self.data, *self._index)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        made = self._with_values(self.data.__deepcopy__(memo))
        made.data.requires_grad = self.data.requires_grad
        return made

    # Conversions.

    def _with_values(self, values: NDArray) -> Self:
        return self._of(values, [x.copy() for x in self._index], self._shape)

    def copy(self) -> Self:
        """The same array in memory of its own."""
        return self._with_values(self.data.copy())

    def with_data(self, data: Operand) -> Self:
        """An array with other values at the same places. It shares `data` and the indices."""
        values = beside(data, self.data)
        if values.shape != self.data.shape:
            raise ValueError(f"data must have the shape {self.data.shape}, not {values.shape}")
        return self._of(values, self._index, self._shape, self._regroupings)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        """With values of another dtype. Duplicates are added up first, unless both are inexact."""
        values = self.data.astype(dtype, copy=False)
        if values.dtype == self.dtype:
            return self.copy() if copy else self
        if is_inexact(self.dtype) and is_inexact(values.dtype):
            return self._with_values(values)
        summed = self.coalesce()
        return summed.with_data(summed.data.astype(dtype))

    def _coalesced(self) -> tuple[NDArray, list[NDArray]]:
        """The values and their key, without duplicates. They may be the array's own."""
        return coalesce(self.data, list(self._key()), self._shape)

    def coalesce(self) -> Self:
        """A copy in which the entries are sorted, and duplicates are added up."""
        return self._from_key(self.data, self._key(), self._shape)

    def to_device(self, device: Device | str, /) -> Self:
        """The array on that device: itself if it is there already, else a copy."""
        values = self.data.to_device(device)
        if values.device is self.device:
            return self
        return self._of(values, [x.to_device(device) for x in self._index], self._shape)

    def to_dense(self) -> NDArray:
        """A new NDArray with all its elements."""
        dense = filled(self.data, self._shape, 0)
        values, key = self._coalesced()
        dense[tuple(key)] = values
        return dense

    toarray = to_dense

    def to_sparse(self, format: str = "csr") -> "SparseArray":
        """The array in that format: itself if it has it already, else a copy."""
        kind = format_named(format)
        if format == self._FORMAT:
            return self._check_open()
        check_matrix(self._shape, f"the format {format!r}")
        return kind._from_entries(*self._entries(), self._shape)

    asformat = to_sparse

    def tocsr(self) -> "csr_array":
        """`to_sparse("csr")`."""
        return cast("csr_array", self.to_sparse("csr"))

    def tocsc(self) -> "csc_array":
        """`to_sparse("csc")`."""
        return cast("csc_array", self.to_sparse("csc"))

    def tocoo(self) -> "coo_array":
        """`to_sparse("coo")`."""
        return cast("coo_array", self.to_sparse("coo"))

    def to_scipy(self) -> Any:
        """SciPy's array of this format, on the same memory if that is on `cpu`.

        A row-sparse array becomes a copy in CSR format.
        """
        return _scipy.to_scipy(self)

    def transpose(self, axes: Sequence[int] | None = None) -> "SparseArray":
        """The transposed matrix. It shares this one's memory, unless that is row-sparse."""
        check_matrix(self._shape, "a sparse transpose")
        if axes is not None and axes_of(axes, 2) != (1, 0):
            raise ValueError(f"a sparse transpose has the axes (1, 0), not {axes}")
        return self._transposed()

    @property
    def T(self) -> "SparseArray":
        """`transpose()`."""
        return self.transpose()

    # Arithmetic.

    def sum(self, axis: Axes = None, dtype: DTypeLike = None, out: Any = None, *,
            keepdims: bool = False) -> NDArray:  # fmt: skip
        """The dense sum along some axes, or of all elements."""
        axes = axes_of(axis, self.ndim)
        if len(axes) == self.ndim:
            total = self.data.sum(dtype=dtype)
        else:
            total = self._sum(axes, self.data[:0].sum(dtype=dtype).dtype)
        return deliver(_core.expand_dims(total, axes) if keepdims else total, out)

    def mean(self, axis: Axes = None, dtype: DTypeLike = None, out: Any = None, *,
             keepdims: bool = False) -> NDArray:  # fmt: skip
        """The dense mean along some axes, counting the elements that are not stored."""
        wanted = self.data[:0].mean(dtype=dtype).dtype
        wide = _core.float32 if is_inexact(wanted) and wanted.itemsize == 2 else wanted
        count = math.prod(self._shape[k] for k in axes_of(axis, self.ndim))
        mean = self.sum(axis, wide, keepdims=keepdims) / float(count)
        return deliver(mean.astype(wanted, copy=False), out)

    def diagonal(self, k: int = 0) -> NDArray:
        """The dense vector of the elements at (i, i + k)."""
        check_matrix(self._shape, "a diagonal")
        (rows, columns), k = self._shape, operator.index(k)
        length = min(rows + min(k, 0), columns - max(k, 0))
        return self._diagonal(k, length) if length > 0 else filled(self.data, [0], 0)

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._with_values(_core.conj(self.data).astype(self.dtype, copy=False))

    conjugate = conj

    def dot(self, other: Operand, /) -> Any:
        """NumPy's `dot` with a dense array."""
        return self._call("dot", self, other, None)

    def multiply(self, other: Operand, /) -> Any:
        """`self * other`."""
        return self._call("multiply", self, other, None)

    def _call(self, name: str, a: Operand, b: Operand, out: Any) -> Any:
        """NumPy's function of that name, where this array is `a` or `b`."""
        return _arithmetic.call(name, self, a, b, out)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __truediv__ = _operator("divide")

    def _scale(self, ufunc: _core.ufunc, other: Operand) -> None:
        ufunc(self.data, _arithmetic.factors(self, other), self.data)

    def __imul__(self, other: Operand) -> Self:
        self._scale(_core.multiply, other)
        return self

    def __itruediv__(self, other: Operand) -> Self:
        self._scale(_core.divide, other)
        return self

    def __neg__(self) -> Self:
        return self._with_values(-self.data)

    def __abs__(self) -> Self:
        summed = self.coalesce()
        return summed.with_data(abs(summed.data))

    # What would otherwise give an answer that is not about the elements.

    def __eq__(self, other: object) -> bool:
        if other is not self and _arithmetic.is_operand(other):
            raise TypeError("sparse arrays have no comparisons: compare their to_dense()")
        return other is self

    def __bool__(self) -> NoReturn:
        raise ValueError("a sparse array has no truth value: use `is None`, or `nnz`")

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is never made dense unasked: use to_dense()")

    # NumPy's functions.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))[:1]
        name = ufunc.__name__
        if ufunc is np.matmul and options.get("axes") in _AXES_IN_PLACE:
            del options["axes"]
        if method != "__call__" or options:
            return NotImplemented
        if name in ("absolute", "conjugate", "negative") and out is None:
            return {"absolute": self.__abs__, "conjugate": self.conj}.get(name, self.__neg__)()
        if name in _arithmetic.FUNCTIONS and any(x is self for x in inputs):
            return self._call(name, inputs[0], inputs[1], out)
        return NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.dot and len(args) > 1 and (args[0] is self or args[1] is self):
            out = args[2] if len(args) > 2 else kwargs.get("out")
            return self._call("dot", args[0], args[1], out)
        if function in _BY_METHOD:
            return function._implementation(*args, **kwargs)
        return NotImplemented
