"""Reductions and matrix products follow NumPy's rules."""

import itertools

import numpy as np
import pytest
from oracle import DTYPES, NUMPY_DTYPES, Counter, assert_like_numpy, sample

import ndres as nd

NAMES = ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin", "argmax"]
AXES = [None, 0, 1, -1, (), (0,), (0, 2), (2, 1), (0, 1, 2), 3, -4, (0, 0), 1.0, "np.int8(1)"]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_reductions_take_any_axes_of_any_dtype(cpu, dtype):
    forms = itertools.product(NAMES, AXES, (False, True))
    sources = [f"x.{name}(axis={axis}, keepdims={keep})" for name, axis, keep in forms]
    x = sample((2, 3, 2), dtype)
    assert_like_numpy(sources, exact=False, x=x / 4 if dtype == "float16" else x)


@pytest.mark.parametrize("view", ["x", "x.T", "x[::-1, 1:, ::2]", "x.transpose(1, 2, 0)"])
def test_large_reductions_of_views_have_numpys_values_and_strides(cpu, view):
    axes = [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)]
    sources = [f"xp.{name}({view}, {axis})" for name in NAMES for axis in axes]
    assert_like_numpy(sources, exact=False, x=sample((31, 17, 42), "int32"))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (1, 1), (2, 0, 2)])
def test_reductions_of_no_element_or_of_one(cpu, shape):
    forms = itertools.product(NAMES, "xn", (None, 0, -1, 1, ()), (False, True))
    sources = [f"xp.{name}({x}, axis={axis}, keepdims={keep})" for name, x, axis, keep in forms]
    if not shape:  # NumPy's own reductions disagree on whether a 0-d array has an axis 0
        sources = [source for source in sources if "None" in source or "()" in source]
    assert_like_numpy(sources, x=sample(shape), n=sample(shape, "int8"))


def test_the_dtype_argument_sets_the_accumulator(cpu):
    operands = {"small": np.array([100, 100, 57], "int8"), "truths": np.array([True, True, False])}
    operands |= {"reals": np.array([1.5, 2.75, 4], "float32"), "turns": sample(3, "complex64")}
    forms = itertools.product(("sum", "prod", "mean"), operands, NUMPY_DTYPES)
    sources = [f"{x}.{name}(dtype='{dtype}')" for name, x, dtype in forms]
    forms = itertools.product(("var", "std"), ("small", "reals"), ("float32", "float64"))
    sources += [f"{x}.{name}(dtype='{dtype}')" for name, x, dtype in forms]
    assert_like_numpy(sources, exact=False, **operands)


def test_out_is_filled_and_returned(cpu):
    sources = [f"r = xp.{name}(x, axis=0, out=row); r is row" for name in NAMES[:-2]]
    sources += [f"r = xp.{name}(x, axis=0, out=x[0]); r" for name in NAMES[:-2]]
    sources += [f"r = xp.{name}(x, axis=1, out=row); r" for name in NAMES[:-2]]
    sources += [f"r = xp.{name}(x, out=whole[0, ...]); r" for name in NAMES[:4] + NAMES[-4:]]
    sources += ["h = np.zeros(4); r = xp.sum(x, 0, out=h); r is h, h.tolist()"]
    sources += ["r = xp.argmax(x, 0, out=whole); r", "r = xp.sum(x, 0, out=(row,)); r is row"]
    operands = {"x": sample((3, 4)), "row": np.zeros(4, "float32"), "whole": np.zeros(4, int)}
    assert_like_numpy(sources, exact=False, **operands)


def test_var_and_std_take_degrees_of_freedom(cpu):
    options = ["ddof=1", "ddof=1.5", "ddof=4", "ddof=5", "correction=1", "ddof=1, correction=1"]
    sources = [f"xp.{name}(x, 1, {option})" for name in ("var", "std") for option in options]
    assert_like_numpy(sources, exact=False, x=sample((3, 4)))


def test_variance_survives_a_large_mean(device):
    x = (sample(6000) + 1e6).astype("float32")
    assert float(nd.array(x).var()) == pytest.approx(x.var(dtype=float), rel=1e-2)


