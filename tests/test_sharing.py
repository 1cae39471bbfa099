"""Data from and to NumPy: copies, shared memory, adoption and borrowing."""

import array
import ctypes
import hashlib
import io
import mmap
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import run_python
from sharing import (
    DTYPES,
    LARGE,
    LAYOUTS,
    interrupted,
    is_lazy,
    read_only,
    reverse_in_many_kernels,
    same,
    share,
    sizes,
)

import ndres as nd

# Copies


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_goes_in_and_out(device, dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    x = nd.array(host)
    assert x.dtype == dtype and x.device == device
    for result in [x.to_numpy(), np.asarray(x), np.array(x), x.__array__()]:
        assert (result.dtype, result.tobytes()) == (dtype, host.tobytes())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("make", [nd.array, nd.asarray])
def test_every_layout_goes_in_and_out(device, make, layout):
    host = LAYOUTS[layout]((np.arange(24) * (1 + 2j)).astype(np.complex64).reshape(2, 3, 4))
    same(make(host), np.array(host, np.complex64))


@pytest.mark.parametrize("layout", ["c", "fortran", "permuted", "reversed", "swapped"])
def test_copies_keep_the_order_of_axes(device, layout):
    host = LAYOUTS[layout](np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    x = nd.array(host)
    assert x.strides == nd.array(x).strides == x.to_numpy().strides == np.array(host).strides


@sizes
def test_array_and_to_numpy_copy(device, size):
    host = np.ones(size, np.float32)
    x = nd.array(host)
    host[:] = 7
    copy = nd.array(x)
    x.to_numpy()[:] = 8
    np.array(x)[:] = 9
    same(x, np.ones(size, np.float32))
    x[:] = 3
    same(copy, np.ones(size, np.float32))


@pytest.mark.parametrize(
    "values",
    [
        True,
        3,
        2.5,
        1j,
        2**63,
        np.float32(2),
        [],
        [[]],
        [1, 2],
        (1.0, float("nan")),
        [1, 2.5],
        [2.5, 1],
        [1, True],
        [2**63, 2**63],
        [[1, 2], (3, 4)],
        [[1, 2], [3, 4.5]],
        [[1.5, 2.5], np.ones(2)],
        [1, 2**63],
        [[[0.5] * 200] * 3] * 2,
        [np.int8(1), np.float16(2)],
        [np.ones(2, np.float32), np.zeros(2, np.int8)],
        range(4),
        array.array("q", [1, 2]),
        bytearray(b"ab"),
        memoryview(b"abcd").cast("h"),
        (ctypes.c_float * 2)(1, 2),
    ],
    ids=lambda values: type(values).__name__,
)
def test_python_objects_are_read_as_numpy_reads_them(device, values):
    same(nd.array(values), np.array(values))
    same(nd.asarray(values), np.array(values))


def test_nested_lists_may_hold_arrays(device):
    x = nd.array([1, 2], "int32")
    same(nd.array([x, x]), np.array([[1, 2], [1, 2]], np.int32))
    same(nd.array([[x[1], x[0]], x]), np.array([[2, 1], [1, 2]], np.int32))
    for dtype in DTYPES:
        host = np.array([0, 3]).astype(dtype)
        first, second = nd.array(host)
        same(nd.array([first, second]), host)


def test_a_dtype_converts_as_numpy_does(device):
    same(nd.array([1.9, -1.9], "int16"), np.array([1, -1], np.int16))
    same(nd.array([1, 2], "float64"), np.array([1.0, 2.0]))
    same(nd.asarray(np.array([1.5, 300]), "float32"), np.array([1.5, 300], np.float32))
    same(nd.array(np.array([1, 2], object), "int8"), np.array([1, 2], np.int8))
    with pytest.raises(OverflowError):
        nd.array([300], "uint8")


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (np.ma.masked_array([1, 2], [0, 1]), TypeError, "masked"),
        ([[np.ma.masked_array([1, 2], [0, 1])]], TypeError, "masked"),
        (np.array(["2020"], "datetime64[Y]"), TypeError, "no dtype for.*M8"),
        (np.zeros(1, [("a", "i4")]), TypeError, "no dtype"),
        (None, TypeError, "no dtype"),
        ([2**70], TypeError, "no dtype"),
        ([[1], [1, 2]], ValueError, "inhomogeneous"),
        ([[1], 2], ValueError, "inhomogeneous"),
        ([1, [2]], ValueError, "inhomogeneous"),
        (np.zeros((1,) * 33), ValueError, "32 dimensions"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_ndres_cannot_hold_is_refused(device, values, error, message):
    for make in [nd.array, nd.asarray]:
        with pytest.raises(error, match=message):
            make(values)


def test_a_list_that_holds_itself_is_refused(device):
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="32 dimensions"):
        nd.array(endless)


def test_an_array_stays_on_its_device_unless_told(device):
    x = nd.array([1, 2])
    with nd.NDManager("cpu") as m:
        assert nd.asarray(x) is x
        assert nd.array(x).device == nd.asarray(x, "int8").device == device
        assert m.asarray(x).device == nd.asarray(x, device="cpu").device == "cpu"
        same(nd.array(x, device="opencl"), np.array([1, 2]))


def test_asarray_makes_a_scalar_writable(device):
    scalar = nd.array([1, 2])[0]
    x = nd.asarray(scalar)
    x[...] = 5
    assert (scalar, x) == (1, 5)


def test_copy_false_raises_where_a_copy_is_needed(device):
    x = nd.array([1, 2])
    for values, dtype in [([1], None), (1, None), (range(2), None), (x, "int8"), (np.ones(1), "f")]:
        with pytest.raises(ValueError, match="copy"):
            nd.asarray(values, dtype, copy=False)
    for layout in ["swapped", "unaligned", "odd strides"]:
        with pytest.raises(ValueError, match="copy=False"):
            share(LAYOUTS[layout](np.ones(3, np.complex64)))
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.int8, copy=False)
    assert_array_equal(x.__array__(np.int8), np.array([1, 2], np.int8), strict=True)


# NumPy's memory in ndres


@sizes
def test_shared_memory_is_read_and_written_in_program_order(unified, size):
    host = np.ones(size, np.float32)
    x = share(host)
    y = x + 1
    host[:] = 7
    x += 1
    assert (host == 8).all()
    same(y, np.full(size, 2, np.float32))


def test_asarray_shares_only_on_cpu_unless_asked(device):
    host = np.zeros(3)
    x = nd.asarray(host)
    copy = nd.asarray(host, copy=True)
    host[0] = 1
    assert x[0] == (device == "cpu") and copy[0] == 0


@sizes
def test_arrays_on_one_block_overlap_as_numpys_do(unified, size):
    host = np.arange(size, dtype=np.float32)
    expected = host + host[::-1]
    expected[1:] += expected[:-1]
    x = share(host)
    x += share(host[::-1])
    tail = share(host[1:])
    tail += share(host[:-1])
    assert_array_equal(host, expected)


@sizes
def test_a_numpy_operand_is_read_when_it_is_used(device, size):
    host = np.ones(size, np.float32)
    y = nd.array(host) + host
    host[:] = 7
    same(y, np.full(size, 2, np.float32))


def test_read_only_and_repeating_memory_is_not_written(cpu, tmp_path):
    np.save(tmp_path / "saved.npy", np.arange(4))
    windows = np.lib.stride_tricks.as_strided(np.arange(4), (3, 2), (8, 8))
    for host in [np.load(tmp_path / "saved.npy", mmap_mode="r"), read_only(np.ones(2)), windows]:
        x = nd.asarray(host)
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 1
        assert not np.asarray(x).flags.writeable
        nd.array(x)[0] = 1


def test_a_mapped_file_is_written_at_once(unified, tmp_path):
    path = tmp_path / "mapped"
    x = share(np.memmap(path, np.float32, "w+", shape=LARGE))
    x += 1
    assert (np.fromfile(path, np.float32) == 1).all()


def test_a_mapping_cannot_be_closed_under_an_array(cpu):
    mapping = mmap.mmap(-1, 64)
    x = nd.asarray(np.ndarray(8, buffer=mapping))
    with pytest.raises(BufferError):
        mapping.close()
    x.close()
    mapping.close()


def test_closing_lets_go_of_the_numpy_array(unified):
    host = np.ones(3)
    reference = weakref.ref(host)
    x = share(host)
    del host
    assert reference() is not None
    x.close()
    assert reference() is None


def test_memory_that_nobody_else_can_reach_is_adopted(cpu):
    whole, part = nd.asarray(np.ones(LARGE)), nd.asarray(np.ones((LARGE, 2)).T[1])
    assert is_lazy(whole) and is_lazy(part)
    host = np.ones(LARGE)
    x = nd.asarray(host)
    assert not is_lazy(x)
    del host
    assert is_lazy(x)


@pytest.mark.parametrize("way", ["base", "sibling", "weak", "weak base", "bytes", "second array"])
def test_memory_that_can_still_be_reached_is_not_adopted(cpu, way):
    memory = bytearray(8 * LARGE)
    base = np.frombuffer(memory) if way == "bytes" else np.zeros(LARGE)
    host = base[1:]
    reach = {
        "base": lambda host: lambda kept=host.base: kept,
        "sibling": lambda host: lambda kept=host[:]: kept,
        "weak": weakref.ref,
        "weak base": lambda host: weakref.ref(host.base),
        "bytes": lambda host: lambda: np.frombuffer(memory),
        "second array": lambda host: lambda kept=nd.asarray(host): kept,  # noqa: B008
    }[way](host)
    x = nd.asarray(host)
    del base, host
    y = x + 1
    reach()[:] = 7
    assert (y[0], x[0]) == (1, 7)


# ndres's memory in NumPy


@sizes
def test_an_export_is_read_and_written_in_program_order(unified, size):
    x = nd.array(np.ones(size, np.float32)) + 1
    before = x + 1
    view = np.asarray(x, copy=False)
    during = x + 1
    view[:] = 7
    x += 1
    assert (view == 8).all()
    same(before, np.full(size, 3, np.float32))
    same(during, np.full(size, 3, np.float32))


def test_asarray_gives_a_view_on_cpu_and_else_a_read_only_copy(device):
    x = nd.array(np.arange(6).reshape(2, 3))
    result = np.asarray(x.T[::-1])
    x[0, 2] = -1
    assert result.flags.writeable == (device == "cpu")
    assert result[0, 0] == (-1 if device == "cpu" else 2)


def test_dropping_an_export_brings_fusion_back(unified):
    x = nd.array(np.ones(LARGE, np.float32))
    exported = nd.stats()["exported_bytes"]
    view = np.asarray(x, copy=False)[1:]
    assert not is_lazy(x) and nd.stats()["exported_bytes"] == exported + 4 * LARGE
    del view
    assert is_lazy(x) and nd.stats()["exported_bytes"] == exported


@pytest.mark.parametrize(
    "use",
    [np.array, np.frombuffer, bytes, hashlib.sha256, io.BytesIO().write, nd.NDArray.to_numpy],
)
def test_a_passing_use_leaves_the_array_unshared(cpu, use):
    x = nd.array(np.ones(LARGE))
    use(x)
    assert is_lazy(x)


@pytest.mark.parametrize(
    "export",
    [
        np.asarray,
        np.frombuffer,
        memoryview,
        nd.NDArray.__array__,
        pickle.PickleBuffer,
        lambda x: np.ndarray(x.shape, buffer=x),
        lambda x: np.ndarray(x.shape, buffer=x.buffer),
        lambda x: np.ndarray(x.shape, buffer=memoryview(x)),
        lambda x: (ctypes.c_double * 100).from_buffer(x),
    ],
)
def test_an_export_outlives_its_scope(cpu, export):
    before = nd.stats()["live_bytes"]
    with nd.NDManager():
        x = nd.array(np.ones(100))
        view = export(x)
    with nd.NDManager():
        others = [nd.array(np.zeros(100)) for _ in range(4)]
        assert (np.asarray(view) == 1).all() and len(others) == 4
    for use in [export, np.asarray, np.array, nd.asarray]:
        with pytest.raises(nd.ClosedError):
            use(x)
    del view, x
    assert nd.stats()["live_bytes"] == before


def test_a_mapping_of_device_memory_outlives_its_scope(unified):
    with nd.NDManager():
        view = np.asarray(nd.array(np.ones(100)), copy=False)
    others = [nd.array(np.zeros(100)) for _ in range(4)]
    nd.sync(*others)
    assert (view == 1).all()


def test_importing_an_export_gives_a_view_of_the_original(unified):
    x = nd.array(np.arange(LARGE, dtype=np.float32))
    view = nd.asarray(np.asarray(x, copy=False)[::-2])
    assert view.buffer.storage_id == x.buffer.storage_id
    assert is_lazy(view)
    x += 1
    assert view[0] == LARGE


def test_an_export_may_come_back_with_another_dtype(cpu):
    x = nd.array(np.arange(8, dtype=np.float32))
    exported = np.asarray(x)
    for host in [exported.view(np.int16), exported[1:7].view(np.complex64)]:
        same(nd.asarray(host), host)


def test_scalars_and_broadcasts_export_read_only(unified):
    x = nd.array([1.0, 2.0])
    for result in [x[0], x.sum(), nd.broadcast_to(x, (2, 2))]:
        view = np.asarray(result, copy=False)
        assert not view.flags.writeable and result.to_numpy().flags.writeable
        with pytest.raises(ValueError):
            view.flags.writeable = True


@pytest.mark.parametrize("dtype", DTYPES[:-1], ids=str)
def test_the_buffer_protocol_describes_an_array_as_numpy_does(cpu, dtype):
    host = np.arange(12).astype(dtype).reshape(3, 4)
    for select in [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[0, 0, ...]]:
        ours, theirs = memoryview(select(nd.array(host))), memoryview(select(host))
        for fact in ["format", "shape", "strides", "itemsize", "nbytes", "readonly"]:
            assert getattr(ours, fact) == getattr(theirs, fact)
        assert ours.tobytes() == theirs.tobytes()


def test_numpy_does_not_swallow_an_interrupt_of_the_work_that_it_asked_for(cpu):
    x = nd.array(np.zeros(LARGE))
    reverse_in_many_kernels(x)
    interrupted(np.asarray, x)
    assert (np.asarray(x) == 5).all()


def test_the_buffer_protocol_refuses_what_it_cannot_give(cpu):
    x = nd.array(np.ones((2, 2)))
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(x.T)
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(8)).readinto(x.sum())
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(nd.array([1], ml_dtypes.bfloat16))
    with pytest.raises(BufferError, match="np.asarray"):
        memoryview(nd.array([1], device="opencl"))


