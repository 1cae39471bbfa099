"""What einops, xarray and Dask must be told about NDArrays, for want of a protocol.

None is imported for this: each is adapted when it is imported, before or after ndres. Nothing
changes for other types of array.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import ndres
from ndres import _dask
from ndres._core import NDArray

# einops finds its back ends among the subclasses of its own, which Python holds weakly.
_einops_backends: list[type] = []


def _adapt_einops(backends: Any) -> None:
    class Backend(backends.NumpyBackend):  # type: ignore[misc]
        framework_name = "ndres"

        def __init__(self) -> None:
            self.np = ndres

        def from_numpy(self, x: Any) -> NDArray:
            return ndres.asarray(x)

        def to_numpy(self, x: NDArray) -> Any:
            return x.to_numpy()

    _einops_backends.append(Backend)


def _adapt_xarray(indexing: Any) -> None:
    """Has xarray index an NDArray as it does NumPy's arrays.

    Its way with the Array API's refuses pointwise keys, and takes `a[[0, 1], [2, 3]] = v` for two
    elements where xarray means four.
    """

    class Adapter(indexing.NdArrayLikeIndexingAdapter):  # type: ignore[misc]
        __slots__ = ()

        def _safe_setitem(self, array: NDArray, key: Any, value: Any) -> None:
            array[key] = value  # xarray's asks for `flags.owndata` to word an error

    def choose(cls: type, array: Any = None) -> Any:
        return Adapter(array) if type(array) is NDArray else object.__new__(cls)

    indexing.ArrayApiIndexingAdapter.__new__ = staticmethod(choose)


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "einops._backends": _adapt_einops,
    "xarray.core.indexing": _adapt_xarray,
    **dict.fromkeys(_dask.PARTNERS, _dask.join),
}


def _adapt(module: ModuleType) -> None:
    with suppress(AttributeError):  # a release with other internals must still import
        _ADAPTERS[module.__name__](module)


class _AdaptingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _adapt(module)


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _AdaptingLoader(spec.loader)
                return spec  # type: ignore[no-any-return]
        return None


sys.meta_path.insert(0, _Finder)
for _name in _ADAPTERS.keys() & sys.modules.keys():
    _adapt(sys.modules[_name])
