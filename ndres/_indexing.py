"""Indexing with arrays."""

import operator
from typing import Any

from ndres import _fallback
from ndres._core import NDArray


def get_item(x: NDArray, key: Any) -> Any:
    return _fallback.run("indexing with arrays", operator.getitem, (x, key), {})


def set_item(x: NDArray, key: Any, value: Any) -> None:
    _fallback.run("a store through arrays", operator.setitem, (x, key, value), {})
