"""A paper's table as a forest plot (chapter 15)."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from binomlit.output.canvas import canvas, plain
from binomlit.output.formats import p_value
from binomlit.output.paper_table import PaperTable, with_limits

MOST_ROWS = 100


@np.errstate(divide="ignore")
def plot_forest(paper: PaperTable, ax: Any) -> Figure:
    """Ratios go on a logarithmic axis. A limit that is 0 or infinite ends in an arrow."""
    table, is_ratio = paper.table, "coef" not in paper.table
    if not 0 < len(table) <= MOST_ROWS:
        raise ValueError(
            f"A forest plot has 1 to {MOST_ROWS} rows; this would have {len(table):,}."
        )
    figure, (axes,) = canvas(ax, size=(7, 0.9 + 0.27 * len(table)))
    numbers, places = table.iloc[:, 4:7].to_numpy(), np.arange(len(table))
    scaled = np.log(numbers) if is_ratio else numbers
    low, high = (end(scaled[np.isfinite(scaled)], initial=0.0) for end in (np.min, np.max))
    edges = np.array([low, high]) + np.array([-0.12, 0.12]) * (high - low or 1.0)
    back = np.exp if is_ratio else np.positive
    estimates, lower, upper = back(np.clip(scaled, *edges)).T
    axes.axvline(back(0.0), color="0.5", linewidth=0.8)
    axes.hlines(places, lower, upper, color="C0", linewidth=1.5)
    for chosen, x, marker, fill in [
        (np.isfinite(scaled[:, 0]) & (lower != upper), estimates, "s", "C0"),
        (lower == upper, estimates, "s", "none"),
        (scaled[:, 1] == -np.inf, lower, "<", "C0"),
        (scaled[:, 2] == np.inf, upper, ">", "C0"),
    ]:
        axes.plot(x[chosen], places[chosen], marker, color="C0", mfc=fill, ms=5, clip_on=False)
    if is_ratio:
        axes.set_xscale("log")
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if high - low < 5 else (1,)),
            major_formatter="{x:g}",
            minor_formatter=NullFormatter(),
        )
    axes.set(xlim=back(edges), ylim=(len(table) - 0.5, -0.5), xlabel=paper.heading)
    axes.set_yticks(places, list(map(plain, table.label)))
    for text, is_level in zip(axes.get_yticklabels(), table.is_level):
        text.set_fontweight("normal" if is_level else "bold")
    right = axes.secondary_yaxis("right")
    tests = (
        "" if np.isnan(p) else f"p = {p_value(p, 3)}".replace("= <", "< ") for p in table.p_value
    )
    right.set_yticks(places, [with_limits(row) or test for row, test in zip(numbers, tests)])
    for side in (axes, right):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
    return figure
