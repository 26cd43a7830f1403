"""Whole jobs beside statsmodels, from a formula to a printed result, each with its defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm

import binomlit as bl
from tools.bench import data
from tools.bench.contests import Contest, Entrants

LINEAR = "y ~ f0 + x0 + x1 + x2"
SIZES = {"300": 300, "5,000": 5000, "2·10⁵": 200_000}


class Job(NamedTuple):
    ours: Callable[[Any, pd.DataFrame], object]
    theirs: Callable[[Any, pd.DataFrame], object]
    formula: str = LINEAR
    is_clustered: bool = False


def _our_influence(fit: Any, table: pd.DataFrame) -> pd.DataFrame:
    residuals = fit.residuals("pearson", standardized=True)
    return pd.DataFrame({"h": fit.leverage, "cook": fit.cooks_distance, "r": residuals})


def _their_influence(fit: Any, table: pd.DataFrame) -> pd.DataFrame:
    influence = fit.get_influence()
    columns = influence.hat_matrix_diag, influence.cooks_distance[0], influence.resid_studentized
    return pd.DataFrame(dict(zip(["h", "cook", "r"], columns)))


_EFFECTS = Job(
    lambda fit, _: fit.marginal_effects(), lambda fit, _: fit.get_margeff(dummy=True).summary()
)
_CLUSTERS = Job(
    lambda fit, _: fit.robust("cluster").summary(), lambda fit, _: fit.summary(), is_clustered=True
)
JOBS = {
    "summary": Job(lambda fit, _: fit.summary(), lambda fit, _: fit.summary()),
    "summary with Wald limits": Job(
        lambda fit, _: fit.summary(method="wald"), lambda fit, _: fit.summary()
    ),
    "predictions": Job(
        lambda fit, table: fit.predict(table),
        lambda fit, table: fit.get_prediction(table).summary_frame(),
    ),
    "marginal effects": _EFFECTS,
    "marginal effects with a square": _EFFECTS._replace(formula=f"{LINEAR} + I(x0**2)"),
    "the same with Wald limits": _EFFECTS._replace(
        ours=lambda fit, _: fit.marginal_effects(method="wald"), formula=f"{LINEAR} + I(x0**2)"
    ),
    "cluster errors": _CLUSTERS,
    "cluster errors without CR2": _CLUSTERS._replace(
        ours=lambda fit, _: fit.robust("cluster", small_sample=False).summary()
    ),
    "influence": Job(_our_influence, _their_influence),
}


def entrants(job: Job, rows: int) -> Entrants:
    """It is the coefficients that must agree: the peer's limits are Wald's, and ours seldom are."""
    table = data.factor_table(rows, [4], 3).assign(cluster=np.arange(rows) // 10)

    def ours() -> np.ndarray:
        fit = bl.glm(job.formula, table)
        str(job.ours(fit, table))
        return fit.coef.to_numpy()

    def theirs(model: Callable[..., Any], tol: float) -> np.ndarray:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": table.cluster.to_numpy()}}
        fit = model(job.formula, table).fit(
            disp=False, tol=tol, **errors if job.is_clustered else {}
        )
        str(job.theirs(fit, table))
        return fit.params.to_numpy()

    glm = partial(sm.GLM.from_formula, family=sm.families.Binomial())
    models = {"statsmodels Logit": sm.Logit.from_formula, "statsmodels GLM": glm}
    return ours, {name: partial(theirs, model) for name, model in models.items()}


WHOLE_JOBS = [
    Contest(f"{name}, {size} rows", 2, partial(entrants, job, rows))
    for name, job in JOBS.items()
    for size, rows in SIZES.items()
]
