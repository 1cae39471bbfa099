"""What happens around each of Dask's tasks, under any scheduler.

Every scheduler calls a `Task`, and the steps of a fused task are calls within that call. So the
steps only record their work, and the outermost call runs it before it returns. Dask has no hook at
that place, for its callbacks run on another thread and its plugins after the timing.
"""

import contextlib
import functools
import itertools
import multiprocessing
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from dask._task_spec import Task

from ndres import _core, _fallback, _pickling
from ndres._core import Device, NDArray, NDManager
from ndres._dask import without_repeats

root = _core._expect_dask()

# What to call in place of Dask's steps that know only NumPy's arrays, by their id. Graphs keep the
# originals, so that those without NDArrays still run on workers without ndres.
replacements: dict[int, Callable[..., Any]] = {}

_call: Callable[..., Any] = Task.__call__
_managers: dict[Device, NDManager] = {}


class _Thread(threading.local):
    in_task = False
    has_leftovers = False


_thread = _Thread()


def token(x: NDArray) -> object:
    """Equal for equal values on one device, and different as soon as a value is."""
    from dask.hashing import hash_buffer_hex

    with root.use():
        distinct = without_repeats(x)
        content = hash_buffer_hex(_pickling.raw_bytes(np.asarray(distinct)))
    return "ndres", x.device.name, x.dtype.name, x.shape, distinct.shape, content


def lasting_manager(device: Device | None) -> NDManager:
    """One that no block closes. Dask frees a chunk by dropping its last reference."""
    if device is None:
        return root
    if device not in _managers or _managers[device].closed:
        _managers[device] = NDManager(device, "dask", root)
    return _managers[device]


def compacted(value: Any) -> Any:
    """A copy in place of a small view, which would keep a block that Dask no longer counts."""
    if type(value) is not NDArray or value.closed or _core._is_scalar(value):
        return value
    return value.copy() if _core._block_bytes(value) >= 2 * value.nbytes else value


def worker_settings() -> Any:
    """The plugin of the `distributed` worker that runs this task, or None."""
    state = getattr(sys.modules.get("distributed.utils"), "thread_state", None)
    execution = getattr(state, "execution_state", None)
    if execution is None:
        return None
    from ndres._dask.frames import settings_of

    return settings_of(execution["worker"])


def _runs_alone() -> bool:
    """Whether this is the synchronous scheduler, and no other task competes for the processors."""
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and multiprocessing.parent_process() is None


def _finish(result: Any) -> None:
    """Run all that the task has recorded, whatever object holds it, and stores too."""
    if _thread.has_leftovers:
        _fallback.map_nested(_finish_array, result)
    else:
        _core.sync()
        _finish_array(result)  # which may be a view of what another thread has pending


def _clear_leftovers() -> None:
    """The traceback of a failed task can keep work pending that finds no memory.

    That is no fault of the next tasks, which compute only their own results while it lasts.
    """
    with contextlib.suppress(MemoryError):
        _core.sync()
        _thread.has_leftovers = False


def _finish_array(value: Any) -> None:
    if type(value) is NDArray and not value.closed:
        _core.sync(value)


def _step(task: Task, values: Any) -> Any:
    replacement = replacements.get(id(task.func))
    if replacement:
        task = Task(task.key, replacement, *task.args, **task.kwargs)
    return _call(task, values)


def _compute(task: Task, values: Any, compact: bool = False) -> Any:
    result = compacted(_step(task, values)) if compact else _step(task, values)
    try:
        _finish(result)
    except MemoryError as error:
        del result  # and no frame keeps it, so that its work is dropped
        raise error.with_traceback(None) from None
    return result


def _compute_on_worker(task: Task, values: Any, device: Device | None) -> Any:
    if device:  # inputs are elsewhere if they came before the plugin, or when the device was full
        move = functools.partial(_on, device)
        values = {key: _fallback.map_nested(move, values[key]) for key in task.dependencies}
    return _compute(task, values, compact=True)


def _on(device: Device, value: Any) -> Any:
    return value.to_device(device) if type(value) is NDArray else value


def _run_on_worker(task: Task, values: Any, settings: Any) -> Any:
    """Dask spills only between tasks, and lets a task run more than once."""
    for attempt in itertools.count():
        try:
            return _compute_on_worker(task, values, settings.chosen_device)
        except MemoryError:
            if not settings._make_room(attempt):
                raise


@functools.wraps(_call)
def _run(task: Task, values: Any = ()) -> Any:
    if _thread.in_task:
        return _step(task, values)
    if _thread.has_leftovers:
        _clear_leftovers()
    settings = worker_settings()
    device = settings.chosen_device if settings else None
    with lasting_manager(device or _core._device_of_block()).use():
        try:
            _thread.in_task = True
            if settings:
                _core._limit_threads(settings.threads)
                return _run_on_worker(task, values, settings)
            _core._limit_threads(None if _runs_alone() else 1)
            return _compute(task, values)
        except BaseException:
            _thread.has_leftovers = True
            raise
        finally:
            _core._limit_threads(None)
            _thread.in_task = False


Task.__call__ = _run  # type: ignore[method-assign]
