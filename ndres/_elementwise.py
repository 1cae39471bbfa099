"""Element-wise functions and comparisons that are formulas in those of the operation table."""

import builtins
import math
from typing import Any

from ndres import _core, _gradient_rules, _strings
from ndres._core import NDArray
from ndres._dtypes import finfo
from ndres._support import (
    SCALARS,
    Operand,
    as_array,
    as_arrays,
    as_inexact,
    as_real,
    beside,
    cast,
    common_dtype,
    is_inexact,
    result,
    widened,
)

__all__ = [
    "allclose", "angle", "array_equal", "complex", "content_equals", "divmod", "erfinv",
    "heaviside", "isclose", "isneginf", "isposinf", "nan_to_num", "sinc", "xlogy",
]  # fmt: skip


def _operands(x: Operand, y: Operand) -> tuple[Any, Any]:
    """Arrays on one device, except that a Python scalar beside an array stays weak."""
    if type(y) in SCALARS:
        return as_array(x), y
    if type(x) in SCALARS:
        return x, as_array(y)
    first, second = as_arrays(x, y)
    return first, second


def _device_of(x: Any, y: NDArray) -> _core.Device:
    return (x if isinstance(x, NDArray) else y).device


def complex(re: Operand, im: Operand, /) -> NDArray:
    """Complex numbers with these real and imaginary parts."""
    x, y = _operands(re, im)
    if common_dtype(_device_of(x, y), x, y).kind == "c":
        raise TypeError("the parts of a complex number must be real")
    return _core._complex(x, y, dtype=common_dtype(_device_of(x, y), x, y, 1j))


def angle(z: Operand, /, deg: bool = False) -> NDArray:
    """The argument of each complex number, in radians or degrees."""
    array = as_array(z)
    radians = _core.atan2(array.imag if array.dtype.kind == "c" else 0, array.real)
    return _core.degrees(radians) if deg else radians


def divmod(x1: Operand, x2: Operand, /) -> tuple[NDArray, NDArray]:
    """`floor_divide` and `remainder`."""
    return _core.floor_divide(x1, x2), _core.remainder(x1, x2)


def heaviside(x1: Operand, x2: Operand, /) -> NDArray:
    """0 below zero, 1 above, and `x2` at zero."""
    x, at_zero = _operands(x1, x2)
    dtype = _core.copysign(x, at_zero).dtype  # which has the same rule
    x = cast(x if isinstance(x, NDArray) else beside(x, at_zero), dtype)
    return result(cast(_core.where(x == 0, at_zero, _core.maximum(_core.sign(x), 0)), dtype))


def sinc(x: Operand, /) -> NDArray:
    """sin(pi x) / (pi x), and 1 at zero."""
    if _core._is_tracked(x):
        return _gradient_rules.sinc(x)
    turned = as_inexact(x) * math.pi
    return result(_core.where(turned == 0, 1, _core.sin(turned) / turned))


def xlogy(x: Operand, y: Operand, /) -> NDArray:
    """x log(y), and 0 where x is 0 unless y is NaN."""
    factor, argument = _operands(x, y)
    dtype = common_dtype(_device_of(factor, argument), factor, argument, 0.0)
    argument = cast(argument if isinstance(argument, NDArray) else beside(argument, factor), dtype)
    if _core._is_tracked(factor, argument):
        return _gradient_rules.xlogy(factor, argument)
    vanishes = _core.equal(factor, 0) if isinstance(factor, NDArray) else factor == 0
    return result(_core.where(~_core.isnan(argument) & vanishes, 0, factor * _core.log(argument)))


def _halley_step(x: NDArray, size: NDArray, rest: NDArray) -> NDArray:
    """Towards the x whose erf is `size` and whose erfc is `rest`, tripling the right digits."""
    excess = _core.where(size < 0.5, _core.erf(x) - size, rest - _core.erfc(x))
    step = excess * _core.exp(x * x) * (math.sqrt(math.pi) / 2)
    return x - step / (1 + x * step)


