"""nd.Kernel: a user's own OpenCL kernel, called on arrays.

A pointer parameter can only be given a whole OpenCL buffer. So a view that does not lie at the
start of its block, densely and in C order, is passed as a copy, which is carried back if the kernel
may have written it. Every argument is checked before anything is copied or run.
"""

import functools
import math
from collections.abc import Sequence
from itertools import combinations
from operator import index
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import DataBuffer, Device, NDArray
from ndres._fallback import check_same_device, refuse_tracked
from ndres._kernel_types import Parameter, Type, as_numbers, check_array, find_types, pack
from ndres._pickling import check_version

__all__ = ["Kernel", "LocalMemory"]

_Size = int | Sequence[int]


class LocalMemory:
    """The argument for a `local` pointer: so many bytes for each work-group."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = index(nbytes)

    def __repr__(self) -> str:
        return f"LocalMemory({self.nbytes})"


class _Built(NamedTuple):
    program: _core._Program
    parameters: tuple[Parameter, ...]
    types: list[Type]
    max_group: int
    required_group: tuple[int, ...] | None
    local_bytes: int


def _build(source: str, name: str, options: str, device: Device) -> _Built:
    program = _core._Program(source, name, options, device)
    described, max_group, required, local_bytes = program.describe()
    parameters = tuple(map(Parameter._make, described))
    types = find_types(parameters, source, options, device)
    required_group = required if any(required) else None
    return _Built(program, parameters, types, max_group, required_group, local_bytes)


_build_once = functools.lru_cache(maxsize=256)(_build)


class Kernel:
    """The kernel `name` of some OpenCL C source, to be called with arrays and numbers.

    It is built once for each device, when it is first needed there. `options` go to the compiler.
    """

    def __init__(self, source: str, name: str, *, options: str = "") -> None:
        for what, text in ("source", source), ("name", name), ("options", options):
            if not isinstance(text, str):
                raise TypeError(f"a kernel's {what} must be a str, not {type(text).__name__}")
        self._text = source, name, options
        self._built: dict[Device, _Built] = {}

    @property
    def source(self) -> str:
        """Its OpenCL C."""
        return self._text[0]

    @property
    def name(self) -> str:
        """Its name in the source."""
        return self._text[1]

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_kernel, (1, *self._text)

    def _on(self, device: Device) -> _Built:
        if device not in self._built:
            # A file that is included may have been edited since the same text was built.
            build = _build if "include" in self.source + self._text[2] else _build_once
            self._built[device] = build(*self._text, device)
        return self._built[device]

    def build(self, device: Device | str | None = None) -> tuple[Parameter, ...]:
        """Build it now, for this device or the current one, and return its parameters."""
        return self._on(Device(device)).parameters

    def __call__(self, *args: Any, global_size: _Size, local_size: _Size | None = None) -> None:
        """Run it on its arrays' device, after the work that is pending on them. It does not wait.

        Both sizes count work-items, along one to three axes.
        """
        values = [x[:] if type(x) is DataBuffer else x for x in args]
        arrays = [x for x in values if type(x) is NDArray]
        for x in arrays:
            _core._storage_id(x)  # which refuses a closed array
            check_same_device(arrays[0], x)
        device = arrays[0].device if arrays else Device(None)
        built = self._on(device)
        if len(args) != len(built.parameters):
            raise TypeError(
                f"{self.name}({', '.join(map(str, built.parameters))}) takes "
                f"{len(built.parameters)} arguments, but {len(args)} were given"
            )
        if _core._is_tracked(*arrays):
            refuse_tracked(f"the kernel {self.name}")
        items, group = _check_sizes(built, global_size, local_size)
        for place, parameter in enumerate(built.parameters):
            try:
                values[place] = _convert(values[place], parameter, built.types[place], device)
            except (TypeError, ValueError, OverflowError) as error:
                error.args = (f"argument {place + 1} of {self.name}, `{parameter}`: {error}",)
                raise
        _check_local_memory(built, values)
        copies = _find_copies(built, values)
        if all(items):
            _launch(built, items, group, values, copies)


def _restore_kernel(version: int, source: str, name: str, options: str) -> Kernel:
    check_version("a pickled Kernel", version, newest=1)
    return Kernel(source, name, options=options)


def _sizes(size: Any, what: str) -> tuple[int, ...]:
    sizes = tuple(map(index, size)) if isinstance(size, tuple | list) else (index(size),)
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"{what} must be one to three numbers that are not negative, not {size}")
    return sizes


def _check_sizes(
    built: _Built, global_size: _Size, local_size: _Size | None
) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
    items = _sizes(global_size, "global_size")
    if math.prod(items) >= 1 << 63:
        raise ValueError(f"global_size {items} is too large")
    required = built.required_group
    if local_size is None and required is None:
        return items, None
    group = required[: len(items)] if required and local_size is None else local_size
    group = _sizes(group, "local_size")
    if len(group) != len(items) or not all(group) or any(map(int.__mod__, items, group)):
        raise ValueError(f"local_size {group} must divide global_size {items} along each axis")
    if required and (*group, 1, 1)[:3] != required:
        raise ValueError(f"the kernel requires work-groups of {required}, not {group}")
    if math.prod(group) > built.max_group:
        raise ValueError(
            f"local_size {group} is more than the {built.max_group} work-items that this kernel "
            "can have in a group"
        )
    return items, group


def _convert(value: Any, parameter: Parameter, type_: Type, device: Device) -> Any:
    """An array, the bytes of a value, or a number of local bytes."""
    if parameter.space == "private":
        return pack(value, type_)
    if parameter.space == "local":
        if not isinstance(value, LocalMemory):
            raise TypeError(f"it takes nd.LocalMemory(nbytes), not {type(value).__name__}")
        nbytes = int(value.nbytes)
        if nbytes <= 0 or nbytes % type_.size:
            raise ValueError(f"it takes a positive multiple of {type_.size} bytes, not {nbytes}")
        return nbytes
    if type(value) is np.ndarray:
        if not parameter.const:
            raise TypeError(
                "it is not const, and writes would not reach a NumPy array: pass an NDArray"
            )
        value = _core.array(as_numbers(value, type_), device=device)
    if type(value) is not NDArray:
        raise TypeError(f"it takes an NDArray or a DataBuffer, not {type(value).__name__}")
    check_array(value, type_)
    if value.readonly and not parameter.const:
        raise ValueError("the array is read-only: declare the parameter const, or pass a copy")
    return value


def _check_local_memory(built: _Built, values: list[Any]) -> None:
    asked = sum(value for value in values if type(value) is int)
    if asked > built.local_bytes:
        raise ValueError(
            f"the kernel needs {asked - built.local_bytes:,} bytes more of local memory than the "
            "device has"
        )


def _layout(x: NDArray) -> object:
    return _core._storage_id(x), x._offset, x.dtype, x.shape, x.strides


def _find_copies(built: _Built, values: list[Any]) -> list[int]:
    """The places of the arrays that are passed as copies. Identical views will share one."""
    places = [place for place, parameter in enumerate(built.parameters) if parameter.is_array]
    copies = [
        place
        for place in places
        if not _core._fills_from_start(
            values[place], built.types[place].size > values[place].itemsize
        )
    ]
    for first, second in combinations(places, 2):
        a, b, x, y = (
            built.parameters[first],
            built.parameters[second],
            values[first],
            values[second],
        )
        if (a.const and b.const) or not _core._may_overlap(x, y):
            continue
        if first in copies or second in copies:
            is_one_block = first in copies and second in copies and _layout(x) == _layout(y)
        else:  # two arrays over one of NumPy's are two blocks
            is_one_block = _core._storage_id(x) == _core._storage_id(y)
        if not is_one_block:
            raise ValueError(
                f"`{a}` and `{b}` overlap and may be written, but would reach the kernel as "
                "separate memory: pass one whole array and an offset, or a copy of your own"
            )
    return copies


def _launch(
    built: _Built,
    items: tuple[int, ...],
    group: tuple[int, ...] | None,
    values: list[Any],
    copies: list[int],
) -> None:
    made: dict[object, NDArray] = {}
    written: dict[object, NDArray] = {}
    for place in copies:
        view, layout = values[place], _layout(values[place])
        if layout not in made:
            made[layout] = view.copy(order="C")
        if not built.parameters[place].const:
            written[layout] = view
        values[place] = made[layout]
    built.program.launch(items, group, *values)
    for layout, view in written.items():
        view[...] = made[layout]
