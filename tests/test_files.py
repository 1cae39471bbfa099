"""save and load, against NumPy's and the safetensors package's own readers and writers."""

import errno
import gzip
import io
import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_array_equal

import ndres as nd

ROOT = Path(__file__).parent.parent
SAMPLES = Path(__file__).with_name("samples")
FORMATS = ["npy", "npz", "safetensors"]
ARCHIVES = FORMATS[1:]
DTYPES = sorted({value.name for value in vars(nd).values() if isinstance(value, np.dtype)})
HOST = np.arange(24, dtype="float32").reshape(2, 3, 4)


def noise(shape, dtype, seed=0):
    """Any bits, NaN's payloads included."""
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 256, count, "uint8")
    return data.view(dtype).reshape(shape)


def assert_same(x, host, device=None):
    assert isinstance(x, nd.NDArray) and x.device == (device or nd.Device(None))
    assert (x.dtype, x.shape) == (host.dtype, host.shape)
    assert x.to_numpy().tobytes() == host.tobytes()


def saved(value, form, **options):
    stream = io.BytesIO()
    nd.save(stream, value, format=form, **options)
    return stream.getvalue()


def write_by_reference(path, host):
    """Writes `host` under the key "x", where the format has keys."""
    if path.suffix == ".npy":
        np.save(path, host)
    elif path.suffix == ".npz":
        np.savez(path, x=host)
    else:
        safetensors.numpy.save_file({"x": np.asarray(host, order="C")}, path)


def only(loaded):
    return loaded["x"] if isinstance(loaded, dict) else loaded


def run_python(code, *args):
    return subprocess.run([sys.executable, "-c", code, *args], cwd=ROOT, capture_output=True)


# Values


@pytest.mark.parametrize("form", FORMATS)
def test_every_dtype_and_shape_comes_back_bit_for_bit(device, tmp_path, form):
    path = tmp_path / f"x.{form}"
    for dtype in set(DTYPES) - {"complex128" if form == "safetensors" else ""}:
        for shape in [(), (0,), (2, 0, 3), (5,), (3, 70)]:
            host = noise(shape, dtype)
            nd.save(path, nd.array(host))
            assert_same(nd.load(path), host)
            write_by_reference(path, host)
            assert_same(only(nd.load(path)), host)
            assert_same(only(nd.load(path, "r")), host)


@pytest.mark.parametrize("form", FORMATS)
def test_other_readers_get_any_view_right(cpu, tmp_path, form):
    path = tmp_path / f"x.{form}"
    views = [
        lambda x: x.T,
        lambda x: x[::-1, :, ::2],
        lambda x: x.transpose(1, 0, 2),
        lambda x: x[1, 2, 3],
        lambda x: np.broadcast_to(x[0, 0], (3, 4)),
        lambda x: x * 2 + 1,
    ]
    for view in views:
        x = view(nd.array(HOST))
        nd.save(path, x if form == "npy" else {"x": x})
        found = safetensors.numpy.load_file(path) if form == "safetensors" else np.load(path)
        assert_array_equal(found if form == "npy" else found["x"], view(HOST), strict=True)


def test_npy_has_the_bytes_that_numpy_writes(cpu):
    for host in HOST, HOST.T, HOST.astype(nd.bfloat16), np.float64(3), np.zeros(2, "i2,f4"):
        expected = io.BytesIO()
        np.save(expected, host)
        assert saved(host, "npy") == expected.getvalue()


@pytest.mark.parametrize("mode", [None, "r", "c"])
def test_files_as_they_are_really_saved(device, tmp_path, mode):
    big = noise((300, 500), "int32")
    arrays = {"fortran": np.asfortranarray(HOST), "swapped": HOST.astype(">f4"), "big": big}
    arrays |= {"zeros": np.zeros((700, 1001), "int32"), "dir/é": HOST}
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez_compressed(tmp_path / "deflated.npz", **arrays)
    archives = [nd.load(tmp_path / name, mode) for name in ("plain.npz", "deflated.npz")]
    for key, host in arrays.items():
        native = host.astype(host.dtype.newbyteorder("="))
        for version in (1, 0), (2, 0), (3, 0):
            with open(tmp_path / "x.npy", "wb") as stream:
                np.lib.format.write_array(stream, host, version)
            x = nd.load(tmp_path / "x.npy", mode)
            assert_same(x, native)
            assert x.strides == native.strides
            x.close()  # before NumPy truncates what it maps
        for archive in archives:
            assert_same(archive[key], native)


