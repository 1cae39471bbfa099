"""`save` and `load`: which format a file has, and which kind of object it holds.

A file is read by its content, and written by its name.
"""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ndres import _npy, _safetensors, _streams
from ndres._archives import Archive, as_archive, read_archive
from ndres._core import ClosedError, Device, NDArray
from ndres._resources import NDList
from ndres._streams import Stream
from ndres._support import method
from ndres._writing import replacing

__all__ = ["Archive", "load", "save", "savez", "savez_compressed"]

File: TypeAlias = Any  # a path, or a binary file object

_FORMATS = ("npy", "npz", "safetensors")
_MMAP_MODES = {
    "r": "r",
    "r+": "r+",
    "c": "c",
    "readonly": "r",
    "readwrite": "r+",
    "copyonwrite": "c",
}


def _path_of(file: File, verb: str) -> str | None:
    """None for a file object."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{_name_of(file)} is open for text: open it with '{verb[0]}b'")
    if hasattr(file, verb) and not isinstance(file, os.PathLike):
        return None
    if isinstance(file, str | bytes | os.PathLike):
        return os.fsdecode(file)
    raise TypeError(
        f"`file` comes first, and is a path or a binary file, not {type(file).__name__}"
    )


def _name_of(stream: Stream) -> str:
    name = getattr(stream, "name", None)
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else "the file object"


# Saving


def _fixed_width(strings: Any) -> Any:
    """NumPy's files hold strings of any other kind only as pickles."""
    texts = strings.ravel().tolist()
    if not all(isinstance(text, str) and not text.endswith("\0") for text in texts):
        raise ValueError("NumPy's files cannot hold a string that is missing or ends with NUL")
    return np.array(texts, str).reshape(strings.shape)


def _to_host(value: Any, what: str = "this") -> Any:
    if type(value) is NDArray:
        return np.asarray(value)
    if hasattr(value, "sparse_format"):
        raise TypeError(
            f"cannot save {what} sparse array, since these formats are dense: pickle it, or give "
            "its to_scipy() to scipy.sparse.save_npz"
        )
    host = np.asanyarray(value)
    if hasattr(host, "mask"):
        raise TypeError("a masked array cannot be saved: the mask would be lost")
    if host.dtype.kind == "T":
        return _fixed_width(host)
    if host.dtype.hasobject:
        raise TypeError(
            f"cannot save {what} {type(value).__name__}: ndres saves arrays, never pickled objects"
        )
    return np.asarray(host)


