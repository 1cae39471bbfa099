"""The benchmark's part on gradients: a training step, and two programs forwards and backwards.

PyTorch runs eagerly, twice: on the same formula as ndres, and with its fused built-in layers in the
formula's place. Results are checked against derivatives written out in NumPy, in float64.
"""

import functools
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.measure import relative_error
from ndres._cli.output import Table, format_seconds
from ndres._cli.overheads import best_seconds
from ndres._cli.programs import PROGRAMS

BATCHES = [64, 1024]
SIZES = [100_000, 1_000_000, 10_000_000]
RATE = 0.01
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    """The first `marked` operands have gradients, and the last is the gradient of the result.

    `formula` and `built_in` take a namespace and all operands but the last. `exact` takes all
    operands, and gives the result and the gradients. A case that `trains` gives the marked operands
    after a step of descent in the place of their gradients.
    """

    name: str
    operands: list[Any]
    marked: int
    formula: Callable[..., Any]
    built_in: Callable[..., Any]
    exact: Callable[..., list[Any]]
    trains: bool = False


def _loss(xp: Any, w1: Any, b1: Any, w2: Any, b2: Any, x: Any, targets: Any) -> Any:
    scores = xp.clip(x @ w1 + b1, 0, None) @ w2 + b2
    return -(xp.log_softmax(scores, 1) * targets).sum(1).mean()


def _built_in_loss(xp: Any, w1: Any, b1: Any, w2: Any, b2: Any, x: Any, targets: Any) -> Any:
    scores = xp.addmm(b2, xp.relu(xp.addmm(b1, x, w1)), w2)
    return xp.nn.functional.cross_entropy(scores, targets)


def _exact_step(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, targets: Any, seed: Any) -> list[Any]:
    hidden = np.maximum(x @ w1 + b1, 0)
    powers = np.exp(hidden @ w2 + b2)
    chances = powers / powers.sum(1, keepdims=True)
    outer = RATE * seed * (chances - targets) / len(x)
    inner = outer @ w2.T * (hidden > 0)
    loss = -(np.log(chances) * targets).sum(1).mean()
    return [loss, w1 - x.T @ inner, b1 - inner.sum(0), w2 - hidden.T @ outer, b2 - outer.sum(0)]


def _built_in_layer_norm(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    return xp.nn.functional.layer_norm(x, gain.shape, gain, bias, 1e-5)


def _exact_layer_norm(x: Any, gain: Any, bias: Any, seed: Any) -> list[Any]:
    spread = np.sqrt(x.var(1, keepdims=True) + 1e-5)
    unit, inner = (x - x.mean(1, keepdims=True)) / spread, seed * gain
    of_x = inner - inner.mean(1, keepdims=True) - unit * (inner * unit).mean(1, keepdims=True)
    return [unit * gain + bias, of_x / spread, (seed * unit).sum(0), seed.sum(0)]


def _built_in_gelu(xp: Any, x: Any) -> Any:
    return xp.nn.functional.gelu(x, approximate="tanh")


def _exact_gelu(x: Any, seed: Any) -> list[Any]:
    t = np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))
    slope = 0.7978845608 * (1 + 3 * 0.044715 * x * x) * (1 - t * t)
    return [x * (1 + t) / 2, seed * (1 + t + x * slope) / 2]


def _cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for batch in BATCHES:
        shapes = (64, 128), (128,), (128, 10), (10,)
        operands: list[Any] = [rng.standard_normal(shape, np.float32) / 10 for shape in shapes]
        operands += [rng.random((batch, 64), np.float32)]
        operands += [np.eye(10, dtype=np.float32)[rng.integers(10, size=batch)], np.ones((), "f")]
        name = f"training step, batch of {batch:,}"
        yield Case(name, operands, 4, _loss, _built_in_loss, _exact_step, trains=True)
    layers: dict[str, tuple[Any, Any]] = {
        "layer_norm": (_built_in_layer_norm, _exact_layer_norm),
        "gelu": (_built_in_gelu, _exact_gelu),
    }
    for name, others in layers.items():
        program, inputs = PROGRAMS[name]
        for size in SIZES:
            given = inputs(rng, size, np.float32)
            seed = rng.standard_normal(given[0].shape, np.float32)
            yield Case(f"{name}, {size:,}", [*given, seed], len(given), program.run, *others)


def _with_ndres(case: Case, arrays: Sequence[Any]) -> list[Any]:
    marked = arrays[: case.marked]
    with nd.GradientCollector() as collector:
        result = case.formula(nd, *arrays[:-1])
        collector.backward(result, arrays[-1])
    if not case.trains:
        return [result, *[x.grad for x in marked]]
    for x in marked:
        x -= RATE * x.grad
    return [result, *marked]


def _with_torch(xp: Any, function: Any, case: Case, arrays: Sequence[Any]) -> list[Any]:
    marked = arrays[: case.marked]
    result = function(xp, *arrays[:-1])
    gradients = xp.autograd.grad(result, marked, arrays[-1])
    if not case.trains:
        return [result, *gradients]
    with xp.no_grad():
        for x, gradient in zip(marked, gradients, strict=True):
            x.sub_(gradient, alpha=RATE)
    return [result, *marked]


def _time(
    library: Library, work: Callable[..., list[Any]], case: Case, exact: list[Any], seconds: float
) -> tuple[float, bool]:
    """The best time of a run, and whether the first was right."""
    with library.scope():
        arrays = [library.upload(operand) for operand in case.operands]
        for array in arrays[: case.marked]:
            array.requires_grad = True

        def once() -> list[Any]:
            results = work(case, arrays)
            library.finish(results)
            return results

        found = (library.download(x if type(x) is nd.NDArray else x.detach()) for x in once())
        right = all(
            relative_error(ours, np.asarray(expected, np.float32)) <= TOLERANCE
            for ours, expected in zip(found, exact, strict=True)
        )
        return best_seconds(timeit.Timer(once), seconds), right


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases with a wrong result."""
    torch = next((peer for peer in peers if peer.name == "torch"), None)
    print("\nForward and backward, in float32")
    beside = {"torch": 8, "vs torch": 0, "torch's layers": 0, "vs those": 0} if torch else {}
    table = Table({"case": 30, "ndres": 8, **beside, "": 0})
    wrong = []
    for case in _cases():
        exact = case.exact(*[operand.astype(float) for operand in case.operands])
        ours, right = _time(ndres, _with_ndres, case, exact, seconds)
        cells = [format_seconds(ours)]
        if torch:
            for function in (case.formula, case.built_in):
                work = functools.partial(_with_torch, torch.xp, function)
                theirs, agrees = _time(torch, work, case, exact, seconds)
                cells += [format_seconds(theirs), f"{theirs / ours:.2f}x"]
                right &= agrees
        if not right:
            wrong.append(case.name)
        table.row(case.name, *cells, "" if right else "WRONG")
    return wrong
