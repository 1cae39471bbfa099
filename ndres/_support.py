"""What the functions that are composed in Python share.

Their results must have the owner that a C function's would, which outside any block is the first
operand's manager. So they make arrays with `new` and `positions`, not with `empty` and `arange`.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index as axis_index

from ndres import _core, _fallback
from ndres._core import NDArray

__all__ = ["axis_index"]

Operand: TypeAlias = Any  # an NDArray, or anything that asarray takes
DTypeLike: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Axes: TypeAlias = int | Sequence[int] | None
Function = TypeVar("Function", bound=Callable[..., Any])

SCALARS = (bool, int, float, complex)

# Nearly every call passes through these, so they are in C.
as_arrays = _core._as_arrays
as_inexact = _core._as_inexact
axes_of = _core._axes_of
beside = _core._beside
by_numpy = _core._by_numpy
cast = _core._cast
common_dtype = _core._common_dtype
deliver = _core._deliver
flat_if_none = _core._flat_if_none
on_host = _core._on_host
positions = _core._positions
widened = _core._widened


def as_array(x: Operand) -> NDArray:
    return x if type(x) is NDArray else _core.asarray(x)


def default_float(device: _core.Device) -> DType:
    return _core.float64 if device.has_float64 else _core.float32


def is_inexact(dtype: DType) -> bool:
    return dtype.kind not in "biu"  # bfloat16 has no kind of its own


def as_real(x: Operand, function: str) -> NDArray:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError(f"{function} is not supported for complex numbers")
    return array


def new(like: NDArray, shape: Sequence[int], dtype: DTypeLike = None) -> NDArray:
    return _core._new(like, shape, dtype, "C")


def filled(like: NDArray, shape: Sequence[int], value: Operand, dtype: DTypeLike = None) -> NDArray:
    return _core.full_like(like, value, dtype, "C", shape=shape)


def contiguous(x: NDArray) -> NDArray:
    return x.astype(x.dtype, "C", copy=False)


def result(x: NDArray) -> NDArray:
    """With no axes, `x` as what stands for a NumPy scalar."""
    return x if x.ndim else deliver(x, None)


def integers(value: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if type(value) is int:
        return (value,)
    if type(value) is tuple or type(value) is list:
        return tuple(map(operator.index, value))
    if isinstance(value, Iterable) and getattr(value, "shape", None) != ():
        return tuple(map(operator.index, value))
    return (operator.index(value),)  # type: ignore[arg-type]


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The key that applies `key` to one axis, which is not negative."""
    return (slice(None),) * axis + (key,) if axis else (key,)


def with_length(shape: Sequence[int], axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with any number of axes in place of one."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def to_numpy(operands: Any) -> Any:
    """With each NDArray inside as `np.asarray` gives it."""
    return _fallback.map_nested(lambda x: np.asarray(x) if isinstance(x, NDArray) else x, operands)


def by_fallback(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> NDArray:
    """The fallback, for a function that gives one array."""
    found: NDArray = _fallback.run(name, function, args, kwargs)
    return found


def method(function: Function) -> Function:
    """Makes a function whose first parameter is an array a method of NDArray too."""
    _core._add_member(NDArray, function.__name__, function)
    return function