# Buffers


def test_a_buffer_from_data_shares_or_raises_without_a_copy(unified):
    host = np.zeros((2, 2), np.int32)
    nd.DataBuffer.from_data(host, copy=False)[3] = 7
    assert host[1, 1] == 7
    for values in [host.T, [1, 2]]:
        with pytest.raises(ValueError, match="copy"):
            nd.DataBuffer.from_data(values, copy=False)


def test_a_buffers_address_shows_all_work_before_and_after_it_was_read(unified):
    x = nd.array(np.ones(50_000, np.int32)) + 1
    before = x + 1
    memory = (ctypes.c_int32 * 3).from_address(x.buffer.view(2).address)
    assert memory[0] == 2
    x += 1
    after = x + 1
    assert memory[0] == 3
    memory[0] = 100
    assert (before[2], after[2], x[2]) == (3, 4, 100)


# Devices that lack something


def run_masked(lacking, check):
    """Runs `check` in a new process, on an OpenCL device that reports no `lacking`."""
    code = f"import test_sharing; test_sharing.{check.__name__}()"
    run_python(code, NDRES_OPENCL_MASK=lacking, NDRES_DEVICE="opencl")


def check_default_floats():
    assert not nd.default_device().has_float64
    single = nd.array([1.5, 2])
    for values in [0.1, [0.1, 2], [[0.1], [np.float32(2)]], [single, [0.1, 2]], [np.int64(1), 0.1]]:
        same(nd.array(values), np.array(values, np.float32))
    same(nd.array([1j]), np.array([1j], np.complex64))
    double = nd.array([0.1], "float64")
    for values in [np.array([0.1]), np.float64(0.1), [1.5, np.float64(0.1)], [double, [1.5]]]:
        same(nd.asarray(values), np.array(values, np.float64))


