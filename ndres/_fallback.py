"""The fallback adapter: runs a NumPy function on host copies of NDArrays.

Operands that are views of one storage become views of one host copy, with their own strides. So
NumPy sees the overlap and the layout that they really have, and a result that is a view of the copy
can be rebuilt as the same view on the device. On `cpu` the "copy" is the array's own memory.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NoReturn

import numpy as np

from ndres import _core
from ndres._core import DeviceError, NDArray

_SMALL_SPAN = 1 << 16  # bytes that are quicker to download whole than to pack first
_POLICIES = ("allow", "warn", "error")
_policy: ContextVar[str] = ContextVar("ndres.fallback", default="allow")
_DTYPE_NAMES = frozenset(name for name, value in vars(_core).items() if isinstance(value, np.dtype))


@contextmanager
def fallback(policy: Literal["allow", "warn", "error"]) -> Iterator[None]:
    """Set what an operation without a kernel for its device does inside the block.

    "allow" runs it through NumPy on the host, "warn" also issues a RuntimeWarning, and "error"
    raises DeviceError instead.
    """
    if policy not in _POLICIES:
        raise ValueError(f"the fallback policy must be one of {_POLICIES}, not {policy!r}")
    token = _policy.set(policy)
    try:
        yield
    finally:
        _policy.reset(token)


def permit(what: str, device: object) -> None:
    """Apply the current policy to one fallback."""
    policy = _policy.get()
    if policy == "error":
        raise DeviceError(f"{what} has no kernel on {device}, and the fallback policy is 'error'")
    if policy == "warn":
        message = f"{what} has no kernel on {device}, and runs on the host"
        warnings.warn(message, RuntimeWarning, stacklevel=_level_of_caller())


def refuse_tracked(name: str) -> NoReturn:
    raise RuntimeError(
        f"{name} has no gradient rule, and an operand is tracked. "
        "Do it after the block, or on nd.stop_gradient(x)"
    )


def _level_of_caller() -> int:
    """The `stacklevel`, as seen from `permit`, of the first frame outside ndres."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "ndres":
        level, frame = level + 1, frame.f_back
    return level


