"""A marginal likelihood, whichever way it is integrated, and the search for its maximum (ch. 17).

The effects of a group are b = L u, for a standard normal u. The parameters θ are the coefficients
and then the free entries of L. Their signs are free too, so no variance needs a constraint, and
an sd of zero is an ordinary maximum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binomlit.data.matrix import Dense, Floats, Indices
from binomlit.errors import FitError, NoMaximumError
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.information import ascent_step
from binomlit.fitting.newton import Objective, OptimiserResult, maximise
from binomlit.likelihood.binomial import Point, row_observed, row_score
from binomlit.likelihood.links import Link

# In standard errors. A fit's information is from before the last step, and is good to about its
# size. Of a refit only the value is wanted, which is good to about the cube.
LAST_STEP, LAST_REFIT_STEP = 5e-4, 1e-2
# Between two chances to refine the integral, Newton's method takes at most this many steps.
STEPS_PER_ROUND, MOST_ROUNDS = 4, 40
# A search that has taken this many steps is being badly steered.
MANY_STEPS = 10
# Beyond this η a row's probability is 0 or 1, and the terms of the cloglog link would overflow.
LARGEST_ETA = 300.0
LARGEST_SD = 50
# The steps that are tried from a saddle, and the least gain that is worth one.
ESCAPES, NOTICEABLE = 0.2 / 2.0 ** np.arange(20), 2e-5


@dataclass(frozen=True)
class GroupedRows:
    """The rows that count, with their weights in the counts. Each term of L has a column of Z."""

    X: Floats
    Z: Floats
    counts: Floats  # successes and failures, as two rows
    offset: Floats
    link: Link
    codes: list[Indices]  # for each term, the group of each row
    sizes: list[int]  # for each term, how many groups there are
    entries: tuple[Indices, ...]  # the rows and the columns of L's free entries

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and L."""
        width, L = self.X.shape[1], np.zeros((len(self.sizes), len(self.sizes)))
        L[self.entries] = theta[width:]
        return theta[:width], L

    @cached_property
    def columns(self) -> Floats:
        """One for each parameter."""
        return np.hstack([self.X, self.Z[:, self.entries[0]]])

    def at(self, eta: Floats, y: Floats, f: Floats) -> tuple[Floats, Floats, Floats]:
        """For these successes and failures, ℓ summed along the last axis, and each ℓ′ and −ℓ″."""
        terms = self.link.terms(eta.clip(-LARGEST_ETA, LARGEST_ETA))
        loglik = np.vecdot(y, terms.log_p) + np.vecdot(f, terms.log_q)
        return loglik, row_score(y, f, terms), row_observed(y, f, terms)


def pieces(count: int, size: int) -> Iterator[slice]:
    """Slices of about that size, which cover so many things."""
    return (slice(first, first + max(size, 1)) for first in range(0, count, max(size, 1)))


def off_saddle(objective: Objective, theta: Floats, here: Point) -> Floats | None:
    """A higher point along a direction in which the objective curves upward, if there is one.

    An sd of zero is always stationary, so Newton's method may stop there when it is no maximum.
    """
    curvatures, axes = np.linalg.eigh(here.information)
    for size in ESCAPES[-curvatures.min(initial=0.0) * ESCAPES**2 / 2 > NOTICEABLE]:
        if objective.at(trial := theta + size * axes[:, 0]).value > here.value + NOTICEABLE:
            return trial
    return None


class Marginal(ABC):
    """The marginal log-likelihood of θ, without the binomial coefficients.

    It remembers the modes at the last θ, to start from them at the next. So each search works on
    a `copy`, and no answer depends on what was asked before.
    """

    error = 0.0  # how far the last value may be from the function that is meant
    is_exact = False  # whether the information must be, even where that is costly

    def __init__(self, rows: GroupedRows) -> None:
        self.rows, self.column_scale = rows, Dense(rows.columns).column_scale()

    @abstractmethod
    def at(self, theta: Floats, /) -> Point:
        """The value, the score and the information."""

    def copy(self) -> Self:
        """The same function, with a memory of its own. What is remembered is never overwritten."""
        return copy(self)

    @abstractmethod
    def posterior(
        self, theta: Floats, codes: list[Indices], Z: Floats, with_variances: bool = False
    ) -> tuple[Floats, Any]:
        """The modes of z'b given the data and, if asked, the variances from the curvature there.

        The rows may be in any of the groups. One row of Z may serve for all.
        """

    def refine(self) -> bool:
        """Integrate more finely from now on, if the last value needed it. Says whether it did."""
        return False

    def observed_information(self, maximum: OptimiserResult) -> Floats:
        """At a maximum that was found without constraints."""
        return maximum.point.information

    def relative_loglik(self, theta: Floats, /) -> float:
        """The value, to full accuracy."""
        return float(self.copy().maximum(theta, np.eye(len(theta)), theta).point.value)

    def maximum(
        self, start: Floats, constraints: ArrayLike = (), values: ArrayLike = ()
    ) -> OptimiserResult:
        """Subject to constraints @ θ = values. The integral is refined as the search closes in."""
        within = Restricted(self, np.reshape(constraints, (-1, len(start))), np.array(values))
        last_step = LAST_REFIT_STEP if np.size(values) else LAST_STEP
        free, tolerance, iterations = start[within.free], 0.1, 0
        for _ in range(MOST_ROUNDS):
            guarded, self.is_exact = Guarded(self, within), iterations > MANY_STEPS
            free, point, converged, steps = maximise(guarded, free, STEPS_PER_ROUND, tolerance)
            iterations += steps + 1
            if not np.isfinite(point.value):
                break
            if np.abs(self.rows.split(within.theta(free))[1]).max() > LARGEST_SD:
                raise NoMaximumError(
                    f"The likelihood is still rising at an sd of {LARGEST_SD} in η, which is the "
                    "limit, and the sd may be infinite: nearly every group has one outcome only, "
                    "or is split perfectly by a predictor. Use robust(cluster=...) in its place."
                )
            gain = point.score @ ascent_step(point.information, point.score) / 2
            if not self.refine() and converged and gain < last_step**2 / 2:
                point.value += gain - guarded.credit
                if (higher := off_saddle(within, free, point)) is None:
                    return OptimiserResult(within.theta(free), point, True, iterations)
                free = higher
            tolerance = max(tolerance / 3, 1e-5) if converged else tolerance
        raise FitError(
            "No maximum of the marginal likelihood was reached. Look for extreme values in the "
            "columns and the offset, or fit fewer random effects."
        )


class Guarded:
    """A marginal likelihood under constraints, with two precautions for Newton's method."""

    def __init__(self, marginal: Marginal, within: Restricted) -> None:
        self.marginal, self.within, self.column_scale = marginal, within, within.column_scale
        self.errors: list[float] = []
        self.credit = 0.0

    def at(self, free: Floats) -> Point:
        point, width = self.within.at(free), self.marginal.rows.X.shape[1]
        # The line search must not refuse a step over a loss that may be the integral's error.
        self.credit += 2 * min(self.errors, default=0.0)
        self.errors.append(self.marginal.error)
        # ℓ has an inflection in each sd, where Newton's step is wild. L may move by half its size.
        step = self.within.directions[width:] @ ascent_step(point.information, point.score)
        longest = max(np.linalg.norm(self.within.theta(free)[width:]) / 2, 0.2)
        damping = max(np.linalg.norm(step) / longest, 1.0)
        return replace(
            point, value=point.value + self.credit, information=damping * point.information
        )
