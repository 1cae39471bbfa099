"""`%load_ext ndres`, in a shell of this process."""

import builtins
import functools
import sys

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import ndres as nd
from ndres._formats import format_bytes

SIZE = 100_000  # too large to run at once


@pytest.fixture(scope="module")
def bare_shell(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        for name in "__IPYTHON__", "display":
            patch.setattr(builtins, name, None, raising=False)
        config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
        folder = str(tmp_path_factory.mktemp("ipython"))
        yield InteractiveShell.instance(config=config, ipython_dir=folder)
        InteractiveShell.clear_instance()


@pytest.fixture
def shell(bare_shell, cpu):
    bare_shell.run_line_magic("load_ext", "ndres")
    bare_shell.push({"nd": nd, "x": nd.ones(SIZE)})
    nd.sync()
    yield bare_shell
    bare_shell.run_line_magic("unload_ext", "ndres")
    bare_shell.reset()


def run(shell, cell):
    result = shell.run_cell(cell, store_history=True)
    result.raise_error()
    return result.result


def report_of(shell, cell):
    with capture_output() as captured:
        run(shell, cell)
    (output,) = [x.data for x in captured.outputs if x.data["text/plain"].startswith("%%ndres")]
    assert "%%ndres" in output["text/html"]
    return output["text/plain"]


def kernels_of(shell, cell):
    before = nd.stats()["kernels"]
    run(shell, cell)
    return nd.stats()["kernels"] - before


CYCLE = "cycle = [nd.ones(2**18)]; cycle.append(cycle); del cycle"


def test_a_cell_keeps_its_names_and_its_value_and_releases_the_rest(shell):
    before = nd.stats()["live_bytes"]
    value = run(shell, f"%%ndres\ny = x + 1\nparts = {{'a': [y + 1]}}\n{CYCLE}\ny * 3")
    y, parts = shell.ev("y, parts")
    assert (y[0], parts["a"][0][0], value[0]) == (2, 3, 6)
    assert nd.stats()["live_bytes"] == before + 3 * y.nbytes
    assert y.manager is value.manager is shell.ev("x").manager


@pytest.mark.parametrize(
    ("before", "inside", "after"),
    [
        ("log = []", "log.append(x + 1)", "log[0]"),
        ("class A: pass\na = A()", "a.w = x + 1", "a.w"),
        ("class A: pass", "A.w = x + 1", "A.w"),
        ("class A: pass\nclass B(A): pass\nb = B()\ndel A, B", "type(b).w = x + 1", "b.w"),
        ("import types; m = types.ModuleType('m')", "m.w = x + 1", "m.w"),
        ("def f():\n global g\n g = x + 1", "f()", "g"),
        ("from functools import cache\nf = cache(lambda: x + 1)", "f();", "f()"),
        ("def f():\n y = x + 1\n while True: yield y\nit = f()", "next(it);", "next(it)"),
        ("[]", "_.append(x + 1)", "_[0]"),
        ("pass", "_ = x + 1", "_"),
        ("import contextvars as c; v = c.ContextVar('v')", "v.set(x + 1);", "v.get()"),
        ("import threading; t = threading.local()", "t.w = x + 1", "t.w"),
        ("pass", "x = x + 1", "x"),
        ("pass", "%time y = x + 1", "y"),
        ("pass", "%%ndres\ny = x + 1", "y"),
        ("pass", "s = nd.array(['a'])\ny = (x + 1)[None].to_sparse()", "y.data * len(s[0])"),
        ("pass", "nd.random.seed(0); r = nd.random.default_rng(0)", "r.integers(2, 3, 1)"),
    ],
)
def test_what_is_still_in_use_is_kept(shell, before, inside, after):
    run(shell, before)
    run(shell, f"%%ndres\n{inside}")
    assert shell.ev(after)[0] == 2


def test_a_module_that_the_cell_imports_keeps_its_constants(shell, tmp_path, monkeypatch):
    (tmp_path / "tabled.py").write_text("import ndres\nT = ndres.ones(3)\nf = lambda: T.sum()")
    monkeypatch.syspath_prepend(tmp_path)
    run(shell, "%%ndres\nfrom tabled import f")
    assert shell.ev("f()") == 3
    del sys.modules["tabled"]


def test_the_cache_of_a_module_without_a_name_in_the_notebook_is_kept(shell):
    module = {"table": functools.cache(nd.ones)}
    shell.push({"f": eval("lambda: table(3).sum()", module)})
    run(shell, "%%ndres\nf();")
    assert shell.ev("f()") == 3


def test_a_kept_manager_keeps_its_arrays_and_their_gradients(shell):
    cell = """%%ndres
net = [nd.NDManager()]
w, v = net[0].ones(2), nd.ones(2)
w.requires_grad = v.requires_grad = True
with nd.GradientCollector() as g:
    g.backward(3 * w * v)
"""
    run(shell, cell)
    assert shell.ev("w.manager is net[0] and w.grad.tolist() == v.grad.tolist() == [3, 3]")


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, StopIteration])
def test_a_cell_that_fails_keeps_its_names_and_frees_its_frames(shell, capsys, error):
    run(shell, f"def fail(local):\n    raise {error.__name__}(local.sum().item())")
    before = nd.stats()["live_bytes"]
    result = shell.run_cell("%%ndres\n\ny = x + 1\nfail(y * 2)\nz = 1", store_history=True)
    assert type(result.error_in_exec) is error
    assert shell.ev("y[0]") == 2 and "z" not in shell.user_ns
    assert nd.stats()["live_bytes"] == before + shell.ev("y.nbytes")
    assert shell.ev("(x + 1).manager is x.manager")
    traceback = capsys.readouterr().out
    assert "----> 4 fail(y * 2)" in traceback and "_cell_scope" not in traceback


