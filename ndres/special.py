"""The special functions that ndres has, under SciPy's names and defaults."""

from ndres import _core, _gradient_rules, _normalizing
from ndres._core import NDArray, erf, erfc, gammaln
from ndres._elementwise import erfinv, xlogy
from ndres._normalizing import logsumexp
from ndres._support import Axes, Operand, as_inexact, as_real, cast, widened

__all__ = [
    "erf", "erfc", "erfinv", "expit", "gammaln", "log_softmax", "logsumexp", "softmax", "xlogy",
]  # fmt: skip


def expit(x: Operand, /) -> NDArray:
    """The logistic function, 1 / (1 + exp(-x))."""
    if _core._is_tracked(x):
        return _gradient_rules.expit(x)
    array = as_inexact(as_real(x, "expit"))
    return cast(_core.reciprocal(1 + _core.exp(-widened(array))), array.dtype)


def softmax(x: Operand, /, axis: Axes = None) -> NDArray:
    """exp(x), scaled to sum to 1 along some axes, or over the whole array."""
    return _normalizing.softmax(x, axis)


def log_softmax(x: Operand, /, axis: Axes = None) -> NDArray:
    """The logarithm of `softmax`, without its underflow."""
    return _normalizing.log_softmax(x, axis)
