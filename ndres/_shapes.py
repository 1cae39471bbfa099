"""Views and small rearrangements that are made of the C ones."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import NDArray
from ndres._support import (
    DTypeLike,
    Operand,
    as_array,
    as_arrays,
    axes_of,
    axis_index,
    integers,
    method,
)

__all__ = [
    "array_split", "ascontiguousarray", "atleast_1d", "atleast_2d", "atleast_3d",
    "broadcast_arrays", "broadcast_shapes", "flatten", "fliplr", "flipud", "hsplit",
    "ndim", "rot90", "shape", "size", "sliding_window_view", "split", "vsplit",
]  # fmt: skip

_ROOM_FOR_THREE = (None, None, None), (None, ..., None), (..., None)


def shape(x: Operand, /) -> tuple[int, ...]:
    """The length of each axis."""
    return x.shape if isinstance(x, NDArray) else np.shape(x)


def ndim(x: Operand, /) -> int:
    """The number of axes."""
    return x.ndim if isinstance(x, NDArray) else np.ndim(x)


def size(x: Operand, /, axis: int | None = None) -> int:
    """The number of elements, or the length of one axis."""
    lengths = shape(x)
    return math.prod(lengths[k] for k in axes_of(axis, len(lengths)))


def _with_one_axis(x: Operand) -> NDArray:
    array = as_array(x)
    return array if array.ndim else array[None]


def _with_two_axes(x: Operand) -> NDArray:
    array = as_array(x)
    return array if array.ndim > 1 else array[(None,) * (2 - array.ndim)]


def _with_three_axes(x: Operand) -> NDArray:
    array = as_array(x)
    return array[_ROOM_FOR_THREE[array.ndim]] if array.ndim < 3 else array


def ascontiguousarray(x: Operand, /, dtype: DTypeLike = None) -> NDArray:
    """The array in C order, with at least one axis: itself if it is."""
    array = _core.asarray(x, dtype, order="C")
    return array if array.ndim else array[None]


def atleast_1d(*arrays: Operand) -> Any:
    """Each array, as a view with at least one axis."""
    return _with_one_axis(arrays[0]) if len(arrays) == 1 else tuple(map(_with_one_axis, arrays))


def atleast_2d(*arrays: Operand) -> Any:
    """Each array, as a view with at least two axes."""
    return _with_two_axes(arrays[0]) if len(arrays) == 1 else tuple(map(_with_two_axes, arrays))


def atleast_3d(*arrays: Operand) -> Any:
    """Each array, as a view with at least three axes."""
    return _with_three_axes(arrays[0]) if len(arrays) == 1 else tuple(map(_with_three_axes, arrays))


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Operand) -> tuple[NDArray, ...]:
    """The arrays in their common shape. Those that had to be broadcast are read-only."""
    operands = as_arrays(*arrays)
    common = np.broadcast_shapes(*[x.shape for x in operands])
    return tuple(x if x.shape == common else _core.broadcast_to(x, common) for x in operands)


def flatten(x: Operand, /, start: int = 0, end: int = -1) -> NDArray:
    """The axes from `start` to `end`, both included, merged into one: a view where possible."""
    if start == 0 and end == -1:
        return _core.reshape(x, -1)
    array = _with_one_axis(x)
    start, end = axis_index(start, array.ndim), axis_index(end, array.ndim)
    if start > end:
        raise ValueError(f"flatten: axis {start} comes after axis {end}")
    lengths = array.shape
    merged = math.prod(lengths[start : end + 1])
    return _core.reshape(array, (*lengths[:start], merged, *lengths[end + 1 :]))


def fliplr(x: Operand, /) -> NDArray:
    """A view reversed along the second axis."""
    return _core.flip(x, 1)


def flipud(x: Operand, /) -> NDArray:
    """A view reversed along the first axis."""
    return _core.flip(x, 0)


def rot90(x: Operand, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> NDArray:
    """A view turned `k` quarter turns from the first of two axes towards the second."""
    array = as_array(x)
    if len(axes) != 2:
        raise ValueError("rot90 needs two axes")
    first, second = axes_of(axes, array.ndim)
    flipped = _core.flip(array, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.swapaxes(first, second) if k % 2 else flipped


def sliding_window_view(x: Operand, /, window_shape: Any, axis: Any = None) -> NDArray:
    """A read-only view of every window of a shape, with the window's axes last."""
    array, windows = as_array(x), integers(window_shape)
    axes = (
        range(array.ndim) if axis is None else [axis_index(k, array.ndim) for k in integers(axis)]
    )
    if len(axes) != len(windows):
        raise ValueError(f"there are {len(windows)} window lengths for {len(axes)} axes")
    lengths = list(array.shape)
    for k, window in zip(axes, windows, strict=True):
        if not 0 <= window <= lengths[k]:
            raise ValueError(f"a window of {window} does not fit an axis of {lengths[k]}")
        lengths[k] -= window - 1
    strides = *array.strides, *[array.strides[k] for k in axes]
    return _core._restride(array, array.dtype, (*lengths, *windows), strides, array._offset, True)


