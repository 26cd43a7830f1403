"""Likelihood-ratio, score, F and Wald tests of a linear hypothesis (chapter 9)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import qr, solve_triangular

from binomlit.data.design_info import Term
from binomlit.data.matrix import Floats, for_products
from binomlit.data.progress import tracked
from binomlit.errors import FitError, warn
from binomlit.estimators.conditional import ConditionalEstimate
from binomlit.estimators.quasi import binomial_fit, discounted
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Estimate
from binomlit.inference.contrasts import (
    as_reported,
    complement,
    design_transform,
    is_estimable,
    values_of,
)
from binomlit.inference.least_squares import row_scores, weighted_cov_factor, working_weights
from binomlit.inference.profile import likelihood_ratio
from binomlit.inference.satterthwaite import factor_of
from binomlit.inference.uncertainty import COLLAPSED, MOST_UNMEASURED, Uncertainty
from binomlit.likelihood.binomial import Likelihood, substitute

TOO_FEW = "There are too few independent rows or clusters to measure its spread."


def anova(
    uncertainty: Uncertainty, terms: list[Term], tested: list[Term], test: str | None
) -> pd.DataFrame:
    """Each term's test given all the terms that do not contain it: type II.

    Implements: type-two (chapter 15).
    """
    tester, outcomes = Tester(uncertainty, test), []
    lost_with = partial(_lost_with, uncertainty.estimate, uncertainty.estimate.rows.column_scale())
    for term in tracked(tested, "Testing terms"):
        above = [j for other in terms if term.factors < other.factors for j in other.columns]
        outcomes.append(
            tester.run(lost_with(term.columns + above), 0.0, term.label, lost_with(above))
        )
    return tester.table(outcomes, pd.Index([term.label for term in tested], name="term"))


def drop1(uncertainty: Uncertainty, terms: list[Term], test: str | None) -> pd.DataFrame:
    """For each term that no other contains, the test that its columns could be left out."""
    alone = [one for one in terms if not any(one.factors < other.factors for other in terms)]
    return anova(uncertainty, terms, alone, test)


def _lost_with(estimate: Estimate, column_scale: Floats, columns: list[int]) -> Floats:
    """Contrasts that are all zero just when the other columns can fit the same η.

    With aliasing there may be fewer of them than columns, since what is left covers for the rest.
    """
    contrasts = np.equal.outer(columns, np.arange(len(column_scale))).astype(float)
    if estimate.basis.null_space is None or not columns:
        return contrasts
    scale = np.where(column_scale > 0, column_scale, 1.0)
    null_space = estimate.basis.null_space * scale[:, None]
    return complement((null_space / np.abs(null_space).max(axis=0))[columns]) @ contrasts * scale


def joint_test(
    uncertainty: Uncertainty, contrasts: Floats, values: Floats, labels: list[Any], test: str | None
) -> pd.DataFrame:
    """The test of contrasts @ β = values, without any rows that the others imply."""
    tester, basis = Tester(uncertainty, test), uncertainty.estimate.basis
    contrasts = as_reported(basis, contrasts)
    for row in np.flatnonzero(~is_estimable(basis, contrasts))[:1]:
        raise ValueError(f"{labels[row]!r} cannot be tested: aliasing leaves it undetermined.")
    triangle, order = qr(contrasts.T / np.linalg.norm(contrasts, axis=1), mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-12)])
    implied = np.linalg.lstsq(contrasts[kept].T, contrasts.T)[0].T @ values[kept]
    if not np.allclose(implied, values, atol=1e-9 * np.abs(values).max()):
        raise ValueError("The hypothesis contradicts itself: no coefficients meet all its rows.")
    label = ", ".join(f"{label} = {value:g}" for label, value in zip(labels, values))
    return tester.table([tester.run(contrasts[kept], values[kept], label)], [label])


class Tester:
    """One kind of test, for hypotheses about one fit."""

    def __init__(self, uncertainty: Uncertainty, test: str | None) -> None:
        self.uncertainty, self.estimate = uncertainty, uncertainty.estimate
        self.test = uncertainty.choose("test", test)
        if self.test == "wald":
            uncertainty.caution()
        elif self.test == "lrt":  # the ratio itself, with no allowance for few groups
            self.estimate = replace(self.estimate, t_df=None)
        self.maximum = self.estimate.relative_loglik if self.test in ("lrt", "f") else np.nan

    def run(self, contrasts: Floats, values: Any, label: str, given: Any = ()) -> tuple[Any, ...]:
        """The test of contrasts @ β = values, whose rows are independent and estimable.

        `given` is a part of that hypothesis, with values of zero, that is taken to be true.
        It gives the df, the statistic and the p-value; and Hotelling's test its second df too.
        """
        df = len(contrasts) - len(given)
        if df == 0:
            return 0, 0.0, np.nan
        if len(given) and self.test == "wald":
            # The combinations that are uncorrelated with the given ones carry the difference.
            whole, part = (c @ self.uncertainty.cov_factor for c in (contrasts, given))
            contrasts, given = np.linalg.svd(whole @ part.T).U[:, len(given) :].T @ contrasts, ()
        values = np.broadcast_to(values, len(contrasts))
        statistic = {"wald": self._wald, "rao": self._score}.get(self.test, self._likelihood_ratio)
        try:
            chi_square = statistic(contrasts, values, *[given] * bool(len(given)))
            if (own := self.uncertainty.satterthwaite) is not None:
                return _hotelling(chi_square, df, own.of_hypothesis(contrasts))
        except FitError as error:
            warn(f"The test of {label!r} is nan. {error}")
            return df, np.nan, np.nan
        if self.uncertainty.df is None or self.test in ("lrt", "rao"):
            return df, chi_square, special.chdtrc(df, chi_square)
        return df, chi_square / df, special.fdtrc(df, self.uncertainty.df, chi_square / df)

    def table(self, outcomes: list[tuple[Any, ...]], labels: Any) -> pd.DataFrame:
        columns = ["df", "statistic", "p_value"] + ["df_denominator"] * bool(
            self.uncertainty.satterthwaite
        )
        table = pd.DataFrame([dict(zip(columns, one)) for one in outcomes], labels, columns, float)
        table.attrs["test"] = self.test
        return table.astype({"df": int})

    def _likelihood_ratio(self, contrasts: Floats, values: Floats, given: Any = None) -> float:
        refit = self.estimate.refit(contrasts, values)
        if given is None:
            return likelihood_ratio(self.estimate, self.maximum, refit)
        larger = self.estimate.refit(given, np.zeros(len(given)))
        return self.estimate.statistic(larger.relative_loglik - refit.relative_loglik)

    def _score(self, contrasts: Floats, values: Floats) -> float:
        """U'𝓘⁻¹U of the whole model, at the best fit that meets the hypothesis.

        Implements: three-tests (chapter 9).
        """
        if isinstance(self.estimate, ConditionalEstimate):
            return self.estimate.score_statistic(contrasts, values)
        rows, null = self.estimate.rows, _fit_under(self.estimate, contrasts, values)
        if null.on_boundary:
            raise FitError("The hypothesis is fitted at p = 1, where the information is infinite.")
        scores, weights = (
            null.rows.column(partial(f, null)) for f in (row_scores, working_weights)
        )
        # Rows that the hypothesis still separates have no weight, which can lower the rank.
        factor = weighted_cov_factor(rows, np.eye(contrasts.shape[1]), weights)
        score = rows.total(lambda block: block.X.transpose_times(scores[block.span])) @ factor
        return float(score @ score) / self.estimate.dispersion

    def _wald(self, contrasts: Floats, values: Floats) -> float:
        """The squared distance of the estimate from the hypothesis, in standard errors.

        Implements: three-tests (chapter 9).
        """
        gaps = (values_of(self.estimate, contrasts) - values) / self.estimate.wald_scale
        if not np.isfinite(gaps).all():
            raise FitError("An infinite estimate has no Wald test; the likelihood ratio has one.")
        # In units of the model's own errors, a direction that a sandwich lacks is plain to see.
        weights = for_products(contrasts)
        triangle = np.linalg.qr((weights @ self.estimate.cov_factor).T).R
        if len(triangle) < len(gaps) or not triangle.diagonal().all():
            raise FitError("The boundary leaves it with no standard error.")
        whitening = solve_triangular(triangle, np.eye(len(gaps))).T
        spread = whitening @ (weights @ self.uncertainty.cov_factor)
        factor = factor_of(spread @ spread.T, COLLAPSED**2)
        sandwich = self.uncertainty.sandwich
        unmeasured = whitening @ (weights @ sandwich.unmeasured) if sandwich else spread[:, :0]
        lost = np.linalg.svdvals(unmeasured).max(initial=0.0) ** 2 * self.estimate.dispersion
        if factor.shape[1] < len(gaps) or lost > MOST_UNMEASURED:
            raise FitError(TOO_FEW)
        return float(np.square(np.linalg.solve(factor, whitening @ gaps)).sum())


def _hotelling(wald: float, df: int, wishart_df: float) -> tuple[int, float, float, float]:
    """Wald's statistic as Hotelling's T², which is a multiple of an F variable."""
    denominator = wishart_df - df + 1
    if denominator <= 0:
        raise FitError(TOO_FEW)
    f = wald * denominator / (wishart_df * df)
    return df, f, special.fdtrc(df, denominator, f), denominator


def _fit_under(estimate: Estimate, contrasts: Floats, values: Floats) -> Estimate:
    """The hypothesis as a model of its own, which says for each row where its η ends up."""
    transform, rows = design_transform(estimate), discounted(estimate.rows, estimate.rho or 0.0)
    whole = Likelihood.of(rows, estimate.link).with_columns(transform)
    within = Restricted(whole, contrasts @ transform, values)
    rows = substitute(rows, transform @ within.directions, transform @ within.origin)
    return binomial_fit(rows, estimate.link)
