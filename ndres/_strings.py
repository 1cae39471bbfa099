"""Arrays of strings: immutable, on the host, and kept as UTF-8 in one vector of bytes.

The vector has the layout of DataBuffer.from_strings, with the strings in C order. To pick or
rearrange strings is to do the same with NumPy's views of their offsets, and to copy what those then
span. No export outlives a call, so closing the array frees its memory.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import numpy as np

from ndres import _core, _fallback, _pickling
from ndres._core import DataBuffer, Device, NDArray, NDManager, NDResource

_VERSION = 1
_OFFSET = np.dtype(np.int64)
_DTYPE = np.dtypes.StringDType()
_PREFIX = "StringArray("

_Pick = Callable[[Any], Any]


class _UnsupportedError(TypeError, AttributeError):
    """For a member that only arrays of numbers have. hasattr() takes it for a no."""


class StringArray(NDResource):
    """An immutable array of strings on `cpu`, which array() and asarray() make of text.

    It counts as an NDArray for isinstance(), but has no arithmetic. An element is a str.
    """

    __module__ = "ndres"
    __slots__ = ("_bytes", "_shape")
    __hash__ = None  # type: ignore[assignment]

    _bytes: NDArray
    _shape: tuple[int, ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError('a StringArray is made by nd.array(["a", "b"])')

    @property  # type: ignore[misc]
    def __class__(self) -> type[NDArray]:  # type: ignore[override]
        # NDArray is final, since C takes any instance to hold numbers. isinstance() asks here too.
        return NDArray

    @classmethod
    def _over(cls, vector: NDArray, shape: tuple[int, ...]) -> Self:
        with vector.manager.use():
            self = NDResource.__new__(cls)
        self._bytes, self._shape = vector, shape
        return self

    def resource_arrays(self) -> list[NDArray]:
        self._check_open()
        return [self._bytes]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of strings."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """Bytes of the offsets and the text."""
        return self._bytes.nbytes

    @property
    def dtype(self) -> np.dtypes.StringDType:
        """NumPy's StringDType."""
        return _DTYPE

    @property
    def device(self) -> Device:
        """Always `cpu`."""
        return self._bytes.device

    @property
    def readonly(self) -> bool:
        """Always True."""
        return True

    @property
    def buffer(self) -> DataBuffer:
        """A read-only DataBuffer on its memory, laid out as by DataBuffer.from_strings."""
        self._check_open()
        return self._bytes.buffer

    def _spans(self) -> "_Spans":
        self._check_open()
        return _Spans.within(self._bytes, self._shape)

    def _picked(self, pick: _Pick) -> "StringArray":
        return self._spans().pick(pick).copy(self)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and len(self._shape) == 1:
            self._check_open()
            return _core._string_at(self._bytes, self._shape[0], key)
        key = _fallback.map_nested(lambda x: x.to_numpy() if type(x) is NDArray else x, key)
        spans = self._spans().pick(lambda offsets: offsets[key])
        return spans.decode()[0] if isinstance(spans.starts, np.generic) else spans.copy(self)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a string array cannot be changed: change to_numpy(), and make a new one")

    def reshape(self, *shape: Any) -> "StringArray":
        """The same strings in another shape."""
        return self._picked(lambda offsets: offsets.reshape(*shape))

    def ravel(self) -> "StringArray":
        """The same strings along one axis, in C order."""
        return self.reshape(-1)

    flatten = ravel

    def transpose(self, *axes: Any) -> "StringArray":
        """The same strings with the axes in another order, by default reversed."""
        return self._picked(lambda offsets: offsets.transpose(*axes))

    @property
    def T(self) -> "StringArray":
        """The same strings with the axes reversed."""
        return self.transpose()

    def copy(self) -> "StringArray":
        """A new array of the same strings."""
        return self._spans().copy(self)

    def to_device(self, device: Device | str) -> Self:
        """The array itself, for `cpu`. No other device holds strings."""
        _check_device(device)
        self._check_open()
        return self

    def item(self, *index: Any) -> str:
        """One element, or the only one, as a str."""
        return self._spans().pick(lambda offsets: np.array(offsets.item(*index))).decode()[0]

    def tolist(self) -> Any:
        """The strings as nested lists."""
        spans = self._spans()
        return spans.decode() if self.ndim == 1 else spans.to_numpy(object).tolist()

    def to_numpy(self) -> Any:
        """A NumPy array of StringDType with a copy of the strings."""
        return self._spans().to_numpy(_DTYPE)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("copy=False, but a copy cannot be avoided: NumPy has no UTF-8 buffers")
        return self._spans().to_numpy(_DTYPE if dtype is None else dtype)

    def __bool__(self) -> bool:
        return bool(self.to_numpy())

    def _equals(self, other: Any) -> Any:
        """As a NumPy array. No string equals what is not one."""
        ours = self._spans()
        if type(other) is StringArray:
            return ours.equals(other._spans())
        if isinstance(other, str):
            text = np.frombuffer(other.encode(), np.uint8)
            return ours.equals(_Spans(text, np.array(0, _OFFSET), np.array(text.size, _OFFSET)))
        values = _objects(other)
        strings = values.ravel().tolist()
        is_text = np.array([isinstance(x, str) for x in strings], bool)
        if not is_text.all():
            strings = [x if isinstance(x, str) else "" for x in strings]
        # In a manager of its own, so that a capped one does not refuse the temporary.
        with NDManager("cpu") as manager:
            theirs = _Spans.within(_core._encode_strings(strings, manager), values.shape)
        return ours.equals(theirs) & is_text.reshape(values.shape)

    def _result(self, truths: Any) -> NDArray:
        return _core._as_result(truths, self._bytes, truths.ndim == 0)

    def __eq__(self, other: object) -> NDArray:  # type: ignore[override]
        return self._result(self._equals(other))

    def __ne__(self, other: object) -> NDArray:  # type: ignore[override]
        return self._result(~self._equals(other))

    def __contains__(self, value: object) -> bool:
        return bool(self._equals(value).any())

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("__") and hasattr(NDArray, name):
            raise _UnsupportedError(f"`{name}` needs numbers, and this is an array of strings")
        raise AttributeError(f"'StringArray' object has no attribute {name!r}")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        self._check_open()
        memory, header = np.asarray(self._bytes), (self.size + 1) * _OFFSET.itemsize
        offsets = _pickling.raw_bytes(memory[:header].view(_OFFSET)).tobytes()
        fields = self._shape, offsets, memory[header:].tobytes(), self.name
        return _restore_strings, (_VERSION, *fields)

    def _text(self, separator: str, prefix: str = "") -> str:
        """As NumPy prints it. Only the strings that are shown are read."""
        spans = self._spans()

        def show(position: Any) -> str:
            return repr(spans.pick(lambda offsets: offsets.flat[position]).decode()[0])

        positions = np.arange(self.size).reshape(self._shape)
        return np.array2string(
            positions, separator=separator, prefix=prefix, formatter={"int": show}
        )

    def __str__(self) -> str:
        if self.closed or self._bytes.closed:
            return repr(self)
        return self._text(" ") if self._shape else self.item()

    def __repr__(self) -> str:
        if not hasattr(self, "_bytes"):
            return NDResource.__repr__(self)
        if self.closed or self._bytes.closed:
            name = "" if self.name is None else f" {self.name!r}"
            return f"<closed StringArray{name}: shape={self._shape}>"
        is_cut = self.size > np.get_printoptions()["threshold"]
        shape = f", shape={self._shape}" if is_cut or (self.size == 0 and self.ndim != 1) else ""
        return f"{_PREFIX}{self._text(', ', _PREFIX)}{shape})"


