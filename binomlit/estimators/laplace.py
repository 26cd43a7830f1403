"""Nested and crossed intercepts: Laplace's approximation to their one joint integral (chapter 17).

With Q(u) the log integrand and H = −Q″ at its mode û, the approximation is Q(û) − ½ log det H.
Each row is in one group of each factor, so a factor's own block of H is diagonal. The largest such
block is eliminated, and only its Schur complement is dense.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from binomlit.data.matrix import Floats, Indices
from binomlit.errors import DataError
from binomlit.estimators.marginal import GroupedRows, Marginal
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.newton import OptimiserResult, line_search
from binomlit.likelihood.binomial import Point

# The most groups that all the factors but the largest may have between them.
MOST_DENSE = 2000
# The most entries of H's inverse that are held at once, outside the dense block.
MOST_HELD = 1 << 20
# Steps in η: the last one towards the mode, and that of a finite difference.
LAST_STEP, DIFFERENCE = 1e-9, 1e-5


class Layout:
    """Where each row's groups lie in u, which begins with the factor that has most groups."""

    def __init__(self, rows: GroupedRows) -> None:
        self.order = np.argsort(-np.array(rows.sizes), kind="stable")
        sizes = np.array(rows.sizes)[self.order]
        self.sizes, self.lead, self.rest = sizes, int(sizes[0]), int(sizes[1:].sum())
        if self.rest > MOST_DENSE:
            raise DataError(
                f"Besides the largest, the grouping factors have {self.rest:,} groups between "
                f"them, and the limit is {MOST_DENSE:,}. Leave a factor out, or fit fewer groups."
            )
        self.places = self.places_of(rows.codes)
        others = self.places[1:] - self.lead
        self.pairs = others[:, None] * self.rest + others  # places in the dense block
        # The cells of the table of the largest factor against the others that hold any row.
        keys = self.places[0] * np.int64(self.rest) + others
        cells, self.cells = np.unique(keys, return_inverse=True)
        self.cell_rows, self.cell_columns = np.array(divmod(cells, self.rest or 1), np.intp)
        self.starts = np.searchsorted(self.cell_rows, np.arange(self.lead + 1))

    def places_of(self, codes: list[Indices]) -> Indices:
        """Factors by rows."""
        return np.array(codes)[self.order] + (self.sizes.cumsum() - self.sizes)[:, None]

    def sums(self, values: Floats) -> Any:
        """For each group of each factor, the sum of its rows' values."""
        return sum(np.bincount(own, values, self.lead + self.rest) for own in self.places)

    def table(self, weights: Floats) -> Any:
        """The sums in the cells, as an array if that is not much larger than the sparse form."""
        sums = np.bincount(self.cells.ravel(), np.tile(weights, len(self.cells)))
        table = sparse.csr_array((sums, self.cell_columns, self.starts), (self.lead, self.rest))
        return table.toarray() if self.lead * self.rest < 20 * len(sums) else table


class Curvature:
    """H = I + S Z'WZ S, for the groups' indicators Z and their sds S, factorised."""

    def __init__(self, layout: Layout, sds: Floats, weights: Floats) -> None:
        lead, rest, scale = layout.lead, layout.rest, np.repeat(sds[1:], layout.sizes[1:])
        self.layout, self.sds = layout, sds
        self.diagonal = 1 + sds[0] ** 2 * np.bincount(layout.places[0], weights, lead)
        table = layout.table(weights) * (sds[0] * scale)
        self.shares = table * (1 / self.diagonal[:, None])
        if sparse.issparse(table):
            self.shares = self.shares.tocsr()
        sums = np.bincount(layout.pairs.ravel(), np.tile(weights, len(layout.pairs) ** 2), rest**2)
        own = np.eye(rest) + sums.reshape(rest, rest) * np.outer(scale, scale)
        factor = inverse_factor(own - table.T @ self.shares)
        self.factor = np.full_like(own, np.nan) if factor is None else factor
        self.log_det = np.log(self.diagonal).sum() - 2 * np.log(self.factor.diagonal()).sum()

    def solve(self, vector: Floats) -> Floats:
        first, others = np.split(vector, [self.layout.lead])
        others = self.factor @ ((others - first @ self.shares) @ self.factor)
        return np.concatenate([first / self.diagonal - self.shares @ others, others])

    def inverse(self) -> Floats:
        """For each row, the entries of H⁻¹ between its own groups: factors by factors by rows."""
        layout, dense = self.layout, self.factor @ self.factor.T
        size, cross = MOST_HELD // max(layout.rest, 1), np.empty(len(layout.cell_rows))
        for first in range(0, layout.lead, size):
            some = slice(layout.starts[first], layout.starts[min(first + size, layout.lead)])
            part = self.shares[first : first + size] @ dense
            cross[some] = -part[layout.cell_rows[some] - first, layout.cell_columns[some]]
        shares = self.shares[layout.cell_rows, layout.cell_columns] if layout.rest else cross
        leading = 1 / self.diagonal - np.bincount(layout.cell_rows, shares * cross, layout.lead)
        entries = np.empty((len(self.sds), *layout.places.shape))
        entries[0, 0], entries[1:, 1:] = leading[layout.places[0]], dense.take(layout.pairs)
        entries[0, 1:] = entries[1:, 0] = cross[layout.cells]
        return entries


