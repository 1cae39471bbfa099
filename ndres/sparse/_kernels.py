"""Products of a sparse pattern and a dense array, and the orderings that conversions need.

The C kernels take contiguous operands of one dtype of at least four bytes, and on OpenCL only
entries that are grouped by target. All else is brought into that form here.
"""

import math
from typing import NamedTuple

from ndres import _core, _fallback
from ndres._core import NDArray
from ndres._selecting import flatnonzero
from ndres._sorting import lexsort
from ndres._support import (
    DType,
    cast,
    common_dtype,
    contiguous,
    filled,
    is_inexact,
    on_host,
    positions,
)
from ndres.sparse._checks import index_dtype

# As nd_sparse_form: which of the two index vectors is compressed.
BY_TARGET, BY_SOURCE, UNGROUPED = range(3)


class Pattern(NamedTuple):
    """Entry i adds its value times row sources[i] of an operand to row targets[i] of the result."""

    targets: NDArray
    sources: NDArray
    form: int
    target_rows: int
    source_rows: int

    def transposed(self) -> "Pattern":
        form = (BY_SOURCE, BY_TARGET, UNGROUPED)[self.form]
        return Pattern(self.sources, self.targets, form, self.source_rows, self.target_rows)

    def coordinates(self) -> tuple[NDArray, NDArray]:
        """The target and the source of each entry."""
        return (
            _expand(self.targets, len(self.sources)) if self.form == BY_TARGET else self.targets,
            _expand(self.sources, len(self.targets)) if self.form == BY_SOURCE else self.sources,
        )


def _expand(bounds: NDArray, entries: int) -> NDArray:
    """The group of each entry."""
    if on_host(bounds):
        return _core._expand_bounds(bounds, entries)[0]
    bounds = bounds.clip(0, entries)
    return positions(bounds, len(bounds) - 1, bounds.dtype).repeat(bounds[1:] - bounds[:-1])


def _can_count(keys: NDArray, count: int) -> bool:
    """Whether a counter for each possible key is cheap beside comparing the keys."""
    return on_host(keys) and count <= 16 * len(keys) + 1024


def is_movable(values: NDArray) -> bool:
    """Whether the routines of `cpu` can reorder these values themselves."""
    return on_host(values) and values.itemsize >= 4 and not _core._is_tracked(values)


def compress(ordered: NDArray, count: int) -> NDArray:
    """For each number up to `count`, how many of these sorted ones are less."""
    if on_host(ordered):
        return _core._group_entries(contiguous(ordered), count)[0]
    return cast(ordered.searchsorted(positions(ordered, count + 1, ordered.dtype)), ordered.dtype)


class Regrouping:
    """A pattern's entries in the order of their targets, kept until its indices change.

    The arrays belong to no manager, and go with the last sparse array that has this pattern.
    """

    __slots__ = ("_found", "_held", "_stamps")

    def __init__(self) -> None:
        self._stamps: tuple[int | None, ...] = (None,)

    def of(self, pattern: Pattern) -> tuple[NDArray, Pattern]:
        index = pattern[:2]
        stamps = (*map(_core._storage_id, index), *map(_core._content_stamp, index))
        if None in stamps or stamps != self._stamps:
            targets, sources = pattern.coordinates()
            order = targets.argsort()
            bounds = compress(targets[order], pattern.target_rows)
            grouped = Pattern(bounds.detach(), sources[order].detach(), BY_TARGET, *pattern[3:])
            _core.sync(bounds, grouped.sources)  # so that they hold on to nothing else
            held = [x[...].detach() for x in index]  # so that no other storage gets their ids
            self._found, self._held, self._stamps = (order.detach(), grouped), held, stamps
        return self._found


# For a pattern, and for its transpose.
Regroupings = tuple[Regrouping, Regrouping]


def _working_dtype(dtype: DType) -> DType:
    if dtype.itemsize >= 4:
        return dtype
    if is_inexact(dtype):
        return _core.float32
    return _core.int64 if dtype == _core.bool else _core.int32  # a count must not wrap to 0


def _run(values: NDArray, pattern: Pattern, dense: NDArray, regrouping: Regrouping) -> NDArray:
    """The operands suit the kernels of `cpu`."""
    device = values.device
    if not device.has_float64 and values.dtype.char in "dD":
        what = "a sparse product in float64"
        _fallback.permit(what, device)
        return _core._fall_back(what, device, _run_on_host, values, pattern, dense, regrouping)
    if not on_host(values) and pattern.form != BY_TARGET:
        order, pattern = regrouping.of(pattern)
        values = values[order]
    found = _core._multiply_sparse(values, *pattern[:2], dense, *pattern[2:])
    if found is None:
        raise ValueError("the index arrays of a sparse array no longer fit its values")
    return found


def _run_on_host(
    values: NDArray, pattern: Pattern, dense: NDArray, regrouping: Regrouping
) -> NDArray:
    data, targets, sources, dense = (x.to_device("cpu") for x in (values, *pattern[:2], dense))
    pattern = Pattern(targets, sources, *pattern[2:])
    return _run(data, pattern, dense, regrouping).to_device(values.device)


