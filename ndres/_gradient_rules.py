"""Gradients of the functions that run through NumPy or a routine, which a collector cannot see
into, and of a few formulas whose own steps would give NaN where the function is smooth.

Each is called in the function's place when an operand is tracked. It computes on constants and then
attaches a rule. Rules use differentiable functions of what they save, so that they have gradients
too. The functions that call these are reached through `nd`, once everything is imported.
"""

import math
from collections.abc import Callable
from typing import Any

import ndres as nd
from ndres import _core
from ndres._core import NDArray, _attach_rule, _constant, _is_tracked, where
from ndres._fallback import refuse_tracked
from ndres._support import Operand, as_arrays, beside, cast, deliver, filled, positions, widened


def _sums_from_end(x: NDArray, axis: int) -> NDArray:
    return _core.flip(nd.cumsum(_core.flip(x, axis), axis), axis)


def _of_running_product(g: NDArray, x: NDArray, y: NDArray, axis: int) -> NDArray:
    if not (x == 0).any():
        return _sums_from_end(g * y, axis) / x
    # Without a division: solve s[i] = g[i] + x[i + 1] s[i + 1] by doubling the reach of each term.
    g, x, y = (array.swapaxes(axis, 0) for array in (g, x, y))
    factors, reach = x[1:], 1
    while reach < len(x):
        g = _core.concatenate([g[:-reach] + factors * g[reach:], g[-reach:]])
        factors, reach = factors[:-reach] * factors[reach:], 2 * reach
    return _core.concatenate([g[:1], g[1:] * y[:-1]]).swapaxes(axis, 0)


def scan(name: str, x: NDArray, axis: int) -> NDArray:
    y: NDArray = getattr(nd, name).accumulate(_constant(x), axis)
    if name == "add":
        _attach_rule("cumsum", y, x, lambda g: _sums_from_end(g, axis))
    elif name == "multiply":
        _attach_rule("cumprod", y, x, lambda g, x, y: _of_running_product(g, x, y, axis), x, y)
    else:  # each running extreme is the latest element that equals it
        places = positions(x, x.shape[axis])[(..., *[None] * (x.ndim - 1 - axis))]
        matches = where((x == y) | _core.isnan(x) & _core.isnan(y), places, 0)
        y = nd.take_along_axis(
            x, _core._below(nd.maximum.accumulate(matches, axis), len(places)), axis
        )
    return y


def total_by_key(values: NDArray, keys: NDArray, length: int | None = None) -> NDArray:
    """Row k is the sum of the values[i] whose keys[i] is k."""
    wide = widened(values)
    totals = filled(wide, (len(keys) if length is None else length, *wide.shape[1:]), 0)
    nd.add.at(totals, keys, _constant(wide))
    _attach_rule("a sum by key", totals, wide, lambda g, keys: g[keys], keys)
    return totals


def at(function: _core.ufunc, a: NDArray, indices: Any, b: Operand) -> None:
    name = f"{function.__name__}.at"
    if function not in (_core.add, _core.subtract):
        refuse_tracked(name)
    sign = 1 if function is _core.add else -1
    updated = _core.stop_gradient(a)
    function.at(updated, indices, _constant(b))
    _attach_rule(name, updated, a, lambda g: g)
    if _is_tracked(b):
        targets = positions(a, a.size).reshape(a.shape)[indices]
        _attach_rule(name, updated, b, lambda g, targets: sign * g.ravel()[targets], targets)
    a[...] = updated


def _inv(a: NDArray) -> Any:
    y = nd.linalg.inv(_constant(a))
    _attach_rule("linalg.inv", y, a, lambda g, y: -(y.mT @ g @ y.mT), y)
    return y


def _solve(a: Operand, b: Operand) -> Any:
    a, b = as_arrays(a, b)
    x = nd.linalg.solve(_constant(a), _constant(b))
    is_vector = b.ndim == 1

    def of_b(g: NDArray, a: NDArray) -> Any:
        return (
            nd.linalg.solve(a.mT, g[..., None])[..., 0] if is_vector else nd.linalg.solve(a.mT, g)
        )

    def of_a(g: NDArray, x: NDArray) -> Any:
        return -(g[..., None] * x[..., None, :] if is_vector else g @ x.mT)

    # Both gradients come from one solution, so it is the gradient of an array in between.
    between = _core.stop_gradient(x)
    _attach_rule("linalg.solve", between, a, of_a, x)
    _attach_rule("linalg.solve", between, b, lambda g: g)
    _attach_rule("linalg.solve", x, between, of_b, a)
    return x


