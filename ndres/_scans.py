"""Running sums, products and extremes."""

import math
from typing import Any

import numpy as np

from ndres import _core, _fallback, _gradient_rules, _routines
from ndres._core import NDArray
from ndres._support import (
    DTypeLike,
    Operand,
    along,
    as_array,
    by_numpy,
    cast,
    deliver,
    flat_if_none,
    is_inexact,
    method,
    new,
    on_host,
    widened,
    with_length,
)

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "nancumprod", "nancumsum"]

# The operations that may be regrouped, and so have a parallel scan.
ASSOCIATIVE = frozenset(
    ["add", "multiply", "maximum", "minimum", "fmax", "fmin"]
    + [f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")]
)


def working_dtype(name: str, x: NDArray, dtype: DTypeLike) -> DTypeLike:
    """The dtype in which NumPy reduces or accumulates with an operation."""
    if name.startswith("logical"):
        return _core.bool
    if name.startswith("bitwise") and is_inexact(x.dtype if dtype is None else np.dtype(dtype)):
        raise TypeError(f"{name} is only supported for integers and booleans")
    if dtype is not None:
        return np.dtype(dtype)
    if name not in ("add", "multiply") or is_inexact(x.dtype):
        return x.dtype
    return _core.uint64 if x.dtype.kind == "u" else _core.int64


def scan(name: str, x: NDArray, axis: int, dtype: DTypeLike) -> NDArray:
    """The running results of an associative operation. Half types run in float32."""
    dtype = working_dtype(name, x, dtype)
    if x.size == 0:
        return new(x, x.shape, dtype)
    x = widened(cast(x, dtype))
    if _core._is_tracked(x):
        results = _gradient_rules.scan(name, x, axis)
    elif (found := _core._scan(name, x, axis)) is not None:
        results = found
    elif on_host(x):
        out = _core._new(x, x.shape, None, "K")
        results = by_numpy(getattr(np, name).accumulate, x, axis, x.dtype, out)
    elif x.dtype.char in "dD" and not x.device.has_float64:
        accumulate = getattr(np, name).accumulate
        results = _fallback.run(f"{name}.accumulate", accumulate, (x, axis), {})
    else:
        folded = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
        results = _routines.scan(name, folded).reshape(x.shape)
    return cast(results, dtype)


@method
def cumsum(x: Operand, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Any:
    """The running sums along an axis, or of the flattened array."""
    return deliver(scan("add", *flat_if_none(x, axis), dtype), out)


@method
def cumprod(
    x: Operand, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Any:
    """The running products along an axis, or of the flattened array."""
    return deliver(scan("multiply", *flat_if_none(x, axis), dtype), out)


def _cumulative(
    name: str, x: Operand, axis: int | None, dtype: DTypeLike, initial: int | None
) -> NDArray:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("an array of more than one dimension needs an axis")
    array, axis = flat_if_none(x, axis)
    results = scan(name, array, axis, dtype)
    if initial is None:
        return results
    longer = new(results, with_length(results.shape, axis, results.shape[axis] + 1))
    longer[along(axis, 0)] = initial
    longer[along(axis, slice(1, None))] = results
    return longer


def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running sums along an axis, after a zero if `include_initial`."""
    return deliver(_cumulative("add", x, axis, dtype, 0 if include_initial else None), out)


def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Any = None,
    include_initial: bool = False,
) -> Any:
    """The running products along an axis, after a one if `include_initial`."""
    return deliver(_cumulative("multiply", x, axis, dtype, 1 if include_initial else None), out)


def without_nan(x: Operand, value: float) -> NDArray:
    array = as_array(x)
    return _core.where(_core.isnan(array), value, array) if is_inexact(array.dtype) else array


def nancumsum(
    x: Operand, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Any:
    """`cumsum` with NaN taken as 0."""
    return cumsum(without_nan(x, 0), axis, dtype, out)


def nancumprod(
    x: Operand, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None
) -> Any:
    """`cumprod` with NaN taken as 1."""
    return cumprod(without_nan(x, 1), axis, dtype, out)
