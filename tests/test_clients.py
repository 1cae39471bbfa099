"""xarray, pandas, matplotlib and einops on NDArrays, and what such libraries ask of an array."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Hashable

import einops
import einops.array_api
import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ndres as nd

RNG = np.random.default_rng(0)
CUBE = RNG.normal(size=(6, 4, 5))
CUBE[1, 2, 3] = CUBE[5, 0, 0] = np.nan
HOSTS = {"v": RNG.normal(size=12), "t": np.linspace(0, 1, 12), "m": RNG.random((12, 3))}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def evaluate(line, names):
    """The value of the last of some statements."""
    *statements, last = line.split("; ")
    exec("\n".join(statements), names)
    return eval(last, names)


def assert_on_device(found, expected, device):
    assert type(found) is nd.NDArray and found.device == device
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def labelled(make):
    times = pd.date_range("2020-01-01", periods=6, freq="15D")
    coordinates = {"t": times, "y": [10, 20, 30, 40], "x": np.linspace(0, 1, 5)}
    a = xr.DataArray(make(CUBE), coordinates, name="a")
    weights = xr.DataArray(make(np.arange(1.0, 5)), dims="y")
    return {"a": a, "w": weights, "xr": xr, "np": np, "pickle": pickle, "copy": copy}


def assert_xarray_agrees(line, device):
    with nd.fallback("error"):
        found = evaluate(line, labelled(nd.array))
    expected = evaluate(line, labelled(np.array))
    assert_on_device(found.data, expected.data, device)
    xr.testing.assert_allclose(found.as_numpy(), expected)


XARRAY_ON_BOTH = """
    np.exp(a - a.mean("t")).sel(y=20)
    a.isel(t=xr.DataArray([0, 1], dims="p"), x=xr.DataArray([2, 3], dims="p"))
"""
XARRAY_ON_CPU = """
    a.sum() + a.std("t") + a.median("x") + a.count("y") + a.max(("x", "y"))
    a.cumsum("t") * w
    a.quantile([0.1, 0.9], "t")
    a.idxmax("x")
    a.isel(t=a.argmin("t"))
    a.isel(t=[0, 3], x=[1, 2])
    a.where(w > 2, drop=True).fillna(0)
    xr.where(a > 0, 1.5, a.astype("float32"))
    a.shift(t=1).diff("x").pad(y=1).roll(x=2)
    a.stack(z=("x", "y"))[:, 1:].unstack()
    a.reindex(y=[10, 15]).sortby("x", ascending=False)
    xr.concat([a, a.as_numpy()], "k")
    xr.dot(a.fillna(0), w) + xr.corr(a, a**3, "y")
    a.groupby("t.month") - a.groupby("t.month").mean()
    a.resample(t="MS").sum()
    a.rolling(t=3, center=True, min_periods=1).mean()
    a.coarsen(t=3).max()
    a.weighted(w).mean("y")
    pickle.loads(pickle.dumps(copy.deepcopy(a.to_dataset()))).a
    a[dict(t=[0, 1], x=[1, 2])] = 5; a
    a.loc[dict(y=[10, 30])] = 0; a += w; a
    a[dict(t=xr.DataArray([0, 1], dims="p"), x=xr.DataArray([2, 3], dims="p"))] = 7; a
    element = a[0, 0, 0]; element += 1; a
