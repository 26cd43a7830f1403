"""Linear algebra on an information matrix: the Newton step, and the covariance (chapter 5).

Two kinds of matrix have faster methods (chapter 13): a stack of small ones, one for each data set,
and one in which many columns are the levels of a factor.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.linalg import lapack

from binomlit.data.matrix import Floats, everywhere
from binomlit.data.rows import blas_held

# Inverting X'WX loses about as many digits as its largest variance inflation factor has.
MOST_INFLATION = 1e6
# Eliminating fewer levels than this saves no time.
FEWEST_LEVELS = 200
# BLAS leaves a matrix of up to this size to one thread of its own accord.
SMALL_MATRIX = 32


def ascent_step(information: Floats, score: Floats) -> Floats:
    """Newton's step, or an uphill stand-in for it where the function is not concave.

    Implements: newton-step, ascent-direction (chapter 5).
    """
    factor = ascent_factor(information)
    if score.ndim == 1:
        return factor.dot(score.dot(factor))
    steps = np.einsum(
        "sab,sb->sa", factor, np.einsum("sab,sa->sb", factor, np.asfortranarray(score))
    )
    steps[~np.isfinite(steps).all(axis=1)] = 0.0  # it stays put, and holds up no other data set
    return steps


def ascent_factor(information: Floats) -> Floats:
    """The inverse factor of the information, or of a positive definite stand-in for it."""
    if (factor := inverse_factor(information)) is not None:
        return factor
    if not np.isfinite(information).all():
        return information * np.nan
    # Turning each eigenvalue positive keeps the step's length along a direction that curves upward.
    scale = np.sqrt(np.abs(information.diagonal()))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), 1e-14))


def inverse_factor(information: Floats) -> Floats | None:
    """An R with R R' the inverse, or None if that is not positive definite.

    R is triangular in some order of the columns, so its determinant is its diagonal's product.
    In a stack, a matrix that is not positive definite gives nan in its own place.
    """
    if information.ndim > 2:
        return _stacked_factors(information)
    if len(information) > FEWEST_LEVELS and (levels := diagonal_block(information)):
        return eliminated_factor(information, levels)
    if not information.size:
        return information
    # SciPy's BLAS threads would spin on through the next pass, so a modest job gets none.
    with blas_held() if SMALL_MATRIX < len(information) < 1500 else nullcontext():
        # NumPy's routines take five times as long on a small matrix, and cannot fail in a browser.
        triangle, failed = lapack.dpotrf(information)
        return None if failed else lapack.dtrtri(triangle)[0]


def conditioned_factor(information: Floats) -> tuple[Floats, Any]:
    """The inverse factor, and whether it keeps its digits. For a stack, one answer each."""
    factor = inverse_factor(information)
    if factor is None:
        return information * np.nan, np.False_
    is_mild = np.vecdot(factor, factor) * information.diagonal(0, -2, -1) < MOST_INFLATION
    return factor, is_mild.all(axis=1) if is_mild.ndim > 1 else everywhere(is_mild)


def diagonal_block(information: Floats) -> slice | None:
    """A long run of columns that are orthogonal to each other, as a factor's levels are."""
    edges = np.r_[0, np.flatnonzero(information.diagonal(1)) + 1, len(information)]
    longest = np.diff(edges).argmax()
    levels = slice(edges[longest], edges[longest + 1])
    diagonal = information.diagonal()[levels]
    if len(diagonal) < FEWEST_LEVELS or not (diagonal > 0).all():
        return None
    return levels if np.count_nonzero(information[levels, levels] != 0) == len(diagonal) else None


def eliminated_factor(information: Floats, levels: slice) -> Floats | None:
    """The inverse factor, from factorising only the Schur complement of a diagonal block.

    Implements: schur-elimination (chapter 13).
    """
    places = np.arange(len(information))
    rest, diagonal = np.delete(places, levels), information.diagonal()[levels]
    cross = information[levels, rest]
    shares = cross / diagonal[:, None]
    small_factor = inverse_factor(information[np.ix_(rest, rest)] - cross.T @ shares)
    if small_factor is None:
        return None
    factor = np.zeros(information.shape)
    factor[places[levels], places[levels]] = diagonal**-0.5
    factor[levels, rest] = -shares @ small_factor
    factor[np.ix_(rest, rest)] = small_factor
    return factor


@np.errstate(all="ignore")
def _stacked_factors(information: Floats) -> Floats:
    """Built a column at a time along the whole stack. LAPACK would stop at the first failure."""
    stack = np.ascontiguousarray(information.transpose(1, 2, 0))
    factors = np.zeros_like(stack)
    for j in range(len(stack)):
        overlap = np.einsum("abs,as->bs", factors[:j, :j], stack[:j, j])
        factors[j, j] = 1 / np.sqrt(stack[j, j] - np.einsum("bs,bs->s", overlap, overlap))
        factors[:j, j] = -factors[j, j] * np.einsum("abs,bs->as", factors[:j, :j], overlap)
    return factors.transpose(2, 0, 1)
