"""The highest maximum of ℓ + ½ log det 𝓘, the likelihood with Jeffreys' penalty (chapter 8).

Under the logit link this is Firth's bias reduction. Under other links it can add bias.

The penalty rewards information, and a row gives most when its p is middling. So there can be one
maximum that holds a row in the middle of the curve, and another that lets it go to a tail. That
takes a row whose η the data leave loose: under the logit link the penalised likelihood is concave
wherever every Var(η) is below 2. The search moves such rows in and out, and starts again.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block, Rows
from binomlit.errors import FitError, NoMaximumError
from binomlit.estimators.adjusted_scores import (
    LOW_SENSITIVITY,
    Adjusted,
    AdjustedScore,
    adjusted_estimate,
    adjusted_start,
    penalty,
    weight_slope,
)
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Estimate, Refit
from binomlit.fitting.information import conditioned_factor
from binomlit.fitting.multistart import CAPTURED, maximise_from, rivals_of, scattered_starts
from binomlit.fitting.newton import OptimiserResult
from binomlit.fitting.start import StartingPoint, reconditioning
from binomlit.likelihood.binomial import Likelihood, row_expected
from binomlit.likelihood.links import Link

# The line search forgives a loss in proportion to the value, but the rounding error of a
# log-determinant does not shrink with its value. This constant keeps the value away from zero.
CONSTANT = -1e5
# With more trials than this, rounding error in ℓ could hide the changes in the penalty.
MANY_TRIALS = 1e8
# The penalty's exact Hessian is formed if that needs no array with more entries than this.
MOST_ENTRIES = 1 << 21
# A row is loose if Var(η) exceeds this, on the scale of the logit.
LOOSE = 0.5
# In standard errors: how far a row is pushed outward, and a move too small to lead anywhere new.
PUSHES, TOO_CLOSE = (2.0, 5.0, 20.0), 0.5
# How many random starts are tried under a hypothesis, if it has shown more than one maximum.
MOST_DRAWS = 24
# A start this far below the best maximum is not tried.
HOPELESS = 6.0
# With more than this the search is costly. It then gives up a run as soon as any other search does,
# and under a hypothesis it tries only the rows that the hypothesis moves.
MANY_COEFFICIENTS = 12
# The most entries of a design that is gathered in one place, to see if the penalty is bounded.
MOST_BOUNDS = 1 << 24


def firth(rows: Rows, likelihood: Likelihood) -> "PenalisedEstimate":
    """`likelihood` is that of `rows`.

    Implements: bias-finite (chapter 8).
    """
    start = adjusted_start(likelihood)
    if likelihood.link.is_constrained:
        _require_bounded_penalty(start.likelihood)
    if not (answer := reconditioning(start, _search, 8)):
        raise FitError("The search for the maximum of the penalised likelihood did not converge.")
    solution, maxima = answer
    best, criterion = maxima[0], Penalised(solution.likelihood)
    return adjusted_estimate(
        PenalisedEstimate,
        rows,
        solution,
        best.point,
        likelihood.column_scale,
        method="firth",
        description="Firth's penalised likelihood"
        if likelihood.link.canonical
        else "Jeffreys-penalised likelihood (Firth's bias reduction only under logit)",
        criterion=criterion,
        iterations=best.iterations,
        maxima=maxima,
        rivals=rivals_of(best, maxima, criterion.relative_loglik, solution.basis.transform),
    )


def _search(start: StartingPoint) -> tuple[StartingPoint, tuple[StartingPoint, list[Any]] | None]:
    """Where the search stopped; and again with the maxima, if the columns suit the highest."""
    likelihood = start.likelihood
    others = () if likelihood.link.concave else scattered_starts(likelihood)
    results: list[Any] = Penalised(likelihood).local_maxima([start.start, *others])
    if not results:
        return start, None
    start = start._replace(start=results[0].theta)
    maxima = [result for result in results if result.converged]
    is_settled = results[0].converged and results[0].point.is_conditioned
    return start, (start, maxima) if is_settled else None


@dataclass(frozen=True, kw_only=True, eq=False)
class PenalisedEstimate(Estimate):
    """The highest maximum of the penalised likelihood."""

    is_bias_reduced = True
    profile_name = "penalised profile likelihood"

    criterion: "Penalised"
    maxima: list[Any]  # optimiser results whose points are `Adjusted`, the highest first

    @property
    def relative_loglik(self) -> float:
        return self.maxima[0].point.value

    @property
    def penalised_loglik(self) -> float:
        """ℓ + ½ log det X'WX, in the user's columns but for the aliased ones."""
        kept = np.delete(self.basis.transform, self.basis.aliased, axis=0)
        return float(
            self.loglik
            + penalty(self.maxima[0].point.cov_factor)
            - np.linalg.slogdet(kept).logabsdet
        )

    def is_concave(self, depth: float) -> bool:
        """Under logit it is concave where Var(η) < 2, and log Var(η) moves no faster than η."""
        variance = self.maxima[0].point.largest_variance
        furthest_move = 1.5 * np.sqrt(2 * depth * variance)  # half as much again as on a quadratic
        return self.link.canonical and np.log(variance) + furthest_move < np.log(2)

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """The penalty keeps every column, as in the full model, so that the values compare.

        From a `start`, only the rows that have moved since are tried. With none the search is at
        its widest: far out in separated data, each set of rows near the plane has its own maximum.

        Implements: bias-profile (chapter 8).
        """
        constraints = contrasts @ self.basis.transform
        directions = Restricted(self.criterion, constraints, values).directions
        searched = self.theta if start is None and len(self.theta) > MANY_COEFFICIENTS else start
        criterion = replace(self.criterion, directions=directions, searched=searched)
        within = Restricted(criterion, constraints, values)
        search = partial(criterion.local_maxima, within=within)
        starts = [_nearest(maximum, constraints, values) for maximum in self.maxima]
        results = search(starts if start is None else [start, *(starts if self.rivals else [])])
        if start is None and self.separation and len(results) > 1:
            criterion = replace(criterion, searched=results[0].theta)
            results = criterion.local_maxima(self._random_starts(), within=within, known=results)
        if not (results and results[0].converged):
            try:
                _, basis, free = adjusted_start(
                    criterion.likelihood.with_columns(within.directions, within.origin)
                )
            except NoMaximumError:
                return Refit(np.full(len(self.basis.transform), np.nan), -np.inf, None)
            results = search([within.theta(basis.transform @ free), *(r.theta for r in results)])
        if not (results and results[0].converged):
            raise FitError("The penalised fit under the hypothesis did not converge.")
        theta, point, *_ = results[0]
        return Refit(self.basis.transform @ theta, point.value, theta)

    def _random_starts(self) -> Floats:
        """The estimate, made steeper and moved by a few standard errors. Large fits get fewer."""
        rng, factor = np.random.default_rng(0), self.maxima[0].point.cov_factor
        count = int(min(MOST_DRAWS, 1e7 / (self.rows.count * factor.size)))
        moves = rng.normal(size=(count, len(factor))) @ factor.T * rng.uniform(0, 4, (count, 1))
        return np.outer(np.linspace(1, 6, count), self.theta) + moves


def _nearest(maximum: Any, constraints: Floats, values: Floats) -> Floats:
    """The θ that meets the constraints and is fewest standard errors from the maximum."""
    factor, gap = maximum.point.cov_factor, values - constraints @ maximum.theta
    return maximum.theta + factor @ np.linalg.lstsq(constraints @ factor, gap)[0]


@dataclass(frozen=True)
class Penalised:
    """The penalised log-likelihood, up to a constant."""

    likelihood: Likelihood
    directions: Floats | None = None  # under a hypothesis, those that it leaves free
    searched: Floats | None = None  # a θ around which the loose rows have been tried

    @property
    def column_scale(self) -> Floats:
        return self.likelihood.column_scale

    @cached_property
    def _has_many_trials(self) -> bool:
        return self.likelihood.rows.total(lambda block: block.trials.sum()) > MANY_TRIALS

    def relative_loglik(self, theta: Floats) -> float:
        return self.at(theta, is_stepping=False).value

    def at(self, theta: Floats, is_stepping: bool = True) -> Adjusted:
        """The information has the penalty's own curvature wherever a step would gain by it."""
        here = AdjustedScore(self.likelihood).at(theta)
        if here.value > -np.inf and self._has_many_trials:
            here.value = self.likelihood.relative_loglik(theta) + penalty(here.cov_factor)
        here.value += CONSTANT
        if is_stepping and here.value > -np.inf and here.sensitivity > LOW_SENSITIVITY:
            count = self.likelihood.row_count
            is_small = count * min(count, len(theta) ** 2) <= MOST_ENTRIES
            axes = here.cov_factor if is_small else self._axes(here)
            inverse = axes.T @ here.expected
            hessian = (self._hessian if is_small else self._differenced)(theta, here, axes)
            if np.isfinite(hessian.sum() + inverse.sum()):
                here.information = here.information - inverse.T @ hessian @ inverse
        return here

    def _axes(self, here: Adjusted) -> Floats:
        """Uncorrelated steps of one standard error that span the free directions."""
        if (free := self.directions) is None:
            return here.cov_factor
        return free @ conditioned_factor(free.T @ here.expected @ free)[0]

    def _hessian(self, theta: Floats, here: Adjusted, axes: Floats) -> Floats:
        """The penalty's, ½ Z'(diag(s w″) − W′ C W′)Z: Z = X · axes, and C is Cov(ηᵢ, ηⱼ)²."""

        @np.errstate(all="ignore")
        def of_block(block: Block) -> Floats:
            # A link gives two derivatives. The error in this third only slows the last step.
            terms = self.likelihood.link.terms(
                (block.eta(theta) + np.array([[-1e-6], [1e-6]])).ravel()
            )
            below, above = weight_slope(np.tile(block.trials, 2), terms).reshape(2, -1)
            return np.vstack([(above + below) / 2, (above - below) / 2e-6, block.X.times(axes.T)])

        stacked = self.likelihood.rows.column(of_block)
        first, second, Z = stacked[0], stacked[1], stacked[2:]
        if len(first) <= len(Z) ** 2:
            coupling = (Z * first) @ np.square(Z.T @ Z) @ (Z * first).T
        else:
            moments = (Z * first) @ (Z[:, None] * Z).reshape(-1, len(first)).T
            coupling = moments @ moments.T
        return ((Z * (second * np.vecdot(Z.T, Z.T))) @ Z.T - coupling) / 2

    def _differenced(self, theta: Floats, here: Adjusted, axes: Floats) -> Floats:
        """A symmetric matrix that agrees with the penalty's Hessian where the step needs it to."""
        Q, D = AdjustedScore(self.likelihood).derivatives(
            theta, here, axes, axes.T @ here.information @ axes
        )
        half = (D - Q @ (Q.T @ D) / 2) @ Q.T
        return half + half.T

    def local_maxima(self, starts: Iterable[Floats], **options: Any) -> list[OptimiserResult]:
        """As `maximise_from`. Maxima can lie close together, so a run is not given up early."""
        near = 0.3 if self.likelihood.link.concave else 0.1
        captured = CAPTURED if len(self.column_scale) > MANY_COEFFICIENTS else near
        return maximise_from(self, starts, self.restarts, max_iter=60, captured=captured, **options)

    @np.errstate(all="ignore")
    def restarts(self, best: Any) -> list[Floats]:
        """Starts that bring a loose row to the middle of the curve, or let it go to a tail."""
        link, here = self.likelihood.link, best.point
        middle, to_logit = middle_of(link)
        loose = LOOSE / to_logit if link.concave else 0.0
        if not (best.converged and here.score.size and here.largest_variance > loose):
            return []
        axes = self._axes(here)
        # As many rows are moved as the work allows.
        most = int(np.clip(1e8 / (self.likelihood.row_count * axes.size + 1), 1, 6))

        @np.errstate(all="ignore")
        def moves(block: Block) -> tuple[Floats, Floats]:
            """The merits of the best inward and outward moves, and their steps along the axes."""
            eta, variance = block.eta(best.theta), block.X.row_squares(axes)
            distance = (middle - eta) / np.sqrt(variance)
            gain = np.log1p(block.trials * variance * to_logit / 4) / 2
            leverage = variance * row_expected(block.trials, link.terms(eta))
            merits = np.stack([gain - np.abs(distance), leverage * gain])
            merits[0, np.abs(distance) < TOO_CLOSE] = -np.inf
            moved = np.inf if self.searched is None else np.abs(eta - block.eta(self.searched))
            merits[:, ~((variance > loose) & (moved > TOO_CLOSE * np.sqrt(variance)))] = -np.inf
            chosen = np.argsort(-merits)[:, : 8 * most]
            steps = block.X.take(chosen.ravel()).times(axes.T).T.reshape(*chosen.shape, -1)
            lengths = np.stack([distance[chosen[0]], np.copysign(PUSHES[0], -distance[chosen[1]])])
            steps *= (lengths / np.sqrt(variance[chosen]))[..., None]
            return np.take_along_axis(merits, chosen, axis=1), steps

        merits, steps = map(np.hstack, zip(*self.likelihood.rows.each(moves)))
        inward, outward = (_distinct(*pair, most) for pair in zip(merits, steps))
        outward = [step * push / PUSHES[0] for step in outward for push in PUSHES]
        starts = (best.theta + axes @ step for step in inward + outward)
        return [start for start in starts if self.relative_loglik(start) > here.value - HOPELESS]


