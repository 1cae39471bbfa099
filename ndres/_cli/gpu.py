"""Test, tune and time the strongest OpenCL device, beside CuPy, PyTorch and JAX if installed.

Every step runs even if one before it fails. The exit status is 1 if any did.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import ndres as nd
from ndres._cli.bench import parse_size
from ndres._cli.info import find_device

STEPS = ["test", "tune", "programs", "products", "transfers"]
TOPICS = ["kernels", "math", "products", "transfers"]
GPU_PEERS = ["cupy", "torch", "jax"]
CHECKOUT = Path(nd.__file__).parents[1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", nargs="+", choices=STEPS, default=STEPS, help="default: all")
    add("--size", type=parse_size, default=10**8, help="of the programs; default: 1e8")
    add("--programs", nargs="+", default=["first", "second"], metavar="NAME", help="as for bench")
    add("--tuning-seconds", type=float, default=120, help="default: 120")


def commands(options: argparse.Namespace) -> dict[str, list[str]]:
    """The arguments of `python -m` for each step."""
    peers = [name for name in GPU_PEERS if importlib.util.find_spec(name)] or ["numpy"]
    bench = ["ndres", "bench", "--device", "opencl", "--peers", *peers, "--dtypes", "float32"]
    programs = ["--programs", *options.programs, "--sizes", str(options.size)]
    tests = [str(CHECKOUT / "tests" / f"test_opencl_{topic}.py") for topic in TOPICS]
    return {
        "test": ["pytest", "-q", *tests],
        "tune": ["ndres", "tune", "--seconds", str(options.tuning_seconds)],
        "programs": [*bench, *programs, "--parts", "programs", "copy"],
        "products": [*bench, "--parts", "products"],
        "transfers": [*bench, "--parts", "transfers"],
    }


def run(options: argparse.Namespace) -> bool:
    device = find_device("opencl")
    print(f"{device}: {device.description}")
    chosen = {step: line for step, line in commands(options).items() if step in options.steps}
    verdicts = {}
    for step, line in chosen.items():
        print(f"\n$ python -m {' '.join(line)}", flush=True)
        if step == "test" and not os.path.exists(line[-1]):
            verdicts[step] = "FAILED: the tests come with the source, so run this in a checkout"
            continue
        status = subprocess.run([sys.executable, "-m", *line]).returncode
        verdicts[step] = f"FAILED with status {status}" if status else "ok"
    print("", *(f"{step}: {verdict}" for step, verdict in verdicts.items()), sep="\n")
    return all(verdict == "ok" for verdict in verdicts.values())
