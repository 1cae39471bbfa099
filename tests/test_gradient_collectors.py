"""What collectors and `grad` promise: ownership, refusals, threads, memory and fusion."""

import asyncio
import contextlib
import contextvars
import copy
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndres as nd


def marked(values, **options):
    x = nd.array(values, float, **options)
    x.requires_grad = True
    return x


def backward_of(function, *args):
    with nd.GradientCollector() as collector:
        collector.backward(function(*args))


def live_bytes():
    gc.collect()
    return nd.stats("cpu")["live_bytes"]


def test_grad_is_zeros_then_adds_up_then_starts_afresh(device):
    x, other = marked([1, 2]), marked([5])
    before = x.grad
    assert before.tolist() == [0, 0] and x.grad is before
    with nd.GradientCollector() as collector:
        y = x * x
        collector.backward(y)
        assert x.grad.tolist() == [2, 4]
        collector.backward(y)
        collector.backward(x * other)
    first = x.grad
    assert first.tolist() == [9, 13] and other.grad.tolist() == [3]
    with nd.GradientCollector() as collector:
        assert x.grad.tolist() == [0, 0]
        collector.backward(x)
    assert x.grad.tolist() == [1, 1] and other.grad.tolist() == [0]
    assert first.tolist() == [9, 13] and before.tolist() == [0, 0]


def test_rule_that_runs_through_numpy_leaves_its_operands_tracked(cpu):
    x = marked([[2, 0], [0, 4]])
    with nd.GradientCollector() as collector:
        a = x * 1
        collector.backward(nd.linalg.slogdet(a)[1])
        collector.backward(nd.linalg.slogdet(a)[1])
    assert x.grad.tolist() == [[1, 0], [0, 0.5]]


def test_grad_can_be_changed_between_passes(cpu):
    x = marked([1, 2])
    with nd.GradientCollector() as collector:
        collector.backward(3 * x)
        x.grad *= 2
        collector.backward(x)
        assert x.grad.tolist() == [7, 7]
        x.grad = None
        collector.backward(x)
    assert x.grad.tolist() == [1, 1]


def test_gradients_share_no_memory_with_each_other_or_the_seed(cpu):
    x, y, seed = marked([1, 2]), marked([3, 4]), nd.array([5.0, 6.0])
    with nd.GradientCollector() as collector:
        collector.backward(x + y, seed)
    x.grad[0] = y.grad[1] = seed[0] = 0
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([0, 6], [5, 0], [0, 6])


def test_seed_is_broadcast_and_checked(cpu):
    x = marked([[1, 2], [3, 4]])
    with nd.GradientCollector() as collector:
        collector.backward(x, [1, 10])
        with pytest.raises(ValueError, match=r"\(3,\) and \(2, 2\)"):
            collector.backward(x, [1, 2, 3])
        with pytest.raises(TypeError, match="real"):
            collector.backward(x, 1j)
    assert x.grad.tolist() == [[1, 10], [1, 10]]


def test_grad_belongs_to_the_manager_of_its_array_even_if_capped(cpu):
    with nd.NDManager() as outer:
        with nd.NDManager() as model:
            x = marked([1, 2])
            model.cap()
            with nd.NDManager():
                backward_of(lambda: x * x)
                grad = x.grad
            assert grad.manager is model and grad.tolist() == [2, 4]
            model.keep(x)
        assert grad.closed and x.grad.manager is outer and x.grad.tolist() == [2, 4]
        grad = x.grad
    assert grad.closed
    with pytest.raises(nd.ClosedError):
        x.grad  # noqa: B018


def test_views_stay_linked_wherever_they_were_made(cpu):
    x = nd.arange(6.0).reshape(2, 3)
    early = x.T
    x.requires_grad = True
    late = x[1]
    backward_of(lambda: early[0].sum() + 10 * late.sum() + 100 * x[:, 2].sum())
    assert x.grad.tolist() == [[1, 0, 100], [11, 10, 110]]


