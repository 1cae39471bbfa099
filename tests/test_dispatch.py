"""NumPy's functions work on NDArrays: natively where ndres has them, or else by the fallback."""

import collections
import gc
import threading
import warnings

import numpy as np
import pytest
from numpy.testing import overrides
from oracle import Counter, assert_like_numpy, outcome_of, sample

import ndres as nd

OPERANDS = {
    "v": np.array([3, 1, 2, 5, 4, 2], "float32"),
    "n": np.array([2, 0, 1, 1]),
    "m": sample((4, 4), "float64") + 9 * np.eye(4),
    "z": sample(4, "complex64"),
}


def test_numpys_functions_give_numpys_results_on_the_same_device(device):
    assert_like_numpy(
        """
        np.concatenate([v, v, np.ones(2)])
        np.concatenate((m, m), axis=1)
        np.stack([n, n], 1)
        np.vstack((v, v))
        np.block([[m, m], [m, m]])
        np.concatenate(m)
        np.sort(v)
        np.argsort(v, kind='stable')
        np.unique(v, return_counts=True)
        np.unique_all(n)
        np.searchsorted(np.sort(v), 2.5)
        np.cumsum(v)
        np.diff(v, prepend=v[0])
        np.median(m, axis=0)
        np.percentile(v, [10, 50])
        np.average(m, 0, weights=n)
        np.nanmax(v)
        np.histogram(v, 3)
        np.bincount(n)
        np.interp(v, np.arange(6), v)
        np.dot(m, m)
        np.outer(v, n)
        np.einsum('ij,j->i', m, n)
        np.tensordot(m, m)
        np.trace(m)
        np.cov(m)
        np.convolve(v, v)
        np.polyval(n, v)
        np.linalg.solve(m, n)
        np.linalg.norm(v)
        np.linalg.slogdet(m)
        np.linalg.qr(m)
        np.linalg.inv(m[:2])
        np.linalg.multi_dot([m, m, m])
        np.fft.fft(z)
        np.pad(v, 2)
        np.tile(n, 2)
        np.repeat(v[:4], n)
        np.roll(m, 1, 0)
        np.take(v, n)
        np.take_along_axis(m, n[:, None], 1)
        np.nonzero(n)
        np.where(n)
        np.argwhere(m)
        np.count_nonzero(n, 0)
        np.isin(v, n)
        np.tril(m)
        np.meshgrid(v, n)
        np.isclose(v, 2)
        np.allclose(v, v), np.array_equal(v, n)
        np.nan_to_num(v)
        np.angle(z)
        np.apply_along_axis(np.sum, 0, m)
        np.append(v[:0], v[0])
        np.delete(v, n)
        np.select([np.isin(v, n)], [v], 7)
        np.linspace(v, 9, 3)
        np.cumsum(v[:0])
        np.array2string(n)
        np.shape(m), np.ndim(m), np.size(m, 1), np.iscomplexobj(z)
        np.result_type(v, n, 1j), np.can_cast(v, 'int8')
        np.shares_memory(m, m.T), np.shares_memory(m[0], m[1]), np.shares_memory(m, v)
        np.sum(v, where=np.isin(v, n), initial=1)
        np.max(v[:0], initial=0)
        np.zeros_like(v, dtype='U1').tolist()
        np.sum(v, dtype=object)
        np.where(np.isin(v, n), 'yes', 'no').tolist()
        np.astype(n, str).tolist()
        np.sum(v, axis=1.5)
        np.concatenate([v, m])
        """,
        exact=False,
        strides=False,
        **OPERANDS,
    )


def test_numpys_ufuncs_and_their_methods_work(device):
    assert_like_numpy(
        """
        np.cbrt(v)
        np.fmod(v, 2)
        np.gcd(n, 4)
        np.modf(v)
        np.frexp(v[0])
        np.vecdot(m, n)
        np.add.outer(v, n)
        np.add.accumulate(m)
        np.add.reduceat(v, n)
        np.subtract.reduce(v)
        np.add.reduce(v, initial=1)
        np.add(v, v, casting='no')
        np.add(n, 1, order='F', subok=False)
        np.add(v, np.array([1], object)).tolist()
        np.add(v, 1, dtype=object).tolist()
        np.equal(v, None)
        np.frompyfunc(abs, 1, 1)(n).tolist()
        import scipy.special; scipy.special.erf(v)
        np.gcd(v, v)
        """,
        exact=False,
        **OPERANDS,
    )


ARGUMENTS = ["m", "v", "n", "z", "v[0]", "v[:0]", "m, m", "v, v", "m, n", "n, n", "m, 1", "v, 2"]
ARGUMENTS += ["m, axis=0", "m, 0, 1", "m, n, 1", "v, v, v", "m, n, m[0]", "m.T[::-1], out=m"]

