"""The log link's constraint η ≤ 0, under which the maximum can have p = 1 (chapter 7).

A row with a failure keeps itself below η = 0. A row of successes adds just yη, so only the
constraint stops it. Each step goes to the highest point of Newton's quadratic at which no row is
above zero. Where that step is negligible, the Karush–Kuhn–Tucker conditions for a maximum hold.
The rows that end at zero are the active set.

Other modules need know none of this. The functions from `feasible_start` to `freeze_active` may be
called under any link, and do nothing unless it is constrained.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from binomlit.data.matrix import Floats, Indices
from binomlit.data.rows import Block, Rows
from binomlit.errors import FitError, NoMaximumError
from binomlit.fitting.constrained import least_distance
from binomlit.fitting.information import ascent_factor, conditioned_factor
from binomlit.fitting.newton import (
    LAST_STEP,
    Confinement,
    Maximum,
    OptimiserResult,
    certified_factor,
    maximise,
)
from binomlit.fitting.rank import find_basis
from binomlit.fitting.separation.sides import TIE, keep, largest_distinct, uneven
from binomlit.fitting.start import StartingPoint
from binomlit.likelihood.binomial import Likelihood, deviances, sums_of_terms
from binomlit.likelihood.links import Link, LinkTerms, log_terms

# How far from zero rounding can leave the η of an active row, in columns of ordinary size.
AT_ZERO = 1e-11
# An η may pass zero by this much in a step, so that rounding cannot make a constraint impossible.
SLACK = AT_ZERO / 10
# A block this short is cheaper to constrain whole than to search for the rows that matter.
FEW_ROWS = 400
INFEASIBLE = (
    "Under the log link no coefficients keep every probability at or below one, and below one "
    "where there is a failure. Add an intercept, or use another link."
)
NOT_REACHED = "The maximum under the log link was not reached. Try another link."


@dataclass(frozen=True)
class Constrained(Likelihood):
    """A likelihood, or a stack of them, that is maximised subject to η ≤ 0."""

    term_scale: Floats  # the size of what was summed to make each column

    @staticmethod
    def over(plain: Likelihood, term_scale: Floats) -> "Constrained":
        link = replace(plain.link, terms=_extended_terms)
        return Constrained(plain.rows, link, plain.column_scale, term_scale)

    def with_columns(self, transform: Floats, origin: Floats | None = None) -> Self:
        derived = super().with_columns(transform, origin)
        return replace(derived, term_scale=self.term_scale @ np.abs(transform))

    def clearance(self, theta: Floats) -> Any:
        """How far below zero η is in every row that has a failure."""
        highest = self.rows.each(lambda b: b.eta(theta).max(-1, initial=-1, where=b.failures > 0))
        return -reduce(np.maximum, highest)

    def tolerance(self, theta: Floats) -> float:
        """How far rounding can move an η. A row with a failure is never within that of zero."""
        rounding = TIE * float((np.abs(theta) @ self.term_scale).max())
        if rounding > AT_ZERO:
            rounding = min(rounding, abs(self.clearance(theta).min()) / 2)
        return AT_ZERO + rounding

    def relative_loglik(self, beta: Floats) -> float:
        link, tolerance = self.link, self.tolerance(beta)
        total = self.rows.total(lambda b: deviances(b, link, snap(b, b.eta(beta), tolerance)).sum())
        return -0.5 * total

    def maximise(self, start: Floats, max_iter: int, slack: float = SLACK) -> OptimiserResult:
        """From a start that `moved_inside` has given."""
        return maximise(self, start, max_iter, LAST_STEP, confinement(self.rows, slack))

    def supremum(self, start: Floats, slack: float = SLACK) -> OptimiserResult:
        """A point with the highest ℓ, unique or not, where the data are not separated."""
        result = self.maximise(moved_inside(self.rows, start, slack), 200, slack)
        if 0 < (unit := 100 * self.clearance(result.theta)) < 0.1:
            # A step must be negligible beside the room that is left to a row with a failure.
            finer = replace(self, column_scale=self.column_scale / unit)
            result = finer.maximise(result.theta, 50, slack)
        if not result.converged:
            raise FitError(NOT_REACHED)
        return result

    @np.errstate(all="ignore")
    def certify(self, result: OptimiserResult) -> Any:
        """Whether the result is the only maximum, and rules out separation."""
        is_proved = certified_factor(result.point, self.column_scale, self.term_scale)[1]
        # Only the rows with failures curve the likelihood.
        is_curved = conditioned_factor(self.rows.total(lambda b: b.X.gram(b.failures)))[1]
        return result.converged & is_proved & is_curved & (self.clearance(result.theta) > 1e-4)

    @np.errstate(all="ignore")
    def cov_factor(self, theta: Floats) -> tuple[Floats, Any]:
        """The covariance factor, with a zero column for each constraint, and whether one is active.

        An active row has infinite information, which in the limit confines θ to keep it at zero.
        """
        link, tolerance, scale = self.link, self.tolerance(theta), self.column_scale

        def of_block(block: Block) -> tuple[Floats, Any, Floats]:
            eta = np.where(block.used, snap(block, block.eta(theta), tolerance), -1.0)
            sums = sums_of_terms(block, freeze_active(link.terms(eta), tolerance), "expected")
            is_active = np.atleast_2d(eta == 0)
            keys = block.X.times(uneven(len(scale)) / scale)
            rows = largest_distinct(uneven(len(is_active)) @ is_active, keys, len(keys))
            normals = (eta == 0)[..., rows, None] * block.X.take(rows).dense() / scale
            return sums.information, (eta == 0).any(axis=-1), normals

        informations, flags, parts = zip(*self.rows.each(of_block))
        normals, information = np.concatenate(parts, axis=-2), reduce(np.add, informations)
        if not normals.size:
            return conditioned_factor(information)[0], np.any(flags, axis=0)
        _, sizes, axes = np.linalg.svd(normals, full_matrices=normals.shape[-2] < len(scale))
        rank = (sizes > 1e-11 + 10 * TIE * (self.term_scale / scale).max()).sum(-1, keepdims=True)
        is_held = (np.arange(len(scale)) < rank)[..., None]
        free = np.where(is_held, 0.0, axes / scale)
        on_face = free @ information @ free.mT + is_held * np.eye(len(scale))
        return free.mT @ conditioned_factor(on_face)[0], np.any(flags, axis=0)


def certified_maximum(start: StartingPoint, original_scale: Floats) -> Maximum | None:
    """A few steps, if the last of them proves that there is one maximum."""
    likelihood = Constrained.over(start.likelihood, original_scale @ np.abs(start.basis.transform))
    result = likelihood.maximise(moved_inside(likelihood.rows, start.start), 20)
    return _maximum(likelihood, start, result) if likelihood.certify(result) else None


def constrained_maximum(start: StartingPoint, original_scale: Floats) -> Maximum:
    """The maximum of a likelihood that is known not to be separated."""
    likelihood = Constrained.over(start.likelihood, original_scale @ np.abs(start.basis.transform))
    result = likelihood.supremum(start.start)
    if _is_on_ridge(likelihood, result.theta):
        raise NoMaximumError(
            "Under the log link the maximum is not unique: the rows with failures do not determine "
            "every coefficient, and the rest are fitted equally well along a ridge. Drop a term, "
            "or use another link.",
            likelihood.relative_loglik(result.theta),
        )
    return _maximum(likelihood, start, result)


def _maximum(likelihood: Constrained, start: StartingPoint, result: OptimiserResult) -> Maximum:
    factor, on_boundary = likelihood.cov_factor(result.theta)
    # The factor is as large as this where rounding has swamped the information in some direction.
    if not (np.sqrt(result.point.information.diagonal()) @ np.abs(factor) < 3e6).all():
        raise FitError(NOT_REACHED)
    return Maximum(
        likelihood if on_boundary else start.likelihood,
        start.basis,
        result.theta,
        factor[:, factor.any(axis=0)],
        result.iterations,
        likelihood.tolerance(result.theta) if on_boundary else 0.0,
    )


def _is_on_ridge(likelihood: Constrained, theta: Floats) -> bool:
    """Whether a slight tilt of ℓ, one way or the other, would carry the maximum off.

    That can happen only in directions that move no row with a failure. In those ℓ is linear.
    """
    curved = likelihood.rows.derive(lambda block: keep(block, block.failures > 0))
    if (flat := find_basis(curved, len(theta)).null_space) is None:
        return False
    flat = flat / (likelihood.column_scale @ np.abs(flat))
    linear = likelihood.with_rows(lambda b: keep(b, b.failures == 0)).with_columns(flat, theta)
    total = linear.rows.total(lambda block: block.successes.sum())
    score = linear.rows.total(lambda block: block.X.transpose_times(block.successes / total))
    tilt, slack = 1e-3 * uneven(len(score)), likelihood.tolerance(theta)
    moves = [
        _nearest(linear.rows, 0 * score, 1e5 * score + way, np.eye(len(score)), slack)
        for way in (tilt, -tilt)
    ]
    return bool(np.abs(moves).max() > 1e-7 + 10 * slack)


def confinement(rows: Rows, slack: float = SLACK) -> Confinement:
    """For `maximise`: the feasible step nearest to Newton's, in the metric of the information.

    θ may hold other parameters after the coefficients. A row with a failure may go only part of
    the way to zero, where its ℓ is −∞.

    Implements: boundary-conditions (chapter 7).
    """
    return partial(_nearest, rows, slack=slack, share=0.2)


def moved_inside(rows: Rows, start: Floats, slack: float = SLACK) -> Floats:
    """A θ nearby with no η above zero, nor at it where there is a failure."""
    gram = rows.total(lambda block: block.X.gram(block.trials))
    for depth in 5 * 0.01 ** np.arange(1, 8):
        theta = start + _nearest(rows, start, 0 * start, gram, min(slack, depth / 100), depth=depth)
        if all(rows.each(partial(_is_inside, theta, depth / 2, 2 * slack))):
            return theta
    raise NoMaximumError(INFEASIBLE, -np.inf)


def _is_inside(theta: Floats, depth: float, slack: float, block: Block) -> bool:
    return bool((block.eta(theta) < np.where(block.failures > 0, -depth, slack))[block.used].all())


def _nearest(
    rows: Rows,
    theta: Floats,
    aim: Floats,
    metric: Floats,
    slack: float,
    share: float = 0.0,
    depth: float = 0.0,
) -> Floats:
    """The move from θ that is nearest to the aim and takes no η above zero; nan if there is none.

    A row with a failure keeps that share of its distance from zero, and that depth besides. Rows
    are fetched as they are found to be broken, so a long table gives up only a few.
    """

    def broken_rows(block: Block) -> list[tuple[Floats, Floats, Floats]]:
        count, width = block.X.shape
        eta = block.eta(theta[..., :width])
        gap = (block.failures > 0) * (depth + share * np.minimum(-eta, 1))
        room = np.where(block.used, -eta - gap, 1e6)  # in a stack, a row can be empty
        give = np.where(gap > 0, np.minimum(slack, gap / 10), slack)
        excess = np.atleast_2d(block.X.times(move[..., :width]) - room - give)
        if not (excess > 0).any():
            return []
        chosen = (
            largest_distinct(np.fmax.reduce(excess), block.X.times(uneven(width)), 200 + width)
            if count > FEW_ROWS
            else slice(None)
        )
        return [(block.X.take(chosen).dense().T, room[..., chosen], give[..., chosen])]

    move, pool = aim.copy(), []
    for _ in range(100):
        if not (move.size and (fetched := rows.total(broken_rows))):
            return move
        pool += fetched
        columns, room, give = (np.concatenate(part, axis=-1) for part in zip(*pool))
        factor = ascent_factor(metric)
        for one in np.ndindex(aim.shape[:-1]):
            move[one] = _projected(aim[one], factor[one], columns, room[one], give[one])
    return move * np.nan


def _projected(aim: Floats, factor: Floats, columns: Floats, room: Floats, give: Floats) -> Floats:
    """aim + factor @ u, for the shortest u that raises each row by no more than its room."""
    width, normals = len(columns), columns.T @ factor[: len(columns)]
    for _ in range(4):
        excess = aim[:width] @ columns - room - give / 2 - TIE * abs(aim[:width]) @ abs(columns)
        if not excess.max() > 0:
            return aim
        shortest, weights = least_distance(normals, excess)
        aim, binds = aim - factor @ shortest, weights > 0
        # A far aim loses digits. Correcting for that puts the rows that bind exactly at their ends.
        miss = aim[:width] @ columns - room
        aim -= factor @ np.linalg.lstsq(normals[binds], miss[binds], rcond=1e-15)[0]
    return aim * np.nan


def feasible_start(likelihood: Likelihood, start: Floats) -> Floats | None:
    """A θ with every p below one: `start` if it will do, and None if nothing will."""
    rows = likelihood.rows
    if not likelihood.link.is_constrained or all(rows.each(lambda b: (b.eta(start) < -1e-9).all())):
        return start
    try:
        return moved_inside(rows.derive(lambda b: b._replace(failures=b.trials)), start)
    except NoMaximumError:
        return None


def relaxed(link: Link, barrier: float = 0.0) -> Link:
    """The link with a penalty in place of any constraint, or with nothing in its place."""
    if not link.is_constrained:
        return link
    return replace(link, terms=partial(_barrier_terms, link.terms, barrier), largest_eta=np.inf)


def smoothed(criterion: Any) -> Any:
    """The criterion with a barrier too slight to change its values, in place of any constraint.

    It serves the search for the limits of a risk, whose stiff penalty defeats confined steps.
    """
    return replace(criterion, link=relaxed(criterion.link, 1e-9))


def snap(block: Block, eta: Floats, tolerance: float) -> Floats:
    """η, made exactly zero where a row without failures is within rounding of it."""
    if not tolerance:
        return eta
    return np.where((block.failures == 0) & (np.abs(eta) <= tolerance), 0.0, eta)


def active_set(rows: Rows, eta_of: Callable[[Block], Floats], tolerance: float) -> Indices:
    """The positions of the rows that are held at p = 1. `eta_of` gives a block's snapped η."""
    if not tolerance:
        return np.zeros(0, dtype=np.intp)
    return rows.column(lambda b: b.first + np.flatnonzero(b.used & (eta_of(b) == 0)))


