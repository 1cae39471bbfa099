"""NDArrays as Dask's chunks, on the local schedulers. NumPy's chunks are the oracle."""

import pickle
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.core import flatten
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, serialize
from oracle import run_python
from scipy import stats

import ndres as nd
from ndres._cli import chunked
from ndres._cli.libraries import Ndres
from ndres.dask import DevicePlugin

RNG = np.random.default_rng(0)
X = RNG.normal(size=(8, 8))
OPERANDS = {
    "x": X,
    "gaps": np.where(X > 1, np.nan, X),
    "definite": X @ X.T + 8 * np.eye(8),
    "v": RNG.normal(size=8),
    "i": RNG.integers(0, 5, 8),
}
EXPRESSIONS = """
x[1:7:2, ::-1]; x[3, 4]; x[[5, 1, 1]]; x[x > 0]; v[i]; x.vindex[[1, 5], [2, 7]]; x[5:5].sum(0)
stored(v, i[:3], 2); stored(x, x > 0, 0); stored(x, ([1, 7],), v)
x + array(X[0]); array(X[0]) - x; array(X) @ x; X * x; da.eye(8, chunks=4) + x
da.concatenate([x, X]); da.stack([da.zeros(8), v]); da.block([[x, x]]); da.insert(x, [1], 0.5, 0)
x.rechunk((3, 8)); x.reshape(2, 4, 8); da.pad(x, 2, "reflect"); da.tril(x); da.diag(v)
x.mean(0); x.std(); x.max(1); x.argmax(); x.argmin(0); x.cumsum(0); da.topk(v, 3)
da.nanvar(gaps); da.nanmean(gaps, 0); da.nanargmax(gaps, 0); da.median(x, 0)
da.percentile(v, [10, 50]); da.histogram(v, 4, (-2, 2))[0]; da.bincount(i, minlength=5)
da.histogram2d(v, v * v, 2, [(-2, 2), (0, 4)])[0]; da.unique(i); da.nonzero(v > 0)[0]
x @ x; x.dot(v); da.einsum("ij,ij->i", x, x); da.cov(x); da.linalg.svd(x[:, :3])[1]
da.linalg.lu(definite)[2]; da.linalg.cholesky(definite); da.linalg.solve(definite, v)
da.fft.rfft(x.rechunk((4, 8))); da.gradient(x, axis=0); da.apply_along_axis(np.sort, 0, x)
x.map_blocks(np.sin); x.map_overlap(lambda b: b - np.roll(b, 1, 0), 1, "reflect")
da.apply_gufunc(np.sum, "(i)->()", x.rechunk((4, 8)), vectorize=True, output_dtypes=float)
labelled(gaps).std("q").data; labelled(x).rolling(p=3).mean().data; labelled(x).argmax("p").data
"""


@pytest.fixture
def backend():
    with dask.config.set({"array.backend": "ndres"}):
        yield


def chunks_of(x):
    x = x.persist()
    return [x.dask[key] for key in flatten(x.__dask_keys__())]


def assert_ndres_chunks(x, expected, device):
    assert type(x._meta) is nd.NDArray
    x = x.persist()
    assert {(type(chunk), chunk.device) for chunk in chunks_of(x)} == {(nd.NDArray, device)}
    found = x.compute()
    assert type(found) is nd.NDArray
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-9, atol=1e-12, strict=True)


def stored(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def evaluate(expression, xp):
    names = {name: da.from_array(xp.array(host), 4) for name, host in OPERANDS.items()}
    names["array"] = xp.array
    names["labelled"] = lambda x: xr.DataArray(x, dims=("p", "q"))
    return eval(expression, globals() | names)


def kernels():
    return nd.stats()["kernels"]


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().replace("\n", "; ").split("; "))
def test_chunks_stay_ndarrays_and_have_numpys_values(cpu, expression):
    expected = np.asarray(evaluate(expression, np).compute())
    assert_ndres_chunks(evaluate(expression, nd), expected, cpu)


def test_numpys_chunks_stay_numpys():
    for expression in ["da.unique(i)", "da.concatenate([x, X])", "x.argmin(0)", "x[x > 0]"]:
        assert {type(chunk) for chunk in chunks_of(evaluate(expression, np))} == {np.ndarray}
    assert type(da.random.default_rng(0).normal(size=3).compute()) is np.ndarray


