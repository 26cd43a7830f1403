"""Arrays and design matrices. Kinds of data differ only in how Xβ, X'v and X'WX are formed."""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def everywhere(flags: Any) -> bool:
    """`flags.all()`, whose overhead would be a fifth of the time of a small fit."""
    return bool(flags) if flags.ndim == 0 else np.count_nonzero(flags) == flags.size


def for_products(rows: Floats) -> Any:
    """The rows of a large factor are nearly all zeros, and multiply faster as a sparse matrix."""
    is_sparse = rows.size >= 2e4 and rows.size >= 20 * np.count_nonzero(rows)
    return scipy.sparse.csr_array(rows) if is_sparse else rows


class Matrix(ABC):
    """Some rows of a design. β and v may have a leading axis, for several products at once."""

    shape: tuple[int, int]
    block_rows = 1 << 16  # how many rows to work on at a time

    @abstractmethod
    def times(self, beta: Floats) -> Floats:
        """Xβ, as a new array."""

    @abstractmethod
    def transpose_times(self, values: Floats) -> Floats:
        """X'v."""

    @abstractmethod
    def take(self, rows: slice | Indices) -> "Matrix":
        """Those rows, in the same storage."""

    def gram(self, weights: Floats) -> Floats:
        """X'WX. Weights may be negative."""
        return self.transpose_times(self.dense().T * weights)

    def column_scale(self) -> Floats:
        """The largest absolute value in each column; not finite if any entry is not."""
        return np.abs(self.dense()).max(axis=0, initial=0.0)

    def entries(self) -> Any:
        """The entries, which must not be written to: a SciPy sparse array, if most are zero."""
        return self.times(np.eye(self.shape[1])).T

    def dense(self) -> Floats:
        """The entries as a NumPy array. Meant for a few rows."""
        entries = self.entries()
        return entries if isinstance(entries, np.ndarray) else entries.toarray()

    def distinct(self) -> "tuple[Matrix, Indices] | None":
        """The different rows and each row's place among them, if the storage knows them."""
        return None

    def row_squares(self, cov_factor: Floats) -> Floats:
        """x'Vx for each row x, where V = R R' for the factor R. Squaring last keeps the digits."""
        # A few columns of R at a time, so that a wide design needs no array as large as itself.
        firsts = range(0, max(cov_factor.shape[1], 1), 64)
        parts = (self.times(cov_factor[:, first : first + 64].T) for first in firsts)
        return reduce(np.add, (np.einsum("ji,ji->i", part, part) for part in parts))


# Up to this many entries, the number of NumPy calls matters more than the arithmetic.
SMALL = 1 << 15


class Dense(Matrix):
    """An array, in memory or mapped from a file.

    A large one may hold float32 or integers. NumPy then widens only the block in hand.
    """

    def __init__(self, array: Floats) -> None:
        self.array = array
        self.shape = (array.shape[0], array.shape[1])

    def times(self, beta: Floats) -> Floats:
        return beta @ self.array.T

    def transpose_times(self, values: Floats) -> Floats:
        # Other threads run during `dot`, but wait for an `@` whose result is short.
        return values.dot(self.array) if self.array.flags.forc else values @ self.array

    def gram(self, weights: Floats) -> Floats:
        array = self.array
        if weights.ndim == 1 and array.size > SMALL and weights.min() >= 0:
            # BLAS does half the work for a product of a matrix with itself.
            scaled = array * np.sqrt(weights)[:, None]
            return scaled.T.dot(scaled)
        return (array.T * weights[..., None, :]) @ array

    def take(self, rows: slice | Indices) -> "Dense":
        return Dense(self.array[rows])

    def column_scale(self) -> Floats:
        array, (count, width) = self.array, self.shape
        if array.size > SMALL and array.flags.c_contiguous and count > 64:
            # NumPy reduces a row at a time, so short rows are first laid 64 to a line.
            whole = count - count % 64
            lines = array[:whole].reshape(-1, 64 * width)
            extremes = np.concatenate([lines.max(axis=0), lines.min(axis=0)])
            array = np.concatenate([extremes.reshape(-1, width), array[whole:]])
        return np.abs(array, dtype=float).max(axis=0, initial=0.0)

    @property
    def block_rows(self) -> int:  # type: ignore[override]
        # A block is read twice in a pass, and should still be in the cache the second time.
        return min(max((1 << 19) // max(self.shape[1], 1), 1 << 11), 1 << 15)

    def entries(self) -> Floats:
        return self.array.astype(float, copy=False)


class Sparse(Matrix):
    """A SciPy sparse matrix."""

    def __init__(self, array: Any) -> None:
        self.array = scipy.sparse.csr_array(array, dtype=np.float64)
        self.shape = self.array.shape

    def times(self, beta: Floats) -> Floats:
        return (self.array @ beta.T).T

    def transpose_times(self, values: Floats) -> Floats:
        return (self.array.T @ values.T).T

    def gram(self, weights: Floats) -> Floats:
        return (self.array.T @ (scipy.sparse.diags_array(weights) @ self.array)).toarray()

    def take(self, rows: slice | Indices) -> "Sparse":
        return Sparse(self.array[rows])

    def column_scale(self) -> Floats:
        largest = np.zeros(self.shape[1])
        np.maximum.at(largest, self.array.indices, np.abs(self.array.data))
        return largest

    def entries(self) -> Any:
        return self.array


class Rebased(Matrix):
    """X T for a matrix T, without copying the columns of X that T leaves as they are.

    The other columns are formed once. Their entries may be small differences of large numbers,
    and forming them afresh in each product would put new rounding errors into every pass.
    """

    def __init__(self, source: Matrix, transform: Floats) -> None:
        self.source, self.transform = source, transform
        self.shape = (source.shape[0], transform.shape[1])
        is_kept = (np.count_nonzero(transform, axis=0) == 1) & (transform.sum(axis=0) == 1)
        self.formed = source.times(transform[:, ~is_kept].T)
        # Where each column is found, among those of the source followed by those formed.
        self.places = source.shape[1] + np.cumsum(~is_kept) - 1
        self.places[is_kept] = np.nonzero(transform.T[is_kept])[1]

    def times(self, beta: Floats) -> Floats:
        width = self.source.shape[1]
        spread = np.zeros((*beta.shape[:-1], width + len(self.formed)))
        spread[..., self.places] = beta
        return self.source.times(spread[..., :width]) + spread[..., width:] @ self.formed

    def transpose_times(self, values: Floats) -> Floats:
        sums = [self.source.transpose_times(values), values @ self.formed.T]
        return np.concatenate(sums, axis=-1)[..., self.places]

    def gram(self, weights: Floats) -> Floats:
        weighted = self.formed * weights
        cross = self.source.transpose_times(weighted)
        whole = np.block([[self.source.gram(weights), cross.T], [cross, weighted @ self.formed.T]])
        return whole.take(self.places, axis=0).take(self.places, axis=1)

    def take(self, rows: slice | Indices) -> "Rebased":
        return Rebased(self.source.take(rows), self.transform)

    def column_scale(self) -> Floats:
        of_formed = np.abs(self.formed).max(axis=1, initial=0.0)
        return np.append(self.source.column_scale(), of_formed)[self.places]


def product(X: Matrix, transform: Floats) -> Matrix:
    """X T, formed in full if it is small or if no column of X is kept as it is."""
    if X.shape[0] * transform.shape[1] > SMALL and (transform.sum(axis=0) == 1).any():
        return Rebased(X, transform)
    return Dense(X.times(transform.T).T)
