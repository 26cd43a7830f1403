"""The figure of an assay (chapter 12). Groups differ in marker and dashes, as well as in colour."""

from typing import Any

import numpy as np
from matplotlib.artist import setp
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from binomlit.assays.curves import Curves
from binomlit.assays.design_info import AssayDesignInfo, Scale
from binomlit.assays.effective_doses import effective_doses
from binomlit.data.matrix import Floats, Mask
from binomlit.errors import quietly
from binomlit.estimators.floor_ceiling_model import Doses
from binomlit.output.canvas import Style, bins, canvas, legend, plain, pooled, proportions, style

# The axis widens for a marked dose by at most this share of the range tested.
MOST_WIDENING = 0.6


@np.errstate(divide="ignore")
def draw(curves: Curves, q: Floats, level: float, method: str, ax: Axes | None) -> Any:
    """The figure of `Assay.plot`."""
    info, doses, scale = curves.design_info, curves.design_info.doses, curves.design_info.scale
    table = effective_doses(curves, q, level, method)[["dose", "lower", "upper"]]
    marks = scale.x(table.to_numpy()).reshape(len(doses.levels), len(q), 3)
    figure, (ax,) = canvas(ax)
    ends, is_control, keys = _extent(doses, marks), doses.x == -np.inf, {}
    points = [_points(doses, ~is_control & (doses.group == g)) for g in range(len(marks))]
    floors = np.flatnonzero(doses.controls.any(axis=1)).tolist()
    controls = {k: _points(doses, is_control & (doses.group == k)) for k in floors}
    most = max(trials.max() for *_, trials in (*points, *controls.values()))
    grid = scale.dose(np.linspace(ends[0], ends[1], 201))
    bands = _bands(curves, grid, level) if curves.estimate else {}
    responses = curves.asymptotes[0, doses.ends.T] @ [1 - q, q] + _nudges(marks)
    for g, (group, (x, shares, trials)) in enumerate(zip(doses.levels, points)):
        look, has_curve = style(g), group in bands
        proportions(ax, scale.dose(x), shares, trials, most, look)
        if has_curve:
            ax.fill_between(grid, *bands[group].T[1:], color=look.color, alpha=0.14, linewidth=0)
            ax.plot(grid, bands[group][:, 0], color=look.color, ls=look.linestyle, linewidth=1.6)
        for response, mark in zip(responses[g], marks[g]):
            _mark(ax, scale, mark, response, ends, look.color)
        key = look._replace(linestyle=look.linestyle if has_curve else "none")._asdict()
        keys[Line2D([], [], mfc="white", **key)] = (
            str(group) if info.columns.by else "data and fit" if has_curve else "observed"
        )
    _label_axes(ax, info, scale.dose(ends))
    if controls:
        _add_controls(ax, curves, controls, most, *ends)
    if np.isfinite(marks[..., 0]).any():
        bar = Line2D([], [], color="0.15", marker="|", markersize=9, markeredgewidth=1.8)
        keys[bar] = ", ".join(f"ED{100 * one:.10g}" for one in q) + f" ({100 * level:g}% limits)"
    _add_legend(ax, keys, falls=sum(one.trend for one in doses.series) < 0)
    return figure


def _extent(doses: Doses, marks: Floats) -> Floats:
    low, high = min(one.x[0] for one in doses.series), max(one.x[-1] for one in doses.series)
    near = marks[abs(marks - (low + high) / 2) < (0.5 + MOST_WIDENING) * (high - low)]
    low, high = near.min(initial=low), near.max(initial=high)
    return np.array([low - 0.05 * (high - low), high + 0.05 * (high - low)])


def _nudges(marks: Floats) -> Floats:
    """For each group and q, a small shift up or down that keeps overlapping limits apart."""
    count, ends = len(marks), np.sort(marks, axis=0)
    steps = (np.arange(count) - (count - 1) / 2) * min(0.016, 0.08 / count)
    return steps[:, None] * (ends[1:, :, 1] < ends[:-1, :, 2]).any(axis=0)


def _points(doses: Doses, rows: Mask) -> Floats:
    """The x, the proportion and the trials of each point."""
    x, y, m = np.array([doses.x, doses.successes, doses.trials])[:, rows & (doses.trials > 0)]
    return pooled(bins(x, m, keep_rows=doses.trials.max() > 1), x, y, m)


