"""Sorting and searching: NumPy's routines on `cpu`, and a stable radix sort on OpenCL."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ndres import _core, _routines
from ndres._core import NDArray
from ndres._scans import cumsum
from ndres._selecting import flatnonzero, take_along_axis
from ndres._support import (
    Operand,
    along,
    as_array,
    as_arrays,
    as_real,
    axis_index,
    beside,
    by_fallback,
    by_numpy,
    cast,
    common_dtype,
    filled,
    flat_if_none,
    integers,
    method,
    new,
    on_host,
    positions,
    result,
    widened,
)

__all__ = [
    "argpartition", "argsort", "digitize", "lexsort", "partition", "searchsorted", "sort", "topk",
]  # fmt: skip

# Up to this many partitions are quicker than a sort.
_FEW_RANKS = 4


def _for_numpy(x: NDArray) -> NDArray:
    """NumPy sorts bfloat16 slowly, and does not put its NaNs last."""
    return widened(x) if x.dtype is _core.bfloat16 else x


def _keys(x: NDArray) -> list[NDArray]:
    """What to sort by, the least significant first."""
    if x.dtype.kind != "c":
        return [_routines.sort_keys(x)]
    real, imag = _routines.sort_keys(x.real), _routines.sort_keys(x.imag)
    nan = np.iinfo(real.dtype).max
    return [imag, real, (real == nan).astype(_core.uint8) * 2 + (imag == nan)]


def _order(keys: list[NDArray], axis: int) -> NDArray:
    """The stable order by several keys of one shape, the least significant first."""
    moved = [_core.moveaxis(key, axis, -1) for key in keys]
    shape = moved[0].shape
    if 0 in shape:
        return new(keys[0], keys[0].shape, _core.int64)
    rows = [key.reshape(-1, shape[-1]) for key in moved]
    order = _routines.order_rows(rows[0])
    for key in rows[1:]:
        order = take_along_axis(order, _routines.order_rows(take_along_axis(key, order, 1)), 1)
    return _core.moveaxis(_core._below(order, shape[-1]).reshape(shape), -1, axis)


def _check_kind(kind: str | None) -> None:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        np.empty(0).sort(kind=kind)  # type: ignore[arg-type]  # NumPy takes abbreviations


def _to_sort(x: Operand, axis: int | None) -> tuple[NDArray, int]:
    """NumPy finds the order of a 0-d array along an axis, but does not sort one."""
    array = as_array(x)
    return flat_if_none(array, None if axis is None else axis_index(axis, array.ndim))


def _order_of_packed(keys: NDArray, places: NDArray, axis: int) -> NDArray:
    """A key and its position in one word: NumPy's quick sort of those is stable, and far faster."""
    packed = keys.astype(_core.uint64) << 32 | places.astype(_core.uint64)
    by_numpy(np.ndarray.sort, packed, axis)
    return (packed & 0xFFFFFFFF).astype(_core.int64)


def _argsort_on_host(x: NDArray, axis: int, stable: bool) -> NDArray:
    x = _for_numpy(x)
    length = x.shape[axis]
    if x.size == 0 or x.itemsize < 4 or x.dtype.kind == "c" or not 256 <= length <= 2**32:
        return by_numpy(np.ndarray.argsort, x, axis, stable=stable)
    places = positions(x, length).reshape((length,) + (1,) * (x.ndim - 1 - axis))
    if x.dtype.kind in "iu":  # labels and ids seldom span what their dtype can
        least, most = x.min(), x.max()
        span = int(most) - int(least)
        if span < 2**16:
            keys = (x - least).astype(np.min_scalar_type(span))
            return by_numpy(np.ndarray.argsort, keys, axis, stable=True)  # a radix sort
        if span < 2**32 and x.itemsize == 8:
            return _order_of_packed(x - least, places, axis)
    if x.itemsize == 4:
        return _order_of_packed(_routines.sort_keys(x), places, axis)
    order = by_numpy(np.ndarray.argsort, x, axis)
    if not stable:
        return order
    # A longer key is replaced by its rank, if there are ties to settle at all.
    ordered = take_along_axis(x, _core._below(order, length), axis)
    later, earlier = ordered[along(axis, slice(1, None))], ordered[along(axis, slice(-1))]
    if (later > earlier).all():
        return order
    rises = filled(x, x.shape, False, _core.bool)
    rises[along(axis, slice(1, None))] = (later != earlier) & ~_core.isnan(earlier)
    return _order_of_packed(cumsum(rises, axis), order, axis)


