"""Reads or maps an array's bytes from a file onto a device, whatever the file's format.

A size that a file declares is never trusted. It is compared with the bytes that are there before
anything is allocated; where those cannot be counted, as in a compressed stream, memory grows with
the data that really arrives.
"""

import io
import math
import os
import stat
import sys
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import DataBuffer, Device, NDArray
from ndres._fallback import _DTYPE_NAMES

Stream = Any  # a binary file object

PIECE_BYTES = 1 << 18  # small enough to stay in cache, for streams that pass through a `bytes`
GROWTH = 4

_DTYPES = frozenset(map(np.dtype, _DTYPE_NAMES))
_READS_IN_PLACE = io.BufferedReader, io.BufferedRandom, io.FileIO, io.BytesIO


class Stored(NamedTuple):
    """An array as a file declares it."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_fortran: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view_of(self, data: Any) -> Any:
        return np.ndarray(self.shape, self.dtype, data, order="F" if self.is_fortran else "C")

    def check_fits(self, available: int) -> None:
        if available < self.nbytes:
            raise ValueError(
                f"it is truncated: shape {self.shape} of {self.dtype} needs {self.nbytes:,} bytes, "
                f"and only {available:,} are there"
            )


def is_regular_file(stream: Stream) -> bool:
    """Whether its descriptor has the same bytes, which that of a `gzip.open` has not."""
    raw = getattr(stream, "raw", stream)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def descriptor_path(stream: Stream) -> str:
    """A path to the open file. The one that it was opened by may lead to another by now."""
    return f"/dev/fd/{stream.fileno()}"


def bytes_left(stream: Stream) -> int | None:
    """None if only reading them would tell."""
    if not (is_regular_file(stream) or isinstance(stream, io.BytesIO)):
        return None
    position = stream.tell()
    end: int = stream.seek(0, os.SEEK_END)
    stream.seek(position)
    return int(end - position)


def _fill(stream: Stream, data: Any) -> int:
    """Returns the bytes read, which are fewer than `data` holds only at the stream's end."""
    is_direct = isinstance(stream, _READS_IN_PLACE)
    filled = 0
    with memoryview(data) as target:
        while filled < len(target):
            if is_direct:
                count = stream.readinto(target[filled:])
            else:
                piece = stream.read(min(PIECE_BYTES, len(target) - filled))
                count = len(piece)
                target[filled : filled + count] = piece
            if not count:
                break
            filled += count
    return filled


def read_growing(stream: Stream, stored: Stored) -> Any:
    """A NumPy array that nothing else refers to, from a stream of unknown length."""
    data = np.empty(min(stored.nbytes, PIECE_BYTES), np.uint8)
    filled = _fill(stream, data)
    while filled == data.size < stored.nbytes:
        data.resize(min(stored.nbytes, GROWTH * filled), refcheck=False)
        filled += _fill(stream, data[filled:])
    stored.check_fits(filled)
    return stored.view_of(data)


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.newbyteorder("=") in _DTYPES


def place(host: Any, device: Device) -> Any:
    """A NumPy array on a device. One that ndres has no dtype for, such as dates, stays NumPy's."""
    if host.dtype.kind == "U":
        points = host.reshape(-1, order="A").view(f"{host.dtype.byteorder}u4")
        if points.max(initial=0) > sys.maxunicode:
            raise ValueError("it is damaged: its text is not Unicode")
        return _core.asarray(host)
    if not _is_numeric(host.dtype):
        return host
    return _core.asarray(host, host.dtype.newbyteorder("="), device=device)


def read_array(stream: Stream, stored: Stored, available: int | None, device: Device) -> Any:
    """The array whose bytes come next. The stream has `available` bytes left, if that is known."""
    if available is None:
        return place(read_growing(stream, stored), device)
    stored.check_fits(available)
    if device.name != "cpu" or stored.dtype not in _DTYPES:
        data = np.empty(stored.nbytes, np.uint8)
        stored.check_fits(_fill(stream, data))
        return place(stored.view_of(data), device)
    # Straight into the pool, whose blocks are counted, limited, and seldom need a page fault.
    x = _core.empty(stored.shape, stored.dtype, "F" if stored.is_fortran else "C", device=device)
    stored.check_fits(_fill(stream, x.__array__().ravel("K").view(np.uint8)))
    return x


class MappedFile:
    """One mapping of a whole file, which all its arrays share. `mode` is "r", "r+" or "c"."""

    def __init__(self, stream: Stream, mode: str) -> None:
        import mmap

        if not is_regular_file(stream):
            raise ValueError("mmap_mode needs a file on disk")
        self.mode = mode
        if mode == "c":
            private = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            self.bytes = np.frombuffer(private, np.uint8)
            return
        # A buffer has the address of every other on the file, so that overlap is seen.
        whole = DataBuffer.from_file(descriptor_path(stream), np.uint8, readonly=mode == "r")
        self.bytes = np.asarray(whole)
        if mode == "r":
            # Only `flush` needs to find the buffer again. Otherwise each array is better off with
            # storage of its own, since a gradient collector saves and tracks storage whole.
            self.bytes = np.lib.stride_tricks.as_strided(self.bytes, writeable=False)

    def array(self, offset: int, stored: Stored, device: Device) -> Any:
        """On the file's own memory where the device and the layout allow, and a copy otherwise."""
        data = self.bytes[offset : offset + stored.nbytes]
        stored.check_fits(data.size)
        host = stored.view_of(data)
        if self.mode == "r+" and not _is_numeric(stored.dtype):
            return host
        if self.mode == "r+":
            try:
                return _core.asarray(host, device=device, copy=False)
            except ValueError as error:
                reason = str(error).rpartition(": ")[2]
                raise ValueError(
                    f"mmap_mode 'r+' cannot write through to the file from {device}: {reason}"
                ) from None
        x = place(host, device)
        if self.mode == "r" and isinstance(x, NDArray) and not x.readonly:
            return _core._restride(x, x.dtype, x.shape, x.strides, x._offset, True)
        return x
