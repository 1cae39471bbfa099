"""nd.explain: the kernels that a pending array is waiting for."""

import textwrap
from typing import Any, NamedTuple

from ndres import _core, _html
from ndres._core import DataBuffer, NDArray
from ndres._formats import format_bytes, format_count
from ndres._reasons import REASONS, format_ending, format_loop, list_operations

__all__ = ["Plan", "explain"]


class PlannedKernel(NamedTuple):
    """A kernel or matrix product that has not run. The first fields are as in a profile."""

    operations: tuple[str, ...]
    device: str
    shape: tuple[int, ...]
    dtype: str
    bytes_read: int
    bytes_written: int
    reason: str | None  # None if nothing follows that it could have taken in
    before: str | None
    steps: tuple[str, ...]  # what it computes at each index
    source: str | None  # OpenCL C; None on cpu, and for products and plain copies and fills


class Plan:
    """What `explain` returns. Print it, or read its `kernels` and `source`."""

    def __init__(self, kernels: list[PlannedKernel]) -> None:
        self._kernels = kernels

    @property
    def kernels(self) -> list[PlannedKernel]:
        """The kernels and matrix products, in the order in which they would run."""
        return list(self._kernels)

    @property
    def source(self) -> str:
        """The OpenCL C of all of them, each a program of its own. It is empty on `cpu`."""
        sources = enumerate((kernel.source for kernel in self._kernels), 1)
        return "\n".join(f"// kernel {number}\n{source}" for number, source in sources if source)

    def _headline(self) -> str:
        if not self._kernels:
            return "nothing is pending (work on shared memory, and small work on cpu, runs at once)"
        return format_count(len(self._kernels), "kernel")

    def __repr__(self) -> str:
        parts = [f"Plan: {self._headline()}"]
        for number, kernel in enumerate(self._kernels, 1):
            lines = [f"{number}. {list_operations(kernel.operations)}"]
            lines += [f"   {line}" for line in _notes(kernel)]
            lines += [f"     {step}" for step in kernel.steps]
            parts.append("\n".join(lines))
        return "\n\n".join(filter(None, [*parts, self.source]))

    def _repr_html_(self) -> str:
        body = []
        for number, kernel in enumerate(self._kernels, 1):
            body.append(_html.tag("div", f"{number}. {list_operations(kernel.operations)}"))
            body.append(_html.note(" ".join(_notes(kernel))))
            for title, text in ("steps", "\n".join(kernel.steps)), ("OpenCL C", kernel.source):
                if text:
                    body.append(_html.details(title, _html.tag("pre", text)))
        return _html.page(_html.card("Plan", [self._headline()], *body))


def _notes(kernel: PlannedKernel) -> list[str]:
    read, written = format_bytes(kernel.bytes_read), format_bytes(kernel.bytes_written)
    loop = format_loop(kernel.shape, kernel.dtype)
    notes = [f"On {kernel.device} over {loop}; reads {read} and writes {written}."]
    if kernel.reason:
        ending = format_ending(kernel.reason, kernel.before)
        notes += textwrap.wrap(f"Ended by {ending}. {REASONS[kernel.reason]}", 96)
    return notes


def _step(number: int, name: str, dtype: str, arguments: tuple[int, ...], detail: Any) -> str:
    values = ", ".join(f"v{argument}" for argument in arguments)
    if name == "store":
        return f"array{detail} = {values}"
    texts = {
        "load": f"array{detail}",
        "gather": f"array{detail}[{values}]",
        "scalar": repr(detail),
        "index": "index",
    }
    text = texts.get(name) or f"{name.lstrip('_')}({values})"
    return f"v{number}: {dtype} = {text}"


def explain(*arrays: NDArray | DataBuffer) -> Plan:
    """The kernels that reading these arrays would run, with their OpenCL source.

    It runs and compiles nothing, and leaves pending work as it is.
    """
    if not arrays:
        raise TypeError("explain() takes at least one array")
    kernels = []
    for (_, *facts), nodes, source in _core._explain(*arrays):
        steps = tuple(_step(number, *node) for number, node in enumerate(nodes))
        kernels.append(PlannedKernel._make((*facts, steps, source)))
    return Plan(kernels)
