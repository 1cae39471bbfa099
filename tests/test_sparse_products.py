"""Products of sparse and dense arrays agree with SciPy's and NumPy's, on every kind of kernel."""

import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import ndres as nd
from ndres._cli import sparse as benchmark
from ndres._cli.libraries import Ndres

FORMATS = ["csr", "csc", "coo", "row_sparse"]
DTYPES = [
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128",
]  # fmt: skip


def small_integers(rng, shape, dtype="float64"):
    """Their sums are exact in any order."""
    values = rng.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return values.astype(dtype)


def with_row_lengths(rng, lengths, columns, dtype="float64", index="int32"):
    """SciPy's CSR array, with unsorted and repeated columns."""
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(index)
    indices = rng.integers(0, columns, indptr[-1]).astype(index)
    parts = small_integers(rng, indptr[-1], dtype), indices, indptr
    return scipy.sparse.csr_array(parts, shape=(len(lengths), columns))


def uneven_lengths(rng):
    """Rows that span many pieces, at both ends too, and pieces that are only empty rows."""
    short = rng.integers(0, 9, 3000)
    return np.concatenate([[9000], short, np.zeros(9000, int), [30000, 64, 63], short, [5000]])


def assert_same(got, expected):
    assert type(got) is nd.NDArray
    np.testing.assert_array_equal(got.to_numpy(), expected, strict=True)


def check_kernels(cases):
    """Each case is a dtype, an index dtype and widths, where 0 stands for a vector."""
    rng = np.random.default_rng(0)
    for dtype, index, widths in cases:
        theirs = with_row_lengths(rng, uneven_lengths(rng), 700, dtype, index)
        ours = nd.sparse.from_scipy(theirs)
        for width in widths:
            x = small_integers(rng, (700, width) if width else 700, dtype)
            assert_same(ours @ nd.array(x), theirs @ x)


def check_spoilt_indices(formats, widths):
    """Whatever the index arrays come to hold, a product reads and writes only its operands."""
    rng = np.random.default_rng(1)
    theirs = with_row_lengths(rng, uneven_lengths(rng), 700, "float32")
    junk = np.array([-(2**31), -1, 0, 5, 699, 700, 20000, 2**31 - 1], "int32")
    for format in formats:
        for spoilt in range(1, 3):
            ours = nd.sparse.from_scipy(theirs.asformat(format, copy=True))
            ours.data[:] = 0
            part = ours.resource_arrays()[spoilt]
            part[:] = rng.choice(junk, len(part))
            for width in widths:
                product = ours @ nd.array(np.ones((700, width), "float32"))
                assert product.to_numpy().shape == (theirs.shape[0], width)


