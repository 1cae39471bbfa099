"""Faults that other array libraries have shipped, on a few elements and on many tiles."""

import numpy as np
import pytest
from oracle import assert_like_numpy, sample

import ndres as nd


@pytest.fixture(params=[1, 30_011], ids=["small", "large"])
def tiled(request):
    return lambda values, dtype: np.tile(np.array(values, dtype), request.param)


def test_pending_work_does_not_see_a_later_write(device, tiled):
    assert_like_numpy(
        """
        b = a * 3; a[1:3] = 100; b
        b = a * 3; v = a[::-1]; v += 1; b
        b = a[::-1] * 3; xp.add(a, a, out=a); b
        b = a.sum(); a[...] = 0; b
        """,
        a=tiled([0, 1, 2, 3], "int32"),
    )


def test_a_product_is_not_contracted_into_its_sum(device, tiled):
    x = nd.array(tiled([0.1, 0.7], "float32"))
    y = nd.array(x)
    assert not (x * x - y * y).to_numpy().any()


def test_scalars_keep_every_bit(device, tiled):
    x = nd.array(tiled([1], "float32"))
    assert np.all((x * (1 / 3)).to_numpy().view("uint32") == 0x3EAAAAAB)
    assert_like_numpy(["xp.where(c, -np.inf, np.nan)"], c=tiled([True, False], bool))


def test_no_rounding_step_is_dropped(device, tiled):
    assert_like_numpy(
        """
        x.astype('float16').astype('float32')
        (x.astype('float16') + 1) - 1
        x.astype('bfloat16').astype('float32')
        (n + 100) // 2
        """,
        x=tiled([7e4, 2049], "float32"),
        n=tiled([200], "uint8"),
    )
    assert float(nd.ones(3000, "float16").sum()) == 3000


@pytest.mark.parametrize("side", [3, 150])
def test_overlapping_operands_are_read_before_they_are_written(device, side):
    assert_like_numpy(
        """
        m -= m.T; m
        m -= m[0]; m
        m -= m.max(1, keepdims=True); m
        m[...] = m.T + 1; m
        m @= m; m
        v = m.reshape(-1); v[1:] += v[:-1]; v
        v = m.reshape(-1); v[:] = v[::-1]; v
        v = xp.broadcast_to(m[0], m.shape); v += 1; v
        """,
        m=sample((side, side)),
    )


@pytest.mark.parametrize("side", [3, 150])
def test_c_and_fortran_order_are_paired_by_index(device, side):
    host = sample((side, side + 1))
    assert not (nd.array(host) - nd.asarray(np.asfortranarray(host))).to_numpy().any()


def test_empty_arrays(device):
    assert_like_numpy(
        """
        xp.ones((0, 3)).sum(0)
        xp.ones((2, 0)) @ xp.ones((0, 2))
        xp.ones(0).max()
        xp.ones((0, 3)).max(1)
        xp.exp(xp.ones((3, 0))).T.copy()
        """
    )


def test_positions_past_two_to_the_31(device):
    last = 2**31 + 8
    assert (nd.arange(last + 1) == last).argmax().item() == last


def test_sums_do_not_drift(device):
    sums = nd.array(np.full((200_000, 2), 0.1, "float32")).sum(0)
    np.testing.assert_allclose(sums.to_numpy(), 20_000, rtol=1e-6)


def test_division_floors_and_survives(device, tiled):
    assert_like_numpy(
        ["a // b", "a % b", "x // 0.1", "x % 0.1"],
        a=tiled([-9, 9, 5, -(2**31)], "int32"),
        b=tiled([4, -4, 0, -1], "int32"),
        x=tiled([1.0], "float64"),
    )
