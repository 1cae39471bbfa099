"""NumPy's formats: .npy, and .npz, which is a zip archive of those.

NumPy reads and writes the headers. The data goes through `_streams`, because NumPy's reader
allocates whatever size a header declares. bfloat16 is two bytes of void, which is what `np.save`
makes of it and what JAX and MLX read.
"""

import functools
import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ndres import _core, _streams, _writing
from ndres._core import Device
from ndres._streams import MappedFile, Stored, Stream

NPY_MAGIC = npy.MAGIC_PREFIX
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # a first member, and the end of an empty archive

_VOID16 = np.dtype("V2")
_USER_DEFINED = 2  # of dtype.isbuiltin
_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # of the header's length, by version
_ALIGNMENT = 64
_LOCAL_HEADER_BYTES = 30  # of a zip member, ending with the lengths of its name and extra field
_ZIP64_FIELD_BYTES = 20
_LONGEST_COMMENT = 0xFFFF
_PADDING_FIELD = b"nd"  # the id of an extra field, which readers skip


def _read_header_bytes(stream: Stream, count: int) -> bytes:
    data = b""
    while len(data) < count:
        piece = stream.read(count - len(data))
        if not piece:
            raise ValueError("it is truncated inside its header")
        data += piece
    return data


@functools.lru_cache(maxsize=256)  # parsing takes longer than reading a small file
def _parse_header(text: bytes) -> Stored:
    framed = io.BytesIO(len(text).to_bytes(4, "little") + text)
    try:
        shape, is_fortran, dtype = npy.read_array_header_2_0(framed, len(text))
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise ValueError(f"its header is damaged ({error})") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which ndres never loads")
    if min(shape, default=0) < 0 or dtype.subdtype or dtype.str[1:] in ("U0", "S0"):
        raise ValueError(f"its header is damaged (shape {shape} of {dtype})")
    return Stored(_core.bfloat16 if dtype == _VOID16 else dtype, tuple(map(int, shape)), is_fortran)


def _read_header(stream: Stream, max_header_size: int) -> Stored:
    magic = _read_header_bytes(stream, npy.MAGIC_LEN)
    version = magic[-2], magic[-1]
    if not magic.startswith(NPY_MAGIC) or version not in _LENGTH_BYTES:
        raise ValueError(f"it starts with {magic!r}, which is no known version of .npy")
    length = int.from_bytes(_read_header_bytes(stream, _LENGTH_BYTES[version]), "little")
    if length > max_header_size:
        raise ValueError(f"its header of {length:,} bytes is over max_header_size")
    text = _read_header_bytes(stream, length)
    if version == (3, 0):  # which is 2.0 in UTF-8, and has no public reader
        text = text.decode().encode("ascii", "backslashreplace")
    return _parse_header(text)


def read_npy(stream: Stream, mmap_mode: str | None, device: Device, max_header_size: int) -> Any:
    """Leaves the stream after the array, where another may follow."""
    stored = _read_header(stream, max_header_size)
    if not mmap_mode:
        return _streams.read_array(stream, stored, _streams.bytes_left(stream), device)
    x = MappedFile(stream, mmap_mode).array(stream.tell(), stored, device)
    stream.seek(stored.nbytes, os.SEEK_CUR)
    return x


@functools.lru_cache(maxsize=256)
def _format_header(stored: Stored) -> bytes:
    header = io.BytesIO()
    descr = npy.dtype_to_descr(stored.dtype)
    fields = {"descr": descr, "fortran_order": stored.is_fortran, "shape": stored.shape}
    npy.write_array_header_1_0(header, fields)
    return header.getvalue()


def write_npy(stream: Stream, host: Any) -> None:
    if host.dtype.isbuiltin == _USER_DEFINED and host.dtype != _core.bfloat16:
        raise TypeError(f"NumPy's files cannot name the dtype {host.dtype}: try .safetensors")
    if host.dtype.names:  # records may need a later version of the header, which NumPy chooses
        npy.write_array(stream, host, allow_pickle=False)
        return
    is_fortran = host.flags.fnc
    _writing.write_bytes(stream, _format_header(Stored(host.dtype, host.shape, is_fortran)))
    # Not `tofile`, which loses the error number of a full disk, and needs a stream that can seek.
    dense = np.ascontiguousarray(host.T if is_fortran else host)
    _writing.write_bytes(stream, dense.reshape(-1).view(np.uint8))


