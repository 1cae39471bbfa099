"""Show versions and devices, and why a device or a library is missing."""

import argparse
import os
import platform

import ml_dtypes
import numpy as np

import ndres as nd
from ndres import _core
from ndres._cli.output import CommandError, format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def find_device(name: str | None) -> nd.Device:
    """The device of that name, or the default."""
    try:
        return nd.default_device() if name is None else nd.Device(name)
    except ValueError as error:
        raise CommandError(error) from error


def run(options: argparse.Namespace) -> bool:
    print(f"ndres {nd.__version__}, NumPy {np.__version__}, ml_dtypes {ml_dtypes.__version__}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    for name, value in sorted(os.environ.items()):
        if name.startswith("NDRES_"):
            print(f"{name}={value}")

    for device in nd.devices():
        print(f"\n{device}: {device.description}")
        print(f"  memory   {format_bytes(device.memory_bytes)}")
        print(f"  float64  {'yes' if device.has_float64 else 'no, computed on the host'}")
        print(f"  sharing  {'can share memory with NumPy' if device.unified else 'by copying'}")

    print(f"\nOpenCL: {_core._opencl_problem() or 'found'}")
    print(f"CLBlast: {_core._clblast_problem() or 'found'}")
    print(f"Default device: {find_device(None)}")
    return True
