"""Scans, sorts, searches, counts and transforms on OpenCL, from the kernels in routine_*.cl.

The work between the kernels is ordinary fused operations. Arrays here are not empty.
"""

import math
from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray
from ndres._support import cast, contiguous, filled, is_inexact, new, positions

_RADICES = (4, 2, 3, 5, 7, 11, 13)

# Rows this short are sorted by counting, for each key, those that belong before it.
_SHORT_ROW = 48


def _chunks(length: int, others: int, x: NDArray) -> tuple[int, int]:
    """How long, and how many, the pieces are that `others` serial runs of `length` are cut into."""
    enough, shortest = (1 << 16, 64) if _core._is_accelerator(x) else (32, 8192)
    chunk = max(shortest, -(-length * others // enough))
    return chunk, -(-length // chunk)


def scan(combine: str, x: NDArray) -> NDArray:
    """Running results along the middle of three axes."""
    x = contiguous(x)
    outer, length, inner = x.shape
    chunk, chunks = _chunks(length, outer * inner, x)
    numbers = length, inner, chunk, chunks
    items = outer * chunks * inner
    results = new(x, x.shape)
    if chunks == 1:
        _core._routine("scan", combine, 1, items, (results, x), 1, numbers)
        return results
    totals = new(x, (outer, chunks, inner))
    _core._routine("scan", combine, 0, items, (totals, x), 1, numbers)
    _core._routine("scan", combine, 2, items, (results, x, scan(combine, totals)), 1, numbers)
    return results


def sort_keys(x: NDArray) -> NDArray:
    """Unsigned integers in the order that NumPy sorts a real array: NaN last, and zeros equal."""
    unsigned = np.dtype(f"u{x.itemsize}")
    top = 1 << (8 * x.itemsize - 1)
    if not is_inexact(x.dtype):
        return x.astype(unsigned) ^ top if x.dtype.kind == "i" else cast(x, unsigned)
    bits = _core._restride(x, unsigned, x.shape, x.strides, x._offset)
    magnitude = bits & (top - 1)
    infinity = int(np.array(np.inf, x.dtype).view(unsigned))
    ordered = _core.where(bits >= top, top - magnitude, top + magnitude)
    return _core.where(magnitude > infinity, 2 * top - 1, ordered)


def _order_short_rows(keys: NDArray) -> NDArray:
    rows, length = keys.shape
    place = positions(keys, length)
    own, other = keys[:, :, None], keys[:, None, :]
    ranks = _core.where(place < place[:, None], other <= own, other < own).sum(axis=2)
    return _core.argmax(ranks[:, None, :] == place[:, None], axis=2)


def order_rows(keys: NDArray) -> NDArray:
    """The stable argsort of each row of a matrix of unsigned keys."""
    rows, length = keys.shape
    if length <= _SHORT_ROW:
        return _order_short_rows(keys)
    bits = 4 if _core._is_accelerator(keys) or length < 1024 else 8
    chunk, chunks = _chunks(length, rows, keys)
    index = _core.int32 if length < 2**31 else _core.int64
    keys = contiguous(keys)
    order = _core.broadcast_to(positions(keys, length, index), keys.shape).copy()
    counts = new(keys, (rows, chunks << bits, 1), _core.int64)
    for shift in range(0, 8 * keys.itemsize, bits):
        numbers = length, chunk, chunks, shift
        _core._routine("count_digits", None, bits, rows * chunks, (counts, keys), 1, numbers)
        placed = new(keys, keys.shape), new(order, order.shape)
        arrays = *placed, keys, order, scan("add", counts)
        _core._routine("place_digits", None, bits, rows * chunks, arrays, 2, numbers)
        keys, order = placed
    return cast(order, _core.int64)


def search_sorted(keys: NDArray, wanted: NDArray, after_equal: bool) -> NDArray:
    places = new(keys, wanted.shape, _core.int64)
    arrays = places, contiguous(keys), contiguous(wanted)
    _core._routine("search_sorted", None, after_equal, wanted.size, arrays, 1, ())
    return places


def count_values(values: NDArray, bins: int) -> NDArray:
    """How often each of 0 to bins - 1 is in a vector of them."""
    if values.size >= 2**32:  # a counter could overflow
        half = values.size // 2
        return count_values(values[:half], bins) + count_values(values[half:], bins)
    chunk, chunks = _chunks(values.size, 1, values)
    copies = max(1, min(chunks, 64, values.size // bins))
    counters = filled(values, (copies, bins), 0, _core.uint32)
    arrays = counters, contiguous(values)
    _core._routine("count_values", None, copies < chunks, chunks, arrays, 1, (bins, copies, chunk))
    return counters.sum(axis=0, dtype=_core.int64)


def first_equal(values: NDArray, bound: int) -> NDArray:
    """For each of a vector of integers from 0 up to `bound`, where it first occurs."""
    keys = cast(values, np.min_scalar_type(bound))
    order = _core._below(order_rows(keys[None])[0], len(keys))
    places = _core._below(search_sorted(keys[order], keys, False), len(keys))
    return _core._below(order[places], len(keys))


def fold_into(combine: str, start: NDArray, rows: NDArray, values: NDArray) -> NDArray:
    """A copy of the matrix `start` with each values[i] in turn joined to its row rows[i]."""
    keys = cast(rows, np.min_scalar_type(len(start)))
    order = _core._below(order_rows(keys[None])[0], len(keys))
    bounds = search_sorted(keys[order], positions(keys, len(start) + 1, keys.dtype), False)
    totals = start.copy()
    arrays = totals, contiguous(values[order]), bounds
    _core._routine("fold_segments", combine, 0, totals.size, arrays, 1, values.shape[::-1])
    return totals


def _turns(like: NDArray, numerators: NDArray, denominator: int) -> NDArray:
    """exp(-2 pi i numerators / denominator), for numerators from 0 up to the denominator."""
    real = like.real.dtype
    # Whole quarter turns are taken out first: they are exact, and the rest is a small angle.
    quarters = (8 * numerators + denominator) // (2 * denominator)
    angle = (4 * numerators - quarters * denominator).astype(real) * (math.pi / 2 / denominator)
    cosine, sine = _core.cos(angle), _core.sin(angle)
    odd = quarters & 1 == 1
    sign = (1 - (quarters & 2)).astype(real)
    parts: tuple[Any, Any] = _core.where(odd, -sine, cosine), _core.where(odd, -cosine, -sine)
    return _core._complex(sign * parts[0], sign * parts[1], dtype=like.dtype)


def _factors(length: int) -> list[int] | None:
    factors = []
    for radix in _RADICES:
        while length % radix == 0:
            factors.append(radix)
            length //= radix
    return factors if length == 1 else None


def _transform_by_convolution(x: NDArray) -> NDArray:
    """Bluestein's algorithm, for lengths with a large prime factor."""
    rows, length = x.shape
    size = 1 << (2 * length - 2).bit_length()
    index = positions(x, length)
    chirp = _turns(x, index * index % (2 * length), 2 * length)
    padded = filled(x, (rows + 1, size), 0)
    padded[:rows, :length] = x * chirp
    padded[rows, :length] = chirp.conj()
    padded[rows, size - length + 1 :] = chirp[:0:-1].conj()
    spectra = transform_rows(padded)
    convolved = transform_rows((spectra[:rows] * spectra[rows]).conj())
    return convolved[:, :length].conj() * chirp * (1 / size)


def transform_rows(x: NDArray) -> NDArray:
    """The forward Fourier transform of each row of a complex matrix, as a new array."""
    length = x.shape[1]
    factors = _factors(length)
    if factors is None:
        return _transform_by_convolution(x)
    if not factors:
        return x.copy()
    x = contiguous(x)
    roots = _turns(x, positions(x, length), length)
    done = 1
    for radix in factors:
        out = new(x, x.shape)
        numbers = length, done, length // (done * radix)
        _core._routine(
            "butterflies", "multiply", radix, x.size // radix, (out, x, roots), 1, numbers
        )
        x, done = out, done * radix
    return x
