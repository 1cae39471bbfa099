"""Gradients of the functions that run through NumPy or a routine, which a collector cannot see
into, and of a few formulas whose own steps would give NaN where the function is smooth.

Each is called in the function's place when an operand is tracked. It computes on constants and then
attaches a rule. Rules use differentiable functions of what they save, so that they have gradients
too. The functions that call these are reached through `nd`, once everything is imported.
"""

import math
from typing import Any

import ndres as nd
from ndres import _core
from ndres._core import NDArray, _attach_rule, _constant, _is_tracked, where
from ndres._fallback import refuse_tracked
from ndres._support import (
    SCALARS,
    Operand,
    beside,
    cast,
    deliver,
    filled,
    positions,
    widened,
)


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


def clip(x: NDArray, low: Operand, high: Operand, out: Any) -> Any:
    """An element that is on a bound keeps its whole gradient, which `maximum` would halve."""
    given = _core.stop_gradient(x)
    clipped = _core.clip(given, low, high)
    if not all(bound is None or type(bound) in SCALARS for bound in (low, high)):
        return deliver(where(clipped == x, x, clipped), out)

    # Comparing again on the way back is less work than storing a mask.
    def rule(g: NDArray, x: NDArray) -> NDArray:
        g = g if low is None else where(x >= low, g, 0)
        return g if high is None else where(x <= high, g, 0)

    _attach_rule("clip", clipped, x, rule, given)
    return deliver(clipped, out)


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
