"""Exchange with scipy.sparse, which is imported only to make one of its arrays."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ndres._core import Device
from ndres._support import on_host
from ndres.sparse._checks import check_matrix, read_parts, read_shape

if TYPE_CHECKING:
    from ndres.sparse._array import SparseArray


def is_scipys(x: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def from_scipy(x: Any, /, *, device: Device | str | None = None) -> SparseArray:
    """A SciPy sparse array or matrix in its own format, on the same memory if the device is `cpu`.

    Formats other than CSR, CSC and COO become a copy in CSR format.
    """
    from ndres.sparse._array import format_named

    if not is_scipys(x):
        raise TypeError(f"from_scipy takes one of SciPy's sparse arrays, not {type(x).__name__}")
    shape = read_shape(x.shape)
    check_matrix(shape, "an array from SciPy")
    if x.format not in ("csr", "csc", "coo"):
        x = x.tocsr()
    if x.format == "coo":
        parts = x.data, x.row, x.col
    else:  # SciPy may have room for more entries
        parts = x.data[: x.nnz], x.indices[: x.nnz], x.indptr
    data, *index = read_parts(parts, None, device)
    return format_named(x.format)._checked(data, index, shape)


def to_scipy(x: SparseArray) -> Any:
    import scipy.sparse

    if x.sparse_format == "row_sparse":
        x = x.tocsr()
    x._check(x.data, x._index, x.shape)  # they may have been written to, and SciPy trusts them
    data, *index = (np.asarray(p) if on_host(p) else p.to_numpy() for p in (x.data, *x._index))
    parts = (data, tuple(index)) if x.sparse_format == "coo" else (data, *index)
    return getattr(scipy.sparse, f"{x.sparse_format}_array")(parts, shape=x.shape)
