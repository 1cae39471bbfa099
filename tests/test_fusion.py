"""What fuses, what is compiled and what is allocated, by the counters of `nd.stats`."""

import numpy as np
import pytest
from oracle import Counter, run_python, sample

import ndres as nd
from ndres._cli.programs import PROGRAMS as REGISTERED

PROGRAMS = {name: program for name, (program, _) in REGISTERED.items()}
FUSED = ["polynomial", "gelu", "haversine", "softmax", "layer_norm", "adam_step"]


def operands_of(name, size=100_000):
    _, inputs = REGISTERED[name]
    hosts = inputs(np.random.default_rng(0), size, np.float32)
    return hosts, [nd.array(host) for host in hosts]


def run_and_check(name, hosts, arrays):
    results = PROGRAMS[name].outputs(nd, *arrays)
    nd.sync(*results)
    for result, expected in zip(results, PROGRAMS[name].outputs(np, *hosts), strict=True):
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result.to_numpy(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_give_numpys_results_without_a_fallback(device, name):
    hosts, arrays = operands_of(name)
    counter = Counter(device)
    run_and_check(name, hosts, arrays)
    assert counter["fallbacks"] == 0


@pytest.mark.parametrize("name", FUSED)
def test_fusible_programs_run_as_one_kernel(device, name):
    _, arrays = operands_of(name)
    counter = Counter(device)
    results = PROGRAMS[name].outputs(nd, *arrays)
    assert counter["kernels"] == 0
    for result in results:
        nd.sync(result)
    assert counter["kernels"] == 1


def test_without_fusion_each_operation_runs_at_once():
    source = """
        x = nd.array(np.ones(10_000), device="cpu")
        before = nd.stats("cpu")["kernels"]
        y = (x + 1) * 2 - x
        print(nd.stats("cpu")["kernels"] - before)
    """
    assert run_python(source, NDRES_FUSION="0") == "3\n"


@pytest.mark.parametrize("named", [False, True])
def test_nearest_centre_never_allocates_its_difference(device, allow_only, named):
    hosts, (points, centres) = operands_of("nearest_centre", 2_000_000)
    allow_only(len(points) * centres.nbytes // 4)
    if named:
        difference = points[:, None, :] - centres[None, :, :]
        nearest = nd.min(nd.sum(difference**2, axis=2), axis=1)
    else:
        nearest = PROGRAMS["nearest_centre"].run(nd, points, centres)
    expected = PROGRAMS["nearest_centre"].run(np, *hosts)
    np.testing.assert_allclose(nearest.to_numpy(), expected, rtol=1e-5)


def test_a_named_difference_keeps_its_value_when_an_input_changes(device):
    hosts, (points, centres) = operands_of("nearest_centre")
    difference = points[:, None, :] - centres[None, :, :]
    nd.sync(nd.min(nd.sum(difference**2, axis=2), axis=1))
    points[...] = 0
    np.testing.assert_array_equal(difference.to_numpy(), hosts[0][:, None] - hosts[1])


def test_ten_thousand_heat_steps_compile_few_kernels_in_flat_memory(device, allow_only):
    (host,), (grid,) = operands_of("heat_steps", 72 * 72)
    counter = Counter(device)
    allow_only(4 * grid.nbytes)
    for _ in range(2500):
        PROGRAMS["heat_steps"].run(nd, grid)
        PROGRAMS["heat_steps"].run(np, host)
    np.testing.assert_array_equal(grid.to_numpy(), host)
    assert counter["compiles"] <= 12
    assert counter["allocations"] <= 4


@pytest.mark.parametrize("name", FUSED)
def test_another_size_compiles_nothing(device, name):
    run_and_check(name, *operands_of(name))
    counter = Counter(device)
    for size in (100_003, 131_072, 345_678):
        run_and_check(name, *operands_of(name, size))
    assert counter["compiles"] == 0


def test_another_scalar_or_offset_compiles_nothing(device):
    host = sample(10_000)
    x = nd.array(host)

    def program(xp, x, start, a, b):
        return xp.where(x[start:] > 2, x[start:] * a + b, b)

    nd.sync(program(nd, x, 0, 3, 4))
    counter = Counter(device)
    for given in [(0, 1 / 3, 1 / 3), (1, 0, 1), (7, 1, -np.inf), (16, -1, np.nan)]:
        np.testing.assert_array_equal(program(nd, x, *given).to_numpy(), program(np, host, *given))
    assert counter["compiles"] == 0


def test_work_that_nobody_can_see_never_runs(device):
    x = nd.array(sample(10_000))
    counter = Counter(device)
    nd.exp(x).sum()
    y = nd.sin(x)
    y[::2] = 1
    del y
    nd.sync()
    assert counter["kernels"] == counter["allocations"] == 0


def test_a_read_leaves_unrelated_work_pending(device):
    x, y = nd.array(sample(10_000)), nd.array(sample(20_000))
    counter = Counter(device)
    wanted, other = x + 1, y + 1
    nd.sync(wanted)
    assert counter["kernels"] == 1
    nd.sync(other)
    assert counter["kernels"] == 2


def test_a_sum_of_many_uploads_holds_bounded_memory(device):
    host = np.ones(250_000, "float32")
    total = nd.zeros_like(host)
    counter = Counter(device)
    most = 0
    for k in range(600):
        total = total + nd.array(host * k)
        most = max(most, counter["live_bytes"])
    assert np.all(total.to_numpy() == sum(range(600)))
    assert most < 80 * host.nbytes
    assert counter["compiles"] <= 12


def test_an_endless_chain_runs_in_bounded_memory_and_compiles(device, allow_only):
    steps = 100_000 if device == "cpu" else 20_000
    x = nd.array(np.zeros(4100, "int32"))
    counter = Counter(device)
    allow_only(4 * x.nbytes)
    for _ in range(steps):
        x = x + 1
    assert np.all(x.to_numpy() == steps)
    assert counter["compiles"] <= 12


def test_fusion_changes_no_bit_on_cpu(cpu):
    hosts, arrays = operands_of("haversine", 20_011)
    whole = PROGRAMS["haversine"].run(nd, *arrays).to_numpy()
    for start, stop in [(0, 1), (3, 20), (1000, 5000), (20_000, 20_011)]:  # too small to be fused
        part = PROGRAMS["haversine"].run(nd, *[nd.array(host[start:stop]) for host in hosts])
        assert part.to_numpy().tobytes() == whole[start:stop].tobytes()


def test_sums_repeat_exactly_for_any_number_of_threads():
    source = """
        x = nd.array(np.random.default_rng(0).random((1500, 1500), "float32"), device="cpu")
        print(x.sum().item(), x.sum(0).tolist(), (x * x).std(1).tolist())
    """
    assert len({run_python(source, NDRES_NUM_THREADS=count) for count in "125"}) == 1


def test_closing_runs_only_the_work_that_holds_the_scopes_memory(device):
    outer = nd.array(sample(20_000))
    counter = Counter(device)
    unrelated = outer + 1
    with nd.NDManager() as inner:
        x = nd.array(sample(10_000))
        dropped = nd.exp(x)
        kept = inner.keep(x + 1)
    assert dropped.closed
    assert counter["kernels"] == 1
    assert kept.nbytes <= counter["live_bytes"] < kept.nbytes + x.nbytes
    np.testing.assert_array_equal(kept.to_numpy(), sample(10_000) + 1)
    np.testing.assert_array_equal(unrelated.to_numpy(), sample(20_000) + 1)


def test_merging_the_axes_of_a_pending_value_does_not_store_it(device):
    h, row = np.arange(120_000).reshape(40, 50, 60) % 7, np.arange(60)
    x, v = nd.array(h), nd.array(row)
    nd.sync()
    nd.trim()
    live = nd.stats()["live_bytes"]
    place, sums = ((x * v).ravel() + 1).argmax(), (x * v).reshape(40, -1).sum(axis=1)
    assert int(place) == (h * row).argmax()
    assert sums.tolist() == (h * row).sum(axis=(1, 2)).tolist()
    assert nd.stats()["peak_bytes"] - live < h.nbytes / 10


def test_batches_are_let_go_although_an_intermediate_is_huge():
    with nd.NDManager("cpu"):
        batch, centres = np.ones((2**20, 2), "float32"), nd.zeros((64, 2), "float32")
        total = nd.zeros(())
        nd.trim()
        live = nd.stats()["live_bytes"]
        for _ in range(20):
            total = total + ((nd.array(batch)[:, None] - centres) ** 2).sum()
        assert float(total) == 20 * 2**27
        assert nd.stats()["peak_bytes"] - live < 11 * batch.nbytes


def test_results_that_nobody_reads_do_not_stay_on_the_tape_for_ever():
    with nd.NDManager("cpu"):
        x, y = nd.array(np.ones(5000)), nd.array(np.ones(5000))
        log = [x[: 4500 + i].sum() for i in range(400)]
        assert all(float((y * 2).sum()) == 10_000 for _ in range(2000))
        before = nd.stats()["kernels"]
        assert [float(total) for total in log] == list(range(4500, 4900))
        assert nd.stats()["kernels"] - before <= 32


def test_closing_stores_no_intermediate_that_kept_results_share(device):
    outer = nd.array(np.ones(10**5))
    nd.sync()
    live = nd.stats()["live_bytes"]
    with nd.NDManager() as m:
        own, shared = nd.array(np.ones(10**5)), nd.sqrt(outer)
        total, largest = m.keep(((own * shared).sum(), shared.max()))
    assert nd.stats()["live_bytes"] - live == 16
    assert (float(total), float(largest)) == (10**5, 1)
