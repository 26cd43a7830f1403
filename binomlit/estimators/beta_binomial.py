"""Beta-binomial maximum likelihood (chapter 11).

Groups of different sizes can each favour a ρ of their own, zero among them, so one start is not
enough. The search scans the profile of ρ, and starts Newton's method wherever that turns down.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Mask
from binomlit.data.rows import Block, Rows, counted
from binomlit.errors import FitError, NoMaximumError
from binomlit.estimators.beta_binomial_likelihood import (
    AT_ZERO,
    BetaBinomial,
    row_deviance,
    row_value,
)
from binomlit.estimators.pearson import dispersion_df
from binomlit.estimators.quasi import binomial_fit
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Refit
from binomlit.fitting.information import conditioned_factor, inverse_factor
from binomlit.fitting.log_link import active_set
from binomlit.fitting.mle import MLEstimate, Separated
from binomlit.fitting.multistart import maximise_from, rivals_of, scattered_starts
from binomlit.fitting.newton import FEW_ITERATIONS, OptimiserResult, maximise
from binomlit.fitting.separation.sides import keep
from binomlit.likelihood.binomial import Likelihood, substitute
from binomlit.likelihood.mass import saturated_log_mass

# A maximum this close to t = 0 has gained nothing over the binomial but rounding error.
BOUNDARY_T = 1e-5
# The scan multiplies γ by about four at each step in t, up to γ = 3, which is ρ = 3/4.
SCAN_STEP, SCAN_END = 0.7, 3.0
NOT_REACHED = (
    "No maximum of the beta-binomial likelihood was reached. Try another link, or "
    'overdispersion="williams".'
)


def beta_binomial(binomial: MLEstimate) -> "BetaBinomialEstimate":
    """Each group's probability is drawn from a beta distribution with mean p."""
    rows, transform = binomial.rows, binomial.basis.transform
    if not rows.total(lambda b: (b.used & (b.successes > 0) & (b.failures > 0)).sum()):
        raise NoMaximumError(
            "No group has both successes and failures, so the beta-binomial likelihood is highest "
            "at ρ = 1, where each group acts as one trial. Fit the groups as 0/1 rows."
        )
    # This likelihood treats a whole-number weight as so many groups, whatever it was called.
    is_fractional = rows.total(lambda b: np.count_nonzero(b.weigh(b.used.astype(float)) % 1))
    df = dispersion_df(binomial if is_fractional else replace(binomial, weight_kind="frequency"))
    objective = _objective(binomial)
    best, *others = _local_maxima(objective, binomial.theta)
    gamma = float(objective.gamma(best.theta[-1]))
    estimate = binomial.recast(
        SeparatedBetaBinomial if binomial.is_at_infinity else BetaBinomialEstimate,
        description="beta-binomial maximum likelihood",
        overdispersion="betabinomial",
        binomial=binomial,
        criterion=objective,
        theta=best.theta,
        is_unimodal=not others,
        # A maximum that differs in ρ alone casts no doubt on the coefficients.
        rivals=tuple(
            rival
            for rival in rivals_of(best, others, objective.relative_loglik, transform)
            if not np.allclose(rival.beta, transform @ best.theta[:-1], rtol=1e-5, atol=1e-9)
        ),
        gamma=gamma,
        rho=gamma / (1 + gamma),
        rho_se=np.nan,
        t_df=df,
    )
    if not gamma:
        return estimate
    factor, tolerance = _cov_factor(objective, best), AT_ZERO * binomial.link.is_constrained
    rho_per_t = 2 * gamma / np.tanh(best.theta[-1]) / (1 + gamma) ** 2
    return replace(
        estimate,
        cov_factor=transform @ factor[:-1],
        rho_se=float(abs(rho_per_t) * np.linalg.norm(factor[-1])),
        active_tolerance=tolerance,
        active_set=active_set(rows, replace(estimate, active_tolerance=tolerance).eta, tolerance),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class BetaBinomialEstimate(MLEstimate):
    """The estimate, whose θ ends with the parameter for ρ."""

    variance_parameter_count, has_likelihood = 1, True

    criterion: BetaBinomial
    binomial: MLEstimate
    is_unimodal: bool  # whether the search found no other maximum, even in ρ alone
    gamma: float  # ρ/(1 − ρ)

    @property
    def parameter_count(self) -> int:
        return self.binomial.parameter_count + 1

    @property
    def wald_scale(self) -> float:
        """√(n/ν), since maximum likelihood divides a variance by n in place of ν = n − k."""
        return float(np.sqrt(1 + self.binomial.cov_factor.shape[1] / (self.t_df or np.inf)))

    def log_masses(self, block: Block) -> Floats:
        if not self.gamma:
            return super().log_masses(block)
        y, f = block.successes, block.failures
        value = row_value(y, f, *self.link.log_probabilities(self.eta(block)), self.gamma)
        return block.weigh(np.where(block.used, value + saturated_log_mass(y, f), 0.0))

    def deviances_at(self, block: Block, eta: Floats) -> Floats:
        """Against the best p for each row at the fitted ρ."""
        if not self.gamma:
            return super().deviances_at(block, eta)
        logs = self.link.log_probabilities(eta)
        each = row_deviance(block.successes, block.failures, *logs, self.gamma)
        return block.weigh(np.where(block.used, each, 0.0))

    def deviance_on(self, rows: Rows, beta: Floats) -> float:
        if not (self.gamma and len(beta)):
            return super().deviance_on(rows, beta)
        objective = replace(BetaBinomial.of(rows, self.link), is_t_fixed=True)
        start = np.append(beta, objective.t(self.gamma))
        theta, _, converged, _ = maximise(objective, start, confine=objective.confine)
        if not converged:
            raise FitError("The beta-binomial fit with no predictors did not converge.")
        return rows.total(lambda block: self.deviances_at(block, objective.eta(block, theta)).sum())

    @np.errstate(over="ignore")
    def statistic(self, loss: float) -> float:
        """The likelihood ratio T, on the scale of F.

        Maximum likelihood underestimates ρ by a share of about k/n, which t alone does not mend.
        For normal data ν(exp(T/n) − 1) is exactly F times its df, so that takes the place of T.

        Implements: likelihood-ratio-f (chapter 11).
        """
        if self.t_df is None:
            return super().statistic(loss)
        n = self.t_df + self.binomial.cov_factor.shape[1]
        return float(self.t_df * np.expm1(super().statistic(loss) / n))

    def whole_criterion(self) -> tuple[BetaBinomial, Floats, Floats]:
        _, transform, start = self.binomial.whole_criterion()
        whole = BetaBinomial.of(substitute(self.rows.derive(counted), transform), self.link)
        start = start if self.is_at_infinity else self.theta[:-1]
        # Newton's method would never leave t = 0, which is stationary.
        return whole, transform, np.append(start, max(whole.t(self.gamma), BOUNDARY_T))

    def _warm_refit(self, contrasts: Floats, values: Floats, start: Floats) -> Refit | None:
        """Go on from a θ nearby, where there is no sign of a second maximum."""
        is_infinite = not np.isfinite(self.coef[contrasts.any(axis=0)]).all()
        if is_infinite or not (self.is_unimodal and self.link.has_one_maximum):
            return None
        constraints = np.column_stack([contrasts @ self.basis.transform, 0 * values])
        start = np.append(start[:-1], max(abs(start[-1]), SCAN_STEP / 2))  # t = 0 is stationary
        theta, point, converged, _ = Restricted(self.criterion, constraints, values).maximise(
            start, FEW_ITERATIONS
        )
        loglik = self.criterion.relative_loglik(theta)
        # To raise another maximum, a hypothesis must cost each group a good deal, or pull on ρ.
        is_near = (
            self.relative_loglik - loglik < self.rows.used_count() / 10
            and abs(abs(theta[-1]) - abs(self.theta[-1])) < SCAN_STEP / 2
        )
        if not (converged and is_near) or inverse_factor(point.information) is None:
            return None
        return Refit(self.basis.transform @ theta[:-1], loglik, theta)

    def _cold_refit(self, contrasts: Floats, values: Floats) -> Refit:
        """Fit the hypothesis as a model of its own, and scan ρ afresh."""
        original = np.delete(np.eye(len(self.beta)), self.basis.aliased, axis=1)
        kept = original if self.is_at_infinity else self.basis.transform
        within = Restricted(self.likelihood.with_columns(kept), contrasts @ kept, values)
        rows = substitute(substitute(self.rows, kept), within.directions, within.origin)
        try:
            binomial = binomial_fit(rows, self.link)
            objective = _objective(binomial)
            theta = _local_maxima(objective, binomial.theta)[0].theta
        except NoMaximumError as error:
            if error.height != -np.inf:  # which would mean that no β is feasible
                raise FitError(NOT_REACHED) from error
            return Refit(np.full(len(kept), np.nan), -np.inf, None)
        beta = kept @ within.theta(binomial.basis.transform @ theta[:-1])
        return Refit(beta, objective.relative_loglik(theta), None)


@dataclass(frozen=True, kw_only=True, eq=False)
class SeparatedBetaBinomial(BetaBinomialEstimate, Separated):
    """A separated row has probability one whatever ρ is.

    So the binomial fit settles which coefficients and rows are infinite, and `criterion` is the
    likelihood of the other rows.
    """


def _objective(binomial: MLEstimate) -> BetaBinomial:
    """The likelihood of the rows that count and that the binomial fit leaves at a finite η."""
    if binomial.is_at_infinity and binomial.link.has_floor_or_ceiling:
        raise NoMaximumError(
            "The data are separated, and under a link with a floor or a ceiling the beta-binomial "
            'cannot then be fitted. Use overdispersion="williams" or "quasi".'
        )

    rows, basis = binomial.rows.derive(counted), binomial.basis
    if binomial.is_at_infinity:
        rows = rows.derive(lambda block: keep(block, np.isfinite(binomial.eta(block))))
    return BetaBinomial.of(
        rows if basis.is_plain else substitute(rows, basis.transform), binomial.link
    )


def _local_maxima(objective: BetaBinomial, beta: Floats) -> list[OptimiserResult]:
    """Highest first. `beta` is the binomial maximum, which stands for ρ = 0.

    Implements: beta-binomial-boundary (chapter 11).
    """
    link, starts = objective.link, [theta for theta, is_peak in _scan(objective, beta) if is_peak]
    if not link.concave:
        others = islice(scattered_starts(Likelihood.of(objective.rows, link)), 7)
        starts += [np.append(other, starts[-1][-1]) for other in others]
    results = maximise_from(objective, starts, confine=objective.confine)
    ends, edge = [one for one in results if abs(one.theta[-1]) >= BOUNDARY_T], np.append(beta, 0.0)
    at_edge = objective.at(edge)
    if len(ends) < len(results) or all(one.point.value <= at_edge.value for one in ends):
        ends.insert(0, OptimiserResult(edge, at_edge, True, 0))
    maxima = sorted((one for one in ends if one.converged), key=lambda one: -one.point.value)
    if not maxima or max(one.point.value for one in ends) > maxima[0].point.value + 1e-8:
        raise FitError(NOT_REACHED)
    if link.has_floor_or_ceiling:
        # This raises if a step does as well for the effective counts, and so for the real ones.
        binomial_fit(objective.effective_rows(maxima[0].theta), link)
    return maxima


@np.errstate(all="ignore")
def _scan(objective: BetaBinomial, beta: Floats) -> Iterator[tuple[Floats, Any]]:
    """Follow the coefficients' maximum as t grows. Each θ, and whether the profile peaks there."""
    at_t, path = replace(objective, is_t_fixed=True), []
    for t in np.arange(SCAN_STEP / 2, objective.t(SCAN_END) + SCAN_STEP, SCAN_STEP):
        # One step from the last coefficients is enough to show the profile's shape.
        path.append(
            maximise(at_t, np.insert(beta, beta.shape[-1], t, axis=-1), 1, confine=at_t.confine)
        )
        beta = path[-1].theta[..., :-1]
    gains = np.diff([one.point.value for one in path], axis=0, prepend=-np.inf, append=-np.inf)
    return zip((one.theta for one in path), (gains[:-1] >= 0) & (gains[1:] <= 0))


def _cov_factor(objective: BetaBinomial, maximum: OptimiserResult) -> Floats:
    """Of the inverse observed information, with any rows at p = 1 held there."""
    free = np.eye(len(maximum.theta))
    if objective.link.is_constrained:
        # The binomial fit to the effective counts has the same maximum, and holds the same rows.
        held = binomial_fit(objective.effective_rows(maximum.theta), objective.link)
        free = scipy.linalg.block_diag(held.cov_factor, 1.0)
    if (factor := inverse_factor(free.T @ maximum.point.information @ free)) is None:
        raise FitError(NOT_REACHED)
    return free @ factor


def stacked_maxima(
    likelihood: Likelihood, beta: Floats, steps: int
) -> tuple[Floats, Mask, Floats, Mask]:
    """For a stack of binomial maxima: β, which have ended, the covariance factors, and which stand.

    A maximum stands if the scan has no other peak, and no ground was lost from ρ = 0.
    """
    objective = BetaBinomial.of(likelihood.rows, likelihood.link)
    path, is_peak = map(np.array, zip(*_scan(objective, beta)))
    theta, point, converged, _ = maximise(
        objective, path[is_peak.argmax(axis=0), np.arange(len(beta))], steps
    )
    factors, is_maximum = conditioned_factor(point.information)
    has_gained = point.value > objective.at(np.pad(beta, ((0, 0), (0, 1)))).value - 1e-9
    stands = converged & is_maximum & has_gained & (is_peak.sum(axis=0) == 1)
    return theta[:, :-1], converged, factors[:, :-1], stands
