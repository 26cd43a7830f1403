"""One pair of axes in SVG, and the lines, points and areas drawn on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from binomlit.book.typeset import num

WIDTH, HEIGHT = 280, 205
LEFT, TOP, PLOT_WIDTH, PLOT_HEIGHT = 48, 8, 222, 156
# Paths are whole numbers on a grid this much finer than the picture: short, and still smooth.
FINE = 5
# Infinite and far-off coordinates are pulled in to this many plot widths.
FARTHEST = 100

# Grids of round numbers often land exactly on a rounding boundary, where the last bit, which
# differs between machines, would decide the digit that is shown.
TIE_BREAK = 1e-6

# Both colours keep a contrast of 3:1 against white and against the dark theme's background.
COLOURS = {"blue": "#2b83c6", "orange": "#d9661a", "ink": "currentColor", "grey": "#8a8f98"}
DASHES = {"solid": "none", "dashed": "26 20", "dotted": "1 16"}

Coordinates = tuple[ArrayLike, ArrayLike]
Shape = Coordinates | Callable[..., Coordinates]


class Mark(NamedTuple):
    """A path whose coordinates are fixed, or are a function of some sliders."""

    shape: Callable[..., Coordinates]
    paint: str
    joined: bool
    legend: str  # its label beside a sample of its paint, or nothing


@dataclass
class Panel:
    """Labelled axes with fixed limits.

    Each drawing method takes `(x, y)`, or a function that returns `(x, y)` and whose parameters
    are named after the sliders it depends on. A `nan` breaks a line; a `label` adds a legend entry.
    With `log_x`, each x is a logarithm to base 10, and the axis is marked in the original units.
    """

    xlabel: str
    ylabel: str
    xlim: tuple[float, float]
    ylim: tuple[float, float]
    log_x: bool = field(default=False, kw_only=True)
    marks: list[Mark] = field(default_factory=list, init=False)

    def line(
        self,
        shape: Shape,
        label: str | None = None,
        *,
        colour: str = "blue",
        dash: str = "solid",
        width: float = 2,
    ) -> None:
        """Join the coordinates with a line."""
        paint = (
            f'fill="none" stroke="{COLOURS[colour]}" stroke-width="{width * FINE:g}" '
            f'stroke-dasharray="{DASHES[dash]}"'
        )
        self._add(shape, paint, True, label, "M8 35h104")

    def points(
        self, shape: Shape, label: str | None = None, *, colour: str = "orange", size: float = 9
    ) -> None:
        """Put a dot at each pair of coordinates."""
        paint = f'stroke="{COLOURS[colour]}" stroke-width="{size * FINE:g}"'
        self._add(shape, paint, False, label, "M60 35h0")

    def area(self, shape: Shape, label: str | None = None, *, colour: str = "orange") -> None:
        """Shade the polygon with these corners."""
        paint = f'fill="{COLOURS[colour]}" fill-opacity="0.4"'
        self._add(shape, paint, True, label, "M10 5h100v60h-100")

    def contours(self, height: Callable[..., float], levels: Sequence[float], label: str) -> None:
        """Draw the curves along which `height([x, y])` has each of these levels."""
        xs, ys = np.linspace(*self.xlim, 41), np.linspace(*self.ylim, 41)
        surface = contour_generator(xs, ys, [[height([x, y]) for x in xs] for y in ys])
        curves: list[Any] = [curve for level in levels for curve in surface.lines(level)]
        x, y = np.vstack([[*curve, (nan, nan)] for curve in curves]).T
        self.line((x, y), label, colour="grey", width=1)

    def _add(self, shape: Shape, paint: str, joined: bool, label: str | None, swatch: str) -> None:
        paint += ' stroke-linecap="round" stroke-linejoin="round"'
        sample = f'<svg viewBox="0 0 120 70" aria-hidden="true"><path d="{swatch}" {paint}/></svg>'
        legend = f"<span>{sample}{escape(label)}</span>" if label else ""
        self.marks.append(Mark(shape if callable(shape) else lambda: shape, paint, joined, legend))

    def path(self, coordinates: Coordinates, joined: bool) -> str:
        """Write coordinates as SVG path data, whose origin is at the top left."""
        across = _on_grid(coordinates[0], self.xlim, PLOT_WIDTH)
        down = _on_grid(coordinates[1], self.ylim[::-1], PLOT_HEIGHT)
        points = np.column_stack(np.broadcast_arrays(across, down))
        # A point is reached by a step from the last, or by a move where no line joins the two.
        steps = np.diff(points, axis=0, prepend=nan) * (1 if joined else nan)
        return "".join(
            f"M{x:z.0f} {y:z.0f}{'' if joined else 'h0'}"
            if isnan(dx + dy)
            else f"l{dx:z.0f} {dy:z.0f}"
            for x, y, dx, dy in np.hstack([points, steps]).tolist()
            if not isnan(x + y)
        )

    def svg(self, paths: str) -> str:
        """Draw the axes around `paths`, which the inner `svg` element clips."""
        bottom, middle = TOP + PLOT_HEIGHT, TOP + PLOT_HEIGHT // 2
        xs = {
            LEFT + x: f"{10**tick:.4g}" if self.log_x else number(tick)
            for tick, x in _ticks(self.xlim, PLOT_WIDTH).items()
        }
        ys = {TOP + y: number(tick) for tick, y in _ticks(self.ylim[::-1], PLOT_HEIGHT).items()}
        grid = [
            *(f"M{x:g} {TOP}V{bottom + 4}" for x in xs),
            *(f"M{LEFT - 4} {y:g}H{LEFT + PLOT_WIDTH}" for y in ys),
        ]
        labels = [
            *(f'<text x="{x:g}" y="{bottom + 17}">{xs[x]}</text>' for x in xs),
            *(f'<text x="{LEFT - 6}" y="{y + 4:g}" text-anchor="end">{ys[y]}</text>' for y in ys),
        ]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
            f'aria-label="{escape(self.ylabel)} against {escape(self.xlabel)}">'
            f'<g fill="none" stroke="currentColor"><path d="{"".join(grid)}" opacity="0.12"/>'
            f'<path d="M{LEFT} {TOP}V{bottom}h{PLOT_WIDTH}" opacity="0.6"/></g>'
            '<g fill="currentColor" font-family="sans-serif" font-size="12" text-anchor="middle">'
            f"{''.join(labels)}"
            f'<text x="{LEFT + PLOT_WIDTH // 2}" y="{HEIGHT - 6}">{escape(self.xlabel)}</text>'
            f'<text transform="translate(11 {middle})rotate(-90)">{escape(self.ylabel)}</text></g>'
            f'<svg x="{LEFT}" y="{TOP}" width="{PLOT_WIDTH}" height="{PLOT_HEIGHT}" '
            f'viewBox="0 0 {FINE * PLOT_WIDTH} {FINE * PLOT_HEIGHT}">{paths}</svg></svg>'
        )


def number(value: float | str, digits: int | None = None) -> str:
    """Write a number with a true minus sign, in the same way on every machine."""
    if isinstance(value, str):
        return value
    if digits is None:
        return f"{round(value, 10):z.6g}".replace("-", "−")
    return num(value + TIE_BREAK * 10.0**-digits, digits)


def _on_grid(values: ArrayLike, limits: tuple[float, float], length: int) -> Any:
    """Whole steps of the fine grid, from the first limit of an axis of this length."""
    shares = (np.asarray(values, float) - limits[0]) / (limits[1] - limits[0])
    return np.rint(shares.clip(-FARTHEST, FARTHEST) * (FINE * length) + TIE_BREAK)


def _ticks(limits: tuple[float, float], length: int) -> dict[float, float]:
    """Round numbers on an axis, each with its distance along it."""
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*sorted(limits))
    places = _on_grid(ticks, limits, length) / FINE
    return {tick: place for tick, place in zip(ticks, places) if 0 <= place <= length}
