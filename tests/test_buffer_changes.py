"""Changing, growing and comparing buffers. NumPy, on copies of the sources, is the oracle."""

import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd
from ndres import DataBuffer

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]
MODES = ["host", "pinned", "device", "unified", "mmap"]

CHANGES = {
    "item": lambda buffer, values: buffer.__setitem__(slice(None), values),
    "set_data": lambda buffer, values: buffer.set_data(values),
    "assign": lambda buffer, values: buffer.assign(values[:1], values[1:]),
    "copy_at_stride": lambda buffer, values: buffer.copy_at_stride(values, len(values)),
    "append": lambda buffer, values: buffer.append(values),
    "append each": lambda buffer, values: [buffer.append(value) for value in values],
}


def counting(length=12, **keywords):
    return DataBuffer.from_data(np.arange(length, dtype=np.int32), **keywords)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("dtype", "values"), [("int64", [2**62 + 1, -(2**63)]), ("uint64", [2**64 - 1, 2**63 + 1])]
)
def test_large_integers_arrive_exactly(device, change, dtype, values):
    for source in values, np.array(values, dtype):
        buffer = DataBuffer(2, dtype)
        CHANGES[change](buffer, source)
        assert buffer.tolist()[-2:] == values


def test_a_float_beside_a_large_integer_does_not_round_it(cpu):
    buffer = DataBuffer(2, "int64")
    buffer.set_data([2**62 + 1, 1.5])
    assert buffer.tolist() == [2**62 + 1, 1]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_are_cast_as_numpy_stores_them(cpu, change, dtype):
    values = np.array([0, 1.75, 100], np.float32)
    buffer = DataBuffer(3, dtype)
    CHANGES[change](buffer, values)
    assert_array_equal(buffer.to_numpy()[-3:], values.astype(dtype), strict=True)


@pytest.mark.parametrize("change", list(CHANGES)[:-1])
def test_bad_values_are_refused_before_anything_is_written(cpu, change):
    buffer = DataBuffer.from_data([1, 2, 3], "uint8")
    for values, error in [([7, 8, 300], OverflowError), ([7, 8, None], TypeError)]:
        with pytest.raises(error):
            CHANGES[change](buffer, values)
    assert buffer.tolist() == [1, 2, 3]
    with pytest.warns(np.exceptions.ComplexWarning):
        CHANGES[change](buffer, np.ones(3, complex))


@pytest.mark.parametrize("change", CHANGES)
def test_read_only_and_closed_buffers_refuse_changes(cpu, change):
    with pytest.raises(ValueError, match="read-only"):
        CHANGES[change](DataBuffer.from_bytes(b"ab", "uint8"), [1, 2])
    with counting(2) as buffer:
        pass
    with pytest.raises(nd.ClosedError, match="DataBuffer"):
        CHANGES[change](buffer, [1, 2])


@pytest.mark.parametrize("change", ["set_data", "assign", "copy_at_stride", "append"])
def test_reading_the_values_may_close_the_buffer(cpu, change):
    class Closing:
        def __int__(self):
            buffer.close()
            return 0

    buffer = counting(2)
    with pytest.raises(nd.ClosedError):
        CHANGES[change](buffer, [1, Closing()])


@pytest.mark.parametrize("change", list(CHANGES)[:-1])
def test_a_change_keeps_its_place_among_pending_work(device, change):
    source = nd.array(np.arange(10_000, dtype=np.int32))
    buffer = DataBuffer(10_000, "int32")
    earlier = buffer[:] + 1
    CHANGES[change](buffer, source + 1)
    source += 1
    later = buffer[-10_000:] + 1
    buffer.fill(-1)
    assert_array_equal(earlier, 1)
    assert_array_equal(later, np.arange(2, 10_002))


def test_set_data_flattens_and_stays_inside(device):
    buffer = counting(8)
    buffer.view(1).set_data(np.array([[10, 11], [12, 13]], np.int32).T, 2)
    buffer.set_data(b"\xff")
    for values, offset in ([1] * 9, 0), ([1, 1], 7), ([1], -1), ([], 9), ([1], 2**63 - 1):
        with pytest.raises(ValueError, match="do not fit in the buffer's 8"):
            buffer.set_data(values, offset)
    buffer.set_data([], 8)
    assert buffer.tolist() == [255, 1, 2, 10, 12, 11, 13, 7]


