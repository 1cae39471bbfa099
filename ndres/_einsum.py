"""einsum: each operand is simplified alone, and then pairs are contracted by matrix products."""

import functools
import string
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray
from ndres._products import contract
from ndres._support import DTypeLike, as_arrays, cast, common_dtype, deliver

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase

# An array, and a label for each axis. The axes of an ellipsis are numbered from its end.
Term = tuple[NDArray, list[Hashable]]


def _as_subscripts(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """From either of NumPy's forms of call."""
    if not arguments:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0].replace(" ", ""), arguments[1:]

    def spell(labels: Any) -> str:
        if any(k is not ... and not 0 <= k < len(_LETTERS) for k in labels):
            raise ValueError(f"a subscript is not within [0, {len(_LETTERS)})")
        return "".join("..." if k is ... else _LETTERS[k] for k in labels)

    output = "->" + spell(arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(map(spell, arguments[1::2])) + output, arguments[:-1:2]


def _labels(text: str, ndim: int) -> list[Hashable]:
    before, dots, after = text.partition("...")
    spare = ndim - len(before + after)
    if set(before + after) - set(_LETTERS):
        raise ValueError(f"einsum subscripts are letters and one '...', not {text!r}")
    if spare < 0 or (spare and not dots):
        raise ValueError(f"einsum subscripts {text!r} do not suit {ndim} dimensions")
    return [*before, *range(-spare, 0), *after]


def _output_labels(text: str | None, inputs: list[list[Hashable]]) -> list[Hashable]:
    counts = Counter(label for labels in inputs for label in labels)
    spare = sum(isinstance(label, int) for label in counts)
    if text is None:
        text = "..." + "".join(
            sorted(k for k, n in counts.items() if isinstance(k, str) and n == 1)
        )
    labels = _labels(text, len(text.replace("...", "")) + spare)
    if len(set(labels)) < len(labels) or set(labels) - set(counts):
        raise ValueError(f"einsum's output {text!r} repeats a subscript, or has one of its own")
    return labels


@functools.lru_cache(256)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[list[Hashable]], list[Hashable]]:
    """The labels of each operand and of the output, in lists that must not be changed."""
    inputs, arrow, wanted = subscripts.partition("->")
    if len(inputs.split(",")) != len(ranks):
        raise ValueError(f"einsum subscripts {subscripts!r} do not suit {len(ranks)} operands")
    labels = list(map(_labels, inputs.split(","), ranks))
    return labels, _output_labels(wanted if arrow else None, labels)


def _diagonal(x: NDArray, labels: list[Hashable]) -> Term:
    """A view in which no label is repeated."""
    if len(set(labels)) == len(labels):
        return x, labels
    lengths: dict[Hashable, int] = {}
    strides: Counter[Hashable] = Counter()
    for label, length, stride in zip(labels, x.shape, x.strides, strict=True):
        if lengths.setdefault(label, length) != length:
            raise ValueError(f"the dimensions of an operand for subscript {label!r} don't match")
        strides[label] += stride
    view = _core._restride(x, x.dtype, [*lengths.values()], [*strides.values()], x._offset)
    return view, [*lengths]


def _without_broadcasts(terms: list[Term]) -> list[Term]:
    """Drops each axis of length 1 whose label is longer in another operand."""
    lengths: dict[Hashable, int] = {}
    for x, labels in terms:
        for label, length in zip(labels, x.shape, strict=True):
            if length != 1 and lengths.setdefault(label, length) != length:
                raise ValueError(
                    f"einsum's operands could not be broadcast for subscript {label!r}"
                )
    if all(1 not in x.shape for x, _ in terms):
        return terms
    trimmed = []
    for x, labels in terms:
        axes = [k for k, label in enumerate(labels) if x.shape[k] != lengths.get(label, 1)]
        trimmed.append((x.squeeze(axes), [a for k, a in enumerate(labels) if k not in axes]))
    return trimmed


def _summed(term: Term, needed: list[Hashable]) -> Term:
    x, labels = term
    axes = [k for k, label in enumerate(labels) if label not in needed]
    return (x.sum(axes, x.dtype), [k for k in labels if k in needed]) if axes else term


def _path(terms: list[Term], output: list[Hashable]) -> list[tuple[int, ...]]:
    """Which terms to join at each step, after NumPy's greedy search."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    numbers: dict[Hashable, int] = {}
    arguments: list[Any] = []
    for x, labels in terms:
        arguments.append(np.broadcast_to(0, x.shape))
        arguments.append([numbers.setdefault(label, len(numbers)) for label in labels])
    wanted = [numbers[label] for label in output]
    return list(np.einsum_path(*arguments, wanted, optimize=("greedy", 2**62))[0][1:])


def einsum(*operands: Any, out: Any = None, dtype: DTypeLike = None, optimize: Any = False) -> Any:
    """Sums of products in Einstein's notation, as `numpy.einsum`. The order is always optimised."""
    subscripts, given = _as_subscripts(operands)
    arrays = as_arrays(*given)
    inputs, output = _parse(subscripts, tuple([x.ndim for x in arrays]))
    dtype = common_dtype(arrays[0].device, *arrays) if dtype is None else dtype
    terms = _without_broadcasts(
        [_diagonal(cast(x, dtype), labels) for x, labels in zip(arrays, inputs, strict=True)]
    )
    for step in _path(terms, output):
        group = [terms.pop(k) for k in sorted(step, reverse=True)]
        joined = group.pop()
        while group:
            other = group.pop()
            later = output + [label for _, labels in terms + group for label in labels]
            first, second = _summed(joined, later + other[1]), _summed(other, later + joined[1])
            joined = contract(*first, *second, later)
        terms.append(joined)
    x, labels = _summed(terms[0], output)
    return deliver(x.transpose([labels.index(label) for label in output]), out)
