"""Workspaces: a loop's memory is learned and kept, and an array lives for so many cycles."""

import gc
import random
import threading
import weakref

import numpy as np
import pytest
from lifetime_support import live_bytes, this_line
from numpy.testing import assert_allclose, assert_array_equal

import ndres as nd

N = 50_000


def block(value=1.0, length=N):
    return nd.array(np.full(length, value, np.float32))


def allocations():
    return sum(nd.stats(device)["allocations"] for device in {"cpu", nd.NDManager().device})


def allocations_by_cycle(workspace, body, cycles=7):
    """With the pools emptied between cycles, as other code might."""
    counts = []
    for _ in range(cycles):
        nd.trim()
        nd.trim("cpu")
        before = allocations()
        with workspace:
            body()
        counts.append(allocations() - before)
    return counts


# Learning


def test_a_training_loop_allocates_nothing_once_it_is_learned(device):
    host = np.linspace(-1, 1, 128 * 96, dtype=np.float32).reshape(128, 96)
    expected = np.full((96, 96), 0.01, np.float32)
    weights = nd.array(expected)

    def step(xp, w):
        x = xp.array(host)
        w -= 0.001 * (x.T @ xp.tanh(x @ w))  # nothing is read, so all of it could stay pending

    counts = allocations_by_cycle(nd.Workspace(), lambda: step(nd, weights))
    for _ in counts:
        step(np, expected)
    assert counts[0] > 0 and not any(counts[1:])
    assert_allclose(weights, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("read", [False, True], ids=["pending", "computed"])
def test_a_loop_that_keeps_its_state_allocates_nothing_after_its_second_cycle(device, read):
    workspace, state = nd.Workspace(), [block(0), block(1)]

    def step():
        state[:] = [x + 1 for x in state]
        if read:
            nd.sync()
        workspace.keep(state)

    assert not any(allocations_by_cycle(workspace, step)[2:])
    assert_array_equal(state[1], np.full(N, 8))


def test_temporaries_without_a_handle_and_scratch_space_are_learned(device):
    x = block(length=400_000)
    index = nd.arange(0, N, 7)

    def step():
        x[1:] = x[:-1]  # through a temporary
        x[index] = 2
        x[:N] = np.ones(N, np.float64)  # cast on the host on its way to a device
        with nd.NDManager(), device.temp_space(N, "int32"):
            assert len(x[x > 5]) == 0 and x.sum() > 0

    assert not any(allocations_by_cycle(nd.Workspace(), step)[2:])


STEPS = [
    lambda x, y: x + y,
    lambda x, y: (x * 0.01) @ y.T,
    lambda x, y: x - y.mean(axis=0),
    lambda x, y: nd.softmax(x, axis=1),
    lambda x, y: nd.cumsum(x, axis=0) * 0.01,
    lambda x, y: nd.concatenate([x[1:], y[:1]]),
    lambda x, y: x.astype("float64").astype("float32"),
    lambda x, y: x * float(y.max() > 0),
    lambda x, y: x.__iadd__(y.T),
]


def random_loop(workspace, seed):
    """A body that is the same in each cycle, and that keeps or overwrites some of its state."""
    state = [nd.array(np.eye(80, dtype=np.float32)) for _ in range(3)]

    def body():
        choices, values = random.Random(seed), [x.copy() for x in state]
        for _ in range(choices.randrange(1, 12)):
            values.append(choices.choice(STEPS)(*choices.choices(values, k=2)))
            if choices.random() < 0.3:
                values.pop(choices.randrange(len(values)))
        for i in range(len(state)):
            if choices.random() < 0.5:
                state[i] = workspace.keep(choices.choice(values).copy())
            else:
                state[i][...] = choices.choice(values)

    return body


@pytest.mark.parametrize("cycles", [1, 2])
def test_random_loops_are_learned(cpu, cycles):
    for seed in range(150):
        workspace = nd.Workspace(cycles=cycles)
        counts = allocations_by_cycle(workspace, random_loop(workspace, seed))
        assert not any(counts[cycles + 1 :]), seed
        workspace.close()


def test_other_code_cannot_take_a_workspaces_memory(device, allow_only):
    workspace = nd.Workspace()
    with workspace:
        block()
    allow_only(100_000)
    with pytest.raises(MemoryError, match="Workspace"):
        nd.empty(N, "float32")
    with workspace:
        assert_array_equal(block(3), np.full(N, 3))


def test_a_loop_with_gradients_is_learned(cpu):
    x, weights = nd.array(np.ones((200, 100))), nd.array(np.full((100, 100), 0.01))
    weights.requires_grad = True

    def step():
        with nd.GradientCollector() as collector:
            collector.backward(nd.tanh(x @ weights).sum())
        weights[...] -= 1e-6 * weights.grad

    assert not any(allocations_by_cycle(nd.Workspace(), step)[2:])
    assert weights.max() < 0.01


def test_a_ring_is_learned_when_it_has_gone_round(device):
    held = []
    counts = allocations_by_cycle(nd.Workspace(cycles=3), lambda: held.append(block() + 1))
    assert not any(counts[3:])


def test_a_size_that_comes_up_seldom_stays_learned(cpu):
    lengths = iter([N, 100, N, N, N, N, 100])
    counts = allocations_by_cycle(nd.Workspace(), lambda: block(length=next(lengths)))
    assert not any(counts[2:])


def test_sizes_that_drift_are_not_hoarded(cpu):
    workspace = nd.Workspace()
    for megabytes in range(1, 60):
        with workspace:
            nd.empty(megabytes << 20, "uint8")
    assert workspace.reserved_bytes < 6 * (60 << 20)


def test_many_kept_results_do_not_all_come_back(cpu):
    workspace, results = nd.Workspace(), []
    for _ in range(20):
        with workspace:
            results.append(workspace.keep(block()))
    results.clear()
    assert workspace.reserved_bytes < 2 * 4 * N


def test_the_end_of_a_cycle_leaves_other_pending_work_alone(cpu):
    unrelated = nd.ones(10**12, "int8") + 1
    with nd.Workspace() as workspace:
        kept = workspace.keep(block() + 1)
    assert kept[0] == 2 and not unrelated.closed


# Lifetimes


@pytest.mark.parametrize("cycles", [1, 2, 3])
def test_an_array_lives_for_its_cycles_and_then_raises(device, cycles):
    workspace, made = nd.Workspace(cycles=cycles), []
    for generation in range(1, 7):
        with workspace:
            made.append(block(generation))
            assert workspace.generation == generation and made[-1].manager is workspace
            for born, x in enumerate(made, 1):
                if born > generation - cycles:
                    assert_array_equal(x, np.full(N, born))
                else:
                    with pytest.raises(nd.ClosedError, match=f"generation {born} "):
                        x + 1
        assert len(workspace.arrays()) == min(cycles - 1, generation)


def test_the_error_names_the_workspace_the_line_and_the_remedy(cpu):
    line = this_line() + 1
    with nd.Workspace(name="step"):
        x = nd.ones(2)
    with pytest.raises(nd.ClosedError, match=rf"Workspace 'step'.*:{line}\..*keep.*`cycles`"):
        x.sum()


@pytest.mark.parametrize("way_out", ["keep", "detach", "attach", "view", "export"])
def test_a_block_that_is_still_held_is_neither_copied_nor_reused(device, way_out):
    workspace, outer = nd.Workspace(max_size=4 * N), nd.NDManager()
    with workspace:
        x = block(7)
        before = allocations()
        held = {
            "keep": lambda: workspace.keep(x),
            "detach": x.detach,
            "attach": lambda: x.attach(outer),
            "view": lambda: workspace.keep(x[:]),
            "export": lambda: np.asarray(x),
        }[way_out]()
        assert way_out == "export" or allocations() == before
    for _ in range(3):
        with workspace:
            block(-1)
    assert_array_equal(held, np.full(N, 7))


def test_a_buffer_knows_its_workspace_and_generation(device):
    workspace, long_lived = nd.Workspace(cycles=2), nd.NDManager()
    with workspace:
        first = nd.DataBuffer(4, "int8")
    with workspace:
        x, stranger = nd.zeros(4), long_lived.zeros(4)
        assert (first.in_workspace, first.generation) == (True, 1)
        assert (x.buffer.in_workspace, x.buffer.generation) == (True, 2)
        assert (stranger.buffer.in_workspace, stranger.buffer.generation) == (False, 0)
        assert not nd.asarray(np.ones(3), device="cpu").buffer.in_workspace
        assert not workspace.keep(x).buffer.in_workspace


def test_a_buffer_takes_its_memory_from_its_own_manager(cpu):
    workspace, long_lived = nd.Workspace(max_size=100), nd.NDManager()
    assert nd.DataBuffer(4, "int8", manager=workspace).in_workspace
    with workspace:
        assert not nd.DataBuffer(1000, "int8", manager=long_lived).in_workspace
        assert not nd.DataBuffer.from_data(range(1000), manager=long_lived).in_workspace


def test_what_is_made_between_cycles_belongs_to_the_next(cpu):
    workspace = nd.Workspace()
    x = workspace.ones(3)
    assert (workspace.generation, x.buffer.generation) == (0, 1)
    with workspace:
        assert not x.closed
    assert x.closed


def test_a_loan_neither_extends_a_life_nor_outlasts_a_cycle(cpu):
    workspace, guest = nd.Workspace(cycles=2), nd.ones(1)
    with workspace:
        x = nd.ones(1)
        guest.temp_attach(workspace)
    with workspace:
        x.temp_attach(workspace)
    assert x.closed and not guest.closed and guest.manager is not workspace


def test_sub_managers_and_nested_workspaces_end_with_the_cycle(cpu):
    outer, inner = nd.Workspace(name="outer"), None
    with outer:
        child, inner = nd.NDManager(), nd.Workspace(name="inner")
        with inner:
            x = inner.keep(nd.ones(2))
        assert child.parent is outer and x.manager is outer
        assert [line.split()[0] for line in outer.dump().splitlines()] == [
            "Workspace", "NDManager", "Workspace", "NDArray",
        ]  # fmt: skip
    assert child.closed and inner.closed and x.closed and not outer.closed


@pytest.mark.parametrize("ending", ["close", "parent", "inside", "forget"])
def test_the_memory_goes_back_when_the_workspace_ends(device, ending):
    before = live_bytes()
    parent = nd.NDManager()
    workspace = nd.Workspace(parent=parent)
    with workspace:
        kept = workspace.keep(block() + 1).detach()
        if ending == "inside":
            workspace.close()
    assert (workspace.reserved_bytes >= 4 * N) == (ending != "inside")
    reference = weakref.ref(workspace)
    if ending != "forget":
        (parent if ending == "parent" else workspace).close()
        with pytest.raises(nd.ClosedError), workspace:
            pass
    gc.disable()
    del workspace
    gc.enable()
    assert reference() is None and live_bytes() == before + 4 * N
    assert_array_equal(kept, np.full(N, 2))
    del kept
    assert live_bytes() == before


def test_an_exception_ends_the_cycle(cpu):
    workspace = nd.Workspace()
    with pytest.raises(KeyError), workspace:
        x, kept = block(), workspace.keep(block() + 1)
        raise KeyError
    assert x.closed and kept[0] == 2
    with workspace:
        assert workspace.generation == 2


def test_a_workspace_is_in_one_cycle_at_a_time_which_threads_can_join(cpu):
    workspace, made = nd.Workspace(), []

    def join():
        with workspace.use():
            made.append(block() + 1)

    with workspace:
        with pytest.raises(ValueError, match="in a cycle already"), workspace:
            pass
        thread = threading.Thread(target=join)
        thread.start()
        thread.join()
        assert made[0][0] == 2
    assert made[0].closed and workspace.generation == 1


# max_size


def test_past_max_size_it_raises_and_goes_on_working(device):
    workspace = nd.Workspace(max_size=2 * 4 * N)
    for _ in range(2):
        with workspace:
            held = [block(1), block(2)]
            with pytest.raises(MemoryError, match=f"200000 bytes .* max_size is {2 * 4 * N}"):
                block(3)
            held.pop()
            assert_array_equal(block(3), np.full(N, 3))


def test_pending_work_that_does_not_fit_raises_at_the_end_and_is_not_lost(cpu):
    total, ones = nd.zeros((100, 100)), nd.array(np.ones((100, 100)))
    with pytest.raises(MemoryError, match="max_size"), nd.Workspace(max_size=1000):
        total += ones @ ones
    assert_array_equal(total, np.full((100, 100), 100))


def test_idle_blocks_make_way_under_max_size_and_under_the_devices_limit(device, allow_only):
    limited, unlimited = nd.Workspace(max_size=4 * N), nd.Workspace()
    for length in (N, N // 2, 3 * N // 4):
        with limited:
            block(length=length)
        assert limited.reserved_bytes <= 4 * N * 17 / 16
    with unlimited:
        block()
    allow_only(100_000)
    with unlimited:
        assert block(length=N + 10_000).size == N + 10_000


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"max_size": -1}, ValueError),
        ({"max_size": 1.5}, TypeError),
        ({"cycles": 0}, ValueError),
        ({"cycles": "2"}, TypeError),
        ({"parent": 1}, TypeError),
    ],
)
def test_bad_arguments_are_refused(arguments, error):
    with pytest.raises(error):
        nd.Workspace(**arguments)


