"""The bits of nd.random: Philox's, wherever and whenever they are made; seeds, states, scopes."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndres as nd

# From kat_vectors of D. E. Shaw Research's Random123: counter, key, block.
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
WORD = 0xFFFFFFFF


def philox(counter, key):
    a, b, c, d = counter
    for turn in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = (key[0] + turn * 0x9E3779B9) & WORD, (key[1] + turn * 0xBB67AE85) & WORD
        a, b, c, d = q >> 32 ^ b ^ low, q & WORD, p >> 32 ^ d ^ high, p & WORD
    return [a, b, c, d]


def expected_uniform(state, count, dtype):
    """As docs/random.md defines it."""
    size = np.dtype(dtype).itemsize
    key, stream = state["key"], (state["stream"] + (size == 8)) % 2**64
    first, skipped = divmod(state["position"], 16 // size)
    blocks = np.arange(first, first + count + 1, dtype=np.uint64)
    counter = [np.full_like(blocks, stream & WORD), stream >> 32, blocks & WORD, blocks >> 32]
    words = np.stack(philox(counter, [key & WORD, key >> 32]), axis=1).astype("<u4")
    bits = words.ravel().view(f"<u{size}")[skipped : skipped + count]
    return ((bits >> 8) * 2.0**-24 if size == 4 else (bits >> 12) * 2.0**-52).astype(dtype)


def generator_at(**words):
    rng = nd.random.default_rng(0)
    rng.state = rng.state | words
    return rng


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)


@pytest.mark.parametrize(("counter", "key", "block"), KNOWN_ANSWERS)
def test_the_reference_gives_the_published_answers(counter, key, block):
    assert philox(counter, key) == block


# No position reaches the block whose number is all ones.
@pytest.mark.parametrize(("counter", "key", "block"), KNOWN_ANSWERS[::2])
def test_draws_give_the_published_answers(device, counter, key, block):
    stream, number = np.array(counter, "<u4").view("<u8").tolist()
    rng = generator_at(key=key[0] | key[1] << 32, stream=(stream - 1) % 2**64, position=2 * number)
    bits = rng.integers(2**64, size=2, dtype=np.uint64)
    assert bits.to_numpy().view("<u4").tolist() == block


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform_bits_are_the_references_at_any_position(device, dtype):
    for position in [0, 1, 2, 3, 2**33 - 5, 2**34 - 7, 2**62 + 1]:
        for count in [17, 48, 101, 4096, 70_001]:
            rng = generator_at(position=position, stream=2**64 - 1 - position)
            expected = expected_uniform(rng.state, count, dtype)
            np.testing.assert_array_equal(rng.random(count, dtype), expected, strict=True)


DRAWS = {
    "float64": lambda rng, size: rng.random(size),
    "float32": lambda rng, size: rng.random(size, np.float32),
    "normal": lambda rng, size: rng.standard_normal(size),
    "normal32": lambda rng, size: rng.standard_normal(size, np.float32),
    "exponential": lambda rng, size: rng.standard_exponential(size),
    "integers": lambda rng, size: rng.integers(-5, 2**63 - 2**61, size),
    "gamma": lambda rng, size: rng.standard_gamma(0.7, size),
    "truncated": lambda rng, size: rng.truncated_normal(size=size),
    "poisson": lambda rng, size: rng.poisson(12.5, size),
    "binomial": lambda rng, size: rng.binomial(50, 0.7, size),
}
VIEWS = [
    lambda x: x[3:, 1:],
    lambda x: x.T,
    lambda x: x[::-2, ::3],
    lambda x: x[:, 5:7],
    lambda x: x[:, 4],
    lambda x: x[7, 9],
    lambda x: x.reshape(-1)[5:-3],
    lambda x: x[:, None, :9] + 0 * x[:2, :9],
]


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_in_pieces_equals_the_whole(cpu, name):
    whole = DRAWS[name](nd.random.default_rng(1), 30_000)
    rng = nd.random.default_rng(1)
    pieces = [DRAWS[name](rng, size) for size in [None, 1, 3, 0, 7, 50, 4000, 5001, 20_937]]
    np.testing.assert_array_equal(np.hstack([np.asarray(x) for x in pieces]), whole)


@pytest.mark.parametrize("name", DRAWS)
def test_views_of_a_pending_draw_have_the_wholes_values(cpu, name):
    whole = DRAWS[name](nd.random.default_rng(2), (91, 131)).to_numpy()
    for view in VIEWS:
        part = view(DRAWS[name](nd.random.default_rng(2), whole.shape)).copy()
        np.testing.assert_array_equal(part, view(whole))
    for axis in [0, 1]:
        x = DRAWS[name](nd.random.default_rng(2), whole.shape)
        x = x - x.max(axis=axis, keepdims=True)
        np.testing.assert_array_equal(x, whole - whole.max(axis=axis, keepdims=True))


def test_opencl_draws_what_cpu_draws():
    def program(device):
        rng = nd.random.default_rng(3, device=device)
        found = [draw(rng, 5003) for draw in DRAWS.values()]
        found += [view(rng.random((91, 131), np.float32)).copy() for view in VIEWS[:3]]
        found += [rng.standard_normal((91, 131)).T.copy()[1], rng.random(), rng.permutation(300)]
        nd.sync()
        assert {x.device for x in found} == {nd.Device(device)}
        return found

    for ours, theirs in zip(program("opencl"), program("cpu"), strict=True):
        np.testing.assert_array_equal(ours.to_numpy(), theirs.to_numpy(), strict=True)


DIGEST = """
import hashlib, numpy as np, ndres as nd
rng, n = nd.random.default_rng(4), 100_003
found = [rng.random(n), rng.random(n, "f4")[::3] * 1, rng.normal(size=n), rng.gamma(0.5, size=n),
         rng.standard_normal(n, "f4"), rng.poisson(30, n), rng.binomial(9, 0.2, n),
         rng.integers(2**63 + 1, size=n, dtype="u8"), rng.truncated_normal(size=n)]
