"""attach, temp_attach and detach. O owns x; A, B and C are other managers."""

import random
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd


def managers(count):
    return [nd.NDManager("cpu") for _ in range(count)]


@pytest.fixture(params=["array", "buffer", "list", "manager"])
def owned(request):
    """A manager, and a resource of each kind that it owns."""
    owner = nd.NDManager("cpu", "O")
    with owner.use():
        makers = {
            "array": lambda: nd.ones(2),
            "buffer": lambda: nd.DataBuffer(2, "int8"),
            "list": lambda: nd.NDList([nd.ones(2)]),
            "manager": nd.NDManager,
        }
        return owner, makers[request.param]()


@pytest.mark.parametrize("capped", [False, True])
def test_a_loan_returns_when_the_borrower_closes(owned, capped):
    o, x = owned
    (a,) = managers(1)
    if capped:
        o.cap()
        a.cap()
    x.temp_attach(a)
    assert x.manager is a
    a.close()
    assert x.manager is o and not x.closed


def test_a_loan_outlives_its_owner_until_the_borrower_closes(owned):
    o, x = owned
    (a,) = managers(1)
    x.temp_attach(a)
    o.close()
    assert all(array.sum() == 2 for array in x.resource_arrays())
    a.close()
    with pytest.raises(nd.ClosedError, match="closed by NDManager 'O'"):
        x.detach()


def test_a_loan_to_a_child_closes_with_the_owner(owned):
    o, x = owned
    x.temp_attach(o.sub_manager())
    o.close()
    assert x.closed


def test_a_loan_passed_on_returns_step_by_step(owned):
    o, x = owned
    a, b = managers(2)
    x.temp_attach(a)
    x.temp_attach(b)
    b.close()
    assert x.manager is a
    a.close()
    assert x.manager is o and not x.closed


def test_a_loan_returns_to_the_nearest_open_lender(owned):
    o, x = owned
    a, b = managers(2)
    x.temp_attach(a)
    x.temp_attach(b)
    a.close()
    assert x.manager is b
    b.close()
    assert x.manager is o and not x.closed


def test_an_extra_loan_does_nothing(owned):
    o, x = owned
    (a,) = managers(1)
    with x.temp_attach(o):
        assert x.manager is o
    x.temp_attach(a)
    with x.temp_attach(a), x.temp_attach(o):
        assert x.manager is a
    assert x.manager is a
    a.close()
    assert x.manager is o
    o.close()
    assert x.closed


@pytest.mark.parametrize("action", ["attach to C", "attach to A", "detach", "close"])
def test_a_change_of_owner_cancels_the_loan(owned, action):
    o, x = owned
    a, c = managers(2)
    with x.temp_attach(a):
        expected = {"attach to C": c, "attach to A": a, "detach": o.parent, "close": a}[action]
        if action.startswith("attach"):
            x.attach(expected)
        else:
            getattr(x, action)()
    a.close()
    assert x.manager is expected
    assert x.closed == (expected is a)


def test_a_refused_attach_changes_nothing(owned):
    o, x = owned
    a, closed, capped = managers(3)
    closed.close()
    capped.cap()
    x.temp_attach(a)
    with pytest.raises(nd.ClosedError):
        x.attach(closed)
    with pytest.raises(nd.ClosedError):
        x.temp_attach(closed)
    with pytest.raises(ValueError, match="capped"):
        x.attach(capped)
    with pytest.raises(TypeError, match="NDManager"):
        x.attach(None)
    assert x.manager is a
    a.close()
    assert x.manager is o


def test_a_closed_resource_cannot_move(owned):
    o, x = owned
    (a,) = managers(1)
    x.close()
    for move in [lambda: x.attach(a), lambda: x.temp_attach(a), x.detach, x.__enter__]:
        with pytest.raises(nd.ClosedError):
            move()
    assert x.manager is o


def test_a_list_with_a_closed_array_moves_none():
    o, a = managers(2)
    arrays = nd.NDList([o.ones(1), o.ones(1)])
    arrays[1].close()
    with pytest.raises(nd.ClosedError):
        arrays.attach(a)
    assert arrays.manager is o and arrays[0].manager is o


