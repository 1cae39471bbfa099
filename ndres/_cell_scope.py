"""The `%%ndres` cell magic: a manager around a cell, and a report of what the cell cost.

Whatever is still in use when the cell ends is kept, however the cell ends. No search from the
notebook's names could find it all, so what is not in use is let go, and the rest is kept.
The manager closes only after that has succeeded, so a failure or Ctrl-C in between loses nothing.
"""

import ast
import contextlib
import gc
import inspect
import sys
import time
import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from ndres import _core, _html
from ndres._core import Device, NDManager
from ndres._formats import format_bytes, format_count, format_seconds
from ndres._timing import finish_earlier_work

_CALL = "get_ipython().run_cell_magic('ndres', "
_MOST_NAMES = 8
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_COUNTED = {
    "kernels": "kernel",
    "blas_calls": "BLAS call",
    "compiles": "compile",
    "fallbacks": "fallback",
}
_MOVED = {"bytes_to_device": "uploaded", "bytes_to_host": "downloaded"}


class CellReport(NamedTuple):
    """Lines of short facts: one for the cell, and one for each device that it used."""

    summary: list[str]
    devices: dict[str, list[str]]

    def __repr__(self) -> str:
        lines = {"%%ndres": self.summary} | self.devices
        return "\n".join(f"{label}: {', '.join(facts)}" for label, facts in lines.items())

    def _repr_html_(self) -> str:
        lines = (_html.note(f"{name}: {', '.join(facts)}") for name, facts in self.devices.items())
        return _html.page(_html.card("%%ndres", self.summary, *lines))


class _Meter:
    """The clock and the devices' counters, from when it is made."""

    def __init__(self) -> None:
        self.before = {device: _core.stats(device) for device in _core._known_devices()}
        for device in self.before:
            _core._take_recent_peak(device)
        self.start = time.perf_counter()

    def _facts(self, device: Device) -> list[str]:
        now, before = _core.stats(device), self.before.get(device, {})
        change = {key: value - before.get(key, 0) for key, value in now.items()}
        facts = [format_count(change[key], noun) for key, noun in _COUNTED.items() if change[key]]
        facts += [
            f"{format_bytes(change[key])} {verb}" for key, verb in _MOVED.items() if change[key]
        ]
        peak, growth = _core._take_recent_peak(device), change["live_bytes"]
        if facts or growth or peak > now["live_bytes"]:
            live = f"{format_bytes(now['live_bytes'])} live ({'+' * (growth >= 0)}"
            facts += [f"{live}{format_bytes(growth)})", f"peak {format_bytes(peak)}"]
        return facts

    def report(self, *facts: str) -> CellReport:
        seconds = format_seconds(time.perf_counter() - self.start)
        devices = {device.name: self._facts(device) for device in _core._known_devices()}
        return CellReport([seconds, *facts], {name: x for name, x in devices.items() if x})


def _members(manager: NDManager) -> list[Any]:
    return [row[0] for row in manager._census()[1:]]