def test_assign_concatenates_with_offsets_and_strides(device):
    buffer = DataBuffer(6, "int32")
    buffer.assign(counting(2), counting(0), [7], counting(3))
    assert buffer.tolist() == [0, 1, 7, 0, 1, 2]
    buffer.assign(counting(7), counting(4), counting(2), offsets=[1, 0, 2], strides=[3, 1, 2**62])
    assert buffer.tolist() == [1, 4, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("lengths", "keywords", "message"),
    [
        ((), {}, "0 elements to a buffer of 4"),
        ((2, 3), {}, "5 elements to a buffer of 4"),
        ((2, 2), {"offsets": [0]}, "1 offsets were given for 2"),
        ((2, 2), {"strides": [1, 1, 1]}, "3 strides were given for 2"),
        ((4, 2), {"offsets": [0, 3]}, "offset 3"),
        ((2, 1), {"offsets": [0, -1]}, "offset -1"),
        ((2, 2), {"strides": [1, 0]}, "stride 0"),
    ],
)
def test_assign_checks_all_its_sources_first(cpu, lengths, keywords, message):
    buffer = DataBuffer.from_data([9] * 4)
    with pytest.raises(ValueError, match=message):
        buffer.assign(*map(counting, lengths), **keywords)
    assert buffer.tolist() == [9] * 4


@pytest.mark.parametrize("length", [6, 30_000])
@pytest.mark.parametrize("mode", ["device", "unified"])
def test_assign_reads_every_source_before_it_writes(device, mode, length):
    buffer, values, third = counting(length, mode=mode), np.arange(length), length // 3
    buffer.assign(buffer.view(third), buffer.view(0, third))
    assert_array_equal(buffer, np.roll(values, -third))
    if mode == "unified":
        host = np.asarray(buffer)
        buffer.assign(host[-third:], host[:-third])
        assert_array_equal(buffer, values)


@pytest.mark.parametrize(
    "arguments",
    [(5,), (3, 2), (3, 1, 3), (1, 1, 1, 4), (1, 1, 1, 0, 6), (2, -1), (2, 0), (-1,), (3, 2**62)],
)
def test_copy_at_stride_stays_inside_both_buffers(cpu, arguments):
    buffer = DataBuffer(4, "int32")
    with pytest.raises(ValueError, match="do not fit|stride 0|negative"):
        buffer.copy_at_stride(counting(6), *arguments)
    assert buffer.tolist() == [0] * 4


def random_series(rng, length, count, may_repeat):
    stride = int(rng.choice([-3, -1, 1, 1, 2] + [0] * may_repeat))
    span = (count - 1) * abs(stride)
    offset = int(rng.integers(length - span)) + (span if stride < 0 else 0)
    return offset, stride, offset + stride * np.arange(count)