@pytest.mark.parametrize("mode", [None, "r"])
def test_unaligned_safetensors(device, tmp_path, mode):
    header = {
        "b": {"dtype": "F32", "shape": [2, 3, 4], "data_offsets": [3, 99]},
        "a": {"dtype": "U8", "shape": [3], "data_offsets": [0, 3]},
    }
    for padding in range(4):
        text = json.dumps(header).encode() + b" " * padding
        path = tmp_path / f"{padding}.safetensors"
        path.write_bytes(len(text).to_bytes(8, "little") + text + b"\1\2\3" + HOST.tobytes())
        loaded = nd.load(path, mode)
        assert_same(loaded["a"], np.uint8([1, 2, 3]))
        assert_same(loaded["b"], HOST)


def test_what_ndres_has_no_dtype_for_stays_numpys(cpu, tmp_path):
    with pytest.warns(UserWarning, match="format 3.0"):
        arrays = {"days": np.arange(3).astype("M8[D]"), "rows": np.ones(2, [("温度", "f4")])}
        nd.savez(tmp_path / "x", **arrays, raw=np.array([b"ab"]))
    with zipfile.ZipFile(tmp_path / "x.npz", "a") as archive:
        archive.writestr("readme.txt", "hello")
    for mode in None, "r":
        loaded = nd.load(tmp_path / "x.npz", mode)
        assert loaded["readme.txt"] == b"hello" and loaded["raw"][0] == b"ab"
        for key, host in arrays.items():
            assert_array_equal(loaded[key], host, strict=True)


def test_strings_are_saved_as_numpys_and_load_as_ndress(device, tmp_path):
    for texts in [["a", "é"], ["", "東\0京"]], "one", [""], np.array([], str):
        nd.save(tmp_path / "x.npy", nd.array(texts))
        assert_array_equal(np.load(tmp_path / "x.npy"), np.array(texts), strict=True)
        nd.savez(tmp_path / "x.npz", x=np.array(texts, ">U5").T)
        for found in nd.load(tmp_path / "x.npy", "r"), nd.load(tmp_path / "x.npz")["x"].T:
            assert type(found) is nd.StringArray and found.tolist() == np.array(texts).tolist()
    with pytest.raises(ValueError, match="ends with NUL"):
        saved(nd.array(["a\0"]), "npy")
    with pytest.raises(TypeError, match="save it as .npz"):
        saved(nd.array(["a"]), "safetensors")
    with pytest.raises(ValueError, match="not Unicode"):
        nd.load(io.BytesIO(saved(nd.array(["a"]), "npy")[:-1] + b"\xff"))


# Containers


@pytest.mark.parametrize("form", ARCHIVES)
@pytest.mark.parametrize(
    "names", [[], ["z", "a", None], ["w", "w"], [None, "arr_0"], ["arr_0", ""], [None] * 12]
)
def test_a_list_keeps_its_order_and_names(cpu, form, names):
    arrays = nd.NDList(nd.full(2, i, DTYPES[i + 4 - 4 * (i > 9)]) for i in range(len(names)))
    for x, name in zip(arrays, names, strict=True):
        x.name = name
    loaded = nd.load(io.BytesIO(saved(arrays, form)))
    assert type(loaded) is nd.NDList and [x.name for x in loaded] == names
    for x, original in zip(loaded, arrays, strict=True):
        assert_same(x, original.to_numpy())


@pytest.mark.parametrize("form", ARCHIVES)
def test_the_stored_sample_of_a_list_loads(cpu, form):
    loaded = nd.load(SAMPLES / f"list-1.{form}")
    assert [(x.name, x.tolist()) for x in loaded] == [("w", [1, 2]), (None, 3.5), ("w", [True])]


def test_a_newer_note_is_refused_and_a_stale_one_is_ignored(cpu, tmp_path):
    data = saved(nd.NDList([nd.ones(2)]), "safetensors")
    with pytest.raises(ValueError, match="version 2.*upgrade"):
        nd.load(io.BytesIO(data.replace(b': 1, \\"kind', b': 2, \\"kind')))
    nd.save(tmp_path / "x.npz", nd.ones(2))
    with zipfile.ZipFile(tmp_path / "x.npz", "a") as archive:
        archive.writestr("more.npy", saved(HOST, "npy"))
    assert nd.load(tmp_path / "x.npz").files == ["arr_0", "more"]


