"""Four pictures of what a fit misses, and of which rows move it (chapter 10)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from binomlit.data.labels import Labels
from binomlit.data.matrix import Floats
from binomlit.diagnostics.influence import cooks_distances, standardise
from binomlit.diagnostics.residuals import residuals
from binomlit.fitting.estimate import Estimate
from binomlit.output.canvas import FEW_ROWS, bins, canvas, means, plain

_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": ":"}
_NOTE: dict[str, Any] = {"loc": "left", "fontsize": "small"}
_CELLS = 250  # along each side of a scatter plot
_STEMS = 1000
_NAMED = 3  # rows with the largest distances


def plot_diagnostics(
    estimate: Estimate, data_labels: Labels, leverages: Floats, seed: Any, ax: Any
) -> Figure:
    """Draw the rows that count. `leverages` has a value for each row of the estimate."""
    weights = estimate.rows.column(lambda block: block.weigh(block.used.astype(float)))
    fitted = estimate.rows.column(lambda block: np.exp(estimate.terms(block).log_p))
    rows = pd.DataFrame(
        {"weight": weights, "fitted": fitted, "leverage": leverages}
        | {kind: residuals(estimate, kind, seed) for kind in ("quantile", "pearson")},
        index=data_labels.positions,
    )[weights > 0]
    standard = pd.Series(standardise(rows.pearson, rows.leverage, estimate.dispersion), rows.index)
    cook = pd.Series(cooks_distances(estimate, rows.pearson, rows.leverage), rows.index)
    cook = cook[np.isfinite(cook)]

    figure, (trend, normal, by_leverage, distance) = canvas(ax, 2, 2, (6.4, 6))
    _draw_trend(trend, *rows[["fitted", "quantile", "weight"]].to_numpy().T)
    _draw_normal(normal, *rows.sort_values("quantile")[["quantile", "weight"]].to_numpy().T)
    _scatter(by_leverage, rows.leverage, standard, "leverage", "standardised residual")
    by_leverage.axhline(0, **_GUIDE)
    if alone := np.count_nonzero(rows.leverage == 1):
        by_leverage.set_title(f"Not shown: {alone:,} of leverage 1", **_NOTE)
    _draw_distances(distance, cook)
    for row in rows.index[np.isinf(rows.pearson)][:1]:
        distance.set_title(f"Off the scale: row {row}", **_NOTE)
    for row in cook[cook > cook.max() / 4].nlargest(_NAMED).index:
        name = plain(row if data_labels.labels is None else data_labels.labels[row])
        _name(by_leverage, name, rows.leverage[row], standard[row])
        _name(distance, name, row, cook[row])
    return figure


def _scatter(axes: Axes, x: Floats, y: Floats, xlabel: str, ylabel: str) -> None:
    """Finite points, and of many only one in each small cell: the others would lie beneath it."""
    points = np.array([x, y])[:, np.isfinite(x) & np.isfinite(y)]
    if points.shape[1] > 10 * FEW_ROWS:
        across, up = ((_CELLS * (v - v.min()) / (np.ptp(v) or 1.0)).round() for v in points)
        points = points[:, ~pd.Index(across * (_CELLS + 1) + up).duplicated()]
    size = 4.5 if points.shape[1] <= FEW_ROWS else 1.5
    axes.plot(*points, "o", color="C0", markersize=size, mfc="none", mew=size / 5)
    axes.set(xlabel=xlabel, ylabel=ylabel, xmargin=0.08, ymargin=0.08)


def _draw_trend(axes: Axes, fitted: Floats, quantile: Floats, weights: Floats) -> None:
    _scatter(axes, fitted, quantile, "fitted probability", "quantile residual")
    axes.axhline(0, **_GUIDE)
    if len(fitted) > 50:
        places = bins(fitted, weights)
        centres, averages = (means(places, v, weights) for v in (fitted, quantile))
        axes.plot(centres, averages, color="black", linestyle="-", linewidth=1.3)
        axes.set_title("Line: local means", **_NOTE)


def _draw_normal(axes: Axes, ordered: Floats, weights: Floats) -> None:
    expected = special.ndtri((np.cumsum(weights) - weights / 2) / weights.sum())
    _scatter(axes, expected, ordered, "normal quantile", "quantile residual")
    axes.axline((0, 0), slope=1, **_GUIDE)
    if np.ptp(weights) == 0:
        # The i-th least of n uniform numbers is a beta variable.
        i = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 80)))
        limits = special.ndtri(special.betaincinv(i + 1, len(ordered) - i, [[0.025], [0.975]]))
        axes.fill_between(expected[i], *limits, color="0.5", alpha=0.2, linewidth=0)
        axes.set_title("Band: 95% for each point", **_NOTE)


def _draw_distances(axes: Axes, cook: pd.Series) -> None:
    # Of stems that coincide, only the tallest shows.
    shown = cook[cook.groupby(cook.index // (1 + cook.index.max() // _STEMS)).idxmax()]
    axes.vlines(shown.index, 0, shown, color="C0", linestyle="-", linewidth=1.2)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(xlabel="row", ylabel="Cook's distance", xmargin=0.08, ymargin=0.12, ylim=(0, None))


def _name(axes: Axes, name: str, x: float, y: float) -> None:
    """Label a point, unless that would cover an earlier label."""
    room = np.array([np.ptp(axes.get_xlim()) / 4, np.ptp(axes.get_ylim()) / 18])
    if any((np.abs(np.subtract(text.xy, (x, y))) < room).all() for text in axes.texts):  # type: ignore[attr-defined]
        return
    side, shift = ("right", -4) if x > np.mean(axes.get_xlim()) else ("left", 4)
    axes.annotate(
        name, (x, y), (shift, 0), textcoords="offset points", ha=side, va="center", size="small"
    )
