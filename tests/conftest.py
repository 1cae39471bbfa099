import contextlib

import pytest

import ndres as nd


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    """Runs the test inside a manager on each device. A missing OpenCL is an error, not a skip."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(nd.NDManager(request.param)).device


@pytest.fixture
def cpu():
    """For rules that are applied before a device is involved, and so are tried exhaustively."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(nd.NDManager("cpu")).device


@pytest.fixture
def allow_only(device):
    """Lets the device allocate only so many bytes more."""
    yield lambda nbytes: nd.set_memory_limit(nd.stats(device)["live_bytes"] + nbytes, device)
    nd.set_memory_limit(None, device)


@pytest.fixture
def unified(device):
    if not device.unified:
        pytest.skip("the device has memory of its own")