class Integrand:
    """Q(u) at one θ. In place of the information it gives each row's η, ℓ′ and −ℓ″."""

    def __init__(self, rows: GroupedRows, layout: Layout, theta: Floats) -> None:
        beta, L = rows.split(theta)
        self.rows, self.layout, self.sds = rows, layout, L.diagonal()[layout.order]
        self.fixed = rows.X @ beta + rows.offset
        self.column_scale = np.repeat(self.sds, layout.sizes)

    def at(self, u: Floats) -> Point:
        eta = self.fixed + (self.column_scale * u)[self.layout.places].sum(axis=0)
        loglik, scores, weights = self.rows.at(eta, self.rows.successes, self.rows.failures)
        gradient = self.column_scale * self.layout.sums(scores) - u
        return Point(loglik - u @ u / 2, gradient, (eta, scores, weights))

    def mode(self, u: Floats) -> tuple[Floats, Point, Curvature]:
        """Newton's method, with each step solved through the Schur complement."""
        point = self.at(u)
        for _ in range(100):
            curvature = Curvature(self.layout, self.sds, point.information[2])
            step = curvature.solve(point.score)
            size = np.abs(self.column_scale * step).max()
            if not size > LAST_STEP:
                return u + step, point, curvature
            u, point = line_search(self, u, point, step, 20 / size)
        return u, Point(np.nan, point.score, point.information), curvature


class Laplace(Marginal):
    """The approximation with its exact gradient. The information is from differences of that.

    Implements: laplace-approximation, laplace-several (chapter 17).
    """

    def __init__(self, rows: GroupedRows) -> None:
        super().__init__(rows)
        self.layout = Layout(rows)
        self.start = np.zeros(sum(rows.sizes))
        self.last: tuple[Floats, Point] | None = None

    def copy(self) -> Self:
        return copy(self)

    @np.errstate(all="ignore")
    def at(self, theta: Floats, /) -> Point:
        point = self._gradient(theta)
        if not np.isfinite(point.value):
            return point
        if self.last is None:
            point.information = self._differences(theta, point.score)
        else:
            # Differences cost a pass for each parameter, so between them the information is
            # corrected to match the last step: the symmetric update of rank one.
            step, point.information = theta - self.last[0], self.last[1].information
            miss = self.last[1].score - point.score - point.information @ step
            if abs(miss @ step) > 1e-8 * (abs(miss) @ abs(step)) + 1e-14:
                point.information = point.information + np.outer(miss, miss) / (miss @ step)
        self.last = theta, point
        return point

    def _gradient(self, theta: Floats) -> Point:
        rows, layout, integrand = self.rows, self.layout, Integrand(self.rows, self.layout, theta)
        u, point, curvature = integrand.mode(self.start)
        self.start = u if np.isfinite(point.value + u.sum()) else self.start
        (eta, scores, weights), scale = point.information, integrand.column_scale
        # H depends on θ through the sds, and through W, which moves with η and so with the mode.
        below, above = (
            rows.at(eta + side * DIFFERENCE, rows.successes, rows.failures)[2] for side in (-1, 1)
        )
        covariances = np.tensordot(integrand.sds, curvature.inverse(), 1)
        through_w = (below - above) / (4 * DIFFERENCE) * (integrand.sds @ covariances)
        pull = curvature.solve(scale * layout.sums(through_w) + point.score)
        by_row = scores + through_w - weights * (scale * pull)[layout.places].sum(axis=0)
        by_sd = u[layout.places] @ by_row + pull[layout.places] @ scores - covariances @ weights
        score = np.concatenate([by_row @ rows.X, by_sd[np.argsort(layout.order)]])
        return Point(point.value - curvature.log_det / 2, score, np.eye(len(theta)))

    def _differences(self, theta: Floats, score: Floats) -> Floats:
        """Along orthogonal columns, so that inverting the result does not magnify its errors."""
        X, steps = self.rows.X, DIFFERENCE * np.eye(len(theta))
        steps[: X.shape[1], : X.shape[1]] = inverse_factor(X.T @ X / len(X) / DIFFERENCE**2)
        falls = [score - self.copy()._gradient(theta + step).score for step in steps.T]
        information = np.linalg.solve(steps.T, falls)
        return (information + information.T) / 2

    def observed_information(self, maximum: OptimiserResult) -> Floats:
        return self._differences(maximum.theta, self._gradient(maximum.theta).score)

    def modes(self, theta: Floats) -> list[Floats]:
        integrand = Integrand(self.rows, self.layout, theta)
        effects = integrand.column_scale * integrand.mode(self.start)[0]
        by_factor = np.split(effects, self.layout.sizes.cumsum()[:-1])
        return [by_factor[j] for j in np.argsort(self.layout.order)]

    def variances(self, theta: Floats, codes: list[Indices], Z: Floats) -> Floats:
        layout, integrand = self.layout, Integrand(self.rows, self.layout, theta)
        curvature = integrand.mode(self.start)[2]
        places, loads = layout.places_of(codes), (Z[:, layout.order] * integrand.sds).T
        variances, size = loads[0] ** 2 / curvature.diagonal[places[0]], MOST_HELD // layout.rest
        for first in range(0, len(Z), size):
            some = slice(first, first + size)
            spread = -loads[0, some, None] * (curvature.shares[places[0, some]] @ curvature.factor)
            for load, place in zip(loads[1:, some], places[1:, some]):
                spread += load[:, None] * curvature.factor[place - layout.lead]
            variances[some] += np.vecdot(spread, spread)
        return variances
