"""Leverage, and how far each row moves the fit (chapter 10)."""

from functools import partial

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block, Rows
from binomlit.fitting.estimate import Estimate
from binomlit.inference.least_squares import (
    fit_cov_factor,
    weighted_cov_factor,
    working_weights,
)

# A leverage this many rounding errors from one is one.
_ROUNDING = 32 * np.finfo(float).eps


def leverages(estimate: Estimate) -> Floats:
    """The diagonal of the hat matrix, for one repeat of each fitted row.

    Implements: leverage (chapter 10).
    """
    rows, weights = estimate.rows, estimate.rows.column(partial(working_weights, estimate))
    hat = _diagonal(rows, fit_cov_factor(estimate, weights), weights)
    if estimate.on_boundary:
        # Rows at p = 1 have infinite weight, and so share among themselves the directions they fix.
        is_active = np.isin(np.arange(rows.count), estimate.active_set)
        weights = rows.column(lambda block: block.weigh(block.trials)) * is_active
        hat += _diagonal(
            rows, weighted_cov_factor(rows, estimate.basis.transform, weights), weights
        )
    return hat / np.maximum(rows.column(estimate.repeats), 1)


def _diagonal(rows: Rows, factor: Floats, weights: Floats) -> Floats:
    # The terms of x'R cancel when the design is ill-conditioned, and so does X'WX's inverse.
    largest_terms = np.linalg.norm(rows.column_scale() @ np.abs(factor))

    def of_block(block: Block) -> Floats:
        weight = weights[block.span]
        hat = weight * block.X.row_squares(factor)
        cancelled = np.sqrt(weight) * largest_terms
        noise = _ROUNDING * (cancelled + np.minimum(cancelled**2, 1e5) + 1)
        return np.where(1 - hat < np.minimum(noise, 1e-3), 1.0, hat)

    return rows.column(of_block)


@np.errstate(all="ignore")
def standardise(residuals: Floats, leverage: Floats, dispersion: float) -> Floats:
    """Residuals of variance near one: nan for a row that alone decides its fitted value.

    Implements: residual-shrinkage (chapter 10).
    """
    return residuals / np.sqrt(dispersion * (1 - leverage) * np.where(leverage < 1, 1.0, np.nan))


@np.errstate(all="ignore")
def cooks_distances(estimate: Estimate, pearson: Floats, leverage: Floats) -> Floats:
    """One Newton step's estimate of how far β moves without the row, as Δβ'V⁻¹Δβ / k.

    Implements: one-step-deletion (chapter 10).
    """
    scaled = standardise(pearson, leverage, estimate.dispersion)
    scaled = scaled * np.sqrt(leverage / (1 - leverage))
    return scaled**2 / max(estimate.parameter_count - estimate.variance_parameter_count, 1)
