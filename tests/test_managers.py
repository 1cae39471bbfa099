"""Managers: who owns a result, what closing releases, and what keep saves."""

import asyncio
import collections
import contextlib
import copy
import dataclasses
import functools
import gc
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

DEEP = 100_000


def make():
    return nd.array([1.0, 2.0, 3.0], device="cpu")


def live_bytes():
    return nd.stats()["live_bytes"]


def this_line():
    return sys._getframe(1).f_lineno


@pytest.fixture
def root():
    return make().detach().manager


class Model(nd.NDResource):
    def __init__(self, *arrays):
        self.arrays = list(arrays)

    def resource_arrays(self):
        return self.arrays


# Owners


def test_a_block_owns_its_results_and_closes_them(device):
    outer = nd.ones(3)
    with nd.NDManager() as m:
        results = [nd.zeros(2), outer + 1, outer[1:], nd.array([1]), nd.DataBuffer(2, "int8")]
        assert all(result.manager is m for result in results)
    assert m.closed
    assert all(result.closed for result in results)
    assert_array_equal(outer, [1, 1, 1])


def test_a_block_closes_after_an_exception():
    with pytest.raises(KeyError), nd.NDManager():
        x = make()
        raise KeyError
    assert x.closed


def test_outside_any_block_a_result_goes_to_its_first_operands_manager(root):
    first, second = nd.NDManager("cpu"), nd.NDManager("cpu")
    a, b = first.array([1.0]), second.array([2.0])
    assert (a + b).manager is first
    assert (b + a).manager is second
    assert (2 * b).manager is second
    assert b[:1].manager is second
    assert nd.array(b).manager is second
    assert make().manager is root


def test_a_managers_own_creation_functions_ignore_the_current_block():
    long_lived = nd.NDManager("cpu")
    with nd.NDManager("cpu"):
        source = make()
        results = [long_lived.array([1]), long_lived.zeros(1), long_lived.asarray(source)]
    assert all(x.manager is long_lived and not x.closed for x in results)
    assert source.closed


def test_an_operation_in_place_keeps_its_owner(device):
    x = nd.ones(3)
    owner = x.manager
    with nd.NDManager():
        x += nd.ones(3)
    assert x.manager is owner
    assert_array_equal(x, [2, 2, 2])


def test_a_manager_is_a_child_of_the_current_one_and_inherits_its_device(device):
    with nd.NDManager() as m:
        child, elsewhere = nd.NDManager(), nd.NDManager("cpu")
        assert child.parent is m and child.device == device
        assert nd.NDManager(parent=elsewhere).device == "cpu"
        grandchild = elsewhere.sub_manager(name="small")
        assert (grandchild.parent, grandchild.device, grandchild.name) == (
            elsewhere,
            "cpu",
            "small",
        )
        x = grandchild.ones(2)
    assert child.closed and grandchild.closed and x.closed


def test_use_makes_a_manager_current_without_closing_it():
    m = nd.NDManager("cpu")
    with m.use() as entered:
        x = make()
    assert entered is m and x.manager is m and not m.closed
    assert make().manager is not m


def test_the_root_never_closes(root):
    x = make()
    root.close()
    assert root.parent is None and not root.closed and not x.closed
    with pytest.raises(ValueError, match="root"):
        root.cap()


def test_what_a_forgotten_manager_owns_stays_usable():
    m = nd.NDManager("cpu")
    x = m.array([1, 2])
    reference = weakref.ref(m)
    del m
    assert_array_equal(x + 1, [2, 3])
    del x
    assert reference() is None


