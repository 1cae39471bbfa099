"""Every function that is composed in Python gives what NumPy does: see surface_tables.py."""

import inspect
import re
from contextlib import suppress

import numpy as np
import pytest
from oracle import DTYPES, run_python
from surface_runner import LAYOUTS, faults, operands_for, through_numpy
from surface_tables import CREATING, EXACT, FALLING_BACK, ROUNDED, rows

import ndres as nd


def assert_none(found):
    assert not found, "\n".join(found)


def check_tables(dtype, layout, extreme=False, xp=nd):
    make, case = operands_for(dtype, layout, extreme), f"{dtype} {layout}" + " extreme" * extreme
    assert_none(
        faults(rows(EXACT, case), "cpu", make, xp=xp)
        + faults(rows(ROUNDED, case), "cpu", make, xp=xp, exact=False)
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype(dtype):
    check_tables(dtype, "matrix")


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_nan_infinities_negative_zero_and_integer_limits(dtype):
    check_tables(dtype, "matrix", extreme=True)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
@pytest.mark.parametrize("layout", list(LAYOUTS)[1:])
def test_each_layout(layout, dtype):
    check_tables(dtype, layout)


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64", "bfloat16"])
def test_long_rows_with_extremes(dtype):
    case = f"{dtype} large extreme"
    assert_none(faults(rows(EXACT, case), "cpu", operands_for(dtype, "large", extreme=True)))


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "matrix"), ("int64", "cube")])
def test_numpys_functions_reach_ours_with_numpys_meaning(dtype, layout):
    check_tables(dtype, layout, xp=through_numpy)


@pytest.mark.parametrize("table", [EXACT, ROUNDED], ids=["exact", "rounded"])
def test_each_function_on_opencl(table):
    make = operands_for("float32", "matrix")
    assert_none(faults(rows(table, starred=True), "opencl", make, exact=table is EXACT))


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_functions_without_an_array_operand_use_the_current_manager(name):
    assert_none(faults(rows(CREATING, starred=name != "cpu"), name, lambda *_: {}, exact=False))


@pytest.mark.parametrize("name", ["identity", "tri", "hanning"])
def test_creating_functions_are_methods_of_managers(cpu, name):
    manager = nd.NDManager("cpu")
    assert getattr(manager, name)(3).manager is manager


@pytest.mark.parametrize(
    ("name", "dtype"), [("cpu", "float32"), ("cpu", "complex128"), ("opencl", "float32")]
)
def test_lapack_and_rare_options_go_through_the_fallback(name, dtype):
    roots = np.random.default_rng(0).normal(size=(2, 3, 3))
    host = (roots @ roots.mT + np.eye(3)).astype(dtype)
    found = faults(
        rows(FALLING_BACK), name, lambda _, copy: {"x": copy(host)}, exact=False, falls_back=True
    )
    assert_none(found)


@pytest.mark.parametrize("rows_of", [4, 50_000])
def test_scratch_memory_is_in_proportion_to_the_input(cpu, rows_of):
    """Forty words for each element: the rows' own largest results have fourteen."""
    shape = rows_of, 200_000 // rows_of
    rng = np.random.default_rng(0)
    x, y = nd.array(rng.integers(1, 6, (2, *shape)), "float32")
    index = nd.array(rng.integers(0, shape[1], shape))
    names = {"xp": nd, "np": np, "x": x, "y": y, "index": index, "mask": x > y, "v": x.flat[:7]}
    quadratic = re.compile(r"y\.T|kj->|index\[\.\.\., :2\], axis|meshgrid")  # by their meaning
    nd.sync()
    nd.set_memory_limit(nd.stats(cpu)["live_bytes"] + 40 * 8 * x.size, cpu)
    try:
        for source in rows(EXACT + ROUNDED):
            if "; " in source or quadratic.search(source):
                continue
            with nd.NDManager(), suppress(ValueError, TypeError, IndexError, ZeroDivisionError):
                results = eval(source, names)
                nd.sync()
                del results
    finally:
        nd.set_memory_limit(None, cpu)


