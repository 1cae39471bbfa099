"""Functions that read or store elements by index or by mask."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray
from ndres._support import (
    Axes,
    DTypeLike,
    Operand,
    along,
    as_array,
    as_arrays,
    axis_index,
    beside,
    cast,
    common_dtype,
    deliver,
    filled,
    flat_if_none,
    integers,
    method,
    new,
    positions,
    to_numpy,
)

__all__ = [
    "argwhere", "boolean_mask", "compress", "count_nonzero", "delete", "extract",
    "flatnonzero", "gather", "gather_nd", "ix_", "nonzero", "one_hot", "put", "put_along_axis",
    "scatter", "select", "sequence_mask", "take", "take_along_axis", "unravel_index",
]  # fmt: skip


def _as_indices(indices: Operand, x: NDArray) -> NDArray:
    array = beside(indices, x)
    if array.dtype.kind in "iu":
        return array
    if array.size and array.dtype.kind != "b":
        raise TypeError(f"indices must be integers, not {array.dtype}")
    return array.astype(_core.int64)


def _in_range(indices: NDArray, length: int, mode: str) -> NDArray:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise" or length == 0:
        return indices
    indices = cast(indices, _core.int64)
    return _core._below(indices % length if mode == "wrap" else indices.clip(0, length - 1), length)


@method
def take(
    x: Operand, /, indices: Operand, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    """The elements at some indices of an axis, or of the flattened array."""
    array, axis = flat_if_none(as_arrays(x, indices)[0], axis)
    chosen = _in_range(_as_indices(indices, array), array.shape[axis], mode)
    taken = array[along(axis, chosen)]
    return deliver(taken if chosen.ndim else taken.copy(), out)


def _key_along(x: NDArray, indices: NDArray, axis: int, shape: Sequence[int]) -> tuple[Any, ...]:
    """The key that has `indices` on one axis, and runs along the others of `shape`."""
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices have {indices.ndim} dimensions and the array has {x.ndim}")
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    return tuple(
        indices if k == axis else positions(x, length).reshape((length,) + (1,) * (x.ndim - 1 - k))
        for k, length in enumerate(shape)
    )


def take_along_axis(x: Operand, /, indices: Operand, axis: int | None = -1) -> NDArray:
    """For each row along an axis, its elements at that row of `indices`, as from `argsort`."""
    array, chosen = as_arrays(x, indices)
    array, axis = flat_if_none(array, axis)
    return array[_key_along(array, chosen, axis, array.shape)]


def put_along_axis(x: NDArray, /, indices: Operand, values: Operand, axis: int | None) -> None:
    """Store `values` where `take_along_axis` would read."""
    if not isinstance(x, NDArray):
        return np.put_along_axis(x, *to_numpy((indices, values, axis)))
    if axis is None:
        return put(x, indices, values)
    x[_key_along(x, beside(indices, x), axis_index(axis, x.ndim), x.shape)] = values


def gather(x: Operand, /, index: Operand, axis: int) -> NDArray:
    """`torch.gather`: like `take_along_axis`, but the result has exactly the index's shape."""
    array, chosen = as_arrays(x, index)
    return array[_key_along(array, chosen, axis_index(axis, array.ndim), chosen.shape)]


def scatter(x: Operand, /, index: Operand, value: Operand, axis: int) -> NDArray:
    """`torch.scatter`: a copy with `value` stored where `gather` would read. The last wins."""
    array, chosen = as_arrays(x, index)
    if np.ndim(value):
        value = beside(value, array)[tuple(slice(length) for length in chosen.shape)]
    copy = _core.copy(array)
    copy[_key_along(array, chosen, axis_index(axis, array.ndim), chosen.shape)] = value
    return copy


def gather_nd(x: Operand, /, index: Operand) -> NDArray:
    """`x[tuple(index)]`: the first axis of `index` runs over the leading axes of `x`."""
    array, chosen = as_arrays(x, index)
    return array[tuple(chosen)]


