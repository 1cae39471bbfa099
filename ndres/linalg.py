"""Linear algebra. Products and norms run on the device; LAPACK's work goes through the fallback."""

import inspect
import math
import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ndres import _core, _fallback, _gradient_lapack, _products, _shapes
from ndres._core import NDArray, matmul, matrix_transpose, vecdot
from ndres._normalizing import vector_norm
from ndres._products import tensordot
from ndres._support import (
    Axes,
    DTypeLike,
    Operand,
    as_array,
    as_arrays,
    as_inexact,
    axes_of,
    cast,
)

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals",
    "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def _by_lapack(name: str, doc: str) -> Any:
    theirs = inspect.unwrap(getattr(np.linalg, name))
    first, what = theirs.__code__.co_varnames[0], f"linalg.{name}"

    def function(*args: Any, **kwargs: Any) -> Any:
        if (found := _core._by_lapack(_fallback.permit, what, theirs, args, kwargs)) is not None:
            return found
        if _core._is_tracked(*args, *kwargs.values()):
            return _gradient_lapack.call(name, *args, **kwargs)
        if not args and first not in kwargs:
            raise TypeError(f"{name}() missing required argument {first!r}")
        args = args or (kwargs.pop(first),)
        if not any(isinstance(x, NDArray) for x in args):
            return function(as_array(args[0]), *args[1:], **kwargs)
        return _fallback.run(what, theirs, args, kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{doc} As `numpy.linalg.{name}`, through the fallback."
    function.__wrapped__ = theirs  # type: ignore[attr-defined]
    return function


cholesky: Any = _by_lapack("cholesky", "The Cholesky factor.")
cond: Any = _by_lapack("cond", "The condition number.")
det: Any = _by_lapack("det", "The determinant.")
eigh: Any = _by_lapack("eigh", "The eigenvalues and eigenvectors of a Hermitian matrix.")
eigvalsh: Any = _by_lapack("eigvalsh", "The eigenvalues of a Hermitian matrix.")
inv: Any = _by_lapack("inv", "The inverse.")
lstsq: Any = _by_lapack("lstsq", "The least-squares solution.")
matrix_rank: Any = _by_lapack(
    "matrix_rank", "The number of singular values that are not negligible."
)
pinv: Any = _by_lapack("pinv", "The pseudo-inverse.")
qr: Any = _by_lapack("qr", "The QR factors.")
slogdet: Any = _by_lapack("slogdet", "The sign of the determinant, and the logarithm of its size.")
solve: Any = _by_lapack("solve", "The solution of a linear system.")
svd: Any = _by_lapack("svd", "The singular value decomposition.")
svdvals: Any = _by_lapack("svdvals", "The singular values.")
_eig: Any = _by_lapack("eig", "")
_eigvals: Any = _by_lapack("eigvals", "")


def _as_complex(x: NDArray) -> NDArray:
    return cast(x, np.promote_types(x.dtype, _core.complex64))


def eig(x: Operand, /) -> Any:
    """The eigenvalues and eigenvectors, which are always complex, through the fallback."""
    found = _eig(x)
    return found._make(map(_as_complex, found))


def eigvals(x: Operand, /) -> NDArray:
    """The eigenvalues, which are always complex, through the fallback."""
    return _as_complex(_eigvals(x))


def diagonal(x: Operand, /, *, offset: int = 0) -> NDArray:
    """A read-only view of a diagonal of each matrix."""
    return _core.diagonal(x, offset, -2, -1)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike = None) -> NDArray:
    """The sum along a diagonal of each matrix."""
    return _core.trace(x, offset, -2, -1, dtype)


def outer(x1: Operand, x2: Operand, /) -> NDArray:
    """The products of each element of one vector with each of another."""
    x, y = as_arrays(x1, x2)
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError(f"outer needs two vectors, not arrays of shapes {x.shape} and {y.shape}")
    return _products.outer(x, y)


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> NDArray:
    """The cross products of vectors of three elements along an axis."""
    x, y = as_arrays(x1, x2)
    if (lengths := (_shapes.size(x, axis), _shapes.size(y, axis))) != (3, 3):
        raise ValueError(f"cross needs vectors of 3 elements, not of {lengths}")
    return _products.cross(x, y, axis=axis)


def matrix_power(x: Operand, /, n: int) -> NDArray:
    """Each square matrix to a whole power, by repeated squaring."""
    base, n = as_array(x), operator.index(n)
    if base.ndim < 2 or base.shape[-1] != base.shape[-2]:
        raise LinAlgError(f"matrix_power needs square matrices, not shape {base.shape}")
    if n == 0:
        return _core.full_like(
            base, _core.eye(base.shape[-1], device=base.device, dtype=base.dtype)
        )
    base = inv(base) if n < 0 else base
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power.copy() if n == 1 else power


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: Any = "fro") -> NDArray:
    """A norm of each matrix: "fro", "nuc", or plus or minus 1, 2 or infinity."""
    array = as_inexact(x)
    if array.ndim < 2:
        raise ValueError("a matrix norm needs an array of at least 2 dimensions")
    if ord in ("fro", "f", None):
        norm = vector_norm(array, axis=(-2, -1))
    elif ord == "nuc":
        norm = svdvals(array).sum(-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        sizes = svdvals(array) if abs(ord) == 2 else abs(array).sum(-2 if abs(ord) == 1 else -1)
        norm = vector_norm(sizes, axis=-1, ord=math.copysign(math.inf, ord))
    else:
        raise ValueError(f"invalid norm order {ord!r} for matrices")
    return norm[..., None, None] if keepdims else norm


def norm(x: Operand, /, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> NDArray:
    """A vector norm along one axis, or a matrix norm over two."""
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    array = as_array(x)
    axes = axes_of(axis, array.ndim)
    if len(axes) == 1 or (ord is None and len(axes) == 2):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError("improper number of dimensions to norm")
    norms = matrix_norm(_core.moveaxis(array, axes, (-2, -1)), ord=ord)
    return _core.expand_dims(norms, axes) if keepdims else norms
