"""Random numbers that are made inside fused kernels, and are the same on every device.

The functions of this module draw from the default generator of their operands' device, or of the
current one. `default_rng` makes a generator of your own.
"""

import functools
import types
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ndres import _core
from ndres._core import Device, NDArray, _common_device
from ndres._draws import NORMAL, UNIFORM, Size, chance
from ndres._generator import Generator, Words, words_of_seed
from ndres._support import DTypeLike, Operand, as_inexact, cast, result, widened

__all__ = [
    "Generator",
    "binomial",
    "choice",
    "default_generator",
    "default_rng",
    "exponential",
    "gamma",
    "integers",
    "multinomial",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "seed",
    "shuffle",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "truncated_normal",
    "uniform",
]

P = ParamSpec("P")
R = TypeVar("R")


class _Defaults(dict[Device, Generator]):
    """Each device's generator, made at first use, since listing the devices would load OpenCL."""

    words: Words | None = None  # of the seed that was given for all devices

    def __missing__(self, device: Device) -> Generator:
        # Unlike the current manager, a new one is never capped.
        with _core.NDManager(device):
            generator = Generator(0, device=device).detach()
        generator._start(self.words)
        return self.setdefault(device, generator)


_defaults = _Defaults()


def default_rng(seed: Any = None, *, device: Device | str | None = None) -> Generator:
    """A new generator, owned by the current manager. A Generator is returned as it is.

    The seed is an integer, a sequence of them, or NumPy's SeedSequence or Generator; with None it
    comes from the operating system. Without a device, each draw is on the current one.
    """
    if hasattr(seed, "_generator_for_dask"):  # which calls this by name, in each task
        return seed._generator_for_dask()  # type: ignore[no-any-return]
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


def default_generator(device: Device | str | None = None) -> Generator:
    """The generator that this module's functions use on a device, by default the current one."""
    return _defaults[_common_device() if device is None else Device(device)]


def seed(seed: Any = None, device: Device | str | None = None) -> None:
    """Seed the default generator of one device, or those of all, which then draw alike."""
    words = None if seed is None else words_of_seed(seed)
    chosen = list(_defaults) if device is None else [Device(device)]
    if device is None:
        _defaults.words = words
    for each in chosen:
        if _defaults[each].closed:
            del _defaults[each]
        _defaults[each]._start(words)


def rand(*shape: int, dtype: DTypeLike = None, device: Device | str | None = None) -> NDArray:
    """Uniform in [0, 1), with the shape as separate arguments."""
    return _defaults[Device(device) if device else _common_device()]._draw(UNIFORM, shape, dtype)


def randn(*shape: int, dtype: DTypeLike = None, device: Device | str | None = None) -> NDArray:
    """Standard normal, with the shape as separate arguments."""
    return _defaults[Device(device) if device else _common_device()]._draw(NORMAL, shape, dtype)


def randint(
    low: Operand, high: Operand = None, size: Size = None, dtype: DTypeLike = _core.int64
) -> NDArray:
    """Integers from low up to, not including, high; with one bound, from 0."""
    return _defaults[_common_device(low, high)].integers(low, high, size, dtype)


def _on_default(method: Callable[Concatenate[Generator, P], R]) -> Callable[P, R]:
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs:
            return method(_defaults[_common_device(*args, *kwargs.values())], *args, **kwargs)
        return method(_defaults[_common_device(*args)], *args, **kwargs)

    functools.update_wrapper(function, types.MethodType(method, _defaults))  # hides `self`
    function.__module__, function.__qualname__ = __name__, method.__name__
    return function


binomial = _on_default(Generator.binomial)
choice = _on_default(Generator.choice)
exponential = _on_default(Generator.exponential)
gamma = _on_default(Generator.gamma)
integers = _on_default(Generator.integers)
multinomial = _on_default(Generator.multinomial)
normal = _on_default(Generator.normal)
permutation = _on_default(Generator.permutation)
poisson = _on_default(Generator.poisson)
random = random_sample = _on_default(Generator.random)
shuffle = _on_default(Generator.shuffle)
standard_exponential = _on_default(Generator.standard_exponential)
standard_gamma = _on_default(Generator.standard_gamma)
standard_normal = _on_default(Generator.standard_normal)
truncated_normal = _on_default(Generator.truncated_normal)
uniform = _on_default(Generator.uniform)


def dropout(x: Operand, /, p: float = 0.5, rng: Any = None, *, training: bool = True) -> NDArray:
    """Zero each element with the chance p, and divide the rest by 1 - p, which keeps the mean.

    `rng` is a Generator or a seed. The choice is made inside the kernels that use the result.
    """
    array = as_inexact(x)
    p = chance(float(p), "p")
    if not training or p == 0:
        return _core.positive(array)
    generator = _defaults[array.device] if rng is None else default_rng(rng)
    kept = generator._draw(UNIFORM, array.shape, _core.float32, like=array) >= p
    scaled = cast(widened(array) * (1 / (1 - p) if p < 1 else 0), array.dtype)
    return result(_core.where(kept, scaled, 0))
