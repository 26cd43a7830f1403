"""The side of a dividing plane on which each row must lie, and where it does (chapter 7)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from binomlit.data.matrix import Floats, Indices, Mask, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.likelihood.links import Link

# A sum this small beside its terms is a tie, blurred by rounding: 0.1 + 0.2 − 0.3.
TIE = 2e-15


def sided(rows: Rows, link: Link) -> Rows:
    """Aggregated rows, each with a success if η must not go down and a failure if not up.

    Separation depends on nothing else: not on the counts, the offset or the shape of the link.

    Implements: separation-pattern (chapter 13).
    """
    decreasing, capped = link.limits[0] > link.limits[1], link.is_constrained

    def of_block(block: Block) -> Block:
        up, down = block.successes > 0, block.failures > 0
        if decreasing:
            up, down = down, up
        return Block(block.X, up.astype(float), (down | capped).astype(float), first=block.first)

    return rows.derive(of_block)


def side(block: Block) -> Floats:
    """For sided rows: +1 if η may only go up, −1 if only down, and 0 if it must stay."""
    return block.successes - block.failures


def keep(block: Block, chosen: Mask) -> Block:
    return block.take(np.flatnonzero(chosen), block.first)


def in_pieces(X: Matrix, rows: Indices, most: int = 1 << 19) -> Iterator[tuple[Indices, Floats]]:
    """Some rows' positions and entries, a few megabytes at a time."""
    size = min((1 << 19) // max(X.shape[1], 1) + 1, most)
    for first in range(0, len(rows), size):
        piece = rows[first : first + size]
        yield piece, X.take(piece).dense()


def largest_distinct(values: Floats, keys: Floats, most: int) -> Indices:
    """The places of the largest values above zero. Equal values with equal keys count once."""
    places = np.flatnonzero(values > 0)
    return places[np.unique(values[places] + 1j * keys[places], return_index=True)[1][-most:]]


def worst_rows(rows: Rows, pull: Callable[[Block], Floats], most: int) -> Floats:
    """The different rows whose η most needs to move, each turned round if it must go down.

    `pull` gives that need for each row, with its sign: zero where there is none.
    """

    def of_block(block: Block) -> tuple[Floats, Floats, Floats]:
        pulls, keys = pull(block), block.X.times(uneven(block.X.shape[1]))
        chosen = largest_distinct(np.abs(pulls), keys, most)
        turned = np.sign(pulls[chosen, None]) * block.X.take(chosen).dense()
        return np.abs(pulls[chosen]), keys[chosen], turned

    sizes, keys, entries = map(np.concatenate, zip(*rows.each(of_block)))
    return entries[largest_distinct(sizes, keys, most)]


class Plane(NamedTuple):
    """The plane x'd = 0, for a d known to within `slack` in each entry."""

    direction: Floats
    slack: Floats

    def margins(self, X: Matrix) -> Floats:
        """x'd for each row, and exactly zero where the slack could account for it."""
        values = X.times(self.direction)
        doubtful = np.flatnonzero((values != 0) & (np.abs(values) <= X.column_scale() @ self.slack))
        for piece, entries in in_pieces(X, doubtful):
            values[piece] *= np.abs(values[piece]) > np.abs(entries) @ self.slack
        return values


def uneven(count: int) -> Floats:
    """Numbers from 1 to 2 with no simple relation among them."""
    return 1 + (1e3 * np.sin(np.arange(1.0, count + 1))) % 1
