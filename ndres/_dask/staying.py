"""Keeps chunks NDArrays in those functions of `dask.array` that do not dispatch on their type.

Some go through structured dtypes or SciPy, some make chunks with `np.zeros`, and some only label
their result as NumPy's. Each is wrapped, and acts as before unless an operand has ndres chunks.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array import chunk, slicing

from ndres import _core, _fallback
from ndres._core import NDArray
from ndres._dask import tasks

Function = Callable[..., Any]

# By module of dask.array. Other functions are composed of these.
_LEAVING = {
    "fft": "fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn hfft ihfft",
    "gufunc": "apply_gufunc",
    "linalg": "lu _cholesky solve_triangular lstsq",
    "reductions": "arg_reduction prefixscan_blelloch",
    "routines": "apply_along_axis argwhere coarsen gradient histogram histogramdd isnull "
    "ravel_multi_index unique",
    "slicing": "slice_with_bool_dask_array",
}
_JOINING = {"core": "concatenate stack"}


def _upload(block: Any, like: NDArray) -> Any:
    """A copy, since work on memory that NumPy shares does not fuse."""
    is_numpys = type(block) is np.ndarray or isinstance(block, np.generic)
    return _core.array(block, device=like.device) if is_numpys else block


def _with_ndres_chunks(like: NDArray, value: Any) -> Any:
    if not isinstance(value, da.Array) or type(value._meta) not in (np.ndarray, NDArray):
        return value
    if value.dtype.name not in _fallback._DTYPE_NAMES:
        return value
    meta = _core.empty((0,) * value.ndim, value.dtype, device=like.device).detach()
    return value.map_blocks(_upload, like=meta, meta=meta)


def _meta_of(value: Any) -> Any:
    return value._meta if isinstance(value, da.Array) else value


def _ndres_operand(args: tuple[Any, ...]) -> NDArray | None:
    operands = (x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg]))
    return next((meta for meta in map(_meta_of, operands) if type(meta) is NDArray), None)


def _keep_results(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        like = _ndres_operand((*args, *kwargs.values()))
        if like is None or type(kwargs.get("meta")) is np.ndarray:
            return result
        return _fallback.map_nested(functools.partial(_with_ndres_chunks, like), result)

    return call


def _convert_parts(function: Function) -> Function:
    @functools.wraps(function)
    def call(seq: Any, *args: Any, **kwargs: Any) -> Any:
        parts = list(seq)
        like = _ndres_operand((parts,))
        if like is not None:
            parts = [
                x if type(_meta_of(x)) is NDArray else _with_ndres_chunks(like, da.asarray(x))
                for x in parts
            ]
        return function(parts, *args, **kwargs)

    return call


def _wrap(table: dict[str, str], wrapper: Callable[[Function], Function]) -> None:
    """In every module of Dask's that has imported the function by name."""
    for home, names in table.items():
        for name in names.split():
            function = getattr(importlib.import_module(f"dask.array.{home}"), name)
            wrapped = wrapper(function)
            for title, module in list(sys.modules.items()):
                if title.startswith("dask.array") and vars(module).get(name) is function:
                    setattr(module, name, wrapped)


def _getitem(block: Any, index: Any) -> Any:
    return tasks.compacted(chunk.getitem(block, index))


def _setitem(block: Any, value: Any, indices: list[Any]) -> Any:
    """Dask pads indices with some out of range, and takes them out only of NumPy's."""
    indices = [i.to_numpy() if type(i) is NDArray and i.dtype.kind in "iu" else i for i in indices]
    return slicing.setitem(block, value, indices)


_wrap(_LEAVING, _keep_results)
_wrap(_JOINING, _convert_parts)
tasks.replacements |= {id(chunk.getitem): _getitem, id(slicing.setitem): _setitem}
