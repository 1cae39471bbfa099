"""nd.Kernel, and arrays to and from PyOpenCL. Each source and each launch shape costs a build."""

import gc
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest

import ndres as nd

AXPY = nd.Kernel(
    """
    kernel void axpy(global float *y, global const float *x, float a) {
        size_t i = get_global_id(0);
        y[i] += a * x[i];
    }
    """,
    "axpy",
)

MIXED = nd.Kernel(
    """
    typedef double real;
    typedef struct { int a; float b; } pair;
    kernel __attribute__((reqd_work_group_size(2, 2, 1)))
    void mixed(global real *out, constant float2 *z, global const uchar *mask, local int *shared,
               char small, ulong large, float3 v, pair p) {
        int i = get_global_id(0) * get_global_size(1) + get_global_id(1);
        int mine = get_local_id(0) * 2 + get_local_id(1);
        shared[mine] = mask[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = shared[3 - mine] * z[i].y + small + (large >> 60) + v.z * SCALE + p.a * p.b;
    }
    """,
    "mixed",
    options="-D SCALE=10",
)
PAIR = np.array((3, 0.5), "i4,f4")

HOST = np.arange(64, dtype="float32").reshape(8, 8)


@pytest.fixture(autouse=True)
def opencl():
    with nd.NDManager("opencl") as manager:
        yield manager.device


def axpy(y, x, a=2):
    """With one local size, which PoCL would otherwise choose anew and build for."""
    AXPY(y, x, a, global_size=y.size if isinstance(y, nd.NDArray) else len(y), local_size=1)


def mixed_arguments():
    z = nd.array((np.arange(4) * 1j).astype("complex64"))
    mask = nd.array([True, False, True, True])
    return [nd.empty(4), z, mask, nd.LocalMemory(16), -5, 2**63, (1, 2, 3.5), PAIR]


def test_a_kernel_runs_in_order_with_pending_work():
    y = nd.array(HOST)
    x = y + 1
    before = y + 1  # a pending read of what the kernel writes
    axpy(y, x)
    x[...] = 0  # a later write to what it reads
    np.testing.assert_array_equal(y + 1, HOST + 2 * (HOST + 1) + 1)
    np.testing.assert_array_equal(before, HOST + 1)


def test_vectors_typedefs_structs_and_local_memory_arrive():
    out, *rest = mixed_arguments()
    MIXED(out, *rest, global_size=(2, 2))
    assert out.tolist() == [m * i - 5 + 8 + 35 + 1.5 for i, m in enumerate([1, 1, 0, 1])]


@pytest.mark.parametrize(
    ("place", "value", "error", "message"),
    [
        (
            0,
            lambda: nd.empty(4, "float32"),
            TypeError,
            "`global real \\*out`.*float64, not of float32",
        ),
        (0, lambda: nd.empty(4, "int64"), TypeError, "float64, not of int64"),
        (0, lambda: np.empty(4), TypeError, "would not reach a NumPy array"),
        (0, lambda: nd.broadcast_to(nd.empty(1), 4), ValueError, "read-only"),
        (0, lambda: 1.0, TypeError, "NDArray or a DataBuffer, not float"),
        (0, lambda: nd.empty(4, device="cpu"), ValueError, "two devices"),
        (1, lambda: nd.empty(7, "float32"), ValueError, "do not divide"),
        (1, lambda: nd.empty(4, "complex128"), TypeError, "not of complex128"),
        (3, lambda: 16, TypeError, "LocalMemory"),
        (3, lambda: nd.LocalMemory(0), ValueError, "positive multiple of 4"),
        (3, lambda: nd.LocalMemory(1 << 40), ValueError, "local memory"),
        (4, lambda: 128, OverflowError, "argument 5 of mixed, `char small`"),
        (4, lambda: 1.0, TypeError, "an integer, not float"),
        (4, lambda: nd.empty(3, "int8"), TypeError, "an integer, not NDArray"),
        (5, lambda: -1, OverflowError, "ulong large"),
        (6, lambda: (1, 2), TypeError, "sequence of 3"),
        (6, lambda: (1, 2, 3j), TypeError, "a real number"),
        (6, lambda: (1, 2, 1e300), OverflowError, "out of bounds for float32"),
        (7, lambda: PAIR.astype(">i4,>f4"), TypeError, "byte order"),
        (7, lambda: np.array(None), TypeError, "not object"),
        (7, lambda: b"1234", ValueError, "8 bytes, not 4"),
    ],
)
def test_arguments_are_checked_against_the_signature(place, value, error, message):
    arguments = mixed_arguments()
    arguments[place] = value()
    with pytest.raises(error, match=message):
        MIXED(*arguments, global_size=(2, 2))


