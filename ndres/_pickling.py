"""Pickles of arrays, buffers and devices.

A pickle is a call of one of the `_restore` functions, so their names are part of the format, and
their first argument is its version. Values are stored as little-endian bytes beside the name of
their dtype, which keeps the format apart from NumPy's. Loading always copies them: the result
shares nothing with the pickle's buffers, and fuses.
"""

from typing import Any

import numpy as np

from ndres import _core
from ndres._core import DataBuffer, Device, DeviceError, NDArray

_VERSION = 1
_PROTOCOL_WITH_BUFFERS = 5

# Where arrays load, whichever device they came from: a Dask worker's own.
destination: Device | None = None


def check_version(what: str, version: int, newest: int) -> None:
    """Refuse stored data in a format that this release does not know."""
    if version not in range(1, newest + 1):
        raise ValueError(
            f"{what} has format version {version!r}, and this ndres reads up to {newest}: "
            "upgrade ndres"
        )


def available_device(name: str) -> Device:
    """The device of that name, or the current one if this machine has none."""
    try:
        return Device(name)
    except (DeviceError, ValueError):
        return Device(None)


def raw_bytes(host: Any) -> Any:
    """A NumPy array's values in C order, as little-endian uint8. A view where that is possible."""
    return np.ascontiguousarray(host, host.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


def from_raw_bytes(data: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """The inverse of `raw_bytes`, as a view of `data`."""
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape)


def _payload(host: Any, protocol: int) -> Any:
    import pickle

    data = raw_bytes(host)
    return pickle.PickleBuffer(data) if protocol >= _PROTOCOL_WITH_BUFFERS else data.tobytes()


def _reduce_array(x: NDArray, protocol: int, /) -> tuple[Any, ...]:
    host = np.asarray(x)
    is_fortran = host.flags.f_contiguous and not host.flags.c_contiguous
    data = _payload(host.T if is_fortran else host, protocol)
    layout = x.dtype.name, x.shape, is_fortran, _core._is_scalar(x)
    return _restore_array, (_VERSION, data, *layout, x.requires_grad, x.device, x.name)


def _restore_array(version: int, *fields: Any) -> NDArray:
    check_version("a pickled NDArray", version, _VERSION)
    data, dtype, shape, is_fortran, is_scalar, requires_grad, device, name = fields
    host = from_raw_bytes(data, np.dtype(dtype), shape[::-1] if is_fortran else shape)
    x = _core.array(host.T if is_fortran else host, dtype, device=destination or device)
    if is_scalar:
        x = _core._as_result(x, x, True)
    x.name, x.requires_grad = name, requires_grad
    return x


def _reduce_buffer(buffer: DataBuffer, protocol: int, /) -> tuple[Any, ...]:
    data = _payload(np.asarray(buffer), protocol)
    fields = data, buffer.dtype.name, len(buffer), buffer.device, buffer.name
    return _restore_buffer, (_VERSION, *fields)


def _restore_buffer(version: int, *fields: Any) -> DataBuffer:
    check_version("a pickled DataBuffer", version, _VERSION)
    data, dtype, length, device, name = fields
    host = from_raw_bytes(data, np.dtype(dtype), (length,))
    buffer = DataBuffer.from_data(host, dtype, device=device)
    buffer.name = name
    return buffer


def _copy_buffer(buffer: DataBuffer, /) -> DataBuffer:
    copy = DataBuffer.from_data(buffer, device=buffer.device)
    copy.name = buffer.name
    return copy


def _reduce_device(device: Device, protocol: int, /) -> tuple[Any, ...]:
    return _restore_device, (_VERSION, device.name)


def _restore_device(version: int, *fields: Any) -> Device:
    check_version("a pickled Device", version, _VERSION)
    return available_device(*fields)


_core._add_member(NDArray, "__reduce_ex__", _reduce_array)
_core._add_member(DataBuffer, "__reduce_ex__", _reduce_buffer)
_core._add_member(DataBuffer, "__copy__", _copy_buffer)
_core._add_member(DataBuffer, "__deepcopy__", lambda buffer, memo, /: _copy_buffer(buffer))
_core._add_member(Device, "__reduce_ex__", _reduce_device)
