"""The worker plugin for `dask.distributed`. All else of Dask's works without a call."""

import asyncio
import operator
import weakref
from collections.abc import Sequence
from typing import Any

from dask.utils import parse_bytes
from distributed import Worker, WorkerPlugin
from distributed.utils import sync
from tornado.ioloop import PeriodicCallback

from ndres import _core, _pickling
from ndres._core import Device

__all__ = ["DevicePlugin"]

_CACHE_SHARE = 0.05  # of a worker's memory: Dask cannot see or spill the pool's cache
_SPILL_SHARE = 0.5  # of the device's limit; the rest is for running tasks and arriving chunks
_IDLE_CHECK_MILLISECONDS = 100
_MOST_RETRIES = 8
_FIRST_WAIT = 0.05  # seconds; each later one is twice as long

# Several only where workers are threads of one process, which then has one pool for them all.
_active: "weakref.WeakSet[DevicePlugin]" = weakref.WeakSet()


class DevicePlugin(WorkerPlugin):
    """Gives each worker a device and a memory limit: `client.register_plugin(DevicePlugin(...))`.

    Tasks create arrays on `device`, and chunks that arrive load there. From a list of devices, the
    worker whose name is i or ends in "-i" takes number i, modulo their count. `memory_limit`, in
    bytes or as in "4 GiB", caps the device's pool, and the worker
    spills at half of it. `threads` is how many threads work on each task's kernels on `cpu`.
    """

    name = "ndres"

    def __init__(
        self,
        device: Device | str | Sequence[Device | str] | None = None,
        memory_limit: int | float | str | None = None,
        threads: int = 1,
    ) -> None:
        # Names, since the client's machine need not have the workers' devices.
        given = [] if device is None else [device] if isinstance(device, Device | str) else device
        self.devices = [str(each) for each in given]
        self.memory_limit = None if memory_limit is None else parse_bytes(memory_limit)
        self.threads = operator.index(threads)
        self.chosen_device: Device | None = None
        self._spill_target: float | None = None
        if device is not None and not self.devices:
            raise ValueError("the list of devices is empty")
        if self.memory_limit is not None and self.memory_limit <= 0:
            raise ValueError(f"memory_limit must be positive, not {memory_limit!r}")
        if self.threads < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")

    def setup(self, worker: Worker) -> None:
        if self.devices:
            self.chosen_device = Device(self.devices[_number_of(worker) % len(self.devices)])
        elif self.memory_limit:
            self.chosen_device = _core.default_device()
        if self.chosen_device:
            _pickling.destination = self.chosen_device
        self._worker = worker
        limits = [
            limit for limit in (worker.memory_manager.memory_limit, self.memory_limit) if limit
        ]
        _core._limit_caches(int(min(limits) * _CACHE_SHARE) if limits else None)
        self._spill_target = getattr(worker.data, "n", None)
        if self.memory_limit:
            if self._spill_target is not None:
                _spill_at(worker, min(self._spill_target, self.memory_limit * _SPILL_SHARE))
            _core.set_memory_limit(self.memory_limit, self.chosen_device)
        self._idle_check = PeriodicCallback(lambda: _trim_if_idle(worker), _IDLE_CHECK_MILLISECONDS)
        self._idle_check.start()
        _active.add(self)

    def _make_room(self, attempt: int) -> bool:
        """For a task that has met the limit. False if trying again cannot help it."""
        if not self.memory_limit or self._spill_target is None or attempt >= _MOST_RETRIES:
            return False
        return bool(sync(self._worker.loop, _spill_all, self._worker, _FIRST_WAIT * 2**attempt))

    def teardown(self, worker: Worker) -> None:
        if self not in _active:  # its setup failed
            return
        _active.remove(self)
        self._idle_check.stop()
        if self._spill_target is not None:
            worker.data.n = self._spill_target  # type: ignore[attr-defined]
        if self.memory_limit:
            _core.set_memory_limit(None, self.chosen_device)
        if self.chosen_device:
            _pickling.destination = None
        if not _active:
            _core._limit_caches(None)


def _number_of(worker: Worker) -> int:
    """LocalCluster names its workers 0, 1, ..., and `dask worker --name w` w-0, w-1, ..."""
    last = str(worker.name).rpartition("-")[2]
    if not last.isdecimal():
        raise ValueError(
            f"to share out a list of devices, each worker's name must be a number or end in one, "
            f"as with `dask worker --nworkers 2 --name gpu`, and this one is {worker.name!r}"
        )
    return int(last)


def _spill_at(worker: Worker, nbytes: float) -> None:
    worker.data.n = nbytes  # type: ignore[attr-defined]
    worker.data.evict_until_below_target()  # type: ignore[attr-defined]


async def _spill_all(worker: Worker, seconds: float) -> bool:
    """Chunks in transfer or in other tasks cannot be spilled, so it waits a while for those."""
    transfers = worker.transfer_outgoing_count + worker.state.transfer_incoming_count
    is_busy = transfers > 0 or worker.state.executing_count > 1
    if is_busy:
        await asyncio.sleep(seconds)
    data: Any = worker.data
    had_any = bool(data.fast)
    while data.fast and data.evict() != -1:  # which it gives when the disk is full
        pass
    return is_busy or had_any


def _trim_if_idle(worker: Worker) -> None:
    if not worker.state.executing_count:
        for device in _core._known_devices():
            if _core.stats(device)["cached_bytes"]:
                _core.trim(device)
