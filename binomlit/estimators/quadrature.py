"""One grouping factor: each group's integral, by adaptive Gauss–Hermite quadrature (chapter 17).

Q(u) is the log of a group's integrand: its rows' log-likelihood, less u'u/2. Groups of about one
size are padded with empty rows and worked on together, as a `Batch`.
"""

from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from binomlit.data.matrix import Floats, Indices
from binomlit.errors import FitError
from binomlit.estimators.marginal import GroupedRows, Marginal
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.newton import maximise
from binomlit.likelihood.binomial import Point, row_observed, row_score

# The nodes in each direction, in the order in which they are tried.
NODES = (5, 9, 15, 25, 41, 67, 109, 177, 287, 465, 753)
# The most nodes in all for one group, and the most that its nodes times its rows may come to.
MOST_NODES, MOST_VALUES = 40_000, 20_000_000
# The bound on the error of ℓ at which no more nodes are added.
TOLERANCE = 1e-4
# Arrays of about this many numbers stay in the cache. Under the second, a NumPy call costs more
# than its arithmetic, so that padding and nodes are free.
CACHED, FREE = 1 << 16, 1500
ROWS_PER_BATCH = 1 << 13


@cache
def gauss_hermite(count: int, dimension: int) -> tuple[Floats, Floats]:
    """Nodes t, one to a row, and log weights ω, with Σ ω f(t) ≈ ∫ f(t) dt / (2π)^(dimension/2).

    The far corners of the grid carry no weight and are left out, less far as `count` grows.

    Implements: gauss-hermite (chapter 17).
    """
    line, weights = special.roots_hermitenorm(count)
    radius_squared = min(36 + count, 1200)
    near = np.flatnonzero(line**2 < radius_squared)
    grid = near[np.indices((len(near),) * dimension).reshape(dimension, -1).T]
    grid = grid[np.square(line[grid]).sum(axis=1) < radius_squared]
    return line[grid], (np.log(weights[grid] / weights.sum()) + line[grid] ** 2 / 2).sum(axis=1)


class Batch(NamedTuple):
    """Some groups. Each array runs over the groups, and then over their rows."""

    groups: Indices
    X: Floats
    Z: Floats
    successes: Floats
    failures: Floats
    offset: Floats


