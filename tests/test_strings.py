"""String arrays and UTF-8 buffers. The oracle is NumPy's StringDType."""

import copy
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd

TEXT = np.dtypes.StringDType()
WORDS = ["a", "é", "", "a\0", "\0", "a\0b", "日本語", "🙂", "e\u0301", " a", "x" * 300, "a"]


def assert_same(ours, expected):
    if isinstance(expected, str):
        assert type(ours) is str and ours == expected
    else:
        assert type(ours) is nd.StringArray
        assert (ours.shape, ours.tolist()) == (expected.shape, expected.tolist())


def test_a_utf8_buffer_is_offsets_and_then_bytes(device):
    buffer = nd.DataBuffer.from_strings(["a", "", "é\0"])
    assert (buffer.dtype, buffer.device) == (np.uint8, "cpu")
    assert bytes(buffer) == np.array([0, 1, 1, 4]).tobytes() + b"a\xc3\xa9\0"


@pytest.mark.parametrize("strings", [WORDS, [], [""], [""] * 9, ["\0" * 8], ["\0" * 16, ""]])
def test_a_utf8_buffer_gives_its_strings_back_from_any_device(device, strings):
    buffer = nd.DataBuffer.from_strings(iter(strings))
    assert buffer.to_strings() == strings
    assert nd.DataBuffer.from_data(buffer, device=device).to_strings() == strings


@pytest.mark.parametrize(
    ("offsets", "text"),
    [([], b""), ([1, 2], b"ab"), ([0, 3], b"ab"), ([0, 9, 2], b"ab"), ([0, -1, 2], b"ab")]
    + [([0, 1, 2], "é".encode())],
)
def test_a_damaged_utf8_buffer_is_refused(offsets, text):
    buffer = nd.DataBuffer.from_bytes(np.array(offsets, np.int64).tobytes() + text, "uint8")
    with pytest.raises(ValueError):
        buffer.to_strings()


def test_a_utf8_buffer_takes_only_strings():
    for strings, message in [("ab", "not a str"), (["a", b"b"], "element 1 is of type bytes")]:
        with pytest.raises(TypeError, match=message):
            nd.DataBuffer.from_strings(strings)
    with pytest.raises(TypeError, match="uint8"):
        nd.DataBuffer(1, "int64").to_strings()


@pytest.mark.parametrize("shape", [(12,), (3, 4), (2, 1, 6)])
@pytest.mark.parametrize("make", [nd.array, nd.asarray])
def test_text_becomes_a_string_array_on_the_host(device, make, shape):
    host = np.array(WORDS, TEXT).reshape(shape)
    for source in host, host.tolist(), host.astype(object), make(host):
        x = make(source)
        assert isinstance(x, nd.NDArray) and isinstance(x, nd.NDResource)
        assert (x.ndim, x.size, len(x), x.dtype) == (host.ndim, 12, len(host), TEXT)
        assert x.device == "cpu" and x.readonly
        assert_same(x, host)
        for back in x.to_numpy(), np.asarray(x):
            assert back.dtype == TEXT and back.tolist() == host.tolist()
        assert x.buffer.to_strings() == WORDS and x.buffer.readonly
        assert x.nbytes == 13 * 8 + len("".join(WORDS).encode())


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("é", None),
        (np.str_("a"), None),
        (("a", "b"), None),
        (np.array([["a\0b", "é"], ["", "c"]]).T, None),
        (np.array(["ab", "é"], ">U2")[::-1], None),
        (np.zeros((0, 3), "U1"), None),
        ([np.array(["a", "b"]), ["c", "d"]], None),
        ([], str),
        ([1, 2.5], TEXT),
        (["abc", "d"], "U2"),
    ],
)
def test_other_sources_are_read_as_numpy_reads_them(source, dtype):
    assert_same(nd.array(source, dtype), np.array(source, dtype))


def test_a_numeric_dtype_parses_text_as_numpy_does(cpu):
    for source in ["1.5", "2"], nd.array(["1.5", "2"]):
        assert_array_equal(nd.array(source, "float32"), np.float32([1.5, 2]), strict=True)
    assert nd.array(nd.array([1, 2]), str).tolist() == ["1", "2"]


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (["a", 1], TypeError, "element 1 is of type int"),
        (["a", None], TypeError, "NoneType"),
        (np.array(["a", None], np.dtypes.StringDType(na_object=None)), TypeError, "NoneType"),
        (np.ma.masked_array(["a", "b"], [0, 1]), TypeError, "masked"),
        ([["a"], ["b", "c"]], ValueError, "inhomogeneous"),
        (["\ud800"], UnicodeEncodeError, "surrogates"),
        ([b"a"], TypeError, "no dtype"),
    ],
)
def test_what_is_not_all_text_is_refused(source, error, message):
    with pytest.raises(error, match=message):
        nd.array(source)