def test_without_float64_only_python_floats_become_float32():
    run_masked("float64", check_default_floats)


def check_separate_memory():
    assert not nd.default_device().unified
    host = np.ones((4, LARGE), np.float32)
    with pytest.raises(ValueError, match="memory of its own"):
        share(host)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(nd.array([1]), copy=False)
    with pytest.raises(BufferError):
        nd.array([1]).buffer.address  # noqa: B018

    with nd.NDManager().borrow(host[0], host[2:], host[3]) as (read, written, row):
        written += read
        row += read
    assert_array_equal(host.sum(axis=1) / LARGE, [1, 1, 2, 3])
    with nd.NDManager().borrow(host[1, ::2]) as strided:
        strided += strided
    assert_array_equal(host[1, :4], [2, 1, 2, 1])
    line = np.zeros(6, np.float32)
    with nd.NDManager().borrow(line[:3:2], line[4:], line[2:5]) as (first, last, middle):
        for part in [first, last, middle]:
            part += 1
        line[1] = 7
    assert line.tolist() == [1, 7, 2, 1, 2, 1]
    downloaded = nd.stats()["bytes_to_host"]
    with nd.NDManager().borrow(host) as unchanged:
        nd.sync(unchanged + unchanged)
    assert nd.stats()["bytes_to_host"] == downloaded


def test_a_device_with_its_own_memory_uploads_and_writes_back_what_changed():
    run_masked("unified", check_separate_memory)
