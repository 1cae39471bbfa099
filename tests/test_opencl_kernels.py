"""Generated kernels, for each way of laying one onto an OpenCL device.

test_opencl_devices.py runs this file again with the kernel shapes for GPUs.
"""

from contextlib import ExitStack, contextmanager

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndres as nd

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def on_opencl():
    with ExitStack() as stack:
        stack.enter_context(nd.NDManager(device="opencl"))
        stack.enter_context(nd.fallback("error"))
        yield


@contextmanager
def counting():
    """Gives a dict of how far each statistic rose in the block, whose results it computes."""
    nd.sync()
    before, rise = nd.stats("opencl"), {}
    yield rise
    nd.sync()
    rise.update({key: value - before[key] for key, value in nd.stats("opencl").items()})


def random(*shape, dtype=np.float32):
    return rng.random(shape).astype(dtype)


def computed(*arrays):
    nd.sync()
    return [np.asarray(array) for array in arrays]


@pytest.mark.parametrize("length", [1, 3, 4, 7, 16, 17, 31, 16384 + 5, 100_003])
def test_each_element_is_updated_once_and_its_neighbours_never(length):
    host = random(length + 40)
    x = nd.array(host)
    old = x[20:-20] * 2
    x[20:-20] += 1
    old, x = computed(old, x)
    assert_array_equal(old, host[20:-20] * 2)
    host[20:-20] += 1
    assert_array_equal(x, host)


VIEWS = {
    "rows of 3": lambda x: x[:, :3],
    "rows of 5": lambda x: x[:, 1:6],
    "rows of 50": lambda x: x[1:, 7:57],
    "strided and reversed": lambda x: x[::-1, ::-3],
    "many short axes": lambda x: x[:2, :256].reshape((2,) * 9).transpose(8, 6, 4, 2, 0, 7, 5, 3, 1),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_updates_through_a_view_with_a_transposed_operand(view):
    host = random(301, 260)
    other = np.asfortranarray(random(*view(host).shape))
    x = nd.array(host)
    target = view(x)
    target -= nd.array(other.T).transpose()
    view(host)[...] -= other
    assert_array_equal(np.asarray(x), host)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.complex128])
def test_updates_strided_elements_of_any_size(dtype):
    host = (random(999) * 1.5).astype(np.int8).astype(dtype)
    other = host[:333].copy()
    x = nd.array(host)
    x[1::3] += nd.array(other)
    host[1::3] += other
    assert_array_equal(np.asarray(x), host)


REDUCTIONS = [
    ((300_001,), None),
    ((1000,), None),
    ((3, 70_001), 1),
    ((1001, 50), 1),
    ((40_001, 70), 1),
    ((1001, 3), 1),
    ((70_001, 50), 0),
    ((70, 2051), 0),
    ((70_001, 3), 0),
    ((21, 30, 19), 1),
]


@pytest.mark.parametrize(("shape", "axis"), REDUCTIONS)
def test_reductions_agree_with_numpy(shape, axis):
    host = np.floor(random(*shape) * 40)  # so that the extremes are tied
    host.flat[rng.integers(host.size, size=3 if host.size > 1000 else 0)] = np.nan
    x = nd.array(host)
    names = ["sum", "min", "argmin", "argmax"]
    results = computed(*[getattr(x, name)(axis=axis) for name in names])
    for name, result in zip(names, results, strict=True):
        assert_array_equal(result, getattr(host, name)(axis=axis), err_msg=name)


@pytest.mark.parametrize("shape", [(301, 260), (30_001, 5)])
def test_positions_count_along_a_row_of_several_axes(shape):
    host = np.floor(random(*shape) * 1000)
    x = nd.array(host)[:, :-2]
    position, total = computed(x.argmax(), x.sum())
    assert position == host[:, :-2].argmax()
    assert_allclose(total, host[:, :-2].sum(dtype=np.float64), rtol=1e-6)


def test_a_row_of_identities_has_its_extreme_first():
    x = nd.array(np.full(300_001, -np.inf, np.float32))
    results = computed(x.sum(), x.min(), x.argmin(), x.argmax())
    assert results == [-np.inf, -np.inf, 0, 0]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64, np.complex64])
def test_split_reductions_of_other_kinds(dtype):
    host = (random(70_001, 20) * 1.0001).astype(np.int8).astype(dtype)
    x = nd.array(host)
    names = ["sum", "prod", "max", "argmax"]
    results = computed(*[getattr(x, name)(axis=0) for name in names])
    for name, result in zip(names, results, strict=True):
        assert_array_equal(result, getattr(host, name)(axis=0), err_msg=name)


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((301, 5), 1), ((70_001, 21), 0)])
def test_complex_sums_and_products_in_vectors(shape, axis):
    host = (1j ** rng.integers(4, size=shape)).round().astype(np.complex64)
    x = nd.array(host)
    total, product = computed(x.sum(axis=axis), x.prod(axis=axis))
    assert_array_equal(total, host.sum(axis=axis))
    assert_array_equal(product, host.prod(axis=axis))


@pytest.mark.parametrize(
    ("shape", "axis"), [((200_000, 2), 0), ((200_000, 32), 0), ((4_000_000,), 0)]
)
def test_long_sums_do_not_drift(shape, axis):
    total = nd.array(np.full(shape, 0.1, np.float32)).sum(axis=axis)
    assert_allclose(np.asarray(total), shape[axis] * float(np.float32(0.1)), rtol=1e-6)


