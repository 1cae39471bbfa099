"""Arrays to and from PyOpenCL, on ndres's own context and queue, without a copy.

Each side keeps the other's memory alive. A PyOpenCL buffer over ndres's memory carries an export,
and storage over PyOpenCL's memory holds its buffer object, which a memory pool waits for.
What cannot carry an export, such as a mapping, holds the cl_mem, and ndres never reuses that.
"""

import functools
import weakref
from typing import Any

from ndres import _core
from ndres._core import DataBuffer, Device, DeviceError, NDArray

__all__ = ["from_pyopencl", "pyopencl_queue", "to_pyopencl"]


def _pyopencl() -> Any:
    try:
        import pyopencl.array
    except ImportError as error:
        raise ImportError("this needs PyOpenCL: pip install pyopencl") from error
    return pyopencl


class _Loan:
    """Keeps a block valid and shared while it lives."""

    def __init__(self, export: _core._ClExport) -> None:
        self.export = export


# By cl_mem, so that memory which comes back is known whichever object wraps it.
_loans: weakref.WeakValueDictionary[int, _Loan] = weakref.WeakValueDictionary()


def _carrying(loan: _Loan, memory: Any) -> Any:
    memory._ndres_loan = loan
    return memory


@functools.cache
def _lent_buffer_type() -> type:
    class Buffer(_pyopencl().Buffer):  # type: ignore[misc]
        """Hands its loan on to its sub-buffers."""

        __slots__ = ()

        def get_sub_region(self, *args: Any, **kwargs: Any) -> Any:
            return _carrying(self._ndres_loan, super().get_sub_region(*args, **kwargs))

        def __getitem__(self, key: slice) -> Any:
            return _carrying(self._ndres_loan, super().__getitem__(key))

    return Buffer


@functools.cache
def _queue(handle: int) -> Any:
    return _pyopencl().CommandQueue.from_int_ptr(handle)


def pyopencl_queue(device: Device | str | None = None) -> Any:
    """The device's own queue as a `pyopencl.CommandQueue`. Its `context` is the device's too."""
    handle = Device(device).cl_queue
    if handle is None:
        raise DeviceError('the cpu device does not use OpenCL: name a device such as "opencl"')
    return _queue(handle)


def to_pyopencl(x: NDArray | DataBuffer, /) -> Any:
    """A `pyopencl.array.Array` on the memory of `x`, in the queue of its device.

    The memory stays valid, even if `x` is closed, for as long as the result or a view of it lives.
    Meanwhile it is shared, so operations on it are not fused.
    """
    cl = _pyopencl()
    x = x[:] if isinstance(x, DataBuffer) else x
    if type(x) is not NDArray:
        raise TypeError(f"to_pyopencl() takes an NDArray or a DataBuffer, not {type(x).__name__}")
    _core._storage_id(x)  # which refuses a closed array
    if x.device == "cpu":
        raise DeviceError('the array is on the cpu device: move it with to_device("opencl")')
    queue = pyopencl_queue(x.device)
    if x.size == 0:
        return cl.array.Array(queue, x.shape, x.dtype)
    if x.readonly:
        raise ValueError("the array is read-only, and PyOpenCL's never are: pass a copy")
    export = _core._ClExport(x)
    loan = _loans.setdefault(export.handle(), _Loan(export))
    memory = _carrying(loan, cl.Buffer.from_int_ptr(export.handle()))
    memory.__class__ = _lent_buffer_type()  # from_int_ptr makes only the base class
    return cl.array.Array(queue, x.shape, x.dtype, data=memory, offset=x._offset, strides=x.strides)


def _device_of(array: Any) -> Device:
    for device in _core._known_devices():
        if device != "cpu" and device.cl_context == array.context.int_ptr:
            return device
    raise ValueError(
        "the array belongs to another OpenCL context: make it with the queue nd.pyopencl_queue(), "
        "or copy it with nd.array(a.get())"
    )


def from_pyopencl(array: Any, /) -> NDArray:
    """An NDArray on the memory of a `pyopencl.array.Array` that uses `pyopencl_queue()`.

    It keeps that memory alive. The memory is shared, so operations on it are not fused.
    """
    cl = _pyopencl()
    if not isinstance(array, cl.array.Array):
        raise TypeError(f"from_pyopencl() takes a pyopencl.array.Array, not {type(array).__name__}")
    device, memory, dtype = _device_of(array), array.base_data, array.dtype
    if array.queue is not None and array.queue.int_ptr != device.cl_queue:
        raise ValueError(
            "the array uses another queue, whose work would not be in order with ndres's: finish "
            "that queue, and pass a.with_queue(nd.pyopencl_queue())"
        )
    if array.size == 0:
        return _core.empty(array.shape, dtype, device=device)
    if not isinstance(memory, cl.MemoryObjectHolder):
        raise ValueError("the array is in shared virtual memory, and ndres takes only buffers")
    if not dtype.isnative or any(n % dtype.itemsize for n in (array.offset, *array.strides)):
        raise ValueError("the array's elements are misaligned, or have another byte order")
    array.finish()  # its events may be from other queues
    if loan := _loans.get(memory.int_ptr):
        buffer = loan.export.buffer(dtype)
    else:
        length = memory.size // dtype.itemsize
        buffer = DataBuffer.from_pointer(memory.int_ptr, dtype, length, owner=memory, cl_mem=True)
    strides = [stride // dtype.itemsize for stride in array.strides]
    return NDArray.from_buffer(buffer, array.shape, strides, array.offset // dtype.itemsize)
