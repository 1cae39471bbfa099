"""Each rule against float64 finite differences: all of them on cpu, and each kind on OpenCL."""

import numpy as np
import pytest
from finite_differences import assert_close, by_collector, by_differences, check, weighted_sum

import ndres as nd

RNG = np.random.default_rng(0)
X, V = RNG.uniform(0.2, 0.8, (3, 4)), RNG.uniform(0.2, 0.8, 4)

NAMES = sorted({f.__name__ for f in vars(nd).values() if isinstance(f, nd.ufunc)})
ON_FLOATS = [
    name
    for name in NAMES
    if not name.startswith("bitwise")
    and getattr(nd, name)(*[nd.ones(1, device="cpu")] * getattr(nd, name).nin).dtype == float
]


def stored(target, key, value):
    target = target.copy()
    target[key] = value
    return target


def updated(target, method, *args):
    target = target.copy()
    getattr(target, method)(*args)
    return target


def added_at(target, key, value, function=nd.add):
    target = target.copy()
    function.at(target, key, value)
    return target


def positive_definite(x):
    return x @ x.mT + nd.eye(x.shape[-2], dtype=x.dtype)


def function_of(text):
    return eval(f"lambda x, v: ({text})", vars(nd) | globals())


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


# x has shape (3, 4), and v has shape (4,).
ON_CPU = cases("""
x + v; v - x; x * x; x / v[::-1]; v / x.sum(); 2 / x; 2 ** x; x ** 3; x ** 0; x ** 2.5; -x * 3
x[:, :1] * v; x[None, :, None] / v[:, None]; where(x > v, x, v * 2); where(x > 0.5, 1.0, v)
clip(x, 0.3, 0.6); clip(x, v - 0.1, v + 0.1); clip(0.5 + 0 * x, v, None); gammaln(x - 3); abs(x - v)
x.sum(); x.sum(0); x.sum(1, keepdims=True); x.sum(()); x.mean((0, 1)); x.var(1, ddof=1); x.std(0)
x.max(); x.min(0); x.T.max(1, keepdims=True); x.prod(1); (x - x[1, 1]).prod(0); x[:1].sum(0)
x.reshape(3, 2, 2).sum((0, 2)); x.reshape(3, 1, 4).max(1); broadcast_to(v, (3, 4)).prod(0)
broadcast_to(v, (2, 3, 4)).sum(1); x.sum().sum(); x[0, 0].max(0); x[:0].sum() + v; x[:, :0] @ x[:0]
x.T; x[::-1, 1::2]; x.T.reshape(-1); x.ravel()[1:] * x.ravel()[:-1]; x[1, 2] * x[1, 2]
x.diagonal(1); broadcast_to(v[::2], (3, 2)); sliding_window_view(x, (2, 2)) ** 2
sliding_window_view(v, 2).sum(0); x[[0, 0, 2]]; x[:, [3, 3, -1, 0]]; x[[0, 0, 1], [1, 1, 2]]
x[[[0], [0]], [1, 1, 2]]; x[x > 0.5]; x[::-1, ::-2][[1, 1]]; x.reshape(3, 2, 2)[[0, 0], :, [1, 1]]
x.T[[3, 3]]; x[[1]]; x[[]] @ v; sliding_window_view(x.ravel(), 3)[[1, 2, 2]]
broadcast_to(v, (3, 4))[[0, 2]]; x[:1][[0, 0]]; broadcast_to(v, (3, 4))[:, [1, 1]]; x[array(1)]
x[[True, False, True]]; stored(x, 1, v); stored(x, (slice(None), 2), 5.0); stored(x, ..., v)
stored(x, (0, 0), v[0]); stored(x, [0, 0, 2], x * v); stored(x, [1, 1], v)
stored(x, ([0, 0], [1, 1]), v[:2]); stored(x, [2], 0); stored(x, x > 0.5, 0)
stored(x, x > 0.5, v[0]); stored(x, x > 0.5, x[x > 0.5] ** 2); stored(zeros((3, 4)), [2, 2], x[:2])
stored(x[:, ::-1], (slice(None), [1, 1]), x[:, :2]); updated(x, "__imul__", v)
updated(x, "__itruediv__", x); updated(x, "__ipow__", v); updated(x, "sort")
exp(y := x.copy(), out=y); multiply(y := x.copy(), y, out=y)
add((y := v.copy())[1:], y[:-1], out=y[1:]), y; (y := x.copy()).clip(0.3, 0.6, y)
x.sum(0, out=zeros(4)); x.astype("float32").astype(float) * 0 + x; added_at(x, [0, 0, 2], v)
added_at(v, [1, 1, 1], x[:, 0], subtract); added_at(zeros(4), [3, 3], v[0])
concatenate([x, v[None], x]); stack([v, v * v], 1); concatenate([v] * 12); pad(x, 2, "reflect")
x @ v; v @ x.T; v @ v; x @ x.T; x.T @ x; x[::-1, ::2] @ x.T[::2]
x.reshape(3, 2, 2) @ v.reshape(2, 2); v.reshape(2, 2) @ x.reshape(3, 2, 2)
x.reshape(3, 1, 2, 2) @ stack([v, -v]).reshape(2, 2, 2); x.reshape(3, 2, 2).mT @ v.reshape(2, 2).T
broadcast_to(v, (3, 4)) @ x.T; x.reshape(2, 3, 2) @ v[:2]; einsum("ij,j,kj->ik", x, v, x)
einsum("ii->i", x[:, :3]); einsum("ii", x[:, 1:]); outer(v, v); cumsum(x, 1); cumsum(x)
cumprod(x, 0); cumprod(x - x[1, 1], 1); cumprod(x.ravel() * (arange(12) % 5))
cumprod(stored(x, (1, slice(1, 3)), x[1, 1:3] - X[1, 1:3]), 1); prod(x[1, 1:3] - X[1, 1:3])
maximum.accumulate(x, 1); minimum.accumulate(x); fmax.accumulate(v); fmin.reduce(x); sort(x)
sort(x, 0, descending=True); topk(x, 2).values; median(x, 1); bincount([1, 1, 3, 0], v); softmax(x)
log_softmax(x, 0); logsumexp(x, 1); normalize(x); linalg.norm(x, 1); linalg.norm(v, 3)
linalg.inv(x[:, :3] + eye(3)); linalg.inv(x.reshape(3, 2, 2) + eye(2))
linalg.det(x.reshape(3, 2, 2)); linalg.solve(x[:, :3] + eye(3), v[:3])
linalg.solve(x[:, 1:] + eye(3), x); linalg.slogdet(x[:, 1:])
linalg.solve(x.reshape(3, 2, 2) + eye(2), v[:2])
linalg.solve(v.reshape(2, 2) + eye(2), x.reshape(3, 2, 2)); linalg.solve(np.eye(4) * 2, v)
linalg.cholesky(x[:, :3] + 2 * eye(3)); linalg.matrix_power(x[:, 1:], -2)
linalg.cholesky(x[:, :3] + 2 * eye(3), upper=True)
linalg.cholesky(positive_definite(x.reshape(3, 2, 2))); sinc(x - X); sinc(x * 3); sinc(x / 50)
linalg.eigh(x[:, :3]); linalg.eigh(x.reshape(3, 2, 2), "U"); linalg.eigvalsh(x[:, 1:], UPLO="U")
linalg.svd(x, False); linalg.svd(x.T, False); linalg.svd(x.reshape(3, 2, 2)); linalg.svd(x).Vh[:3]
linalg.svd(x, compute_uv=False); linalg.norm(x, 2); linalg.norm(x.T, "nuc"); linalg.qr(x)
linalg.qr(x.T); linalg.qr(x.reshape(2, 3, 2), "r"); linalg.qr(x, "complete"); linalg.pinv(x)
linalg.pinv(x.reshape(2, 3, 2)); linalg.pinv(outer(v, x[:, 0]), rtol=1e-9); linalg.lstsq(x.T, v)
linalg.lstsq(x, x[:, :2] ** 2); linalg.lstsq(X.T, v); linalg.lstsq(outer(v, v), v**2, 1e-9)[0]
linalg.cond(x); linalg.cond(x, -2); linalg.cond(x[:, 1:], 1); linalg.matrix_rank(x) * v
linalg.det(x[:, 1:] - X[:, 1:] * [0, 0, 1])
(u := linalg.eigh(outer([0, 0, 1], v[1:] - V[1:] + [0, 0, 1]))[1][:, 2]) * u[2]
clip(x, 0.5, None); clip(x, None, 0.5); clip(x, 0.6, 0.3); clip(x, None, None) * v
erfinv(x - X); xlogy(x - X, v); xlogy(2, v); special.expit(x * 9); full((2, 2), v[0]); array(x)
x.to_device("cpu"); nd.dropout(x, 0.4, rng=1); nd.random.default_rng(1).normal(v, x)
""")