def _unravel(flat: NDArray, shape: Sequence[int]) -> tuple[NDArray, ...]:
    if len(shape) == 1:
        return (flat,)
    indices = []
    for length in reversed(shape[1:]):
        quotient = flat // length
        indices.append(flat - quotient * length)
        flat = quotient
    return (flat, *reversed(indices))


def unravel_index(indices: Operand, /, shape: Any) -> tuple[NDArray, ...]:
    """The index along each axis of `shape` for flat indices in C order."""
    flat, lengths = as_array(indices), integers(shape)
    if min(lengths, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed: {lengths}")
    flat = _as_indices(flat, flat).astype(_core.int64, copy=len(lengths) == 1)
    if flat.size and (int(flat.min()) < 0 or int(flat.max()) >= math.prod(lengths)):
        raise ValueError(f"an index is out of bounds for an array of shape {lengths}")
    return _unravel(flat, lengths) if lengths else ()


def _store_flat(x: NDArray, indices: NDArray, values: Operand) -> None:
    if x.ndim <= 1 or x.flags.c_contiguous:
        flat_if_none(x, None)[0][indices] = values
        return
    if ((indices < -x.size) | (indices >= x.size)).any():
        raise IndexError(f"an index is out of bounds for an array of size {x.size}")
    x[_unravel(cast(indices, _core.int64) % max(x.size, 1), x.shape)] = values


@method
def put(x: NDArray, /, ind: Operand, v: Operand, mode: str = "raise") -> None:
    """Store values, repeated as needed, at flat indices of the array itself."""
    if not isinstance(x, NDArray):
        return np.put(x, *to_numpy((ind, v, mode)))
    indices = _in_range(_as_indices(ind, x), x.size, mode).ravel()
    values = (v if isinstance(v, NDArray) else _core.asarray(v, x.dtype, device=x.device)).ravel()
    if values.size not in (0, 1, indices.size):
        values = values[positions(x, indices.size) % values.size]
    if values.size:
        _store_flat(x, indices, values)


class FlatIterator:
    """What `x.flat` is: the elements in C order, to iterate over, index and store into."""

    def __init__(self, base: NDArray) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[NDArray]:
        return iter(self.base.ravel())

    def __getitem__(self, key: Any) -> NDArray:
        return self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, values: Operand) -> None:
        if isinstance(key, slice):
            key = _core.arange(*key.indices(self.base.size), device=self.base.device)
        else:
            key = positions(self.base, self.base.size)[key]
        put(self.base, key, values)

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Any:
        return np.array(self.base.ravel(), dtype)


def _set_flat(x: NDArray, values: Operand) -> None:
    FlatIterator(x)[:] = values


_core._add_member(NDArray, "flat", property(FlatIterator, _set_flat, doc=FlatIterator.__doc__))


def flatnonzero(x: Operand, /) -> NDArray:
    """The flat indices of the elements that are not zero."""
    return _core._find_true(cast(as_array(x), _core.bool))


@method
def nonzero(x: Operand, /) -> tuple[NDArray, ...]:
    """For each axis, the indices of the elements that are not zero, in C order."""
    array = as_array(x)
    if array.ndim == 0:
        raise ValueError("nonzero is not defined for a 0-d array")
    return _unravel(flatnonzero(array), array.shape)


def argwhere(x: Operand, /) -> NDArray:
    """The index of each element that is not zero, as the rows of a matrix."""
    array = as_array(x)
    flat = flatnonzero(array)
    rows = new(flat, (array.ndim, flat.size))
    for axis, indices in enumerate(_unravel(flat, array.shape) if array.ndim else ()):
        rows[axis] = indices
    return rows.T


def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> NDArray:
    """How many elements are not zero."""
    return cast(as_array(x), _core.bool).sum(axis, keepdims=keepdims)


def compress(condition: Operand, /, a: Operand, axis: int | None = None, out: Any = None) -> Any:
    """The slices along an axis, or the flat elements, for which a vector of conditions holds."""
    array, chosen = as_arrays(a, condition)
    if chosen.ndim != 1:
        raise ValueError("the condition must be a vector")
    array, axis = flat_if_none(array, axis)
    if len(chosen) == array.shape[axis]:
        return deliver(array[along(axis, cast(chosen, _core.bool))], out)
    return take(array, flatnonzero(chosen), axis, out)


