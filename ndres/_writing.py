"""Gets bytes into a file: all of them, through any kind of stream, and atomically at a path."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import Any

from ndres._streams import PIECE_BYTES, Stream, is_regular_file


def write_bytes(stream: Stream, data: Any) -> None:
    """An unbuffered stream may take only a part at a time."""
    rest = memoryview(data)
    step = len(rest) if isinstance(stream, io.BufferedWriter | io.BytesIO) else PIECE_BYTES
    while rest:
        piece = rest[:step]
        count = stream.write(piece)
        rest = rest[len(piece) if count is None else count :]


class ForwardOnly(io.RawIOBase):
    """Hides a stream's `seek`: see `can_go_back`."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def write(self, data: Any, /) -> int:
        write_bytes(self.stream, data)
        return len(data)


def can_go_back(stream: Stream) -> bool:
    """Whether it can overwrite what it wrote. `gzip.open` and mode "ab" can only `seek`."""
    import fcntl

    if not is_regular_file(stream):
        return isinstance(stream, io.BytesIO)
    return not fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_APPEND


def _status(path: str, follow_symlinks: bool) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow_symlinks)
    except FileNotFoundError:
        return None


def _take_after(draft: str, old: os.stat_result) -> None:
    """Make a draft fit to take the place of a file."""
    with open(draft, "rb", buffering=0) as written:
        os.fsync(written)  # else a power cut could leave neither file's data
    for owner in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(draft, *owner)
    if os.stat(draft).st_mode != old.st_mode:
        os.chmod(draft, stat.S_IMODE(old.st_mode))


def _create_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[Stream]:
    """Gives a new file, which takes the place of `path` if the block succeeds.

    The old file is never written to, so it stays whole after a failure or a kill, and whoever has
    it open or mapped goes on seeing its old bytes.
    """
    target, old = path, _status(path, follow_symlinks=False)
    if old and stat.S_ISLNK(old.st_mode):
        target, old = os.path.realpath(path), _status(path, follow_symlinks=True)
    if old and not stat.S_ISREG(old.st_mode):  # a pipe or a device is written to, not replaced
        with open(path, "wb") as stream:
            yield stream
        return
    if old:
        os.close(os.open(path, os.O_WRONLY))  # renaming alone would ignore a write protection
    folder, separator, _ = target.rpartition(os.sep)
    draft = f"{folder}{separator}.ndres-{os.urandom(8).hex()}.tmp"
    opener = _create_private if old else None
    try:
        with open(draft, "xb", io.DEFAULT_BUFFER_SIZE, opener=opener) as stream:
            yield stream
        if old:
            _take_after(draft, old)
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, path) from None
        raise