@pytest.mark.parametrize("arguments", [{"parent": 1}, {"name": 1}, {"device": 1}, {"size": 1}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(TypeError):
        nd.NDManager(**arguments)


# Closing


def test_closing_gives_the_bytes_back_although_the_arrays_are_still_named(device):
    before = live_bytes()
    with nd.NDManager():
        x = nd.array(np.ones(50_000, np.float32))
        pending = x * 2
        assert live_bytes() >= before + 200_000
    assert x.closed and pending.closed
    assert live_bytes() == before


def test_closing_runs_the_kept_work_that_needs_its_memory(device):
    before = live_bytes()
    with nd.NDManager() as m:
        total = m.keep(nd.array(np.ones(50_000, np.float32)).sum())
    assert live_bytes() == before + 4
    assert total == 50_000


def test_closing_one_array_runs_the_work_that_needs_it(device):
    before = live_bytes()
    with nd.array(np.ones(50_000, np.float32)) as x:
        total = x.sum()
    assert x.closed and live_bytes() == before + 4
    assert total == 50_000


def test_closing_drops_work_that_nobody_can_see(device):
    x = nd.array(np.ones(50_000, np.float32))
    nd.sync()
    kernels = nd.stats()["kernels"]
    with nd.NDManager():
        unused = nd.exp(x) * 3
    nd.sync()
    assert unused.closed and nd.stats()["kernels"] == kernels


def test_the_last_reference_frees_an_array_inside_a_block(device):
    with nd.NDManager() as m:
        before = live_bytes()
        x = nd.array(np.ones(1000))
        reference = weakref.ref(x)
        del x
        assert reference() is None and live_bytes() == before and m.arrays() == []


def test_a_kept_view_outlives_its_base(device):
    with nd.NDManager() as m:
        base = nd.array(np.arange(6))
        view = m.keep(base[::2])
    assert base.closed
    assert_array_equal(view, [0, 2, 4])


def test_members_close_newest_first_and_once():
    order = []

    class Logged(nd.NDResource):
        def close(self):
            order.append(self.name)
            super().close()

    with nd.NDManager("cpu") as m:
        members = [Logged(name="a"), Logged(name="b", manager=m.sub_manager()), Logged(name="c")]
    m.close()
    assert order == ["c", "b", "a"]
    assert all(member.closed for member in members)


def test_closing_completes_when_an_overridden_close_raises():
    class Faulty(nd.NDResource):
        def close(self):
            raise OSError("disk")

    with pytest.raises(OSError, match="disk"), nd.NDManager("cpu"):
        members = [make(), Faulty(), make()]
    assert all(member.closed for member in members)


def test_closing_completes_whatever_runs_in_the_middle():
    refuge, seen = nd.NDManager("cpu"), []

    class Meddler(np.ndarray):
        def __del__(self):
            m.close()
            older[0].close()
            older[1].attach(refuge)
            older.pop()
            seen.append(make().manager)

    with refuge.use(), nd.NDManager() as m:
        older = [make() for _ in range(4)]
        newest = nd.asarray(np.ones(3).view(Meddler))
    assert [x.closed for x in (*older, newest)] == [True, False, True, True]
    assert seen == [refuge]


def test_a_manager_may_close_while_one_of_its_members_is_being_freed():
    class Closer:
        def __del__(self):
            seen.append(m.dump())
            m.close()

    seen = []
    m = nd.NDManager("cpu")
    with m.use():
        x, model = make(), Model(Closer())
    del model
    assert x.closed and "Model" not in seen[0]


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_managers_nest_to_any_depth(ending):
    top = m = nd.NDManager("cpu")
    for _ in range(DEEP):
        m = m.sub_manager()
    x = m.array([1])
    assert top.live_bytes == 8 and len(top.dump().splitlines()) == DEEP + 2
    if ending == "close":
        top.close()
        assert x.closed
    reference = weakref.ref(top)
    del top, m, x
    assert reference() is None


def test_blocks_nest_to_any_depth():
    def enter_all():
        for _ in range(DEEP):
            last = nd.NDManager("cpu").__enter__()
        results.append(make().manager is last)

    results = []
    thread = threading.Thread(target=enter_all)
    thread.start()
    thread.join()
    assert results == [True]


# Errors


def test_the_error_names_the_array_the_manager_the_line_and_the_remedy(device):
    line = this_line() + 1
    with nd.NDManager(name="step"):
        x = nd.ones((2, 3), dtype="float32")
        x.name = "weights"
    with pytest.raises(nd.ClosedError) as caught:
        x + 1
    for part in ["'weights' (2, 3) float32", "NDManager 'step'", f"{__file__}:{line}", "keep("]:
        assert part in str(caught.value)
    assert isinstance(caught.value, ValueError)


def test_the_error_names_the_line_of_a_direct_close():
    x = make()
    x.close()
    line = this_line() - 1
    x.close()
    with pytest.raises(nd.ClosedError, match=rf"was closed at .*test_managers.py:{line}\."):
        x.to_numpy()


def test_the_error_names_the_ancestor_and_the_users_line():
    line = this_line() + 1
    with contextlib.ExitStack() as stack:
        outer = stack.enter_context(nd.NDManager("cpu", "outer"))
        x = outer.sub_manager(name="inner").array([1])
    with pytest.raises(nd.ClosedError, match=rf"'inner'.*'outer' at .*test_managers.py:{line}\."):
        x.sum()


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.array([1]),
        lambda m: m.sub_manager(),
        lambda m: nd.NDManager(parent=m),
        lambda m: m.__enter__(),
        lambda m: m.use(),
        lambda m: m.keep([]),
        lambda m: m.borrow(),
        lambda m: m.cap(),
        lambda m: nd.DataBuffer(1, "int8", manager=m),
    ],
)
def test_a_closed_manager_refuses_work(use):
    with nd.NDManager("cpu", "done") as m:
        pass
    with pytest.raises(nd.ClosedError, match="NDManager 'done' was closed"):
        use(m)