def run_in_new_process(code, **environment):
    here = Path(__file__).parent
    environment = os.environ | environment | {"PYTHONPATH": f"{here}{os.pathsep}{here.parent}"}
    command = [sys.executable, "-c", f"from test_sparse_products import *\n{code}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


EVERY_LOOP = [
    (dtype, index, [0, 2, 3, 5, 8, 13, 16, 23, 36, 64, 71])
    for dtype in ("int32", "uint64", "float32", "float64", "complex64", "complex128")
    for index in ("int32", "int64")
]
OPENCL_KERNELS = [
    ("float32", "int32", [0, 5, 35]),
    ("complex128", "int64", [0, 3]),
    ("int64", "int32", [0]),
]


def test_every_cpu_loop_handles_very_uneven_rows(cpu):
    check_kernels(EVERY_LOOP)


def test_the_baseline_loops_do_too():
    code = "with nd.NDManager('cpu'): check_kernels(EVERY_LOOP[::3])"
    run_in_new_process(code, NDRES_CPU_ISA="baseline")


def test_the_opencl_kernels_for_cpus_handle_very_uneven_rows():
    with nd.NDManager("opencl"):
        check_kernels(OPENCL_KERNELS)


def test_the_opencl_kernels_for_gpus_handle_uneven_rows_and_spoilt_indices():
    code = """
with nd.NDManager("opencl"):
    check_kernels(OPENCL_KERNELS[:2])
    check_spoilt_indices(["csr"], [1, 5])
"""
    run_in_new_process(code, NDRES_OPENCL_MASK="cpu,unified")


def test_indices_that_are_spoilt_later_are_clamped(device):
    check_spoilt_indices(["csr", "csc", "coo"] if device == "cpu" else ["csr"], [1, 5, 35])


def test_a_column_out_of_range_reads_the_last_one(device):
    a = nd.sparse.csr_array((np.ones(3, "float32"), np.int32([0, 1, 2]), np.int32([0, 1, 2, 3])))
    a.indices[:] = np.int32([-1, 0, 2**31 - 1])
    assert (a @ nd.array(np.float32([1, 2, 3]))).tolist() == [3, 1, 3]


@pytest.mark.parametrize("format", ["csc", "coo"])
@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize(
    "dtype", ["int32", "int64", "float32", "float64", "complex64", "complex128"]
)
def test_entries_in_any_order_are_added_to_their_rows(cpu, format, index, dtype):
    rng = np.random.default_rng(2)
    theirs = with_row_lengths(rng, uneven_lengths(rng), 5000, dtype, index).T.asformat(format)
    ours = nd.sparse.from_scipy(theirs)
    for width in (1, 2, 3, 8, 21):
        x = small_integers(rng, (theirs.shape[1], width), dtype)
        assert_same(ours @ x, theirs @ x)


def test_results_are_the_same_for_any_number_of_threads():
    code = """
import hashlib
rng = np.random.default_rng(3)
theirs = with_row_lengths(rng, np.tile(uneven_lengths(rng), 3), 3000, "float32")
theirs.data = rng.standard_normal(theirs.nnz, "float32")
for format in ("csr", "csc", "coo"):
    ours = nd.sparse.from_scipy(theirs.asformat(format), device="cpu")
    for a in (ours, ours.T):
        for width in (1, 3, 40):
            y = a @ rng.standard_normal((a.shape[1], width), "float32")
            print(hashlib.sha256(y.to_numpy().tobytes()).hexdigest())
"""
    assert len({run_in_new_process(code, NDRES_NUM_THREADS=n) for n in ("1", "2", "7")}) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_both_sides_with_vectors_and_matrices(device, format):
    rng = np.random.default_rng(4)
    theirs = with_row_lengths(rng, rng.integers(0, 6, 70), 90, "float32")
    ours = nd.sparse.from_scipy(theirs.tocsc() if format == "csc" else theirs).to_sparse(format)
    with nd.fallback("error"):
        for width in ((), (5,)):
            x, y = (small_integers(rng, (n, *width), "float32") for n in (90, 70))
            assert_same(ours @ nd.array(x), theirs @ x)
            assert_same(nd.array(y.T) @ ours, y.T @ theirs)


@pytest.mark.parametrize("format", FORMATS)
def test_random_shapes_ranks_and_layouts_agree_with_numpy(cpu, format):
    rng = np.random.default_rng(5)
    for _ in range(60):
        rows, columns, width, batch = rng.integers(0, 7, 4)
        dense = small_integers(rng, (rows, columns)) * (rng.random((rows, columns)) < 0.4)
        a = nd.array(dense).to_sparse(format)
        for shape in ((columns,), (columns, width), (batch, columns, width)):
            x = small_integers(rng, shape[::-1]).T[..., ::-1]
            assert_same(a @ nd.asarray(x), dense @ x)
            assert_same(a.dot(x), dense.dot(x))
        for shape in ((rows,), (width, rows), (batch, width, rows)):
            x = small_integers(rng, shape)
            assert_same(nd.array(x) @ a, x @ dense)
            assert_same(np.dot(x, a), x.dot(dense))


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_are_promoted_and_integers_wrap_as_in_numpy(cpu, dtype):
    rng = np.random.default_rng(6)
    dense = (rng.integers(0, 12, (6, 5)) * (rng.random((6, 5)) < 0.6)).astype(dtype)
    for format in ("csr", "coo"):
        a = nd.array(dense).to_sparse(format)
        for other in (dtype, "int8", "float32", "complex64"):
            x = rng.integers(0, 12, (5, 2)).astype(other)
            promoted = np.result_type(dense, x)
            wide = "float32" if promoted == ml_dtypes.bfloat16 else promoted
            assert_same(a @ x, (dense.astype(wide) @ x.astype(wide)).astype(promoted))


def test_a_count_of_true_terms_does_not_wrap(cpu):
    a = nd.ones((1, 256), "bool").to_sparse()
    assert (a @ nd.ones(256, "bool")).tolist() == [True]


@pytest.mark.parametrize("wrap", [nd.array, np.array, np.ndarray.tolist])
def test_every_spelling_gives_the_product(cpu, wrap):
    dense, host = np.array([[1.0, 0, 2], [0, 3, 0], [0, 0, 4]]), np.array([1.0, 2, 3])
    a, x = nd.sparse.csr_array(dense), wrap(host)
    for multiply in (lambda p, q: p @ q, np.matmul, nd.matmul, np.dot, nd.dot):
        assert_same(multiply(a, x), dense @ host)
        assert_same(multiply(x, a), host @ dense)
    assert_same(a.dot(x), dense @ host)
    assert_same(nd.array(host).dot(a), host @ dense)
    assert_same(np.dot(a, 2).to_dense(), dense * 2)


@pytest.mark.parametrize("xp", [nd, np])
def test_out_may_be_the_operand(cpu, xp):
    dense, host = np.array([[1.0, 5], [0, 3]]), np.array([[1.0, 2], [3, 4]])
    a, x = nd.sparse.csr_array(dense), xp.array(host)
    assert xp.matmul(a, x, out=x) is x
    same = x
    x @= a
    assert x is same and x.tolist() == (dense @ host @ dense).tolist()


def test_what_is_not_stored_stays_zero_beside_infinity(device):
    a = nd.sparse.csr_array((np.float32([2, 3]), np.int32([0, 1]), np.int32([0, 1, 1, 2])))
    assert (a @ np.float32([1, np.inf])).tolist() == [2, 0, np.inf]


def test_pending_work_comes_before_the_product_and_later_writes_after(device):
    n = 5000
    a = nd.sparse.from_scipy(scipy.sparse.eye_array(n, dtype="float32", format="csr"))
    x = nd.array(np.ones(n, "float32"))
    a *= 3
    x *= 2
    y = a @ x
    x *= 5
    assert_same(y, np.full(n, 6, "float32"))


def test_a_change_of_the_indices_shows_in_the_next_product(device):
    rng = np.random.default_rng(7)
    theirs = with_row_lengths(rng, rng.integers(0, 6, 70), 90, "float32")
    ours, y = nd.sparse.from_scipy(theirs.copy()), small_integers(rng, 70, "float32")
    assert_same(ours.T @ y, theirs.T @ y)
    kernels = nd.stats()["kernels"]
    assert_same(ours.T @ y, theirs.T @ y)
    assert nd.stats()["kernels"] - kernels <= 4  # nothing is sorted again
    ours.indices[:] = theirs.indices[:] = 89 - theirs.indices
    assert_same(ours.T @ y, theirs.T @ y)


def test_float64_falls_back_on_a_device_without_it():
    code = """
theirs = with_row_lengths(np.random.default_rng(8), [3, 0, 2], 4)
ours, x = nd.sparse.from_scipy(theirs, device="opencl"), np.array([1, 2, 3, 2.0**-40])
y = ours @ x
assert y.device == ours.device and nd.stats("opencl")["fallbacks"] == 1
assert_same(y, theirs @ x)
with nd.fallback("error"), pytest.raises(nd.DeviceError, match="sparse product in float64"):
    ours @ x
"""
    run_in_new_process(code, NDRES_OPENCL_MASK="float64")


@pytest.mark.parametrize("format", FORMATS)
def test_operands_that_do_not_fit_are_refused(cpu, format):
    a = nd.ones((2, 3)).to_sparse(format)
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\) have a mismatch"):
        a @ nd.ones(2)
    with pytest.raises(ValueError, match=r"\(4, 3\) and \(2, 3\) have a mismatch"):
        nd.ones((4, 3)) @ a
    with pytest.raises(ValueError, match="scalar"):
        a @ 2
    with pytest.raises(TypeError, match="two sparse arrays"):
        a @ a.T
    with pytest.raises(ValueError, match="two devices"):
        a @ nd.array(np.ones(3), device="opencl")
    with pytest.raises(TypeError, match="unsupported operand"):
        a @ None


