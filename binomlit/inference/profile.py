"""The profile likelihood of a linear combination of the coefficients (chapter 9).

The definition is followed as it stands: hold c'β at a value, refit the rest, and move the value
until the likelihood-ratio statistic is z². Where `profile_shortcuts` can vouch for the same
numbers without a refit, they are taken from there.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.data.progress import tracked
from binomlit.errors import FitError, warn
from binomlit.fitting.estimate import Estimate, Refit
from binomlit.inference.contrasts import in_working_form, is_estimable, values_of
from binomlit.inference.profile_shortcuts import (
    PROFILING,
    TOLERANCE,
    Region,
    quick_profiles,
    unsettled,
)

# The secant step that follows a miss this small, in standard errors, leaves none worth a refit.
SMALL_MISS = 1e-7
# A profile that has not reached its target this many first steps away is taken never to.
FARTHEST = 1e12
MOST_REFITS, MOST_FAILURES, MOST_MAXIMA = 200, 10, 10
# A difference of log-likelihoods this many times its size has fewer than eight good digits.
CANCELLATION = 1e8


def profile_table(
    estimate: Estimate,
    contrasts: Floats,
    labels: Any,
    target: float,
    values: Floats | None = None,
    is_rough: bool = False,
) -> Floats:
    """For each c'β, its two limits and, given `values`, the signed root of the test of c'β = value.

    At a limit the root of the likelihood-ratio statistic is `target`. An aliased combination gets
    nan. `is_rough` suits values of zero, where only the p-values will be shown.

    Implements: profile-interval (chapter 9).
    """
    table, known = np.full((len(contrasts), 3), np.nan), is_estimable(estimate.basis, contrasts)
    table[known] = quick_profiles(estimate, contrasts[known], target, is_rough)
    if values is not None and not is_rough:
        table[:, 2] = np.nan
    left = [row for row in unsettled(table) if known[row]]
    maximum, region = (estimate.relative_loglik, Region(estimate)) if left else (np.nan, None)
    for row in tracked(left, PROFILING):
        profile = Profile(estimate, contrasts[row], maximum, region)
        for column in np.flatnonzero(np.isnan(table[row])).tolist():
            try:
                table[row, column] = (
                    profile.signed_root(values[row])
                    if values is not None and column == 2
                    else profile.limit(2 * column - 1, target)
                )
            except FitError as error:
                what = ("lower profile limit", "upper profile limit", "test")[column]
                warn(f"The {what} of {labels[row]!r} is nan. {error}")
    return table


class Profile:
    """The best fit for each value of an estimable c'β. `maximum` is the best of them all.

    The `region` around the estimate suggests where a limit lies. It may miss a higher maximum
    elsewhere, so a refit has the last word.
    """

    def __init__(
        self, estimate: Estimate, contrast: Floats, maximum: float, region: Region | None = None
    ) -> None:
        self.estimate, self.contrast, self.maximum = estimate, contrast, maximum
        self.centre = float(values_of(estimate, contrast[None])[0])
        self.se = float(np.linalg.norm(contrast @ estimate.cov_factor))
        self.contours = region and region.contours(contrast)
        self.start: Floats | None = None  # for the next refit

    def distance(self, value: float) -> float:
        """The square root of the likelihood-ratio statistic for c'β = value."""
        start, self.start = self.start, None  # one that leads to a failure is not tried again
        refit = self.estimate.refit(self.contrast[None], np.array([value]), start)
        self.start = refit.theta
        return math.sqrt(likelihood_ratio(self.estimate, self.maximum, refit))

    def signed_root(self, value: float) -> float:
        """That distance, with the sign of the estimate less the value."""
        self.start = None
        return (
            0.0 if math.isnan(self.centre) else np.sign(self.centre - value) * self.distance(value)
        )

    def limit(self, side: int, target: float) -> float:
        """Where the distance is `target`, below the estimate (side −1) or above it (+1)."""
        estimate, self.start = self.estimate, None
        if not math.isfinite(self.centre):
            return self._one_sided(side, target) if side * self.centre < 0 else side * math.inf
        # A rival maximum that the data do not reject belongs in the interval, with all between.
        maxima = [(self.centre, 0.0)] + [
            (float(self.contrast @ rival.beta), math.sqrt(estimate.statistic(rival.drop)))
            for rival in estimate.rivals
        ]
        inside, at_inside = max((m for m in maxima if m[1] < target), key=lambda m: side * m[0])
        # On a boundary the standard error can be zero, and near separation absurdly large.
        unit = _unit(self.contrast @ estimate.basis.transform, estimate.criterion.column_scale)
        step = side * target * (min(self.se, 100 * unit) if self.se > 1e-12 * unit else unit)
        if self.contours and inside == self.centre:
            radius = crossing(lambda r: math.sqrt(estimate.statistic(r * r / 2)), 0.0, 1.0, target)
            guess = side * radius * self.contours.tangent
            end = self.contours.furthest_point(guess, side, radius * radius / 2)
            if end and (end.value - inside) / step > 0:
                step, self.start = end.value - inside, estimate.theta + end.change
        for _ in range(MOST_MAXIMA):
            limit = crossing(self.distance, inside, step, target, at_inside, estimate.noise)
            # Firth's refits follow one maximum. A search afresh may find that another goes further.
            is_final = not estimate.is_bias_reduced or limit in (inside, side * math.inf)
            if is_final or (at_inside := abs(self.signed_root(limit))) > target - TOLERANCE:
                break
            inside, step = limit, step * (1 - at_inside / target)
        return limit

    def _one_sided(self, side: int, target: float) -> float:
        """The finite limit of an infinite estimate, sought from zero, inwards or outwards.

        Implements: one-sided-profile (chapter 7).
        """
        at_zero, unit = self.distance(0.0), _unit(self.contrast, self.estimate.rows.column_scale())
        way = 1 if at_zero < target else -1
        end = crossing(
            lambda value: way * self.distance(value),
            0,
            way * side * unit,
            way * target,
            way * at_zero,
        )
        if end == self.centre:
            raise FitError("The profile does not approach its supremum.")
        return end


