"""Fourier transforms of any length: NumPy's on `cpu`, and Stockham's and Bluestein's on OpenCL."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndres import _core, _routines
from ndres._core import Device, NDArray, concatenate
from ndres._joining import roll
from ndres._support import (
    Axes,
    DTypeLike,
    Operand,
    as_array,
    as_inexact,
    axes_of,
    axis_index,
    by_fallback,
    by_numpy,
    cast,
    default_float,
    filled,
    new,
    on_host,
    widened,
    with_length,
)

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Lengths = Sequence[int] | None

# The power of 1 / n by which each `norm` scales a forward transform.
_SCALING = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _resized(x: NDArray, length: int) -> NDArray:
    """With the last axis cut, or padded with zeros."""
    missing = length - x.shape[-1]
    if missing <= 0:
        return x[..., :length]
    return concatenate([x, filled(x, (*x.shape[:-1], missing), 0)], -1)


def _on_device(name: str, x: NDArray, n: int, scaling: float) -> NDArray:
    """Along the last axis, by way of the forward complex transform."""
    inverse = name.startswith("i")
    x = cast(x, np.promote_types(x.dtype, _core.complex64))
    if name == "irfft":
        x = _resized(x, n // 2 + 1)
        x = concatenate([x, x[..., (n - 1) // 2 : 0 : -1].conj()], -1)
    rows = _resized(x.conj() if inverse else x, n).reshape(-1, n)
    spectrum = _routines.transform_rows(rows).reshape(*x.shape[:-1], n)
    factor: float = n ** -(1 - scaling if inverse else scaling)
    if name == "irfft":
        return spectrum.real * factor
    if name == "rfft":
        spectrum = spectrum[..., : n // 2 + 1]
    if factor == 1 and name == "fft":
        return spectrum
    imag = spectrum.imag * (-factor if inverse else factor)
    return _core._complex(spectrum.real * factor, imag, dtype=spectrum.dtype)


def _transform(name: str, x: Operand, n: int | None, axis: int, norm: str | None) -> NDArray:
    array = widened(as_inexact(x))
    axis = axis_index(axis, array.ndim)
    if n is None:
        n = 2 * (array.shape[axis] - 1) if name == "irfft" else array.shape[axis]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if norm not in _SCALING:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if name == "rfft" and array.dtype.kind == "c":
        raise TypeError("rfft needs real input")
    real = array.real.dtype
    dtype = real if name == "irfft" else np.promote_types(real, _core.complex64)
    shape = with_length(array.shape, axis, n // 2 + 1 if name == "rfft" else n)
    if array.size == 0:
        return filled(array, shape, 0, dtype)
    if on_host(array):
        return by_numpy(getattr(np.fft, name), array, n, axis, norm, new(array, shape, dtype))
    if real == _core.float64 and not array.device.has_float64:
        return by_fallback(name, getattr(np.fft, name), array, n, axis, norm)
    return _on_device(name, array.swapaxes(axis, -1), n, _SCALING[norm]).swapaxes(axis, -1)


def fft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The transform along an axis, which is first cut or padded to `n`."""
    return _transform("fft", x, n, axis, norm)


def ifft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The inverse of `fft`."""
    return _transform("ifft", x, n, axis, norm)


def rfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The n // 2 + 1 frequencies of real input that are not negative."""
    return _transform("rfft", x, n, axis, norm)


def irfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The inverse of `rfft`, with `n` points of output."""
    array = as_inexact(x)
    return cast(_transform("irfft", array, n, axis, norm), array.real.dtype)


def _opposite(norm: Any) -> Any:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def hfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The real transform of a signal that has Hermitian symmetry."""
    return irfft(_core.conj(x), n, axis, _opposite(norm))


def ihfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: Any = "backward") -> NDArray:
    """The inverse of `hfft`."""
    return rfft(x, n, axis, _opposite(norm)).conj()


def _over_axes(
    last: Callable[..., NDArray],
    others: Callable[..., NDArray],
    x: Operand,
    s: Lengths,
    axes: Lengths,
    norm: Any,
) -> NDArray:
    array = as_array(x)
    if axes is None:
        axes = range(array.ndim) if s is None else range(-len(s), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    steps = []
    for i, axis in enumerate(axes):
        function = last if i == len(axes) - 1 else others
        whole = array.shape[axis_index(axis, array.ndim)]
        if s is None:
            steps.append((function, 2 * (whole - 1) if function is irfft else whole, axis))
        else:
            steps.append((function, whole if s[i] == -1 else s[i], axis))
    for function, n, axis in steps if last is irfft else reversed(steps):
        array = function(array, n, axis, norm)
    return array


def fftn(x: Operand, /, s: Lengths = None, axes: Lengths = None, norm: Any = "backward") -> NDArray:
    """`fft` along several axes, by default all."""
    return _over_axes(fft, fft, x, s, axes, norm)


def ifftn(
    x: Operand, /, s: Lengths = None, axes: Lengths = None, norm: Any = "backward"
) -> NDArray:
    """The inverse of `fftn`."""
    return _over_axes(ifft, ifft, x, s, axes, norm)


def rfftn(
    x: Operand, /, s: Lengths = None, axes: Lengths = None, norm: Any = "backward"
) -> NDArray:
    """`rfft` along the last of several axes, and `fft` along the others."""
    return _over_axes(rfft, fft, x, s, axes, norm)


def irfftn(
    x: Operand, /, s: Lengths = None, axes: Lengths = None, norm: Any = "backward"
) -> NDArray:
    """The inverse of `rfftn`."""
    return _over_axes(irfft, ifft, x, s, axes, norm)


def fft2(x: Operand, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Any = None) -> NDArray:
    """`fftn`, by default over the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(x: Operand, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Any = None) -> NDArray:
    """The inverse of `fft2`."""
    return ifftn(x, s, axes, norm)


def rfft2(x: Operand, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Any = None) -> NDArray:
    """`rfftn`, by default over the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(x: Operand, /, s: Lengths = None, axes: Lengths = (-2, -1), norm: Any = None) -> NDArray:
    """The inverse of `rfft2`."""
    return irfftn(x, s, axes, norm)


def _index_dtype(n: int) -> DTypeLike:
    """Fewer bits fill vectors better."""
    return _core.int32 if n < 2**31 else _core.int64


def _frequencies(cycles: NDArray, n: int, d: float, dtype: DTypeLike) -> NDArray:
    if n < 1:
        raise ValueError(f"n must be positive, not {n}")
    exact = default_float(cycles.device)
    return cast(cycles.astype(exact) * (1 / (n * d)), exact if dtype is None else dtype)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: Device | str | None = None
) -> NDArray:
    """The frequency of each element of an `fft` of n samples that are `d` apart."""
    index = _core.arange(n, dtype=_index_dtype(n), device=device)
    return _frequencies(_core.where(index <= (n - 1) // 2, index, index - n), n, d, dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: Device | str | None = None
) -> NDArray:
    """The frequency of each element of an `rfft` of n samples that are `d` apart."""
    return _frequencies(_core.arange(n // 2 + 1, dtype=_index_dtype(n), device=device), n, d, dtype)


def _shifted(x: Operand, axes: Axes, direction: int) -> NDArray:
    array = as_array(x)
    chosen = axes_of(axes, array.ndim)
    return roll(array, [direction * (array.shape[k] // 2) for k in chosen], chosen)


def fftshift(x: Operand, /, axes: Axes = None) -> NDArray:
    """With the zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: Operand, /, axes: Axes = None) -> NDArray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
