"""Questions about dtypes, and about the namespace itself."""

import builtins
from types import ModuleType
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ndres import _core
from ndres._core import Device, NDArray
from ndres._support import DType, DTypeLike, common_dtype, default_float, method

__all__ = [
    "can_cast", "finfo", "iinfo", "iscomplexobj", "isdtype", "issubdtype", "promote_types",
    "result_type",
]  # fmt: skip

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_STANDARD_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, NDArray | np.ndarray) else x


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arrays, dtypes and Python scalars promote to."""
    for x in arrays_and_dtypes:
        if isinstance(x, NDArray):
            return common_dtype(x.device, *arrays_and_dtypes)
    return np.result_type(*arrays_and_dtypes)


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """The smallest dtype that both cast to safely."""
    return np.promote_types(type1, type2)


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> builtins.bool:
    """Whether an array or a dtype can be cast to another dtype under one of NumPy's rules."""
    return np.can_cast(_dtype_of(from_), to, casting)


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a dtype is of a kind, such as "real floating", is a given dtype, or any of these."""
    if dtype != _core.bfloat16:
        return np.isdtype(dtype, kind)
    kinds = kind if isinstance(kind, tuple) else (kind,)
    return any(np.isdtype(_core.float32, k) if isinstance(k, str) else k == dtype for k in kinds)


def issubdtype(dtype: DTypeLike, kind: DTypeLike, /) -> builtins.bool:
    """Whether a dtype is another, or is under one of NumPy's classes such as `np.floating`."""
    if np.issubdtype(dtype, _core.bfloat16) and kind in (np.floating, np.inexact, np.number):
        return True
    return np.issubdtype(dtype, kind)


def iscomplexobj(x: Any, /) -> builtins.bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, NDArray) else np.iscomplexobj(x)


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype, as Python numbers."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of an array's, or a given, floating-point dtype."""
    info: Any = ml_dtypes.finfo(np.dtype(_dtype_of(type)))  # type: ignore[no-untyped-call]
    limits = "eps", "max", "min", "smallest_normal", "smallest_subnormal", "tiny", "resolution"
    return FloatInfo(info.bits, dtype=info.dtype, **{k: float(getattr(info, k)) for k in limits})


def iinfo(type: Any, /) -> "np.iinfo[Any]":
    """The limits of an array's, or a given, integer dtype."""
    return np.iinfo(_dtype_of(type))


def _device(device: Device | str | None) -> Device:
    with _core.NDManager(device) as manager:
        return manager.device


class NamespaceInfo:
    """What the Array API standard lets a library ask about ndres."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Device:
        return _device(None)

    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, DType]:
        real = default_float(_device(device))
        return {
            "real floating": real,
            "complex floating": np.promote_types(real, _core.complex64),
            "integral": _core.int64,
            "indexing": _core.int64,
        }

    def dtypes(self, *, device: Device | str | None = None, kind: Any = None) -> dict[str, DType]:
        lacking = () if _device(device).has_float64 else ("float64", "complex128")
        dtypes = {name: np.dtype(name) for name in _STANDARD_DTYPES if name not in lacking}
        return {name: d for name, d in dtypes.items() if kind is None or isdtype(d, kind)}

    def devices(self) -> tuple[Device, ...]:
        return tuple(_core.devices())


def __array_namespace_info__() -> NamespaceInfo:
    """The Array API standard's inspection functions."""
    return NamespaceInfo()


@method
def __array_namespace__(self: NDArray, /, *, api_version: str | None = None) -> ModuleType:
    """The `ndres` module."""
    import ndres

    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"ndres follows the Array API {API_VERSIONS}, not {api_version!r}")
    return ndres