def test_a_closed_resource_still_has_a_repr_a_name_and_a_uid():
    with nd.NDManager("cpu") as m:
        resources = [m, make(), nd.DataBuffer(1, "int8"), nd.NDList([make()]), Model()]
        uids = [resource.uid for resource in resources]
    assert len(set(uids)) == len(uids)
    for resource, uid in zip(resources, uids, strict=True):
        resource.name = "old"
        assert "closed" in repr(resource)
        assert (resource.uid, resource.name) == (uid, "old")
        assert weakref.ref(resource)() is resource


def test_a_capped_manager_refuses_new_resources_but_not_sub_managers():
    m = nd.NDManager("cpu", "weights")
    x, stranger = m.array([1.0]), make()
    m.cap()
    for leak in [lambda: m.zeros(1), lambda: x + 1, lambda: stranger.attach(m)]:
        with pytest.raises(ValueError, match="'weights' is capped"):
            leak()
    with m.use(), pytest.raises(ValueError, match="capped"):
        Model()
    with m.sub_manager() as step:
        x += x * 2
        with pytest.raises(ValueError, match="capped"):
            step.keep(x + 1)
    assert m.capped and [a.uid for a in m.arrays()] == [x.uid]
    assert_array_equal(x, [3])


# keep


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


def in_object_array(x):
    array = np.empty(1, object)
    array[0] = x
    return array


def in_cycle(x):
    items = [x]
    items.append(items)
    return items


def deeply_nested(x):
    for _ in range(DEEP):
        x = [x]
    return x


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: (1, [{"key": x}]),
        lambda x: collections.deque([x]),
        lambda x: collections.namedtuple("Pair", "a b")(0, x),
        lambda x: types.SimpleNamespace(inner=types.SimpleNamespace(weights=x)),
        lambda x: lambda: x,
        lambda x: functools.partial(print, x),
        lambda x: nd.NDList([x]),
        Slotted,
        Model,
        in_object_array,
        in_cycle,
        deeply_nested,
    ],
)
def test_keep_looks_inside(wrap):
    with nd.NDManager("cpu") as outer:
        with nd.NDManager() as m:
            x, other = make(), make()
            wrapped = wrap(x)
            assert m.keep(wrapped) is wrapped
        assert x.manager is outer and not x.closed and other.closed
        assert not getattr(wrapped, "closed", False)


def test_keep_follows_neither_globals_nor_properties():
    class Lazy:
        @property
        def value(self):
            raise AssertionError

    with nd.NDManager("cpu") as m:
        namespace = {"x": make()}
        Lazy.shared = make()
        m.keep([Lazy(), eval("lambda: x", namespace)])
    assert namespace["x"].closed and Lazy.shared.closed


def test_keep_leaves_what_others_own():
    other = nd.NDManager("cpu")
    foreign, borrowed = other.array([1]), other.array([2])
    with nd.NDManager("cpu") as m:
        borrowed.temp_attach(m)
        m.keep([foreign, borrowed])
    assert foreign.manager is other and borrowed.manager is other


def test_keep_reaches_into_sub_managers_and_moves_a_kept_one_whole():
    with nd.NDManager("cpu") as outer:
        with nd.NDManager() as m:
            kept, dropped = m.sub_manager(), m.sub_manager()
            inside_kept, inside_dropped = kept.ones(1), dropped.ones(1)
            m.keep([inside_kept, inside_dropped, kept, m])
        assert m.closed and dropped.closed
        assert kept.parent is outer and inside_kept.manager is kept
        assert inside_dropped.manager is outer