def _clear_frames(error: BaseException | None) -> None:
    """IPython would hold their variables until the next error."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        for frame, _ in traceback.walk_tb(error.__traceback__):
            # Clearing would end a suspended generator, and is refused for a frame that runs.
            if not frame.f_code.co_flags & _RESUMABLE:
                with contextlib.suppress(RuntimeError):
                    frame.clear()
        error = error.__cause__ or error.__context__


def _keep_what_is_used(shell: Any, manager: NDManager, shown: list[Any]) -> list[str]:
    """Returns words for what was kept and released."""
    names = {
        name: id(value)
        for name, value in list(shell.user_ns.items())
        if name not in shell.user_ns_hidden or shell.user_ns_hidden[name] is not value
    }
    held = manager.live_bytes
    # Usually all has a name, which spares a collection.
    if not set(map(id, _members(manager))) <= {*names.values(), *map(id, shown)}:
        _clear_frames(sys.exception())
        gc.collect()
    released = held - manager.live_bytes
    kept = set(map(id, manager.keep(_members(manager))))
    direct = [name for name in names if names[name] in kept][:_MOST_NAMES]
    others = len(kept - {names[name] for name in direct})
    if direct:
        words = ", ".join(direct) + f" and {others:,} more" * (others > 0)
    else:
        words = format_count(others, "resource") if others else "nothing"
    return [f"kept {words}"] + [f"released {format_bytes(released)}"] * (released > 0)


@contextlib.contextmanager
def _scope(shell: Any, device: Device | None) -> Iterator[list[Any]]:
    """Gives a list for the cell's value."""
    __tracebackhide__ = True
    from IPython.display import display

    finish_earlier_work()
    shown: list[Any] = []
    manager = NDManager(device, name=f"cell {shell.displayhook.prompt_count}")
    meter = _Meter()
    try:
        with manager.use():
            yield shown
    finally:
        paused = time.perf_counter()
        facts = [] if manager.closed else _keep_what_is_used(shell, manager, shown)
        meter.start += time.perf_counter() - paused
        manager.close()
    _core.sync()
    display(meter.report(*facts))  # type: ignore[no-untyped-call]


def _compile(shell: Any, line: str, cell: str) -> tuple[CodeType, CodeType]:
    """The statements, and the expression at the end or else None."""
    __tracebackhide__ = True
    # With the first line and any blank ones, so that a traceback has the cell's line numbers.
    blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = f"# %%ndres {line}\n" + "\n" * blank + shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = ast.parse("None", mode="eval")
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        is_quiet = shell.displayhook.semicolon_at_end_of_expression(source)
        last = last if is_quiet else ast.Expression(tree.body.pop().value)
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0):
        return shell.compile(tree, name, "exec"), shell.compile(last, name, "eval")


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


async def _run_awaiting(shell: Any, device: Device | None, codes: tuple[CodeType, ...]) -> Any:
    __tracebackhide__ = True
    with _scope(shell, device) as shown:
        for code in codes:
            value = eval(code, shell.user_global_ns, shell.user_ns)
            shown[:] = [await value if _awaits(code) else value]
    return shown[0]


class _AwaitCells:
    """A magic cannot await, so a cell that does gets a coroutine from it, and awaits that."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        if len(lines) != 1 or not lines[0].startswith(_CALL):
            return lines
        try:
            _, _, cell = ast.literal_eval(lines[0].partition("run_cell_magic")[2])
        except (SyntaxError, ValueError):  # the user wrote the call
            return lines
        body = self.shell.transform_cell(cell)
        awaits = self.shell.should_run_async(cell, transformed_cell=body)
        return [f"await {lines[0]}"] if awaits else lines


def install(shell: Any) -> None:
    from IPython.core.error import UsageError

    def ndres(line: str, cell: str) -> Any:
        """Run the cell in a manager, keep what is still in use afterwards, and report.

        Usage: %%ndres [device]

        New arrays go to the device. The report has the time, with all pending work done, and
        each device's kernels, transfers and memory.
        """
        __tracebackhide__ = True
        name = line.partition("#")[0].strip().strip("'\"")
        try:
            device = Device(name) if name else None
        except ValueError as error:
            raise UsageError(f"%%ndres takes a device or nothing: {error}") from None
        codes = _compile(shell, line, cell)
        if any(map(_awaits, codes)):
            return _run_awaiting(shell, device, codes)
        with _scope(shell, device) as shown:
            for code in codes:
                shown[:] = [eval(code, shell.user_global_ns, shell.user_ns)]
        return shown[0]

    uninstall(shell)
    shell.register_magic_function(ndres, "cell")
    shell.input_transformers_post.append(_AwaitCells(shell))


def uninstall(shell: Any) -> None:
    shell.magics_manager.magics["cell"].pop("ndres", None)
    transformers = shell.input_transformers_post
    transformers[:] = [x for x in transformers if not isinstance(x, _AwaitCells)]
