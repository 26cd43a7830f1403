"""What the pictures share: the figure, the user's text, and points that read without colour."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from binomlit.data.matrix import Floats, Indices

# Up to this many rows of a series can be told apart.
FEW_ROWS = 300
_MOST_BINS = 30
_DASHES = ["-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 3))]
_MARKERS = "os^DvPX"  # one more than the dashes, so that the pairs take long to repeat
_LONGEST_TEXT = 60
# Areas of points, in square typographic points.
_LARGEST_AREA, _LEAST_AREA = 70.0, 6.0


class Drawing(Figure):
    """A pyplot figure that a notebook shows once, whether or not it is the cell's value."""

    def _repr_png_(self) -> bytes:
        from IPython.core.pylabtools import print_figure

        return print_figure(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The inline backend would show every open figure again at the end of the cell.
        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return {}


class Style(NamedTuple):
    color: str
    linestyle: Any
    marker: str


def style(series: int) -> Style:
    """Each series has its own dashes and marker as well as its own colour."""
    return Style(f"C{series}", _DASHES[series % len(_DASHES)], _MARKERS[series % len(_MARKERS)])


def canvas(
    ax: Any, rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 3.8)
) -> tuple[Figure, list[Axes]]:
    """The figure and the axes to draw on: the caller's, or else new ones of this size in inches."""
    if ax is None:
        figure = pyplot.figure(FigureClass=Drawing, figsize=size, layout="constrained")
        ax = figure.subplots(rows, columns)
    axes, count = list(np.ravel(ax)), rows * columns
    if len(axes) != count or not all(isinstance(one, Axes) for one in axes):
        raise ValueError(f"ax must be {count} Matplotlib Axes, or None; got {ax!r}.")
    return axes[0].figure.figure, axes  # through any subfigure, to the one that can be saved


def plain(text: Any) -> str:
    """The user's text on one line, in a form that Matplotlib will not read as mathematics."""
    line = " ".join(str(text).split())
    line = line if len(line) <= _LONGEST_TEXT else line[: _LONGEST_TEXT - 1] + "…"
    return line.replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], title: Any = None) -> None:
    """A legend of the user's labels, even those that begin with an underscore."""
    heading = None if title is None else plain(title)
    box = ax.legend(handles, ["label"] * len(labels), title=heading, frameon=False, handlelength=3)
    for text, label in zip(box.get_texts(), labels):
        text.set_text(plain(label))


def proportions(
    ax: Axes, x: Floats, shares: Floats, trials: Floats, most: float, look: Style
) -> Any:
    """Observed proportions, as open points whose areas follow their trials, out of `most`."""
    areas = np.maximum(_LARGEST_AREA * trials / most, _LEAST_AREA)
    return ax.scatter(
        x, shares, areas, marker=look.marker, facecolors="none", edgecolors=look.color,
        linestyle="-", linewidths=1.2, zorder=3,
    )  # fmt: skip


def bins(x: Floats, trials: Floats, keep_rows: bool = False) -> Indices:
    """A point's number for each row: its own, one for each value of x, or one for a range of x."""
    if keep_rows and len(x) <= FEW_ROWS:
        return np.arange(len(x))
    values, places = np.unique(x, return_inverse=True)
    count = int(np.clip(np.sqrt(len(x) / 2), 4, _MOST_BINS))
    if len(values) <= max(count, min(len(x) / 4, FEW_ROWS / 3)):
        return places
    sizes = np.bincount(places, trials)
    ranges = ((np.cumsum(sizes) - sizes / 2) * count / sizes.sum()).astype(np.intp)
    return np.unique(ranges, return_inverse=True)[1][places]


def means(places: Indices, values: Floats, weights: Floats) -> Floats:
    """The weighted mean in each bin."""
    return np.bincount(places, values * weights) / np.bincount(places, weights)


def pooled(places: Indices, x: Floats, successes: Floats, trials: Floats) -> Floats:
    """Three rows: each bin's mean x, its proportion, and its trials."""
    totals = np.bincount(places, trials)
    return np.stack([means(places, x, trials), np.bincount(places, successes) / totals, totals])
