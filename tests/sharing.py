"""Layouts and checks for the tests of sharing and borrowing."""

import _thread
import functools
import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]
LARGE = 100_000  # too many elements to be computed at once or copied when recorded

sizes = pytest.mark.parametrize("size", [5, LARGE])


def same(x, expected):
    assert_array_equal(x.to_numpy(), expected, strict=True)


def share(host):
    return nd.asarray(host, copy=False)


def is_lazy(x):
    """Whether an operation on `x` is left pending, which is what lets it fuse."""
    nd.sync()
    kernels = nd.stats()["kernels"]
    result = x + 1
    lazy = nd.stats()["kernels"] == kernels
    result.close()
    return lazy


def unaligned(values):
    host = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    host[...] = values
    return host


def odd_strides(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("gap", values.real.dtype)])
    records["value"] = values
    return records["value"]


def read_only(values):
    values.flags.writeable = False
    return values


LAYOUTS = {
    "c": lambda a: a,
    "fortran": np.asfortranarray,
    "permuted": lambda a: a.transpose(1, 2, 0),
    "reversed": lambda a: a[::-1, :, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[0, 0], (2, 3, 4)),
    "empty": lambda a: a[:, :0],
    "0-d": lambda a: a[1, 1, 1, ...],
    "read-only": read_only,
    "swapped": lambda a: np.asfortranarray(a).astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "odd strides": odd_strides,
    "subclass": lambda a: a.view(type("Subclass", (np.ndarray,), {})),
}


def interrupted(function, *arguments):
    """Calls `function` with a Ctrl-C waiting: no bytecode runs in between that would handle it."""
    calls = [_thread.interrupt_main, functools.partial(function, *arguments)]
    with pytest.raises(KeyboardInterrupt):
        list(map(operator.call, calls))


def reverse_in_many_kernels(x):
    for _ in range(5):
        x[...] = x[::-1] + 1
