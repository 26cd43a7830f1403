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
from binomlit.likelihood.binomial import Point

# The nodes in each direction, in the order in which they are tried.
NODES = (5, 9, 15, 25, 41, 67, 109, 177, 287, 465, 753, 2000, 5000, 12_000, 30_000)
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
    """Some groups. Each array runs first over the groups, and last over their rows."""

    groups: Indices
    columns: Floats  # of X, and then of Z once for each entry of L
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
        alike = np.count_nonzero(sizes[left[: ROWS_PER_BATCH // len(places)]] > 0.7 * len(places))
        groups, left = np.split(left, [max(alike, FREE // NODES[0] // len(places), 1)])
        is_real = places < sizes[groups, None]
        at = by_group[np.where(is_real, firsts[groups, None] + places, 0)]
        columns, Z = (one.take(at, axis=0).mT.copy() for one in (rows.columns, rows.Z))
        counts = rows.successes[at] * is_real, rows.failures[at] * is_real
        yield Batch(groups, columns, Z, *counts, rows.offset[at])


class Integrand:
    """Q(u) at one θ, for each group of a batch. It is concave, so it has one mode.

    Implements: one-mode (chapter 17).
    """

    def __init__(self, rows: GroupedRows, batch: Batch, theta: Floats) -> None:
        beta, L = rows.split(theta)
        self.rows, self.batch, self.identity = rows, batch, np.eye(len(L))
        # η = fixed + u'A
        self.fixed, self.A = beta @ batch.columns[:, : len(beta)] + batch.offset, L.T @ batch.Z
        self.column_scale = np.abs(L).sum(axis=0) + 1e-3
        # The derivative of η in each entry of (θ, u) is a column times this entry of (1, u).
        self.entry = np.concatenate([[0] * len(beta), rows.entries[1] + 1, [0] * len(L)]).astype(
            int
        )

    def at(self, u: Floats) -> Point:
        eta = self.fixed + (u[:, None] @ self.A)[:, 0]
        loglik, scores, weights = self.rows.at(eta, self.batch.successes, self.batch.failures)
        information = (self.A * weights[:, None]) @ self.A.mT + self.identity
        return Point(
            loglik - np.vecdot(u, u) / 2, np.vecdot(self.A, scores[:, None]) - u, information
        )

    def modes(self, start: Floats, tolerance: float) -> tuple[Floats, Any]:
        """Each group's mode, and a triangular factor R of the inverse of −Q″ there."""
        modes, point, _, _ = maximise(self, start, 100, tolerance)
        return modes, inverse_factor(point.information)

    def integrals(self, modes: Floats, R: Floats, count: int) -> Iterator[tuple[Point, float]]:
        """For a few groups at a time, their share of ℓ and its derivatives, and its error."""
        nodes, log_weights = gauss_hermite(count, modes.shape[1])
        _, width, length = self.batch.columns.shape
        size = max(CACHED // (max(len(nodes), width) * max(length, width)), 1)
        for some in (slice(first, first + size) for first in range(0, len(modes), size)):
            point, residual = self._moments(some, modes[some], R[some], nodes, log_weights)
            yield point, residual / np.sqrt(count)

    def _moments(
        self, some: slice, modes: Floats, R: Floats, nodes: Floats, log_weights: Floats
    ) -> tuple[Point, float]:
        """The score is the posterior mean of Q's; the information, that of Q's less a variance."""
        batch, A, entry, (count, q) = self.batch, self.A[some], self.entry, nodes.shape
        u = modes[..., None] + R @ nodes.T
        # With the nodes first, each operation on the rows is one long loop.
        eta = nodes.dot((R.mT @ A).swapaxes(0, 1).reshape(q, -1)).reshape(count, len(R), -1)
        eta += self.fixed[some] + (modes[:, None] @ A)[:, 0]
        loglik, scores, weights = self.rows.at(eta, batch.successes[some], batch.failures[some])
        logs = loglik - np.einsum("gak,gak->kg", u, u) / 2 + log_weights[:, None]
        masses = np.exp(logs - (largest := logs.max(axis=0)))
        value = (largest + np.log(masses.sum(axis=0) * R.diagonal(0, 1, 2).prod(axis=1))).sum()
        posterior = (masses / masses.sum(axis=0)).T[:, None].copy()

        # Q's gradient in (θ, u) at each node, and the posterior mean of Σ −ℓ″ ∇η ∇η'.
        columns = np.concatenate([batch.columns[some], A], axis=1)
        one_u = np.concatenate([np.ones_like(posterior), u], axis=1)
        sums = columns @ scores.transpose(1, 2, 0)
        in_theta, in_u = sums[:, :-q] * one_u.take(entry[:-q], axis=1), sums[:, -q:] - u
        mean = np.empty((len(R), len(entry), len(entry)))
        for a in range(q + 1):
            mean_weights = (one_u * (one_u[:, [a]] * posterior)) @ weights.swapaxes(0, 1)
            weighted = columns * mean_weights.take(entry, axis=1)
            mean[:, entry == a] = columns.compress(entry == a, axis=1) @ weighted.mT

        # By parts, Q′ has mean 0 and (u − û)Q′ has mean −1. What the nodes leave is their error.
        standard = R.mT @ (in_u * posterior)
        residual = abs(standard.sum(axis=2)).sum() + abs(standard @ nodes + self.identity).sum()

        # Letting u follow its mode as θ moves changes no integral. But in a group of many trials
        # the mean and the variance would otherwise be huge, and cancel.
        is_product = entry[:-q] == np.arange(1, q + 1)[:, None]  # η has a term L[a, b] u[b]
        cross = mean[:, -q:, :-q] - is_product * (posterior @ sums[:, :-q].mT)
        follow = R @ (R.mT @ cross)
        gradients = in_theta - follow.mT @ in_u
        score = gradients @ posterior.mT
        spread = (gradients - score).swapaxes(0, 1).reshape(len(entry) - q, -1)
        pull = follow.mT @ (cross - (mean[:, -q:, -q:] + self.identity) @ follow / 2)
        pull = pull.sum(axis=0)
        information = (
            mean.sum(axis=0)[:-q, :-q] - pull - pull.T - spread * posterior.ravel() @ spread.T
        )
        return Point(value, score.sum(axis=(0, 2)), information), residual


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
        points: list[Point] = []
        self.errors: list[float] = []
        for j, batch in enumerate(self.batches):
            integrand = Integrand(self.rows, batch, theta)
            # Any centre gives the integral, and one that is near the mode gives it as quickly.
            self.starts[j], factors = integrand.modes(self.starts[j], 0.1)
            own, errors = zip(*integrand.integrals(self.starts[j], factors, self.nodes[j]))
            points += own
            self.errors.append(sum(errors))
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