@pytest.mark.parametrize("size", [4, 100_000])
def test_nan_wins_and_the_first_one_is_found(device, size):
    x = sample(size)
    x[[size // 3, size - 1]] = np.nan
    assert_like_numpy([f"x.{name}()" for name in NAMES if name not in ("var", "std")], x=x)


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
def test_every_reduction_runs_on_every_device_without_a_fallback(device, axis):
    counter = Counter(device)
    sources = [f"x.{name}({axis})" for name in NAMES]
    assert_like_numpy(sources, exact=False, x=sample((31, 17, 42), "int32"))
    assert counter["fallbacks"] == 0


def test_bfloat16_is_accumulated_in_float32(cpu):
    x = nd.ones(3000, nd.bfloat16)
    assert (x.sum().dtype, float(x.sum()), float(x.mean()), float(x.var())) == (x.dtype, 3008, 1, 0)


MATRIX_SHAPES = [(), (4,), (3,), (1, 4), (4, 1), (3, 4), (4, 5), (2, 4, 4), (3, 4, 4), (3, 1, 4, 4)]
MATRIX_SHAPES += [(0, 4), (4, 0), (0,), (0, 4, 4), (1, 1)]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_matmul_takes_vectors_and_batches(cpu, dtype):
    operands = {f"x{k}": sample(shape, dtype, k) for k, shape in enumerate(MATRIX_SHAPES)}
    assert_like_numpy([f"{a} @ {b}" for a in operands for b in operands], **operands)


def test_matmul_promotes_every_pair_of_dtypes(cpu):
    operands = {dtype + "s": sample((5, 5), dtype) for dtype in NUMPY_DTYPES}
    assert_like_numpy([f"{a} @ {b}" for a in operands for b in operands], **operands)


VIEWS = ["{}[:20, :20]", "{}.T[:20, :20]", "{}[::2, ::-2]", "{}[3, ::2]", "{}[::-2, 5]"]
VIEWS += ["xp.broadcast_to({}[0, :20], (20, 20))", "xp.broadcast_to({}[:20, :1], (20, 20))"]
VIEWS += ["{}.reshape(4, 20, 20)[::-1]", "{}.reshape(20, 4, 20).transpose(1, 2, 0)"]


def test_matmul_takes_any_strides(device):
    sources = [f"{a.format('a')} @ {b.format('b')}" for a in VIEWS for b in VIEWS]
    sources = sources if device == "cpu" else sources[::8]
    assert_like_numpy(sources, strides=False, a=sample((40, 40)), b=sample((40, 40), seed=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul_runs_for_every_dtype_on_every_device_without_a_fallback(device, dtype):
    counter = Counter(device)
    a, b = sample((2, 19, 6), dtype), sample((6, 23), dtype, 1)
    product = nd.array(a) @ nd.array(b)
    assert product.dtype == dtype
    np.testing.assert_array_equal(product.to_numpy(), (a @ b).astype(dtype))
    assert counter["fallbacks"] == 0


def test_matmul_writes_in_place_and_takes_numpy_operands(cpu):
    assert_like_numpy(
        """
        r = m; m @= m; r is m
        v @= m; v
        m @= v; m
        whole @= m; whole
        r = xp.matmul(m, m.T, out=m); r is m
        r = xp.matmul(m, v, out=m[0]); r
        r = xp.matmul(m, m, out=v); r
        h = np.eye(3, dtype='float32'); r = h; h @= m; r is h, h.tolist()
        np.eye(3) @ m
        [1, 2, 3] @ m
        m @ 2
        """,
        m=sample((3, 3)),
        v=sample(3),
        whole=sample((3, 3), "int32"),
    )


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_sum_of_negative_zeros_is_zero(device, dtype):
    shapes = [(1, 5), (40, 3), (5000, 9), (9, 5000)] if device == nd.Device("cpu") else [(1, 5)]
    for shape in shapes:
        zeros = nd.array(-np.zeros(shape, dtype))
        for axis in None, 0, 1:
            assert not any(zeros.sum(axis).tobytes())
