"""Every public function under a collector: it agrees with finite differences, or it says why not."""

import numpy as np
import pytest
from finite_differences import assert_close, by_collector, by_differences, float_results

import ndres as nd
from ndres._cli.calls import CALLS, OPERANDS

SIZE = 16

# They have no rule, or go through complex values.
REFUSED = {
    "angle", "complex", "histogram", "stft",
    *[f"linalg.{name}" for name in "cond eig eigh eigvals eigvalsh lstsq".split()],
    *[f"linalg.{name}" for name in "matrix_rank pinv qr svd svdvals".split()],
}  # fmt: skip


def operands_of(call):
    rng = np.random.default_rng(1)
    found = {name: OPERANDS[name](rng, SIZE) for name in call.operands}
    if "repeats" in found:  # a step to either side would split equal values
        found["repeats"] = found["repeats"] + rng.random(SIZE) / 2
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


@pytest.mark.parametrize("call", WITH_FLOATS, ids=lambda call: call.ours)
def test_function_matches_finite_differences_or_raises(cpu, call):
    operands = operands_of(call)
    function, hosts = as_function(call, operands), [operands[k] for k in marked_names(operands)]

    def finite(*arrays):
        return [nd.where(nd.isnan(x), 0, x) for x in float_results(function(*arrays))]

    if call.name in REFUSED or (call.name.startswith("fft.") and "shift" not in call.name):
        with pytest.raises(RuntimeError, match="no gradient"):
            by_collector(finite, hosts)
    else:
        assert_close(by_collector(finite, hosts), by_differences(finite, hosts))