@pytest.mark.parametrize("length", [12, 30_000])
def test_strided_copies_within_one_buffer_read_before_they_write(device, length):
    rng = np.random.default_rng(length)
    buffer, model = counting(length), np.arange(length)
    for _ in range(200 if device == "cpu" else 3):
        count = int(rng.integers(1, length // 3 + 1))
        offset, stride, to = random_series(rng, length, count, False)
        src_offset, src_stride, source = random_series(rng, length, count, True)
        buffer.copy_at_stride(buffer, count, stride, src_stride, offset, src_offset)
        model[to] = model[source]
        assert_array_equal(buffer, model)


@pytest.mark.parametrize("target", MODES)
def test_changes_work_across_modes_and_devices(target):
    with nd.NDManager("opencl"):
        for mode in MODES:
            source, buffer = counting(4, mode=mode), DataBuffer(6, "int32", mode=target)
            buffer.assign(source, source.view(2))
            buffer.copy_at_stride(source, 2, 2, -1, 0, 3)
            buffer.append(source)
            buffer[6:] = source
            assert buffer.tolist() == [3, 1, 2, 3, 2, 3, 0, 1, 2, 3]
            assert buffer.view(6).content_equals(source)


def test_appending_moves_the_buffer_only_a_few_times(cpu):
    buffer, capacities = DataBuffer(0, "int32"), set()
    for value in range(10_000):
        buffer.append(value)
        capacities.add(buffer.capacity)
    assert buffer.tolist() == list(range(10_000)) and len(capacities) < 15
    assert (buffer.nbytes, len(memoryview(buffer))) == (40_000, 10_000)


def test_reserve_makes_room_and_keeps_the_content(device):
    buffer = counting(3)
    assert buffer.capacity == 3 and buffer.can_insert(0) and not buffer.can_insert(1)
    before = nd.stats()["live_bytes"]
    buffer.reserve(10)
    buffer.reserve(5)
    assert (buffer.tolist(), buffer.capacity) == ([0, 1, 2], 10)
    assert nd.stats()["live_bytes"] == before + 28
    assert buffer.can_insert(7) and not buffer.can_insert(8)
    view = buffer.view(1)
    buffer.append([3] * 7)
    assert (len(buffer), len(view), view.capacity) == (10, 2, 2)
    assert view.storage_id == buffer.storage_id and not view.can_insert(1)
    for call in buffer.reserve, buffer.can_insert:
        with pytest.raises(ValueError, match="negative"):
            call(-1)


def test_a_buffer_can_be_appended_to_itself(device):
    buffer = counting(20)
    buffer.append(buffer)
    assert buffer.tolist() == list(range(20)) * 2


@pytest.mark.parametrize(
    "hold", [DataBuffer.view, nd.asarray, lambda buffer: buffer[:1], memoryview, np.asarray]
)
def test_a_buffer_does_not_move_from_under_a_view_or_an_export(device, hold):
    buffer = counting(3, mode="unified")
    holder = hold(buffer)
    for grow in lambda: buffer.reserve(4), lambda: buffer.append(3):
        with pytest.raises(BufferError, match="is using its memory"):
            grow()
    assert (buffer.tolist(), buffer.capacity, holder[0]) == ([0, 1, 2], 3, 0)
    del holder
    buffer.append(3)
    assert buffer.tolist() == [0, 1, 2, 3]


def test_views_and_other_peoples_memory_do_not_grow(cpu):
    whole = counting()
    view = whole.view(0, 2)
    whole.close()
    with pytest.raises(BufferError, match="it is a view"):
        view.append(1)
    with pytest.raises(BufferError, match="another object"):
        DataBuffer.from_bytes(bytearray(2), "uint8").append(1)


def test_the_buffer_of_an_array_that_is_gone_can_grow(device):
    buffer = nd.array(np.arange(6, dtype=np.int32))[2:4].buffer
    buffer.append(9)
    assert (buffer.tolist(), buffer.offset) == ([2, 3, 9], 0)


def test_growth_that_finds_no_memory_loses_nothing(device, allow_only):
    buffer = counting(1000)
    allow_only(5000)
    for grow in lambda: buffer.reserve(100_000), lambda: buffer.append(np.ones(100_000, "int32")):
        with pytest.raises(MemoryError):
            grow()
    assert (buffer.tolist(), buffer.capacity) == (list(range(1000)), 1000)


def test_threads_that_append_at_once_lose_nothing(cpu):
    def work(value):
        for _ in range(10):
            buffer.append(np.full(100_000, value, np.int8))
            buffer.to_numpy()

    buffer = DataBuffer(0, "int8")
    buffer.reserve(4_000_000)
    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.bincount(buffer).tolist() == [1_000_000] * 4


def test_content_equals_wants_the_same_length_dtype_and_values(device):
    buffer = counting(10_000)
    other = counting(10_000)
    assert buffer.content_equals(other) and buffer.content_equals(buffer.to_numpy())
    other[9999] = 0
    assert not buffer.content_equals(other)
    assert not buffer.content_equals(buffer.view(1))
    assert not buffer.content_equals(np.arange(10_000, dtype=np.int64))
    assert counting(0).content_equals(counting(0))


def test_content_equals_compares_values_and_not_bits(cpu):
    def equal(a, b):
        return DataBuffer.from_data([a]).content_equals(DataBuffer.from_data([b]))

    assert equal(0.0, -0.0) and not equal(np.nan, np.nan) and not equal(2**62, 2**62 + 1)


def test_changes_leave_nothing_in_the_current_manager(cpu):
    buffer = counting(4)
    with nd.NDManager() as m:
        m.cap()
        for change in CHANGES.values():
            change(buffer, np.arange(len(buffer)))
        assert buffer.content_equals(buffer)