def test_parts_of_one_array_are_marked_separately(cpu):
    flat = nd.arange(6.0)
    a, b = flat[:2], flat[:1:-2]
    a.requires_grad = b.requires_grad = True
    backward_of(lambda: a * b * flat[4])
    assert a.grad.tolist() == [20, 12] and b.grad.tolist() == [0, 4]


def test_marked_result_has_a_gradient_and_passes_it_on(cpu):
    x = marked([1, 2])
    with nd.GradientCollector() as collector:
        hidden = 3 * x
        hidden.requires_grad = True
        collector.backward(hidden * hidden)
    assert hidden.grad.tolist() == [6, 12] and x.grad.tolist() == [18, 36]


def test_only_float_arrays_without_repeats_can_be_marked(cpu):
    for dtype in (int, bool, complex):
        with pytest.raises(TypeError, match="real floats"):
            nd.ones(2, dtype).requires_grad = True
    with pytest.raises(ValueError, match="repeats"):
        nd.broadcast_to(nd.ones(1), 3).requires_grad = True


def test_unmarked_array_has_no_grad(cpu):
    x = marked([1])
    assert x.requires_grad and not x.copy().requires_grad and not copy.copy(x).requires_grad
    x.requires_grad = False
    with pytest.raises(RuntimeError, match="requires_grad"):
        x.grad  # noqa: B018
    assert not x.requires_grad and not hasattr(x, "grad")


def test_backward_that_reaches_no_marked_array_raises(cpu):
    x = marked([1, 2])
    outside = x * 2
    with nd.GradientCollector() as collector:
        for y in (outside, nd.ones(2), nd.stop_gradient(x), (x > 1) * 1.0, marked([1]) * 2):
            with pytest.raises(RuntimeError, match="does not depend on any marked array"):
                collector.backward(y)
        for y in (float(x[0]), x.argmax()):
            with pytest.raises(TypeError, match="starts from"):
                collector.backward(y)


def test_a_collector_serves_one_block_and_one_pass_after_it(cpu):
    x, collector = marked([3]), nd.GradientCollector()
    with pytest.raises(RuntimeError, match="recorded nothing"):
        collector.backward(x)
    with collector:
        y = x * x
    assert np.asarray(x).tolist() == [3]
    collector.backward(y)
    assert x.grad.tolist() == [6]
    with pytest.raises(RuntimeError, match="let go of its record"):
        collector.backward(y)
    with pytest.raises(RuntimeError, match="one block"), collector:
        pass


@pytest.mark.parametrize("victim", ["operand", "constant", "result"])
@pytest.mark.parametrize("size", [2, 10_000])
def test_overwriting_a_needed_value_raises_and_changes_no_gradient(cpu, victim, size):
    x, constant = marked(np.ones(size)), nd.ones(size)
    with nd.GradientCollector() as collector:
        operand = x + 1
        result = nd.exp(nd.sin(operand) * constant)
        y = result + x
        locals()[victim][::2][0] = 7
        with pytest.raises(RuntimeError, match="overwritten before backward"):
            collector.backward(y)
    assert not x.grad.any()


def test_overwriting_a_value_that_is_not_needed_is_fine(cpu):
    x, constant = marked([1, 2]), nd.ones(2)
    with nd.GradientCollector() as collector:
        hidden = x + constant
        unused, y = nd.sin(hidden), hidden * 3
        hidden[...] = constant[...] = 0
        collector.backward(y)
    assert x.grad.tolist() == [3, 3] and unused.shape == (2,)


def test_marked_array_may_be_updated_in_the_block_but_not_then_used(cpu):
    x = marked([0, 0])
    with nd.GradientCollector() as collector:
        x[...] = [1, 2]
        collector.backward(x * x)
        x -= x.grad / 4
        with pytest.raises(RuntimeError, match="marked array was overwritten"):
            collector.backward(x * x)
    assert x.tolist() == [0.5, 1] and x.grad.tolist() == [2, 4]


