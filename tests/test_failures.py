"""An error is raised on the line that causes it, says why, and loses nothing else."""

import signal

import numpy as np
import pytest
from oracle import Counter, run_python, sample

import ndres as nd

SIZE = 100_000

MISTAKES = {
    "x + x[1:]": (ValueError, r"\(100000,\) \(99999,\)"),
    "x[:5] = x[:4]": (ValueError, r"\(4,\) into shape \(5,\)"),
    "x @ x[1:]": (ValueError, "inner dimension"),
    "x.reshape(7, -1)": (ValueError, "size 100000"),
    "x.sum(1)": (np.exceptions.AxisError, "axis 1"),
    "x[100_000]": (IndexError, "100000 is out of bounds"),
    "x[[0, 100_000]] = 0": (IndexError, "100000 is out of bounds"),
    "x[x[1:] > 0] = 0": (IndexError, "99999"),
    "x[0, 0]": (IndexError, "too many indices"),
    "x << 1": (TypeError, "float32"),
    "x += 1j": (TypeError, "complex64 to float32"),
    "x.to_device('cuda')": (ValueError, "cuda"),
    "x.to_device('opencl:99')": (nd.DeviceError, "opencl:99"),
    "nd.empty((2**32, 2**32, 3))": (ValueError, "too big"),
    "nd.empty(2**50)": (MemoryError, "bytes"),
    "nd.sync(nd.ones(2**50))": (MemoryError, "bytes"),
}


def test_mistakes_raise_at_once_and_leave_pending_work_right(device):
    host = sample(SIZE)
    source = nd.array(host)
    for line, (kind, message) in MISTAKES.items():
        x = source + 1
        with pytest.raises(kind, match=message):
            exec(line, {"nd": nd, "x": x})
        np.testing.assert_array_equal(x.to_numpy(), host + 1)


USES = """
    x + 1; 1 - x; -x; x == y; y += x; x += 1; x @ y; y @ x; x.sum(); x.var(); nd.exp(x); x[0]
    x[1:]; x[0] = 1; y[:] = x; y[x]; x[y > 0]; x[y > 0] = 1; x.T; x.reshape(-1); x.flatten()
    x.real; x.imag; x.astype(int); x.copy(); x.item(0); x.tolist(); bool(x); int(x); list(x)
    1 in x; x.fill(0); x.clip(0, 1); y.clip(x); x.round(1); nd.where(y, x, 0); nd.add(y, y, out=x)
    y[None].sum(0, out=x); nd.array(x); nd.array([x]); nd.zeros_like(x); nd.full(3, x); nd.sync(x)
    x.to_device('cpu'); x.to_numpy(); np.asarray(x); np.array(x); np.sort(x); np.add(x, 1)
    np.cbrt(y, out=x); nd.flip(x)
"""


def test_every_use_of_a_closed_array_raises(device):
    x, y = nd.array([0, 1, 2]), nd.array([0, 1, 2])
    x.close()
    for line in USES.strip().replace("\n", ";").split(";"):
        with pytest.raises(nd.ClosedError):
            exec(line.strip(), {"nd": nd, "np": np, "x": x, "y": y})
            pytest.fail(line)
    assert "closed" in repr(x)
    assert y.tolist() == [0, 1, 2]


class Closer:
    """An argument that closes an array while it is being read."""

    def __init__(self, array):
        self.array = array

    def __index__(self):
        self.array.close()
        return 0

    def __bool__(self):
        return bool(self.__index__())

    def __array__(self, dtype=None, copy=None):
        return np.array(self.__index__())


TRAPS = """
    x[c]; x[c:]; x[c] = 1; x + c; x += c; x.sum(c); x.var(keepdims=c); x.argmax(c)
    x.clip(c); x.clip(0, c); x.round(c); x.item(c); x.swapaxes(c, c); nd.flip(x, c)
    nd.expand_dims(x, c); x.astype(int, copy=c); nd.where(x, c, 1); nd.add(c, c, out=x)
    x.reshape(-1, copy=c); x.transpose([c])
"""


@pytest.mark.parametrize("size", [3, SIZE])
def test_an_array_that_closes_during_a_call_raises(device, size):
    for line in TRAPS.strip().replace("\n", ";").split(";"):
        x = nd.array(sample(size))
        with pytest.raises(ValueError, match="closed"):
            exec(line.strip(), {"nd": nd, "x": x, "c": Closer(x)})
            pytest.fail(line)