"""


@pytest.mark.parametrize("line", lines(XARRAY_ON_BOTH))
def test_xarray_computes_on_the_device(device, line):
    assert_xarray_agrees(line, device)


@pytest.mark.parametrize("line", lines(XARRAY_ON_CPU))
def test_xarray_gives_numpys_results(cpu, line):
    assert_xarray_agrees(line, cpu)


def test_xarray_says_that_a_broadcast_array_is_read_only(cpu):
    with pytest.raises(ValueError, match="read-only"):
        xr.DataArray(nd.ones(3)).expand_dims(k=2)[0] = 0


def test_xarray_indexes_other_arrays_as_it_did():
    from xarray.core.indexing import ArrayApiIndexingAdapter

    adapter = ArrayApiIndexingAdapter(CUBE)
    assert type(adapter) is type(copy.copy(adapter)) is ArrayApiIndexingAdapter
    assert adapter.array is CUBE


@pytest.mark.parametrize(
    "line",
    lines("""
        pd.Series(v, index=t)
        pd.DataFrame(m, columns=list("abc")).describe()
        pd.DataFrame({"v": v, "t": t}).assign(w=v)
        s = pd.Series(v, copy=True); s.iloc[0] = 7; pd.DataFrame({"s": s, "v": v})
        frame = pd.DataFrame(m); frame.iloc[0, 1] = 7; frame - pd.DataFrame(m)
        frame = pd.DataFrame({"v": v}); frame.iloc[0] = 7; frame.assign(old=v)
        pd.Series(v) * t
        pd.Series(pd.cut(v, 3))
    """),
)
def test_pandas_takes_arrays_with_their_dtype(device, line):
    found, expected = (
        evaluate(line, {"pd": pd} | {name: make(host) for name, host in HOSTS.items()})
        for make in (nd.array, np.array)
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))


def test_pandas_finds_an_arrays_elements(cpu):
    assert pd.Series([1, 2, 3]).isin(nd.array([3, 1])).tolist() == [True, False, True]


def test_a_frame_becomes_an_array(device):
    frame = pd.DataFrame(HOSTS["m"])
    assert_on_device(nd.array(frame), HOSTS["m"], device)
    assert_on_device(nd.asarray(frame[1]), HOSTS["m"][:, 1], device)


def picture(line, make):
    figure = Figure((1, 1), dpi=50)
    canvas, axes = FigureCanvasAgg(figure), figure.add_subplot()
    axes.axis("off")
    exec(line, {"ax": axes} | {name: make(host) for name, host in HOSTS.items()})
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def assert_draws_the_same(line):
    expected = picture(line, np.array)
    assert expected.min() < 255
    assert_array_equal(picture(line, nd.array), expected)


def test_matplotlib_draws_the_same_picture(device):
    assert_draws_the_same("ax.imshow(m); ax.plot(t, m); ax.scatter(t, v, c=v); ax.hist(v)")


@pytest.mark.parametrize(
    "line",
    lines("""
        ax.errorbar(t, v, yerr=t); ax.fill_between(t, v, v + 1, where=v > 0); ax.axhline(v.mean())
        ax.contourf(m, levels=t); ax.quiver(m, m); ax.set_xlim(t.min(), t.max())
        ax.boxplot(m); ax.bar(t, v, width=0.1); ax.text(t[1], t[2], f"{v[0]:.2f}")
    """),
)
def test_matplotlib_draws_other_kinds_of_plot(cpu, line):
    assert_draws_the_same(line)


@pytest.mark.parametrize("module", [einops, einops.array_api], ids=["plain", "array_api"])
def test_einops_rearranges_on_the_device(device, module):
    def work(x):
        yield module.rearrange(x, "(a b) h w -> a (h b) w", b=2)
        yield module.reduce(x, "n (h k) w -> n h", "mean", k=2)
        yield module.repeat(x, "n h w -> n h w c", c=2)

    host = np.nan_to_num(CUBE)
    for found, expected in zip(work(nd.array(host)), work(host), strict=True):
        assert_on_device(found, expected, device)


def test_einops_stacks_packs_and_contracts(cpu):
    def work(m, v):
        packed, shapes = einops.pack([m, v], "n *")
        yield from (packed, *einops.unpack(packed, shapes, "n *"))
        yield einops.rearrange([v, v], "k n -> n k")
        yield einops.einsum(m, v, "rows columns, rows -> columns")

    hosts = HOSTS["m"], HOSTS["v"]
    for found, expected in zip(work(*map(nd.array, hosts)), work(*hosts), strict=True):
        assert_on_device(found, expected, cpu)
    assert type(einops.asnumpy(nd.ones(2))) is np.ndarray


@pytest.mark.parametrize("imports", ["ndres, einops", "einops, ndres"])
def test_a_client_is_adapted_whichever_is_imported_first(imports):
    program = f"""
import {imports}
assert einops.rearrange(ndres.ones((2, 3)), "a b -> b a").shape == (3, 2)
assert type(einops._backends.__loader__) is type(einops.__loader__)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_scalar_is_written_through_a_mask_and_its_source_is_not(device):
    x = nd.array([1.0, 2.0])
    first, second = x
    first[first > 0] = 7
    second[second < 0] = 7
    assert (first.item(), second.item(), x.tolist()) == (7, 2, [1, 2])


def test_a_scalar_takes_no_other_store(cpu):
    total = nd.ones(2).sum()
    for store in "s[...] = 1", "s[()] = 1", "s[...] -= 1", "s.fill(1)", "nd.add(s, s, out=s)":
        with pytest.raises(TypeError, match="scalar"):
            exec(store, {"s": total, "nd": nd})
    assert total.readonly and total == 2


def test_a_scalar_hashes_as_its_number(cpu):
    for values in [True], [2**62 + 1, -1], [0.5, -0.0, np.inf], [1 + 2j]:
        assert set(nd.array(values)) == set(values)
    missing = nd.array([np.nan])[0]
    assert missing in {missing}
    with pytest.raises(TypeError, match="unhashable"):
        hash(nd.zeros(()))
    assert not isinstance(nd.zeros(2), Hashable)


EDGES = [0, -0.0, 1, 0.5, -1, np.inf, -np.inf, np.nan, 1e-30, 1e30, 0.5 + 1e-6, 1 - 1e-6, -8, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_special_functions_for_statistics_are_accurate(cpu, dtype):
    host = np.r_[EDGES, RNG.random(40)].astype(dtype)
    tolerance = np.finfo(dtype).eps
    for name, ulps in {"ndtr": 100, "logit": 8, "entr": 8}.items():
        found = getattr(nd.special, name)(nd.array(host))
        assert found.dtype == dtype
        assert_allclose(found, getattr(scipy.special, name)(host.astype(float)), ulps * tolerance)
    found = nd.special.rel_entr(nd.array(host)[:, None], nd.array(host))
    expected = scipy.special.rel_entr(host[:, None].astype(float), host.astype(float))
    assert_allclose(found, expected.astype(dtype), 8 * tolerance)
    assert nd.special.rel_entr(0.3, nd.array(host)).dtype == dtype


def test_other_special_functions_are_scipys_through_the_fallback(device):
    x = nd.array(HOSTS["t"])
    assert_on_device(nd.special.gammainc(2, x), scipy.special.gammainc(2, HOSTS["t"]), device)
    with nd.fallback("error"), pytest.raises(nd.DeviceError, match="special.j0"):
        nd.special.j0(x)
    assert not hasattr(nd.special, "no_such_function")
