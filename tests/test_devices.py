"""Device objects, counters, the memory limit and the cache."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import ndres as nd


def run_python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NDRES_DEVICE"}
    return subprocess.run(
        [sys.executable, "-c", f"import ndres as nd\n{code}"],
        env=inherited | environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout.strip()


@pytest.fixture
def unlimited_afterwards(device):
    yield
    nd.set_memory_limit(None, device)


def test_the_list_begins_with_cpu_and_has_an_opencl_device():
    names = [device.name for device in nd.devices()]
    assert len(names) >= 2
    assert names == ["cpu"] + [f"opencl:{number}" for number in range(len(names) - 1)]


def test_a_device_is_its_name():
    for device in nd.devices():
        assert device == device.name == str(device) and device != "opencl:99" and device != 0
        assert {device.name: 1}[device] == 1
        assert nd.Device(device.name) is nd.Device(device) is device
        assert pickle.loads(pickle.dumps(device)) is device
        assert eval(repr(device), {"Device": nd.Device}) is device
    assert nd.Device("opencl") == "opencl" != nd.Device("cpu")


def test_a_device_describes_itself():
    for device in nd.devices():
        assert device.description and device.memory_bytes > 2**20
    assert nd.Device("cpu").has_float64 and nd.Device("cpu").unified


@pytest.mark.parametrize("name", ["gpu", "", "cpu\0", "opencl:x"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match="device"):
        nd.NDManager(name)


def test_a_missing_device_is_refused():
    with pytest.raises(nd.DeviceError, match="opencl:31"):
        nd.array([1], device="opencl:31")


def test_the_environment_chooses_the_default_device():
    code = "print(nd.default_device(), nd.array([1]).device, nd.NDManager().device)"
    assert run_python(code, NDRES_DEVICE="opencl:0") == "opencl:0 opencl:0 opencl:0"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_work_on_cpu_does_not_load_opencl():
    code = """
with nd.NDManager(device="cpu"), nd.NDManager() as m:
    x = nd.array([1.0]) + nd.DataBuffer(1, "float32")[:]
    print(x, m.dump(), x.device == "opencl", nd.stats(), nd.trim())
print("libOpenCL" in open("/proc/self/maps").read())
"""
    assert run_python(code).splitlines()[-1] == "False"


def test_the_counters_follow_the_current_device(device):
    before = nd.stats()
    x = nd.array(np.ones(1000, np.float32))
    x.to_numpy()
    after = nd.stats()
    moved = 0 if device == "cpu" else 4000
    assert after == nd.stats(device)
    assert after["live_bytes"] == before["live_bytes"] + 4000 <= after["peak_bytes"]
    assert after["bytes_to_device"] == before["bytes_to_device"] + moved
    assert after["bytes_to_host"] == before["bytes_to_host"] + moved
    others = {"kernels", "compiles", "blas_calls", "fallbacks", "allocations", "exported_bytes"}
    assert others < set(after)


def test_reading_the_counters_runs_nothing(device):
    x = nd.array(np.ones(50_000, np.float32))
    kernels = nd.stats()["kernels"]
    y = x + 1
    assert nd.stats()["kernels"] == nd.stats()["kernels"] == kernels
    assert y[0] == 2


def test_blocks_are_reused_until_they_are_trimmed(device):
    nd.DataBuffer(100_000, "int8", zero=False).close()
    cached = nd.stats()
    assert cached["cached_bytes"] >= 100_000
    nd.DataBuffer(100_000, "int8", zero=False).close()
    assert nd.stats()["allocations"] == cached["allocations"]
    nd.trim()
    assert nd.stats()["cached_bytes"] == 0


def test_past_the_limit_only_the_allocation_fails(device, unlimited_afterwards):
    small = nd.array([1, 2])
    nd.set_memory_limit(nd.stats()["live_bytes"] + 2**20)
    with pytest.raises(MemoryError, match="limit"):
        nd.array(np.ones(2**21, np.int8))
    assert small.to_numpy().tolist() == [1, 2]
    nd.set_memory_limit(None)
    assert nd.array(np.ones(2**21, np.int8))[-1] == 1


@pytest.mark.parametrize(("limit", "error"), [(-1, ValueError), ("1 GB", TypeError)])
def test_a_bad_limit_is_refused(limit, error):
    with pytest.raises(error):
        nd.set_memory_limit(limit, "cpu")
