"""`dask.array.random` on the ndres back end.

Dask gives each chunk a seed, makes a generator of it in the task, and calls a method by NumPy's
name. A task can run twice, so nothing here changes its seed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.array import random as dask_random

from ndres import _core, _fallback
from ndres._core import NDArray
from ndres._dask import tasks
from ndres._generator import Generator


class Draws:
    """A generator with all of NumPy's methods. Those that ndres lacks go through the fallback."""

    def __init__(self, seed: Any = None) -> None:
        is_sequence = isinstance(seed, np.random.SeedSequence)
        self._seed_seq = seed if is_sequence else np.random.SeedSequence(seed)

    def _generator_for_dask(self) -> "Draws":
        return self

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(name)
        return functools.partial(self._draw, name)

    def _draw(self, name: str, /, *args: Any, like: NDArray | None = None, **kwargs: Any) -> Any:
        if like is None:
            like = _core.empty(0, device=_core._common_device(*args, *kwargs.values()))
        with tasks.lasting_manager(like.device).use():
            if hasattr(Generator, name):
                return getattr(Generator(self._seed_seq), name)(*args, **kwargs)
            method = getattr(np.random.default_rng(self._seed_seq), name)
            drawn = _fallback.run(f"random.{name}", method, args, kwargs, like)
            return _core.asarray(drawn)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Called while the graph is built, on the user's own generator, which has to move on."""
        (seed,) = self._seed_seq.spawn(1)
        Generator(seed).shuffle(x, axis)

    # RandomState's names

    def random_sample(self, **kwargs: Any) -> Any:
        return self._draw("random", **kwargs)

    def randint(self, *args: Any, **kwargs: Any) -> Any:
        return self._draw("integers", *args, **kwargs)

    def random_integers(self, low: Any, high: Any = None, **kwargs: Any) -> Any:
        bounds = (1, low) if high is None else (low, high)
        return self._draw("integers", *bounds, endpoint=True, **kwargs)

    def tomaxint(self, **kwargs: Any) -> Any:
        return self._draw("integers", np.iinfo(np.int64).max, endpoint=True, **kwargs)


def _is_ours(rng: Any) -> bool:
    return getattr(rng, "_RandomState", None) is Draws or isinstance(
        getattr(rng, "_bit_generator", None), Draws
    )


_wrap_func: Callable[..., Any] = dask_random._wrap_func
_choice: Callable[..., Any] = dask_random.RandomState.choice


def _draw_array(rng: Any, *args: Any, **kwargs: Any) -> Any:
    """`like` carries today's device to the tasks, and sets their keys apart from NumPy's."""
    if _is_ours(rng):
        args, kwargs = _fallback.map_nested(_sliceable, (args, kwargs))
        kwargs["like"] = _core.empty(0).detach()
    return _wrap_func(rng, *args, **kwargs)


def _sliceable(value: Any) -> Any:
    """Dask cuts a parameter into chunks only if it is NumPy's."""
    return value.to_numpy() if type(value) is NDArray else value


@functools.wraps(_choice)
def _choose(
    self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None, chunks: Any = "auto"
) -> Any:
    """Dask's own would take the back end from the configuration of the worker."""
    if not _is_ours(self):
        return _choice(self, a, size, replace, p, chunks)
    generator = dask_random.Generator(Draws(self._numpy_state.randint(2**32, size=4)))
    return generator.choice(a, size, replace, p, chunks=chunks)


dask_random._wrap_func = _draw_array
dask_random.RandomState.choice = _choose  # type: ignore[method-assign]