def test_counts_and_sizes_are_checked():
    x = nd.array(HOST)
    with pytest.raises(TypeError, match=r"axpy\(global float \*y, global const float \*x, float a"):
        AXPY(x, x, global_size=1)
    for sizes, message in [
        ((-1, None), "not negative"),
        (((1, 1, 1, 1), None), "one to three"),
        ((64, 5), "must divide"),
        ((64, 0), "must divide"),
        ((64, (8, 8)), "must divide"),
        ((1 << 20, 1 << 20), "work-items"),
        (((1 << 40, 1 << 40), None), "too large"),
    ]:
        with pytest.raises(ValueError, match=message):
            AXPY(x, x, 1, global_size=sizes[0], local_size=sizes[1])
    with pytest.raises(ValueError, match="requires work-groups"):
        MIXED(*mixed_arguments(), global_size=(2, 2), local_size=(1, 1))
    axpy(x[:0], x[:0])
    np.testing.assert_array_equal(x, HOST)
    x.close()
    with pytest.raises(nd.ClosedError):
        AXPY(x, x, 1, global_size=1)


@pytest.mark.parametrize(
    "view",
    [lambda a: a[:2], lambda a: a[3:5], lambda a: a[:, 1], lambda a: a[::-1, 2], np.transpose],
)
def test_a_view_arrives_in_c_order_and_only_it_is_written(view):
    y, x, expected = nd.array(HOST), nd.array(HOST * 3), HOST.copy()
    axpy(view(y), view(x))
    axpy(view(y), view(y))
    ordered = np.arange(view(HOST).size, dtype="float32")
    axpy(view(y), ordered)  # which may be a NumPy array, since it is only read
    view(expected)[...] = view(HOST) * 21 + 2 * ordered.reshape(view(HOST).shape)
    np.testing.assert_array_equal(y, expected)


def test_views_that_overlap_are_refused_and_those_that_interleave_are_not():
    x = nd.array(HOST)
    with pytest.raises(ValueError, match="overlap"):
        axpy(x[1:], x[:-1])
    axpy(x[:, 1], x[:, 2])
    np.testing.assert_array_equal(x.to_numpy()[:, 1], HOST[:, 1] + 2 * HOST[:, 2])


def test_two_arrays_over_the_same_numpy_memory_are_refused():
    host = HOST.flatten()
    first, second = nd.asarray(host[:-1], copy=False), nd.asarray(host[1:], copy=False)
    with pytest.raises(ValueError, match="overlap"):
        axpy(second, first)
    axpy(first[:8], second[7:])
    np.testing.assert_array_equal(host[:8], HOST[0] + 2 * HOST[1])


def test_halves_rows_and_records_are_checked_and_an_edited_header_is_read_again(tmp_path):
    source = """#include "value.h"
    typedef half stored;
    struct pair { char a; float b; };
    kernel void k(global stored *h, global const float (*rows)[2], global const struct pair *p) {
        vstore_half(VALUE + rows[1][0] + p[1].b, 0, h);
    }"""
    (tmp_path / "value.h").write_text("#define VALUE 100")
    kernel = nd.Kernel(source, "k", options=f"-I {tmp_path}")
    h, pairs = nd.empty(1, "float16"), np.array([(0, 0), (0, 0.5)], np.dtype("i1,f4", align=True))
    kernel(h, HOST, pairs, global_size=1)
    assert h.tolist() == [102.5]
    for arguments, error, message in [
        ((nd.empty(1, "bfloat16"), HOST, pairs), TypeError, "float16, not of bfloat16"),
        ((h, HOST.astype("int32"), pairs), TypeError, "float32, not of int32"),
        ((h, HOST, np.zeros(8, "i1,f4")), ValueError, "align=True"),
    ]:
        with pytest.raises(error, match=message):
            kernel(*arguments, global_size=1)
    (tmp_path / "value.h").write_text("#error edited")
    with pytest.raises(nd.DeviceError, match="edited"):
        nd.Kernel(source, "k", options=f"-I {tmp_path}").build()


def test_buffers_and_scalar_arrays_are_arguments():
    y = nd.DataBuffer.from_data(HOST.ravel())
    axpy(y.view(8, 8), y.view(0, 8), nd.array(HOST)[0, 3])
    assert y.tolist()[8:16] == (HOST[1] + 3 * HOST[0]).tolist()


