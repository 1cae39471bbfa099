"""`with m.borrow(h)`: NumPy's memory, fused without a copy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sharing import (
    LARGE,
    LAYOUTS,
    interrupted,
    is_lazy,
    reverse_in_many_kernels,
    same,
    sizes,
    unaligned,
)

import ndres as nd


@sizes
def test_a_borrowed_array_is_written_by_the_end_of_the_block(device, size):
    host = np.ones(size, np.float32)
    m = nd.NDManager()
    with m.borrow(host) as x:
        assert x.manager is m and x.device == device and not host.flags.writeable
        y = x + 1
        x += 1
    assert host.flags.writeable and (host == 2).all()
    host[:] = 7
    same(y, np.full(size, 2, np.float32))


def test_a_borrowed_array_fuses_without_a_copy_and_is_shared_afterwards(unified):
    host = np.ones(LARGE, np.float32)
    before = nd.stats()
    with nd.NDManager().borrow(host) as x:
        assert is_lazy(x)
        assert all(nd.stats()[key] == before[key] for key in ["live_bytes", "bytes_to_device"])
    x += 1
    assert (host == 2).all()


@pytest.mark.parametrize("layout", ["c", "unaligned"])
@pytest.mark.parametrize("ending", ["exception", "close the array", "close the manager", "forget"])
def test_writes_reach_a_borrowed_array_however_the_block_ends(device, ending, layout):
    host = LAYOUTS[layout](np.ones(LARGE, np.float32))
    m = nd.NDManager()
    block = m.borrow(host)
    x = block.__enter__()
    x += 1
    if ending.startswith("close"):
        (x if ending == "close the array" else m).close()
    if ending == "forget":
        del block
    else:
        assert not block.__exit__(KeyError, KeyError(), None)
    assert host.flags.writeable and (host == 2).all()


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS) - {"broadcast", "read-only"}))
def test_every_layout_can_be_borrowed_and_written(device, layout):
    host = LAYOUTS[layout](np.arange(24, dtype=np.complex64).reshape(2, 3, 4))
    expected = host + 1
    with nd.NDManager().borrow(host) as x:
        x += 1
    assert_array_equal(host, expected)


@pytest.mark.parametrize("layout", ["broadcast", "read-only"])
def test_a_borrowed_array_stays_read_only(device, layout):
    host = LAYOUTS[layout](np.ones((2, 3, 4)))
    with nd.NDManager().borrow(host) as x:
        same(x, host)
        with pytest.raises(ValueError, match="read-only"):
            x += 1
    assert not host.flags.writeable


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "parts",
    [
        lambda h: (h, h),
        lambda h: (h, h[::-1]),
        lambda h: (h[::-1], h),
        lambda h: (h[1:], h[:-1]),
        lambda h: (h[::2], h[1::2]),
        lambda h: (h[::2], h[: LARGE // 2]),
    ],
)
def test_overlapping_borrows_see_each_others_writes(device, parts, nested):
    def program(a, b):
        before = b + 1
        a += b
        b += 1
        return before + a

    host, twin = np.arange(LARGE, dtype=np.float32), np.arange(LARGE, dtype=np.float32)
    first, second = parts(host)
    m = nd.NDManager()
    if nested and not device.unified and first is not host:
        pytest.skip("only one call can borrow any overlap for a device with memory of its own")
    if nested:
        with m.borrow(first) as a:
            with m.borrow(second) as b:
                result = program(a, b)
            assert not first.flags.writeable
    else:
        with m.borrow(first, second) as (a, b):
            result = program(a, b)
    same(result, program(*parts(twin)))
    assert_array_equal(host, twin)
    assert first.flags.writeable and second.flags.writeable


def test_overlapping_borrows_that_need_copies_share_one_or_are_refused(device):
    host = unaligned(np.zeros(4, np.float32))
    m = nd.NDManager()
    with m.borrow(host, host[1:]) as (whole, tail):
        whole += 1
        tail += 1
    assert host.tolist() == [1, 2, 2, 2]
    first, second = host[1:], host[:-1]
    with pytest.raises(ValueError, match="overlapping"), m.borrow(first, second):
        pass
    assert first.flags.writeable and second.flags.writeable


def test_an_interrupt_waits_until_a_borrowed_array_is_up_to_date(cpu):
    host = np.zeros(LARGE)
    block = nd.NDManager().borrow(host)
    reverse_in_many_kernels(block.__enter__())
    interrupted(block.__exit__, None, None, None)
    assert host.flags.writeable and (host == 5).all()


def test_an_export_can_be_borrowed(unified):
    x = nd.array(np.ones(LARGE, np.float32))
    with nd.NDManager().borrow(np.asarray(x, copy=False)) as borrowed:
        borrowed += 1
        assert x[0] == 2


def test_a_capped_manager_borrows_resources_and_numpy_arrays_together():
    m, x = nd.NDManager("cpu"), nd.array([1.0], device="cpu")
    m.cap()
    with m.borrow(x, np.ones(1)) as (lent, shared):
        assert lent is x and lent.manager is shared.manager is m
    assert x.manager is not m


def test_a_failed_borrow_changes_nothing():
    m, host, closed = nd.NDManager("cpu"), np.ones(2), nd.array([1], device="cpu")
    closed.close()
    refusals = [([1], TypeError), (np.ma.ones(1), TypeError), (closed, nd.ClosedError)]
    for item, error in [*refusals, (np.array([None]), TypeError)]:
        with pytest.raises(error), m.borrow(host, item):
            pass
        assert host.flags.writeable and m.arrays() == []


def test_work_that_cannot_run_when_a_borrow_ends_never_sees_later_values():
    h = np.ones(100_000)
    with nd.NDManager("cpu") as m:
        try:
            with pytest.raises(MemoryError), m.borrow(h) as x:
                y = x + 1
                nd.set_memory_limit(nd.stats()["live_bytes"])
        finally:
            nd.set_memory_limit(None)
        h[:] = 7
        with pytest.raises(nd.DeviceError, match="borrowed array went back"):
            y.to_numpy()
        assert float(x.sum()) == 700_000
