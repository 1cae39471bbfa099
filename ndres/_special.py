"""The special functions that scipy.stats leans on, as formulas, and SciPy's own for the others.

SciPy's Array API support looks each function up in `ndres.special`. One that it did not find there
would give its result on the current device, whatever device the operand is on.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from ndres import _core, _fallback
from ndres._core import NDArray, where
from ndres._dtypes import finfo
from ndres._elementwise import xlogy
from ndres._support import (
    DType,
    Operand,
    as_array,
    as_inexact,
    as_real,
    beside,
    cast,
    common_dtype,
    result,
    widened,
)


def _real(x: Operand, function: str) -> tuple[NDArray, DType]:
    """The operand in the precision to work in, and the dtype of the result."""
    array = as_inexact(as_real(x, function))
    return widened(array), array.dtype


def _real_pair(x: Operand, y: Operand, function: str) -> tuple[NDArray, NDArray, DType]:
    anchor = y if type(y) is NDArray and type(x) is not NDArray else as_array(x)
    x, y = (v if type(v) in (bool, int, float) else beside(v, anchor) for v in (x, y))
    dtype = common_dtype(anchor.device, x, y, 0.0)
    first, second = (_real(cast(beside(v, anchor), dtype), function)[0] for v in (x, y))
    return first, second, dtype


def ndtr(x: Operand, /) -> NDArray:
    """The standard normal distribution function."""
    wide, dtype = _real(x, "ndtr")
    return cast(0.5 * _core.erfc(wide * -math.sqrt(0.5)), dtype)


def logit(p: Operand, /) -> NDArray:
    """log(p / (1 - p)), the inverse of `expit`."""
    wide, dtype = _real(p, "logit")
    # Near a half the quotient is near 1, where its rounding would be all of the logarithm.
    is_central = abs(wide - 0.5) < 0.25
    central = 2 * _core.atanh(where(is_central, 2 * wide - 1, 0))
    return result(cast(where(is_central, central, _core.log(wide / (1 - wide))), dtype))


def entr(x: Operand, /) -> NDArray:
    """-x log(x): 0 at zero, and minus infinity below it."""
    wide, dtype = _real(x, "entr")
    return result(cast(where(wide < 0, -math.inf, 0 - xlogy(wide, wide)), dtype))


def rel_entr(x: Operand, y: Operand, /) -> NDArray:
    """x log(x / y): 0 where x is zero and y is not negative, and infinity outside the domain."""
    x, y, dtype = _real_pair(x, y, "rel_entr")
    is_edge = ((x <= 0) | (y <= 0)) & (x == x) & (y == y)
    at_edge = cast(where((x == 0) & (y >= 0), 0, math.inf), dtype)
    # Each branch gets harmless operands where it is not taken, which keeps gradients finite.
    x, y = where(is_edge, 1, x), where(is_edge, 1, y)
    ratio = x / y
    is_near = (ratio > 0.5) & (ratio < 2)
    is_normal = (ratio > finfo(ratio).tiny) & (ratio < math.inf)
    near = _core.log1p(where(is_near, x - y, 0) / y)
    far = _core.log(where(is_normal, ratio, x)) - _core.log(where(is_normal, 1, y))
    return result(where(is_edge, at_edge, cast(x * where(is_near, near, far), dtype)))


@functools.cache
def lend(name: str) -> Callable[..., Any]:
    """SciPy's special function of that name, through the fallback."""
    missing = AttributeError(f"module 'ndres.special' has no attribute {name!r}")
    if name.startswith("_"):
        raise missing
    try:
        import scipy.special
    except ImportError:
        raise missing from None
    if name not in scipy.special.__all__:
        raise missing
    theirs: Callable[..., Any] = getattr(scipy.special, name)
    if isinstance(theirs, type):
        return theirs

    def function(*args: Any, **kwargs: Any) -> Any:
        return _fallback.run(f"special.{name}", theirs, args, kwargs, _core.empty(0))

    function.__name__ = function.__qualname__ = name
    function.__module__ = "ndres.special"
    function.__doc__ = f"As `scipy.special.{name}`, through the fallback."
    return function
