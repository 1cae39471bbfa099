"""einsum: each operand is simplified alone, and then pairs are contracted by matrix products.

What to do follows from the subscripts and the shapes alone, so it is planned once for those.
"""

import functools
from collections import Counter
from collections.abc import Hashable
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import NDArray
from ndres._products import Contraction, Labels, Shape, Step, Term, plan_contraction
from ndres._support import DTypeLike, as_arrays, cast, common_dtype, deliver

__all__ = ["einsum"]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_shape_of = attrgetter("shape")


class _Program(NamedTuple):
    """Each join takes two arrays out of a list, and appends their product. One array remains."""

    joins: list[tuple[int, int, Contraction]]
    last_steps: tuple[Step, ...]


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
    """The axes of an ellipsis are numbered from its end."""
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


def _diagonal(labels: Labels, shape: Shape) -> Term:
    """A view in which no label is repeated."""
    lengths: dict[Hashable, int] = {}
    for label, length in zip(labels, shape, strict=True):
        if lengths.setdefault(label, length) != length:
            raise ValueError(f"the dimensions of an operand for subscript {label!r} don't match")

    def view(x: NDArray) -> NDArray:
        strides = dict.fromkeys(lengths, 0)
        for label, stride in zip(labels, x.strides, strict=True):
            strides[label] += stride
        return _core._restride(x, x.dtype, [*lengths.values()], [*strides.values()], x._offset)

    return Term((*lengths,), (*lengths.values(),), (view,) if len(lengths) < len(labels) else ())


def _without(term: Term, axes: list[int], step: Step) -> Term:
    """After a step that takes some axes away."""
    if not axes:
        return term
    kept = [k for k in range(len(term.labels)) if k not in axes]
    labels, shape = tuple(term.labels[k] for k in kept), tuple(term.shape[k] for k in kept)
    return Term(labels, shape, (*term.steps, step))


def _without_broadcasts(terms: list[Term]) -> list[Term]:
    """Drops each axis of length 1 whose label is longer in another operand."""
    lengths: dict[Hashable, int] = {}
    for term in terms:
        for label, length in zip(term.labels, term.shape, strict=True):
            if length != 1 and lengths.setdefault(label, length) != length:
                raise ValueError(
                    f"einsum's operands could not be broadcast for subscript {label!r}"
                )
    trimmed = []
    for term in terms:
        axes = [k for k, label in enumerate(term.labels) if term.shape[k] != lengths.get(label, 1)]
        trimmed.append(_without(term, axes, methodcaller("squeeze", axes)))
    return trimmed


def _summed(term: Term, needed: Labels) -> Term:
    axes = [k for k, label in enumerate(term.labels) if label not in needed]
    return _without(term, axes, lambda x: x.sum(axes, x.dtype))


def _path(terms: list[Term], output: Labels) -> list[tuple[int, int]]:
    """Which two terms to join at each step, after NumPy's greedy search."""
    if len(terms) <= 2:
        return [(0, 1)] * (len(terms) - 1)
    numbers: dict[Hashable, int] = {}
    arguments: list[Any] = []
    for term in terms:
        arguments.append(np.broadcast_to(0, term.shape))
        arguments.append([numbers.setdefault(label, len(numbers)) for label in term.labels])
    wanted = [numbers[label] for label in output]
    pairs: list[tuple[int, int]] = []
    for group in np.einsum_path(*arguments, wanted, optimize=("greedy", 2**62))[0][1:]:
        if len(group) != 2:  # it has given up, and takes all that remain at once
            break
        pairs.append((min(group), max(group)))
    return pairs + [(0, 1)] * (len(terms) - 1 - len(pairs))


@functools.lru_cache(256)
def _plan(subscripts: str, *shapes: Shape) -> _Program:
    inputs, arrow, wanted = subscripts.partition("->")
    if len(inputs.split(",")) != len(shapes):
        raise ValueError(f"einsum subscripts {subscripts!r} do not suit {len(shapes)} operands")
    labels = list(map(_labels, inputs.split(","), map(len, shapes)))
    output = _output_labels(wanted if arrow else None, labels)
    terms = _without_broadcasts(list(map(_diagonal, labels, shapes)))
    joins = []
    for first, second in _path(terms, output):
        b, a = terms.pop(second), terms.pop(first)
        later = (*output, *[label for term in terms for label in term.labels])
        a, b = _summed(a, later + b.labels), _summed(b, later + a.labels)
        contraction, product = plan_contraction(a, b, later)
        joins.append((first, second, contraction))
        terms.append(product)
    return _Program(joins, _summed(terms[0], output).arranged(output).steps)


def einsum(*operands: Any, out: Any = None, dtype: DTypeLike = None, optimize: Any = False) -> Any:
    """Sums of products in Einstein's notation, as `numpy.einsum`. The order is always optimised."""
    subscripts, given = _as_subscripts(operands)
    arrays = as_arrays(*given)
    joins, last_steps = _plan(subscripts, *map(_shape_of, arrays))
    dtype = common_dtype(arrays[0].device, *arrays) if dtype is None else dtype
    for first, second, contraction in joins:
        b, a = arrays.pop(second), arrays.pop(first)
        arrays.append(contraction.run(cast(a, dtype), cast(b, dtype)))
    x = arrays[0] if joins else cast(arrays[0], dtype)[...]
    for step in last_steps:
        x = step(x)
    return deliver(x, out)
