"""Small pictures of NumPy arrays, inside the page: a line as SVG, and a grid as PNG.

Values are real. Those that are not finite are gaps, and take no part in the range.
"""

import base64
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndres._html import ACCENT, Html, join, tag

_LINE_WIDTH, _LINE_HEIGHT, _MARGIN = 320, 56, 3
_GRID_WIDTH, _GRID_HEIGHT, _GRID_LEAST = 256, 136, 40

# Lightness rises all the way, and neither end is near black or white.
_RAMP = ["#3d3a8c", "#2f74b5", "#2aa79b", "#8fcb5a", "#f3d63f"]


def _channels(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def format_number(value: Any) -> str:
    """A Python or NumPy number, to five digits if it is not an integer."""
    if isinstance(value, int | np.integer | np.bool):
        return str(value)
    return format(complex(value), ".4g") if np.iscomplexobj(value) else format(float(value), ".5g")


def _scale(values: Any) -> tuple[Any, str, str]:
    """The values from 0 to 1 with NaN for the gaps, and the least and greatest as text."""
    exact = values.astype(np.float64)
    finite = np.isfinite(exact)
    ends = values[finite].min(), values[finite].max()
    # Within -1 and 1 first, since the width of the range may overflow.
    exact = np.where(finite, exact, np.nan) / (np.abs(exact[finite]).max() or 1)
    low, high = np.nanmin(exact), np.nanmax(exact)
    shares = (exact - low) / (high - low) if high > low else exact * 0 + 0.5
    least, greatest = map(format_number, ends)
    if least == greatest and high > low:
        least, greatest = map(str, ends)
    return shares, least, greatest


def line_plot(values: Any) -> Html:
    """Of two or more values, of which one is finite."""
    shares, low, high = _scale(values)
    xs = np.linspace(_MARGIN, _LINE_WIDTH - _MARGIN, len(values))
    ys = _MARGIN + (1 - shares) * (_LINE_HEIGHT - 2 * _MARGIN)
    steps, after_gap = [], True
    for x, y in zip(xs, ys, strict=True):
        if not np.isnan(y):
            # A step of no length has round caps too, so a value between two gaps is a dot.
            steps.append(f"M{x:.1f} {y:.1f}h0" if after_gap else f"L{x:.1f} {y:.1f}")
        after_gap = np.isnan(y)
    stroke = {"stroke_width": 1.5, "stroke_linecap": "round", "stroke_linejoin": "round"}
    path = tag("path", d="".join(steps), fill="none", stroke=ACCENT, **stroke)
    label = f"line plot from {low} to {high}"
    picture = tag("svg", path, width=_LINE_WIDTH, height=_LINE_HEIGHT, role="img", aria_label=label)
    ends = [low] if low == high else [high, low]
    return _with_scale(picture, None, ends)


def heat_map(values: Any, shape: Sequence[int]) -> Html:
    """Of a sample, with a finite value, from a matrix of that shape."""
    shares, low, high = _scale(values)
    stops = np.linspace(0, 1, len(_RAMP))
    ramp = np.transpose([_channels(colour) for colour in _RAMP])
    colours = [np.interp(np.nan_to_num(shares), stops, channel) for channel in ramp]
    pixels = np.dstack([*colours, 255 * ~np.isnan(shares)])
    picture = _grid(pixels, shape, f"heat map from {low} to {high}")
    if low == high:
        return _with_scale(picture, None, [low])
    style = f"width:8px;margin-top:8px;background:linear-gradient(to top,{','.join(_RAMP)})"
    return _with_scale(picture, tag("div", style=style), [high, low])


def pattern_plot(rows: Any, columns: Any, shape: Sequence[int], side: int) -> Html:
    """Marks the places of entries in a matrix, on a grid of at most `side` by `side`."""
    pixels = np.zeros((min(shape[0], side), min(shape[1], side), 4))
    cells = [
        np.clip((index + 0.5) * (count / length), 0, count - 1).astype(int)
        for index, count, length in zip((rows, columns), pixels.shape, shape, strict=False)
    ]
    pixels[cells[0], cells[1]] = [*_channels(ACCENT), 255]
    return _grid(pixels, shape, "places of the stored values")


def _with_scale(picture: Html, ramp: Html | None, ends: list[str]) -> Html:
    spread = "space-between" if len(ends) > 1 else "center"
    style = f"display:flex;flex-direction:column;justify-content:{spread}"
    labels = tag("div", *(tag("span", end) for end in ends), class_="nd-note", style=style)
    return tag("div", join(picture, ramp, labels), style="display:flex;gap:6px")


def _grid(pixels: Any, shape: Sequence[int], label: str) -> Html:
    """In the matrix's proportions, unless that would leave only a sliver."""
    zoom = min(_GRID_HEIGHT / shape[0], _GRID_WIDTH / shape[1])
    height, width = (max(round(length * zoom), _GRID_LEAST) for length in shape)
    source = "data:image/png;base64," + base64.b64encode(_png(pixels)).decode()
    return tag("img", src=source, alt=label, style=f"width:{width}px;height:{height}px")


def _png(pixels: Any) -> bytes:
    """Of rows of red, green, blue and alpha."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in pixels.round().astype(np.uint8))
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
