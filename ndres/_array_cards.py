"""The HTML displays of what has values: arrays, buffers, string arrays and sparse arrays.

Only the corners and the sample for a picture leave the device, whatever the array's size. The facts
need no memory, so they are still shown when the values cannot be read, along with the reason.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ndres import _core, _plots
from ndres._core import DataBuffer, NDArray, NDManager
from ndres._display import download, download_corners
from ndres._formats import Number, format_bytes, format_count
from ndres._html import Html, beside, card, join, note, problem, table, tag
from ndres._memory_cards import owner_of, title_of
from ndres._sorting import searchsorted
from ndres._strings import StringArray
from ndres.sparse import SparseArray

EDGE = 3  # elements shown at each end of an axis
LONGEST_WHOLE = 8
LINE_SAMPLES = 256
GRID_SAMPLES = 64  # along each axis
PATTERN_SAMPLES = 2048
LONGEST_STRING = 40


def _card(x: Any, facts: Iterable[object], show: Callable[[Any], Html]) -> Html:
    try:
        x._check_open()
        # In a manager of its own, so that a capped one does not refuse the views.
        with NDManager(x.device), np.errstate(all="ignore"):
            body = show(x)
    except Exception as error:
        body = problem(f"{type(error).__name__}: {error}")
    return card(title_of(x), [*facts, x.device.name, "closed" if x.closed else owner_of(x)], body)


# Tables of corners.


def _ends(length: int) -> list[int]:
    """The indices that are shown."""
    if length <= LONGEST_WHOLE:
        return list(range(length))
    return [*range(EDGE), *range(length - EDGE, length)]


def _with_gap(shown: Sequence[Any], length: int, gap: Any) -> list[Any]:
    return list(shown) if length <= LONGEST_WHOLE else [*shown[:EDGE], gap, *shown[EDGE:]]


def _corner_table(
    cells: Sequence[Sequence[object]],
    shape: Sequence[int],
    row_labels: Iterable[int] | None = None,
    align: str | None = "nd-number",
) -> Html:
    """Of a matrix, or of a vector as one row."""

    def line(label: object, name: str, shown: Sequence[object], gap: str) -> Html:
        first = tag("th", label, class_="nd-number") if len(shape) == 2 else None
        texts = _with_gap(shown, shape[-1], gap)
        return tag("tr", first, *(tag(name, text, class_=align) for text in texts))

    height = shape[0] if len(shape) == 2 else 1
    labels = _ends(height) if row_labels is None else row_labels
    rows = [line(label, "td", row, "…") for label, row in zip(labels, cells, strict=True)]
    rows = _with_gap(rows, height, line("⋮", "td", ["⋮"] * len(cells[0]), ""))
    head = tag("thead", line("", "th", _ends(shape[-1]), "…"))
    return tag("table", head, tag("tbody", *rows), class_="nd-values")


def _number(value: Any) -> Html:
    """With all of its digits for the pointer."""
    short, exact = _plots.format_number(value), str(value)
    return join(short) if short == exact.removesuffix(".0") else tag("span", short, title=exact)


def _number_table(x: NDArray, row_labels: Iterable[int] | None = None) -> Html:
    corners = np.atleast_2d(download_corners(x, EDGE, LONGEST_WHOLE))
    return _corner_table([list(map(_number, row)) for row in corners], x.shape, row_labels)


def _plane(shape: Sequence[int], always: int | None = None) -> tuple[tuple[Any, ...], Html | None]:
    """The key of the first slice along the two longest axes, and a note that names it."""
    axes = sorted(range(len(shape)), key=lambda axis: (axis == always, shape[axis], axis))[-2:]
    key = tuple(slice(None) if axis in axes else 0 for axis in range(len(shape)))
    text = ", ".join("0" if index == 0 else ":" for index in key)
    return key, note(f"slice [{text}]") if len(shape) > 2 else None


# Dense arrays.


def _picture(x: NDArray) -> Html | None:
    """Of a vector or a matrix."""
    if x.size < 2:
        return None
    x = x.squeeze()
    most = LINE_SAMPLES if x.ndim == 1 else GRID_SAMPLES
    steps = [-(-length // most) for length in x.shape]
    values = download(x[tuple(slice(None, None, step) for step in steps)])
    remarks = []
    if values.dtype.kind == "c":
        values = np.abs(values)
        remarks.append("magnitudes")
    if max(steps) > 1:
        remarks.append(f"sampled at [{', '.join(f'::{step}' for step in steps)}]")
    gaps = np.count_nonzero(~np.isfinite(values))
    if gaps:
        remarks.append(f"{gaps:,} of {values.size:,} not finite")
    picture = None
    if gaps < values.size:
        picture = _plots.line_plot(values) if x.ndim == 1 else _plots.heat_map(values, x.shape)
    return join(picture, note(", ".join(remarks)) if remarks else None)


def _show_numbers(x: NDArray) -> Html:
    if x.size == 0:
        return note("no elements")
    if x.ndim == 0:
        return tag("pre", download(x)[()])
    key, remark = _plane(x.shape)
    plane = x[key]
    corners, picture = join(_number_table(plane), remark), _picture(plane)
    return join(corners, picture) if plane.ndim == 1 else beside(corners, picture)


def array_card(x: NDArray) -> Html:
    is_marked = not x.closed and x.requires_grad
    shape = str(x.shape) if x.ndim else "0-d"
    facts = [shape, x.dtype.name, format_bytes(x.nbytes), is_marked and "requires grad"]
    return _card(x, facts, _show_numbers)


def buffer_card(buffer: DataBuffer) -> Html:
    if buffer.closed:
        return _card(buffer, [buffer.dtype.name], join)
    facts = [
        format_count(len(buffer), "element"),
        buffer.dtype.name,
        format_bytes(buffer.nbytes),
        f"{buffer.mode} memory",
        buffer.offset and f"offset {buffer.offset:,}",
        buffer.capacity > len(buffer) and f"capacity {buffer.capacity:,}",
        buffer.readonly and "read-only",
    ]
    return _card(buffer, facts, lambda _: _show_numbers(buffer[:]))


# Strings.


def _quoted(text: str) -> str:
    return repr(text[:LONGEST_STRING]) + "…" * (len(text) > LONGEST_STRING)


def _show_strings(x: StringArray) -> Html:
    if x.size == 0:
        return note("no elements")
    if x.ndim == 0:
        return tag("pre", _quoted(x.item()))
    key, remark = _plane(x.shape)
    shape = [length for length, index in zip(x.shape, key, strict=True) if index != 0]
    indices = [[0] if index == 0 else _ends(n) for n, index in zip(x.shape, key, strict=True)]
    corners = x[np.ix_(*indices)].reshape(-1, len(_ends(shape[-1])))
    cells = [list(map(_quoted, row)) for row in corners.tolist()]
    return join(_corner_table(cells, shape, align=None), remark)


def strings_card(x: StringArray) -> Html:
    return _card(x, [str(x.shape), "str", format_bytes(x.nbytes)], _show_strings)


# Sparse arrays.


def _places(x: Any, entries: Any) -> list[Any]:
    """The rows and the columns of some stored values, by their positions in `data`."""
    entries = _core.array(entries, x._index[0].dtype)
    if x.sparse_format == "coo":
        return [download(index[entries]) for index in x.coords]
    places = [download(searchsorted(x.indptr, entries, "right")) - 1, download(x.indices[entries])]
    return places if x.sparse_format == "csr" else places[::-1]


def _spread_over(length: int, count: int) -> Any:
    """One position in each of `count` equal parts. A fixed step could miss a band of a matrix."""
    if length <= count:
        return np.arange(length)
    parts = np.arange(count)
    return ((parts + parts * math.sqrt(2) % 1) * (length / count)).astype(np.int64)


def _show_entries(x: SparseArray) -> Html:
    count = len(x.data)
    ends, sample = _ends(count), _spread_over(count, PATTERN_SAMPLES)
    rows, columns = _places(x, np.concatenate([ends, sample]))
    values = download_corners(x.data, EDGE, LONGEST_WHOLE)
    lines = [
        (Number(rows[i]), Number(columns[i]), Number(_plots.format_number(value)))
        for i, value in enumerate(values)
    ]
    listing = table(("row", "column", "value"), _with_gap(lines, count, ["⋮"] * 3))
    pattern = _plots.pattern_plot(rows, columns, x.shape, GRID_SAMPLES)
    remark = note(f"sampled at {len(sample):,} entries") if len(sample) < count else None
    return beside(tag("div", listing, class_="nd-values"), join(pattern, remark))


def _show_rows(x: Any) -> Html:
    key, remark = _plane(x.data.shape, always=0)
    rows = x.data[key].reshape(len(x.data), -1)
    labels = download_corners(x.indices, EDGE, LONGEST_WHOLE)
    return beside(join(_number_table(rows, labels), note("stored rows"), remark), _picture(rows))


def _show_sparse(x: SparseArray) -> Html:
    if x.data.size == 0:
        return note("no stored values")
    return _show_rows(x) if x.sparse_format == "row_sparse" else _show_entries(x)


def sparse_card(x: SparseArray) -> Html:
    facts = [str(x.shape), x.dtype.name]
    if not any(part.closed for part in (x, *x._parts)):
        with NDManager(x.device):
            stored = x.nnz
        share = 100 * stored / max(math.prod(x.shape), 1)
        facts += [f"{stored:,} stored ({share:.3g}%)", format_bytes(x.nbytes)]
    return _card(x, facts, _show_sparse)


CARDS: dict[type, Callable[[Any], Html]] = {
    NDArray: array_card,
    DataBuffer: buffer_card,
    StringArray: strings_card,
    SparseArray: sparse_card,
}
