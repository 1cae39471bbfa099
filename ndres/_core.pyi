"""Types of the C module. It defines `bool`, `max` and the like, hence `builtins.bool`."""

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, ClassVar, Literal, Self, SupportsIndex, TypeAlias, TypeVar, final, overload

import numpy as np
from _typeshed import ReadableBuffer
from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import disjoint_base

from ndres._selecting import FlatIterator
from ndres._shapes import Flags

_T = TypeVar("_T")
_R = TypeVar("_R", bound=NDResource)

_Bool: TypeAlias = builtins.bool
_Host: TypeAlias = np.ndarray[Any, np.dtype[Any]]
_DType: TypeAlias = DTypeLike | None
_Device: TypeAlias = Device | str | None
_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | _Host
_Axis: TypeAlias = SupportsIndex | None
_Axes: TypeAlias = _Shape | None
_Order: TypeAlias = Literal["C", "F", "A", "K"]
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Mode: TypeAlias = Literal["raise", "wrap", "clip"]
_Number: TypeAlias = complex | np.number[Any] | np.bool | NDArray
_Out: TypeAlias = NDArray | _Host | None

class ClosedError(ValueError): ...
class DeviceError(RuntimeError): ...

# Dtypes

bool: np.dtype[np.bool]
int8: np.dtype[np.int8]
int16: np.dtype[np.int16]
int32: np.dtype[np.int32]
int64: np.dtype[np.int64]
uint8: np.dtype[np.uint8]
uint16: np.dtype[np.uint16]
uint32: np.dtype[np.uint32]
uint64: np.dtype[np.uint64]
float16: np.dtype[np.float16]
bfloat16: np.dtype[Any]
float32: np.dtype[np.float32]
float64: np.dtype[np.float64]
complex64: np.dtype[np.complex64]
complex128: np.dtype[np.complex128]

# Devices

