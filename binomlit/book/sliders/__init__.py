"""Figures with sliders that work in a static page: the library computes every position first."""

from binomlit.book.sliders.figure import Readout, Slider, SliderFigure
from binomlit.book.sliders.panel import Panel

__all__ = ["Panel", "Readout", "Slider", "SliderFigure"]