def test_a_product_without_memory_loses_nothing(device, allow_only):
    n = 50_000
    a = nd.sparse.from_scipy(scipy.sparse.eye_array(n, dtype="float32", format="csr"))
    x = nd.array(np.ones(n, "float32"))
    nd.sync()
    allow_only(1000)
    with pytest.raises(MemoryError):
        a @ x
    allow_only(10**7)
    assert_same(a @ x, np.ones(n, "float32"))


def test_products_in_a_workspace_stop_allocating(cpu):
    rng = np.random.default_rng(9)
    a = nd.sparse.from_scipy(with_row_lengths(rng, uneven_lengths(rng), 700))
    x, workspace, counts = nd.ones((700, 3)), nd.Workspace(), []
    for _ in range(4):
        with workspace:
            nd.sync(a.T @ (a @ x))
        nd.trim()
        counts.append(nd.stats()["allocations"])
    assert counts[1] == counts[3]


def test_the_benchmark_checks_every_case(cpu, monkeypatch, capsys):
    for name in ("GRID_SIDES", "UNEVEN_ROWS", "SOLVED_SIDES"):
        monkeypatch.setattr(benchmark, name, [4, 8, 12])
    monkeypatch.setattr(benchmark, "best_seconds", lambda timer, seconds: timer.timeit(1))
    assert benchmark.run(Ndres(cpu), [], 0) == []
    assert len(re.findall(r"\dx$", capsys.readouterr().out, re.M)) == 13
    monkeypatch.setattr(nd.sparse.csc_array, "__matmul__", lambda a, x: x * 2)
    assert len(benchmark.run(Ndres(cpu), [], 0)) == 2