def batches(rows: GroupedRows) -> Iterator[Batch]:
    """Largest groups first. Those with few of one outcome need most nodes, so they go together."""
    codes, count = rows.codes[0], rows.sizes[0]
    sizes = np.bincount(codes, minlength=count)
    rarer = np.minimum(*(np.bincount(codes, one, count) for one in (rows.successes, rows.failures)))
    left, firsts = np.lexsort((rarer, -sizes)), sizes.cumsum() - sizes
    by_group = np.argsort(codes, kind="stable")
    while len(left):
        places = np.arange(max(sizes[left[0]], 1))
        groups = left[: max(ROWS_PER_BATCH // len(places), 1)]
        alike = np.count_nonzero(sizes[groups] > 0.7 * len(places))
        groups = groups[: max(alike, FREE // 5 // len(places), 1)]
        is_real = places < sizes[groups, None]
        at = by_group[np.where(is_real, firsts[groups, None] + places, 0)]
        counts = rows.successes[at] * is_real, rows.failures[at] * is_real
        yield Batch(groups, rows.X.take(at, 0), rows.Z.take(at, 0), *counts, rows.offset[at])
        left = left[len(groups) :]


class Integrand:
    """Q(u) at one θ, for each group of a batch. It is concave, so it has one mode.

    Implements: one-mode (chapter 17).
    """

    def __init__(self, rows: GroupedRows, batch: Batch, theta: Floats) -> None:
        beta, L = rows.split(theta)
        self.rows, self.batch = rows, batch
        self.fixed = np.tensordot(batch.X, beta, 1) + batch.offset
        self.A = np.tensordot(batch.Z, L, 1)  # η = fixed + A u
        self.column_scale = np.abs(L).sum(axis=0) + 1e-3

    def row_values(self, u: Floats, some: slice = slice(None)) -> tuple[Floats, Floats, Floats]:
        """Q for each group, and ℓ′ and −ℓ″ for each row. A leading axis of u is over nodes."""
        A, y, f = self.A[some], self.batch.successes[some], self.batch.failures[some]
        terms = self.rows.terms(self.fixed[some] + np.einsum("gia,...ga->...gi", A, u))
        loglik = np.vecdot(y, terms.log_p) + np.vecdot(f, terms.log_q)
        return loglik - (u * u).sum(axis=-1) / 2, row_score(y, f, terms), row_observed(y, f, terms)

    def at(self, u: Floats) -> Point:
        value, scores, weights = self.row_values(u)
        information = (self.A.mT * weights[:, None]) @ self.A + np.eye(u.shape[1])
        return Point(value, np.vecdot(self.A.mT, scores[:, None]) - u, information)

    def modes(self, start: Floats, tolerance: float) -> tuple[Floats, Any]:
        """Each group's mode, and a factor of the inverse of −Q″ there."""
        modes, point, _, _ = maximise(self, start, 100, tolerance)
        return modes, inverse_factor(point.information)

    def integral(self, modes: Floats, factors: Floats, count: int) -> tuple[Point, float]:
        """The batch's share of ℓ and its derivatives, and a bound on the error of the first.

        Implements: adaptive-quadrature (chapter 17).
        """
        nodes, log_weights = gauss_hermite(count, modes.shape[1])
        _, length, width = self.batch.X.shape
        size = max(CACHED // max(len(nodes) * length, width * max(width, len(nodes))), 1)
        parts = [
            self._moments(slice(i, i + size), modes, factors, nodes, log_weights)
            for i in range(0, len(modes), size)
        ]
        points, errors = zip(*parts)
        return sum(points[1:], points[0]), sum(errors) / np.sqrt(count)

    def _moments(
        self, some: slice, modes: Floats, factors: Floats, nodes: Floats, log_weights: Floats
    ) -> tuple[Point, float]:
        """The score is the posterior mean of Q's; the information, that of Q's less a variance.

        Implements: fisher-louis (chapter 17).
        """
        R, rows, (count, q) = factors[some], self.rows, nodes.shape
        u = modes[some] + np.tensordot(nodes, R, (1, 2))
        values, scores, weights = self.row_values(u, some)
        values += log_weights[:, None]
        largest = values.max(axis=0)
        shares = np.exp(values - largest)
        totals = shares.sum(axis=0)
        shares = (shares / totals).T[:, None]
        value = (largest + np.log(totals)).sum() + np.log(R.diagonal(0, 1, 2)).sum()

        # The derivative of η in any entry of (θ, u) is a column times an entry of (1, u).
        Z = self.batch.Z[some][..., rows.entries[0]]
        columns = np.concatenate([self.batch.X[some], Z, self.A[some]], axis=2)
        entry = np.r_[np.zeros(rows.X.shape[1], int), rows.entries[1] + 1, np.zeros(q, int)]
        one_u = np.concatenate([np.ones((len(R), 1, count)), u.transpose(1, 2, 0)], axis=1)
        sums = columns.mT @ scores.transpose(1, 2, 0)
        gradients = sums * one_u[:, entry]
        gradients[:, -q:] -= one_u[:, 1:]
        products = (one_u * shares)[:, :, None] * one_u[:, None]
        mean_weights = weights.transpose(1, 2, 0) @ products.reshape(len(R), -1, count).mT
        curvature = np.empty((len(R), len(entry), len(entry)))
        for a in range(q + 1):
            weighted = columns * mean_weights[..., a * (q + 1) + entry]
            curvature[:, entry == a] = columns[..., entry == a].mT @ weighted

        # By parts, Q′ has mean 0 and (u − û)Q′ has mean −1. What the nodes leave is their error.
        slopes = gradients[:, -q:]
        standard = R.mT @ (slopes * shares)
        error = abs(standard.sum(axis=2)).sum() + abs(standard @ nodes + np.eye(q)).sum()

        # Letting u follow its mode as θ moves changes no integral. But in a group of many trials
        # the mean and the variance would otherwise be huge, and cancel.
        is_product = entry[:-q] == np.arange(1, q + 1)[:, None]  # η has a term L[a, b] u[b]
        cross = curvature[:, -q:, :-q] - is_product * np.vecdot(sums[:, :-q], shares)[:, None]
        follow = R @ (R.mT @ cross)
        gradients = gradients[:, :-q] - follow.mT @ slopes
        mean = np.vecdot(gradients, shares)
        spread = (gradients - mean[..., None]) * np.sqrt(shares)
        pull = 2 * cross - (curvature[:, -q:, -q:] + np.eye(q)) @ follow
        information = curvature[:, :-q, :-q].sum(axis=0) - (spread @ spread.mT).sum(axis=0)
        information -= np.tensordot(follow, pull, ((0, 1), (0, 1)))
        return Point(value, mean.sum(axis=0), (information + information.T) / 2), error


class Quadrature(Marginal):
    """The true integral, with as many nodes for each batch as it needs.

    Implements: marginal-likelihood (chapter 17).
    """

    def __init__(self, rows: GroupedRows) -> None:
        super().__init__(rows)
        self.batches, q = list(batches(rows)), len(rows.sizes)
        self.starts = [np.zeros((len(batch.groups), q)) for batch in self.batches]
        self.nodes = [
            max(count for count in NODES[:5] if count == 5 or count**q * batch.offset.size < FREE)
            for batch in self.batches
        ]

    def copy(self) -> Self:
        own = copy(self)
        own.starts, own.nodes = self.starts.copy(), self.nodes.copy()
        return own

    @np.errstate(all="ignore")
    def at(self, theta: Floats, /) -> Point:
        parts = []
        for j, batch in enumerate(self.batches):
            integrand = Integrand(self.rows, batch, theta)
            # Any centre gives the integral, and one that is near the mode gives it as quickly.
            self.starts[j], factors = integrand.modes(self.starts[j], 0.1)
            parts.append(integrand.integral(self.starts[j], factors, self.nodes[j]))
        points, self.errors = zip(*parts)
        self.error, self.theta = sum(self.errors), theta
        return sum(points[1:], points[0])

    def refine(self) -> bool:
        if self.error <= TOLERANCE:
            return False
        for j in np.flatnonzero(np.array(self.errors) > TOLERANCE / len(self.errors)):
            count = next((count for count in NODES if count > self.nodes[j]), None)
            most = min(MOST_NODES, MOST_VALUES / self.batches[j].offset.shape[1])
            if count is None or len(gauss_hermite(count, len(self.rows.sizes))[0]) > most:
                size = np.linalg.norm(self.rows.split(self.theta)[1])
                raise FitError(
                    f"The integral over the random effects has not settled with {self.nodes[j]} "
                    f"nodes in each direction, which is the limit. The effects have reached an sd "
                    f"of {size:.3g} in η. If that is large, most groups are all successes or all "
                    "failures, or are split perfectly by a predictor, and the sd may be infinite. "
                    "Fit fewer random terms, or use strata() or robust(cluster=...)."
                )
            self.nodes[j] = count
        return True

    def _posterior(self, theta: Floats) -> tuple[Floats, Floats]:
        """For each group, the mode of b and a factor of its covariance."""
        L, count = self.rows.split(theta)[1], self.rows.sizes[0]
        modes, factors = np.empty((count, len(L))), np.empty((count, *L.shape))
        for batch, start in zip(self.batches, self.starts):
            u, R = Integrand(self.rows, batch, theta).modes(start, 1e-9)
            modes[batch.groups], factors[batch.groups] = u @ L.T, L @ R
        return modes, factors

    def modes(self, theta: Floats) -> list[Floats]:
        return list(self._posterior(theta)[0].T)

    def variances(self, theta: Floats, codes: list[Indices], Z: Floats) -> Floats:
        return np.square(Z[:, None] @ self._posterior(theta)[1][codes[0]]).sum(axis=(1, 2))
