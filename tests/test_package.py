"""The package as a whole: its layers, its source distribution, and what importing it does."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
C_FILES = sorted(path for path in (ROOT / "csrc").rglob("*") if path.is_file())

# A layer may include itself and those of a lower rank.
RANKS = {
    "base": 0,
    "model": 1,
    "memory": 2,
    "cpu": 3,
    "ocl": 3,
    "engine": 4,
    "grad": 5,
    "python": 6,
}


def includes():
    """Each file's layer and path, with each header that it includes."""
    for path in C_FILES:
        relative = path.relative_to(ROOT / "csrc")
        for header in re.findall(r'^\s*#\s*include\s*(["<].+?[">])', path.read_text(), re.M):
            yield relative.parts[0], relative, header


def run_python(code, *args, cwd=ROOT, **environment):
    command = [sys.executable, "-c", code, *args]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_c_layers_include_one_way_only():
    assert {layer for layer, _, _ in includes()} == set(RANKS)
    for layer, path, header in includes():
        if header.startswith('"') and header != '"kernel_sources.h"':
            other = header[1:].partition("/")[0]
            assert other in RANKS and ".." not in header, f"{path} must name {header} from csrc"
            assert other == layer or RANKS[other] < RANKS[layer], f"{path} includes {header}"


def test_only_the_python_layer_includes_python_or_numpy():
    layers = {layer for layer, _, header in includes() if re.search("Python.h|<numpy/", header)}
    assert layers == {"python"}


def test_building_needs_no_opencl_header():
    assert not [path for _, path, header in includes() if re.match("<(Open)?cl", header, re.I)]


def test_sdist_holds_every_source_and_nothing_built(tmp_path):
    tree = tmp_path / "tree"
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    code = "from setuptools.build_meta import build_sdist; build_sdist('..')"
    run_python(code, cwd=tree)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    sources = [
        *[path for path in C_FILES if path.suffix],
        *ROOT.glob("ndres/**/*.py"),
        *ROOT.glob("ndres/*.pyi"),
    ]
    needed = {path.relative_to(ROOT).as_posix() for path in sources}
    assert needed | {"setup.py", "pyproject.toml", "README.md", "ndres/py.typed"} <= names
    assert not [name for name in names if name.endswith((".so", ".o", ".pyc"))]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_import_starts_no_thread_and_loads_no_driver():
    run_python(
        """
import os, re, sys
import ml_dtypes, numpy

threads = os.listdir("/proc/self/task")
import ndres

assert os.listdir("/proc/self/task") == threads
assert not re.search("libOpenCL|libclblast|libpocl", open("/proc/self/maps").read())
assert not {"ndres._cli", "sklearn", "scipy"} & set(sys.modules)
"""
    )


def test_cpu_works_without_an_opencl_driver(tmp_path):
    code = "import ndres as nd; print(*nd.devices(), nd.default_device(), nd.arange(5).sum())"
    assert run_python(code, OCL_ICD_VENDORS=str(tmp_path), NDRES_DEVICE="") == "cpu cpu 10\n"
