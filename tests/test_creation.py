"""Creation functions, and conversions to Python's numbers and to text."""

import itertools

import numpy as np
import pytest
from oracle import DTYPES, NUMPY_DTYPES, Counter, assert_like_numpy, sample

import ndres as nd


def test_filled_arrays_take_any_shape_dtype_and_order(cpu):
    shapes = ["3", "()", "(2, 3)", "[0, 2]", "(70, 80)", "np.int8(2)", "np.array([2, 2])", "-1"]
    shapes += ["2.0", "(2**40, 2**40)", "xp.array(2)", "xp.array([2, 2])"]
    dtypes = ["None", "int", "float", "bool", "complex", "'nothing'", *map(repr, DTYPES)]
    forms = list(itertools.product(shapes, dtypes, "CF"))
    sources = [f"xp.{f}({s}, {d}, '{order}')" for f in ("zeros", "ones") for s, d, order in forms]
    sources += [f"xp.empty({s}, {d}, '{order}').shape" for s, d, order in forms]
    assert_like_numpy(sources)


def test_full_takes_its_dtype_from_the_value(cpu):
    values = ["True", "7", "2.5", "1j", "2**63", "np.int8(3)", "[1, 2, 3]", "[1, 2]", "x", "x[0]"]
    sources = [f"xp.full((2, 3), {value})" for value in values]
    sources += [f"xp.full((2, 3), {value}, 'float32')" for value in values if value != "1j"]
    sources += [f"xp.full_like(x, {value})" for value in values if value != "1j"]
    sources += ["xp.full(2, 300, 'uint8')", "xp.full(2, 2.9, int)", "xp.zeros_like([[1, 2]])"]
    sources += ["xp.ones_like(x, int, shape=(2, 2))", "xp.zeros_like(2.5)", "xp.ones_like(x[0])"]
    assert_like_numpy(sources, x=sample(3))


def test_array_takes_nested_sequences(cpu):
    values = ["1", "2.5", "True", "1j", "[]", "[[]]", "[1, 2.5]", "[[1], [2, 3]]", "range(3)"]
    values += ["2**63", "[x, x]", "[x[0], 1]", "[np.float16(1), np.int8(2)]", "x.T", "x[0]"]
    values += ["np.ones((2, 3), order='F')", "np.arange(4)[::-1]", "[300]"]
    forms = itertools.product(("array", "asarray"), values, (None, "'uint8'", "'complex64'"))
    sources = [f"xp.{name}({value}, dtype={dtype})" for name, value, dtype in forms]
    assert_like_numpy(sources, x=sample(3))


def test_arange_has_numpys_length_and_rounding(cpu):
    bounds = ["5", "0", "-3", "2, 9, 3", "9, 2, -2", "5.0", "0, 1, 0.1", "1, 1.3, 0.1", "0, 5, 0"]
    bounds += ["0.1, 600, 0.07", "-0.5, 3", "1e6, 1e6 + 1, 0.01", "0, 1, np.inf", "np.nan", "6000"]
    bounds += ["2**53, 2**53 + 3", "np.int8(4)", "np.float32(3)", "xp.array(3)", "1e30", "True"]
    bounds += ["np.float32(0), np.float32(1), np.float32(0.1)", "0, 2**62 + 1, 2**61", "-0.0, 2"]
    dtypes = [None, "int", "'uint8'", "'float16'", "'float32'", "float", "complex", "bool"]
    forms = itertools.product(bounds, dtypes)
    forms = [(b, dtype) for b, dtype in forms if dtype != "'float16'" or len(b) < 15]  # in range
    sources = [f"xp.arange({given}, dtype={dtype})" for given, dtype in forms]
    assert_like_numpy([*sources, "xp.arange(stop=3)", "xp.arange(1, step=2)", "xp.arange()"])


def test_linspace_has_numpys_rounding(cpu):
    bounds = ["0, 1", "0, 1, 7", "3, -2.5, 6000", "1, 1, 3", "0, 1, 1", "0, 1, 0", "0, 1, -1"]
    bounds += ["0, 1, 2.0", "0, 1j, 4", "0, 5e-324, 9", "-9, 9, 8", "xp.array(0), xp.array(2), 4"]
    bounds += ["np.float32(0.1), np.float32(1), 7", "x[0], x[1] + 7, 7", "0.1, x[0], 9"]
    forms = itertools.product(bounds, (True, False), (None, "'float32'", "int"))
    sources = [f"xp.linspace({b}, endpoint={end}, dtype={dtype})" for b, end, dtype in forms]
    assert_like_numpy([s for s in sources if "1j" not in s or "int)" not in s], x=sample(2))


def test_ranges_take_numbers_and_not_arrays(cpu):
    for bound in ([1, 2], np.ones(1), nd.ones(1), "1"):
        with pytest.raises(TypeError, match="expected a number"):
            nd.linspace(0, bound)
        with pytest.raises(TypeError, match="expected a number"):
            nd.arange(bound)


