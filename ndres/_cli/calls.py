"""The calls that the sweep times: at least one for each public function that does array work.

A row is an expression in ndres's names and the operands below. NumPy evaluates the same text, or
the one after "<>", in which `special` is SciPy's. Where a result is partly unspecified, the row
picks out the part that is not. An element-wise function needs a row only if `x` and `y` do not
suit it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import isqrt
from operator import attrgetter
from typing import Any

import numpy as np

import ndres as nd


def edge(n: int) -> int:
    """The side of matrices whose product, or decomposition, takes about n steps."""
    return int(round(n ** (1 / 3)))


def _distinct(rng: np.random.Generator, side: int) -> Any:
    return rng.permutation(np.linspace(0.1, 0.9, side * side)).reshape(side, side)


def _positive_definite(rng: np.random.Generator, side: int) -> Any:
    noise = rng.random((side, side)) - 0.5
    return np.eye(side) + (noise + noise.T) / (2 * side)


# For about n elements of work. The sweep casts floats to the precision that it times.
OPERANDS: dict[str, Callable[[np.random.Generator, int], Any]] = {
    "n": lambda rng, n: n,
    "side": lambda rng, n: isqrt(n),
    "x": lambda rng, n: rng.uniform(0.1, 0.9, n),
    "y": lambda rng, n: rng.uniform(0.1, 0.9, n),
    "z": lambda rng, n: rng.random(2 * n).view(complex),
    "wide": lambda rng, n: rng.uniform(1, 100, n),
    "near_one": lambda rng, n: 1 + rng.uniform(-1, 1, n) / n,
    "gaps": lambda rng, n: np.where(np.arange(n) % 10 == 3, np.nan, 1 + rng.normal(size=n) / n),
    "repeats": lambda rng, n: rng.integers(isqrt(n), size=n).astype(float),
    "i": lambda rng, n: rng.integers(n, size=n),
    "small": lambda rng, n: rng.integers(4, size=n),
    "mask": lambda rng, n: rng.random(n) < 0.5,
    "mask2": lambda rng, n: rng.random(n) < 0.5,
    "never": lambda rng, n: np.zeros(n, bool),
    "always": lambda rng, n: np.ones(n, bool),
    "v": lambda rng, n: np.sort(rng.random(isqrt(n))),
    "rows": lambda rng, n: rng.integers(isqrt(n), size=isqrt(n)),
    "m": lambda rng, n: _distinct(rng, isqrt(n)),
    "mi": lambda rng, n: rng.integers(isqrt(n), size=(isqrt(n), isqrt(n))),
    "mz": lambda rng, n: rng.random((isqrt(n), 2 * isqrt(n))).view(complex),
    "pairs": lambda rng, n: rng.integers(isqrt(n), size=(2, n)),
    "triples": lambda rng, n: rng.random((n // 3, 3)),
    "block": lambda rng, n: rng.random((isqrt(isqrt(n)),) * 2),
    "a": lambda rng, n: _positive_definite(rng, edge(n)),
    "b": lambda rng, n: rng.random((edge(n), edge(n))),
}

_TABLE = """
acosh(wide); ceil(wide); floor(wide); rint(wide); trunc(wide); round(wide, 2); conj(z); angle(z)
bitwise_and(i, small); bitwise_or(i, small); bitwise_xor(i, small); bitwise_invert(i)
bitwise_left_shift(i, small); bitwise_right_shift(i, small); logical_not(mask)
logical_and(mask, mask2); logical_or(mask, mask2); logical_xor(mask, mask2)
where(mask, x, y); clip(x, 0.3, 0.7); divmod(x, y); heaviside(x, y); sinc(x); nan_to_num(gaps)
isposinf(x); isneginf(x); isclose(x, y); allclose(x, y); array_equal(x, y)
content_equals(x, y) <> array_equal(x, y)
complex(x, y) <> x + 1j * y
erf(x) <> special.erf(x); erfc(x) <> special.erfc(x); erfinv(x) <> special.erfinv(x)
gammaln(wide) <> special.gammaln(wide); xlogy(x, y) <> special.xlogy(x, y); special.expit(x)
special.ndtr(x); special.logit(x); special.entr(x); special.rel_entr(x, y)
add.reduce(m); bitwise_xor.reduce(i); maximum.accumulate(x); add.outer(v, v); add.at(x, i, y)

