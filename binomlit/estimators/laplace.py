"""Nested and crossed intercepts: Laplace's approximation to their one joint integral (chapter 17).

With Q(u) the log integrand and H = −Q″ at its mode û, the approximation is Q(û) − ½ log det H.
Each row is in one group of each factor, so a factor's own block of H is diagonal. The largest such
block is eliminated, and only its Schur complement is dense.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from binomlit.data.matrix import Floats, Indices
from binomlit.errors import DataError
from binomlit.estimators.marginal import GroupedRows, Marginal, pieces
from binomlit.fitting.information import conditioned_factor, inverse_factor
from binomlit.fitting.newton import OptimiserResult, line_search
from binomlit.likelihood.binomial import Point

# The most groups that all the factors but the largest may have between them.
MOST_DENSE = 2000
# The most entries of H's inverse that are held at once, outside the dense block.
MOST_HELD = 1 << 18
# For a table of this many cells, a sparse matrix costs more to set up than it saves.
SMALL_TABLE = 10_000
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

    def table(self, values: Any) -> Any:
        """With those values in its cells. A table that is small or well filled is dense."""
        table = sparse.csr_array((values, self.cell_columns, self.starts), (self.lead, self.rest))
        return table.toarray() if self.lead * self.rest <= 20 * len(values) + SMALL_TABLE else table


class Curvature:
    """H = I + S Z'WZ S, for the groups' indicators Z and their sds S, factorised."""

    def __init__(self, layout: Layout, sds: Floats, weights: Floats) -> None:
        self.layout, rest, scale = layout, layout.rest, np.repeat(sds[1:], layout.sizes[1:])
        self.diagonal = 1 + sds[0] ** 2 * np.bincount(layout.places[0], weights, layout.lead)
        cells = np.bincount(layout.cells.ravel(), np.outer(sds[0] * sds[1:], weights).ravel())
        self.shares = layout.table(cells / self.diagonal[layout.cell_rows])
        sums = np.bincount(layout.pairs.ravel(), np.tile(weights, len(layout.pairs) ** 2), rest**2)
        own = np.eye(rest) + sums.reshape(rest, rest) * np.outer(scale, scale)
        self.factor = conditioned_factor(own - layout.table(cells).T @ self.shares)[0]
        self.log_det = np.log(self.diagonal).sum() - 2 * np.log(self.factor.diagonal()).sum()

    def solve(self, vector: Floats) -> Floats:
        first, others = vector[: self.layout.lead], vector[self.layout.lead :]
        others = self.factor @ ((others - first @ self.shares) @ self.factor)
        return np.concatenate([first / self.diagonal - self.shares @ others, others])

    def inverse(self, places: Indices) -> Floats:
        """For each row with these groups, the entries of H⁻¹ between them: factors² × rows."""
        layout, dense = self.layout, self.factor @ self.factor.T
        others, order = places[1:] - layout.lead, np.argsort(places[0], kind="stable")
        entries, sorted_groups = np.empty((len(places), *places.shape)), places[0, order]
        entries[1:, 1:] = dense[others[:, None], others]
        for some in pieces(layout.lead, MOST_HELD // max(layout.rest, 1)):
            at = order[slice(*np.searchsorted(sorted_groups, [some.start, some.stop]))]
            cross, groups = -self.shares[some] @ dense, places[0, at] - some.start
            leading = 1 / self.diagonal[some] - (self.shares[some] * cross).sum(axis=1)
            entries[0, 0, at] = leading[groups]
            entries[0][1:, at] = entries[1:, 0, at] = cross[groups, others[:, at]]
        return entries


class Integrand:
    """Q(u) at one θ. In place of the information it gives each row's η, ℓ′ and −ℓ″."""

    def __init__(self, rows: GroupedRows, layout: Layout, theta: Floats) -> None:
        beta, L = rows.split(theta)
        self.rows, self.layout, self.sds = rows, layout, L.diagonal()[layout.order]
        self.fixed = rows.X @ beta + rows.offset
        self.column_scale = np.repeat(self.sds, layout.sizes)

    def eta(self, u: Floats) -> Floats:
        """The groups' part of each row's η."""
        return (self.column_scale * u)[self.layout.places].sum(axis=0)

    def at(self, u: Floats) -> Point:
        eta = self.fixed + self.eta(u)
        loglik, scores, weights = self.rows.at(eta, *self.rows.counts)
        gradient = self.column_scale * self.layout.sums(scores) - u
        return Point(loglik - u @ u / 2, gradient, (eta, scores, weights))

    def mode(self, u: Floats) -> tuple[Floats, Point, Curvature]:
        """Newton's method, with each step solved through the Schur complement."""
        point = self.at(u)
        for _ in range(100):
            curvature = Curvature(self.layout, self.sds, point.information[2])
            step = curvature.solve(point.score)
            size = np.abs(self.eta(step)).max()
            if not size + point.score @ step > LAST_STEP:  # with an sd of zero, u moves no η
                return u, point, curvature
            u, point = line_search(self, u, point, step, 20 / (size + 1))
        return u, replace(point, value=np.nan), curvature


