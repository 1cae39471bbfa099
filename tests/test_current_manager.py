"""Which manager is current in threads, tasks and generators."""

import asyncio
import contextlib
import gc
import threading
import weakref

import pytest
from lifetime_support import make

import ndres as nd


@pytest.fixture
def root():
    return make().detach().manager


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
