"""The recession cone of separating directions, and the sign of x'd all over it (chapter 7).

By Farkas' lemma, either some direction of the cone has t'd < 0, or t is a sum of the rows with
weights that are not negative. The simplex method in floating point proposes one or the other, and
the proposal is then checked with a margin for rounding. Failing that, `exact` decides.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Dense, Floats, Indices, Mask, Matrix, for_products
from binomlit.data.rows import Block, Rows
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.separation.exact import ExactPlane, Simplex, whole
from binomlit.fitting.separation.sides import TIE, Plane, in_pieces, keep, side, uneven

# A smaller rate of change along an edge of unit length is taken for rounding error.
LEAST_RATE = 1e-9
# The most steps of gradient descent. It is tried at the outset in a wide design, and after any
# simplex search that took more pivots than that.
MOST_STEPS = 200


class Subspace(NamedTuple):
    """The directions d = vectors @ z."""

    free: Indices  # the columns in which d is z itself
    vectors: Floats
    slack: Floats  # bounds the error in each entry of the vectors

    def plane(self, z: Floats) -> Plane:
        return Plane(self.vectors @ z, self.slack @ np.abs(z))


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

    @cached_property
    def separated_rows(self) -> Rows:
        plane = self.plane
        return self.rows.derive(lambda block: keep(block, plane.margins(block.X) != 0))

    def signs(self, X: Matrix) -> Floats:
        """For each row: 0 if x'd = 0 all over the cone, ±1 if it has one sign, nan if both.

        Implements: separation-limits (chapter 7).
        """
        # Rows with one value along an uneven direction are one question, asked many times.
        keys = X.times(self._mixture)
        _, distinct, places = np.unique(keys, return_index=True, return_inverse=True)
        signs = [np.zeros(0)]
        for _, entries in in_pieces(X, distinct):
            signs += [self._signs(entries[i : i + 1024]) for i in range(0, len(entries), 1024)]
        return np.concatenate(signs)[places]

    def _signs(self, entries: Floats) -> Floats:
        targets, noise = self._reduced(entries)
        if len(self.interior) == 1:
            return np.sign(targets @ self.interior)
        signs = np.sign(self.plane.margins(Dense(entries)))
        signs = np.where(targets.any(axis=1), np.where(signs == 0, np.nan, signs), 0.0)
        # Each sign holds at the interior point. The proof that it holds everywhere, or a point
        # where it fails, often settles other rows as well.
        pending = np.flatnonzero(np.abs(signs) == 1)
        targets[pending] *= signs[pending, None]
        pending = pending[np.argsort(signs[pending], kind="stable")]  # like ones end nearby
        vertex = self._vertex
        uses_gradient = 5 * len(self.interior) > MOST_STEPS and not vertex.pivots
        while len(pending):
            holds, fails = np.zeros((2, len(pending)), dtype=bool)
            target, pivots = targets[pending[0]], vertex.pivots
            point = self._projected_gradient(target) if uses_gradient else None
            if point is None:
                point = self._counterexample(target)
                uses_gradient = vertex.pivots - pivots > max(MOST_STEPS, len(target) // 2)
            if point is None:
                tried = pending[: 1 + 100_000 // len(target) ** 2]
                holds[: len(tried)] = vertex.are_sums(targets[tried], noise[tried])
            else:
                fails = (targets @ point < -(noise @ np.abs(point)))[pending]
            if not (holds[0] or fails[0]) and pivots:
                vertex.restart()
            elif not (holds[0] or fails[0]):
                against = self._simplex.against(whole(signs[pending[0]] * entries[pending[0]]))
                holds[0], fails[0] = against is None, against is not None
            signs[pending[fails]] = np.nan
            pending = pending[~(holds | fails)]
        return signs

    def _counterexample(self, target: Floats) -> Floats | None:
        """A point of the cone where the target is negative, from an edge that never ends."""
        interior = self.interior * self._scale
        while (edge := self._vertex.descend(target)) is not None and target @ interior > 0:
            # Going part of the way to the interior gives each row a margin beyond rounding.
            point = edge - interior * (0.1 * (target @ edge) / (target @ interior))
            rows, noise = self._nearest(point / self._scale, only_broken=True)
            if not len(rows):
                return point
            if not (rows @ edge < -2 * LEAST_RATE).any():
                break
            self._vertex.add(rows, noise)
        return None

    def _projected_gradient(self, target: Floats) -> Floats | None:
        """A point of the cone where the target is negative, if one is easy to find.

        Move until it is negative, then hold it there and push back the rows that were crossed,
        by accelerated gradient descent. In a wide dense design that settles most signs: with 1,200
        rows and 300 Gaussian columns, 150 times as fast as the simplex method alone.
        """
        interior, axes, vertex = self.interior * self._scale, self._ellipsoid, self._vertex
        if axes is None or not target @ interior > 0:
            return None
        way = axes @ (target @ axes)
        way /= target @ way
        point = before = interior - 1.01 * (target @ interior) * way
        margins = vertex.pool @ interior
        for step in range(MOST_STEPS):
            shares = vertex.pool @ point / margins
            if shares.min() > 1e-3:
                rows, noise = self._nearest(point / self._scale, only_broken=True)
                if not len(rows):
                    return point
                vertex.add(rows, noise)
                margins = vertex.pool @ interior
                continue
            push = axes @ ((vertex.pool.T @ (np.maximum(0.1 - shares, 0) / margins)) @ axes)
            after = point + push - (target @ push) * way
            point, before = after + (after - before) * step / (step + 3), after
        return None

    @cached_property
    def _ellipsoid(self) -> Floats | None:
        """The axes of Dikin's ellipsoid: the moves that change the margins least."""
        direction = self.subspace.vectors @ self.interior
        vectors = self.subspace.vectors / self._scale
        gram = self.separated_rows.total(
            lambda block: block.X.gram(block.X.times(direction) ** -2.0)
        )
        return inverse_factor(vectors.T @ gram @ vectors)

    def _nearest(self, z: Floats, only_broken: bool) -> tuple[Floats, Floats]:
        """The different separated rows that a direction leaves with the least margin."""
        plane, mixture, most = self.subspace.plane(z), self._mixture, 2 * len(z) + 50

        def of_block(block: Block) -> tuple[Floats, Floats, Floats]:
            margins = side(block) * plane.margins(block.X)
            keys = side(block) * block.X.times(mixture)
            rows = np.flatnonzero((margins <= 0) | (not only_broken))
            rows = rows[_least_distinct(margins[rows], keys[rows], most)]
            return margins[rows], keys[rows], side(block)[rows, None] * block.X.take(rows).dense()

        margins, keys, entries = map(np.concatenate, zip(*self.separated_rows.each(of_block)))
        values, noise = self._reduced(entries[_least_distinct(margins, keys, most)])
        size = np.abs(values).max(axis=1, keepdims=True, initial=TIE * TIE)
        return values / size, noise / size

    def _reduced(self, entries: Floats) -> tuple[Floats, Floats]:
        """Rows as functions of z, and the error in those, with z in units of like effect."""
        used = entries.any(axis=0)
        rows = for_products(entries[:, used])
        values, noise = rows @ self.subspace.vectors[used], abs(rows) @ self.subspace.slack[used]
        return values * (np.abs(values) > noise) / self._scale, noise / self._scale

    @cached_property
    def _scale(self) -> Floats:
        return self.rows.column_scale() @ np.abs(self.subspace.vectors)

    @cached_property
    def _mixture(self) -> Floats:
        return self.subspace.vectors @ (uneven(len(self.interior)) / self._scale)

    @cached_property
    def _vertex(self) -> "Vertex":
        return Vertex(*self._nearest(self.interior, only_broken=False))

    @cached_property
    def _simplex(self) -> Simplex:
        return Simplex(self.rows, len(self.subspace.vectors), self.columns)