LEFT_OUT = ["save", "load", "from"]  # take a file
LEFT_OUT += ["empty", "reciprocal", "may_share"]  # may give arbitrary values
LEFT_OUT += ["array_repr", "broadcast_arrays", "matmul"]  # name the type; have quirks
LEFT_OUT += ["argsort", "argpartition", "stack"]  # leave open the order of ties, or of stores
LEFT_OUT += ["lexsort", "nanmedian"]  # take a vector of keys, or an `out` of another shape
LEFT_OUT += ["unique_values", "fftn", "ifftn"]  # need not sort; give a scalar back as an array
LEFT_OUT += ["matrix_rank"]  # NumPy gives a Python int for a vector, and ndres an array
LEFT_OUT += ["roots"]  # looks for arrays among the elements
LEFT_OUT += ["searchsorted"]  # has no defined result for a vector that is not sorted


def test_whatever_numpy_can_hand_over_works(device):
    functions = overrides.get_overridable_numpy_array_functions()
    functions |= overrides.get_overridable_numpy_ufuncs()
    names = [
        f"{module.__name__.replace('numpy', 'np')}.{name}"
        for module in (np, np.linalg, np.fft)
        for name in sorted({function.__name__ for function in functions})
        if getattr(module, name, None) in functions
        and not name.startswith(tuple(LEFT_OUT))
        and "like :" not in getattr(module, name).__doc__  # handed over only if that is given
        and (device == "cpu" or name not in vars(nd))  # each would be compiled
    ]

    def numpy_takes(source):
        copies = {name: host.copy() for name, host in OPERANDS.items()}
        return not isinstance(outcome_of(source, {"np": np, **copies}), Exception)

    sources = [f"r = {name}({given}); r" for name in names for given in ARGUMENTS]
    sources = list(filter(numpy_takes, sources))
    assert len(sources) > 200
    assert_like_numpy(sources, exact=False, strides=False, **OPERANDS)


def test_writes_are_carried_back(device):
    assert_like_numpy(
        """
        np.copyto(v, 7); v
        np.copyto(m[::2], n, where=np.eye(2, 4, dtype=bool)); m
        np.put(v, n, [7, 8]); v
        np.putmask(v, np.isin(v, n), 0); v
        np.place(n, np.isin(n, 1), [8, 9]); n
        np.put_along_axis(m, n[:, None], 0, 1); m
        np.fill_diagonal(m, 0); m
        np.add.at(v, n, 1); v
        np.nan_to_num(v, copy=False) is v; v
        r = np.cbrt(v, out=v); r is v
        r = np.cbrt(v[:3], v[3:]); r
        r = np.cbrt(v[::-1], out=v); r is v
        r = np.cumsum(n, out=m[0]); r
        r = np.cumsum(n, 0, None, n); r is n
        r = np.dot(m, m, out=m); r is m
        r = np.modf(v, out=(None, v)); r[1] is v
        r = np.add(v, 1, out=v, where=np.isin(v, n)); r is v
        r = np.concatenate([n, n[:2]], out=v); r is v
        r = np.cbrt(v[:0], out=v[:0]); r
        r = np.cbrt(v[0], out=v[1, ...]); r
        h = np.zeros(6); r = np.cbrt(v, out=h); r is h
        h = np.zeros(6); r = np.cumsum(v, out=h); r is h, h.tolist()
        h = np.zeros(6); np.copyto(h, v); h.tolist()
        h = np.zeros(6); np.add.at(h, n, v[:4]); h.tolist()
        np.copyto(xp.broadcast_to(v, (2, 6)), 0); v
        np.copyto(v[0], 0); v
        np.put(v, [9], 0); v
        """,
        exact=False,
        **OPERANDS,
    )


def test_results_that_alias_an_operand_are_views_of_it(cpu):
    calls = """
        np.fliplr(m)
        np.rot90(m)
        np.array_split(m, 3, axis=1)
        np.split(m[1:, ::-1], [1, 1])
        np.diagonal(m)
        np.atleast_3d(m)
        np.atleast_1d(m) is m
        np.atleast_1d(m[0, 0])
        np.broadcast_arrays(m[0], m)[1]
        np.rollaxis(m, 1)
        np.unstack(m)
        np.einsum('ii->i', m)
        np.lib.stride_tricks.sliding_window_view(m[1], 2)
        np.real_if_close(m)
        np.trim_zeros(m[0])
    """
    sources = [f"r = {call.strip()}; m[...] = 0; r" for call in calls.strip().splitlines()]
    sources += ["np.fliplr(m)[0] = n; m", "np.hsplit(m, 2)[1][...] = 0; m"]
    for name in ("cpu", "opencl"):
        with nd.NDManager(name):
            assert_like_numpy(sources, strides=False, **OPERANDS)


