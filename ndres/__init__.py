"""NumPy-style arrays with automatic fusion and scoped memory, on OpenCL and the CPU."""

# ruff: noqa: F403

import atexit as _atexit
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import Any as _Any

import numpy as _np

from ndres import _clients, _core, _ufunc_methods  # noqa: F401
from ndres import compression as compression
from ndres import fft as fft
from ndres import linalg as linalg
from ndres import random as random
from ndres import sparse as sparse
from ndres import special as special
from ndres._core import *
from ndres._creation import *
from ndres._dlpack import *
from ndres._dtypes import *
from ndres._dtypes import __array_namespace_info__ as __array_namespace_info__
from ndres._einsum import *
from ndres._elementwise import *
from ndres._explain import *
from ndres._fallback import fallback as fallback
from ndres._files import *
from ndres._gradients import *
from ndres._histograms import *
from ndres._joining import *
from ndres._kernels import *
from ndres._normalizing import *
from ndres._notebook import *
from ndres._products import *
from ndres._profile import *
from ndres._pyopencl import *
from ndres._report import *
from ndres._resources import NDList as NDList
from ndres._resources import scoped as scoped
from ndres._scans import *
from ndres._selecting import *
from ndres._sets import *
from ndres._shapes import *
from ndres._signal import *
from ndres._sorting import *
from ndres._statistics import *
from ndres._strings import StringArray as StringArray
from ndres.random import dropout as dropout

__version__ = "0.2.0"
__array_api_version__ = "2025.12"

newaxis = None
amax = _core.max
amin = _core.min
around = _core.round
bool_ = _core.bool
concat = _core.concatenate
deg2rad = _core.radians
intp = _core.int64
rad2deg = _core.degrees
mod = _core.remainder
true_divide = _core.divide
ndarray = _core.NDArray

# NumPy's that would not give ndres arrays, although they look as if they should.
_NOT_LENT = {"fromfile", "ma", "matrix"}


def __getattr__(name: str) -> _Any:
    """NumPy's own, for what ndres lacks: its functions take NDArrays, through the fallback."""
    if name in _np.__all__ and name not in _NOT_LENT and not name.startswith("_"):
        return getattr(_np, name)
    raise AttributeError(f"module 'ndres' has no attribute {name!r}")


_atexit.register(_core._shut_down)
