"""Functions that scale along an axis, and the norms that they need."""

import math

from ndres import _core
from ndres._core import NDArray
from ndres._support import Axes, Operand, as_inexact, cast, widened

__all__ = ["log_softmax", "logsumexp", "normalize", "softmax"]

# Up to this many elements, `vecdot` has a quicker way than a sum of squares.
_IN_CACHE = 1 << 14


def _shifted(x: NDArray, axis: Axes) -> NDArray:
    wide = widened(x)
    # The shift changes no result, so its gradient would only cancel.
    return wide - _core._constant(wide.max(axis, keepdims=True)) if x.size else wide


def softmax(x: Operand, /, axis: Axes = -1) -> NDArray:
    """exp(x), scaled to sum to 1 along an axis."""
    array = as_inexact(x)
    powers = _core.exp(_shifted(array, axis))
    return cast(powers / powers.sum(axis, keepdims=True), array.dtype)


def log_softmax(x: Operand, /, axis: Axes = -1) -> NDArray:
    """The logarithm of `softmax`, without its underflow."""
    array = as_inexact(x)
    shifted = _shifted(array, axis)
    return cast(shifted - _core.log(_core.exp(shifted).sum(axis, keepdims=True)), array.dtype)


def logsumexp(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> NDArray:
    """log(sum(exp(x))), without its overflow."""
    array = as_inexact(x)
    wide = widened(array)
    peak = (_core.max if array.size else _core.sum)(wide.real, axis, keepdims=True)
    peak = _core.where(_core.isfinite(peak), _core._constant(peak), 0)
    logarithm = _core.log(_core.exp(wide - peak).sum(axis, keepdims=keepdims))
    return cast(logarithm + peak.reshape(logarithm.shape), array.dtype)


def vector_norm(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> NDArray:
    """The `ord`-norm of the elements along some axes, or of all of them."""
    if isinstance(ord, str):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    array = as_inexact(x)
    wide = widened(array)
    is_whole = axis is None and not keepdims and wide.size <= _IN_CACHE and wide.dtype.kind == "f"
    if ord == 2 and is_whole and not _core._is_tracked(wide):  # its gradient at zero would be NaN
        flat = wide if wide.ndim == 1 else wide.ravel("K")
        return cast(_core.sqrt(_core.vecdot(flat, flat)), array.dtype)
    if ord == 2:
        norm = _core.sqrt(_core._abs_squared(wide).sum(axis, keepdims=keepdims))
    elif ord == 0:
        norm = (wide != 0).sum(axis, keepdims=keepdims)
    elif ord == -math.inf:
        norm = abs(wide).min(axis, keepdims=keepdims)
    elif ord == math.inf and array.size:
        norm = abs(wide).max(axis, keepdims=keepdims)
    elif ord in (1, math.inf):
        norm = abs(wide).sum(axis, keepdims=keepdims)
    else:
        norm = (abs(wide) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
    return cast(norm, array.real.dtype)


def normalize(x: Operand, /, p: float = 2, axis: Axes = 1, eps: float = 1e-12) -> NDArray:
    """The array over its p-norm along an axis, or over `eps` if that is larger."""
    array = as_inexact(x)
    wide = widened(array)
    norm = vector_norm(wide, axis=axis, keepdims=True, ord=p)
    return cast(wide / _core.maximum(norm, eps), array.dtype)
