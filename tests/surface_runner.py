"""Runs rows of surface_tables.py, and holds each result to all that any function promises."""

import contextlib

import ml_dtypes
import numpy as np
from oracle import DTYPES, outcome_of
from surface_reference import Namespace, reference

import ndres as nd

# NumPy's functions, called on NDArrays; but ours where NumPy has none, or has fewer options.
_OURS = {name: getattr(nd, name) for name in vars(reference) if name != "module"}
_OURS["ascontiguousarray"] = nd.ascontiguousarray  # which NumPy does not dispatch
through_numpy = Namespace(module=np, **_OURS | {"linalg": np.linalg})

# The shape of the memory, and the view of it that is the operand.
LAYOUTS = {
    "matrix": ((4, 6), lambda xp, x: x),
    "0-d": ((), lambda xp, x: x),
    "one": ((1, 1), lambda xp, x: x),
    "vector": ((6,), lambda xp, x: x),
    "cube": ((2, 3, 6), lambda xp, x: x),
    "empty": ((0,), lambda xp, x: x),
    "no rows": ((0, 6), lambda xp, x: x),
    "no columns": ((4, 0), lambda xp, x: x),
    "reversed": ((5, 12), lambda xp, x: x[:0:-1, ::-2]),
    "transposed": ((6, 4), lambda xp, x: x.T),
    "broadcast": ((6,), lambda xp, x: xp.broadcast_to(x, (4, 6))),
    "large": ((4, 5003), lambda xp, x: x),
}


def _extremes(dtype):
    if dtype.kind in "iu":
        return [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, 0]
    if dtype.kind == "c":
        return [complex(np.nan, 1), complex(1, np.inf), complex(-np.inf, 2), complex(-0.0, -0.0)]
    return [0] if dtype.kind == "b" else [np.nan, np.inf, -np.inf, -0.0, -1.5]


