"""Random programs give what they give with NumPy. program_runner.py runs more seeds by hand."""

import pytest
from oracle import run_python
from program_runner import Shortage, check, fault_of, write_program

# Nearly every kernel of a random program is new, and OpenCL has to compile it.
SEEDS = {"cpu": 400, "opencl": 8}


def assert_programs_agree(seeds, device, length, **options):
    for seed in seeds:
        report = check(seed, device, length, **options)
        assert report is None, report


@pytest.mark.parametrize("name", SEEDS)
def test_programs_agree_with_numpy(name):
    assert_programs_agree(range(SEEDS[name]), name, 40 if name == "cpu" else 20)


def test_programs_that_read_only_at_the_end_agree_with_numpy():
    assert_programs_agree(range(1000, 1080), "cpu", 80, reads=False)


def test_programs_longer_than_the_tape_agree_with_numpy():
    assert_programs_agree(range(2000, 2003), "cpu", 1500, reads=False)


def test_programs_that_move_between_threads_agree_with_numpy():
    assert_programs_agree(range(4000, 4100), "cpu", 40, mode="threads")


@pytest.mark.parametrize("name", SEEDS)
def test_programs_agree_with_numpy_without_fusion(name):
    source = f"""
        from test_programs import assert_programs_agree
        assert_programs_agree(range({SEEDS[name] // 4}), {name!r}, {40 if name == "cpu" else 20})
    """
    run_python(source, NDRES_FUSION="0")


@pytest.mark.parametrize("name", SEEDS)
def test_running_out_of_memory_changes_no_value(name):
    failures = 0
    for seed in range(SEEDS[name] // 2):
        lines = write_program(seed, 40 if name == "cpu" else 20)
        shortage = Shortage(seed, name)
        assert fault_of(lines, name, shortage) is None, "\n".join(lines)
        failures += shortage.failures
    assert failures > 0


def test_a_wrong_value_is_reported():
    lines = ["a = xp.zeros(3)", "see(a + (xp.__name__ == 'numpy'))"]
    assert fault_of(lines, "cpu").startswith("values: line 2")
