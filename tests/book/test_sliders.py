"""The numbers behind the figures with sliders, against formulas written apart from the library."""

import json
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy.special import expit, ndtr
from scipy.stats import binom

from binomlit import datasets
from binomlit.book.sliders.figure import Readout, Slider, SliderFigure
from binomlit.book.sliders.panel import FINE, PLOT_HEIGHT, PLOT_WIDTH, Panel, number
from tests.book.pages import NOTEBOOKS

BEETLES = datasets.load("beetles")


def stored(chapter):
    """The HTML of a chapter's figure, which nbval holds equal to what its cell gives."""
    (page,) = (page for page in NOTEBOOKS if page.path.name.startswith(chapter))
    outputs = (output.get("data", {}) for cell in page.code for output in cell["outputs"])
    (html,) = (data["text/html"] for data in outputs if "with sliders" in str(data))
    return "".join(html)


def looked_up(html, selector, at):
    """Each element that moves, with what the script gives it with the sliders at these values."""
    page = BeautifulSoup(html, "html.parser")
    data = json.loads(re.search(r"parentNode, (.*)\)$", page.script.string)[1])
    for element in page.select(f"{selector}[data-table]"):
        over, entries = data["tables"][int(element["data-table"])]
        texts = [data["sliders"][name]["texts"] for name in over]
        position = tuple(options.index(number(at[name])) for name, options in zip(over, texts))
        yield element, str(np.reshape(entries, [len(options) for options in texts])[position])


def readouts(html, **at):
    shown = looked_up(html, ".sliders-readouts b", at)
    return {value.previous_sibling.strip(): text.replace("−", "-") for value, text in shown}


@pytest.mark.parametrize(("m", "y", "eta"), [(10, 0, -1), (10, 10, 2.5), (7, 3, 0.5), (1, 1, -4)])
def test_endpoint_group(m, y, eta):
    p = expit(eta)
    shown = readouts(stored("02"), m=m, y=y, eta=eta)
    want = [p, binom.logpmf(y, m, p), y - m * p, -m * p * (1 - p)]
    assert list(map(float, shown.values())) == pytest.approx(want, abs=0.005)


@pytest.mark.parametrize(
    ("shape", "cdf"),
    [("normal", ndtr), ("logistic", expit), ("Gumbel", lambda z: 1 - np.exp(-np.exp(z)))],
)
def test_shaded_area_is_the_height_of_the_dose_curve(shape, cdf):
    figure, at = stored("03"), {"shape": shape, "centre": 6, "spread": 0.75, "dose": 7}
    assert float(readouts(figure, **at)["responding"]) == pytest.approx(cdf(1 / 0.75), abs=5e-4)
    _, outline = next(looked_up(figure, "path", at))
    x, y = np.array(re.findall(r"(-?\d+) (-?\d+)", outline), float).cumsum(axis=0).T / FINE
    area = np.trapezoid(0.56 * (1 - y / PLOT_HEIGHT), 10 * x / PLOT_WIDTH)
    assert area == pytest.approx(cdf(1 / 0.75), abs=0.01)


def test_likelihood_surface():
    x, y, m = BEETLES.log_dose - 1.8, BEETLES.killed, BEETLES.exposed
    shown = readouts(stored("01"), a=0.5, b=24)
    want = binom.logpmf(y, m, expit(0.5 + 24 * x)).sum()
    assert float(shown["log-likelihood ℓ"]) == pytest.approx(want, abs=0.005)


def test_newton_steps_end_at_the_published_slope():
    last = readouts(stored("05"), step=6)
    assert float(last["β₁"]) == pytest.approx(34.270, abs=5e-4) and last["correct digits"] == "10+"


def test_contours_lie_at_their_levels_and_are_not_joined():
    panel = Panel("x", "y", (-3, 3), (-3, 3))
    panel.contours(np.linalg.norm, [1, 2], "circles")
    radii = np.hypot(*panel.marks[0].shape())
    inner, outer, _ = np.split(radii, np.flatnonzero(np.isnan(radii)))
    assert inner == pytest.approx(1, abs=0.01) and outer[1:] == pytest.approx(2, abs=0.01)


def test_paths_are_placed_on_the_axes_and_broken_at_nan():
    panel = Panel("x", "y", (0, 1), (0, 1))
    path = panel.path(([0, 1, np.nan, 0.5], [0, 1, 0, 0.5]), joined=True)
    assert path == "M0 780l1110 -780M555 390"


@pytest.mark.parametrize("value", [0.125, -0.375, 0.0])
def test_the_last_bit_never_decides_a_digit(value):
    assert number(value - 1e-15, 2) == number(value + 1e-15, 2)


def test_text_stays_text():
    text = '</script><i title="x">'
    panel = Panel(text, text, (0, 1), (0, 1))
    panel.line(lambda a: ([0, 1], [0, 1]), text)
    figure = SliderFigure(
        {"a": Slider(text, [text], text)}, [panel], text, [Readout(text, lambda a: a)]
    )
    assert "<i " not in figure._repr_html_()
    assert readouts(figure._repr_html_(), a=text) == {text: text}


def test_mistakes_are_named():
    def build(slider, value):
        SliderFigure({"a": slider}, [], "", [Readout("", value)])

    with pytest.raises(ValueError, match="A parameter must be one of 'a'; got 'b'"):
        build(Slider("a", [1], 1), lambda b: b)
    with pytest.raises(ValueError, match="start of slider 'a' must be one of '1'; got '3'"):
        build(Slider("a", [1], 3), lambda a: a)
    with pytest.raises(ValueError, match="the limit is"):
        build(Slider("a", range(10_000), 1), lambda a: a)


def test_a_logarithmic_axis_is_marked_in_the_original_units():
    svg = Panel("dose", "p", xlim=(-2, 3), ylim=(0, 1), log_x=True).svg("")
    assert all(f">{dose}</text>" in svg for dose in (0.01, 0.1, 10, 100, 1000))
