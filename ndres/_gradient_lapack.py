"""Gradients of LAPACK's functions, made as in `_gradient_rules`.

A function with several results attaches a rule to each, so one that is not used costs nothing and
cannot spoil the gradient of the others.
"""

from collections.abc import Callable
from typing import Any

import ndres as nd
from ndres import _core
from ndres._core import NDArray, _attach_rule, _constant, where
from ndres._fallback import refuse_tracked
from ndres._support import Operand, as_arrays, cast


def _inv(a: NDArray) -> Any:
    y = nd.linalg.inv(_constant(a))
    _attach_rule("linalg.inv", y, a, lambda g, y: -(y.mT @ g @ y.mT), y)
    return y


def _solve(a: Operand, b: Operand) -> Any:
    a, b = as_arrays(a, b)
    x = nd.linalg.solve(_constant(a), _constant(b))
    is_vector = b.ndim == 1

    def of_b(g: NDArray, a: NDArray) -> Any:
        return (
            nd.linalg.solve(a.mT, g[..., None])[..., 0] if is_vector else nd.linalg.solve(a.mT, g)
        )

    def of_a(g: NDArray, x: NDArray) -> Any:
        return -(g[..., None] * x[..., None, :] if is_vector else g @ x.mT)

    # Both gradients come from one solution, so it is the gradient of an array in between.
    between = _core.stop_gradient(x)
    _attach_rule("linalg.solve", between, a, of_a, x)
    _attach_rule("linalg.solve", between, b, lambda g: g)
    _attach_rule("linalg.solve", x, between, of_b, a)
    return x


def _lower_half(x: NDArray) -> NDArray:
    """The lower triangle, with half of the diagonal."""
    return (nd.tril(x) + nd.tril(x, -1)) / 2


def _of_cholesky(g: NDArray, lower: NDArray) -> NDArray:
    """LAPACK reads one triangle, which therefore has the gradient of both."""
    left = nd.linalg.solve(lower.mT, _lower_half(lower.mT @ g))
    both = nd.linalg.solve(lower.mT, left.mT)
    return _lower_half(both + both.mT)


def _cholesky(a: NDArray, *, upper: bool = False) -> Any:
    y = nd.linalg.cholesky(_constant(a), upper=upper)
    rule = (lambda g, y: _of_cholesky(g.mT, y.mT).mT) if upper else _of_cholesky
    _attach_rule("linalg.cholesky", y, a, rule, y)
    return y


def _of_log_determinant(g: NDArray, a: NDArray) -> Any:
    return g[..., None, None] * nd.linalg.inv(a).mT


def _of_determinant(g: NDArray, a: NDArray, y: NDArray) -> Any:
    if (y != 0).all():
        return _of_log_determinant(g * y, a)
    # A singular matrix has no inverse, but it has cofactors.
    u, s, vh = nd.linalg.svd(a)
    others = where(nd.eye(s.shape[-1], dtype=bool, device=s.device), 1, s[..., None, :]).prod(-1)
    sign = nd.linalg.det(_constant(u) @ _constant(vh))
    return _of_diagonal((g * sign)[..., None] * others, u, vh)


def _det(a: NDArray) -> Any:
    y = nd.linalg.det(_constant(a))
    _attach_rule("linalg.det", y, a, _of_determinant, a, y)
    return y


def _slogdet(a: NDArray) -> Any:
    found = nd.linalg.slogdet(_constant(a))
    _attach_rule("linalg.slogdet", found[1], a, _of_log_determinant, a)
    return found


def _of_diagonal(g: NDArray, left: NDArray, right: NDArray) -> NDArray:
    count = g.shape[-1]
    return (left[..., :count] * g[..., None, :]) @ right[..., :count, :]


def _rotation(inner: NDArray, values: NDArray) -> NDArray:
    """The skew part of `inner`, over the gaps between the values. Equal values do no harm unless
    the result depends on how their vectors are chosen."""
    skew, gaps = inner - inner.mT, values[..., None, :] - values[..., None]
    return skew / where((gaps == 0) & (skew == 0), 1, gaps)


def _eigh(a: NDArray, UPLO: str = "L") -> Any:
    found = w, v = nd.linalg.eigh(_constant(a), UPLO)

    def in_triangle(g: NDArray) -> NDArray:
        lower = _lower_half(g + g.mT)
        return lower if UPLO.upper() == "L" else lower.mT

    def of_vectors(g: NDArray, w: NDArray, v: NDArray) -> NDArray:
        return in_triangle(v @ _rotation(v.mT @ g / 2, w) @ v.mT)

    _attach_rule("linalg.eigh", w, a, lambda g, v: in_triangle(_of_diagonal(g, v, v.mT)), v)
    _attach_rule("linalg.eigh", v, a, of_vectors, w, v)
    return found


