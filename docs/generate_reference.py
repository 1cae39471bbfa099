"""Writes reference.md from ndres's signatures and docstrings: python docs/generate_reference.py

A function is listed as running through the fallback if its docstring's first paragraph says so.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

import ndres as nd
from ndres.dask import DevicePlugin

PAGE = Path(__file__).with_name("reference.md")

# A heading, and the modules and C functions that come under it.
TOPICS = {
    "Devices and memory": "_fallback _resources sync devices default_device stats set_memory_limit "
    "_report trace_memory trim",
    "Dtypes": "_dtypes",
    "Files": "_files",
    "Notebooks": "_notebook",
    "Profiling": "_profile _explain",
    "PyOpenCL": "_pyopencl",
    "Creation": "_creation _dlpack array asarray astype copy empty empty_like zeros zeros_like "
    "ones ones_like full full_like arange linspace eye",
    "Views and shapes": "_shapes reshape ravel transpose permute_dims swapaxes moveaxis squeeze "
    "expand_dims flip broadcast_to matrix_transpose real imag diagonal unstack",
    "Joining and repeating": "_joining concatenate stack vstack hstack dstack column_stack "
    "tile repeat",
    "Selecting and storing": "_selecting copyto",
    "Other element-wise functions": "_elementwise where clip round",
    "Reductions and statistics": "_statistics _normalizing sum prod min max all any argmin argmax "
    "mean var std",
    "Scans": "_scans",
    "Sorting, sets and counting": "_sorting _sets _histograms",
    "Products": "_products _einsum matmul dot inner vdot vecdot trace",
    "Signals": "_signal",
    "Dropout": "random",
    "Gradients": "_gradients stop_gradient",
}
WITHOUT_WORK = ("Files", "Notebooks", "Profiling", "PyOpenCL", "Devices and memory", "Dtypes")
SUBMODULES = (nd.linalg, nd.fft, nd.special, nd.random, nd.sparse)
CLASSES = (
    nd.NDArray,
    nd.NDResource,
    nd.NDManager,
    nd.GradientCollector,
    nd.Workspace,
    nd.DataBuffer,
    nd.StringArray,
    nd.NDList,
    nd.Device,
    nd.random.Generator,
    nd.Profile,
    nd.Plan,
    nd.Kernel,
    nd.LocalMemory,
    nd.Archive,
    nd.compression.Compressed,
)
PREFIXES = {nd.random.Generator: "random.", nd.compression.Compressed: "compression."}

# What sends a function to the fallback that otherwise runs on the device, and such a call.
EXCEPTIONS = {
    "pad": ('modes such as "mean"', 'pad(m, 1, "mean")'),
    "histogram": ("named rules for bins, and complex input", 'histogram(m, "auto")'),
    "cross": ("vectors of two elements", "cross(m[:, :2], m[:, 2:])"),
    "linalg.matrix_power": ("negative powers", "linalg.matrix_power(m, -1)"),
    "searchsorted": ("complex input on OpenCL", "searchsorted(m[0] * 1j, m[1])"),
    **{
        name: ('`ord` 2, -2 and "nuc" of a matrix', f"{name}(m, ord=2)")
        for name in ("linalg.norm", "linalg.matrix_norm")
    },
    **{
        name: ('methods such as "hazen"', f'{name}(m, 0.5, method="hazen")')
        for name in ("quantile", "percentile", "nanquantile", "nanpercentile")
    },
}

INTRODUCTION = """\
# Reference

<!-- Written by generate_reference.py from the docstrings. -->

Every public name, after `import ndres as nd`. `help()` gives the whole docstring. `ndarray` is
`NDArray`, and most of NumPy's other names are [NumPy's own](differences.md).

"Runs on" is **device** where a function works on the device of its operands, and **fallback** where
NumPy runs it on the host, which `nd.fallback` can turn into a warning or an error. On `cpu`, sorts,
scans and transforms may use NumPy's routine on the array's own memory; that is not a fallback. On
a device without float64, any arithmetic in float64 or complex128 is a fallback.
"""

UFUNCS = """\
These compute what NumPy's or SciPy's functions of the same names do, and run on the device.

| Call | Functions |
|---|---|
| `f(x, /, out=None, *, dtype=None)` | {} |
| `f(x1, x2, /, out=None, *, dtype=None)` | {} |

