"""Where a buffer's memory is: modes, files, pointers and OpenCL buffers."""

import ctypes
import gc
import os
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd
from ndres import DataBuffer

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]
MODES = ["host", "pinned", "device", "unified", "mmap"]
HOST_MODES = ["host", "pinned", "mmap"]


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def as_array(buffer):
    return nd.NDArray.from_buffer(buffer, len(buffer))


@pytest.fixture
def default_mode():
    yield DataBuffer.set_default_mode
    DataBuffer.set_default_mode(None)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_holds_every_dtype(device, mode):
    home = "cpu" if mode in HOST_MODES else device
    for dtype in DTYPES:
        values = np.arange(1, 7).astype(dtype).reshape(2, 3)
        values = values.T if dtype == np.int32 else values
        with DataBuffer.from_data(values, mode=mode) as full:
            assert (full.mode, full.device, full.dtype) == (mode, home, dtype)
            assert_array_equal(full.to_numpy(), values.ravel(), strict=True)
            assert full.view(2, 3).tolist() == values.ravel()[2:5].tolist()
        zeros = DataBuffer(6, dtype, mode=mode)
        assert (zeros.mode, zeros.device) == (mode, home)
        assert zeros.to_numpy().tobytes() == bytes(zeros.nbytes)


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_passes_to_views_and_likes_and_survives_growth(device, mode):
    buffer = DataBuffer(0, "int32", mode=mode)
    assert buffer.tolist() == [] and mode in repr(buffer)
    buffer.append(range(100))
    buffer.reserve(5000)
    assert buffer.tolist() == list(range(100))
    for other in buffer, buffer.view(1), buffer[::2].buffer, DataBuffer.like(buffer):
        assert (other.mode, other.device) == (mode, buffer.device)
    assert DataBuffer.like(buffer, mode="host").mode == "host"
    assert DataBuffer.like(buffer, device=device).device == device


@pytest.mark.parametrize("mode", MODES)
def test_arrays_compute_on_every_mode_and_its_memory_comes_back(device, mode):
    before = [nd.stats(d)["live_bytes"] for d in (device, "cpu")]
    with nd.NDManager():
        buffer = DataBuffer.from_data(np.arange(10_000, dtype=np.int32), mode=mode)
        x = as_array(buffer)
        earlier = x + 1
        x += 1
        assert_array_equal(earlier, np.arange(1, 10_001))
        assert buffer[9999] == 10_000
    assert [nd.stats(d)["live_bytes"] for d in (device, "cpu")] == before


def test_without_a_mode_a_buffer_is_its_devices_own_memory(device):
    expected = "host" if device == "cpu" else "device"
    assert DataBuffer.default_mode() is None
    assert DataBuffer(1, "int8").mode == nd.array([1]).buffer.mode == expected


@pytest.mark.parametrize("mode", MODES)
def test_the_default_mode_yields_to_what_a_call_says(device, default_mode, mode):
    default_mode(mode)
    assert DataBuffer.default_mode() == mode
    assert DataBuffer(1, "int8").mode == DataBuffer.from_data([1]).mode == mode
    assert DataBuffer(1, "int8", mode="host").mode == "host"
    assert DataBuffer(1, "int8", device=device).device == device
    assert DataBuffer.from_data(np.ones(1), copy=False, device="cpu").mode == "host"
    assert nd.array([1]).device == device


def test_modes_that_make_no_sense_are_refused(tmp_path):
    for make in lambda mode: DataBuffer(1, "int8", mode=mode), DataBuffer.set_default_mode:
        with pytest.raises(ValueError, match="'pinned'.*not 'heap'"):
            make("heap")
        with pytest.raises(TypeError, match="a mode is"):
            make(1)
    for mode in "host", "mmap":
        with pytest.raises(ValueError, match="is on cpu"):
            DataBuffer(1, "int8", mode=mode, device="opencl")
    with pytest.raises(ValueError, match="copy=False"):
        DataBuffer.from_data(np.ones(1), copy=False, mode="pinned")
    with pytest.raises(ValueError, match="path"):
        DataBuffer(1, "int8", mode="host", path=tmp_path / "file")
    assert DataBuffer.default_mode() is None and not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", MODES[:-1])
def test_a_size_that_cannot_be_had_raises_memory_error(device, mode):
    with pytest.raises(MemoryError):
        DataBuffer(2**55, "int8", mode=mode)


def test_pinned_memory_on_cpu_is_locked(cpu):
    def locked():
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmLck")) * 1024

    before = locked()
    with DataBuffer(32768, "int8", mode="pinned"):
        assert locked() >= before + 32768
    assert locked() == before