def test_asarray_keeps_a_string_array_and_array_copies_it():
    x = nd.array(WORDS)
    assert nd.asarray(x) is nd.asarray(x, copy=False) is x.to_device("cpu") is x
    assert nd.array(x).buffer.storage_id != x.buffer.storage_id
    with pytest.raises(ValueError, match="copy=False"):
        nd.asarray(np.array(["a"]), copy=False)
    for move in lambda: nd.array(["a"], device="opencl"), lambda: x.to_device("opencl"):
        with pytest.raises(TypeError, match="strings stay on cpu"):
            move()


def random_key(rng, shape):
    def item(length):
        choices = [
            int(rng.integers(-length, length)),
            slice(*rng.integers(-5, 5, 2).tolist(), int(rng.choice([-2, -1, 1, 2]))),
            rng.integers(-length, length, 2).tolist(),
            slice(None),
        ]
        return choices[rng.integers(len(choices))]

    key = [item(length) for length in shape[: rng.integers(len(shape) + 1)]]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return (*key, ...) if rng.random() < 0.2 else tuple(key)


def test_indexing_is_numpys():
    rng = np.random.default_rng(0)
    host = np.array(WORDS, object).reshape(2, 3, 2)
    x = nd.array(host)
    for _ in range(500):
        key = random_key(rng, host.shape)
        assert_same(x[key], host[key])


def test_integers_masks_and_arrays_of_any_device_index(device):
    x, host = nd.array(WORDS), np.array(WORDS, object)
    assert [x[i] for i in range(-12, 12)] == WORDS * 2 and list(x) == WORDS
    assert x[np.int8(1)] == x[nd.array(1)] == x.item(1) == "é"
    assert_same(x[nd.array([[3], [1]])], host[[[3], [1]]])
    assert_same(x[x != "a"], host[host != "a"])
    assert [row.tolist() for row in x.reshape(2, 6)] == [WORDS[:6], WORDS[6:]]
    for key in 12, -13, 2**70, (0, 0), [12], [True], 1.5, "a":
        with pytest.raises(IndexError):
            x[key]


def test_shapes_can_be_changed():
    x, host = nd.array(WORDS), np.array(WORDS, object)
    assert_same(x.reshape(3, -1).T.ravel(), host.reshape(3, -1).T.ravel())
    assert_same(x.reshape((2, 3, 2)).transpose(1, 0, 2), host.reshape(2, 3, 2).transpose(1, 0, 2))
    with pytest.raises(ValueError, match="reshape"):
        x.reshape(5)


def test_an_array_without_axes_holds_one_string():
    x = nd.array("é\0")
    assert (x.shape, x.item(), x.tolist(), x[()], str(x)) == ((), *["é\0"] * 4)
    assert x and not nd.array("") and x == "é\0"
    for use in len, iter:
        with pytest.raises(TypeError):
            use(x)
    with pytest.raises(ValueError):
        bool(nd.array(["a", "b"]))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne])
def test_comparison_broadcasts_and_sees_every_byte(device, compare):
    x, host = nd.array(WORDS), np.array(WORDS, object)
    column = host[:, None]
    for other in *WORDS, WORDS[::-1], ["a"], column, column.astype(TEXT), 1, ["a", None] * 6:
        expected = compare(host, np.array(other, object))
        result = compare(x, other)
        assert type(result) is nd.NDArray and result.device == "cpu"
        assert_array_equal(result, expected, strict=True)
    assert_array_equal(compare(nd.array(column), x), compare(column, host), strict=True)
    assert_array_equal(compare("a", x), compare("a", host), strict=True)
    with pytest.raises(ValueError, match="broadcast"):
        compare(x, ["a", "b"])


def test_whole_arrays_can_be_compared_and_searched():
    x = nd.array(WORDS)
    assert "a\0" in x and "b" not in x and 1 not in x
    assert nd.content_equals(x, x.copy()) and nd.array_equal(WORDS, x) and np.array_equal(x, x)
    for other in x[::-1], x[1:], nd.zeros(12), None:
        assert not nd.array_equal(x, other) and not nd.content_equals(x, other)


def test_numpys_functions_read_a_string_array():
    x = nd.array(["b", "a"])
    assert np.sort(x).tolist() == ["a", "b"] and np.strings.upper(x).tolist() == ["B", "A"]
    assert np.where(x == "a", x, "-").tolist() == ["-", "a"]