class Laplace(Marginal):
    """The approximation, with its exact gradient.

    Implements: laplace-approximation, laplace-several (chapter 17).
    """

    def __init__(self, rows: GroupedRows) -> None:
        super().__init__(rows)
        self.layout, self.start = Layout(rows), np.zeros(sum(rows.sizes))

    @np.errstate(all="ignore")
    def at(self, theta: Floats, /) -> Point:
        """The information is from differences of the score, at a pass for each parameter.

        Unless it must be exact, the coefficients' block is that of Q(û), which steers as well.
        """
        point, integrand, weights, curvature = self._gradient(theta)
        X, width, scale = self.rows.X, self.rows.X.shape[1], integrand.column_scale
        shared = np.reshape([scale * self.layout.sums(weights * x) for x in X.T], (-1, len(scale)))
        own = (
            X.T * weights @ X - shared @ np.reshape([*map(curvature.solve, shared)], shared.shape).T
        )
        if (axes := inverse_factor(own)) is None or not np.isfinite(point.value):
            return Point(np.nan, point.score, np.eye(len(theta)))
        # Steps along that block's axes, so that inverting the result does not magnify its errors.
        steps = DIFFERENCE * block_diag(10 * axes.T, np.diag(np.abs(theta[width:]) + 0.01))
        falls = steps @ np.pad(own, (0, len(theta) - width))
        for j in range(0 if self.is_exact else width, len(theta)):
            falls[j] = point.score - self.copy()._gradient(theta + steps[j])[0].score
        information = np.linalg.solve(steps, falls)
        information[:width, width:] = information[width:, :width].T
        return replace(point, information=(information + information.T) / 2)

    def observed_information(self, maximum: OptimiserResult) -> Floats:
        exact = self.copy()
        exact.is_exact = True
        return exact.at(maximum.theta).information

    def _gradient(self, theta: Floats) -> tuple[Point, Integrand, Floats, Curvature]:
        """The value and the score; and the integrand, the rows' −ℓ″ and H at the mode."""
        rows, layout, integrand = self.rows, self.layout, Integrand(self.rows, self.layout, theta)
        u, point, curvature = integrand.mode(self.start)
        self.start = u if np.isfinite(point.value + u.sum()) else self.start
        eta, scores, weights = point.information
        # H depends on θ through the sds, and through W, which moves with η and so with the mode.
        below, above = (rows.at(eta + side * DIFFERENCE, *rows.counts)[2] for side in (-1, 1))
        covariances = np.tensordot(integrand.sds, curvature.inverse(layout.places), 1)
        through_w = (below - above) / (4 * DIFFERENCE) * (integrand.sds @ covariances)
        pull = curvature.solve(integrand.column_scale * layout.sums(through_w))
        # The last step to the mode is tiny, but so are the differences taken of this score.
        step = curvature.solve(point.score)
        by_row = scores + through_w - weights * integrand.eta(pull + step)
        by_sd = (u + step)[layout.places] @ by_row + pull[layout.places] @ scores
        by_sd -= covariances @ weights
        score = np.concatenate([by_row @ rows.X, by_sd[np.argsort(layout.order)]])
        return (
            Point(point.value - curvature.log_det / 2, score, None),
            integrand,
            weights,
            curvature,
        )

    def posterior(
        self, theta: Floats, codes: list[Indices], Z: Floats, with_variances: bool = False
    ) -> tuple[Floats, Any]:
        integrand = Integrand(self.rows, self.layout, theta)
        u, _, curvature = integrand.mode(self.start)
        places = self.layout.places_of(codes)
        loads = Z[:, self.layout.order] * integrand.sds
        variances = (
            np.einsum("ia,abi,ib->i", loads, curvature.inverse(places), loads)
            if with_variances
            else None
        )
        return np.vecdot(loads, u[places].T), variances
