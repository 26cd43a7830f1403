"""The model of an assay, p = c + (d − c) F(a + b x), and its likelihood (chapter 12).

`Doses` says which line, floor c and ceiling d each row has. In the likelihood, each of c and d is
sin² of an angle, so that 0 and 1 are ordinary points at which Newton can stop.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from binomlit.data.coded import Repeated
from binomlit.data.matrix import Dense, Floats, Indices, Mask, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.likelihood.binomial import Point
from binomlit.likelihood.links import Link
from binomlit.likelihood.mass import count_times, row_deviance

# The first places in `Doses.asymptotes`. Each group's own floor follows, then its own ceiling.
NO_FLOOR, COMMON_FLOOR, COMMON_CEILING, FIRST_OWN = range(4)
SIGNS = np.array([[1.0], [-1.0]])  # of p and of 1 − p, as p grows


@dataclass(frozen=True, eq=False)
class Doses:
    """The rows as they were given, and the line, the floor and the ceiling of each group.

    The coefficients come in a formula's order: the first group's intercept and the others'
    differences from it, then the same for the slopes. Parallel lines have one slope.
    """

    x: Floats  # the dose on the scale where the lines are straight; −inf for a control
    group: Indices  # a place in `levels`; for a control, the place of its floor in `asymptotes`
    successes: Floats
    failures: Floats
    levels: list[Any]
    parallel: bool  # never with one group
    asymptotes: Floats  # nan for one that is to be estimated
    ends: Indices  # the places of each group's floor and ceiling among them, as two rows
    description: str  # of the floors and ceilings; empty if the curves run from 0 to 1

    @property
    def trials(self) -> Floats:
        return self.successes + self.failures

    @cached_property
    def cells(self) -> tuple[Indices, Floats, Indices]:
        """The different pairs of group and x, in order, and each row's place among them."""
        levels, codes = np.unique(self.x, return_inverse=True)
        pairs, places = np.unique(self.group * len(levels) + codes, return_inverse=True)
        return pairs // len(levels), levels[pairs % len(levels)], places

    @cached_property
    def totals(self) -> tuple[Indices, Floats, Floats]:
        """The group, the x, and the successes and failures of each cell that has subjects."""
        group, x, places = self.cells
        counts = np.array([np.bincount(places, one) for one in (self.successes, self.failures)])
        used = counts.any(axis=0)
        return group[used], x[used], counts[:, used].astype(float)

    @cached_property
    def controls(self) -> Floats:
        """The successes and failures of the controls, as a row for each of the `asymptotes`."""
        (group, x, counts), controls = self.totals, np.zeros((len(self.asymptotes), 2))
        controls[group[x == -np.inf]] = counts.T[x == -np.inf]
        return controls

    @cached_property
    def series(self) -> list["Series"]:
        group, x, (y, f) = self.totals
        own = ((x > -np.inf) & (group == g) for g in range(len(self.levels)))
        return [
            Series(x[rows], y[rows], f[rows], tuple(self.controls[ends[0]]), *self.asymptotes[ends])
            for rows, ends in zip(own, self.ends.T)
        ]

    @cached_property
    def lines(self) -> Floats:
        """The combinations of the coefficients that are the groups' intercepts, then slopes."""
        width = (count := len(self.levels)) + (1 if self.parallel else count)
        return np.array(
            [np.eye(count, width, k) + np.eye(1, width, k) > 0 for k in (0, count)], float
        )

    def design(self, group: Indices | int, x: Floats) -> Dense:
        """A control is on no line. Its row is zero, but for the place of its floor as its x."""
        is_treated = x > -np.inf
        intercepts, slopes = self.lines[:, group * is_treated]
        return Dense((is_treated * intercepts.T + np.where(is_treated, x, group) * slopes.T).T)

    def decode(self, X: Matrix) -> tuple[Mask, Indices]:
        """Which rows of a `design` are treated, and the places of their floors and ceilings."""
        columns, count = np.arange(X.shape[1]), len(self.levels)
        weights = np.array([columns == 0, columns * (columns < count), columns == count], float)
        treated, group, floor = X.times(weights)
        of_controls = np.broadcast_arrays(floor, COMMON_CEILING)
        ends = np.where(treated, self.ends[:, group.astype(np.intp)], of_controls)
        return treated > 0, ends.astype(np.intp)

    @cached_property
    def matrix(self) -> Matrix:
        group, x, places = self.cells
        X = self.design(group, x)
        return X.take(places) if 4 * len(x) > len(places) else Repeated(X, places)

    @cached_property
    def rows(self) -> Rows:
        return Rows.split(Block(self.matrix, self.successes, self.failures))

    def pooled(self, most: int) -> "Doses":
        """With neighbouring doses merged at their mean, so that no group has more than `most`."""
        (group, _, counts), x = self.totals, self.totals[1].copy()
        for g, series in enumerate(self.series):
            bins = np.arange(len(series.x)) * min(most, len(series.x)) // len(series.x)
            means = np.bincount(bins, series.x * series.trials) / np.bincount(bins, series.trials)
            x[(group == g) & (x > -np.inf)] = means[bins]
        return replace(self, x=x, group=group, successes=counts[0], failures=counts[1])

    def without(self, on_floor: dict[int, Floats]) -> "Doses":
        """Less some groups. Their rows at the given values of x stay on as controls."""
        x, group = self.x.copy(), self.group.copy()
        for g, low in on_floor.items():
            rows = (self.group == g) & np.isin(x, low)
            x[rows], group[rows] = -np.inf, self.ends[0, g]
        is_kept = ~np.isin(np.arange(len(self.asymptotes)), list(on_floor))
        rows, groups = is_kept[group] | (x == -np.inf), np.flatnonzero(is_kept[: len(self.levels)])
        return replace(
            self,
            x=x[rows],
            group=np.where(x == -np.inf, group, is_kept.cumsum()[group] - 1)[rows],
            successes=self.successes[rows],
            failures=self.failures[rows],
            levels=[self.levels[g] for g in groups],
            parallel=self.parallel and len(groups) > 1,
            ends=self.ends[:, groups],
        )


