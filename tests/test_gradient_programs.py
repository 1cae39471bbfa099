"""Random programs of views, stores and arithmetic, against differences of NumPy's run of them."""

import numpy as np
import pytest

import ndres as nd

SHAPES = [(3, 4), (4, 3), (4,), (1, 4), (2, 3, 2), ()]


def random_key(rng, shape, fancy):
    """Basic, or with one array of indices that may repeat."""
    key = [
        rng.choice([slice(None), slice(None, None, -1), slice(1), slice(0, None, 2)]) for _ in shape
    ]
    if shape and fancy:
        axis = rng.integers(len(shape))
        key[axis] = rng.integers(shape[axis], size=rng.integers(1, 5))
    return (*key, ...)


def fitted(xp, rng, values, shape):
    """Some value, by whatever way it can be given that shape."""
    fitting = [x for x in values if x.ndim <= len(shape) and broadcasts(x.shape, shape)]
    if fitting and rng.random() < 0.7:
        return fitting[rng.integers(len(fitting))]
    flat = values[rng.integers(len(values))].reshape(-1)
    return flat[rng.integers(flat.size, size=int(np.prod(shape)))].reshape(shape)


def broadcasts(shape, to):
    return all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def computed(xp, rng, values):
    """From copies, so that a later store overwrites nothing that the backward pass needs."""
    x = values[rng.integers(len(values))].copy()
    y = fitted(xp, rng, values, x.shape).copy()
    axis = int(rng.integers(x.ndim)) if x.ndim else None
    choices = [
        lambda: xp.sin(x) * y,
        lambda: x / (2 + xp.cos(y)),
        lambda: xp.where(rng.random(x.shape) < 0.5, x, xp.tanh(y)),
        lambda: x - y,
        lambda: x.mean(axis, keepdims=bool(rng.integers(2))),
        lambda: xp.cumsum(x, axis) / 2,
        lambda: xp.tanh(x.reshape(-1, *x.shape[-1:]).T @ (x + y).reshape(-1, *x.shape[-1:])),
        lambda: xp.concatenate([x.reshape(-1)[:5], y.reshape(-1)[:5]]),
        lambda: x[random_key(rng, x.shape, True)],
    ]
    result = choices[rng.integers(len(choices))]()
    return xp.array(result, order="C") if xp is np else nd.array(result).copy()


def program(xp, seed, inputs):
    rng = np.random.default_rng(seed)
    values = [x.copy() for x in inputs]
    for _ in range(14):
        kind, x = rng.integers(6), values[rng.integers(len(values))]
        if kind <= 1:
            values.append(computed(xp, rng, values))
        elif kind == 2:
            values.append(x[random_key(rng, x.shape, False)].T)
        elif kind == 3:
            key = random_key(rng, x.shape, rng.random() < 0.6)
            x[key] = fitted(xp, rng, values, x[key].shape).copy()
        elif kind == 4:
            xp.subtract(x, fitted(xp, rng, values, x.shape), out=x)
        else:
            x *= xp.cos(fitted(xp, rng, values, x.shape).copy())
    return sum((x * rng.normal(size=x.shape)).sum() for x in values)


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_programs_match_finite_differences(cpu, first_seed):
    for seed in range(first_seed, first_seed + 100):
        rng = np.random.default_rng(seed)
        hosts = [np.array(rng.normal(size=shape)) for shape in SHAPES]
        value, gradients = nd.value_and_grad(lambda xs: program(nd, seed, xs))(hosts)  # noqa: B023
        assert float(value) == pytest.approx(program(np, seed, hosts), 1e-9, 1e-9), seed
        for _ in range(2):
            steps = [rng.normal(size=shape) * 1e-6 for shape in SHAPES]
            ahead, behind = (
                program(
                    np, seed, [np.array(x + sign * d) for x, d in zip(hosts, steps, strict=True)]
                )
                for sign in (1, -1)
            )
            change = sum(float((g * d).sum()) for g, d in zip(gradients, steps, strict=True))
            assert change == pytest.approx((ahead - behind) / 2, 1e-5, 1e-11), seed