def test_change_that_the_collector_did_not_see_raises(cpu):
    x = marked([1, 2])
    with nd.GradientCollector() as collector:
        y = x + 1
        thread = threading.Thread(target=y.__imul__, args=[5])
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="outside its GradientCollector"):
            collector.backward(y)


LEAVING = """
y.view("int64").copy(); y.view("uint8")[[0]]
np.asarray(y); np.array(y); y.to_numpy(); y.tolist(); y.tobytes(); np.from_dlpack(y, device="cpu")
y.buffer.to_numpy(); pickle.dumps(y); nd.array([y[0], y[1]]); np.ones(2).__iadd__(y); np.gradient(y)
np.copyto(np.ones(2), y); y.view("int64").to_numpy(); nd.fft.fft(y); y * 1j
y.astype(complex); y.view(complex) + 1; y.view("float32") + 1; nd.linspace(y[0], 1)
nd.quantile(y, y[0]); nd.multiply.at(y, [0], 2); nd.subtract.reduce(y); nd.add(y, 1, where=y > 0)
nd.histogram(y); nd.pad(nd.ones(2), 1, constant_values=y[0]); nd.dropout(nd.ones(2), y[0])
nd.random.gamma(y); nd.linalg.eig(y[None, :1])
"""


@pytest.mark.parametrize("text", LEAVING.strip().replace("\n", "; ").split("; "))
@pytest.mark.parametrize("of_result", [False, True])
def test_whatever_would_lose_the_gradient_raises(cpu, text, of_result):
    x = marked([0.25, 0.5])
    with nd.GradientCollector(), pytest.raises(RuntimeError, match="no gradient"):
        eval(text, {"np": np, "nd": nd, "pickle": pickle, "y": x * 1 if of_result else x})


@pytest.mark.parametrize(
    "text", ["np.asarray(x)", "x.to_numpy()", "np.gradient(x)", "nd.fft.fft(x)"]
)
def test_opencl_refuses_the_same(text):
    x = marked([0.25, 0.5], device="opencl")
    with nd.GradientCollector(), pytest.raises(RuntimeError, match="no gradient"):
        eval(text, {"np": np, "nd": nd, "x": x})


def test_store_of_tracked_values_into_numpys_memory_raises(cpu):
    x, host = marked([1, 2]), np.zeros(2)
    with nd.GradientCollector(), pytest.raises(RuntimeError, match="cannot leave"):
        nd.asarray(host)[...] = x
    assert not host.any()


def test_a_loss_can_be_read_and_printed(device):
    x = marked([1, 2])
    with nd.GradientCollector() as collector:
        y = x * x
        nd.sync(y)
        assert (float(y[1]), y.item(1), int(y[1]), f"{y[1]:.1f}") == (4, 4, 4, "4.0")
        assert str(y) == "[1. 4.]" and repr(y).startswith("NDArray([1., 4.]")
        assert np.asarray(nd.stop_gradient(y)).tolist() == [1, 4]
        collector.backward(y)
    assert x.grad.tolist() == [2, 4] and np.asarray(y).tolist() == [1, 4]


@pytest.mark.parametrize("way", ["operand", "shared", "exported later", "borrowed"])
def test_saved_value_that_numpy_can_reach_is_copied(cpu, way):
    x, host = marked([1, 1]), np.array([3.0, 4.0])
    with nd.GradientCollector() as collector:
        if way == "borrowed":
            with nd.NDManager() as manager, manager.borrow(host) as constant:
                y = manager.keep(x * constant)
        elif way == "exported later":
            y = x * (constant := nd.array(host))
            host = np.asarray(constant)
        else:
            y = x * (host if way == "operand" else nd.asarray(host))
        host[:] = 0
        collector.backward(y)
    assert x.grad.tolist() == [3, 4]


