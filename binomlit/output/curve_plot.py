"""The fitted curve with its band, over the observed proportions (chapter 10)."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats
from binomlit.inference.uncertainty import Uncertainty
from binomlit.output.canvas import FEW_ROWS, Style, canvas, legend, plain, proportions, style
from binomlit.output.curve_points import Observed, Picture, picture_of
from binomlit.output.formats import that_apply


def plot_curve(
    uncertainty: Uncertainty,
    design_info: DesignInfo,
    x: str | None,
    by: str | Sequence[str] | None,
    level: float,
    ax: Any,
) -> Figure:
    seen = Observed(uncertainty, design_info)
    picture = picture_of(seen, x, [by] if isinstance(by, str) else by, level)
    figure, (axes,) = canvas(ax)
    keys, curves, points = zip(*picture.series)
    most, handles = max(trials.max() for *_, trials in points), []
    for place, (curve, (at, shares, trials)) in enumerate(zip(curves, points)):
        look, shift = style(place), 0.6 * ((place + 0.5) / len(keys) - 0.5) * bool(picture.levels)
        marks = [proportions(axes, at + shift, shares, trials, most, look)]
        if picture.levels:
            _draw_levels(axes, curve, shift, look)
        elif picture.x is not None:
            marks.append(_draw_curve(axes, curve, look))
        handles.append(tuple(marks))
    if picture.x is None:  # the one curve serves all
        _draw_curve(axes, curves[0], style(0) if len(keys) == 1 else Style("0.3", "-", ""))
    if seen.is_single and not (picture.levels or picture.held) and len(seen.rows) <= FEW_ROWS:
        axes.scatter(picture.rows.x, seen.rows.y / seen.rows.trials, 30, "0.4", marker="|", lw=0.7)
    if names := ", ".join(keys[0]):
        legend(axes, handles, [", ".join(map(_shown, key.values())) for key in keys], names)
    _label(axes, picture, design_info.data_labels.successes)
    axes.set_title(_note(picture, seen, level), loc="left", fontsize="small")
    return figure


def _draw_curve(axes: Axes, curve: Floats, look: Style) -> Any:
    x, p, lower, upper = curve
    axes.fill_between(x, lower, upper, color=look.color, alpha=0.16, linewidth=0)
    # A step from one limit to the other is a gap, not a line.
    drawn = np.where(np.abs(np.diff(p, prepend=p[:1])) > 0.999, np.nan, p)
    known = np.pad(np.isfinite(drawn), 1)
    if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        _draw_levels(axes, curve[:, alone], 0, look)
    return axes.plot(x, drawn, color=look.color, linestyle=look.linestyle)[0]


def _draw_levels(axes: Axes, curve: Floats, shift: float, look: Style) -> None:
    x, p, lower, upper = curve
    axes.vlines(x + shift, lower, upper, color=look.color, linestyle="-", linewidth=1.2)
    axes.plot(x + shift, p, "_", color=look.color, markersize=13, markeredgewidth=1.8)


def _label(axes: Axes, picture: Picture, response: str) -> None:
    xlabel = "linear predictor η" if picture.x is None else plain(picture.x)
    axes.set(xlabel=xlabel, ylabel=f"proportion ({plain(response)})")
    if picture.x is None and np.ptp(picture.rows.x) < 1e-6:
        axes.set_xlim(picture.rows.x.min() - 1, picture.rows.x.max() + 1)
    if picture.is_log:
        axes.set_xscale("log")
        minor = LogFormatter(minor_thresholds=(2, 0.5))
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=minor)
    if labels := [plain(_shown(level)) for level in picture.levels]:
        is_crowded = len(labels) * (2 + max(map(len, labels))) > 60
        axes.set_xticks(range(len(labels)), labels, rotation=90 * is_crowded)
        axes.set_xlim(-0.6, len(labels) - 0.4)


def _note(picture: Picture, seen: Observed, level: float) -> str:
    """What the reader needs in order to read the picture rightly."""
    has_band = any(np.isfinite(curve[2]).any() for _, curve, _ in picture.series)
    limits = f" with {'typical ' * (picture.x is None)}{100 * level:g}% limits" * has_band
    is_merged = sum(len(points[0]) for *_, points in picture.series) < len(seen.rows)
    held = [f"{plain(name)} = {plain(_shown(value, 4))}" for name, value in picture.held.items()]
    where = ", ".join(held) if len(held) <= 4 else "typical values of the other predictors"
    ends = "outermost points lie at η = ±∞" if picture.x is None else "fit is a limit"
    notes = that_apply(
        (True, f"Fit{limits}. Points {'pool' if is_merged else 'are'} rows; area shows trials."),
        (held, f"Both are adjusted to {where}."),
        (
            seen.estimate.separation and np.isinf(seen.rows.eta).any(),
            f"The data are separated: the {ends}.",
        ),
        (
            seen.estimate.on_boundary and not has_band,
            "The maximum is on the boundary p = 1: for limits, use predict().",
        ),
    )
    return textwrap.fill(" ".join(notes), 72, break_long_words=False)


def _shown(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
