"""Making, converting, combining and owning sparse arrays."""

import contextlib
import copy
import functools
import gc
import itertools
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import ndres as nd
from ndres.sparse import coo_array, csc_array, csr_array, row_sparse_array

FORMATS = ["csr", "csc", "coo", "row_sparse"]
PAIRS = list(itertools.product(FORMATS, FORMATS))
DENSE = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 0, 4]])


def messy(rng, format, shape, dtype="float64", entries=None):
    """A sparse array with unsorted and repeated entries, and the dense one that it stands for."""
    entries = rng.integers(0, 2 * shape[0] * shape[1] + 1) if entries is None else entries
    row, col = (rng.integers(0, max(n, 1), entries, "int32") for n in shape)
    values = rng.integers(-4, 5, (entries, shape[1]) if format == "row_sparse" else entries)
    values, dense = values.astype(dtype), np.zeros(shape, dtype)
    np.add.at(dense, row if format == "row_sparse" else (row, col), values)
    if format == "row_sparse":
        return row_sparse_array((values, row), shape), dense
    if format == "coo":
        return coo_array((values, (row, col)), shape), dense
    major, minor, axis = (row, col, 0) if format == "csr" else (col, row, 1)
    order = np.argsort(major)
    indptr = np.searchsorted(major[order], np.arange(shape[axis] + 1)).astype("int32")
    return (csr_array, csc_array)[axis]((values[order], minor[order], indptr), shape), dense


def assert_same(got, expected):
    got = got.to_dense() if nd.sparse.issparse(got) else got
    assert type(got) is nd.NDArray
    np.testing.assert_array_equal(got.to_numpy(), expected, strict=True)


def parts(a):
    return [x.tolist() for x in a.resource_arrays()]


# Making


def test_the_constructors_take_scipys_arguments(cpu):
    triple = [1.0, 2, 3, 4], [0, 2, 1, 3], [0, 2, 2, 4]
    entries = [4.0, 1, 1, 3, 1], ([2, 0, 0, 2, 0], [3, 0, 2, 1, 2])
    sources = (
        triple,
        entries,
        DENSE,
        DENSE.tolist(),
        coo_array(DENSE),
        scipy.sparse.lil_array(DENSE),
    )
    for source in sources:
        a = csr_array(source)
        assert parts(a) == list(triple) == [a.data.tolist(), a.indices.tolist(), a.indptr.tolist()]
        assert (a.shape, a.ndim, a.nnz, a.format, a.sparse_format) == ((3, 4), 2, 4, "csr", "csr")
        assert csr_array(source, (3, 4), "float32").dtype == "float32"
    a = coo_array(entries, shape=(5, 6))
    assert (a.row.tolist(), a.col.tolist()) == entries[1] and a.nnz == 5 and a.shape == (5, 6)
    assert_same(csc_array(triple), DENSE.T)
    assert_same(row_sparse_array((DENSE[::-2], [2, 0])), DENSE)
    for kind in (csr_array, csc_array, coo_array, row_sparse_array):
        assert_same(kind((2, 3), dtype="int8"), np.zeros((2, 3), "int8"))
    assert_same(coo_array(([], ([], [])), (2, 3)), np.zeros((2, 3)))
    assert_same(csr_array(([], [], [0]), (0, 3)), np.zeros((0, 3)))


def test_arguments_are_shared_unless_a_copy_is_asked_for(cpu):
    values = nd.ones(2)
    shared, own = (csr_array((values, [0, 1], [0, 1, 2]), copy=c) for c in (False, True))
    values[0] = 7
    assert shared.data.tolist() == [7, 1] and own.data.tolist() == [1, 1]


@pytest.mark.parametrize("index", ["int8", "uint8", "uint32", "uint64", ">i4"])
def test_indices_may_be_any_integers_with_any_strides(cpu, index):
    row, col = np.array([[0, 0], [0, 2], [2, 1], [2, 3]], index).T
    a = coo_array((np.arange(4.0, 0, -1)[::-1], (row, col)), (3, 400))
    assert a.row.dtype == a.col.dtype == "int32"
    assert_same(a @ np.ones(400), DENSE.sum(axis=1))