def _compress_method(self: NDArray, /, condition: Operand, axis: int | None = None) -> Any:
    """The slices along an axis, or the flat elements, for which a vector of conditions holds."""
    return compress(condition, self, axis)


_core._add_member(NDArray, "compress", _compress_method)


def delete(x: Operand, /, obj: Any, axis: int | None = None) -> NDArray:
    """A copy without the slices along an axis that an index, a slice or a mask picks."""
    array, axis = flat_if_none(as_arrays(x, obj)[0] if isinstance(obj, NDArray) else x, axis)
    kept = filled(array, [array.shape[axis]], True, _core.bool)
    kept[list(obj) if isinstance(obj, tuple | range) else obj] = False
    return array[along(axis, kept)]


def ix_(*vectors: Operand) -> tuple[NDArray, ...]:
    """The key that picks every combination of some indices, or masks, one for each axis."""
    key = []
    for axis, vector in enumerate(as_arrays(*vectors)):
        if vector.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        is_empty_list = vector.size == 0 and not hasattr(vectors[axis], "dtype")
        if vector.dtype == _core.bool or is_empty_list:
            vector = flatnonzero(vector)
        key.append(vector[(*[None] * axis, slice(None), *[None] * (len(vectors) - 1 - axis))])
    return tuple(key)


def boolean_mask(x: Operand, /, mask: Operand, axis: int = 0) -> NDArray:
    """The slices that a mask over the axes from `axis` on picks."""
    array, chosen = as_arrays(x, mask)
    return array[along(axis_index(axis, array.ndim), cast(chosen, _core.bool))]


def extract(condition: Operand, /, arr: Operand) -> NDArray:
    """The flat elements for which a condition holds."""
    array, chosen = as_arrays(arr, condition)
    picked: NDArray = compress(chosen.ravel(), array)
    return picked


def select(condlist: Sequence[Operand], /, choicelist: Sequence[Operand], default: Any = 0) -> Any:
    """For each element, the choice that goes with the first condition to hold."""
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    conditions = as_arrays(*condlist, *[c for c in choicelist if isinstance(c, NDArray)])
    first = conditions[0]
    choices = [c if np.isscalar(c) else beside(c, first) for c in (*choicelist, default)]
    dtype = common_dtype(first.device, *choices)
    chosen = _core.asarray(choices.pop(), dtype, device=first.device)
    for condition, choice in reversed(list(zip(conditions, choices, strict=False))):
        if condition.dtype != _core.bool:
            raise TypeError(f"conditions must be boolean arrays, not {condition.dtype}")
        chosen = _core.where(condition, choice, chosen)
    return chosen


def copy_to_numpy(
    dst: Any, src: Operand, casting: Any = "same_kind", where: Operand = True
) -> None:
    """The part of `copyto` for a target that is not an NDArray."""
    np.copyto(dst, *to_numpy((src, casting, where)))


def one_hot(
    x: Operand, /, depth: int, on: Any = 1, off: Any = 0, dtype: DTypeLike = _core.float32
) -> NDArray:
    """A new last axis that is `on` at each element's value. One out of range gives all `off`."""
    array = as_array(x)
    if depth < 0:
        raise ValueError(f"depth must not be negative, but is {depth}")
    kind = np.dtype(dtype).type
    return _core.where(array[..., None] == positions(array, depth), kind(on), kind(off))


def sequence_mask(x: Operand, /, lengths: Operand, value: Any = 0) -> NDArray:
    """A copy of a (batch, time, ...) array with `value` from each sequence's length on."""
    array, ends = as_arrays(x, lengths)
    if array.ndim < 2 or ends.shape != array.shape[:1]:
        raise ValueError(f"lengths of shape {ends.shape} do not suit sequences of {array.shape}")
    within = positions(array, array.shape[1]) < ends[:, None]
    return _core.where(within[(..., *[None] * (array.ndim - 2))], array, array.dtype.type(value))
