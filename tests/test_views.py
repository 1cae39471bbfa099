"""Views, indexing and the layout of results are NumPy's."""

import itertools
import random

import numpy as np
import pytest
from oracle import Counter, assert_like_numpy, sample

import ndres as nd

CUBE = np.arange(120, dtype="int32").reshape(4, 5, 6)
LAYOUTS = [f"x.transpose{axes}" for axes in itertools.permutations(range(3))]
LAYOUTS += ["x[::-1]", "x[:, :, ::2]", "x[:, 1:]", "x[1:2]", "x[:, 2:3].T", "x.T[::-1, :, ::2]"]
LAYOUTS += ["xp.broadcast_to(x[:, :1], (4, 5, 6))", "xp.broadcast_to(x[0].T, (4, 6, 5))", "x[:0]"]


def test_results_have_the_strides_of_order_k(cpu):
    forms = ["{} + 1", "-{}", "{}.astype('float64')", "{}.copy()", "xp.copy({})", "xp.array({})"]
    forms += ["xp.zeros_like({})", "xp.where({} > 2, 1, 0)", "xp.clip({}, 1, 9)", "xp.round({})"]
    forms += ["{}.sum(1)", "{}.max(0, keepdims=True)", "{}.argmax(1)", "{}.mean(2)"]
    forms += [f"{{}}.copy('{order}')" for order in "CFAK"]
    forms += [f"{{}}.astype('int8', '{order}')" for order in "CFAK"]
    forms += [f"xp.ones_like({{}}, order='{order}')" for order in "CFAK"]
    assert_like_numpy([form.format(view) for form in forms for view in LAYOUTS], x=CUBE)


def test_operands_of_different_layouts_settle_on_numpys(cpu):
    views = [f"x.transpose{axes}" for axes in itertools.permutations(range(3))]
    views += [f"{view}[{key}]" for view in views for key in ("0", ":, :1", "..., :1", "::-1")]
    sources = [f"{a} + {b}" for a in views for b in views]
    assert_like_numpy(sources, x=sample((3, 3, 3)))


def test_reshape_is_a_view_exactly_where_numpys_is(cpu):
    shapes = [(-1,), (2, -1), (-1, 2), (4, -1), (-1, 6), (2, 2, -1), (1, -1, 1), (-1, 2, 3), (7,)]
    calls = [f"reshape({shape}, order='{order}')" for shape in shapes for order in "CFA"]
    calls += [f"{name}('{order}')" for name in ("ravel", "flatten") for order in "CFAK"]
    calls += ["reshape(-1, copy=False)", "reshape(-1, copy=True)"]
    sources = [f"r = {view}.{call}; x += 1; r" for view in LAYOUTS for call in calls]
    assert_like_numpy(sources, x=CUBE)


def test_functions_that_rearrange_axes_give_views(cpu):
    calls = """
        x.T
        x.mT
        x[0, 0].mT
        x.transpose()
        x.transpose(None)
        x.transpose([2, 0, -2])
        x.transpose(0, 1)
        x.transpose(0, 1, 1)
        x.transpose(0, 1, 3)
        xp.permute_dims(x, (1, 0, 2))
        xp.matrix_transpose(x)
        x.swapaxes(0, -1)
        x.swapaxes(0, 3)
        xp.moveaxis(x, 0, -1)
        xp.moveaxis(x, (0, 1), (2, 0))
        xp.moveaxis(x, (0, 1), 2)
        x[:1, :, :1].squeeze()
        x[:1, :, :1].squeeze(-1)
        x[:1, :1, :1].squeeze()
        x.squeeze(0)
        xp.expand_dims(x, 1)
        xp.expand_dims(x, (0, -1))
        xp.expand_dims(x, 4)
        xp.flip(x)
        xp.flip(x, (0, 2))
        xp.flip(x[:0], 1)
        xp.broadcast_to(x[0], (2, 5, 6))
        xp.broadcast_to(x, (5, 6))
        xp.broadcast_to(x[0, 0, :1], -1)
        x.reshape(6, 20)
        x.reshape([120])
        x.reshape(-1, -1)
        x.reshape(2.0, 60)
        x.reshape(x[0, 0, 2], -1)
        x[:0].reshape(0, -1)
        x[:0].reshape(3, 0)
        x[0, 0, :1].reshape(())
        x[0, 0, 1].reshape(1)
        x[0, 0, 1].T
        x.real
        z.real
        z.imag
        xp.imag(z.T)
        z[0, 0].imag
        z.conj()
    """
    sources = [f"r = {call.strip()}; x += 1; z *= 2; r" for call in calls.strip().splitlines()]
    sources += ["z.real = 7; z", "z.imag = x[0, :2, :3]; z", "x.imag = 1; x", "x.real = 1; x"]
    assert_like_numpy(sources, x=CUBE, z=sample((2, 3), "complex64"))


def random_keys(items, count):
    chooser = random.Random(0)
    return [", ".join(chooser.choices(items, k=chooser.randint(1, 4))) for _ in range(count)]