def test_pinned_memory_stages_transfers():
    staging = DataBuffer(100_000, "float32", mode="pinned", device="opencl")
    target = DataBuffer.like(staging, mode="device", device="opencl")
    np.asarray(staging)[:] = np.arange(100_000)
    target.set_data(staging)
    staging.fill(0)
    assert (staging.device, target[99_999]) == ("cpu", 99_999)
    staging.set_data(target)
    assert_array_equal(staging, np.arange(100_000))


@pytest.mark.parametrize("mode", ["pinned", "unified"])
def test_work_on_memory_that_is_not_exported_fuses(device, mode):
    x = as_array(DataBuffer.from_data(np.ones(10_000, np.int32), mode=mode))
    nd.sync()
    before = nd.stats(x.device)["kernels"]
    y = (x + 1) * 3 - x
    nd.sync(y)
    assert nd.stats(x.device)["kernels"] == before + 1
    assert_array_equal(y, 5)


def test_host_and_device_see_each_others_writes_to_unified_memory(device):
    buffer = DataBuffer(10_000, "int32", mode="unified")
    x = as_array(buffer)
    pending = x + 1
    host, view = np.asarray(buffer), memoryview(buffer)
    host[:] = 7
    x += 1
    assert view[5] == host[9999] == 8
    view[0] = 100
    assert_array_equal((x + 1)[:2], [101, 9])
    assert_array_equal(pending, 1)
    assert buffer.address == host.ctypes.data == buffer.view(2).address - 8
    x.close()
    buffer.close()
    assert host[0] == 100


def test_a_temporary_file_is_mapped_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    descriptors = os.listdir("/proc/self/fd")
    with DataBuffer(1000, "int32", mode="mmap"):
        assert str(tmp_path) in Path("/proc/self/maps").read_text()
        assert os.listdir("/proc/self/fd") == descriptors and not list(tmp_path.iterdir())
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_changes_go_to_a_named_file_at_once(device, tmp_path):
    path = tmp_path / "values.bin"
    buffer = DataBuffer(10_000, "int32", mode="mmap", path=path)
    as_array(buffer)[5:] += 3
    assert_array_equal(np.fromfile(path, "int32"), [0] * 5 + [3] * 9995)
    buffer.flush()
    window = DataBuffer.from_file(str(path), "int32", 4, 2)
    window[0] = -1
    assert (window.mode, window.device, window.tolist(), buffer[4]) == ("mmap", "cpu", [-1, 3], -1)
    with pytest.raises(BufferError, match="named file"):
        buffer.append(1)


def test_a_file_can_be_mapped_read_only(tmp_path):
    path = tmp_path / "values.bin"
    np.arange(4, dtype=np.int16).tofile(path)
    buffer = DataBuffer.from_file(path, "int16", readonly=True)
    assert buffer.readonly and buffer.tolist() == [0, 1, 2, 3]
    for change in lambda: buffer.fill(0), lambda: buffer[:].buffer.set_data([1]):
        with pytest.raises(ValueError, match="read-only"):
            change()
    assert not np.asarray(buffer).flags.writeable


def test_two_mappings_of_one_file_may_overlap_in_a_change(tmp_path):
    path = tmp_path / "values.bin"
    values = np.arange(50_000, dtype=np.int32)
    values.tofile(path)
    second = DataBuffer.from_file(path, "int32", readonly=True)
    first = DataBuffer.from_file(path, "int32")
    assert second.readonly and not first.readonly
    first.set_data(second[::-1])
    assert_array_equal(second, values[::-1])
    as_array(first)[1:] += as_array(second)[:-1]
    assert_array_equal(second[1:], values[::-1][1:] + values[::-1][:-1])


def test_a_file_that_has_grown_or_been_replaced_is_mapped_anew(tmp_path):
    path = tmp_path / "values.bin"
    path.write_bytes(b"a")
    short = DataBuffer.from_file(path, "uint8")
    with path.open("ab") as file:
        file.write(b"b" * 10_000)
    long = DataBuffer.from_file(path, "uint8")
    path.unlink()
    path.write_bytes(b"c")
    assert (bytes(short), bytes(long)) == (b"a", b"a" + b"b" * 10_000)
    assert bytes(DataBuffer.from_file(path, "uint8")) == b"c"


