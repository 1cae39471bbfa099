"""The codecs of `ndres.compression`.

A lossless one turns bytes into bytes, on the host. A lossy one turns an array into a flat array of
codes by ordinary operations, so it runs on the array's device, and decoding fuses with its reader.
Its scale comes from the `peak`, the largest finite magnitude, so no finite value is out of range.
A complex number counts as two real ones.
"""

import io
import math
from typing import Any

import numpy as np

from ndres import _core, _streams
from ndres._core import NDArray
from ndres._dtypes import finfo
from ndres._streams import Stored
from ndres._support import DType, contiguous, is_inexact, widened

LOSSLESS: tuple[str, ...] = ("none", "gzip", "zstd")
LOSSY: tuple[str, ...] = ("float16", "bfloat16", "int8")

_GZIP_LEVEL, _ZSTD_LEVEL = 6, 3
_GZIP_FRAMING = 16 + 15  # zlib's `wbits` for the largest window in gzip's container

# The peak is scaled to just under this power of two, which leaves room to round up.
_TOP_EXPONENT = {"float16": 15, "bfloat16": 127}

# int8 spends three codes on what is not finite.
_STEPS, _INFINITE_CODE, _NAN_CODE = 126, 127, -128


def _zstandard() -> Any:
    try:
        import zstandard
    except ImportError as error:
        raise ImportError("the codec 'zstd' needs a package: pip install zstandard") from error
    return zstandard


def shrink(data: Any, codec: str, level: int | None) -> Any:
    if codec == "none":
        return data
    if codec == "zstd":
        level = _ZSTD_LEVEL if level is None else level
        return _zstandard().ZstdCompressor(level, write_checksum=True).compress(data)
    import zlib

    if level is not None and level not in range(10):
        raise ValueError(f"gzip's levels are 0 to 9, not {level!r}")
    return zlib.compress(data, _GZIP_LEVEL if level is None else level, _GZIP_FRAMING)


def expand(data: Any, codec: str, stored: Stored) -> Any:
    """A NumPy array that nothing else refers to."""
    import gzip
    import zlib

    little_endian = stored._replace(dtype=stored.dtype.newbyteorder("<"))
    if codec == "none":
        return little_endian.view_of(data.copy())
    errors: tuple[type[Exception], ...] = ValueError, EOFError, gzip.BadGzipFile, zlib.error
    if codec == "zstd":
        errors += (_zstandard().ZstdError,)
        stream = _zstandard().ZstdDecompressor().stream_reader(data)
    else:
        stream = gzip.GzipFile(fileobj=io.BytesIO(data))
    try:
        with stream:
            host = _streams.read_growing(stream, little_endian)
            if stream.read(1):
                raise ValueError(f"it has more data than shape {stored.shape} of {stored.dtype}")
    except errors as error:
        raise ValueError(f"cannot decompress the {codec} stream: {error}") from None
    return host


def check_payload(data: memoryview, codec: str, stored: Stored) -> None:
    """Compare the size that a header declares with the payload's, as far as that is cheap."""
    if codec in LOSSY and not is_inexact(stored.dtype):
        raise ValueError(f"the codec {codec!r} does not give {stored.dtype}")
    if codec in LOSSY:
        parts = stored.nbytes // _real_dtype(stored.dtype).itemsize
        agrees = len(data) == parts * np.dtype(codec).itemsize
    elif codec == "gzip":  # which ends with its size, modulo 2^32
        agrees = int.from_bytes(data[-4:], "little") == stored.nbytes % 2**32
    else:
        agrees = codec == "zstd" or len(data) == stored.nbytes
    if not agrees:
        raise ValueError(
            f"the {len(data):,} bytes of {codec} do not hold shape {stored.shape} of {stored.dtype}"
        )


def _real_dtype(dtype: DType) -> DType:
    real: DType = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    return real


def _working_dtype(dtype: DType) -> DType:
    return _core.float64 if _real_dtype(dtype) == _core.float64 else _core.float32


def _exponent(codec: str, peak: float, dtype: DType) -> int:
    """The power of two by which codes are multiplied to give the values."""
    if _real_dtype(dtype).name == codec:
        return 0
    least = 2 * int(np.finfo(_working_dtype(dtype)).minexp)
    return max(math.frexp(peak)[1] - _TOP_EXPONENT[codec], least)


def _times_power_of_two(x: NDArray, exponent: int) -> NDArray:
    """In two steps, since the power itself may be out of range."""
    half = exponent // 2
    return x * math.ldexp(1, half) * math.ldexp(1, exponent - half)


def narrow(x: NDArray, codec: str) -> tuple[NDArray, float]:
    """The codes, and the peak."""
    if not is_inexact(x.dtype):
        raise TypeError(f"the lossy codec {codec!r} takes floats, not {x.dtype}: use 'gzip'")
    parts = contiguous(x).reshape(x.size).view(_real_dtype(x.dtype))
    peak = _peak(widened(parts))
    if codec == "int8":
        codes = _quantize(widened(parts), peak)
    else:
        exponent = _exponent(codec, peak, x.dtype)
        codes = _times_power_of_two(widened(parts), -exponent).astype(codec)
    _core.sync(codes)  # pending work would keep the original alive
    return codes, peak


def _peak(x: NDArray) -> float:
    return float(_core.where(_core.isfinite(x), abs(x), 0).max()) if x.size else 0.0


def _quantize(x: NDArray, peak: float) -> NDArray:
    steps = _core.rint(x / (peak or 1.0) * _STEPS).clip(-_INFINITE_CODE, _INFINITE_CODE)
    return _core.where(_core.isnan(x), _NAN_CODE, steps).astype(_core.int8)


def widen(codes: NDArray, codec: str, peak: float, dtype: DType) -> NDArray:
    """The flat array that the codes stand for."""
    real = _real_dtype(dtype)
    wide = codes.astype(_working_dtype(dtype))
    if codec == "int8":
        special = _core.where(wide == _NAN_CODE, math.nan, wide * math.inf)
        values = _core.where(abs(wide) <= _STEPS, wide / _STEPS * peak, special)
    else:
        values = _times_power_of_two(wide, _exponent(codec, peak, dtype))
        largest = finfo(real).max
        if peak > largest / 2:  # rounding up must not make a finite value infinite
            values = _core.where(_core.isinf(wide), wide, values.clip(-largest, largest))
    return values.astype(real, copy=False).view(dtype)
