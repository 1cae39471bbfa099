"""`python -m ndres bench --parts sweep`, and its table of calls."""

import importlib.util
import re

import numpy as np
import pytest

import ndres as nd
from ndres._cli import main, sweep
from ndres._cli.calls import CALLS, Call
from ndres._cli.libraries import Ndres

WITHOUT_ARRAY_WORK = {
    *("sync", "devices", "default_device", "stats", "set_memory_limit", "trim", "fallback"),
    *("scoped", "can_cast", "finfo", "iinfo", "isdtype", "promote_types", "result_type"),
    *("broadcast_shapes", "ndim", "shape", "size", "iscomplexobj", "issubdtype"),
    *("save", "savez", "savez_compressed", "load"),
    *("profile", "explain", "pyopencl_queue", "to_pyopencl", "from_pyopencl"),
    *("grad", "value_and_grad", "stop_gradient", "scale_gradient"),  # timed by the part `gradients`
    *("memory_report", "trace_memory", "load_ipython_extension", "unload_ipython_extension"),
    "dropout",  # timed by the part `random`
}


@pytest.fixture
def bench(capsys, monkeypatch):
    monkeypatch.setattr("ndres._cli.overheads.wait_until_idle", lambda: None)

    def run(*options, device="cpu"):
        status = main(["bench", "--device", device, "--peers", "--seconds", "0", *options])
        return status, *capsys.readouterr()

    return run


def rows(out):
    return re.findall(r"^(.*?) +\S+ \w?s +\S+ \w?s +(\S+)x .*B$", out, re.M)


def test_every_public_function_has_a_row():
    functions = {name: f for name, f in vars(nd).items() if not name.startswith("_")}
    for prefix in ("linalg", "fft", "special"):
        module = getattr(nd, prefix)
        functions |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    names = {name for name, f in functions.items() if callable(f) and not isinstance(f, type)}
    lacking = {name for name in names if not any(call.is_of(name) for call in CALLS)}
    assert lacking == WITHOUT_ARRAY_WORK, "add a row to ndres/_cli/calls.py"


@pytest.mark.parametrize("dtype, size", [("float64", "16"), ("float32", "3000")])
def test_every_row_agrees_with_numpy_and_the_worst_comes_first(bench, dtype, size):
    status, out, _ = bench("--parts", "sweep", "--sizes", size, "--dtypes", dtype)
    assert status == 0, re.findall("WRONG: .*", out)
    assert sorted(text for text, _ in rows(out)) == sorted(call.ours for call in CALLS)
    ratios = [float(ratio) for _, ratio in rows(out)]
    assert ratios == sorted(ratios)
    assert "geometric mean" in out


def test_chosen_functions_run_alone_on_each_device(bench, device):
    options = "--functions", "arcsin", "linalg.inv", "--sizes", "16"
    status, out, _ = bench(*options, device=device.name)
    assert status == 0
    assert {text for text, _ in rows(out)} == {"asin(x)", "linalg.inv(a)"}
    assert "a + b" not in out


def test_an_unknown_function_is_named(bench):
    status, _, error = bench("--functions", "sort", "abacus")
    assert status == 2 and "abacus" in error


def test_rows_that_need_scipy_are_left_out_without_it(bench, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    status, out, _ = bench("--functions", "erf", "exp", "--sizes", "16")
    assert status == 0 and "SciPy: erf\n" in out
    assert [text for text, _ in rows(out)] == ["exp(x)"]


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ("abs(x * 1.000001)", "x"),
        ("abs(x * nan)", "x"),
        ("abs(x[None])", "x"),
        ("astype(x, float32)", "x"),
        ("conj(z)", "z"),
        ("flip(i)", "i"),
        ("divmod(x, y)", "x // y"),
        ("copyto(x, y)", "copyto(x, 0)"),
    ],
)
def test_a_wrong_result_fails_the_sweep(bench, monkeypatch, ours, theirs):
    monkeypatch.setattr(sweep, "CALLS", [Call(ours, theirs)])
    status, out, _ = bench("--parts", "sweep", "--sizes", "16")
    assert status == 1 and f"WRONG: {ours}, float64, 16" in out


@pytest.mark.parametrize("text", ["exp(x)", "divmod(x, y)", "copyto(x, y)"])
def test_each_timed_call_does_its_work(device, monkeypatch, text):
    def count_kernels(timer, first_seconds, seconds):
        before = nd.stats(device)["kernels"]
        timer.timeit(10)
        return nd.stats(device)["kernels"] - before

    monkeypatch.setattr(sweep, "time_statement", count_kernels)
    run, _ = sweep.run_call(Ndres(device), Call(text, text), "float32", 100_000, 0)
    assert run.seconds >= 10


def test_scratch_counts_temporaries_but_not_operands_or_outputs():
    size = 1 << 17
    nbytes = np.empty(size).nbytes
    lean, wasteful = (
        sweep.compare(Ndres(nd.Device("cpu")), Call(text, text), "float64", size, 0)
        for text in ("exp(x)", "sum(cumsum(x))")
    )
    for run in (lean.ours, lean.theirs):
        assert run.scratch_bytes < nbytes / 10
    for run in (wasteful.ours, wasteful.theirs):
        assert run.scratch_bytes == pytest.approx(nbytes, rel=0.1)
