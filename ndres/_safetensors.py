"""The .safetensors format, through the package of that name, which is an extra.

The package writes files, and validates and describes them. It accepts only tensors that follow each
other without gaps up to the file's end, so their order gives their offsets, and `_streams` can read
or map them with no copy in between.
"""

import os
import stat
from collections.abc import Iterable
from typing import Any

import numpy as np

from ndres import _streams, _writing
from ndres._core import Device
from ndres._streams import MappedFile, Stored, Stream

LENGTH_BYTES = 8  # of the header's length, with which a file starts

_NOTE_KEY = "ndres"
_RESERVED_NAME = "__metadata__"
_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64", "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip


def _package() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(".safetensors files need a package: pip install safetensors") from error
    return safetensors


class SafetensorsReader:
    """The tensors of a file on disk, which starts at offset 0."""

    def __init__(self, stream: Stream, mmap_mode: str | None) -> None:
        package = _package()
        self.stream = stream
        self.members: dict[str, tuple[int, Stored]] = {}
        offset = LENGTH_BYTES + int.from_bytes(stream.read(LENGTH_BYTES), "little")
        try:
            with package.safe_open(_streams.descriptor_path(stream), "numpy") as opened:
                self.metadata: dict[str, str] = opened.metadata() or {}
                for key in opened.offset_keys():
                    stored = _describe(key, opened.get_slice(key))
                    self.members[key] = offset, stored
                    offset += stored.nbytes
        except package.SafetensorError as error:
            raise ValueError(f"it is truncated or damaged ({error})") from None
        self.note = self.metadata.pop(_NOTE_KEY, "")
        self.mapping = MappedFile(stream, mmap_mode) if mmap_mode else None

    def read(self, key: str, device: Device) -> Any:
        offset, stored = self.members[key]
        if self.mapping:
            return self.mapping.array(offset, stored, device)
        self.stream.seek(offset)
        return _streams.read_array(self.stream, stored, stored.nbytes, device)


def _describe(key: str, tensor: Any) -> Stored:
    code = tensor.get_dtype()
    if code not in _DTYPES:
        raise ValueError(f"{key!r} has the dtype {code}, which NumPy lacks")
    return Stored(np.dtype(_DTYPES[code]), tuple(tensor.get_shape()))


def write_safetensors(
    stream: Stream,
    is_ours: bool,
    arrays: Iterable[tuple[str, Any]],
    note: str,
    metadata: dict[str, str],
) -> None:
    """A new file that `is_ours` is written by its name, which spares a copy of all the data."""
    package = _package()
    tensors = {}
    for key, host in arrays:
        if host.dtype.name not in _DTYPES.values():
            raise TypeError(f"{key!r} is {host.dtype}, which .safetensors lacks: save it as .npz")
        if key == _RESERVED_NAME:
            raise ValueError(f".safetensors reserves the name {key!r}")
        tensors[key] = np.asarray(host, order="C")  # the package ignores strides
    if _NOTE_KEY in metadata:
        raise ValueError(f"ndres reserves the metadata key {_NOTE_KEY!r}")
    entries = (metadata | {_NOTE_KEY: note} if note else metadata) or None
    if not (is_ours and _streams.is_regular_file(stream)):
        _writing.write_bytes(stream, package.numpy.save(tensors, entries))
        return
    try:
        package.numpy.save_file(tensors, stream.name, entries)
    except package.SafetensorError as error:
        import re

        number = re.search(r"\(os error (\d+)\)", str(error))
        if not number:
            raise
        raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
    # The package may have put a file of its own, which only its owner can read, in that place.
    mode = os.fstat(stream.fileno()).st_mode
    if os.stat(stream.name).st_mode != mode:
        os.chmod(stream.name, stat.S_IMODE(mode))
