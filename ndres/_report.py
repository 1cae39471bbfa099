"""What holds memory, in words and as data: memory_report and NDManager.dump.

A report names arrays and holds none, or looking for a leak would make one.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ndres import _core
from ndres._core import Device, NDManager, NDResource
from ndres._formats import format_line, text_table

__all__ = ["memory_report"]

DEEPEST_INDENT = 32
MOST_MANAGERS_SHOWN = 20

_Table = tuple[Sequence[str], Sequence[Sequence[object]]]  # a header and rows


class Row(NamedTuple):
    """A resource of a census, which lists each manager before its members."""

    resource: Any
    depth: int
    # The rest describes its block, if it is the first handle on that.
    nbytes: int
    device: str | None
    state: str | None
    exported: bool
    line: str | None


class DeviceMemory(NamedTuple):
    """One device. `reserved_bytes` and `unowned_bytes` are parts of `live_bytes`."""

    live_bytes: int
    cached_bytes: int
    exported_bytes: int
    peak_bytes: int
    reserved_bytes: int  # kept by workspaces for later cycles
    unowned_bytes: int  # no open array is on them: exports, pending work and the like hold them
    foreign_bytes: int  # under open arrays, but allocated by NumPy, a file or someone else


class ManagerMemory(NamedTuple):
    """What one manager holds on one device, without its sub-managers."""

    manager: str
    device: str
    blocks: int
    live_bytes: int
    cached_bytes: int  # what a workspace keeps for later cycles
    exported_bytes: int
    foreign_bytes: int
    pending_bytes: int  # of results that have no memory yet


class ArrayMemory(NamedTuple):
    """A block, by the first array or buffer on it."""

    array: str
    device: str
    manager: str
    nbytes: int
    state: str  # "live", "foreign" or "pending"
    exported: bool
    line: str | None


class LineMemory(NamedTuple):
    """The blocks that one line of the program has made, and that have memory now."""

    line: str
    blocks: int
    nbytes: int


class MemoryReport(NamedTuple):
    """What memory_report() returns. The lists have the largest first."""

    devices: dict[str, DeviceMemory]
    managers: list[ManagerMemory]
    arrays: list[ArrayMemory]
    lines: list[LineMemory]

    def as_dict(self) -> dict[str, Any]:
        """The same as plain dicts and lists, for JSON."""
        return {
            "devices": {name: device._asdict() for name, device in self.devices.items()},
            "managers": [manager._asdict() for manager in self.managers],
            "arrays": [array._asdict() for array in self.arrays],
            "lines": [line._asdict() for line in self.lines],
        }

    def _parts(self, show_bytes: Callable[[int], object]) -> Iterator[_Table | str]:
        """What both displays show: tables and remarks."""

        def table(fields: Sequence[str], rows: Iterable[Sequence[Any]]) -> _Table:
            shows = [show_bytes if field.endswith("bytes") else None for field in fields]
            cells = [[f(x) if f else x for f, x in zip(shows, row, strict=True)] for row in rows]
            return [field.removesuffix("_bytes") for field in fields], cells

        devices = [(name, *device) for name, device in self.devices.items()]
        yield table(("device", *DeviceMemory._fields), devices)
        yield table(ManagerMemory._fields, self.managers[:MOST_MANAGERS_SHOWN])
        if len(self.managers) > MOST_MANAGERS_SHOWN:
            yield f"and {len(self.managers) - MOST_MANAGERS_SHOWN:,} more"
        arrays = [
            (a.array, a.device, a.manager, a.nbytes, a.state + ", exported" * a.exported, a.line)
            for a in self.arrays
        ]
        yield table(("largest arrays", "device", "manager", "bytes", "state", "line"), arrays)
        yield table(("line", "blocks", "bytes"), self.lines)
        if self.arrays and not any(array.line for array in self.arrays):
            yield "After ndres.trace_memory(True), new arrays show the line that made them."

    def __repr__(self) -> str:
        parts = (part if isinstance(part, str) else text_table(*part) for part in self._parts(int))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from ndres import _html, _memory_cards

        return _html.page(_memory_cards.report_card(self))


def _with_managers(rows: Iterable[Row]) -> Iterator[tuple[Row, NDManager]]:
    """Each row with the manager that it counts towards: its holder, or itself."""
    path: list[NDManager] = []
    for row in rows:
        del path[row.depth :]
        if isinstance(row.resource, NDManager):
            path.append(row.resource)
        yield row, path[-1]


def _sum_up_device(name: str, managers: list[ManagerMemory]) -> DeviceMemory:
    stats = _core.stats(name)
    here = [manager for manager in managers if manager.device == name]
    reserved = sum(manager.cached_bytes for manager in here)
    owned = sum(manager.live_bytes for manager in here)
    return DeviceMemory(
        **{field: stats[field] for field in DeviceMemory._fields if field in stats},
        reserved_bytes=reserved,
        unowned_bytes=max(stats["live_bytes"] - owned - reserved, 0),
        foreign_bytes=sum(manager.foreign_bytes for manager in here),
    )


def _sum_up_managers(
    rows: list[tuple[Row, NDManager]], devices: list[str]
) -> Iterator[ManagerMemory]:
    totals: dict[tuple[NDManager, str], Counter[str]] = defaultdict(Counter)
    for row, manager in rows:
        if row.resource is manager:
            for device in devices:
                if reserved := manager._reserved_on(device):
                    totals[manager, device]["cached_bytes"] = reserved
        elif row.device in devices:
            total = totals[manager, row.device]
            total["blocks"] += 1
            total[f"{row.state}_bytes"] += row.nbytes
            total["exported_bytes"] += row.nbytes * row.exported
    for (manager, device), total in totals.items():
        numbers = (total[field] for field in ManagerMemory._fields[2:])
        yield ManagerMemory(manager._describe(), device, *numbers)


def _sum_up_lines(rows: Iterable[Row]) -> Iterator[LineMemory]:
    sizes = defaultdict(list)
    for row in rows:
        if row.line and row.state != "pending":
            sizes[row.line].append(row.nbytes)
    return (LineMemory(format_line(line), len(made), sum(made)) for line, made in sizes.items())


def memory_report(device: Device | str | None = None, *, top: int = 10) -> MemoryReport:
    """What holds memory: bytes by device and by manager, and the largest arrays.

    It covers one device, or else all that have been used, and has the `top` largest arrays and,
    after `trace_memory(True)`, lines. Print it, or read its `devices`, `managers`, `arrays` and
    `lines`. It runs no pending work.
    """
    if top < 0:
        raise ValueError("top cannot be negative")
    rows = list(_with_managers(map(Row._make, _core._census())))
    if device is None:
        used = {row.device for row, _ in rows} | {"cpu"}
        names = [d.name for d in _core._known_devices()]
        names = [name for name in names if name in used or _core.stats(name)["allocations"]]
    else:
        names = [Device(device).name]
    managers = list(_sum_up_managers(rows, names))
    managers.sort(key=lambda m: -(m.live_bytes + m.cached_bytes + m.foreign_bytes))
    blocks = [(row, manager) for row, manager in rows if row.device in names]
    largest = heapq.nlargest(top, blocks, lambda pair: (pair[0].state != "pending", pair[0].nbytes))
    arrays = [
        ArrayMemory(
            row.resource._describe(),
            str(row.device),
            manager._describe(),
            row.nbytes,
            str(row.state),
            row.exported,
            row.line and format_line(row.line),
        )
        for row, manager in largest
    ]
    lines = heapq.nlargest(top, _sum_up_lines(row for row, _ in blocks), lambda line: line.nbytes)
    devices = {name: _sum_up_device(name, managers) for name in names}
    return MemoryReport(devices, managers, arrays, lines)


def format_tree(census: list[tuple[Any, ...]]) -> str:
    """The text of NDManager.dump()."""
    lines = []
    bytes_at_depth: dict[int, int] = {}
    for row in map(Row._make, reversed(census)):
        nbytes = row.nbytes + bytes_at_depth.pop(row.depth + 1, 0)
        bytes_at_depth[row.depth] = bytes_at_depth.get(row.depth, 0) + nbytes
        is_manager = isinstance(row.resource, NDManager)
        text = repr(row.resource)[1:-1] if is_manager else NDResource._describe(row.resource)
        if nbytes or is_manager:
            text += f": {nbytes:,} bytes"
        lines.append("  " * min(row.depth, DEEPEST_INDENT) + text)
    return "\n".join(reversed(lines))
