"""Products of arrays. All that sum over axes come down to `contract`, and so to `matmul`."""

import functools
import math
from collections.abc import Hashable, Sequence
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


class _Contraction(NamedTuple):
    """How two operands become stacks of matrices, and their product the result."""

    a_axes: list[int]
    a_shape: list[int]
    b_axes: list[int]
    b_shape: list[int]
    by_matmul: bool
    labels: Labels
    shape: list[int]


@functools.lru_cache(256)
def _plan(
    a_shape: Shape, a_labels: Labels, b_shape: Shape, b_labels: Labels, kept: Labels
) -> _Contraction:
    both = [label for label in a_labels if label in b_labels]
    batch = [label for label in both if label in kept]
    summed = [label for label in both if label not in kept]
    left = [label for label in a_labels if label not in both]
    right = [label for label in b_labels if label not in both]
    lengths = dict(zip([*a_labels, *b_labels], a_shape + b_shape, strict=True))
    stack = [lengths[label] for label in batch]
    rows, inner, columns = (math.prod(lengths[k] for k in group) for group in (left, summed, right))
    # Many dot products are quicker as a sum of products.
    by_matmul = bool(summed) and not (batch and rows == columns == 1)
    return _Contraction(
        [a_labels.index(label) for label in batch + left + summed],
        [*stack, rows, inner] if by_matmul else [*stack, rows, 1, inner],
        [b_labels.index(k) for k in batch + (summed + right if by_matmul else right + summed)],
        [*stack, inner, columns] if by_matmul else [*stack, 1, columns, inner],
        by_matmul,
        (*batch, *left, *right),
        [lengths[label] for label in batch + left + right],
    )


def contract(
    a: NDArray, a_labels: Labels, b: NDArray, b_labels: Labels, kept: Labels
) -> tuple[NDArray, list[Hashable]]:
    """The product, summed over the labels that both have and that are not kept; and its labels.

    No label is repeated within an operand, and a label that both have is of one length.
    """
    plan = _plan(a.shape, tuple(a_labels), b.shape, tuple(b_labels), tuple(kept))
    first = a.transpose(plan.a_axes).reshape(plan.a_shape)
    second = b.transpose(plan.b_axes).reshape(plan.b_shape)
    product = first @ second if plan.by_matmul else first * second
    if not plan.by_matmul and plan.a_shape[-1] != 1:
        product = product.sum(-1, product.dtype)
    return product.reshape(plan.shape), [*plan.labels]


def tensordot(a: Operand, b: Operand, /, axes: Any = 2) -> NDArray:
    """The sum of products over two lists of axes, or the last n of `a` and first n of `b`."""
    x, y = as_arrays(a, b)
    pairs = axes if isinstance(axes, Sequence) or np.ndim(axes) else (range(-axes, 0), range(axes))
    ours, theirs = axes_of(integers(pairs[0]), x.ndim), axes_of(integers(pairs[1]), y.ndim)
    if [x.shape[k] for k in ours] != [y.shape[k] for k in theirs]:
        raise ValueError(
            f"shapes {x.shape} and {y.shape} are not aligned on axes {ours} and {theirs}"
        )
    y_labels = [ours[theirs.index(k)] if k in theirs else x.ndim + k for k in range(y.ndim)]
    return contract(x, range(x.ndim), y, y_labels, ())[0]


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
