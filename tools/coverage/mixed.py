"""Random effects: the default limits and tests, beside Wald's or the plain χ²."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import binomlit as bl
from tools.coverage.cell import Cell, Method

TITLE, CHAPTER = "Random effects", 17

INTERCEPT, EFFECT = -1.0, 0.5
FEW_GROUPS = (
    "The limits take the sd as well known. For a predictor that varies only between so few groups, "
    "leave out the random effect and use `fit.robust(cluster=...)`."
)


class Study(NamedTuple):
    table: pd.DataFrame
    fit: bl.Fit
    effects: Any  # the true one of each group


def _table(
    groups: int, trials: int, is_between: bool, sd: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, Any]:
    """Two rows to a group. The treatment x goes to whole groups, or to one row of each."""
    g, effects = np.repeat(np.arange(groups), 2), rng.normal(0, sd, groups)
    x = (g if is_between else np.arange(2 * groups)) % 2
    y = rng.binomial(trials, special.expit(INTERCEPT + EFFECT * x + effects[g]))
    return pd.DataFrame({"y": y, "m": trials, "x": x, "g": g}), effects


def study(groups: int, trials: int, is_between: bool, sd: float, rng: np.random.Generator) -> Study:
    table, effects = _table(groups, trials, is_between, sd, rng)
    return Study(table, bl.glm("y ~ x + (1 | g)", table, trials="m"), effects)


def crossed(rng: np.random.Generator) -> Study:
    """Twenty subjects each answer twelve items, half of them in each condition."""
    g, item = np.indices((20, 12)).reshape(2, -1)
    x, effects = (g + item) % 2, rng.normal(0, 1, 20)
    eta = INTERCEPT + EFFECT * x + effects[g] + rng.normal(0, 0.7, 12)[item]
    table = pd.DataFrame({"y": rng.binomial(1, special.expit(eta)), "x": x, "g": g, "item": item})
    return Study(table, bl.glm("y ~ x + (1 | g) + (1 | item)", table), effects)


def averaged_risk(sd: float) -> float:
    """Of the treated, over all groups."""
    nodes, weights = special.roots_hermitenorm(60)
    return float(special.expit(INTERCEPT + EFFECT + sd * nodes) @ weights / weights.sum())


def _ends(table: pd.DataFrame, row: int = 0) -> Any:
    return table[["lower", "upper"]].to_numpy()[row]


def _coefficient(method: str | None, drawn: Study) -> Any:
    return _ends(drawn.fit.contrast("x", method=method))


def _wald_sd(drawn: Study) -> Any:
    """An sd of zero has no standard error, so its interval is that one point."""
    estimate = drawn.fit._estimate
    half_width = 1.96 * np.linalg.norm(estimate.theta_cov_factor[-1])
    return drawn.fit.random_sd.item() + np.array([-half_width, half_width])


def _mean(method: str | None, drawn: Study) -> Any:
    return _ends(drawn.fit.means("x", method=method), 1)


def _prediction(group: int, drawn: Study) -> Any:
    return _ends(drawn.fit.predict({"x": [1], "g": [group]}))


def _without_groups(drawn: Study) -> bl.Fit:
    return bl.glm("y ~ x", drawn.table, trials="m")


def _pooled_prediction(drawn: Study) -> Any:
    return _ends(_without_groups(drawn).predict({"x": [1]}, method="wald"))


def _at_the_mode(drawn: Study) -> Any:
    """The group's effect is taken as known."""
    eta = _ends(drawn.fit.contrast([1, 1], method="wald"))
    return special.expit(eta + drawn.fit.group_effects().estimate[0])


def _boundary_test(drawn: Study) -> float:
    return drawn.fit.compare(_without_groups(drawn)).p_value.item()


def _plain_test(drawn: Study) -> float:
    return special.chdtrc(1, max(2 * (drawn.fit.loglik - _without_groups(drawn).loglik), 0))


def _first_group(drawn: Study) -> float:
    return special.expit(INTERCEPT + EFFECT + drawn.effects[0])


def _cell(
    quantity: str, design: str, truth: Any, draw: Callable[..., Study], advice: str = ""
) -> Cell:
    return Cell(quantity, design, truth, draw, *METHODS[quantity], advice, replicates=1000)


def _profile_and_wald(answer: Callable[..., Any]) -> tuple[Method, Method]:
    return Method("profile", partial(answer, None)), Method("Wald", partial(answer, "wald"))


COEFFICIENT, SD, MEAN = "mixed, coefficient", "mixed, sd", "mixed, mean risk"
KNOWN, NEW, TEST = "mixed, risk in a known group", "mixed, risk in a new group", "test of sd = 0"
METHODS = {
    COEFFICIENT: _profile_and_wald(_coefficient),
    MEAN: _profile_and_wald(_mean),
    SD: (
        Method("profile", lambda drawn: _ends(drawn.fit.random_confint())),
        Method("Wald", _wald_sd),
    ),
    KNOWN: (Method("Wald", partial(_prediction, 0)), Method("effect as known", _at_the_mode)),
    NEW: (Method("Wald", partial(_prediction, -1)), Method("no groups", _pooled_prediction)),
    TEST: (Method("mixture", _boundary_test), Method("χ²", _plain_test)),
}


def _between(groups: int, sd: float = 0.7) -> tuple[str, Callable[..., Study]]:
    return f"{groups} groups of 40, x between, sd {sd}", partial(study, groups, 20, True, sd)


def _within(groups: int, trials: int, sd: float) -> tuple[str, Callable[..., Study]]:
    design = f"{groups} groups of {2 * trials}, x within, sd {sd}"
    return design, partial(study, groups, trials, False, sd)


def _cells() -> list[Cell]:
    plan = [
        (COEFFICIENT, EFFECT, _between(6), FEW_GROUPS),
        (COEFFICIENT, EFFECT, _between(14), FEW_GROUPS),
        (COEFFICIENT, EFFECT, _between(30), ""),
        (COEFFICIENT, EFFECT, _within(6, 20, 0.7), ""),
        (COEFFICIENT, EFFECT, _within(100, 2, 2), ""),
        (COEFFICIENT, EFFECT, ("20 subjects × 12 items, crossed", crossed), ""),
        (SD, 0.7, _between(10), "With so few groups the sd is underestimated; use `level=0.99`."),
        (SD, 2, _within(100, 2, 2), ""),
        (MEAN, averaged_risk(0.7), _between(30), ""),
        (KNOWN, _first_group, _between(30), ""),
        (NEW, averaged_risk(0.7), _between(30), "For profile limits of that risk, use `means`."),
        (TEST, None, _within(20, 10, 0), ""),
    ]
    return [
        _cell(kind, design, truth, draw, advice) for kind, truth, (design, draw), advice in plan
    ]


CELLS = _cells()