def test_a_workspace_is_a_manager_with_its_settings(device):
    workspace = nd.Workspace.__new__(nd.Workspace, 100, 2**63 - 1, name="w")
    with workspace:
        x = nd.ones(1)
    assert isinstance(workspace, nd.NDManager) and workspace.device == device and not x.closed
    assert (workspace.max_size, workspace.cycles, workspace.name) == (100, 2**63 - 1, "w")
    assert nd.Workspace().max_size is None


# Scratch space


@pytest.mark.parametrize("host", [False, True])
def test_scratch_space_is_typed_counted_reused_and_never_aliased(device, host):
    home = nd.Device("cpu") if host else device
    before = nd.stats(home)["live_bytes"]
    for repeat in range(2):
        misses = nd.stats(home)["allocations"]
        with (
            device.temp_space((100, 500), "float32", host=host) as a,
            device.temp_space(N, "float32", host=host) as b,
        ):
            assert (a.shape, a.dtype, a.device) == ((100, 500), np.float32, home)
            assert nd.stats(home)["live_bytes"] == before + 8 * N
            assert repeat == 0 or nd.stats(home)["allocations"] == misses
            a.fill(1)
            b.fill(2)
            assert_array_equal(a, np.ones((100, 500)))
        assert a.closed and b.closed and nd.stats(home)["live_bytes"] == before


def test_a_result_outlives_the_scratch_space_that_it_came_from(device):
    with device.temp_space(N, "float32") as scratch:
        scratch[...] = np.ones(N, np.float32)
        result = scratch + 1
    with device.temp_space(N, "float32") as scratch:
        scratch[...] = np.zeros(N, np.float32)
    assert_array_equal(result, np.full(N, 2))


def test_scratch_space_works_under_a_cap_and_obeys_the_limit(device, allow_only):
    manager = nd.NDManager()
    manager.cap()
    allow_only(1000)
    with manager.use(), device.temp_space((0, 3), "int8") as empty:
        assert empty.shape == (0, 3)
        with pytest.raises(MemoryError, match="8000 bytes"):
            device.temp_space(1000, "int64")
        with pytest.raises(ValueError, match="negative"):
            device.temp_space(-1, "int8")