array(x); asarray(x); copy(x); astype(wide, int32); ascontiguousarray(m.T)
empty(n).shape; zeros(n); ones(n); full(n, 2.5)
empty_like(x).shape; zeros_like(x); ones_like(x); full_like(x, 2.5)
arange(n); linspace(0, 1, n); logspace(0, 1, n); hanning(n); eye(side); identity(side); tri(side)
indices((side, side)); meshgrid(v, v); diag(v); tril(m); triu(m); fill_diagonal(m, 1)
from_dlpack(x)

reshape(m, -1); ravel(m); flatten(m) <> ravel(m); transpose(m); permute_dims(m, (1, 0))
matrix_transpose(m); swapaxes(m, 0, 1); moveaxis(m, 0, 1); squeeze(m); expand_dims(x, 0)
flip(x); fliplr(m); flipud(m); rot90(m); real(z); imag(z); diagonal(m); linalg.diagonal(m)
atleast_1d(x); atleast_2d(x); atleast_3d(x); broadcast_to(v, (side, side)); broadcast_arrays(m, v)
split(x, [4, 8]); array_split(x, 3); hsplit(m, [2]); vsplit(m, [2]); unstack(m) <> tuple(m)
sliding_window_view(v, 3) <> lib.stride_tricks.sliding_window_view(v, 3)

concatenate([x, y]); stack([x, y]); vstack([m, m]); hstack([m, m]); dstack([m, m])
column_stack([x, y]); append(x, y); tile(v, side); repeat(v, side); repeat(x, small)
resize(v, n); delete(x, rows); ix_(rows, rows); tril_indices(side); triu_indices(side)
union1d(repeats, v); intersect1d(repeats, rows); setdiff1d(repeats, rows); trapezoid(x)
roll(x, 3); diff(x); pad(m, 2); pad(m, 2, "reflect")

x[i]; m[rows]; m[:, rows]; x[mask]; x.__setitem__(i, y); x.__setitem__(mask, 0)
take(x, i); take_along_axis(m, mi, 1); put(x, i, y); put_along_axis(m, mi, 1, 1)
gather(m, mi, 1) <> take_along_axis(m, mi, 1); gather_nd(m, pairs) <> m[tuple(pairs)]
scatter(m, mi, m, 1) <> (put_along_axis(new := m.copy(), mi, m, 1), new)[1]
nonzero(mask); flatnonzero(mask); argwhere(mask); count_nonzero(mask)
unravel_index(i, (side + 1, side + 1)); compress(mask, x); extract(mask, x)
boolean_mask(x, mask) <> x[mask]; select([mask, mask2], [x, y]); copyto(x, y)
one_hot(rows, side) <> (rows[:, None] == arange(side)).astype(float32)
sequence_mask(m, rows) <> where(arange(side) < rows[:, None], m, 0)

sum(x); sum(m, 0); sum(m, 1); prod(near_one); mean(x); var(x); std(x); min(x); max(x); ptp(x)
argmin(x); argmax(x); all(always); any(never); average(x, weights=y); cov(b); corrcoef(b)
nansum(gaps); nanprod(gaps); nanmean(gaps); nanvar(gaps); nanstd(gaps); nanmin(gaps); nanmax(gaps)
nanargmin(gaps); nanargmax(gaps); median(x); quantile(x, 0.9); percentile(x, 90)
nanmedian(gaps); nanquantile(gaps, 0.9); nanpercentile(gaps, 90)
cumsum(x); cumsum(m, 0); cumprod(near_one); nancumsum(gaps); nancumprod(gaps)
cumulative_sum(x) <> cumsum(x); cumulative_prod(near_one) <> cumprod(near_one)
softmax(m) <> special.softmax(m, -1); log_softmax(m) <> special.log_softmax(m, -1)
special.softmax(x); special.log_softmax(x); logsumexp(x) <> special.logsumexp(x)
normalize(m) <> m / maximum(linalg.norm(m, axis=1, keepdims=True), 1e-12)