They are of the type `ufunc`, and have the members below. `reduce` and `accumulate` use the fallback
for functions that are not associative. On OpenCL, `at` uses it for functions of one argument,
`pow`, half types and calls that change the dtype.
"""


def public(namespace: Any) -> dict[str, Any]:
    names = getattr(namespace, "__all__", vars(namespace))
    return {name: getattr(namespace, name) for name in sorted(names) if not name.startswith("_")}


def summary(thing: Any) -> str:
    paragraphs = (inspect.getdoc(thing) or "").split("\n\n")
    paragraph = paragraphs[1 if isinstance(thing, nd.ufunc) else 0]  # after its signature
    return " ".join(paragraph.split()).replace("|", "\\|")


def signature(thing: Any) -> str:
    """Without annotations or `self`. An attribute has none."""
    if isinstance(thing, nd.ufunc):
        return "(x, /)" if thing.nin == 1 else "(x1, x2, /)"
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return ""
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    text = str(inspect.Signature([parameter for parameter in bare if parameter.name != "self"]))
    return text.replace("<class 'int'>", "int").replace("<no value>", "...")


def runs_on(name: str, function: Any) -> str:
    if "through the fallback" in summary(function):
        return "fallback"
    return f"device; fallback for {EXCEPTIONS[name][0]}" if name in EXCEPTIONS else "device"


def with_aliases(things: dict[str, Any]) -> Iterator[tuple[str, list[str], Any]]:
    """Each thing once: its own name, and its others."""
    groups = defaultdict(list)
    for name, thing in things.items():
        groups[id(thing)].append(name)
    for name, thing in things.items():
        group, own = groups[id(thing)], getattr(thing, "__name__", None)
        if name == (own if own in group else group[0]):
            yield name, [other for other in group if other != name], thing


def table(things: dict[str, Any], prefix: str = "", with_place: bool = False) -> str:
    lines = ["| Name | Meaning |" + " Runs on |" * with_place, "|---|---|" + "---|" * with_place]
    for name, aliases, thing in with_aliases(things):
        also = "".join(f" Also `{prefix}{alias}`." for alias in aliases)
        place = f" {runs_on(prefix + name, thing)} |" if with_place else ""
        lines.append(f"| `{prefix}{name}{signature(thing)}` | {summary(thing)}{also} |{place}")
    return "\n".join(lines) + "\n"


def listing(things: dict[str, Any]) -> str:
    return ", ".join(
        f"`{name}`" + "".join(f" (`{alias}`)" for alias in aliases)
        for name, aliases, _ in with_aliases(things)
    )


def of_type(things: dict[str, Any], kind: Any) -> dict[str, Any]:
    return {name: thing for name, thing in things.items() if isinstance(thing, kind)}


def topic_of(function: Any) -> str:
    module = function.__module__.rpartition(".")[2]
    key = function.__name__ if inspect.isbuiltin(function) else module
    for topic, members in TOPICS.items():
        if key in members.split():
            return topic
    raise LookupError(f"add {key} to TOPICS")


def class_section(kind: type, functions: dict[str, Any]) -> str:
    """Members that are like a function of the same name are only named."""
    members = {name: member for name, member in public(kind).items() if summary(member)}
    shared = {
        name: member
        for name, member in members.items()
        if name in functions and summary(member) == summary(functions[name])
    }
    base = kind.__base__
    text = f"{summary(kind)}{' An `NDResource`.' if base is nd.NDResource else ''}\n\n"
    if kind not in (nd.NDArray, nd.NDResource):
        text = f"`{kind.__name__}{signature(kind)}`. {text}"
    own = {name: m for name, m in members.items() if name not in shared and not hasattr(base, name)}
    text += table(own) if own and kind is not nd.NDList else ""
    if shared:
        text += f"\nLike the functions of the same names: {listing(shared)}.\n"
    return text


def sections() -> Iterator[tuple[str, str]]:
    names = public(nd)
    functions = {name: thing for name, thing in names.items() if inspect.isroutine(thing)}
    for topic in TOPICS:
        if topic == "Other element-wise functions":
            ufuncs = of_type(names, nd.ufunc)
            by_arity = [{k: f for k, f in ufuncs.items() if f.nin == nin} for nin in (1, 2)]
            text = UFUNCS.format(*map(listing, by_arity))
            yield "Element-wise functions", f"{text}\n{table(public(nd.ufunc))}"
        members = {name: f for name, f in functions.items() if topic_of(f) == topic}
        text = table(members, with_place=topic not in WITHOUT_WORK)
        if topic == "Dtypes":
            constants = listing(of_type(names, float | None))
            text = f"Dtypes: {listing(of_type(names, np.dtype))}.\n\n{text}"
            yield "Constants", f"{constants}.\n"
        yield topic, text
    for module in SUBMODULES:
        name = module.__name__.partition(".")[2]
        members = {k: f for k, f in public(module).items() if not isinstance(f, type)}
        yield name, f"{summary(module)}\n\n{table(members, f'{name}.', with_place=True)}"
    for name, kind in of_type(public(nd.sparse), type).items():
        yield f"sparse.{name}", class_section(kind, {})
    text = table(of_type(public(nd.compression), FunctionType), "compression.")
    yield "compression", f"{summary(nd.compression)}\n\n{text}"
    yield "dask", f"From `ndres.dask`.\n\n{table({'DevicePlugin': DevicePlugin}, 'dask.')}"
    for kind in CLASSES:
        yield PREFIXES.get(kind, "") + kind.__name__, class_section(kind, functions)
    errors = {k: kind for k, kind in of_type(names, type).items() if issubclass(kind, Exception)}
    yield "Errors", f"{table(errors)}\n`linalg.LinAlgError` is NumPy's.\n"


def render() -> str:
    found = dict(sections())
    anchors = {title: re.sub("[,.]", "", title.lower()).replace(" ", "-") for title in found}
    contents = " · ".join(f"[{title}](#{anchor})" for title, anchor in anchors.items())
    body = [f"## {title}\n\n{text.strip()}\n" for title, text in found.items()]
    return "\n".join([INTRODUCTION, f"{contents}\n", *body])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