def array_split(x: Operand, /, indices_or_sections: Any, axis: int = 0) -> list[NDArray]:
    """Views between the given indices of an axis, or that many of nearly equal length."""
    array = as_array(x)
    axis = axis_index(axis, array.ndim)
    given = np.asarray(indices_or_sections).tolist()
    if type(given) is list:
        cuts = [0, *given, array.shape[axis]]
    else:
        count = int(given)
        if count <= 0:
            raise ValueError("the number of sections must be positive")
        each, longer = divmod(array.shape[axis], count)
        cuts = [i * each + min(i, longer) for i in range(count + 1)]
    whole = (slice(None),) * axis
    return [array[(*whole, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


def _is_one_number(value: Any) -> bool:
    return type(value) not in (list, tuple) and ndim(value) == 0


def split(x: Operand, /, indices_or_sections: Any, axis: int = 0) -> list[NDArray]:
    """Views between the given indices of an axis, or that many of equal length."""
    parts = array_split(x, indices_or_sections, axis)
    if parts[0].shape != parts[-1].shape and _is_one_number(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return parts


def hsplit(x: Operand, /, indices_or_sections: Any) -> list[NDArray]:
    """`split` along the second axis, or a vector's only one."""
    return split(x, indices_or_sections, 1 if ndim(x) > 1 else 0)


def vsplit(x: Operand, /, indices_or_sections: Any) -> list[NDArray]:
    """`split` along the first of at least two axes."""
    if ndim(x) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(x, indices_or_sections, 0)


@method
def view(self: NDArray, /, dtype: DTypeLike = None) -> NDArray:
    """A view of the same bytes as another dtype. The last axis changes length to suit."""
    target = self.dtype if dtype is None else np.dtype(dtype)
    lengths, strides = self.shape, self.strides
    if target.itemsize != self.itemsize:
        dense = self.ndim and (lengths[-1] <= 1 or strides[-1] == self.itemsize or not self.size)
        if not dense or lengths[-1] * self.itemsize % target.itemsize:
            raise ValueError(
                f"to view {self.dtype} as {target}, the last axis must be contiguous, "
                "and a whole number of the new elements long"
            )
        lengths = *lengths[:-1], lengths[-1] * self.itemsize // target.itemsize
        strides = *strides[:-1], target.itemsize
    return _core._restride(self, target, lengths, strides, self._offset)


@method
def tobytes(self: NDArray, /, order: Any = "C") -> bytes:
    """The elements' bytes."""
    return np.asarray(self).tobytes(order)


class Flags(NamedTuple):
    """What `x.flags` tells. NumPy's spellings as keys, such as "C_CONTIGUOUS", work too."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, key: str) -> bool:  # type: ignore[override]
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
        return bool(self._asdict()[short.get(key, key.lower())])


def _is_dense(lengths: Sequence[int], strides: Sequence[int], step: int) -> bool:
    for length, stride in zip(lengths, strides, strict=True):
        if length != 1 and stride != step:
            return 0 in lengths
        step *= length
    return True


def _flags(x: NDArray) -> Flags:
    """The array's contiguity, and whether it can be written."""
    c_order = _is_dense(x.shape[::-1], x.strides[::-1], x.itemsize)
    return Flags(c_order, _is_dense(x.shape, x.strides, x.itemsize), not x.readonly)


_core._add_member(NDArray, "flags", property(_flags))
