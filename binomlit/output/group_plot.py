"""The groups' effects in order of size, each with its limits (chapter 17)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from binomlit.output.canvas import canvas, plain

MOST_NAMED = 40


def plot_group_effects(effects: pd.DataFrame, quantile: float, ax: Any) -> Figure:
    """A panel for each random term. Many groups are numbered by rank in place of their names."""
    panels = effects.groupby(["factor", "term"], sort=False)
    height = max(3.8, 1 + 0.17 * min(panels.size().max(), MOST_NAMED))
    figure, axes = canvas(ax, 1, len(panels), (6.4, height))
    for panel, ((factor, term), table) in zip(axes, panels):
        table, ranks = table.sort_values("estimate"), 1 + np.arange(len(table))
        is_named, margin = len(table) <= MOST_NAMED, quantile * table.se
        panel.axvline(0, color="0.5", linewidth=0.8)
        ends = table.estimate - margin, table.estimate + margin
        panel.hlines(ranks, *ends, color="C0", linewidth=1.2, alpha=1 if is_named else 0.3)
        panel.plot(table.estimate, ranks, "o", color="C0", markersize=4 if is_named else 1.5)
        panel.set(
            xlabel=f"effect on {plain(term)}", ylabel=plain(factor) + ", by rank" * (not is_named)
        )
        if is_named:
            panel.set_yticks(ranks, list(map(plain, table.level)))
    return figure