def test_a_cell_that_fails_leaves_a_generator_in_its_traceback_alive(shell):
    run(shell, "def g():\n try: 1 / 0\n except Exception as e: yield e\n yield 7\nit = g()")
    assert shell.run_cell("%%ndres\nlog = [x + 1]\nraise next(it)").error_in_exec
    assert shell.ev("next(it), log[0][0]") == (7, 2)


def test_a_syntax_error_or_an_unknown_device_runs_nothing(shell):
    with pytest.raises(SyntaxError):
        run(shell, "%%ndres\ny = 1\nreturn y")
    with pytest.raises(UsageError, match="takes a device.*gpu7"):
        run(shell, "%%ndres gpu7\ny = 1")
    assert "y" not in shell.user_ns


def test_a_cell_can_await(shell):
    cell = "%%ndres\nimport asyncio\ny = x + 1\nawait asyncio.sleep(0)\n"
    assert run(shell, cell + "await asyncio.sleep(0, y * 2)")[0] == 4
    assert run(shell, cell + "y;") is None and shell.ev("y[0]") == 2


def test_a_cell_reports_its_own_work_and_memory(shell):
    run(shell, "earlier = x * 5")
    report = report_of(shell, f"%%ndres\ny = nd.ones(2**17) * 2 + 1\n{CYCLE}")
    assert "kept y, released 2 MiB" in report
    assert "cpu: 1 kernel," in report and "(+1 MiB)" in report


def test_the_peak_is_the_cells_own(shell):
    run(shell, "t = nd.ones(2**23); nd.sync(); del t")
    peak = nd.stats()["peak_bytes"]
    report = report_of(shell, "%%ndres\nt = nd.ones(2**21); nd.sync(); del t")
    expected = format_bytes(nd.stats()["live_bytes"] + 2**24)
    assert report.endswith(f"(+0 B), peak {expected}") and nd.stats()["peak_bytes"] == peak


def test_a_cell_takes_a_device(shell):
    run(shell, "where = 'opencl'")
    report = report_of(shell, "%%ndres $where\ny = nd.array([1, 2], 'int32')\ny.tolist();")
    assert shell.ev("y.device") == "opencl" and shell.ev("nd.ones(1).device") == "cpu"
    assert "8 B uploaded, 8 B downloaded" in report


@pytest.mark.parametrize(
    ("cell", "kernels"),
    [
        ("%time x * 2 + 1;", 1),
        ("%time y = x * 2 + 1", 1),
        ("%%time\ny = x * 2\ny += 1", 1),
        ("%%time\nfor _ in range(3): x * 2", 3),
        ("%%time\nlog = []\ny = x * 2\nlog.append(1)\ny = y + 1", 1),
        ("%timeit -n 3 -r 2 x * 2 + 1", 6),
        ("%timeit -n 3 -r 2 y = x * 2 + 1", 6),
        ("%timeit -n 3 -r 2 x[:] += 1", 6),
        ("%timeit -n 3 -r 2 {'a': [x * 2]}", 6),
        ("%timeit -n 3 -r 2 (x * 2,); x * 3", 12),
        ("%%timeit -n 3 -r 2 y = x * 2\ny + 1", 8),
        ("%%timeit -n 3 -r 2\nwith nd.NDManager():\n    y = x * 2", 6),
    ],
)
def test_timed_work_runs_fused_and_is_not_dropped(shell, cell, kernels):
    assert kernels_of(shell, cell) == kernels


def test_the_clock_covers_the_statements_work_and_no_other(shell, monkeypatch):
    monkeypatch.setattr("timeit.default_timer", lambda: nd.stats()["kernels"])
    run(shell, "earlier = nd.ones(3 * len(x))")
    assert run(shell, "%%timeit -o -q -n 5 -r 2 y = x + 1\ny * 2").timings == [1, 1]
    run(shell, "earlier = nd.ones(3 * len(x))")
    assert run(shell, "%timeit -o -q -n 5 -r 2 x * 2").timings == [1, 1]


def test_timing_keeps_values_scopes_errors_and_definitions(shell):
    assert run(shell, "%%time\n'Words.'\nfrom __future__ import division\ny = x\ny * 4")[0] == 4
    assert run(shell, "def f(local):\n    y = %time local + 1\n    return y\nf(x)")[0] == 2
    with pytest.raises(ZeroDivisionError):
        run(shell, "%timeit 1 / 0")
    run(shell, "%%time\ndef g():\n    'Its words.'\n    x * 2")
    assert kernels_of(shell, "g()") == 0 and shell.ev("g.__doc__") == "Its words."
    assert not shell.ast_transformers and "ndres" not in str(run(shell, "%who_ls"))


def test_unloading_restores_everything(shell):
    run(shell, "%time 1\n%reload_ext ndres\n%prun -q 1")
    assert kernels_of(shell, "%timeit -n 1 -r 1 x * 2") == 1
    run(shell, "%unload_ext ndres")
    assert kernels_of(shell, "%timeit -n 1 -r 1 x * 2") == 0
    for kind in "line", "cell":
        for name in "time", "timeit":
            assert type(shell.find_magic(name, kind).__self__).__name__ == "ExecutionMagics"
    assert not shell.find_cell_magic("ndres") and not shell.input_transformers_post
    assert not [name for name in shell.user_ns if "ndres" in name]
