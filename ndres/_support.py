"""What the functions that are composed in Python share.

Their results must have the owner that a C function's would, which outside any block is the first
operand's manager. So they make arrays with `new` and `positions`, not with `empty` and `arange`.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index as axis_index
from numpy.lib.array_utils import normalize_axis_tuple

from ndres import _core, _fallback
from ndres._core import NDArray

__all__ = ["axis_index"]

Operand: TypeAlias = Any  # an NDArray, or anything that asarray takes
DTypeLike: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Axes: TypeAlias = int | Sequence[int] | None
Function = TypeVar("Function", bound=Callable[..., Any])

SCALARS = (bool, int, float, complex)


def as_array(x: Operand) -> NDArray:
    return x if type(x) is NDArray else _core.asarray(x)


def beside(x: Operand, other: NDArray) -> NDArray:
    """`x` as an array on the device of `other`."""
    if type(x) is not NDArray:
        return _core._as_result(x, other, False)
    _fallback.check_same_device(other, x)
    return x


def as_arrays(*operands: Operand) -> list[NDArray]:
    """All on the device of the first that is an NDArray."""
    for first in operands:
        if type(first) is NDArray:
            return [beside(x, first) for x in operands]
    return [_core.asarray(x) for x in operands]


def common_dtype(device: _core.Device, *operands: Any) -> DType:
    """NumPy's result_type, except that only a double operand gives a double without float64."""
    given = [x.dtype if isinstance(x, NDArray) else x for x in operands]
    dtype = np.result_type(*given)
    if device.has_float64 or dtype.char not in "dD":
        return dtype
    if any(type(x) not in SCALARS and np.result_type(x).char in "dD" for x in given):
        return dtype
    return _core.float32 if dtype.char == "d" else _core.complex64


def default_float(device: _core.Device) -> DType:
    return _core.float64 if device.has_float64 else _core.float32


def is_inexact(dtype: DType) -> bool:
    return dtype.kind not in "biu"  # bfloat16 has no kind of its own


def as_inexact(x: Operand) -> NDArray:
    array = as_array(x)
    return array if is_inexact(array.dtype) else array.astype(default_float(array.device))


def as_real(x: Operand, function: str) -> NDArray:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError(f"{function} is not supported for complex numbers")
    return array


def widened(x: NDArray) -> NDArray:
    """A half type as float32."""
    return x.astype(_core.float32) if x.itemsize == 2 and is_inexact(x.dtype) else x


def cast(x: NDArray, dtype: DTypeLike) -> NDArray:
    return x.astype(dtype, copy=False)


def new(like: NDArray, shape: Sequence[int], dtype: DTypeLike = None) -> NDArray:
    return _core._new(like, shape, dtype, "C")


def filled(like: NDArray, shape: Sequence[int], value: Operand, dtype: DTypeLike = None) -> NDArray:
    return _core.full_like(like, value, dtype, "C", shape=shape)


def positions(like: NDArray, count: int, dtype: DTypeLike = None) -> NDArray:
    return _core._as_result(_core.arange(count, dtype=dtype, device=like.device), like, False)


def contiguous(x: NDArray) -> NDArray:
    return x.astype(x.dtype, "C", copy=False)


def result(x: NDArray) -> NDArray:
    """With no axes, `x` as what stands for a NumPy scalar."""
    return x if x.ndim else _core._as_result(x, x, True)


def deliver(x: NDArray, out: Any) -> Any:
    """The result of a function that has an `out`."""
    if out is None:
        return result(x)
    if out.shape != x.shape:
        raise ValueError(f"the result has shape {x.shape}, but `out` has shape {out.shape}")
    if not np.can_cast(x.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast the result from {x.dtype} to the {out.dtype} of `out`")
    out[...] = x
    return out


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def integers(value: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if isinstance(value, Iterable) and getattr(value, "shape", None) != ():
        return tuple(map(operator.index, value))
    return (operator.index(value),)  # type: ignore[arg-type]


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The key that applies `key` to one axis, which is not negative."""
    return (slice(None),) * axis + (key,)


def with_length(shape: Sequence[int], axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with any number of axes in place of one."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def flat_if_none(x: Operand, axis: int | None) -> tuple[NDArray, int]:
    """NumPy's rule that no axis means the flattened array."""
    array = as_array(x)
    if axis is None or array.ndim == 0:
        array = array.reshape(array.size)
    return array, axis_index(axis or 0, array.ndim)


def on_host(x: NDArray) -> bool:
    return x.device.name == "cpu"


def to_numpy(operands: Any) -> Any:
    """With each NDArray inside as `np.asarray` gives it."""
    return _fallback.map_nested(lambda x: np.asarray(x) if isinstance(x, NDArray) else x, operands)


def by_numpy(function: Callable[..., Any], x: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """On `cpu`, where NumPy's routine is the kernel: calls it on the arrays' own memory."""
    operands = [np.asarray(a) if type(a) is NDArray else a for a in (x, *args)]
    with np.errstate(all="ignore"):
        return _core._as_result(function(*operands, **kwargs), x, False)


def by_fallback(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> NDArray:
    """The fallback, for a function that gives one array."""
    found: NDArray = _fallback.run(name, function, args, kwargs)
    return found


def method(function: Function) -> Function:
    """Makes a function whose first parameter is an array a method of NDArray too."""
    _core._add_member(NDArray, function.__name__, function)
    return function