sort(x, stable=False); argsort(m, stable=True); argsort(m, stable=False); lexsort((m, mi))
partition(x, n // 2)[n // 2]; argpartition(m, side // 2)[:, side // 2]
topk(m, 3) <> take_along_axis(m, top := argpartition(m, (-3, -2, -1))[:, :-4:-1], 1), top
searchsorted(v, x); digitize(x, v); bincount(i); histogram(x, 100); isin(i, rows); isin(x, v)
unique(repeats); unique_values(repeats) <> unique(repeats)
unique_counts(repeats) <> unique(repeats, return_counts=True)
unique_inverse(repeats) <> unique(repeats, return_inverse=True)
unique_all(repeats) <> unique(repeats, True, True, True)

matmul(a, b); matmul(m, v); dot(a, b); tensordot(a, b, 1); inner(a, b); vdot(x, y); vecdot(m, m)
einsum("ij,jk", a, b, optimize=True); einsum("ij,ij->i", m, m)
outer(v, v); linalg.outer(v, v); kron(block, block); cross(triples, triples[::-1])
linalg.cross(triples, triples[::-1]); trace(m); linalg.trace(m); linalg.matrix_power(a, 3)
linalg.norm(x); linalg.vector_norm(x); linalg.matrix_norm(m)
linalg.cholesky(a); linalg.cond(a); linalg.det(a); linalg.slogdet(a); linalg.inv(a); linalg.pinv(a)
linalg.solve(a, b); linalg.lstsq(a, b); linalg.matrix_rank(a); linalg.qr(a)
linalg.svd(a); linalg.svdvals(a); linalg.eigh(a); linalg.eigvalsh(a)
linalg.eig(a) <> [part + 0j for part in linalg.eig(a)]; linalg.eigvals(a) <> linalg.eigvals(a) + 0j

fft.fft(z); fft.ifft(z); fft.rfft(x); fft.irfft(z, n); fft.hfft(z, n); fft.ihfft(x)
fft.fft2(mz); fft.ifft2(mz); fft.rfft2(m); fft.irfft2(mz, m.shape, (0, 1))
fft.fftn(mz); fft.ifftn(mz); fft.rfftn(m); fft.irfftn(mz, m.shape, (0, 1))
fft.fftfreq(n); fft.rfftfreq(n); fft.fftshift(m); fft.ifftshift(m)
stft(x, 8, 4, center=False) <> fft.rfft(lib.stride_tricks.sliding_window_view(x, 8)[::4]).T
"""


@dataclass(frozen=True)
class Call:
    ours: str
    theirs: str

    @property
    def name(self) -> str:
        """The function's name below `ndres`, or "indexing"."""
        name = re.split(r"[(\[]", self.ours)[0]
        return "indexing" if name.partition(".")[0] in OPERANDS else name

    @property
    def operands(self) -> list[str]:
        words = re.findall(r"\w+", f"{self.ours} {self.theirs}")
        return [word for word in dict.fromkeys(words) if word in OPERANDS]

    def is_of(self, name: str) -> bool:
        """Whether this calls the function of that name, or of which that name is an alias."""
        try:
            return name == self.name or attrgetter(name)(nd) is attrgetter(self.name)(nd)
        except AttributeError:
            return False


def _read_table() -> list[Call]:
    rows = [row.split(" <> ") for row in re.split(r"\n+|; ", _TABLE.strip())]
    calls = {row[0]: Call(row[0], row[-1]) for row in rows}
    listed = {call.name for call in calls.values()}
    for name, function in vars(nd).items():
        if isinstance(function, nd.ufunc) and name == function.__name__ and name not in listed:
            text = f"{name}({'x' if function.nin == 1 else 'x, y'})"
            calls[text] = Call(text, text)
    return list(calls.values())


CALLS = _read_table()
