"""The benchmark's sentence embedding: MiniLM-L6's encoder, as in examples/embed_sentences.py.

The weights are random, so nothing is downloaded. PyTorch gets its own fused calls for linear
layers, attention, layer norm and GELU, as the reference implementation does.
"""

import functools
import math
import timeit
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.libraries import Library, Ndres
from ndres._cli.output import Table, format_seconds
from ndres._cli.overheads import best_seconds

WIDTH, HIDDEN, HEADS, LAYERS, WORDS, EPSILON = 384, 1536, 12, 6, 30_522, 1e-12
BATCHES = [(1, 12), (8, 24), (32, 32), (8, 256)]  # sentences, and tokens in the longest
TOLERANCE = 1e-4

Weights = dict[str, Any]


def random_weights(rng: np.random.Generator) -> Weights:
    shapes: dict[str, tuple[int, ...]] = {"norm": (WIDTH,)}
    for layer in range(LAYERS):
        shapes |= {f"{layer}.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value", "mix")}
        shapes |= {f"{layer}.up": (HIDDEN, WIDTH), f"{layer}.down": (WIDTH, HIDDEN)}
        shapes |= {f"{layer}.norm1": (WIDTH,), f"{layer}.norm2": (WIDTH,)}
    weights = {}
    for name, shape in (shapes | {"words": (WORDS, WIDTH), "places": (512, WIDTH)}).items():
        weights[name] = (rng.random(shape, "float32") - 0.5) / 8 + (len(shape) == 1)
        weights[f"{name}.bias"] = (rng.random(shape[0], "float32") - 0.5) / 8
    return weights


class Encoder:
    """In plain array operations."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def linear(self, x: Any, name: str) -> Any:
        return x @ self.weights[name].T + self.weights[f"{name}.bias"]

    def norm(self, x: Any, name: str) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        x = centred / nd.sqrt((centred * centred).mean(-1, keepdims=True) + EPSILON)
        return x * self.weights[name] + self.weights[f"{name}.bias"]

    def attend(self, query: Any, key: Any, value: Any, is_token: Any) -> Any:
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        return nd.softmax(nd.where(is_token, scores, -math.inf)) @ value

    def gelu(self, x: Any) -> Any:
        return 0.5 * x * (1 + nd.erf(x * math.sqrt(0.5)))

    def normalize(self, x: Any) -> Any:
        return nd.normalize(x)

    def encode(self, ids: Any, is_token: Any) -> Any:
        x = self.norm(self.weights["words"][ids] + self.weights["places"][: ids.shape[1]], "norm")
        for layer in range(LAYERS):
            query, key, value = (
                self.linear(x, f"{layer}.{part}").reshape(*ids.shape, HEADS, -1).swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            attended = self.attend(query, key, value, is_token[:, None, None])
            mixed = self.linear(attended.swapaxes(1, 2).reshape(x.shape), f"{layer}.mix")
            x = self.norm(x + mixed, f"{layer}.norm1")
            hidden = self.gelu(self.linear(x, f"{layer}.up"))
            x = self.norm(x + self.linear(hidden, f"{layer}.down"), f"{layer}.norm2")
        return self.normalize((x * is_token[..., None]).sum(1))


class TorchEncoder(Encoder):
    def __init__(self, weights: Weights, torch: Any) -> None:
        super().__init__(weights)
        self.calls = torch.nn.functional

    def linear(self, x: Any, name: str) -> Any:
        return self.calls.linear(x, self.weights[name], self.weights[f"{name}.bias"])

    def norm(self, x: Any, name: str) -> Any:
        scale, bias = self.weights[name], self.weights[f"{name}.bias"]
        return self.calls.layer_norm(x, (WIDTH,), scale, bias, EPSILON)

    def attend(self, query: Any, key: Any, value: Any, is_token: Any) -> Any:
        return self.calls.scaled_dot_product_attention(query, key, value, is_token)

    def gelu(self, x: Any) -> Any:
        return self.calls.gelu(x)

    def normalize(self, x: Any) -> Any:
        return self.calls.normalize(x)


def _encode(library: Library, encoder: Encoder, ids: Any, is_token: Any) -> Any:
    """From token numbers on the host to vectors on the host."""
    return library.download(encoder.encode(library.upload(ids), library.upload(is_token)))


def run(ndres: Ndres, peers: list[Library], seconds: float) -> list[str]:
    """Returns the batches whose vectors are wrong."""
    rng = np.random.default_rng(0)
    hosts = random_weights(rng)
    torch = next((peer for peer in peers if peer.name == "torch"), None)
    print("\nSentence embedding by a BERT of MiniLM-L6's size, float32")
    print(f"Checked against {'PyTorch' if torch else 'ndres in float64 on cpu, first sentence'}.")
    table = Table({"sentences x tokens": 0, "ndres": 8, "torch": 8, "vs torch": 0, "": 0})
    wrong = []
    with ndres.scope():
        ours = Encoder({name: ndres.upload(host) for name, host in hosts.items()})
        for count, length in BATCHES:
            ids = rng.integers(WORDS, size=(count, length))
            is_token = np.arange(length) < np.linspace(length / 2, length, count)[:, None]
            our_run = functools.partial(_encode, ndres, ours, ids, is_token)
            our_time = best_seconds(timeit.Timer(our_run), seconds)
            cells = ["-", "-"]
            if torch:
                weights = {name: torch.upload(host) for name, host in hosts.items()}
                theirs = TorchEncoder(weights, torch.xp)
                their_run = functools.partial(_encode, torch, theirs, ids, is_token)
                their_time = best_seconds(timeit.Timer(their_run), seconds)
                cells = [format_seconds(their_time), f"{their_time / our_time:.2f}x"]
                expected = their_run()
            else:
                expected = _encode_in_float64(hosts, ids[:1], is_token[:1])
            label = f"{count} x {length}"
            is_right = np.allclose(our_run()[: len(expected)], expected, 0, TOLERANCE)
            wrong += [] if is_right else [f"embedding, {label}"]
            table.row(label, format_seconds(our_time), *cells, "" if is_right else "WRONG")
    return wrong


def _encode_in_float64(hosts: Weights, ids: Any, is_token: Any) -> Any:
    library = Ndres(nd.Device("cpu"))
    with library.scope():
        encoder = Encoder({name: nd.array(host, "float64") for name, host in hosts.items()})
        return _encode(library, encoder, ids, is_token)
