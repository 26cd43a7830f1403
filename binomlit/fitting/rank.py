"""The rank of a design, and well-conditioned columns that span the same model (chapter 7).

A column that is nearly a combination of earlier ones is replaced by what is left of it after
regression on them, formed from the rows themselves. Repeating this either leaves a column that
stands on its own, or shows that nothing but rounding error is left: the column is aliased.
Unlike QR it needs only X'WX, so it keeps sparse and distributed designs as they are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Indices, for_products, product
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, FitError

# A column stands on its own if earlier ones leave this share of its sum of squares.
OWN_SHARE = 1e-4
# What is left is rounding error if it is this small beside the terms that cancelled. The margin
# over float64's 2e-16 allows for tables that were saved with 15 digits.
ROUNDING_SHARE = 1e-13


class Basis(NamedTuple):
    """Working coefficients θ stand for β = transform @ θ, which is zero on aliased columns."""

    transform: Floats
    aliased: tuple[int, ...] = ()
    null_space: Floats | None = None  # for each aliased column, a v with Xv = 0

    @property
    def is_plain(self) -> bool:
        """Whether θ is β. Each working column holds its own column once, and perhaps others."""
        count, width = self.transform.shape
        return count == width == np.count_nonzero(self.transform != 0)


def find_basis(
    rows: Rows,
    width: int,
    weights: Callable[[Block], Floats] | None = None,
    lengths: Floats | None = None,
) -> Basis:
    """Go through the columns of aggregated rows from left to right. Weights default to one a row.

    Where the entries are differences, `lengths` are those of the columns before any cancellation.

    Implements: aliased-ridge (chapter 7).
    """
    transform, alive = np.eye(width), np.arange(width)
    gram = _gram(rows, None, weights)
    lengths = np.sqrt(gram.diagonal()) if lengths is None else lengths
    if not np.isfinite(lengths).all():
        raise DataError("A column holds values too large to square. Rescale it.")
    for _ in range(width + 10):
        left = np.sqrt(gram.diagonal()) > ROUNDING_SHARE * (lengths @ np.abs(transform[:, alive]))
        alive, gram = alive[left], gram[np.ix_(left, left)]
        residuals = _regress_weak_columns(gram)
        if residuals is None:
            return _split(transform, alive, lengths)
        transform[:, alive] = for_products(transform[:, alive]) @ residuals
        gram = _gram(rows, transform[:, alive], weights)
    raise FitError("The rank of the design could not be settled. Centre and rescale its columns.")


def _split(transform: Floats, alive: Indices, lengths: Floats) -> Basis:
    """Part the working columns from the combinations that proved to be zero."""
    aliased = np.setdiff1d(np.arange(len(transform)), alive)
    if not len(aliased):
        return Basis(transform)
    # A column may have been regressed on one that only later proved aliased.
    for j in aliased[::-1]:
        later = j + 1 + np.flatnonzero(transform[j, j + 1 :])
        zero = _without_noise(transform[:, [j]], lengths)
        zero[j] = 1.0
        transform[:, later] -= np.outer(zero, transform[j, later])
    null_space = _without_noise(transform[:, aliased], lengths)
    return Basis(transform[:, alive], tuple(aliased.tolist()), null_space)


def _without_noise(combinations: Floats, lengths: Floats) -> Floats:
    """Zero the parts that are rounding error, so that they involve no innocent column."""
    parts = np.abs(combinations) * lengths[:, None]
    return np.where(parts < 1e-11 * parts.sum(axis=0), 0.0, combinations)


def _gram(
    rows: Rows, transform: Floats | None, weights: Callable[[Block], Floats] | None
) -> Floats:
    @np.errstate(over="ignore", invalid="ignore")
    def of_block(block: Block) -> Floats:
        X = block.X if transform is None else product(block.X, transform)
        return X.gram(np.ones(X.shape[0]) if weights is None else weights(block))

    return rows.total(of_block)


def _regress_weak_columns(gram: Floats) -> Floats | None:
    """The transform that takes earlier strong columns out of each weak one, if any is weak."""
    width = len(gram)
    factor, failed = scipy.linalg.lapack.dpotrf(gram)
    if not failed and (factor.diagonal() ** 2 > OWN_SHARE * gram.diagonal()).all():
        return None
    # Cholesky's method a row at a time, passing over the weak columns.
    factor, strong = np.zeros_like(gram), np.zeros(width, dtype=bool)
    for j in range(width):
        row = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        strong[j] = row[0] > OWN_SHARE * gram[j, j]
        if strong[j]:
            factor[j, j:] = row / np.sqrt(row[0])
    residuals = np.eye(width)
    residuals[np.ix_(strong, ~strong)] = -scipy.linalg.solve_triangular(
        factor[np.ix_(strong, strong)], factor[np.ix_(strong, ~strong)]
    )
    return None if strong.all() else residuals
