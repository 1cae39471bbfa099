"""What an .npz or .safetensors file holds: arrays by key.

One that was saved from a list or a single array has a note that says so, in a place that other
readers ignore.
"""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Self, TypeAlias

from ndres._core import ClosedError, Device, NDArray
from ndres._npy import NpzReader
from ndres._pickling import check_version
from ndres._resources import NDList
from ndres._safetensors import SafetensorsReader

_Reader: TypeAlias = NpzReader | SafetensorsReader

_NOTE_VERSION = 1
_NOTE_START = '{"ndres": '


class Archive(dict[str, Any]):
    """The arrays of an .npz or .safetensors file: a dict that also serves as NumPy's `NpzFile`.

    `metadata` is the text that a .safetensors file has beside its arrays.
    """

    __module__ = "ndres"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.metadata: dict[str, str] = {}

    def __missing__(self, key: str) -> Any:
        if isinstance(key, str) and key.endswith(".npy") and key[:-4] in self:
            return self[key[:-4]]
        raise KeyError(key)

    @property
    def files(self) -> list[str]:
        """The keys."""
        return list(self)

    @property
    def f(self) -> SimpleNamespace:
        """The arrays as attributes."""
        return SimpleNamespace(**self)

    def close(self) -> None:
        """Does nothing: the file is closed already, and the arrays stay valid."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _keys_for(arrays: NDList) -> list[str]:
    """The arrays' names, if those tell them apart, and else their positions."""
    keys = [x.name or f"arr_{position}" for position, x in enumerate(arrays)]
    if len(set(keys)) == len(keys):
        return keys
    return [f"arr_{position}" for position in range(len(keys))]


def as_archive(value: Any, form: str) -> tuple[Mapping[str, Any], str]:
    """The arrays by key, and the note that leads back to `value`."""
    import json

    if isinstance(value, Mapping):
        return value, ""
    note: dict[str, Any] = {"ndres": _NOTE_VERSION, "kind": "array"}
    if not isinstance(value, NDList):
        return {"arr_0": value}, json.dumps(note)
    keys = _keys_for(value)
    note["kind"] = "list"
    # Only what the file does not say itself, since a zip archive's comment is short.
    note["names"] = {
        key: x.name
        for position, (key, x) in enumerate(zip(keys, value, strict=True))
        if x.name != _implied_name(key, position)
    }
    if form == "safetensors":  # which sorts its tensors
        note["order"] = keys
    return dict(zip(keys, value, strict=True)), json.dumps(note)


def _implied_name(key: str, position: int) -> str | None:
    return None if key == f"arr_{position}" else key


def _read_members(reader: _Reader, keys: Iterable[str], device: Device) -> Archive:
    archive = Archive()
    archive.metadata = reader.metadata
    for key in keys:
        if key not in reader.members:
            raise KeyError(f"{key!r} is not among the file's arrays, {list(reader.members)}")
        try:
            archive[key] = x = reader.read(key, device)
        except ValueError as error:
            if isinstance(error, ClosedError):
                raise
            advice = "; `keys` can leave it out" if len(reader.members) > 1 else ""
            raise ValueError(f"in {key!r}, {error}{advice}") from None
        if isinstance(x, NDArray):
            x.name = key
    return archive


def read_archive(reader: _Reader, keys: Iterable[str] | None, device: Device) -> Any:
    if keys is not None:
        return _read_members(reader, [keys] if isinstance(keys, str) else keys, device)
    if not reader.note.startswith(_NOTE_START):
        return _read_members(reader, reader.members, device)
    import json

    note = json.loads(reader.note)
    check_version("its note", note["ndres"], _NOTE_VERSION)
    archive = _read_members(reader, reader.members, device)
    # Another program may have changed the arrays and kept the note.
    if note.get("kind") == "array" and archive.files == ["arr_0"]:
        if isinstance(archive["arr_0"], NDArray):
            archive["arr_0"].name = None
        return archive["arr_0"]
    order, names = note.get("order", archive.files), note.get("names")
    if not (
        isinstance(order, list)
        and isinstance(names, dict)
        and sorted(order, key=str) == sorted(archive)
        and all(isinstance(name, str | None) for name in names.values())
        and all(isinstance(x, NDArray) for x in archive.values())
    ):
        return archive
    for position, key in enumerate(order):
        archive[key].name = names.get(key, _implied_name(key, position))
    return NDList(archive[key] for key in order)
