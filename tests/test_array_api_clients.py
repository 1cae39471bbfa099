"""scikit-learn and SciPy on NDArrays.

SciPy reads SCIPY_ARRAY_API when it is imported, and that changes the functions that other tests use
as their oracle. So the files clients_*.py, which pytest does not collect, run in a process of their
own. To run one alone: SCIPY_ARRAY_API=1 pytest tests/clients_scipy.py
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ndres._cli import estimators
from ndres._cli.libraries import Ndres, NumPy

TESTS = Path(__file__).parent


def run_python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=TESTS.parent,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("file", ["clients_scipy.py", "clients_sklearn.py"])
def test_with_array_api_dispatch(file):
    report = run_python("-m", "pytest", "-q", "-rs", str(TESTS / file), SCIPY_ARRAY_API="1")
    assert "skipped" not in report, report


def test_the_examples_of_the_page_run():
    page = (TESTS.parent / "docs" / "ecosystem.md").read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    assert examples
    run_python("-c", "\n".join(examples))


def test_the_benchmark_times_estimators_and_checks_them(cpu, capsys, monkeypatch):
    monkeypatch.setattr(estimators, "ROWS", 500)
    monkeypatch.setattr(estimators, "TOLERANCE", {"float64": 1e-8, "float32": 0})
    wrong = estimators.run(Ndres(cpu), [NumPy()], 0)
    assert wrong == [f"{case}, float32" for case in estimators.CASES]
    assert "vs numpy" in capsys.readouterr().out
