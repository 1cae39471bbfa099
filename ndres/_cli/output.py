"""What the commands print: quantities, tables and errors."""

from collections.abc import Mapping


class CommandError(Exception):
    """A problem that the user can mend, reported in one line."""


def _scaled(value: float, units: list[str]) -> str:
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:.3g} {units[0]}"


def format_seconds(seconds: float) -> str:
    return _scaled(seconds * 1e9, ["ns", "us", "ms", "s"])


def format_bytes(nbytes: float | None) -> str:
    return "-" if nbytes is None else _scaled(nbytes, ["B", "kB", "MB", "GB", "TB"])


class Table:
    """Prints each row as it comes, so a column's least width is given with its heading."""

    def __init__(self, columns: Mapping[str, int]) -> None:
        self.widths = [max(len(heading), width) for heading, width in columns.items()]
        self.row(*columns)

    def row(self, label: str, *cells: str) -> None:
        figures = (cell.rjust(width) for cell, width in zip(cells, self.widths[1:], strict=True))
        print("  ".join([label.ljust(self.widths[0]), *figures]).rstrip(), flush=True)