def test_a_pipeline_stays_on_its_device(device, backend):
    host = RNG.normal(size=(128, 96))
    x = da.from_array(nd.array(host), (64, 96)) + da.ones((128, 96), chunks=(64, 96))
    assert_ndres_chunks(da.tanh(x).sum(axis=0), np.tanh(host + 1).sum(axis=0), device)


def test_the_back_end_keeps_the_device_on_which_the_graph_was_built(backend):
    with nd.NDManager("opencl"):
        made = [da.zeros(4), da.random.random(0), da.random.default_rng(0).random(0), da.arange(0)]
    with nd.NDManager("cpu"):
        assert [x.compute().device for x in made] == ["opencl"] * 4


def test_the_back_end_creates(cpu, backend):
    assert_ndres_chunks(da.full((5, 4), 3, chunks=2), np.full((5, 4), 3), cpu)
    assert_ndres_chunks(da.zeros(5, dtype="int8", chunks=2), np.zeros(5, "int8"), cpu)
    with nd.fallback("error"):
        assert_ndres_chunks(da.arange(1, 4, 0.25, chunks=5), np.arange(1, 4, 0.25), cpu)
    assert type(da.empty(3).compute()) is nd.NDArray


def test_creating_like_a_chunk_needs_no_fallback(cpu):
    like = nd.empty(0)
    with nd.fallback("error"):
        made = [np.array([0, 1], "i2", like=like), np.asarray([0, 1], "i2", like=like)]
        made.append(np.arange(0, 2, 1, "i2", like=like))
    assert [(type(x), x.dtype, x.tolist()) for x in made] == [(nd.NDArray, "i2", [0, 1])] * 3
    assert np.array(["2020"], "M8[Y]", like=like).dtype == "M8[Y]"


def test_the_two_back_ends_do_not_share_keys(cpu):
    def create():
        return da.arange(4), da.ones(4), da.random.RandomState(0).normal(size=4)

    with dask.config.set({"array.backend": "ndres"}):
        ours = create()
    kinds = [type(x) for x in dask.compute(*ours, *create())]
    assert kinds == [nd.NDArray] * 3 + [np.ndarray] * 3


def test_to_backend_goes_both_ways(device):
    x = da.from_array(X, 4).to_backend("ndres")
    assert_ndres_chunks(x, X, device)
    assert {type(chunk) for chunk in chunks_of(x.to_backend("numpy"))} == {np.ndarray}
    assert_ndres_chunks(x.to_backend("ndres", device="cpu"), X, nd.Device("cpu"))


def test_the_entry_point_names_the_back_end():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    value = project["project"]["entry-points"]["dask.array.backends"]["ndres"]
    backend = EntryPoint("ndres", value, "dask.array.backends").load()()
    assert type(backend.ones(3).compute()) is nd.NDArray


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("normal", (2, 3), stats.norm(2, 3)),
        ("gamma", (np.full(4000, 2.0), 3), stats.gamma(2, scale=3)),
        ("beta", (2, 5), stats.beta(2, 5)),
    ],
)
def test_random_chunks_are_independent_and_repeat(cpu, make, name, arguments, law):
    def draw():
        with dask.config.set({"array.backend": "ndres"}):
            return getattr(getattr(da.random, make)(1), name)(*arguments, size=4000, chunks=1000)

    values = np.asarray(draw().compute())
    assert stats.kstest(values, law.cdf).pvalue > 1e-3 and len(np.unique(values)) == 4000
    assert_ndres_chunks(draw(), values, cpu)


def test_choices_and_permutations_need_no_configuration_when_they_run(cpu):
    with dask.config.set({"array.backend": "ndres"}):
        rng = da.random.default_rng(0)
        chosen = [
            da.random.choice(5, 200, chunks=50),
            rng.choice(5, 200),
            da.random.randint(5, size=200),
        ]
        orders = [rng.permutation(50), rng.permutation(50)]
    for x in chosen:
        assert_ndres_chunks(x, np.asarray(x), cpu)
        assert set(x.compute().tolist()) == set(range(5))
    first, second = (order.compute().tolist() for order in orders)
    assert first != second and sorted(first) == sorted(second) == list(range(50))