def _least_distinct(margins: Floats, keys: Floats, most: int) -> Indices:
    distinct = np.unique(keys, return_index=True)[1]
    return distinct[np.argsort(margins[distinct])[:most]]


class Vertex:
    """The simplex method in floating point, on a pool of constraints a'z ≥ 0.

    Moving each constraint off the origin by an arbitrary amount turns the cone into a polyhedron
    with many vertices, which runs off to infinity in the same directions. Each search starts at the
    vertex where the last one ended, which is what makes a thousand questions affordable. An edge
    raises its own row, its owner, at rate one, and leaves the owners of the other edges alone.
    """

    def __init__(self, rows: Floats, noise: Floats) -> None:
        self.rows, self.noise = rows, noise  # each with a largest entry of one, and its errors
        self.pool = for_products(rows)
        self.restart()

    def restart(self) -> None:
        """Forget the vertex, and with it the rounding error that the pivots have gathered."""
        width = self.pool.shape[1]
        self.edges, self.lengths = np.eye(width), np.ones(width)
        self.owners = np.full(width, -1)  # places in the pool; an edge may have no owner yet
        self.pivots = 0

    def add(self, rows: Floats, noise: Floats) -> None:
        self.rows, self.noise = np.vstack([self.rows, rows]), np.vstack([self.noise, noise])
        self.pool = for_products(self.rows)

    def descend(self, target: Floats) -> Floats | None:
        """An endless edge that lowers the target, or None at the vertex where it is least."""
        room = uneven(len(self.rows))
        room[self.owners[self.owners >= 0]] = 0.0
        for _ in range(100 + 50 * len(target)):
            slopes = self._along(target) / self.lengths
            gains = np.where(self.owners < 0, np.abs(slopes), -slopes)
            j = gains.argmax()
            if not gains[j] > LEAST_RATE * np.abs(target).max():
                break
            edge = -np.sign(slopes[j]) * self.edges[j] / self.lengths[j]
            rates = self.pool @ edge
            ahead = np.flatnonzero(rates < -LEAST_RATE)
            if not len(ahead):
                return edge
            first = ahead[(room[ahead] / rates[ahead]).argmax()]
            room = np.maximum(room - rates * (room[first] / rates[first]), 0.0)
            self._pivot(j, first)
        return None

    def are_sums(self, targets: Floats, noise: Floats) -> Mask:
        """Which targets are sums, with positive weights, of the rows that meet at this vertex."""
        used = np.flatnonzero((self._along(targets[0]) > 0) & (self.owners >= 0))
        rows, edges = self.rows[self.owners[used]], self.edges[used]
        weights = targets @ edges.T
        for _ in range(2):
            weights += (targets - weights @ rows) @ edges.T
        weights *= weights > 1e-14 * weights.max(axis=1, keepdims=True, initial=0)
        allowed = noise + weights @ self.noise[self.owners[used]]
        return np.all(np.abs(targets - weights @ rows) <= allowed, axis=1)

    def _along(self, row: Floats) -> Floats:
        used = np.flatnonzero(row)
        along = self.edges[:, used] @ row[used] if 20 * len(used) < len(row) else self.edges @ row
        return along * (np.abs(along) > 1e-13 * self.lengths * np.abs(row).max())

    def _pivot(self, j: Any, entering: Any) -> None:
        along = self._along(self.rows[entering])
        edge = self.edges[j] / along[j]
        moved: Any = np.flatnonzero(along)
        if 8 * len(moved) < len(along):
            self.edges[moved] -= np.outer(along[moved], edge)
        else:
            self.edges = scipy.linalg.blas.dger(
                -1.0, edge, along, a=self.edges.T, overwrite_a=True
            ).T
            moved = slice(None)
        self.edges[j], self.owners[j] = edge, entering
        self.lengths[moved] = np.sqrt(np.vecdot(self.edges[moved], self.edges[moved]))
        self.pivots += 1
