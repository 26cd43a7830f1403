"""The recession cone of separating directions, and the sign of x'd all over it (chapter 7).

By Farkas' lemma, either some direction of the cone has t'd < 0, or t is a sum of the rows with
weights that are not negative. Least squares in floating point proposes one or the other, and the
proposal is then checked with a margin for rounding. Failing that, `exact` decides.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Dense, Floats, Indices, Mask, Matrix, for_products
from binomlit.data.rows import Block, Rows
from binomlit.fitting.constrained import least_distance, nonnegative_fit
from binomlit.fitting.information import ascent_factor
from binomlit.fitting.separation.exact import ExactPlane, Simplex, whole
from binomlit.fitting.separation.sides import Plane, in_pieces, keep, side, uneven, worst_rows

# In the search for a direction, each row keeps this share of its margin at the interior point. A
# larger one can be met only by magnifying the whole direction, and then very many rows bind.
KEPT = 1e-6


class Subspace(NamedTuple):
    """The directions d = vectors @ z."""

    free: Indices  # the columns in which d is z itself
    vectors: Any  # dense, except within a `Search`
    slack: Any  # bounds the error in each entry of the vectors

    def plane(self, z: Floats, leniency: float = 1.0) -> Plane:
        return Plane(self.vectors @ z, leniency * (self.slack @ np.abs(z)))

    def reduced(self, entries: Any) -> tuple[Any, Any]:
        """Rows as functions of z, and the error in those."""
        values, noise = entries @ self.vectors, abs(entries) @ self.slack
        return values * (abs(values) > noise), noise


@dataclass(eq=False)
class Cone:
    """The directions that lower no row's likelihood.

    `plane` is that of the one with z = `interior`. It passes through the rows that overlap, and
    leaves all the others, the separated rows, strictly on their own sides.
    """

    rows: Rows  # sided
    columns: Indices  # those that are not aliased
    subspace: Subspace
    interior: Floats
    plane: Plane | ExactPlane

    def signs(self, X: Matrix) -> Floats:
        """For each row: 0 if x'd = 0 all over the cone, ±1 if it has one sign, nan if both.

        Implements: separation-limits (chapter 7).
        """
        # Rows with one value along an uneven direction are one question, asked many times.
        _, vectors, _ = self.subspace
        scale = self.rows.column_scale() @ np.abs(vectors)
        keys = X.times(vectors @ (uneven(len(scale)) / scale))
        _, distinct, places = np.unique(keys, return_index=True, return_inverse=True)
        signs = [self._signs(entries) for _, entries in in_pieces(X, distinct, 1024)]
        return np.concatenate([np.zeros(0), *signs])[places]

    @np.errstate(all="ignore")
    def _signs(self, entries: Floats) -> Floats:
        if len(self.interior) == 1:
            return np.sign(self.subspace.reduced(entries)[0] @ self.interior)
        signs = np.sign(self.plane.margins(Dense(entries)))
        targets, noise = self._search.span.reduced(entries * np.where(signs < 0, -1, 1)[:, None])
        signs = np.where(targets.any(axis=1), np.where(signs == 0, np.nan, signs), 0.0)
        # Each sign holds at the interior point. The proof that it holds everywhere, or a point
        # where it fails, often settles other rows as well.
        pending = np.flatnonzero(np.abs(signs) == 1)
        while len(pending):
            holds, fails = self._search.settle(targets, noise, pending)
            if not (holds[0] or fails[0]):
                against = self._simplex.against(whole(signs[pending[0]] * entries[pending[0]]))
                holds[0], fails[0] = against is None, against is not None
            signs[pending[fails]] = np.nan
            pending = pending[~(holds | fails)]
        return signs

    @cached_property
    def _search(self) -> "Search":
        plane = self.plane
        separated = self.rows.derive(lambda block: keep(block, plane.margins(block.X) != 0))
        return Search(separated, self.subspace, self.interior)

    @cached_property
    def _simplex(self) -> Simplex:
        return Simplex(self.rows, len(self.subspace.vectors), self.columns)


class Search:
    """Looks for either of Farkas' two proofs, among a pool of the separated rows.

    The pool holds each row as a function of z, and then its errors. Rows join it as they are found
    to be broken, and stay while they are of use. In a sparse design, the rows that use a target's
    rarest column join too. So a level of a large factor is settled without a look at the others.
    """

    def __init__(self, rows: Rows, subspace: Subspace, interior: Floats) -> None:
        self.rows, self.interior = rows, interior
        self.span = Subspace(subspace.free, *map(for_products, subspace[1:]))
        vectors, inside = self.span.vectors, self.span.vectors @ interior
        gram = rows.total(lambda block: block.X.gram(block.X.times(inside) ** -2.0))
        # The axes of Dikin's ellipsoid: the moves that change the margins least.
        self.axes = ascent_factor(vectors.T @ gram @ vectors)
        self.most = 5 + 2 * int(np.count_nonzero(gram)) // len(gram)
        self.pool, sparse = self._broken_by(0 * interior), scipy.sparse

        parts = [sparse.csr_array((1, len(gram)))]
        if np.count_nonzero(gram) < gram.size / 4:
            parts += rows.each(
                lambda b: sparse.diags_array(side(b)) @ sparse.csr_array(b.X.entries())
            )
        entries = sparse.vstack(parts, "csr")
        reduced = self.span.reduced(entries[np.argsort(entries @ inside)])
        self.by_row = sparse.hstack([sparse.csr_array(part) for part in reduced], "csr")
        self.by_column = sparse.csc_array(reduced[0])

    def settle(self, targets: Floats, noise: Floats, pending: Indices) -> tuple[Mask, Mask]:
        """Which of the pending targets are proved positive all over the cone, and which not.

        The search is for the first of them. The others are tried against what it finds.
        """
        holds, fails = np.zeros((2, len(pending)), dtype=bool)
        target, tried = targets[pending[0]], pending[: 1 + 100_000 // len(self.interior) ** 2]
        own = self._sharing(target)
        self.pool = np.vstack([self.pool[: 2 * self.most], own])
        if len(own):
            holds[: len(tried)] = self._are_sums(
                targets[tried], noise[tried], np.arange(len(self.pool))
            )
        while not holds[0] and len(self.pool) < 200 * self.most:
            # The nearest point to the interior at which the target is negative and the pool is not.
            rows = np.vstack([-target, self.pool[:, : len(target)]])
            margins = rows @ self.interior
            normals = for_products(rows / np.abs(margins)[:, None]) @ self.axes
            move, weights = least_distance(normals, KEPT - np.sign(margins))
            point = self.interior + self.axes @ move
            binding = np.union1d(0, np.flatnonzero((weights[1:] > 0) | np.isnan(move[0])))
            holds[: len(tried)] = self._are_sums(targets[tried], noise[tried], binding)
            if holds[0] or not len(broken := self._broken_by(point)):
                return holds, fails if holds[0] else self._least(
                    targets[pending], noise[pending], point
                ) < 0
            self.pool = np.vstack([self.pool, broken, self._sharing(broken[-1, : len(target)])])
        return holds, fails

    def _are_sums(self, targets: Floats, noise: Floats, among: Indices) -> Mask:
        """Which targets are sums of the rows whose sum comes nearest to the first target.

        Those rows go to the front of the pool.
        """
        rows, errors = np.hsplit(self.pool[among], 2)
        sizes = np.maximum(np.abs(rows).max(axis=0), np.abs(targets[0]))
        columns = np.flatnonzero(sizes)
        scaled, aims = rows[:, columns] / sizes[columns], targets[:, columns] / sizes[columns]
        first = nonnegative_fit(scaled.T, aims[0])[0]
        used = first > 1e-12 * first.max()  # the rest only fit rounding error
        self.pool = np.vstack([self.pool[among[used]], np.delete(self.pool, among[used], axis=0)])
        inverse = np.linalg.pinv(scaled[used])
        weights = aims @ inverse
        for _ in range(2):
            weights += (aims - weights @ scaled[used]) @ inverse
        weights *= weights > 1e-14 * weights.max(axis=1, keepdims=True, initial=0)
        misses = np.abs(targets - weights @ rows[used])
        return np.all(misses <= noise + weights @ errors[used], axis=1)

    def _sharing(self, row: Floats) -> Floats:
        """The rows nearest to the plane, of those that use this one's rarest column."""
        first, last = self.by_column.indptr[self._rarest(row) + np.arange(2)]
        return self.by_row[self.by_column.indices[first:last][: 3 * self.most]].toarray()

    def _broken_by(self, z: Floats) -> Floats:
        """The rows that z leaves with the least share of their margin, if too little is left."""
        plane, inside = self.span.plane(z, 20), self.span.vectors @ self.interior

        def pull(block: Block) -> Floats:
            shares = side(block) * plane.margins(block.X) / (np.abs(block.X.times(inside)) + 1e-300)
            return side(block) * np.maximum(KEPT / 10 - shares, 0)

        return np.hstack(self.span.reduced(worst_rows(self.rows, pull, self.most)))

    def _rarest(self, targets: Floats) -> Any:
        return np.where(targets != 0, np.diff(self.by_column.indptr), np.inf).argmin(axis=-1)

    def _least(self, targets: Floats, noise: Floats, z: Floats) -> Floats:
        """How low each target is shown to go in the cone: from z, by moving its rarest column."""
        margins = self.by_row @ np.append(z, -np.abs(z))
        rates = scipy.sparse.diags_array(1 / np.maximum(margins, 1e-300)) @ self.by_column
        fastest = np.array([rates.max(axis=0).toarray(), -rates.min(axis=0).toarray()])
        leeway = 0.99 * fastest.any(axis=0) / (fastest + 1e-12 * fastest.max(axis=0) + 1e-300)
        each, columns = np.arange(len(targets)), self._rarest(targets)
        slopes = targets[each, columns]
        falls = (np.abs(slopes) - noise[each, columns]) * leeway[1 * (slopes < 0), columns]
        return targets @ z + noise @ np.abs(z) - falls
