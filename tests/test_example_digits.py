import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parent.parent / "examples" / "train_digits.py"


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_network_learns_the_digits_in_flat_memory(device):
    accuracy, live_bytes = runpy.run_path(str(EXAMPLE))["train"](device)
    assert accuracy >= 0.96
    assert len(live_bytes) > 100 and len(set(live_bytes[2:])) == 1