def _values(rng, shape, dtype, extreme):
    parts = rng.integers(1, 6, (2, *shape))
    dtype = np.dtype(dtype)
    whole = {"b": parts[0] % 2, "c": parts[0] + 1j * parts[1]}.get(dtype.kind, parts[0])
    values = np.array(whole).astype(dtype)
    if extreme:
        extremes = _extremes(dtype) * (1 + values.size // 20)
        values.flat[rng.permutation(values.size)[: len(extremes)]] = np.array(extremes, dtype)
    return values


def operands_for(dtype, layout, extreme=False):
    """A function that makes fresh operands, from a namespace and a function that copies."""
    rng = np.random.default_rng(0)
    shape, view = LAYOUTS[layout]
    hosts = {name: _values(rng, shape, dtype, extreme) for name in "xy"}
    hosts["mask"] = np.array(rng.random(shape) < 0.5)
    hosts["index"] = np.array(rng.integers(0, max(view(np, hosts["x"]).shape[-1:] + (1,)), shape))
    vector = _values(rng, (7,), dtype, extreme)

    def make(xp, copy):
        return {name: view(xp, copy(host)) for name, host in hosts.items()} | {"v": copy(vector)}

    return make


def _pairs(actual, expected):
    nested = isinstance(expected, list | tuple) and type(actual) is type(expected)
    if nested and len(actual) == len(expected):
        return [pair for both in zip(actual, expected, strict=True) for pair in _pairs(*both)]
    return [(actual, expected)]


def _values_differ(actual, expected, eps):
    if expected.dtype.kind in "biu":
        return not np.array_equal(actual, expected)
    actual, expected = (np.array(a, complex, order="C", ndmin=1) for a in (actual, expected))
    if eps == 0:
        ours, theirs = actual.view(float), expected.view(float)
        same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
        return not (same | np.isnan(ours) & np.isnan(theirs)).all()
    finite = np.isfinite(expected)
    if expected.imag.any():  # which of NaN and infinity a complex sum meets depends on its order
        actual, expected = (
            np.where(np.isfinite(actual), actual, np.nan),
            np.where(finite, expected, np.nan),
        )
    scale = np.abs(expected[finite]).max(initial=1)
    with np.errstate(all="ignore"):
        return not np.allclose(actual, expected, 0, 8 * eps * scale, equal_nan=True)


def _difference(actual, expected, dtype, exact):
    if isinstance(expected, Exception):
        kinds = [
            k
            for k in (TypeError, ValueError, IndexError, ArithmeticError)
            if isinstance(expected, k)
        ]
        return (
            None
            if isinstance(actual, tuple(kinds) or Exception)
            else f"{actual!r} for {expected!r}"
        )
    if not isinstance(expected, np.ndarray | np.generic) or expected.dtype.name not in DTYPES:
        return None if repr(actual) == repr(expected) else f"{actual!r} for {expected!r}"
    if not isinstance(actual, nd.NDArray):
        return f"{actual!r} for {expected!r}"
    readonly = isinstance(expected, np.generic) or not expected.flags.writeable
    if actual.dtype == nd.bfloat16 and expected.dtype == np.float32:
        expected = expected.astype(nd.bfloat16)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    inexact = [d for d in (np.dtype(dtype), expected.dtype) if d.kind not in "biu"]
    eps = 0 if exact else max([float(ml_dtypes.finfo(d).eps) for d in inexact], default=0)
    if _values_differ(actual.to_numpy(), np.asarray(expected), eps):
        return f"{actual.to_numpy().ravel()[:8]} for {expected.ravel()[:8]}"
    if actual.readonly != readonly:
        return f"readonly is {actual.readonly} for {type(expected).__name__}"
    return None


def _copy_for_reference(host):
    """NumPy itself knows too little of bfloat16."""
    return host.astype(np.float32) if host.dtype == nd.bfloat16 else host.copy()


class Run:
    """One row, by ndres and by the reference. No manager is current unless there is no operand."""

    def __init__(self, source, xp, manager, ours, theirs):
        self.source, self.manager, self.ours, self.theirs = source, manager, ours, theirs
        before = nd.stats(manager.device)["fallbacks"]
        with contextlib.nullcontext() if ours else manager.use():
            self.actual = outcome_of(source, {"xp": xp, "np": np} | ours)
        self.fell_back = nd.stats(manager.device)["fallbacks"] > before
        self.expected = outcome_of(source, {"xp": reference, "np": np} | theirs)

    def faults(self, dtype, exact, falls_back):
        failed = isinstance(self.expected, Exception)
        if self.fell_back != falls_back and not failed:
            yield f"fell back: {self.fell_back}"
        for actual, expected in _pairs(self.actual, self.expected):
            yield _difference(actual, expected, dtype, exact)
            if isinstance(actual, nd.NDArray) and not failed:
                yield from self._faults_of_memory(actual, expected)

    def _faults_of_memory(self, actual, expected):
        if actual.manager is not self.manager or actual.device != self.manager.device:
            yield f"belongs to {actual.manager}"
        for name, operand in self.ours.items() if actual.size else ():
            aliases = actual.buffer.storage_id == operand.buffer.storage_id
            if aliases != np.may_share_memory(expected, self.theirs[name]):
                yield f"aliases {name}: {aliases}"


def faults(sources, device, make, *, xp=nd, exact=True, falls_back=False):
    """Describes each fault. Rows are recorded before any is read, so that they share kernels."""
    manager = nd.NDManager(device)

    def operands():
        return make(nd, manager.array), make(np, _copy_for_reference)

    common = operands()
    dtype = common[0]["x"].dtype if common[0] else float
    runs = [Run(s, xp, manager, *(operands() if "; " in s else common)) for s in sources]
    nd.sync()
    found = []
    for run in runs:
        texts = list(run.faults(dtype, exact, falls_back))
        if "; " in run.source:
            texts += [_difference(run.ours[k], run.theirs[k], dtype, exact) for k in run.ours]
        found += [f"{run.source}: {text}" for text in texts if text][:1]
    for name, fresh in make(np, _copy_for_reference).items():
        if _difference(common[0][name], fresh, dtype, True):
            found.append(f"{name} was changed")
    manager.close()
    return found