def test_eye_takes_any_diagonal(cpu):
    shapes = ["3", "0", "2, 4", "4, 2, -1", "3, k=1", "3, k=9", "70, 80, 5", "-1", "3, k=2**62"]
    assert_like_numpy([f"xp.eye({shape}, dtype='{dtype}')" for shape in shapes for dtype in DTYPES])


def test_creation_uploads_nothing_and_needs_no_fallback(device):
    counter = Counter(device)
    assert_like_numpy(
        """
        xp.zeros((3, 2000), 'int16')
        xp.full(6000, 2.5)
        xp.arange(3, 6003)
        xp.arange(0, 600, 0.1, dtype='float32')
        xp.linspace(-1, 2, 6000)
        xp.eye(70, 80, 1)
        """
    )
    assert counter["fallbacks"] == counter["bytes_to_device"] == 0


def test_dtypes_that_ndres_lacks_are_refused(cpu):
    for dtype in (object, "M8[s]", np.longdouble, [("field", int)]):
        with pytest.raises(TypeError):
            nd.zeros(3, dtype)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_elements_convert_to_python_numbers(device, dtype):
    functions = ["bool", "int", "float", "complex", "operator.index", "str", "'{:.2f}'.format"]
    forms = [f"{function}({{}})" for function in functions[:-1]]
    forms += ["{}.item()", "{}.tolist()", "format({})", "format({}, '.2f')"]
    sources = [form.format(x) for form in forms for x in ("x[1, 2, ...]", "x[0]", "x[0, :0]")]
    sources += ["x.item(4)", "x.item(-1, 1)", "x.T.item((2, 0))", "x.item(6)", "x.item(0, 0, 0)"]
    sources += ["bool(x[:1, :1])", "x[:1, :1].item()"]
    sources = [f"import operator; {source}" for source in sources if source != "str(x[0, :0])"]
    assert_like_numpy(sources, x=sample((2, 3), dtype))


def test_scalars_work_where_python_wants_a_number(cpu):
    assert_like_numpy(
        """
        'abcdef'[n[1]]
        list(range(n[2]))
        import math; math.sqrt(x[0]), math.floor(x[0]), math.isnan(x[1])
        int(x[1])
        int(x[2])
        f'{x[0]:6.3f} {n[1]:03d} {x[0]} {x[3]!s}'
        '%d %.1f' % (n[1], x[0])
        max(n), sum(n), sorted(n)
        np.float64(x[0]).item()
        """,
        n=np.array([3, 1, 2]),
        x=np.array([2.5, np.nan, np.inf, 0.1], "float32"),
    )


def in_numpys_words(x):
    """The repr without its device, and with NumPy's name for the type."""
    return "".join(repr(x).replace("NDArray", "array").split()).replace(f",device='{x.device}'", "")


SHOWN = [np.arange(6).reshape(2, 3), np.array([0.1, np.nan, -np.inf]), np.zeros((0, 3)), np.ones(0)]
SHOWN += [np.array(2.5, "float32"), np.array([True, False]), np.array([1 + 2j], "complex64")]
SHOWN += [np.arange(2000.0), np.arange(6000, dtype="int16").reshape(2, 100, 30)[:, ::-1].T]
SHOWN += [np.arange(3003.0).reshape(7, 1, 429), np.ones((4,) * 5, "uint8"), np.arange(40) * 1e5]


@pytest.mark.parametrize("options", [{}, {"threshold": 4, "edgeitems": 1, "precision": 2}])
def test_repr_and_str_are_numpys(device, options):
    with np.printoptions(**options):
        for host in SHOWN:
            x = nd.array(host)
            assert str(x) == str(host)
            assert in_numpys_words(x) == "".join(repr(host).split())


def test_repr_names_a_device_other_than_cpu():
    assert repr(nd.array([[1], [2]], device="cpu")) == "NDArray([[1],\n         [2]])"
    assert repr(nd.array([1], device="opencl")) == "NDArray([1], device='opencl:0')"


def test_printing_a_large_array_fetches_only_what_is_shown(device):
    x = nd.array(np.ones((1000, 1000), "float32"))
    counter = Counter(device)
    assert "..." in repr(x)
    assert counter["bytes_to_host"] < 1000


def test_a_python_number_is_rounded_to_bfloat16_once(device):
    value = float(2**30 + 2**22 + 1)  # by way of float32 it would be a tie, and go down
    assert float(nd.full((), value, nd.bfloat16)) == 2**30 + 2**23


@pytest.mark.parametrize("order", "CFAK")
def test_array_and_asarray_take_numpys_orders(device, order):
    for host in np.arange(6).reshape(2, 3), np.arange(6).reshape(2, 3).T:
        for made in nd.array(host, order=order), nd.asarray(host, order=order):
            assert made.strides == np.array(host, order=order).strides
            assert made.tolist() == host.tolist()


def test_arange_does_not_wrap_around(device):
    with pytest.raises(OverflowError, match="beyond int64"):
        nd.arange(2**63 - 2, 2**63 + 1)