def test_store_writes_to_either_kind_of_array(cpu):
    targets = [np.zeros((8, 8)), nd.zeros((8, 8))]
    x = da.from_array(nd.array(X), 4)
    da.store([x * 2, x * 2], targets)
    np.testing.assert_array_equal(targets[0], X * 2)
    np.testing.assert_array_equal(targets[1], X * 2)


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_a_fused_task_is_one_kernel_that_runs_in_the_task(cpu, scheduler):
    x = da.from_array(nd.array(RNG.normal(size=40_000)), 10_000).persist()
    before = kernels()
    y = da.sqrt(da.exp(x * 2 + 1) + x * x).persist(scheduler=scheduler)
    assert kernels() - before == 4
    nd.sync(*chunks_of(y))
    assert kernels() - before == 4


def test_work_inside_any_object_is_done_by_its_task(cpu):
    def labelled():
        return xr.DataArray(nd.arange(10_000.0) * 2)

    result = dask.delayed(labelled)().compute()
    before = kernels()
    nd.sync(result.data)
    assert kernels() == before


@pytest.mark.parametrize("hold", [lambda x: x, xr.DataArray])
def test_running_out_of_memory_fails_that_task_and_no_other(cpu, hold):
    nd.set_memory_limit(nd.stats()["live_bytes"] + 1_000_000)
    try:
        with pytest.raises(MemoryError) as raised:
            dask.delayed(lambda: hold(nd.arange(1_000_000)))().persist(num_workers=1)
        assert dask.delayed(nd.arange)(10_000).compute(num_workers=1)[-1] == 9999
        assert "memory limit" in str(raised.value)
    finally:
        nd.set_memory_limit(None)


@pytest.mark.parametrize("kind", [nd.NDManager, nd.Workspace])
def test_a_manager_closes_nothing_that_dask_holds(backend, kind):
    with kind(device="cpu") as manager:
        source = nd.array(X)
        lazy = da.tril(da.from_array(source, 4)) + da.ones((8, 8), chunks=4)
        held = lazy.map_blocks(lambda block: block * 2).persist()
    manager.close()
    assert source.closed
    assert_ndres_chunks(held - lazy, np.tril(X) + 1, nd.Device("cpu"))


def test_a_manager_closes_no_constant_that_dask_has_made():
    with nd.NDManager("cpu"):
        v = da.from_array(nd.array(X[0]), 4)
        bins, median = da.digitize(v, np.array([-1, 0, 1])), da.percentile(v.rechunk(8), 50)
    assert bins.compute().tolist() == np.digitize(X[0], [-1, 0, 1]).tolist()
    assert median.compute().item() == pytest.approx(np.median(X[0]))


def test_a_cap_does_not_stop_dask_and_a_task_can_have_managers(cpu):
    @nd.scoped
    def double(block):
        return block * 2

    with nd.NDManager() as manager:
        source = nd.array(X)
        manager.cap()
        found = da.from_array(source, 4).map_blocks(double, meta=source).sum().compute()
    assert found.item() == pytest.approx(2 * X.sum())


def test_dropped_chunks_are_freed_and_a_small_slice_does_not_keep_them(cpu):
    before = nd.stats()["live_bytes"]
    x = da.arange(200_000, chunks=100_000, like=nd.empty(0)).persist()
    assert nd.stats()["live_bytes"] - before >= x.nbytes
    corner = x[:10].persist()
    del x
    assert nd.stats()["live_bytes"] - before < 1000
    assert corner.compute().tolist() == list(range(10))


def test_a_size_counts_distinct_elements_and_runs_nothing(cpu):
    x, before = nd.arange(100_000.0) + 1, kernels()
    for array, expected in [(x, 800_000), (x[::2], 400_000), (nd.broadcast_to(x[:1], 10**9), 8)]:
        assert 0 <= sizeof(array) - expected < 1000
    assert kernels() == before
    assert x.base is None and x[:10].base is not None
    x.close()
    assert sys.getsizeof(x) < 1000


