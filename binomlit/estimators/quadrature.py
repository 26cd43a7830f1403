"""One grouping factor: each group's integral, by adaptive Gauss–Hermite quadrature (chapter 17).

Q(u) is the log of a group's integrand: its rows' log-likelihood, less u'u/2. Groups of about one
size are padded with empty rows and worked on together, as a `Batch`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from binomlit.data.matrix import Floats, Indices
from binomlit.errors import FitError
from binomlit.estimators.marginal import GroupedRows, Marginal, pieces
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.newton import maximise
from binomlit.likelihood.binomial import Point

# The nodes in each direction, in the order in which they are tried.
NODES = (5, 9, 15, 25, 41, 67, 109, 177, 287, 465, 753, 2000, 5000, 12_000, 30_000)
# The most nodes in all for one group, and the most that its nodes times its rows may come to.
MOST_NODES, MOST_VALUES = 40_000, 20_000_000
# The estimated error of ℓ at which no more nodes are added.
TOLERANCE = 1e-4
# Arrays of about this many numbers stay in the cache. Under the second, a NumPy call costs more
# than its arithmetic, so that padding and nodes are free.
CACHED, FREE = 1 << 16, 1500
ROWS_PER_BATCH = 1 << 13


@cache
def gauss_hermite(*counts: int) -> tuple[Floats, Floats]:
    """Nodes t, one to a row, and log weights ω, with Σ ω f(t) ≈ ∫ f(t) dt / (2π)^(dimension/2).

    Each dimension has its own count. The far corners of the grid carry no weight and are left
    out, less far as the counts grow.

    Implements: gauss-hermite (chapter 17).
    """
    lines = zip(*map(special.roots_hermitenorm, counts))
    nodes, weights = (np.reshape(np.meshgrid(*each), (len(counts), -1)).T for each in lines)
    near = np.vecdot(nodes, nodes) < min(36 + max(counts), 1200)
    log_weights = np.log(weights[near] / np.sqrt(2 * np.pi)) + nodes[near] ** 2 / 2
    return nodes[near], log_weights.sum(axis=1)


class Batch(NamedTuple):
    """Some groups. Of those with the same data, one is kept.

    From `repeats` on, the arrays run over the kept groups, and last over their rows.
    """

    groups: Indices
    places: Indices  # of each group among those kept
    repeats: Floats
    columns: Floats  # of X, and then of Z once for each entry of L
    counts: Floats  # successes, then failures
    offset: Floats


def batches(rows: GroupedRows) -> Iterator[Batch]:
    """Largest groups first. Those with few of one outcome need most nodes, so they go together."""
    codes, count = rows.codes[0], rows.sizes[0]
    sizes = np.bincount(codes, minlength=count)
    rarer = np.minimum(*(np.bincount(codes, one, count) for one in rows.counts))
    left, firsts = np.lexsort((rarer, -sizes)), sizes.cumsum() - sizes
    by_group = np.argsort(codes, kind="stable")
    while len(left):
        slots = np.arange(max(sizes[left[0]], 1))
        alike = np.count_nonzero(sizes[left[: ROWS_PER_BATCH // len(slots)]] > 0.7 * len(slots))
        groups, left = np.split(left, [max(int(alike), FREE // NODES[0] // len(slots), 1)])
        is_real = slots < sizes[groups, None]
        at = by_group[np.where(is_real, firsts[groups, None] + slots, 0)]
        counts = rows.counts.take(at, axis=1) * is_real
        data = np.dstack([rows.columns.take(at, axis=0), *counts, rows.offset[at]]).mT.copy()
        keys = data.reshape(len(data), -1).view(f"V{data[0].nbytes}").ravel()
        _, kept, places, repeats = np.unique(keys, True, True, True)
        yield Batch(
            groups,
            places,
            repeats.astype(float),
            data[kept, :-3],
            counts.take(kept, axis=1),
            data[kept, -1],
        )


class Integrand:
    """Q(u) at one θ, for each group of a batch. It is concave, so it has one mode.

    Implements: one-mode (chapter 17).
    """

    def __init__(self, rows: GroupedRows, batch: Batch, theta: Floats) -> None:
        beta, L = rows.split(theta)
        self.rows, self.batch, self.identity = rows, batch, np.eye(len(L))
        X, Z = np.split(batch.columns, [len(beta)], axis=1)
        # The derivative of η in each entry of (θ, u) is a column times this entry of (1, u).
        self.entry = np.array([0] * len(beta) + [*(rows.entries[1] + 1)] + [0] * len(L))
        self.fixed = beta @ X + batch.offset
        self.A = (theta[len(beta) :] * self.identity[:, rows.entries[1]]) @ Z  # η = fixed + u'A
        self.column_scale = np.abs(L).sum(axis=0) + 1e-3

    def at(self, u: Floats) -> Point:
        eta = self.fixed + (u[:, None] @ self.A)[:, 0]
        loglik, scores, weights = self.rows.at(eta, *self.batch.counts)
        information = (self.A * weights[:, None]) @ self.A.mT + self.identity
        return Point(
            loglik - np.vecdot(u, u) / 2, np.vecdot(self.A, scores[:, None]) - u, information
        )

    def modes(self, start: Floats, tolerance: float) -> tuple[Floats, Any]:
        """Each group's mode, and a triangular factor R of the inverse of −Q″ there."""
        modes, point, _, _ = maximise(self, start, 100, tolerance)
        return modes, inverse_factor(point.information)

    def integral(self, some: slice, modes: Floats, R: Floats, counts: Any) -> tuple[Point, Floats]:
        """Some groups' share of ℓ and its derivatives, and the error of each direction's nodes.

        The score is the posterior mean of Q's. The information is that of Q's, less a variance.

        Implements: adaptive-quadrature, fisher-louis (chapter 17).
        """
        batch, A, entry, q = self.batch, self.A[some], self.entry, len(self.identity)
        (nodes, log_weights), repeats = gauss_hermite(*counts), batch.repeats[some]
        u = modes[..., None] + R @ nodes.T
        # With the nodes first, each operation on the rows is one long loop.
        eta = nodes.dot((R.mT @ A).swapaxes(0, 1).reshape(q, -1)).reshape(len(nodes), len(R), -1)
        eta += self.fixed[some] + (modes[:, None] @ A)[:, 0]
        loglik, scores, weights = self.rows.at(eta, *batch.counts[:, some])
        logs = loglik - np.einsum("gak,gak->kg", u, u) / 2 + log_weights[:, None]
        masses = np.exp(logs - (largest := logs.max(axis=0)))
        values = largest + np.log(masses.sum(axis=0) * R.diagonal(0, 1, 2).prod(axis=1))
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
        curvature = mean[:, -q:, -q:] + self.identity

        # By parts, Q′, 1 + (u − û)Q′ and Q″ + Q′² have means of zero, so what the nodes leave of
        # them is error. The first two measure that of ℓ. The third measures the information's
        # relative error, which averages over the groups.
        standard = R.mT @ (in_u * posterior)
        first = abs(standard.sum(axis=2, keepdims=True)) / q + abs(standard @ nodes + self.identity)
        second = abs((standard @ in_u.mT - R.mT @ curvature) @ R) / (4 * self.rows.sizes[0])
        error = repeats @ (first / np.sqrt(counts)[:, None] + second).sum(axis=2)

        # Letting u follow its mode as θ moves changes no integral. But in a group of many trials
        # the mean and the variance would otherwise be huge, and cancel.
        is_product = entry[:-q] == np.arange(1, q + 1)[:, None]  # η has a term L[a, b] u[b]
        cross = mean[:, -q:, :-q] - is_product * (posterior @ sums[:, :-q].mT)
        follow = R @ (R.mT @ cross)
        gradients = in_theta - follow.mT @ in_u
        score = gradients @ posterior.mT
        spread = gradients - score
        each = mean[:, :-q, :-q] - follow.mT @ (2 * cross - curvature @ follow)
        total = np.einsum("g,gij->ij", repeats, each - spread * posterior @ spread.mT)
        return Point(repeats @ values, repeats @ score[..., 0], (total + total.T) / 2), error


