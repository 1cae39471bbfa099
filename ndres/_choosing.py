"""Permutations, choices and multinomial counts, composed of draws and gathers.

An order is made on the host, and a weighted choice from integer weights, so both are the same on
every device.
"""

import math
import operator
from collections.abc import MutableSequence
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray, _RandomStream
from ndres._draws import (
    BINOMIAL,
    BITS,
    BOUNDED,
    EXPONENTIAL,
    Size,
    anywhere,
    chance,
    everywhere,
    real,
    trials,
    where_it_is,
)
from ndres._scans import cumsum
from ndres._selecting import take_along_axis
from ndres._sorting import argsort, searchsorted, topk
from ndres._support import (
    Operand,
    along,
    axis_index,
    beside,
    cast,
    default_float,
    integers,
    result,
)

WEIGHT_OF_ONE = 2.0**62
ROUNDINGS: dict[Any, float] = {_core.bfloat16: 2**-7, _core.float16: 2**-10, _core.float32: 2**-23}

# So many elements are sorted in less time than the steps of a cleverer way take.
FEW = 2048


def _pick(population: Any, indices: NDArray, axis: int) -> Any:
    """Python objects and text, which no device holds, are left to NumPy."""
    if type(population) is np.ndarray:
        if population.dtype.kind in "OSUTMm" or population.dtype.names:
            return population.take(np.asarray(indices), axis)
        if population.size > 4 * indices.size:  # upload only what was picked
            return result(beside(population.take(np.asarray(indices), axis), indices))
        population = beside(population, indices)
    return population[along(axis, _core._below(indices, population.shape[axis]))]


def permutation(rng: _RandomStream, x: Operand, axis: int) -> Any:
    if type(x) is int or isinstance(x, np.integer):
        length = max(int(x), 0)
        return rng._deal(length, length)
    x = where_it_is(x)
    axis = axis_index(axis, x.ndim)
    return _pick(x, rng._deal(x.shape[axis], x.shape[axis], x), axis)


def permuted(rng: _RandomStream, x: Operand, axis: int | None) -> Any:
    x = where_it_is(x)
    if axis is None:
        return permutation(rng, x.reshape(-1), 0).reshape(x.shape)
    axis = axis_index(axis, x.ndim)
    orders = rng._deal(x.shape[axis], x.size, x)
    orders = orders.reshape(x.swapaxes(axis, -1).shape).swapaxes(axis, -1)
    return take_along_axis(beside(x, orders), orders, axis)


def shuffle(rng: _RandomStream, x: Any, axis: int) -> None:
    if type(x) is list and axis == 0:
        x[:] = [x[source] for source in rng._deal(len(x), len(x)).tolist()]
    elif isinstance(x, NDArray | np.ndarray):
        axis = axis_index(axis, x.ndim)
        order = rng._deal(x.shape[axis], x.shape[axis], x)
        x[...] = x[along(axis, order)] if isinstance(x, NDArray) else x.take(order, axis)
    elif not isinstance(x, MutableSequence):
        raise TypeError(f"shuffle needs an array or a mutable sequence, not {type(x).__name__}")
    elif axis != 0:
        raise NotImplementedError("Axis argument is only supported on arrays")
    else:
        items = list(x)
        shuffle(rng, items, 0)
        for place, item in enumerate(items):
            x[place] = item


def _rounding_of(given: Operand) -> float:
    """The relative precision of probabilities as they were given."""
    return ROUNDINGS.get(getattr(given, "dtype", None), 2.0**-52)


def _probabilities(given: Operand, length: int) -> Any:
    p = real(_core._constant(given))
    if np.ndim(p) != 1:
        raise ValueError("p must be 1-dimensional")
    if len(p) != length:
        raise ValueError("a and p must have same size")
    if type(p) is NDArray:
        p = cast(p, default_float(p.device))
    total = p.sum()
    if not everywhere(p >= 0):
        problem = "contain NaN" if total != total else "are not non-negative"
        raise ValueError(f"Probabilities {problem}")
    if abs(total - 1) > math.sqrt(max(_rounding_of(given), _rounding_of(p))):
        raise ValueError("Probabilities do not sum to 1")
    return p


