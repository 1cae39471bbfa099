"""NumPy-style arrays with automatic fusion and scoped memory, on OpenCL and the CPU."""

import atexit as _atexit
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from ndres import _core
from ndres._core import *  # noqa: F403
from ndres._fallback import fallback as fallback
from ndres._resources import NDList as NDList
from ndres._resources import scoped as scoped

__version__ = "0.1.0"

newaxis = None
amax = _core.max
amin = _core.min
around = _core.round
mod = _core.remainder
true_divide = _core.divide

_atexit.register(_core._shut_down)
