"""Makes IPython's `%time` and `%timeit` time the work that a statement asks for.

Left alone they would time only its recording, and `%timeit a + b` not even with a `sync()` after
it, since work whose result nobody holds is dropped. So the syntax tree is rewritten, to wait while
each result is still held. IPython's own magics do all the rest: options, scopes and output.
"""

import ast
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ndres import _core

_SYNC, _COMPUTE = "_ndres_sync", "_ndres_compute"

# How many trees a magic passes through the transformers: %timeit has a set-up before its statement.
_TREES = {"time": 1, "timeit": 2}


def finish_earlier_work() -> None:
    """Before a clock starts. What has no room now may have it once the timed code has run."""
    with contextlib.suppress(MemoryError):
        _core.sync()


def _compute(value: object) -> object:
    """Computes a value that is about to be dropped, and where it can, nothing else."""
    if type(value) is _core.NDArray:
        if not value.closed:
            _core.sync(value)
    elif value is not None and not isinstance(value, int | float | str):
        _core.sync()
    return value


_HELPERS = {_SYNC: _core.sync, _COMPUTE: _compute}


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _wait_at_end(body: list[ast.stmt]) -> None:
    last = body[-1]
    if isinstance(last, ast.Expr):
        # (value, sync())[0] costs less than a Python function would.
        pair = ast.Tuple([last.value, _call(_SYNC)], ast.Load())
        last.value = ast.Subscript(pair, ast.Constant(0), ast.Load())
        return
    if isinstance(last, ast.With):  # which may be a manager's, and close the results
        _wait_at_end(last.body)
    body.append(ast.copy_location(ast.Expr(_call(_SYNC)), last))


class _Waiting(ast.NodeTransformer):
    """Rewrites the first trees that it is given. Later ones come from code that is being timed."""

    def __init__(self, trees: int) -> None:
        self.trees_left = trees

    def visit_Module(self, node: ast.Module) -> ast.Module:
        self.trees_left -= 1
        if self.trees_left >= 0 and node.body:
            _wait_at_end(node.body)
            self.generic_visit(node)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.Expr:
        waits = any(isinstance(part, ast.Name) and part.id == _SYNC for part in ast.walk(node))
        if not waits and not isinstance(node.value, ast.Constant):  # which may be a docstring
            node.value = _call(_COMPUTE, node.value)
        return node

    def _leave(self, node: ast.stmt) -> ast.stmt:
        """A definition outlives the timing, and must stay as it was written."""
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _leave


def _waiting(shell: Any, magic: Callable[..., Any], trees: int) -> Callable[..., Any]:
    @functools.wraps(magic)  # with the attributes that tell IPython how to call it
    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        shell.push(_HELPERS, interactive=False)  # each time, because of %reset
        finish_earlier_work()
        transformer = _Waiting(trees)
        shell.ast_transformers.append(transformer)
        try:
            return magic(*args, **kwargs)
        finally:
            shell.ast_transformers.remove(transformer)

    vars(run)["_ndres_original"] = magic
    return run


def install(shell: Any) -> None:
    uninstall(shell)
    for kind, magics in shell.magics_manager.magics.items():
        for name, trees in _TREES.items():
            magics[name] = _waiting(shell, shell.find_magic(name, kind), trees)


def uninstall(shell: Any) -> None:
    shell.drop_by_id(_HELPERS)
    for kind, magics in shell.magics_manager.magics.items():
        for name in _TREES:
            magic = shell.find_magic(name, kind)
            magics[name] = getattr(magic, "_ndres_original", magic)
