"""Time array programs beside NumPy, PyTorch, JAX, CuPy and PyOpenCL, and check the results.

The exit status is 1 if a result is wrong.
"""

import argparse
import importlib.util
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

import ndres as nd
from ndres._cli import (
    chunked,
    draws,
    embedding,
    estimators,
    files,
    gradients,
    overheads,
    products,
    sparse,
    sweep,
    transfers,
)
from ndres._cli.field_programs import FIELD_PROGRAMS
from ndres._cli.info import find_device
from ndres._cli.libraries import OPERANDS, PEERS, Library, Ndres
from ndres._cli.measure import Measurement, measure, reference_outputs
from ndres._cli.output import CommandError, Table, format_bytes, format_seconds
from ndres._cli.programs import PROGRAMS

# Parts that time one feature beside its peers, and return the cases with a wrong result.
FEATURES: dict[str, Callable[[Ndres, list[Library], float], list[str]]] = {
    "gradients": gradients.run,
    "products": products.run,
    "transfers": transfers.run,
    "random": draws.run,
    "sparse": sparse.run,
    "files": files.run,
    "embedding": embedding.run,
    "sklearn": estimators.run,
    "dask": chunked.run,
}
PARTS = ["programs", "small", "copy", "sweep", *FEATURES]
DEFAULT_PARTS = ["programs", "small", "copy"]
SIZES = [100_000, 1_000_000, 10_000_000]
SMALLEST_SIZE = 16
SMALLEST_PROGRAM_SIZE = 1000
SETS = {"first": PROGRAMS, "second": FIELD_PROGRAMS}
RIVALS = {"numpy": "NumPy", "best": "the fastest peer"}
SUMMARIES = RIVALS | {"pyopencl": "PyOpenCL, on what it can express"}

# The error allowed, over the largest value of an output. Peers get more, since some add up long
# columns in order: their check is there to show that they did the same work.
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
PEER_SLACK = 500

LEGEND = """
Times are the best of repeated warm runs, from resident operands to finished outputs. Outputs are
checked against NumPy's in float64. "vs best" is against the fastest peer on that row.
"traffic" is ndres's rate, counting each operand and output once.
"peak" is the memory held beyond the operands, outputs included: ndres's pool, and NumPy's arrays as
tracemalloc sees them. Other peers, drivers, BLAS and threads' own work space are not measured."""
FIRST_RUN_LEGEND = """\
"first" is the first run. It includes building "built" kernels, which the driver may have cached."""


def parse_size(text: str) -> int:
    try:
        size = int(float(text))
    except (ValueError, OverflowError):
        size = 0
    if size < SMALLEST_SIZE:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least {SMALLEST_SIZE}")
    return size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", help="where ndres runs; beside OpenCL, peers use a GPU if they have one")
    add("--parts", nargs="+", choices=PARTS, help=f"default: {' '.join(DEFAULT_PARTS)}")
    names = [*SETS, *PROGRAMS, *FIELD_PROGRAMS]
    add("--programs", nargs="+", choices=names, metavar="NAME", help=", ".join(names))
    add("--operands", choices=list(OPERANDS), default="owned", help="how ndres holds them")
    add("--functions", nargs="+", metavar="NAME", help="to sweep, such as sort, fft.rfft, indexing")
    add("--sizes", nargs="+", type=parse_size, help="default: 1e5 1e6 1e7; to sweep, 16 1e4 1e7")
    add("--dtypes", nargs="+", choices=list(TOLERANCE), help="default: both; to sweep, the wider")
    add("--peers", nargs="*", choices=list(PEERS), help="default: those that are installed")
    add("--seconds", type=float, default=0.1, help="how long to repeat each timing; default: 0.1")


def load_peers(names: list[str] | None, use_gpu: bool) -> list[Library]:
    """The peers named, or all that are installed and work."""
    installed = [name for name in PEERS if importlib.util.find_spec(name)]
    peers = []
    for name in installed if names is None else dict.fromkeys(names):
        try:
            peers.append(PEERS[name](use_gpu))
        except (ImportError, RuntimeError) as error:
            if names is not None:
                raise CommandError(f"cannot use {name}: {error}") from error
            print(f"{name} is left out: {error}")
    return peers


@dataclass(frozen=True)
class Comparison:
    """One program, dtype and size on every library."""

    name: str
    label: str
    dtype: str
    ours: Measurement
    peers: dict[str, Measurement]
    kernels_built: int

    def speed_up(self, peer: str) -> float | None:
        """Against that peer, or against the fastest for "best". None if it was not timed."""
        times = [m.best_seconds for name, m in self.peers.items() if peer in (name, "best")]
        return min(times) / self.ours.best_seconds if times else None

    def faults(self) -> list[str]:
        return [
            f"{self.label}: {name} is off by {result.error:.1e}"
            for name, result in {"ndres": self.ours, **self.peers}.items()
            if result.error > TOLERANCE[self.dtype] * (PEER_SLACK if name in self.peers else 1)
        ]

    def cells(self, peers: list[Library], with_first_run: bool) -> list[str]:
        results = [self.ours, *(self.peers.get(peer.name) for peer in peers)]
        cells = [format_seconds(m.best_seconds) if m else "-" for m in results]
        cells += [f"{ratio:.2f}x" if ratio else "-" for ratio in map(self.speed_up, RIVALS)]
        numpy_peak = self.peers["numpy"].peak_bytes if "numpy" in self.peers else None
        cells += [f"{format_bytes(self.ours.moved_bytes / self.ours.best_seconds)}/s"]
        cells += [format_bytes(self.ours.peak_bytes), format_bytes(numpy_peak)]
        if with_first_run:
            cells += [format_seconds(self.ours.first_seconds), str(self.kernels_built)]
        return [*cells, "WRONG" if self.faults() else ""]