def test_memory_error_names_the_operation_and_leaves_it_pending(device, allow_only):
    host = sample(SIZE)
    x, small = nd.array(host), nd.array(host[:10])
    allow_only(x.nbytes // 2)
    y = x * 2
    for _ in range(2):
        with pytest.raises(MemoryError, match="multiply"):
            nd.sync(y)
    assert (small + 1).tolist() == (host[:10] + 1).tolist()
    assert float(x.max()) == 5
    allow_only(2 * x.nbytes)
    np.testing.assert_array_equal(y.to_numpy(), host * 2)


def test_each_operation_runs_once_whatever_runs_out_of_memory(device, allow_only):
    host = sample(SIZE)
    x = nd.array(host)
    allow_only(x.nbytes // 2)
    x += 1
    before = x[::-1] * 2
    x += 1
    for _ in range(3):
        with pytest.raises(MemoryError):
            nd.sync()
    allow_only(2 * x.nbytes)
    np.testing.assert_array_equal(x.to_numpy(), host + 2)
    np.testing.assert_array_equal(before.to_numpy(), (host[::-1] + 1) * 2)


def test_dropping_what_did_not_fit_frees_the_rest(device, allow_only):
    x = nd.array(sample(SIZE))
    allow_only(0)
    y = x * 2
    x += 1
    with pytest.raises(MemoryError):
        nd.sync(x)
    del y
    np.testing.assert_array_equal(x.to_numpy(), sample(SIZE) + 1)


def test_closing_completes_when_kept_work_finds_no_memory(device, allow_only):
    with nd.NDManager() as inner:
        x = nd.array(sample(SIZE))
        kept = inner.keep(x * 2)
        allow_only(0)
    assert inner.closed
    allow_only(2 * kept.nbytes)
    np.testing.assert_array_equal(kept.to_numpy(), sample(SIZE) * 2)


def test_a_kernel_that_fails_spoils_only_what_depends_on_it():
    source = """
        import pytest
        pocl = next(device for device in nd.devices() if "Portable" in device.description)
        x = nd.array(np.ones(10_000, "float32"), device=pocl)
        failed = nd.atanh(x)
        dependant, unrelated = failed[::-1] * 2, x[:50] + 1
        nd.sync()
        for spoilt in (failed, dependant, failed + 1, failed[[0]], failed @ x):
            with pytest.raises(nd.DeviceError, match="atanh"):
                spoilt.to_numpy()
        assert "DeviceError" in repr(failed)
        assert unrelated.tolist() == [2] * 50 and (x[:50] + 2).tolist() == [3] * 50
    """
    run_python(source, POCL_EXTRA_BUILD_FLAGS="-D_cl_atanh=missing")  # which then cannot link


def test_the_pool_levels_off_under_rising_sizes(device):
    nd.trim(device)
    counter = Counter(device)
    for k in range(1, 400):
        x = nd.array(np.ones(1000 * k, "float32"))
        assert float(x.max()) == 1
    assert counter["live_bytes"] + counter["cached_bytes"] < 32 * x.nbytes


@pytest.mark.parametrize("name", ["cpu", "opencl"])
@pytest.mark.parametrize("size", [10, 1_000_000])
def test_ctrl_c_stops_a_loop_and_leaves_every_step_done_once(name, size):
    source = f"""
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x = nd.zeros({size}, "int64", device={name!r})
        for delay in (0.001, 0.02, 0.2):
            start, steps = x[0].item(), 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    x += 1
                    steps += 1
            except KeyboardInterrupt:
                assert set(np.unique(x.to_numpy()) - start) in ({{steps}}, {{steps + 1}})
    """
    run_python(source)


def test_a_signal_handler_may_use_the_arrays_being_computed():
    source = """
        import signal
        x, seen = nd.zeros(1_000_000, "int64", device="cpu"), []
        def look(*_):
            seen.append((x.min().item(), x.max().item()))
            signal.setitimer(signal.ITIMER_REAL, 0.002)
        signal.signal(signal.SIGALRM, look)
        look()
        for _ in range(300):
            x[:] = x[::-1] + 1
        nd.sync()
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        assert np.all(x.to_numpy() == 300) and all(low == high for low, high in seen)
    """
    run_python(source)


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_exit_with_queued_work_is_quiet(name):
    source = f"""
        import threading
        def work(forever):
            x = nd.zeros(1_000_000, "int64", device={name!r})
            for _ in range(10**9 if forever else 3000):
                x += 1
            return x
        threading.Thread(target=work, args=[True], daemon=True).start()
        pending = work(False)
    """
    run_python(source)


def test_a_tape_full_of_work_without_memory_holds_up_nothing_else():
    with nd.NDManager("cpu"):
        nd.set_memory_limit(nd.stats()["live_bytes"] + 10**7)
        try:
            big = nd.ones(10**8)
            with pytest.raises(MemoryError):
                for _ in range(2000):
                    big += 1
            assert float((nd.ones(10**4) + 1).sum()) == 20_000
        finally:
            nd.set_memory_limit(None)


@pytest.fixture
def timeout_soon():
    """Gives a function that makes a signal handler raise TimeoutError a millisecond later."""

    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, time_out)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.001)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def count_slowly(x, steps):
    for _ in range(steps):
        x += 1 - nd.sin(x).mean() * 0


def test_a_signal_does_not_cut_short_the_work_on_a_borrowed_array(timeout_soon):
    host = np.zeros(10**6)
    with pytest.raises(TimeoutError), nd.NDManager("cpu") as m, m.borrow(host) as x:
        count_slowly(x, 100)
        timeout_soon()
    assert (host == 100).all()


def test_numpy_does_not_swallow_what_a_signal_handler_raises(timeout_soon):
    with nd.NDManager("cpu"):
        x = nd.zeros(10**6)
        count_slowly(x, 100)
        with pytest.raises(TimeoutError):
            timeout_soon()
            np.asarray(x)
        assert (np.asarray(x) == 100).all()