def freeze_active(terms: LinkTerms, tolerance: float) -> LinkTerms:
    """A row that is held at p = 1 cannot move, and so has no derivatives."""
    if not tolerance:
        return terms
    derivatives = (np.where(terms.log_p == 0, 0.0, term) for term in terms[2:])
    return LinkTerms(terms.log_p, terms.log_q, *derivatives)


def _extended_terms(eta: Floats) -> LinkTerms:
    """The log link's terms, with log p = η on both sides of zero, and a curvature that it lacks.

    Without one, Newton's quadratic could be flat. It is too slight to slow the steps, but for a
    row that is at zero, and it does not move the maximum.
    """
    curvature = np.where(eta > -AT_ZERO, 1.0, 1e-6)
    return log_terms(eta)._replace(log_p=eta, rise=np.ones_like(eta), bend_p=curvature)


def _barrier_terms(terms: Callable[[Floats], LinkTerms], barrier: float, eta: Floats) -> LinkTerms:
    """The log link's terms, with log p = η less a penalty that is defined on both sides of zero.

    For the barrier parameter μ its slope λ solves η = μ(λ − 1/λ): that of a logarithmic barrier,
    μ/|η|, inside the constraint, and of a quadratic penalty, η/μ, beyond it. So the start need not
    be inside, and there need not be an inside. With μ = 0 the constraint is simply dropped.
    """
    if not barrier:
        return terms(eta)._replace(log_p=eta, rise=np.ones_like(eta), bend_p=np.zeros_like(eta))
    log_slope = np.arcsinh(eta / (2 * barrier))
    slope = np.exp(log_slope)
    return terms(eta)._replace(
        log_p=eta - barrier * (slope * slope / 2 + log_slope),
        rise=1 - slope,
        bend_p=slope / np.hypot(eta, 2 * barrier),
    )
