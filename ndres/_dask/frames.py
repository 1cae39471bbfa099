"""Chunks on the wire and on a worker's disk, and the plugin of a worker that was given none.

A dense chunk on `cpu` is sent from its own memory, in any order of axes, and a broadcast one as its
distinct elements. Arriving data is copied once, into the pool: in the message's buffer it would be
unaligned, outside the memory limit, and shared, so that nothing which reads it could fuse.
"""

import sys
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import Worker
from distributed.protocol.serialize import dask_deserialize, dask_serialize

from ndres import _core, _pickling
from ndres._core import DataBuffer, Device, NDArray, NDResource
from ndres._dask import tasks, without_repeats

PLUGIN_NAME = "ndres"


def _serialize(x: NDArray) -> tuple[dict[str, Any], list[memoryview]]:
    with tasks.root.use():
        distinct = without_repeats(x)
        order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
        host = np.asarray(distinct).transpose(order)
    header = {
        "dtype": x.dtype.name,
        "shape": x.shape,
        "sent": host.shape,
        "order": order,
        "scalar": _core._is_scalar(x),
        "requires_grad": x.requires_grad,
        "device": x.device.name,
        "array_name": x.name,
    }
    return header, [memoryview(_pickling.raw_bytes(host))]


def _load(host: Any, device: Device) -> NDArray:
    """A worker that cannot take a chunk asks again for ever, so a full device must not refuse one.

    It waits in NumPy's memory until Dask spills it, or a task needs it.
    """
    try:
        return _core.array(host, device=device)
    except MemoryError:
        if _pickling.destination is None:
            raise
    return _core.asarray(np.array(host), device="cpu")


def _deserialize(header: dict[str, Any], frames: list[Any]) -> NDArray:
    (frame,) = frames
    host = _pickling.from_raw_bytes(frame, np.dtype(header["dtype"]), tuple(header["sent"]))
    device = _pickling.destination or _pickling.available_device(header["device"])
    with tasks.root.use():
        x = _load(host.transpose(np.argsort(header["order"]).tolist()), device)
        if x.shape != tuple(header["shape"]):
            x = _core.broadcast_to(x, header["shape"])
        if header["scalar"]:
            x = _core._as_result(x, x, True)
    x.name, x.requires_grad = header["array_name"], header["requires_grad"]
    return x


def settings_of(worker: Worker) -> Any:
    """The worker's plugin. If it has none, it is about to get one with the defaults."""
    plugin = worker.plugins.get(PLUGIN_NAME)
    if plugin is None:
        from ndres.dask import DevicePlugin

        plugin = DevicePlugin()
        worker.loop.add_callback(_add_default, worker, plugin)
    return plugin


def _add_default(worker: Worker, plugin: Any) -> None:
    if PLUGIN_NAME not in worker.plugins and not worker.status.name.startswith("clos"):
        worker.plugins[PLUGIN_NAME] = plugin
        plugin.setup(worker)


def _sizeof(x: NDArray) -> int:
    """A worker weighs each chunk that it takes, also if it has been sent it and runs no task."""
    for worker in list(Worker._instances):
        if worker.status.name in ("running", "paused"):
            settings_of(worker)
    return x.__sizeof__()


def _sizeof_resource(resource: NDResource) -> int:
    """A sparse array, a string array or a user's own resource weighs what its arrays do."""
    if resource.closed:
        return sys.getsizeof(resource)
    if isinstance(resource, DataBuffer):
        return sys.getsizeof(resource) + resource.nbytes
    return sys.getsizeof(resource) + sum(map(sizeof, resource.resource_arrays()))


dask_serialize.register(NDArray, _serialize)
dask_deserialize.register(NDArray, _deserialize)
sizeof.register(NDArray, _sizeof)
sizeof.register(NDResource, _sizeof_resource)
