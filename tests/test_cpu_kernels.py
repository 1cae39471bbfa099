"""The cpu's tiles, reductions and products over many layouts, against NumPy."""

import itertools

import numpy as np
import pytest

import ndres as nd

SHAPES = [
    (70001,),
    (9001, 3),
    (3, 9001),
    (4001, 7),
    (2003, 16),
    (5003, 50),
    (301, 1100),
    (5, 40001),
    (61, 33, 16),
    (97, 211, 3),
    (3, 4, 701, 5),
]


@pytest.fixture(autouse=True)
def on_cpu():
    with nd.NDManager("cpu"):
        yield


def whole_numbers(shape, dtype, seed=0):
    """Small, so that sums are exact in any order and extremes repeat."""
    return np.random.default_rng(seed).integers(0, 20, shape).astype(dtype)


def layouts(shape, dtype):
    """Pairs of equal views, of NumPy and of ndres, with this shape."""
    ndim = len(shape)
    for stored, view in [
        (shape, lambda x: x),
        (shape[::-1], lambda x: x.transpose()),
        (shape, lambda x: x[(slice(None, None, -1),) * ndim]),
        ((*shape, 3), lambda x: x[..., 1]),
        ((*shape[:-1], 5 * shape[-1]), lambda x: x[..., ::5]),
        ((*shape[:-1], shape[-1] + 2), lambda x: x[..., 1:-1]),
    ]:
        host = whole_numbers(stored, dtype, seed=len(stored))
        yield view(host), view(nd.array(host))


