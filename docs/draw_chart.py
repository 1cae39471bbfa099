"""Draws performance.svg from the benchmark's output:

python -m ndres bench --device cpu --parts programs | python docs/draw_chart.py
"""

import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt

CHART = Path(__file__).with_name("performance.svg")
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16]


def read_ratios(output: str) -> dict[str, dict[str, float]]:
    """By size and program: the mean over dtypes of the ratio against the fastest peer."""
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for size, table in re.findall(r"^float\d+, (\S+ elements)\n(.*?)^Against", output, re.M | re.S):
        for name, ratio in re.findall(r"^(\w+) .*x +([\d.]+)x ", table, re.M):
            ratios[size][name].append(float(ratio))
    return {
        size: {name: geometric_mean(values) for name, values in programs.items()}
        for size, programs in ratios.items()
    }


def draw(ratios: dict[str, dict[str, float]]) -> None:
    tables = list(ratios.values())
    names = sorted(tables[0], key=lambda name: geometric_mean(table[name] for table in tables))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ndres"})
    figure, axes = plt.subplots(figsize=(7, 1.2 + 0.22 * len(names)), layout="constrained")
    for (size, table), marker in zip(ratios.items(), "os^Dv", strict=False):
        axes.plot([table[name] for name in names], names, marker, markersize=5, label=size)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times the fastest of NumPy, PyTorch and jax.jit")
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.minorticks_off()
    axes.margins(y=0.02)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(read_ratios(sys.stdin.read()))
