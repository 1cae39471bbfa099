"""Finding what holds memory: memory_report, tracing, and the text of a MemoryError."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from lifetime_support import live_bytes, this_line

import ndres as nd

LARGE = 30_000_000  # more than any other test leaves behind


@pytest.fixture
def tracing():
    before = nd.trace_memory(True)
    yield
    nd.trace_memory(before)


def named(name, x):
    x.name = name
    return x


def row_of(report, name):
    (row,) = [row for row in report.managers if f"'{name}'" in row.manager]
    return row


def test_the_report_counts_each_block_once_for_its_manager_and_runs_nothing(device):
    with nd.NDManager(name="outer"):
        weights = named("weights", nd.empty(LARGE, "uint8"))
        with nd.NDManager(name="inner"):
            held = [weights[1:], nd.empty(300, "uint8"), nd.ones(10**10, "uint8")]
            stats = nd.stats()
            report = nd.memory_report(device, top=2)
            assert nd.stats() == stats and not held[0].closed
    outer, inner = row_of(report, "outer"), row_of(report, "inner")
    assert (outer.blocks, outer.live_bytes, outer.pending_bytes) == (1, LARGE, 0)
    assert (inner.blocks, inner.live_bytes, inner.pending_bytes) == (2, 300, 10**10)
    assert report.managers[0] == outer and len(report.arrays) == 2
    array = f"NDArray 'weights' ({LARGE},) uint8"
    assert report.arrays[0] == (array, device.name, outer.manager, LARGE, "live", False, None)
    assert list(report.devices) == [device.name]
    for field in ("live_bytes", "cached_bytes", "exported_bytes", "peak_bytes"):
        assert getattr(report.devices[device.name], field) == stats[field]


def test_the_report_shows_exports_foreign_memory_and_workspaces(cpu):
    before = nd.memory_report().devices["cpu"]
    with nd.NDManager():
        forgotten = np.asarray(nd.empty(7000, "uint8"))
    with nd.NDManager(name="sharing"):
        x, wrapped = nd.empty(500, "uint8"), nd.asarray(np.ones(900, np.uint8))
        export = np.asarray(x)
        with nd.Workspace(name="loop") as workspace:
            nd.empty(4096, "uint8")
        report = nd.memory_report()
        assert workspace.reserved_bytes == row_of(report, "loop").cached_bytes == 4096
        assert row_of(report, "sharing")[2:] == (2, 500, 0, export.nbytes, wrapped.nbytes, 0)
    after = report.devices["cpu"]
    assert after.unowned_bytes - before.unowned_bytes == forgotten.nbytes
    assert after.exported_bytes - before.exported_bytes == 7500
    assert after.reserved_bytes - before.reserved_bytes == 4096
    assert after.foreign_bytes - before.foreign_bytes == 900


def test_a_report_holds_no_array_and_is_plain_data(cpu):
    before = live_bytes()
    x = named("gone", nd.empty(LARGE, "uint8"))
    report = nd.memory_report()
    del x
    assert live_bytes() == before
    assert json.loads(json.dumps(report.as_dict()))["arrays"][0]["nbytes"] == LARGE
    (line,) = [line for line in str(report).splitlines() if "'gone'" in line]
    assert "30,000,000" in line and "trace_memory" in str(report)


def test_tracing_finds_the_users_line_also_of_a_leak_in_small_pieces(cpu, tracing):
    line = this_line() + 1
    leaked = [nd.cumsum(nd.ones(1000)) for _ in range(50)]
    report = nd.memory_report()
    assert report.lines == [(f"{__file__}:{line}", len(leaked), 400_000)]
    assert f"{__file__}:{line}" in str(report)


def test_tracing_is_off_unless_asked_for(cpu):
    assert nd.trace_memory(False) is False
    program = "import ndres as nd\nx = nd.ones(5)\nprint(nd.memory_report().arrays[0].line)"
    environment = os.environ | {"NDRES_TRACE_MEMORY": "1", "NDRES_DEVICE": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "<string>:2"


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="top"):
        nd.memory_report(top=-1)
    with pytest.raises(ValueError, match="unknown device"):
        nd.memory_report("disk")


@pytest.mark.parametrize("late", [False, True], ids=["at once", "where the work runs"])
def test_a_memory_error_says_what_was_asked_for_and_what_holds_the_rest(
    device, allow_only, tracing, late
):
    with nd.NDManager(name="cache"):
        small = [nd.empty(LARGE // 2, "uint8") for _ in range(3)]
        line = this_line() + 1
        weights = named("weights", nd.NDManager(name="model").empty(LARGE, "uint8"))
        allow_only(0)
        with pytest.raises(MemoryError) as caught:
            nd.sync(weights + 1) if late else nd.empty_like(weights)
        del small
    for part in [
        f"cannot allocate {LARGE} bytes on {device}",
        f"managers: NDManager 'cache', {3 * LARGE // 2} bytes; NDManager 'model', {LARGE} bytes",
        f"arrays: NDArray 'weights' ({LARGE},) uint8 from {__file__}:{line}, {LARGE} bytes;",
    ]:
        assert part in str(caught.value)
