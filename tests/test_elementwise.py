"""Dtypes, promotion, operators and element-wise functions follow NumPy's rules."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from oracle import DTYPES, NUMPY_DTYPES, Counter, assert_like_numpy, sample

import ndres as nd

FUNCTIONS = sorted({f.__name__ for f in vars(nd).values() if isinstance(f, nd.ufunc)})
FUNCTIONS = [name for name in FUNCTIONS if hasattr(np, name)]
UNARY = [name for name in FUNCTIONS if getattr(nd, name).nin == 1]
BINARY = [name for name in FUNCTIONS if getattr(nd, name).nin == 2]
ARITHMETIC = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]
PYTHON_SCALARS = ["True", "2", "-1", "300", "2**63", "-2**70", "0.5", "2.0", "1e300", "(2+1j)"]
LARGE = 5000  # more than cpu runs without recording


def one_of_each(size, dtypes=NUMPY_DTYPES):
    return {dtype + "s": sample(size, dtype, seed) for seed, dtype in enumerate(dtypes)}


ARRAYS = list(one_of_each(1))


@pytest.mark.parametrize("size", [(), 7, LARGE])
def test_unary_functions_take_and_give_numpys_dtypes(cpu, size):
    sources = [f"xp.{name}({x})" for name in UNARY for x in ARRAYS]
    sources += [f"{operator}({x})" for operator in ("-", "+", "~", "abs") for x in ARRAYS]
    assert_like_numpy(sources, exact=False, **one_of_each(size))


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_promote_every_pair_of_dtypes(cpu, name):
    sources = [f"xp.{name}({x}, {y})" for x in ARRAYS for y in ARRAYS]
    assert_like_numpy(sources, exact=False, **one_of_each(7))


@pytest.mark.parametrize("name", BINARY)
def test_python_scalars_are_weak(cpu, name):
    pairs = list(itertools.product(ARRAYS, PYTHON_SCALARS))
    if name == "pow":  # whose large results are not accurate enough to compare
        pairs = [(x, y) for x, y in pairs if y in ("True", "2", "-1", "0.5", "2.0")]
    # NumPy cannot convert a huge integer to bool; ndres answers.
    pairs = [(x, y) for x, y in pairs if "**" not in y or not ("logical" in name or x == "bools")]
    sources = [f"xp.{name}({x}, {y})" for x, y in pairs + [pair[::-1] for pair in pairs]]
    assert_like_numpy(sources, exact=False, **one_of_each(7))


def test_functions_take_scalars_alone(cpu):
    scalars = ["True", "2", "0.5", "(2+1j)", "np.float32(2)", "np.uint8(3)"]
    sources = [f"xp.{name}({x})" for name in UNARY for x in scalars]
    sources += [f"xp.{name}({x}, {y})" for name in BINARY for x in scalars for y in scalars]
    assert_like_numpy(sources, exact=False)


@pytest.mark.parametrize("operator", ARITHMETIC + COMPARISONS)
def test_operators_take_numpys_scalars_and_arrays_and_lists_on_either_side(cpu, operator):
    others = [f"np.{dtype}(2)" for dtype in NUMPY_DTYPES]
    others += [f"np.array(2, '{dtype}')" for dtype in NUMPY_DTYPES]
    others += ["np.ones(3, 'int16')", "[1, 2, 3]", "(1.0, 2.0, 3.0)", "3", "1.5"]
    sources = [f"{x} {operator} {y}" for x in ARRAYS for y in others]
    sources += [f"{y} {operator} {x}" for x in ARRAYS for y in others]
    assert_like_numpy(sources, exact=False, **one_of_each(3))


@pytest.mark.parametrize("operator", ARITHMETIC)
def test_in_place_operators_keep_the_dtype_or_refuse(cpu, operator):
    others = [*ARRAYS, "True", "2", "300", "0.5", "1j"]
    sources = [f"x = {x}; x {operator}= {y}; x is {x}" for x in ARRAYS for y in others]
    assert_like_numpy(sources, exact=False, **one_of_each(3))


@pytest.mark.parametrize("size", [7, LARGE])
def test_every_dtype_casts_to_every_other(cpu, size):
    operands = one_of_each(size, DTYPES)
    assert_like_numpy([f"{x}.astype('{dtype}')" for x in operands for dtype in DTYPES], **operands)


def test_casting_rules_are_numpys(cpu):
    rules = ["no", "safe", "same_kind", "unsafe", "other"]
    forms = itertools.product(ARRAYS, NUMPY_DTYPES, rules)
    sources = [f"{x}.astype('{dtype}', casting='{rule}')" for x, dtype, rule in forms]
    assert_like_numpy(sources, **one_of_each(3))


def test_dropping_an_imaginary_part_warns(cpu):
    x = nd.ones(3, "complex64")
    with pytest.warns(np.exceptions.ComplexWarning):
        x.astype("float32")
    with pytest.warns(np.exceptions.ComplexWarning):
        nd.zeros(3)[:] = x


def test_bfloat16_promotes_as_ml_dtypes_has_it(cpu):
    others = [*ARRAYS, "bfloat16s", "True", "2"]
    sources = [f"bfloat16s {operator} {y}" for operator in "+-*/<" for y in others]
    sources += [f"xp.{name}(bfloat16s)" for name in ("exp", "sqrt", "abs", "floor", "isnan")]
    assert_like_numpy(sources, exact=False, **one_of_each(7, DTYPES))


def test_a_python_float_does_not_widen_bfloat16(cpu):
    assert (nd.ones(3, nd.bfloat16) * 0.5).dtype == ml_dtypes.bfloat16


def test_the_dtype_argument_selects_the_loop(cpu):
    names = ["add", "divide", "maximum", "less", "bitwise_and", "logical_or", "hypot"]
    forms = list(itertools.product(ARRAYS, NUMPY_DTYPES))
    sources = [f"xp.{name}({x}, {x}, dtype='{dtype}')" for name in names for x, dtype in forms]
    names = ["sqrt", "negative", "abs", "isnan", "floor"]
    sources += [f"xp.{name}({x}, dtype='{dtype}')" for name in names for x, dtype in forms]
    sources.remove("xp.abs(complex128s, dtype='float32')")  # which only NumPy refuses
    assert_like_numpy(sources, exact=False, **one_of_each(3))


def test_where_and_clip_promote_their_operands(cpu):
    others = [*ARRAYS, "True", "2", "2.5", "np.float32(2)", "[1, 2, 3]"]
    pairs = list(itertools.product(others, others))
    sources = [f"xp.where(bools, {x}, {y})" for x, y in pairs]
    sources += [f"xp.where({x}, 1, 2.5)" for x in others]
    sources += [f"xp.clip({x}, {y}, 4)" for x in ARRAYS for y in [*others, "None", "-1000"]]
    sources += [f"{x}.clip(max={y})" for x in ARRAYS for y in [*others, "1000"]]
    assert_like_numpy(sources, **one_of_each(3))


def test_round_keeps_the_dtype_and_rounds_halves_to_even(cpu):
    operands = {name: (x * 12.5).astype(x.dtype) for name, x in one_of_each(9).items()}
    operands |= {"eighths": np.arange(-40, 40) / 8, "turns": (np.arange(9) + 0.5j) / 8}
    operands["big"] = np.array([1e30, np.inf, np.nan, 2.675, -0.4], "float32")
    sources = [f"xp.round({x}, {places})" for x in operands for places in (0, 1, 2, -1, 12)]
    sources = [source for source in sources if "bools" not in source or ", 0" in source]
    sources += ["round(eighths[60])", "round(eighths[61], 1)", "round(int8s[0], -1)"]
    assert_like_numpy(sources, **operands)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_computes_on_every_device_without_a_fallback(device, dtype):
    counter = Counter(device)
    assert_like_numpy(
        """
        x + y
        x * y
        x / y
        x == y
        x < y
        abs(x)
        xp.maximum(x, y)
        xp.where(x > y, x, y)
        xp.clip(x, y, y + y).astype(x.dtype)
        x.astype('int16')
        x.astype('float32') * 2.5
        """,
        exact=False,
        x=sample(LARGE, dtype),
        y=sample(LARGE, dtype, 1),
    )
    assert counter["fallbacks"] == 0


def test_operands_broadcast(device):
    assert_like_numpy(
        """
        m + row
        column * m
        column - row
        m[None, :, None] * m[:3, None, None]
        m + np.ones(90, 'float32')
        m[:0] + row
        m + column.T
        m + row[:0]
        xp.where(row > 2, column, m)
        xp.where(row > 2, column, m.T)
        xp.clip(m, column, row[:5])
        """,
        m=sample((60, 90)),
        row=sample(90),
        column=sample((60, 1)),
    )


def test_out_is_filled_and_returned(cpu):
    assert_like_numpy(
        """
        r = xp.add(a, b, out=m); r is m
        r = xp.add(a, b, m); r is m
        r = xp.add(a, 1, out=(m,)); r is m
        r = xp.add(a, 1, out=(None,)); r
        r = xp.add(1, 2, out=m); r is m
        r = xp.less(a, b, out=m); r is m
        r = xp.add(whole, whole, out=a); r is a
        r = xp.sqrt(a, out=whole); r
        r = xp.add(m, m, out=a); r
        r = xp.add(a, a, out=xp.broadcast_to(a, (3, 4))); r
        r = xp.add(a, a, out=[0, 0, 0, 0]); r
        r = xp.clip(a, 2, 3, out=a); r is a
        r = xp.clip(a, 2, b, out=m); r is m
        r = xp.clip(a, None, None, out=m); r is m
        r = xp.clip(m, 2, m.T[:3, :1], out=m); r is m
        r = xp.round(a / 3, 1, out=a); r is a
        r = xp.round(whole, 1, out=whole); r is whole
        r = xp.add(a[0], a[1], out=a[2, ...]); r
        r = xp.less(whole.astype('uint64'), whole - 3, out=m); r is m
        h = np.ones((3, 4)); r = xp.add(a, b, out=h); r is h, h.tolist()
        h = np.ones((3, 4)); r = h; h += a; r is h, h.tolist()
        h = np.ones(4, int); h += a; h
        h = np.ones(4); h.flags.writeable = False; h += a; h
        """,
        a=sample(4),
        b=sample((3, 1)),
        m=sample((3, 4)),
        whole=sample(4, "int32"),
    )


def test_unusual_operands_are_handled_as_in_numpy(cpu):
    assert_like_numpy(
        """
        divmod(a, 2)
        divmod(7, whole)
        divmod(a, 1j)
        whole ** -1
        whole ** (whole - 9)
        2 ** whole
        a ** whole[0]
        pow(whole, 2, 5)
        a + None
        a + 'text'
        a < None
        a + {}
        np.any(a == None).item()
        np.all(a != 'text').item()
        a + range(4)
        a + [a[0], a[1], 1, 2]
        [1, 2] * whole[0]
        whole[0] * (None,)
        'ab' * whole[0]
        [1, 2] * a[0]
        [1, 2] * whole[0, ...]
        3 in whole
        9 in whole
        xp.add(a)
        xp.add(a, a, bad=1)
        hash(a)
        """,
        a=sample(4),
        whole=sample(4, "int32"),
    )


def test_signed_and_unsigned_64_bit_integers_compare_exactly(device):
    assert_like_numpy(
        [f"{x} {operator} {y}" for operator in ("<", "==") for x, y in ("su", "us")],
        s=np.array([-1, 2**63 - 1, 2**62 + 1, 5]),
        u=np.array([1, 2**63, 2**62, 5], "uint64"),
    )


def test_arrays_on_two_devices_are_refused_with_advice():
    here, there = nd.ones(3, device="cpu"), nd.ones(3, device="opencl")
    calls = [nd.add, nd.matmul, np.add, np.dot, lambda x, y: x.__setitem__(..., y)]
    calls += [nd.clip, lambda x, y: nd.sum(x[None], 0, out=y), lambda x, y: nd.exp(x, out=y)]
    for call in calls:
        with pytest.raises(ValueError, match="to_device"):
            call(here, there)


def test_no_element_equals_none_or_a_string(device):
    x = nd.array([1.0, np.nan])
    for other in None, "a":
        assert (x == other).tolist() == [False, False]
        assert (other != x).tolist() == [True, True]
