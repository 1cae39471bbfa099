"""Transfers to and from a device. On memory of its own, large ones go through a ring of pieces.

test_opencl_devices.py runs this file again on such a device.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

MIB = 1 << 20


def noise(nbytes, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(nbytes), np.uint8)


@pytest.mark.parametrize("nbytes", [2 * MIB - 1, 2 * MIB, 3 * MIB + 1, 8 * MIB + 5, 67 * MIB + 3])
def test_bytes_arrive_in_their_places_and_nowhere_else(nbytes):
    host = noise(nbytes)
    with nd.NDManager("opencl"):
        x = nd.zeros(nbytes + 10, dtype=np.uint8)
        x[3:-7] = host
        assert np.array_equal(x[3:-7].to_numpy(), host)
        assert not x[:3].to_numpy().any() and not x[-7:].to_numpy().any()


def test_threads_transfer_at_once():
    def round_trips(seed):
        host = noise(9 * MIB, seed)
        return all(
            np.array_equal(nd.array(host, device="opencl").to_numpy(), host) for _ in range(4)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trips, range(4)))


def test_pinned_buffers_come_and_go_in_any_order():
    host = noise(3 * MIB)
    with nd.NDManager("opencl"):
        buffers = [nd.DataBuffer(host.size, np.uint8, mode="pinned") for _ in range(3)]
        resident = nd.DataBuffer.from_data(host)
        for position in 1, 0, 2:
            buffers[position].set_data(resident)
            resident.fill(0)
            resident.set_data(buffers[position])
            buffers[position].close()
        assert_array_equal(resident.to_numpy(), host)
