"""Profile limits and tests for any smooth function ψ of the coefficients (chapter 15).

The limits are the least and greatest ψ among the coefficients that the likelihood ratio does not
reject. Where the criterion is concave, `Contours` finds them as it does for a coefficient.
Otherwise ψ is pulled towards some value by a quadratic penalty. The maximum under any such penalty
lies exactly on the profile of ψ, so that value is moved until the statistic is z².
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.errors import FitError
from binomlit.estimators.marginal import off_saddle
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import ascent_step
from binomlit.fitting.newton import maximise
from binomlit.inference.contrasts import in_working_form
from binomlit.inference.profile import crossing
from binomlit.inference.profile_shortcuts import Contours, Region, padded
from binomlit.inference.risks import Quantity
from binomlit.likelihood.binomial import Point

# The penalty's curvature, beside the profile's own. It must outweigh any upward curve of the
# profile, but a stiff one makes Newton's method creep, so that is only the second try.
STIFFNESS = (10.0, 1000.0)
# A criterion that a step would raise by less than this has reached its supremum.
NEGLIGIBLE_GAIN = 1e-11
# Where the criterion is not exact: the loss that is forgiven on a step to a point that is
# stationary within its noise, and how many such points are tried.
FORGIVEN_LOSS, MOST_CLOSE_POINTS = 1e-3, 8
# In standard errors. A search that ends further than this from its target has met a jump.
MISS = 1e-4


class LikelihoodRegion:
    """The coefficients at which the root of the likelihood-ratio statistic is within `target`.

    Implements: likelihood-region, lagrange-limit (chapter 15).
    """

    def __init__(self, estimate: Estimate, target: float) -> None:
        self.estimate, self.target, self.near = estimate, target, Region(estimate)
        self.supremum = estimate.relative_loglik
        # A search needs the criterion of all the rows, and a finite θ near each high maximum.
        self.criterion, transform, start = estimate.whole_criterion()
        for _ in range(200 * estimate.is_at_infinity):
            if self.distance(start) < target / 3:
                break
            start = maximise(self.criterion, start, 1).theta
        self.transform = padded(transform, start)
        self.starts = [start] + [
            np.append(in_working_form(transform, beta[:, None]), start[transform.shape[1] :])
            for beta, drop in estimate.rivals
            if estimate.statistic(drop) < target**2
        ]

    @np.errstate(all="ignore")
    def profile(self, quantity: Quantity, tested: bool) -> Floats:
        """The two limits of ψ and, if `tested`, the signed root of the test of ψ = 0."""
        estimate, fitted = self.estimate, quantity.fitted
        depth = self.target**2 * estimate.dispersion / 2
        row = np.array([np.nan, np.nan, np.nan if tested else 0.0])
        if estimate.is_concave(depth) and all(one.is_finite for one in quantity.averages):
            self._contours(quantity, fitted).fill(row, estimate, fitted.value, depth)
        searches = [Search(self, quantity, one) for one in self.starts if np.isnan(row).any()]
        for column in np.flatnonzero(np.isnan(row)):
            side = (-1, 1, 0)[column]
            if side and fitted.value == quantity.scale.ends[column]:
                row[column] = fitted.value
            elif side:
                row[column] = side * max(side * search.limit(side) for search in searches)
            else:
                row[column] = np.sign(fitted.value) * min(search.test() for search in searches)
        return row

    def _contours(self, quantity: Quantity, fitted: Point) -> Contours:
        psi = quantity.function(self.estimate.link, self.near.transform)
        return replace(
            self.near.contours(fitted.score),
            origin=fitted.value,
            curved=lambda change, wanted: psi(self.estimate.theta + change, wanted),
        )

    def distance(self, theta: Floats) -> float:
        """The root of the likelihood-ratio statistic."""
        return math.sqrt(
            self.estimate.statistic(self.supremum - self.criterion.relative_loglik(theta))
        )


class Search:
    """Follows the profile of ψ from one start, by maximising ℓ − ½ weight (ψ − value)².

    Implements: penalty-on-profile (chapter 15).
    """

    def __init__(self, region: LikelihoodRegion, quantity: Quantity, start: Floats) -> None:
        self.region, self.psi = region, quantity.function(region.estimate.link, region.transform)
        self.start = self.theta = start
        self.column_scale, here = region.criterion.column_scale, self.psi(start)
        variance = here.score @ ascent_step(region.criterion.at(start).information, here.score)
        self.origin, self.se = here.value, math.sqrt(abs(variance))

    def limit(self, side: int) -> float:
        """ψ at the edge of the region, or as far as ψ can go within it."""
        if self.se < 1e-13:  # the model gives ψ no freedom
            return self.origin
        return self.psi(self._where(self.region.distance, side, self.region.target)).value

    def test(self) -> float:
        """The root of the likelihood-ratio statistic for ψ = 0."""
        if abs(self.origin) <= 1e-9 * self.se + 1e-13:
            return self.region.distance(self.start)
        side = -int(np.sign(self.origin))

        def moved(theta: Floats) -> float:
            return side * (self.psi(theta).value - self.origin) / self.se

        return self.region.distance(self._where(moved, side, abs(self.origin) / self.se))

    def _where(self, measure: Callable[[Floats], float], side: int, target: float) -> Floats:
        """The θ on that side of the profile at which the measure reaches its target."""
        step, noise = side * min(target, 10) * self.se, self.region.estimate.noise
        for stiffness in STIFFNESS:
            self.weight = stiffness / self.se**2
            end = crossing(
                lambda value: measure(self._pull_to(value)), self.origin, step, target, noise=noise
            )
            if math.isinf(end) or abs(measure(self.theta) - target) < MISS:
                return self.theta
        raise FitError("The profile has a jump.")

    def _pull_to(self, value: float) -> Floats:
        # From far out along a separating direction, ℓ is too flat to show the way back.
        self.value, start = value, self.start if self.region.estimate.is_at_infinity else self.theta
        self.close_points = 0
        result = maximise(self, start, 150)
        while result.converged and (higher := off_saddle(self, *result[:2])) is not None:
            result = maximise(self, higher, 150)
        if not result.converged:
            raise FitError("The fit under a constraint did not converge.")
        self.theta = result.theta
        return self.theta

    def at(self, theta: Floats) -> Point:
        psi = self.psi(theta, True)
        pull = self.weight * (self.value - psi.value)
        curvature = self.weight * np.outer(psi.score, psi.score) + pull * psi.information
        penalty = Point(pull * (psi.value - self.value) / 2, pull * psi.score, curvature)
        point = self.region.criterion.at(theta) + penalty
        # The maximum may lie at infinity, where the steps never shrink but the gains do.
        gain = point.score @ ascent_step(point.information, point.score)
        # An integral's error can make the last steps look like losses, or keep them from shrinking.
        is_close = bool(gain < self.region.estimate.noise)
        self.close_points += is_close
        point.value += FORGIVEN_LOSS * self.close_points
        is_settled = gain < NEGLIGIBLE_GAIN or (is_close and self.close_points > MOST_CLOSE_POINTS)
        return replace(point, score=0 * point.score) if is_settled else point
