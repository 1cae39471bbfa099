"""The docs say what is so."""

import inspect
import re
import runpy
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ndres as nd
from ndres._cli import sweep
from ndres._cli.calls import CALLS
from ndres._cli.libraries import Ndres

DOCS = Path(__file__).parent.parent / "docs"
generator = SimpleNamespace(**runpy.run_path(str(DOCS / "generate_reference.py")))
REFERENCE = generator.PAGE.read_text(encoding="utf-8")
MAPPING = (DOCS / "djl-and-nd4j.md").read_text(encoding="utf-8")

PUBLIC = generator.public(nd) | {
    f"{module.__name__.removeprefix('ndres.')}.{name}": thing
    for module in generator.SUBMODULES
    for name, thing in generator.public(module).items()
}


def falls_back(text, names):
    with nd.fallback("error"):
        try:
            eval(text, names)
        except nd.DeviceError as error:
            assert "fallback policy" in str(error)
            return True
    return False


def test_the_reference_is_current():
    assert generator.render() == REFERENCE, "run python docs/generate_reference.py"


def test_the_reference_has_every_public_name():
    assert not [name for name in PUBLIC if not re.search(rf"`{name}[`(]|## {name}\n", REFERENCE)]


def test_every_public_name_has_a_docstring():
    things = {name: x for name, x in PUBLIC.items() if callable(x) or inspect.ismodule(x)}
    del things["ufunc"]  # whose instances each have their own
    for kind in (*generator.CLASSES, nd.ufunc, nd.sparse.SparseArray):
        things |= {f"{kind.__name__}.{name}": x for name, x in generator.public(kind).items()}
    assert not [name for name, thing in things.items() if not inspect.getdoc(thing)]


def test_exactly_the_functions_so_marked_use_the_fallback(cpu):
    marked = set(re.findall(r"^\| `([\w.]+)\(.* \| fallback \|$", REFERENCE, re.M))
    found = {
        call.name
        for call in CALLS
        if falls_back(call.ours, sweep.namespace(Ndres(cpu), call, "float64", 1000))
    }
    assert found == marked and "linalg.inv" in marked


@pytest.mark.parametrize("name", generator.EXCEPTIONS)
def test_the_listed_exceptions_use_the_fallback(name):
    condition, example = generator.EXCEPTIONS[name]
    m = nd.array(np.eye(4), device="opencl" if "OpenCL" in condition else "cpu")
    assert falls_back(example, {**vars(nd), "m": m})


def test_every_name_on_the_page_for_djl_exists():
    owners = {"nd": nd, "x": nd.NDArray, "y": nd.NDArray, "buf": nd.DataBuffer}
    names = re.findall(r"\b(nd|x|y|buf)\.([\w.]*\w)", MAPPING)
    assert len(names) > 100
    for owner, name in names:
        attrgetter(name)(owners[owner])


@pytest.mark.parametrize(
    "page",
    [
        "../README.md",
        "architecture.md",
        "buffers.md",
        "dask.md",
        "files.md",
        "gradients.md",
        "kernels.md",
        "lifetimes.md",
        "memory.md",
        "numpy-sharing.md",
        "profiling.md",
        "random.md",
    ],
)
def test_the_examples_run(page):
    examples = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)
    assert examples
    exec("\n".join(examples), {})
