"""The benchmark's part on gradients: a training step, and two layers forwards and backwards.

PyTorch runs eagerly, with its own fused `layer_norm`, `gelu` and `cross_entropy`; ndres runs their
formulas. Results are checked against derivatives written out in NumPy, in float64.
"""

import math
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.measure import relative_error
from ndres._cli.output import Table, format_seconds
from ndres._cli.overheads import best_seconds

RATE = 0.01
EPSILON = 1e-5
TOLERANCE = 1e-4
BATCHES = [64, 1024]
LAYER_SHAPES = [(256, 768), (4096, 1024)]


@dataclass(frozen=True)
class Case:
    """Each version takes the operands, of which the first `marked` have gradients."""

    name: str
    operands: list[Any]
    marked: int
    ours: Callable[..., Sequence[Any]]
    torch: Callable[..., Sequence[Any]]  # takes the module first
    exact: Callable[..., Sequence[Any]]


def _step(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, labels: Any) -> list[Any]:
    with nd.GradientCollector() as collector:
        chances = nd.log_softmax(nd.maximum(x @ w1 + b1, 0) @ w2 + b2)
        loss = -nd.take_along_axis(chances, labels[:, None], 1).mean()
        collector.backward(loss)
    for parameter in (w1, b1, w2, b2):
        parameter -= RATE * parameter.grad
    return [loss, w1, b1, w2, b2]


def _torch_step(torch: Any, w1: Any, b1: Any, w2: Any, b2: Any, x: Any, labels: Any) -> list[Any]:
    scores = torch.addmm(b2, torch.relu(torch.addmm(b1, x, w1)), w2)
    loss = torch.nn.functional.cross_entropy(scores, labels)
    loss.backward()
    with torch.no_grad():
        for parameter in (w1, b1, w2, b2):
            parameter.sub_(parameter.grad, alpha=RATE)
            parameter.grad = None
    return [loss, w1, b1, w2, b2]


def _exact_step(w1: Any, b1: Any, w2: Any, b2: Any, x: Any, labels: Any) -> list[Any]:
    hidden = np.maximum(x @ w1 + b1, 0)
    powers = np.exp(hidden @ w2 + b2)
    chances = powers / powers.sum(1, keepdims=True)
    outer = RATE * (chances - np.eye(len(b2))[labels]) / len(x)
    inner = outer @ w2.T * (hidden > 0)
    loss = -np.log(chances[np.arange(len(x)), labels]).mean()
    return [loss, w1 - x.T @ inner, b1 - inner.sum(0), w2 - hidden.T @ outer, b2 - outer.sum(0)]


def _layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / nd.sqrt((centred * centred).mean(-1, keepdims=True) + EPSILON) * weight + bias


def _torch_layer_norm(torch: Any, x: Any, weight: Any, bias: Any) -> Any:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def _exact_layer_norm(x: Any, weight: Any, bias: Any, seed: Any) -> list[Any]:
    spread = np.sqrt(x.var(-1, keepdims=True) + EPSILON)
    unit, inner = (x - x.mean(-1, keepdims=True)) / spread, seed * weight
    of_x = inner - inner.mean(-1, keepdims=True) - unit * (inner * unit).mean(-1, keepdims=True)
    return [unit * weight + bias, of_x / spread, (seed * unit).sum(0), seed.sum(0)]


def _gelu(x: Any) -> Any:
    return 0.5 * x * (1 + nd.erf(x * math.sqrt(0.5)))


def _torch_gelu(torch: Any, x: Any) -> Any:
    return torch.nn.functional.gelu(x)


def _exact_gelu(x: Any, seed: Any) -> list[Any]:
    below = (1 + np.frompyfunc(math.erf, 1, 1)(x * math.sqrt(0.5)).astype(float)) / 2
    return [x * below, seed * (below + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))]


def _layer(name: str, operands: list[Any], ours: Any, theirs: Any, exact: Any) -> Case:
    """The last operand is the gradient of the layer's output."""

    def with_ndres(*arrays: Any) -> list[Any]:
        with nd.GradientCollector() as collector:
            y = ours(*arrays[:-1])
            collector.backward(y, arrays[-1])
        return [y, *[x.grad for x in arrays[:-1]]]

    def with_torch(torch: Any, *arrays: Any) -> list[Any]:
        y = theirs(torch, *arrays[:-1])
        return [y, *torch.autograd.grad(y, arrays[:-1], arrays[-1])]

    label = f"{name}, {' x '.join(map(str, operands[0].shape))}"
    return Case(label, operands, len(operands) - 1, with_ndres, with_torch, exact)


def _cases() -> list[Case]:
    rng = np.random.default_rng(0)

    def normal(*shape: int, scale: float = 1) -> Any:
        return rng.standard_normal(shape, np.float32) * scale

    cases = []
    for batch in BATCHES:
        shapes = (64, 128), (128,), (128, 10), (10,)
        operands = [normal(*shape, scale=0.1) for shape in shapes]
        operands += [normal(batch, 64), rng.integers(10, size=batch)]
        name = f"training step, batch of {batch}"
        cases.append(Case(name, operands, 4, _step, _torch_step, _exact_step))
    for shape in LAYER_SHAPES:
        x, seed = normal(*shape), normal(*shape)
        operands = [x, normal(shape[1]), normal(shape[1]), seed]
        cases += [
            _layer("layer_norm", operands, _layer_norm, _torch_layer_norm, _exact_layer_norm),
            _layer("gelu", [x, seed], _gelu, _torch_gelu, _exact_gelu),
        ]
    return cases


def _time(library: Library, case: Case, seconds: float) -> tuple[float, list[Any]]:
    """The best time of a run, and the results of the first."""
    with library.scope():
        arrays = [library.upload(operand) for operand in case.operands]
        for array in arrays[: case.marked]:
            array.requires_grad = True
        is_ours = isinstance(library, Ndres)

        def once() -> Sequence[Any]:
            results = case.ours(*arrays) if is_ours else case.torch(library.xp, *arrays)
            library.finish(results)
            return results

        first = [np.array(library.download(x if is_ours else x.detach())) for x in once()]
        return best_seconds(timeit.Timer(once), seconds), first


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the cases with a wrong result."""
    torch = next((peer for peer in peers if peer.name == "torch"), None)
    print("\nForward and backward, in float32")
    table = Table({"case": 30, "ndres": 8, "torch": 8, "vs torch": 0, "": 0})
    wrong = []
    for case in _cases():
        exact = case.exact(*[x.astype(float) if x.dtype.kind == "f" else x for x in case.operands])
        timings = [_time(library, case, seconds) for library in (ndres, torch) if library]
        right = all(
            relative_error(np.asarray(got, float), np.asarray(expected)) <= TOLERANCE
            for _, results in timings
            for got, expected in zip(results, exact, strict=True)
        )
        if not right:
            wrong.append(case.name)
        ours, theirs = timings[0][0], timings[-1][0]
        beside = (format_seconds(theirs), f"{theirs / ours:.2f}x") if torch else ("-", "-")
        table.row(case.name, format_seconds(ours), *beside, "" if right else "WRONG")
    return wrong
