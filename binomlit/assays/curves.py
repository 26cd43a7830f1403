"""The curves of an assay, and the heterogeneity factor that widens their limits (chapter 12)."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from binomlit.assays.design_info import AssayDesignInfo
from binomlit.assays.fit import FloorCeilingFit
from binomlit.data.matrix import Floats, Mask
from binomlit.data.records import Records
from binomlit.diagnostics.influence import leverages
from binomlit.errors import DataError, FitError
from binomlit.estimators.floor_ceiling import floor_ceiling_estimate
from binomlit.estimators.floor_ceiling_model import COMMON_CEILING, Doses
from binomlit.estimators.methods import allow_overdispersion
from binomlit.estimators.pearson import pearson_residuals
from binomlit.estimators.quasi import binomial_fit, with_dispersion
from binomlit.fit import Fit
from binomlit.fitting.estimate import Estimate
from binomlit.inference.contrasts import values_of
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.links import Link

LINKS = ("probit", "logit", "cloglog", "loglog", "cauchit")
# Finney's heterogeneity factor is applied when Pearson's test has a p-value below this.
HETEROGENEITY_LEVEL = 0.15


def fit_curves(design_info: AssayDesignInfo, link: Link, overdispersion: str | None) -> "Curves":
    """A group whose likelihood has no maximum is set aside, and the others are fitted again.

    That loses nothing: in the limit its rows are fitted perfectly or act as controls.
    """
    doses = design_info.doses
    if link.has_floor_or_ceiling:
        raise ValueError(
            f"The curve of an assay must run between 0 and 1, and {link.name} does not. "
            "Give it a floor or a ceiling with floor= and ceiling=."
        )
    if doses.description and (link.limits != (0, 1) or link.is_constrained):
        raise ValueError(
            "With controls, a floor or a ceiling, the curve must level off at 0 and then at 1, "
            f"and {link.name} does not. Use one of {LINKS}."
        )
    while doses.levels:
        if isinstance(outcome := _estimate(doses, link), Estimate):
            fitted = _allow_heterogeneity(outcome, doses, overdispersion)
            return Curves(design_info, link, overdispersion, doses, *fitted)
        doses = doses.without(outcome)
    return Curves(design_info, link, overdispersion, doses)


@dataclass(frozen=True, eq=False)
class Curves:
    """What was asked for, and what was fitted. Tables, report and figure are made from this."""

    design_info: AssayDesignInfo
    link: Link
    overdispersion: str | None
    doses: Doses  # less the groups that have no curve
    estimate: Any = None  # an Estimate, unless no group has a curve
    heterogeneity: "Heterogeneity | None" = None

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.estimate)

    @cached_property
    def fit(self) -> Fit:
        """The regression on the groups that have a curve."""
        kind, rows = FloorCeilingFit if self.doses.description else Fit, self.estimate.rows
        design_info = replace(self.design_info, doses=self.doses)
        return kind(self.estimate, Records(rows, rows.column_scale()), design_info)

    @cached_property
    @np.errstate(invalid="ignore")
    def asymptotes(self) -> Floats:
        """Their values and standard errors. With no curve, only controls can estimate one."""
        given, (y, f) = self.doses.asymptotes, self.doses.controls.T
        values = np.where(np.isnan(given), np.minimum(y / (y + f), given[COMMON_CEILING]), given)
        of_controls = values, np.sqrt(y * f / (y + f) ** 3) * np.isnan(given)
        values, errors = getattr(self.estimate, "asymptotes", of_controls)
        return np.array([values, np.where(errors > 0, errors, np.nan)])

    @property
    def lines(self) -> Floats:
        """`Doses.lines` for all the groups that were given, with nan for those that have none."""
        own = self.doses.levels
        padded = np.pad(self.doses.lines, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        return padded[:, [own.index(g) if g in own else -1 for g in self.design_info.doses.levels]]

    def with_slopes(self, parallel: bool) -> "Curves":
        """The same assay, with one slope for all the groups or with a slope for each."""
        doses = self.design_info.doses
        return self if len(doses.levels) == 1 or parallel == doses.parallel else self._other_slopes

    @cached_property
    def _other_slopes(self) -> "Curves":
        doses = replace(self.design_info.doses, parallel=not self.design_info.doses.parallel)
        # Separate slopes may leave nothing to measure the dispersion by.
        with suppress(DataError, FitError):
            return fit_curves(
                replace(self.design_info, doses=doses), self.link, self.overdispersion
            )
        return replace(self, doses=replace(doses, levels=[]), estimate=None, heterogeneity=None)


def _estimate(doses: Doses, link: Link) -> Estimate | dict[int, Floats]:
    """The estimate; or the groups that have no best curve, with the x that each leaves at c."""
    single = {g: np.zeros(0) for g, one in enumerate(doses.series) if len(one.x) == 1}
    if single and (len(single) == len(doses.levels) or not doses.parallel):
        return single
    if doses.description:
        return floor_ceiling_estimate(doses, link)
    estimate = binomial_fit(doses.rows, link)
    if estimate.separation is None and not estimate.basis.aliased:
        return estimate
    is_finite = np.isfinite([values_of(estimate, part) for part in doses.lines]).all(axis=0)
    return dict.fromkeys(np.flatnonzero(~is_finite).tolist(), np.zeros(0))


class Heterogeneity(NamedTuple):
    """Pearson's test of the binomial fit, on the batches that are not near 0% or 100%.

    Under overdispersion="quasi" it is on all the batches, as in `glm`.

    Attributes
    ----------
    statistic, df, p_value
        X², its degrees of freedom, and its p-value from the χ² distribution.
    factor : float
        X² over its degrees of freedom.
    applied : bool
        Whether variances were multiplied by the factor, and limits use Student's t.
    """

    statistic: float
    df: int
    p_value: float
    factor: float
    applied: bool


def is_informative(trials: Floats, p: Floats) -> Mask:
    """A batch says little of heterogeneity if its expected count of an outcome is below one.

    That would rule out most small batches, so one between 10% and 90% always counts.

    Implements: sparse-batch (chapter 12).
    """
    return (trials > 1) & (np.minimum(p, 1 - p) * np.maximum(trials, 10) >= 1)


def pearson_test(squares: Floats, leverage: Floats) -> Heterogeneity | None:
    """The degrees of freedom are the batches, less their share of the parameters."""
    df = len(squares) - round(leverage.sum())
    return _heterogeneity(float(squares.sum()), df, HETEROGENEITY_LEVEL) if df >= 1 else None


def _heterogeneity(statistic: float, df: int, applied_below: float) -> Heterogeneity:
    p_value = float(special.chdtrc(df, statistic))
    return Heterogeneity(statistic, df, p_value, statistic / df, p_value < applied_below)


def _allow_heterogeneity(
    estimate: Any, doses: Doses, overdispersion: str | None
) -> tuple[Estimate, Heterogeneity | None]:
    test, rows = None, estimate.rows
    if doses.trials.max() > 1:
        squares = rows.column(lambda block: pearson_residuals(estimate, block)) ** 2
        hat = estimate.leverages() if doses.description else leverages(estimate)
        counted = is_informative(doses.trials, estimate.link.probability(rows.column(estimate.eta)))
        test = pearson_test(squares[counted], hat[counted])
    if overdispersion == "auto" and test and test.applied:
        return with_dispersion(estimate, test.factor, test.df), test
    if overdispersion not in (None, "auto"):
        estimate = allow_overdispersion(estimate, overdispersion)
    if estimate.t_df is None or estimate.rho is not None:
        return estimate, test and test._replace(applied=False)
    # A quasi-binomial fit has measured its own factor, on all the batches.
    return estimate, _heterogeneity(estimate.t_df * estimate.dispersion, estimate.t_df, np.inf)
