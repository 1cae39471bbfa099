"""Special functions, and the element-wise ones beyond the Array API, are within their bounds."""

import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import ndres as nd

rng = np.random.default_rng(0)
EDGES = [0.0, -0.0, np.nan, np.inf, -np.inf, 1.0, -1.0, 2.0, -2.0]


def spread(low, high):
    """Evenly in the exponent, with both signs."""
    return 10 ** rng.uniform(low, high, 150) * rng.choice([-1, 1], 150)


# The true function, NumPy's or SciPy's, some arguments, and the bound in ULP on OpenCL.
FUNCTIONS = {
    "cbrt": (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), np.cbrt, spread(-30, 30), 4),
    "exp2": (lambda x: 2**x, np.exp2, spread(-3, 2), 4),
    "degrees": (mpmath.degrees, np.degrees, spread(-30, 30), 4),
    "radians": (mpmath.radians, np.radians, spread(-30, 30), 4),
    "erf": (mpmath.erf, scipy.special.erf, np.r_[spread(-30, 0), spread(-1, 1)], 16),
    "erfc": (mpmath.erfc, scipy.special.erfc, np.r_[spread(-9, 0), spread(-1, 0.9)], 16),
    "gammaln": (mpmath.loggamma, scipy.special.gammaln, abs(spread(-9, 9)), 16),
    "erfinv": (
        mpmath.erfinv,
        scipy.special.erfinv,
        np.r_[spread(-30, 0), spread(-1, 0), 1 - abs(spread(-7, -1))],
        16,
    ),
}


def error_in_ulp(actual, true):
    sizes = np.spacing(np.abs(np.array(true, float).astype(actual.dtype))).astype(float)
    gaps = [abs(mpmath.mpf(a) - t) for a, t in zip(actual.tolist(), true, strict=True)]
    return (np.array(gaps, float) / sizes).max()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_errors_are_within_the_bound_and_edges_as_in_scipy(device, name, dtype):
    true, peer, arguments, on_opencl = FUNCTIONS[name]
    host = np.r_[EDGES, arguments].astype(dtype)
    edges, actual = np.split(getattr(nd, name)(nd.array(host)).to_numpy(), [len(EDGES)])
    with mpmath.workdps(40):
        values = [true(mpmath.mpf(x)) for x in host[len(EDGES) :].tolist()]
        assert error_in_ulp(actual, values) <= (4 if device == "cpu" else on_opencl)
    expected = peer(host[: len(EDGES)])
    if name == "gammaln":
        expected[np.isinf(expected)] = np.inf  # as in C and PyTorch; SciPy has -inf for -inf
    if name == "erfinv":
        expected = np.copysign(expected, host[: len(EDGES)])  # SciPy loses the sign of zero
    assert_allclose(edges, expected, rtol=16 * np.finfo(dtype).eps)
    assert_array_equal(np.signbit(edges[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", [nd.float16, nd.bfloat16])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_half_types_are_within_one_step_for_every_argument(cpu, name, dtype):
    host = np.arange(2**16, dtype="uint16").view(dtype)
    limits = ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        host = host[np.isfinite(host)]
        expected = FUNCTIONS[name][1](host.astype(float)).astype(dtype).astype(float)
    actual = getattr(nd, name)(nd.array(host))
    assert actual.dtype == dtype
    step, least = float(limits.eps), float(limits.smallest_subnormal)
    assert_allclose(actual.to_numpy().astype(float), expected, rtol=step, atol=least)


def test_erfinv_of_doubles_beyond_what_a_float_can_tell_from_0_or_1(device):
    host = np.r_[1 - 2.0 ** -np.arange(20, 54), 10.0 ** -np.arange(15, 300, 5)]
    assert_allclose(nd.erfinv(nd.array(host)), scipy.special.erfinv(host), rtol=2e-15)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32"])
def test_fmod_fmax_and_fmin_on_every_pair_of_edges(device, dtype):
    if dtype == "float32":
        edges = np.array([*EDGES, 5.5, -1e30, 1e-40], dtype)
    else:
        limits = np.iinfo(dtype)
        edges = np.r_[np.array([limits.min, limits.max], dtype), np.arange(-3, 8).astype(dtype)]
    x, y = np.repeat(edges, len(edges)), np.tile(edges, len(edges))
    results = {name: getattr(nd, name)(nd.array(x), y) for name in ("fmod", "fmax", "fmin")}
    nd.sync()
    for name, actual in results.items():
        with np.errstate(all="ignore"):
            assert_array_equal(actual.to_numpy(), getattr(np, name)(x, y), name, strict=True)


def test_special_functions_of_small_integers_are_float64(cpu):
    host = np.array([1, 200], "uint8")
    for name in "erf", "erfc", "gammaln":
        theirs = getattr(scipy.special, name)
        for got in getattr(nd, name)(nd.array(host)), theirs(nd.array(host)):
            assert_allclose(got.to_numpy(), theirs(host), rtol=1e-14, strict=True)


def test_softmax_and_its_kin_do_not_overflow(device):
    host = np.array([[1000, 999, -np.inf], [-1000, -1200, -1000]], "float32")
    x = nd.array(host)
    assert_allclose(nd.softmax(x), scipy.special.softmax(host, -1), rtol=1e-6)
    assert_allclose(nd.log_softmax(x), scipy.special.log_softmax(host, -1), rtol=1e-6)
    assert_allclose(nd.logsumexp(x, -1), scipy.special.logsumexp(host, -1), rtol=1e-6)


def test_histograms_agree_with_their_edges_to_the_last_bit(device):
    edges = np.histogram_bin_edges(np.float32([0.1, 7.3]), 1000)
    host = np.r_[edges, np.nextafter(edges[1:], 0), np.nextafter(edges[:-1], 9)]
    for actual, expected in zip(
        nd.histogram(nd.array(host), 1000), np.histogram(host, 1000), strict=True
    ):
        assert_array_equal(actual.to_numpy(), expected, strict=True)