def axis_sets(ndim):
    return [
        axes for count in range(ndim) for axes in itertools.combinations(range(ndim), count + 1)
    ]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_operands_are_read_and_written_in_any_layout(shape, dtype):
    plain = whole_numbers(shape, dtype, seed=9)
    for host, x in layouts(shape, dtype):
        np.testing.assert_array_equal(nd.array(plain) * 3 + x, plain * 3 + host)
        x += nd.array(plain) * x
        np.testing.assert_array_equal(x, host + plain * host)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_operands_broadcast_along_any_axes(shape, dtype):
    host = whole_numbers(shape, dtype)
    for axes in axis_sets(len(shape)):
        small = whole_numbers([1 if i in axes else n for i, n in enumerate(shape)], dtype, seed=1)
        other = nd.array(small)
        result = nd.where(other == 3, other + 1, nd.array(host) * (other + 2))
        np.testing.assert_array_equal(result, np.where(small == 3, small + 1, host * (small + 2)))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_reductions_over_any_axes(shape, dtype):
    for host, x in itertools.islice(layouts(shape, dtype), 4):
        for axes in axis_sets(len(shape)):
            for name in "sum", "min", "max":
                result = getattr(x, name)(axis=axes)
                np.testing.assert_array_equal(result, getattr(host, name)(axis=axes))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_positions_are_those_of_the_first_extreme(shape, dtype):
    for host, x in itertools.islice(layouts(shape, dtype), 3):
        for axis in None, *range(len(shape)):
            np.testing.assert_array_equal(x.argmax(axis=axis), host.argmax(axis=axis))
            np.testing.assert_array_equal(x.argmin(axis=axis), host.argmin(axis=axis))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_first_nan_wins_wherever_it_lies(shape, dtype):
    rng = np.random.default_rng(0)
    host = rng.standard_normal(shape).astype(dtype)
    host[..., 0] = -np.inf
    host.flat[rng.integers(host.size // 2, host.size, 40)] = np.nan
    x = nd.array(host)
    for axis in None, *range(len(shape)):
        for name in "min", "max", "argmin", "argmax":
            np.testing.assert_array_equal(getattr(x, name)(axis=axis), getattr(host, name)(axis))


@pytest.mark.parametrize("width", [*range(2, 36), 63, 64, 65, 1023, 2048, 2049])
def test_rows_of_every_width_count_each_element_once(width):
    for dtype in "float32", "float64":
        host = whole_numbers((60000 // width, width), dtype)
        signs = np.where(host < 10, -1, 1).astype(dtype)
        np.testing.assert_array_equal(nd.array(host).sum(axis=1), host.sum(axis=1))
        np.testing.assert_array_equal(nd.array(-1 - host).max(axis=1), -1 - host.min(axis=1))
        np.testing.assert_array_equal(nd.array(signs).prod(axis=1), signs.prod(axis=1))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((200000, 2), 0), ((3000000,), 0), ((20000, 50), 0), ((70, 60000), 1), ((2, 9000, 70), 1)],
)
def test_long_sums_do_not_drift(shape, axis):
    result = nd.array(np.full(shape, 0.1, "float32")).sum(axis=axis)
    np.testing.assert_allclose(result, float(np.float32(0.1)) * shape[axis], rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_work_that_follows_a_reduction_sees_its_own_row(shape):
    def softmax(xp, x, axis):
        e = xp.exp(x - x.max(axis=axis, keepdims=True))
        return e / e.sum(axis=axis, keepdims=True)

    def standardize_in_place(xp, x, axis):
        x -= x.mean(axis=axis, keepdims=True)
        x /= xp.sqrt((x * x).mean(axis=axis, keepdims=True))
        return x

    host = np.random.default_rng(0).standard_normal(shape)
    for program, axis in itertools.product([softmax, standardize_in_place], range(len(shape))):
        expected = program(np, host.copy(), axis)
        np.testing.assert_allclose(program(nd, nd.array(host), axis), expected, atol=1e-10)


def test_many_short_axes():
    shape = (2, 3, 2, 2, 2, 3, 2, 2, 2, 2, 2, 2, 2, 2)
    host = whole_numbers(shape, "float32")
    small = whole_numbers([n if i % 2 else 1 for i, n in enumerate(shape)], "float32", seed=1)
    x, other = nd.array(host), nd.array(small)
    flip = (slice(None), slice(None, None, -1)) * 7
    np.testing.assert_array_equal(x[flip] * other + x, host[flip] * small + host)
    np.testing.assert_array_equal((x[flip] * other).argmax(), (host[flip] * small).argmax())
    for axes in (3,), (0, 2, 4, 6, 8, 10, 12), tuple(range(2, 14)):
        np.testing.assert_array_equal((x * other).sum(axis=axes), (host * small).sum(axis=axes))
    x[flip] += other
    host[flip] += small
    np.testing.assert_array_equal(x, host)


def test_operands_that_swap_are_read_before_either_is_written():
    first, second = whole_numbers(50000, "float32"), whole_numbers(50000, "float32", seed=1)
    a, b = nd.array(first), nd.array(second)
    saved = a.copy()
    a[...] = b
    b[...] = saved
    del saved
    nd.sync()
    np.testing.assert_array_equal(a, second)
    np.testing.assert_array_equal(b, first)


@pytest.mark.parametrize("start", [0, 1])
def test_results_larger_than_the_cache_are_complete(start):
    host = np.arange(7_000_003, dtype="float32")
    x, out = nd.array(host), nd.array(np.zeros_like(host))
    np.testing.assert_array_equal(x[start:] * 2 + 1, host[start:] * 2 + 1)
    out[start:] = x[start:]
    np.testing.assert_array_equal(out, host)


def test_positions_and_counts_pass_two_to_the_31():
    row = np.zeros(2**16 + 1, "int8")
    row[-1] = 1
    column = np.zeros((2**15 + 1, 1), "int8")
    column[-1] = 1
    x = nd.array(row) + nd.array(column)
    assert int(x.argmax()) == row.size * column.size - 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint64", "float32", "complex128"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 2)),
        ((130, 70), (70, 90)),
        ((200, 1), (1, 300)),
        ((1, 5000), (5000, 1)),
        ((300, 200), (200,)),
        ((3000, 3, 3), (3000, 3, 3)),
        ((7, 1, 20, 30), (5, 30, 40)),
    ],
    ids=str,
)
def test_products(left, right, dtype):
    a = (whole_numbers(left, "int64") // 17).astype(dtype)
    b = (whole_numbers(right[::-1], "int64", seed=1) // (17 if dtype == "bool" else 1)).astype(
        dtype
    )
    np.testing.assert_array_equal(nd.array(a) @ nd.array(b).transpose(), a @ b.T)
    np.testing.assert_array_equal(nd.array(a) @ nd.array(b.T.copy()), a @ b.T)
