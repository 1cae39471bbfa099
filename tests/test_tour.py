"""The tour and the notebook manual, through a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

ROOT = Path(__file__).parent.parent
TOUR = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
MANUAL = (ROOT / "docs/notebooks.md").read_text(encoding="utf-8")

# A kernel has an event loop of its own, and its own way to interrupt a cell that awaits.
AWAITING = "%%ndres\nimport asyncio\na = nd.ones(3)\nawait asyncio.sleep(0)\nfloat(a.sum())"
INTERRUPTED = """%%ndres
import signal
b = a + 1
signal.raise_signal(signal.SIGINT)
"""
CANCELLED = """%%ndres
c = b + 1
asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)
await asyncio.Event().wait()
"""
AFTERWARDS = "float(c.sum()), c.manager.name, nd.ones(1).manager.name"
PLACES = """with nd.profile() as p, nd.NDManager():
    gone = nd.ones(100_000)
    float(gone.sum())
print(p)
gone + 1"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Of each cell, by its source. One kernel serves all, since starting it is the slow part."""
    examples = re.findall(r"^```ipython\n(.*?)^```", MANUAL, re.M | re.S)
    assert examples
    failing = INTERRUPTED, CANCELLED, PLACES
    cells = list(map(new_code_cell, [*examples, AWAITING, *failing, AFTERWARDS]))
    for cell in cells:
        cell.metadata.tags = ["raises-exception"] * (cell.source in failing)
    notebook = nbformat.from_dict(TOUR)
    notebook.cells += cells
    with pytest.MonkeyPatch.context() as patch:
        for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        NotebookClient(notebook, timeout=300).execute(cwd=ROOT)
    return {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}


def test_the_tour_is_stored_without_outputs():
    nbformat.validate(TOUR)
    assert not [cell for cell in TOUR.cells if cell.get("outputs") or cell.get("execution_count")]


def test_the_tour_shows_every_display_and_no_warning(outputs):
    shown = [x for cell in TOUR.cells for x in outputs.get(cell.source, [])]
    assert not [x for x in shown if x.get("name") == "stderr"]
    pages = [x.data["text/html"] for x in shown if "data" in x]
    titles = {re.search(r"<b>([^ <]+)", page)[1] for page in pages}
    kinds = "%%ndres DataBuffer Device Memory NDArray NDList NDManager StringArray csr_array"
    kinds += " Plan Profile"
    assert titles >= set(kinds.split())
    assert re.findall(r'class="nd-problem">(\w+)', "".join(pages)) == ["ClosedError"]


def test_a_cell_scope_awaits_and_survives_ctrl_c(outputs):
    assert outputs[AWAITING][-1].data["text/plain"] == "3.0"
    assert outputs[INTERRUPTED][-1].ename == "KeyboardInterrupt"
    assert outputs[CANCELLED][-1].ename == "CancelledError"
    assert outputs[AFTERWARDS][-1].data["text/plain"] == "(9.0, 'root', 'root')"


def test_lines_are_named_by_their_cell(outputs):
    printed, error = outputs[PLACES]
    cell = re.search(r"at (Cell In\[\d+\]), line 1\. ", error.evalue)[1]
    assert f"at {cell}, line 3: float(gone.sum())" in printed.text
    assert cell.split()[1] in "".join(error.traceback[:-1])
