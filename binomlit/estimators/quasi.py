"""Quasi-likelihood and Williams' method, which match X² to its degrees of freedom (chapter 11)."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy

from binomlit.data.rows import Rows
from binomlit.errors import DataError, FitError
from binomlit.estimators.pearson import dispersion_df, pearson_statistic
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.mle import MLEstimate, maximum_likelihood
from binomlit.likelihood.binomial import Likelihood
from binomlit.likelihood.links import Link

# X² below this much for each trial is the square of a rounding error.
ROUNDING_PER_TRIAL = 1e-22
WILLIAMS: dict[str, Any] = {"description": "Williams' method", "overdispersion": "williams"}


def quasi(binomial: Estimate) -> Estimate:
    """Var(y) = φ m p q: the same coefficients, with their covariance multiplied by φ."""
    binomial.require_weight_kind("the dispersion")
    df, pearson = dispersion_df(binomial), pearson_statistic(binomial)
    if pearson <= ROUNDING_PER_TRIAL * binomial.rows.total(lambda b: b.weigh(b.trials).sum()):
        raise DataError(
            "The model fits every row exactly, so the dispersion would be zero and so would every "
            "standard error. Leave out overdispersion=."
        )
    if pearson == np.inf:
        raise FitError(
            "A row shows an outcome that the fit calls all but impossible, so the dispersion is "
            "too large to compute. Check the largest residuals, or try another link."
        )
    return with_dispersion(binomial, pearson / df, df)


def with_dispersion(binomial: Estimate, dispersion: float, df: float) -> Estimate:
    """The quasi-binomial estimate, for a dispersion measured on `df` degrees of freedom.

    Implements: quasi-covariance (chapter 11).
    """
    return replace(
        binomial,
        description="quasi-binomial",
        overdispersion="quasi",
        dispersion=dispersion,
        cov_factor=binomial.cov_factor * np.sqrt(dispersion),
        t_df=df,
    )


def williams(binomial: Estimate) -> Estimate:
    """Var(y) = m p q (1 + (m − 1) ρ): the reweighted fit whose X² equals its degrees of freedom."""
    binomial.require_weight_kind("Williams' correlation")
    rows, link, df = binomial.rows, binomial.link, dispersion_df(binomial)
    if pearson_statistic(binomial) <= df:
        return replace(binomial, **WILLIAMS, rho=0.0, t_df=df)

    @cache
    def shortfall(rho: float) -> float:
        # df/X² is linear in ρ when the groups are of one size, and nearly so otherwise.
        weighted = binomial_fit(discounted(rows, rho), link) if rho else binomial
        return df / pearson_statistic(weighted) - 1

    if shortfall(1.0) <= 1e-12:
        raise FitError(
            "Williams' method has no solution with ρ < 1: Pearson's statistic exceeds its degrees "
            "of freedom even if the trials of each group always agree. Look for outlying rows or "
            "a missing term; if each group does act as one, fit it as a single 0/1 row."
        )
    rho = scipy.optimize.brentq(shortfall, 0.0, 1.0, xtol=1e-30, rtol=1e-12, maxiter=500)
    if abs(shortfall(rho)) > 1e-6:
        raise FitError(
            "Williams' method has no solution: as ρ grows the fit jumps from one local maximum to "
            "another, and Pearson's statistic jumps past its degrees of freedom. Try another link."
        )
    weighted = binomial_fit(discounted(rows, rho), link)
    return replace(
        weighted, rows=rows, weight_kind=binomial.weight_kind, **WILLIAMS, rho=rho, t_df=df
    )


def discounted(rows: Rows, rho: float) -> Rows:
    """The rows with their weights divided by 1 + (m − 1) ρ.

    Implements: williams-weights (chapter 11).
    """
    return rows.derive(
        lambda b: b._replace(weights=b.weigh(1 / (1 + np.maximum(b.trials - 1, 0) * rho)))
    )


def binomial_fit(rows: Rows, link: Link) -> MLEstimate:
    """The ordinary fit to altered rows, which is what each method of this chapter comes down to."""
    return maximum_likelihood(rows, Likelihood.of(rows, link))