ONES = [1.0, 1.0]
MALFORMED = [
    (csr_array, (ONES, [0, 3], [0, 1, 2]), (2, 3), r"indices\[1\] is 3, outside axis 1.*length 3"),
    (csr_array, (ONES, [-1, 0], [0, 1, 2]), (2, 3), r"indices\[0\] is -1"),
    (csc_array, (ONES, [0, 2], [0, 1, 2]), (2, 2), r"indices\[1\] is 2, outside axis 0"),
    (csr_array, (ONES, [0, 1], [0, 3, 2]), (2, 3), r"must not decrease, but indptr\[1\] is 3"),
    (csr_array, (ONES, [0, 1], [1, 1, 2]), (2, 3), "must start with 0"),
    (csr_array, (ONES, [0, 1], [0, 1, 3]), (2, 3), "must end with the number of stored values, 2"),
    (csr_array, (ONES, [0, 1], [0, 2]), (2, 3), "indptr has 2 elements, but must have 3"),
    (csr_array, (ONES, [0, 1], []), None, "indptr has 0 elements"),
    (csr_array, (ONES, [0], [0, 1, 2]), (2, 3), "indices has 1 elements, but must have 2"),
    (csr_array, ([ONES], [0, 1], [0, 2]), (1, 3), "data must have one axis"),
    (csr_array, (ONES, [0, 1], [0, 1, 2]), (2, 3, 4), "needs two axes"),
    (csr_array, (ONES, [0, 1], [0, 1, 2]), (2, -3), "cannot have the shape"),
    (csr_array, (ONES, ([0, 2], [0, 0])), (2, 3), r"row\[1\] is 2, outside axis 0"),
    (csr_array, np.ones((2, 2)), (2, 3), r"`shape` is \(2, 3\)"),
    (csr_array, np.ones(2), None, "needs two axes"),
    (coo_array, (ONES, ([0, 1], [0, -2])), None, r"col\[1\] is -2"),
    (coo_array, (ONES, ([0, 1], np.uint64([0, 2**63]))), (2, 2), r"col\[1\] is 92233"),
    (coo_array, (ONES, ([0, 1], [0, 2**32])), (2, 2), r"col\[1\] is 4294967296"),
    (coo_array, (ONES, ([0, 1], [0])), None, "col has 1 elements"),
    (coo_array, ([], ([], [])), None, "the shape must be given"),
    (row_sparse_array, ([ONES], [4]), (4, 2), r"indices\[0\] is 4"),
    (row_sparse_array, ([ONES], [0, 1]), (4, 2), "one for each row of data"),
    (row_sparse_array, ([ONES], [0]), (4, 3), r"rows of data have the shape \(2,\)"),
    (row_sparse_array, np.float64(1), None, "at least one axis"),
]


@pytest.mark.parametrize(("kind", "given", "shape", "message"), MALFORMED)
def test_malformed_parts_are_named(cpu, kind, given, shape, message):
    with pytest.raises(ValueError, match=message):
        kind(given, shape)


def test_indices_are_checked_on_their_device(device):
    values, indptr = nd.array(ONES, "float32"), nd.array([0, 1, 2], "int32")
    with pytest.raises(ValueError, match=r"indices\[1\] is 3"):
        csr_array((values, nd.array([0, 3], "int32"), indptr), (2, 3))


def test_parts_of_the_wrong_kind_are_refused(cpu):
    with pytest.raises(TypeError, match="indices must hold integers, not float64"):
        csr_array((ONES, [0.0, 1.0], [0, 1, 2]))
    with pytest.raises(TypeError, match=r"\(data, \(row, col\)\)"):
        coo_array((ONES, [0, 1], [0, 1]))
    with pytest.raises(TypeError, match="tuple of integers"):
        csr_array(DENSE, (3.0, 4.0))
    with pytest.raises(TypeError):
        csr_array([["a"]])
    with pytest.raises(ValueError, match="two devices"):
        row_sparse_array((nd.ones(1), nd.array([0], device="opencl")))
    with pytest.raises(ValueError, match="'dok'"):
        nd.ones((1, 1)).to_sparse("dok")