def test_a_result_does_not_alias_a_numpy_operand_unseen(device):
    host = np.ones(3)
    _, result = np.broadcast_arrays(nd.ones(3), host)
    doubled = result * 2
    host[:] = 5
    assert doubled.tolist() == [2, 2, 2]


def test_what_ndres_has_itself_needs_no_fallback(device):
    sources = [f"np.{name}(v)" for name in ("sin", "arcsinh", "absolute", "isnan", "rint", "copy")]
    sources += [f"np.{name}(v, 2)" for name in ("add", "power", "mod", "maximum", "divmod", "less")]
    sources += [f"np.{name}(m, 1)" for name in ("sum", "amax", "mean", "std", "argmin", "any")]
    sources += [f"np.{name}(m)" for name in ("zeros_like", "transpose", "ravel", "real", "flip")]
    sources += """
        np.sum(m, axis=0, keepdims=True)
        np.sum(m, dtype=None, out=None, keepdims=np._NoValue)
        np.var(m, 0, None, None, 1, True)
        np.max(m, 0, None, True)
        np.argmax(m, 0, keepdims=True)
        np.add.reduce(m)
        np.add.reduce(m, dtype='float32')
        np.maximum.reduce(m, axis=None)
        np.logical_or.reduce(n)
        np.add(v, 1, dtype='float64')
        np.where(v > 2, v, 0)
        np.clip(v, 2, 4)
        np.clip(v, a_min=2, a_max=None)
        np.clip(v, max=2)
        np.round(v / 3, 1)
        np.around(v, decimals=1)
        np.reshape(m, (2, 8))
        np.reshape(m, -1, order='F')
        np.matmul(m, m)
        np.astype(v, int)
        np.full_like(v, 2, dtype=int)
        np.empty_like(v).shape
        np.broadcast_to(v, (2, 6))
        np.moveaxis(m, 0, 1)
        np.expand_dims(v, 0)
        np.squeeze(m[:1], axis=0)
        np.swapaxes(m, 0, 1)
        np.matrix_transpose(m)
        np.ones(6) + v
        np.float32(2) * v
        np.eye(4) @ m
        np.shape(m), np.result_type(v, n)
        h = np.ones(6); h += v; h.tolist()
        r = np.multiply(v, 2, out=v); r is v
        r = np.sum(m, axis=0, out=m[0]); r
    """.strip().split("\n        ")
    counter = Counter(device)
    with nd.fallback("error"):
        assert_like_numpy(sources, exact=False, **OPERANDS)
    assert counter["fallbacks"] == 0


def test_like_creates_on_the_device_of_its_array():
    model = nd.ones(2, device="opencl")
    made = [np.zeros(3, like=model), np.asarray([0, 0, 0], like=model), np.arange(3, like=model)]
    made += [np.array([1], ndmin=2, like=model), np.identity(2, like=model)]
    made += [np.full(3, 2.5, like=model), np.fromiter(range(3), int, like=model)]
    assert [x.device for x in made] == [model.device] * len(made)
    assert [x.tolist() for x in made[2:6]] == [[0, 1, 2], [[1]], [[1, 0], [0, 1]], [2.5] * 3]


def test_results_belong_to_the_current_manager_and_keep_no_copy(device):
    gc.collect()  # the tracebacks of earlier tests hold exports
    x = nd.array(OPERANDS["v"])
    before = [nd.stats(name)["live_bytes"] for name in ("cpu", device)]
    with nd.NDManager() as inner:
        results = [np.sort(x), np.median(x), np.atleast_2d(x)]
        assert [result.manager for result in results] == [inner] * 3
    assert [nd.stats(name)["live_bytes"] for name in ("cpu", device)] == before
    assert nd.stats(device)["exported_bytes"] == 0


def test_masked_arrays_are_refused(device):
    x, masked = nd.ones(2), np.ma.array([1.0, 2.0], mask=[True, False])
    calls = [lambda: x + masked, lambda: np.add(masked, x), lambda: np.concatenate([x, masked])]
    calls += [lambda: nd.add(x, 1, out=masked), lambda: x.__setitem__(..., masked)]
    calls += [lambda: nd.where(x, masked, 0), lambda: x @ masked, lambda: nd.sum(masked)]
    for call in calls:
        with pytest.raises(TypeError, match="mask"):
            call()


class Foreign:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return "ufunc"

    def __array_function__(self, function, types, args, kwargs):
        return "function"

    def __radd__(self, other):
        return "reflected"

    __rmatmul__ = __gt__ = __radd__


