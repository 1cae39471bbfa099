"""nd.random.Generator: seeds and states, and the checks in front of each distribution.

The base class in C holds the state and records the draws. The commonest methods let plain numbers
pass before the general checks, which take as long as a small draw does.
"""

import functools
import operator
import os
import weakref
from collections.abc import Mapping
from math import inf
from typing import Any, Self, cast

import numpy as np

from ndres import _choosing, _core
from ndres._core import Device, NDArray, NDManager
from ndres._draws import (
    BINOMIAL,
    BOUNDED,
    EXPONENTIAL,
    GAMMA,
    NORMAL,
    POISSON,
    TRUNCATED_NORMAL,
    UNIFORM,
    Size,
    anywhere,
    chance,
    everywhere,
    not_negative,
    real,
    trials,
    whole,
    wrapped,
)
from ndres._pickling import check_version
from ndres._support import DType, DTypeLike, Operand, deliver, integers, result

Words = tuple[int, int, int, int]

STATE_VERSION = 1
STATE_WORDS = ("key", "stream", "position", "children")

_NUMBERS = float, int

# Ten deviations below the largest int64, as in NumPy.
LARGEST_POISSON_MEAN = 9.223372006484771e18

# Those that a forked child seeds again, so that it does not repeat its parent.
_unseeded: "weakref.WeakSet[Generator]" = weakref.WeakSet()


