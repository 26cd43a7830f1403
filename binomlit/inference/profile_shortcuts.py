"""Profile limits and likelihood-ratio tests with no refit, for a concave criterion (chapter 13).

A limit is the point furthest along the contrast at a given depth below the maximum, and a test
needs the best point on a plane. On a quadratic both have a formula, and `Contours` applies it
afresh until it settles. Two approximations spare it the passes over all the rows: a Taylor `Series`
for a long table, and one level's own rows (`Levels`) for a large factor. Each bounds its own error.
What they and the criterion's own `Region` leave, such as the limit of an infinite coefficient, is
sought among all the rows, and whatever is still not settled is left as nan, for a refit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from binomlit.data.matrix import Dense, Floats, Indices
from binomlit.data.progress import tracked
from binomlit.data.rows import Block, Rows
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import conditioned_factor, inverse_factor
from binomlit.fitting.log_link import relaxed
from binomlit.fitting.mle import MLEstimate
from binomlit.fitting.newton import maximise
from binomlit.fitting.rank import find_basis
from binomlit.inference.contrasts import kept_columns, values_of
from binomlit.likelihood.binomial import Likelihood, Point, block_sums, row_observed
from binomlit.likelihood.links import Link, LinkTerms

# In standard errors: the most that an approximation may have lost.
TOLERANCE = 1e-5
# In standard errors. A limit's error is of the order of the last step's cube, or, where the
# information is only approximate, a small part of its square.
LAST_STEP = 3e-3
# With fewer rows the series is seldom close enough, and with fewer levels passes are cheap.
FEWEST_ROWS, FEWEST_LEVELS = 10_000, 20
# How many numbers the series holds at once, and how many `Levels` may copy from the design.
MOST_HELD, MOST_COPIED = 1 << 18, 50_000_000
# How far a penalty lets η pass p = 1, and the most trials for which that is within the tolerance.
SLIGHT, MOST_TRIALS = 1e-11, 1e6
PROFILING = "Profiling (method='wald' is immediate)"


def quick_profiles(estimate: Estimate, contrasts: Floats, target: float, tested: bool) -> Floats:
    """What can be had of `profile_table` without refits. A root too large to matter may be ±inf."""
    table = np.tile([np.nan, np.nan, np.nan if tested else 0.0], (len(contrasts), 1))
    depth, centres = target * target * estimate.dispersion / 2, values_of(estimate, contrasts)
    # With no centre, separating directions of both signs exist, and every value fits alike.
    table[np.isnan(centres)], table[~contrasts.any(axis=1)] = (-np.inf, np.inf, 0.0), 0.0
    # An infinite estimate is its own limit on that side.
    np.copyto(table[:, :2], centres[:, None], where=centres[:, None] == (-np.inf, np.inf))

    def fill(method: Callable[[Floats], Contours | None], rows: Indices) -> None:
        for row in tracked(rows, PROFILING):
            if contours := method(contrasts[row]):
                contours.fill(table[row], estimate, centres[row], depth)

    if estimate.is_concave(depth):
        if levels := Levels.of(estimate):
            fill(lambda c: levels.contours(c, c.dot(levels.beta)), unsettled(table))
        # θ is that of the rows that overlap, which is enough where c'β is finite.
        if len(left := np.flatnonzero(np.isnan(table).any(axis=1) & np.isfinite(centres))):
            region = Region(estimate)
            table[left] = region.with_series(table[left], contrasts[left], depth)
            fill(region.contours, left)
    if len(left := unsettled(table)) and (method := _among_all_rows(estimate)):
        fill(method, left)
    return table


def unsettled(table: Floats) -> Indices:
    return np.flatnonzero(np.isnan(table).any(axis=1))


def padded(transform: Floats, theta: Floats) -> Floats:
    """The transform to β from a θ that may hold more than the coefficients."""
    return np.hstack([transform, np.zeros((len(transform), len(theta) - transform.shape[1]))])


@np.errstate(invalid="ignore")
def tangents_of(factor: Floats, directions: Floats) -> Floats:
    """The change in θ that takes each combination one standard error along its profile.

    If the criterion is quadratic, that is Vc / √(c'Vc), where `factor` is a factor of V.

    Implements: profile-of-parabola (chapter 9).
    """
    loadings = directions @ factor
    return loadings @ factor.T / np.sqrt(np.vecdot(loadings, loadings))[..., None]


class Region:
    """An estimate's criterion near its maximum."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.maximum = estimate, estimate.criterion.at(estimate.theta)
        self.factor, _ = conditioned_factor(self.maximum.information)  # nan if there is none
        self.transform = padded(estimate.basis.transform, estimate.theta)

    def contours(self, contrast: Floats) -> "Contours":
        criterion, theta = self.estimate.criterion, self.estimate.theta
        direction = contrast @ self.transform
        return Contours(
            lambda change: criterion.at(theta + change),
            self.maximum.value,
            direction,
            direction.dot(theta),
            tangents_of(self.factor, direction),
        )

    def with_series(self, table: Floats, contrasts: Floats, depth: float) -> Floats:
        """The table with what the `Series` gives, if the criterion is a long table's likelihood."""
        criterion, theta = self.estimate.criterion, self.estimate.theta
        if isinstance(criterion, Likelihood) and criterion.row_count >= FEWEST_ROWS:
            directions = contrasts @ self.transform
            tangents, scale = (
                tangents_of(self.factor, directions),
                math.sqrt(self.estimate.dispersion),
            )
            series = Series(criterion, theta, self.factor, tangents)
            series.fill(table, directions @ theta, np.vecdot(directions, tangents), depth, scale)
        return table


def _among_all_rows(estimate: Estimate) -> Callable[[Floats], "Contours"] | None:
    """Contours of a concave likelihood whose rows may be separated, or may reach p = 1."""
    overlap, link = estimate.criterion, estimate.link
    if (
        not (isinstance(overlap, Likelihood) and link.concave)
        or link.has_floor_or_ceiling
        or overlap.rows.total(lambda block: block.trials.sum()) > MOST_TRIALS
    ):
        return None
    link = replace(link, terms=partial(_guarded_terms, link))
    criterion, transform, theta = estimate.whole_criterion()
    whole = replace(cast(Likelihood, criterion), link=link)
    if estimate.is_at_infinity:  # take the separated rows to their limits once, for all contrasts
        theta = maximise(whole, theta, 30).theta
    # The rows' information will span twenty powers of ten, so the columns must add none to that.
    basis = find_basis(whole.rows, len(theta)).transform
    whole, beta, transform = whole.with_columns(basis, theta), transform @ theta, transform @ basis
    maximum, zero = replace(overlap, link=link).at(estimate.theta).value, np.zeros(basis.shape[1])
    return lambda c: Contours(
        whole.at, maximum, c @ transform, c.dot(beta), zero, loose=whole, is_strict=True
    )


def _guarded_terms(link: Link, eta: Floats) -> LinkTerms:
    """The terms with a stiff penalty beyond p = 1, and a trace of information in every row.

    A Newton step then holds at p = 1 the rows that are just past it, and frees any that pull away.
    """
    terms, beyond = relaxed(link).terms(eta), np.maximum(-link.room(eta), 0)
    trace = SLIGHT / (1 + np.abs(eta))
    return terms._replace(
        log_p=terms.log_p - beyond**2 / (2 * SLIGHT),
        rise=terms.rise - beyond / SLIGHT,
        bend_p=terms.bend_p + trace + (beyond > 0) / SLIGHT,
        bend_q=terms.bend_q + trace,
    )


def _overreach(link: Link, change: Floats, move: Floats, block: Block) -> float:
    """How many times too long a move is, if it is.

    A quadratic holds while no η moves by more than two, or by more where it is far out. A row with
    a failure must stop short of p = 1, and any other just past it.
    """
    eta, shift = block.eta(change), block.X.times(move)
    room = link.room(eta)
    ahead = np.where(block.failures > 0, 0.7 * room, np.where(room > 0, room + 1e-13, np.inf))
    return np.maximum(np.abs(shift) / (2 + np.abs(eta) / 2), shift / ahead).max(initial=1.0)


def _allowed_error(root: Any) -> Any:
    """In a test's signed root. It may grow in the far tail, where p has long printed as zero."""
    return TOLERANCE * np.maximum(1, root * root / 4)


@dataclass(frozen=True)
class Contours:
    """A concave function of a change in the coefficients, seen along one combination of them."""

    at: Callable[[Floats], Point]
    maximum: float
    direction: Floats
    origin: float  # the combination is this plus direction'change
    tangent: Floats  # a guess at the change for one standard error; zero if there is none
    approximations: tuple["Quadratic", ...] = ()
    loose: Any = None  # the `Likelihood` of rows that may move far, and need many short steps
    # With all the rows, steps can shrink slowly, and a short one may only have freed a row from
    # p = 1. So there must be two, both shorter, and the gain of the last counts as an error.
    is_strict: bool = False
    # In place of a combination, any smooth function, with that value and gradient at no change.
    # Its second argument asks for the Hessian.
    curved: Callable[[Floats, bool], Point] | None = None

    def fill(self, row: Floats, estimate: Estimate, centre: float, depth: float) -> None:
        """Put in the limits and the test that the row lacks. `centre` may be infinite."""
        if abs(self.maximum) > 1e7 * min(depth, 1):
            return  # beside so large a value, rounding error would blur the depth
        radius, skew = math.sqrt(2 * depth), 0 * self.tangent
        for column, side in enumerate((-1, 1)):
            guess = side * radius * self.tangent
            if math.isnan(row[column]) and (end := self.furthest_point(guess + skew, side, depth)):
                row[column] = end.value if end.error <= TOLERANCE * radius else np.nan
                # Skewness moves both limits the same way, so the first shows where the second is.
                skew = (end.change - guess) * self.tangent.any()
        start = -self.origin * self.tangent / (self.direction.dot(self.tangent) or 1)
        if math.isnan(row[2]) and (null := self.furthest_point(start)):
            root = math.sqrt(2 * null.depth / estimate.dispersion)
            is_close = null.error <= _allowed_error(root) * root * estimate.dispersion
            if is_close and (self.loose or estimate.is_concave(null.depth)):
                row[2] = math.copysign(root, centre)

    @np.errstate(all="ignore")
    def furthest_point(self, change: Floats, side: int = 0, depth: float = 0.0) -> "End | None":
        """The point at that depth where the combination is least (side −1) or greatest (+1).

        With no side, it is the best point at which the combination is zero. The search starts from
        `change`, and gives None if it does not settle.

        Implements: furthest-point (chapter 13).
        """
        # By Lagrange's multiplier, the function's curvature joins the criterion's.
        multiplier, negligible = 0.0, 0
        for _ in range(50 if self.loose else 8):
            here = self.at(change)
            psi = (
                self.curved(change, bool(multiplier))
                if self.curved
                else Point(self.origin + self.direction.dot(change), self.direction, 0.0)
            )
            factor = inverse_factor(here.information + multiplier * psi.information)
            if factor is None or not math.isfinite(here.value + psi.value):
                return None
            # In the factor's coordinates, the quadratic's contours are spheres around `newton`.
            newton, outward = here.score.dot(factor), psi.score.dot(factor)
            least_depth = self.maximum - here.value - newton.dot(newton) / 2
            se = np.sqrt(outward.dot(outward))
            if side:
                radius = side * math.sqrt(max(2 * (depth - least_depth), 0))
            else:
                radius = -(psi.value + outward.dot(newton)) / se
            multiplier = radius / se
            step = newton + outward * multiplier
            move = factor.dot(step)
            if self.loose:
                move /= max(
                    self.loose.rows.each(partial(_overreach, self.loose.link, change, move))
                )
            change = change + move
            tolerance = (
                LAST_STEP * (min(abs(radius), 1) if side else 1) / (30 if self.is_strict else 1)
            )
            # Where the function is all but straight, the step and the depth are lost to rounding.
            is_curved = newton.dot(newton) < 1e6 * (1 + self.maximum - here.value)
            negligible = (negligible + 1) * (is_curved and math.sqrt(step.dot(step)) < tolerance)
            if negligible > self.is_strict:
                return End(
                    change,
                    self._within_bounds(psi.value + psi.score.dot(move), change, multiplier),
                    max(least_depth + radius**2 / 2, 0.0),
                    sum(part.error(change) for part in self.approximations)
                    + self.is_strict * step.dot(step),
                )
        return None

    def _within_bounds(self, value: float, change: Floats, multiplier: float) -> float:
        """The value less what it owes to rows past p = 1, which matters if they alone stop it."""

        def twice_penalty(block: Block) -> float:
            beyond = np.minimum(self.loose.link.room(block.eta(change)), 0)
            return block.successes @ beyond**2 / SLIGHT

        excess = self.loose.rows.total(twice_penalty) / multiplier if self.loose else 0.0
        return value - excess if abs(value - excess) > 1e-4 * abs(excess) else 0.0


class End(NamedTuple):
    """Where a search ended, the value and the depth there, and a bound on the error in that."""

    change: Floats
    value: float
    depth: float
    error: float


class Series:
    """Profiles as Taylor series, from one pass over the rows for all the `tangents`.

    At t standard errors from the estimate, a profile lies t²/2 − κ₃t³/6 − (κ₄/24 + Γ/8) t⁴ below
    its maximum. With u the change in a row's η along the tangent, κ₃ = Σℓ‴u³ and κ₄ = Σℓ⁗u⁴, and Γ
    is what the other coefficients regain by leaving the tangent.

    Implements: profile-series (chapter 13).
    """

    def __init__(
        self, likelihood: Likelihood, theta: Floats, factor: Floats, tangents: Floats
    ) -> None:
        by_block = list(likelihood.rows.each(partial(_sums, likelihood.link, theta, tangents)))
        sums, self.fastest = np.sum(by_block, axis=0), np.max(by_block, axis=0)[:, 0]
        fourth, size, g = sums[:, 1], sums[:, 2], sums[:, 3:]
        third = np.vecdot(g, tangents)
        regained = np.maximum(((g @ factor) ** 2).sum(axis=1) - third**2, 0)
        self.cubic, self.quartic = third / 6, fourth / 24 + regained / 8
        # Cauchy and Schwarz's bound on each of the three terms in t⁵.
        self.quintic = self.fastest * (size / 120 + np.sqrt(size * regained) / 12 + regained / 8)

    def fill(self, table: Floats, centres: Floats, se: Floats, depth: float, scale: float) -> None:
        """Put in each limit and test that the series gives closely. `scale` is √dispersion."""
        for column, root in enumerate((-math.sqrt(2 * depth), math.sqrt(2 * depth))):
            t = np.full(len(se), root)
            for _ in range(20):
                t = t * root / self.signed_root(t)
            np.copyto(table[:, column], centres + t * se, where=self.error(t) <= TOLERANCE)
        # Past a root of 39 the p-value is zero in floating point, and the root only grows with t.
        null = -centres / se
        t = np.clip(null, -47 * scale, 47 * scale)
        roots, error = -self.signed_root(t) / scale, self.error(t) / scale
        np.copyto(table[:, 2], np.copysign(np.inf, roots), where=np.abs(roots) - error > 39)
        np.copyto(table[:, 2], roots, where=(t == null) & (error <= _allowed_error(roots)))

    @np.errstate(invalid="ignore")
    def signed_root(self, t: Floats) -> Floats:
        """The square root of twice the depth at t standard errors."""
        return t * np.sqrt(1 - 2 * t * (self.cubic + t * self.quartic))

    def error(self, t: Floats) -> Floats:
        """What the next term could add to that root; inf where the terms need not shrink."""
        return np.where(np.abs(t) * self.fastest <= 1, self.quintic * t**4, np.inf)


def _sums(link: Link, theta: Floats, tangents: Floats, block: Block) -> Floats:
    """A row for each tangent: the largest rate × u, then κ₄, a bound on its terms, and X'(ℓ‴u²)."""
    information, third, fourth, rate = _derivatives(block, link, block.eta(theta))
    squared_rate, sums = rate**2, []
    by_fourth_power = np.column_stack([fourth, information * squared_rate])
    count = min(1 + len(tangents) * len(rate) // MOST_HELD, len(tangents))
    for some in np.array_split(tangents, count):
        squares = block.X.times(some) ** 2
        fastest = np.sqrt((squares * squared_rate).max(axis=1, initial=0.0, keepdims=True))
        g = block.X.transpose_times(squares * third)
        sums.append(np.hstack([fastest, squares**2 @ by_fourth_power, g]))
    return np.vstack(sums)


@np.errstate(all="ignore")
def _derivatives(block: Block, link: Link, eta: Floats, step: float = 1e-3) -> tuple[Floats, ...]:
    """Each row's −ℓ″, ℓ‴ and ℓ⁗, and its rate: about the factor from one derivative to the next.

    Differences with this step in η give the last two to six digits, for any link.
    """
    below, at, above = (
        row_observed(block.successes, block.failures, link.terms(eta + change))
        for change in (-step, 0.0, step)
    )
    third, fourth = (below - above) / (2 * step), (2 * at - below - above) / step**2
    rate = np.where(at == 0, 0.0, np.maximum(np.abs(third / at), np.sqrt(np.abs(fourth / at))))
    return at, third, fourth, np.maximum(rate, 1 / link.room(eta))


class Levels:
    """A fit's rows, sorted into the levels of its largest factor. Level 0 is the reference.

    As one level's coefficient moves, only its rows and those of the reference level move far. Every
    other level keeps its mean η, so its log-likelihood is quadratic in the few shared coefficients.
    """

    def __init__(self, estimate: MLEstimate, columns: Indices, codes: Indices, eta: Floats) -> None:
        self.link, self.beta, self.columns, self.eta = estimate.link, estimate.beta, columns, eta
        self.shared = np.setdiff1d(kept_columns(estimate.basis), columns)
        rows, picks = estimate.likelihood.rows, np.eye(len(self.beta))[self.shared]
        Z, self.triangle = np.linalg.qr(rows.column(lambda block: block.X.times(picks)).T)
        self.counts = rows.column(lambda b: np.stack([b.successes, b.failures, b.eta(self.beta)]))
        self.members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

        information, _, _, rates = _derivatives(Block(Dense(Z), *self.counts), self.link, eta)
        self.weights, rates = np.where(np.isinf(eta), 0.0, [information, rates])
        totals = np.maximum(np.bincount(codes, self.weights), 1e-300)
        self.Z, self.centred, self.reference_weight = Z, Z.copy(), totals[0]
        for column in self.centred.T:
            column -= (np.bincount(codes, self.weights * column) / totals)[codes]
        self.reference, self.within = (
            Quadratic(values[chosen], self.weights[chosen], rates[chosen])
            for values, chosen in [(Z, codes == 0), (self.centred, codes > 0)]
        )

    @staticmethod
    def of(estimate: Estimate) -> "Levels | None":
        """None unless there is a large factor, and any separated rows make up whole levels."""
        kept = kept_columns(estimate.basis)
        if len(kept) < FEWEST_LEVELS or not isinstance(estimate, MLEstimate):
            return None
        rows = estimate.likelihood.rows
        # However the design is stored, a factor's columns are adjacent and share no row.
        gram = rows.total(lambda block: block.X.gram(np.ones(block.X.shape[0])))
        columns = max(np.split(kept, 1 + np.flatnonzero(gram[kept[:-1], kept[1:]])), key=len)
        if len(columns) < FEWEST_LEVELS or rows.count * (len(kept) - len(columns)) > MOST_COPIED:
            return None
        numbers = np.zeros((2, len(gram)))
        numbers[0, columns], numbers[1, columns] = 1, 1 + np.arange(len(columns))
        ones, codes = rows.column(lambda block: block.X.times(numbers))
        overlaps = np.count_nonzero(gram[np.ix_(columns, columns)]) > len(columns)
        if overlaps or not np.isin(ones, (0, 1)).all():
            return None
        codes, eta = codes.astype(np.intp), rows.column(estimate.eta)
        signs = np.bincount(codes, np.where(np.isinf(eta), np.sign(eta), 0))
        whole = np.isinf(eta) == (np.abs(signs) == np.bincount(codes))[codes]
        return Levels(estimate, columns, codes, eta) if whole.all() else None

    def contours(self, contrast: Floats, origin: float) -> Contours | None:
        """For a contrast of at most one level: the rows that move far, and a quadratic."""
        (named,) = contrast[self.columns].nonzero()
        if len(named) > 1:
            return None
        direction = np.linalg.solve(self.triangle.T, contrast[self.shared])
        direction = np.append(direction, contrast[self.columns[named]])
        own = self.members[named[0] + 1] if len(named) else named
        # A reference level that is far larger hardly moves either.
        if 0 < 200 * self.weights[own].sum() < self.reference_weight:
            chosen, rest = own, [self.within, self.reference]
        else:
            chosen, rest = np.append(own, self.members[0]), [self.within]
        # The level's own coefficient comes last, and has no part in the quadratic.
        own_part = (self.centred[own].T * self.weights[own]) @ self.centred[own]
        information = np.pad(sum(one.information for one in rest) - own_part, (0, len(named)))
        X = np.column_stack([self.Z[chosen], np.arange(len(chosen)) < len(own)])
        rows = Block(Dense(X[:, : len(direction)]), *self.counts[:, chosen])
        # Separated rows have neither value nor score at the maximum, where the whole score is zero.
        overlap = rows.take(np.flatnonzero(np.isfinite(self.eta[chosen])))
        maximum = block_sums(overlap, self.link, 0 * direction, "none")

        def at(change: Floats) -> Point:
            slope = -maximum.score - information @ change
            others = Point(change.dot(slope - maximum.score) / 2, slope, information)
            return block_sums(rows, self.link, change, "observed") + others

        loose = Likelihood(Rows([rows], len(X)), self.link, 0 * direction)
        return Contours(at, maximum.value, direction, origin, 0 * direction, tuple(rest), loose)


class Quadratic:
    """Stands in for some rows' log-likelihood, in a change δ of the leading coefficients."""

    def __init__(self, columns: Floats, weights: Floats, rates: Floats) -> None:
        self.information = (columns.T * weights) @ columns
        inverse = np.linalg.pinv(self.information, 1e-12, hermitian=True)
        # No row's rate × change in η exceeds this times the root of δ' information δ.
        self.fastest = math.sqrt((rates**2 * np.vecdot(columns @ inverse, columns)).max(initial=0))

    def error(self, change: Floats) -> float:
        """A bound on the cubic term."""
        change = change[: len(self.information)]
        return self.fastest * abs(float(change @ self.information @ change)) ** 1.5 / 6
