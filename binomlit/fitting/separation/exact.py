"""Separation in whole-number arithmetic: the simplex method, fetching only the rows it needs.

Each sided row gives a constraint a'd ≥ 0, or two of them if it must stay on the plane (chapter 7).
"""

import math
import random
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from binomlit.data.matrix import Floats, Indices, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.errors import FitError
from binomlit.fitting.separation.sides import in_pieces, worst_rows

Whole = Any  # an array of Python's integers, which never overflow

# Products of 64-bit words that one decision may spend on pivots: about a minute.
MOST_WORK = 5e9


def as_written(value: float) -> tuple[int, int]:
    """The value as a ratio. One within rounding of a short decimal is read as that decimal."""
    if value.is_integer() and abs(value) < 2**53:
        return int(value), 1
    short = f"{value:.14g}"
    is_short = abs(float(short) - value) <= 2 * math.ulp(value)
    return Fraction(short if is_short else value).as_integer_ratio()


def whole(row: Floats) -> Whole:
    """A positive multiple of the row, in whole numbers."""
    ratios = [as_written(value) for value in row.tolist()]
    common = math.lcm(*(below for _, below in ratios))
    return np.array([above * (common // below) for above, below in ratios], dtype=object)


def rounded(vector: Whole) -> Floats:
    """A positive multiple of the vector, in floating point."""
    return (vector / max(np.abs(vector).max(), 1)).astype(float)


class ExactPlane(NamedTuple):
    """The plane x'd = 0 for a d in whole numbers."""

    normal: Whole

    def margins(self, X: Matrix) -> Floats:
        """x'd for each row, roughly, but with the exact sign."""
        direction = rounded(self.normal)
        values, slack = X.times(direction), 1e-15 * (len(direction) + 2) * np.abs(direction)
        doubtful = np.flatnonzero(np.abs(values) <= X.column_scale() @ slack)
        used = np.flatnonzero(self.normal)
        normal, known = self.normal[used], dict[bytes, float]()
        for piece, entries in in_pieces(X, doubtful):
            close = np.abs(values[piece]) < np.abs(entries) @ slack
            for position, row in zip(piece[close], entries[close][:, used]):
                if (key := row.tobytes()) not in known:
                    exact = whole(row) @ normal
                    known[key] = 1e-300 * ((exact > 0) - (exact < 0))
                values[position] = known[key]
        return values


class Simplex:
    """The recession cone, explored from one vertex at a time.

    The rows of `edges` span the cone. An edge with an owner has a'd > 0 for that constraint and
    a'd = 0 for every other owner. One without is orthogonal to all the owners.
    """

    def __init__(self, rows: Rows, width: int, columns: Indices) -> None:
        self.rows = rows
        self.edges: Whole = np.eye(width, dtype=int)[columns].astype(object)
        self.owners = np.full(len(columns), -1)  # places in the pool, or −1 for none
        self.pool: Whole = np.empty((0, width), dtype=object)
        self.work = 0.0

    def interior(self) -> Whole:
        """A direction that is strict for every row for which any is. `edges` then has no excess.

        Implements: separation-program (chapter 7).
        """
        inside = np.zeros(self.edges.shape[1], dtype=object)
        while len(self.edges) and (row := self._undecided(inside)) is not None:
            direction = self.against(-row)
            if direction is None:
                # This row and some owners sum to zero, so every one of them is on the plane.
                free = self._along(row) == 0
                self.edges, self.owners = self.edges[free], self.owners[free]
            else:
                inside = inside + direction
        return inside

    def against(self, target: Whole) -> Whole | None:
        """A d in the cone with target'd < 0. If there is none, Farkas' lemma has its other case:
        the target is a sum of owners with weights that are not negative.

        Taking the earliest constraint at each choice (Bland's rule) prevents cycling.
        """
        while True:
            along = self._along(target)
            wanted = np.flatnonzero((along < 0) | ((along != 0) & (self.owners < 0)))
            if not len(wanted):
                return None
            j = wanted[self.owners[wanted].argmin()]
            if along[j] > 0:
                self.edges[j] = -self.edges[j]
            broken = self._broken_by(self.edges[j])
            if broken is None:
                return self.edges[j].copy()
            self._pivot(j, broken)

    def echelon(self) -> tuple[Indices, Floats]:
        """Some columns, and a basis for the span of the edges that is the identity in those."""
        edges, free = self.edges.copy(), []
        for j in range(len(edges)):
            free.append(np.flatnonzero(edges[j])[-1])
            _eliminate(edges, j, edges[:, free[j]].copy())
        return np.array(free), (edges.T / edges[:, free].diagonal()).astype(float)

    def _along(self, row: Whole) -> Whole:
        used = np.flatnonzero(row)
        return self.edges[:, used] @ row[used]

    def _pivot(self, j: int, entering: int) -> None:
        along = self._along(self.pool[entering])
        _eliminate(self.edges, j, along)
        self.edges[j], self.owners[j] = -self.edges[j], entering
        words = 3 + along[j].bit_length() / 64
        self.work += np.count_nonzero(along) * self.edges.shape[1] * words**2
        if self.work > MOST_WORK:
            raise FitError(
                "The data are so close to being separated that only exact arithmetic could "
                'decide, and the model is too large for that. Use fewer terms, or method="firth".'
            )

    def _broken_by(self, direction: Whole) -> int | None:
        """The place in the pool of a constraint that the direction breaks, fetched if need be."""
        used = np.flatnonzero(direction)
        for broken in np.flatnonzero(self.pool[:, used] @ direction[used] < 0)[:1]:
            return int(broken)
        plane = ExactPlane(direction)

        def pull(block: Block) -> Floats:
            margins = plane.margins(block.X)
            return -margins * np.where(margins < 0, block.successes, block.failures)

        for row in worst_rows(self.rows, pull, 1):
            self.pool = np.vstack([self.pool, whole(row)])
            return len(self.pool) - 1
        return None

    def _undecided(self, inside: Whole) -> Whole | None:
        """A constraint that `inside` does not make strict, though some edge moves it."""
        # A sum of the edges with 128-bit weights moves every row that any one of them moves.
        draw = random.Random(len(self.edges)).getrandbits
        mixture = np.array([draw(128) for _ in self.edges], dtype=object) @ self.edges
        strict, moved = ExactPlane(inside), ExactPlane(mixture)

        def pull(block: Block) -> Floats:
            is_open = (strict.margins(block.X) == 0) & (moved.margins(block.X) != 0)
            return is_open * (2 * block.successes - 1)

        return next(map(whole, worst_rows(self.rows, pull, 1)), None)


def _eliminate(edges: Whole, j: int, along: Whole) -> None:
    """Add multiples of edge j to the others, until `along` would be zero for each of them."""
    for other in np.flatnonzero(along):
        if other != j:
            combined = edges[j] * along[other] - edges[other] * along[j]
            edges[other] = combined // math.gcd(*combined)
