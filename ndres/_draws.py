"""What the files of nd.random share: the numbers of the draws, and the reading of parameters.

A parameter stays where it is while it is checked: a number, a NumPy array or an NDArray. So only a
parameter that is on a device makes a draw wait for that device.
"""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from ndres._core import _DRAWS, NDArray
from ndres._support import Operand

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None

BITS = _DRAWS.index("bits")
UNIFORM = _DRAWS.index("uniform")
EXPONENTIAL = _DRAWS.index("exponential")
NORMAL = _DRAWS.index("normal")
BOUNDED = _DRAWS.index("bounded")
TRUNCATED_NORMAL = _DRAWS.index("truncated_normal")
GAMMA = _DRAWS.index("gamma")
POISSON = _DRAWS.index("poisson")
BINOMIAL = _DRAWS.index("binomial")


def anywhere(truth: Any) -> bool:
    return truth if type(truth) is bool else bool(truth.any())


def everywhere(truth: Any) -> bool:
    return truth if type(truth) is bool else bool(truth.all())


def where_it_is(x: Operand) -> Any:
    """An NDArray as it is, and anything else as a NumPy array."""
    if isinstance(x, NDArray):
        return x
    array = np.asanyarray(x)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError("a draw would ignore the mask of a masked array; use filled or compressed")
    return np.asarray(array)


def real(x: Operand) -> Any:
    """A Python number, an NDArray, or a NumPy array of float64."""
    if type(x) is float or type(x) is int:
        return x
    array = where_it_is(x)
    if array.dtype.kind in "cSUT" or x is None:
        raise TypeError(f"a parameter of a distribution must be real, not {array.dtype}")
    if type(array) is NDArray:
        return array
    return array.astype(np.float64, copy=False) if array.ndim else float(array)


def whole(x: Operand) -> Any:
    """A Python int, or an array of integers. Fractions are cut off."""
    if type(x) is int:
        return x
    array = where_it_is(x)
    if type(array) is not NDArray and array.ndim == 0:
        return int(array)
    if array.dtype.kind == "f" and isinstance(x, list | tuple):  # perhaps beyond int64
        return np.frompyfunc(int, 1, 1)(np.asarray(x, object))
    return array if array.dtype.kind in "iuO" else array.astype(np.int64)


def wrapped(x: Any) -> Any:
    """What `whole` gives, modulo 2**64, as int64."""
    if type(x) is int or x.dtype.kind == "O":
        x = (x + 2**63) % 2**64 - 2**63
    return x if type(x) is int else x.astype(np.int64, copy=False)


def not_negative(x: Operand, name: str) -> Any:
    if (type(x) is float or type(x) is int) and x >= 0:
        return x
    x = real(x)
    if anywhere(x < 0):
        raise ValueError(f"{name} < 0")
    return x


def chance(x: Operand, name: str) -> Any:
    x = real(x)
    if not everywhere((x >= 0) & (x <= 1)):
        raise ValueError(f"{name} < 0, {name} > 1 or {name} contains NaNs")
    return x


def trials(n: Operand) -> Any:
    n = whole(n)
    if anywhere(n < 0):
        raise ValueError("n < 0")
    if anywhere(n >= 2**63):
        raise OverflowError("n is too large for int64")
    return n
