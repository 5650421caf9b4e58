"""Drawing the curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.curves.curve import Point


def draw(curves: Mapping[str, Sequence[Point]], output: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        minutes, bleu = [point.seconds / 60 for point in curve], [point.bleu for point in curve]
        axes.plot(minutes, bleu, marker="o", markersize=4, label=f"{name}: {bleu[-1]:.1f}")
    axes.set(xlabel="Minutes of training", ylabel="Dev BLEU", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # Text as text keeps an SVG small.
        figure.savefig(output, dpi=120)
