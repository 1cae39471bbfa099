"""examples/solve_poisson.py agrees with SciPy."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import ndres as nd

PATH = Path(__file__).parent.parent / "examples" / "solve_poisson.py"
example = SimpleNamespace(**runpy.run_path(str(PATH)))
SIDE = 70


def scipys_laplacian():
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    return scipy.sparse.kronsum(line, line, "csr") * (SIDE + 1) ** 2


def test_the_solution_and_the_number_of_steps_are_scipys(device):
    theirs, b = scipys_laplacian(), example.charges(SIDE)
    ours = example.laplacian(SIDE).to_device(device)
    assert (ours.to_scipy() != theirs).nnz == 0
    with nd.fallback("error"):
        x, steps = example.conjugate_gradients(ours, nd.array(b))
    exact = scipy.sparse.linalg.spsolve(theirs, b)
    assert x.device == device
    np.testing.assert_allclose(x.to_numpy(), exact, 0, 1e-8 * abs(exact).max())
    their_steps = []
    scipy.sparse.linalg.cg(theirs, b, rtol=1e-8, callback=their_steps.append)
    assert abs(steps - len(their_steps)) <= 1


def test_the_program_reports_a_small_residual(device, capsys):
    example.main(["--device", str(device), "--side", str(SIDE)])
    report = capsys.readouterr().out
    assert f"on {device}" in report
    assert float(re.search(r"relative residual (\S+)", report)[1]) < 2e-8
