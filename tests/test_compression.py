"""nd.compression: exact round trips, the stated error bounds, and bad bytes."""

import copy
import gzip
import json
import pickle
import struct
import sys
import tracemalloc
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import zstandard
from numpy.testing import assert_array_equal

import ndres as nd
from ndres.compression import CODECS, Compressed, compress, from_bytes

SAMPLES = Path(__file__).with_name("samples")
DTYPES = sorted({value.name for value in vars(nd).values() if isinstance(value, np.dtype)})
LOSSLESS = {"none": bytes, "gzip": gzip.decompress, "zstd": zstandard.decompress}
LOSSY = ["float16", "bfloat16", "int8"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
HOST = np.linspace(-3, 3, 24, dtype="float32").reshape(2, 3, 4)


def split(data):
    """The header's fields and the payload, as docs/files.md lays them out."""
    magic, version, length = struct.unpack_from("<6sHI", data)
    assert (magic, version) == (b"NDRESZ", 1)
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    return json.loads(data[12 : 12 + length]), data[12 + length : -4]


def join(fields, payload, version=1):
    text = json.dumps(fields | {"payload_bytes": len(payload)}).encode()
    data = struct.pack("<6sHI", b"NDRESZ", version, len(text)) + text + payload
    return data + zlib.crc32(data).to_bytes(4, "little")


def assert_within_bound(found, host, codec):
    assert (found.dtype, found.shape) == (host.dtype, host.shape)
    info = ml_dtypes.finfo(host.dtype)
    found, host = (a.astype(np.float64).astype(np.longdouble) for a in (found.to_numpy(), host))
    finite = np.isfinite(host)
    assert_array_equal(found[~finite], host[~finite])
    size = abs(host[finite])
    peak = size.max(initial=0)
    bound = {
        "float16": np.maximum(2.0**-11 * size, 2.0**-38 * peak),
        "bfloat16": np.maximum(2.0**-8 * size, 2.0**-259 * peak),
        "int8": (1 / 252 + 2 * float(info.eps)) * peak,
    }[codec]
    assert np.all(abs(found[finite] - host[finite]) <= bound + float(info.smallest_subnormal))


def awkward_arrays(dtype):
    """All of one length, which spares OpenCL some kernels."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    largest, least = float(info.max), float(info.smallest_subnormal)
    for scale in 0, least, least * 300, float(info.tiny), 1e-3, 1, 6e4, largest / 3, largest:
        for spread in 1, 2.0 ** -rng.uniform(0, 300, 5000), 2.0 ** -rng.uniform(0, 45, 5000):
            values = rng.uniform(-1, 1, 5000) * spread * scale
            values[:6] = scale, -scale, np.nan, np.inf, -np.inf, 0
            yield values.astype(dtype)
    yield np.full(5000, np.nan, dtype)


@pytest.mark.parametrize("codec", LOSSLESS)
def test_lossless_codecs_keep_every_bit(device, codec):
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        for shape in (), (0, 3), (7, 5), (300_000,) * (dtype == "int16"):
            count = int(np.prod(shape)) * np.dtype(dtype).itemsize
            data = rng.integers(0, 2 if dtype == "bool" else 256, count, "uint8").tobytes()
            packed = compress(nd.array(np.frombuffer(data, dtype).reshape(shape)), codec)
            assert LOSSLESS[codec](split(packed.to_bytes())[1]) == data
            for x in packed.decompress(), from_bytes(packed.to_bytes()).decompress():
                assert (x.dtype, x.shape, x.device) == (dtype, shape, device)
                assert x.to_numpy().tobytes() == data and not x.readonly


@pytest.mark.parametrize("codec", LOSSY)
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_error_bounds_hold_over_the_whole_range(cpu, codec, dtype):
    for host in awkward_arrays(dtype):
        assert_within_bound(compress(nd.array(host), codec).decompress(), host, codec)


@pytest.mark.parametrize("codec", LOSSY)
def test_lossy_codecs_run_on_the_device_within_their_bounds(device, codec):
    for host in awkward_arrays("float32"):
        x = nd.array(host)
        before = nd.stats()
        with nd.fallback("error"):
            packed = compress(x, codec)
            found = packed.decompress()
        assert nd.stats()["bytes_to_host"] - before["bytes_to_host"] <= 8
        assert packed.resource_arrays()[0].device == found.device == device
        assert_within_bound(found, host, codec)


@pytest.mark.parametrize("codec", FLOATS[:2])
def test_ordinary_values_round_as_a_cast_does(cpu, codec):
    assert_array_equal(compress(HOST, codec).decompress(), HOST.astype(codec).astype("float32"))
    every = np.arange(1 << 16, dtype="uint16").view(codec)
    with np.errstate(invalid="ignore"):
        found = compress(every, codec).decompress().astype("float32")
        assert_array_equal(found, every.astype("float32"))


@pytest.mark.parametrize("codec", CODECS)
def test_any_layout_and_complex_numbers(cpu, codec):
    for host in HOST, HOST + 1j * HOST[::-1], HOST.astype(complex):
        for view in [
            lambda x: x.T,
            lambda x: x[::-1, :, ::2],
            lambda x: x[0, :1, 1],
            lambda x: x[1, 2, 3],
            lambda x: x[:, :0],
        ]:
            found = from_bytes(compress(view(nd.array(host)), codec).to_bytes()).decompress()
            np.testing.assert_allclose(found.to_numpy(), view(host), atol=0.02, strict=True)


@pytest.mark.parametrize("codec", CODECS)
def test_it_is_a_resource_with_a_descriptor(cpu, codec):
    nd.sync()
    before = nd.stats()["live_bytes"]
    with nd.NDManager() as m:
        x = nd.ones((100, 500), "float32")
        packed, dropped = m.keep(compress(x, codec)), compress(x, codec)
        x += 1
    size = len(split(packed.to_bytes())[1])
    assert packed.descriptor == (codec, codec in LOSSY, "f4", (100, 500), 200_000, size, 50_000, 4)
    expected = {"none": 200_000, "float16": 100_000, "bfloat16": 100_000, "int8": 50_000}
    assert size == expected[codec] if codec in expected else size < 1000
    assert nd.stats()["live_bytes"] - before < 1.1 * size + 256
    assert (packed.decompress() == 1).all() and codec in repr(packed)
    packed.close()
    assert nd.stats()["live_bytes"] == before and "closed" in repr(dropped)
    for use in dropped.decompress, dropped.to_bytes, packed.decompress:
        with pytest.raises(nd.ClosedError):
            use()


@pytest.mark.parametrize("codec", ["gzip", "int8"])
def test_outside_a_block_results_join_the_operands_manager(codec):
    m = nd.NDManager("cpu")
    packed = compress(m.array(HOST), codec)
    assert packed.manager is m and packed.decompress().manager is m
    m.close()


@pytest.mark.parametrize("codec", ["none", "float16"])
def test_results_are_independent_and_go_to_any_device(cpu, codec):
    packed = compress(HOST.astype("float16"), codec)
    packed.decompress().fill(0)
    for twin in packed, pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed):
        assert_array_equal(twin.decompress(), HOST.astype("float16"))
    assert packed.decompress("opencl").device == "opencl"
    assert Compressed.from_bytes(packed.to_bytes(), "opencl").decompress().device == "opencl"


@pytest.mark.parametrize("codec", CODECS)
def test_the_stored_samples_decompress(cpu, codec):
    x = from_bytes((SAMPLES / f"compressed-1.{codec}").read_bytes()).decompress()
    assert_array_equal(x, np.float32([[-252, 2, 0], [np.nan, np.inf, -np.inf]]), strict=True)


@pytest.mark.parametrize("codec", CODECS)
def test_any_cut_or_damage_is_noticed(cpu, codec):
    data = compress(HOST, codec).to_bytes()
    for position in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            from_bytes(data[:position])
        with pytest.raises(ValueError, match="cannot read the compressed bytes"):
            from_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
    with pytest.raises(ValueError, match="too long"):
        from_bytes(data + b"\0")


@pytest.mark.parametrize("codec", CODECS)
def test_a_header_that_disagrees_with_the_data_allocates_nothing_large(cpu, codec):
    fields, payload = split(compress(HOST, codec).to_bytes())
    changes = [{"shape": shape} for shape in ([2**30 + 24], [10**30], [2], [-24], [2.0], 24)]
    changes += [{"codec": "lzma"}, {"codec": []}, {"dtype": "object"}, {"peak": float("nan")}]
    tracemalloc.start()
    try:
        for change in changes:
            with pytest.raises(ValueError, match="shape|codec|dtype|peak"):
                from_bytes(join(fields | change, payload)).decompress()
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError):
        from_bytes(join(fields, payload[:-8])).decompress()
    with pytest.raises(ValueError, match="version 2.*upgrade"):
        from_bytes(join(fields, payload, version=2))


def test_bad_arguments_are_named(cpu, monkeypatch):
    with pytest.raises(ValueError, match="one of .*'zstd'"):
        compress(HOST, "lz4")
    with pytest.raises(TypeError, match="takes floats, not int64"):
        compress([1, 2], "int8")
    for codec, level in ("int8", 1), ("gzip", 10), ("zstd", 99):
        with pytest.raises(ValueError, match="level"):
            compress(HOST, codec, level=level)
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(ImportError, match="pip install zstandard"):
        compress(HOST, "zstd")