def test_memory_that_numpy_shares_sees_the_write():
    y = nd.array(HOST)
    shared = np.asarray(y, copy=False)
    shared += 1
    axpy(y, nd.array(HOST))
    np.testing.assert_array_equal(shared, HOST * 3 + 1)
    with pytest.raises(BufferError, match="shared with the host"):
        nd.to_pyopencl(y)


def test_a_write_is_known_to_what_depends_on_versions():
    fill = nd.Kernel("kernel void fill(global long *i) { i[0] = 1000; }", "fill")
    indices = nd.arange(4)  # whose range is remembered
    nd.sync(indices)
    fill(indices, global_size=1)
    with pytest.raises(IndexError):
        nd.array(HOST)[indices]


def test_gradients_are_never_silently_wrong():
    w, c, other = nd.array(HOST), nd.array(HOST), nd.array(HOST)
    w.requires_grad = True
    with nd.GradientCollector() as collector:
        for y, x in (w, other), (other, w), (other[1], w[2]):
            with pytest.raises(RuntimeError, match="axpy has no gradient rule"):
                axpy(y, x)
        with pytest.raises(RuntimeError):
            nd.to_pyopencl(w)
        product = w * c
        axpy(c, other)
        with pytest.raises(RuntimeError, match="overwritten|written|changed"):
            collector.backward(product, nd.array(HOST))


def test_errors_of_the_build_have_the_compilers_log(capfd):
    with pytest.raises(nd.DeviceError, match=r"(?s)could not build the kernel 'k'.*no_such_name"):
        nd.Kernel("kernel void k(global int *x) { x[0] = no_such_name; }", "k").build()
    with pytest.raises(ValueError, match="no kernel named 'saxpy'; it has: axpy"):
        nd.Kernel(AXPY.source, "saxpy").build()
    with pytest.raises(TypeError, match="image2d_t"):
        nd.Kernel("kernel void k(read_only image2d_t picture) {}", "k").build()
    with pytest.raises(TypeError, match="source must be a str"):
        nd.Kernel(b"", "k")


def test_cpu_says_that_it_cannot():
    x = nd.array(HOST, device="cpu")
    for call in lambda: axpy(x, x), lambda: nd.to_pyopencl(x), lambda: nd.pyopencl_queue("cpu"):
        with pytest.raises(nd.DeviceError, match="cpu device.*opencl"):
            call()


def test_a_stored_pickle_of_version_1_loads():
    stored = b"cndres._kernels\n_restore_kernel\n(I1\nVkernel void idle() {}\nVidle\nV-w\ntR."
    kernel = pickle.loads(stored)
    assert kernel.__reduce__()[1] == (1, "kernel void idle() {}", "idle", "-w")


def test_it_is_built_once_and_shows_in_a_profile(opencl):
    assert [(p.name, p.const) for p in AXPY.build()] == [("y", False), ("x", True), ("a", False)]
    y, x = nd.array(HOST), nd.array(HOST)
    with nd.profile() as p:
        pickle.loads(pickle.dumps(AXPY))(y, x, 1, global_size=64, local_size=1)
    (event,) = p.events
    assert event[:8] == ("kernel", ("axpy",), opencl.name, (64,), None, 256, 256, "custom")


def test_threads_share_a_kernel(opencl):
    x = nd.array(HOST)
    results = [nd.array(HOST) for _ in range(4)]

    def work(number):
        for _ in range(50):
            axpy(results[number], x, number)

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, result in enumerate(results):
        np.testing.assert_array_equal(result, HOST * (1 + 50 * number))


def test_pyopencl_and_ndres_take_turns_on_one_block(opencl):
    x = nd.array(HOST) + 1
    before = nd.stats(opencl)
    theirs = nd.to_pyopencl(x)
    assert theirs.queue.int_ptr == opencl.cl_queue and theirs.context.int_ptr == opencl.cl_context
    earlier = x + 1
    cl.enqueue_fill_buffer(theirs.queue, theirs.base_data, np.float32(7), 0, 32)
    x += 1
    assert nd.stats(opencl)["bytes_to_host"] == before["bytes_to_host"]
    np.testing.assert_array_equal(theirs.get(), np.where(HOST < 8, 8, HOST + 2))
    np.testing.assert_array_equal(earlier, HOST + 2)


def test_views_pass_both_ways_and_come_back_as_views():
    x = nd.array(HOST)
    np.testing.assert_array_equal(nd.to_pyopencl(x[2:4]).get(), HOST[2:4])
    np.testing.assert_array_equal(nd.to_pyopencl(x.T).get(), HOST.T)
    back = nd.from_pyopencl(nd.to_pyopencl(x[::-1])[:, 1])
    assert back.buffer.storage_id == x.buffer.storage_id
    np.testing.assert_array_equal(back, HOST[::-1, 1])
    assert nd.from_pyopencl(nd.to_pyopencl(x[:0])).shape == (0, 8)
    assert nd.to_pyopencl(x.buffer).shape == (64,)