def check_same_device(first: NDArray, other: NDArray) -> None:
    if other.device is not first.device:
        raise ValueError(
            f"the arrays are on two devices, {first.device} and {other.device}; "
            "move one with to_device()"
        )


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to everything inside lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)([map_nested(function, item) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([map_nested(function, item) for item in value])
    if type(value) is dict:
        return {key: map_nested(function, item) for key, item in value.items()}
    return function(value)


def _extent(x: NDArray) -> tuple[int, int]:
    reaches = [(length - 1) * stride for length, stride in zip(x.shape, x.strides, strict=True)]
    low = x._offset + sum(reach for reach in reaches if reach < 0)
    return low, x._offset + sum(reach for reach in reaches if reach > 0) + x.itemsize


class _Mirror:
    """The bytes that some views of one storage span, on the host."""

    def __init__(self, views: list[NDArray]) -> None:
        self.views = views
        lows, highs = zip(*map(_extent, views), strict=True)
        self.low = min(lows) // 16 * 16  # which keeps every dtype aligned
        writable = [view for view in views if not view.readonly]
        self.source = writable[0] if writable else views[0]
        span = _core._restride(
            self.source, np.uint8, max(highs) - self.low, 1, self.low, not writable
        )
        self.before: list[tuple[NDArray, bytes]] = []
        if span.device == "cpu":
            self.bytes = np.asarray(span)
            return
        if span.size <= max(2 * sum(x.nbytes for x in views), _SMALL_SPAN):
            self.bytes = span.to_numpy()
        else:  # the gaps stay untouched pages, which cost nothing
            self.bytes = np.zeros(span.size, np.uint8)
            for x in views:
                self._view(x)[...] = x.to_numpy()
        self.before = [(x, self._view(x).tobytes()) for x in writable]

    def _view(self, x: NDArray) -> Any:
        return np.ndarray(x.shape, x.dtype, self.bytes, x._offset - self.low, x.strides)

    def host_view(self, x: NDArray) -> Any:
        view = self._view(x)
        if x.readonly:
            view.flags.writeable = False
        return view

    def write_back(self) -> None:
        for x, before in self.before:
            if self._view(x).tobytes() != before:
                x[...] = self._view(x)

    def rebuild(self, result: Any) -> NDArray | None:
        """The same view on the device, if `result` is a view of this mirror."""
        offset = result.ctypes.data - self.bytes.ctypes.data
        if not 0 <= offset < self.bytes.size or not result.dtype.isnative:
            return None
        layout = result.dtype, result.shape, result.strides, self.low + offset
        if any(step % result.itemsize for step in (*result.strides, self.low + offset)):
            return None
        return _core._restride(self.source, *layout, not result.flags.writeable)


class _Visit:
    """One call's operands on the host, and the way back for its results."""

    def __init__(self, arrays: list[NDArray], anchor: NDArray) -> None:
        self.anchor = anchor
        by_storage: dict[int, list[NDArray]] = {}
        for x in arrays:
            storage = _core._storage_id(x)  # which refuses a closed array
            if x.size:
                by_storage.setdefault(storage, []).append(x)
        self.mirrors = [_Mirror(views) for views in by_storage.values()]
        self.hosts = {id(x): np.empty(x.shape, x.dtype) for x in arrays if not x.size}
        for mirror in self.mirrors:
            for x in mirror.views:
                view = mirror.host_view(x)
                self.hosts[id(x)] = view[()] if _core._is_scalar(x) else view
        self.given: dict[int, Any] = {id(self.hosts[id(x)]): x for x in arrays}

    def to_host(self, value: Any) -> Any:
        return self.hosts[id(value)] if type(value) is NDArray else value

    def from_host(self, value: Any) -> Any:
        if type(value) is np.ndarray and id(value) in self.given:
            return self.given[id(value)]
        scalar = isinstance(value, np.generic)
        if not (scalar or type(value) is np.ndarray) or value.dtype.name not in _DTYPE_NAMES:
            return value
        for mirror in () if scalar or not value.size else self.mirrors:
            view = mirror.rebuild(value)
            if view is not None:
                return view
        return _core._as_result(value, self.anchor, scalar)


def _operands(value: Any) -> list[NDArray]:
    arrays: dict[int, NDArray] = {}

    def note(item: Any) -> None:
        if type(item) is NDArray:  # NumPy reads a string array itself
            arrays[id(item)] = item
        elif isinstance(item, np.ndarray) and hasattr(item, "mask"):
            raise TypeError("ndres does not take masked arrays: the mask would be lost")

    map_nested(note, value)
    return list(arrays.values())


def run(
    name: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    anchor: NDArray | None = None,
) -> Any:
    """Call a NumPy function as if it took and gave NDArrays.

    Results go to the device of the first NDArray operand, or of `anchor` if there is none.
    """
    arrays = _operands((args, kwargs))
    anchor = arrays[0] if arrays else anchor
    if anchor is None:
        raise TypeError(f"{name} was given NDArrays in a container that is not a list or a tuple")
    for x in arrays:
        check_same_device(anchor, x)
    if _core._is_tracked(*arrays):
        refuse_tracked(name)
    permit(name, anchor.device)
    return _core._fall_back(
        name, anchor.device, _run_on_host, function, args, kwargs, arrays, anchor
    )


def _run_on_host(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    arrays: list[NDArray],
    anchor: NDArray,
) -> Any:
    visit = _Visit(arrays, anchor)
    out = kwargs.get("out")
    for value in (*args[1:], *(out if isinstance(out, tuple) else [out])):
        if type(value) is np.ndarray:  # it can be an `out`, which comes back as it is
            visit.given[id(value)] = value
    try:
        with np.errstate(all="ignore"):
            result = function(*map_nested(visit.to_host, args), **map_nested(visit.to_host, kwargs))
    finally:
        for mirror in visit.mirrors:
            mirror.write_back()
    return map_nested(visit.from_host, result)


def bind(name: str, *leading: Any) -> Callable[..., Any]:
    """NumPy's function of that name, for a call with keywords that ndres's own does not take."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if not hasattr(np, name):
            raise TypeError(f"{name}() got an unexpected keyword argument among {list(kwargs)}")
        what = f"{name} with {', '.join(kwargs)}"
        given = *leading, *args
        anchor = None if _operands((given, kwargs)) else _core.empty(0)
        return run(what, getattr(np, name), given, kwargs, anchor)

    return call