@pytest.mark.parametrize("is_first_readonly", [False, True])
def test_mappings_from_before_and_after_a_file_grew_may_overlap(tmp_path, is_first_readonly):
    path = tmp_path / "grows.bin"
    values = np.arange(50_000, dtype=np.int32)
    buffers, exports = [], []
    for readonly in [is_first_readonly, True, not is_first_readonly, False]:
        with path.open("ab") as file:
            values.tofile(file)
        buffers.append(DataBuffer.from_file(path, "int32", 0, values.size, readonly=readonly))
        exports.append(np.asarray(buffers[-1]))
    for target in buffers:
        for source in buffers if not target.readonly else []:
            target.set_data(source[::-1])
            values = values[::-1]
            assert_array_equal(np.fromfile(path, np.int32, values.size), values)
    del buffers, target, source
    while exports:
        assert_array_equal(exports.pop(), values)
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_an_empty_file_is_an_empty_buffer(tmp_path):
    path = tmp_path / "empty.bin"
    DataBuffer(0, "int32", path=path).flush()
    assert path.stat().st_size == 0 and DataBuffer.from_file(path, "int32").tolist() == []


def test_files_that_do_not_fit_are_refused_and_kept(tmp_path):
    path = tmp_path / "values.bin"
    path.write_bytes(b"1234567")
    with pytest.raises(FileExistsError, match="values.bin"):
        DataBuffer(1, "int8", mode="mmap", path=path)
    with pytest.raises(ValueError, match="values.bin.*no whole number"):
        DataBuffer.from_file(path, "int32")
    with pytest.raises(ValueError, match="do not fit"):
        DataBuffer.from_file(path, "int32", 0, 2)
    with pytest.raises(FileNotFoundError):
        DataBuffer.from_file(tmp_path / "missing", "int8")
    with pytest.raises(IsADirectoryError):
        DataBuffer.from_file(tmp_path, "int8", readonly=True)
    with pytest.raises(TypeError):
        DataBuffer.from_file(1, "int8")
    assert path.read_bytes() == b"1234567"


def test_a_failure_leaves_no_new_file(tmp_path):
    with pytest.raises(OSError, match="No space.*huge.bin"):
        DataBuffer(2**60, "int8", path=tmp_path / "huge.bin")
    with nd.NDManager() as m:
        m.cap()
        with pytest.raises(ValueError, match="capped"):
            DataBuffer(1, "int8", path=tmp_path / "refused.bin")
    assert not list(tmp_path.iterdir())


def test_a_pointer_is_shared_and_its_owner_kept_alive():
    memory = np.arange(10_000, dtype=np.int32)
    alive, address = weakref.ref(memory), memory.ctypes.data
    buffer = DataBuffer.from_pointer(address, "int32", 10_000, owner=memory)
    del memory
    earlier = as_array(buffer) + 1
    ctypes.memset(address, 0, 4 * 10_000)
    buffer[1] = 5
    assert (buffer.address, buffer.mode, alive()[1], earlier[9999]) == (address, "host", 5, 10_000)
    view = buffer.view(1)
    buffer.close()
    assert alive() is not None
    view.close()
    gc.collect()
    assert alive() is None