@pytest.mark.parametrize("form", ARCHIVES)
def test_a_dict_comes_back_whole_or_in_part(cpu, tmp_path, form):
    path = tmp_path / f"x.{form}"
    nd.save(path, {"a": nd.array(HOST), "b.npy": [1, 2], "c": nd.DataBuffer.from_data([3.0])})
    loaded = nd.load(path)
    assert isinstance(loaded, dict) and sorted(loaded) == ["a", "b.npy", "c"]
    assert loaded["a"].name == "a" and loaded["b.npy"].tolist() == [1, 2]
    assert sorted(pickle.loads(pickle.dumps(loaded))) == sorted(loaded)
    assert nd.load(path, keys=["c"]).files == ["c"]
    with pytest.raises(KeyError, match="'d' is not among"):
        nd.load(path, keys=["d"])
    nd.save(path, {})
    assert nd.load(path) == {}


def test_safetensors_metadata(cpu, tmp_path):
    path = tmp_path / "x.safetensors"
    nd.save(path, {"x": HOST}, metadata={"format": "pt"})
    assert safetensors.safe_open(path, "numpy").metadata() == {"format": "pt"}
    assert nd.load(path).metadata == {"format": "pt"}
    nd.save(path, {"x": HOST})
    assert safetensors.safe_open(path, "numpy").metadata() is None


@pytest.mark.parametrize("xp", [np, nd])
def test_a_numpy_program_needs_only_its_import_changed(device, tmp_path, monkeypatch, xp):
    monkeypatch.chdir(tmp_path)
    x = xp.array(HOST)
    xp.save("one", x)
    xp.save(file="two.dat", arr=[1, 2], allow_pickle=True)
    xp.savez("three", x, x[0], last=x[1])
    xp.savez_compressed(Path("four.npz"), zeros=np.zeros(10_000))
    assert sorted(os.listdir()) == ["four.npz", "one.npy", "three.npz", "two.dat.npy"]
    assert os.path.getsize("four.npz") < 1000
    assert_array_equal(xp.load("one.npy", mmap_mode="r", allow_pickle=True), HOST)
    with xp.load("three.npz") as f:
        assert f.files == ["last", "arr_0", "arr_1"] and len(f) == 3 and "last" in f
        kept = f["arr_0"], f["arr_1.npy"], f.f.last
    for found, expected in zip(kept, (HOST, *HOST), strict=True):
        assert_array_equal(found, expected)
    with open("several", "wb") as stream:
        xp.save(stream, x[0])
        xp.save(stream, x[1])
    with open("several", "rb") as stream:
        assert_array_equal(xp.load(stream), HOST[0])
        assert_array_equal(xp.load(stream), HOST[1])
        with pytest.raises(EOFError):
            xp.load(stream)
    with pytest.raises(ValueError, match="arr_0"):
        xp.savez("clash", x, arr_0=x)


def test_numpys_own_save_keeps_its_meaning(cpu, tmp_path):
    np.save(tmp_path / "x.npz", nd.array(HOST))
    assert_array_equal(np.load(tmp_path / "x.npz.npy"), HOST)


@pytest.mark.parametrize("form", FORMATS)
def test_suffixes_go_by_any_case_and_loading_by_content(cpu, tmp_path, form):
    path = tmp_path / f"X.{form.upper()}"
    nd.save(os.fsencode(path), HOST)
    assert os.listdir(tmp_path) == [path.name] and path.read_bytes() == saved(HOST, form)
    assert_same(nd.load(path.rename(tmp_path / "misnamed.txt")), HOST)


@pytest.mark.parametrize("form", FORMATS)
def test_file_objects_of_every_kind(cpu, tmp_path, form):
    host = noise((400, 300), "float64")
    for opener in gzip.open, open, lambda path, mode: open(path, mode, buffering=0):  # noqa: SIM115
        with opener(tmp_path / f"x.{form}", "wb") as stream:
            nd.save(stream, host)
        with opener(tmp_path / f"x.{form}", "rb") as stream:
            assert_same(nd.load(stream), host)
            assert not stream.closed
    stream = io.BytesIO(b"prefix" + saved(host, form))
    stream.seek(6)
    assert_same(nd.load(stream), host)


@pytest.mark.parametrize("form", FORMATS)
def test_a_pipe_is_written_to_and_read_from(cpu, tmp_path, form):
    path, host = tmp_path / f"pipe.{form}", noise((400, 300), "int32")
    os.mkfifo(path)
    writer = threading.Thread(target=nd.save, args=(path, host))
    writer.start()
    assert_same(nd.load(path), host)
    writer.join()
    assert path.is_fifo()


