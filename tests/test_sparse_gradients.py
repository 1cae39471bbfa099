"""Gradients through sparse arrays agree with finite differences of NumPy's dense functions."""

import numpy as np
import pytest

import ndres as nd

SHAPE = 4, 5
ROW, COL = np.int32([0, 0, 0, 2, 3, 3]), np.int32([4, 1, 4, 0, 3, 1])  # (0, 4) is there twice
FORMATS = ["csr", "csc", "coo", "row_sparse"]
OTHER = np.arange(20.0).reshape(SHAPE) % 3

# A function of a matrix and a dense operand, and that operand's shape.
FUNCTIONS = {
    "times a vector": (lambda a, x: a @ x, (5,)),
    "times a matrix": (lambda a, x: a @ x, (5, 3)),
    "times a stack": (lambda a, x: np.matmul(a, x), (2, 5, 3)),
    "times a strided view": (lambda a, x: a @ x.T[::-1, ::2], (4, 5)),
    "after a vector": (lambda a, x: x @ a, (4,)),
    "after a matrix": (lambda a, x: np.dot(x, a), (3, 4)),
    "twice": (lambda a, x: a.T @ np.tanh(a @ x), (5, 2)),
    "scaled": (lambda a, x: (a * x / 2).sum(axis=0), (4, 1)),
    "added to itself": (lambda a, x: (a + a * x).sum(axis=1), ()),
    "added to another": (lambda a, x: (a - like(a, OTHER)) @ x, (5,)),
    "added to a dense one": (lambda a, x: a + x, (5,)),
    "its diagonal": (lambda a, x: a.diagonal() * x + a.sum(), (4,)),
}


def like(a, dense):
    return nd.array(dense).to_sparse(a.format) if nd.sparse.issparse(a) else dense


def dense_of(values):
    dense = np.zeros(SHAPE)
    np.add.at(dense, (ROW, COL), values)
    return dense


def differences(function, x, step=1e-6):
    steps = np.eye(x.size).reshape(x.size, *x.shape) * step
    return np.reshape([(function(x + h) - function(x - h)) / (2 * step) for h in steps], x.shape)


def marked(host, dtype=None):
    x = nd.array(host, dtype)
    x.requires_grad = True
    return x


def check(make, function, shape, dtype="float64", tolerance=1e-7):
    rng = np.random.default_rng(0)
    values, operand = rng.standard_normal(len(ROW)), rng.standard_normal(shape)
    weights = rng.standard_normal(function(dense_of(values), operand).shape)
    v, x = marked(values, dtype), marked(operand, dtype)
    with nd.GradientCollector() as g:
        with nd.NDManager() as inner:  # what the rules need outlives it
            y = inner.keep(function(make(v), x) * weights.astype(dtype))
        g.backward(y)
    expected = (
        differences(lambda h: (function(dense_of(h), operand) * weights).sum(), values),
        differences(lambda h: (function(dense_of(values), h) * weights).sum(), operand),
    )
    for got, right in zip((v.grad, x.grad), expected, strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got.to_numpy(), right, tolerance, tolerance)


def unsorted_csr(values):
    return nd.sparse.csr_array((values, COL, np.int32([0, 3, 3, 4, 6])), SHAPE)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_reach_the_values_and_the_dense_operand(cpu, format, name):
    check(lambda v: nd.sparse.coo_array((v, (ROW, COL)), SHAPE).to_sparse(format), *FUNCTIONS[name])


def test_a_product_is_differentiable_on_every_device(device):
    check(unsorted_csr, *FUNCTIONS["times a matrix"], "float32", 1e-5)


def test_half_types_have_gradients_of_their_own_dtype(cpu):
    check(unsorted_csr, *FUNCTIONS["times a vector"], "float16", 1e-2)


def test_the_data_of_an_existing_array_can_be_marked(cpu):
    a = nd.sparse.csr_array([[0, 2.0], [3.0, 0]])
    a.data.requires_grad = True
    for x in ([10.0, 20.0], np.array([10.0, 20.0])):
        with nd.GradientCollector() as g:
            g.backward(a @ x)
        assert a.data.grad.tolist() == [20, 10]


def test_gradients_pass_through_to_sparse(cpu):
    dense = marked([[0, 2.0], [3.0, 0]])
    with nd.GradientCollector() as g:
        g.backward(dense.to_sparse() @ nd.array([10.0, 20.0]))
    assert dense.grad.tolist() == [[0, 20], [10, 0]]


@pytest.mark.parametrize("part", ["data", "indices"])
def test_a_part_that_is_overwritten_before_the_backward_pass_raises(cpu, part):
    a, x = unsorted_csr(nd.ones(6)).copy(), marked(np.ones(5))
    with nd.GradientCollector() as g:
        y = a @ x
        getattr(a, part)[0] = 2
        with pytest.raises(RuntimeError, match="sparse product"):
            g.backward(y)