# Converting


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_every_conversion_keeps_the_elements(cpu, source, target):
    rng = np.random.default_rng(0)
    for dtype in ["float64", "int8", "bool", "complex64", "float16", ml_dtypes.bfloat16] * 3:
        a, dense = messy(rng, source, tuple(rng.integers(0, 6, 2)), dtype)
        b = a.to_sparse(target)
        assert b.sparse_format == target and (b is a) == (source == target)
        assert_same(b, dense)
        assert_same(b.T, dense.T)
        assert_same(nd.array(dense).to_sparse(target), dense)
        b._check(b.data, b._index, b.shape)


@pytest.mark.parametrize("shape", [(300, 200), (3, 5000), (70_000, 90_000), (4, 2**40)])
def test_compressing_gives_scipys_very_arrays(cpu, shape):
    rng = np.random.default_rng(1)
    row, col = (np.tile(rng.integers(0, n, 20_000), 2)[5000:] for n in shape)
    given = rng.integers(1, 9, len(row)).astype("float32"), (row, col)
    theirs = scipy.sparse.coo_array(given, shape).tocsr()
    expected = [x.tolist() for x in (theirs.data, theirs.indices, theirs.indptr)]
    assert parts(csr_array(given, shape)) == expected == parts(coo_array(given, shape).T.tocsc())


def test_a_shape_may_have_more_elements_than_an_integer_counts(cpu):
    far = 2**62
    a = coo_array(([1, 2, 3], ([far, 0, far], [1, far, 1])), (far + 1, far + 1)).coalesce()
    assert parts(a) == [[2, 4], [0, far], [far, 1]]


def test_conversions_sums_and_scaling_run_on_the_device(device):
    rng = np.random.default_rng(2)
    a, dense = messy(rng, "coo", (70, 90), "float32", 400)
    with nd.fallback("error"):
        b = a.tocsr()
        assert b.nnz < a.nnz and b.device == device
        assert_same(b, dense)
        assert_same(nd.array(dense).to_sparse(), dense)
        assert_same(b * 2 + a, dense * 3)
        assert_same(b.sum(axis=0), dense.sum(axis=0))
        assert_same(b.sum(axis=1), dense.sum(axis=1))


def test_only_zeros_are_left_out(cpu):
    x = nd.array([[np.nan, 0.0], [0.0, -0.0], [5e-324, 0.0]])
    assert x.sparse_format == "dense" and x.to_sparse().nnz == 2
    assert x.to_sparse("row_sparse").indices.tolist() == [0, 2]
    assert_same(x.to_dense(), x.to_numpy())


def test_infinite_complex_duplicates_add_up_without_a_nan(cpu):
    a = coo_array(([complex(np.inf, 1), 2j], ([0, 0], [0, 0])))
    assert a.to_dense().item() == a.sum(axis=0).item() == complex(np.inf, 3)


@pytest.mark.parametrize("shape", [(5,), (5, 2, 3)])
def test_a_row_sparse_array_has_any_rank(cpu, shape):
    rows = np.arange(1.0, 1 + 3 * np.prod(shape[1:])).reshape(3, *shape[1:])
    a, dense = row_sparse_array((rows, [3, 1, 3]), shape), np.zeros(shape)
    np.add.at(dense, [3, 1, 3], rows)
    assert_same(a, dense)
    assert_same(a * 2 - nd.array(dense).to_sparse("row_sparse"), dense)
    assert_same(a.sum(axis=-1), dense.sum(axis=-1))
    assert a.coalesce().indices.tolist() == [1, 3]
    for needs_matrix in (a.tocsr, a.transpose, a.diagonal, lambda: a @ nd.ones(shape[-1])):
        with pytest.raises(ValueError, match="needs two axes"):
            needs_matrix()