class NpzReader:
    """The members of an archive. The stream stays open."""

    def __init__(self, stream: Stream, mmap_mode: str | None, max_header_size: int) -> None:
        import zipfile

        if mmap_mode == "r+":
            raise ValueError("mmap_mode 'r+' cannot write through to .npz, which has checksums")
        self.max_header_size = max_header_size
        self.size = stream.seek(0, os.SEEK_END)
        try:
            self.archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise ValueError(f"it is truncated or damaged ({error})") from None
        members = [member for member in self.archive.infolist() if not member.is_dir()]
        self.members = {member.filename.removesuffix(".npy"): member for member in members}
        self.metadata: dict[str, str] = {}
        self.note = self.archive.comment.decode("latin-1")
        # NumPy's members can be written to in every mode, which leaves the archive as it is.
        can_map = mmap_mode and _streams.is_regular_file(stream)
        self.mapping = MappedFile(stream, "c") if can_map else None

    def _data_offset(self, member: Any) -> int:
        assert self.mapping
        end = member.header_offset + _LOCAL_HEADER_BYTES
        return int(end + sum(map(int, self.mapping.bytes[end - 4 : end].view("<u2"))))

    def read(self, key: str, device: Device) -> Any:
        import zipfile

        member = self.members[key]
        if not 0 <= member.header_offset <= self.size - member.compress_size:
            raise ValueError("the archive's directory places it outside the file")
        try:
            with self.archive.open(member) as stream:
                magic = stream.read(len(NPY_MAGIC))
                stream.seek(0)
                if magic != NPY_MAGIC:
                    return self._read_other(member, stream)
                is_plain = member.compress_type == zipfile.ZIP_STORED
                return self._read_array(member, stream, is_plain, device)
        except (ValueError, MemoryError, _core.DeviceError):
            raise
        except Exception as error:  # each of zipfile's decompressors has errors of its own
            if getattr(error, "errno", None):
                raise
            raise ValueError(f"it is truncated or damaged ({error!r})") from None

    def _read_other(self, member: Any, stream: Stream) -> bytes:
        """NumPy gives a member that is no array as bytes."""
        if member.filename.endswith(".npy"):
            raise ValueError("it is not in the .npy format")
        return b"".join(iter(lambda: stream.read(_streams.PIECE_BYTES), b""))

    def _read_array(self, member: Any, stream: Stream, is_plain: bool, device: Device) -> Any:
        stored = _read_header(stream, self.max_header_size)
        start = stream.tell()
        stored.check_fits(member.file_size - start)
        if is_plain:
            stored.check_fits(member.compress_size - start)
        if is_plain and self.mapping:
            return self.mapping.array(self._data_offset(member) + start, stored, device)
        # Deflate expands by up to a thousand, so only the data can confirm a size far beyond it.
        is_credible = stored.nbytes <= _streams.GROWTH * member.compress_size
        x = _streams.read_array(stream, stored, stored.nbytes if is_credible else None, device)
        if stream.read(1):  # and only at its end is a member's checksum compared
            raise ValueError(f"it has more data than shape {stored.shape} of {stored.dtype}")
        return x


def write_npz(stream: Stream, arrays: Iterable[tuple[str, Any]], note: str, compress: bool) -> None:
    """Each member's data is aligned in the file, so that it can be mapped."""
    import zipfile

    if len(note) > _LONGEST_COMMENT:
        raise ValueError("an .npz file cannot note so many repeated names: make them distinct")
    if not _writing.can_go_back(stream):
        stream = _writing.ForwardOnly(stream)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = note.encode("ascii")
        for key, host in arrays:
            member = zipfile.ZipInfo(f"{key}.npy")
            if member.filename != f"{key}.npy":
                raise ValueError(f"{key!r} cannot be a name in a zip archive")
            member.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            header_bytes = _LOCAL_HEADER_BYTES + len(member.filename.encode()) + _ZIP64_FIELD_BYTES
            gap = -(archive.start_dir + header_bytes + 4) % _ALIGNMENT
            if not compress:
                member.extra = _PADDING_FIELD + gap.to_bytes(2, "little") + bytes(gap)
            with archive.open(member, "w", force_zip64=True) as target:
                write_npy(target, host)