print(hashlib.sha256(b"".join(x.to_numpy().tobytes() for x in found)).hexdigest())
"""


def test_threads_fusion_and_instruction_set_change_no_bit():
    settings = [
        {"NDRES_NUM_THREADS": "5"},
        {"NDRES_NUM_THREADS": "1", "NDRES_CPU_ISA": "baseline"},
        {"NDRES_FUSION": "0", "NDRES_CPU_ISA": "avx2"},
    ]
    assert len({run_python(DIGEST, NDRES_DEVICE="cpu", **each) for each in settings}) == 1


def test_the_order_of_reading_changes_nothing(device):
    rng = nd.random.default_rng(5)
    expected = expected_uniform(rng.state, 20_000, "float64")
    a, b = rng.random(10_000), rng.random(10_000)
    rng.state = nd.random.default_rng(6).state
    assert not (a - a).any()
    np.testing.assert_array_equal(b, expected[10_000:])
    np.testing.assert_array_equal(a, expected[:10_000])


def test_a_new_seed_or_position_compiles_nothing(device):
    def run(seed):
        rng = nd.random.default_rng(seed)
        return [float(rng.normal(seed, seed + 1, 5000 + seed).sum()) for _ in range(2)]

    run(0)
    before = nd.stats()["compiles"]
    assert len({total for seed in range(1, 5) for total in run(seed)}) == 8
    assert nd.stats()["compiles"] == before


@pytest.mark.parametrize(
    "points",
    [
        lambda rng, n: (rng.random(n), rng.random(n)),
        lambda rng, n: (rng.uniform(-1, 1, n), rng.uniform(-1, 1, n)),
        lambda rng, n: tuple(rng.random((n, 2), np.float32).T),
    ],
)
def test_a_monte_carlo_estimate_keeps_no_point_in_memory(allow_only, points):
    count = 4_000_000
    allow_only(1_000_000)
    x, y = points(nd.random.default_rng(7), count)
    estimate = 4 * float((x * x + y * y < 1).mean())
    assert estimate == pytest.approx(np.pi, abs=4 * 1.65 / count**0.5)


def test_kinds_of_draw_share_no_bits(cpu):
    rng = nd.random.default_rng(8)
    kinds = [DRAWS[name] for name in ["float64", "normal", "float32", "normal32", "exponential"]]
    rows = np.array([[float(draw(rng, None)) for draw in kinds * 2] for _ in range(3000)])
    assert np.abs(np.corrcoef(rows.T) - np.eye(10)).max() < 0.08
    assert np.abs(np.corrcoef(rows.T**2) - np.eye(10)).max() < 0.08


def test_threads_never_get_the_same_numbers(cpu):
    rng = nd.random.default_rng(9, device="cpu")
    expected = expected_uniform(rng.state, 200 * 5003, "float64")
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda n: rng.random(n).to_numpy(), [3, 5000] * 200))
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.sort(expected))


def test_unseeded_runs_and_forked_children_differ():
    code = """
