"""OpenCL's scans, sorts, searches, counts and transforms, at sizes that span many chunks."""

from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_like_numpy

import ndres as nd

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True, params=["long chunks", "a GPU's chunks"])
def on_opencl(request, monkeypatch):
    monkeypatch.setattr(nd._core, "_is_accelerator", lambda x: request.param != "long chunks")
    with ExitStack() as stack:
        stack.enter_context(nd.NDManager("opencl"))
        stack.enter_context(nd.fallback("error"))
        yield


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 64, 1), (1, 65, 1), (1, 300_001, 1), (2, 20_000, 3), (700, 5, 9)]
)
def test_scans_carry_from_chunk_to_chunk(shape):
    assert_like_numpy(
        ["xp.cumsum(n, 1)", "xp.maximum.accumulate(x, 1)"],
        n=rng.integers(-(2**62), 2**62, shape),
        x=np.where(rng.random(shape) < 1e-5, np.nan, rng.normal(size=shape)).astype("float32"),
    )


@pytest.mark.parametrize("shape", [(9, 48), (9, 49), (3, 1025), (1, 100_003), (2, 20_000)])
def test_sorts_are_stable_with_nan_last(shape):
    host = (rng.normal(size=shape) * 50).round().astype("float32") / 7
    host.flat[rng.integers(0, host.size, 40)] = [np.nan, -np.nan, np.inf, -np.inf, -0.0] * 8
    x = nd.array(host)
    assert_array_equal(nd.argsort(x), np.argsort(host, stable=True))
    assert nd.sort(x).tobytes() == np.sort(host, stable=True).tobytes()


@pytest.mark.parametrize("length", [1, 2, 7, 64, 100_003])
def test_searches_land_on_either_side_of_equal_keys(length):
    assert_like_numpy(
        ["xp.searchsorted(keys, wanted)", "xp.searchsorted(keys, wanted, 'right')"],
        keys=np.sort(rng.integers(-50, 50, length)),
        wanted=rng.integers(-60, 60, 5000),
    )


@pytest.mark.parametrize(("size", "bins"), [(1, 1), (100_003, 7), (100_003, 90_000)])
def test_counts_lose_no_update(size, bins):
    assert_like_numpy(["xp.bincount(n)"], n=rng.integers(0, bins, size))


def test_repeated_updates_are_added_in_order():
    assert_like_numpy(
        ["xp.add.at(table, n, w[:, None]); table"],
        n=rng.integers(0, 300, 20_001),
        w=rng.normal(size=20_001).astype("float32"),
        table=np.ones((300, 3), "float32"),
    )


@pytest.mark.parametrize("length", [1, 2, 8, 4096, 2 * 3 * 5 * 7 * 11 * 13, 3**7, 17, 10_007])
def test_transforms_of_any_length(length):
    host = rng.normal(size=(3, length, 2)).astype("float32").view("complex64")[..., 0]
    expected = np.fft.fft(host.astype(complex))
    error = np.linalg.norm(nd.fft.fft(nd.array(host)).to_numpy() - expected)
    assert error <= np.log2(4 * length) * 2.0**-24 * np.linalg.norm(expected)