def _lower_half(x: NDArray) -> NDArray:
    """The lower triangle, with half of the diagonal."""
    return (nd.tril(x) + nd.tril(x, -1)) / 2


def _of_cholesky(g: NDArray, lower: NDArray) -> NDArray:
    """LAPACK reads one triangle, which therefore has the gradient of both."""
    left = nd.linalg.solve(lower.mT, _lower_half(lower.mT @ g))
    both = nd.linalg.solve(lower.mT, left.mT)
    return _lower_half(both + both.mT)


def _cholesky(a: NDArray, *, upper: bool = False) -> Any:
    y = nd.linalg.cholesky(_constant(a), upper=upper)
    rule = (lambda g, y: _of_cholesky(g.mT, y.mT).mT) if upper else _of_cholesky
    _attach_rule("linalg.cholesky", y, a, rule, y)
    return y


def _of_log_determinant(g: NDArray, a: NDArray) -> Any:
    return g[..., None, None] * nd.linalg.inv(a).mT


def _det(a: NDArray) -> Any:
    y = nd.linalg.det(_constant(a))
    _attach_rule("linalg.det", y, a, lambda g, a, y: _of_log_determinant(g * y, a), a, y)
    return y


def _slogdet(a: NDArray) -> Any:
    found = nd.linalg.slogdet(_constant(a))
    _attach_rule("linalg.slogdet", found[1], a, _of_log_determinant, a)
    return found


_LAPACK_RULES: dict[str, Callable[..., Any]] = {
    "cholesky": _cholesky,
    "det": _det,
    "inv": _inv,
    "slogdet": _slogdet,
    "solve": _solve,
}


def lapack(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in _LAPACK_RULES:
        refuse_tracked(f"linalg.{name}")
    return _LAPACK_RULES[name](*args, **kwargs)


def clip(x: NDArray, low: Operand, high: Operand, out: Any) -> Any:
    """An element that is on a bound keeps its whole gradient, which `maximum` would halve."""
    clipped = _core.clip(_constant(x), low, high)
    return deliver(where(clipped == x, x, clipped), out)


def erfinv(x: NDArray) -> NDArray:
    y = nd.erfinv(_constant(x))
    half_root_pi = math.sqrt(math.pi) / 2
    _attach_rule("erfinv", y, x, lambda g, y: g * half_root_pi * _core.exp(y * y), y)
    return y


def expit(x: NDArray) -> NDArray:
    y = nd.special.expit(_constant(x))
    _attach_rule("expit", y, x, lambda g, y: g * y * (1 - y), y)
    return y


def _of_sinc(g: NDArray, x: NDArray) -> NDArray:
    """Near zero the closed form cancels, and its series serves."""
    t = widened(x) * math.pi
    is_small = abs(t) < (0.05 if t.itemsize == 8 else 0.5)
    large, square = where(is_small, 1, t), where(is_small, t * t, 0)
    series = -t / 3 * (1 - square / 10 * (1 - square / 28 * (1 - square / 54)))
    closed = (_core.cos(large) - _core.sin(large) / large) / large
    return g * math.pi * where(is_small, series, closed)


def sinc(x: NDArray) -> NDArray:
    y = nd.sinc(_constant(x))
    _attach_rule("sinc", y, x, _of_sinc, x)
    return y


def xlogy(x: Any, y: NDArray) -> NDArray:
    z = nd.xlogy(_constant(x), _constant(y))
    x = cast(beside(x, y), z.dtype)

    def safe(x: NDArray, y: NDArray) -> NDArray:
        return where((x == 0) & (y <= 0), 1, y)

    _attach_rule("xlogy", z, x, lambda g, x, y: g * _core.log(safe(x, y)), x, y)
    _attach_rule("xlogy", z, y, lambda g, x, y: g * x / safe(x, y), x, y)
    return z
