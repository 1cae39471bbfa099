"""Products of arrays. All that sum over axes come down to a contraction, planned by shape."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from operator import index, methodcaller
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import NDArray, stack
from ndres._support import (
    Operand,
    as_arrays,
    axes_of,
    axis_index,
    by_fallback,
    integers,
    result,
)

__all__ = [
    "cross",
    "kron",
    "outer",
    "tensordot",
]

Labels = Sequence[Hashable]
Shape = tuple[int, ...]
Step = Callable[[NDArray], NDArray]


class Term(NamedTuple):
    """An operand of a plan: a label and a length for each axis, once some steps have been taken."""

    labels: tuple[Hashable, ...]
    shape: Shape
    steps: tuple[Step, ...] = ()

    def arranged(self, labels: Labels) -> "Term":
        """With its axes in that order."""
        if tuple(labels) == self.labels:
            return self
        axes = [self.labels.index(label) for label in labels]
        step = methodcaller("transpose", axes)
        return Term(tuple(labels), tuple(self.shape[k] for k in axes), (*self.steps, step))

    def steps_to(self, shape: Shape) -> tuple[Step, ...]:
        return self.steps if shape == self.shape else (*self.steps, methodcaller("reshape", shape))


class Contraction(NamedTuple):
    """How each of two operands is made ready, and how they are then multiplied."""

    a_steps: tuple[Step, ...]
    b_steps: tuple[Step, ...]
    multiply: Callable[[NDArray, NDArray], NDArray]

    def run(self, a: NDArray, b: NDArray) -> NDArray:
        for step in self.a_steps:
            a = step(a)
        for step in self.b_steps:
            b = step(b)
        return self.multiply(a, b)


def _dot_rows(a: NDArray, b: NDArray) -> NDArray:
    return _core.vecdot(a.conj() if a.dtype.kind == "c" else a, b)


def plan_contraction(a: Term, b: Term, kept: Labels) -> tuple[Contraction, Term]:
    """The product, summed over the labels that both have and that are not kept; and its result.

    No label is repeated within an operand, and a label that both have is of one length.
    """
    both = [label for label in a.labels if label in b.labels]
    batch = [label for label in both if label in kept]
    summed = [label for label in both if label not in kept]
    left = [label for label in a.labels if label not in both]
    right = [label for label in b.labels if label not in both]
    lengths = dict(zip(a.labels + b.labels, a.shape + b.shape, strict=True))
    stack = tuple(lengths[label] for label in batch)
    rows, inner, columns = (math.prod(lengths[k] for k in group) for group in (left, summed, right))
    multiply: Callable[[NDArray, NDArray], NDArray]
    made = (*stack, rows, columns)
    if not summed:
        multiply, a_shape, b_shape = _core.multiply, (*stack, rows, 1), (*stack, 1, columns)
    elif batch and rows == columns == 1:
        multiply, a_shape, b_shape, made = _dot_rows, (*stack, inner), (*stack, inner), stack
    else:
        multiply, a_shape, b_shape = _core.matmul, (*stack, rows, inner), (*stack, inner, columns)
    a_steps = a.arranged(batch + left + summed).steps_to(a_shape)
    b_steps = b.arranged(batch + summed + right).steps_to(b_shape)
    labels = (*batch, *left, *right)
    shape = tuple(lengths[label] for label in labels)
    product = Term(labels, shape, Term((), made).steps_to(shape))
    return Contraction(a_steps, b_steps, multiply), product


@functools.lru_cache(256)
def _plan_tensordot(a: Shape, b: Shape, a_axes: Shape, b_axes: Shape) -> tuple[Contraction, Term]:
    ours, theirs = axes_of(a_axes, len(a)), axes_of(b_axes, len(b))
    if [a[k] for k in ours] != [b[k] for k in theirs]:
        raise ValueError(f"shapes {a} and {b} are not aligned on axes {ours} and {theirs}")
    labels = tuple(ours[theirs.index(k)] if k in theirs else len(a) + k for k in range(len(b)))
    return plan_contraction(Term(tuple(range(len(a))), a), Term(labels, b), ())


def tensordot(a: Operand, b: Operand, /, axes: Any = 2) -> NDArray:
    """The sum of products over two lists of axes, or the last n of `a` and first n of `b`."""
    x, y = as_arrays(a, b)
    if type(axes) is not int and (isinstance(axes, Sequence) or np.ndim(axes)):
        ours, theirs = integers(axes[0]), integers(axes[1])
    else:
        count = index(axes)
        ours, theirs = tuple(range(-count, 0)), tuple(range(count))
    contraction, term = _plan_tensordot(x.shape, y.shape, ours, theirs)
    product = contraction.run(x, y)
    for step in term.steps:
        product = step(product)
    return product


def outer(a: Operand, b: Operand, /, out: Any = None) -> NDArray:
    """The products of each element of one flattened array with each of another."""
    x, y = as_arrays(a, b)
    return _core.multiply(x.ravel()[:, None], y.ravel(), out)


def kron(a: Operand, b: Operand, /) -> NDArray:
    """The Kronecker product."""
    x, y = as_arrays(a, b)
    rank = max(x.ndim, y.ndim)
    outers, inners = ((1,) * (rank - v.ndim) + v.shape for v in (x, y))
    blocks = x.reshape([n for length in outers for n in (length, 1)])
    product = blocks * y.reshape([n for length in inners for n in (1, length)])
    return result(product.reshape(np.multiply(outers, inners).astype(int)))


def cross(a: Operand, b: Operand, /, *, axis: int = -1) -> NDArray:
    """The cross products of vectors of three elements along an axis."""
    x, y = (_core.moveaxis(v, axis, -1) for v in as_arrays(a, b))
    if 2 in (x.shape[-1], y.shape[-1]):  # which NumPy has deprecated
        planar = by_fallback("cross of 2-vectors", np.cross, x, y)
        return planar if x.shape[-1] == y.shape[-1] else _core.moveaxis(planar, -1, axis)
    if x.shape[-1] != 3 or y.shape[-1] != 3:
        raise ValueError(f"cross needs vectors of 3 elements, not {x.shape[-1]} and {y.shape[-1]}")
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axis_index(axis, parts[0].ndim + 1))
