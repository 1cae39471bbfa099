"""NDArray as a chunk type of `dask.array`, and as its back end "ndres".

An empty array, as `meta` or `like`, takes the device to the tasks. On a worker with a device of its
own it is loaded there, as any chunk is.
"""

from collections.abc import Callable
from typing import Any

import dask.array as da
from dask._task_spec import Task
from dask.array import backends, dispatch
from dask.array.chunk_types import register_chunk_type
from dask.tokenize import tokenize
from dask.utils import Dispatch

from ndres import _core
from ndres._core import NDArray
from ndres._dask import draws, staying  # noqa: F401

_to_ndres = Dispatch("to_ndres")


def _meta(ndim: int = 1, dtype: Any = None) -> NDArray:
    return _core.empty((0,) * ndim, dtype).detach()


def _upload(chunk: Any, like: NDArray | None = None) -> NDArray:
    """A copy, since work on memory that NumPy shares does not fuse."""
    return _core.array(chunk, device=None if like is None else like.device)


def _creation(name: str) -> Callable[..., Any]:
    by_meta = getattr(backends.array_creation_dispatch.dispatch("numpy"), name)

    def create(*args: Any, meta: Any = None, **kwargs: Any) -> Any:
        return by_meta(*args, meta=_meta() if meta is None else meta, **kwargs)

    create.__name__ = name
    return create


class Backend(backends.ArrayBackendEntrypoint):
    """What `dask.config.set({"array.backend": "ndres"})` selects."""

    # Looked up late: a worker that unpickles a draw imports that module first, and this from it.
    RandomState = default_bit_generator = property(lambda self: draws.Draws)

    ones = staticmethod(_creation("ones"))
    zeros = staticmethod(_creation("zeros"))
    empty = staticmethod(_creation("empty"))
    full = staticmethod(_creation("full"))

    @staticmethod
    def arange(*args: Any, like: Any = None, **kwargs: Any) -> Any:
        like = _meta() if like is None else like
        by_like = backends.array_creation_dispatch.dispatch("numpy").arange
        made = by_like(*args, like=like, **kwargs)
        if len(made.dask.layers) > 1:  # made of another range, which has been here
            return made
        # Dask leaves `like` out of the keys, and would take these chunks for NumPy's.
        name = f"arange-{tokenize(made.name, like)}"
        graph = {(name, i): Task((name, i), t.func, *t.args) for (_, i), t in made.dask.items()}
        return da.Array(graph, name, made.chunks, meta=made._meta)

    @classmethod
    def to_backend_dispatch(cls) -> Dispatch:
        return _to_ndres

    @classmethod
    def to_backend(cls, data: da.Array, device: Any = None) -> Any:
        if isinstance(data._meta, NDArray) and device in (None, data._meta.device):
            return data
        like = _meta(data.ndim, data.dtype).to_device(_core.Device(device)).detach()
        return data.map_blocks(_upload, like=like, meta=like)


_to_ndres.register(object, _upload)
register_chunk_type(NDArray)
backends.array_creation_dispatch.register_backend("ndres", Backend())
dispatch.to_numpy_dispatch.register(NDArray, NDArray.to_numpy)
dispatch.percentile_lookup.register(NDArray, backends.percentile)
