"""Each distribution against SciPy's, and the methods' shapes, dtypes and errors against NumPy's."""

import inspect
import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import ndres as nd
from ndres._cli import draws
from ndres._cli.libraries import Ndres

COUNT = 100_000
UNLIKELY = 1e-5  # the seeds are fixed, so this only has to tell right from wrong


def assert_follows(sample, distribution):
    """A chi-squared test on cells of equal chance, and on finer ones in the tails."""
    sample = np.asarray(sample)
    tails = np.geomspace(20 / sample.size, 0.02, 5)
    levels = np.concatenate([tails, np.linspace(0.04, 0.96, 47), 1 - tails])
    edges = np.unique(distribution.ppf(levels))
    edges = edges[distribution.sf(edges) > 5 / sample.size]
    found = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    expected = np.diff([0, *distribution.cdf(edges), 1]) * sample.size
    assert stats.chisquare(found, expected).pvalue > UNLIKELY, (distribution.args, found, expected)
    low, high = distribution.support()
    assert low <= sample.min() and sample.max() <= high


def assert_frequencies(outcomes, chances):
    counts = Counter(outcomes)
    assert set(counts) <= set(chances)
    expected = np.array(list(chances.values())) * counts.total()
    assert stats.chisquare([counts[key] for key in chances], expected).pvalue > UNLIKELY


def check_reals(dtype=None):
    rng = nd.random.default_rng(1)
    samples = [
        (rng.random(COUNT, dtype), stats.uniform()),
        (rng.uniform(-2, 6, COUNT, dtype=dtype), stats.uniform(-2, 8)),
        (rng.normal(3, 2, COUNT, dtype=dtype), stats.norm(3, 2)),
        (rng.exponential(3, COUNT, dtype=dtype), stats.expon(0, 3)),
        (rng.truncated_normal(1, 4, COUNT, dtype=dtype), stats.truncnorm(-2, 2, 1, 4)),
    ]
    nd.sync()
    for sample, distribution in samples:
        assert sample.dtype == (dtype or nd.ones(1).dtype)
        assert_follows(sample, distribution)
    for shape in [0.15, 0.5, 1, 1.01, 3, 40, 1e6]:
        assert_follows(rng.gamma(shape, 2, COUNT, dtype=dtype), stats.gamma(shape, 0, 2))


def check_counts():
    rng = nd.random.default_rng(2)
    for mean in [0.01, 1, 9.99, 10, 10.5, 17, 300, 1e5, 2.0**32]:
        assert_follows(rng.poisson(mean, COUNT), stats.poisson(mean))
    for n, p in [(1, 0.3), (9, 0.9), (19, 0.5), (20, 0.5), (45, 0.75), (1000, 0.011), (10**6, 0.4)]:
        assert_follows(rng.binomial(n, p, COUNT), stats.binom(n, p))
    for n, p in [(10**12, 3e-12), (10**12, 5e-11), (2**34, 0.25)]:
        assert_follows(rng.binomial(n, p, COUNT), stats.binom(n, p))
    for low, high in [(0, 2), (-3, 4), (0, 1000), (5, 2**40)]:
        assert_follows(rng.integers(low, high, COUNT), stats.randint(low, high))
    # Counts beyond the float's digits still have all of their own.
    for sample in [rng.poisson(2.0**40, COUNT), rng.binomial(2**41, 0.5, COUNT)]:
        assert_follows(sample.to_numpy() % 16, stats.randint(0, 16))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_real_draws_follow_their_distributions(device, dtype):
    check_reals(dtype)


def test_counts_follow_their_distributions(device):
    check_counts()


def test_a_gpu_without_float64_draws_by_itself():
    code = """
import ndres as nd, test_random_distributions as tests
with nd.NDManager("opencl"):
    with nd.fallback("error"):
        tests.check_reals()
        tests.check_counts()
        rng = nd.random.default_rng(1)
        assert rng.normal([0.0, 9.0], tests.np.float64(2)).dtype == nd.float32
    found = nd.random.default_rng(1).random(5000, "float64").tolist()
assert found == nd.random.default_rng(1, device="cpu").random(5000).tolist()
"""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"NDRES_OPENCL_MASK": "cpu,unified,float64", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=300)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_normal_numbers_are_independent_and_have_tails(cpu, dtype):
    z = nd.random.default_rng(3).standard_normal(4_000_000, dtype).to_numpy().astype(float)
    assert_follows(z, stats.norm())
    for lag in [1, 2, 3]:
        first, second = z[::4], z[lag::4]
        assert_follows(np.arctan2(first, second), stats.uniform(-np.pi, 2 * np.pi))
        assert_follows(first**2 + second**2, stats.chi2(2))


