"""`outer`, `reduce`, `accumulate` and `at`, for the element-wise functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ndres import _core, _fallback, _gradient_rules, _routines
from ndres._core import NDArray, ufunc
from ndres._scans import ASSOCIATIVE, scan, working_dtype
from ndres._support import (
    Axes,
    DTypeLike,
    Function,
    Operand,
    as_array,
    as_arrays,
    axes_of,
    axis_index,
    beside,
    by_numpy,
    cast,
    deliver,
    filled,
    on_host,
    positions,
    to_numpy,
)

_REDUCTIONS: dict[str, Callable[..., NDArray]] = {
    "add": _core.sum,
    "multiply": _core.prod,
    "minimum": _core.min,
    "maximum": _core.max,
    "logical_and": _core.all,
    "logical_or": _core.any,
}


def _method(function: Function) -> Function:
    _core._add_member(ufunc, function.__name__, function)
    return function


@functools.cache
def _numpys(self: ufunc, method: str) -> Any:
    if self.nin != 2 and method != "at":
        raise ValueError(f"{method} is only supported for functions of two arguments")
    if not hasattr(np, self.__name__):
        raise TypeError(f"{self.__name__} does not support {method}")
    return getattr(getattr(np, self.__name__), method)


@_method
def outer(
    self: ufunc, a: Operand, b: Operand, /, *, out: Any = None, dtype: DTypeLike = None
) -> Any:
    """The function of each element of `a` with each of `b`."""
    _numpys(self, "outer")
    x, y = as_arrays(a, b)
    return self(x[(..., *[None] * y.ndim)], y, out, dtype=dtype)


def _by_halves(self: ufunc, x: NDArray, axes: tuple[int, ...]) -> NDArray:
    """Reduces by an associative function, leaving the axes with length 1."""
    for axis in axes:
        x = x.swapaxes(axis, 0)
        while len(x) > 1:
            half = len(x) // 2
            joined = self(x[:half], x[half : 2 * half])
            if len(x) % 2:
                self(joined[:1], x[-1:], joined[:1])
            x = joined
        x = x.swapaxes(axis, 0)
    return x


@_method
def reduce(
    self: ufunc,
    array: Operand,
    /,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    """The function applied along some axes until they are gone."""
    name, x = self.__name__, as_array(array)
    whole = axis is None or (x.ndim == 1 and axis in (0, -1))
    if whole and dtype is None and not keepdims and (found := _core._fold(name, x)) is not None:
        return deliver(found, out)
    if name in ("add", "multiply"):
        return _REDUCTIONS[name](x, axis, dtype, out, keepdims)
    if name in _REDUCTIONS:
        return _REDUCTIONS[name](cast(x, working_dtype(name, x, dtype)), axis, out, keepdims)
    theirs = _numpys(self, "reduce")
    if name not in ASSOCIATIVE:
        options = {"axis": axis, "dtype": dtype, "out": out, "keepdims": keepdims}
        return _fallback.run(f"{name}.reduce", theirs, (x,), options)
    x = cast(x, working_dtype(name, x, dtype))
    if x.size == 0:  # NumPy needs no element to give the identity, or to refuse
        return deliver(
            beside(theirs(np.empty(x.shape, x.dtype), axis, x.dtype, None, keepdims), x), out
        )
    if on_host(x) and x.dtype != _core.bfloat16 and not _core._is_tracked(x):
        return deliver(by_numpy(theirs, x, axis, x.dtype, None, keepdims), out)
    axes = () if x.ndim == 0 and axis in (0, -1) else axes_of(axis, x.ndim)
    reduced = _by_halves(self, x, axes).copy()
    return deliver(reduced if keepdims else reduced.squeeze(axes), out)


@_method
def accumulate(
    self: ufunc, array: Operand, /, axis: int = 0, dtype: DTypeLike = None, out: Any = None
) -> Any:
    """The running results of the function along an axis."""
    theirs, name, x = _numpys(self, "accumulate"), self.__name__, as_array(array)
    if x.ndim == 0:
        raise TypeError("cannot accumulate on a scalar")
    if name not in ASSOCIATIVE:
        return _fallback.run(f"{name}.accumulate", theirs, (x, axis, dtype), {"out": out})
    return deliver(scan(name, x, axis_index(axis, x.ndim), dtype), out)


def _can_fold(self: ufunc, a: NDArray, b: Operand) -> bool:
    """Whether the function works in the target's dtype, and the device has that one."""
    lacking = "e" if a.device.has_float64 else "edD"
    if self.nin != 2 or a.ndim == 0 or a.dtype.char in lacking or a.dtype == _core.bfloat16:
        return False
    sample = b if np.isscalar(b) else filled(a, [0], 0, beside(b, a).dtype)
    return self.__name__ != "pow" and self(filled(a, [0], 0), sample).dtype == a.dtype


