"""The benchmark's second set: programs from other fields, with the layouts and dtypes that the
first lacks. They show whether a gain on the first set is general.

Integer and complex operands are as wide as the float that is asked for, or its pair.
"""

import functools
from math import isqrt
from typing import Any

import numpy as np

from ndres._cli import programs
from ndres._cli.programs import Array, Namespace, ProgramSet, grids, uniform, vectors

FIELD_PROGRAMS: ProgramSet = {}
program = functools.partial(programs.program, into=FIELD_PROGRAMS)

ROWS = 32


def _keys(rng: np.random.Generator, n: int, dtype: Any) -> list[Array]:
    return [rng.integers(2**31, size=n, dtype=f"i{np.dtype(dtype).itemsize}")]


def _cells(rng: np.random.Generator, n: int, dtype: Any) -> list[Array]:
    return [rng.integers(2, size=(isqrt(n), isqrt(n)), dtype=np.uint8)]


def _pictures(rng: np.random.Generator, n: int, dtype: Any) -> list[Array]:
    side = isqrt(n // 3)
    return [rng.integers(256, size=(side, side, depth), dtype=np.uint8) for depth in (3, 3, 1)]


def _phasors(rng: np.random.Generator, n: int, dtype: Any) -> list[Array]:
    return [(rng.random((2, n, 2)) - 0.5).astype(dtype).view(np.result_type(dtype, 1j))[..., 0]]


def _cube(n: int) -> tuple[int, int, int]:
    side = round(n ** (1 / 3))
    return side, side, side


@program(_keys)
def hash_keys(xp: Namespace, keys: Array) -> Array:
    mixed = ((keys >> 16) ^ keys) * 0x45D9F3B
    mixed = ((mixed >> 16) ^ mixed) * 0x45D9F3B
    return ((mixed >> 16) ^ mixed) % 10007


@program(_cells)
def game_of_life(xp: Namespace, cells: Array) -> Array:
    columns = cells[:-2] + cells[1:-1] + cells[2:]
    alive = cells[1:-1, 1:-1]
    neighbours = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - alive
    return (neighbours == 3) | ((neighbours == 2) & (alive == 1))


@program(_pictures)
def alpha_blend(xp: Namespace, front: Array, back: Array, alpha: Array) -> Array:
    weight = xp.astype(alpha, xp.int32)
    return xp.astype((front * weight + back * (255 - weight) + 127) // 255, xp.uint8)


@program(_phasors)
def julia_steps(xp: Namespace, planes: Array) -> Array:
    z, c = planes[0], planes[1]
    for _ in range(4):
        z = 0.9 * z * z + 0.5 * c
    return z


@program(_phasors)
def coherence(xp: Namespace, signals: Array) -> Array:
    first, second = signals[0], signals[1] + signals[0]
    power = xp.mean(xp.abs(first) ** 2) * xp.mean(xp.abs(second) ** 2)
    return xp.abs(xp.mean(first * xp.conj(second))) ** 2 / power


@program(uniform(lambda n: [(n // 4, 4)] * 2))
def compose_rotations(xp: Namespace, p: Array, q: Array) -> Array:
    a, b, c, d = (p[:, i] for i in range(4))
    w, x, y, z = (q[:, i] for i in range(4))
    parts = [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
    return xp.stack(parts, axis=1)


@program(uniform(lambda n: [(n // 3, 3)] * 2))
def reflect_rays(xp: Namespace, rays: Array, normals: Array) -> Array:
    unit = normals / xp.sqrt(xp.sum(normals * normals, axis=1, keepdims=True))
    return rays - 2 * xp.sum(rays * unit, axis=1, keepdims=True) * unit


@program(grids(2))
def strain(xp: Namespace, gradient: Array, rotation: Array) -> Array:
    return 0.5 * (gradient + gradient.T) - 0.1 * rotation.T * gradient


@program(uniform(lambda n: [(120, isqrt(n // 240), 2 * isqrt(n // 240)), (isqrt(n // 240), 1)]))
def climate_anomaly(xp: Namespace, temperature: Array, latitude: Array) -> Array:
    anomaly = temperature - xp.mean(temperature[:60], axis=0)
    return xp.sqrt(xp.mean(anomaly**2 * xp.cos(latitude), axis=(1, 2)))


@program(uniform(lambda n: [(max(n // 12544, 1), 64, 14, 14), (64, 1, 1), (64, 1, 1)]))
def batch_norm(xp: Namespace, x: Array, gain: Array, bias: Array) -> Array:
    mean = xp.mean(x, axis=(0, 2, 3), keepdims=True)
    variance = xp.mean((x - mean) ** 2, axis=(0, 2, 3), keepdims=True)
    y = (x - mean) / xp.sqrt(variance + 1e-5) * gain + bias
    return xp.where(y > 0, y, 0.01 * y)


@program(uniform(lambda n: [(max(n // 6400, 1), 50, 128), (128,)]))
def attention_pool(xp: Namespace, states: Array, query: Array) -> Array:
    scores = xp.exp(xp.sum(states * query, axis=2, keepdims=True) / 128)
    return xp.sum(states * scores, axis=1) / xp.sum(scores, axis=1)


@program(uniform(lambda n: [(isqrt(n) // 2, 2, isqrt(n) // 2, 2)]))
def max_pool(xp: Namespace, blocks: Array) -> Array:
    return xp.max(blocks, axis=(1, 3))


@program(vectors(4))
def neuron_step(xp: Namespace, level: Array, m: Array, h: Array, n: Array) -> tuple[Array, ...]:
    voltage = 10 * level - 72
    m_opens = 0.1 * (voltage + 40) / (1 - xp.exp(-(voltage + 40) / 10))
    m_closes = 4 * xp.exp(-(voltage + 65) / 18)
    h_opens = 0.07 * xp.exp(-(voltage + 65) / 20)
    h_closes = 1 / (1 + xp.exp(-(voltage + 35) / 10))
    n_opens = 0.01 * (voltage + 55) / (1 - xp.exp(-(voltage + 55) / 10))
    n_closes = 0.125 * xp.exp(-(voltage + 65) / 80)
    sodium = 120 * m**3 * h * (voltage - 50)
    potassium = 36 * n**4 * (voltage + 77)
    leak = 0.3 * (voltage + 54.4)
    return (
        voltage + 0.01 * (10 - sodium - potassium - leak),
        m + 0.01 * (m_opens * (1 - m) - m_closes * m),
        h + 0.01 * (h_opens * (1 - h) - h_closes * h),
        n + 0.01 * (n_opens * (1 - n) - n_closes * n),
    )


@program(vectors(3))
def heat_index(xp: Namespace, warmth: Array, humidity: Array, wind: Array) -> Array:
    t = 80 + 20 * warmth
    r = 90 * humidity
    t_squared, r_squared, both = t * t, r * r, t * r
    linear = -42.379 + 2.049 * t + 10.143 * r - 0.2248 * both
    square = -0.006838 * t_squared - 0.05482 * r_squared
    cubic = 0.001229 * t_squared * r + 0.0008528 * t * r_squared
    felt = linear + square + cubic - 1.99e-6 * t_squared * r_squared
    breeze = 1.5 * xp.sqrt(wind)
    return xp.clip(felt - breeze, 70.0, 160.0)


@program(uniform(lambda n: [(ROWS, n // ROWS)]))
def smooth_rows(xp: Namespace, readings: Array) -> Array:
    level, trend = readings[0], readings[1] - readings[0]
    levels = []
    for t in range(ROWS):
        latest = 0.3 * readings[t] + 0.7 * (level + trend)
        trend = 0.1 * (latest - level) + 0.9 * trend
        level = latest
        levels.append(level)
    return xp.stack(levels)


@program(uniform(lambda n: [(ROWS, n // ROWS + 2 * ROWS)]))
def cheapest_path(xp: Namespace, costs: Array) -> Array:
    best = costs[0]
    for row in range(1, ROWS):
        best = xp.minimum(xp.minimum(best[:-2], best[1:-1]), best[2:]) + costs[row, row:-row]
    return best


@program(uniform(lambda n: [(isqrt(n) // 4,), (4 * isqrt(n),)]))
def kernel_density(xp: Namespace, places: Array, samples: Array) -> Array:
    return xp.mean(xp.exp(-0.5 * ((places[:, None] - samples[None, :]) / 0.2) ** 2), axis=1)


@program(uniform(lambda n: [(n,), (1200,)]))
def look_up_curve(xp: Namespace, x: Array, table: Array) -> Array:
    place = x * 1024
    whole = xp.floor(place)
    index = xp.astype(whole, xp.int32)
    return table[index] + (place - whole) * (table[index + 1] - table[index])


@program(uniform(lambda n: [(n + 8,)]))
def low_pass(xp: Namespace, signal: Array) -> Array:
    taps = [0.02, 0.07, 0.12, 0.18, 0.22, 0.18, 0.12, 0.07, 0.02]
    length = signal.shape[0] - 8
    smooth: Array = sum(tap * signal[i : i + length] for i, tap in enumerate(taps))
    return smooth[::2]


@program(uniform(lambda n: [_cube(n)] * 2))
def wave_step(xp: Namespace, now: Array, before: Array) -> Array:
    inner = (slice(1, -1),) * 3
    along_x = now[2:, 1:-1, 1:-1] + now[:-2, 1:-1, 1:-1]
    along_y = now[1:-1, 2:, 1:-1] + now[1:-1, :-2, 1:-1]
    along_z = now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2]
    return 2 * now[inner] - before[inner] + 0.1 * (along_x + along_y + along_z - 6 * now[inner])
