"""The element-wise table as OpenCL C, on awkward values, against NumPy in extended precision.

test_opencl_devices.py runs this file again with the kernel shapes for GPUs, which use no vectors.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
rng = np.random.default_rng(0)

COMPARISONS = "equal not_equal less less_equal greater greater_equal maximum minimum"
ARITHMETIC = "add subtract multiply floor_divide remainder negative absolute sign square"
INTEGER = "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"
EXACT_FLOAT = "divide sqrt ceil floor trunc rint copysign nextafter isnan isinf isfinite signbit"
TRANSCENDENTAL = "exp log log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh"
TRANSCENDENTAL += " arccosh arctanh"


def run(names, *operands):
    """Each ufunc with its operands and its result on the device, from as few kernels as may be."""
    ufuncs = [getattr(np, name) for name in names.split()]
    with nd.NDManager(device="opencl"), nd.fallback("error"):
        arrays = [nd.array(operand) for operand in operands]
        results = [ufunc(*arrays[: ufunc.nin]) for ufunc in ufuncs]
        nd.sync()
        return [(f, operands[: f.nin], r.to_numpy()) for f, r in zip(ufuncs, results, strict=True)]


def all_pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def awkward_floats(dtype):
    info = np.finfo(dtype)
    edge_of_exp = np.log(info.max) + 0.4
    values = [0, 0.1, 0.5, 0.999, 1, 1.001, 2, 2.5, 3, np.pi / 2, np.pi, 20, edge_of_exp, 1e4, 1e10]
    values += [1e-5, 1e-20, info.tiny, info.smallest_subnormal, info.max / 3, info.max, np.inf]
    return np.array([*values, *np.negative(values), np.nan], info.dtype)


def ordinary_floats(dtype, count=5000):
    return (rng.normal(size=count) * 10 ** rng.uniform(-3, 2, count)).astype(dtype)


def assert_within_ulp(result, exact, ulp, name):
    """Errors count in ULP of the largest finite part; what is not finite must match."""
    rounded = exact.astype(result.dtype)
    got, want, precise = (np.stack([z.real, z.imag]) for z in (result, rounded, exact))
    finite = np.isfinite(want)
    assert_array_equal(got[~finite], want[~finite], err_msg=name)
    magnitude = np.minimum(
        np.abs(np.where(finite, want, 0)).max(axis=0), np.finfo(got.dtype).max / 2
    )
    error = np.where(finite, np.abs(got - precise), 0) / np.spacing(magnitude)
    assert error.max() <= ulp, name


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_integers_wrap_divide_and_shift_as_numpy_does(dtype):
    info = np.iinfo(dtype)
    small = np.array([0, 1, 2, 3, 7, 8, 16, 31, 32, 63, 64, 100, -1, -2, -7]).astype(dtype)
    a, b = all_pairs(np.concatenate([small, np.array([info.min, info.max], dtype)]))
    for ufunc, operands, result in run(f"{ARITHMETIC} {INTEGER} {COMPARISONS}", a, b):
        assert_array_equal(result, ufunc(*operands), err_msg=ufunc.__name__, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64])
def test_integers_divide_by_any_scalar_in_one_program(dtype):
    info = np.iinfo(dtype)
    powers = [
        sign * 2**bits + step for bits in range(65) for sign in (1, -1) for step in (-1, 0, 1)
    ]
    edges = np.array(
        [x for x in {*powers, 7, -7, 10, 100, 10007} if info.min <= x <= info.max], dtype
    )
    host = np.r_[edges, rng.integers(info.min, info.max, 300, dtype)]
    with nd.NDManager(device="opencl"):
        x, compiles = nd.array(host), set()
        for divisor in np.r_[edges, host[-20:]]:
            results = x // divisor, x % divisor
            nd.sync(*results)
            assert np.array_equal(results[0].to_numpy(), host // divisor), divisor
            assert np.array_equal(results[1].to_numpy(), host % divisor), divisor
            compiles.add(nd.stats()["compiles"])
    assert len(compiles) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_arithmetic_has_numpys_values(dtype):
    a, b = (np.r_[x, ordinary_floats(dtype)] for x in all_pairs(awkward_floats(dtype)))
    for ufunc, operands, result in run(f"{ARITHMETIC} {EXACT_FLOAT} {COMPARISONS}", a, b):
        assert_array_equal(result, ufunc(*operands), err_msg=ufunc.__name__, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_functions_are_accurate_whatever_their_neighbours(dtype):
    right_angles = (rng.integers(-80_000, 80_000, 2000) * np.pi / 2).astype(dtype)
    near_one = (1 + rng.normal(size=2000) * 0.01).astype(dtype)
    a, b = all_pairs(awkward_floats(dtype))
    a = np.r_[a, ordinary_floats(dtype), right_angles, near_one]
    b = np.r_[b, ordinary_floats(dtype, 7000), ordinary_floats(dtype, 2000) * 1000]
    order = rng.permutation(len(a))
    names = f"{TRANSCENDENTAL} expm1 log1p power arctan2 hypot"
    for ufunc, operands, result in run(names, a[order], b[order]):
        exact = ufunc(*[x.astype(np.longdouble) for x in operands])
        assert_within_ulp(result, exact, 5, ufunc.__name__)
        assert_array_equal(np.signbit(result[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_powers_are_exact(dtype):
    base, exponent = (grid.ravel() for grid in np.meshgrid(np.arange(-15, 16), np.arange(7)))
    [(_, _, result)] = run("power", base.astype(dtype), exponent.astype(dtype))
    assert_array_equal(result, base**exponent)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_any_scalar_are_accurate_in_one_program(dtype):
    host = np.r_[awkward_floats(dtype), ordinary_floats(dtype)]
    with nd.NDManager(device="opencl"):
        x, compiles = nd.array(host), set()
        for exponent in -4, -3, -2, 3, 4, 5, 6, 7, 2.5, 1e30, np.nan:
            result = (x**exponent).to_numpy()
            exact = host.astype(np.longdouble) ** dtype(exponent)
            assert_within_ulp(result, exact, 5, exponent)
            assert_array_equal(np.signbit(result[exact == 0]), np.signbit(exact[exact == 0]))
            compiles.add(nd.stats()["compiles"])
    assert len(compiles) == 1


def complex_from(real, imaginary):
    return np.stack([real, imaginary], axis=1).view(np.result_type(real, 1j))[:, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_functions_have_c99s_special_values_and_branch_cuts(dtype):
    z = complex_from(*(np.r_[x, ordinary_floats(dtype)] for x in all_pairs(awkward_floats(dtype))))
    in_vectors = run("exp", z)  # which it is only without the others
    for ufunc, _, result in run(f"{TRANSCENDENTAL} sqrt", z) + in_vectors:
        exact = ufunc(z.astype(np.clongdouble))
        # C99 leaves open the sign of an infinity beside a NaN.
        open_sign = np.isnan(exact)
        for values in result, exact:
            values[open_sign] = complex_from(*np.abs([values.real, values.imag]))[open_sign]
        assert_within_ulp(result, exact, 8, ufunc.__name__)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_vectors_have_the_values_of_cpu(dtype):
    few = np.array([0, -0.0, 1, -2.5, 1e30, 1e-30, np.inf, np.nan], dtype)
    a, b = all_pairs(complex_from(*all_pairs(few)))
    a, b = (np.r_[z, complex_from(*ordinary_floats(dtype, 202).reshape(2, -1))] for z in (a, b))
    picks = rng.integers(len(a), size=len(a))

    def results(device):
        with nd.NDManager(device):
            x, y, spaced = nd.array(a), nd.array(b), nd.array(np.repeat(a, 2))
            found = [x * y, x / y, -x.conj() * (2 - 1j), x == y, nd.isnan(x), x.astype(bool)]
            found += [nd.where(x != y, x, 1j), x[::-1] - y.real, nd.take(x, nd.array(picks)) + y]
            found += [x.astype(np.complex64) + y.astype(np.complex128), spaced]
            spaced[::2] *= y
            nd.sync()
            return [each.to_numpy() for each in found]

    for ours, theirs in zip(results("opencl"), results("cpu"), strict=True):
        assert_array_equal(ours.real, theirs.real, strict=True)
        assert_array_equal(ours.imag, theirs.imag)


def test_complex_arithmetic_is_accurate():
    a, b = (complex_from(*rng.uniform(-2, 2, (2, 3000))) for _ in range(2))
    for ufunc, operands, result in run("multiply divide power expm1 absolute sign", a, b):
        exact = ufunc(*[x.astype(np.clongdouble) for x in operands])
        assert_within_ulp(result, exact, 32 if ufunc is np.power else 8, ufunc.__name__)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_magnitudes_neither_overflow_nor_underflow(dtype):
    info = np.finfo(dtype)
    powers = np.ldexp(1.3, np.arange(info.minexp - info.nmant, info.maxexp, 7)).astype(dtype)
    z = complex_from(*all_pairs(np.r_[powers, awkward_floats(dtype)]))
    [(_, _, result)] = run("absolute", z)
    assert_within_ulp(result, np.abs(z.astype(np.clongdouble)), 2, "absolute")