# Each kernel takes long to build, so these are few and hold several operations each.
ON_OPENCL = cases("""
exp(x) * sin(v) / (x + 1) + where(x > v, tanh(x), gammaln(v)) ** v
log_softmax(x.T @ x).max(0) + x.prod(0)
x[[0, 0, 2]] * sliding_window_view(concatenate([v, v[:2]]), 4)
stored(x, [0, 0, 2], x * v)
cumsum(sort(x))
linalg.solve(linalg.cholesky(x @ x.T), x)
(x.to_device("cpu") * 2).to_device(x.device) * v
""")


@pytest.mark.parametrize("name", ON_FLOATS)
def test_every_element_wise_operation_has_a_right_derivative(cpu, name):
    function = getattr(nd, name)
    x = X + (name == "acosh")
    if function.nin == 1:
        check(function, x)
        if np.isfinite(np.asarray(function(-x))).all():
            check(function, -x)
        return
    check(function, x, V)
    check(function, V, x)
    check(lambda a: function(a, 0.37), x)
    check(lambda b: function(0.37, b), x)
    if name != "pow":
        check(function, x - 0.5, V - 0.5)


@pytest.mark.parametrize("text", ON_CPU)
def test_rule_matches_finite_differences(cpu, text):
    check(function_of(text), X, V)


