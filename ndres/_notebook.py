"""The hooks that IPython looks for. What they need is imported when they are first called."""

from typing import Any

from ndres import _core

__all__ = ["load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext ndres` calls: adds `%%ndres`, and makes `%time` and `%timeit` wait."""
    from ndres import _cell_scope, _timing

    _cell_scope.install(shell)
    _timing.install(shell)


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext ndres` calls: removes `%%ndres`, and restores `%time` and `%timeit`."""
    from ndres import _cell_scope, _timing

    _cell_scope.uninstall(shell)
    _timing.uninstall(shell)


def _repr_html_(self: object) -> str | None:
    """None, which leaves it to `repr`, for a resource that has no display or is half made."""
    from ndres import _array_cards, _html, _memory_cards

    cards = _array_cards.CARDS | _memory_cards.CARDS
    for kind in type(self).__mro__:
        if kind in cards:
            try:
                return _html.page(cards[kind](self))
            except Exception:
                return None
    return None


_core._add_member(_core.NDResource, "_repr_html_", _repr_html_)
_core._add_member(_core.Device, "_repr_html_", _repr_html_)
