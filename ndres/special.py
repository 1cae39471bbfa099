"""Special functions, under SciPy's names and defaults. Other names are SciPy's own, on the host."""

from typing import Any

from ndres import _core, _gradient_rules, _normalizing, _special
from ndres._core import NDArray, erf, erfc, gammaln
from ndres._elementwise import erfinv, xlogy
from ndres._normalizing import logsumexp
from ndres._special import entr, logit, ndtr, rel_entr
from ndres._support import Axes, Operand, as_inexact, as_real, cast, widened

__all__ = [
    "entr", "erf", "erfc", "erfinv", "expit", "gammaln", "log_softmax", "logit", "logsumexp",
    "ndtr", "rel_entr", "softmax", "xlogy",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    return _special.lend(name)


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
