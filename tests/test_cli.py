"""`python -m ndres`: info, demo and bench."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndres as nd
from ndres._cli import bench, demo, libraries, main, samples
from ndres._cli.field_programs import FIELD_PROGRAMS
from ndres._cli.measure import measure, reference_outputs, relative_error
from ndres._cli.programs import PROGRAMS, Program, vectors

QUICK_BENCH = ["bench", "--seconds", "0", "--sizes", "3000"]


@pytest.fixture
def command(capsys):
    def run(*argv):
        status = main([str(argument) for argument in argv])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def saved(tmp_path):
    def save(array):
        np.save(tmp_path / "data.npy", array)
        return tmp_path / "data.npy"

    return save


@pytest.fixture
def cpu_only(monkeypatch):
    monkeypatch.setattr(nd, "devices", lambda: [nd.Device("cpu")])


def run_module(*argv, **environment):
    return subprocess.run(
        [sys.executable, "-m", "ndres", *argv],
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_info_lists_versions_devices_and_the_default(command):
    status, out, _ = command("info")
    assert status == 0
    assert f"ndres {nd.__version__}, NumPy {np.__version__}" in out
    for device in nd.devices():
        assert f"{device}: {device.description}" in out
    assert "OpenCL: found\nCLBlast: found\n" in out
    assert f"Default device: {nd.default_device()}" in out


def test_info_gives_the_remedy_for_a_missing_driver(tmp_path):
    done = run_module("info", OCL_ICD_VENDORS=str(tmp_path), NDRES_DEVICE="cpu")
    assert done.returncode == 0
    assert "opencl:0" not in done.stdout
    assert re.search(r"OpenCL: .*(pocl-opencl-icd|nvidia\.icd)", done.stdout)


@pytest.mark.parametrize(
    "library, remedy",
    [("libOpenCL.so.1", "ocl-icd-libopencl1"), ("libclblast.so.1", "libclblast1")],
)
def test_info_gives_the_remedy_for_a_library_that_cannot_load(tmp_path, library, remedy):
    (tmp_path / library).touch()
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")])
    done = run_module("info", LD_LIBRARY_PATH=search_path, NDRES_DEVICE="cpu")
    assert done.returncode == 0 and remedy in done.stdout


def test_info_names_an_unknown_default_device():
    done = run_module("info", NDRES_DEVICE="abacus")
    assert done.returncode == 2
    assert "abacus" in done.stderr and done.stderr.count("\n") == 1


def test_demo_clusters_the_photograph_on_every_device(command, monkeypatch):
    monkeypatch.setattr(samples, "MOST_ROWS", 20_000)
    status, out, _ = command("demo")
    assert status == 0
    assert "CC BY 2.0" in out and "20,000 points of 3 features" in out
    assert re.findall(r"^ndres (\S+) .* ok$", out, re.M) == nd.devices()


def test_demo_says_how_to_get_the_photograph(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    status, _, error = command("demo")
    assert status == 2 and "pip install scikit-learn pillow" in error


def test_demo_finds_planted_clusters_in_the_files_units(command, saved, cpu_only, monkeypatch):
    monkeypatch.setattr(demo, "first_centres", lambda points: points[[0, -1]])
    points = np.repeat([[10, 500], [70, -200]], [300, 100], axis=0)
    status, out, _ = command("demo", saved(points))
    assert status == 0
    assert "75.0% around (10, 500)" in out and "25.0% around (70, -200)" in out


def test_demo_fails_on_a_wrong_result(command, saved, cpu_only, monkeypatch):
    monkeypatch.setattr(nd, "exp", lambda x: 2.0**x + 0.1)
    status, out, _ = command("demo", saved(np.random.default_rng(0).random((500, 2))))
    assert status == 1 and "WRONG" in out


NOISE = np.random.default_rng(0).normal(size=(20, 15, 4))
SUITABLE = {
    "one axis": (NOISE.ravel(), (1200, 1)),
    "fortran order": (np.asfortranarray(NOISE), (300, 4)),
    "big-endian integers": ((NOISE[0] * 100).astype(">i2"), (15, 4)),
    "bool": (NOISE > 0, (300, 4)),
    "float16": (NOISE.astype(np.float16), (300, 4)),
    "long double": (NOISE.astype(np.longdouble), (300, 4)),
    "complex": (NOISE[0] + 1j * NOISE[1], (15, 8)),
    "huge": (NOISE * 1e307, (300, 4)),
    "timestamps": (np.arange(1000) + 1_700_000_000_000, (1000, 1)),
    "missing values": (np.where(NOISE > 1, np.nan, np.where(NOISE < -2, np.inf, NOISE)), (300, 4)),
    "constant and missing columns": (NOISE[0] * [1, 0, np.nan, 1], (15, 4)),
    "two rows": (NOISE[0, :2], (2, 4)),
}


@pytest.mark.parametrize("case", SUITABLE)
def test_demo_takes_numeric_files(command, saved, cpu_only, case):
    array, (points, features) = SUITABLE[case]
    status, out, _ = command("demo", saved(array))
    assert status == 0
    assert f"{points:,} points of {features} features" in out
    assert not re.search(r"\b(nan|inf)\b", out)


def test_demo_reads_either_memory_order_to_the_same_rows(saved):
    expected = (NOISE - NOISE.mean(axis=(0, 1))) / NOISE.std(axis=(0, 1))
    for order in "CF":
        rows = samples.load_file(str(saved(np.asarray(NOISE, order=order)))).rows
        np.testing.assert_allclose(rows, expected.reshape(300, 4), atol=1e-6)


def truncate(path, length):
    np.save(path, NOISE)
    path.write_bytes(path.read_bytes()[:length])


UNSUITABLE = {
    "missing": (lambda path: None, "No such file"),
    "folder": (lambda path: path.mkdir(), "directory"),
    "no bytes": (lambda path: truncate(path, 0), "not a complete"),
    "half a header": (lambda path: truncate(path, 40), "not a complete"),
    "half the data": (lambda path: truncate(path, 4000), "not a complete"),
    "pickle": (lambda path: path.write_bytes(pickle.dumps(NOISE)), "not a complete"),
    "objects": (lambda path: np.save(path, np.array([{}, 1])), "Python objects"),
    "strings": (lambda path: np.save(path, ["a", "b"]), "not numeric"),
    "empty": (lambda path: np.save(path, np.ones((0, 3))), "empty"),
    "scalar": (lambda path: np.save(path, 1.0), "0 axes"),
    "four axes": (lambda path: np.save(path, NOISE[None]), "4 axes"),
    "all NaN": (lambda path: np.save(path, NOISE * np.nan), "no finite value"),
    "constant": (lambda path: np.save(path, np.full((9, 2), 0.1)), "rows are the same"),
}


@pytest.mark.parametrize("case", UNSUITABLE)
def test_demo_refuses_an_unsuitable_file_in_one_line(command, tmp_path, case):
    write, cause = UNSUITABLE[case]
    path = tmp_path / "data.npy"
    write(path)
    status, out, error = command("demo", path)
    assert (status, out) == (2, "")
    assert error.startswith(f"ndres demo: {path}: ") and error.count("\n") == 1
    assert cause in error.removeprefix(f"ndres demo: {path}")


def test_bench_runs_and_checks_every_part(command):
    status, out, _ = command(*QUICK_BENCH, "--device", "cpu", "--peers", "numpy")
    assert status == 0
    for name in PROGRAMS | FIELD_PROGRAMS:
        assert len(re.findall(rf"^{name} .*x .*x .*B .*B$", out, re.M)) == 2
    for line in ["Against NumPy: geo", "Against the fastest peer: geo", "a + b ", "nd.array(host)"]:
        assert f"\n{line}" in out


@pytest.mark.parametrize("operands", ["shared", "borrowed"])
def test_bench_runs_on_memory_that_numpy_shares(command, operands):
    options = ["--device", "cpu", "--parts", "programs", "--operands", operands, "--peers"]
    status, out, _ = command(*QUICK_BENCH, *options)
    assert status == 0 and "\nwave_step " in out


def test_bench_gives_first_runs_on_opencl(command):
    options = ["--device", "opencl", "--programs", "gelu", "--dtypes", "float32", "--peers"]
    status, out, _ = command(*QUICK_BENCH, *options)
    assert status == 0
    assert re.search(r"^program .* first +built\ngelu .*s +\d$", out, re.M)
    assert "a + b" not in out and "Against" not in out


@pytest.mark.parametrize("fault", [lambda x: x * 1.001, lambda x: x * np.nan, lambda x: x[None]])
def test_bench_fails_on_a_wrong_result(command, monkeypatch, fault):
    program = Program(lambda xp, x: fault(x) if xp is nd else x)
    monkeypatch.setitem(PROGRAMS, "gelu", (program, vectors(1)))
    status, out, _ = command(*QUICK_BENCH, "--device", "cpu", "--programs", "gelu", "--peers")
    assert status == 1 and "WRONG: gelu, float32, 3,000: ndres" in out


def test_bench_names_an_unknown_device_or_a_missing_peer(command, monkeypatch):
    status, _, error = command("bench", "--device", "abacus")
    assert status == 2 and "abacus" in error
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, _, error = command("bench", "--peers", "cupy")
    assert status == 2 and "cannot use cupy" in error


@pytest.mark.parametrize("size", ["5", "many", "inf", "nan"])
def test_bench_refuses_a_bad_size(command, capsys, size):
    with pytest.raises(SystemExit):
        command("bench", "--sizes", size)
    assert f"at least {bench.SMALLEST_SIZE}" in capsys.readouterr().err


def test_programs_refuse_a_size_that_only_the_sweep_takes(command):
    status, _, error = command("bench", "--sizes", "16", "--peers")
    assert status == 2 and f"at least {bench.SMALLEST_PROGRAM_SIZE}" in error


def test_a_result_of_another_dtype_is_wrong():
    assert relative_error(np.ones(3), np.ones(3, np.float32)) == np.inf


def test_each_timed_run_computes_from_fresh_operands():
    program, inputs = PROGRAMS["adam_step"]
    hosts = inputs(np.random.default_rng(0), 100_000, "float64")
    before = nd.stats("cpu")["kernels"]
    library = libraries.Ndres(nd.Device("cpu"))
    result = measure(library, program, hosts, reference_outputs(program, hosts), repeats=20)
    assert result.error < 1e-15
    assert nd.stats("cpu")["kernels"] - before >= 20


def test_peak_memory_counts_temporaries_and_outputs_but_no_operands():
    program = Program(lambda xp, x: xp.sin(x) * xp.cos(x) + xp.exp(x))
    hosts = [np.ones(1 << 18)]
    expected = reference_outputs(program, hosts)
    ours = measure(libraries.Ndres(nd.Device("cpu")), program, hosts, expected)
    theirs = measure(libraries.NumPy(), program, hosts, expected)
    assert ours.peak_bytes == pytest.approx(hosts[0].nbytes, rel=0.1)
    assert theirs.peak_bytes >= 2 * hosts[0].nbytes