def test_scoped_keeps_only_what_is_returned(device):
    made = []

    @nd.scoped
    def double(x, *, shift):
        made.append(x + shift)
        return {"result": made[-1] * 2, "input": x}

    with nd.NDManager() as m:
        answer = double(nd.ones(2), shift=1)
        line = this_line() - 1
        assert answer["result"].manager is m and double.__name__ == "double"
        assert_array_equal(answer["result"], [4, 4])
        with pytest.raises(nd.ClosedError, match=rf"double' at .*test_managers.py:{line}\."):
            made[0].sum()


def test_scoped_wraps_coroutines_and_refuses_generators():
    @nd.scoped
    async def work():
        await asyncio.sleep(0)
        made.append(make())
        return made[0] + 1

    made = []
    assert_array_equal(asyncio.run(work()), [2, 3, 4])
    assert made[0].closed
    with pytest.raises(TypeError, match="generator"):
        nd.scoped(lambda: (yield))


# Looking inside


def test_a_manager_lists_what_it_holds_and_counts_each_block_once(device):
    with nd.NDManager(name="top") as m:
        x = nd.zeros(500, dtype="float32")
        x.name = "x"
        view = x[:5]
        child = m.sub_manager("cpu", "child")
        buffer = nd.DataBuffer(24, "int8", manager=child)
        inner = child.zeros(2, dtype="int64")
        assert [a.uid for a in m.arrays()] == [x.uid, view.uid, inner.uid]
        assert (m.live_bytes, child.live_bytes) == (2040, buffer.nbytes + 16)
        assert m.dump().splitlines() == [
            f"NDManager 'top' on {m.device}: 2,040 bytes",
            "  NDArray 'x' (500,) float32: 2,000 bytes",
            "  NDArray (5,) float32",
            "  NDManager 'child' on cpu: 40 bytes",
            "    DataBuffer (24,) int8: 24 bytes",
            "    NDArray (2,) int64: 16 bytes",
        ]
    assert m.arrays() == [] and m.live_bytes == 0


# Resources with parts


def test_a_users_resource_moves_and_closes_with_its_arrays():
    target = nd.NDManager("cpu")
    with nd.NDManager("cpu"):
        model = Model(make(), Model(make()))
        model.arrays[1].arrays.append(model)
        assert model.attach(target) is model
    everything = [model, *model.arrays, model.arrays[1].arrays[0]]
    assert all(part.manager is target and not part.closed for part in everything)
    with model:
        pass
    assert all(part.closed for part in everything)


@pytest.mark.parametrize("group", [Model, lambda *arrays: nd.NDList(arrays)])
def test_a_manager_leaves_the_parts_that_it_does_not_own(group):
    weights = make()
    with nd.NDManager("cpu"):
        whole = group(weights)
    assert whole.closed and not weights.closed


def test_a_deep_copy_of_a_users_resource_is_a_new_resource():
    with nd.NDManager("cpu") as m:
        model = Model(make(), nd.NDList([make()]))
        twin = m.keep(copy.deepcopy(model))
    assert model.closed and not twin.closed
    assert_array_equal(twin.arrays[0] + twin.arrays[1][0], [2, 4, 6])
    with pytest.raises(TypeError, match="cannot pickle"):
        copy.copy(twin.manager)


def test_parts_must_be_resources():
    model = Model(np.ones(1))
    with pytest.raises(TypeError, match="resource_arrays.*ndarray"):
        model.detach()


def test_a_list_finds_arrays_by_position_name_and_identity():
    a, b, c = make(), make(), make()
    b.name = "bias"
    arrays = nd.NDList([a, b])
    assert arrays[0] is a and arrays[-1] is b and arrays["bias"] is b
    assert b in arrays and "bias" in arrays and c not in arrays
    arrays.append(c)
    assert arrays.index(c) == 2 and len(arrays[1:]) == 2
    arrays.remove(b)
    assert [x.uid for x in arrays] == [a.uid, c.uid]
    with pytest.raises(KeyError, match="bias"):
        arrays["bias"]
    with pytest.raises(TypeError, match="ndarray"):
        arrays.append(np.ones(1))
    arrays.close()
    assert a.closed and c.closed and not b.closed
    with pytest.raises(nd.ClosedError, match="NDList"):
        len(arrays)


def test_outside_any_block_a_list_goes_to_its_first_arrays_manager():
    m = nd.NDManager("cpu")
    assert nd.NDList([m.ones(1), make()]).manager is m