@final
class Device:
    def __new__(cls, name: _Device) -> Self: ...
    def __eq__(self, other: object, /) -> _Bool: ...
    def __hash__(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def has_float64(self) -> _Bool: ...
    @property
    def unified(self) -> _Bool: ...
    @property
    def memory_bytes(self) -> int: ...

def devices() -> list[Device]: ...
def default_device() -> Device: ...
def sync(*arrays: NDArray) -> None: ...
def stats(device: _Device = None) -> dict[str, int]: ...
def set_memory_limit(nbytes: SupportsIndex | None, device: _Device = None) -> None: ...
def trim(device: _Device = None) -> None: ...

# Resources

@disjoint_base
class NDResource:
    name: str | None
    def __init__(self, *, name: str | None = None, manager: NDManager | None = None) -> None: ...
    @property
    def manager(self) -> NDManager: ...
    @property
    def closed(self) -> _Bool: ...
    @property
    def uid(self) -> int: ...
    def resource_arrays(self) -> list[NDArray]: ...
    def attach(self, manager: NDManager, /) -> Self: ...
    def temp_attach(self, manager: NDManager, /) -> AbstractContextManager[Self, None]: ...
    def detach(self) -> Self: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def _check_open(self) -> Self: ...
    def _describe(self) -> str: ...

@final
class NDManager(NDResource):
    def __new__(
        cls, device: _Device = None, name: str | None = None, parent: NDManager | None = None
    ) -> Self: ...
    @property
    def device(self) -> Device: ...
    @property
    def parent(self) -> NDManager | None: ...
    @property
    def capped(self) -> _Bool: ...
    @property
    def live_bytes(self) -> int: ...
    def sub_manager(self, device: _Device = None, name: str | None = None) -> NDManager: ...
    def use(self) -> AbstractContextManager[NDManager, None]: ...
    def keep(self, obj: _T, /) -> _T: ...
    @overload
    def borrow(self, item: _Host, /) -> AbstractContextManager[NDArray, None]: ...
    @overload
    def borrow(self, item: _R, /) -> AbstractContextManager[_R, None]: ...
    @overload
    def borrow(self, *items: NDResource | _Host) -> AbstractContextManager[Any, None]: ...
    def cap(self) -> None: ...
    def arrays(self) -> list[NDArray]: ...
    def dump(self) -> str: ...
    def array(
        self,
        obj: ArrayLike,
        dtype: _DType = None,
        *,
        device: _Device = None,
        order: _Order = "K",
        copy: _Bool | None = True,
    ) -> NDArray: ...
    def asarray(
        self,
        obj: ArrayLike,
        dtype: _DType = None,
        *,
        device: _Device = None,
        order: _Order = "K",
        copy: _Bool | None = None,
    ) -> NDArray: ...
    def empty(
        self, shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
    ) -> NDArray: ...
    def zeros(
        self, shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
    ) -> NDArray: ...
    def ones(
        self, shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
    ) -> NDArray: ...
    def full(
        self,
        shape: _Shape,
        fill_value: ArrayLike,
        dtype: _DType = None,
        order: _Order = "C",
        *,
        device: _Device = None,
    ) -> NDArray: ...
    def empty_like(
        self,
        x: ArrayLike,
        /,
        dtype: _DType = None,
        order: _Order = "K",
        *,
        device: _Device = None,
        shape: _Shape | None = None,
    ) -> NDArray: ...
    def zeros_like(
        self,
        x: ArrayLike,
        /,
        dtype: _DType = None,
        order: _Order = "K",
        *,
        device: _Device = None,
        shape: _Shape | None = None,
    ) -> NDArray: ...
    def ones_like(
        self,
        x: ArrayLike,
        /,
        dtype: _DType = None,
        order: _Order = "K",
        *,
        device: _Device = None,
        shape: _Shape | None = None,
    ) -> NDArray: ...
    def full_like(
        self,
        x: ArrayLike,
        /,
        fill_value: ArrayLike,
        dtype: _DType = None,
        order: _Order = "K",
        *,
        device: _Device = None,
        shape: _Shape | None = None,
    ) -> NDArray: ...
    def arange(
        self,
        start: _Number,
        stop: _Number | None = None,
        step: _Number = 1,
        dtype: _DType = None,
        *,
        device: _Device = None,
    ) -> NDArray: ...
    def linspace(
        self,
        start: _Number,
        stop: _Number,
        num: SupportsIndex = 50,
        endpoint: _Bool = True,
        *,
        dtype: _DType = None,
        device: _Device = None,
    ) -> NDArray: ...
    def eye(
        self,
        N: SupportsIndex,
        M: SupportsIndex | None = None,
        k: SupportsIndex = 0,
        dtype: _DType = None,
        *,
        device: _Device = None,
    ) -> NDArray: ...

    # Added by the Python modules
    def identity(self, n: int, dtype: _DType = None, *, device: _Device = None) -> NDArray: ...
    def logspace(
        self,
        start: float,
        stop: float,
        num: int = 50,
        endpoint: _Bool = True,
        base: float = 10.0,
        dtype: _DType = None,
        *,
        device: _Device = None,
    ) -> NDArray: ...
    def tri(
        self,
        N: int,
        M: int | None = None,
        k: int = 0,
        dtype: _DType = None,
        *,
        device: _Device = None,
    ) -> NDArray: ...
    def indices(
        self, dimensions: Sequence[int], dtype: _DType = ..., *, device: _Device = None
    ) -> NDArray: ...
    def hanning(
        self, n: int, /, periodic: _Bool = False, *, dtype: _DType = None, device: _Device = None
    ) -> NDArray: ...

@final
class DataBuffer(NDResource):
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __new__(
        cls,
        length: SupportsIndex,
        dtype: DTypeLike,
        *,
        zero: _Bool = True,
        device: _Device = None,
        manager: NDManager | None = None,
    ) -> Self: ...
    @classmethod
    def from_data(
        cls,
        values: ArrayLike,
        dtype: _DType = None,
        *,
        copy: _Bool | None = True,
        device: _Device = None,
        manager: NDManager | None = None,
    ) -> Self: ...
    @classmethod
    def from_bytes(
        cls,
        obj: ReadableBuffer,
        dtype: DTypeLike,
        offset: SupportsIndex = 0,
        length: SupportsIndex | None = None,
        *,
        manager: NDManager | None = None,
    ) -> Self: ...
    @classmethod
    def like(
        cls,
        buffer: DataBuffer,
        *,
        zero: _Bool = True,
        device: _Device = None,
        manager: NDManager | None = None,
    ) -> Self: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def device(self) -> Device: ...
    @property
    def readonly(self) -> _Bool: ...
    @property
    def storage_id(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def underlying(self) -> DataBuffer | None: ...
    @property
    def original(self) -> DataBuffer: ...
    def view(
        self, offset: SupportsIndex = 0, length: SupportsIndex | None = None
    ) -> DataBuffer: ...
    def fill(self, value: _Number, /) -> None: ...
    def to_numpy(self) -> _Host: ...
    def __array__(self, dtype: _DType = None, copy: _Bool | None = None) -> _Host: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, key: SupportsIndex, /) -> Any: ...
    @overload
    def __getitem__(self, key: slice, /) -> NDArray: ...
    def __setitem__(self, key: SupportsIndex | slice, value: ArrayLike, /) -> None: ...

@final
class NDArray(NDResource):
    __hash__: ClassVar[None]  # type: ignore[assignment]
    @classmethod
    def from_buffer(
        cls,
        buffer: DataBuffer,
        shape: _Shape,
        strides: _Shape | None = None,
        offset: SupportsIndex = 0,
    ) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> Device: ...
    @property
    def readonly(self) -> _Bool: ...
    @property
    def buffer(self) -> DataBuffer: ...
    @property
    def _offset(self) -> int: ...

    # Views and elements
    @property
    def T(self) -> NDArray: ...
    @property
    def mT(self) -> NDArray: ...
    @property
    def real(self) -> NDArray: ...
    @real.setter
    def real(self, value: ArrayLike) -> None: ...
    @property
    def imag(self) -> NDArray: ...
    @imag.setter
    def imag(self, value: ArrayLike) -> None: ...
    def reshape(
        self, *shape: _Shape, order: _Order = "C", copy: _Bool | None = None
    ) -> NDArray: ...
    def ravel(self, order: _Order = "C") -> NDArray: ...
    def flatten(self, order: _Order = "C") -> NDArray: ...
    def transpose(self, *axes: _Shape | None) -> NDArray: ...
    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> NDArray: ...
    def squeeze(self, axis: _Axes = None) -> NDArray: ...
    def fill(self, value: _Number, /) -> None: ...
    def __getitem__(self, key: Any, /) -> NDArray: ...
    def __setitem__(self, key: Any, value: ArrayLike, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[NDArray]: ...
    def __contains__(self, value: object, /) -> _Bool: ...

    # Conversions
    def astype(
        self,
        dtype: DTypeLike,
        order: _Order = "K",
        casting: _Casting = "unsafe",
        *,
        copy: _Bool = True,
        device: _Device = None,
    ) -> NDArray: ...
    def copy(self, order: _Order = "C") -> NDArray: ...
    def to_device(self, device: Device | str, /, *, stream: None = None) -> NDArray: ...
    def __copy__(self) -> NDArray: ...
    def __deepcopy__(self, memo: object, /) -> NDArray: ...
    def to_numpy(self) -> _Host: ...
    def item(self, *index: _Shape) -> Any: ...
    def tolist(self) -> Any: ...
    def __bool__(self) -> _Bool: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __trunc__(self) -> int: ...
    def __complex__(self) -> complex: ...
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...
    def __array__(self, dtype: _DType = None, copy: _Bool | None = None) -> _Host: ...
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: Any, **keywords: Any
    ) -> Any: ...
    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, keywords: Any, /
    ) -> Any: ...

    # Reductions
    def sum(
        self, axis: _Axes = None, dtype: _DType = None, out: _Out = None, keepdims: _Bool = False
    ) -> NDArray: ...
    def prod(
        self, axis: _Axes = None, dtype: _DType = None, out: _Out = None, keepdims: _Bool = False
    ) -> NDArray: ...
    def mean(
        self, axis: _Axes = None, dtype: _DType = None, out: _Out = None, keepdims: _Bool = False
    ) -> NDArray: ...
    def min(self, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def max(self, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def all(self, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def any(self, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def argmin(self, axis: _Axis = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def argmax(self, axis: _Axis = None, out: _Out = None, keepdims: _Bool = False) -> NDArray: ...
    def var(
        self,
        axis: _Axes = None,
        dtype: _DType = None,
        out: _Out = None,
        ddof: float = 0,
        keepdims: _Bool = False,
        *,
        correction: float | None = None,
    ) -> NDArray: ...
    def std(
        self,
        axis: _Axes = None,
        dtype: _DType = None,
        out: _Out = None,
        ddof: float = 0,
        keepdims: _Bool = False,
        *,
        correction: float | None = None,
    ) -> NDArray: ...

    # Arithmetic
    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: _Out = None
    ) -> NDArray: ...
    def round(self, decimals: SupportsIndex = 0, out: _Out = None) -> NDArray: ...
    def conj(self) -> NDArray: ...
    def conjugate(self) -> NDArray: ...
    def __neg__(self) -> NDArray: ...
    def __pos__(self) -> NDArray: ...
    def __abs__(self) -> NDArray: ...
    def __invert__(self) -> NDArray: ...
    def __round__(self, ndigits: SupportsIndex | None = None, /) -> Any: ...
    def __add__(self, other: ArrayLike, /) -> NDArray: ...
    def __radd__(self, other: ArrayLike, /) -> NDArray: ...
    def __iadd__(self, other: ArrayLike, /) -> NDArray: ...
    def __sub__(self, other: ArrayLike, /) -> NDArray: ...
    def __rsub__(self, other: ArrayLike, /) -> NDArray: ...
    def __isub__(self, other: ArrayLike, /) -> NDArray: ...
    def __mul__(self, other: ArrayLike, /) -> NDArray: ...
    def __rmul__(self, other: ArrayLike, /) -> NDArray: ...
    def __imul__(self, other: ArrayLike, /) -> NDArray: ...
    def __truediv__(self, other: ArrayLike, /) -> NDArray: ...
    def __rtruediv__(self, other: ArrayLike, /) -> NDArray: ...
    def __itruediv__(self, other: ArrayLike, /) -> NDArray: ...
    def __floordiv__(self, other: ArrayLike, /) -> NDArray: ...
    def __rfloordiv__(self, other: ArrayLike, /) -> NDArray: ...
    def __ifloordiv__(self, other: ArrayLike, /) -> NDArray: ...
    def __mod__(self, other: ArrayLike, /) -> NDArray: ...
    def __rmod__(self, other: ArrayLike, /) -> NDArray: ...
    def __imod__(self, other: ArrayLike, /) -> NDArray: ...
    def __pow__(self, other: ArrayLike, mod: None = None, /) -> NDArray: ...
    def __rpow__(self, other: ArrayLike, mod: None = None, /) -> NDArray: ...
    def __ipow__(self, other: ArrayLike, /) -> NDArray: ...  # type: ignore[misc]
    def __matmul__(self, other: ArrayLike, /) -> NDArray: ...
    def __rmatmul__(self, other: ArrayLike, /) -> NDArray: ...
    def __imatmul__(self, other: ArrayLike, /) -> NDArray: ...
    def __lshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __rlshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __ilshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __rshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __rrshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __irshift__(self, other: ArrayLike, /) -> NDArray: ...
    def __and__(self, other: ArrayLike, /) -> NDArray: ...
    def __rand__(self, other: ArrayLike, /) -> NDArray: ...
    def __iand__(self, other: ArrayLike, /) -> NDArray: ...
    def __or__(self, other: ArrayLike, /) -> NDArray: ...
    def __ror__(self, other: ArrayLike, /) -> NDArray: ...
    def __ior__(self, other: ArrayLike, /) -> NDArray: ...
    def __xor__(self, other: ArrayLike, /) -> NDArray: ...
    def __rxor__(self, other: ArrayLike, /) -> NDArray: ...
    def __ixor__(self, other: ArrayLike, /) -> NDArray: ...
    def __divmod__(self, other: ArrayLike, /) -> tuple[NDArray, NDArray]: ...
    def __rdivmod__(self, other: ArrayLike, /) -> tuple[NDArray, NDArray]: ...
    def __lt__(self, other: ArrayLike, /) -> NDArray: ...
    def __le__(self, other: ArrayLike, /) -> NDArray: ...
    def __gt__(self, other: ArrayLike, /) -> NDArray: ...
    def __ge__(self, other: ArrayLike, /) -> NDArray: ...
    def __eq__(self, other: object, /) -> NDArray: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> NDArray: ...  # type: ignore[override]

    # Added by the Python modules
    @property
    def flags(self) -> Flags: ...
    @property
    def flat(self) -> FlatIterator: ...
    @flat.setter
    def flat(self, values: ArrayLike) -> None: ...
    def view(self, /, dtype: _DType = None) -> NDArray: ...
    def tobytes(self, /, order: _Order = "C") -> bytes: ...
    def diagonal(self, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray: ...
    def trace(
        self,
        /,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: _DType = None,
        out: _Out = None,
    ) -> NDArray: ...
    def dot(self, /, b: ArrayLike, out: _Out = None) -> NDArray: ...
    def repeat(self, /, repeats: ArrayLike, axis: int | None = None) -> NDArray: ...
    def cumsum(
        self, /, axis: int | None = None, dtype: _DType = None, out: _Out = None
    ) -> NDArray: ...
    def cumprod(
        self, /, axis: int | None = None, dtype: _DType = None, out: _Out = None
    ) -> NDArray: ...
    def take(
        self,
        /,
        indices: ArrayLike,
        axis: int | None = None,
        out: _Out = None,
        mode: _Mode = "raise",
    ) -> NDArray: ...
    def put(self, /, ind: ArrayLike, v: ArrayLike, mode: _Mode = "raise") -> None: ...
    def compress(self, /, condition: ArrayLike, axis: int | None = None) -> NDArray: ...
    def nonzero(self, /) -> tuple[NDArray, ...]: ...
    def sort(self, /, axis: int = -1, kind: str | None = None, **options: Any) -> None: ...
    def argsort(
        self,
        /,
        axis: int | None = -1,
        kind: str | None = None,
        *,
        descending: _Bool = False,
        stable: _Bool | None = True,
    ) -> NDArray: ...
    def partition(self, /, kth: _Shape, axis: int = -1) -> None: ...
    def argpartition(self, /, kth: _Shape, axis: int | None = -1) -> NDArray: ...
    def searchsorted(
        self,
        /,
        v: ArrayLike,
        side: Literal["left", "right"] = "left",
        sorter: ArrayLike | None = None,
    ) -> NDArray: ...
    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType: ...
    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: _Bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self, /) -> tuple[int, int]: ...

# Creation

def array(
    obj: ArrayLike,
    dtype: _DType = None,
    *,
    device: _Device = None,
    order: _Order = "K",
    copy: _Bool | None = True,
) -> NDArray: ...
def asarray(
    obj: ArrayLike,
    dtype: _DType = None,
    *,
    device: _Device = None,
    order: _Order = "K",
    copy: _Bool | None = None,
) -> NDArray: ...
def empty(
    shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
) -> NDArray: ...
def zeros(
    shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
) -> NDArray: ...
def ones(
    shape: _Shape, dtype: _DType = None, order: _Order = "C", *, device: _Device = None
) -> NDArray: ...
def full(
    shape: _Shape,
    fill_value: ArrayLike,
    dtype: _DType = None,
    order: _Order = "C",
    *,
    device: _Device = None,
) -> NDArray: ...
def empty_like(
    x: ArrayLike,
    /,
    dtype: _DType = None,
    order: _Order = "K",
    *,
    device: _Device = None,
    shape: _Shape | None = None,
) -> NDArray: ...
def zeros_like(
    x: ArrayLike,
    /,
    dtype: _DType = None,
    order: _Order = "K",
    *,
    device: _Device = None,
    shape: _Shape | None = None,
) -> NDArray: ...
def ones_like(
    x: ArrayLike,
    /,
    dtype: _DType = None,
    order: _Order = "K",
    *,
    device: _Device = None,
    shape: _Shape | None = None,
) -> NDArray: ...
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: _DType = None,
    order: _Order = "K",
    *,
    device: _Device = None,
    shape: _Shape | None = None,
) -> NDArray: ...
def arange(
    start: _Number,
    stop: _Number | None = None,
    step: _Number = 1,
    dtype: _DType = None,
    *,
    device: _Device = None,
) -> NDArray: ...
def linspace(
    start: _Number,
    stop: _Number,
    num: SupportsIndex = 50,
    endpoint: _Bool = True,
    *,
    dtype: _DType = None,
    device: _Device = None,
) -> NDArray: ...
def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: _DType = None,
    *,
    device: _Device = None,
) -> NDArray: ...
def astype(
    x: ArrayLike,
    /,
    dtype: DTypeLike,
    order: _Order = "K",
    casting: _Casting = "unsafe",
    *,
    copy: _Bool = True,
    device: _Device = None,
) -> NDArray: ...
def copy(x: ArrayLike, /, order: _Order = "K") -> NDArray: ...

# Views

def reshape(
    x: ArrayLike, /, shape: _Shape, order: _Order = "C", *, copy: _Bool | None = None
) -> NDArray: ...
def ravel(x: ArrayLike, /, order: _Order = "C") -> NDArray: ...
def transpose(x: ArrayLike, /, axes: _Shape | None = None) -> NDArray: ...
def permute_dims(x: ArrayLike, /, axes: _Shape | None = None) -> NDArray: ...
def swapaxes(x: ArrayLike, /, axis1: SupportsIndex, axis2: SupportsIndex) -> NDArray: ...
def moveaxis(x: ArrayLike, /, source: _Shape, destination: _Shape) -> NDArray: ...
def squeeze(x: ArrayLike, /, axis: _Axes = None) -> NDArray: ...
def expand_dims(x: ArrayLike, /, axis: _Shape = 0) -> NDArray: ...
def flip(x: ArrayLike, /, axis: _Axes = None) -> NDArray: ...
def broadcast_to(x: ArrayLike, /, shape: _Shape) -> NDArray: ...
def matrix_transpose(x: ArrayLike, /) -> NDArray: ...
def real(x: ArrayLike, /) -> NDArray: ...
def imag(x: ArrayLike, /) -> NDArray: ...

# Reductions and products

def sum(
    x: ArrayLike,
    /,
    axis: _Axes = None,
    dtype: _DType = None,
    out: _Out = None,
    keepdims: _Bool = False,
) -> NDArray: ...
def prod(
    x: ArrayLike,
    /,
    axis: _Axes = None,
    dtype: _DType = None,
    out: _Out = None,
    keepdims: _Bool = False,
) -> NDArray: ...
def mean(
    x: ArrayLike,
    /,
    axis: _Axes = None,
    dtype: _DType = None,
    out: _Out = None,
    keepdims: _Bool = False,
) -> NDArray: ...
def min(
    x: ArrayLike, /, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def max(
    x: ArrayLike, /, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def all(
    x: ArrayLike, /, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def any(
    x: ArrayLike, /, axis: _Axes = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def argmin(
    x: ArrayLike, /, axis: _Axis = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def argmax(
    x: ArrayLike, /, axis: _Axis = None, out: _Out = None, keepdims: _Bool = False
) -> NDArray: ...
def var(
    x: ArrayLike,
    /,
    axis: _Axes = None,
    dtype: _DType = None,
    out: _Out = None,
    ddof: float = 0,
    keepdims: _Bool = False,
    *,
    correction: float | None = None,
) -> NDArray: ...
def std(
    x: ArrayLike,
    /,
    axis: _Axes = None,
    dtype: _DType = None,
    out: _Out = None,
    ddof: float = 0,
    keepdims: _Bool = False,
    *,
    correction: float | None = None,
) -> NDArray: ...
def concatenate(
    arrays: Iterable[ArrayLike], /, axis: _Axis = 0, out: _Out = None, *, dtype: _DType = None
) -> NDArray: ...
def stack(
    arrays: Iterable[ArrayLike], /, axis: _Axis = 0, out: _Out = None, *, dtype: _DType = None
) -> NDArray: ...
def vstack(arrays: Iterable[ArrayLike], /, *, dtype: _DType = None) -> NDArray: ...
def hstack(arrays: Iterable[ArrayLike], /, *, dtype: _DType = None) -> NDArray: ...
def dstack(arrays: Iterable[ArrayLike], /, *, dtype: _DType = None) -> NDArray: ...
def column_stack(arrays: Iterable[ArrayLike], /, *, dtype: _DType = None) -> NDArray: ...
def matmul(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None) -> NDArray: ...

# Element-wise functions

@overload
def where(condition: ArrayLike, x: None = None, y: None = None, /) -> tuple[NDArray, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> NDArray: ...
def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: _Out = None
) -> NDArray: ...
def round(x: ArrayLike, /, decimals: SupportsIndex = 0, out: _Out = None) -> NDArray: ...

@final
class ufunc:
    @property
    def __name__(self) -> str: ...
    @property
    def nin(self) -> int: ...
    @overload
    def __call__(self, x: ArrayLike, /, out: _Out = None, *, dtype: _DType = None) -> NDArray: ...
    @overload
    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, *, dtype: _DType = None
    ) -> NDArray: ...

    # Added by the Python modules
    def outer(
        self, a: ArrayLike, b: ArrayLike, /, *, out: _Out = None, dtype: _DType = None
    ) -> NDArray: ...
    def reduce(
        self,
        array: ArrayLike,
        /,
        axis: _Axes = 0,
        dtype: _DType = None,
        out: _Out = None,
        keepdims: _Bool = False,
    ) -> NDArray: ...
    def accumulate(
        self, array: ArrayLike, /, axis: int = 0, dtype: _DType = None, out: _Out = None
    ) -> NDArray: ...
    def at(self, a: NDArray | _Host, indices: Any, b: ArrayLike | None = None, /) -> None: ...

abs: ufunc
absolute: ufunc
acos: ufunc
acosh: ufunc
add: ufunc
arccos: ufunc
arccosh: ufunc
arcsin: ufunc
arcsinh: ufunc
arctan: ufunc
arctan2: ufunc
arctanh: ufunc
asin: ufunc
asinh: ufunc
atan: ufunc
atan2: ufunc
atanh: ufunc
bitwise_and: ufunc
bitwise_invert: ufunc
bitwise_left_shift: ufunc
bitwise_or: ufunc
bitwise_right_shift: ufunc
bitwise_xor: ufunc
cbrt: ufunc
ceil: ufunc
conj: ufunc
conjugate: ufunc
copysign: ufunc
cos: ufunc
cosh: ufunc
degrees: ufunc
divide: ufunc
equal: ufunc
erf: ufunc
erfc: ufunc
exp: ufunc
exp2: ufunc
expm1: ufunc
fabs: ufunc
floor: ufunc
floor_divide: ufunc
fmax: ufunc
fmin: ufunc
fmod: ufunc
gammaln: ufunc
greater: ufunc
greater_equal: ufunc
hypot: ufunc
invert: ufunc
isfinite: ufunc
isinf: ufunc
isnan: ufunc
left_shift: ufunc
less: ufunc
less_equal: ufunc
log: ufunc
log10: ufunc
log1p: ufunc
log2: ufunc
logaddexp: ufunc
logical_and: ufunc
logical_not: ufunc
logical_or: ufunc
logical_xor: ufunc
maximum: ufunc
minimum: ufunc
multiply: ufunc
negative: ufunc
nextafter: ufunc
not_equal: ufunc
positive: ufunc
pow: ufunc
power: ufunc
radians: ufunc
reciprocal: ufunc
remainder: ufunc
right_shift: ufunc
rint: ufunc
sign: ufunc
signbit: ufunc
sin: ufunc
sinh: ufunc
sqrt: ufunc
square: ufunc
subtract: ufunc
tan: ufunc
tanh: ufunc
trunc: ufunc

# For the parts of ndres that are written in Python

_abs_squared: ufunc
_complex: ufunc

def _opencl_problem() -> str | None: ...
def _clblast_problem() -> str | None: ...
def _shut_down() -> None: ...
def _register_native(
    function: Callable[..., Any],
    native: Callable[..., Any],
    least: int,
    most: int,
    keywords: frozenset[str],
    /,
) -> None: ...
def _count_fallback(device: _Device, /) -> None: ...
def _as_result(value: ArrayLike, operand: NDArray, scalar: _Bool, /) -> NDArray: ...
def _restride(
    x: NDArray,
    dtype: DTypeLike,
    shape: _Shape,
    strides: _Shape,
    offset: int,
    read_only: _Bool = False,
    /,
) -> NDArray: ...
def _storage_id(x: NDArray, /) -> int: ...
def _is_scalar(x: object, /) -> _Bool: ...
def _is_accelerator(x: object, /) -> _Bool: ...
def _find_true(mask: NDArray, /) -> NDArray: ...
def _new(like: NDArray, shape: _Shape, dtype: _DType, order: _Order, /) -> NDArray: ...
def _below(index: NDArray, length: int, /) -> NDArray: ...
def _add_member(type: type, name: str, member: object, /) -> None: ...
def _retype_dlpack(capsule: object, old: int, new: int, /) -> _Bool: ...
def _routine(
    name: str,
    combine: str | None,
    constant: int,
    items: int,
    arrays: tuple[NDArray, ...],
    outputs: int,
    numbers: _Shape,
    /,
) -> None: ...
