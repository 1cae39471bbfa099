"""nd.profile and nd.explain. Reasons do not depend on the device, so most are tried on cpu."""

import gc
import json
import os
import re
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ndres as nd
from ndres._cli import sweep
from ndres._cli.calls import CALLS
from ndres._cli.libraries import Ndres
from ndres._reasons import REASONS

SHAPE = 200, 100
HOST = np.random.default_rng(0).random(SHAPE, "float32")


def ready(host=HOST):
    x = nd.array(host)
    nd.sync(x)
    return x


def softmax(x):
    e = nd.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def this_line():
    return f"{__file__}:{sys._getframe(1).f_lineno}"


def endings(p):
    return [(event.reason, event.before) for event in p.events if event.reason]


def test_a_kernel_lists_its_operations_bytes_and_time(device):
    x = ready()
    with nd.profile() as p:
        y = softmax(x)
    (kernel,) = p.kernels
    assert kernel.operations == ("max", "subtract", "exp", "sum", "divide")
    assert (kernel.device, kernel.shape, kernel.dtype) == (device.name, SHAPE, "float32")
    assert (kernel.bytes_read, kernel.bytes_written) == (HOST.nbytes, HOST.nbytes)
    assert kernel.reason == kernel.trigger == "end"
    assert 0 < kernel.seconds <= kernel.duration <= p.seconds - kernel.start
    assert kernel.bandwidth == pytest.approx(2 * HOST.nbytes / kernel.seconds)
    assert not nd.explain(y).kernels
    np.testing.assert_allclose(y, np.exp(HOST) / np.exp(HOST).sum(1, keepdims=True), rtol=1e-5)


def test_transfers_products_and_fallbacks_agree_with_the_counters(device):
    before = nd.stats(device)
    with nd.profile() as p:
        x = nd.array(HOST[:32, :32].copy())
        (x @ x).to_numpy()
        np.gradient(x)
        nd.linalg.inv(x)
    gained = {name: count - before[name] for name, count in nd.stats(device).items()}
    assert p.counts["blas"] == gained["blas_calls"] and p.counts["compile"] == gained["compiles"]
    assert [e.operations for e in p.events if e.kind == "fallback"] == [
        ("gradient",),
        ("linalg.inv",),
    ]
    assert gained["fallbacks"] == 2
    assert sum(e.bytes_written for e in p.events if e.kind == "upload") == gained["bytes_to_device"]
    assert sum(e.bytes_read for e in p.events if e.kind == "download") == gained["bytes_to_host"]
    (product,) = [e for e in p.events if e.operations == ("matmul",)]
    assert (product.shape, product.bytes_read, product.bytes_written) == ((32, 32, 32), 8192, 4096)
    assert sum(event.seconds for event in p.events) <= p.seconds


def test_no_function_runs_a_kernel_unseen(cpu):
    """Also of the small path, and of the loops that are no part of a plan."""
    for call in CALLS:
        names = sweep.namespace(Ndres(cpu), call, "float64", 1000)
        nd.sync()
        before = nd.stats(cpu)
        with nd.profile() as p:
            names["result"] = eval(call.ours, names)
        after = nd.stats(cpu)
        for kind, counter in (
            ("kernel", "kernels"),
            ("blas", "blas_calls"),
            ("fallback", "fallbacks"),
        ):
            assert p.counts[kind] == after[counter] - before[counter], (call.name, kind)
        assert all(event.reason in REASONS for event in p.events), call.name


def test_a_read_names_the_line(cpu):
    x = ready()
    with nd.profile() as p:
        total, line = float((x * 2).sum()), this_line()
        x + total
    (found,) = p.breaks
    assert found[:4] == ("read", line, None, 1)
    assert "float((x * 2).sum())" in str(p)


def test_a_function_that_cannot_fuse_is_named(cpu):
    x = ready()
    with nd.profile() as p:
        nd.sort(x * 2)
    assert [(e.kind, e.reason, e.function) for e in p.events] == [
        ("kernel", "unfused", "sort"),
        ("routine", "unfused", "sort"),
    ]


