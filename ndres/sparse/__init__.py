"""Sparse arrays: CSR, CSC, COO and row-sparse, with SciPy's argument order."""

from typing import Any, TypeGuard

from ndres import _core
from ndres._core import NDArray
from ndres.sparse._array import SparseArray, format_named
from ndres.sparse._matrices import coo_array, csc_array, csr_array
from ndres.sparse._rows import row_sparse_array
from ndres.sparse._scipy import from_scipy

__all__ = [
    "SparseArray", "coo_array", "csc_array", "csr_array", "from_scipy", "issparse",
    "row_sparse_array",
]  # fmt: skip


def issparse(x: Any) -> TypeGuard[SparseArray]:
    """Whether `x` is one of ndres's sparse arrays."""
    return isinstance(x, SparseArray)


def _to_sparse(x: NDArray, /, format: str = "csr") -> SparseArray:
    """The elements that are not zero, as "csr", "csc", "coo" or "row_sparse"."""
    return format_named(format)._from_dense(x)


def _to_dense(x: NDArray, /) -> NDArray:
    """A copy, so that dense and sparse arrays can be treated alike."""
    return x.copy()


_core._add_member(NDArray, "to_sparse", _to_sparse)
_core._add_member(NDArray, "to_dense", _to_dense)
_core._add_member(
    NDArray, "sparse_format", property(lambda x: "dense", doc='"dense", unlike a sparse array\'s.')
)
