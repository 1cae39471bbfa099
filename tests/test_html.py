"""HTML displays: what they show, what they fetch, and that they never get in the way."""

import base64
import io
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.sparse
from PIL import Image

import ndres as nd
from ndres import _formats, _html

HOSTILE = """<script>alert(1)</script>"'><img src=x onerror=y>&amp;\udc80"""
TAGS = "b div img path pre span style svg table tbody td th thead tr"


class Page(HTMLParser):
    """A display as a browser would read it. Its tags must be known ones, and balanced."""

    def __init__(self, thing):
        super().__init__()
        self.source = thing._repr_html_()
        self.source.encode()
        self.text, self.rows, self.elements, self.open = "", [], [], []
        self.feed(self.source)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in TAGS.split() and not any(name.startswith("on") for name in attributes)
        assert attributes.get("src", "data:").startswith("data:")
        self.elements.append((tag, attributes))
        self.open += [tag] * (tag != "img")
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "style" not in self.open:
            self.text += data
        if {"td", "th"} & set(self.open):
            self.rows[-1][-1] += data

    def only(self, tag):
        (found,) = [attributes for name, attributes in self.elements if name == tag]
        return found

    def pixels(self):
        data = base64.b64decode(self.only("img")["src"].partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(data)))

    def points(self):
        return np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", self.only("path")["d"]), float)

    def elements_by_index(self):
        """The table of a matrix, by the indices in its margins."""
        header, *rows = self.rows
        return {
            (int(row[0]), int(column)): cell
            for row in rows
            for column, cell in zip(header[1:], row[1:], strict=True)
            if row[0] != "⋮" and column != "…"
        }


def downloaded(device, action):
    before = nd.stats(device)["bytes_to_host"]
    action()
    return nd.stats(device)["bytes_to_host"] - before


def test_an_array_shows_its_facts_and_corners(device):
    host = np.arange(600, dtype="int32").reshape(20, 30)
    with nd.NDManager(name="model"):
        x = nd.array(host)
        x.name = "weights"
        page = Page(x)
    for fact in "'weights'", "(20, 30)", "int32", "2.34 KiB", device.name, "NDManager 'model'":
        assert fact in page.text
    rows, columns = [0, 1, 2, 17, 18, 19], [0, 1, 2, 27, 28, 29]
    assert page.elements_by_index() == {(i, j): str(host[i, j]) for i in rows for j in columns}


def test_corners_are_right_for_any_view(cpu):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 24, rng.integers(2, 5))
        key = tuple(slice(None, None, rng.choice([1, -1, 2, -3])) for _ in shape)
        order = rng.permutation(len(shape))
        host = rng.integers(-999, 999, shape)
        page = Page(nd.array(host)[key].transpose(order))
        host = host[key].transpose(order)
        if host.ndim > 2:
            host = eval("host" + re.search(r"slice (\[.*?\])", page.text)[1])
        shown = page.elements_by_index()
        assert (host.shape[0] - 1, host.shape[1] - 1) in shown
        assert shown == {index: str(host[index]) for index in shown}


def test_an_image_is_shown_along_its_longest_axes(cpu):
    assert "slice [:, :, 0]" in Page(nd.zeros((30, 40, 3))).text


def test_a_rounded_number_keeps_its_digits_for_the_pointer(cpu):
    page = Page(nd.array([1 / 3, 2.0]))
    assert page.rows[1] == ["0.33333", "2"]
    assert [a["title"] for _, a in page.elements if "title" in a] == [repr(1 / 3)]


def test_a_heat_map_is_lighter_where_values_are_greater(cpu):
    host = np.random.default_rng(0).permutation(12).reshape(3, 4).astype(float)
    host[host == 5], host[host == 6] = np.nan, np.inf
    page = Page(nd.array(host))
    pixels, finite = page.pixels(), np.isfinite(host)
    assert np.array_equal(pixels[..., 3] == 255, finite) and "2 of 12 not finite" in page.text
    lightness = pixels[finite][:, :3] @ [0.2126, 0.7152, 0.0722]
    assert np.array_equal(np.argsort(lightness), np.argsort(host[finite]))
    assert page.only("img")["alt"] == "heat map from 0 to 11"