class Generator(_core._RandomStream):
    """A stream of random numbers, with the methods of NumPy's Generator. See `default_rng`."""

    __module__ = "ndres.random"
    __slots__ = ()

    def __init__(
        self,
        seed: Any = None,
        *,
        device: Device | str | None = None,
        name: str | None = None,
        manager: NDManager | None = None,
    ) -> None:
        super().__init__(name=name, manager=manager)
        self.device = device
        self._start(None if seed is None else words_of_seed(seed))

    def _start(self, words: Words | None) -> None:
        """From those words, or else from the operating system's entropy."""
        self._words = words or words_of_seed(None)
        (_unseeded.discard if words else _unseeded.add)(self)

    @property
    def state(self) -> dict[str, int]:
        """All that decides the numbers to come, as a dict of integers. Set it to go back there."""
        self._check_open()
        return {"version": STATE_VERSION, **dict(zip(STATE_WORDS, self._words, strict=True))}

    @state.setter
    def state(self, state: Mapping[str, int]) -> None:
        self._check_open()
        if not isinstance(state, Mapping):
            raise TypeError(f"a state is a dict, not {type(state).__name__}")
        if "version" in state:
            check_version("a Generator's state", state["version"], newest=STATE_VERSION)
        if missing := {"version", *STATE_WORDS} - set(state):
            raise ValueError(f"not a state of an ndres Generator: it lacks {sorted(missing)}")
        key, stream, position, children = words = [operator.index(state[w]) for w in STATE_WORDS]
        if not all(0 <= word < 2**64 for word in words):
            raise ValueError("the numbers of a state must be in range(2**64)")
        self._start((key, stream, position, children))

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_open()
        return _restore_generator, (STATE_VERSION, *self._words, self.device, self.name)

    def spawn(self, n_children: int) -> list[Self]:
        """New generators, independent of this one and of all its other children."""
        self._check_open()
        count = operator.index(n_children)
        if count < 0:
            raise ValueError("n_children must be non-negative")
        first = self._claim_children(count)
        family = np.array(self._words[:2], "<u8").view("<u4").tolist()
        children = [
            type(self)(
                np.random.SeedSequence(family, spawn_key=[number]),
                device=self.device,
                manager=self._manager_of_results(),
            )
            for number in range(first, first + count)
        ]
        if self in _unseeded:
            _unseeded.update(children)
        return children

    def _manager_of_results(self) -> NDManager:
        return self._draw(UNIFORM, 0, _core.float32).manager

    def _fill(
        self, out: Any, draw: int, size: Size, dtype: DTypeLike, first: Any = None
    ) -> NDArray:
        if not isinstance(out, NDArray | np.ndarray):
            raise TypeError(f"`out` must be an array, not {type(out).__name__}")
        if dtype is not None and out.dtype != dtype:
            raise TypeError(
                "Supplied output array has the wrong type. "
                f"Expected {np.dtype(dtype)}, got {out.dtype}"
            )
        if size is not None and integers(size) != out.shape:
            raise ValueError("size must match out.shape when used together")
        out[...] = self._draw(draw, out.shape, out.dtype, first=first, like=out)
        return cast(NDArray, out)

    def random(self, size: Size = None, dtype: DTypeLike = None, out: Any = None) -> NDArray:
        """Uniform in [0, 1)."""
        if out is None:
            return self._draw(UNIFORM, size, dtype)
        return self._fill(out, UNIFORM, size, dtype)

    def uniform(
        self, low: Operand = 0.0, high: Operand = 1.0, size: Size = None, *, dtype: DTypeLike = None
    ) -> NDArray:
        """Uniform from low to high. Rounding can give high itself, as in NumPy."""
        low, high = real(low), real(high)
        if NDArray in (type(low), type(high)):  # whose own dtype may be too narrow for the span
            span = _core.subtract(high, low, dtype=dtype or _widest(low, high))
        else:
            span = high - low
        if not everywhere((span >= 0) & (span < inf)):
            if everywhere(abs(span) < inf):
                raise ValueError("high - low < 0")
            raise OverflowError("high - low range exceeds valid bounds")
        return self._draw(UNIFORM, size, dtype, low, span)

    def integers(
        self,
        low: Operand,
        high: Operand = None,
        size: Size = None,
        dtype: DTypeLike = _core.int64,
        endpoint: bool = False,
    ) -> NDArray:
        """Each integer from low up to high is as likely as any other; with one bound, from 0."""
        low, high = (0, whole(low)) if high is None else (whole(low), whole(high))
        if dtype is _core.int64 and type(low) is type(high) is int and 0 <= low < high < 2**63:
            return self._draw(BOUNDED, size, None, low or None, None, high - low - (not endpoint))
        dtype = np.dtype(dtype)
        least, most = _integer_range(dtype)
        problem = None
        if anywhere(low < least):
            problem = f"low is out of bounds for {dtype}"
        elif anywhere(high > most + (not endpoint)):
            problem = f"high is out of bounds for {dtype}"
        elif anywhere(low > high if endpoint else low >= high):
            problem = "low > high" if endpoint else "low >= high"
        if problem and (size is None or 0 not in integers(size)):
            raise ValueError(problem)
        shift = wrapped(low)
        span = wrapped(wrapped(wrapped(high) - shift) - (not endpoint))
        values = self._draw(BOUNDED, size, None, shift, None, span)
        return values if dtype == _core.int64 else result(values.astype(dtype))

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = None, out: Any = None
    ) -> NDArray:
        """Normal, with mean 0 and deviation 1."""
        if out is None:
            return self._draw(NORMAL, size, dtype)
        return self._fill(out, NORMAL, size, dtype)

    def normal(
        self,
        loc: Operand = 0.0,
        scale: Operand = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = None,
    ) -> NDArray:
        """Normal, with mean loc and deviation scale."""
        if not (type(loc) in _NUMBERS and type(scale) in _NUMBERS and scale >= 0):
            loc, scale = real(loc), not_negative(scale, "scale")
        return self._draw(NORMAL, size, dtype, loc, scale)

    def truncated_normal(
        self,
        loc: Operand = 0.0,
        scale: Operand = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike = None,
    ) -> NDArray:
        """As `normal`, but drawn again wherever it is more than two times scale from loc."""
        return self._draw(TRUNCATED_NORMAL, size, dtype, real(loc), not_negative(scale, "scale"))

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = None, method: str = "zig", out: Any = None
    ) -> NDArray:
        """Exponential, with mean 1. Either `method` gives the same numbers."""
        if out is None:
            return self._draw(EXPONENTIAL, size, dtype)
        return self._fill(out, EXPONENTIAL, size, dtype)

    def exponential(
        self, scale: Operand = 1.0, size: Size = None, *, dtype: DTypeLike = None
    ) -> NDArray:
        """Exponential, with mean scale."""
        return self._draw(EXPONENTIAL, size, dtype, None, not_negative(scale, "scale"))

    def standard_gamma(
        self, shape: Operand, size: Size = None, dtype: DTypeLike = None, out: Any = None
    ) -> NDArray:
        """Gamma, with scale 1."""
        shape = not_negative(shape, "shape")
        if out is None:
            return self._draw(GAMMA, size, dtype, None, None, shape)
        return self._fill(out, GAMMA, size, dtype, shape)

    def gamma(
        self, shape: Operand, scale: Operand = 1.0, size: Size = None, *, dtype: DTypeLike = None
    ) -> NDArray:
        """Gamma, with mean shape * scale."""
        shape = not_negative(shape, "shape")
        return self._draw(GAMMA, size, dtype, None, not_negative(scale, "scale"), shape)

    def poisson(self, lam: Operand = 1.0, size: Size = None) -> NDArray:
        """Poisson counts, with mean lam."""
        if not (type(lam) is float and 0 <= lam <= LARGEST_POISSON_MEAN):
            lam = real(lam)
            if not everywhere((lam >= 0) & (lam < inf) & (lam <= LARGEST_POISSON_MEAN)):
                too_large = everywhere(lam >= 0)
                raise ValueError("lam value too large" if too_large else "lam < 0 or lam is NaN")
        return self._draw(POISSON, size, None, None, None, lam)

    def binomial(self, n: Operand, p: Operand, size: Size = None) -> NDArray:
        """The number of hits in n trials that each hit with the chance p."""
        if not (type(n) is int and n >= 0 and type(p) is float and 0 <= p <= 1):
            n, p = trials(n), chance(p, "p")
        return self._draw(BINOMIAL, size, None, None, None, n, p)

    def multinomial(self, n: Operand, pvals: Operand, size: Size = None) -> NDArray:
        """How often each outcome comes up in n trials. The last has the chance that is left."""
        return _choosing.multinomial(self, n, pvals, size)

    def choice(
        self,
        a: Operand,
        size: Size = None,
        replace: bool = True,
        p: Operand = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """A sample from an axis of a, or from range(a). It is always in random order."""
        return _choosing.choice(self, a, size, replace, p, axis)

    def permutation(self, x: Operand, axis: int = 0) -> Any:
        """A copy of x, or range(x), in random order along an axis."""
        return _choosing.permutation(self, x, axis)

    def permuted(self, x: Operand, *, axis: int | None = None, out: Any = None) -> Any:
        """A copy of x in which each slice along the axis has a random order of its own."""
        shuffled = _choosing.permuted(self, x, axis)
        return shuffled if out is None else deliver(shuffled, out)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put an NDArray, a NumPy array or a list in random order along an axis, in place."""
        _choosing.shuffle(self, x, axis)


def words_of_seed(seed: Any) -> Words:
    if isinstance(seed, np.random.BitGenerator):
        seed = np.random.Generator(seed)
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        seed = int.from_bytes(seed.bytes(16), "little")
    elif isinstance(seed, NDArray):
        seed = seed.tolist()
    if not isinstance(seed, np.random.SeedSequence):
        seed = np.random.SeedSequence(seed)
    key, stream = seed.generate_state(2, np.uint64).tolist()
    return key, stream, 0, 0


def _widest(*operands: Operand) -> DType:
    return _core.float64 if _core._common_device(*operands).has_float64 else _core.float32


@functools.cache
def _integer_range(dtype: DType) -> tuple[int, int]:
    if dtype.kind not in "biu":
        raise TypeError(f"Unsupported dtype {dtype!r} for integers")
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _restore_generator(version: int, *fields: Any) -> Generator:
    check_version("a pickled Generator", version, newest=STATE_VERSION)
    *words, device, name = fields
    generator = Generator(0, device=device, name=name)
    generator.state = {"version": version, **dict(zip(STATE_WORDS, words, strict=True))}
    return generator


def _seed_unseeded_again() -> None:
    for generator in list(_unseeded):
        generator._start(None)


os.register_at_fork(after_in_child=_seed_unseeded_again)
