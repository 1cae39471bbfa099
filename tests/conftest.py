import contextlib

import pytest

import ndres as nd


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    """Runs the test inside a manager on each device. A missing OpenCL is an error, not a skip."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(nd.NDManager(request.param)).device