import os, ndres as nd
unseeded, seeded = nd.random.default_rng(), nd.random.default_rng(1)
generators = [nd.random, unseeded, unseeded.spawn(1)[0], seeded]
nd.random.rand()
for _ in range(2):
    if not os.fork():
        print(*[float(each.random()) for each in generators], flush=True)
        os._exit(0)
    os.wait()
print(*[float(each.random()) for each in generators])
"""
    lines = (run_python(code, NDRES_DEVICE="cpu") + run_python(code, NDRES_DEVICE="cpu")).split(
        "\n"
    )
    columns = zip(*(line.split() for line in lines if line), strict=True)
    assert [len(set(column)) for column in columns] == [6, 6, 6, 1]


def test_seeds_are_what_numpy_takes(cpu):
    def first(seed):
        return float(nd.random.default_rng(seed).random())

    assert first(5) == first(np.int8(5)) == first([5]) == first(np.random.SeedSequence(5))
    assert first([1, 2]) == first(nd.array([1, 2]))
    assert first(np.random.default_rng(1)) == first(np.random.PCG64(1))
    assert len({first(seed) for seed in [0, 1, 2**64, 2**200, [1, 2], None, None]}) == 7
    rng = nd.random.default_rng(1)
    assert nd.random.default_rng(rng) is rng
    for bad, error in [(-1, ValueError), (1.5, TypeError), ("one", TypeError)]:
        with pytest.raises(error):
            nd.random.default_rng(bad)


def test_children_repeat_and_differ_from_all_their_family(cpu):
    def family():
        parent = nd.random.default_rng(10)
        children = parent.spawn(2) + pickle.loads(pickle.dumps(parent)).spawn(1)
        return [float(each.random()) for each in [parent, *children, *children[0].spawn(2)]]

    assert family() == family()
    assert len(set(family())) == 6
    assert family()[0] == float(nd.random.default_rng(10).random())


def test_seed_sets_one_device_or_all():
    def draws():
        return [nd.random.rand(20, device=name).tolist() for name in ["cpu", "opencl"]]

    try:
        nd.random.seed(11)
        expected = nd.random.default_rng(11, device="cpu").random((2, 20)).tolist()
        assert draws() == [expected[0], expected[0]]
        nd.random.seed(11, "opencl")
        assert draws() == [expected[1], expected[0]]
        nd.random.default_generator("cpu").close()
        nd.random.seed(11, "cpu")
        assert draws() == [expected[0], expected[1]]
    finally:
        nd.random.seed()
    assert len({tuple(each) for each in draws() + expected}) == 4


def test_the_default_generator_outlives_the_scope_of_its_first_use():
    code = """
