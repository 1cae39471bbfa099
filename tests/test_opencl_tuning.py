"""`python -m ndres tune`, the file that it stores, and the benchmarks that go with it."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import ndres as nd
from ndres import _core
from ndres._cli import main, products, transfers, trial, tune
from ndres._cli.trial import Outcome, Trial

SAMPLE = (Path(__file__).parent / "samples" / "tuning-1.txt").read_bytes()


@pytest.fixture
def device(tmp_path, monkeypatch):
    """The OpenCL device, with an empty cache folder, and its choices put back afterwards."""
    device = nd.Device("opencl")
    before = {dtype: _core._gemm_choice(device, dtype)[:2] for dtype in tune.DTYPES}
    drivers_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pocl/kcache"
    monkeypatch.setenv("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR", str(drivers_cache)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield device
    for dtype, choice in before.items():
        _core._choose_gemm(device, dtype, *choice)


@pytest.fixture
def command(capsys):
    return lambda *argv: (main([str(each) for each in argv]), *capsys.readouterr())


# Each forked child reads the file as a new process would, since the parent never has.
READER = """
import os, sys, ndres as nd
from ndres import _core
device = nd.Device("opencl")
path = _core._tuning_file_path(device)
os.makedirs(os.path.dirname(path), exist_ok=True)
for contents in eval(sys.stdin.read()):
    if contents is not None:
        with open(path, "wb") as file:
            file.write(contents)
    if os.fork() == 0:
        print([_core._gemm_choice(device, each) for each in ("float32", "complex128")], flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


def choices_from(*files):
    """What a new process chooses for float32 and complex128 with each file; None is the present."""
    done = subprocess.run(
        [sys.executable, "-c", READER], input=repr(files), text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return [eval(line) for line in done.stdout.splitlines()]


def sample_for(device):
    """The stored sample, but for its line that names a device."""
    lines = SAMPLE.splitlines(keepends=True)
    lines[1] = _core._tuning_file_contents(device).splitlines(keepends=True)[1]
    return b"".join(lines)


def test_the_stored_sample_is_read_and_a_damaged_one_is_a_miss(device):
    whole = sample_for(device)
    damaged = [whole[:length] for length in range(0, len(whole), 23)]
    damaged += [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 5)]
    damaged += [whole + b"\0", whole * 40, whole.replace(b"tuning 1", b"tuning 2")]
    damaged += [
        whole.replace(b"libclblast.so.1", b"libclblast.so.2"),
        whole.replace(b" 4 ", b" 8 "),
    ]
    defaults, (single, double), *rest = choices_from(None, whole, *damaged)
    assert single[::2] == (True, True) and (single[1]["MWG"], single[1]["VWM"]) == (32, 8)
    assert double[::2] == (False, True) and double[1][tune.THRESHOLD] == 768
    assert not any(tuned for _, _, tuned in defaults)
    assert rest == [defaults] * len(damaged)


@pytest.mark.parametrize(
    "change",
    [{"MWG": 0}, {"MWG": 256}, {"NWG": 12}, {"VWN": 8}, {"KWI": 64}, {"SA": 2}, {"MDIMA": 2}],
)
def test_parameters_that_clblast_would_get_wrong_are_refused(device, change):
    names = _core._gemm_choice(device, "float32")[1]
    sound = dict(zip(names, (32, 8, 1, 1, 32, 1, 1, 4, 0, 0, 0, 0, 8, 1, 1), strict=True))
    assert _core._choose_gemm(device, "float32", True, sound)
    assert not _core._choose_gemm(device, "float32", True, sound | change)
    assert _core._gemm_choice(device, "float32")[1] == sound


def test_the_winners_of_gpus_all_fit(device):
    names = _core._gemm_choice(device, "float32")[1]
    for row in tune.GPU_WINNERS:
        assert _core._choose_gemm(device, "float32", True, dict(zip(names, (*row, 1), strict=True)))


def pretend(tiled_seconds):
    """Trials in which CLBlast gains from a large NWG, up to 32, where its results are wrong."""

    def run(candidate, *_):
        parameters = candidate.parameters
        if not candidate.by_clblast:
            return Outcome([tiled_seconds] * 3)
        if parameters[tune.THRESHOLD] == tune.ALWAYS_DIRECT:
            return Outcome([0.01, 5, 5])
        if parameters["NWG"] >= 32:
            return Outcome(problem="wrong result")
        return Outcome([1 / parameters["NWG"]] * 3)

    return run


@pytest.mark.parametrize(("tiled_seconds", "by_clblast"), [(1, True), (0.001, False)])
def test_tune_stores_the_fastest_that_is_right(
    device, command, monkeypatch, tmp_path, tiled_seconds, by_clblast
):
    monkeypatch.setattr(trial, "run", pretend(tiled_seconds))
    status, out, _ = command("tune", "--dtypes", "float32")
    assert status == 0 and "wrong result" in out
    [[(chosen, parameters, tuned), _]] = choices_from(None)
    assert (chosen, tuned) == (by_clblast, True)
    assert (parameters["NWG"], parameters[tune.THRESHOLD]) == (16, 384)
    assert list((tmp_path / "ndres").iterdir()) == [tune.file_of(device)]

    assert command("tune", "--reset")[0] == 0
    assert not list((tmp_path / "ndres").iterdir())


def test_tune_keeps_to_its_budget_and_shows_a_bar(device, command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, bar = command("tune", "--seconds", 0.05, "--dtypes", "float32")
    assert status == 1 and "out of time" in out and "give more --seconds" in out
    assert re.search(r"\r\[[#.]{40}\]", bar)
    assert not tune.file_of(device).exists()


def test_a_trial_checks_and_times_clblast_in_a_process_of_its_own(device):
    parameters = _core._gemm_choice(device, "float32")[1]
    outcome = trial.run(
        Trial(device.name, "float32", True, parameters, [256]), time.monotonic() + 600
    )
    assert (outcome.problem, len(outcome.seconds)) == ("", 1)


def test_a_trial_notices_one_wrong_element(device, monkeypatch):
    def spoiled(x):
        host = np.array(x)
        host[-1, -1] += 1
        return host

    a, b = (trial.whole_numbers(np.random.default_rng(0), s, "complex64") for s in [(9, 7), (7, 8)])
    assert trial.is_product(a @ b, a, b) and not trial.is_product(spoiled(a @ b), a, b)
    monkeypatch.setattr(trial, "is_product", lambda *_: False)
    parameters = _core._gemm_choice(device, "float32")[1]
    assert (
        trial.run_here(Trial(device.name, "float32", False, parameters)).problem == "wrong result"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "cpu"], "only OpenCL"),
        (["--device", "abacus"], "abacus"),
        (["--seconds", "nan"], "--seconds"),
    ],
)
def test_tune_refuses_bad_options_in_one_line(device, command, arguments, words):
    status, _, error = command("tune", *arguments)
    assert status == 2 and words in error and error.count("\n") == 1