def _of_left_vectors(g: NDArray, u: NDArray, s: NDArray, vh: NDArray) -> NDArray:
    count = s.shape[-1]
    if (g[..., count:] != 0).any():
        raise RuntimeError(
            "the vectors that only full_matrices=True adds to linalg.svd are arbitrary, and have "
            "no gradient"
        )
    g, u, scales = g[..., :count], u[..., :count], s[..., None, :]
    inner = u.mT @ g
    found = u @ (_rotation(inner, s * s) * scales)
    if u.shape[-2] > count:
        outer = g - u @ inner
        found = found + outer / where((scales == 0) & (outer == 0), 1, scales)
    return found @ vh[..., :count, :]


def _of_right_vectors(g: NDArray, u: NDArray, s: NDArray, vh: NDArray) -> NDArray:
    return _of_left_vectors(g.mT, vh.mT, s, u.mT).mT


def _svd(
    a: NDArray, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        refuse_tracked("linalg.svd with hermitian=True")
    found = u, s, vh = nd.linalg.svd(_constant(a), full_matrices and compute_uv)
    _attach_rule("linalg.svd", s, a, _of_diagonal, u, vh)
    _attach_rule("linalg.svd", u, a, _of_left_vectors, u, s, vh)
    _attach_rule("linalg.svd", vh, a, _of_right_vectors, u, s, vh)
    return found if compute_uv else s.copy()


def _of_qr(g: Operand, inner: NDArray, q: NDArray, r: NDArray) -> Any:
    symmetric = nd.tril(inner) + nd.tril(inner, -1).mT
    return nd.linalg.solve(r, (g + q @ symmetric).mT).mT


def _qr(a: NDArray, mode: str = "reduced") -> Any:
    found = nd.linalg.qr(_constant(a), "reduced" if mode == "r" else mode)
    rows, columns = a.shape[-2:]
    if mode not in ("reduced", "r") and (mode != "complete" or rows > columns):
        refuse_tracked(f"linalg.qr with mode={mode!r}")
    if rows < columns:  # the first columns decide Q
        q, r = _qr(a[..., :rows])
        found = found._make([q, _core.concatenate([r, q.mT @ a[..., rows:]], -1)])
    else:
        q, r = found
        _attach_rule("linalg.qr", q, a, lambda g, q, r: _of_qr(g, -g.mT @ q, q, r), q, r)
        _attach_rule("linalg.qr", r, a, lambda g, q, r: _of_qr(0, r @ g.mT, q, r), q, r)
    return found.R if mode == "r" else found


def _of_pinv(g: NDArray, a: NDArray, y: NDArray) -> NDArray:
    """While the rank stays as it is."""
    left, right = g.mT @ (y @ y.mT), y.mT @ (y @ g.mT)
    return left - a @ (y @ left) + right - right @ (y @ a) - y.mT @ (g @ y.mT)


def _pinv(a: NDArray, rcond: Any = None, hermitian: bool = False, **options: Any) -> Any:
    if hermitian:
        refuse_tracked("linalg.pinv with hermitian=True")
    cuts = {name: _constant(x) for name, x in options.items()}
    y = nd.linalg.pinv(_constant(a), _constant(rcond), **cuts)
    _attach_rule("linalg.pinv", y, a, _of_pinv, a, y)
    return y


def _lstsq(a: Operand, b: Operand, rcond: Any = None) -> Any:
    a, b = as_arrays(a, b)
    x, residuals, rank, _ = nd.linalg.lstsq(_constant(a), _constant(b), rcond)
    a = cast(a, x.dtype)
    s = nd.linalg.svdvals(a)
    # LAPACK's own cut, moved to between the singular values on its two sides.
    sizes = [*_constant(s).tolist(), 0.0]
    cut = (sizes[int(rank) - 1] + sizes[int(rank)]) / 2 / sizes[0] if rank else 1.0
    x = nd.linalg.pinv(a, cut) @ b
    if residuals.size:
        residuals = ((b - a @ x) ** 2).sum(0).reshape(residuals.shape)
    return x, residuals, rank, s


def _cond(x: NDArray, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return nd.linalg.matrix_norm(x, ord=p) * nd.linalg.matrix_norm(_inv(x), ord=p)
    s = _svd(x, compute_uv=False)
    return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]


_RULES: dict[str, Callable[..., Any]] = {
    "cholesky": _cholesky,
    "cond": _cond,
    "det": _det,
    "eigh": _eigh,
    "eigvalsh": lambda a, UPLO="L": _eigh(a, UPLO)[0].copy(),
    "inv": _inv,
    "lstsq": _lstsq,
    "matrix_rank": lambda A, *args, **kwargs: nd.linalg.matrix_rank(
        _constant(A), *map(_constant, args), **{k: _constant(x) for k, x in kwargs.items()}
    ),
    "pinv": _pinv,
    "qr": _qr,
    "slogdet": _slogdet,
    "solve": _solve,
    "svd": _svd,
    "svdvals": lambda x: _svd(x, compute_uv=False),
}


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in _RULES:
        refuse_tracked(f"linalg.{name}")
    return _RULES[name](*args, **kwargs)
