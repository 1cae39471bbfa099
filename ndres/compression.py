"""Arrays in fewer bytes: lossless on the host, or lossy on their own device."""

import math
from typing import Any, NamedTuple

import numpy as np

from ndres import _codecs, _core, _streams
from ndres._core import Device, NDArray, NDResource
from ndres._fallback import _DTYPE_NAMES
from ndres._pickling import check_version, from_raw_bytes, raw_bytes
from ndres._support import Operand, as_array

__all__ = ["CODECS", "Compressed", "CompressionDescriptor", "compress", "from_bytes"]

CODECS = (*_codecs.LOSSLESS, *_codecs.LOSSY)

_MAGIC = b"NDRESZ"
_VERSION = 1
_PREFIX = "<6sHI"  # the magic, the version and the header's length
_CHECKSUM_BYTES = 4
_MOST_AXES = 32


class CompressionDescriptor(NamedTuple):
    """What a compressed array was, and what became of it."""

    codec: str
    lossy: bool
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    original_bytes: int
    compressed_bytes: int
    element_count: int
    element_size: int


class Compressed(NDResource):
    """A compressed array, made by `compress` or `from_bytes`."""

    __slots__ = ("_codec", "_device", "_payload", "_peak", "_stored")

    def __init__(
        self, codec: str, stored: _streams.Stored, payload: NDArray, peak: float, device: Device
    ) -> None:
        self._codec = codec
        self._stored = stored
        self._payload = payload
        self._peak = peak
        self._device = device
        super().__init__(manager=payload.manager)

    def resource_arrays(self) -> list[NDArray]:
        """The one array that holds the compressed data."""
        self._check_open()
        return [self._payload]

    @property
    def device(self) -> Device:
        """Where `decompress` puts the array, unless it is told otherwise."""
        return self._device

    @property
    def descriptor(self) -> CompressionDescriptor:
        """The codec, and the array's dtype, shape and sizes."""
        self._check_open()
        dtype, shape, _ = self._stored
        sizes = self._stored.nbytes, self._payload.nbytes, math.prod(shape), dtype.itemsize
        return CompressionDescriptor(
            self._codec, self._codec in _codecs.LOSSY, dtype, shape, *sizes
        )

    def decompress(self, device: Device | str | None = None) -> NDArray:
        """A new array with the original's dtype and shape."""
        self._check_open()
        target = self._device if device is None else Device(device)
        if self._codec in _codecs.LOSSY:
            codes = self._payload.to_device(target)
            x = _codecs.widen(codes, self._codec, self._peak, self._stored.dtype)
            return x.reshape(self._stored.shape)
        host = _codecs.expand(np.asarray(self._payload), self._codec, self._stored)
        x = _core.asarray(host, self._stored.dtype, device=target)
        # Outside any block, a result belongs to the manager of its operand.
        return x.attach(self.manager) if x.manager.parent is None else x

    def to_bytes(self) -> bytes:
        """All of it, in a versioned format that `from_bytes` reads on any machine."""
        import json
        import struct
        import zlib

        self._check_open()
        payload = raw_bytes(np.asarray(self._payload))
        fields = {
            "codec": self._codec,
            "dtype": self._stored.dtype.name,
            "shape": self._stored.shape,
            "peak": self._peak,
            "payload_bytes": payload.size,
        }
        text = json.dumps(fields).encode()
        header = struct.pack(_PREFIX, _MAGIC, _VERSION, len(text)) + text
        checksum = zlib.crc32(payload, zlib.crc32(header))
        return b"".join([header, payload, checksum.to_bytes(_CHECKSUM_BYTES, "little")])

    @staticmethod
    def from_bytes(data: Any, device: Device | str | None = None) -> "Compressed":
        """The compressed array that `to_bytes` gave these bytes for, on a device."""
        return from_bytes(data, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.to_bytes(), self._device, self.name)

    def __repr__(self) -> str:
        if self.closed or not hasattr(self, "_payload"):
            return super().__repr__()
        dtype, shape, _ = self._stored
        sizes = f"{self._stored.nbytes:,} to {self._payload.nbytes:,} bytes"
        return f"<Compressed {shape} {dtype} by {self._codec}, {sizes}>"


def _restore(data: bytes, device: Device, name: str | None) -> Compressed:
    compressed = from_bytes(data, device)
    compressed.name = name
    return compressed