def _single_erfinv(size: NDArray, rest: NDArray) -> NDArray:
    # Winitzki's approximation, in a form that does not cancel, is right to about three digits.
    depth = -_core.where(size < 0.5, _core.log1p(-size * size), _core.log(rest * (1 + size)))
    middle = 2 / (math.pi * 0.147) - depth / 2
    x = _core.sqrt(depth / 0.147 / (_core.sqrt(middle * middle + depth / 0.147) + middle))
    return _halley_step(_halley_step(x, size, rest), size, rest)


def erfinv(y: Operand, /) -> NDArray:
    """The inverse of `erf`."""
    if _core._is_tracked(y):
        return _gradient_rules.erfinv(y)
    array = as_inexact(as_real(y, "erfinv"))
    size = _core.abs(widened(array))
    rest = 1 - size
    x = _single_erfinv(cast(size, _core.float32), cast(rest, _core.float32))
    if array.itemsize == 8:
        x = _halley_step(x.astype(array.dtype), size, rest)
    return cast(_core.copysign(_core.where(size == 1, math.inf, x), array), array.dtype)


def isposinf(x: Operand, /) -> NDArray:
    """Whether each element is positive infinity."""
    return _core.equal(as_real(x, "isposinf"), math.inf)


def isneginf(x: Operand, /) -> NDArray:
    """Whether each element is negative infinity."""
    return _core.equal(as_real(x, "isneginf"), -math.inf)


def nan_to_num(
    x: Operand, /, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> NDArray:
    """With numbers in place of NaN and the infinities, which by default become the extremes."""
    array = as_array(x)
    if array.dtype.kind == "c":
        cleaned = complex(
            *[nan_to_num(p, True, nan, posinf, neginf) for p in (array.real, array.imag)]
        )
    elif is_inexact(array.dtype):
        largest = finfo(array).max
        cleaned = _core.where(isposinf(array), largest if posinf is None else posinf, array)
        cleaned = _core.where(isneginf(array), -largest if neginf is None else neginf, cleaned)
        cleaned = cast(_core.where(_core.isnan(array), nan, cleaned), array.dtype)
    else:
        return result(_core.copy(array) if copy else array)
    if copy:
        return result(cleaned)
    array[...] = cleaned
    return array


def isclose(
    a: Operand, b: Operand, /, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> NDArray:
    """Whether |a - b| <= atol + rtol |b|, element by element."""
    x, y = _operands(a, b)
    if isinstance(y, NDArray):
        y = as_inexact(y)
        bounded, missing = _core.isfinite(y), _core.isnan(y)
    else:
        y = y * 1.0
        bounded, missing = builtins.abs(y) < math.inf, y != y
    close: NDArray = (builtins.abs(x - y) <= atol + rtol * builtins.abs(y)) & bounded | (x == y)
    return close | (x != x) & missing if equal_nan else close


def allclose(
    a: Operand, b: Operand, /, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Operand, a2: Operand, /, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and values."""
    if (found := _strings.compare_whole(a1, a2)) is not None:
        return found
    try:
        x, y = as_arrays(a1, a2)
    except (TypeError, ValueError):  # None, a string or a ragged list equals no array
        if isinstance(a1, NDArray) and isinstance(a2, NDArray):
            raise
        return False
    return _same_values(x, y, equal_nan)


def _same_values(x: NDArray, y: NDArray, equal_nan: bool) -> bool:
    if x.shape != y.shape:
        return False
    return bool(((x == y) | _core.isnan(x) & _core.isnan(y) if equal_nan else x == y).all())


def content_equals(a: Operand, b: Operand, /) -> bool:
    """Whether two arrays have the same shape, dtype and values."""
    if (found := _strings.compare_whole(a, b)) is not None:
        return found
    x, y = as_arrays(a, b)
    return x.dtype is y.dtype and _same_values(x, y, False)