@pytest.mark.parametrize("how", ["asarray", "export"])
def test_shared_memory_is_named_with_its_remedy(cpu, how):
    host = HOST.copy()
    x = nd.asarray(host) if how == "asarray" else ready()
    host = np.asarray(x)
    with nd.profile() as p:
        y = x * 2 + x
    assert endings(p) == [("shared", None)] * 2
    assert "nd.array(h)" in p.breaks[0].explanation and "m.borrow(h)" in str(p)
    with nd.profile() as p:
        x = x.copy()
        y = x * 2 + x
    assert endings(p) == [("import", None), ("end", None)] and not p.breaks
    np.testing.assert_array_equal(y, HOST * 2 + HOST)


def shift(x):
    x[1:] = x[:-1] * 2


def long_formula(x):
    for _ in range(300):
        x = nd.sin(x)
    return x


def full_tape(x):
    for _ in range(1100):
        x = x + 1
    return x


def closed_scope(x):
    with nd.NDManager() as m:
        return m.keep(ready() + 1)


def from_another_thread(x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x + 1))
    thread.start()
    thread.join()
    return results[0] * 2


def whole_mean(x):
    big = nd.broadcast_to(x, (60, *SHAPE))
    return big - big.sum()


def store_through_indices(x):
    x[nd.arange(100) * 2] = x[:100] + 1


@pytest.mark.parametrize(
    ("program", "reason", "before"),
    [
        (lambda x: (x + 1) @ x.T, "product", "matmul"),
        (lambda x: (x.sum(axis=0), x.sum(axis=1)), "axes", "sum"),
        (lambda x: (x + 1, x[:60] * 2), "shape", "multiply"),
        (lambda x: (x + 1, nd.full(SHAPE, 3.0)), "unrelated", "fill"),
        (shift, "overlap", "copy"),
        (whole_mean, "rows", "subtract"),
        (long_formula, "limit", "sin"),
        (full_tape, "tape", None),
        (lambda x: x[0] + 1, "small", None),
        (lambda x: x[:4, :4] + 1, "small", None),
        (closed_scope, "scope", None),
        (from_another_thread, "thread", None),
        (lambda x: x[x > 0.5], "index", None),
        (store_through_indices, "unfused", None),
        (lambda x: np.gradient(x + 1), "fallback", None),
        (lambda x: nd.sync(x + 1), "sync", None),
    ],
)
def test_each_break_has_its_reason(cpu, program, reason, before):
    x = ready()
    with nd.profile() as p:
        kept = program(x)
    del kept
    assert (reason, before) in endings(p)
    assert reason in {found.reason for found in p.breaks}


def test_every_reason_has_words():
    header = (Path(__file__).parents[1] / "csrc/model/trace.h").read_text()
    assert {name.lower() for name in re.findall(r"ND_WHY_(\w+),", header)} == {
        *REASONS,
        "none",
        "count",
    }


