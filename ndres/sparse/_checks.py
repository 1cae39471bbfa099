"""Reads and checks what a sparse array is made from."""

import operator
from collections.abc import Sequence
from typing import Any

from ndres import _core
from ndres._core import NDArray
from ndres._support import DType, Operand, as_arrays, cast, contiguous

Shape = tuple[int, ...]


def read_shape(shape: Any) -> Shape:
    try:
        lengths = tuple(map(operator.index, shape))
    except TypeError:
        raise TypeError(f"a shape is a tuple of integers, not {shape!r}") from None
    if not all(0 <= length < 2**63 - 1 for length in lengths):
        raise ValueError(f"a sparse array cannot have the shape {lengths}")
    return lengths


def check_matrix(shape: Shape, what: str) -> None:
    if len(shape) != 2:
        raise ValueError(f"{what} needs two axes, not the shape {shape}")


def read_parts(parts: tuple[Operand, ...], dtype: Any, device: Any) -> list[NDArray]:
    """The values and then the index vectors, on one device, shared where they can be."""
    if device is None:
        device = next((x.device for x in parts if type(x) is NDArray), None)
        as_arrays(*(x for x in parts if type(x) is NDArray))  # which refuses two devices
    dtypes = [dtype] + [None] * (len(parts) - 1)
    arrays = [_core.asarray(x, t, device=device) for x, t in zip(parts, dtypes, strict=True)]
    if any(type(x) is not NDArray for x in arrays):
        raise TypeError("a sparse array holds numbers")
    return arrays


def check_vector(x: NDArray, name: str, length: int | None = None, reason: str = "") -> None:
    if x.ndim != 1:
        raise ValueError(f"{name} must have one axis, not the shape {x.shape}")
    if length is not None and len(x) != length:
        raise ValueError(f"{name} has {len(x)} elements, but must have {length}: {reason}")


def check_index(x: NDArray, name: str, length: int | None = None, reason: str = "") -> None:
    check_vector(x, name, length, reason)
    if x.size and x.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {x.dtype}")


def least_length(index: NDArray, name: str) -> int:
    """Of an axis that has all these positions."""
    check_index(index, name)
    if not index.size:
        raise ValueError(f"the shape must be given, since {name} is empty")
    return max(int(index.max()) + 1, 0)


def check_range(index: NDArray, name: str, length: int, axis: int) -> None:
    outside = (index < 0) | (index >= length)
    if outside.any():
        at = int(outside.argmax())
        raise ValueError(
            f"{name}[{at}] is {int(index[at])}, outside axis {axis}, which has length {length}"
        )


def check_bounds(indptr: NDArray, entries: int) -> None:
    falls = indptr[1:] < indptr[:-1]
    if falls.any():
        at = int(falls.argmax())
        raise ValueError(
            f"indptr must not decrease, but indptr[{at}] is {int(indptr[at])} "
            f"and the next is {int(indptr[at + 1])}"
        )
    if int(indptr[0]) != 0:
        raise ValueError(f"indptr must start with 0, not {int(indptr[0])}")
    if int(indptr[-1]) != entries:
        raise ValueError(
            f"indptr must end with the number of stored values, {entries}, not {int(indptr[-1])}"
        )


def index_dtype(*counts: int) -> DType:
    """The narrower one that can count so far."""
    return _core.int32 if max(counts) < 2**31 else _core.int64


def in_one_dtype(index: Sequence[NDArray], *counts: int) -> tuple[NDArray, ...]:
    """Index vectors as kernels take them. Those that are so already are not copied."""
    is_wide = any(x.dtype == _core.int64 for x in index)
    dtype = _core.int64 if is_wide else index_dtype(*counts)
    return tuple(contiguous(cast(x, dtype)) for x in index)