@quietly()
def _bands(curves: Curves, grid: Floats, level: float) -> dict[Any, Floats]:
    """For each group that has a curve, p and its limits at the doses of the grid."""
    groups, (*_, dose, by) = curves.doses.levels, curves.design_info.columns
    labels = {by: [one for one in groups for _ in grid]} if by else {}
    table = curves.fit.predict(
        {dose: np.tile(grid, len(groups))} | labels, level=level, method="wald"
    )
    return dict(zip(groups, np.split(table[["probability", "lower", "upper"]].values, len(groups))))


def _mark(ax: Axes, scale: Scale, mark: Floats, response: float, ends: Floats, colour: str) -> None:
    """A bar between the limits, with an arrowhead where one lies beyond the axis."""
    if np.isnan(mark).any() or mark[2] < ends[0] or mark[1] > ends[1]:
        return
    dose, lower, upper = scale.dose(shown := np.clip(mark, *ends))
    pen: dict[str, Any] = {"color": colour, "linestyle": "-", "zorder": 4}
    ax.plot([lower, upper], [response, response], linewidth=1.8, **pen)
    for end, is_cut, arrow in zip((lower, upper), (shown != mark)[1:], "<>"):
        ax.plot(end, response, marker=arrow if is_cut else "|", markersize=6, clip_on=False, **pen)
    if shown[0] == mark[0]:
        ax.plot(dose, response, marker="|", markersize=11, markeredgewidth=1.8, **pen)
        ax.plot([dose, dose], [-1, response], color=colour, linestyle=":", linewidth=0.9)


def _label_axes(ax: Axes, design_info: AssayDesignInfo, ends: Floats) -> None:
    if design_info.scale.is_log:
        ax.set_xscale("log")
        decades = np.log10(ends[1] / ends[0])
        steps = (1.0,) if decades > 3 else (1, 2, 5) if decades > 1 else (1, 2, 3, 4, 5, 6, 8)
        # Where the range holds too few round doses, the ticks are evenly spaced.
        locator = LogLocator(subs=steps, numticks=9) if decades > 0.6 else MaxNLocator(6)
        ticks = [tick for tick in locator.tick_values(*ends) if ends[0] <= tick <= ends[1]]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(
        xlim=tuple(ends),
        ylim=(-0.04, 1.04),
        xlabel=plain(design_info.columns.dose) + " (log scale)" * design_info.scale.is_log,
        ylabel=f"proportion ({plain(design_info.columns.successes)})",
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    ax.spines[["top", "right"]].set_visible(False)


def _add_controls(
    ax: Axes, curves: Curves, controls: dict[int, Any], most: float, low: float, high: float
) -> None:
    """Zero has no place on a log axis, so the controls stand beyond a break in it."""
    edge, place, gap, before, after = curves.design_info.scale.dose(
        low - (high - low) * np.array([0.15, 0.1, 0.035, 0.125, 0.075])
    )
    minor, (left, right) = ax.get_xticks(minor=True), ax.get_xlim()
    ax.set_xticks(minor[minor >= left], minor=True)
    ax.set_xticks([place, *ax.get_xticks()], [f"{tick:g}" for tick in (0, *ax.get_xticks())])
    ax.set_xlim(edge, right)
    floors, rates = curves.design_info.doses.ends[0].tolist(), curves.asymptotes[0]
    for k, (_, shares, trials) in controls.items():
        is_own = floors.count(k) == 1 < len(floors)
        look = style(floors.index(k)) if is_own else Style("0.15", "-", "o")
        proportions(ax, np.full(len(trials), place), shares, trials, most, look)
        ax.plot([before, after], [rates[k]] * 2, color=look.color, linestyle="-", zorder=4)
    blank, axis = {"fc": "white", "ec": "none", "pad": 0}, ax.get_xaxis_transform()
    ax.text(gap, 0, "//", ha="center", va="center", bbox=blank, transform=axis, zorder=5)


def _add_legend(ax: Axes, keys: dict[Line2D, str], falls: bool) -> None:
    legend(ax, list(keys), list(keys.values()))
    box: Any = ax.get_legend()
    setp(box.get_texts(), fontsize="small")
    box.set(
        loc="upper right" if falls and len(keys) <= 6 else "upper left",
        bbox_to_anchor=(1, 1) if len(keys) > 6 else None,
        in_layout=len(keys) <= 18,  # a longer one would squeeze the axes to nothing
    )
