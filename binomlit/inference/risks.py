"""Averages of p over rows, and their comparisons, as functions of the coefficients (chapter 15)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebinterpolate, chebval, chebvander
from scipy import special

from binomlit.data.matrix import Floats, Matrix, Rebased
from binomlit.data.rows import Rows
from binomlit.fitting import log_link
from binomlit.fitting.estimate import Estimate
from binomlit.likelihood.binomial import Point
from binomlit.likelihood.links import Link, curve


@dataclass(frozen=True)
class Population:
    """A block of the rows to average over, each with its weighted trials.

    With a `derivative` of the design in a predictor x, what is averaged is ∂p/∂x in place of p.
    """

    X: Matrix
    trials: Floats
    offset: Floats | None
    derivative: Matrix | None = None

    def sums(self, link: Link, eta: Floats, beta: Floats, with_hessian: bool) -> Point:
        """The sum over trials, given x'β, with its gradient and negative Hessian in β.

        Implements: marginal-effect-gradient (chapter 9), risk-gradient (chapter 15).
        """
        X, weights = self.X, self.trials
        eta = eta if self.offset is None else eta + self.offset
        at = curve(link, eta)
        if self.derivative is None:
            hessian = X.gram(weights * at.bend) if with_hessian else 0.0
            return Point((weights * at.p).sum(), X.transpose_times(weights * at.slope), -hessian)
        eta_slope = self.derivative.times(beta)
        gradient = self.derivative.transpose_times(weights * at.slope)
        gradient += X.transpose_times(weights * at.bend * eta_slope)
        hessian = self._slope_hessian(link, eta, at.bend, eta_slope) if with_hessian else 0.0
        return Point(weights @ (at.slope * eta_slope), gradient, -hessian)

    def _slope_hessian(self, link: Link, eta: Floats, second: Floats, eta_slope: Floats) -> Floats:
        """It only guides the search for a limit, so a difference will do for p‴."""
        third = (second - curve(link, eta - 1e-6).bend) / 1e-6
        cross = self.X.transpose_times(self.derivative.dense().T * (self.trials * second))  # type: ignore[union-attr]
        return self.X.gram(self.trials * third * eta_slope) + cross + cross.T


class Average(NamedTuple):
    """The mean over some rows. They are made when needed, as many averages may wait at once."""

    make_rows: Callable[[], Rows]  # whose blocks are each a `Population`
    trials: float
    fitted: Point  # at the estimate; nan if the data do not determine it
    is_finite: bool  # whether separation leaves every row a finite η

    @staticmethod
    def over(make_rows: Callable[[], Rows], estimate: Estimate, shift: float = 0.0) -> "Average":
        """At the estimate, with any `shift` added to every η."""

        def sums(part: Any) -> Floats:
            eta = estimate.linear(part.X)
            point = part.sums(estimate.link, eta + shift if shift else eta, estimate.beta, False)
            return np.array([part.trials.sum(), np.isinf(eta).sum(), point.value, *point.score])

        trials, infinite, total, *gradient = make_rows().total(sums)
        fitted = Point(total / trials, np.array(gradient) / trials, 0.0)
        return Average(make_rows, trials, fitted, not infinite)

    def at(self, rows: Any, link: Link, beta: Floats, with_hessian: bool) -> Point:
        point = rows.total(lambda part: part.sums(link, part.X.times(beta), beta, with_hessian))
        return Point(
            point.value / self.trials, point.score / self.trials, point.information / self.trials
        )


def interpolated(
    levels: list[Callable[[], Rows]], each_level: Matrix | None, estimate: Estimate
) -> dict[int, Average]:
    """The averages at many levels that only shift η, without a pass over the rows for each.

    The mean and its gradient are smooth in the shift, so a Chebyshev series gives them to rounding
    error. Levels that shift η without limit are left out, as are all if the series does not settle.
    """
    degrees = [degree for degree in (32, 64, 128) if 2 * degree < len(levels)]
    if each_level is None or not degrees or estimate.groupings:
        return {}
    eta, design = estimate.linear(each_level), each_level.dense()
    if not len(finite := np.flatnonzero(np.isfinite(eta))):
        return {}
    middle = finite[np.argsort(eta[finite])[len(finite) // 2]]
    rows, shifts = cache(levels[middle]), eta[finite] - eta[middle]
    widest, base = np.abs(shifts).max() or 1.0, Average.over(rows, estimate)

    def means(places: Floats) -> Floats:
        points = (Average.over(rows, estimate, place * widest).fitted for place in places)
        return np.array([[point.value, *point.score] for point in points])

    for degree in degrees:
        series: Floats = chebinterpolate(means, degree)  # type: ignore[arg-type]
        if (np.abs(series[-2:]) <= 1e-13 * np.abs(series).max(axis=0)).all():
            values = chebvander(shifts / widest, degree) @ series
            slopes = chebval(shifts / widest, chebder(series[:, 0])) / widest
            gradients = values[:, 1:] + slopes[:, None] * (design[finite] - design[middle])
            return {
                level: base._replace(make_rows=levels[level], fitted=Point(mean, gradient, 0.0))
                for level, mean, gradient in zip(finite.tolist(), values[:, 0], gradients)
            }
    return {}


class Scale(NamedTuple):
    """A function of an average, on which averages are compared."""

    derivatives: Callable[[Any], tuple[Any, Any, Any]]  # its value, and its first two derivatives
    reported: Callable[[Any], Any]  # from a value or a difference to what the user is told
    ends: tuple[float, float] = (-np.inf, np.inf)  # of the values or differences


def _identity(mean: Any) -> tuple[Any, Any, Any]:
    return mean, 1.0, 0.0


def _log(mean: Any) -> tuple[Any, Any, Any]:
    return np.log(mean), 1 / mean, -1 / mean**2


def _logit(mean: Any) -> tuple[Any, Any, Any]:
    variance = mean * (1 - mean)
    return special.logit(mean), 1 / variance, (2 * mean - 1) / variance**2


RISK = Scale(_identity, np.positive, (0.0, 1.0))
LOG_ODDS = Scale(_logit, special.expit)
SLOPE = Scale(_identity, np.positive)
SCALES = {
    "difference": Scale(_identity, np.positive, (-1.0, 1.0)),
    "ratio": Scale(_log, np.exp),
    "odds_ratio": Scale(_logit, np.exp),
}


class Quantity(NamedTuple):
    """ψ: one average on a scale, less a second if there is one."""

    averages: tuple[Average, ...]
    scale: Scale

    @property
    def fitted(self) -> Point:
        """At the estimate. A gradient that rests on a mean of 0 or 1 is nan."""
        point = self._combined([average.fitted for average in self.averages], False)
        is_limit = any(not one.is_finite and not one.fitted.score.any() for one in self.averages)
        return Point(point.value, point.score * (np.nan if is_limit else 1), 0.0)

    def function(self, link: Link, transform: Floats) -> Callable[..., Point]:
        """ψ at any θ, where β = transform @ θ. Under the log link a row may pass p = 1 there."""

        def rebased(part: Any) -> Any:
            derivative = part.derivative and Rebased(part.derivative, transform)
            return replace(part, X=Rebased(part.X, transform), derivative=derivative)

        link = log_link.relaxed(link)
        parts = [(one, one.make_rows().derive(rebased)) for one in self.averages]

        def at(theta: Floats, with_hessian: bool = False) -> Point:
            means = [one.at(rows, link, theta, with_hessian) for one, rows in parts]
            return self._combined(means, with_hessian)

        return at

    @np.errstate(all="ignore")
    def _combined(self, means: list[Point], with_hessian: bool) -> Point:
        """By the chain rule.

        Implements: comparison-error (chapter 15).
        """
        total = Point(0.0, 0 * means[0].score, 0.0)
        for sign, mean in zip((1, -1), means):
            value, first, second = sign * np.array(self.scale.derivatives(np.float64(mean.value)))
            outer = np.outer(mean.score, mean.score) if with_hessian else 0.0
            total += Point(value, first * mean.score, first * mean.information - second * outer)
        return total