def compare(
    ndres: Ndres, peers: list[Library], name: str, dtype: str, size: int, seconds: float
) -> Comparison:
    program, inputs = (PROGRAMS | FIELD_PROGRAMS)[name]
    hosts = inputs(np.random.default_rng(0), size, dtype)
    expected = reference_outputs(program, hosts)
    compiles = nd.stats(ndres.device)["compiles"]
    ours = measure(ndres, program, hosts, expected, seconds)
    able = [peer for peer in peers if peer.can_express(program, hosts)]
    theirs = {peer.name: measure(peer, program, hosts, expected, seconds) for peer in able}
    built = nd.stats(ndres.device)["compiles"] - compiles
    return Comparison(name, f"{name}, {dtype}, {size:,}", dtype, ours, theirs, built)


def summarise(comparisons: list[Comparison]) -> None:
    for rival, title in SUMMARIES.items():
        ratios = [(ratio, c.label) for c in comparisons if (ratio := c.speed_up(rival))]
        if ratios:
            mean = geometric_mean(ratio for ratio, _ in ratios)
            worst, label = min(ratios)
            print(f"Against {title}: geometric mean {mean:.2f}x, worst {worst:.2f}x ({label})")


def time_programs(ndres: Ndres, peers: list[Library], options: argparse.Namespace) -> list[str]:
    """Returns the cases with a wrong result."""
    if min(options.sizes or SIZES) < SMALLEST_PROGRAM_SIZE:
        raise CommandError(f"programs need sizes of at least {SMALLEST_PROGRAM_SIZE}")
    on_opencl = ndres.device != "cpu"
    print(LEGEND + (f"\n{FIRST_RUN_LEGEND}" if on_opencl else ""))
    names = [name for asked in options.programs or SETS for name in SETS.get(asked, [asked])]
    columns = {"program": max(map(len, names)), **{each.name: 7 for each in [ndres, *peers]}}
    columns |= {f"vs {rival}": 0 for rival in RIVALS} | {"traffic": 9, "peak": 7, "numpy peak": 0}
    columns |= {"first": 7, "built": 0} if on_opencl else {}
    comparisons = []
    for dtype, size in itertools.product(options.dtypes or TOLERANCE, options.sizes or SIZES):
        print(f"\n{dtype}, {size:,} elements")
        table = Table({**columns, "": 0})
        for name in names:
            comparisons.append(compare(ndres, peers, name, dtype, size, options.seconds))
            table.row(name, *comparisons[-1].cells(peers, with_first_run=on_opencl))
        summarise(comparisons[-len(names) :])
    if peers and len(comparisons) > len(names):
        print("\nAll dtypes and sizes")
        summarise(comparisons)
        for title, members in SETS.items():
            chosen = [each for each in comparisons if each.name in members]
            if 0 < len(chosen) < len(comparisons):
                print(f"The {title} set")
                summarise(chosen)
    return [fault for comparison in comparisons for fault in comparison.faults()]


def time_functions(ndres: Ndres, options: argparse.Namespace) -> list[str]:
    """Returns the calls with a wrong result."""
    calls = sweep.choose_calls(options.functions)
    print(sweep.LEGEND)
    dtypes = options.dtypes or ["float64" if ndres.device.has_float64 else "float32"]
    wrong = []
    for dtype, size in itertools.product(dtypes, options.sizes or sweep.SIZES):
        # The reference is NumPy in the same dtype, and there are too many calls to linger on one.
        tolerance, seconds = TOLERANCE[dtype] * PEER_SLACK, options.seconds / 10
        wrong += sweep.time_calls(ndres, calls, dtype, size, seconds, tolerance)
    return wrong


def run(options: argparse.Namespace) -> bool:
    if not 0 <= options.seconds < math.inf:
        raise CommandError(f"--seconds cannot be {options.seconds}")
    ndres = OPERANDS[options.operands](find_device(options.device))
    peers = load_peers(options.peers, use_gpu=ndres.device != "cpu")
    for library in [ndres, *peers]:
        print(library.name, library.description)

    named = ["programs"] * bool(options.programs) + ["sweep"] * bool(options.functions)
    parts = options.parts or named or DEFAULT_PARTS
    wrong = []
    if "programs" in parts:
        wrong += time_programs(ndres, peers, options)
    if "small" in parts:
        wrong += overheads.time_small_cases(ndres, options.seconds)
    if "copy" in parts:
        overheads.time_copies(ndres, peers, max(options.sizes or SIZES), options.seconds)
    if "sweep" in parts:
        wrong += time_functions(ndres, options)
    for name, time_feature in FEATURES.items():
        if name in parts:
            wrong += time_feature(ndres, peers, options.seconds)
    for case in wrong:
        print(f"WRONG: {case}")
    return not wrong
