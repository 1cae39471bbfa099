"""The loops that `cpu` has beside its kernels, on both sides of each size at which they change."""

import contextlib
import threading

import numpy as np
import pytest
from oracle import NUMPY_DTYPES, Counter, assert_like_numpy, sample

import ndres as nd

pytestmark = pytest.mark.usefixtures("on_cpu")

REAL = [dtype for dtype in NUMPY_DTYPES if not dtype.startswith("complex")]
ONE_OF_EACH_SIZE = ["uint8", "int16", "float32", "int64", "complex128"]


@pytest.fixture
def on_cpu():
    with nd.NDManager("cpu"):
        yield


def awkward(shape, dtype, seed=0):
    """Ties, and the values at which an order or a sum goes wrong."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        values = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *rng.normal(size=200)]
    elif dtype == "bool":
        values = [False, True]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, *range(100)]
    return rng.choice(np.array(values, dtype), shape)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1,), (70_001,), (3, 5, 7), (9, 1, 8), (40, 4100), (30_000, 3)])
def test_scans_have_numpys_bits(shape, dtype):
    noise = np.random.default_rng(1).uniform(0.5, 1.5, shape) * (1 if "float" in dtype else 1e9)
    sources = [
        f"xp.{name}.accumulate({x}, {axis})"
        for name in ("add", "multiply", "maximum", "minimum")
        for x in ("x", "x.T", "x[::-1]", "odd")
        for axis in range(len(shape))
    ]
    assert_like_numpy(sources, x=noise.astype(dtype), odd=awkward(shape, dtype))


@pytest.mark.parametrize("size", [1, 2, 3, 511, 513, 4097, 65_537, 300_001])
def test_reductions_of_everything_by_functions_without_a_kernel(size):
    sources = [
        f"xp.bitwise_{name}.reduce({x}, None)"
        for name in ("and", "or", "xor")
        for x in ("i", "~i", "i.astype('uint8')", "i[::-1]", "i[None].T")
    ]
    sources += [f"xp.{name}({x})" for name in ("nanmax", "nanmin") for x in ("x", "x * np.nan")]
    rng = np.random.default_rng(size)
    i, x = np.zeros(size, int), np.where(rng.random(size) < 0.5, np.nan, rng.random(size))
    i[rng.integers(size, size=20)] = 1 << rng.integers(63, size=20)
    i[-1] |= 4
    assert_like_numpy(sources, i=i, x=x)


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize(("shape", "k"), [((1,), 1), ((7, 9), 9), ((900, 50), 3), ((70_000,), 999)])
def test_the_top_k_are_the_first_of_a_stable_sort(shape, k, dtype):
    host = awkward(shape, dtype)
    ranks = np.unique(host, return_inverse=True)[1]
    for largest in (True, False):
        expected = np.argsort(-ranks if largest else ranks, stable=True)[..., :k]
        values, indices = nd.topk(nd.array(host), k, largest=largest)
        np.testing.assert_array_equal(indices, expected)
        np.testing.assert_array_equal(values, np.take_along_axis(host, expected, -1))


@pytest.mark.parametrize("dtype", REAL)
@pytest.mark.parametrize("length", [1, 2, 3, 8, 100, 1025])
def test_searches_place_ties_and_nan_as_numpy_does(length, dtype):
    sources = [
        f"xp.searchsorted({edges}, {x}, {side!r})"
        for side in ("left", "right")
        for edges in ("edges", "edges[::2]")
        for x in ("x", "x.T", "x[0, :5]", "x[0, 0]")
    ]
    edges = np.sort(awkward(length, dtype, 1))
    assert_like_numpy(sources, strides=False, edges=edges, x=awkward((3, 3001), dtype))


@pytest.mark.parametrize("size", [16_383, 16_384, 300_001])
@pytest.mark.parametrize("bins", [1, 7, 2048, 2049, 200_000])
def test_counts_by_value(size, bins):
    sources = """
        xp.bincount(i)
        xp.bincount(i[::-1], minlength=3000)
        xp.bincount(i - 1 - i.min())
        xp.histogram(i, 13)
        xp.histogram(i.astype('float32'), 3000, (1, 2000))
    """
    assert_like_numpy(sources, i=np.random.default_rng(0).integers(bins, size=size))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "uint64"])
def test_membership_of_integers_near_the_ends_of_their_range(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = np.array([*range(low, low + 60), *range(high - 60, high + 1)], dtype)
    assert_like_numpy(["xp.isin(x, x[:50:2])", "xp.isin(x, x[-49::2])", "xp.isin(x, x)"], x=ends)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("size", [1, 7, 8, 9, 1000, 140_001])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99, 1])
def test_masks_of_any_density_and_any_true_byte(share, size, dtype):
    rng = np.random.default_rng(size)
    chosen = rng.random(size) < share
    sources = [
        source.format(mask)
        for mask in ("mask", "raw.view(bool)")
        for source in ("x[{}]", "x[::-1][{}]", "(x + x)[{}]", "xp.flatnonzero({})")
    ]
    raw = (chosen * rng.choice([1, 2, 128, 255], size)).astype("uint8")
    assert_like_numpy(sources, x=np.arange(size).astype(dtype), mask=chosen, raw=raw)


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("count", [1, 5, 100, 4096, 4097])
def test_few_and_many_indices_pick_and_store_alike(count, dtype):
    views = "x", "x.T", "x[::-1, ::2]", "x[:, :, 0]", "x[0, 0]"
    keys = "i", "i.astype('int32')", "i[None, ::-1]", "..., i", ":, i", "i, i", "i[:9, None], i"
    sources = [f"{x}[{key}]" for x in views for key in keys]
    sources += [f"x[{key}] = 9; 0" for key in keys]
    sources += [f"x[xp.append(i, {beyond})]" for beyond in (6, -7, 2**63 - 1, -(2**63))]
    x = np.arange(6 * 12 * 17).reshape(6, 12, 17).astype(dtype)
    i = np.random.default_rng(count).integers(-6, 6, count)
    assert_like_numpy(sources, strides=False, x=x, i=i)


def test_the_last_store_wins_in_a_target_beyond_the_cache():
    rng = np.random.default_rng(0)
    i = rng.integers(-400_000, 400_000, 100_000)
    assert_like_numpy(["x[i] = y; 0"], x=np.zeros(400_000), i=i, y=rng.random(i.size))


@pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE)
def test_a_repeat_writes_nothing_beyond_its_target(dtype):
    sources = [
        f"x[1:-1].reshape(-1, {width})[:rows] = y[:rows, None]; 0".replace("rows", str(rows))
        for width in (2, 3, 5, 20, 33, 100)
        for rows in (1, 7, 50)
    ]
    assert_like_numpy(sources, x=np.zeros(6602, dtype), y=sample(50, dtype))


@pytest.mark.parametrize("length", [31, 32, 1000, 16_384, 16_385])
def test_dot_products_of_rows_with_and_without_blas(length):
    sources = """
        xp.vecdot(x, x)
        xp.vecdot(x[:, :1], x[0])
        xp.vecdot(x[0, 0], x[1, 1])
        xp.vecdot(x[:0], x[0])
        xp.vecdot(x + 1, x.astype('float64'))
        xp.einsum('abi,abi->ab', x, x)
        xp.einsum('abi,abi->ba', x * 1j, x)
        xp.linalg.norm(x[0, 0].astype('float64'))
    """
    assert_like_numpy(sources, strides=False, x=sample((2, 3, length)))


def test_dot_products_of_pending_rows_fuse():
    x = nd.array(sample((100, 100)))
    counter = Counter("cpu")
    nd.sync(nd.vecdot(x + 1, x))
    assert (counter["kernels"], counter["blas_calls"]) == (1, 0)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_borders_of_every_width_around_the_length_of_the_axis(mode):
    sources = [f"xp.pad(x, (({a}, {b}), ({b}, {a})), {mode!r})" for a in range(8) for b in (0, 3)]
    for shape in (1, 2), (3, 4):
        assert_like_numpy(sources, strides=False, x=np.arange(np.prod(shape)).reshape(shape))


def test_a_plan_for_einsum_serves_other_dtypes_and_strides():
    sources = [
        f"xp.einsum('{subscripts}', {', '.join([x] * (subscripts.count(',') + 1))})"
        for subscripts in ("ii->i", "ii,ij->j", "ij,jk,kl,li", "ij,kl,ab->", "ij,ij,ij,ij,ij->j")
        for x in ("x", "x.T", "x[::-1] * 1j", "x > 2")
    ]
    assert_like_numpy(sources, strides=False, x=sample((4, 4), "float64"))


def test_numpys_routines_neither_warn_nor_change_its_error_state():
    x = nd.array([[np.inf, np.nan], [np.inf, 1.0]])
    with np.errstate(all="raise"):
        assert np.isnan(nd.linalg.det(x).item())
        with pytest.raises(nd.linalg.LinAlgError):
            nd.linalg.inv(nd.zeros((2, 2)))
        assert set(np.geterr().values()) == {"raise"}


def test_products_and_copies_into_a_capped_manager_leave_no_array():
    with nd.NDManager("cpu") as m:
        a, v, w = nd.eye(2), nd.ones(2), nd.zeros(2)
        m.cap()
        nd.copyto(v, [3.0, 4.0], where=[True, False])
        assert nd.dot(a, v, out=w) is w
        assert w.tolist() == [3, 1]


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.uint64])
def test_sizes_that_are_numpy_integers_do_not_wrap(integer):
    assert np.array_equal(nd.tri(integer(100), integer(120), integer(90)), np.tri(100, 120, 90))
    for name in ("tril_indices", "triu_indices"):
        assert np.array_equal(getattr(nd, name)(integer(100)), getattr(np, name)(100))
    assert nd.tensordot(nd.ones((2, 3)), nd.ones(3), integer(1)).tolist() == [3, 3]


def test_sizes_come_in_the_forms_that_numpy_takes():
    assert nd.tri(2.0).tolist() == nd.tri(nd.array(2)).tolist() == [[1, 0], [1, 1]]
    assert nd.tile([1, 2], (n for n in (2, 1))).tolist() == [[1, 2], [1, 2]]
    with pytest.raises(ValueError, match="negative dimensions"):
        nd.unravel_index([2], (-1, -3))


@pytest.mark.parametrize(
    "options", [{"where": None}, {"casting": None}, {"casting": "no"}, {"casting": "equiv"}]
)
def test_a_copy_that_numpy_would_not_make_stores_nothing(options):
    target = nd.zeros(3)
    with pytest.raises(TypeError):
        nd.copyto(target, True, **options)
    assert target.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, mask: nd.flatnonzero(mask),
        lambda x, mask: x[mask],
        lambda x, mask: nd.cumsum(x),
        lambda x, mask: nd.searchsorted(x[:100], x),
        lambda x, mask: nd.bincount(x),
    ],
)
def test_a_result_keeps_its_memory_while_another_thread_closes_its_manager(function):
    size = 1 << 17

    def repeat(started, *operands):
        with contextlib.suppress(nd.ClosedError):
            while True:
                started.set()
                function(*operands)

    for _ in range(20):
        started = threading.Event()
        with nd.NDManager("cpu"):
            operands = nd.arange(size), nd.ones(size, bool)
            nd.sync()
            worker = threading.Thread(target=repeat, args=(started, *operands))
            worker.start()
            started.wait()
        heirs = [np.asarray(nd.empty(size, "int64")) for _ in range(3)]  # of the freed blocks
        for heir in heirs:
            heir[:] = -1
        worker.join()
        assert all(heir.max() == -1 for heir in heirs)