@method
def argsort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> NDArray:
    """The indices that sort along an axis, NaN last. Equal elements keep their order, also when
    descending, unless `stable=False` or `kind="quicksort"` lets a faster sort be used."""
    _check_kind(kind)
    array, axis = flat_if_none(_core._constant(x), axis)
    if not on_host(array):
        return _order([~key if descending else key for key in _keys(array)], axis)
    is_stable = stable is not False and kind not in ("quicksort", "heapsort")
    if not descending:
        return _argsort_on_host(array, axis, is_stable)
    backwards = _argsort_on_host(_core.flip(array, axis), axis, is_stable)
    return array.shape[axis] - 1 - _core.flip(backwards, axis)


def sort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> NDArray:
    """A sorted copy, NaN last. Only `stable=True` promises the order of 0.0 and -0.0."""
    _check_kind(kind)
    array, axis = _to_sort(x, axis)
    if not on_host(array) or _core._is_tracked(array):
        return take_along_axis(array, argsort(array, axis, descending=descending), axis)
    ordered = _for_numpy(_core.flip(array, axis) if descending else array).copy("K")
    is_stable = bool(stable or kind in ("stable", "mergesort")) and array.dtype.kind not in "biu"
    by_numpy(np.ndarray.sort, ordered, axis, stable=is_stable)
    return (
        _core.flip(ordered, axis).astype(array.dtype) if descending else cast(ordered, array.dtype)
    )


def _sort_in_place(
    self: NDArray, /, axis: int = -1, kind: str | None = None, **options: Any
) -> None:
    """Sort the array itself along an axis."""
    self[...] = sort(self, axis, kind, **options)


def _checked_kth(kth: Any, x: NDArray, axis: int) -> tuple[int, ...]:
    ranks, length = integers(kth), x.shape[axis]
    for k in ranks:
        if not -length <= k < length and x.size:
            raise ValueError(f"kth(={k}) out of bounds ({length})")
    return ranks


def partition(x: Operand, /, kth: Any, axis: int | None = -1) -> NDArray:
    """A copy in which the k-th element along an axis is where sorting would put it."""
    array, axis = _to_sort(x, axis)
    ranks = _checked_kth(kth, array, axis)
    if not on_host(array) or _core._is_tracked(array):
        return sort(array, axis)
    parted = _for_numpy(array).copy("K")
    by_numpy(np.ndarray.partition, parted, ranks, axis)
    return cast(parted, array.dtype)


def at_ranks(rows: NDArray, *ranks: NDArray) -> list[NDArray]:
    """The elements that sorting each row would put at some places."""
    length = rows.shape[-1]
    is_few = sum(places.size for places in ranks) <= _FEW_RANKS
    if on_host(rows) and is_few and not _core._is_tracked(rows):
        ordered = _for_numpy(rows).copy()
        host = np.asarray(ordered)
        # One rank at a time, since only then does NumPy use vector instructions.
        for rank in sorted({k for places in ranks for k in places.ravel().tolist()}, reverse=True):
            host.partition(rank)
            host = host[..., :rank]
        del host
    else:
        ordered = sort(rows)
    return [cast(take_along_axis(ordered, _core._below(k, length)), rows.dtype) for k in ranks]


def _partition_in_place(self: NDArray, /, kth: Any, axis: int = -1) -> None:
    """Partition the array itself along an axis."""
    self[...] = partition(self, kth, axis)


@method
def argpartition(x: Operand, /, kth: Any, axis: int | None = -1) -> NDArray:
    """The indices that partition along an axis."""
    array, axis = flat_if_none(_core._constant(x), axis)
    ranks = _checked_kth(kth, array, axis)
    if on_host(array):
        return by_numpy(np.ndarray.argpartition, _for_numpy(array), ranks, axis)
    return argsort(array, axis)


def lexsort(keys: Any, /, axis: int = -1) -> NDArray:
    """The stable order by several keys of one shape, of which the last counts most."""
    arrays = as_arrays(*map(_core._constant, keys))
    if not arrays or len({key.shape for key in arrays}) > 1:
        raise ValueError("lexsort needs at least one key, and all of the same shape")
    axis = axis_index(axis, arrays[0].ndim)
    if on_host(arrays[0]):
        return by_numpy(np.lexsort, (*map(_for_numpy, arrays),), axis)
    return _order([part for key in arrays for part in _keys(key)], axis)


class TopK(NamedTuple):
    values: NDArray
    indices: NDArray


def _top_by_partition(rows: NDArray, k: int, largest: bool) -> NDArray | None:
    """The indices of each row's top k, rising; or None if NaN or a tie leaves the choice open."""
    length = rows.shape[-1]
    boundary = length - k if largest else k - 1
    last = partition(rows, boundary)[..., boundary, None]
    flat = flatnonzero(~(rows < last) if largest else rows <= last)
    if flat.size != k * last.size or _core.isnan(last).any():
        return None
    return _core._below(flat % length, length).reshape(*rows.shape[:-1], k)


