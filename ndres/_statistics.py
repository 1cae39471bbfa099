"""Reductions that skip NaN, order statistics, and other summaries."""

import math
from typing import Any

import numpy as np

from ndres import _core, _fallback
from ndres._core import NDArray, concatenate
from ndres._joining import diff
from ndres._scans import without_nan
from ndres._sorting import at_ranks
from ndres._support import (
    Axes,
    DTypeLike,
    Operand,
    along,
    as_array,
    as_arrays,
    as_inexact,
    as_real,
    axes_of,
    axis_index,
    beside,
    by_numpy,
    cast,
    common_dtype,
    default_float,
    deliver,
    filled,
    is_inexact,
    on_host,
    result,
    widened,
)

__all__ = [
    "average", "corrcoef", "cov", "median", "nanargmax", "nanargmin", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "percentile", "ptp", "quantile", "trapezoid",
]  # fmt: skip

_METHODS = ("linear", "lower", "higher", "nearest", "midpoint")


def nansum(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
) -> NDArray:
    """`sum` with NaN taken as 0."""
    return without_nan(x, 0).sum(axis, dtype, out, keepdims)


def nanprod(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
) -> NDArray:
    """`prod` with NaN taken as 1."""
    return without_nan(x, 1).prod(axis, dtype, out, keepdims)


def _extreme(reduce: Any, never: float, x: Operand, axis: Axes, out: Any, keepdims: bool) -> Any:
    array = as_array(x)
    if not is_inexact(array.dtype):
        return reduce(array, axis, out, keepdims)
    if on_host(array) and array.ndim and not _core._is_tracked(array):  # one pass, and not two
        skipping = np.fmax if never < 0 else np.fmin
        wide = widened(array)
        found = None if keepdims or axis is not None else _core._fold(skipping.__name__, wide)
        if found is None:
            found = by_numpy(skipping.reduce, wide, axis, keepdims=keepdims)
        return deliver(cast(found, array.dtype), out)
    found = reduce(without_nan(array, never), axis, None, keepdims)
    return deliver(_core.where(_core.isnan(array).all(axis, None, keepdims), math.nan, found), out)


