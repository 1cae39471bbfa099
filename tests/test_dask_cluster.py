"""A `distributed` cluster of two worker processes on loopback, and data that they cannot hold."""

import gc
import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker, wait

import ndres as nd
from ndres.dask import DevicePlugin

LIMIT = 8 << 20
SHAPE, CHUNKS = (4096, 2048), (128, 2048)  # four times the limits of both workers together
PATIENCE = 300

# Python and its libraries are larger than the limit, so Dask is to go by the chunks' sizes alone.
# A loaded machine is not to be taken for a dead worker.
SETTINGS = {
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.comm.timeouts.connect": "60s",
    "distributed.admin.tick.limit": "1h",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("cluster"))
    with (
        dask.config.set({**SETTINGS, "temporary-directory": folder}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        # A worker goes on calling a dead peer for this long before it looks elsewhere.
        client.run(lambda: dask.config.set({"distributed.comm.timeouts.connect": "8s"}) and None)
        yield client


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def held_bytes(client, device="cpu"):
    counters = client.run(nd.stats, device).values()
    return sum(each["live_bytes"] + each["cached_bytes"] for each in counters)


def chunk_kinds(x):
    def kind(block):
        return np.full((1,) * block.ndim, f"{type(block).__name__} {block.device}", object)

    kinds = x.map_blocks(kind, chunks=(1,) * x.ndim, meta=np.empty((0,) * x.ndim, object))
    return set(kinds.compute().flat)


def test_without_a_plugin_tasks_do_their_work_on_one_thread_and_memory_goes(client):
    with dask.config.set({"array.backend": "ndres"}):
        x = da.random.default_rng(0).normal(size=(1024, 512), chunks=256)
    x = (da.tanh(x) * 2).persist()
    wait(x, PATIENCE)
    # Chunks that were still pending would have no memory.
    assert held_bytes(client) >= x.nbytes
    assert x.nbytes <= client.nbytes()["mul"] < x.nbytes + 4096

    def thread_names():
        tasks = os.listdir("/proc/self/task")
        return {open(f"/proc/self/task/{each}/comm").read().strip() for each in tasks}  # noqa: SIM115

    assert not any("ndres" in names for names in client.run(thread_names).values())
    del x
    eventually(lambda: held_bytes(client) == 0)


def test_running_out_of_memory_fails_the_task_that_did(client):
    client.register_plugin(DevicePlugin("cpu", memory_limit=LIMIT))
    greedy = client.submit(lambda: nd.arange(LIMIT) * 2)
    with pytest.raises(MemoryError, match="memory limit"):
        greedy.result(PATIENCE)
    assert greedy.status == "error"
    assert client.submit(lambda: nd.arange(5) * 2).result(PATIENCE).tolist() == [0, 2, 4, 6, 8]


def test_a_task_that_needs_the_room_of_other_chunks_gets_it(client):
    client.register_plugin(DevicePlugin("cpu", memory_limit=LIMIT))
    here = {"workers": [next(iter(client.nthreads()))], "pure": False}
    idle = client.submit(nd.arange, LIMIT // 8 * 0.4, **here)
    wait(idle, PATIENCE)
    large = client.submit(lambda: nd.cumsum(nd.ones(LIMIT // 8 // 8 * 3))[-1], **here)
    assert large.result(PATIENCE) == LIMIT // 8 // 8 * 3
    assert idle.result(PATIENCE)[7] == 7


def test_a_full_device_still_takes_chunks(client):
    client.register_plugin(DevicePlugin("cpu", memory_limit=1 << 20))
    sent = client.scatter(nd.arange(200_000, device="cpu"))
    assert client.submit(nd.max, sent).result(PATIENCE) == 199_999


def test_four_times_the_memory_with_a_worker_killed(client):
    def values(xp, rows, columns):
        i, j = xp.arange(*rows)[:, None], xp.arange(*columns)
        return xp.sin(i * 0.37 + j * 1.3) + (i * j % 7) / 7

    def make(block_info=None):
        return values(nd, *block_info[None]["array-location"])

    def smooth(block):
        return (block[:-2] + block[1:-1] + block[2:]) / 3

    def results(x, smoothed, columns):
        weights = np.linspace(-1, 1, SHAPE[1] * 8).reshape(-1, 8)
        reductions = [x.sum(), x.std(axis=0), x.argmin(axis=1)]
        return [*reductions, x @ weights, (smoothed**2).sum(axis=0), columns.mean(axis=1)]

    client.register_plugin(DevicePlugin("cpu", memory_limit=LIMIT))
    chunks = da.core.normalize_chunks(CHUNKS, SHAPE)
    x = da.map_blocks(make, chunks=chunks, meta=nd.empty((0, 0))).persist()
    assert x.nbytes >= 4 * 2 * LIMIT
    wait(x, PATIENCE)
    spilled = client.run(lambda dask_worker: dask_worker.data.spilled_total.memory)
    assert sum(spilled.values()) >= x.nbytes - LIMIT
    assert held_bytes(client) <= 2 * LIMIT

    smoothed = x.map_overlap(smooth, depth={0: 1}, boundary="periodic", trim=False, chunks=chunks)
    columns = x.rechunk((256, 1024), method="tasks")
    futures = client.compute(results(x, smoothed, columns))
    wait(futures, PATIENCE, return_when="FIRST_COMPLETED")
    victim = max(spilled, key=spilled.get)
    pids = client.run(os.getpid)
    assert not all(future.done() for future in futures)
    os.kill(pids[victim], signal.SIGKILL)

    host = values(np, (0, SHAPE[0]), (0, SHAPE[1]))
    wanted = results(host, smooth(np.pad(host, [(1, 1), (0, 0)], "wrap")), host)
    for future, expected in zip(futures, wanted, strict=True):
        found = future.result(PATIENCE)
        assert type(found) is nd.NDArray
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    assert chunk_kinds(columns[:256]) == {"NDArray cpu"}

    # The nanny has started another worker, and that one has been given the limit too.
    client.wait_for_workers(2, PATIENCE)
    assert pids[victim] not in client.run(os.getpid).values()
    limits = client.run(lambda dask_worker: dask_worker.plugins["ndres"].memory_limit)
    assert list(limits.values()) == [LIMIT, LIMIT]
    del x, smoothed, columns, futures, future
    # The tracebacks of broken transfers hold chunks in cycles.
    eventually(lambda: client.run(gc.collect) and held_bytes(client) == 0)


def test_a_peer_to_peer_rechunk_keeps_ndarrays(client):
    host = np.arange(64.0 * 64).reshape(64, 64)
    x = da.from_array(nd.array(host, device="cpu"), (16, 64)).rechunk((64, 16), method="p2p")
    assert chunk_kinds(x) == {"NDArray cpu"}
    np.testing.assert_array_equal(x.compute(), host)


def test_each_worker_has_its_own_device_and_chunks_cross_between_them(client):
    client.register_plugin(DevicePlugin(["cpu", "opencl"]))
    names = client.run(lambda dask_worker: dask_worker.name)
    first, second = sorted(names, key=names.get)

    def double(x):
        return x * 2, [get_worker().name, x.device.name, nd.empty(0).device.name]

    x = nd.arange(5000.0, device="cpu")
    for worker, expected in [(second, [1, "opencl:0", "opencl:0"]), (first, [0, "cpu", "cpu"])]:
        x, where = client.submit(double, x, workers=[worker]).result(PATIENCE)
        assert where == expected

    with dask.config.set({"array.backend": "ndres"}):
        y = da.arange(20_000.0, chunks=5000) * 2
    assert y.sum().compute() == 19_999 * 20_000
    np.testing.assert_array_equal(x, np.arange(5000.0) * 4)


def test_a_device_that_a_worker_lacks_is_an_error_at_registration(client):
    with pytest.raises(nd.DeviceError, match="opencl:99"):
        client.register_plugin(DevicePlugin("opencl:99"))
    client.register_plugin(DevicePlugin())
    assert client.submit(nd.ones, 3).result(PATIENCE).tolist() == [1, 1, 1]
