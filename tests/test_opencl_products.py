"""Matrix products on OpenCL: as reductions, by the tiled kernel, and by CLBlast.

test_opencl_devices.py runs this file again with the kernel shapes for GPUs.
"""

from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd
from ndres import _core

rng = np.random.default_rng(0)


def whole_numbers(shape, dtype):
    """Their products are exact in any order."""
    if dtype is np.bool_:
        return rng.random(shape) < 0.05
    if np.issubdtype(dtype, np.integer):
        return rng.integers(0, 2**63, shape).astype(dtype)
    real, imaginary = rng.integers(-9, 10, (2, *shape))
    return (real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real).astype(
        dtype
    )


def multiply(a, b, view_a=lambda x: x, view_b=lambda x: x):
    """Checks the product of two views, and returns how many BLAS calls it took."""
    with nd.NDManager(device="opencl"), nd.fallback("error"):
        before = nd.stats("opencl")["blas_calls"]
        result = (view_a(nd.array(a)) @ view_b(nd.array(b))).to_numpy()
        assert_array_equal(result, view_a(a) @ view_b(b), strict=True)
        return nd.stats("opencl")["blas_calls"] - before


@pytest.fixture
def choose():
    """Sends a dtype's large products to CLBlast or to the tiled kernel, whichever is faster."""
    device = nd.Device("opencl")
    with ExitStack() as stack:

        def send(dtype, by_clblast):
            before, parameters, _ = _core._gemm_choice(device, dtype)
            stack.callback(_core._choose_gemm, device, dtype, before, parameters)
            assert _core._choose_gemm(device, dtype, by_clblast, parameters)

        yield send


def transposed(x):
    return x.mT


def inner_part(x):
    return x[..., 1:, 2:-1]


@pytest.mark.parametrize("dtype", [np.bool_, np.int16, np.uint64, np.float32, np.complex128])
def test_small_products_use_the_tiled_kernel(dtype):
    assert multiply(whole_numbers((101, 300), dtype), whole_numbers((300, 67), dtype)) == 0
    a, b = whole_numbers((33, 17), dtype), whole_numbers((70, 33), dtype)
    assert multiply(a, b, transposed, transposed) == 0


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 1, 17, 20), (5, 20, 33)),
        ((4, 3, 17, 20), (20, 33)),
        ((17, 1), (6, 1, 33)),
        ((200_001,), (200_001,)),
        ((301, 70), (70,)),
        ((70,), (70, 301)),
        ((1001, 3, 3), (1001, 3, 3)),
        ((1, 1), (1, 1)),
    ],
)
def test_batches_vectors_and_tiny_matrices(a_shape, b_shape):
    assert multiply(whole_numbers(a_shape, np.float32), whole_numbers(b_shape, np.float32)) == 0


@pytest.mark.parametrize("dtype", [np.bool_, np.float32])
def test_a_long_inner_axis_is_cut_into_parts(dtype):
    a, b = whole_numbers((20_011, 17), dtype), whole_numbers((20_011, 19), dtype)
    a[:-1, 3] = 0  # so that one row of the result has only the last term
    a[-1] = 1
    launches = nd.stats("opencl")["kernels"]
    multiply(a, b, transposed)
    assert nd.stats("opencl")["kernels"] - launches == 2


def test_a_reversed_batch():
    a, b = whole_numbers((5, 20, 33), np.float32), whole_numbers((5, 31, 35), np.float32)
    multiply(a, b, lambda x: inner_part(x[::-1]), inner_part)


@pytest.mark.parametrize("by_clblast", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_large_products_are_blas_calls_made_as_chosen(dtype, by_clblast, choose):
    choose(dtype, by_clblast)
    launches = nd.stats("opencl")["kernels"]
    a, b = whole_numbers((301, 273), dtype), whole_numbers((271, 290), dtype)
    assert multiply(a, b, inner_part, inner_part) == 1
    assert multiply(a[:, :271].T.copy(), b.T.copy(), transposed, transposed) == 1
    assert nd.stats("opencl")["kernels"] - launches == (0 if by_clblast else 2)


def test_clblast_ignores_what_its_result_block_held(choose):
    choose(np.float32, True)
    host = whole_numbers((256, 256), np.float32)
    with nd.NDManager(device="opencl"):
        x = nd.array(host)
        nd.array(np.full((256, 256), np.nan, np.float32)).close()
        assert_array_equal((x @ x).to_numpy(), host @ host)


def test_a_product_needs_no_room_for_clblasts_temporaries(choose):
    choose(np.float32, True)
    a = whole_numbers((301, 301), np.float32)
    nd.trim("opencl")
    nd.set_memory_limit(nd.stats("opencl")["live_bytes"] * 17 // 16 + int(3.5 * a.nbytes), "opencl")
    try:
        assert multiply(a, a) == 0
    finally:
        nd.set_memory_limit(None, "opencl")


def test_a_large_batch_of_small_matrices():
    multiply(whole_numbers((300, 40, 41), np.float32), whole_numbers((300, 41, 42), np.float32))