@pytest.mark.parametrize("scale", [1, 1e308, 1e-320])
def test_a_line_plot_follows_the_values_at_any_scale(cpu, scale):
    host = np.sin(np.arange(1000) / 50)
    page = Page(nd.array(host * scale))
    assert "sampled at [::4]" in page.text
    assert np.corrcoef(page.points()[:, 1], host[::4])[0, 1] < -0.999


def test_a_line_breaks_at_values_that_are_not_finite(cpu):
    path = Page(nd.array([1, 2, np.nan, 3, np.inf, 4, 5])).only("path")["d"]
    assert re.findall("[ML]", path) == list("MLMML")


@pytest.mark.parametrize("dtype", [*nd.__array_namespace_info__().dtypes(), "float16", "bfloat16"])
def test_every_dtype_and_odd_shape_is_shown(cpu, dtype):
    dtype = getattr(nd, dtype)
    for shape in (), (0,), (3, 0, 2), (1,), (1, 1), (9,), (9, 1), (1, 9, 9), (2,) * 12:
        page = Page(nd.ones(shape, dtype))
        assert str(shape or "0-d") in page.text and "Error" not in page.text
        has_picture = any(tag in ("img", "svg") for tag, _ in page.elements)
        assert has_picture == (np.prod(shape) > 1)


def test_values_without_a_range_or_an_order_are_shown(cpu):
    with np.errstate(all="raise"):
        assert "6 of 6 not finite" in Page(nd.full((2, 3), np.nan)).text
        page = Page(nd.array([3 + 4j, 1j]))
    assert page.rows[1] == ["3+4j", "0+1j"] and "magnitudes" in page.text
    assert page.only("svg")["aria-label"] == "line plot from 1 to 5"
    assert "1.0000001" in Page(nd.array([1, 1.0000001])).only("svg")["aria-label"]
    assert Page(nd.array([2**63 - 1, 0])).rows[1][0] == str(2**63 - 1)


def test_an_array_of_any_size_makes_a_small_page(cpu):
    page = Page(nd.broadcast_to(nd.arange(10**4.0), (10**6, 10**6, 10**4)))
    assert "71.1 PiB" in page.text and len(page.source) < 20_000 and "Error" not in page.text


def test_only_what_is_shown_is_downloaded():
    with nd.NDManager("opencl") as manager:
        host = np.arange(4_000_000, dtype="float32")
        vector = nd.array(host)
        matrix, buffer = vector.reshape(2000, 2000), vector.buffer
        sparse = nd.sparse.csr_array(scipy.sparse.eye_array(500_000, dtype="float32"))
        for thing, most in [
            (matrix, 4 * (6 * 6 + 64 * 64)),
            (vector, 4 * (6 + 256)),
            (buffer, 4 * (6 + 256)),
            (sparse, 4 * 6 + (8 + 4) * (6 + 2048) + 256),
        ]:
            assert 0 < downloaded(manager.device, thing._repr_html_) <= most
        assert Page(matrix).elements_by_index()[1999, 1997] == "4e+06"
        assert Page(sparse).rows[-1] == ["499999", "499999", "1"]
        for thing in manager, manager.device, nd.NDList([matrix]), nd.memory_report():
            assert downloaded(manager.device, thing._repr_html_) == 0