@pytest.mark.parametrize("text", ON_OPENCL)
def test_rule_matches_finite_differences_on_opencl(text):
    with nd.NDManager("opencl"):
        check(function_of(text), X, V)


@pytest.mark.parametrize("text", [text for text in ON_CPU if "gammaln" not in text])
def test_rule_has_a_right_gradient_itself(cpu, text):
    """A second derivative along one direction, against differences of the gradient."""
    function = function_of(text)
    first = nd.grad(lambda x, v: weighted_sum(function(x, v)) + 0 * v.sum(), (0, 1))
    directions = np.cos(X * 40), np.cos(V * 40)

    def slope(step):
        moved = [nd.array(a + step * d) for a, d in zip((X, V), directions, strict=True)]
        return [np.asarray(g) for g in first(*moved)]

    def along_directions(x, v):
        parts = zip(first(x, v), directions, (x, v), strict=True)
        return sum((g * d + 0 * a).sum() for g, d, a in parts)

    expected = [(a - b) / 2e-6 for a, b in zip(slope(1e-6), slope(-1e-6), strict=True)]
    assert_close(nd.grad(along_directions, (0, 1))(nd.array(X), nd.array(V)), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", nd.bfloat16])
def test_a_gradient_has_the_dtype_of_its_array(cpu, dtype):
    function = function_of("nd.tanh(x[[0, 0, 1]] @ v) + nd.cumsum(x, 1).max(1) + x.std(1)")
    hosts = X.astype(dtype), V.astype(dtype)
    expected = by_differences(function, [host.astype(float) for host in hosts])
    for found, wanted in zip(by_collector(function, hosts), expected, strict=True):
        assert found.dtype == dtype
        tolerance = 8 * float(nd.finfo(dtype).eps)
        np.testing.assert_allclose(np.asarray(found, float), wanted, tolerance, tolerance)


def test_large_arrays_have_the_gradients_that_numpy_gives_by_hand(device):
    rng = np.random.default_rng(1)
    table, rows = rng.normal(size=(300, 40)), rng.integers(300, size=5000)
    seed, expected = rng.normal(size=(5000, 40)), np.zeros((300, 40))
    np.add.at(expected, rows, seed * np.cos(table[rows]))
    x = nd.array(table)
    x.requires_grad = True
    with nd.GradientCollector() as collector:
        collector.backward(nd.sin(x[rows]), seed)
    np.testing.assert_allclose(np.asarray(x.grad), expected, 1e-10, 1e-12)


# The expected values are those of PyTorch 2.
@pytest.mark.parametrize(
    "text, at, expected",
    [
        ("abs(x)", [0, -0.0, -2], [0, 0, -1]),
        ("maximum(x, 0)", [0, -1, 1, np.nan], [0.5, 0, 1, 1]),
        ("minimum(x, 0)", [0, -1, 1], [0.5, 1, 0]),
        ("fmax(x, 0)", [0, np.nan], [1, 0]),
        ("clip(x, 0, 1)", [0, 1, 2, 0.5], [1, 1, 0, 1]),
        ("x.max()", [3, 1, 3], [0.5, 0, 0.5]),
        ("maximum.accumulate(x)", [3, 1, 3], [2, 0, 1]),
        ("sort(x)[0]", [1, 1, 2], [1, 0, 0]),
        ("x.prod()", [2, 0, 3], [0, 6, 0]),
        ("x.prod()", [0, 0, 3], [0, 0, 0]),
        ("linalg.norm(x)", [0, 0], [0, 0]),
        ("linalg.norm(x, 3)", [0, 0], [0, 0]),
        ("x.std()", [2, 2], [0, 0]),
        ("normalize(x[None])", [0, 0], [1e12, 1e12]),
        ("x ** 0", [0], [0]),
        ("x ** 1", [0], [1]),
        ("0 ** x", [0, 2], [0, 0]),
        ("sqrt(x)", [0], [np.inf]),
        ("atan2(x, 0)", [0], [0]),
        ("special.expit(x)", [-1000, 1000], [0, 0]),
        ("logaddexp(x, 0)", [-np.inf, np.inf], [0, 1]),
        ("softmax(x)[0]", [0, 0, -np.inf], [0.25, -0.25, 0]),
        ("floor(x) + sign(x) + round(x, 1)", [1.25], [0]),
    ],
)
def test_kinks_and_ties_follow_pytorch(cpu, text, at, expected):
    found = nd.grad(function_of(text))(nd.array(at, float), None)
    np.testing.assert_allclose(np.asarray(found), expected, 1e-12)
