"""The HTML displays of what holds arrays: managers, lists, devices and the memory report.

They read no values and run no pending work, and their size is bounded however much is held.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ndres import _core
from ndres._core import Device, NDManager, NDResource, Workspace
from ndres._formats import format_bytes, format_count
from ndres._html import Html, bar, beside, card, note, table, tag
from ndres._report import MemoryReport, Row
from ndres._resources import NDList

MOST_MEMBERS = 10  # of one manager or list
MOST_LINES = 60
DEEPEST_INDENT = 12


def title_of(resource: NDResource) -> str:
    name = "" if resource.name is None else f" {resource.name!r}"
    return type(resource).__name__ + name


def owner_of(resource: NDResource) -> str:
    return f"in {resource.manager._describe()}"


@dataclass
class _Branch:
    """A row of a census. Its bytes include those of its members."""

    row: Row
    nbytes: int
    members: list["_Branch"] = field(default_factory=list)


def _grow_tree(manager: NDManager) -> _Branch:
    waiting: dict[int, list[_Branch]] = {}
    for row in map(Row._make, reversed(manager._census())):
        members = waiting.pop(row.depth + 1, [])[::-1]
        members.sort(key=lambda member: -member.nbytes)
        nbytes = row.nbytes + sum(member.nbytes for member in members)
        waiting.setdefault(row.depth, []).append(_Branch(row, nbytes, members))
    return waiting[0][0]


def _manager_facts(manager: NDManager) -> list[str]:
    facts = ["capped"] * manager.capped
    if isinstance(manager, Workspace):
        facts.append(f"generation {manager.generation:,}")
        if manager.cycles > 1:
            facts.append(f"ring of {manager.cycles:,}")
        facts.append(f"{format_bytes(manager.reserved_bytes)} reserved")
        if manager.max_size is not None:
            facts.append(f"at most {format_bytes(manager.max_size)}")
    return facts


def _tree_line(label: object, depth: int, cells: list[Any], nbytes: int, total: int) -> list[Any]:
    indent = 18 * (min(depth, DEEPEST_INDENT) - 1)
    guide = "border-left:1px solid #8888;padding:3px 0 3px 8px;" if depth > 1 else ""
    label = tag("span", label, style=f"{guide}margin-left:{max(indent - 12, 0)}px")
    return [label, *cells, *([format_bytes(nbytes), bar(nbytes, total)] if nbytes else [None] * 2)]


def _tree_lines(top: _Branch) -> Iterator[list[Any]]:
    """The largest members first. A stack, since managers can be nested very deeply."""
    stack = [(top.members, 0)]
    lines_left = MOST_LINES
    while stack:
        members, position = stack.pop()
        if position == len(members):
            continue
        row = members[position].row
        if position == MOST_MEMBERS or lines_left == 0:
            rest = members[position:]
            nbytes = sum(member.nbytes for member in rest)
            yield _tree_line(f"and {len(rest):,} more", row.depth, [None] * 2, nbytes, top.nbytes)
            continue
        label, device = NDResource._describe(row.resource), row.device
        states = [row.state] * (row.state in ("pending", "foreign")) + ["exported"] * row.exported
        if isinstance(row.resource, NDManager):
            label, device = tag("b", label), row.resource.device.name
            states = [*_manager_facts(row.resource)]
        elif type(row.resource) in (_core.NDArray, _core.DataBuffer) and device is None:
            device, states = row.resource.device.name, ["shares a block"]
        cells = [device, ", ".join(map(str, states)) or None]
        yield _tree_line(label, row.depth, cells, members[position].nbytes, top.nbytes)
        lines_left -= 1
        stack += [(members, position + 1), (members[position].members, 0)]


def manager_card(manager: NDManager) -> Html:
    if manager.closed:
        return card(title_of(manager), [manager.device.name, "closed"])
    top = _grow_tree(manager)
    owner = manager.parent and owner_of(manager)
    facts = [manager.device.name, format_bytes(top.nbytes), *_manager_facts(manager), owner]
    tree = table(("member", "device", "state", "bytes", ""), _tree_lines(top))
    return card(title_of(manager), facts, tree or note("holds nothing"))


def list_card(arrays: NDList) -> Html:
    if arrays.closed:
        return card(title_of(arrays), ["closed"])
    rows = [
        (
            position,
            x.name,
            str(x.shape),
            "str" if x.dtype.kind == "T" else x.dtype.name,
            x.device.name,
            "closed" if x.closed else x.manager._describe(),
            format_bytes(x.nbytes),
        )
        for position, x in zip(range(MOST_LINES), arrays, strict=False)
    ]
    nbytes = sum(x.nbytes for x in arrays if not x.closed)
    return card(
        title_of(arrays),
        [format_count(len(arrays), "array"), format_bytes(nbytes), owner_of(arrays)],
        table(("", "name", "shape", "dtype", "device", "owner", "bytes"), rows),
        note(f"and {len(arrays) - len(rows):,} more") if len(arrays) > len(rows) else None,
    )


def device_card(device: Device) -> Html:
    stats = _core.stats(device)
    sizes = {kind: stats[f"{kind}_bytes"] for kind in ("live", "cached", "exported", "peak")}
    memory = [(kind, format_bytes(n), bar(n, max(sizes.values()))) for kind, n in sizes.items()]
    work: list[tuple[str, object]] = [
        ("kernels", stats["kernels"]),
        ("BLAS calls", stats["blas_calls"]),
        ("fallbacks", stats["fallbacks"]),
    ]
    if device != "cpu":
        work += [
            ("compiles", stats["compiles"]),
            ("uploaded", format_bytes(stats["bytes_to_device"])),
            ("downloaded", format_bytes(stats["bytes_to_host"])),
        ]
    facts = [
        format_bytes(device.memory_bytes),
        "float64" if device.has_float64 else "no float64",
        device.unified and "shares memory with NumPy",
    ]
    tables = beside(table(("memory", "", ""), memory), table(("so far", ""), work))
    return card(f"Device {device.name!r}", facts, note(device.description), tables)


def report_card(report: MemoryReport) -> Html:
    body = [note(x) if isinstance(x, str) else table(*x) for x in report._parts(format_bytes)]
    live = sum(device.live_bytes for device in report.devices.values())
    return card("Memory report", [f"{format_bytes(live)} live"], *body)


CARDS: dict[type, Callable[[Any], Html]] = {
    NDManager: manager_card,
    NDList: list_card,
    Device: device_card,
}
