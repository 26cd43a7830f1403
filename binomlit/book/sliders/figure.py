"""Panels, sliders and readouts joined into HTML that needs no kernel and no other file."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from importlib.resources import files
from inspect import signature
from itertools import product
from math import prod
from typing import Any

import numpy as np

from binomlit.book.sliders.panel import WIDTH, Mark, Panel, number
from binomlit.errors import one_of

MAX_POSITIONS = 5_000


@dataclass(frozen=True)
class Slider:
    """One control: its label, the values it steps through and the one it starts at.

    `at_most` names an earlier slider whose value this one may not pass.
    """

    label: str
    values: Sequence[Any] | np.ndarray
    start: Any
    at_most: str | None = None

    @property
    def texts(self) -> list[str]:
        """The values as the reader sees them."""
        return [number(value) for value in self.values]

    @property
    def start_index(self) -> int:
        """The position of the starting value."""
        start = one_of(self.texts, number(self.start), f"The start of slider {self.label!r}")
        return self.texts.index(start)


@dataclass(frozen=True)
class Readout:
    """A number, or a few words, that follows the sliders which `value`'s parameters name."""

    label: str
    value: Callable[..., float | str]
    digits: int = 2


@dataclass(repr=False)
class SliderFigure:
    """A figure that the reader moves; a notebook shows it as a cell's last expression.

    Every position is computed here, in Python. The page's script only looks them up, and without
    the script the figure is a still picture of the starting position.

    Examples
    --------
    >>> panel = Panel("x", "y", xlim=(0, 1), ylim=(0, 2))
    >>> panel.line(lambda slope: ([0, 1], [0, slope]))
    >>> SliderFigure({"slope": Slider("slope", [0, 1, 2], start=1)}, [panel], "A line.")
    <Figure with sliders for slope>
    """

    sliders: Mapping[str, Slider]
    panels: Sequence[Panel]
    caption: str
    readouts: Sequence[Readout] = ()

    def __post_init__(self) -> None:
        # Made now: IPython would print an error raised while displaying, and carry on.
        self._tables: list[tuple[list[str], list[str]]] = []
        panels = stills = readouts = ""
        for panel in self.panels:
            svg = panel.svg("".join(self._path(panel, mark) for mark in panel.marks))
            legend = "".join(mark.legend for mark in panel.marks)
            panels += f'<div>{svg}<div class="sliders-legend">{legend}</div></div>'
            stills += (
                f'<img width="{WIDTH}" style="background:white" '
                f'alt="{escape(panel.ylabel)} against {escape(panel.xlabel)}" '
                f'src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'
            )
        for readout in self.readouts:
            start, hook = self._follow(readout.value, partial(number, digits=readout.digits))
            readouts += f"<span>{escape(readout.label)} <b{hook}>{escape(start)}</b></span> "
        controls = "".join(_control(name, slider) for name, slider in self.sliders.items())
        sliders = {name: self._for_script(slider) for name, slider in self.sliders.items()}
        data = json.dumps(
            {"sliders": sliders, "tables": self._tables}, separators=(",", ":"), ensure_ascii=False
        ).replace("<", "\\u003c")  # or text that held "</script>" would end the script
        # A notebook that is not trusted loses its style sheet and script. The inline styles then
        # leave the still pictures showing, and the rest hidden.
        self._html = (
            '<figure class="sliders" data-lm-suppress-shortcuts="true">'
            f"<style>{_asset('sliders.css')}</style>"
            '<div class="sliders-live" style="display:none"><div class="sliders-bar">'
            f'<div class="sliders-controls">{controls}</div>'
            f'<div class="sliders-readouts" aria-live="polite">{readouts}</div></div>'
            f'<div class="sliders-panels">{panels}</div></div>'
            f'<div class="sliders-still">{stills}<p>Run this cell to get the sliders.</p></div>'
            f"<figcaption>{escape(self.caption)}</figcaption>"
            f"<script>({_asset('sliders.js')})(document.currentScript.parentNode, "
            f"{data})</script></figure>"
        )

    def __repr__(self) -> str:
        return f"<Figure with sliders for {', '.join(s.label for s in self.sliders.values())}>"

    def _repr_html_(self) -> str:
        return self._html

    def _path(self, panel: Panel, mark: Mark) -> str:
        start, hook = self._follow(mark.shape, partial(panel.path, joined=mark.joined))
        return f'<path d="{start}" {mark.paint}{hook}/>'

    def _follow(self, function: Callable[..., Any], write: Callable[[Any], str]) -> tuple[str, str]:
        """The function's text at the start, and the attribute by which the script finds the rest.

        Its table covers the sliders that its parameters name, of which the last varies fastest.
        Leaving out the others keeps the page small.
        """
        sliders = self.sliders
        over = [one_of(sliders, name, "A parameter") for name in signature(function).parameters]
        if not over:
            return write(function()), ""
        if (count := prod(len(sliders[name].values) for name in over)) > MAX_POSITIONS:
            raise ValueError(
                f"Sliders {over} have {count} positions together, and the limit is {MAX_POSITIONS}."
            )

        def entry(values: Sequence[Any]) -> str:
            at: dict[Any, Any] = dict(zip(over, values))
            is_barred = any(at[name] > at.get(sliders[name].at_most, at[name]) for name in over)
            return "" if is_barred else write(function(**at))

        positions = product(*(sliders[name].values for name in over))
        self._tables.append((over, [entry(values) for values in positions]))
        start = entry([sliders[name].values[sliders[name].start_index] for name in over])
        return start, f' data-table="{len(self._tables) - 1}"'

    def _for_script(self, slider: Slider) -> dict[str, Any]:
        """Its texts. If it is capped, also its last open position for each position of its cap."""
        if slider.at_most is None:
            return {"texts": slider.texts}
        tops = np.searchsorted(slider.values, self.sliders[slider.at_most].values, "right") - 1
        return {"texts": slider.texts, "cap": slider.at_most, "tops": tops.tolist()}


def _control(name: str, slider: Slider) -> str:
    start = escape(slider.texts[slider.start_index])
    return (
        f'<label><span>{escape(slider.label)}</span><input type="range" name="{escape(name)}" '
        f'min="0" max="{len(slider.values) - 1}" value="{slider.start_index}" autocomplete="off">'
        f'<b aria-hidden="true">{start}</b></label>'
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8").strip()