class Series(NamedTuple):
    """One group's treated subjects, added up by dose, from the lowest dose to the highest."""

    x: Floats
    successes: Floats
    failures: Floats
    controls: tuple[float, float] = (0.0, 0.0)  # the successes and failures that share its floor
    floor: float = 0.0  # nan if it is to be estimated
    ceiling: float = 1.0

    @property
    def trials(self) -> Floats:
        return self.successes + self.failures

    @property
    def trend(self) -> float:
        """The covariance of the response with x, times the number of subjects."""
        return float(self.successes @ (self.x - np.average(self.x, weights=self.trials)))

    def mirrored(self) -> "Series":
        """With x negated, so that a falling response rises."""
        return Series(-self.x[::-1], self.successes[::-1], self.failures[::-1], *self[3:])


@dataclass(frozen=True, eq=False)
class FloorCeilingLikelihood:
    """The log-likelihood, up to a constant. The parameters are θ, followed by those `held`."""

    x: Floats
    counts: Floats  # successes and failures, as two rows
    places: Indices  # of each row's intercept, slope, floor angle and ceiling angle, as four rows
    held: Floats
    link: Link  # F
    width: int  # of θ

    @cached_property
    def column_scale(self) -> Floats:
        return np.where(np.isin(np.arange(self.width), self.places[1]), abs(self.x).max(), 1.0)

    def parameters(self, theta: Floats) -> Floats:
        return np.concatenate([theta, self.held])

    def terms(self, theta: Floats) -> "RowTerms":
        intercept, slope, *angles = self.parameters(theta)[self.places]
        return row_terms(self.link, intercept + slope * self.x, *angles)

    @np.errstate(all="ignore")
    def at(self, theta: Floats, expected: bool = False) -> Point:
        """The expected information is the observed one, with the counts at their means.

        Implements: natural-score (chapter 12).
        """
        logs, gradients, second, gap = self.terms(theta)
        counts = self.counts.sum(axis=0) * np.exp(logs) if expected else self.counts
        gradients = np.where(counts > 0, gradients, 0.0)
        weighted = counts * gradients
        score, information = weighted.sum(axis=1), np.einsum("ikn,jkn->ijn", weighted, gradients)
        information[0, 0] -= count_times(counts, second).sum(axis=0)
        information[0, 1:] = information[1:, 0] = information[0, 1:] + SIGNS * score[0] / gap
        # The chain rule leads from η, c and d to each row's four parameters.
        doubled, through = 2 * self.parameters(theta)[self.places[2:]], [0, 0, 1, 2]
        chain = np.array([np.ones(len(gap)), self.x, *np.sin(doubled)])
        information = information[np.ix_(through, through)] * (chain * chain[:, None])
        information[[2, 3], [2, 3]] -= 2 * np.cos(doubled) * score[1:]
        # Whatever belongs to a held parameter is gathered in one last place, and dropped.
        places, size = np.minimum(self.places, self.width), self.width + 1
        pairs = (size * places[:, None] + places).ravel()
        return Point(
            count_times(self.counts, logs).sum() if gap.min() > 0 else -np.inf,
            np.bincount(places.ravel(), (score[through] * chain).ravel(), size)[:-1].astype(float),
            np.bincount(pairs, information.ravel(), size**2).reshape(size, size)[:-1, :-1],
        )

    def deviances(self, theta: Floats) -> Floats:
        return row_deviance(*self.counts, *self.terms(theta).logs)

    def relative_loglik(self, theta: Floats) -> float:
        return -0.5 * float(self.deviances(theta).sum())


class RowTerms(NamedTuple):
    """The last axis is for the rows, and the one before it for p and for 1 − p."""

    logs: Floats
    gradients: Floats  # of the logs, in η, c and d
    second: Floats  # the second derivative in η, over the probability
    gap: Floats  # d − c


@np.errstate(all="ignore")
def row_terms(link: Link, eta: Floats, floor_angle: Floats, ceiling_angle: Floats) -> RowTerms:
    """A control has η = −inf. All is nan unless the floor lies below the ceiling."""
    is_treated = eta > -np.inf
    curve = link.terms(np.where(is_treated, eta, 0.0))
    log_curve = np.where(is_treated, curve[:2], [[-np.inf], [0.0]])
    least = np.square([np.sin(floor_angle), np.cos(ceiling_angle)])  # c and 1 − d
    least[least < 1e-30] = 0.0  # the cosine of a right angle is not quite zero
    gap = 1 - least[0] - least[1]
    log_part = np.log(gap) + log_curve
    logs = np.logaddexp(np.log(least), log_part)
    logs = np.where(logs[::-1] < -1, np.log1p(-np.exp(logs[::-1])), logs)
    # The cap keeps a product of two finite where a probability has underflowed.
    ratios = np.array([log_part, log_curve[[1, 1]], log_curve[[0, 0]]]) - np.maximum(logs, -1e300)
    gradients = np.exp(np.minimum(ratios, 300))
    share, slopes = gradients[0] * is_treated, np.array(curve[2:4])
    gradients[0] = count_times(share, slopes)
    return RowTerms(logs, SIGNS * gradients, count_times(share, slopes**2 - curve[4:]), gap)


def angle_of(asymptote: Floats | float) -> Floats:
    return np.arcsin(np.sqrt(asymptote))
