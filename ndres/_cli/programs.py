"""The programs that the benchmark times, written as users write them, for any array namespace."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

Array = Any
Namespace = Any
Function = Callable[..., Any]
Inputs = Callable[[np.random.Generator, int, Any], list[Array]]


@dataclass(frozen=True)
class Program:
    """`run(xp, *operands)` gives an array or a tuple of them.

    `writes` has the positions of the operands that `run` changes. `twin` then gives the same
    `outputs` without writing, for a library whose arrays are immutable.
    """

    run: Function
    writes: tuple[int, ...] = ()
    twin: Function | None = None

    def outputs(self, xp: Namespace, *operands: Array) -> list[Array]:
        """Run it, and give the results and any other operand that it wrote."""
        result = self.run(xp, *operands)
        results = result if isinstance(result, tuple) else (result,)
        return [*results, *(operands[i] for i in self.writes if operands[i] is not result)]


# With each, `inputs(rng, n, dtype)`, which makes NumPy operands for about `n` elements of work.
ProgramSet = dict[str, tuple[Program, Inputs]]

PROGRAMS: ProgramSet = {}


def program(
    inputs: Inputs,
    writes: tuple[int, ...] = (),
    twin: Function | None = None,
    into: ProgramSet = PROGRAMS,
) -> Callable[[Function], Function]:
    def register(run: Function) -> Function:
        into[run.__name__] = Program(run, writes, twin), inputs
        return run

    return register


def uniform(shapes: Callable[[int], list[tuple[int, ...]]]) -> Inputs:
    """Operands in [0.1, 1.1) with the shapes that `shapes(n)` lists."""
    return lambda rng, n, dtype: [(rng.random(s) + 0.1).astype(dtype) for s in shapes(n)]


def vectors(count: int) -> Inputs:
    return uniform(lambda n: [(n,)] * count)


def grids(count: int) -> Inputs:
    return uniform(lambda n: [(isqrt(n), isqrt(n))] * count)


@program(vectors(3))
def polynomial(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    return 2 * a + 3 * b * c - a * a + c / 2


@program(vectors(1))
def gelu(xp: Namespace, x: Array) -> Array:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@program(vectors(4))
def haversine(xp: Namespace, lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Array:
    north = xp.sin((lat2 - lat1) / 2) ** 2
    east = xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    return 12742 * xp.asin(xp.sqrt(north + east))


@program(lambda rng, n, dtype: [v + 1 for v in vectors(3)(rng, n, dtype)])
def option_price(xp: Namespace, spot: Array, strike: Array, years: Array) -> Array:
    def normal_cdf(z: Array) -> Array:
        return 1 / (1 + xp.exp(-1.5976 * z - 0.070566 * z * z * z))

    spread = 0.3 * xp.sqrt(years)
    d = (xp.log(spot / strike) + 0.065 * years) / spread
    return spot * normal_cdf(d) - strike * xp.exp(-0.02 * years) * normal_cdf(d - spread)


@program(vectors(2))
def huber_loss(xp: Namespace, predicted: Array, observed: Array) -> Array:
    error = xp.abs(predicted - observed)
    return xp.mean(xp.where(error < 0.5, 0.5 * error**2, 0.5 * (error - 0.25)))


@program(uniform(lambda n: [(max(n // 1000, 1), 1000)]))
def softmax(xp: Namespace, x: Array) -> Array:
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


@program(uniform(lambda n: [(max(n // 768, 1), 768), (768,), (768,)]))
def layer_norm(xp: Namespace, x: Array, gain: Array, bias: Array) -> Array:
    centred = x - xp.mean(x, axis=1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred**2, axis=1, keepdims=True) + 1e-5) * gain + bias


@program(uniform(lambda n: [(n // 50, 50)]))
def standardize_columns(xp: Namespace, x: Array) -> Array:
    return (x - xp.mean(x, axis=0)) / xp.std(x, axis=0)


@program(uniform(lambda n: [(max(n // 512, 1), 16), (32, 16)]))
def nearest_centre(xp: Namespace, points: Array, centres: Array) -> Array:
    return xp.min(xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2), axis=1)


@program(uniform(lambda n: [(isqrt(n // 3), 3), (isqrt(n // 3),)]))
def gravity(xp: Namespace, position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    pull = mass[None, :] * (xp.sum(offset * offset, axis=2) + 0.01) ** -1.5
    return xp.sum(offset * pull[:, :, None], axis=1)


@program(uniform(lambda n: [(isqrt(n // 3), isqrt(n // 3), 3)]))
def image_edges(xp: Namespace, rgb: Array) -> Array:
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    dx = grey[1:-1, 2:] - grey[1:-1, :-2]
    dy = grey[2:, 1:-1] - grey[:-2, 1:-1]
    return xp.clip(xp.sqrt(dx * dx + dy * dy), 0.0, 0.5)


def pure_heat_steps(xp: Namespace, u: Array) -> list[Array]:
    for _ in range(4):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u = u.at[1:-1, 1:-1].set(u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1]))
    return [u]


@program(grids(1), writes=(0,), twin=pure_heat_steps)
def heat_steps(xp: Namespace, u: Array) -> Array:
    for _ in range(4):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def pure_adam_step(
    xp: Namespace, weight: Array, grad: Array, mean: Array, square: Array
) -> list[Array]:
    mean = 0.9 * mean + 0.1 * grad
    square = 0.999 * square + 0.001 * grad * grad
    return [weight - 1e-3 * mean / (xp.sqrt(square) + 1e-8), mean, square]


@program(vectors(4), writes=(0, 2, 3), twin=pure_adam_step)
def adam_step(xp: Namespace, weight: Array, grad: Array, mean: Array, square: Array) -> Array:
    mean *= 0.9
    mean += 0.1 * grad
    square *= 0.999
    square += 0.001 * grad * grad
    weight -= 1e-3 * mean / (xp.sqrt(square) + 1e-8)
    return weight


def pure_clean_readings(xp: Namespace, reading: Array, quality: Array) -> list[Array]:
    reading = xp.where(quality < 0.3, 0.0, reading)
    reading = xp.where(reading > 1.0, 1.0, reading)
    return [xp.sum(reading * quality) / xp.sum(quality), reading]


@program(vectors(2), writes=(0,), twin=pure_clean_readings)
def clean_readings(xp: Namespace, reading: Array, quality: Array) -> Array:
    reading[quality < 0.3] = 0.0
    reading[reading > 1.0] = 1.0
    return xp.sum(reading * quality) / xp.sum(quality)