def _unit(contrast: Floats, scale: Floats) -> float:
    """A change in the combination that moves some η by about one, given the columns' scale."""
    return float(np.abs(contrast) @ (1 / np.where(scale > 0, scale, 1.0))[: len(contrast)])


def likelihood_ratio(estimate: Estimate, maximum: float, refit: Refit) -> float:
    """Twice the log-likelihood that the refit loses, over the dispersion.

    Implements: three-tests (chapter 9).
    """
    loss, transform = maximum - refit.relative_loglik, estimate.basis.transform
    is_regular = estimate.separation is None and not estimate.has_extra_parameters
    if is_regular and abs(maximum) > CANCELLATION * max(loss, 1.0):
        # At huge counts the two values share all their digits, but the score keeps its own.
        # Over a short step it is as good as a cubic, which Gauss's two-point rule integrates.
        step = in_working_form(transform, (refit.beta - estimate.beta)[:, None])[:, 0]
        if np.abs(step) @ estimate.criterion.column_scale < 1e-2:
            nodes = 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)
            scores = [estimate.criterion.at(estimate.theta + node * step).score for node in nodes]
            loss = -float(np.mean(scores, axis=0) @ step)
    return estimate.statistic(loss)


def crossing(
    distance: Callable[[float], float],
    inside: float,
    step: float,
    target: float,
    at_inside: float = 0.0,
    noise: float = 0.0,
) -> float:
    """The value beyond `inside`, on the side that `step` points to, where `distance` is `target`.

    `distance` is the square root of the likelihood-ratio statistic for a value: inf where the value
    is impossible, and raising `FitError` where it cannot be found. `at_inside` is its value at
    `inside`, and `step` the first guess at the way from there to the limit. A miss within the
    distance's own `noise` is as good as none.

    The distance is nearly a straight line, so the secant method meets it in two to four refits.
    A bracket keeps the search safe where it is not.

    The result is the edge of the possible values if that comes first, and ±inf if the profile
    levels off short of the target.

    Examples
    --------
    >>> round(crossing(lambda value: value * value, 0.0, -1.0, 2.0), 9)
    -1.414213562
    >>> crossing(math.tanh, 0.0, 1.0, 2.0)
    inf
    """
    # Places are counted in steps from `inside`. The limit lies between `near` and `far`.
    near, far, place = 0.0, math.inf, 1.0
    last_place, last_miss, failures = 0.0, at_inside - target, 0
    for _ in range(MOST_REFITS):
        try:
            miss = distance(inside + place * step) - target
        except FitError:
            if (failures := failures + 1) > MOST_FAILURES:
                raise
            place = (near + place) / 2
            continue
        near, far = (place, far) if miss < 0 else (near, place)
        secant, is_stalled = math.nan, abs(miss) > 0.7 * abs(last_miss)
        if math.isfinite(miss):
            secant = place - miss * (place - last_place) / (miss - last_miss or math.nan)
            last_place, last_miss = place, miss
        if abs(miss) < SMALL_MISS + noise and near <= secant <= far:
            return inside + secant * step
        if near > FARTHEST:
            return math.copysign(math.inf, step)
        if far - near <= 1e-12 * near + 4 * math.ulp(inside) / abs(step):
            edge = inside + near * step
            # The commonest edge is η = 0 under the log link, which a refit knows only to rounding.
            return edge if abs(edge) > 1e-9 * abs(step) else 0.0
        place = _next_place(near, far, secant, is_stalled)
    raise FitError("The search along the profile did not settle.")


def _next_place(near: float, far: float, secant: float, is_stalled: bool) -> float:
    if far == math.inf:
        return secant if near < secant < 4 * near + 1 else 4 * near + 1
    if near < secant < far and not is_stalled:
        return secant
    # A wild standard error can put the first guess many powers of ten too far out.
    return (near + far) / 2 if near else far / 8
