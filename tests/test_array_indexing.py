"""Indexing with integer arrays and masks, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndres as nd

pytestmark = pytest.mark.usefixtures("device", "no_fallback")


@pytest.fixture
def no_fallback():
    with nd.fallback("error"):
        yield


def on_device(key):
    items = key if isinstance(key, tuple) else (key,)
    return tuple(nd.array(item) if isinstance(item, np.ndarray) else item for item in items)


def assert_same(got, expected):
    np.testing.assert_array_equal(np.asarray(got), expected, strict=True)


def random_key(rng, shape):
    """A key with at least one array, whose index arrays broadcast."""
    count = int(rng.integers(0, 4))
    items, axis, has_array = [], 0, False
    while axis < len(shape) and not (has_array and rng.random() < 0.2):
        length, kind = shape[axis], rng.integers(0, 7)
        if kind == 0:
            items.append(int(rng.integers(-length, length)))
        elif kind == 1:
            items.append(slice(None, None, int(rng.choice([1, 2, -1]))))
        elif kind == 2:
            items.append(None)
            continue
        elif kind == 3:
            spanned = shape[axis : axis + int(rng.integers(1, 3))]
            mask = np.zeros(spanned, bool)
            mask.flat[rng.permutation(mask.size)[: count if count <= mask.size else 1]] = True
            items.append(mask)
            axis += len(spanned) - 1
        else:
            index_shape = [(count,), (2, 1), (1,)][kind - 4]
            dtype = rng.choice(["int64", "int32", "int8"])
            items.append(rng.integers(-length, length, index_shape).astype(dtype))
        has_array |= kind >= 3
        axis += 1
    return tuple(items) if has_array else random_key(rng, shape)


def test_random_keys_read_and_store_as_numpy_does(device):
    rng = np.random.default_rng(1)
    for _ in range(1500 if device == "cpu" else 12):
        base = rng.integers(0, 100, rng.integers(2, 6, rng.integers(1, 5))).astype("float32")
        x, order = nd.array(base), rng.permutation(base.ndim)
        host, view = base.transpose(order)[::-1], x.transpose(order)[::-1]
        key = random_key(rng, host.shape)
        given = on_device(key) if rng.random() < 0.5 else key
        expected = host[key]
        assert_same(view[given], expected)
        kept = [length if rng.random() < 0.7 else 1 for length in expected.shape]
        value = rng.integers(100, 200, kept[rng.integers(0, len(kept) + 1) :]).astype("float32")
        host[key] = value
        view[given] = nd.array(value)
        assert_same(x, base)


@pytest.mark.parametrize("dtype", ["bool", "float16", "int32", "complex64", "complex128"])
def test_large_gathers_and_stores_of_every_item_size(dtype):
    rng = np.random.default_rng(2)
    host = rng.integers(0, 50, (70_001, 3)).astype(dtype)
    index = rng.integers(0, len(host), 100_003)
    values = rng.integers(0, 2, (len(index), 3)).astype(dtype)
    x = nd.array(host)
    before = x[nd.array(index)]
    x[index] = values
    assert_same(before, host[index])
    host[index] = values  # repeated indices: the last wins
    assert_same(x, host)


@pytest.mark.parametrize("density", [0, 0.001, 0.5, 1])
def test_masks_select_and_store_in_order(density):
    rng = np.random.default_rng(3)
    host = rng.random((700, 301))
    mask = rng.random(host.shape) < density
    x, chosen = nd.array(host), nd.array(mask)
    assert_same(x[chosen], host[mask])
    assert_same(x.T[chosen.T], host.T[mask.T])
    x[chosen] += nd.arange(mask.sum())
    host[mask] += np.arange(mask.sum())
    assert_same(x, host)


def test_a_store_of_one_value_through_a_mask_fuses():
    host = np.linspace(0, 2, 50_000)
    x = nd.array(host)
    nd.sync()
    before = nd.stats()
    x[x < 0.3] = 0
    x[x > 1] = 1
    nd.sync()
    assert nd.stats()["kernels"] == before["kernels"] + 1
    assert nd.stats()["bytes_to_host"] == before["bytes_to_host"]
    assert_same(x, np.where(host < 0.3, 0, np.minimum(host, 1)))


def test_a_gather_fuses_with_the_work_that_uses_it():
    rng = np.random.default_rng(4)
    table, index = rng.integers(0, 9, (500, 64)).astype("float32"), rng.integers(0, 500, 4000)
    rows = nd.array(table)[nd.array(index)]
    result = (rows * 2).sum(axis=1)
    del rows
    nd.trim()
    live = nd.stats()["live_bytes"]
    assert_same(result, (table[index] * 2).sum(axis=1))
    assert nd.stats()["peak_bytes"] - live < table[index].nbytes / 4


@pytest.mark.parametrize("n", [3, 20_000])
def test_indices_and_values_that_overlap_the_target_are_read_first(n):
    host = np.random.default_rng(5).permutation(n)
    p, q = nd.array(host), nd.array(host)
    p[p] = nd.arange(n)
    assert_same(p, np.argsort(host))
    q[nd.arange(n)[::-1]] = q
    assert_same(q, host[::-1])
    q[:] = q[nd.array(host)]
    assert_same(q, host[::-1][host])


@pytest.mark.parametrize(
    "key",
    [
        [],
        np.zeros((0, 3), bool),
        [[0, 1], [1, 0]],
        [True, False],
        True,
        False,
        (True, [1]),
        (..., [0]),
        (0, ..., [2, 1]),
    ],
    ids=repr,
)
def test_lists_and_bools_are_keys(key):
    host = np.arange(6).reshape(2, 3)
    x = nd.array(host)
    assert_same(x[key], host[key])
    x[key] = -1
    host[key] = -1
    assert_same(x, host)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.array([0, 4]), "index 4 is out of bounds for axis 0 with size 4"),
        ((..., np.array([-4, 0])), "index -4 is out of bounds for axis 1 with size 3"),
        (np.array([2**63], "uint64"), "cannot fit"),
        (np.array([True, False]), "boolean index did not match"),
        ((np.array([0, 1]), np.array([0, 1, 2])), "could not be broadcast"),
        (np.array([0.0]), "only integers"),
        ("a", "only integers"),
        (1.0, "only integers"),
        (([0], [0], [0]), "too many indices"),
        ((True,) * 200, "too many indices"),
    ],
)
def test_a_bad_index_raises_on_its_line_and_writes_nothing(key, message):
    x = nd.zeros((4, 3))
    with pytest.raises(IndexError, match=message):
        x[on_device(key)]
    with pytest.raises(IndexError, match=message):
        x[on_device(key)] = 1
    assert_same(x, np.zeros((4, 3)))


def test_a_value_of_the_wrong_shape_is_refused():
    x = nd.zeros(5)
    with pytest.raises(ValueError, match=r"shape \(3,\).*shape \(2,\)"):
        x[nd.arange(5) < 2] = [1, 2, 3]
    assert_same(x, np.zeros(5))


def test_a_0d_array_in_a_key_gives_a_copy_and_a_scalar_gives_a_view():
    x = nd.zeros((3, 4))
    x[nd.array(1)][0] = x[np.array(1)][1] = 5
    x[nd.arange(3).argmax()][2] = 7
    assert_same(x, np.array([[0.0] * 4, [0] * 4, [0, 0, 7, 0]]))


def test_a_masked_store_to_shared_memory_leaves_the_other_elements_alone():
    """So that threads can store through disjoint masks, as they can in NumPy."""
    with nd.NDManager("cpu"):
        host = np.zeros(10**6)
        x = nd.asarray(host)
        masks = [nd.array(np.arange(len(host)) % 2 == k) for k in (0, 1)]
        with ThreadPoolExecutor(2) as pool:
            for value in range(1, 20):
                list(pool.map(x.__setitem__, masks, [value] * 2))
                assert (host == value).all()


def test_a_mask_of_rows_or_columns_stores_one_value():
    host, rows = np.ones((40, 30)), np.arange(40) % 7 == 0
    x = nd.array(host)
    nd.sync()
    x[nd.array(rows)] = host[rows] = 2
    x[:, nd.array(rows[:30])] = host[:, rows[:30]] = 3
    assert_same(x, host)


def test_an_index_is_checked_once_until_it_changes():
    x, index = nd.arange(5.0), nd.array([4, 0, 2])
    assert_same(x[index], np.array([4.0, 0, 2]))
    before = nd.stats()["bytes_to_host"]
    x[index]
    assert nd.stats()["bytes_to_host"] == before
    with pytest.raises(IndexError):
        x[:4][index]
    index[1] = 5
    with pytest.raises(IndexError):
        x[index]
    index[1] = 0
    x[index]
    with nd.fallback("allow"):
        np.putmask(index, [False, True, False], 5)
    with pytest.raises(IndexError):
        x[index]
