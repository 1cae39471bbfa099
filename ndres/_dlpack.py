"""DLPack in both directions, by way of NumPy's capsules."""

from typing import Any

import numpy as np

from ndres import _core
from ndres._core import Device, NDArray
from ndres._support import method, on_host

__all__ = ["from_dlpack"]

_CPU, _OPENCL = 1, 4  # DLPack's device types
_UNSIGNED, _BFLOAT = 1, 4  # and its type codes


@method
def __dlpack_device__(self: NDArray, /) -> tuple[int, int]:
    """DLPack's number for the kind of device, and the device's own number."""
    return (_CPU, 0) if on_host(self) else (_OPENCL, int(self.device.name.partition(":")[2]))


@method
def __dlpack__(
    self: NDArray,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule on the array's memory. From OpenCL, `dl_device=(1, 0)` asks for a download."""
    if stream is not None:
        raise BufferError("ndres takes no stream")
    if tuple(dl_device or __dlpack_device__(self)) != (_CPU, 0):
        raise BufferError(
            f"an array on {self.device} is exported only to the host: ask for device 'cpu'"
        )
    if copy is False and not on_host(self):
        raise BufferError(f"an array on {self.device} cannot reach the host without a copy")
    # Nothing tells the reader of an unversioned capsule that it is read-only.
    protects = (max_version or (0,))[0] >= 1
    unprotected = self.readonly and not protects and copy is None
    # PyTorch aborts the process on a negative stride.
    backwards = copy is None and min(self.strides, default=0) < 0
    shares = on_host(self) and not (copy or unprotected or backwards)
    host = np.asarray(self) if shares else self.to_numpy()
    versioned = max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    if backwards and versioned and protects:
        host.flags.writeable = False  # so that a write meant for the array is not lost silently
    options: dict[str, Any] = {"max_version": max_version} if versioned else {}
    if self.dtype != _core.bfloat16:
        return host.__dlpack__(**options)
    capsule = host.view(np.uint16).__dlpack__(**options)
    _core._retype_dlpack(capsule, _UNSIGNED, _BFLOAT)
    return capsule


class _Exporter:
    """Hands NumPy another library's capsule, on the host, with bfloat16 passed off as uint16."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.on_host = tuple(source.__dlpack_device__())[0] == _CPU
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        if not self.on_host:
            options["dl_device"] = (_CPU, 0)
        capsule = self.source.__dlpack__(**options)
        self.is_bfloat16 = _core._retype_dlpack(capsule, _BFLOAT, _UNSIGNED)
        return capsule


def from_dlpack(
    x: Any, /, *, device: Device | str | None = None, copy: bool | None = None
) -> NDArray:
    """An array on the memory of another library's, on `cpu` unless a device is given."""
    try:
        if isinstance(x, NDArray):
            return _core.asarray(x, device=device or x.device, copy=copy)
        exporter = _Exporter(x)
        if copy is False and not exporter.on_host:
            raise BufferError("the array is on a device that ndres can only copy from")
        host = np.from_dlpack(exporter)
        host = host.view(_core.bfloat16) if exporter.is_bfloat16 else host
        return _core.asarray(host, device=device or "cpu", copy=copy)
    except ValueError as error:
        if copy is False and not isinstance(error, _core.ClosedError):
            raise BufferError(str(error)) from None
        raise