BASIC = ["0", "-1", "3", "4", "-7", "np.int8(1)", ":", ":", "1:", "::-1", "-2::-2", "3:1", "1:99:3"]
BASIC += ["None", "...", "-99:2", "::2**62"]
ADVANCED = ["[0, 2]", "[[1], [-1]]", "[]", "xp.array([3, 3])", "np.array([1, 0], 'uint8')"]
ADVANCED += ["x[0, 0, 1]", "True", "False", "[True, False, True, True]", "x[0] > 9"]


def test_basic_keys_give_views_and_take_stores(cpu):
    keys = [*random_keys(BASIC, 400), "()", "1.0", "'a'", "::0", "1.5:", "2**70", "x[0, 0, 1]:"]
    sources = [f"r = x[{key}]; x += 1; r" for key in keys]
    assert_like_numpy(sources + [f"x[{key}] = -1; x" for key in keys], x=CUBE)


def test_keys_with_arrays_give_copies_and_take_stores(cpu):
    keys = random_keys(BASIC[:3] + BASIC[6:10] + ["None", "..."] + ADVANCED, 600)
    keys += ["x > 50", "x[..., 0] > 50", "x > 500", "x / 2", "[0.5]", "[9]", "0, [-6]"]
    sources = [f"r = x[{key}]; x += 1; r" for key in keys]
    sources += [f"x[{key}] = -1; x" for key in keys]
    sources += [f"x[{key}] *= 2; x" for key in keys]
    assert_like_numpy(sources, strides=False, x=CUBE)


def test_stores_broadcast_and_cast_their_values(cpu):
    values = ["2.9", "True", "2**40", "1j", "None", "np.float32(2.5)", "np.int64(2**40)", "x[0, 0]"]
    values += ["range(6)", "[1.5] * 6", "[1, 2]", "[[1]] * 5", "np.ones((1, 1, 5, 6))", "x[1]"]
    values += ["x", "x[:1]", "x[0, 0, 0]", "x[::-1, ::-1][0] / 2", "float('nan')", "[]"]
    keys = ["0", "0, 0, 0, ...", "..., 1:1"]
    sources = [f"x[{key}] = {value}; x" for key in keys for value in values]
    assert_like_numpy([*sources, "x[0] = [2**40]; x"], x=CUBE)


@pytest.mark.parametrize("side", [4, 90])
def test_stores_through_slices_and_masks_need_no_fallback(device, side):
    counter = Counter(device)
    assert_like_numpy(
        """
        m[1:-1, ::-2] = 7; m
        m[:, 1] = m[2]; m
        m[1:] = np.arange(len(m), dtype='float32'); m
        m[m > 3] = 0; m
        m[m[:, 0] > 2] = m[0, 0]; m
        m[np.eye(len(m), dtype=bool)] = -1; m
        m[m.T > 2] += 1; m
        m[1, 2] = m[2, 1]; m
        """,
        m=sample((side, side)),
    )
    assert counter["fallbacks"] == 0


def test_the_last_store_to_a_repeated_index_wins(device):
    for size in (6, 30_000):
        assert_like_numpy(["x[i] = xp.arange(len(i)); x"], x=np.zeros(6, int), i=sample(size, int))


def test_indices_and_masks_that_overlap_the_target_are_read_first(device):
    for size in (3, 6000):
        order = np.roll(np.arange(size), 1)
        p = nd.array(order)
        p[p] = nd.arange(size)
        assert p.tolist() == np.argsort(order).tolist()
        flags = nd.array(order % 3 == 0)
        flags[flags[::-1]] = True
        assert flags.tolist() == ((order % 3 == 0) | (order % 3 == 0)[::-1]).tolist()


def test_an_element_is_an_immutable_snapshot(device):
    assert_like_numpy(
        """
        a[0], a[2] = a[2], a[0]; a
        t = a[1]; a[1] = 9; t
        t = a[1, ...]; a[1] = 9; t
        t = a[1]; u = t; t += 0.5; t, u
        t = a[1, ...]; t += 1; t
        t = a[1]; t[...] = 0; t
        t = a[1]; u = t[...]; u += 1; t, u
        items = list(a); a[:] = 0; items
        t = a.sum(); log = [t]; t += 1; log.append(t); t += 1; log + [t]
        """,
        a=np.arange(4, dtype="int32"),
    )


def test_a_total_that_is_updated_in_an_inner_block_keeps_its_owner(device):
    total = nd.zeros(3, "float32").sum()
    for _ in range(3):
        with nd.NDManager():
            total += nd.ones(3, "float32").sum()
    assert float(total) == 9


def test_attributes_and_iteration(cpu):
    assert_like_numpy(
        """
        x.shape, x.ndim, x.size, x.itemsize, x.nbytes, x.strides, x.dtype, len(x)
        [row for row in x]
        list(reversed(x[0, 0]))
        len(x[0, 0, 0, ...])
        iter(x[0, 0, 0, ...])
        list(x[:0])
        x.fill(3); x
        del x[0]; x
        import copy; y = copy.deepcopy([x.T])[0]; x += 1; y
        """,
        x=CUBE,
    )
