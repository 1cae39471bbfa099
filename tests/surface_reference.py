"""NumPy's namespace, with what ndres adds to it written in NumPy and SciPy."""

import types

import numpy as np
import scipy.signal
import scipy.special


class Namespace(types.SimpleNamespace):
    """Some functions, and those of a module for every other name."""

    def __getattr__(self, name):
        return getattr(self.module, name)


def _as_inexact(x):
    return x if x.dtype.kind in "fc" else x.astype(float)


def _in_double(function):
    """With integers as float64, and the result rounded to the operand's dtype."""

    def wrapped(x, *args, **options):
        x = _as_inexact(np.asarray(x))
        result = function(x.astype(np.result_type(x, float)), *args, **options)
        return result.astype(x.dtype)[()]

    return wrapped


def _shifted(x, axis):
    return x - x.max(axis, keepdims=True) if x.size else x - x.sum(axis, keepdims=True)


@_in_double
def softmax(x, axis=-1):
    powers = np.exp(_shifted(x, axis))
    return powers / powers.sum(axis, keepdims=True)


@_in_double
def log_softmax(x, axis=-1):
    return _shifted(x, axis) - np.log(np.exp(_shifted(x, axis)).sum(axis, keepdims=True))


@_in_double
def logsumexp(x, axis=None, keepdims=False):
    if x.size == 0:
        return np.log(x.sum(axis, keepdims=keepdims))
    return scipy.special.logsumexp(x, axis, keepdims=keepdims)


@_in_double
def normalize(x, p=2, axis=1, eps=1e-12):
    return x / np.maximum(np.linalg.vector_norm(x, ord=p, axis=axis, keepdims=True), eps)


def argsort(x, axis=-1, kind=None, descending=False):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    x = np.atleast_1d(x)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sort(x, axis=-1, descending=False, **options):
    ordered = np.sort(x, axis, **options)
    return np.flip(ordered, axis) if descending else ordered


def topk(x, k, axis=-1, largest=True):
    indices = argsort(x, axis, descending=largest)
    if not 0 <= k <= indices.shape[axis]:
        raise ValueError(k)
    indices = indices.take(range(k), axis)
    return np.take_along_axis(np.atleast_1d(x), indices, axis), indices


def unique_values(x):
    return np.sort(np.unique_values(x))


def _key(x, index, axis):
    key = list(np.indices(index.shape, sparse=True))
    key[np.lib.array_utils.normalize_axis_index(axis, x.ndim)] = index
    return tuple(key)


def gather(x, index, axis):
    return x[_key(x, index, axis)]


def scatter(x, index, value, axis):
    copy = x.copy()
    copy[_key(x, index, axis)] = value[tuple(map(slice, index.shape))] if np.ndim(value) else value
    return copy


def boolean_mask(x, mask, axis=0):
    return x[(slice(None),) * np.lib.array_utils.normalize_axis_index(axis, x.ndim) + (mask,)]


def one_hot(x, depth, on=1, off=0, dtype=np.float32):
    return np.where(x[..., None] == np.arange(depth), on, off).astype(dtype)


def sequence_mask(x, lengths, value=0):
    if x.ndim < 2 or len(lengths) != len(x):
        raise ValueError(x.shape)
    masked = x.copy()
    for row, length in zip(masked, lengths, strict=True):
        row[length:] = value
    return masked


def flatten(x, start=0, end=-1):
    x = np.atleast_1d(x)
    start, end = np.lib.array_utils.normalize_axis_tuple((start, end), x.ndim, None, True)
    if start > end:
        raise ValueError(start)
    return x.reshape(*x.shape[:start], np.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])


def complex_(re, im):
    if np.result_type(re, im).kind == "c":
        raise TypeError(re)
    joined = np.empty(np.broadcast(re, im).shape, np.result_type(re, im, 1j))
    joined.real, joined.imag = re, im
    return joined[()]


def hanning(n, periodic=False):
    return scipy.signal.windows.hann(max(n, 0), sym=not periodic)


def stft(x, n_fft, hop=None, window=None, center=True, normalize=False):
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2,) * 2], "reflect") if center else x
    starts = range(0, x.shape[-1] - n_fft + 1, hop or n_fft // 4)
    frames = np.stack([x[..., start : start + n_fft] for start in starts], -2)
    if window is not None:
        spare = n_fft - len(window)
        frames = frames * np.pad(window, (spare // 2, spare - spare // 2))
    transform = np.fft.fft if x.dtype.kind == "c" else np.fft.rfft
    return transform(frames, norm="ortho" if normalize else None).mT


def _as_complex(x):
    return x.astype(np.result_type(x, np.complex64))


def rel_entr(x, y):
    wide = [np.asarray(v).astype(np.result_type(v, np.float64)) for v in (x, y)]
    return scipy.special.rel_entr(*wide).astype(np.result_type(x, y, 0.0))


special = Namespace(
    module=scipy.special,
    erfinv=_in_double(scipy.special.erfinv),
    expit=_in_double(scipy.special.expit),
    entr=_in_double(scipy.special.entr),
    logit=_in_double(scipy.special.logit),
    ndtr=_in_double(scipy.special.ndtr),
    rel_entr=rel_entr,
    logsumexp=logsumexp,
    softmax=lambda x, axis=None: softmax(x, axis),
    log_softmax=lambda x, axis=None: log_softmax(x, axis),
    xlogy=lambda x, y: scipy.special.xlogy(x, y).astype(np.result_type(x, y, 0.0)),
)

reference = Namespace(
    module=np,
    special=special,
    linalg=Namespace(
        module=np.linalg,
        eig=lambda x: tuple(map(_as_complex, np.linalg.eig(x))),
        eigvals=lambda x: _as_complex(np.linalg.eigvals(x)),
    ),
    complex=complex_,
    content_equals=lambda a, b: a.dtype == b.dtype and np.array_equal(a, b),
    erfinv=special.erfinv,
    gather_nd=lambda x, index: x[tuple(index)],
    sliding_window_view=np.lib.stride_tricks.sliding_window_view,
    xlogy=special.xlogy,
    **{
        function.__name__: function
        for function in (
            *(argsort, boolean_mask, flatten, gather, hanning, one_hot, scatter, sequence_mask),
            *(sort, stft, topk, unique_values),
        )
    },
    log_softmax=log_softmax,
    logsumexp=logsumexp,
    normalize=normalize,
    softmax=softmax,
)
