"""Every public function under a collector: it agrees with finite differences, or says why not."""

import numpy as np
import pytest
from finite_differences import (
    assert_close,
    by_collector,
    by_differences,
    float_results,
    weighted_sum,
)

import ndres as nd
from ndres._cli.calls import CALLS, OPERANDS

SMALL, LARGE = 16, 10_000

# They have no rule, or go through complex values.
REFUSED = {"angle", "complex", "histogram", "stft", "linalg.eig", "linalg.eigvals"}


def operands_of(call, size=SMALL):
    rng = np.random.default_rng(1)
    found = {name: OPERANDS[name](rng, size) for name in call.operands}
    if "repeats" in found:  # a step to either side would split equal values
        found["repeats"] = found["repeats"] + rng.random(size) / 2
    return found


def marked_names(operands):
    return [name for name, x in operands.items() if isinstance(x, np.ndarray) and x.dtype == float]


def as_function(call, operands):
    """Of the float operands. What a call writes to counts among its results."""
    names = marked_names(operands)

    def function(*arrays):
        scope = {k: nd.array(x) if isinstance(x, np.ndarray) else x for k, x in operands.items()}
        copies = [array.copy() for array in arrays]
        return eval(call.ours, vars(nd) | scope | dict(zip(names, copies, strict=True))), copies

    return function


WITH_FLOATS = [call for call in CALLS if marked_names(operands_of(call)) and "mz" not in call.ours]


def is_refused(call):
    return call.name in REFUSED or (call.name.startswith("fft.") and "shift" not in call.name)


def prepare(call, size):
    operands = operands_of(call, size)
    function = as_function(call, operands)

    def finite(*arrays):
        return [nd.where(nd.isnan(x), 0, x) for x in float_results(function(*arrays))]

    return finite, [operands[name] for name in marked_names(operands)]


@pytest.mark.parametrize("call", WITH_FLOATS, ids=lambda call: call.ours)
def test_function_matches_finite_differences_or_raises(cpu, call):
    function, hosts = prepare(call, SMALL)
    if is_refused(call):
        with pytest.raises(RuntimeError, match="no gradient"):
            by_collector(function, hosts)
    else:
        assert_close(by_collector(function, hosts), by_differences(function, hosts))


@pytest.mark.parametrize("call", WITH_FLOATS, ids=lambda call: call.ours)
def test_so_does_its_path_for_large_arrays(cpu, call):
    """Along one direction, by a step too short to reorder any elements."""
    function, hosts = prepare(call, LARGE)
    if is_refused(call):
        with pytest.raises(RuntimeError, match="no gradient"):
            by_collector(function, hosts)
        return
    steps = [np.cos(np.nan_to_num(host) * 20) * 1e-7 for host in hosts]

    def results(sign):
        moved = [nd.array(host + sign * step) for host, step in zip(hosts, steps, strict=True)]
        return function(*moved)

    expected = weighted_sum([(a - b) / 2 for a, b in zip(results(1), results(-1), strict=True)])
    changes = [g * step for g, step in zip(by_collector(function, hosts), steps, strict=True)]
    scale = sum(float(abs(change).sum()) for change in changes)
    assert abs(sum(float(change.sum()) for change in changes) - float(expected)) <= 1e-6 * scale
