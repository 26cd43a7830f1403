"""A fit as the weighted least-squares problem that it is near its maximum (chapters 5 and 9).

The sandwich, the score tests and the leverages are all made of its weights, scores and covariance.
"""

import numpy as np

from binomlit.data.matrix import Floats, for_products
from binomlit.data.rows import Block, Rows
from binomlit.errors import FitError
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.rank import find_basis
from binomlit.likelihood.binomial import row_expected, row_score, seen_terms, substitute


@np.errstate(all="ignore")
def working_weights(estimate: Estimate, block: Block) -> Floats:
    """The diagonal of W, apart from the dispersion: zero for a row whose p cannot move."""
    weights = block.weigh(row_expected(block.trials, estimate.terms(block)))
    return np.where(block.used, weights / estimate.variance_factor(block.trials), 0.0)


@np.errstate(all="ignore")
def row_scores(estimate: Estimate, block: Block) -> Floats:
    """The derivative in η of each row's weighted term, before division by the dispersion."""
    y, f = block.successes, block.failures
    scores = row_score(y, f, seen_terms(y, f, estimate.terms(block)))
    return np.where(block.used, block.weigh(scores) / estimate.variance_factor(y + f), 0.0)


def fit_cov_factor(estimate: Estimate, weights: Floats) -> Floats:
    """A factor of (X'WX)⁻¹, in the directions that keep any rows of the active set at p = 1."""
    columns = estimate.cov_factor if estimate.on_boundary else estimate.basis.transform
    return weighted_cov_factor(estimate.rows, columns, weights)


def weighted_cov_factor(rows: Rows, columns: Floats, weights: Floats) -> Floats:
    """R with R R' = (X'WX)⁻¹ in the span of the columns, however ill-conditioned W makes it."""
    rows = substitute(rows, columns)
    transform = find_basis(rows, columns.shape[1], lambda block: weights[block.span]).transform
    gram = substitute(rows, transform).total(lambda block: block.X.gram(weights[block.span]))
    if (factor := inverse_factor(gram)) is None:
        raise FitError("The information is singular at the estimate. Centre the columns.")
    return for_products(columns) @ (for_products(transform) @ factor)


def depends_on_eta_alone(estimate: Estimate) -> bool:
    """Whether this picture is the whole one: an assay's floor or ceiling also shapes p."""
    return not estimate.has_extra_parameters or bool(estimate.variance_parameter_count)
