"""Arrays that are made of copies of others."""

import itertools
import math
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray, concatenate, tile
from ndres._scans import cumsum
from ndres._sorting import searchsorted
from ndres._support import (
    Operand,
    along,
    as_array,
    axis_index,
    beside,
    by_fallback,
    by_numpy,
    cast,
    filled,
    integers,
    new,
    on_host,
    positions,
    with_length,
)

__all__ = [
    "append",
    "diff",
    "pad",
    "resize",
    "roll",
]

_WHOLE: tuple[slice, ...] = (slice(None),)


def append(x: Operand, /, values: Operand, axis: int | None = None) -> NDArray:
    """A copy with `values` at the end of an axis, or of the flattened array."""
    return concatenate((x, values), axis)


def repeat_by_counts(array: NDArray, repeats: Operand, axis: int) -> NDArray:
    """The part of `repeat` for anything but one Python integer."""
    counts, length = beside(repeats, array), array.shape[axis]
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.size == 1 and counts.ndim <= 1:
        return array.repeat(int(counts.item()), axis)
    if counts.shape != (length,):
        raise ValueError(f"there are {counts.shape} repeats for an axis of length {length}")
    counts = cast(counts, _core.int64)
    if on_host(array) and not _core._is_tracked(array):
        return by_numpy(np.ndarray.repeat, array, counts, axis)
    if length and counts.min() < 0:
        raise ValueError("repeats may not contain negative values")
    sources = searchsorted(cumsum(counts), positions(array, int(counts.sum())), side="right")
    return array[along(axis, _core._below(sources, length))]


def resize(x: Operand, /, new_shape: Any) -> NDArray:
    """A new array of any shape, filled with the flat elements over and over."""
    array, shape = as_array(x), integers(new_shape)
    if array.size == 0 or min(shape, default=1) <= 0:
        return filled(array, shape, 0)
    size = math.prod(shape)
    return tile(array.ravel()[:size], -(-size // array.size))[:size].reshape(shape)


def roll(x: Operand, /, shift: Any, axis: Any = None) -> NDArray:
    """The elements moved along axes, coming round at the ends; with no axis, in flat order."""
    array = as_array(x)
    if axis is None:
        return roll(array.reshape(array.size), shift, 0).reshape(array.shape)
    shifts = [0] * array.ndim
    amounts, axes = integers(shift), integers(axis)
    same = len(amounts) == len(axes)
    for amount, k in zip(amounts, axes, strict=True) if same else np.broadcast(amounts, axes):
        shifts[axis_index(k, array.ndim)] += int(amount)
    targets, sources = [], []
    for amount, length in zip(shifts, array.shape, strict=True):
        cut = amount % length if length else 0
        targets.append((slice(cut, None), slice(cut)) if cut else _WHOLE)
        sources.append((slice(length - cut), slice(length - cut, None)) if cut else _WHOLE)
    rolled = _core._new(array, array.shape, None, "K")
    for to, of in zip(itertools.product(*targets), itertools.product(*sources), strict=True):
        rolled[to] = array[of]
    return rolled


def diff(
    x: Operand, /, n: int = 1, axis: int = -1, prepend: Operand = None, append: Operand = None
) -> NDArray:
    """The n-th differences of neighbours along an axis."""
    array = as_array(x)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return array
    if array.ndim == 0:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = axis_index(axis, array.ndim)
    if prepend is not None or append is not None:
        parts = [beside(part, array) for part in (prepend, array, append) if part is not None]
        edge = with_length(array.shape, axis, 1)
        array = concatenate([p if p.ndim else _core.broadcast_to(p, edge) for p in parts], axis)
    subtract = _core.not_equal if array.dtype == _core.bool else _core.subtract
    for _ in range(min(n, array.shape[axis] + 1)):
        array = subtract(array[along(axis, slice(1, None))], array[along(axis, slice(-1))])
    return array


def _source_of_padding(places: NDArray, length: int, mode: str) -> NDArray:
    """Which element of an axis each place outside it repeats."""
    if mode == "wrap" or length == 1:
        return places % length
    period = 2 * length - 2 * (mode == "reflect")
    places = places % period
    return _core.where(places < length, places, period - places - (mode == "symmetric"))


def _border(band: NDArray, axis: int, inside: slice, start: int, width: int, mode: str) -> NDArray:
    """What goes in the `width` places from `start` on, counted from the part that is `inside`."""
    length = inside.stop - inside.start
    if length == 0:
        raise ValueError(f"can't extend empty axis {axis} in mode {mode!r}")
    own, skipped = band[along(axis, inside)], mode == "reflect"
    if mode == "edge":
        return own[along(axis, slice(1) if start < 0 else slice(-1, None))]
    if width > length - skipped:
        sources = _source_of_padding(positions(band, width) + start, length, mode)
        return own[along(axis, _core._below(sources, length))]
    first = skipped if (start < 0) != (mode == "wrap") else length - skipped - width
    run = own[along(axis, slice(first, first + width))]
    return run if mode == "wrap" else _core.flip(run, axis)


def _pad_widths(pad_width: Any, ndim: int) -> Any:
    if type(pad_width) is int and pad_width >= 0:
        return [(pad_width, pad_width)] * ndim
    given = np.asarray(pad_width)
    if given.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type")
    if given.size and given.min() < 0:
        raise ValueError("`pad_width` can't contain negative values")
    return np.broadcast_to(given, (ndim, 2)).tolist()


def pad(
    x: Operand,
    /,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
    **options: Any,
) -> NDArray:
    """A copy with borders, of (before, after) widths for each axis.

    The modes "constant" (with `constant_values`), "edge", "reflect", "symmetric", "wrap" and
    "empty" run on the device, and NumPy's others through the fallback.
    """
    array = as_array(x)
    own_modes = "constant", "edge", "reflect", "symmetric", "wrap", "empty"
    if mode not in own_modes or options or isinstance(pad_width, dict):
        options |= {"constant_values": constant_values} if mode == "constant" else {}
        return by_fallback("pad", np.pad, array, pad_width, mode, **options)
    widths, values = _pad_widths(pad_width, array.ndim), np.asarray(constant_values)
    if values.ndim:
        values = np.broadcast_to(values, (array.ndim, 2))
    padded = new(array, [sum(pair) + n for pair, n in zip(widths, array.shape, strict=True)])
    inside = [slice(pair[0], pair[0] + n) for pair, n in zip(widths, array.shape, strict=True)]
    padded[(*inside, ...)] = array
    for axis, (length, (before, after)) in enumerate(zip(array.shape, widths, strict=True)):
        # Earlier axes have their borders by now, which is how the corners get filled.
        band = padded[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])]
        for side, (start, width) in enumerate([(-before, before), (length, after)]):
            border = along(axis, slice(before + start, before + start + width))
            if width and mode == "constant":
                band[border] = values[(axis, side) if values.ndim else ()]
            elif width and mode != "empty":
                band[border] = _border(band, axis, inside[axis], start, width, mode)
    return padded