def test_a_process_imports_little_and_shows_what_a_limited_device_holds(monkeypatch):
    """Three things in one process, since starting OpenCL is slow."""
    code = """
import sys, numpy as np, ndres as nd
assert not {"IPython", "html", "ndres._plots", "ndres._cell_scope"} & set(sys.modules)
pocl = next(device for device in nd.devices() if "Portable" in device.description)

doubles = nd.array(np.arange(1e6) * (1 + 2j), device=pocl)
assert doubles.dtype == "complex128" and not pocl.has_float64
with nd.fallback("error"):
    assert "(999999+1999998j)" in doubles._repr_html_()
assert nd.stats(pocl)["bytes_to_host"] <= 16 * (6 + 256)

poisoned = nd.atanh(nd.array(np.ones(10, "float32"), device=pocl))
assert "DeviceError" in poisoned._repr_html_() and "(10,)" in poisoned._repr_html_()
assert not {"IPython", "matplotlib", "PIL"} & set(sys.modules)
"""
    monkeypatch.setenv("NDRES_OPENCL_MASK", "float64")
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-D_cl_atanh=missing")  # which then cannot link
    subprocess.run([sys.executable, "-c", code], check=True)


def one_of_each():
    x = nd.arange(200.0).reshape(10, 20)
    sparse = [x.to_sparse(format) for format in ("csr", "csc", "coo", "row_sparse")]
    return [x, x.buffer, nd.array([["a", "b"]]), nd.NDList([x]), *sparse, nd.Workspace()]


def test_a_capped_manager_is_left_as_it_was(cpu):
    with nd.NDManager() as manager:
        things = [*one_of_each(), manager, manager.device, nd.memory_report()]
        manager.cap()
        before = manager.parent.dump(), nd.stats()["live_bytes"]
        assert not [thing for thing in things if "Error" in Page(thing).text]
        assert (manager.parent.dump(), nd.stats()["live_bytes"]) == before


def test_what_is_closed_says_so(cpu):
    with nd.NDManager(name="step") as manager:
        things = one_of_each()
    assert all("closed" in Page(thing).text for thing in [*things, manager])
    assert "(10, 20)" in Page(things[0]).text and "by NDManager 'step'" in Page(things[0]).text


def test_a_whole_with_a_closed_part_is_shown(cpu):
    for thing in one_of_each()[2:-1]:
        thing.resource_arrays()[0].close()
        assert "closed" in Page(thing).text


def test_values_that_cannot_be_computed_are_not_lost(cpu):
    product = nd.ones((500, 2)) @ nd.ones((2, 500))
    nd.set_memory_limit(nd.stats()["live_bytes"])
    try:
        page = Page(product)
    finally:
        nd.set_memory_limit(None)
    assert "MemoryError" in page.text and "(500, 500)" in page.text
    assert Page(product).elements_by_index()[499, 499] == "2"


def test_a_tracked_array_is_shown_and_keeps_its_gradient(cpu):
    w = nd.arange(100.0).reshape(10, 10)
    w.requires_grad = True
    with nd.GradientCollector() as collector:
        y = w * w
        assert "requires grad" in Page(w).text
        assert Page(y).elements_by_index()[9, 9] == "9801"
        assert Page(y.buffer).rows[1][-1] == "9801"
        assert Page(y.sum()).text.endswith("328350.0")
        collector.backward(y)
    assert nd.array_equal(w.grad, 2 * w)


def test_names_and_strings_stay_text(cpu):
    with nd.NDManager() as manager:
        things = [*one_of_each(), manager]
        for thing in things:
            thing.name = HOSTILE[:-1]
        for thing in [*things, nd.memory_report(top=100)]:
            assert "<script>alert(1)</script>" in Page(thing).text
        assert Page(nd.array([HOSTILE[:30]])).rows[1] == [repr(HOSTILE[:30])]
    assert _html.tag("b", "\udc80<", title='"') == '<b title="&quot;">\\udc80&lt;</b>'


