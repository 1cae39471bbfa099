"""ndres and its peers behind one interface, so that one piece of code times them all."""

import contextlib
import functools
import importlib
import os
import tracemalloc
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

import ndres as nd
from ndres._cli.programs import Program

Run = Callable[..., Sequence[Any]]


class Library:
    """An array library on one device. The defaults suit one that is eager and synchronous."""

    name: str
    description: str
    xp: Any
    has_products = True

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """The block in which all other calls are made."""
        return contextlib.nullcontext()

    def upload(self, host: Any) -> Any:
        return self.xp.array(host)

    def download(self, array: Any) -> Any:
        return np.asarray(array)

    def can_express(self, program: Program, hosts: Sequence[Any]) -> bool:
        """Whether it has all that the program uses."""
        return True

    def prepare(self, program: Program) -> Run:
        """A function from the program's operands to its outputs."""
        return functools.partial(program.outputs, self.xp)

    def finish(self, arrays: Sequence[Any]) -> None:
        """Return once these arrays are computed."""

    def peak_bytes(self, work: Callable[[], object]) -> int | None:
        """The most that `work` holds beyond what was held before, where that can be known."""
        return None


class Ndres(Library):
    name = "ndres"
    xp = nd

    def __init__(self, device: nd.Device) -> None:
        self.device = device
        self.description = f"{nd.__version__} on {device} ({device.description})"

    def scope(self) -> nd.NDManager:
        return nd.NDManager(self.device)

    def download(self, array: Any) -> Any:
        return array.to_numpy()

    def finish(self, arrays: Sequence[Any]) -> None:
        nd.sync(*arrays)

    def peak_bytes(self, work: Callable[[], object]) -> int:
        nd.trim(self.device)
        before = nd.stats(self.device)["live_bytes"]
        work()
        return nd.stats(self.device)["peak_bytes"] - before


class NdresOnShared(Ndres):
    """On operands that NumPy can still reach, as `nd.asarray(h)` gives them."""

    def scope(self) -> nd.NDManager:
        self.hosts: dict[int, Any] = {}
        return super().scope()

    def upload(self, host: Any) -> Any:
        self.hosts[id(host)] = host.copy()
        return nd.asarray(self.hosts[id(host)], copy=False)


class NdresOnBorrowed(Ndres):
    """On NumPy's arrays, with each run inside `borrow`."""

    def upload(self, host: Any) -> Any:
        return host.copy()

    def prepare(self, program: Program) -> Run:
        def run(*hosts: Any) -> Sequence[Any]:
            with nd.NDManager() as manager, manager.borrow(*hosts) as arrays:
                outputs = program.outputs(nd, *(arrays if len(hosts) > 1 else [arrays]))
                nd.sync(*outputs)
                return manager.keep(outputs)

        return run

    def finish(self, arrays: Sequence[Any]) -> None:
        nd.sync()


OPERANDS = {"owned": Ndres, "shared": NdresOnShared, "borrowed": NdresOnBorrowed}


class NumPy(Library):
    name = "numpy"
    description = np.__version__
    xp = np

    def peak_bytes(self, work: Callable[[], object]) -> int:
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


class PyTorch(Library):
    name = "torch"

    def __init__(self, use_gpu: bool) -> None:
        torch = importlib.import_module("torch")
        self.device = "cuda" if use_gpu and torch.cuda.is_available() else "cpu"
        self.description = f"{torch.__version__} on {self.device}, eager"
        torch.set_float32_matmul_precision("highest")  # no TF32
        as_numpy = {
            "max": torch.amax,
            "min": torch.amin,
            "std": functools.partial(torch.std, correction=0),
            "astype": torch.Tensor.to,
        }
        self.xp = SimpleNamespace(**{**vars(torch), **as_numpy})

    def upload(self, host: Any) -> Any:
        return self.xp.tensor(host, device=self.device)

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()

    def finish(self, arrays: Sequence[Any]) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()


class Jax(Library):
    name = "jax"

    def __init__(self, use_gpu: bool) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # others need the GPU too
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        self.xp = self.jax.numpy
        self.device = self.jax.devices(None if use_gpu else "cpu")[0]
        self.description = f"{self.jax.__version__} on {self.device.platform}, under jit"

    def scope(self) -> Any:
        return self.jax.default_device(self.device)

    def prepare(self, program: Program) -> Run:
        # Donating an operand lets XLA write in place, as the other libraries do.
        pure = functools.partial(program.twin or program.outputs, self.xp)
        compiled: Run = self.jax.jit(pure, donate_argnums=program.writes)
        return compiled

    def finish(self, arrays: Sequence[Any]) -> None:
        for array in arrays:
            array.block_until_ready()


class CuPy(Library):
    name = "cupy"

    def __init__(self, use_gpu: bool) -> None:
        os.environ["CUPY_TF32"] = "0"
        self.xp = importlib.import_module("cupy")
        self.description = f"{self.xp.__version__} on cuda:{self.xp.cuda.Device().id}"

    def download(self, array: Any) -> Any:
        return array.get()

    def finish(self, arrays: Sequence[Any]) -> None:
        self.xp.cuda.Device().synchronize()


class PyOpenCL(Library):
    """`pyopencl.array` on the device that ndres calls "opencl", with a memory pool."""

    name = "pyopencl"
    has_products = False

    def __init__(self, use_gpu: bool) -> None:
        if not use_gpu:
            raise RuntimeError("it is timed only beside OpenCL")
        parts = ["", ".array", ".clmath", ".tools"]
        cl, self.arrays, math, tools = (importlib.import_module(f"pyopencl{x}") for x in parts)
        importlib.import_module("mako")  # which its reductions need, and it does not install
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        ours = nd.Device("opencl").description
        device = max(devices, key=lambda each: ours.startswith(each.name))
        self.queue = cl.CommandQueue(cl.Context([device]))
        self.pool = tools.MemoryPool(tools.ImmediateAllocator(self.queue))
        self.description = f"{cl.VERSION_TEXT} on {device.name}"
        least, greatest = self.arrays.minimum, self.arrays.maximum
        as_numpy = {
            "abs": abs,
            "astype": self.arrays.Array.astype,
            "clip": lambda x, low, high: least(greatest(x, x.dtype.type(low)), x.dtype.type(high)),
            "conj": self.arrays.Array.conj,
            "mean": lambda x: self.arrays.sum(x) / x.size,
            "where": self.arrays.if_positive,
        }
        self.xp = SimpleNamespace(**{**vars(math), **vars(self.arrays), **as_numpy})

    def upload(self, host: Any) -> Any:
        return self.arrays.to_device(self.queue, np.ascontiguousarray(host), allocator=self.pool)

    def download(self, array: Any) -> Any:
        return array.get()

    def can_express(self, program: Program, hosts: Sequence[Any]) -> bool:
        """It has no broadcasting, strides or axes. Most give errors, of every kind; a transposed
        operand gives wrong values."""
        try:
            outputs = [self.download(x) for x in program.outputs(self.xp, *map(self.upload, hosts))]
        except Exception:
            return False
        expected = program.outputs(np, *(host.copy() for host in hosts))
        return all(
            x.dtype == y.dtype and np.allclose(x, y, rtol=1e-2, atol=1e-4)
            for x, y in zip(outputs, expected, strict=True)
        )

    def finish(self, arrays: Sequence[Any]) -> None:
        self.queue.finish()


PEERS: dict[str, Callable[[bool], Library]] = {
    "numpy": lambda use_gpu: NumPy(),
    "torch": PyTorch,
    "jax": Jax,
    "cupy": CuPy,
    "pyopencl": PyOpenCL,
}