def test_duplicates_add_up_before_a_cast_or_abs(cpu):
    a = coo_array(([0.75, 0.75, -3.0, 1.0], ([0, 0, 0, 0], [0, 0, 1, 1])))
    assert_same(a.astype("int32"), np.int32([[1, -2]]))
    assert_same(a.astype("float32"), np.float32([[1.5, -2]]))
    assert_same(abs(a), np.array([[1.5, 2]]))


def test_to_device_moves_every_part(device):
    a = csr_array(DENSE, device="cpu")
    b = a.to_device(device)
    assert (b is a) == (device == "cpu") and {x.device for x in b.resource_arrays()} == {device}
    assert parts(b) == parts(a)
    np.testing.assert_array_equal(b.to_scipy().toarray(), DENSE)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_spoilt_indices_give_some_result_or_an_error(cpu, format, index):
    rng = np.random.default_rng(9)
    junk = [np.iinfo(index).min, -1, 0, 3, 6, 7, 31, np.iinfo(index).max]
    for _ in range(20):
        a, b = (messy(rng, format, (6, 7), entries=30)[0] for _ in range(2))
        a = a._checked(a.data, [x.astype(index) for x in a._index], a.shape)
        part = a.resource_arrays()[rng.integers(1, len(a.resource_arrays()))]
        part[rng.integers(0, len(part), 2)] = rng.choice(junk, 2)
        for use in (a.coalesce, a.tocsr, a.tocsc, a.to_dense, functools.partial(a.__add__, b)):
            with contextlib.suppress(ValueError, IndexError):
                assert use().shape == (6, 7)


# SciPy


def scipys_parts(s):
    return (s.data, *s.coords) if s.format == "coo" else (s.data, s.indices, s.indptr)


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "csr_matrix"])
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_exchange_with_scipy_copies_nothing(cpu, kind, index):
    theirs = getattr(scipy.sparse, kind)(DENSE)
    if theirs.format == "coo":
        theirs.coords = tuple(x.astype(index) for x in theirs.coords)
    else:
        theirs.indices, theirs.indptr = theirs.indices.astype(index), theirs.indptr.astype(index)
    ours = nd.sparse.from_scipy(theirs)
    back = ours.to_scipy()
    assert ours.format == back.format == theirs.format and isinstance(back, scipy.sparse.sparray)
    for first, own, last in zip(
        scipys_parts(theirs), ours.resource_arrays(), scipys_parts(back), strict=True
    ):
        assert np.shares_memory(first, np.asarray(own)) and np.shares_memory(first, last)
    theirs.data *= 2
    assert_same(ours, DENSE * 2)


def test_scipy_may_reorder_a_shared_array_in_place(cpu):
    a, dense = messy(np.random.default_rng(3), "csr", (6, 7), entries=30)
    doubled, transposed = a * 2, a.T
    a.to_scipy().sort_indices()
    for ours, expected in ((a, dense), (doubled, dense * 2), (transposed, dense.T)):
        assert_same(ours, expected)


def test_scipy_may_shorten_a_shared_array_in_place(cpu):
    for change in ("sum_duplicates", "eliminate_zeros"):
        a, dense = messy(np.random.default_rng(3), "csr", (6, 7), entries=30)
        getattr(a.to_scipy(), change)()
        assert_same(a @ np.ones(7), dense.sum(axis=1))
        assert_same(np.ones(6) @ a, dense.sum(axis=0))
        assert a.nnz < 30 and a.sum() == dense.sum()
        a.data *= 2
        assert_same(a.tocoo(), dense * 2)


def test_scipys_array_outlives_the_scope(cpu):
    with nd.NDManager():
        theirs = nd.array(DENSE).to_sparse("row_sparse").to_scipy()
    np.testing.assert_array_equal(theirs.toarray(), DENSE)