@pytest.mark.parametrize(
    "use",
    [
        *["x + x", "x * 2", "-x", "x < x", "x @ x", "nd.ones(2) + x", "x.sum()", "x.real"],
        *["x.astype(int)", "nd.exp(x)", "nd.sum(x)", "nd.sort(x)", "nd.median(x)", "hash(x)"],
        *["nd.concatenate([x, x])", "nd.zeros_like(x)", "x.__setitem__(0, 'c')", "float(x)"],
        *["nd.NDArray.sum(x)", "nd.StringArray(['a'])", "memoryview(x)"],
    ],
)
def test_what_strings_lack_raises_type_error(cpu, use):
    x = nd.array(["1", "2"])
    with pytest.raises(TypeError, match="(?i)string"):
        eval(use, {"nd": nd, "x": x})
    assert not hasattr(x, "sum")


def test_strings_print_as_numpys_do():
    assert repr(nd.array(["a", "é\0"])) == "StringArray(['a', 'é\\x00'])"
    assert repr(nd.array(np.zeros((0, 2), "U1"))) == "StringArray([], shape=(0, 2))"
    for shape in (2, 3), (50, 50):
        host = np.arange(np.prod(shape)).astype("U4").reshape(shape)
        assert str(nd.array(host)) == str(host)
    assert repr(nd.array(host)).endswith("'2499']], shape=(50, 50))")


def test_a_manager_frees_its_string_arrays(cpu):
    before = nd.stats()["live_bytes"]
    with nd.NDManager() as m:
        x = nd.array(WORDS)
        x.name = "words"
        kept = m.keep({"part": x[1:3]})["part"]
        assert x.manager is m and m.live_bytes == x.nbytes
    assert kept.tolist() == WORDS[1:3] and repr(x) == "<closed StringArray 'words': shape=(12,)>"
    for use in list, nd.array, nd.asarray, np.asarray, pickle.dumps, lambda x: x[0], kept.__eq__:
        with pytest.raises(nd.ClosedError, match="StringArray 'words'"):
            use(x)
    kept.close()
    assert nd.stats()["live_bytes"] == before


def test_string_arrays_have_owners_as_other_arrays_do():
    owner, other = nd.NDManager("opencl"), nd.NDManager()
    with nd.NDManager() as capped:
        capped.cap()
        x = owner.array(WORDS)
        assert "a" in x and ["a"] in x and repr(x)
    assert x.manager is x[:1].manager is (x == "a").manager is nd.array(x).manager is owner
    with x.temp_attach(other):
        assert x.manager is other and other.live_bytes == x.nbytes
    nd.NDList([x]).attach(other)
    owner.close()
    assert x.tolist() == WORDS
    other.close()
    assert x.closed


def test_a_workspace_reuses_the_memory_of_strings(cpu):
    workspace = nd.Workspace()
    with workspace:
        x = nd.array(WORDS)
        assert x.manager is workspace and x.buffer.in_workspace
    assert x.closed


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_and_copies_keep_shape_name_and_every_byte(protocol):
    for host in (
        np.array(WORDS, object).reshape(3, 4),
        np.array("a\0", object),
        np.zeros((2, 0), TEXT),
    ):
        x = nd.array(host)
        x.name = "words"
        for twin in pickle.loads(pickle.dumps(x, protocol)), copy.copy(x), copy.deepcopy(x):
            assert_same(twin, host)
            assert twin.name == "words"


SAMPLE = bytes.fromhex(
    "80049573000000000000008c0e6e647265732e5f737472696e6773948c105f726573746f72655f737472696e6773"
    "949394284b014b024b02869443280000000000000000010000000000000001000000000000000400000000000000"
    "080000000000000094430861c3a900f09f9982948c0673616d706c6594749452942e"
)


def test_a_stored_pickle_of_version_1_loads():
    x = pickle.loads(SAMPLE)
    assert (x.tolist(), x.name) == ([["a", ""], ["é\0", "🙂"]], "sample")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, 2, "version 2"),
        (1, (2**40,), "do not match"),
        (3, b"a\xc3", "do not match"),
        (2, np.array([0, 4, 3], "<i8").tobytes(), "bytes 0 to 4 of 3"),
        (2, np.array([0, 2, 3], "<i8").tobytes(), "utf-8"),
    ],
)
def test_a_damaged_pickle_is_refused(place, value, message):
    restore, fields = nd.array(["a", "é"]).__reduce_ex__(5)
    with pytest.raises(ValueError, match=message):
        restore(*fields[:place], value, *fields[place + 1 :])
