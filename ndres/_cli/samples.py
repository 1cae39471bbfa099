"""The demo's data: a photograph that scikit-learn ships, or a user's file, as a table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ndres._cli.output import CommandError

PHOTOGRAPH = "scikit-learn's china.jpg (photograph by danielbuechele, CC BY 2.0)"

# Larger inputs are sampled, so that the demo's time and NumPy's memory stay bounded.
MOST_ROWS = 500_000
MOST_VALUES = 20_000_000


@dataclass(frozen=True)
class Samples:
    """Finite float32 rows with columns of mean 0. `rows * spread + mean` has the original units."""

    rows: Any
    mean: Any
    spread: Any
    summary: str


def load_photograph() -> Samples:
    try:
        from sklearn.datasets import load_sample_image

        pixels = load_sample_image("china.jpg")
    except ImportError as error:
        raise CommandError(
            "the sample photograph needs scikit-learn and Pillow: "
            "pip install scikit-learn pillow, or name a .npy file"
        ) from error
    return _as_samples(pixels, PHOTOGRAPH)


def load_file(path: str) -> Samples:
    # Mapping unpickles nothing, and allocates nothing for a size that the header merely claims.
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror or error}") from error
    except Exception as error:  # a damaged header raises whatever Python's parser does
        reason = str(error).partition("\n")[0]
        raise CommandError(f"{path}: not a complete .npy file of numbers ({reason})") from error
    if array.dtype.kind not in "biufc":
        raise CommandError(f"{path}: its dtype, {array.dtype}, is not numeric")
    if not 1 <= array.ndim <= 3:
        raise CommandError(f"{path}: it has {array.ndim} axes, and the demo takes 1 to 3")
    if array.size == 0:
        raise CommandError(f"{path}: the array is empty, with shape {array.shape}")
    return _as_samples(array, path)


def _as_samples(array: Any, name: str) -> Samples:
    """The last of two or three axes holds the features. A complex number counts as two."""
    summary = f"{name}: {array.dtype.name}, shape {array.shape}"
    if array.ndim == 1:
        array = array[:, None]
    count = math.prod(array.shape[:-1])
    kept = min(count, MOST_ROWS, max(MOST_VALUES // array.shape[-1], 2))
    chosen = np.arange(count)
    if kept < count:
        chosen = np.sort(np.random.default_rng(0).choice(count, kept, replace=False))
        summary += f", sampled from {count:,} rows"
    table = np.asarray(array[np.unravel_index(chosen, array.shape[:-1])])
    if table.dtype.kind == "c":
        table = np.hstack([table.real, table.imag])
    table = table.astype(np.result_type(table, np.float64))

    known = np.isfinite(table)
    if not known.any():
        raise CommandError(f"{name}: it has no finite value")
    if not known.all():
        summary += f", {table.size - known.sum():,} missing values set to their column's mean"
    table[~known] = 0
    largest = _or_one(np.abs(table).max(axis=0))  # dividing by it keeps the squares finite
    table /= largest
    mean = table.sum(axis=0) / _or_one(known.sum(axis=0))
    table = np.where(known, table - mean, 0)
    if not table.any():
        raise CommandError(f"{name}: all its rows are the same, so there is nothing to cluster")
    spread = _or_one(table.std(axis=0))
    rows = (table / spread).astype(np.float32, order="C")
    return Samples(rows, mean * largest, spread * largest, summary)


def _or_one(divisor: Any) -> Any:
    return np.where(divisor == 0, 1, divisor)