class OptedOut:
    __array_ufunc__ = None

    def __rmul__(self, other):
        return "reflected"


def test_types_with_their_own_protocols_have_their_say(device):
    x = nd.ones(2)
    assert x.__array_ufunc__(np.add, "__call__", x, Foreign()) is NotImplemented
    assert (np.add(x, Foreign()), np.cbrt(x, out=Foreign())) == ("ufunc", "ufunc")
    assert (np.where(x, Foreign(), 0), np.stack([x, Foreign()])) == ("function", "function")
    assert (x + Foreign(), x @ Foreign(), x < Foreign(), x * OptedOut()) == ("reflected",) * 4


def test_arrays_in_other_containers_are_found(device):
    x = nd.array([1.0, 2.0])
    for container in (collections.deque, nd.NDList):
        joined = np.concatenate(container([x, x]))
        assert (joined.device, joined.tolist()) == (device, [1, 2, 1, 2])


def test_each_fallback_is_counted_once(device):
    x = nd.array(OPERANDS["m"])
    counter = Counter(device)
    np.i0(x), np.spacing(x), np.poly(x)
    assert counter["fallbacks"] == 3


def test_the_policy_may_warn_at_the_users_line_or_refuse(device):
    x = nd.array([2.0, 1.0])
    with nd.fallback("warn"), pytest.warns(RuntimeWarning, match="poly") as caught:
        assert np.poly(x).tolist() == [1, -3, 2]
    assert [warning.filename for warning in caught] == [__file__]
    with nd.fallback("error"):
        with pytest.raises(nd.DeviceError, match="spacing"):
            np.spacing(x, out=x)
        with nd.fallback("allow"), warnings.catch_warnings(action="error"):
            assert np.poly(x).tolist() == [1, -3, 2]
    assert x.tolist() == [2, 1]
    with pytest.raises(ValueError, match="policy"), nd.fallback("never"):
        pass


def test_the_policy_belongs_to_one_thread(device):
    x, results = nd.array([2.0, 1.0]), []
    thread = threading.Thread(target=lambda: results.append(np.poly(x).tolist()))
    with nd.fallback("error"):
        thread.start()
        thread.join()
    assert results == [[1, -3, 2]]


def test_the_fallback_moves_a_strided_operand_without_its_gaps():
    with nd.NDManager("opencl"):
        host = np.arange(10**6, dtype="float64").reshape(1000, 1000)
        x = nd.array(host)
        before = nd.stats()["bytes_to_host"]
        np.putmask(x[:, 3], host[:, 3] > 5000, -1)
        assert nd.stats()["bytes_to_host"] - before == host[:, 3].nbytes
        np.putmask(host[:, 3], host[:, 3] > 5000, -1)
        assert np.array_equal(x.to_numpy(), host)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_np_matrix_is_not_multiplied_element_by_element(device):
    with pytest.raises(TypeError, match="np.matrix"):
        np.matrix([[1.0, 2]]) * nd.ones((2, 1))


def test_numpys_rarer_keywords_work_through_the_fallback(device):
    a, b = nd.array([1.0, 4.0]), nd.array([0.0, 2.0])
    safe, before = nd.zeros(2), nd.stats()["fallbacks"]
    assert nd.divide(a, b, out=safe, where=b != 0) is safe
    assert safe.tolist() == [0, 2]
    assert (float(a.sum(where=b != 0)), float(nd.max(a[:0], initial=7))) == (4, 7)
    assert nd.stats()["fallbacks"] == before + 3


def test_names_that_ndres_lacks_are_numpys(device):
    slope = nd.gradient(nd.array([0.0, 1.0, 4.0]))
    assert isinstance(slope, nd.ndarray) and slope.tolist() == [1, 2, 3]
    assert nd.issubdtype(slope.dtype, nd.floating)
    assert not hasattr(nd, "matrix") and not hasattr(nd, "no_such_name")


def test_corners_of_functions_that_dispatch():
    ids = np.arange(20, dtype="uint64") + np.uint64(2**53 - 19)
    labels = np.random.default_rng(0).integers(-3, 7, 1000)
    sources = [
        "np.isin(near, ids)",
        "np.argsort(labels, kind='merge')",
        "np.argsort(labels * 2**20, stable=True)",
        "np.histogram(labels, [-2, 0, 0.5, 6])",
        "np.searchsorted(labels, [0, 3], sorter=np.argsort(labels))",
        "np.digitize(labels, [-1, 0, np.nan])",
        "np.array_equal(labels, [[1], [1, 2]])",
    ]
    with nd.NDManager("cpu"):
        assert_like_numpy(sources, near=np.array([2**53 + 1, 2**53, -1]), ids=ids, labels=labels)
