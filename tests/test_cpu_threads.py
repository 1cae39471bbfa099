"""The cpu's thread pool and instruction sets, which a process sets up once."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import ndres as nd

PRELUDE = """
import hashlib, os, signal
import numpy as np, ndres as nd
host = np.random.default_rng(0).standard_normal((20000, 60)).astype("float32")
x = nd.array(host)

def workers():
    tasks = [f"/proc/self/task/{task}" for task in os.listdir("/proc/self/task")]
    return [task for task in tasks if open(f"{task}/comm").read() == "ndres\\n"]
"""


def run_python(*arguments, **settings):
    environment = {**os.environ, "NDRES_DEVICE": "cpu", **settings}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_results_repeat_exactly_for_any_thread_count():
    script = """
results = [x.sum(), x.sum(axis=0), x.T.std(axis=1), nd.exp(x).sum(axis=1), x - x.mean(axis=0)]
results += [x @ x[:70].T, x @ x[0]]
print(hashlib.sha256(b"".join(np.asarray(r).tobytes() for r in results)).hexdigest())
"""
    digests = {
        run_python("-c", PRELUDE + script, NDRES_NUM_THREADS=count, OPENBLAS_NUM_THREADS="2")
        for count in "127"
    }
    assert len(digests) == 1


@pytest.mark.parametrize("count", [1, 4])
def test_threads_start_at_first_need_with_signals_blocked(count):
    script = """
nd.sync(x[0] + 1)
before = len(workers())
nd.sync(nd.sin(x))
masks = [open(f"{task}/status").read().split("SigBlk:")[1].split()[0] for task in workers()]
print(before, sum(int(mask, 16) >> (signal.SIGINT - 1) & 1 for mask in masks))
"""
    script = PRELUDE.replace("nd.array(host)", "nd.asarray(host)") + script
    assert run_python("-c", script, NDRES_NUM_THREADS=str(count)) == f"0 {count - 1}"


def test_a_forked_child_starts_threads_of_its_own():
    script = """
total = float(nd.sin(x).sum())
if os.fork() == 0:
    print(float(nd.sin(x).sum()) == total, len(workers()), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python("-c", PRELUDE + script, NDRES_NUM_THREADS="3") == "True 2"


def test_callers_on_many_threads_get_their_own_results():
    host = np.arange(300000, dtype="float64").reshape(-1, 30)

    def totals(factor):
        with nd.NDManager("cpu"):
            x = nd.array(host)
            return [(x * factor + step).sum(axis=0).to_numpy() for step in range(30)]

    with ThreadPoolExecutor(8) as pool:
        for factor, results in enumerate(pool.map(totals, range(8))):
            expected = [(host * factor + step).sum(axis=0) for step in range(30)]
            np.testing.assert_array_equal(results, expected)


@pytest.mark.parametrize("name", ["baseline", "avx2"])
def test_lower_instruction_sets_pass_the_same_tests(name):
    describe = ["-c", "import ndres; print(ndres.default_device().description)"]
    lowered = run_python(*describe, NDRES_CPU_ISA=name)
    assert name in lowered or "baseline" in lowered
    if lowered != run_python(*describe):
        files = [Path(__file__).with_name(f"test_cpu_{part}.py") for part in ("loops", "kernels")]
        run_python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, NDRES_CPU_ISA=name)


def test_math_functions_come_from_numpy_without_libmvec(tmp_path):
    (tmp_path / "libmvec.so.1").touch()
    script = """
assert np.array_equal(nd.atan(x), np.arctan(host))
assert np.array_equal(nd.cos(x[::-1, ::3]), np.cos(host)[::-1, ::3])
assert np.array_equal(abs(x) ** 1.7, abs(host) ** np.full_like(host, 1.7))
assert np.array_equal(nd.atan2(2, x[0]), np.atan2(np.full_like(host[0], 2), host[0]))
"""
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    run_python("-c", PRELUDE + script, LD_LIBRARY_PATH=search)


@pytest.mark.parametrize("blas_threads", [2, 7])
def test_products_that_the_pool_shares_out_are_right_and_leave_blas_as_it_was(blas_threads):
    rng = np.random.default_rng(0)
    sides = [
        (1, 900, 901),
        (901, 900, 1),
        (130, 70, 99),
        (17, 500, 333),
        (2000, 50, 7),
        (9, 9999, 9),
    ]
    with threadpool_limits(blas_threads, "blas"), nd.NDManager("cpu"):
        before = threadpool_info()
        for (m, k, n), batch in itertools.product(sides, [(), (3,), (4,)]):
            a, b = rng.integers(9, size=(*batch, m, k)), rng.integers(9, size=(n, k)).T
            for dtype in "float32", "complex128":
                x, y = nd.array(a, dtype), nd.array(b.T, dtype).T
                np.testing.assert_array_equal(x @ y, a @ b)
        tall = rng.integers(9, size=(20001, 12))
        x = nd.array(tall, "float64")
        np.testing.assert_array_equal(x.T @ x, tall.T @ tall)
        np.testing.assert_array_equal(x.ravel() @ x.ravel(), np.vdot(tall, tall))
        assert threadpool_info() == before