def nanmax(x: Operand, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest element that is not NaN, or NaN if there is none."""
    return _extreme(_core.max, -math.inf, x, axis, out, keepdims)


def nanmin(x: Operand, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    """The least element that is not NaN, or NaN if there is none."""
    return _extreme(_core.min, math.inf, x, axis, out, keepdims)


def _position(reduce: Any, never: float, x: Operand, axis: Any, out: Any, keepdims: bool) -> Any:
    array = as_array(x)
    found = reduce(without_nan(array, never), axis, None, keepdims)
    if is_inexact(array.dtype) and _core.isnan(array).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return deliver(found, out)


def nanargmax(
    x: Operand, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The position of the greatest element that is not NaN."""
    return _position(_core.argmax, -math.inf, x, axis, out, keepdims)


def nanargmin(
    x: Operand, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    """The position of the least element that is not NaN."""
    return _position(_core.argmin, math.inf, x, axis, out, keepdims)


def _mean_of_numbers(x: NDArray, axis: Axes, keepdims: bool, less: float = 0) -> NDArray:
    count = (~_core.isnan(x)).sum(axis, None, None, keepdims).astype(x.real.dtype) - less
    return nansum(x, axis, None, None, keepdims) / _core.where(count > 0, count, math.nan)


def nanmean(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    keepdims: bool = False,
) -> Any:
    """The mean of the elements that are not NaN."""
    array = as_inexact(x) if dtype is None else cast(as_array(x), dtype)
    return deliver(cast(_mean_of_numbers(widened(array), axis, keepdims), array.dtype), out)


def nanvar(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    """The variance of the elements that are not NaN."""
    array = as_inexact(x) if dtype is None else cast(as_array(x), dtype)
    wide, missing = widened(array), _core.isnan(array)
    squares = _core._abs_squared(_core.where(missing, 0, wide - _mean_of_numbers(wide, axis, True)))
    count = (~missing).sum(axis, None, None, keepdims).astype(squares.dtype) - ddof
    total = squares.sum(axis, None, None, keepdims)
    return deliver(cast(total / _core.where(count > 0, count, math.nan), array.real.dtype), out)


def nanstd(
    x: Operand,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    """The standard deviation of the elements that are not NaN."""
    return _core.sqrt(nanvar(x, axis, dtype, None, ddof, keepdims), out)


def ptp(x: Operand, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest element less the least."""
    array = as_array(x)
    return _core.subtract(array.max(axis, None, keepdims), array.min(axis, None, keepdims), out)


def average(
    x: Operand,
    /,
    axis: Axes = None,
    weights: Operand = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean; with `returned`, also the sum of the weights."""
    array = as_array(x) if weights is None else as_arrays(x, weights)[0]
    axes = axes_of(axis, array.ndim)
    if weights is None:
        mean = array.mean(axes, keepdims=keepdims)
        count = math.prod(array.shape[k] for k in axes)
        return (mean, result(_core.full_like(mean, count))) if returned else mean
    given = beside(weights, array)
    if given.shape != array.shape:
        if axis is None:
            raise TypeError("an axis must be given when the weights have another shape")
        if given.shape != tuple(array.shape[k] for k in axes):
            raise ValueError(f"weights of shape {given.shape} do not suit those axes of the array")
        given = _core.moveaxis(
            given[(..., *[None] * (array.ndim - len(axes)))], range(len(axes)), axes
        )
    floor = () if is_inexact(array.dtype) else (default_float(array.device),)
    given = cast(given, common_dtype(array.device, array, given, *floor))
    total = given.sum(axes, keepdims=keepdims)
    mean = (array * given).sum(axes, keepdims=keepdims) / total
    if (total == 0).any():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return (mean, result(_core.broadcast_to(total, mean.shape).copy())) if returned else mean


def trapezoid(y: Operand, /, x: Operand = None, dx: Any = 1.0, axis: int = -1) -> NDArray:
    """The integral along an axis by the trapezoidal rule, for samples at `x` or `dx` apart."""
    heights, *places = as_arrays(y) if x is None else as_arrays(y, x)
    axis = axis_index(axis, heights.ndim)
    if places and places[0].ndim == 1:
        dx = diff(places[0])[(..., *[None] * (heights.ndim - 1 - axis))]
    elif places:
        dx = diff(places[0], axis=axis - heights.ndim)
    sums = heights[along(axis, slice(1, None))] + heights[along(axis, slice(-1))]
    areas: NDArray = sums * dx / 2.0
    return areas.sum(axis - heights.ndim)


def _between(low: NDArray, high: NDArray, weight: NDArray) -> NDArray:
    """NumPy's interpolation, which is exact at both ends."""
    gap = high - low
    return _core.where(weight >= 0.5, high - gap * (1 - weight), low + gap * weight)


def _as_rows(x: NDArray, axis: Axes, keepdims: bool) -> tuple[NDArray, list[int]]:
    """The axes to reduce as one last axis, and the shape of the result."""
    axes = axes_of(axis, x.ndim)
    kept = [k for k in range(x.ndim) if k not in axes]
    length = math.prod(x.shape[k] for k in axes)
    rows = x.transpose(*kept, *axes) if x.ndim else x
    rows = rows.reshape(*[x.shape[k] for k in kept], length)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    if length == 0:
        return filled(as_inexact(rows), (*rows.shape[:-1], 1), math.nan), shape
    return rows, shape


def _last_number(rows: NDArray, skip_nan: bool) -> NDArray:
    if skip_nan and is_inexact(rows.dtype):
        return _core.maximum((~_core.isnan(rows)).sum(-1, keepdims=True) - 1, 0)
    return filled(rows, (1,) * rows.ndim, rows.shape[-1] - 1, _core.int64)


def _spread_nan(values: NDArray, rows: NDArray, skip_nan: bool) -> NDArray:
    if skip_nan or not is_inexact(rows.dtype):
        return values
    return _core.where(_core.isnan(rows).any(-1, keepdims=True), math.nan, values)


def _median(x: Operand, axis: Axes, out: Any, keepdims: bool, skip_nan: bool) -> Any:
    rows, shape = _as_rows(as_array(x), axis, keepdims)
    last = _last_number(rows, skip_nan)
    low, high = map(as_inexact, at_ranks(rows, last >> 1, (last + 1) >> 1))
    middle = _core.where(last & 1, cast((widened(low) + widened(high)) / 2, low.dtype), low)
    return deliver(_spread_nan(middle, rows, skip_nan).reshape(shape), out)


def median(
    x: Operand,
    /,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """The middle element, or the mean of the middle two."""
    return _median(x, axis, out, keepdims, False)


def nanmedian(
    x: Operand,
    /,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    """The median of the elements that are not NaN."""
    return _median(x, axis, out, keepdims, True)


def _at_fractions(rows: NDArray, fractions: Any, method: str, dtype: Any, skip: bool) -> NDArray:
    last = _last_number(rows, skip)
    exact = default_float(rows.device)
    place = last.astype(exact) * beside(fractions.ravel().astype(exact), rows)

    def pick(*roundings: Any) -> list[NDArray]:
        return at_ranks(
            rows, *[_core.minimum(f(place).astype(_core.int64), last) for f in roundings]
        )

    if method in ("lower", "higher", "nearest"):
        return pick({"lower": _core.floor, "higher": _core.ceil, "nearest": _core.rint}[method])[0]
    weight = place - _core.floor(place)
    if method == "midpoint":
        weight = _core.where(weight > 0, 0.5, weight)
    low, high = pick(_core.floor, _core.ceil)
    return _between(cast(low, dtype), cast(high, dtype), cast(weight, dtype))


def _quantile_function(name: str, whole: int, doc: str) -> Any:
    skip_nan = name.startswith("nan")

    def function(
        x: Operand,
        /,
        q: Operand,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        array = as_arrays(x, q)[0] if isinstance(q, NDArray) else as_array(x)
        as_real(array, name)
        if method not in _METHODS:
            options = {"axis": axis, "out": out, "method": method, "keepdims": keepdims}
            return _fallback.run(name, getattr(np, name), (array, q), options)
        fractions = np.asarray(q, float) / whole
        if not ((fractions >= 0) & (fractions <= 1)).all():
            raise ValueError(f"{name}s must be in the range [0, {whole}]")
        if method == "linear" and whole == 1 and np.asarray(q).dtype.kind in "biu":
            method = "lower"  # NumPy keeps the dtype when `q` can only be an end
        if array.dtype == _core.bool and method in ("linear", "midpoint"):
            raise TypeError(f"{name} cannot interpolate between booleans")
        rows, shape = _as_rows(array, axis, keepdims)
        given = q if type(q) in (int, float) or isinstance(q, NDArray) else np.asarray(q).dtype
        dtype = common_dtype(array.device, as_inexact(rows[..., :0]), given)
        values = _at_fractions(rows, fractions, method, dtype, skip_nan)
        values = _core.moveaxis(_spread_nan(values, rows, skip_nan), -1, 0)
        return deliver(values.reshape((*fractions.shape, *shape)), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc}\n\nThe methods {_METHODS} run on the device."
    return function


quantile = _quantile_function("quantile", 1, "The values below which fractions `q` lie.")
percentile = _quantile_function("percentile", 100, "The values below which percentages `q` lie.")
nanquantile = _quantile_function("nanquantile", 1, "`quantile` of what is not NaN.")
nanpercentile = _quantile_function("nanpercentile", 100, "`percentile` of what is not NaN.")


def cov(
    m: Operand, /, y: Operand = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> NDArray:
    """The covariance matrix of variables that are rows, or columns if not `rowvar`."""
    parts = as_arrays(m) if y is None else as_arrays(m, y)
    if any(part.ndim > 2 for part in parts):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    rows = [p.reshape(1, p.size) if p.ndim < 2 else p if rowvar else p.T for p in parts]
    dtype = common_dtype(parts[0].device, *parts, default_float(parts[0].device))
    data = cast(rows[0] if y is None else concatenate(rows), dtype)
    centred = data - data.mean(axis=1, keepdims=True)
    freedom = max(data.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return (centred @ (centred.conj() if dtype.kind == "c" else centred).T / freedom).squeeze()


def corrcoef(x: Operand, /, y: Operand = None, rowvar: bool = True) -> NDArray:
    """The correlation matrix of variables that are rows, or columns if not `rowvar`."""
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = _core.sqrt(covariance.diagonal().real)
    ratios = covariance / spread[:, None] / spread
    _core.clip(ratios.real, -1, 1, ratios.real)
    return ratios
