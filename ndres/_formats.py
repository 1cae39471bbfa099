"""Sizes, times, lines of a program and tables as plain text, for every display and report."""

import os
import sys
from collections.abc import Sequence


class Number(str):
    """Text that a table aligns as a number."""


def format_bytes(count: int) -> Number:
    size, units = float(count), ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]
    while abs(size) >= 999.5 and len(units) > 1:
        size /= 1024
        del units[0]
    return Number(f"{size:.3g} {units[0]}")


def format_seconds(seconds: float) -> Number:
    for unit, scale in ("µs", 1e6), ("ms", 1e3), ("s", 1):
        if seconds * scale < 999.5:
            return Number(f"{seconds * scale:.3g} {unit}")
    return Number(f"{seconds:,.0f} s")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_line(line: str, short: bool = False) -> str:
    """A "file:line" as a traceback would name it: a notebook's cell has only a temporary file."""
    path, _, number = line.rpartition(":")
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell and (cell := shell.compile.format_code_name(path)):
        return f"{' '.join(cell)}, line {number}"
    # A file's name may have lone surrogates, which cannot be printed.
    return (os.path.basename(line) if short else line).encode(errors="backslashreplace").decode()


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Integers and `Number`s go to the right. A column that is all None is left out."""
    columns = []
    for title, values in zip(header, zip(*rows, strict=True), strict=False):
        if all(value is None for value in values):
            continue
        numeric = any(isinstance(value, int | Number) for value in values)
        cells = [title]
        cells += [f"{value:,}" if type(value) is int else str(value or "") for value in values]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
