"""The parameters of a user's kernel, and which arguments each takes.

The driver names each parameter's type as the source spells it. What a typedef or a struct stands
for is found by asking the same compiler, with a small kernel added to the source.
"""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ndres import _core
from ndres._core import Device, DeviceError, NDArray

_NUMBERS = {
    "bool": "?", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4",
    "uint": "u4", "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_BUILT_IN = re.compile(rf"(?:atomic_)?({'|'.join(_NUMBERS)})(2|3|4|8|16)?")
# A pointer to rows, `float (*x)[4]`, counts as one to their elements, and keeps its qualifiers.
_AROUND_NAME = re.compile(r"\*$|\[\d+\]|\b(const|volatile|__global|__constant|__local)\b")
_UNSUPPORTED = re.compile(r"image\w+_t|sampler_t|queue_t")

# Arrays that OpenCL C has no type for, and what it may see them as.
_ALSO = {"int8": "bool", "uint8": "bool", "uint16": "bfloat16"}

_PROBE = """
kernel void ndres_probe(global ulong *facts, global {type} *half_of_minus_one) {{
    facts[0] = sizeof({type});
    {more}
}}
"""
_PROBE_NUMBER = "facts[1] = vec_step({type}); *half_of_minus_one = ({type})(-1) / ({type})(2);"
# Most compilers cannot compute with half, but all refuse two declarations that differ.
_PROBE_HALF = "void ndres_same(global {type} *); void ndres_same(global half *);"


class Type(NamedTuple):
    """`width` numbers, or else a struct or void, of which only the size is known."""

    dtype: np.dtype[Any] | None
    width: int
    size: int


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    name: str
    type: str  # as the source spells it, without qualifiers: "float4*"
    space: str  # "global", "constant", "local" or "private"
    const: bool

    @property
    def is_array(self) -> bool:
        return self.space in ("global", "constant")

    def __str__(self) -> str:
        if self.space == "private":
            return f"{self.type} {self.name}"
        const = "const " if self.const and self.space != "constant" else ""
        return f"{self.space} {const}{self.type.removesuffix('*')} *{self.name}"


def _vector(dtype: np.dtype[Any], width: int) -> Type:
    return Type(dtype, width, dtype.itemsize * (4 if width == 3 else width))


def _run_probe(name: str, more: str, source: str, options: str, device: Device) -> Any:
    """The size, the width and the bytes of -1 / 2, or None if `more` does not suit the type."""
    probe = _PROBE.format(type=name, more=more.format(type=name))
    try:
        program = _core._Program(f"{source}\n{probe}", "ndres_probe", options, device)
    except DeviceError:
        return None
    with _core.NDManager(device):
        facts, value = _core.zeros(2, _core.uint64), _core.zeros(128, _core.uint8)
        program.launch(1, None, facts, value)
        return *facts.tolist(), value.to_numpy()


def _probe(name: str, source: str, options: str, device: Device) -> Type:
    # Skipping what is plainly a struct only spares builds that would fail.
    is_struct = re.match("struct |union ", name) or re.search(
        rf"}}\s*{re.escape(name)}\s*[;,]", source
    )
    if not is_struct and (found := _run_probe(name, _PROBE_NUMBER, source, options, device)):
        size, width, value = found
        first = value[: size // width]
        kind = "i" if not first.any() else "u" if first[-1] == 0x7F else "f"
        return Type(np.dtype(f"{kind}{first.size}"), width, size)
    if not (found := _run_probe(name, "", source, options, device)):
        raise TypeError(f"ndres cannot find the size of `{name}`: declare a pointer to void")
    if not is_struct and found[0] == 2 and _run_probe(name, _PROBE_HALF, source, options, device):
        return _vector(np.dtype(np.float16), 1)
    return Type(None, 1, found[0])


def find_types(
    parameters: Iterable[Parameter], source: str, options: str, device: Device
) -> list[Type]:
    """What each parameter is, or points to."""
    known = {"void": Type(None, 1, 1)}
    types = []
    for parameter in parameters:
        name = _AROUND_NAME.sub("", parameter.type).strip().replace("unsigned ", "u")
        if _UNSUPPORTED.fullmatch(name):
            raise TypeError(f"ndres has no argument for the parameter `{name} {parameter.name}`")
        if found := _BUILT_IN.fullmatch(name):
            known[name] = _vector(np.dtype(_NUMBERS[found[1]]), int(found[2] or 1))
        elif name not in known:
            known[name] = _probe(name, source, options, device)
        types.append(known[name])
    return types


def check_array(x: NDArray, element: Type) -> None:
    dtype = x.dtype
    if element.dtype is not None and dtype != element.dtype:
        is_complex = dtype.kind == "c" and element.dtype == f"f{dtype.itemsize // 2}"
        fits = is_complex and element.width % 2 == 0
        if not fits and dtype.name != _ALSO.get(element.dtype.name):
            raise TypeError(f"it takes an array of {element.dtype}, not of {dtype}")
    if element.size > dtype.itemsize and x.nbytes % element.size:
        raise ValueError(
            f"its elements have {element.size} bytes, which do not divide the array's {x.nbytes}"
        )


def _record_bytes(records: Any) -> bytes:
    if records.dtype.hasobject or not records.dtype.isnative:
        raise TypeError(f"it takes numbers in this machine's byte order, not {records.dtype}")
    return bytes(records.tobytes())


def as_numbers(host: Any, element: Type) -> Any:
    """A NumPy array as one that can be uploaded: records, for a struct, become their bytes."""
    if host.dtype.names is None or element.dtype is not None:
        return host
    if element.size not in (1, host.itemsize):
        raise ValueError(
            f"its elements have {element.size} bytes and the records {host.itemsize}: a dtype "
            "needs align=True to be padded as a struct is"
        )
    return np.frombuffer(_record_bytes(host), np.uint8)


def _pack_number(value: Any, dtype: np.dtype[Any]) -> bytes:
    if isinstance(value, NDArray | np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if dtype.kind == "f" and isinstance(value, int | float):
        with np.errstate(over="ignore"):
            number = np.array(value, dtype)
        if math.isfinite(value) and not np.isfinite(number):
            raise OverflowError(f"{value} is out of bounds for {dtype}")
        return number.tobytes()
    if dtype.kind != "f" and isinstance(value, int):
        return np.array(value, dtype).tobytes()  # which refuses what is out of range
    wanted = "a real number" if dtype.kind == "f" else "an integer"
    raise TypeError(f"it takes {wanted}, not {type(value).__name__}")


def pack(value: Any, type_: Type) -> bytes:
    """The bytes of an argument that is passed by value."""
    if type_.dtype is None:
        if not isinstance(value, bytes | np.void | np.ndarray):
            raise TypeError(f"it takes bytes or a NumPy record, not {type(value).__name__}")
        data = value if isinstance(value, bytes) else _record_bytes(value)
        if len(data) != type_.size:
            raise ValueError(f"it takes {type_.size} bytes, not {len(data)}")
        return data
    if type_.width == 1:
        return _pack_number(value, type_.dtype)
    if isinstance(value, NDArray | np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, complex) and type_.width == 2:
        value = value.real, value.imag
    if not isinstance(value, list | tuple) or len(value) != type_.width:
        raise TypeError(f"it takes a sequence of {type_.width} numbers")
    return b"".join(_pack_number(item, type_.dtype) for item in value).ljust(type_.size, b"\0")
