"""The maximum likelihood estimate: finite, on the boundary p = 1, or at infinity (chapters 5, 7).

`find_maximum` is the whole of an ordinary fit, and the fallbacks follow it. `maximum_likelihood`
calls it, and turns its answer into an estimate.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from binomlit.data.matrix import Floats, Indices, Matrix, for_products
from binomlit.data.rows import Block, Rows
from binomlit.errors import FitError, NoMaximumError
from binomlit.fitting import log_link
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Criterion, Estimate, Refit
from binomlit.fitting.information import ascent_step, conditioned_factor
from binomlit.fitting.multistart import local_maxima, maximise_from, rivals_of, same_place
from binomlit.fitting.newton import (
    FEW_ITERATIONS,
    Maximum,
    OptimiserResult,
    Rival,
    certified_maximum,
    maximise,
)
from binomlit.fitting.rank import Basis
from binomlit.fitting.separation.cone import Cone
from binomlit.fitting.separation.decision import describe, find_cone
from binomlit.fitting.separation.sides import keep
from binomlit.fitting.start import StartingPoint, find_start, least_squares_start, reconditioned
from binomlit.fitting.step_functions import best_step
from binomlit.fitting.subsample import FEWEST_ROWS, maximum_from_subsample
from binomlit.likelihood.binomial import Likelihood, deviances
from binomlit.likelihood.links import LinkTerms


def find_maximum(likelihood: Likelihood, may_be_separated: bool = True) -> Maximum:
    """The highest point of a likelihood, which may lie at infinity.

    Where there is none, the `NoMaximumError` always has a height.

    Implements: existence-theorem (chapter 7).
    """
    link, scale = likelihood.link, likelihood.column_scale
    if likelihood.rows.count >= FEWEST_ROWS and (maximum := maximum_from_subsample(likelihood)):
        return maximum  # a long table is begun on a sample, and ends with the same proof

    # Settle the rank of the design, and start from least squares.
    start = find_start(likelihood)
    # Take Newton steps. A last one that is negligible proves that the maximum exists.
    run_newton = log_link.certified_maximum if link.is_constrained else certified_maximum
    maximum = run_newton(start, scale)
    if maximum and link.concave and not link.has_floor_or_ceiling:
        return maximum

    # That was the ordinary fit. Without its proof, decide exactly whether the data are separated.
    if not maximum and may_be_separated and (cone := find_cone(likelihood.rows, link, start.basis)):
        return _limit_under_separation(likelihood, start.basis, cone)
    if link.is_constrained:
        return log_link.constrained_maximum(start, scale)
    if link.has_one_maximum:
        return _reconditioned_maximum(start)
    return _highest_local_maximum(start, maximum)


def _limit_under_separation(likelihood: Likelihood, basis: Basis, cone: Cone) -> Maximum:
    """The separated rows reach their limits whatever else happens, so fit the others alone.

    Implements: separation-limits (chapter 7).
    """
    link, plane = likelihood.link, cone.plane

    def deviance_at_limits(block: Block) -> float:
        margins = plane.margins(block.X)
        ends = np.copysign(np.inf, margins[margins != 0])
        return deviances(keep(block, margins != 0), link, ends).sum()

    loglik = -0.5 * likelihood.rows.total(deviance_at_limits) if link.has_floor_or_ceiling else 0.0
    finite = np.eye(len(likelihood.column_scale))[:, np.setdiff1d(cone.columns, cone.subspace.free)]
    overlap = likelihood.with_rows(lambda block: keep(block, plane.margins(block.X) == 0))
    try:
        maximum = find_maximum(overlap.with_columns(finite), may_be_separated=False)
    except NoMaximumError as error:
        error.height = cast(float, error.height) + loglik
        raise
    if maximum.basis.aliased:
        raise FitError(
            "The data are separated, and among the rows that overlap some columns are too nearly "
            'aliased to be fitted. Centre the columns, or use method="firth".'
        )
    return maximum._replace(
        basis=basis._replace(transform=for_products(finite) @ maximum.basis.transform),
        rivals=tuple(Rival(finite @ beta, drop) for beta, drop in maximum.rivals),
        cone=cone,
        separated_loglik=loglik,
    )


def _reconditioned_maximum(start: StartingPoint) -> Maximum:
    """A maximum that is known to exist, but is slow to reach or badly scaled."""
    # A far row can put the least-squares start so deep in a tail that zero is the better one.
    likelihood, _, theta = start
    if not likelihood.at(theta, "none").value >= likelihood.at(0 * theta, "none").value:
        start = start._replace(start=0 * theta)
    iterations = 0
    for _ in range(100):
        likelihood, basis, theta = start
        result = maximise(likelihood, theta, 10)
        theta, iterations = result.theta, iterations + result.iterations
        if not result.point.value > -np.inf:
            raise FitError(
                "No coefficients were found at which the log-likelihood can be computed. "
                "Check that the offset is on the scale of the link."
            )
        factor, is_conditioned = conditioned_factor(likelihood.at(theta, "expected").information)
        if is_conditioned and (result.converged or _is_settled(likelihood, result)):
            return Maximum(likelihood, basis, theta, factor, iterations)
        start = reconditioned(start._replace(start=theta))
    raise FitError(
        "The data are not separated, but no estimate could be settled: in some direction the "
        "information is zero to the precision of the arithmetic. Look for extreme values in the "
        'columns and the offset, or use method="firth".'
    )


def _is_settled(likelihood: Likelihood, result: OptimiserResult) -> bool:
    """Whether the next step is negligible for each row, beside that row's own η.

    The loop's own test bounds the step by the columns' scale, which a far row makes too strict.
    """
    theta, step = result.theta, ascent_step(result.point.information, result.point.score)

    def is_negligible(block: Block) -> bool:
        return bool((np.abs(block.X.times(step)) <= 1e-9 * (1 + np.abs(block.eta(theta)))).all())

    return all(likelihood.rows.each(is_negligible))


def _highest_local_maximum(start: StartingPoint, first: Maximum | None) -> Maximum:
    """Under a link that is not concave. `first` is the ordinary fit, if that succeeded."""
    likelihood, basis, _ = start
    results = local_maxima(likelihood, first.theta if first else start.start)
    if not results:
        return _reconditioned_maximum(start)
    if not results[0].converged:
        results[0] = maximise(likelihood, results[0].theta, 100)
    value = results[0].point.value
    level = value - 1e-10 * (1 + abs(value))
    best = next((one for one in results if one.converged and one.point.value >= level), results[0])
    if likelihood.link.has_floor_or_ceiling:
        step = best_step(likelihood, best.theta, level)
        if step >= level or not best.converged:
            raise NoMaximumError(
                "The likelihood has no single maximum. Because this link has a floor or a ceiling, "
                "a curve with an infinite coefficient (a step, or a group held at the floor or "
                "ceiling) fits at least as well as any other. More data on the rising part of the "
                "curve are needed, or fewer terms.",
                likelihood.relative_loglik(best.theta) + max(step - value, 0.0),
            )
    if not (first and same_place(likelihood, best, best._replace(theta=first.theta))):
        first = _reconditioned_maximum(start._replace(start=best.theta))
    others = (one for one in results if not same_place(likelihood, one, best))
    return first._replace(
        iterations=first.iterations + best.iterations,
        rivals=rivals_of(best, others, likelihood.relative_loglik, basis.transform),
    )


def maximum_likelihood(rows: Rows, likelihood: Likelihood) -> "MLEstimate":
    """The maximum likelihood estimate. `likelihood` is that of `rows`."""
    maximum = find_maximum(likelihood)
    basis, cone, factor = maximum.basis, maximum.cone, maximum.cov_factor
    estimate = MLEstimate(
        rows=rows,
        link=likelihood.link,
        criterion=maximum.likelihood,
        theta=maximum.theta,
        basis=basis,
        cov_factor=(
            factor if maximum.likelihood is likelihood else for_products(basis.transform) @ factor
        ),
        iterations=maximum.iterations,
        likelihood=likelihood,
        rivals=maximum.rivals,
        active_tolerance=maximum.active_tolerance,
    )
    if cone is not None:
        estimate = estimate.recast(
            Separated,
            separation=describe(cone, rows),
            cone=cone,
            separated_loglik=maximum.separated_loglik,
            unused=_signs_of_unused(rows, cone),
        )
    if not estimate.active_tolerance:
        return estimate
    active = log_link.active_set(rows, estimate.eta, estimate.active_tolerance)
    return replace(estimate, active_set=active)


@dataclass(frozen=True, kw_only=True, eq=False)
class MLEstimate(Estimate):
    """A maximum likelihood estimate with finite coefficients.

    On the boundary, `cov_factor` is that of the model in which the active rows are held at p = 1.
    """

    likelihood: Likelihood  # of every row, as a function of β
    active_tolerance: float = 0.0  # how far rounding can leave the η of an active row from zero

    def eta(self, block: Block) -> Floats:
        return log_link.snap(block, super().eta(block), self.active_tolerance)

    def terms(self, block: Block) -> LinkTerms:
        return log_link.freeze_active(super().terms(block), self.active_tolerance)

    def whole_criterion(self) -> tuple[Criterion, Floats, Floats]:
        return log_link.smoothed(self.criterion), self.basis.transform, self.theta

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """The least upper bound of ℓ subject to contrasts @ β = values; −inf if no β can.

        Where it lies at infinity, `beta` fits the rows that overlap. Where nothing attains it,
        `beta` is nan.
        """
        warm = self._warm_refit(contrasts, values, self.theta if start is None else start)
        return warm or self._cold_refit(contrasts, values)

    def _warm_refit(self, contrasts: Floats, values: Floats, start: Floats) -> Refit | None:
        """Go on from a θ nearby, where that is sure to lead to the highest maximum."""
        link, transform = self.link, self.basis.transform
        if self.rivals or link.has_floor_or_ceiling:
            return None
        working = contrasts if self.basis.is_plain else contrasts @ transform
        within = Restricted(self.criterion, working, values)
        if link.is_constrained:
            return self._constrained_refit(within, start)
        if link.concave:
            results = [within.maximise(start, FEW_ITERATIONS)]
        elif self.rows.count > 15 * len(start):
            # With many rows to each coefficient, a rival is a much flatter or steeper curve.
            starts = (start, 0 * start, 5 * self.theta)
            results = maximise_from(self.criterion, starts, within=within)
        else:
            return None
        if len(results) != 1 or not results[0].converged:
            return None
        theta = results[0].theta
        return Refit(transform @ theta, self.criterion.relative_loglik(theta), theta)

    def _constrained_refit(self, within: Restricted, start: Floats) -> Refit | None:
        """Under the log link, where ℓ is concave and any start will do."""
        transform, plain = self.basis.transform, cast(Likelihood, self.criterion)
        whole = log_link.Constrained.over(plain, self.likelihood.column_scale @ np.abs(transform))
        smaller = whole.with_columns(within.directions, within.origin)
        try:
            result = smaller.supremum(start[within.free], whole.tolerance(self.theta) / 10)
        except NoMaximumError:
            return Refit(np.full(len(transform), np.nan), -np.inf, None)
        theta = within.theta(result.theta)
        return Refit(transform @ theta, whole.relative_loglik(theta), theta)

    def _cold_refit(self, contrasts: Floats, values: Floats) -> Refit:
        """Fit the hypothesis as a model of its own, on the original columns."""
        kept = np.delete(np.eye(len(self.basis.transform)), self.basis.aliased, axis=1)
        within = Restricted(self.likelihood.with_columns(kept), contrasts @ kept, values)
        origin, directions = kept @ within.origin, kept @ within.directions
        smaller = self.likelihood.with_columns(directions, origin)
        if np.abs(origin) @ self.likelihood.column_scale > 1e4:
            # A huge offset that the columns cancel would put fresh rounding error in every pass.
            _, basis, start = find_start(smaller)
            shift = basis.transform @ start
            smaller = smaller.with_rows(lambda block: block._replace(offset=block.eta(shift)))
            origin = origin + directions @ shift
        try:
            maximum = find_maximum(smaller)
        except NoMaximumError as error:
            return Refit(np.full_like(origin, np.nan), cast(float, error.height), None)
        return Refit(origin + directions @ maximum.beta, maximum.relative_loglik, None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Separated(MLEstimate):
    """The estimate's limit. `theta`, `beta` and `cov_factor` are those of the rows that overlap."""

    cone: Cone
    separated_loglik: float
    unused: tuple[Indices, Floats]  # the positions of the rows that count for nothing, and signs

    @property
    def coef(self) -> Floats:
        return limits(super().coef, self.separation.direction)

    @property
    def parameter_count(self) -> int:
        return len(self.cone.columns)

    @property
    def relative_loglik(self) -> float:
        return super().relative_loglik + self.separated_loglik

    def whole_criterion(self) -> tuple[Criterion, Floats, Floats]:
        """The separating directions get columns of their own, so that the rest keep digits."""
        transform = np.hstack([self.basis.transform, self.cone.subspace.vectors])
        whole = self.likelihood.with_columns(transform)
        start = least_squares_start(whole)
        feasible = log_link.feasible_start(whole, start)
        return log_link.smoothed(whole), transform, start if feasible is None else feasible

    def linear(self, X: Matrix) -> Floats:
        """x'β in the limit: ±inf if every separating direction agrees, and nan if they differ."""
        return limits(super().linear(X), self.cone.signs(X))

    def eta(self, block: Block) -> Floats:
        signs = np.sign(self.cone.plane.margins(block.X))
        eta = log_link.snap(block, block.eta(self.beta), self.active_tolerance)
        if len(unused := np.flatnonzero(~block.used)):
            positions, known = self.unused
            signs[unused] = known[np.searchsorted(positions, block.first + unused)]
            eta[unused[np.isnan(super().linear(block.X.take(unused)))]] = np.nan
        return limits(eta, signs)

    def _warm_refit(self, contrasts: Floats, values: Floats, start: Floats) -> Refit | None:
        """A hypothesis about finite coefficients alone leaves the separated rows separated."""
        if self.separation.direction[contrasts.any(axis=0)].any() or not self.link.concave:
            return None
        return super()._warm_refit(contrasts, values, start)


@np.errstate(invalid="ignore")
def limits(finite: Floats, signs: Floats) -> Floats:
    """The finite value where the sign is zero, and otherwise ±inf or nan."""
    return np.where((signs == 0) | np.isnan(finite), finite, signs * np.inf)


def _signs_of_unused(rows: Rows, cone: Cone) -> tuple[Indices, Floats]:
    """Settled beforehand, since the cone reads all the rows and `eta` is asked of one block."""
    positions = rows.column(lambda block: block.first + np.flatnonzero(~block.used))
    designs = list(rows.each(lambda block: keep(block, ~block.used).X))
    signs = [cone.signs(X) if X.shape[0] else np.zeros(0) for X in designs]
    return positions, np.concatenate(signs)