def test_tune_says_at_once_that_it_cannot_store(device, command, monkeypatch, tmp_path):
    (tmp_path / "ndres").touch()
    status, out, error = command("tune")
    assert (status, out) == (2, "") and str(tmp_path) in error
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME")
    assert "XDG_CACHE_HOME" in command("tune")[2]


def test_bench_times_products_and_transfers(device, command, monkeypatch):
    monkeypatch.setattr(products, "SIDES", [128])
    monkeypatch.setattr(transfers, "SIZES", [400_000])
    monkeypatch.setattr(trial, "run", lambda _: Outcome([1.0]))
    options = ["--device", "opencl", "--peers", "numpy", "--seconds", 0]
    status, out, _ = command("bench", *options, "--parts", "products", "transfers")
    assert status == 0
    for name in products.cases(128):
        assert len(re.findall(rf"^{name} +float.*x$", out, re.M)) == 2
    assert "x untuned CLBlast" in out and re.search(r"^to the host .*%$", out, re.M)


def test_pyopencl_is_timed_on_what_it_can_express():
    options = ["--device", "opencl", "--peers", "pyopencl", "--seconds", "0", "--sizes", "3000"]
    programs = ["--programs", "polynomial", "gravity", "--dtypes", "float32"]
    done = subprocess.run(
        [sys.executable, "-m", "ndres", "bench", *options, *programs],
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(
        r"^polynomial( +\S+ [mun]?s){2} .*\ngravity +\S+ [mun]?s +- ", done.stdout, re.M
    )
    assert "Against PyOpenCL" in done.stdout


def test_the_gpu_command_runs_every_step_and_reports_each(capfd, monkeypatch):
    monkeypatch.setenv("NDRES_OPENCL_MASK", "cpu,unified")
    options = ["--size", "3000", "--programs", "softmax", "--tuning-seconds", "0.01"]
    assert main(["gpu", "--steps", "tune", "programs", *options]) == 1
    out = capfd.readouterr().out
    assert "\nsoftmax " in out and out.endswith("tune: FAILED with status 1\nprograms: ok\n")
