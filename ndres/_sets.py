"""Distinct elements, and membership."""

from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import NDArray, concatenate
from ndres._joining import diff
from ndres._scans import cumsum
from ndres._selecting import flatnonzero
from ndres._sorting import argsort, lexsort, searchsorted, sort
from ndres._support import (
    SCALARS,
    Operand,
    as_array,
    as_arrays,
    axis_index,
    cast,
    common_dtype,
    filled,
    is_inexact,
    new,
    on_host,
    with_length,
)

__all__ = [
    "intersect1d", "isin", "setdiff1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

# Up to this many candidates, comparing with each is quicker than a search.
_FEW = 16

# Integers that span no more than this many values for each element are looked up in a table.
_TABLE_FACTOR = 6


def _starts(ordered: NDArray, equal_nan: bool) -> NDArray:
    """Whether each element, or row, of a sorted array differs from the one before."""
    later, earlier = ordered[1:], ordered[:-1]
    starts = new(ordered, ordered.shape[:1], _core.bool)
    starts[:1] = True
    if ordered.ndim > 1:
        starts[1:] = (later != earlier).any(axis=1)
    elif equal_nan and later.size and is_inexact(ordered.dtype) and _core.isnan(ordered[-1]):
        starts[1:] = (later != earlier) & ~_core.isnan(earlier)  # all that follows a NaN is NaN
    else:
        _core.not_equal(later, earlier, starts[1:])
    return starts


def unique(
    x: Operand,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The sorted distinct elements, or slices along an axis; and, as asked, where each first is,
    which of them each element is, and how often each occurs."""
    array = as_array(x)
    if axis is not None:
        axis = axis_index(axis, array.ndim)
    if axis is None or array.ndim == 1:
        items = array.reshape(array.size)
        order = argsort(items, stable=return_index) if return_index or return_inverse else None
        ordered = sort(items) if order is None else items[order]
        starts = _starts(ordered, equal_nan)
    else:
        items = _core.moveaxis(array, axis, 0)
        rows = items.reshape(len(items), array.size // max(len(items), 1))
        order = lexsort(rows.T[::-1] if rows.size else [filled(rows, [len(rows)], 0)])
        ordered = items[order]
        starts = _starts(rows[order], False)
    firsts = flatnonzero(starts)
    results = [_core.moveaxis(ordered[firsts], 0, axis) if axis else ordered[firsts]]
    if return_index and order is not None:
        results.append(order[firsts])
    if return_inverse:
        inverse = new(starts, starts.shape, _core.int64)
        inverse[order] = cumsum(starts) - 1
        results.append(inverse.reshape(array.shape) if axis is None else inverse)
    if return_counts:
        results.append(diff(firsts, append=len(starts)))
    return results[0] if len(results) == 1 else tuple(results)


class UniqueAllResult(NamedTuple):
    values: NDArray
    indices: NDArray
    inverse_indices: NDArray
    counts: NDArray


class UniqueCountsResult(NamedTuple):
    values: NDArray
    counts: NDArray


class UniqueInverseResult(NamedTuple):
    values: NDArray
    inverse_indices: NDArray


def unique_all(x: Operand, /) -> UniqueAllResult:
    """All that `unique` can give. Each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs. Each NaN is distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is. Each NaN is distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Operand, /) -> Any:
    """The distinct elements, sorted. Each NaN is distinct."""
    return unique(x, equal_nan=False)


def _in_table(elements: NDArray, candidates: NDArray) -> NDArray | None:
    low, high = candidates.min(), candidates.max()
    least, most = int(low), int(high)
    if most - least > _TABLE_FACTOR * (elements.size + candidates.size) or most >= 2**63:
        return None
    span = most - least + 1
    table = filled(elements, [span + 1], False, _core.bool)
    table[_core._below(cast(candidates, _core.int64) - least, span)] = True
    # Seen as unsigned, what is below the least is above the rest, and so finds the last entry too.
    distances = cast(cast(elements, _core.int64) - least, _core.uint64)
    return table[_core._below(_core.minimum(distances, span), span + 1)]


def _in_sorted(elements: NDArray, candidates: NDArray) -> NDArray:
    """By one sort of both: equal neighbours form a group, which may hold a candidate."""
    everything = concatenate([candidates, elements], None)
    groups = unique(everything, return_inverse=True, equal_nan=False)[1]
    wanted = filled(elements, [everything.size], False, _core.bool)
    wanted[groups[: candidates.size]] = True
    return wanted[groups[candidates.size :]].reshape(elements.shape)


def isin(
    element: Operand, test_elements: Operand, /, assume_unique: bool = False, invert: bool = False
) -> NDArray:
    """Whether each element is among the test elements."""
    elements, candidates = as_arrays(element, test_elements)
    candidates = candidates.ravel()
    found = None
    if candidates.size <= _FEW or elements.size == 0:
        tests = candidates.reshape(with_length((1,) * (elements.ndim + 1), 0, candidates.size))
        found = (tests == elements).any(axis=0)
    else:
        dtype = common_dtype(elements.device, elements, candidates)
        if dtype.kind == "f" and {elements.dtype.kind, candidates.dtype.kind} == {"i", "u"}:
            # No float holds both exactly, and what the elements' dtype cannot hold matches none.
            dtype, limits = elements.dtype, np.iinfo(elements.dtype)
            possible = candidates[(candidates >= limits.min) & (candidates <= limits.max)]
            return isin(elements, cast(possible, dtype), invert=invert)
        elements, candidates = cast(elements, dtype), cast(candidates, dtype)
        if dtype.kind in "iu":
            found = _in_table(elements, candidates)
    if found is None and elements.dtype.kind == "c" and not on_host(elements):
        found = _in_sorted(elements, candidates)
    if found is None:
        ordered = sort(candidates)
        found = (
            ordered[_core.minimum(searchsorted(ordered, elements), ordered.size - 1)] == elements
        )
    return ~found if invert else found


def union1d(a: Operand, b: Operand, /) -> Any:
    """The sorted distinct elements that are in either array."""
    x, y = as_arrays(a, b)
    weak = [given if type(given) in SCALARS else array for given, array in ((a, x), (b, y))]
    dtype = common_dtype(x.device, *weak)
    return unique(concatenate([cast(x, dtype), cast(y, dtype)], None))


def intersect1d(a: Operand, b: Operand, /) -> NDArray:
    """The sorted distinct elements that are in both arrays."""
    both = sort(concatenate([unique(x) for x in as_arrays(a, b)]))
    return both[:-1][both[1:] == both[:-1]]


def setdiff1d(a: Operand, b: Operand, /) -> Any:
    """The sorted distinct elements of `a` that are not in `b`."""
    x, y = as_arrays(a, b)
    distinct = unique(x)
    return distinct[isin(distinct, y, invert=True)]
