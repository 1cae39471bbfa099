"""Gradients of functions, a way to scale one, and copies of marked arrays."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ndres import _core
from ndres._core import NDArray
from ndres._fallback import map_nested
from ndres._resources import NDList
from ndres._support import Operand, as_array

__all__ = ["grad", "scale_gradient", "value_and_grad"]


def scale_gradient(x: Operand, /, scale: float) -> NDArray:
    """A copy of the array through which `scale` times the gradient flows."""
    array, factor = as_array(x), float(scale)
    copy = _core.stop_gradient(array)
    _core._attach_rule("scale_gradient", copy, array, lambda g: g * factor)
    return copy


def _deep_copy(x: NDArray, memo: object = None, /) -> NDArray:
    """The copy of a marked array is marked, and has a gradient of its own."""
    if not x.requires_grad:
        return x.__copy__()
    copy = _core.stop_gradient(x)
    copy.name, copy.requires_grad = x.name, True
    return copy


_core._add_member(NDArray, "__deepcopy__", _deep_copy)


def _map_arrays(function: Callable[[Any], NDArray], value: Any) -> Any:
    """Through lists, tuples, dicts and NDLists, whose arrays keep their names."""

    def named_alike(x: NDArray) -> NDArray:
        mapped = function(x)
        mapped.name = x.name
        return mapped

    return map_nested(
        lambda x: NDList(map(named_alike, x)) if isinstance(x, NDList) else function(x), value
    )


def _another_handle(x: NDArray) -> NDArray:
    return _core._as_result(x, x, _core._is_scalar(x))


def _as_operand(x: Operand) -> NDArray:
    return as_array(float(x) if type(x) is int else x)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives both the value of `function` and its gradient.

    The gradient is by the positional argument `argnums`, or is a tuple if that is a sequence. An
    argument may be lists, tuples, dicts and NDLists, and its gradient is nested likewise. A value
    with several elements is summed. With `has_aux`, `function` returns a pair, of which only the
    first is differentiated.
    """
    several = isinstance(argnums, Sequence)
    places = [operator.index(i) for i in (argnums if isinstance(argnums, Sequence) else [argnums])]

    @functools.wraps(function)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        given = list(args)
        if not all(-len(given) <= i < len(given) for i in places):
            raise TypeError(
                f"argnums is {argnums}, but {len(given)} positional arguments were given"
            )
        with _core._watching_collector() as collector:
            # The function gets handles of its own, which it may close or replace.
            watched = {
                i: _map_arrays(lambda x: collector._watch(_as_operand(x)), given[i])
                for i in {i % len(given) for i in places}
            }
            for i, arrays in watched.items():
                given[i] = _map_arrays(_another_handle, arrays)
            value = function(*given, **kwargs)
            if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
                raise TypeError("with has_aux=True the function must return a pair")
            collector.backward(value[0] if has_aux else value)
            gradients = [_map_arrays(collector._total, watched[i % len(given)]) for i in places]
        return value, tuple(gradients) if several else gradients[0]

    return both


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `function`, as `value_and_grad` describes it.

    With `has_aux` it gives a pair: the gradient, and the second result of `function`.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient
