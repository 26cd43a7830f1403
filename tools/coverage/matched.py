"""Conditional and exact limits, beside those that are usually printed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import binomlit as bl
from tools.coverage.cell import Cell, Method
from tools.coverage.designs import Z

TITLE, CHAPTER = "Matched sets and exact limits", 16

Table = dict[str, np.ndarray]


def matched_sets(count: int, size: int, exposed: float, slope: float, rng: Any) -> Table:
    """One case to a set. The chance of exposure varies from set to set."""
    chance = special.expit(special.logit(exposed) + rng.normal(size=(count, 1)))
    x = (rng.random((count, size)) < chance) * 1.0
    case = (slope * x + rng.gumbel(size=x.shape)).argmax(axis=1, keepdims=True)
    y = (np.arange(size) == case) * 1.0
    return {"x": x.ravel(), "y": y.ravel(), "m": np.ones(x.size), "s": np.arange(x.size) // size}


def centres(count: int, trials: int, risk: float, slope: float, rng: Any) -> Table:
    """Two arms in each centre. The centres' intercepts are spread about that of `risk`."""
    x, s = np.tile([0.0, 1.0], count), np.arange(2 * count) // 2
    eta = special.logit(risk) + (s - s.mean()) * 2 / count + slope * x
    return {
        "x": x,
        "y": rng.binomial(trials, special.expit(eta)),
        "m": np.full(len(x), trials),
        "s": s,
    }


def fitted(draw: Callable[[Any], Table], formula: str) -> Callable[[Any], bl.Fit]:
    return lambda rng: bl.glm(formula, draw(rng), trials="m")


def wald(fit: bl.Fit) -> Any:
    return fit.coef.x + Z * fit.se.x * np.array([-1, 1])


WALD = Method("Wald", wald)
CONDITIONAL = "y ~ x + strata(s)"


def profile(design: str, draw: Callable[..., Table], slope: float) -> Cell:
    default = Method("profile", lambda fit: fit.confint().loc["x"])
    fit = fitted(partial(draw, slope), CONDITIONAL)
    return Cell("Conditional log odds ratio", design, slope, fit, default, WALD)


def likelihood_ratio(design: str, draw: Callable[..., Table]) -> Cell:
    default = Method("likelihood ratio", lambda fit: fit.drop1().p_value.x)
    textbook = Method("Wald", lambda fit: 2 * special.ndtr(-abs(fit.coef.x / fit.se.x)))
    fit = fitted(partial(draw, 0.0), CONDITIONAL)
    return Cell("Conditional test", design, None, fit, default, textbook)


def exact(design: str, draw: Callable[..., Table], slope: float, formula: str) -> Cell:
    default = Method("exact", lambda fit: fit.exact("x")[["lower", "upper"]])
    return Cell(
        "Exact log odds ratio", design, slope, fitted(partial(draw, slope), formula), default, WALD
    )


PAIRS = "60 pairs, 30% exposed", partial(matched_sets, 60, 2, 0.3)
SETS = "40 sets of 1:4, 10% exposed", partial(matched_sets, 40, 5, 0.1)
CENTRES = "8 centres, two arms of 5 in each", partial(centres, 8, 5, 0.25)
CELLS = [
    *(profile(*design, 1.0) for design in (PAIRS, SETS, CENTRES)),
    *(likelihood_ratio(*design) for design in (PAIRS, SETS)),
    exact("3 centres, two arms of 5 in each", partial(centres, 3, 5, 0.25), 1.0, CONDITIONAL),
    exact("two arms of 15, at 0.1 and 0.33", partial(centres, 1, 15, 0.1), 1.5, "y ~ x"),
]