def _top_by_blocks(rows: NDArray, k: int, largest: bool) -> NDArray:
    """The top k of a row are in its k blocks with the best extremes, or in what no block has."""
    *others, length = rows.shape
    size = math.isqrt(length // k)
    count = length // size
    blocked = rows[..., : count * size].reshape(*others, count, size)
    extremes = (_core.max if largest else _core.min)(_routines.sort_keys(blocked), axis=-1)
    blocks = sort(argsort(extremes, descending=largest)[..., :k])
    places = new(rows, (*others, k * size + length % size), _core.int64)
    within = blocks[..., None] * size + positions(rows, size)
    places[..., : k * size] = within.reshape(*others, k * size)
    places[..., k * size :] = positions(rows, length % size) + count * size
    order = argsort(take_along_axis(rows, _core._below(places, length)), descending=largest)
    return _core._below(take_along_axis(places, order[..., :k]), length)


def _top_indices(rows: NDArray, k: int, largest: bool) -> NDArray:
    length = rows.shape[-1]
    by_heap = k <= 8 or k <= length // 64 or rows.size <= 1024
    if by_heap and (indices := _core._top(rows, k, largest)) is not None:
        return indices
    by_partition = on_host(rows) and 0 < k < length // 4 and rows.dtype.kind != "c"
    if by_partition and (chosen := _top_by_partition(rows, k, largest)) is not None:
        return take_along_axis(chosen, argsort(take_along_axis(rows, chosen), descending=largest))
    if not on_host(rows) and 0 < k <= length // 32 and rows.size and rows.dtype.kind != "c":
        return _top_by_blocks(rows, k, largest)
    return argsort(rows, descending=largest)[..., :k].copy()


def topk(x: Operand, /, k: int, axis: int = -1, largest: bool = True) -> TopK:
    """The k largest or smallest elements along an axis, in order, and their indices.

    NaN is the largest. Of equal elements the earliest comes first.
    """
    array, axis = flat_if_none(x, axis)
    k, length = operator.index(k), array.shape[axis]
    if not 0 <= k <= length:
        raise ValueError(f"k is {k}, but the axis has {length} elements")
    rows = array.swapaxes(axis, -1)
    indices = _top_indices(_core._constant(rows), k, largest)
    return TopK(take_along_axis(rows, indices).swapaxes(axis, -1), indices.swapaxes(axis, -1))


@method
def searchsorted(x: Operand, /, v: Operand, side: Any = "left", sorter: Operand = None) -> NDArray:
    """Where each of `v` would go in a sorted vector: before or after the equal elements."""
    array, wanted = as_arrays(_core._constant(x), _core._constant(v))
    if array.ndim != 1:
        raise ValueError(f"searchsorted needs a vector, not an array of shape {array.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    if sorter is not None and on_host(array) and _core.bfloat16 not in (array.dtype, wanted.dtype):
        return result(by_numpy(np.ndarray.searchsorted, array, wanted, side, beside(sorter, array)))
    if sorter is not None:
        array = array[beside(sorter, array)]
    dtype = common_dtype(array.device, array, wanted)
    array, wanted = _for_numpy(cast(array, dtype)), _for_numpy(cast(wanted, dtype))
    if array.size == 0 or wanted.size == 0:
        return result(filled(array, wanted.shape, 0, _core.int64))
    if on_host(array):
        places = _core._bisect(array, wanted, side == "right")
        return by_numpy(np.ndarray.searchsorted, array, wanted, side) if places is None else places
    if dtype.kind == "c":
        return by_fallback("complex searchsorted", np.searchsorted, array, wanted, side)
    if dtype == _core.float16 or (dtype == _core.float64 and not array.device.has_float64):
        array, wanted = _routines.sort_keys(array), _routines.sort_keys(wanted)
    return result(_routines.search_sorted(array, wanted, side == "right"))


def digitize(x: Operand, /, bins: Operand, right: bool = False) -> NDArray:
    """The number of the bin that each element is in, for edges that rise or fall."""
    array, edges = as_arrays(x, bins)
    as_real(array, "digitize")
    side = "left" if right else "right"
    if not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, array, side)
    if not (edges[1:] <= edges[:-1]).all():
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(edges) - searchsorted(edges[::-1], array, side)


_core._add_member(NDArray, "sort", _sort_in_place)
_core._add_member(NDArray, "partition", _partition_in_place)