def _attach_rules(
    found: NDArray, values: NDArray, pattern: Pattern, matrix: NDArray, regroupings: Regroupings
) -> None:
    """The rules get their arrays from the collector, which keeps them and notices overwrites."""
    targets, sources, *sizes = pattern

    def of_matrix(gradient: NDArray, values: NDArray, *index: NDArray) -> NDArray:
        transposed = Pattern._make([*index, *sizes]).transposed()
        return multiply(values, transposed, gradient, regroupings[::-1])

    def of_values(gradient: NDArray, matrix: NDArray, *index: NDArray) -> NDArray:
        rows, columns = Pattern._make([*index, *sizes]).coordinates()
        return (gradient[rows] * matrix[columns]).sum(axis=1)

    _core._attach_rule("a sparse product", found, matrix, of_matrix, values, targets, sources)
    _core._attach_rule("a sparse product", found, values, of_values, matrix, targets, sources)


def multiply(
    values: NDArray, pattern: Pattern, dense: NDArray, regroupings: Regroupings | None = None
) -> NDArray:
    """The product with the first axis of `dense`, which may have any others."""
    dtype = common_dtype(values.device, values, dense)
    working = _working_dtype(dtype)
    shape = dense.shape[1:]
    matrix = dense.astype(working, "C", copy=False).reshape(len(dense), math.prod(shape))
    regroupings = regroupings or (Regrouping(), Regrouping())
    values = values.astype(working, "C", copy=False)
    found = _run(_core._constant(values), pattern, _core._constant(matrix), regroupings[0])
    if _core._is_tracked(values, matrix):
        _attach_rules(found, values, pattern, matrix, regroupings)
    return cast(found, dtype).reshape(pattern.target_rows, *shape)


def add_up(values: NDArray, pattern: Pattern) -> NDArray:
    """The product of a pattern of ones with `values`."""
    if values.dtype.kind == "c":  # (1 + 0j) * inf has a NaN in it
        parts = add_up(values.real, pattern), add_up(values.imag, pattern)
        return _core._complex(*parts, dtype=values.dtype)
    entries = len(pattern.targets if pattern.form == BY_SOURCE else pattern.sources)
    return multiply(filled(values, [entries], 1), pattern, values)


def _rises(index: list[NDArray]) -> NDArray:
    """Whether each entry but the first comes after the one before it."""
    *major, minor = index
    rises = minor[1:] > minor[:-1]
    for x in major:
        rises = (x[1:] > x[:-1]) | ((x[1:] == x[:-1]) & rises)
    return rises


def _count_into_order(index: list[NDArray], shape: tuple[int, ...]) -> list[NDArray]:
    """A counting sort by each index in turn, the last first."""
    dtype = index_dtype(len(index[0]), *shape[: len(index)])
    order, *index = (
        x.astype(dtype, "C", copy=False)
        for x in (positions(index[0], len(index[0]), dtype), *index)
    )
    for axis in reversed(range(len(index))):
        keys = index[axis]
        if (keys[1:] < keys[:-1]).any():
            others = index[:axis] + index[axis + 1 :]
            bounds, order, *index = _core._group_entries(keys, shape[axis], order, *others)
            index.insert(axis, _expand(bounds, len(keys)))
    return [_core._below(order, len(order)), *index]


def _sort(index: list[NDArray], shape: tuple[int, ...]) -> list[NDArray]:
    """The stable order of the entries, and then their indices in that order."""
    if _can_count(index[0], max(shape[: len(index)])):
        return _count_into_order(index, shape)
    if len(index) == 1:
        order = index[0].argsort()
    elif math.prod(shape) < 2**63:
        order = (cast(index[0], index_dtype(math.prod(shape))) * shape[1] + index[1]).argsort()
    else:
        order = lexsort(index[::-1])
    return [order, *(x[order] for x in index)]


def coalesce(
    values: NDArray, index: list[NDArray], shape: tuple[int, ...]
) -> tuple[NDArray, list[NDArray]]:
    """The entries sorted by one or two indices, with duplicates added up; the arguments themselves
    if they are so already."""
    entries = len(values)
    if _rises(index).all():
        return values, index
    order, *index = _sort(index, shape)
    rises = _rises(index)
    if rises.all():
        return values[order], index
    starts_run = filled(order, [entries + 1], True, _core.bool)
    starts_run[1:-1] = rises
    bounds = flatnonzero(starts_run)
    runs = Pattern(
        cast(bounds, order.dtype), contiguous(order), BY_TARGET, len(bounds) - 1, entries
    )
    return add_up(values, runs), [x[bounds[:-1]] for x in index]


def regroup(values: NDArray, index: list[NDArray], count: int) -> list[NDArray] | None:
    """If the entries rise by two indices, as those of a CSR array do by row and column: the bounds
    of `count` groups by the second, and the values and first indices in that order."""
    first, second = index
    if not (is_movable(values) and first.dtype == second.dtype and _rises(index).all()):
        return None
    return _core._group_entries(contiguous(second), count, contiguous(values), contiguous(first))