def _weighted(rng: _RandomStream, p: Any, shape: tuple[int, ...], like: Any) -> NDArray:
    weights = (p * WEIGHT_OF_ONE).astype(np.int64)
    if type(p) is NDArray:
        ends = cumsum(weights)
        spots = rng._draw(BOUNDED, shape, first=ends[-1] - 1, like=like)
    else:
        ends = weights.cumsum()
        spots = rng._draw(BOUNDED, shape, first=int(ends[-1]) - 1, like=like)
    return searchsorted(beside(ends, spots), spots, "right")


def _weighted_distinct(rng: _RandomStream, p: Any, count: int, like: Any) -> NDArray:
    """A race of exponential clocks ends in the order of drawing one by one without replacement."""
    if (p > 0).sum() < count:
        raise ValueError("Fewer non-zero entries in p than size")
    times = rng._draw(EXPONENTIAL, len(p), like=p if type(p) is NDArray else like)
    # As logarithms, since a chance may be too small for the device's floats, or for a quotient.
    with np.errstate(divide="ignore"):
        logarithms = beside(np.log(p).astype(times.dtype), times)
    ends = _core.log(times) - logarithms
    return argsort(ends)[:count].copy() if len(p) <= FEW else topk(ends, count, -1, False).indices


def choice(rng: _RandomStream, a: Operand, size: Size, replace: bool, p: Operand, axis: int) -> Any:
    shape = () if size is None else integers(size)
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    count = math.prod(shape)
    population = None if type(a) is int else where_it_is(a)
    if population is None or population.ndim == 0:
        try:
            population, length = None, operator.index(a)
        except TypeError:
            raise ValueError(f"a must be a sequence or an integer, not {type(a)}") from None
        if length <= 0 and count:
            raise ValueError("a must be a positive integer unless no samples are taken")
    else:
        axis = axis_index(axis, population.ndim)
        length = population.shape[axis]
        if length == 0 and count:
            raise ValueError("a cannot be empty unless no samples are taken")
    if p is not None:
        p = _probabilities(p, length)

    if count == 0 or (replace and p is None):
        indices = rng._draw(BOUNDED, shape, first=max(length - 1, 0), like=a)
    elif replace:
        indices = _weighted(rng, p, shape, a)
    elif count > length:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    elif p is None:
        indices = rng._deal(length, count, a).reshape(shape)
    else:
        indices = _weighted_distinct(rng, p, count, a).reshape(shape)
    return result(indices) if population is None else _pick(population, result(indices), axis)


def _masses(pvals: Operand) -> Any:
    """A copy in which the last of each row is what the others leave, as NumPy has it."""
    masses = chance(_core._constant(pvals), "pvals")
    if np.ndim(masses) == 0 or masses.shape[-1] == 0:
        raise ValueError("pvals must have at least 1 dimension, and its last must not be empty")
    masses = masses.astype(default_float(masses.device) if type(masses) is NDArray else float)
    rest = 1 - masses[..., :-1].sum(axis=-1)
    if anywhere(rest < -max(1e-12, 8 * _rounding_of(pvals), 8 * _rounding_of(masses))):
        raise ValueError("sum(pvals[:-1]) > 1.0")
    masses[..., -1] = rest * (rest > 0)
    return masses


def multinomial(rng: _RandomStream, n: Operand, pvals: Operand, size: Size) -> NDArray:
    """Folds the upper half of the outcomes onto the lower until one is left, and then undoes the
    folds, with a binomial draw for what each upper half gets."""
    pvals = where_it_is(pvals)
    if size is None and (row := rng._count_outcomes(n, pvals)) is not None:
        return row
    n, masses = trials(n), _masses(pvals)
    batch = np.broadcast_shapes(np.shape(n), masses.shape[:-1])
    shape = batch if size is None else integers(size)
    if shape != batch and np.broadcast_shapes(shape, batch) != shape:
        raise ValueError(f"Output size {shape} is not compatible with the inputs' shape {batch}")

    outcomes = end = masses.shape[-1]
    folds = []
    while end > 1:
        start = (end + 1) // 2
        upper, lower = masses[..., start:end], masses[..., : end - start]
        total = lower + upper
        folds.append((start, end, upper / (total + (total == 0))))
        lower[...] = total
        end = start

    anchor = rng._draw(BITS, 0, like=masses if type(masses) is NDArray else n)
    counts = _core._new(anchor, (*shape, outcomes), _core.int64, "C")
    counts[..., 0] = n
    for start, end, share in reversed(folds):
        lower = counts[..., : end - start]
        moved = rng._draw(BINOMIAL, first=lower, second=share)
        lower -= moved
        counts[..., start:end] = moved
    return counts
