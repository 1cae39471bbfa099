"""DataBuffer, and the ways between buffers and arrays."""

import array
import mmap

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]


def counting(length=12):
    return nd.DataBuffer.from_data(np.arange(length, dtype=np.int32))


def test_a_new_buffer_is_zero_even_in_a_used_block(device):
    for dtype in DTYPES:
        nd.array(np.ones(5, dtype)).close()
    buffers = [nd.DataBuffer(5, dtype) for dtype in DTYPES]
    nd.sync()
    for buffer, dtype in zip(buffers, DTYPES, strict=True):
        assert (len(buffer), buffer.dtype, buffer.device) == (5, dtype, device)
        assert (buffer.itemsize, buffer.nbytes) == (dtype.itemsize, 5 * dtype.itemsize)
        assert (buffer.offset, buffer.readonly, buffer.underlying) == (0, False, None)
        assert buffer.to_numpy().tobytes() == bytes(buffer.nbytes)


def test_a_buffer_takes_its_memory_at_once_and_gives_it_back(device):
    before = nd.stats()["live_bytes"]
    with nd.DataBuffer(1000, "int32", zero=False) as buffer:
        assert nd.stats()["live_bytes"] == before + 4000
    assert buffer.closed and nd.stats()["live_bytes"] == before


def test_a_buffer_goes_to_the_manager_given_and_its_device(device):
    m = nd.NDManager("cpu")
    for buffer in [
        nd.DataBuffer(1, "int8", manager=m),
        nd.DataBuffer.from_data([1], manager=m),
        nd.DataBuffer.from_bytes(b"a", "int8", manager=m),
        nd.DataBuffer.like(counting(), manager=m),
    ]:
        assert buffer.manager is m and buffer.device == "cpu"


def test_an_empty_buffer_works(device):
    buffer = nd.DataBuffer(0, "float32")
    buffer.fill(1)
    assert len(buffer) == 0 and list(buffer) == []
    assert np.asarray(buffer).shape == (0,)
    assert nd.NDArray.from_buffer(buffer, (0, 3)).shape == (0, 3)
    assert len(nd.DataBuffer.from_bytes(b"", "int32")) == 0


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((-1, "int8"), ValueError),
        ((2**62, "float64"), ValueError),
        ((2**55, "int8"), MemoryError),
        ((1.5, "int8"), TypeError),
        ((1, object), TypeError),
        ((1,), TypeError),
    ],
)
def test_bad_buffers_are_refused(arguments, error):
    with pytest.raises(error):
        nd.DataBuffer(*arguments, device="cpu")


def test_from_data_copies_and_flattens_in_c_order(device):
    host = np.asfortranarray(np.arange(6, dtype=np.int32).reshape(2, 3))
    buffer = nd.DataBuffer.from_data(host)
    host[:] = 0
    assert list(buffer) == [0, 1, 2, 3, 4, 5]
    assert nd.DataBuffer.from_data([1, 2], dtype="float32").dtype == np.float32


def test_from_bytes_shares_its_memory():
    memory = array.array("i", range(6))
    buffer = nd.DataBuffer.from_bytes(memory, "int32", 2, 3)
    buffer[0] = -1
    memory[4] = 9
    assert list(buffer) == list(memory[2:5]) == [-1, 3, 9]
    with pytest.raises(BufferError):
        memory.append(0)
    buffer.close()
    memory.append(0)


def test_from_bytes_keeps_a_mapping_open():
    mapping = mmap.mmap(-1, 4096)
    with nd.DataBuffer.from_bytes(mapping, "uint8") as buffer:
        buffer.fill(3)
        with pytest.raises(BufferError):
            mapping.close()
    assert mapping[4095] == 3
    mapping.close()


def test_immutable_bytes_give_a_read_only_buffer():
    buffer = nd.DataBuffer.from_bytes(b"abcd", "uint8")
    assert buffer.readonly and buffer.view(1).readonly and memoryview(buffer).readonly
    for target in [buffer, nd.NDArray.from_buffer(buffer, 4), nd.asarray(buffer)]:
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        buffer.fill(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((bytes(7), "int32"), "whole number"),
        ((bytes(8), "int32", 3), "do not fit"),
        ((bytes(8), "int32", 1, 2), "do not fit"),
        ((bytes(8), "int32", -1), "do not fit"),
        ((memoryview(bytes(9))[1:], "int32"), "aligned"),
    ],
)
def test_from_bytes_checks_its_window(arguments, message):
    with pytest.raises(ValueError, match=message):
        nd.DataBuffer.from_bytes(*arguments)


def test_like_gives_other_storage_of_the_same_kind(device):
    model = counting().view(2, 3)
    buffer = nd.DataBuffer.like(model)
    assert (list(buffer), buffer.dtype, buffer.device) == ([0, 0, 0], np.int32, device)
    assert buffer.storage_id != model.storage_id


