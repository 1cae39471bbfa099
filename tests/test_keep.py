"""What keep and scoped save from a manager that closes."""

import asyncio
import collections
import dataclasses
import functools
import types

import numpy as np
import pytest
from lifetime_support import DEEP, Model, make, this_line
from numpy.testing import assert_array_equal

import ndres as nd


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
        with pytest.raises(nd.ClosedError, match=rf"double' at .*test_keep.py:{line}\."):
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
