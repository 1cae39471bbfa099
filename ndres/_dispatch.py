"""The slow half of `__array_ufunc__` and `__array_function__`.

The first call of a NumPy function comes here. If ndres has a function of that name, the calls that
mean the same to both are registered with the C half, which then makes them directly. All other
calls go to the fallback adapter.
"""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

import ndres
from ndres import _core, _fallback
from ndres._core import NDArray

Function = Callable[..., Any]
_Parameter = inspect.Parameter

# NumPy's name for a parameter, and ours.
_SAME_PARAMETER = {"a_min": "min", "a_max": "max"}

# These come with `like=`, which NumPy takes out of the arguments.
_CREATING = {
    "array", "asarray", "empty", "zeros", "ones", "full", "arange", "eye", "identity", "tri",
}  # fmt: skip

# Their first parameter has another name in NumPy, yet so many positional arguments mean the same.
_NAMED_OTHERWISE = {"array": 2, "asarray": 2, "arange": 4}

# NumPy's take arrays where ours take numbers, come with `like=` only, or give other dtypes.
_NOT_NATIVE = {"linspace", "logspace", "ascontiguousarray", "eig", "eigvals"}
_NOT_NATIVE |= {"save", "savez", "savez_compressed"}  # or pickle, and name files otherwise

# NumPy's own code for these asks only for attributes.
_DESCRIBING = {"iscomplexobj", "isrealobj"}

# The methods of ufuncs that ours have too, and their keywords.
_UFUNC_METHODS = {
    "reduce": {"axis", "dtype", "out", "keepdims"},
    "accumulate": {"axis", "dtype", "out"},
    "outer": {"dtype", "out"},
    "at": set(),
}

# Where a function may come from, and where ours of that name is.
_NAMESPACES = {
    "numpy": ndres,
    "numpy.fft": ndres.fft,
    "numpy.lib.stride_tricks": ndres,
    "numpy.linalg": ndres.linalg,
}

_looked_up: set[Function] = set()


def _is_positional(parameter: _Parameter) -> bool:
    return parameter.kind in (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


def _common_calls(theirs: Function, ours: Function) -> tuple[int, int, frozenset[str]]:
    """The least and most positional arguments, and the keywords, on which two functions agree."""
    our_parameters = list(inspect.signature(ours).parameters.values())
    try:
        their_parameters = list(inspect.signature(theirs).parameters.values())
    except ValueError:  # NumPy's C functions have no signature before 2.4
        their_parameters = our_parameters
    most = 0
    for their, our in zip(their_parameters, our_parameters, strict=False):
        same_name = _SAME_PARAMETER.get(their.name, their.name) == our.name
        if our.kind is _Parameter.VAR_POSITIONAL:
            most = sys.maxsize
        if not (_is_positional(their) and _is_positional(our)):
            break
        if not (same_name or our.kind is _Parameter.POSITIONAL_ONLY):
            break
        most += 1
    unnamed = [p for p in our_parameters if p.kind is _Parameter.POSITIONAL_ONLY]
    names = {p.name for p in our_parameters if p not in unnamed}
    names |= {their for their, our in _SAME_PARAMETER.items() if our in names}
    return sum(p.default is _Parameter.empty for p in unnamed), most, frozenset(names)


def _own_version(function: Function) -> Function | None:
    name = function.__name__
    for origin, namespace in _NAMESPACES.items():
        if getattr(sys.modules.get(origin), name, None) is function and name not in _NOT_NATIVE:
            return vars(namespace).get(name)
    return None


def _register(function: Function) -> bool:
    """Tell the C half about a function, the first time it is seen. True if it has more to try."""
    if function in _looked_up:
        return False
    _looked_up.add(function)
    own = _own_version(function)
    if own is None or function.__name__ in _CREATING:
        return False
    if isinstance(own, _core.ufunc):
        calls = own.nin, own.nin, frozenset(["out", "dtype"])
    else:
        calls = _common_calls(own if isinstance(function, np.ufunc) else function, own)
    _core._register_native(function, own, *calls)
    return True


def _has_a_say(kind: type, protocol: str) -> bool:
    handler = getattr(kind, protocol, getattr(np.ndarray, protocol))
    return kind is not NDArray and handler is not getattr(np.ndarray, protocol)


def array_ufunc(self: NDArray, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    ufunc, method, *inputs = args
    if any(_has_a_say(type(x), "__array_ufunc__") for x in (*inputs, *kwargs.get("out", ()))):
        return NotImplemented
    if method == "__call__" and _register(ufunc):
        return self.__array_ufunc__(*args, **kwargs)
    own = _own_version(ufunc)
    if isinstance(own, _core.ufunc) and method in _UFUNC_METHODS:
        given = {key: value[0] if key == "out" else value for key, value in kwargs.items()}
        if given.keys() <= _UFUNC_METHODS[method]:
            return getattr(own, method)(*inputs, **given)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _fallback.run(name, getattr(ufunc, method), tuple(inputs), kwargs, self)


def array_function(
    self: NDArray,
    function: Function,
    types: tuple[type, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if any(_has_a_say(kind, "__array_function__") for kind in types):
        return NotImplemented
    if _register(function):
        return self.__array_function__(function, types, args, kwargs)
    name = function.__name__
    in_numpy = getattr(np, name, None) is function
    implementation: Function = getattr(function, "_implementation", function)
    if in_numpy and name in _DESCRIBING:
        return implementation(*args, **kwargs)
    if in_numpy and name in _CREATING:
        own = getattr(ndres, name)
        least, most, keywords = _common_calls(function, own)
        if least <= len(args) <= _NAMED_OTHERWISE.get(name, most) and kwargs.keys() <= keywords:
            with suppress(TypeError):  # NumPy takes more dtypes. If not, it refuses too
                return own(*args, **{**kwargs, "device": self.device})
    # The implementation, since an NDArray in an unusual container would come back here for ever.
    return _fallback.run(name, implementation, args, kwargs, self)
