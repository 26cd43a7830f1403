"""Intervals and one-degree tests for combinations of the coefficients (chapter 9)."""

from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats
from binomlit.inference.contrasts import as_reported, values_of
from binomlit.inference.profile import profile_table
from binomlit.inference.uncertainty import Uncertainty, limits_table


def coefficient_table(
    uncertainty: Uncertainty, names: pd.Index, level: float, method: str | None
) -> pd.DataFrame:
    """The table of a summary: each coefficient with its error, its limits and its p-value."""
    return contrast_table(
        uncertainty, np.eye(len(names)), np.zeros(len(names)), names, level, method, is_summary=True
    )


@np.errstate(divide="ignore", invalid="ignore")
def contrast_table(
    uncertainty: Uncertainty,
    contrasts: Floats,
    values: Floats | None,
    labels: Any,
    level: float,
    method: str | None,
    is_summary: bool = False,
) -> pd.DataFrame:
    """Each c'β with an interval and, given values, the test of c'β = value that it inverts.

    Wald's limits are the estimate plus or minus some standard errors, and his statistic is its
    distance from the value in them. A summary shows no statistic, and words its own cautions.

    Implements: three-tests, profile-of-parabola (chapter 9).
    """
    estimate, method = uncertainty.estimate, uncertainty.choose("method", method)
    contrasts = as_reported(estimate.basis, contrasts)
    centres, df = values_of(estimate, contrasts), uncertainty.degrees(contrasts)
    se = np.where(np.isfinite(centres), uncertainty.errors(contrasts), np.nan)
    unit, target = se * estimate.wald_scale, uncertainty.quantile(level, df)
    if method == "profile":
        lower, upper, statistic = profile_table(
            estimate, contrasts, labels, target, values, is_summary
        ).T
    else:
        lower, upper = centres - target * unit, centres + target * unit
        statistic = (centres - (np.nan if values is None else values)) / unit
        if not is_summary:
            uncertainty.caution()
    columns = {
        "coef" if is_summary else "estimate": centres,
        "se": se,
        "lower": lower,
        "upper": upper,
        "df": np.where(np.isnan(se), np.nan, df) if uncertainty.satterthwaite else None,
        "statistic": None if is_summary else statistic,
        "p_value": uncertainty.p_value(statistic, df),
    }
    return limits_table(columns, labels, uncertainty.describe(method))


@np.errstate(over="ignore")
def ratios(
    uncertainty: Uncertainty, design_info: DesignInfo, kind: str, level: float, method: str | None
) -> pd.DataFrame:
    """exp(β) with its limits, under the one link that makes it a ratio of that kind.

    Implements: slope-multiplies-odds (chapter 5); two-by-two (chapter 9).
    """
    link, scale = uncertainty.estimate.link, kind.removeprefix("risk_")
    meaning = {"logit": "odds_ratio", "log": "risk_ratio"}.get(link.name)
    if meaning is None or link.limits[0] != 0:
        raise ValueError(
            f"Under this {link.name} curve, exp(coef) is neither an odds ratio nor a risk ratio. "
            f"Use pairwise(variable, scale={scale!r}), or fit the plain logit or log link. (Under "
            "plain cloglog it is a hazard ratio, which table() shows.)"
        )
    if meaning != kind:
        raise ValueError(
            f"Under the {link.name} link, exp(coef) gives {meaning.replace('_', ' ')}s. "
            f"Use {meaning}s(), or pairwise(variable, scale={scale!r}) for adjusted "
            f"{kind.replace('_', ' ')}s."
        )
    names, intercept = design_info.index(), design_info.intercept(uncertainty.estimate.rows)
    chosen = [j for j in range(len(names)) if j != intercept]
    table = contrast_table(
        uncertainty, np.eye(len(names))[chosen], None, names[chosen], level, method
    )
    return np.exp(table[["estimate", "lower", "upper"]].set_axis([kind, "lower", "upper"], axis=1))
