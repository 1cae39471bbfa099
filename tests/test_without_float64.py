"""A device without float64 narrows nothing silently. Each check runs in a process of its own."""

import numpy as np
import pytest
from oracle import Counter, assert_like_numpy, run_python, sample

import ndres as nd


def defaults_are_float32(device):
    counter = Counter(device)
    n, x = nd.arange(4), nd.array([0.0, 1.0, 2.0, 3.0])
    results = {
        "linspace": (nd.linspace(0, 3, 4), [0, 1, 2, 3]),
        "arange": (nd.arange(4.0), [0, 1, 2, 3]),
        "ones": (nd.ones(2), [1, 1]),
        "full": (nd.full(2, 0.5), [0.5, 0.5]),
        "eye": (nd.eye(1), [[1]]),
        "list": (x, [0, 1, 2, 3]),
        "mean": (n.mean(), 1.5),
        "var": (n.var(), 1.25),
        "divide": (n / 2, [0, 0.5, 1, 1.5]),
        "sqrt": (nd.sqrt(n * n), [0, 1, 2, 3]),
        "scalar": (n * 0.5, [0, 0.5, 1, 1.5]),
        "mixed": (n + x, [0, 2, 4, 6]),
        "operand list": (x + [1.0] * 4, [1, 2, 3, 4]),
        "where": (nd.where(n > 1, 0.5, n), [0, 1, 0.5, 0.5]),
        "clip": (nd.clip(n, 0.5, 2), [0.5, 1, 2, 2]),
        "matmul": (n @ x, 14),
    }
    nd.sync()
    for name, (result, expected) in results.items():
        assert (result.dtype, result.tolist()) == (np.float32, expected), name
    assert (n * 1j).dtype == np.complex64
    assert counter["fallbacks"] == 0


def integers_stay_exact(device):
    counter = Counter(device)
    assert_like_numpy(
        """
        big < big.astype('uint64') + 1
        big.sum()
        """,
        big=np.array([2**40 + 1, 2**24 + 1, -(2**53) - 1]),
    )
    assert counter["fallbacks"] == 0
    assert nd.array([2**40 + 11, 25, 35, -25]).round(-1).tolist() == [2**40 + 14, 20, 40, -20]


def float64_operands_keep_every_bit(device):
    counter = Counter(device)
    assert_like_numpy(
        """
        d + 1
        d * x
        d.T[::-1, 1:] / 3
        d > 1
        d.astype('float32')
        x.astype('float64') / 3
        x + np.float64(0.1)
        x + np.full(70, 0.1)
        (x + 1) * d - 1
        d.max(0)
        d[0, 0]
        d[0, 0].item()
        x.sum(dtype='float64')
        d * 1j
        d[:, :1] @ d[:1]
        xp.full(3, 0.1, 'float64')
        xp.arange(0, 1, 0.1, dtype='float64')
        xp.linspace(0, 1, 7, dtype='float64')
        d[1:, ::2] += d[:-1, ::2]; d
        d[d > 3] = 0.1; d
        d[[3, 1, 3]] = d[:3]; d
        d[[5, -2], ::-1]
        d[d > 3]
        d[::2] = x[0]; d
        y = x + 1; x += d; y
        np.sort(d)
        str(d[0])
        """,
        d=sample((70, 70), "float64") + 2.0**-40,
        x=sample((70, 70)),
    )
    assert counter["fallbacks"] >= 20


def float64_obeys_the_fallback_policy(device):
    d = nd.array(np.ones(3))
    with nd.fallback("error"), pytest.raises(nd.DeviceError, match="float64"):
        d += 1
    with nd.fallback("warn"), pytest.warns(RuntimeWarning, match="float64"):
        d += 1
    with nd.fallback("error"):
        assert d.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "check",
    [
        defaults_are_float32,
        integers_stay_exact,
        float64_operands_keep_every_bit,
        float64_obeys_the_fallback_policy,
    ],
)
def test_without_float64(check):
    source = f"""
        from test_without_float64 import {check.__name__} as check
        with nd.NDManager("opencl") as manager:
            check(manager.device)
    """
    run_python(source, NDRES_OPENCL_MASK="float64")