def test_exponential_numbers_are_logarithms_to_the_last_digits(cpu):
    uniform = nd.random.default_rng(4).random(COUNT).to_numpy()
    found = nd.random.default_rng(4).standard_exponential(COUNT)
    np.testing.assert_allclose(found, -np.log(uniform + 2.0**-53), rtol=1e-15)


def test_each_element_follows_its_own_parameters(cpu):
    rng = nd.random.default_rng(5)
    means, counts = [0.5, 400, 7, 25], np.array([5, 400, 30, 10**9])
    for convert in [list, np.array, nd.array]:
        size = (COUNT // 4, 4)
        samples = [
            (rng.poisson(convert(means), size), lambda i: stats.poisson(means[i])),
            (rng.gamma(convert(means), 3, size), lambda i: stats.gamma(means[i], 0, 3)),
            (
                rng.normal(convert(means), convert(counts), size),
                lambda i: stats.norm(means[i], counts[i]),
            ),
            (rng.uniform(0, convert(counts), size), lambda i: stats.uniform(0, counts[i])),
            (rng.binomial(convert(counts), 0.6, size), lambda i: stats.binom(counts[i], 0.6)),
            (rng.integers(-1, convert(counts), size), lambda i: stats.randint(-1, counts[i])),
        ]
        for (sample, distribution), i in itertools.product(samples, range(4)):
            assert_follows(sample[:, i], distribution(i))


def test_integers_are_unbiased_where_a_remainder_would_not_be(device):
    count = 3 * 2**62
    sample = nd.random.default_rng(6).integers(count, size=COUNT, dtype=np.uint64).to_numpy()
    assert_follows(sample % 3, stats.randint(0, 3))
    assert_follows(sample / count, stats.uniform())


@pytest.mark.parametrize("dtype", ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_reach_both_ends_of_their_dtype(cpu, dtype):
    rng = nd.random.default_rng(7)
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for low in [least, most - 1]:
        assert set(rng.integers(low, low + 2, 99, dtype).tolist()) == {low, low + 1}
        assert set(rng.integers([low], [low + 1], 99, dtype, True).tolist()) == {low, low + 1}
        assert set(rng.integers(nd.array([low], dtype), low + 2, 99, dtype).tolist()) == {
            low,
            low + 1,
        }
    everything = rng.integers(least, most, 999, dtype, endpoint=True)
    assert everything.dtype == dtype
    assert 400 < sum(x > (least + most) // 2 for x in everything.tolist()) < 600


def test_degenerate_parameters_give_their_one_value(cpu):
    rng = nd.random.default_rng(8)
    for sample, value in [
        (rng.normal(2, 0, 9), 2),
        (rng.uniform(3, 3, 9), 3),
        (rng.exponential(0, 9), 0),
        (rng.gamma(0, 1, 9), 0),
        (rng.gamma(-0.0, 1, 9), 0),
        (rng.gamma(1e-300, 1, 9), 0),
        (rng.gamma(np.inf, 1, 9), np.inf),
        (rng.gamma(np.nan, 1, 9), np.nan),
        (rng.gamma(1.7e308, 1, 9), 1.7e308),
        (rng.poisson(0, 9), 0),
        (rng.binomial(0, 0.5, 9), 0),
        (rng.binomial(7, 0, 9), 0),
        (rng.binomial(2**63 - 1, 1, 9), 2**63 - 1),
        (rng.integers(4, 5, 9), 4),
    ]:
        np.testing.assert_array_equal(sample, [value] * 9)
    assert_follows((rng.poisson(9e18, 9999) - 9 * 10**18) / 3e9, stats.norm())
    assert_follows((rng.binomial(2**62, 0.5, 9999) - 2**61) / 2**30, stats.norm())


def test_every_order_is_as_likely(cpu):
    rng = nd.random.default_rng(9)
    orders = dict.fromkeys(itertools.permutations(range(4)), 1 / 24)

    def shuffled(x):
        rng.shuffle(x)
        return x

    for make in [
        lambda: rng.permutation(4).tolist(),
        lambda: rng.permutation(nd.arange(4)[None], axis=1)[0].tolist(),
        lambda: rng.choice(4, 4, replace=False).tolist(),
        lambda: shuffled(nd.arange(4)).tolist(),
        lambda: shuffled(np.arange(4)).tolist(),
        lambda: shuffled(list(range(4))),
    ]:
        assert_frequencies([tuple(make()) for _ in range(1000)], orders)
    rows = rng.permuted(np.tile(np.arange(4), (2000, 1)), axis=1)
    assert_frequencies(map(tuple, rows.tolist()), orders)


def fisher_yates(seed, length, count):
    distances = nd.random.default_rng(seed).integers(length - np.arange(count)).tolist()
    moved = {}
    for i, distance in enumerate(distances):
        j = i + distance
        moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
    return [moved[i] for i in range(count)]


@pytest.mark.parametrize("length", [1, 2, 129, 1000, 20_000, 2**62])
def test_orders_and_samples_are_fisher_and_yates(cpu, length):
    for count in {0, 1, *(min(length // share, 20_000) for share in [1, 2, 8, 9, 100])}:
        sample = nd.random.default_rng(20).choice(length, count, replace=False)
        assert sample.tolist() == fisher_yates(20, length, count)
    if length <= 20_000:
        order = nd.random.default_rng(20).permutation(length)
        assert order.tolist() == fisher_yates(20, length, length)


@pytest.mark.parametrize("shape", [(3, 200, 5), (1, 1, 1), (2, 0, 3)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_permuted_shuffles_each_slice_in_turn(cpu, shape, axis):
    host = np.arange(np.prod(shape)).reshape(shape)
    found = nd.random.default_rng(21).permuted(host, axis=axis)
    rng, slices = nd.random.default_rng(21), host.swapaxes(axis, -1)
    for index in np.ndindex(slices.shape[:-1]):
        rng.shuffle(slices[index])
    np.testing.assert_array_equal(found, host)


def test_changes_in_place_are_allowed_in_a_capped_manager():
    m, rng = nd.NDManager("cpu"), nd.random.default_rng(22)
    x = m.arange(50.0)
    m.cap()
    rng.shuffle(x)
    rng.permuted(x, out=x)
    assert sorted(x.tolist()) == list(range(50)) != x.tolist()
    rng.random(out=x)
    assert max(x.tolist()) < 1
    m.close()


def test_choices_and_shuffles_move_whole_slices(device):
    rng = nd.random.default_rng(10)
    host = np.arange(3)[:, None] * 100 + np.arange(50)
    x = nd.array(host)
    rng.shuffle(x, axis=1)
    for moved in [x, rng.choice(x, 50, False, axis=1)]:
        found = moved.to_numpy()
        assert moved.device == device and not np.array_equal(found, host)
        np.testing.assert_array_equal(found[:, np.argsort(found[0])], host)


def test_weighted_choices_follow_their_chances(device):
    rng = nd.random.default_rng(11)
    p = [0, 0.1, 0.6, 0, 0.3, 0]
    for given in [p, nd.array(p, "float32")]:
        assert_frequencies(rng.choice(6, 20_000, p=given).tolist(), {1: 0.1, 2: 0.6, 4: 0.3})


def test_choices_without_replacement_are_drawn_one_by_one(cpu):
    rng = nd.random.default_rng(12)
    p = [0.5, 0, 0.3, 0.2]
    pairs = {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations([0, 2, 3], 2)}
    for given in [p, nd.array(p)]:
        assert_frequencies(
            [tuple(rng.choice(4, 2, False, given).tolist()) for _ in range(999)], pairs
        )
    samples = np.array([rng.choice(2801, 700, replace=False).to_numpy() for _ in range(300)])
    assert all(len(set(row)) == 700 for row in samples)
    assert_follows(samples.ravel(), stats.randint(0, 2801))
    assert abs(np.corrcoef(samples.mean(axis=0), np.arange(700))[0, 1]) < 0.15
    few = np.array([rng.choice(900, 29, replace=False).to_numpy() for _ in range(999)])
    assert all(len(set(row)) == 29 for row in few)
    assert_follows(few.ravel(), stats.randint(0, 900))
    assert len(set(rng.choice(10**15, 1000, replace=False).tolist())) == 1000
    assert sorted(rng.choice(3, 2, False, [1, 0, 1e-320]).tolist()) == [0, 2]


def test_text_and_objects_can_be_chosen(cpu):
    rng = nd.random.default_rng(13)
    assert {rng.choice(["a", "bc"]) for _ in range(40)} == {"a", "bc"}
    assert set(rng.choice([None, len], 40)) == {None, len}
    for reorder in rng.permutation, rng.permuted:
        for words in ["x", "y", "z"], nd.array(["x", "y", "z"]):
            assert sorted(reorder(words)) == ["x", "y", "z"]


def test_multinomial_counts_follow_their_joint_distribution(device):
    p = [0.2, 0, 0.45, 0.05, 0.3]
    sample = nd.random.default_rng(14).multinomial(3, p, 50_000)
    splits = [x for x in itertools.product(range(4), repeat=5) if sum(x) == 3 and x[1] == 0]
    assert_frequencies(
        map(tuple, sample.tolist()), {x: stats.multinomial(3, p).pmf(x) for x in splits}
    )


def test_multinomial_rows_drawn_alone_are_those_drawn_with_a_size(cpu):
    for outcomes in [1, 2, 3, 6, 7, 100, 1024, 1025]:
        p = np.random.default_rng(outcomes).dirichlet(np.ones(outcomes))
        p[1::3] = 0
        alone, sized = nd.random.default_rng(1), nd.random.default_rng(1)
        for n in [0, 5, 10_000]:
            assert [alone.multinomial(n, p).tolist()] == sized.multinomial(n, p, 1).tolist()


def test_multinomial_broadcasts_and_gives_the_last_what_is_left(cpu):
    rng = nd.random.default_rng(15)
    for convert in [np.array, nd.array]:
        n, p = convert([[10], [1000]]), convert([[0.25, 0.0], [1.0, 0.0], [0.5, 0.1]])
        sample = rng.multinomial(n, p, (5000, 2, 3)).to_numpy()
        assert (sample.sum(axis=-1) == [[10], [1000]]).all() and not sample[:, :, 1, 1].any()
        assert_follows(sample[:, 1, 0, 1], stats.binom(1000, 0.75))
        assert p.tolist()[0] == [0.25, 0]
    wide = rng.multinomial(10**6, nd.softmax(nd.zeros(1001, "float32")))
    assert stats.chisquare(wide.to_numpy()).pvalue > UNLIKELY


CALLS = """
random(); random(()); random(0); random((2, 0, 3)); random([2, 3], np.float32); random(-1)
random(2.5); random(2, int); random(2, np.float16); random(out=np.zeros((2, 3)))
random(3, out=np.zeros(2)); random(2, np.float64, np.zeros(2, "f4"))
standard_normal(2, "f4", np.zeros(2, "f4")); standard_exponential(2, "f4", "inv")
standard_gamma([1, 2], out=np.zeros((3, 2))); standard_gamma([1, 2], out=np.zeros(3))
standard_gamma(2, 3, "f4"); standard_gamma(-1)
uniform(); uniform([0, 1], [[2], [3], [4]]); uniform(2, 1); uniform([0, 2], 1); uniform(0, np.inf)
uniform(np.nan); uniform(-1e308, 1e308); uniform(np.int8(-100), np.array([100], "i1")); uniform(1j)
normal(np.zeros(3, "f4")); normal([1, 2], size=(3, 2)); normal([1, 2], size=3); normal(0, -1)
normal([[1], [2]], size=2); normal([1, 2], size=()); normal([1, 2], [1, 2, 3]); normal(0, [1, -1])
normal(0, np.nan); normal(np.float32(1), np.array(2)); normal([]); normal(True, size=np.int8(2))
exponential([1, 2]); exponential(-1); gamma([1, 2], [[1], [2]]); gamma(-1); gamma(1, -1)
poisson(); poisson([1, 20], (2, 2)); poisson(-1); poisson(np.nan); poisson(1e19); poisson([np.inf])
binomial(5, 0.5); binomial([1, 2], [[0.1], [0.2]]); binomial(-1, 0.5); binomial([1, -1], 0.5)
binomial(5, 1.1); binomial(5, [np.nan]); binomial(5, -0.1); binomial(2**63, 0.5); binomial(5.0, 1)
integers(5); integers(0); integers(0, endpoint=True); integers(3, 3); integers(3, 2, endpoint=True)
integers(0, size=0); integers([1, 2], [[5], [6]]); integers([1, 5], 5); integers(1e3, size=2)
integers(256, dtype="u1"); integers(257, dtype="u1"); integers(256, dtype="u1", endpoint=True)
integers(-1, 5, dtype="u4"); integers(2**63); integers(2**63 + 1); integers(5, dtype=float)
integers(2, size=3, dtype=bool); integers(3, dtype=bool); integers([1, 2**64], dtype="u8")
integers([-1, 2**63], 2**64, dtype="u8"); integers(np.uint8(200), np.array([300])); integers(None)
multinomial(5, [0.5, 0.5]); multinomial(5, [1.0], 2); multinomial([1, 2], [0.5, 0.5], (3, 2))
multinomial(5, []); multinomial(5, 1); multinomial(-1, [1]); multinomial(5, [0.7, 0.7, 0])
multinomial(5, [-0.1, 1]); multinomial([1, 2], [0.5, 0.5], 3); multinomial(5, [0.5, 0.5], 0)
choice(5); choice(np.int8(5), (2, 3)); choice(0); choice(0, 0); choice([]); choice([], 0)
choice(2.5)
choice([1.5, 2]); choice(np.ones((3, 4)), 2, axis=1); choice(np.ones((3, 4))); choice(3, -1)
choice(np.ones((3, 4), "f4"), (2, 1), False); choice(3, 4, False); choice(3, None, False)
choice(2, p=[0.5, 0.5]); choice(2, p=[0.5, 0.6]); choice(2, p=[1]); choice(2, p=[[0.5, 0.5]])
choice(2, p=[-1, 2]); choice(2, p=[np.nan, 1]); choice(3, 2, False, [1, 0, 0])
choice(3, 2, p=np.full(3, 1 / 3, "f4")); choice(2, None, False, [0.5, 0.5]); choice(range(99), 2)
permutation(5); permutation(0); permutation([1.5, 2]); permutation(np.ones((2, 3)), 1)
permutation(2.5); permutation([1], 1); permutation([]); permuted(np.ones((2, 3)))
shuffle(5); shuffle([1, 2], 1); shuffle(np.ones(2), 1); shuffle(np.broadcast_to(1, 3))
"""


@pytest.mark.parametrize("call", CALLS.strip().replace("\n", "; ").split("; "))
def test_shapes_dtypes_and_errors_are_numpys(cpu, call):
    def run(rng):
        return eval(f"rng.{call}", {"np": np, "rng": rng})

    try:
        expected = np.asarray(run(np.random.default_rng(0)))
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        with pytest.raises(type(error)):
            run(nd.random.default_rng(0))
    else:
        found = run(nd.random.default_rng(0))
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert isinstance(
            found, np.ndarray if "np.zeros" in call and "normal(np" not in call else nd.NDArray
        )


def test_methods_take_numpys_parameters():
    for name, method in vars(nd.random.Generator).items():
        if not name.startswith("_") and hasattr(np.random.Generator, name):
            theirs = list(inspect.signature(getattr(np.random.Generator, name)).parameters)
            assert list(inspect.signature(method).parameters)[: len(theirs)] == theirs


def test_parameters_on_a_device_are_checked(device):
    rng = nd.random.default_rng(16)
    bad = nd.array([1.0, -1.0])
    for draw in [rng.exponential, rng.poisson, rng.gamma, lambda p: rng.binomial(3, p)]:
        with pytest.raises(ValueError, match="< 0"):
            draw(bad)


def test_masked_arrays_are_refused(cpu):
    rng = nd.random.default_rng(16)
    for draw in [rng.normal, rng.integers, rng.choice, rng.permutation]:
        with pytest.raises(TypeError, match="mask"):
            draw(np.ma.array([1, 2], mask=[True, False]))


def test_out_is_filled_and_returned(cpu):
    expected = nd.random.default_rng(17).random((3, 2), "float32").tolist()
    for out in [nd.zeros((3, 2), "f4"), nd.zeros((2, 6), "f4")[:, ::2].T, np.zeros((3, 2), "f4")]:
        assert nd.random.default_rng(17).random(out=out) is out
        assert out.tolist() == expected


def test_a_parameter_is_read_when_the_draw_is_made(cpu):
    for mean in [np.full(9000, 1e6), nd.full(9000, 1e6)]:
        samples = [nd.random.poisson(mean), nd.random.normal(mean)]
        mean[...] = 0
        assert all(x.min() > 9e5 for x in samples)


def test_the_modules_functions_are_the_default_generators_methods(cpu):
    rng = nd.random.default_rng(18)
    nd.random.default_generator().state = rng.state
    pairs = [
        (nd.random.rand(2, 3), rng.random((2, 3))),
        (nd.random.randn(), rng.standard_normal()),
        (nd.random.randn(4, dtype="f4"), rng.standard_normal(4, "f4")),
        (nd.random.randint(3, 9, size=5), rng.integers(3, 9, 5)),
        (nd.random.normal(1, scale=2, size=3), rng.normal(1, 2, 3)),
        (nd.random.choice(9, 4, replace=False), rng.choice(9, 4, False)),
    ]
    nd.random.seed(None, cpu)
    for found, expected in pairs:
        np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy(), strict=True)
    assert list(inspect.signature(nd.random.poisson).parameters) == ["lam", "size"]


def test_dropout_zeroes_a_share_and_scales_the_rest(device):
    host = np.linspace(1, 2, 200 * 500, dtype=np.float32).reshape(200, 500)
    found = nd.dropout(nd.array(host), 0.25, rng=19).to_numpy()
    kept = nd.random.default_rng(19, device="cpu").random(host.shape, "f4").to_numpy() >= 0.25
    np.testing.assert_array_equal(found, np.where(kept, host * np.float32(4 / 3), 0), strict=True)
    assert stats.binomtest(int(kept.sum()), kept.size, 0.75).pvalue > UNLIKELY


def test_dropout_is_part_of_one_kernel_and_stores_no_mask(allow_only):
    x = nd.ones(2_000_000, "float32")
    nd.sync(x)
    allow_only(500_000)
    before = nd.stats()["kernels"]
    mean = nd.dropout(x * 2, 0.1, rng=20).mean()
    assert float(mean) == pytest.approx(2, abs=0.01)
    assert nd.stats()["kernels"] - before <= 3  # OpenCL finishes a sum apart, and then divides


def test_dropouts_corners(cpu):
    x = nd.array([np.inf, np.nan, 1.0] * 20)
    assert nd.dropout(x, 1).tolist() == [0] * 60
    for same in [nd.dropout(x, 0), nd.dropout(x, training=False)]:
        assert same is not x
        np.testing.assert_array_equal(same, x)
    for dtype in [nd.float16, nd.bfloat16, nd.complex64]:
        assert nd.dropout(nd.ones(4, dtype)).dtype == dtype
    assert set(nd.dropout([1] * 99).tolist()) == {0.0, 2.0}
    assert nd.dropout(nd.ones(99)).tolist() != nd.dropout(nd.ones(99)).tolist()
    for p in [-0.1, 1.1, np.nan]:
        with pytest.raises(ValueError, match="p < 0"):
            nd.dropout(x, p)


def test_dropouts_gradient_makes_the_same_choices_from_no_stored_mask(device):
    x = nd.ones(1_000_000, "float32")
    x.requires_grad = True
    nd.sync()
    before = nd.stats()["live_bytes"]
    with nd.GradientCollector() as collector:
        total = nd.dropout(x, 0.5, rng=21).sum()
        nd.sync(total)
        assert nd.stats()["live_bytes"] - before < x.size // 2
        collector.backward(total)
    kept = nd.random.default_rng(21, device="cpu").random(x.size, "f4").to_numpy() >= 0.5
    np.testing.assert_array_equal(x.grad, 2 * kept)
    assert float(total) == 2 * kept.sum()


@pytest.mark.parametrize("size", [5, 9000])
def test_gradients_pass_through_loc_and_scale_and_no_other_parameter(cpu, size):
    loc, scale, p = nd.array(1.0), nd.array(2.0), nd.array([0.25, 0.75])
    loc.requires_grad = scale.requires_grad = p.requires_grad = True
    rng = nd.random.default_rng(22)
    with nd.GradientCollector() as collector:
        collector.backward(rng.normal(loc, scale, size).sum() + rng.normal(1, 2, size).sum())
        with pytest.raises(RuntimeError, match="gradient"):
            rng.gamma(scale, size=size)
        picks = [rng.choice(2, p=p), rng.choice(2, 2, False, p), rng.multinomial(1, p)]
        assert all(x.max() <= 1 for x in [*picks, rng.binomial(1, p)])
    z = nd.random.default_rng(22).standard_normal(size)
    assert (float(loc.grad), float(scale.grad)) == (size, pytest.approx(float(z.sum())))


def test_the_benchmark_checks_its_draws(monkeypatch, capsys):
    monkeypatch.setattr(
        draws, "DRAWS", [("random(n)", 9999, 0.5, 1 / 12), ("random(n)", 9999, 0, 1)]
    )
    monkeypatch.setattr(draws, "PI_POINTS", 10**6)
    assert draws.run(Ndres(nd.Device("cpu")), [], 0) == ["random(n)"]
    assert "points: 3.14" in capsys.readouterr().out