def test_no_scope_closes_what_is_detached(owned):
    o, x = owned
    (a,) = managers(1)
    assert x.detach() is x
    o.close()
    x.temp_attach(a)
    a.close()
    assert x.manager.parent is None and not x.closed


def test_a_detached_array_goes_with_its_last_reference(device):
    before = nd.stats()["live_bytes"]
    with nd.NDManager():
        x = nd.array(np.ones(100)).detach()
    assert nd.stats()["live_bytes"] == before + 800
    del x
    assert nd.stats()["live_bytes"] == before


def test_a_block_gives_its_loan_back(owned):
    o, x = owned
    (a,) = managers(1)
    with x.temp_attach(a) as lent:
        assert lent is x and x.manager is a
    assert x.manager is o
    with pytest.raises(KeyError), a.borrow(x) as lent:
        assert lent is x and all(array.manager is a for array in x.resource_arrays())
        raise KeyError
    assert x.manager is o and all(array.manager is o for array in x.resource_arrays())


def test_a_block_ends_only_its_own_loan(owned):
    o, x = owned
    a, b = managers(2)
    with x.temp_attach(a):
        x.temp_attach(b)
    assert x.manager is b
    b.close()
    assert x.manager is o


def test_a_block_closes_a_loan_whose_owner_has_closed(owned):
    o, x = owned
    with x.temp_attach(*managers(1)):
        o.close()
        assert not x.closed
    assert x.closed


def test_keep_changes_the_owner_of_an_array_that_is_on_loan():
    outer, a = managers(2)
    with outer.sub_manager() as o:
        x = nd.ones(1)
        x.temp_attach(a)
        o.keep(x)
    assert x.manager is a
    a.close()
    assert x.manager is outer and not x.closed


def test_results_of_a_borrowed_array_belong_to_the_borrower():
    o, a = managers(2)
    x = o.ones(2)
    with a.borrow(x, o.ones(2)) as (_, y):
        total = x + y
    assert total.manager is a


def test_attaching_moves_no_data(device):
    x = nd.array([1, 2])
    x.attach(nd.NDManager("cpu"))
    assert x.device == device
    assert_array_equal(x, [1, 2])


def test_a_manager_cannot_end_up_below_itself():
    top, a = managers(2)
    child = top.sub_manager()
    for move in [top.attach, top.temp_attach]:
        for target in [top, child]:
            with pytest.raises(ValueError, match="itself"):
                move(target)
    child.temp_attach(a)
    with pytest.raises(ValueError, match="itself"):
        top.attach(child)
    with pytest.raises(ValueError, match="itself"):
        top.parent.attach(a)


def test_an_array_handed_from_scope_to_scope_holds_no_closed_lenders():
    o, previous = managers(2)
    x = o.ones(1)
    references = []
    for _ in range(50):
        (borrower,) = managers(1)
        x.temp_attach(borrower)
        previous.close()
        references.append(weakref.ref(previous))
        previous = borrower
    assert sum(reference() is not None for reference in references) <= 1
    previous.close()
    assert x.manager is o


@pytest.mark.parametrize("seed", range(20))
def test_random_sequences_agree_with_a_model(seed):
    rng = random.Random(seed)
    open_managers = managers(6)
    root = open_managers[0].parent
    arrays = [rng.choice(open_managers).ones(1) for _ in range(8)]
    chains = [[x.manager] for x in arrays]  # the owner, then each borrower; empty once closed
    for _ in range(200):
        position, m = rng.randrange(len(arrays)), rng.choice(open_managers)
        x, chain = arrays[position], chains[position]
        action = rng.choices(["lend", "attach", "detach", "close"], [8, 1, 1, 3])[0]
        if not chain:
            arrays[position], chains[position] = m.ones(1), [m]
        elif action == "lend":
            x.temp_attach(m)
            chain += [] if m in chain else [m]
        elif action == "attach":
            chain[:] = [x.attach(m).manager]
            assert chain == [m]
        elif action == "detach":
            x.detach()
            chain[:] = [root]
        else:
            m.close()
            open_managers[open_managers.index(m)] = nd.NDManager("cpu")
            for chain in chains:
                while chain and chain[-1].closed:
                    chain.pop()
        holders = [None if x.closed else x.manager for x in arrays]
        assert holders == [chain[-1] if chain else None for chain in chains]
