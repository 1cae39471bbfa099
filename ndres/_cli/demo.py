"""Cluster a photograph's colours, or the rows of a .npy file, on every device and with NumPy.

The exit status is 1 if a device's result is not NumPy's.
"""

import argparse
from typing import Any

import numpy as np

import ndres as nd
from ndres import _core
from ndres._cli import samples
from ndres._cli.libraries import Ndres, NumPy
from ndres._cli.measure import measure, reference_outputs
from ndres._cli.output import Table, format_bytes, format_seconds
from ndres._cli.programs import Array, Namespace, Program

CLUSTERS = 24
STEPS = 8
TOLERANCE = 1e-4


def soft_k_means(xp: Namespace, points: Array, centres: Array) -> tuple[Array, Array]:
    """The centres, and each one's share of the points. `xp` is numpy or ndres."""
    stiffness = 150 / points.shape[1]
    for _ in range(STEPS):
        closeness = stiffness * (2 * (points @ centres.T) - xp.sum(centres**2, axis=1))
        closeness = closeness - xp.max(closeness, axis=1, keepdims=True)
        weight = xp.exp(xp.maximum(closeness, -30))  # never 0, so that no cluster is empty
        membership = weight / xp.sum(weight, axis=1, keepdims=True)
        mass = xp.sum(membership, axis=0)
        centres = (membership.T @ points) / mass[:, None]
    return centres, mass / points.shape[0]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="a numeric .npy file of 1 to 3 axes; the last of two or three holds the features",
    )


def first_centres(points: Any) -> Any:
    rng = np.random.default_rng(0)
    return points[rng.choice(len(points), min(CLUSTERS, len(points)), replace=False)]


def print_largest_clusters(data: samples.Samples) -> None:
    with nd.NDManager():
        points = nd.array(data.rows)
        centres, shares = soft_k_means(nd, points, nd.array(first_centres(data.rows)))
        centres, shares = centres.to_numpy() * data.spread + data.mean, shares.to_numpy()
    print(f"\nThe largest clusters, from {nd.default_device()}")
    for cluster in np.argsort(-shares)[:5]:
        values = [f"{value:.4g}" for value in centres[cluster][:6]]
        more = ", ..." if centres.shape[1] > len(values) else ""
        print(f"{shares[cluster]:7.1%} around ({', '.join(values)}{more})")


def run(options: argparse.Namespace) -> bool:
    data = samples.load_photograph() if options.file is None else samples.load_file(options.file)
    operands = [data.rows, first_centres(data.rows)]
    print(data.summary)
    print(
        f"Soft k-means in float32: {len(data.rows):,} points of {data.rows.shape[1]} features, "
        f"{len(operands[1])} clusters, {STEPS} steps\n"
    )
    program = Program(soft_k_means)
    expected = reference_outputs(program, operands)
    numpy = measure(NumPy(), program, operands, expected, repeats=2)
    # Some data amplify rounding from step to step, and NumPy's own error shows by how much.
    tolerance = max(TOLERANCE, 10 * numpy.error)

    headings = ["first run", "warm", "vs NumPy", "peak memory", "error", "check"]
    table = Table({"": 14, **dict.fromkeys(headings, 8)})
    all_agree = True
    for device in [None, *nd.devices()]:
        result, verdict = numpy, ""
        if device is not None:
            with nd.fallback("error"):
                result = measure(Ndres(device), program, operands, expected, repeats=2)
            all_agree &= result.error <= tolerance
            verdict = "ok" if result.error <= tolerance else "WRONG"
        table.row(
            "NumPy" if device is None else f"ndres {device}",
            format_seconds(result.first_seconds),
            format_seconds(result.best_seconds),
            f"{numpy.best_seconds / result.best_seconds:.1f}x",
            format_bytes(result.peak_bytes),
            f"{result.error:.0e}",
            verdict,
        )
    print(
        "\nErrors are relative, against NumPy in float64. Peak memory is that of arrays, "
        "input apart.\nOn OpenCL the first run builds kernels."
    )
    for device in nd.devices():
        print(f"{device}: {device.description}")
    if problem := _core._opencl_problem():
        print(f"No OpenCL device: {problem}")
    print_largest_clusters(data)
    return all_agree
