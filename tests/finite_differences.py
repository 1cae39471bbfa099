"""The oracle for gradients: central differences in float64, of a function's values on `cpu`."""

import numpy as np

import ndres as nd

STEP = 1e-6


def float_results(value):
    """The arrays of real floats in a result, which may be nested."""
    if isinstance(value, tuple | list):
        return [array for item in value for array in float_results(item)]
    return [value] if isinstance(value, nd.NDArray) and value.dtype.kind in "fV" else []


def weighted_sum(value):
    """One number in which each element counts differently, so that none can be misplaced."""
    total = 0
    for k, array in enumerate(float_results(value)):
        weights = np.cos(np.arange(array.size) * 1.7 + k).reshape(array.shape) + 0.3
        total = total + (array * nd.array(weights, array.dtype, device=array.device)).sum()
    return total


def by_differences(function, hosts):
    def value(changed, index, step):
        with nd.NDManager("cpu"):
            arrays = [nd.array(host) for host in hosts]
            arrays[changed][index] += step
            return float(weighted_sum(function(*arrays)))

    gradients = [np.zeros(host.shape) for host in hosts]
    for k, gradient in enumerate(gradients):
        for index in np.ndindex(gradient.shape):
            gradient[index] = (value(k, index, STEP) - value(k, index, -STEP)) / (2 * STEP)
    return gradients


def by_collector(function, hosts):
    """Pending gradients on the current device."""
    arrays = [nd.array(host) for host in hosts]
    for array in arrays:
        array.requires_grad = True
    with nd.GradientCollector() as collector:
        collector.backward(weighted_sum(function(*arrays)))
    return [array.grad for array in arrays]


def assert_close(found, expected, label=""):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape, label
        scale = 1 + np.abs(theirs).max(initial=0)
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-5, 1e-6 * scale, err_msg=label)


def check(function, *hosts, label=""):
    assert_close(by_collector(function, hosts), by_differences(function, hosts), label)
