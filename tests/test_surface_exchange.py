"""DLPack in both directions, and what the Array API lets a library ask."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import DTYPES, NUMPY_DTYPES, sample

import ndres as nd

VIEWS = [lambda x: x, lambda x: x.T[::-1, ::2], lambda x: x[:0], lambda x: x[1, 2, ...]]


class Foreign:
    """An array of a library that ndres does not know."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_shares_memory_in_both_directions(cpu, dtype):
    for view in VIEWS:
        host, x = view(sample((3, 4), dtype)), view(nd.array(sample((3, 4), dtype)))
        exported, imported = np.from_dlpack(x), nd.from_dlpack(host)
        assert_array_equal(exported, host, strict=True)
        assert_array_equal(imported.to_numpy(), host, strict=True)
        x[...] = imported[...] = False
        assert not host.any()
        if min(x.strides, default=0) < 0:  # a copy, since PyTorch aborts on such a capsule
            assert min(exported.strides) > 0 and not exported.flags.writeable
        else:
            assert not exported.any()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_a_round_trip(device, dtype):
    host = sample(5, dtype)
    back = nd.from_dlpack(Foreign(nd.array(host)))
    assert back.device == "cpu"
    assert_array_equal(back.to_numpy(), host, strict=True)


def test_copies_share_nothing(cpu):
    host, x = np.ones(3), nd.ones(3)
    imported, exported = nd.from_dlpack(host, copy=True), np.from_dlpack(x, copy=True)
    host[:] = x[:] = 7
    assert imported.tolist() == exported.tolist() == [1, 1, 1]


def test_an_export_sees_pending_work_and_outlives_the_scope():
    with nd.NDManager("cpu"):
        exported = np.from_dlpack(nd.arange(10_000) * 2)
    nd.sync(nd.ones(10_000, "int64", device="cpu"))
    assert_array_equal(exported, np.arange(10_000) * 2)


def test_read_only_memory_stays_protected(cpu):
    x = nd.broadcast_to(nd.arange(3), (2, 3))
    assert not np.from_dlpack(x).flags.writeable
    assert nd.from_dlpack(np.broadcast_to(np.arange(3), (2, 3))).readonly
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)  # an unversioned capsule cannot say so


def test_opencl_exports_only_by_a_download_that_is_asked_for():
    x = nd.from_dlpack(np.arange(3), device="opencl")
    assert x.__dlpack_device__()[0] == 4
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    assert nd.from_dlpack(x).device == x.device
    for refused in (
        lambda: x.__dlpack__(),
        lambda: x.__dlpack__(dl_device=(1, 0), copy=False),
        lambda: x.__dlpack__(dl_device=(1, 0), stream=1),
        lambda: nd.from_dlpack(Foreign(x), copy=False),
    ):
        with pytest.raises(BufferError):
            refused()


def test_a_closed_array_is_not_exported(cpu):
    x = nd.ones(3)
    x.close()
    with pytest.raises(nd.ClosedError):
        x.__dlpack__()


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "bfloat16", "complex64"])
def test_pytorch_shares_memory_in_both_directions(cpu, dtype):
    torch = pytest.importorskip("torch")
    x = nd.array(sample((3, 4), dtype))
    tensor = torch.from_dlpack(x.T)
    assert (tensor.dtype, tensor.tolist()) == (getattr(torch, dtype), x.T.tolist())
    back = nd.from_dlpack(tensor[1:])
    assert (back.dtype, back.tolist()) == (x.dtype, x.T[1:].tolist())
    back[...] = False
    assert not tensor[1:].any() and not x[:, 1:].any()
    assert torch.from_dlpack(x[::-1]).tolist() == x[::-1].tolist()


def test_the_namespace_describes_itself(device):
    x, info = nd.ones(2), nd.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is nd
    with pytest.raises(ValueError, match="2020.10"):
        x.__array_namespace__(api_version="2020.10")
    theirs = np.__array_namespace_info__()
    assert info.default_device() == device and device in info.devices()
    assert info.default_dtypes(device=device) == theirs.default_dtypes()
    assert info.dtypes(kind=("bool", "integral")) == theirs.dtypes(kind=("bool", "integral"))
    most = info.capabilities()["max dimensions"]
    assert nd.ones((1,) * most).ndim == most
    with pytest.raises(ValueError):
        nd.ones((1,) * (most + 1))


def test_bfloat16_is_a_real_floating_type():
    info = nd.finfo(nd.bfloat16)
    assert (info.bits, info.eps, info.max) == (16, 2**-7, (2 - 2**-7) * 2**127)
    assert nd.isdtype(nd.bfloat16, "real floating") and not nd.isdtype(nd.bfloat16, "integral")
    assert nd.nan_to_num(nd.full(1, np.inf, nd.bfloat16, device="cpu")).item() == info.max
