"""Managers: who owns a result, what a cap refuses, and what a manager says it holds."""

import weakref

import numpy as np
import pytest
from lifetime_support import Model, make
from numpy.testing import assert_array_equal

import ndres as nd


@pytest.fixture
def root():
    return make().detach().manager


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


# Caps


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


WITHOUT_RESULT = [
    "x.sort()", "x.partition(1)", "nd.allclose(x, y)", "np.allclose(x, y)", "nd.array_equal(x, y)",
    "nd.content_equals(x, y)", "nd.cumsum(x, out=y)", "nd.take(x, [2, 1, 0], out=y)",
    "np.add.at(x, [0, 0], 1)", "nd.put(x, [0], 1)", "np.putmask(x, [True, False, True], 1)",
    "np.array_equiv(x, y)", "repr(x)", "1 in x",
]  # fmt: skip


@pytest.mark.parametrize("call", WITHOUT_RESULT)
def test_a_cap_allows_calls_that_leave_no_array(call):
    m = nd.NDManager("cpu")
    x, y = m.array([3.0, 1.0, 2.0]), m.zeros(3)
    m.cap()
    eval(call, {"nd": nd, "np": np}, locals())
    with m.use():
        eval(call, {"nd": nd, "np": np}, locals())
    assert [a.uid for a in m.arrays()] == [x.uid, y.uid]


@pytest.mark.parametrize(
    "call", ["nd.sort(x)", "nd.cumsum(x)", "nd.isclose(x, x)", "np.gradient(x)", "nd.NDList([x])"]
)
def test_a_cap_refuses_the_results_of_composed_functions(call):
    m = nd.NDManager("cpu")
    x = m.array([3.0, 1.0, 2.0])
    m.cap()
    with pytest.raises(ValueError, match="capped"):
        eval(call, {"nd": nd, "np": np}, locals())
    assert [a.uid for a in m.arrays()] == [x.uid]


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