def test_array_that_shares_numpys_memory_can_be_marked(cpu):
    host = np.array([3.0, 4.0])
    x = nd.asarray(host)
    x.requires_grad = True
    backward_of(lambda: x * x)
    assert x.grad.tolist() == [6, 8]


def test_saved_values_outlive_inner_scopes_and_go_with_the_block(cpu):
    x = marked(np.full(10_000, 0.5))
    nd.sync()
    before = live_bytes()
    with nd.GradientCollector() as collector:
        with nd.NDManager() as manager:
            y = manager.keep(nd.sin(nd.exp(x)).sum())
            nd.sync()
        nd.sync(nd.zeros(10_000))
        collector.backward(y)
    np.testing.assert_allclose(np.asarray(x.grad), np.cos(np.exp(0.5)) * np.exp(0.5))
    assert live_bytes() - before < 1.2 * x.nbytes
    x.requires_grad = False
    assert live_bytes() - before < 1000


def test_record_keeps_only_what_rules_need_and_results_can_reach(cpu):
    x = marked(np.ones(10_000))
    nd.sync()
    before = live_bytes()
    with nd.GradientCollector() as collector:
        y = x
        for _ in range(50):
            nd.sync(y := y + 1)
        assert live_bytes() - before < 2 * x.nbytes
        for _ in range(50):  # batches whose gradients add up
            collector.backward(nd.exp(x).sum())
            nd.sync()
        assert live_bytes() - before < 5 * x.nbytes
    np.testing.assert_allclose(np.asarray(x.grad), 50 * np.e)


def test_collector_that_is_dropped_or_fails_leaves_nothing(cpu):
    x = marked(np.ones(1000))
    before = live_bytes()
    with pytest.raises(ZeroDivisionError), nd.GradientCollector():
        nd.sin(nd.exp(x)).sum() + 1 / 0
    assert live_bytes() == before and np.asarray(x).all()


def test_long_record_needs_no_recursion(cpu):
    x = marked([1])
    with nd.GradientCollector() as collector:
        y = x
        for _ in range(100_000):
            y = y + x
        collector.backward(y)
    assert x.grad.tolist() == [100_001]


@pytest.mark.parametrize("read_inside", [False, True])
def test_forward_and_backward_fuse_and_store_no_cheap_intermediate(cpu, read_inside):
    x = marked(np.linspace(0, 1, 100_000))
    nd.sync()
    nd.trim()
    before = nd.stats()
    with nd.GradientCollector() as collector:
        loss = (nd.square(2 * x + 1) * (x - 3)).sum()
        collector.backward(loss)
        if read_inside:
            nd.sync(loss, x.grad)
    nd.sync(loss, x.grad)
    after = nd.stats()
    assert after["kernels"] - before["kernels"] <= 2  # one is the seed's
    assert after["peak_bytes"] - before["live_bytes"] < 1.5 * x.nbytes


def test_dropout_saves_no_mask(cpu):
    x = marked(np.ones(100_000))
    nd.sync()
    before = live_bytes()
    with nd.GradientCollector() as collector:
        y = nd.dropout(x, 0.5, rng=0)
        nd.sync(y)
        assert live_bytes() - before < x.nbytes + x.size / 2
        collector.backward(y)
    assert nd.array_equal(x.grad, y)


def test_other_threads_are_not_recorded(cpu):
    x, seen = marked([1, 2]), []
    with nd.GradientCollector() as collector:
        y = x * x
        thread = threading.Thread(target=lambda: seen.append(np.asarray(x * 2).tolist()))
        thread.start()
        thread.join()
        collector.backward(y)
    assert seen == [[2, 4]] and x.grad.tolist() == [2, 4]