class Quadrature(Marginal):
    """The true integral, with as many nodes for each batch and direction as it needs.

    Implements: marginal-likelihood (chapter 17).
    """

    def __init__(self, rows: GroupedRows) -> None:
        super().__init__(rows)
        self.batches, q = list(batches(rows)), len(rows.sizes)
        self.starts = [np.zeros((len(batch.repeats), q)) for batch in self.batches]
        sizes = (batch.offset.size for batch in self.batches)
        firsts = [max(n for n in NODES[:5] if n == 5 or n**q * size < FREE) for size in sizes]
        self.nodes = np.outer(firsts, [1] * q)

    @np.errstate(all="ignore")
    def at(self, theta: Floats, /) -> Point:
        total, self.errors = Point(0.0, 0 * theta, 0.0), np.zeros(self.nodes.shape)
        self.starts = self.starts.copy()
        for j, (batch, counts) in enumerate(zip(self.batches, self.nodes)):
            integrand = Integrand(self.rows, batch, theta)
            # Any centre gives the integral, and one that is near the mode gives it as quickly.
            self.starts[j], R = modes, _ = integrand.modes(self.starts[j], 0.1)
            _, width, length = batch.columns.shape
            size = len(gauss_hermite(*counts)[0])
            for some in pieces(len(modes), CACHED // (max(size, width) * max(length, width))):
                point, error = integrand.integral(some, modes[some], R[some], counts)
                total, self.errors[j] = total + point, self.errors[j] + error
        self.error = self.errors.sum()
        return total

    def refine(self) -> bool:
        if self.error <= TOLERANCE:
            return False
        self.nodes = self.nodes.copy()
        for j, way in np.argwhere(self.errors > TOLERANCE / self.errors.size):
            count = self.nodes[j, way]
            self.nodes[j, way] = next((more for more in NODES if more > count), count)
            most = min(MOST_NODES, MOST_VALUES / self.batches[j].offset.shape[1])
            if count == NODES[-1] or len(gauss_hermite(*self.nodes[j])[0]) > most:
                raise FitError(
                    f"The integral over the random effects has not settled with {count:,} "
                    "nodes in one direction, which is the limit. That happens where the effects "
                    "vary widely and many groups have one outcome only. Fit fewer random terms, or "
                    "use strata() or robust(cluster=...)."
                )
        return True

    def posterior(
        self, theta: Floats, codes: list[Indices], Z: Floats, with_variances: bool = False
    ) -> tuple[Floats, Any]:
        # For each group, the mode of b and a factor of its covariance.
        L, count = self.rows.split(theta)[1], self.rows.sizes[0]
        modes, factors = np.empty((count, len(L))), np.empty((count, *L.shape))
        for batch, start in zip(self.batches, self.starts):
            u, R = Integrand(self.rows, batch, theta).modes(start, 1e-9)
            modes[batch.groups], factors[batch.groups] = u[batch.places] @ L.T, L @ R[batch.places]
        variances = (
            np.square(Z[:, None] @ factors[codes[0]]).sum(axis=(1, 2)) if with_variances else None
        )
        return np.vecdot(Z, modes[codes[0]]), variances