def _at_few(self: ufunc, a: NDArray, indices: tuple[NDArray, ...], b: NDArray) -> None:
    """Works on a copy of the rows that are named, where the first of a repeat stands for all."""
    current = a[indices]
    values = _core.broadcast_to(b, current.shape)
    if values.size:
        targets = indices[0] % len(a)
        for index, length in zip(indices[1:], a.shape[1:], strict=False):
            targets = targets * length + index % length
        firsts = _routines.first_equal(targets.ravel(), math.prod(a.shape[: len(indices)]))
        start, rows = (x.reshape(firsts.size, -1) for x in (current, values))
        totals = _routines.fold_into(self.__name__, start, firsts, rows)
        a[indices] = totals[firsts].reshape(current.shape)


def _few_integers(a: NDArray, indices: Any) -> tuple[NDArray, ...] | None:
    """The indices as int64 arrays, if they are all integers and name a small part of `a`."""
    parts = indices if isinstance(indices, tuple) else (indices,)
    is_array = [isinstance(part, int | np.integer | list | np.ndarray | NDArray) for part in parts]
    if not 0 < len(parts) <= a.ndim or not all(is_array):
        return None
    arrays = [beside(part, a) for part in parts]
    if any(x.dtype.kind not in "iu" for x in arrays):
        return None
    try:
        count = math.prod(np.broadcast_shapes(*(x.shape for x in arrays)))
    except ValueError:  # for which indexing has its own error
        return None
    is_few = count * 16 <= math.prod(a.shape[: len(parts)])
    return tuple(cast(x, _core.int64) for x in arrays) if is_few else None


def _at_on_device(self: ufunc, a: NDArray, indices: Any, b: NDArray) -> None:
    """Sorts the updates by target, and joins each target's in order."""
    if few := _few_integers(a, indices):
        _at_few(self, a, few, b)
        return
    is_rows = (
        isinstance(indices, list | np.ndarray | NDArray) and beside(indices, a).dtype.kind != "b"
    )
    shape = a.shape[:1] if is_rows else a.shape
    targets = positions(a, math.prod(shape)).reshape(shape)[indices]
    values = _core.broadcast_to(b, targets.shape + a.shape[len(shape) :])
    if values.size:
        start = a.reshape(math.prod(shape), -1)
        rows = values.reshape(targets.size, -1)
        a[...] = _routines.fold_into(self.__name__, start, targets.ravel(), rows).reshape(a.shape)


@_method
def at(self: ufunc, a: NDArray, indices: Any, b: Operand = None, /) -> None:
    """`a[indices] = function(a[indices], b)`, applied once for each time an index occurs."""
    theirs = _numpys(self, "at")
    operands = (a, indices) if b is None else (a, indices, b)
    if not isinstance(a, NDArray):
        theirs(*to_numpy(operands))
        return
    if a.readonly:
        raise ValueError("the array is read-only")
    if _core._is_tracked(a, b):
        _gradient_rules.at(self, a, indices, b)
    elif on_host(a):
        by_numpy(theirs, *operands)
    elif b is not None and _can_fold(self, a, b):
        _at_on_device(self, a, indices, _core.asarray(b, a.dtype, device=a.device))
    else:
        _fallback.run(f"{self.__name__}.at", theirs, operands, {})