def test_spoilt_indices_pass_in_neither_direction(cpu):
    theirs = scipy.sparse.csr_array(DENSE)
    ours = nd.sparse.from_scipy(theirs)
    theirs.indices[0] = 99
    for exchange in (ours.to_scipy, lambda: nd.sparse.from_scipy(theirs)):
        with pytest.raises(ValueError, match=r"indices\[0\] is 99"):
            exchange()


# Arithmetic


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_two_sparse_arrays_add_and_subtract(cpu, left, right):
    rng = np.random.default_rng(4)
    for _ in range(8):
        shape = tuple(rng.integers(0, 6, 2))
        (a, x), (b, y) = messy(rng, left, shape, "float32"), messy(rng, right, shape, "uint8", 0)
        c, z = messy(rng, right, shape, "int16")
        assert (a + c).format == (left if left != "row_sparse" or left == right else "csr")
        assert_same(a + b, x + y)
        assert_same(a - c, x - z)
        assert_same(np.subtract(c, a), z - x)
        assert_same(sum([a, a, c]), x + x + z)


@pytest.mark.parametrize("format", FORMATS)
def test_scaling_and_sums_agree_with_numpy(cpu, format):
    rng = np.random.default_rng(5)
    for dtype in ("float32", "int32", "complex128"):
        a, dense = messy(rng, format, (5, 6), dtype)
        shaped = (2.0 ** rng.integers(-2, 3, s) for s in ((), (6,), (5, 1), (5, 6)))
        for factor in (2, 0.5, np.float64(4), 1j, *shaped):
            assert (a * factor).format == format
            assert_same(a * factor, dense * factor)
            assert_same(factor * a, factor * dense)
            assert_same(a / factor, dense / factor)
        assert_same(nd.ones(6) * a, np.ones(6) * dense)
        assert_same(-a, -dense)
        assert_same(np.conj(a * 1j), np.conj(dense * 1j))
        for axis, keepdims in itertools.product([None, 0, -1, (0, 1), ()], [False, True]):
            assert_same(a.sum(axis, keepdims=keepdims), dense.sum(axis, keepdims=keepdims))
        assert_same(np.sum(a, axis=0, dtype="complex128"), dense.sum(0, "complex128"))
        assert np.mean(a, axis=1).dtype == dense.mean(axis=1).dtype
        np.testing.assert_allclose(np.mean(a, axis=1), dense.mean(axis=1), 1e-6)
        for k in range(-6, 8):
            assert_same(a.diagonal(k), dense.diagonal(k))


def test_long_sums_do_not_drift(device):
    n = 200_000
    values, zeros = np.full(n, 0.1, "float32"), np.zeros(n, "int32")
    row = csr_array((values, zeros, np.int32([0, n])), (1, 1))
    for axis in (0, 1):
        assert row.sum(axis).item() == pytest.approx(20_000, 4e-6)


def test_scaling_in_place_changes_the_values(cpu):
    a = same = csr_array(DENSE)
    a *= np.array([[1], [2], [3]])
    a /= 2
    a.data *= 4
    assert a is same
    assert_same(a, DENSE * [[2], [4], [6]])
    with pytest.raises(AttributeError, match="with_data"):
        a.data = a.data * 2
    assert_same(a.with_data([1, 1, 1, 1]), (DENSE != 0).astype(int))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("xp", [nd, np])
def test_adding_a_dense_array_gives_a_dense_one_and_works_in_place(cpu, format, xp):
    a, dense = messy(np.random.default_rng(6), format, (4, 5), entries=9)
    w = same = xp.ones((4, 5))
    assert_same(a + w, dense + 1)
    assert_same(w[0] - a, 1 - dense)
    w -= 0.5 * a
    w += a
    w *= a
    assert w is same and w.tolist() == ((1 + dense / 2) * dense).tolist()