# Threads, tasks and generators


def test_each_thread_has_its_own_current_manager():
    barrier, right = threading.Barrier(4), []

    def work():
        with nd.NDManager("cpu") as m:
            barrier.wait()
            right.append(make().manager is m)
            barrier.wait()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 4


def test_each_task_has_its_own_current_manager():
    async def work():
        with nd.NDManager("cpu") as m:
            await asyncio.sleep(0)
            return make().manager is m

    async def main():
        return await asyncio.gather(work(), work(), work())

    assert asyncio.run(main()) == [True] * 3


def test_a_task_that_outlives_its_block_creates_in_the_nearest_open_ancestor():
    async def late():
        return make(), nd.NDManager().parent

    async def main():
        with nd.NDManager("cpu") as outer:
            with nd.NDManager(), nd.NDManager():
                task = asyncio.create_task(late())
            x, parent = await task
            assert x.manager is outer and parent is outer

    asyncio.run(main())


def test_tasks_that_start_one_another_do_not_hoard_closed_managers():
    async def step(left, done):
        with nd.NDManager("cpu") as m:
            managers.append(weakref.ref(m))
            if left:
                tasks[:] = [asyncio.create_task(step(left - 1, done))]
            else:
                done.set_result(sum(reference() is not None for reference in managers))

    async def main():
        done = asyncio.get_running_loop().create_future()
        await step(100, done)
        return await done

    managers, tasks = [], []
    assert asyncio.run(main()) < 5


def batches(device="cpu"):
    with nd.NDManager(device) as m:
        while True:
            yield m, nd.zeros(1)


def test_a_suspended_generator_takes_none_of_its_consumers_results(device):
    with nd.NDManager("cpu") as outer:
        generator = batches(device)
        m, produced = next(generator)
        consumed = nd.zeros(1)
        assert produced.manager is m and consumed.manager is outer
        assert consumed.device == device
        assert nd.NDManager().parent is outer
        generator.close()
        assert produced.closed and not consumed.closed
        assert nd.zeros(1).device == "cpu"


def test_a_generator_resumes_in_its_own_block(device):
    first, second = batches(device), batches(device)
    next(first), next(second)
    with nd.NDManager("cpu") as consumer:
        for generator in [first, second, first]:
            m, produced = next(generator)
            assert produced.manager is m and produced.device == device
            consumed = nd.zeros(1)
            assert consumed.manager is consumer and consumed.device == "cpu"


def test_an_abandoned_generator_closes_its_block():
    generator = batches()
    m, _ = next(generator)
    del generator
    assert m.closed


def test_a_generator_finished_by_another_thread_leaves_nothing_current(device):
    generator = batches("cpu")
    next(generator)
    thread = threading.Thread(target=generator.close)
    thread.start()
    thread.join()
    assert nd.zeros(1).device == device


def test_the_garbage_collector_may_finish_generators_at_any_moment():
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1, 1)
    try:
        for _ in range(300):
            cycle = [batches()]
            cycle.append(cycle)
            next(cycle[0])
            del cycle
            with nd.NDManager("cpu") as m:
                assert make().manager is m
    finally:
        gc.set_threshold(*thresholds)
        gc.collect()


def test_an_asynchronous_generator_owns_only_its_own_results():
    async def produce():
        with nd.NDManager("cpu") as m:
            await asyncio.sleep(0)
            yield m, make()

    async def main():
        return [(x.manager is m, make().manager is m) async for m, x in produce()]

    assert asyncio.run(main()) == [(True, False)]


def test_contextlib_wrappers_own_the_results_of_their_block():
    @contextlib.contextmanager
    def wrapper():
        with nd.NDManager("cpu") as m:
            yield m

    @contextlib.asynccontextmanager
    async def asynchronous_wrapper():
        with nd.NDManager("cpu") as m:
            yield m

    async def main():
        async with asynchronous_wrapper() as m:
            return make().manager is m

    with wrapper() as m:
        assert make().manager is m
    assert asyncio.run(main())


def test_an_exit_out_of_order_removes_only_its_own_block(root):
    managers = [nd.NDManager("cpu") for _ in range(3)]
    blocks = [m.use() for m in managers]
    for block in blocks:
        block.__enter__()
    owners = []
    for position in [1, 2, 0]:
        blocks[position].__exit__(None, None, None)
        owners.append(make().manager)
    assert owners == [managers[2], managers[0], root]
