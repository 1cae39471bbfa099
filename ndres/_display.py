"""repr and str of arrays: NumPy's, after fetching only the elements that are shown."""

from typing import Any

import numpy as np

from ndres import _core
from ndres._core import NDArray, NDManager

_PREFIX = "NDArray("
_IMPLIED_DTYPES = {np.dtype(kind) for kind in (bool, int, float, complex)}


def download(x: NDArray) -> Any:
    """A view's values, also if it is tracked. The current manager gets temporaries."""
    if x.device.has_float64 or x.dtype not in (_core.float64, _core.complex128):
        return _core._constant(x).to_numpy()
    # Such a device cannot gather doubles, and would send all that lies between them.
    shape, strides = (*x.shape, x.itemsize // 8), (*x.strides, 8)
    bits = _core._constant(_core._restride(x, _core.uint64, shape, strides, x._offset))
    return np.ascontiguousarray(bits.to_numpy()).view(x.dtype)[..., 0]


def download_corners(x: NDArray, edge: int, longest: int) -> Any:
    """Like `download`, with only `edge` elements from each end of an axis past `longest`."""
    # A long axis becomes two: which end, and the place within that end.
    shape: list[int] = []
    strides: list[int] = []
    for length, stride in zip(x.shape, x.strides, strict=True):
        if length > longest:
            shape += [2, edge]
            strides += [(length - edge) * stride, stride]
        elif length > 1:
            shape.append(length)
            strides.append(stride)
    corners = download(_core._restride(x, x.dtype, shape, strides, x._offset))
    return corners.reshape([2 * edge if length > longest else length for length in x.shape])


def _shown(x: NDArray) -> tuple[Any, dict[str, Any]]:
    """A NumPy array that prints as `x` would, and the options that make it do so."""
    options = np.get_printoptions()
    edge = options["edgeitems"]
    # In a manager of its own, so that a capped one does not refuse the views.
    with NDManager(x.device):
        if x.size <= options["threshold"] or edge < 1:
            return _core._constant(x).to_numpy(), {}
        # Each end gets one element more than is shown, which NumPy then leaves out.
        return download_corners(x, edge + 1, 2 * edge + 2), {"threshold": 0}


def array_str(x: NDArray) -> str:
    if x.closed:
        return array_repr(x)
    values, options = _shown(x)
    return str(values) if x.ndim == 0 else np.array2string(values, separator=" ", **options)


def array_repr(x: NDArray) -> str:
    facts = f"shape={x.shape}, dtype={x.dtype}, device='{x.device}'"
    if x.closed:
        name = "" if x.name is None else f" {x.name!r}"
        return f"<closed NDArray{name}: {facts}>"
    try:
        values, options = _shown(x)
    except Exception as error:  # a repr is asked for in debuggers and tracebacks
        return f"<NDArray: {facts}; {type(error).__name__}: {error}>"
    extras = []
    if options or (x.size == 0 and x.ndim != 1):
        extras.append(f"shape={x.shape}")
    if x.dtype not in _IMPLIED_DTYPES or x.size == 0:
        extras.append(f"dtype={x.dtype}")
    if x.device != "cpu":
        extras.append(f"device='{x.device}'")
    suffix = "," if extras else ")"
    text = _PREFIX + np.array2string(
        values, separator=", ", prefix=_PREFIX, suffix=suffix, **options
    )
    if not extras:
        return text + suffix
    tail = ", ".join(extras) + ")"
    last_line = len(text) - text.rfind("\n")
    fits = last_line + 1 + len(tail) <= np.get_printoptions()["linewidth"]
    return text + suffix + (" " if fits else "\n" + " " * len(_PREFIX)) + tail