def test_strings_show_their_corners_and_are_cut(cpu):
    host = np.arange(2 * 30 * 40).astype(str).reshape(30, 2, 40)
    shown = Page(nd.array(host)).elements_by_index()
    assert len(shown) == 36 and shown == {(i, j): f"'{host[i, 0, j]}'" for i, j in shown}
    assert Page(nd.array("x" * 10**6)).text.endswith(f"'{'x' * 40}'…")
    assert "no elements" in Page(nd.array([], str)).text


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_a_sparse_matrix_shows_entries_and_their_pattern(cpu, format):
    host = scipy.sparse.random_array((40, 50), density=0.05, format=format, rng=0)
    page = Page(nd.sparse.from_scipy(host))
    assert "100 stored (5%)" in page.text
    assert np.array_equal(page.pixels()[..., 3] > 0, host.toarray() != 0)
    entries = [row for row in page.rows[1:] if row[0] != "⋮"]
    assert len(entries) == 6
    assert all(f"{host.toarray()[int(i), int(j)]:.5g}" == value for i, j, value in entries)
    assert "no stored values" in Page(nd.zeros((3, 0)).to_sparse(format)).text


def test_stored_rows_have_their_own_numbers(cpu):
    host = np.zeros((100, 2), int)
    host[[7, 42]] = [[1, 2], [3, 4]]
    shown = Page(nd.array(host).to_sparse("row_sparse")).elements_by_index()
    assert shown == {(7, 0): "1", (7, 1): "2", (42, 0): "3", (42, 1): "4"}


def test_a_manager_is_a_tree_with_bytes_and_runs_nothing(cpu):
    with nd.NDManager(name="model") as model:
        small = nd.array(np.zeros(100, "uint8"))
        inner = nd.Workspace(name="step", max_size=1 << 20)
        large = inner.ones(512 * 1024, "uint8")
        view = small[1:]
        kernels = nd.stats()["kernels"]
        page = Page(model)
        assert nd.stats()["kernels"] == kernels
        assert [row[:4] for row in page.rows[1:]] == [
            ["Workspace 'step'", "cpu", "generation 0, 0 B reserved, at most 1 MiB", "512 KiB"],
            [large._describe(), "cpu", "pending", "512 KiB"],
            [small._describe(), "cpu", "", "100 B"],
            [view._describe(), "cpu", "shares a block", ""],
        ]


def test_a_wide_or_deep_tree_makes_a_small_page(cpu):
    with nd.NDManager() as top:
        arrays = [nd.empty(100, "uint8") for _ in range(1010)]
        assert [cell for cell in Page(top).rows[-1] if cell] == ["and 1,000 more", "97.7 KiB"]
        assert "and 950 more" in Page(nd.NDList(arrays)).text
        manager = top
        for _ in range(3000):
            manager = manager.sub_manager()
        arrays.append(manager.empty(1000, "uint8"))
        assert 60 < len(Page(top).rows) < 70


def test_a_buffer_a_device_and_a_report_show_their_facts(device):
    buffer = nd.DataBuffer.from_data([1, 2, 3], "int16")
    buffer.reserve(500)
    page = Page(buffer)
    assert page.rows[1] == ["1", "2", "3"]
    assert all(fact in page.text for fact in ("3 elements", "int16", "capacity 500", buffer.mode))
    live = _formats.format_bytes(nd.stats()["live_bytes"])
    assert device.description in Page(device).text and ["live", live, ""] in Page(device).rows
    assert Page(nd.memory_report(device)).rows[1][:2] == [device.name, live]


def test_other_resources_keep_their_own_repr(cpu):
    class Layer(nd.NDResource):
        pass

    assert Layer()._repr_html_() is None
    assert nd.NDList.__new__(nd.NDList)._repr_html_() is None


def test_sizes_and_times_have_three_digits():
    sizes = [0, 999, 1000, 1536, -(2**20), 2**63]
    expected = ["0 B", "999 B", "0.977 KiB", "1.5 KiB", "-1 MiB", "8 EiB"]
    assert list(map(_formats.format_bytes, sizes)) == expected
    times = [2.5e-6, 0.0009996, 0.25, 4000]
    assert list(map(_formats.format_seconds, times)) == ["2.5 µs", "1 ms", "250 ms", "4,000 s"]
