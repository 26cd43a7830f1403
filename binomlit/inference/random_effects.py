"""The spread between groups: its limits, each group's effect, and its test (chapter 17)."""

import math

import numpy as np
import pandas as pd
from scipy import special

from binomlit.errors import FitError, one_of, warn
from binomlit.estimators.mixed import MixedEstimate
from binomlit.fitting.estimate import Estimate
from binomlit.inference.profile import crossing

# A likelihood-ratio statistic under this is the integral's error.
NEGLIGIBLE = 1e-6


def labels(estimate: MixedEstimate) -> pd.Index:
    """A random intercept goes by its factor's name, and a slope as in the formula: "x | g"."""
    terms = estimate.random_terms
    return pd.Index([f"{term} | {factor}".removeprefix("Intercept | ") for factor, term in terms])


@np.errstate(invalid="ignore")
def correlations(estimate: MixedEstimate) -> float | pd.Series | None:
    """Between the terms of each grouping. One that involves an sd of zero is nan."""
    unit = estimate.random_factor(estimate.theta) / estimate.random_sd[:, None]
    names = labels(estimate)
    pairs = {
        (names[j], names[i]): float(np.clip(unit[i] @ unit[j], -1, 1))
        for i, j in zip(*estimate.criterion.rows.entries)
        if i > j
    }
    return pd.Series(pairs) if len(pairs) > 1 else next(iter(pairs.values()), None)


def group_effects(estimate: MixedEstimate) -> pd.DataFrame:
    terms = [(one, term) for one in estimate.groupings for term in one.terms]
    tables = [
        pd.DataFrame(
            {"factor": one.factor, "level": one.levels, "term": term, "estimate": modes, "se": se}
        )
        for (one, term), (modes, se) in zip(terms, estimate.effects)
    ]
    return pd.concat(tables, ignore_index=True)


def sd_table(estimate: MixedEstimate, target: float) -> pd.DataFrame:
    """Profile limits of each sd, where the root of the likelihood-ratio statistic is `target`."""
    table = pd.DataFrame(
        {"sd": estimate.random_sd, "lower": np.nan, "upper": np.nan}, labels(estimate)
    )
    for term, label in enumerate(table.index):
        try:
            table.loc[label, ["lower", "upper"]] = _sd_limits(estimate, term, target)
        except FitError as error:
            warn(f"The profile limits of the sd of {label!r} are nan. {error}")
    table.attrs["method"] = estimate.profile_name
    return table


def _sd_limits(estimate: MixedEstimate, term: int, target: float) -> tuple[float, float]:
    sd, distance = estimate.random_sd[term], estimate.sd_distance(term)
    unit = 1 / math.sqrt(np.mean(np.hstack([one.Z for one in estimate.groupings])[:, term] ** 2))
    upper = crossing(distance, sd, max(sd, unit) / 3, target, noise=estimate.noise)
    if distance(0.0) <= target:
        return 0.0, upper
    return crossing(distance, sd, -sd / 3, target, noise=estimate.noise), upper


def boundary_test(
    small: Estimate, large: MixedEstimate, test: str | None, label: str
) -> pd.DataFrame:
    """The likelihood-ratio test of nested fits that differ in their random effects.

    An sd cannot be negative, so under the hypothesis half of its estimates are zero. The statistic
    is then χ² on one degree of freedom fewer half of the time. That is exact in large samples for
    one more random term, and errs on the safe side for several.

    Implements: boundary-test (chapter 17).
    """
    one_of((None, "lrt"), test, "Between different random effects, test")
    df, statistic = large.parameter_count - small.parameter_count, 2 * (large.loglik - small.loglik)
    # A correlation that is set free has no boundary at zero.
    is_inside = len(large.random_terms) == sum(len(each.terms) for each in small.groupings)
    tails = special.chdtrc([df, df if is_inside else df - 1], max(statistic, NEGLIGIBLE))
    row = (df, statistic, np.nan_to_num(tails).mean()) if statistic > NEGLIGIBLE else (df, 0.0, 1.0)
    table = pd.DataFrame([row], [label], ["df", "statistic", "p_value"])
    table.attrs["test"] = "lrt" if is_inside else "lrt, on the boundary"
    return table