def test_threads_that_share_weights_each_see_their_own_gradient(cpu):
    x, found = marked(np.ones(20_000)), {}

    def work(k):
        for _ in range(20):
            with nd.GradientCollector() as collector:
                collector.backward(nd.exp(x - 1) * k)
                collector.backward(x * k)
                found.setdefault(k, set()).add(float(x.grad.mean()))

    threads = [threading.Thread(target=work, args=[k]) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: {2 * k} for k in range(4)}


def test_tasks_have_collectors_of_their_own(cpu):
    async def task(k):
        x = marked([k])
        with nd.GradientCollector() as collector:
            y = x * x
            await asyncio.sleep(0)
            collector.backward(y)
            await asyncio.sleep(0)
        return x.grad.item()

    async def both():
        return await asyncio.gather(task(2), task(3))

    assert asyncio.run(both()) == [4, 6]


def test_blocks_may_end_out_of_order(cpu):
    x, first, second = marked([3]), nd.GradientCollector(), nd.GradientCollector()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.backward(x * x)
    second.__exit__(None, None, None)
    assert np.asarray(x.grad * x).tolist() == [18]


def test_nested_collectors_give_second_derivatives(cpu):
    x = marked([2])
    with nd.GradientCollector() as outer:
        with nd.GradientCollector() as inner:
            inner.backward(x**3)
        slope = x.grad
        outer.backward(slope)
    assert slope.tolist() == [12] and x.grad.tolist() == [12]


def test_nesting_is_bounded(cpu):
    with contextlib.ExitStack() as stack, pytest.raises(RuntimeError, match="at most 16"):
        for _ in range(17):
            stack.enter_context(nd.GradientCollector())


def test_long_chain_of_marked_gradients_is_freed(cpu):
    before = live_bytes()
    first = x = marked([1])
    for _ in range(100_000):
        x = x.grad
        x.requires_grad = True
    del x, first
    assert live_bytes() == before


def test_array_that_constants_have_replaced_is_not_tracked(cpu):
    x = marked([1, 2])
    with nd.GradientCollector():
        y = x + 1
        y[...] = 7
        assert y.tolist() == [7, 7]


def test_arrays_of_the_highest_rank_have_gradients(cpu):
    x = marked(np.ones((2,) + (1,) * 29 + (2, 2)))

    def function():
        y = (x @ x)[[0, 0]]
        y[[1, 1]] = x[[1]] * 3
        return y.max(0) + x[nd.array(0)]

    backward_of(function)
    assert x.grad.ravel().tolist() == [1] * 4 + [3] * 4


def test_loop_in_a_workspace_stops_allocating(cpu):
    x, workspace, allocations = marked(np.ones((100, 100))), nd.Workspace(), []
    for _ in range(8):
        with workspace:
            backward_of(lambda w: nd.tanh(w @ w).sum(), x)
            x -= 0.01 * x.grad
        allocations.append(nd.stats()["allocations"])
    assert len(set(allocations[4:])) == 1


def test_stop_gradient_and_scale_gradient_keep_the_values(device):
    x = marked([1, 2])
    stopped = nd.stop_gradient(x)
    with nd.GradientCollector() as collector:
        scaled = nd.scale_gradient(x, -10)
        collector.backward(scaled + x * nd.stop_gradient(x) + stopped)
    assert scaled.tolist() == [1, 2] and x.grad.tolist() == [-9, -8]


def test_grad_takes_nested_arguments_and_leaves_marks_alone(cpu):
    weight = marked([2])
    backward_of(lambda: weight * 7)

    def loss(parameters, x, *, shift):
        return parameters["w"] * x * weight + parameters["rest"][0] + shift, "aux"

    parameters = {"w": nd.array([3.0]), "rest": [np.ones(1), 4]}
    both = nd.value_and_grad(loss, (0, -1), has_aux=True)
    (value, aux), (found, of_x) = both(parameters, 5.0, shift=1)
    assert (value.item(), aux, of_x.item(), found["w"].item()) == (32, "aux", 6, 10)
    assert [x.item() for x in found["rest"]] == [1, 0] and weight.grad.tolist() == [7]
    assert nd.grad(loss, 1, has_aux=True)(parameters, 5, shift=0)[1] == "aux"