def softmax(xp, x, axis):
    e = xp.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((70, 1000), 1), ((70, 17), 1), ((1001, 3), 1), ((60, 50), 0), ((9, 1027), 0)],
)
def test_softmax_is_one_launch(shape, axis):
    host = random(*shape)
    x = nd.array(host)
    with counting() as rise:
        result = softmax(nd, x, axis)
    assert rise["kernels"] == 1
    assert_allclose(np.asarray(result), softmax(np, host.astype(np.float64), axis), rtol=2e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_staged_update_reads_the_old_values_in_every_pass(axis):
    host = random(63, 51)
    x = nd.array(host)
    x += 1
    x /= x.sum(axis=axis, keepdims=True)
    assert_allclose(np.asarray(x), (host + 1) / (host + 1).sum(axis=axis, keepdims=True), rtol=2e-6)


def test_only_few_long_rows_take_a_second_launch():
    many, few = nd.array(random(5000, 300)), nd.array(random(2, 500_000))
    for x, launches in (many, 1), (few, 2):
        with counting() as rise:
            total = x.sum(axis=1)
        assert rise["kernels"] == launches
        assert rise["live_bytes"] == total.nbytes
        total.close()


def test_other_sizes_and_scalars_compile_nothing():
    def run(rows, columns, scalar):
        vector, matrix = nd.array(random(columns)), nd.array(random(rows, columns))
        with counting() as rise:
            results = [vector * scalar + 1, (matrix * scalar).sum(axis=1)]
        assert_array_equal(np.asarray(results[0]), np.asarray(vector) * scalar + 1)
        return rise["compiles"]

    run(40, 1000, 0.3)
    assert [run(41, 1001, 1 / 3), run(900, 5000, -np.inf), run(2, 300_000, 7.0)] == [0, 0, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64, np.complex128])
def test_dense_copies_and_fills_compile_nothing(dtype):
    host = np.arange(100).astype(dtype)
    x = nd.array(host)
    with counting() as rise:
        x[50:90] = x[3:43]
        nd.sync()
        x[1:8] = 9
    host[50:90] = host[3:43]
    host[1:8] = 9
    assert rise["compiles"] == 0
    assert_array_equal(np.asarray(x), host)


def test_a_kernel_may_have_more_arguments_than_the_driver_takes():
    host = random(45, 4, 5, 18)
    x = nd.array(host)[:, :3, :4, :17]
    with counting() as rise:
        total = sum(x[i] for i in range(40))
    assert rise["kernels"] == 1
    assert_array_equal(np.asarray(total), sum(host[i, :3, :4, :17] for i in range(40)))


def test_strides_past_32_bits():
    x = nd.empty(2**31 + 64, dtype=np.uint8)  # hardly any of its pages are touched
    marks = x[:: 2**30 + 16]
    marks[...] = nd.array(np.array([3, 9, 1], np.uint8))
    assert computed(marks[::-1].sum(), marks[::-1].argmin()) == [13, 0]
    rows = nd.NDArray.from_buffer(x.buffer, (3, 7), (2**30 + 16, 1))
    rows[...] = nd.array(np.arange(21, dtype=np.uint8).reshape(3, 7))
    assert_array_equal(np.asarray(rows + 1), np.arange(1, 22).reshape(3, 7))


HALVES = [np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
DTYPES = [np.bool_, *INTEGERS, *HALVES, np.float32, np.float64]


@pytest.mark.parametrize("source", [np.bool_, np.int8, np.uint64, *HALVES, np.float32, np.float64])
def test_casts_agree_with_numpy(source):
    host = (random(100, dtype=np.float64) * 127).astype(np.float32).astype(source)
    host[::7] = 0
    x = nd.array(host)
    for dtype, result in zip(DTYPES, computed(*[x.astype(dtype) for dtype in DTYPES]), strict=True):
        assert result.tobytes() == host.astype(dtype).tobytes(), dtype


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("half", HALVES)
def test_half_types_round_as_numpy_does(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    wide = every.astype(np.float64)
    ties = (wide[:-1] + wide[1:]) / 2
    doubles = np.concatenate([wide, ties, ties * (1 + 1e-6), ties * (1 - 1e-6), [65520, 1e300]])
    for source, dtype in (every, np.float32), (doubles.astype(np.float32), half):
        result = np.asarray(nd.array(source).astype(dtype))
        assert_array_equal(result.astype(np.float64), source.astype(dtype).astype(np.float64))


@pytest.mark.parametrize(
    ("source", "half", "digits", "exponent"),
    [
        (np.float64, np.float16, 11, 15),
        (np.float64, ml_dtypes.bfloat16, 8, 40),
        (np.int32, ml_dtypes.bfloat16, 8, 30),
        (np.int64, ml_dtypes.bfloat16, 8, 62),
    ],
)
def test_wide_types_round_to_half_types_only_once(source, half, digits, exponent):
    low, gap = 2**exponent, 2 ** (exponent - digits + 1)
    nudge = 2**-30 if half is np.float16 else 1
    near_ties = [low + gap // 2 + nudge, low + 3 * gap // 2 - nudge]
    x = nd.array(np.array([*near_ties, *np.negative(near_ties)] * 5, source))
    expected = [low + gap, low + gap, -low - gap, -low - gap] * 5
    assert_array_equal(np.asarray(x.astype(half)).astype(np.float64), expected)
