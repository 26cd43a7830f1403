"""The book's one Matplotlib style, and figures stored as small PNG files.

Matplotlib is imported at the first figure, so that a browser fetches it no sooner.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from IPython.display import display

_WIDTH_INCHES = 6.4
_DOTS_PER_INCH = 170
_CSS_PIXELS_PER_INCH = 100

# Each colour has its own dashes, so that lines can be told apart in grey.
_COLOURS = ["#0b5fa5", "#c8500a", "#1b7f5c", "#8e4a9e", "#444444", "#a07800"]
_DASHES = ["-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 3))]

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={_COLOURS}, linestyle={_DASHES})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "font.size": 11.5,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "legend.fontsize": 10.5,
    "lines.linewidth": 1.9,
    "xtick.labelsize": 10.5,
    "ytick.labelsize": 10.5,
}


@contextmanager
def figure(rows: int = 1, columns: int = 1, height: float = 3.4, **options: Any) -> Iterator[Any]:
    """Give axes to draw on in the book's style, and show the figure when the block ends.

    `height` is in inches, and `options` go to `Figure.subplots`. The caption and the alt text
    belong in the cell's metadata, under ``mystnb``.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        drawing = Figure(figsize=(_WIDTH_INCHES, height))
        yield drawing.subplots(rows, columns, **options)
        show_figure(drawing)


def show_figure(drawing: Any) -> None:
    """Show a figure on white, which reads in both themes. It must have labelled axes."""
    from PIL import Image

    if not (drawing.get_supxlabel() or any(axes.get_xlabel() for axes in drawing.axes)):
        raise ValueError("Label the figure's axes.")
    full, small = BytesIO(), BytesIO()
    drawing.savefig(full, format="tiff", dpi=_DOTS_PER_INCH, facecolor="white")
    # A palette makes the file a third of the size. Maximum coverage keeps the white white.
    Image.open(full).convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE).save(small, "png")
    width = round(drawing.get_figwidth() * _CSS_PIXELS_PER_INCH)
    display(
        {"image/png": small.getvalue(), "text/plain": "<Figure>"},
        metadata={"image/png": {"width": width}},
        raw=True,
    )
    if drawing.canvas.manager is not None:  # pyplot would show it again at the end of the cell
        from matplotlib import pyplot

        pyplot.close(drawing)