def compress(x: Operand, codec: str = "gzip", *, level: int | None = None) -> Compressed:
    """Compress an array by "none", "gzip" or "zstd", or lossily to "float16", "bfloat16" or "int8".

    `level` is that of gzip or zstd. The lossy codecs take floats and complex numbers, and keep NaN
    and the infinities. With p the largest finite magnitude, their errors are at most
    max(2^-11 |x|, 2^-38 p), max(2^-8 |x|, 2^-259 p) and (1/252 + 2 eps) p, plus the dtype's
    smallest number.
    """
    if codec not in CODECS:
        raise ValueError(f"the codec must be one of {CODECS}, not {codec!r}")
    if level is not None and codec not in ("gzip", "zstd"):
        raise ValueError(f"the codec {codec!r} has no level")
    array = as_array(x)
    if type(array) is not NDArray:
        raise TypeError(f"only arrays of numbers can be compressed, not {type(array).__name__}")
    if codec in _codecs.LOSSY:
        payload, peak = _codecs.narrow(array, codec)
    else:
        data = _codecs.shrink(raw_bytes(np.asarray(array)), codec, level)
        payload, peak = _core.array(np.frombuffer(data, np.uint8), device="cpu"), 0.0
        if payload.manager.parent is None:
            payload.attach(array.manager)
    return Compressed(codec, _streams.Stored(array.dtype, array.shape), payload, peak, array.device)


def _split(data: memoryview) -> tuple[dict[str, Any], memoryview]:
    """The header's fields and the payload, once the lengths and the checksum agree."""
    import json
    import struct
    import zlib

    start = struct.calcsize(_PREFIX)
    if not _MAGIC.startswith(bytes(data[: len(_MAGIC)])):
        raise ValueError("they were not made by Compressed.to_bytes")
    if len(data) < start:
        raise ValueError("they are truncated inside the header")
    _, version, length = struct.unpack_from(_PREFIX, data)
    check_version("their header", version, _VERSION)
    if len(data) < start + length + _CHECKSUM_BYTES:
        raise ValueError("they are truncated inside the header")
    try:
        fields = json.loads(bytes(data[start : start + length]))
        declared = fields["payload_bytes"] + 0
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError("the header is damaged") from None
    payload = data[start + length : -_CHECKSUM_BYTES]
    if len(payload) != declared:
        cause = "are truncated" if len(payload) < declared else "go on too long"
        raise ValueError(f"they {cause}: {declared:,} bytes are declared, {len(payload):,} there")
    if zlib.crc32(data[:-_CHECKSUM_BYTES]) != int.from_bytes(data[-_CHECKSUM_BYTES:], "little"):
        raise ValueError("they are damaged: the checksum is wrong")
    return fields, payload


def _check_fields(fields: dict[str, Any]) -> tuple[str, _streams.Stored, float]:
    codec, dtype, shape, peak = map(fields.get, ("codec", "dtype", "shape", "peak"))
    if codec not in CODECS:
        raise ValueError(f"the codec {codec!r} is unknown")
    if not isinstance(dtype, str) or dtype not in _DTYPE_NAMES:
        raise ValueError(f"the dtype {dtype!r} is unknown")
    if not isinstance(shape, list) or len(shape) > _MOST_AXES:
        raise ValueError(f"the shape {shape!r} is invalid")
    if not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"the shape {shape!r} is invalid")
    if type(peak) is not float or not 0 <= peak < math.inf:
        raise ValueError(f"the peak {peak!r} is invalid")
    return str(codec), _streams.Stored(np.dtype(dtype), tuple(shape)), peak


def from_bytes(data: Any, device: Device | str | None = None) -> Compressed:
    """The compressed array that `to_bytes` gave these bytes for, on a device."""
    target = Device(device)
    try:
        fields, data = _split(memoryview(data).cast("B"))
        codec, stored, peak = _check_fields(fields)
        _codecs.check_payload(data, codec, stored)
    except ValueError as error:
        raise ValueError(f"cannot read the compressed bytes: {error}") from None
    dtype = np.dtype(codec if codec in _codecs.LOSSY else np.uint8)
    home = target if codec in _codecs.LOSSY else "cpu"
    payload = _core.array(from_raw_bytes(data, dtype, (-1,)), dtype, device=home)
    return Compressed(codec, stored, payload, peak, target)