def test_float64_without_it_and_fusion_switched_off_are_named():
    code = """
import numpy as np, ndres as nd
x = nd.array(np.ones(5000), device="opencl")
with nd.profile() as p:
    x + 1
    nd.ones(5000, device="cpu")
print(*(f"{e.kind}:{e.reason}" for e in p.events))
"""
    environment = os.environ | {"NDRES_OPENCL_MASK": "float64", "NDRES_FUSION": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "download:None upload:None fallback:fallback kernel:disabled\n"


def random_program(seed, x):
    rng = np.random.default_rng(seed)
    values = [x.copy()]
    for _ in range(30):
        a, b = (values[i] for i in rng.integers(len(values), size=2))
        steps = [
            lambda a, b: nd.tanh(a * b),
            lambda a, b: a - b.mean(axis=int(rng.integers(2)), keepdims=True),
            lambda a, b: a[:, :1] + b[:1],
            lambda a, b: a + float(b[3].sum()),
            lambda a, b: nd.tanh(a @ b[:100]),
            lambda a, b: a.__setitem__(slice(1, None), b[:-1]) or a,
        ]
        values.append(steps[rng.integers(len(steps))](a, b))
        if rng.random() < 0.5:
            del values[rng.integers(len(values))]
        yield values[-1]


@pytest.mark.parametrize("seed", range(10))
def test_profiling_and_explaining_change_no_result_and_no_plan(cpu, seed):
    def run(look):
        before = nd.stats(cpu)["kernels"]
        for value in random_program(seed, x):
            look(value)
        return value.to_numpy(), nd.stats(cpu)["kernels"] - before

    x = ready()
    expected, kernels = run(id)
    with nd.profile():
        profiled = run(id)
    for values, count in profiled, run(nd.explain):
        np.testing.assert_array_equal(values, expected)
        assert count == kernels


@pytest.mark.parametrize("seed", range(10))
def test_the_plan_is_what_then_runs(cpu, seed):
    *_, y = random_program(seed, ready())
    y = nd.sin(y) * 2
    plan = nd.explain(y)
    with nd.profile() as p:
        nd.sync(y)
    assert plan.kernels
    assert [kernel[:6] for kernel in plan.kernels] == [event[1:7] for event in p.events]


def test_the_source_is_what_then_is_built_and_a_build_is_no_part_of_the_kernels_time():
    x = nd.array(HOST, device="opencl")
    y = nd.arcsinh(x) * nd.floor(x) - nd.sign(x)
    before = nd.stats(x.device)
    plan = nd.explain(y)
    assert nd.stats(x.device) == before
    with nd.profile() as p:
        nd.sync(y)
    built, kernel = p.events
    assert built.kind == "compile" and built.source == plan.kernels[0].source
    assert "kernel void run(" in plan.source and plan.source in str(plan)
    assert kernel.start <= built.start and kernel.seconds <= kernel.duration - built.duration


def test_a_plan_shows_its_steps_and_why_it_has_several_kernels(cpu):
    x = ready()
    y = (x * 2) @ x.T
    first, second = nd.explain(y).kernels
    assert first.steps == (
        "v0: float32 = array0",
        "v1: float32 = 2.0",
        "v2: float32 = multiply(v0, v1)",
        "array1 = v2",
    )
    assert (first.reason, first.source, second.operations) == ("product", None, ("matmul",))
    assert "A matrix product" in str(nd.explain(y)) and "multiply" in nd.explain(y)._repr_html_()
    assert str(nd.explain(x)).startswith("Plan: nothing is pending")


def test_explain_refuses_what_is_no_open_array(cpu):
    x = ready()
    with pytest.raises(TypeError, match="ndarray"):
        nd.explain(x, HOST)
    x.close()
    with pytest.raises(nd.ClosedError):
        nd.explain(x)


def test_a_large_cheap_value_stays_pending(cpu):
    a = ready(np.arange(1000.0))
    with nd.profile() as p:
        distances = a[:, None] - a[None]
        nearest = nd.abs(distances).sum(axis=1)
    assert [kernel.bytes_written for kernel in p.kernels] == [nearest.nbytes]


def test_earlier_work_is_left_alone_unless_the_block_needs_it(cpu):
    x = ready()
    unrelated, needed = nd.ones(9000) * 3, nd.sin(x)
    with nd.profile() as p:
        y = needed + 1
    assert [kernel.operations for kernel in p.kernels] == [("sin", "add")]
    assert nd.explain(unrelated).kernels and not nd.explain(y).kernels


def test_profiles_nest_and_end_in_any_order(cpu):
    x = ready()
    with nd.profile() as outer:
        nd.sync(x + 1)
        with nd.profile() as inner:
            nd.sync(x * 2)
        late = nd.profile().__enter__()
    nd.sync(x - 1)
    late.__exit__(None, None, None)
    nd.sync(x / 2)
    names = [[kernel.operations[0] for kernel in p.kernels] for p in (outer, inner, late)]
    assert names == [["add", "multiply"], ["multiply"], ["subtract"]]
    with pytest.raises(RuntimeError, match="one block"), outer:
        pass


def test_a_profile_sees_its_own_thread_unless_told_otherwise(cpu):
    x = ready()
    seen = {}
    barrier = threading.Barrier(3)

    def work(function):
        with nd.profile() as p:
            barrier.wait()
            for _ in range(20):
                nd.sync(function(x))
        seen[function.__name__] = {(t.operations, t.calls) for t in p.totals}

    threads = [threading.Thread(target=work, args=[f]) for f in (nd.sin, nd.cos, nd.exp)]
    with nd.profile() as own, nd.profile(all_threads=True) as everything:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert seen == {name: {((name,), 20)} for name in ("sin", "cos", "exp")}
    assert not own.events and everything.counts == {"kernel": 60}
    assert {event.thread for event in everything.events} == {t.native_id for t in threads}


@pytest.mark.parametrize(("error", "kernels"), [(KeyError, 1), (KeyboardInterrupt, 0)])
def test_an_exception_ends_the_profile_and_loses_nothing(cpu, error, kernels):
    x = ready()
    with pytest.raises(error), nd.profile() as p:
        y = x + 1
        raise error
    np.testing.assert_array_equal(y, HOST + 1)
    assert len(p.kernels) == kernels


def test_work_without_memory_raises_at_the_end_and_hides_no_other_error(cpu):
    x = ready()
    try:
        nd.set_memory_limit(nd.stats(cpu)["live_bytes"], cpu)
        with pytest.raises(MemoryError), nd.profile() as p:
            y = x + 1
        with pytest.raises(KeyError), nd.profile():
            z = x + 2
            raise KeyError
    finally:
        nd.set_memory_limit(None, cpu)
    np.testing.assert_array_equal(y + z, (HOST + 1) + (HOST + 2))
    assert not p.events


def test_a_long_loop_is_summed_up_in_bounded_memory(cpu):
    x = ready(np.ones(8))
    with nd.profile(max_events=100) as p:
        tracemalloc.start()
        for _ in range(5000):
            x = x + 1
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    (total,) = p.totals
    assert (total.calls, total.bytes_written, len(p.events), p.dropped) == (5000, 320000, 100, 4900)
    assert grown < 50_000 and len(str(p)) < 1000


def test_ever_new_kernels_are_told_apart_less_and_less(cpu):
    x = ready(np.ones(4000))
    with nd.profile() as p:
        for length in range(1, 3000):
            x[:length] + 1
        for number in range(3000):
            eval(compile("x + 1", f"file{number}", "eval"))
    assert len(p.totals) <= 4097 and p.counts == {"kernel": 5999}
    assert sum(total.bytes_written for total in p.totals) == 8 * (2999 * 1500 + 3000 * 4000)
    assert p.totals[-1].operations == ("(others)",) and len(str(p).splitlines()) < 70


def test_a_profile_holds_no_array_and_stops_when_it_is_dropped(cpu):
    before = nd.stats(cpu)["live_bytes"]
    with nd.profile() as p:
        float(softmax(ready()).sum())
    assert p.events and nd.stats(cpu)["live_bytes"] == before
    nd.profile().__enter__()
    gc.collect()
    assert float(softmax(ready()).sum()) == pytest.approx(SHAPE[0])


def test_text_html_and_trace_show_the_same_and_keep_text_as_text(cpu, tmp_path):
    x = ready()
    with nd.profile() as p:
        eval(compile("softmax(x).to_numpy()", "<script>&\udc80", "eval"))
        nd.sync(x @ x.T)
    for shown in str(p), p._repr_html_():
        assert "max, subtract, exp, sum, divide" in shown and "GB/s" in shown
        assert "A value was read" in shown
    assert "<script>&\\udc80:1" in str(p) and "<script>" not in p._repr_html_()
    assert json.loads(json.dumps(p.as_dict()))["events"][0]["reason"] == p.events[0].reason
    p.save(tmp_path / "trace.json")
    _, *events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["ph"], e["cat"], e["dur"]) for e in events] == [
        ("X", event.kind, event.duration * 1e6) for event in p.events
    ]
    assert "nothing ran" in str(nd.profile()) and "nothing ran" in nd.profile()._repr_html_()
