"""Windows, and the short-time Fourier transform."""

import math

from ndres import _core, fft
from ndres._core import Device, NDArray
from ndres._creation import creating
from ndres._joining import pad
from ndres._shapes import sliding_window_view
from ndres._support import DTypeLike, Operand, as_array, beside, cast, default_float

__all__ = ["hanning", "stft"]


@creating
def hanning(
    n: int,
    /,
    periodic: bool = False,
    *,
    dtype: DTypeLike = None,
    device: Device | str | None = None,
) -> NDArray:
    """The Hann window of n points; if `periodic`, the first n of one that has n + 1."""
    index = _core.arange(max(n, 0), device=device)
    span = max(n if periodic else n - 1, 1)
    place = (2 * index - (span if n > 1 else 0)).astype(default_float(index.device))
    window = 0.5 + 0.5 * _core.cos(math.pi * place / span)
    return window if dtype is None else cast(window, dtype)


def stft(
    x: Operand,
    /,
    n_fft: int,
    hop: int | None = None,
    window: Operand = None,
    center: bool = True,
    normalize: bool = False,
) -> NDArray:
    """`torch.stft`: the spectra of frames of the last axis, as (..., frequencies, frames).

    Frames are `hop` apart, by default n_fft // 4. With `center` the signal is first reflected at
    both ends. Real input gives the n_fft // 2 + 1 frequencies that are not negative.
    """
    signal = as_array(x)
    hop = n_fft // 4 if hop is None else hop
    if signal.ndim == 0 or n_fft < 1 or hop < 1:
        raise ValueError("stft needs a signal, and an n_fft and a hop of at least 1")
    if center:
        signal = pad(signal, [(0, 0)] * (signal.ndim - 1) + [(n_fft // 2,) * 2], "reflect")
    frames = sliding_window_view(signal, n_fft, -1)[..., ::hop, :]
    if window is not None:
        weights = beside(window, signal)
        if weights.ndim != 1 or len(weights) > n_fft:
            raise ValueError(f"the window must be a vector of at most {n_fft} elements")
        spare = n_fft - len(weights)
        frames = frames * pad(weights, (spare // 2, spare - spare // 2))
    transform = fft.fft if frames.dtype.kind == "c" else fft.rfft
    return transform(frames, norm="ortho" if normalize else "backward").mT
