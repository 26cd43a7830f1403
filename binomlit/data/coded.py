"""Designs that hold a code for each row: the level of a factor, or which of a few rows it is."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Indices, Matrix, Sparse

# With weights it gives floats, which NumPy's annotations do not say.
_totals: Callable[[Indices, Floats, int], Any] = np.bincount


class Slot(NamedTuple):
    """Columns of which each row uses at most one. Code 0 is none of them, and 1 is the first."""

    columns: Indices
    codes: Indices
    values: Floats | None = None  # the entry in each row, if it is not 1

    def scaled(self, by: Floats) -> Floats:
        return by if self.values is None else by * self.values

    def sums(self, by_row: Floats) -> Floats:
        """The inner product of each column with a vector."""
        return _totals(self.codes, self.scaled(by_row), len(self.columns) + 1)[1:]

    def crossed(self, other: "Slot", weights: Floats) -> Floats:
        """The weighted inner products of two slots' columns, which are a two-way table of sums."""
        length, width = len(self.columns) + 1, len(other.columns) + 1
        cells = self.codes * width + other.codes
        table = _totals(cells, other.scaled(self.scaled(weights)), length * width)
        return table.reshape(length, width)[1:, 1:]


class Factored(Matrix):
    """The work for a row depends on the number of slots, whatever the number of levels."""

    def __init__(self, numbers: Floats, columns: Indices, slots: Sequence[Slot]) -> None:
        self.numbers = numbers  # the dense columns, one in each row of this array
        self.columns = columns  # where they stand in the design
        self.slots = slots
        self.shape = (numbers.shape[1], len(columns) + sum(len(slot.columns) for slot in slots))
        # Each block fills a whole X'WX, which should cost less than going through its rows.
        self.block_rows = max(1 << 15, self.shape[1] ** 2 // 8)

    def times(self, beta: Floats) -> Floats:
        eta = beta[..., self.columns] @ self.numbers
        for slot in self.slots:
            by_code = np.zeros((*beta.shape[:-1], len(slot.columns) + 1))
            by_code[..., 1:] = beta[..., slot.columns]
            eta += slot.scaled(by_code.take(slot.codes, axis=-1))
        return eta

    def transpose_times(self, values: Floats) -> Floats:
        sums = np.empty((*values.shape[:-1], self.shape[1]))
        sums[..., self.columns] = values @ self.numbers.T
        for one in np.ndindex(values.shape[:-1]):
            for slot in self.slots:
                sums[one][slot.columns] = slot.sums(values[one])
        return sums

    def gram(self, weights: Floats) -> Floats:
        gram = np.zeros((self.shape[1], self.shape[1]))
        gram[self.columns] = gram.T[self.columns] = self.transpose_times(self.numbers * weights)
        for place, slot in enumerate(self.slots):
            gram[slot.columns, slot.columns] = slot.sums(slot.scaled(weights))
            for other in self.slots[:place]:
                cells = np.ix_(slot.columns, other.columns)
                gram[cells] = gram.T[cells] = slot.crossed(other, weights)
        return gram

    def take(self, rows: slice | Indices) -> "Factored":
        slots = [
            Slot(columns, codes[rows], None if values is None else values[rows])
            for columns, codes, values in self.slots
        ]
        return Factored(self.numbers[:, rows], self.columns, slots)

    def column_scale(self) -> Floats:
        largest = np.empty(self.shape[1])
        largest[self.columns] = np.abs(self.numbers).max(axis=1, initial=0.0)
        for slot in self.slots:
            by_code = np.zeros(len(slot.columns) + 1)
            np.maximum.at(by_code, slot.codes, np.abs(slot.scaled(np.ones(self.shape[0]))))
            largest[slot.columns] = by_code[1:]
        return largest

    def row_squares(self, cov_factor: Floats) -> Floats:
        """Split by Pythagoras, into the span of the factor's other rows and a remainder."""
        widest = max(self.slots, key=lambda slot: len(slot.columns))
        others = np.delete(cov_factor, widest.columns, axis=0)
        if 2 * len(others) > cov_factor.shape[1] or self.shape[0] < len(cov_factor):
            return super().row_squares(cov_factor)
        span = np.linalg.qr(others.T).Q
        inside = cov_factor @ span
        outside = cov_factor[widest.columns] - inside[widest.columns] @ span.T
        by_code = np.append(0.0, np.vecdot(outside, outside))
        return super().row_squares(inside) + widest.scaled(widest.scaled(by_code[widest.codes]))

    def entries(self) -> Any:
        count = self.shape[0]
        columns = [np.full(count, column) for column in self.columns]
        columns += [np.append(0, slot.columns)[slot.codes] for slot in self.slots]
        values = np.array([*self.numbers, *(s.scaled(np.sign(s.codes)) for s in self.slots)])
        used = np.nonzero(values)
        return scipy.sparse.csr_array(
            (values[used], (used[1], np.array(columns)[used])), self.shape
        )


class Recoded(Matrix):
    """Z T for a sparse T, where each row of Z has at most one entry among those a column of T uses.

    No entry of the product is a sum, so nothing cancels and it need never be formed.
    """

    def __init__(self, source: Matrix, coding: Any) -> None:
        self.source, self.coding = source, coding
        self.shape = (source.shape[0], coding.shape[1])
        self.block_rows = source.block_rows

    def times(self, beta: Floats) -> Floats:
        return self.source.times(beta @ self.coding.T)

    def transpose_times(self, values: Floats) -> Floats:
        return self.source.transpose_times(values) @ self.coding

    def gram(self, weights: Floats) -> Floats:
        return self.coding.T @ self.source.gram(weights) @ self.coding

    def take(self, rows: slice | Indices) -> "Recoded":
        return Recoded(self.source.take(rows), self.coding)

    def column_scale(self) -> Floats:
        return Sparse(self.coding * self.source.column_scale()[:, None]).column_scale()

    def row_squares(self, cov_factor: Floats) -> Floats:
        return self.source.row_squares(self.coding @ cov_factor)

    def entries(self) -> Any:
        return self.source.entries() @ self.coding


class Repeated(Matrix):
    """Row i is row places[i] of the source, which may also have rows that never occur."""

    def __init__(self, source: Matrix, places: Indices) -> None:
        self.source, self.places = source, places
        self.shape = (len(places), source.shape[1])
        # Rows merge only within a block, so each block costs a pass over the whole source.
        self.block_rows = max(1 << 20, 16 * source.shape[0])

    def times(self, beta: Floats) -> Floats:
        return self.source.times(beta).take(self.places, axis=-1)

    def transpose_times(self, values: Floats) -> Floats:
        return self.source.transpose_times(self._merged(values))

    def gram(self, weights: Floats) -> Floats:
        return self.source.gram(self._merged(weights))

    def take(self, rows: slice | Indices) -> Matrix:
        places = self.places[rows]
        if len(places) <= self.source.shape[0]:
            return self.source.take(places)
        return Repeated(self.source, places)

    def column_scale(self) -> Floats:
        return self.source.take(np.flatnonzero(np.bincount(self.places))).column_scale()

    def entries(self) -> Any:
        return self.source.entries()[self.places]

    def distinct(self) -> tuple[Matrix, Indices]:
        return self.source, self.places

    def row_squares(self, cov_factor: Floats) -> Floats:
        return self.source.row_squares(cov_factor)[self.places]

    def _merged(self, values: Floats) -> Floats:
        sums = np.empty((*values.shape[:-1], self.source.shape[0]))
        for one in np.ndindex(values.shape[:-1]):
            sums[one] = np.bincount(self.places, values[one], self.source.shape[0])
        return sums
