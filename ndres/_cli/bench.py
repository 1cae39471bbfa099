"""Time array programs beside NumPy, PyTorch, JAX and CuPy, and check the results.

The exit status is 1 if a result is wrong.
"""

import argparse
import importlib.util
import itertools
import math
from statistics import geometric_mean

import numpy as np

import ndres as nd
from ndres._cli import overheads
from ndres._cli.info import find_device
from ndres._cli.libraries import PEERS, Library, Ndres
from ndres._cli.measure import measure, reference_outputs
from ndres._cli.output import CommandError, Table, format_bytes, format_seconds
from ndres._cli.programs import PROGRAMS

PARTS = ["programs", "small", "copy"]
SIZES = [100_000, 1_000_000, 10_000_000]
SMALLEST_SIZE = 1000

# The error allowed, over the largest value of an output. Peers get more, since some add up long
# columns in order: their check is there to show that they did the same work.
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
PEER_SLACK = 500

LEGEND = """
Times are the best of repeated warm runs, from resident operands to finished outputs. Outputs are
checked against NumPy's in float64. "vs best" is against the fastest peer on that row.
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
    add("--parts", nargs="+", choices=PARTS, help="default: all, unless --programs is given")
    add("--programs", nargs="+", choices=list(PROGRAMS), metavar="NAME", help=", ".join(PROGRAMS))
    add("--sizes", nargs="+", type=parse_size, default=SIZES, help="default: 1e5 1e6 1e7")
    add("--dtypes", nargs="+", choices=list(TOLERANCE), default=list(TOLERANCE))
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


def summarise(against: str, ratios: dict[str, float]) -> None:
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        print(
            f"Against {against}: geometric mean {geometric_mean(ratios.values()):.2f}x, "
            f"worst {ratios[worst]:.2f}x ({worst})"
        )


def time_programs(ndres: Ndres, peers: list[Library], options: argparse.Namespace) -> list[str]:
    """Returns the cases with a wrong result."""
    builds = ndres.device != "cpu"
    print(LEGEND + (f"\n{FIRST_RUN_LEGEND}" if builds else ""))
    libraries = [ndres, *peers]
    columns = {"program": max(map(len, PROGRAMS)), **{library.name: 7 for library in libraries}}
    columns |= {"vs numpy": 0, "vs best": 0, "peak": 7, "numpy peak": 0}
    columns |= {"first": 7, "built": 0} if builds else {}
    vs_numpy: dict[str, float] = {}
    vs_best: dict[str, float] = {}
    wrong = []

    for dtype, size in itertools.product(options.dtypes, options.sizes):
        print(f"\n{dtype}, {size:,} elements")
        table = Table({**columns, "": 0})
        for name in options.programs or PROGRAMS:
            case = f"{name}, {dtype}, {size:,}"
            program, inputs = PROGRAMS[name]
            hosts = inputs(np.random.default_rng(0), size, dtype)
            expected = reference_outputs(program, hosts)
            compiles = nd.stats(ndres.device)["compiles"]
            results = {
                library.name: measure(library, program, hosts, expected, options.seconds)
                for library in libraries
            }
            faults = [
                f"{library} is off by {result.error:.1e}"
                for library, result in results.items()
                if result.error > TOLERANCE[dtype] * (1 if library == ndres.name else PEER_SLACK)
            ]
            wrong += [f"{case}: {fault}" for fault in faults]

            cells = [format_seconds(result.best_seconds) for result in results.values()]
            ours, numpy = results.pop(ndres.name), results.get("numpy")
            if numpy:
                vs_numpy[case] = numpy.best_seconds / ours.best_seconds
            if results:
                vs_best[case] = min(r.best_seconds for r in results.values()) / ours.best_seconds
            cells += [f"{vs[case]:.2f}x" if case in vs else "-" for vs in (vs_numpy, vs_best)]
            cells += map(format_bytes, (ours.peak_bytes, numpy.peak_bytes if numpy else None))
            if builds:
                built = nd.stats(ndres.device)["compiles"] - compiles
                cells += [format_seconds(ours.first_seconds), str(built)]
            table.row(name, *cells, "WRONG" if faults else "")
        if vs_numpy:
            here = [r for case, r in vs_numpy.items() if case.endswith(f"{dtype}, {size:,}")]
            print(f"Geometric mean against NumPy: {geometric_mean(here):.2f}x")

    print("\nAll programs")
    summarise("NumPy", vs_numpy)
    summarise("the fastest peer", vs_best)
    return wrong


def run(options: argparse.Namespace) -> bool:
    if not 0 <= options.seconds < math.inf:
        raise CommandError(f"--seconds cannot be {options.seconds}")
    ndres = Ndres(find_device(options.device))
    peers = load_peers(options.peers, use_gpu=ndres.device != "cpu")
    for library in [ndres, *peers]:
        print(library.name, library.description)

    parts = options.parts or (["programs"] if options.programs else PARTS)
    wrong = []
    if "programs" in parts:
        wrong += time_programs(ndres, peers, options)
    if "small" in parts:
        wrong += overheads.time_small_cases(ndres, options.seconds)
    if "copy" in parts:
        overheads.time_copies(ndres, peers, max(options.sizes), options.seconds)
    for case in wrong:
        print(f"WRONG: {case}")
    return not wrong
