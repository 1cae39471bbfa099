"""The cpu's inner loops, element by element, against NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import ndres as nd

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
REALS = ["float32", "float64"]
DTYPES = ["bool", *INTEGERS, "float16", ml_dtypes.bfloat16, *REALS, "complex64", "complex128"]

UNARY_LIBRARY = ["exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan"]
UNARY_LIBRARY += ["asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
BINARY_LIBRARY = ["pow", "atan2", "hypot"]
SPECIALS = [0, 0.5, 1, 2, 3, 2.5, 1e-40, 1e-310, 90, 103, 105, 720, 745, 747, 1e30, np.inf]
SPECIALS = [np.nan, *SPECIALS, *(-float(value) for value in SPECIALS)]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def on_cpu():
    with nd.NDManager("cpu"):
        yield


def assert_same(result, expected):
    """Equal, with NaNs in the same places and zeros of the same sign."""
    result = np.asarray(result)
    assert result.dtype == expected.dtype
    if expected.dtype == ml_dtypes.bfloat16:
        result, expected = result.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(result, expected)
    if expected.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(result[zeros]), np.signbit(expected[zeros]))


def assert_within_four_ulp(result, exact):
    rounded = exact.astype(result.dtype)
    special = ~np.isfinite(rounded) | (rounded == 0)
    assert_same(result[special], rounded[special])
    errors = abs(result - exact)[~special] / np.spacing(abs(rounded[~special]))
    assert errors.max() <= 4


def any_integers(dtype, count=3001):
    """Of every magnitude, with both ends of the range."""
    rng = np.random.default_rng(0)
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, count, dtype=dtype, endpoint=True)
    values >>= rng.integers(0, info.bits, count, dtype=dtype)
    values[:4] = info.min, info.max, 0, 1
    return values


def any_reals(dtype, seed, count=3001):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(count) * 10 ** rng.uniform(-3, 3, count)).astype(dtype)


def operands_for(name, dtype):
    specials = np.array(SPECIALS).astype(dtype)
    if name in UNARY_LIBRARY:
        underflowing = np.log(np.finfo(dtype).tiny) + np.linspace(-40, 1, 2000, dtype=dtype)
        return [np.concatenate([specials, any_reals(dtype, 0), underflowing])]
    a, b = (grid.ravel() for grid in np.meshgrid(specials, specials))
    whole = np.random.default_rng(2).integers(-9, 10, 3001).astype(dtype)
    return [
        np.concatenate([a, any_reals(dtype, 0), any_reals(dtype, 1)]),
        np.concatenate([b, any_reals(dtype, 2), whole]),
    ]


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", UNARY_LIBRARY + BINARY_LIBRARY)
def test_library_functions_are_within_four_ulp_with_right_special_values(name, dtype):
    operands = operands_for(name, dtype)
    result = np.asarray(getattr(nd, name)(*map(nd.array, operands)))
    exact = getattr(np, name)(*(operand.astype(np.longdouble) for operand in operands))
    assert_within_four_ulp(result, exact)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", UNARY_LIBRARY + BINARY_LIBRARY)
def test_a_result_has_the_same_bits_at_any_position_and_size(name, dtype):
    function = getattr(nd, name)
    operands = [np.tile(operand, 4) for operand in operands_for(name, dtype)]
    whole = np.asarray(function(*map(nd.array, operands)))
    pieces = [slice(start, start + size) for start in (1, 1500) for size in (1, 3, 17, 9000)]
    for piece in [*pieces, slice(None, None, -3)]:
        assert_same(function(*(nd.array(operand)[piece] for operand in operands)), whole[piece])


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_real_remainders_are_exact(name, dtype):
    a, b = operands_for(name, dtype)
    multiples = b * np.random.default_rng(0).integers(0, 2**27, b.size).astype(dtype)
    for numbers in a, multiples, np.nextafter(multiples, 0), np.nextafter(b, 0):
        result = getattr(nd, name)(nd.array(numbers), nd.array(b))
        assert_same(result, getattr(np, name)(numbers, b))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_divide_by_one_number_as_numpys_do(dtype):
    host = any_integers(dtype)
    x = nd.array(host)
    for divisor in [2, 3, 7, 64, 127, *host[:60]]:
        assert_same(x // divisor, host // divisor)
        assert_same(x % divisor, host % divisor)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_divide_by_each_other_as_numpys_do(dtype):
    host = any_integers(dtype, 400)
    host[4] = np.array(-1).astype(dtype)
    numbers, divisors = (grid.ravel() for grid in np.meshgrid(host, host))
    for near in numbers, numbers * divisors, numbers * divisors - 1:
        assert_same(nd.array(near) // nd.array(divisors), near // divisors)
        assert_same(nd.array(near) % nd.array(divisors), near % divisors)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_powers_wrap(dtype):
    host = any_integers(dtype)
    for exponent in 0, 1, 3, 4, 13, 127:
        assert_same(nd.array(host) ** exponent, host**exponent)


@pytest.mark.parametrize("dtype", REALS)
def test_small_exponents_are_accurate_and_the_same_alone_as_among_others(dtype):
    edges = np.outer([np.finfo(dtype).max, np.finfo(dtype).tiny], np.linspace(0.01, 0.99, 50))
    for exponent in np.setdiff1d(np.arange(-5, 6.5, 0.5), [-1, 0.5]).tolist():
        roots = (edges.astype(np.longdouble) ** (1 / (exponent or 1))).astype(dtype)
        host = np.concatenate([np.array(SPECIALS).astype(dtype), any_reals(dtype, 0), *roots])
        result = np.asarray(nd.array(host) ** exponent)
        assert_within_four_ulp(result, host.astype(np.longdouble) ** np.longdouble([exponent]))
        assert_same(nd.array(host) ** nd.full(host.size, exponent, dtype), result)
        assert_same(nd.array(host) ** nd.array(np.full_like(host, exponent)), result)


@pytest.mark.parametrize("dtype", REALS)
def test_small_powers_of_ten_are_correctly_rounded(dtype):
    expected = np.array([1e-4, 1e-3, 1e-2, 1e2, 1e3, 1e4, 1e5], dtype)
    assert_same(10 ** nd.array([-4, -3, -2, 2, 3, 4, 5], dtype), expected)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_magnitudes_neither_overflow_nor_vanish(dtype):
    real = np.finfo(dtype).dtype
    a, b = operands_for("hypot", real)
    host = np.stack([a, b], axis=1).view(dtype).ravel()
    np.testing.assert_allclose(abs(nd.array(host)), np.hypot(a, b), rtol=2 * np.finfo(real).eps)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES)
def test_casts_have_numpys_bits(source):
    if source in INTEGERS:
        host = np.append(any_integers(source), np.array(2**62 + 2**54 + 1).astype(source))
    else:
        host = np.append(any_reals("float64", 0), [*SPECIALS, 2**30 + 2**22 + 1]).astype(source)
    for target in DTYPES:
        values = host
        if target in INTEGERS and source not in INTEGERS:
            wide, info = host.astype("float64"), np.iinfo(target)
            values = host[(wide > info.min - 1) & (wide < info.max)]
        assert_same(nd.array(values).astype(target), values.astype(target))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("count", [5, 40, 64, 150, 1000, 70001])
def test_chained_arithmetic_rounds_each_step(dtype, count):
    def formulas(xp, a, b, c):
        shared = a * b
        return [
            c + a * b - b * c + 0.3 * a - c * 7,
            (1 - shared) / (2 / c) + shared / 8 + shared / 3,
            xp.sqrt(abs(-a)) + xp.reciprocal(b) - xp.square(c),
            xp.minimum(xp.maximum(a, b) + 1, 0.5) - xp.maximum(2, c),
            xp.where(a < b, a, 2) + xp.where(c <= 1, 3, b) + xp.where(a + c != b, c, a),
            xp.where(a == b, 1, -c) * xp.where(shared > c, a, b) + xp.where(b <= 0.5, c, c + 1),
            a * a - a * a,
        ]

    hosts = [any_reals(dtype, seed, count) for seed in range(3)]
    for seed, host in enumerate(hosts):
        host[::3] = np.random.default_rng(seed).choice(SPECIALS, host[::3].size)
    results = formulas(nd, *map(nd.array, hosts))
    nd.sync()
    for result, expected in zip(results, formulas(np, *hosts), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize("count", [9, 50000])
def test_any_nonzero_byte_is_true(count):
    raw = np.resize(np.array([0, 1, 2, 128, 255], "uint8"), count)
    truth = raw != 0
    x = nd.array(raw.view(bool))
    assert_same(x & nd.array(np.ones(count, bool)), truth)
    assert_same(~x, ~truth)
    assert_same(x.astype("float32"), truth.astype("float32"))
    table, truths = x[: count // 9 * 9].reshape(-1, 9), truth[: count // 9 * 9].reshape(-1, 9)
    for name, axis in itertools.product(["sum", "any", "all", "argmax", "argmin"], [0, 1]):
        assert_same(getattr(table, name)(axis), getattr(truths, name)(axis))
    assert_same(x == ~~x, np.ones(count, bool))
    assert_same(nd.where(x, x, False).view("uint8"), truth.view("uint8"))
    assert (int(x.sum()), int(x.argmax()), bool(x[1:5].all())) == (truth.sum(), 1, True)


def test_complex_items_need_only_the_alignment_of_their_parts():
    parts = np.arange(40003.0)
    start = 1 if parts.ctypes.data % 16 == 0 else 2
    host = parts[start : start + 40000].view("complex128").reshape(200, 100)
    x = nd.asarray(host, copy=False)
    assert_same(x[::-1, ::2] + x[:, :1], host[::-1, ::2] + host[:, :1])
    assert_same(x.sum(axis=0), host.sum(axis=0))