def test_bad_pointers_are_refused():
    memory = np.zeros(4, np.int32)
    for address, length, message in [
        (0, 1, "not an address"),
        (-8, 1, "not an address"),
        (memory.ctypes.data + 1, 1, "not aligned"),
        (memory.ctypes.data, -1, "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            DataBuffer.from_pointer(address, "int32", length)
    with pytest.raises(TypeError, match="True or False"):
        DataBuffer.from_pointer(memory.ctypes.data, "int32", 1, cl_mem=memory.ctypes.data)
    assert DataBuffer.from_pointer(0, "int32", 0).tolist() == []
    assert DataBuffer.from_pointer(memory.ctypes.data, "int32", 4, readonly=True).readonly


class OpenCL:
    """Another user of OpenCL in the same process."""

    READ_WRITE, WRITE_ONLY, READ_ONLY, COPY_HOST_PTR = 1, 2, 4, 32

    def __init__(self):
        self.library = ctypes.CDLL("libOpenCL.so.1")
        self.device = nd.Device("opencl")

    def call(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p if name.startswith("clCreate") else ctypes.c_int
        return function(*map(ctypes.c_void_p, arguments))

    def create(self, values, flags=READ_WRITE, context=None):
        where = context or self.device.cl_context
        flags |= self.COPY_HOST_PTR
        return self.call("clCreateBuffer", where, flags, values.nbytes, values.ctypes.data, 0)

    def transfer(self, name, handle, values):
        where = self.device.cl_queue, handle
        assert self.call(name, *where, 1, 0, values.nbytes, values.ctypes.data, 0, 0, 0) == 0
        return values

    def ask(self, name, handle, what):
        answer = np.zeros(1, np.uint64)
        assert self.call(name, handle, what, answer.nbytes, answer.ctypes.data, 0) == 0
        return answer

    def references(self, handle):
        return self.ask("clGetMemObjectInfo", handle, 0x1105)[0]


@pytest.fixture
def opencl():
    return OpenCL()


def test_a_cl_mem_is_shared_in_the_order_of_the_queue(opencl):
    values = np.arange(10_000, dtype=np.int32)
    handle = opencl.create(values)
    with nd.NDManager("cpu"):
        buffer = DataBuffer.from_pointer(handle, "int32", 10_000, cl_mem=True)
        assert (buffer.device, buffer.mode) == (opencl.device, "device")
        x = as_array(buffer)
        x += 1
        seen = opencl.transfer("clEnqueueReadBuffer", handle, np.empty_like(values))
        assert_array_equal(seen, values + 1)
        earlier = x + 1
        opencl.transfer("clEnqueueWriteBuffer", handle, -values)
        assert_array_equal(earlier, values + 2)
        assert_array_equal(buffer, -values)
        with pytest.raises(BufferError):
            _ = buffer.address
        with pytest.raises(BufferError, match="another object"):
            buffer.reserve(20_000)
    assert opencl.references(handle) == 1
    opencl.call("clReleaseMemObject", handle)


def test_buffers_on_one_cl_mem_may_overlap_and_outlive_its_maker(opencl):
    class Owner:
        pass

    values, owner = np.arange(10_000, dtype=np.int32), Owner()
    handle, alive = opencl.create(values), weakref.ref(owner)
    first = DataBuffer.from_pointer(handle, "int32", 5000, cl_mem=True)
    second = DataBuffer.from_pointer(handle, "int32", 10_000, cl_mem=True, owner=owner)
    opencl.call("clReleaseMemObject", handle)
    del owner
    second.set_data(first, 1)
    assert_array_equal(second, np.r_[0, values[:5000], values[5001:]])
    assert alive() is not None
    del first, second
    assert alive() is None


def test_a_cl_mem_that_cannot_be_used_is_refused(opencl):
    values = np.zeros(1024, np.int32)
    devices = opencl.ask("clGetContextInfo", opencl.device.cl_context, 0x1081)
    context = opencl.call("clCreateContext", 0, 1, devices.ctypes.data, 0, 0, 0)
    whole, region = opencl.create(values), np.array([0, 16], np.uint64)
    part = opencl.call("clCreateSubBuffer", whole, 0, 0x1220, region.ctypes.data, 0)
    for handle, message in [
        (opencl.create(values, context=context), "another OpenCL context"),
        (opencl.create(values, opencl.WRITE_ONLY), "forbid"),
        (part, "sub-buffer"),
        (whole, "4100 bytes do not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            DataBuffer.from_pointer(handle, "int32", 1025, cl_mem=True)
        opencl.call("clReleaseMemObject", handle)
    opencl.call("clReleaseContext", context)
    handle = opencl.create(values, opencl.READ_ONLY)
    assert DataBuffer.from_pointer(handle, "int32", 4, cl_mem=True).readonly
    opencl.call("clReleaseMemObject", handle)
    assert nd.Device("cpu").cl_context is nd.Device("cpu").cl_queue is None


@pytest.mark.parametrize("mode", [None, "host", "device"])
def test_a_buffer_takes_its_memory_from_its_owners_workspace(device, mode):
    workspace = nd.Workspace()
    outer = DataBuffer(1, "int8", mode=mode)
    given = [
        DataBuffer(1, "int8", mode=mode, manager=workspace),
        DataBuffer.from_data([1], mode=mode, manager=workspace),
        DataBuffer.from_strings(["a"], manager=workspace),
    ]
    with workspace:
        inner = DataBuffer(1, "int8", mode=mode)
        inner.reserve(100)
        outer.reserve(100)
        assert all(buffer.in_workspace for buffer in [inner, *given]) and not outer.in_workspace
        assert not DataBuffer(1, "int8", mode=mode, manager=outer.manager).in_workspace
    assert inner.closed and outer.tolist() == [0]


def test_all_of_it_works_on_a_device_with_memory_of_its_own():
    files = [str(Path(__file__).with_name(f"test_buffer_{x}.py")) for x in ("modes", "changes")]
    chosen = "(opencl or cl_mem or stages or across) and not memory_of_its_own"
    output = python("-m", "pytest", "-qx", *files, "-k", chosen, NDRES_OPENCL_MASK="cpu,unified")
    assert "passed" in output
