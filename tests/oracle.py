"""Compares ndres with NumPy on lines of source in which `xp` is either of them."""

import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np

import ndres as nd

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
DTYPES = [*NUMPY_DTYPES, "bfloat16"]


def sample(shape, dtype="float32", seed=0):
    """Whole numbers from 1 to 5 (or both truth values), which most arithmetic keeps exact."""
    parts = np.random.default_rng(seed).integers(1, 6, (2, *np.atleast_1d(shape).astype(int)))
    if np.dtype(dtype).kind == "c":
        return np.array(parts[0] + 1j * parts[1], dtype)
    return np.array(parts[0] % 2 if dtype == "bool" else parts[0]).astype(dtype)


def outcome_of(source, names):
    """The value of the last of some statements that semicolons separate, or their exception."""
    *statements, last = source.split("; ")
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            exec("\n".join(statements), names)
            return eval(last, names)
    except Exception as error:
        return error


def strides_that_matter(x):
    return [stride for length, stride in zip(x.shape, x.strides, strict=True) if length > 1]


def values_differ(actual, expected, exact):
    if expected.dtype.kind in "biu":
        return not np.array_equal(actual, expected)
    bound = 0 if exact else 32 * float(ml_dtypes.finfo(expected.dtype).eps)
    actual, expected = actual.astype(complex), expected.astype(complex)
    with np.errstate(all="ignore"):
        return not np.allclose(actual, expected, bound, bound, equal_nan=True)


def array_difference(actual, expected, exact, strides):
    if not isinstance(actual, nd.NDArray):
        return f"{actual!r} is no NDArray"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    if values_differ(actual.to_numpy(), np.asarray(expected), exact):
        return f"{actual.to_numpy().ravel()[:8]} for {expected.ravel()[:8]}"
    if strides and actual.size and strides_that_matter(actual) != strides_that_matter(expected):
        return f"strides {actual.strides} for {expected.strides}"
    if actual.readonly != (isinstance(expected, np.generic) or not expected.flags.writeable):
        return f"readonly is {actual.readonly} for {type(expected).__name__}"
    return None


def difference(actual, expected, exact=True, strides=True):
    """How an outcome of ndres differs from NumPy's, or None."""
    if isinstance(expected, Exception):
        kind = next(kind for kind in type(expected).__mro__ if kind.__name__[0] != "_")
        kind = TypeError if issubclass(kind, TypeError) else kind
        return None if isinstance(actual, kind) else f"{actual!r} for {expected!r}"
    if isinstance(expected, np.ndarray | np.generic) and expected.dtype.name in DTYPES:
        return array_difference(actual, expected, exact, strides)
    if type(actual).__name__ != type(expected).__name__:  # named tuples are ndres's own
        return f"{actual!r} for {expected!r}"
    if isinstance(expected, list | tuple) and len(actual) == len(expected):
        found = (difference(*pair, exact, strides) for pair in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    return None if repr(actual) == repr(expected) else f"{actual!r} for {expected!r}"


def differences(sources, operands, exact=True, strides=True):
    """Runs each source on copies of `operands`, and describes every disagreement.

    All are recorded before any is read, so that they share kernels. A source with statements gets
    operands of its own, and what it leaves in them is compared too.
    """

    def names_for(xp):
        return {"xp": xp, "np": np} | {name: xp.array(host) for name, host in operands.items()}

    def run(xp):
        common = names_for(xp)
        for source in sources:
            if "; " in source:
                names = names_for(xp)
                given = [names[name] for name in operands]
                yield outcome_of(source, names), *given
            else:
                yield outcome_of(source, common)

    outcomes = list(zip(sources, run(nd), run(np), strict=True))
    nd.sync()
    found = [(source, difference(*pair, exact, strides)) for source, *pair in outcomes]
    return [f"{source}: {text}" for source, text in found if text]


def assert_like_numpy(sources, *, exact=True, strides=True, **operands):
    """`sources` is a list, or a text with one on each line."""
    if isinstance(sources, str):
        sources = [line.strip() for line in sources.strip().splitlines()]
    found = differences(sources, operands, exact, strides)
    assert not found, "\n".join([f"{len(found)} of {len(sources)} differ:", *found[:40]])


class Counter:
    """How far each of `nd.stats` has moved since this was made."""

    def __init__(self, device):
        nd.sync()
        self.device = device
        self.start = nd.stats(device)

    def __getitem__(self, name):
        return nd.stats(self.device)[name] - self.start[name]


def run_python(source, **environment):
    """Runs a program in a new process, which must end well and keep stderr empty."""
    path = os.pathsep.join([str(Path(__file__).parent), str(Path(nd.__file__).parent.parent)])
    done = subprocess.run(
        [sys.executable, "-c", "import numpy as np, ndres as nd\n" + textwrap.dedent(source)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout
