"""Counting by value and by bin."""

import math
import operator
from typing import Any

import numpy as np

from ndres import _core, _fallback, _gradient_rules, _routines
from ndres._core import NDArray
from ndres._sorting import searchsorted
from ndres._support import (
    Operand,
    as_array,
    as_arrays,
    beside,
    by_numpy,
    cast,
    common_dtype,
    default_float,
    filled,
    on_host,
    to_numpy,
)

__all__ = ["bincount", "histogram"]

# From here on, finding the range of the values is worth a kernel.
_MANY = 1 << 14


def _tally(values: NDArray, weights: NDArray | None, bins: int) -> NDArray:
    """For a vector of integers that are all below `bins`."""
    if values.size == 0:
        return filled(values, [bins], 0, _core.int64 if weights is None else weights.dtype)
    if weights is not None and _core._is_tracked(weights):
        return _gradient_rules.total_by_key(weights, values, bins)
    if weights is None and (counts := _core._tally(values, bins)) is not None:
        return counts
    if on_host(values):
        return by_numpy(np.bincount, values, weights, bins)
    if weights is None:
        return _routines.count_values(values, bins)
    return _routines.fold_into("add", filled(weights, (bins, 1), 0), values, weights[:, None])[:, 0]


def _as_weights(weights: Operand, x: NDArray) -> NDArray | None:
    if weights is None:
        return None
    array = beside(weights, x)
    if array.shape != x.shape:
        raise ValueError(f"the weights have shape {array.shape}, and the array has {x.shape}")
    if array.dtype.kind == "c":
        raise TypeError("weights must be real")
    return cast(array, default_float(x.device)).ravel()


def bincount(x: Operand, /, weights: Operand = None, minlength: int = 0) -> NDArray:
    """How often each integer from 0 up occurs, or the sum of its weights."""
    values = as_array(x) if weights is None else as_arrays(x, weights)[0]
    if values.ndim != 1 or minlength < 0:
        raise ValueError("bincount needs a vector, and a `minlength` that is not negative")
    if values.size and values.dtype.kind not in "biu":
        raise TypeError(f"bincount needs integers, not {values.dtype}")
    values, given = cast(values, _core.int64), _as_weights(weights, values)
    for_numpy = values.size < _MANY if given is None else not _core._is_tracked(given)
    if for_numpy and values.size and on_host(values):
        return by_numpy(np.bincount, values, given, minlength)
    if values.size:
        least, most = values.min(), values.max()
        if int(least) < 0:
            raise ValueError("bincount needs integers that are not negative")
        minlength = max(minlength, int(most) + 1)
    return _tally(values, given, minlength)


def _equal_edges(x: NDArray, bins: int, bounds: Any) -> Any:
    """NumPy's own edges, which depend only on the dtype and the extremes."""
    sample = np.empty(0, x.dtype)
    if bounds is None and x.size:
        least, most = x.min(), x.max()
        sample = np.array([least.item(), most.item()], x.dtype)
    return np.histogram_bin_edges(sample, bins, bounds)


def _equal_bins(x: NDArray, edges: NDArray, first: float, last: float) -> NDArray:
    """A guess by arithmetic, corrected against the edges where rounding misled it."""
    bins = len(edges) - 1
    whole = _core.int32 if on_host(x) and bins < 2**30 else _core.int64
    guess = (_core.where((x >= first) & (x <= last), x, first) - first) * (bins / (last - first))
    index = _core._below(_core.clip(guess.astype(whole), 0, bins - 1), bins)
    return index - (x < edges[index]) + (x >= edges[1:][index])


def histogram(
    x: Operand,
    /,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Operand = None,
) -> tuple[NDArray, NDArray]:
    """The counts in some bins, which are a number of equal ones or their edges; and the edges."""
    array = as_arrays(x, *[a for a in (bins, weights) if isinstance(a, NDArray)])[0]
    kinds = array.dtype.kind, getattr(weights, "dtype", array.dtype).kind
    if isinstance(bins, str) or "c" in kinds:
        arguments = array, bins, range, density, weights
        counts, edges = _fallback.run("histogram", np.histogram, arguments, {})
        return counts, edges
    given = _as_weights(weights, array)
    array = cast(array, _core.uint8 if array.dtype == _core.bool else array.dtype).ravel()
    if np.ndim(bins):
        edges = beside(bins, array)
        if edges.ndim != 1 or (edges[:-1] > edges[1:]).any():
            raise ValueError("`bins` must be a vector that increases monotonically")
        if on_host(array) and given is None and not density and array.dtype != _core.bfloat16:
            return by_numpy(lambda *hosts: np.histogram(*hosts)[0], array, edges), edges
        index = searchsorted(edges, array, "right") - 1
    else:
        bounds = () if range is None else to_numpy(tuple(range))
        host = _equal_edges(array, operator.index(bins), bounds or None)
        edges = beside(host.astype(common_dtype(array.device, array, 0.0, *bounds)), array)
        array = cast(array, edges.dtype)
        finite = math.isfinite(len(host) / float(host[-1] - host[0]))
        index = (
            _equal_bins(array, edges, float(host[0]), float(host[-1]))
            if finite and edges.itemsize > 2
            else searchsorted(edges, array, "right") - 1
        )
    count = len(edges) - 1
    inside = (array >= edges[0]) & (array <= edges[-1])
    index = _core.where(inside, _core.minimum(index, count - 1), count)
    counts = _tally(index, given, count + 1)[:count]
    if weights is not None:
        counts = cast(counts, beside(weights, array).dtype)
    if density:
        counts = counts / cast(edges[1:] - edges[:-1], default_float(array.device)) / counts.sum()
    return counts, edges
