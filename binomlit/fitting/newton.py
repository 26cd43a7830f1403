"""Newton's method with a line search (chapter 5). Every maximum is found by this loop.

The parameters may have a leading axis, to maximise a stack of many likelihoods at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from binomlit.data.matrix import Floats, everywhere
from binomlit.fitting.information import ascent_step, conditioned_factor
from binomlit.fitting.rank import Basis
from binomlit.fitting.start import StartingPoint
from binomlit.likelihood.binomial import Likelihood, Point

# The loop stops on the step in η. Under separation the score and the gain both vanish while the
# step does not, so neither of them would do. This is the default tolerance.
NEGLIGIBLE_STEP = 1e-9
# The tolerance of an ordinary fit. It is tighter, since the standard errors come from the
# information before the last step, and so are good to about that step's size.
LAST_STEP = 1e-11
# A step this small that has stopped shrinking is rounding error.
NOISY_STEP = 1e-7
# The relative error of a sum over many rows. A loss smaller than this is no loss.
ROUNDING = 1e-12
# Ordinary data converge in under ten steps. After this many, it is cheaper to ask why.
FEW_ITERATIONS = 14


class Objective(Protocol):
    """A function to maximise."""

    @property
    def column_scale(self) -> Floats:
        """How far a unit change in each parameter can move any row's η."""

    def at(self, theta: Floats, /) -> Point:
        """The value (nan or −inf outside the domain), gradient and negative Hessian."""


# From θ, Newton's step and the information, a step that keeps to some constraints.
Confinement = Callable[[Floats, Floats, Floats], Floats]


class OptimiserResult(NamedTuple):
    theta: Floats
    point: Point  # at theta, or a negligible step before it
    converged: Any  # a bool, or one for each likelihood
    iterations: int


@np.errstate(all="ignore")
def maximise(
    objective: Objective,
    start: Floats,
    max_iter: int = 500,
    tolerance: float = NEGLIGIBLE_STEP,
    confine: Confinement | None = None,
) -> OptimiserResult:
    """Take Newton steps from `start`, until one moves no row's η by more than the tolerance.

    Implements: newton-step, quadratic-convergence (chapter 5).
    """
    theta, here = start, objective.at(start)
    previous_size: Any = np.inf
    for iteration in range(max_iter + 1):
        step = ascent_step(here.information, here.score)
        if confine:
            step = confine(theta, step, here.information)
        # Bounds on how far the step moves any η, and on η itself, whose rounding no step can beat.
        size, extent = abs(step).dot(objective.column_scale), abs(theta).dot(objective.column_scale)
        stalled = (size <= NOISY_STEP) & (size >= previous_size)
        settled = ((size <= tolerance + 1e-15 * extent) | stalled) & (here.value > -np.inf)
        if everywhere(settled):
            return OptimiserResult(theta + step, here, settled, iteration)
        if iteration == max_iter or everywhere(~(size < np.inf)):
            break
        # A move of 20 in η takes p from one end of its range to the other, so more is absurd.
        theta, here = line_search(objective, theta, here, step, (20 + extent) / size)
        previous_size = size
    last_step = np.where(settled[..., None], step, 0.0)  # for those of a stack that converged
    return OptimiserResult(theta + last_step, here, settled, iteration)


def line_search(
    objective: Objective, theta: Floats, here: Point, step: Floats, safe_share: Any
) -> tuple[Floats, Point]:
    """Halve the step until it gains a part of what its slope promises (Armijo's rule).

    Where ℓ is nearly flat a step can be absurdly long, so the first cut is to `safe_share` of it.

    Implements: ascent-direction (chapter 5).
    """
    floor = here.value - ROUNDING * abs(here.value)
    for _ in range(60):
        trial = theta + step
        there = objective.at(trial)
        gained = there.value >= floor + 1e-4 * np.vecdot(step, here.score)
        if everywhere(gained):
            return trial, there
        step = step * np.where(gained, 1.0, np.minimum(safe_share, 0.5))[..., None]
        safe_share = 0.5
    theta = np.where(gained[..., None], trial, theta)
    return theta, objective.at(theta)


class Rival(NamedTuple):
    """Another local maximum."""

    beta: Floats
    drop: float  # how much lower its log-likelihood is


class Maximum(NamedTuple):
    """An optimiser result that is known to be a maximum, with what an estimate needs of it."""

    likelihood: Likelihood  # as a function of θ; under separation, of the rows that overlap
    basis: Basis
    theta: Floats
    cov_factor: Floats  # of the covariance of θ
    iterations: int
    active_tolerance: float = 0.0  # positive if a constraint holds some rows at p = 1
    rivals: tuple[Rival, ...] = ()
    cone: Any = None  # under separation, the directions in which ℓ never decreases
    separated_loglik: float = 0.0  # what the separated rows add to ℓ; zero without a floor

    @property
    def beta(self) -> Floats:
        return self.basis.transform @ self.theta

    @property
    def relative_loglik(self) -> float:
        return self.likelihood.relative_loglik(self.theta) + self.separated_loglik


def certified_maximum(start: StartingPoint, original_scale: Floats) -> Maximum | None:
    """A few Newton steps, if the last of them proves that the maximum exists.

    `original_scale` is that of the user's columns, from which the working columns were made.
    """
    likelihood, basis, theta = start
    result = maximise(likelihood, theta, FEW_ITERATIONS, tolerance=LAST_STEP)
    if not result.converged:
        return None
    factor, proved = certify(likelihood, result, original_scale @ np.abs(basis.transform))
    return Maximum(likelihood, basis, result.theta, factor, result.iterations) if proved else None


def certify(
    likelihood: Likelihood, result: OptimiserResult, term_scale: Floats
) -> tuple[Floats, Any]:
    """The covariance factor, and whether the result is a maximum that rules out separation.

    The covariance is the inverse of the expected information. A stack gets one answer for each set.

    Implements: score-variance (chapter 5).
    """
    point, is_maximum = result.point, result.converged
    if not likelihood.link.canonical:
        # A ridge or a saddle has no observed information in some direction.
        is_maximum = is_maximum & conditioned_factor(point.information)[1]
        point = likelihood.at(result.theta, "expected")
    factor, proved = certified_factor(point, likelihood.column_scale, term_scale)
    return factor, is_maximum & proved


def certified_factor(point: Point, column_scale: Floats, term_scale: Floats) -> tuple[Floats, Any]:
    """The inverse information's factor, and whether a negligible step here rules out separation.

    After a Newton step the row scores ℓ′ − WΔη are orthogonal to X. A negligible step changes no
    sign among them, and then no direction can raise every row at once. The proof holds only if
    rounding error could not have hidden a real step. In each working column that error is in
    proportion to `term_scale`, the size of what was summed to make the column.

    Implements: newton-certificate (chapter 7).
    """
    factor, is_conditioned = conditioned_factor(point.information)
    errors = np.sqrt(np.vecdot(factor, factor))
    noise = 2e-16 * (1 + abs(point.value)) * errors.dot(term_scale)
    return factor, is_conditioned & (noise * errors.dot(column_scale) < 1e-3)
