"""Each cluster's block of the hat matrix, and Bell and McCaffrey's correction for it (chapter 9).

With RR' = (X'WX)⁻¹, the rows of Z = W^½ X R have Z'Z = I, and a cluster's block is Z_g Z_g'. Beside
a factor of many levels R is nearly all zeros. It is then a sparse array, as is all that it makes.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from binomlit.data.matrix import Dense, Floats, Indices, Mask, Matrix, Sparse, for_products
from binomlit.data.progress import progress_bar
from binomlit.data.rows import Block, Rows

# A leverage this near to one is one: the residual there is rounding error.
NEARLY_ONE = 1e-6
# So few rows are quick to rotate, and so many numbers are rotated at once.
FEW_ROWS, MOST_ENTRIES = 2000, 1 << 24
# Up to these leverages a series takes the place of the rotation, which is dearer in a wide design.
MILD, MILD_IF_WIDE = 0.05, 0.5


class Clusters(NamedTuple):
    """The hat matrix's diagonal blocks, for clusters with equally many rows.

    Rotating a cluster's rows makes its block diagonal, and leaves at most as many rows as there are
    coefficients. Where the block is small, a diagonal bound on it may stand in for that. Arrays
    have an axis for the clusters, and some a second for their rows.
    """

    X: Matrix
    cov_factor: Any  # the rows of Z are scale × X @ cov_factor
    scale: Floats
    leverage: Floats
    copies: Floats  # how many times each cluster occurs
    variance: Floats  # of each cluster's errors, as a multiple of that of independent trials
    kurtosis: Floats  # their excess kurtosis, which is large where events are rare

    @property
    def has_residual(self) -> Mask:
        return self.leverage < 1 - NEARLY_ONE

    @property
    def inflation(self) -> Floats:
        """1 / (1 − leverage), or zero where there is no residual to inflate."""
        return self.has_residual / np.maximum(1 - self.leverage, NEARLY_ONE)

    @property
    def cap(self) -> Floats:
        """The factor on each cluster's squared share of the variance."""
        return self.variance**2 * np.maximum(self.kurtosis, 1) / 2

    def pieces(self, most_rows: int) -> Iterator["Clusters"]:
        """The same clusters, a few at a time."""
        count, size = self.scale.shape
        step = max(most_rows // size, 1)
        for i in range(0, count, step):
            X = self.X.take(slice(i * size, (i + step) * size))
            yield Clusters(X, self.cov_factor, *(values[i : i + step] for values in self[2:]))

    def times(self, vectors: Floats) -> Floats:
        """Z a for each a along the last axis."""
        products = self.X.times(vectors.reshape(-1, vectors.shape[-1]) @ self.cov_factor.T)
        return products.reshape(*vectors.shape[:-1], *self.scale.shape) * self.scale

    def gram(self, weights: Floats | Mask) -> Floats:
        """Σ weight z z' over the rows z of Z, copies included."""
        weights = self.copies[:, None] * self.scale**2 * weights
        return self.cov_factor.T @ self.X.gram(weights.ravel()) @ self.cov_factor

    def bounding_grams(self) -> Floats:
        greatest = (self.leverage * self.has_residual).max(axis=1, keepdims=True)
        factors = self.inflation, self.has_residual * self.cap[:, None]
        return np.stack([self.gram(greatest * factor) for factor in factors])


def corrected(
    scores: Any, rows: Rows, bread: Any, weights: Floats, codes: Indices, moments: Floats
) -> tuple[Any, list[Clusters]]:
    """Each cluster's score times (I − Z_g'Z_g)^−½; and the clusters, with their `moments`.

    Implements: leverage-correction (chapter 9).
    """
    parts, labels = zip(*chain(*rows.each(partial(_reduced, bread, weights, codes))))
    whole = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    batches, identity = [], for_products(np.eye(bread.shape[1]))
    for Z, owners, leverage, is_mild in _batches(whole, np.concatenate(labels)):
        ones, first = np.ones(leverage.shape), owners[:: leverage.shape[1]]
        batches.append(
            Clusters(as_matrix(Z), identity, ones, leverage, ones[:, 0], *moments[:, first])
        )
        term = scores
        for factor in _series(leverage.max()) if is_mild else [_excess(batches[-1]).ravel()]:
            term = totals(owners, factor * _along(Z, term, owners), scores.shape[0]) @ Z
            scores = scores + term
    return scores, batches


def _excess(clusters: Clusters) -> Floats:
    """(1/√(1 − h) − 1) / h, in a form that holds at h = 0."""
    factor = np.sqrt(clusters.inflation)
    return np.where(clusters.has_residual, factor**2 / (1 + factor), -1.0)


def _series(largest: float) -> Floats:
    """The ratios of the coefficients of 1/√(1 − h) = 1 + ½h + ⅜h² + ⋯, to eight digits."""
    return 1 - 0.5 / np.arange(1, np.log(1e-8) / np.log(largest + 1e-8))


def totals(owners: Indices, values: Floats, count: int) -> Any:
    """The matrix that adds up each cluster's rows, times these values."""
    starts = np.arange(len(owners) + 1)
    return sparse.csc_array((values, owners, starts), (count, len(owners)))


def _along(Z: Any, vectors: Any, owners: Indices) -> Any:
    """The product of each row with its own cluster's vector."""
    if not sparse.issparse(Z):
        return np.einsum("ik,ik->i", Z, vectors.take(owners, axis=0))
    # An entry at zero is added because SciPy gives no array for an empty selection.
    rows, columns, values = (np.append(part, 0) for part in sparse.find(Z))
    return np.bincount(rows, values * vectors.sorted_indices()[owners[rows], columns], len(owners))


def as_matrix(entries: Any) -> Matrix:
    return Sparse(entries) if sparse.issparse(entries) else Dense(entries)


def _reduced(bread: Any, weights: Floats, codes: Indices, block: Block) -> list[tuple[Any, Any]]:
    """The block's rows of Z with their clusters. Large clusters are first brought down in size."""
    owners, scale = codes[block.span], np.sqrt(weights[block.span])[:, None]
    if sparse.issparse(bread):
        return [(block.X.entries() @ bread * scale, owners)]
    Z = block.X.times(bread.T).T * scale
    if len(Z) < 4 * bread.shape[1] * np.count_nonzero(np.bincount(owners)):
        return [(Z, owners)]
    return [(Z, owners) for Z, owners, *_ in _batches(Z, owners, may_be_mild=False)]


def _batches(
    Z: Any, owners: Indices, may_be_mild: bool = True
) -> Iterator[tuple[Any, Indices, Floats, bool]]:
    """Rows with each cluster's Z_g'Z_g; their clusters; their leverages; and whether they are mild.

    Clusters of like size are padded with rows of zeros to make one batch. Mild ones stay as they
    are, since diag(|Z_g| |Z_g|' 1) bounds Z_g Z_g' closely enough. The others are rotated.
    """
    sizes, order = np.bincount(owners), np.argsort(owners, kind="stable")
    present, starts = np.flatnonzero(sizes), np.cumsum(sizes) - sizes
    bounds = np.ones(len(owners))
    if may_be_mild and len(owners) > FEW_ROWS:
        bounds = _along(abs(Z), totals(owners, bounds, len(sizes)) @ abs(Z), owners)
    is_mild = np.bincount(owners, bounds > (MILD_IF_WIDE if Z.shape[1] > 200 else MILD)) == 0
    # The sizes grow by half from one batch to the next, but a few rows all go in one.
    padded = np.ceil(1.5 ** np.ceil(np.log(sizes[present]) / np.log(1.5)))
    padded = np.clip(padded, FEW_ROWS // len(present), sizes.max()).astype(np.intp)
    with progress_bar(len(present), True, "Correcting for leverage") as bar:
        for size, mild in sorted(set(zip(padded.tolist(), is_mild[present].tolist()))):
            alike = present[(padded == size) & (is_mild[present] == mild), None]
            step = len(alike) if mild else 1 + MOST_ENTRIES // (size * (1 + min(size, Z.shape[1])))
            for chosen in np.split(alike, range(step, len(alike), step)):
                is_real = np.arange(size) < sizes[chosen]
                rows = order[is_real * (starts[chosen] + np.arange(size))]
                own = Z[rows.ravel()] * is_real.reshape(-1, 1)
                own, leverage = (
                    (own, bounds[rows] * is_real) if mild else _rotated(own, *rows.shape)
                )
                yield own, chosen.repeat(leverage.shape[1]), leverage, mild
                bar.update(len(chosen))


def _rotated(Z: Any, count: int, size: int) -> tuple[Any, Floats]:
    """Orthogonal rows with the same Z_g'Z_g, for clusters of one size; and their leverages."""
    width, is_sparse = Z.shape[1], sparse.issparse(Z)
    stack, origins = _packed(Z, count, size) if is_sparse else (Z.reshape(count, size, width), 0)
    if size > stack.shape[2] > 0:
        stack = np.linalg.qr(stack, mode="r")
    leverage, axes = np.linalg.eigh(stack @ stack.mT)
    stack = axes.mT @ stack
    if not is_sparse:
        return stack.reshape(leverage.size, width), leverage
    starts = np.arange(0, stack.size + 1, stack.shape[2])
    entries = stack.ravel(), np.broadcast_to(origins, stack.shape).ravel(), starts
    return sparse.csr_array(entries, (leverage.size, width)), leverage


def _packed(Z: Any, count: int, size: int) -> tuple[Any, Any]:
    """A stack of the clusters, each in just the columns that it uses; and which those are."""
    rows, columns, values = sparse.find(Z)
    clusters = rows.astype(np.int64) // size
    used, places = np.unique(clusters * Z.shape[1] + columns, return_inverse=True)
    places -= np.searchsorted(used, clusters * Z.shape[1])
    stack = np.zeros((count, size, places.max(initial=0) + 1))
    origins = np.zeros(stack[:, :1].shape, np.intp)
    stack[clusters, rows % size, places], origins[clusters, 0, places] = values, columns
    return stack, origins