def _composed(namespace):
    for name, value in vars(namespace).items():
        if name[0] != "_" and inspect.isfunction(value) and value.__module__.startswith("ndres"):
            yield name


def test_every_composed_function_has_a_row_and_one_for_opencl():
    tested_elsewhere = {"fallback", "scoped", "from_dlpack", "dropout"}
    tested_elsewhere |= {"save", "savez", "savez_compressed", "load"}
    tested_elsewhere |= {"grad", "value_and_grad", "scale_gradient"}
    tested_elsewhere |= {"profile", "explain", "pyopencl_queue", "to_pyopencl", "from_pyopencl"}
    tested_elsewhere |= {"memory_report", "load_ipython_extension", "unload_ipython_extension"}
    everything = EXACT + ROUNDED + CREATING + FALLING_BACK
    on_opencl = "\n".join(rows(everything, starred=True)) + FALLING_BACK
    wanted = [rf"xp\.{name}\(" for name in _composed(nd) if name not in tested_elsewhere]
    for module in (nd.fft, nd.linalg, nd.special):
        prefix = module.__name__.removeprefix("ndres.")
        for name in set(_composed(module)) & set(module.__all__):
            same = getattr(module, name) is getattr(nd, name, None)
            wanted.append(rf"xp\.{name}\(" if same else rf"xp\.{prefix}\.{name}\(")
    wanted += [rf"\.{name}\(" for name in _composed(nd.ufunc)]
    assert [pattern for pattern in wanted if not re.search(pattern, on_opencl)] == []
    names = {*_composed(nd.NDArray)} - {"flush", "to_sparse", "to_dense"}
    methods = [rf"(?<!xp)(?<!linalg)\.{name}\(" for name in names]
    assert [pattern for pattern in methods if not re.search(pattern, everything)] == []


def test_numpy_operands_join_the_device_of_the_ndarray():
    n, host = nd.array([1, 0, 1], device="opencl"), np.array([0, 1, 2])
    names = "repeat take delete searchsorted isin append bincount digitize dot trapezoid"
    with nd.fallback("error"):
        for name in names.split():
            second = nd.sort(n) if name == "digitize" else n
            found = getattr(nd, name)(host, second)
            assert found.device == n.device, name
            assert found.tolist() == getattr(np, name)(host, second.to_numpy()).tolist(), name


def test_indices_that_were_known_to_be_in_range_are_checked_after_a_change(device):
    x = nd.arange(300.0)
    for index in nd.argsort(x), nd.arange(300), nd.topk(x, 3).indices, nd.flatnonzero(x):
        nd.add.at(index, [0], 1000)
        with pytest.raises(IndexError):
            x[index]


def test_at_refuses_a_read_only_array(device):
    with pytest.raises(ValueError, match="read-only"):
        nd.add.at(nd.broadcast_to(nd.ones(1), 3), [0], 1)


def test_a_device_without_float64_narrows_nothing_and_widens_nothing():
    program = """
        from numpy.testing import assert_allclose
        functions = [nd.cumsum, nd.sort, nd.median, nd.fft.fft, lambda x: nd.histogram(x)[1]]
        theirs = [np.cumsum, np.sort, np.median, np.fft.fft, lambda x: np.histogram(x)[1]]
        doubles, whole = 1 + np.array([3, 1, 2, 0]) * 1e-12, np.array([3, 1, 2, 0])
        with nd.NDManager("opencl"):
            for ours, their in zip(functions, theirs):
                assert_allclose(ours(nd.array(doubles)), their(doubles), 0, 1e-14, strict=True)
                with nd.fallback("error"):
                    found = ours(nd.array(whole)).to_numpy()
                assert found.dtype.name in ("int64", "float32", "complex64")
                assert_allclose(found, their(whole), 1e-6)
    """
    run_python(program, NDRES_OPENCL_MASK="float64")