class _Spans:
    """Strings as NumPy sees them: a text, and where in it each starts and ends."""

    __slots__ = ("ends", "starts", "text")

    def __init__(self, text: Any, starts: Any, ends: Any) -> None:
        self.text, self.starts, self.ends = text, starts, ends

    @classmethod
    def within(cls, vector: NDArray, shape: tuple[int, ...]) -> Self:
        memory, header = np.asarray(vector), (math.prod(shape) + 1) * _OFFSET.itemsize
        offsets = memory[:header].view(_OFFSET)
        return cls(memory[header:], offsets[:-1].reshape(shape), offsets[1:].reshape(shape))

    def pick(self, pick: _Pick) -> "_Spans":
        return _Spans(self.text, pick(self.starts), pick(self.ends))

    def flat(self) -> tuple[Any, Any, Any]:
        return self.text, self.starts.reshape(-1), self.ends.reshape(-1)

    def decode(self) -> list[str]:
        return _core._decode_strings(self.flat())

    def to_numpy(self, dtype: Any) -> Any:
        return np.array(self.decode(), dtype).reshape(self.starts.shape)

    def copy(self, owner: NDResource | None) -> StringArray:
        return StringArray._over(_core._gather_strings(self.flat(), owner), self.starts.shape)

    def equals(self, other: "_Spans") -> Any:
        shape = self.starts.shape
        if other.starts.shape in (shape, ()):
            return _core._equal_strings(self.flat(), other.flat()).reshape(shape)
        shape = np.broadcast_shapes(shape, other.starts.shape)
        a, b = (x.pick(lambda offsets: np.broadcast_to(offsets, shape)) for x in (self, other))
        return a.equals(b)


