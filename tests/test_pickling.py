"""Pickles and copies of arrays, buffers, lists and devices."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

ROOT = Path(__file__).parent.parent
SAMPLES = Path(__file__).with_name("samples")
DTYPES = sorted({value.name for value in vars(nd).values() if isinstance(value, np.dtype)})
PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
HOST = np.arange(24, dtype="float32").reshape(2, 3, 4)


def named(resource, name):
    resource.name = name
    return resource


def through_pickle(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_dtype_comes_back_on_its_device(device, protocol):
    for dtype in DTYPES:
        for host in HOST.astype(dtype), np.ones((), dtype), np.ones((2, 0), dtype):
            for make in nd.array, nd.DataBuffer.from_data:
                original = named(make(host), "w")
                found = through_pickle(original, protocol)
                assert (type(found), found.device, found.name) == (type(original), device, "w")
                assert_array_equal(found.to_numpy(), original.to_numpy(), strict=True)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_view_stores_only_its_own_values(cpu, protocol):
    host = np.arange(100_000.0).reshape(10, 100, 100)
    views = [
        lambda x: x[:2, :3, :4].T,
        lambda x: x[::-5, 7, ::20],
        lambda x: np.broadcast_to(x[0, 0, :4], (3, 4)),
        lambda x: (x * 2)[0, 0, :9],
    ]
    for view in views:
        data = pickle.dumps(view(nd.array(host)), protocol)
        found = pickle.loads(data)
        assert len(data) < 600 and not found.readonly
        assert_array_equal(found, view(host))
    part = nd.DataBuffer.from_data(host).view(5, 2)
    assert through_pickle(part, protocol).to_numpy().tolist() == [5, 6]


def test_fortran_order_and_scalars_stay_what_they_are(cpu):
    x = nd.array(HOST)
    assert through_pickle(x.T).strides == x.T.strides
    total = alias = through_pickle(x.sum())
    total += 1
    assert (alias, total) == (276, 277)


def test_a_marked_array_stays_marked(cpu):
    x = nd.array(HOST)
    assert not through_pickle(x).requires_grad
    x.requires_grad = True
    found = through_pickle(x)
    with nd.GradientCollector() as collector:
        collector.backward((found * found).sum())
    assert_array_equal(found.grad, 2 * HOST)


def test_protocol_5_hands_over_the_memory_and_loading_copies_it(device):
    x, buffers = nd.array(np.arange(50_000.0)), []
    data = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(data) < 300 and [buffer.raw().nbytes for buffer in buffers] == [x.nbytes]
    assert device != "cpu" or np.shares_memory(np.asarray(buffers[0]), np.asarray(x))
    unaligned = memoryview(b"?" + buffers[0].raw().tobytes())[1:]
    for given in buffers, [unaligned]:
        found = pickle.loads(data, buffers=given)
        assert_array_equal(found, np.arange(50_000.0))
        found[0] = -1
        assert x.to_numpy()[0] == 0
    with pytest.raises(ValueError, match="cannot reshape"):
        pickle.loads(data, buffers=[bytes(80)])


def test_both_sides_fuse_afterwards(cpu):
    original = nd.ones(100_000)
    for x in through_pickle(original, 5), original:
        nd.sync()
        before = nd.stats()["kernels"]
        assert float(((x + 1) * x - x).sum()) == 100_000
        assert nd.stats()["kernels"] - before == 1


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])
def test_a_list_keeps_names_and_repeats_and_joins_the_current_manager(cpu, duplicate):
    x = named(nd.array(HOST), "x")
    original = nd.NDList([x, nd.ones(2), x], name="all")
    with nd.NDManager() as m:
        found = duplicate(original)
        assert found.name == "all" and found["x"] is found[2] is not x
        assert found.manager is m and found[1].manager is m
        assert_array_equal(found["x"], HOST)
    assert not x.closed and copy.copy(original)[0] is x


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("make", [nd.array, nd.DataBuffer.from_data])
def test_a_copy_is_independent_and_stays_on_the_device(device, duplicate, make):
    original = named(make([1, 2]), "w")
    with nd.NDManager("cpu"):
        found = duplicate(original)
        original.fill(0)
        assert (type(found), found.device, found.name) == (type(original), device, "w")
        assert found.to_numpy().tolist() == [1, 2]
    assert duplicate(device) is device


def test_closed_resources_are_refused(cpu):
    for resource in nd.ones(2), nd.DataBuffer(2, "int8"), nd.NDList():
        resource.close()
        for duplicate in pickle.dumps, copy.copy, copy.deepcopy:
            with pytest.raises(nd.ClosedError):
                duplicate(resource)


def test_a_machine_without_the_device_loads_onto_its_own(tmp_path):
    with nd.NDManager("opencl") as m:
        data = pickle.dumps([nd.array([1, 2]), nd.DataBuffer.from_data([3]), m.device])
    code = "import pickle, sys; x, b, d = pickle.load(sys.stdin.buffer); "
    code += "print(x.device, b.device, d, x.tolist(), b[0])"
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "NDRES_DEVICE": ""}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, input=data, cwd=ROOT, env=environment, capture_output=True)
    assert done.stdout == b"cpu cpu cpu [1, 2] 3\n", done.stderr


def test_the_stored_sample_loads(cpu):
    arrays, buffer, device = pickle.loads((SAMPLES / "resources-1.pickle").read_bytes())
    assert arrays.name == "all" and arrays["w"].dtype == nd.bfloat16 and arrays["w"].device == cpu
    assert [x.tolist() for x in arrays] == [[[1, 3], [2, 4]], 7]
    assert (buffer.dtype, buffer.to_numpy().tolist()) == (nd.int16, [1, -2])
    assert device == cpu  # for "opencl:99"


def test_a_newer_version_is_refused(cpu):
    for value in nd.ones(2), nd.DataBuffer(2, "int8"), cpu:
        restore, (version, *fields) = value.__reduce_ex__(4)
        with pytest.raises(ValueError, match="format version 2.*upgrade ndres"):
            restore(version + 1, *fields)