# Devices, owners and fusion


@pytest.mark.parametrize("form", FORMATS)
def test_loaded_arrays_belong_to_the_current_manager_and_the_chosen_device(tmp_path, form):
    write_by_reference(tmp_path / f"x.{form}", HOST)
    with nd.NDManager("cpu") as m:
        x = only(m.keep(nd.load(tmp_path / f"x.{form}", device="opencl")))
        dropped = only(nd.load(tmp_path / f"x.{form}"))
    assert dropped.closed
    assert_same(x, HOST, "opencl")


@pytest.mark.parametrize(
    "form, options", [*[(f, {}) for f in FORMATS], ("npz", {"compress": True})]
)
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_a_loaded_array_is_writable_and_fuses(cpu, tmp_path, form, options, dtype):
    nd.save(tmp_path / f"x.{form}", np.ones(200_000, dtype), **options)
    x = nd.load(tmp_path / f"x.{form}")
    nd.sync()
    before = nd.stats()["kernels"]
    assert ((x + 1) * x - x).sum() == 200_000
    assert nd.stats()["kernels"] - before <= 2  # with the comparison
    x[0] = 5


# Mapping


@pytest.mark.parametrize("form", ["npy", "safetensors"])
def test_the_three_modes_of_mapping(device, tmp_path, form):
    path = tmp_path / f"x.{form}"
    write_by_reference(path, HOST)
    with pytest.raises(ValueError, match="read-only"):
        only(nd.load(path, "r"))[0] = 1
    only(nd.load(path, "c"))[0] = 1
    assert_same(only(nd.load(path)), HOST)
    through = only(nd.load(path, "r+", device="cpu"))
    through[...] = 7
    through.flush()
    assert through.buffer.mode == "mmap"
    assert_same(only(nd.load(path)), np.full_like(HOST, 7))
    with pytest.raises(ValueError, match="mmap_mode"):
        nd.load(path, "w+")
    with pytest.raises(ValueError, match="needs a file on disk"):
        nd.load(io.BytesIO(path.read_bytes()), "r")


def test_a_unified_device_writes_through(tmp_path):
    np.save(tmp_path / "x.npy", HOST)
    x = nd.load(tmp_path / "x.npy", "r+", device="opencl")
    x += 1
    assert_array_equal(np.load(tmp_path / "x.npy"), HOST + 1)


def test_writing_through_is_refused_where_it_would_be_lost(cpu, tmp_path):
    np.save(tmp_path / "x.npy", HOST.astype(">f4"))
    with pytest.raises(ValueError, match="x.npy.*cannot write through.*byte-swapped"):
        nd.load(tmp_path / "x.npy", "r+")


@pytest.mark.parametrize("form", FORMATS)
def test_mapping_copies_nothing(cpu, tmp_path, form):
    path, host = tmp_path / f"x.{form}", noise((1 << 18,), "int64")
    nd.save(path, host if form == "npy" else {"é": np.uint8([1]), "x": host})
    before = nd.stats()["live_bytes"]
    x = only(nd.load(path, "r"))
    assert nd.stats()["live_bytes"] == before
    assert str(path) in Path("/proc/self/maps").read_text()
    assert_same(x, host)


def test_writing_to_a_mapped_npz_leaves_the_file_as_in_numpy(cpu, tmp_path):
    nd.savez(tmp_path / "x.npz", x=HOST)
    nd.load(tmp_path / "x.npz", "r")["x"][...] = 0
    assert_array_equal(np.load(tmp_path / "x.npz")["x"], HOST)
    with pytest.raises(ValueError, match="x.npz.*cannot write through"):
        nd.load(tmp_path / "x.npz", "r+")


@pytest.mark.parametrize("form", ["npy", "safetensors"])
@pytest.mark.parametrize("length", [100, 100_000])
@pytest.mark.parametrize("modes", [("r", "r+"), ("r+", "r"), ("r+", "r+")])
def test_mappings_of_one_file_may_overlap(cpu, tmp_path, form, length, modes):
    path, host = tmp_path / f"x.{form}", np.arange(length)
    write_by_reference(path, host)
    source, target = sorted(
        (only(nd.load(path, mode)) for mode in modes), key=lambda x: not x.readonly
    )
    target[...] = source[::-1]
    target[1:] += source[:-1]
    assert_array_equal(only(nd.load(path))[1:], host[::-1][1:] + host[::-1][:-1])