def middle_of(link: Link) -> tuple[Floats, float]:
    """The η half way up the curve, and the factor that takes a variance there to the logit's."""
    terms = link.terms(middle := link.eta_at(np.array([sum(link.limits) / 2])))
    return middle, ((terms.rise + terms.fall) ** 2).item()


def _distinct(merits: Floats, steps: Floats, most: int) -> list[Floats]:
    """The most promising steps, passing over any that nearly repeats a better one."""
    kept: list[Floats] = []
    is_open = merits > -np.inf
    while is_open.any() and len(kept) < most:
        kept.append(steps[np.where(is_open, merits, -np.inf).argmax()])
        is_open &= np.linalg.norm(steps - kept[-1], axis=1) > TOO_CLOSE
    return kept


def _require_bounded_penalty(likelihood: Likelihood) -> None:
    """Refuse a penalty that is unbounded, as it can be where p reaches one at a finite η.

    As a row's q falls to zero its weight grows as 1/q, so the penalty gains −½ log q while ℓ loses
    only (failures) · log q. A row with less than half a failure therefore sends the sum to
    infinity, unless the other rows reach p = 1 first and shield it. By Farkas' lemma they do just
    if its bound on η is a positive sum of theirs.
    """
    rows, link, scale = likelihood.rows, likelihood.link, likelihood.column_scale
    if not rows.total(lambda block: np.count_nonzero(block.failures < 0.5)):
        return
    if likelihood.row_count * len(scale) > MOST_BOUNDS:
        raise FitError(
            "Under this link Jeffreys' penalty can grow without bound, and that cannot be ruled "
            f'out when the distinct rows hold more than {MOST_BOUNDS:,} entries. Use method="ml", '
            "or another link."
        )
    # Each (x, c) stands for the bound x'θ + c ≤ 0. Equal bounds pool their failures.
    bounds = rows.column(lambda b: np.vstack([b.X.dense().T, -link.room(b.eta(0 * scale))])).T
    for axis in (0, 1):
        bounds = bounds / np.abs(bounds).max(axis, keepdims=True).clip(1e-300)
    bounds, places = np.unique(bounds, axis=0, return_inverse=True)
    is_exposed = np.bincount(places.ravel(), rows.column(lambda block: block.failures)) < 0.5
    shields = np.vstack([bounds[~is_exposed], np.append(0 * scale, -1.0)])
    # The rows furthest out go first, since they settle the matter soonest.
    distances = np.linalg.norm(bounds[is_exposed] - bounds.mean(axis=0), axis=1)
    exposed = bounds[is_exposed][np.argsort(-distances)]
    while len(exposed):
        shares, left = scipy.optimize.nnls(
            shields.T, exposed[0], maxiter=100 * bounds.shape[1] + 3 * len(shields)
        )
        if left > 1e-10:
            raise NoMaximumError(
                f"Under the {link.name} link, Jeffreys' penalty grows without bound as p nears 1 "
                "in a row with no failures, so the penalised likelihood has no maximum. "
                'Use method="ml", or another link.'
            )
        used, exposed = shields[shares > 0], exposed[1:]
        remade = np.maximum(exposed @ np.linalg.pinv(used), 0) @ used
        exposed = exposed[np.linalg.norm(remade - exposed, axis=1) > 1e-10]