def test_exported_memory_outlives_its_scope_and_then_is_released(opencl):
    before = nd.stats(opencl)
    with nd.NDManager():
        theirs = nd.to_pyopencl(nd.array(HOST))[1:]
    others = [nd.array(HOST * 0) for _ in range(3)]
    np.testing.assert_array_equal(theirs.get(), HOST[1:])
    assert nd.stats(opencl)["exported_bytes"] == before["exported_bytes"] + HOST.nbytes
    del theirs, others
    assert nd.stats(opencl)["live_bytes"] == before["live_bytes"]


@pytest.mark.parametrize("scope", [nd.NDManager, nd.Workspace])
def test_a_mapping_of_exported_memory_is_never_given_to_another_array(opencl, scope):
    before = nd.stats(opencl)["live_bytes"]
    with scope() as manager:
        mapping = nd.to_pyopencl(nd.array(HOST)).map_to_host()
        nd.array(HOST * 0).to_numpy()
    manager.close()
    np.testing.assert_array_equal(mapping, HOST)
    assert nd.stats(opencl)["live_bytes"] == before


def test_a_sub_buffer_keeps_the_memory_shared():
    x, seen = nd.array(HOST), np.empty(8, "float32")
    part = nd.to_pyopencl(x).base_data.get_sub_region(0, seen.nbytes)
    x += 1
    cl.enqueue_copy(nd.pyopencl_queue(), seen, part)
    np.testing.assert_array_equal(seen, HOST[0] + 1)


def test_exported_memory_is_known_in_another_wrapper():
    x = nd.array(HOST)
    theirs = nd.to_pyopencl(x)
    memory = cl.Buffer.from_int_ptr(theirs.base_data.int_ptr)
    x[...] = nd.from_pyopencl(cla.Array(theirs.queue, x.shape, x.dtype, data=memory))[::-1]
    np.testing.assert_array_equal(x, HOST[::-1])


def test_an_export_ends_sharing_when_it_dies():
    x = nd.array(HOST)
    theirs = nd.to_pyopencl(x)
    assert not nd.explain(x + 1).kernels
    with pytest.raises(ValueError, match="PyOpenCL"):
        np.asarray(x, copy=False)
    del theirs
    assert nd.explain(x + 1).kernels


def test_imported_memory_outlives_its_array_and_stays_out_of_its_pool():
    queue = nd.pyopencl_queue()
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    theirs = cla.to_device(queue, HOST, allocator=pool)
    x = nd.from_pyopencl(theirs[2:])
    axpy(x, x)
    np.testing.assert_array_equal(theirs.get()[2:], HOST[2:] * 3)
    del theirs
    gc.collect()
    other = cla.to_device(queue, HOST * 0, allocator=pool)
    np.testing.assert_array_equal(x, HOST[2:] * 3)
    del x, other
    assert pool.active_blocks == 0


def test_what_cannot_be_shared_with_pyopencl_is_refused():
    queue = nd.pyopencl_queue()
    with pytest.raises(ValueError, match="another OpenCL context"):
        nd.from_pyopencl(cla.to_device(cl.CommandQueue(cl.Context([queue.device])), HOST))
    with pytest.raises(ValueError, match="another queue"):
        nd.from_pyopencl(cla.to_device(cl.CommandQueue(queue.context), HOST))
    with pytest.raises(TypeError):
        nd.from_pyopencl(cla.to_device(queue, np.zeros(2, "i4,f4")))
    with pytest.raises(TypeError, match="ndarray"):
        nd.from_pyopencl(HOST)
    with pytest.raises(ValueError, match="read-only"):
        nd.to_pyopencl(nd.broadcast_to(nd.array(HOST), (2, 8, 8)))


def test_both_work_on_a_device_with_memory_of_its_own_and_end_cleanly():
    code = f"""
import numpy as np, ndres as nd
y = nd.array(np.ones(8, "f"), device="opencl")
theirs = nd.to_pyopencl(y)
axpy = nd.Kernel({AXPY.source!r}, "axpy")
axpy(nd.from_pyopencl(theirs)[4:], y[:4], 2, global_size=4, local_size=1)
print(*theirs.get())
"""
    environment = os.environ | {"NDRES_OPENCL_MASK": "cpu,unified"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "1.0 1.0 1.0 1.0 3.0 3.0 3.0 3.0\n"