def test_other_resources_weigh_what_they_hold(cpu):
    x = nd.ones((100, 100))
    assert all(sizeof(each) > 80_000 for each in [x.buffer, x.to_sparse(), nd.NDList([x])])
    assert sizeof(nd.array(["a" * 5000])) > 5000


def test_a_token_follows_the_content(device):
    x = nd.array(X)
    first = tokenize(x, ensure_deterministic=True)
    assert tokenize(nd.array(X)) == tokenize(nd.array(np.asfortranarray(X))) == first
    others = [X, x.T, x.reshape(4, 16), x.view("int64"), nd.broadcast_to(x[0], (8, 8)), x[:0]]
    assert len({first, *map(tokenize, others)}) == 1 + len(others)
    x[7, 7] = 0
    assert tokenize(x) != first


def test_a_token_tells_devices_apart_and_sees_writes_through_numpy():
    host = X.copy()
    x = nd.asarray(host, device="cpu")
    first = tokenize(x)
    assert tokenize(x.to_device("opencl")) != first
    host[0, 0] += 1
    assert tokenize(x) != first


def test_a_dense_chunk_is_sent_from_its_own_memory(cpu):
    x = nd.arange(24_000.0).reshape(20, 30, 40)
    for view in [x, x.T, x.transpose(1, 2, 0), x[3], nd.broadcast_to(x[3], (1000, 30, 40))]:
        header, (frame,) = serialize(view)
        assert np.shares_memory(frame, np.asarray(x)) and len(frame) <= x.nbytes
        assert deserialize(header, [frame]).strides == view.strides


@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "float32", "complex64"])
def test_every_layout_survives_the_wire(cpu, dtype):
    x = nd.array(X * 4).astype(dtype)
    for view in [x, x[::-2, 1:], x[:0], x[2, 3], x[2, 3, ...], x[:, None].T]:
        found = deserialize(*serialize(view))
        assert found.readonly == view.readonly
        np.testing.assert_array_equal(np.asarray(found), np.asarray(view), strict=True)


@pytest.mark.parametrize(
    "arguments", [{"device": []}, {"memory_limit": 0}, {"memory_limit": "much"}, {"threads": 0}]
)
def test_the_plugin_refuses_bad_settings(arguments):
    with pytest.raises(ValueError):
        DevicePlugin(**arguments)


def test_the_plugin_may_name_devices_that_the_client_lacks():
    plugin = pickle.loads(pickle.dumps(DevicePlugin(["opencl:6", "opencl:7"], "2 GiB")))
    assert (plugin.devices, plugin.memory_limit) == (["opencl:6", "opencl:7"], 2 << 30)


def test_importing_ndres_first_imports_no_dask_and_tasks_use_no_pool():
    run_python(
        """
import glob, sys
import ndres as nd
assert not {"dask", "distributed"} & set(sys.modules)
import dask.array as da

def has_pool():
    return any(open(path).read() == "ndres\\n" for path in glob.glob("/proc/self/task/*/comm"))

x = da.sin(da.arange(2e6, chunks=10**6, like=nd.empty(0)) + nd.array(1.0)).sum()
threaded = x.compute(scheduler="threads")
assert type(threaded) is nd.NDArray and not has_pool()
assert x.compute(scheduler="sync") == threaded and has_pool()
""",
        NDRES_NUM_THREADS="2",
        NDRES_DEVICE="cpu",
    )


def test_forked_workers_can_use_cpu_although_the_parent_has_used_opencl():
    run_python(
        """
import warnings
import dask, dask.array as da
warnings.simplefilter("ignore", DeprecationWarning)
nd.array([1.0], device="opencl").tolist()
x = da.arange(10, like=nd.empty(0, device="cpu"))
with dask.config.set({"multiprocessing.context": "fork"}):
    assert x.sum().compute(scheduler="processes", num_workers=1) == 45
"""
    )


def test_the_benchmark_checks_its_pipelines(cpu, monkeypatch, capsys):
    monkeypatch.setattr(chunked, "SHAPE", (40, 20))
    monkeypatch.setattr(chunked, "CHUNKS", (20, 20))
    monkeypatch.setattr(chunked, "TOLERANCE", {"float64": 1e-10})
    assert chunked.run(Ndres(cpu), [], 0) == []
    assert "stencil" in capsys.readouterr().out