def _hosts(arrays: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """One at a time, so that the host need not hold all that a device does."""
    for key, value in arrays.items():
        if not isinstance(key, str):
            raise TypeError(f"the keys of saved arrays are strings, not {type(key).__name__}")
        yield key, _to_host(value, f"{key!r}, a")


@contextlib.contextmanager
def _flushed(stream: Stream) -> Iterator[Stream]:
    """As after `np.save`, the file can be read by its name while it is still open."""
    yield stream
    if hasattr(stream, "flush"):
        stream.flush()


def _format_named(name: str) -> str | None:
    return next((form for form in _FORMATS if name.lower().endswith(f".{form}")), None)


def save(
    file: File,
    arr: Any,
    allow_pickle: bool = False,
    *,
    format: str | None = None,
    compress: bool = False,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Save an array, an NDList or a dict of arrays as .npy, .npz or .safetensors.

    The format is `format`, or else the file's suffix in any letter case, or else .npy for an array
    and .npz for several; that suffix is then added to a path. A path is replaced atomically.
    `compress` is for .npz and `metadata` for .safetensors. Nothing is ever pickled.
    """
    path = _path_of(file, "write")
    is_several = isinstance(arr, Mapping | NDList)
    form = format or _format_named(_name_of(file) if path is None else path)
    if form is None:
        form = "npz" if is_several or compress else "npy"
        path = None if path is None else f"{path}.{form}"
    if form not in _FORMATS:
        raise ValueError(f"the format must be one of {_FORMATS}, not {form!r}")
    if (compress and form != "npz") or (metadata and form != "safetensors"):
        raise ValueError(f"`compress` is for .npz and `metadata` for .safetensors, not for .{form}")
    if form == "npy" and is_several:
        raise TypeError(".npy holds one array: save several as .npz or .safetensors")

    with _flushed(file) if path is None else replacing(path) as stream:
        if form == "npy":
            _npy.write_npy(stream, _to_host(arr))
            return
        arrays, note = as_archive(arr, form)
        if form == "npz":
            _npy.write_npz(stream, _hosts(arrays), note, compress)
        else:
            entries = dict(metadata or {})
            _safetensors.write_safetensors(stream, path is not None, _hosts(arrays), note, entries)


def _savez(file: File, unnamed: tuple[Any, ...], named: dict[str, Any], compress: bool) -> None:
    for position, value in enumerate(unnamed):
        if f"arr_{position}" in named:
            raise ValueError(f"the keyword arr_{position} is also the name of an unnamed array")
        named[f"arr_{position}"] = value
    path = _path_of(file, "write")
    if path is not None and _format_named(path) != "npz":
        file = f"{path}.npz"
    save(file, named, format="npz", compress=compress)


def savez(file: File, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """Save arrays as .npz, under their keywords or as `arr_0`, `arr_1` and so on."""
    _savez(file, args, kwds, compress=False)


def savez_compressed(file: File, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """`savez`, with each array deflated."""
    _savez(file, args, kwds, compress=True)


# Loading


@contextlib.contextmanager
def _spooled(stream: Stream) -> Iterator[Stream]:
    """The rest of a stream, as a temporary file."""
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def _read(
    stream: Stream, mode: str | None, keys: Iterable[str] | None, device: Device, header_limit: int
) -> Any:
    start = stream.tell()
    magic = stream.read(_safetensors.LENGTH_BYTES + 1)
    stream.seek(start)
    if not magic:
        raise EOFError
    if magic.startswith(_npy.NPY_MAGIC):
        if keys is not None:
            raise ValueError("`keys` is for archives, and this is one array")
        return _npy.read_npy(stream, mode, device, header_limit)
    if magic.startswith(_npy.ZIP_MAGICS):
        return read_archive(_npy.NpzReader(stream, mode, header_limit), keys, device)
    if magic[_safetensors.LENGTH_BYTES :] != b"{":
        raise ValueError(
            f"it starts with {magic!r}, so it is truncated or is no .npy, .npz or .safetensors "
            "file (ndres loads no pickles)"
        )
    if start == 0 and _streams.is_regular_file(stream):
        return read_archive(_safetensors.SafetensorsReader(stream, mode), keys, device)
    if mode:
        raise ValueError("mmap_mode needs a file on disk")
    with _spooled(stream) as copy:
        return _read(copy, None, keys, device, header_limit)


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    device: Device | str | None = None,
    keys: Iterable[str] | None = None,
    max_header_size: int = 10_000,
) -> Any:
    """The array, NDList or `Archive` in a .npy, .npz or .safetensors file, on a device.

    `mmap_mode` maps the file: "r" to read, "c" to keep writes in memory, "r+" to write through.
    `keys` reads only those arrays of an archive. Pickled objects are never loaded, so NumPy's three
    arguments about them have no effect.
    """
    if mmap_mode is not None and mmap_mode not in _MMAP_MODES:
        raise ValueError(f"mmap_mode must be None, 'r', 'r+' or 'c', not {mmap_mode!r}")
    mode = _MMAP_MODES[mmap_mode] if mmap_mode else None
    target = Device(device)
    path = _path_of(file, "read")
    name = _name_of(file) if path is None else path
    try:
        with contextlib.ExitStack() as stack:
            if path is not None:
                file = stack.enter_context(open(path, "r+b" if mode == "r+" else "rb"))
            if not (hasattr(file, "seekable") and file.seekable()):
                if mode:
                    raise ValueError("mmap_mode needs a file on disk")
                file = stack.enter_context(_spooled(file))
            return _read(file, mode, keys, target, max_header_size)
    except ClosedError:
        raise
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    except EOFError as error:  # as in NumPy, this ends a loop over the arrays of one stream
        raise EOFError(f"cannot load {name}: {str(error) or 'no data is left in it'}") from None


@method
def flush(self: NDArray, /) -> None:
    """Wait until the file that it writes through to, if any, is on the disk."""
    self.buffer.flush()