def test_views_nest_and_write_through(device):
    original = counting()
    middle = original.view(2, 8)
    inner = middle.view(3)
    assert (inner.offset, len(inner), inner.storage_id) == (5, 5, original.storage_id)
    assert inner.underlying is middle and inner.original is original is original.original
    inner.fill(-1)
    assert list(original) == [0, 1, 2, 3, 4, -1, -1, -1, -1, -1, 10, 11]
    original.close()
    assert middle[0] == 2


@pytest.mark.parametrize("window", [(-1, 1), (0, -1), (0, 5), (5, 0), (3, 2), (2**62, 2**62)])
def test_a_view_stays_inside_its_parent(window):
    with pytest.raises(ValueError, match="do not fit in 4 elements"):
        counting().view(1, 4).view(*window)


def test_views_nest_to_any_depth():
    original = buffer = counting()
    for _ in range(100_000):
        buffer = buffer.view()
    assert buffer.original is original
    del buffer


def test_items_are_exact_python_numbers_and_slices_are_arrays(device):
    buffer = nd.DataBuffer(4, "int64")
    buffer[-1] = 2**62 + 1
    buffer[:2] = [5, 6]
    assert buffer[3] == 2**62 + 1 and type(buffer[3]) is int
    assert isinstance(buffer[::-2], nd.NDArray)
    assert_array_equal(buffer[::-2], [2**62 + 1, 6])
    for index in [4, -5, 2**70]:
        with pytest.raises(IndexError):
            buffer[index]
    with pytest.raises(IndexError):
        buffer[4] = 0
    with pytest.raises(TypeError, match="integer or a slice"):
        buffer[0, 0]
    with pytest.raises(TypeError):
        del buffer[0]


def test_a_buffer_exports_the_buffer_protocol():
    buffer = nd.DataBuffer.from_data([1, 2, 3], "int16", device="cpu")
    view = memoryview(buffer.view(1))
    view[0] = 9
    assert (view.format, view.shape, buffer[1]) == ("h", (2,), 9)


def test_an_arrays_buffer_spans_its_elements(device):
    x = nd.array(np.arange(12, dtype=np.int32).reshape(3, 4))
    assert list(x[1].buffer) == [4, 5, 6, 7]
    column = x[::-1, 1].buffer
    assert (column.offset, len(column), column.storage_id) == (1, 9, x.buffer.storage_id)
    column[4] = -1
    assert x[1, 1] == -1
    assert len(x[:0].buffer) == 0
    assert x.sum().buffer.readonly


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ((2, 5), None, 0),
        (3, None, 7),
        ((), None, 9),
        ((2, 3), (1, 2), 1),
        ((2, 2), (-4, 1), 4),
        ((1, 2), (2**62, 1), 0),
    ],
)
def test_from_buffer_reads_as_numpy_would(device, shape, strides, offset):
    x = nd.NDArray.from_buffer(counting().view(2), shape, strides, offset)
    in_bytes = strides and [4 * stride % 2**62 if stride > 0 else 4 * stride for stride in strides]
    host = np.arange(2, 12, dtype=np.int32)
    assert_array_equal(x, np.ndarray(shape, np.int32, host, 4 * offset, in_bytes), strict=True)


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ((11,), None, 0),
        ((10,), None, 1),
        ((), None, 10),
        ((1,), None, -1),
        ((2,), (-1,), 0),
        ((2, 2), (1,), 0),
        ((-1,), None, 0),
        ((5,), (2**62,), 0),
        ((2, 2), (2**63 - 1, 2**63 - 1), 2),
        ((2**32, 2**32), (0, 0), 0),
        ((1,) * 33, None, 0),
    ],
)
def test_from_buffer_refuses_what_does_not_fit(shape, strides, offset):
    with pytest.raises(ValueError):
        nd.NDArray.from_buffer(counting().view(1, 10), shape, strides, offset)


@pytest.mark.parametrize("strides", [(0, 1), (1, 1)])
def test_an_array_whose_elements_repeat_is_read_only(device, strides):
    x = nd.NDArray.from_buffer(counting(), (2, 3), strides)
    with pytest.raises(ValueError, match="read-only"):
        x += 1


@pytest.mark.parametrize(
    "use",
    [
        len,
        list,
        memoryview,
        np.asarray,
        nd.asarray,
        nd.DataBuffer.like,
        lambda buffer: buffer[0],
        lambda buffer: buffer[:1],
        lambda buffer: buffer.fill(0),
        lambda buffer: buffer.view(),
        lambda buffer: buffer.address,
        lambda buffer: nd.NDArray.from_buffer(buffer, 1),
    ],
)
def test_a_closed_buffer_raises(use):
    buffer = counting()
    buffer.close()
    with pytest.raises(nd.ClosedError, match="DataBuffer"):
        use(buffer)


@pytest.mark.parametrize(
    "use",
    [
        lambda buffer, index: buffer[index],
        lambda buffer, index: buffer.view(index),
        lambda buffer, index: nd.NDArray.from_buffer(buffer, 1, offset=index),
    ],
)
def test_an_index_may_close_the_buffer(use):
    class Closing:
        def __index__(self):
            buffer.close()
            return 0

    buffer = counting()
    with pytest.raises(nd.ClosedError):
        use(buffer, Closing())
