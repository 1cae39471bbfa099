"""The parts of the lifetime model that are built on managers: NDList and scoped."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import Any, ParamSpec, TypeVar, cast, overload

from ndres._core import NDArray, NDManager, NDResource

P = ParamSpec("P")
R = TypeVar("R")


class NDList(NDResource, MutableSequence[NDArray]):
    """A list of arrays that is attached, lent and closed as one resource.

    A string index finds the first array of that name. Putting an array into the list does not
    change its owner. `in`, `index`, `count` and `remove` go by identity.
    """

    __module__ = "ndres"
    __slots__ = ("_arrays",)

    def __init__(self, arrays: Iterable[NDArray] = (), *, name: str | None = None) -> None:
        self._arrays = [_check_array(array) for array in arrays]
        is_outside_any_block = self.manager.parent is None
        owner = self._arrays[0].manager if self._arrays and is_outside_any_block else None
        super().__init__(name=name, manager=owner)

    @property
    def _open_arrays(self) -> list[NDArray]:
        self._check_open()
        return self._arrays

    def _position(self, key: Any) -> Any:
        if not isinstance(key, str):
            return key
        for position, array in enumerate(self._open_arrays):
            if array.name == key:
                return position
        raise KeyError(key)

    def resource_arrays(self) -> list[NDArray]:
        return list(self._open_arrays)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._arrays = []

    def __len__(self) -> int:
        return len(self._open_arrays)

    def __iter__(self) -> Iterator[NDArray]:
        return iter(self._open_arrays)

    @overload
    def __getitem__(self, key: int | str) -> NDArray: ...
    @overload
    def __getitem__(self, key: slice) -> "NDList": ...
    def __getitem__(self, key: int | str | slice) -> "NDArray | NDList":
        if isinstance(key, slice):
            return NDList(self._open_arrays[key])
        return cast(NDArray, self._open_arrays[self._position(key)])

    def __setitem__(self, key: int | str | slice, value: Any) -> None:
        if isinstance(key, slice):
            self._open_arrays[key] = [_check_array(array) for array in value]
        else:
            self._open_arrays[self._position(key)] = _check_array(value)

    def __delitem__(self, key: int | str | slice) -> None:
        del self._open_arrays[self._position(key)]

    def insert(self, index: int, value: NDArray) -> None:
        self._open_arrays.insert(index, _check_array(value))

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str):
            return any(array.name == value for array in self)
        return self.count(value) > 0

    def count(self, value: object) -> int:
        return sum(array is value for array in self)

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        for position in range(len(self))[start:stop]:
            if self._arrays[position] is value:
                return position
        raise ValueError("the array is not in this NDList")

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(NDList, name=self.name), (self.resource_arrays(),)

    def __repr__(self) -> str:
        if self.closed:
            return super().__repr__()
        arrays = ", ".join(map(NDResource.__repr__, getattr(self, "_arrays", ())))
        return f"NDList([{arrays}])"


def _check_array(value: object) -> NDArray:
    if not isinstance(value, NDArray):
        raise TypeError(f"an NDList holds NDArrays, not {type(value).__name__}")
    value._check_open()
    return value


def scoped(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function to run in a new manager, and to keep only what it returns."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            "scoped cannot wrap a generator, which runs after its call has returned: "
            "use `with NDManager() as m:` inside it, and yield m.keep(...)"
        )
    name = getattr(function, "__qualname__", None)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        with NDManager(name=name) as manager:
            return manager.keep(function(*args, **kwargs))

    @functools.wraps(function)
    async def run_async(*args: P.args, **kwargs: P.kwargs) -> Any:
        with NDManager(name=name) as manager:
            return manager.keep(await cast(Any, function(*args, **kwargs)))

    return cast(Callable[P, R], run_async) if inspect.iscoroutinefunction(function) else run
