"""Threads and forked processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import run_python, sample
from program_runner import expected_of, seen_by_ndres, write_program

import ndres as nd

SIZES = [10, 50_000]


def in_threads(function, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


@pytest.mark.parametrize("size", SIZES)
def test_threads_read_one_pending_expression(device, size):
    host = sample(size)
    for _ in range(10):
        y = nd.array(host) * 2 + 1
        for k, result in enumerate(in_threads(lambda k, y=y: (y + k).to_numpy())):
            np.testing.assert_array_equal(result, host * 2 + 1 + k)


@pytest.mark.parametrize("size", SIZES)
def test_a_write_waits_for_the_reads_that_other_threads_left_pending(device, size):
    x = nd.array(sample(size))
    results = in_threads(lambda k: x + k)
    x[...] = 0
    for k, result in enumerate(results):
        np.testing.assert_array_equal(result.to_numpy(), sample(size) + k)


@pytest.mark.parametrize("size", SIZES)
def test_threads_that_take_turns_lose_no_update(device, size):
    x, lock = nd.zeros(size, "int64"), threading.Lock()

    def add_ones(_):
        for _ in range(100):
            with lock:
                nd.add(x, 1, out=x)

    in_threads(add_ones)
    assert np.all(x.to_numpy() == 800)


@pytest.mark.parametrize("size", SIZES)
def test_threads_write_their_own_rows_of_one_array(device, size):
    x = nd.zeros((8, size), "int64")

    def fill_row(k):
        for _ in range(50):
            x[k] += k

    in_threads(fill_row)
    assert np.all(x.to_numpy() == 50 * np.arange(8)[:, None])


def test_closing_under_other_threads_raises_or_gives_the_value(device):
    host = sample(50_000)
    for _ in range(20):
        x = nd.array(host) * 2

        def use(k, x=x):
            try:
                return x.close() if k == 4 else (x + 1).to_numpy()
            except nd.ClosedError:
                return None

        for result in in_threads(use):
            assert result is None or np.array_equal(result, host * 2 + 1)


def test_threads_run_programs_side_by_side():
    programs = [write_program(seed, 40) for seed in range(3000, 3064)]
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda lines: seen_by_ndres(lines, "cpu"), programs))
    for lines, seen in zip(programs, outcomes, strict=True):
        for (_, actual), (_, expected) in zip(seen, expected_of(lines), strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_a_forked_pool_computes_on_cpu_and_is_refused_opencl():
    source = """
        import multiprocessing
        here, there = (nd.ones(1_000_000, device=name) for name in ("cpu", "opencl"))
        nd.sync()
        pending = here * 2

        def on_cpu(k):
            return (pending + k).sum().item()

        def on_opencl(k):
            try:
                return (there + k).sum().item() if k else nd.array([1], device="opencl").item()
            except nd.DeviceError as error:
                return "fork" in str(error)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(on_cpu, range(4)) == [2e6, 3e6, 4e6, 5e6]
            assert pool.map(on_opencl, range(4)) == [True] * 4
        assert there[0].item() == 1 and pending[0].item() == 2
    """
    run_python(source, PYTHONWARNINGS="ignore::DeprecationWarning")
