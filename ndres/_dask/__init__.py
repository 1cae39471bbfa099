"""Dask. This module does not import it: `ndres._clients` calls `join` when the program has.

Dask's entry points cover only the array back end, and one that loaded with Dask itself would make
every program of Dask's import ndres.
"""

import importlib
import warnings
from types import ModuleType

from ndres import _core
from ndres._core import DataBuffer, NDArray

# A module of Dask's, and ours that registers with it by being imported.
PARTNERS: dict[str, str] = {
    "dask._task_spec": "ndres._dask.tasks",
    "dask.array": "ndres._dask.arrays",
    "distributed": "ndres._dask.frames",
}


def join(module: ModuleType) -> None:
    try:
        importlib.import_module(PARTNERS[module.__name__])
    except (ImportError, AttributeError) as error:  # which must not break a use of Dask alone
        message = f"ndres does not work with this version of {module.__name__}: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def without_repeats(x: NDArray) -> NDArray:
    """x, with each broadcast axis cut to one element."""
    if 0 not in x.strides:
        return x
    return x[tuple(slice(None if stride else 1) for stride in x.strides)].detach()


def _sizeof(x: NDArray, /) -> int:
    """A view counts the elements that it shows, once each, as Dask counts NumPy's."""
    size = object.__sizeof__(x)
    if x.closed:
        return size
    elements = 1
    for length, stride in zip(x.shape, x.strides, strict=True):
        elements *= length if stride else min(length, 1)
    return size + elements * x.itemsize


def _base(x: NDArray) -> DataBuffer | None:
    """Its `buffer` if this is a view that keeps more memory alive than it shows, else None."""
    return x.buffer if _core._block_bytes(x) > x.nbytes else None


def _token(x: NDArray, /) -> object:
    from ndres._dask.tasks import token

    return token(x)


# Above NumPy's arrays, and below Dask's own and masked and sparse ones.
_core._add_member(NDArray, "__array_priority__", 1.0)
_core._add_member(NDArray, "base", property(_base))
_core._add_member(NDArray, "__sizeof__", _sizeof)
_core._add_member(NDArray, "__dask_tokenize__", _token)