def _objects(values: Any) -> Any:
    """As a NumPy array that has lost nothing: "U" would drop the NULs that end a string."""
    return values if type(values) is np.ndarray else np.asarray(values, object)


def _check_device(device: Device | str | None) -> None:
    if device is not None and Device(device) != "cpu":
        raise TypeError(f"strings stay on cpu, and cannot go to {Device(device)}")


def make(obj: Any, dtype: Any, device: Any, copy: Any, manager: NDManager | None) -> StringArray:
    """What array() and asarray() do with text, or with a dtype for it."""
    _check_device(device)
    is_cut = dtype is not None and np.dtype(dtype).kind == "U" and np.dtype(dtype).itemsize > 0
    if type(obj) is StringArray and not is_cut:
        obj._check_open()
        if not copy and manager in (None, obj.manager):
            return obj
    if copy is not None and not copy:
        raise ValueError("copy=False, but a copy cannot be avoided: strings are stored as UTF-8")
    if type(obj) is StringArray and not is_cut:
        return obj._spans().copy(manager or obj)
    if dtype is not None:
        obj = np.asarray(obj, dtype if is_cut else _DTYPE)
    values = _objects(obj)
    strings = values.ravel().tolist()
    try:
        vector = _core._encode_strings(strings, manager)
    except TypeError:
        np.shape(obj)  # which has the better error for ragged lists
        raise
    return StringArray._over(vector, values.shape)


def compare_whole(a: Any, b: Any) -> bool | None:
    """Whether two arrays have the same shape and strings; None if neither is a StringArray."""
    if type(a) is not StringArray:
        return compare_whole(b, a) if type(b) is StringArray else None
    other = b if type(b) is StringArray else _objects(b)
    return a.shape == other.shape and bool(a._equals(other).all())


def _restore_strings(version: int, *fields: Any) -> StringArray:
    _pickling.check_version("a pickled StringArray", version, _VERSION)
    shape, offset_bytes, text, name = fields
    offsets = _pickling.from_raw_bytes(offset_bytes, _OFFSET, (-1,)).astype(_OFFSET)
    if len(offsets) != math.prod(shape) + 1 or offsets[0] != 0 or offsets[-1] != len(text):
        raise ValueError("the offsets of a pickled StringArray do not match its shape and its text")
    spans = _Spans(np.frombuffer(text, np.uint8), offsets[:-1], offsets[1:])
    spans.decode()  # which refuses what is not UTF-8 now, and not at some later use
    x = spans.pick(lambda flat: flat.reshape(shape)).copy(None)
    x.name = name
    return x


_core._register_strings(StringArray)