def test_grad_of_an_ndlist_keeps_the_names(cpu):
    parameters = nd.NDList([nd.ones(2), nd.ones(1)])
    parameters[1].name = "bias"
    found = nd.grad(lambda p: p[0] + p["bias"])(parameters)
    assert found[0].tolist() == [1, 1] and found["bias"].tolist() == [2]


def test_grad_tells_an_argument_from_the_same_array_elsewhere(cpu):
    x = nd.array([3.0])
    assert nd.grad(lambda a, b: a * b * x)(x, x).item() == 9

    def overwriting(a):
        a *= 2
        return a

    assert nd.grad(overwriting)(x).item() == 2 and x.item() == 3


def test_grad_refuses_what_it_cannot_differentiate(cpu):
    with pytest.raises(TypeError, match="real floats"):
        nd.grad(nd.sin)(nd.arange(3))
    with pytest.raises(TypeError, match="argnums"):
        nd.grad(nd.sin, 1)(1.0)
    with pytest.raises(TypeError, match="pair"):
        nd.grad(nd.sin, has_aux=True)(1.0)
    with pytest.raises(RuntimeError, match="does not depend"):
        nd.grad(lambda x: nd.array(float(x)))(1.0)


def test_running_out_of_memory_loses_no_gradient(device, allow_only):
    x = marked(np.ones(100_000))
    nd.sync()
    allow_only(x.nbytes // 4)
    backward_of(lambda: x * x)
    with pytest.raises(MemoryError):
        nd.sync(x.grad)
    allow_only(10 * x.nbytes)
    assert (x.grad == 2).all()


def test_benchmark_checks_its_results(cpu, monkeypatch, capsys):
    from ndres._cli import gradients, libraries

    monkeypatch.setattr(gradients, "SIZES", [10_000])
    assert gradients.run(libraries.Ndres(cpu), [], 0) == []
    assert "layer_norm" in capsys.readouterr().out
    monkeypatch.setattr(gradients, "_exact_gelu", lambda x, seed: [x, seed])
    assert gradients.run(libraries.Ndres(cpu), [], 0) == ["gelu, 10,000"]


def test_deep_copy_of_a_marked_array_has_a_gradient_of_its_own(cpu):
    x = marked([1, 2])
    x.name = "weights"
    with nd.GradientCollector() as collector:
        twin, result = copy.deepcopy([x, x * 2])
        collector.backward(twin * 5 + result)
    assert (twin.name, twin.grad.tolist(), x.grad.tolist()) == ("weights", [5, 5], [2, 2])
    assert not result.requires_grad


def test_another_thread_is_recorded_only_in_the_collectors_context(cpu):
    x = marked([1, 2])
    with nd.GradientCollector() as collector, ThreadPoolExecutor(1) as pool:
        recorded = pool.submit(contextvars.copy_context().run, nd.multiply, x, 3)
        constant = pool.submit(nd.multiply, x, 100)
        collector.backward(recorded.result() + constant.result())
    assert x.grad.tolist() == [3, 3]


def test_clip_may_be_overwritten_and_so_may_its_operand(cpu):
    def function(x):
        before = x * 1
        after = nd.clip(before, 0, 2)
        before *= 10
        after *= 3
        return after + nd.clip(before, None, 15, out=before)

    assert nd.grad(function)(nd.array([-1.0, 1, 2, 3])).tolist() == [10, 13, 3, 0]


def test_arbitrary_singular_vectors_are_refused(cpu):
    x = marked([[1, 2], [3, 4], [5, 7]])
    with pytest.raises(RuntimeError, match="full_matrices"):
        backward_of(lambda: nd.linalg.svd(x).U)