import ndres as nd
nd.random.seed(1)
with nd.NDManager("cpu") as m:
    first = float(nd.random.rand())
print([first, float(nd.random.rand())] == nd.random.default_rng(1).random(2).tolist())
"""
    assert run_python(code, NDRES_DEVICE="cpu") == "True\n"


def test_a_state_or_a_copy_goes_on_where_it_was(cpu):
    rng = nd.random.Generator(device="cpu", name="noise")
    rng.normal(size=5)
    state, twins = rng.state, [pickle.loads(pickle.dumps(rng)), copy.copy(rng), copy.deepcopy(rng)]
    expected = rng.random(9).tolist()
    rng.state = state
    for each in [rng, *twins]:
        assert (each.random(9).tolist(), each.name, each.device) == (expected, "noise", cpu)


STORED_STATE = {
    "version": 1,
    "key": 17642081766153704534,
    "stream": 3421515663714073550,
    "position": 7,
    "children": 2,
}
STORED_PICKLE = bytes.fromhex(
    "8004954d000000000000008c106e647265732e5f67656e657261746f72948c125f726573746f72655f67656e"
    "657261746f72949394284b018a0956d4fc01e543d5f4008a08cebb1c415eaa7b2f4b074b024e4e749452942e"
)


def test_stored_states_give_the_numbers_that_they_gave(cpu):
    for rng in [generator_at(**STORED_STATE), pickle.loads(STORED_PICKLE)]:
        assert rng.state == STORED_STATE
        found = [rng.random(), rng.normal(), rng.integers(1000), rng.spawn(1)[0].integers(1000)]
        assert [x.item() for x in found] == [0.2787892622968433, 0.07053790886439583, 48, 934]
    assert nd.random.default_rng(2027).state["key"] == STORED_STATE["key"]


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        (STORED_STATE | {"version": 2}, ValueError, "version"),
        (STORED_STATE | {"position": -1}, ValueError, "range"),
        (STORED_STATE | {"key": 0.5}, TypeError, "integer"),
        (np.random.default_rng(0).bit_generator.state, ValueError, "lacks"),
        (7, TypeError, "dict"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(state, error, words):
    rng = nd.random.default_rng(1)
    with pytest.raises(error, match=words):
        rng.state = state
    assert rng.state == nd.random.default_rng(1).state


def test_a_generator_is_a_resource(cpu):
    with nd.NDManager() as m:
        rng, kept = nd.random.default_rng(12), m.keep(nd.random.default_rng(12))
        assert rng.manager is rng.spawn(1)[0].manager is kept.random(3).manager is m
        pending = m.keep(rng.random(10_000))
    assert rng.closed
    for use in [rng.random, lambda: rng.spawn(1), lambda: rng.state, lambda: pickle.dumps(rng)]:
        with pytest.raises(nd.ClosedError, match="Generator"):
            use()
    np.testing.assert_array_equal(
        pending, expected_uniform(kept.state | {"position": 0}, 10_000, "float64")
    )


def test_outside_any_block_a_draw_belongs_to_its_operand_or_its_generator():
    ours, theirs = nd.NDManager("cpu"), nd.NDManager("opencl")
    rng = nd.random.Generator(1, manager=ours, device="cpu")
    made = [
        rng.random(),
        rng.normal(1, 2, 3),
        rng.gamma(2, dtype="f4"),
        rng.integers(5, dtype="i1"),
    ]
    made += [
        rng.permutation(4),
        rng.choice([1, 2], 3),
        rng.multinomial(3, [0.5, 0.5]),
        *rng.spawn(1),
    ]
    assert all(x.manager is ours for x in made)
    x = theirs.ones(3)
    for y in [rng.normal(x), rng.poisson(x), nd.dropout(x, rng=rng), nd.random.normal(scale=x)]:
        assert (y.manager, y.device) == (theirs, theirs.device)
    ours.close()
    theirs.close()