def test_what_would_be_wrong_or_huge_is_refused(cpu):
    a = csr_array(DENSE)
    refused = [
        lambda: a + 1, lambda: 1 / a, lambda: np.ones(4) / a, lambda: a * a, lambda: a == a.copy(),
        lambda: a != 0, lambda: np.exp(a), lambda: nd.exp(a), lambda: np.asarray(a),
        lambda: nd.array(a), lambda: np.concatenate([a, a]), lambda: nd.ones((3, 4)).__ipow__(a),
    ]  # fmt: skip
    for call in refused:
        with pytest.raises(TypeError):
            call()
    for call in (lambda: a + a.T, lambda: a * nd.ones(3), lambda: bool(a), lambda: a.sum(2)):
        with pytest.raises(ValueError):
            call()
    whole = nd.ones((3, 4), "int32")
    with pytest.raises(TypeError, match="same_kind"):
        whole += a
    assert whole.sum() == 12


# As a resource


@pytest.mark.parametrize("format", FORMATS)
def test_a_manager_closes_keeps_and_borrows_it_as_one(cpu, format):
    with nd.NDManager() as outer:
        with nd.NDManager() as inner:
            lost = nd.array(DENSE).to_sparse(format)
            lost.name = "links"
            assert lost.manager is inner and inner.live_bytes == lost.nbytes
            kept, detached = inner.keep(lost.T), (lost * 2).detach()
        with nd.NDManager() as other:
            kept.temp_attach(other)
            assert {x.manager for x in kept.resource_arrays()} == {other}
        assert kept.manager is outer and "closed" in repr(lost)
        assert_same(kept, DENSE.T)
        uses = lost.to_dense, lost.tocoo, lost.to_scipy, lost.sum, lambda: lost @ nd.ones(4)
        for use in (*uses, lambda: lost.T, lambda: lost + lost, lambda: pickle.dumps(lost)):
            with pytest.raises(nd.ClosedError, match="_array 'links'"):
                use()
    assert kept.closed
    with detached:
        assert_same(detached, DENSE * 2)
    assert detached.closed


def test_closing_it_closes_nothing_that_it_was_made_from(cpu):
    values = nd.ones(2)
    with csr_array((values, [0, 1], [0, 1, 2])) as a:
        a.T.close()
        csr_array(a).close()
        data = a.data
        assert repr(a) == "<csr_array (2, 2) float64 with 2 stored values on cpu>"
    assert data.closed and values.tolist() == [1, 1]


def test_closing_gives_back_all_its_memory(device):
    gc.collect()
    before = nd.stats()["live_bytes"]
    with nd.NDManager():
        a, dense = messy(np.random.default_rng(7), "csr", (70, 90), "float32", 400)
        with nd.NDManager():
            assert_same(a.T @ np.ones(70, "float32"), dense.sum(axis=0))
        assert_same(a.T @ np.ones(70, "float32"), dense.sum(axis=0))
    assert nd.stats()["live_bytes"] == before


@pytest.mark.parametrize("format", FORMATS)
def test_outside_any_block_results_belong_to_the_first_operands_manager(format):
    first, second = nd.NDManager("cpu"), nd.NDManager("cpu")
    a, x = first.array(DENSE).to_sparse(format), second.ones((3, 3))
    for result in (a, a.T, a * 2, a + a.tocoo(), a.to_dense(), a.sum(0), a @ second.ones(4)):
        assert {y.manager for y in (result, *result.resource_arrays())} == {first}
    assert (x @ a).manager is (second.ones(4) + a).manager is second
    first.close()
    second.close()


def test_updates_in_place_work_under_a_cap():
    model = nd.NDManager("cpu")
    w, a = model.ones((3, 4)), model.array(DENSE).to_sparse()
    model.cap()
    a *= np.full(4, 2)
    w -= a
    assert w.tolist() == (1 - 2 * DENSE).tolist()
    with pytest.raises(ValueError, match="capped"):
        a @ w[0].to_numpy()
    model.close()


@pytest.mark.parametrize("format", FORMATS)
def test_pickles_and_copies_are_new_arrays_with_the_same_parts(cpu, format):
    a, _ = messy(np.random.default_rng(8), format, (4, 5), entries=9)
    expected = parts(a)
    copies = [pickle.loads(pickle.dumps(a, protocol)) for protocol in (2, 5)]
    copies += copy.copy(a), copy.deepcopy(a)
    for part in a.resource_arrays():
        part[...] = 0
    for b in copies:
        assert type(b) is type(a) and b.shape == a.shape and parts(b) == expected


