"""Top-k, `searchsorted` and `ufunc.at` on OpenCL, whose cost follows what is asked for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def on_opencl():
    with nd.NDManager("opencl"), nd.fallback("error"):
        yield


def scratch_bytes(work):
    nd.sync()
    nd.trim()
    before = nd.stats()["live_bytes"]
    work()
    nd.sync()
    return nd.stats()["peak_bytes"] - before


def test_top_k_keeps_the_order_of_a_stable_sort():
    length, k = 100_003, 20
    host = np.floor(rng.random((3, length), np.float32) * 5000) - 2500
    host[0, [5, 70_000, -1]] = np.nan
    host[1, -2:] = np.inf, -np.inf
    host[2] = 0
    x = nd.array(host)
    rising = np.argsort(host, stable=True)
    falling = length - 1 - np.argsort(host[:, ::-1], stable=True)[:, ::-1]
    for largest, expected in (True, falling), (False, rising):
        assert_array_equal(nd.topk(x, k, largest=largest).indices.to_numpy(), expected[:, :k])
    assert scratch_bytes(lambda: nd.sync(*nd.topk(x, k))) < host.nbytes / 2


def test_searchsorted_copies_nothing_and_puts_nan_last():
    host = np.r_[-np.inf, np.arange(-50_000, 50_000) // 2, np.inf, np.nan, np.nan].astype("f4")
    wanted = np.array([-np.inf, -0.0, 0.5, 7, np.inf, np.nan], "f4")
    x = nd.array(host)
    for side in "left", "right":
        assert_array_equal(nd.searchsorted(x, wanted, side), np.searchsorted(host, wanted, side))
    assert scratch_bytes(lambda: nd.sync(nd.searchsorted(x, wanted))) < host.nbytes / 10


def test_a_few_updates_touch_only_their_targets():
    indices = [3, -997, 999, 3, -1], [7, -93, 0, 7, 0]
    host = rng.random((1000, 100), np.float32)
    values = rng.random(host[indices].shape, np.float32)
    x = nd.array(host)
    assert scratch_bytes(lambda: nd.subtract.at(x, indices, values)) < host.nbytes / 10
    np.subtract.at(host, indices, values)
    with pytest.raises(IndexError):
        nd.subtract.at(x, ([5, 1000], [0, 0]), 1)
    assert_array_equal(x.to_numpy(), host)
