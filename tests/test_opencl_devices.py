"""OpenCL as part of a process: discovery, lesser devices, signals, fork and exit."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndres as nd


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, **environment},
        text=True,
        capture_output=True,
        timeout=900,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def script(body, **environment):
    header = "import os, signal, threading\nimport numpy as np, ndres as nd\n"
    return python("-c", header + textwrap.dedent(body), **{"NDRES_DEVICE": "opencl", **environment})


@pytest.mark.parametrize("topic", ["kernels", "math", "products", "transfers"])
def test_gpu_kernel_shapes_on_separate_memory(topic):
    file = Path(__file__).with_name(f"test_opencl_{topic}.py")
    output = python("-m", "pytest", "-qx", str(file), NDRES_OPENCL_MASK="cpu,unified")
    assert "passed" in output


def test_a_device_without_float64_or_clblast():
    output = script(
        """
        with nd.fallback("error"):
            mean = nd.arange(4).mean()
            root = nd.log10(nd.array(np.full(20, 100, np.complex64)))
            square = nd.ones((300, 300)) @ nd.ones((300, 300))
            print(mean.dtype, float(mean), round(complex(root[0]).real, 5), float(square[7, 9]))
        print(nd.stats()["blas_calls"], float((nd.array(np.ones(2)) / 3)[0]) == 1 / 3)
        """,
        NDRES_OPENCL_MASK="float64, clblast",
    )
    assert output.split() == ["float32", "1.5", "2.0", "300.0", "0", "True"]


@pytest.mark.parametrize(
    ("empty_library", "mask", "words"),
    [
        ("libunrelated.so", "", "icd"),
        ("libnvidia-opencl.so.1", "", "nvidia.icd"),
        ("libOpenCL.so.1", "", "install a loader"),
        ("libunrelated.so", "float64,gpus", 'unknown word "gpus"'),
    ],
)
def test_a_missing_device_is_explained(empty_library, mask, words, tmp_path):
    subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / empty_library], check=True)
    output = script(
        """
        try:
            nd.NDManager(device="opencl")
        except nd.DeviceError as error:
            print(error)
        print(nd.ones(3).sum().item())
        """,
        LD_LIBRARY_PATH=os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")]),
        OCL_ICD_VENDORS=str(tmp_path),
        OCL_ICD_FILENAMES="",
        NDRES_OPENCL_MASK=mask,
        NDRES_DEVICE="cpu",
    )
    assert words in output
    assert output.endswith("3.0\n")


def test_the_driver_takes_over_no_signal(tmp_path):
    output = script(
        """
        def caught():
            return [line for line in open("/proc/self/status") if line.startswith("SigCgt")]

        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        thread = threading.Thread()  # the C library takes a signal for itself with the first thread
        thread.start()
        before = caught()
        print(float((nd.ones(100) * 2).sum()), caught() == before)
        signal.raise_signal(signal.SIGUSR1)
        """,
        POCL_CACHE_DIR=str(tmp_path),
    )
    assert output.split() == ["200.0", "True", "handled"]


def test_a_forked_child_is_told_to_use_spawn():
    output = script(
        """
        import warnings
        warnings.simplefilter("ignore")
        x = nd.array(np.ones(100))
        nd.sync()
        if os.fork() == 0:
            for use in x.to_numpy, lambda: float((x + 1).sum()):
                try:
                    use()
                except nd.DeviceError as error:
                    print("spawn" in str(error))
            x.close()
            nd.trim()
            raise SystemExit
        print(os.wait()[1], float(x.sum()))
        """
    )
    assert output.split() == ["True", "True", "0", "100.0"]


def test_ctrl_c_ends_a_wait_and_the_work_goes_on():
    output = script(
        """
        def interrupt(*_):
            raise KeyboardInterrupt

        ones = nd.broadcast_to(nd.array(np.ones(2**15, np.int32)), (2**17, 2**15))
        int(ones[:2].sum())
        signal.signal(signal.SIGALRM, interrupt)
        total = ones.sum()
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while True:
                nd.sync()
        except KeyboardInterrupt:
            print(int(total))
        """
    )
    assert int(output) == 2**32


def test_exit_with_work_in_the_queue_is_quiet():
    output = script(
        """
        x = nd.ones(1_000_000)
        for _ in range(3000):
            x = x[::-1] + 1
        print(nd.stats()["kernels"] > 0)
        """
    )
    assert output == "True\n"


def test_a_buffer_beyond_the_device_is_a_memory_error():
    with nd.NDManager(device="opencl"):
        with pytest.raises(MemoryError, match="largest buffer"):
            huge = nd.empty(2**45, dtype=np.uint8)
            huge[0] = 1
            nd.sync(huge)
        huge = None
        assert float(nd.ones(100).sum()) == 100


def test_shared_memory_outlives_the_kernels_that_read_it():
    with nd.NDManager(device="opencl"):
        totals = []
        for value in range(8):
            unaligned = np.full(2_000_001, value, np.float32)[1:]
            totals.append(nd.asarray(unaligned, copy=False).sum())
            del unaligned
        assert_array_equal([float(total) for total in totals], np.arange(8) * 2e6)


def test_large_products_of_unaligned_shared_memory():
    host = np.ones(256 * 256 + 1, np.float32)[1:].reshape(256, 256)
    with nd.NDManager(device="opencl"):
        x = nd.asarray(host, copy=False)
        assert_array_equal((x.T @ x).to_numpy(), host.T @ host)