def test_arrays_mapped_for_reading_have_storage_of_their_own(cpu, tmp_path):
    """Or a gradient collector would copy the whole file for each weight that it saves."""
    nd.save(tmp_path / "x.safetensors", {"a": HOST, "b": HOST})
    a, b = nd.load(tmp_path / "x.safetensors", "r").values()
    assert a.buffer.storage_id != b.buffer.storage_id


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("mode", ["wb", "ab", "a+b"])
def test_a_file_that_is_still_open_is_whole_after_saving(cpu, tmp_path, form, mode):
    path = tmp_path / f"x.{form}"
    with path.open(mode) as file:
        nd.save(file, HOST)
        assert_same(nd.load(path), HOST)


def test_what_cannot_be_saved_is_named(cpu, tmp_path):
    with pytest.raises(TypeError, match="'graph', a sparse array.*pickle"):
        nd.save(tmp_path / "x.npz", {"x": HOST, "graph": nd.eye(2).to_sparse("csr")})
    with pytest.raises(TypeError, match="'layer', a dict"):
        nd.save(tmp_path / "x.npz", {"layer": {"x": HOST}})
    assert not list(tmp_path.iterdir())


# Atomic saving


@pytest.mark.parametrize(
    ("form", "mode"),
    [(f, m) for f in FORMATS for m in [None, "r", "c", "r+"] if (f, m) != ("npz", "r+")],
)
def test_saving_over_a_loaded_file_changes_no_loaded_array(cpu, tmp_path, form, mode):
    path, host = tmp_path / f"x.{form}", noise((100_000,), "int32")
    nd.save(path, host)
    x = nd.load(path, mode)
    nd.save(path, x[:10][::-1])
    assert_same(x, host)
    assert_same(nd.load(path), host[:10][::-1])


@pytest.mark.parametrize("form", FORMATS)
def test_permissions_and_links_survive(cpu, tmp_path, form):
    real, link = tmp_path / "real", tmp_path / f"link.{form}"
    link.symlink_to("real")
    old_mask = os.umask(0o027)
    try:
        nd.save(link, HOST)
    finally:
        os.umask(old_mask)
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    real.chmod(0o604)
    nd.save(link, HOST + 1)
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o604
    assert_same(nd.load(real), HOST + 1)
    assert sorted(tmp_path.iterdir()) == [link, real]


OUT_OF_ROOM = """
import resource, signal, sys, numpy as np, ndres as nd, safetensors.numpy, zipfile, json
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
for path in sys.argv[2:]:
    try:
        nd.save(path, np.zeros(100_000))
    except OSError as error:
        print(error.errno, error.filename)
"""


def test_a_full_disk_leaves_the_old_file_and_nothing_else(cpu, tmp_path):
    paths = [tmp_path / f"x.{form}" for form in FORMATS]
    for path in paths:
        nd.save(path, HOST)
    done = run_python(OUT_OF_ROOM, "SIG_IGN", *paths)
    assert done.stdout.decode().splitlines() == [f"{errno.EFBIG} {path}" for path in paths]
    assert sorted(tmp_path.iterdir()) == paths and not done.stderr
    for path in paths:
        assert_same(nd.load(path), HOST)


@pytest.mark.parametrize("form", FORMATS)
def test_a_kill_while_writing_leaves_the_old_file(cpu, tmp_path, form):
    nd.save(tmp_path / f"x.{form}", HOST)
    assert run_python(OUT_OF_ROOM, "SIG_DFL", tmp_path / f"x.{form}").returncode == -signal.SIGXFSZ
    assert_same(nd.load(tmp_path / f"x.{form}"), HOST)