def test_stored_pickles_load(cpu):
    stored = (Path(__file__).parent / "samples" / "sparse-1.pickle").read_bytes()
    arrays = pickle.loads(stored)
    assert [a.format for a in arrays] == FORMATS
    for a in arrays:
        assert_same(a, DENSE)


def test_a_pickle_is_checked(cpu):
    restore, (version, format, shape, *rest) = csr_array(DENSE).__reduce__()
    with pytest.raises(ValueError, match="version"):
        restore(version + 1, format, shape, *rest)
    with pytest.raises(ValueError, match="outside axis 1"):
        restore(version, format, (3, 2), *rest)


def test_the_examples_in_the_docs_run():
    page = (Path(__file__).parent.parent / "docs" / "sparse.md").read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_making_a_dense_array_of_scipys_names_the_way(kind, dtype):
    with pytest.raises(TypeError, match="nd.sparse.from_scipy"):
        nd.array(kind(np.eye(2)), dtype)


def uneven(rng, shape, dtype, index_dtype):
    """SciPy's CSR array, sorted and without duplicates, with rows from empty to full."""
    values = rng.integers(1, 9, shape) * (rng.random(shape) < rng.random((shape[0], 1)) ** 3)
    found = scipy.sparse.csr_array(values.astype(dtype) * (1 + 2j if dtype[0] == "c" else 1))
    found.indices, found.indptr = (x.astype(index_dtype) for x in (found.indices, found.indptr))
    return found


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
@pytest.mark.parametrize("dtype", ["int16", "uint32", "float32", "float64", "complex128"])
@pytest.mark.parametrize("format", ["csr", "csc"])
def test_sorted_arrays_convert_and_combine_into_scipys_parts(cpu, format, dtype, index_dtype):
    rng = np.random.default_rng(0)
    s, t = (uneven(rng, (70, 45), dtype, index_dtype) for _ in range(2))
    s, t = (s, t * 9) if format == "csr" else (s.T, t.T * 9)  # so that nothing cancels
    a, b = (nd.sparse.from_scipy(x) for x in (s, t))
    for text in "a.tocsr()", "a.tocsc()", "a.tocoo()", "a + b", "b - a", "a + b.astype('f8')":
        if "f8" in text and dtype[0] == "c":
            continue
        found, expected = eval(text, {"a": a, "b": b}), eval(text, {"a": s, "b": t})
        names = ("row", "col") if "coo" in text else ("indices", "indptr")
        assert parts(found) == [getattr(expected, name).tolist() for name in ("data", *names)]
        assert found.dtype == expected.dtype
    for k in -70, -69, -44, -3, 0, 1, 44, 45, 69:
        assert_same(a.diagonal(k), s.toarray().diagonal(k))


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_reordering_stays_within_spoilt_indices(cpu, format):
    rng = np.random.default_rng(0)
    for _ in range(20):
        a, b = (messy(rng, format, (9, 7))[0].coalesce() for _ in range(2))
        for x in a.indices, a.indptr:
            x[rng.random(len(x)) < 0.2] = int(rng.choice([-(2**31), -1, 0, 50, 2**31 - 1]))
        for found in a + b, b - a, a.tocsr(), a.tocsc(), a.tocoo():
            assert found.nnz <= len(a.resource_arrays()[0]) + b.nnz
        assert a.diagonal(1).shape == (6,)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_marked_values_stay_marked_in_a_deep_copy(cpu, duplicate):
    a = csr_array(DENSE)
    assert not duplicate(a).data.requires_grad
    a.data.requires_grad = True
    b = duplicate(a)
    with nd.GradientCollector() as collector:
        collector.backward(b @ nd.arange(4.0))
    assert b.data.grad.tolist() == [0, 2, 1, 3] and not a.data.grad.any()
