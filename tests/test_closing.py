"""Closing: what it releases, and what using a closed resource says."""

import contextlib
import threading
import weakref

import numpy as np
import pytest
from lifetime_support import DEEP, Model, live_bytes, make, this_line
from numpy.testing import assert_array_equal

import ndres as nd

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
    with pytest.raises(nd.ClosedError, match=rf"was closed at .*test_closing.py:{line}\."):
        x.to_numpy()


def test_the_error_names_the_ancestor_and_the_users_line():
    line = this_line() + 1
    with contextlib.ExitStack() as stack:
        outer = stack.enter_context(nd.NDManager("cpu", "outer"))
        x = outer.sub_manager(name="inner").array([1])
    with pytest.raises(nd.ClosedError, match=rf"'inner'.*'outer' at .*test_closing.py:{line}\."):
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