@pytest.mark.parametrize(
    "name, value, options, error, message",
    [
        ("x.npy", {"a": HOST}, {}, TypeError, "one array"),
        ("x.npy", np.array([None]), {"allow_pickle": True}, TypeError, "never pickled"),
        ("x.npy", np.ma.array([1], mask=[1]), {}, TypeError, "mask"),
        ("x.npy", HOST.astype("float8_e5m2"), {}, TypeError, "cannot name the dtype"),
        ("x.npy", HOST, {"format": "csv"}, ValueError, "format"),
        ("x.npy", HOST, {"compress": True}, ValueError, "is for .npz"),
        ("x.npz", {"a": HOST, "b": {"c": HOST}}, {}, TypeError, "dict"),
        ("x.npz", {1: HOST}, {}, TypeError, "strings"),
        ("x.npz", {"a\0b": HOST}, {}, ValueError, "cannot be a name"),
        ("x.safetensors", {"z": HOST.astype(complex)}, {}, TypeError, "'z' is complex128"),
        ("x.safetensors", {"__metadata__": HOST}, {}, ValueError, "reserves"),
    ],
)
def test_a_refused_save_leaves_the_old_file(cpu, tmp_path, name, value, options, error, message):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(error, match=message):
        nd.save(tmp_path / name, value, **options)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes() == b"old"


def test_mistakes_about_the_file_are_named(cpu, tmp_path):
    with pytest.raises(TypeError, match="`file` comes first"):
        nd.save(nd.ones(2), "x.npy")
    with pytest.raises(FileNotFoundError, match="missing/x.npy"):
        nd.save(tmp_path / "missing" / "x.npy", HOST)
    with open(tmp_path / "x.npy", "w") as text, pytest.raises(TypeError, match="'wb'"):
        nd.save(text, HOST)
    x = nd.ones(2)
    x.close()
    with pytest.raises(nd.ClosedError):
        nd.save(tmp_path / "x.npy", x)


# Bad files


class Unpickled:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_no_pickle_is_loaded(cpu, tmp_path):
    objects = np.array([Unpickled()])
    np.save(tmp_path / "x.npy", objects)
    np.savez(tmp_path / "x.npz", fine=HOST, objects=objects)
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(Unpickled()))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name}.*pickle"):
            nd.load(path, allow_pickle=True)
    assert_same(nd.load(tmp_path / "x.npz", keys=["fine"])["fine"], HOST)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("mode", [None, "r"])
def test_a_file_cut_anywhere_is_named_as_truncated(cpu, tmp_path, form, mode):
    data, path = saved(HOST if form == "npy" else {"x": HOST}, form), tmp_path / "cut"
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError if length else EOFError, match="cut: .*(truncated|no data)"):
            nd.load(path, mode)


@pytest.mark.parametrize(
    "form, options", [*[(f, {}) for f in FORMATS], ("npz", {"compress": True})]
)
def test_damage_anywhere_is_a_value_error_or_harmless(cpu, tmp_path, form, options):
    x = nd.array(HOST)
    data, path = saved(x if form == "npy" else nd.NDList([x]), form, **options), tmp_path / "bad"
    rng = np.random.default_rng(0)
    for position in [*range(len(data))] * 2:
        damaged = bytearray(data)
        damaged[position] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        try:
            loaded = nd.load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:  # only a zip archive has checksums
            arrays = loaded.values() if isinstance(loaded, dict) else loaded
            assert form != "npz" or all(found.tolist() == HOST.tolist() for found in arrays)


def overstated_files():
    """Each declares a gigabyte, and has a few bytes."""
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(header, fields)
    npy = header.getvalue() + bytes(100)
    yield npy
    yield b"\x93NUMPY\2\0" + (10**9).to_bytes(4, "little") + b"{"
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        for lies in [], ["file_size"], ["file_size", "compress_size"]:
            stream = io.BytesIO()
            with zipfile.ZipFile(stream, "w", method) as archive:
                archive.writestr("x.npy", npy)
                for field in lies:
                    setattr(archive.getinfo("x.npy"), field, 10**9 + len(npy) - 100)
            yield stream.getvalue()
    text = json.dumps({"x": {"dtype": "U8", "shape": [10**9], "data_offsets": [0, 10**9]}})
    yield len(text).to_bytes(8, "little") + text.encode() + bytes(100)
    yield (10**9).to_bytes(8, "little") + text.encode()


def test_a_size_beyond_the_data_allocates_nothing_large(device, tmp_path, allow_only):
    allow_only(1 << 20)
    path = tmp_path / "liar"
    tracemalloc.start()
    try:
        for data in overstated_files():
            path.write_bytes(data)
            zipped = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))
            for arguments in [path], [path, "r"], [io.BytesIO(data)], [zipped]:
                with pytest.raises(ValueError, match="truncated|max_header_size|outside the file"):
                    nd.load(*arguments)
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()


def test_a_missing_extra_is_named(cpu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match="pip install safetensors"):
        nd.save(tmp_path / "x.safetensors", HOST)
    assert not os.listdir(tmp_path)
