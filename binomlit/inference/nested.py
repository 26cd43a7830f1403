"""Nested models: the test between two fits, and the model with no predictors (chapter 9)."""

from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.matrix import Dense, Floats
from binomlit.data.rows import Block, Rows
from binomlit.estimators import quasi
from binomlit.estimators.conditional import ConditionalEstimate
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import inverse_factor
from binomlit.inference.contrasts import (
    as_reported,
    complement,
    design_transform,
    kept_columns,
    rank,
)
from binomlit.inference.least_squares import depends_on_eta_alone
from binomlit.inference.significance import Tester
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.binomial import deviances, substitute

# A column lies in a design's span if regression leaves less than this share of its size.
LEFT_OVER = 1e-7
COLUMNS_AT_ONCE = 16


def compare(one: Uncertainty, other: Uncertainty, test: str | None) -> pd.DataFrame:
    """The smaller model becomes a hypothesis in the larger, with its penalty and dispersion."""
    small, large = sorted((one, other), key=lambda uncertainty: rank(uncertainty.estimate.basis))
    require_alike(small, large)
    tester = Tester(large, test)
    label = "smaller against larger"
    contrasts, values = hypothesis(small.estimate, large.estimate)
    if not len(contrasts):
        raise ValueError("The two fits are the same model, so there is nothing to test.")
    return tester.table([tester.run(contrasts, values, label)], [label])


def require_alike(small: Uncertainty, large: Uncertainty) -> None:
    """Refuse fits that differ in more than their terms."""
    kinds = small.estimate.likelihood_name, large.estimate.likelihood_name
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"The fits maximise different likelihoods ({kinds[0]} and {kinds[1]}), whose values "
            "cannot be compared. Give both the same strata or random effects."
        )
    for setting in ("method", "overdispersion", "weight_kind"):
        a, b = getattr(small.estimate, setting), getattr(large.estimate, setting)
        if a != b:
            raise ValueError(f"The fits differ in {setting} ({a!r} and {b!r}). Use the same one.")
    links, probe = (small.estimate.link, large.estimate.link), np.linspace(-3, 3, 13)
    is_plain = depends_on_eta_alone(small.estimate)
    one, other = (link.probability(probe) for link in links)
    if links[0].name != links[1].name or (is_plain and not np.allclose(one, other, equal_nan=True)):
        raise ValueError(
            f"The fits have different links ({links[0].name} and {links[1].name}), so neither is "
            "a special case of the other. Compare their aic."
        )
    inner, outer = small.sandwich, large.sandwich
    if inner and (not outer or inner.clusters not in (None, outer.clusters)):
        raise ValueError(
            "The test takes its errors from the larger fit. Call robust() on that as on the "
            "smaller, with the same clusters."
        )
    counts = [uncertainty.estimate.rows.column(_records) for uncertainty in (small, large)]
    if not np.array_equal(*counts):
        raise ValueError(
            "The fits are not to the same rows, counts and weights "
            f"({counts[0].shape[1]:,} and {counts[1].shape[1]:,} rows). If rows were dropped for "
            "missing values, drop the same ones from both."
        )


def _records(block: Block) -> Floats:
    """Of the rows that count. Here and below the others are left out, since fits differ in them."""
    weights = block.weigh(np.ones(len(block.failures)))
    return np.stack([block.successes, block.failures, weights])[:, block.used]


def hypothesis(small: Estimate, large: Estimate) -> tuple[Floats, Floats]:
    """Contrasts and values that confine the larger model's columns to the smaller's, if any do."""
    if isinstance(small, ConditionalEstimate) and isinstance(large, ConditionalEstimate):
        if not np.array_equal(*(pd.factorize(one.groupings[0].codes)[0] for one in (small, large))):
            raise ValueError("The fits have different strata, so their likelihoods do not compare.")
        small, large = small.within_strata(), large.within_strata()
    transform = design_transform(large)
    regression = Regression(substitute(large.rows, transform))
    inner, scale = substitute(small.rows, design_transform(small)), regression.lengths
    # The smaller model's columns in the larger's terms. The hypothesis is orthogonal to them.
    units = np.eye(rank(small.basis))
    pieces = np.split(units, range(COLUMNS_AT_ONCE, len(units), COLUMNS_AT_ONCE))
    images = np.concatenate([regression.express(_times(inner, some)) for some in pieces]) * scale
    on_theta = complement((images / np.abs(images).max(axis=1, keepdims=True)).T) * scale
    offset = small.rows.column(_offset) - large.rows.column(_offset)
    contrasts, kept = np.zeros((len(on_theta), len(transform))), kept_columns(large.basis)
    contrasts[:, kept] = np.linalg.solve(transform[kept].T, on_theta.T).T
    return as_reported(large.basis, contrasts), on_theta @ regression.express(offset[None])[0]


def _times(rows: Rows, coefficients: Floats) -> Floats:
    return rows.column(lambda block: block.X.times(coefficients)[:, block.used])


def _offset(block: Block) -> Floats:
    return block.eta(np.zeros(block.X.shape[1]))[block.used]


class Regression:
    """Least squares on independent columns, over the rows that count."""

    def __init__(self, rows: Rows) -> None:
        gram = rows.total(lambda block: block.X.gram(block.used.astype(float)))
        self.rows, self.used = rows, rows.column(lambda block: block.used)
        self.factor: Any = inverse_factor(gram)
        self.lengths = np.sqrt(gram.diagonal())

    def express(self, vectors: Floats) -> Floats:
        """Each vector as a combination of the columns, which it must be."""
        coefficients = self._solve(vectors)
        # A second round repairs what the normal equations lose.
        coefficients += self._solve(vectors - _times(self.rows, coefficients))
        left = np.abs(vectors - _times(self.rows, coefficients))
        if (left.max(axis=1) > LEFT_OVER * np.abs(vectors).max(axis=1)).any():
            raise ValueError(
                "The fits are not nested: each has a column or an offset that the other cannot "
                "reproduce. Compare their aic."
            )
        return coefficients

    def _solve(self, vectors: Floats) -> Floats:
        padded = np.zeros((len(vectors), len(self.used)))
        padded[:, self.used] = vectors
        sums = self.rows.total(lambda block: block.X.transpose_times(padded[:, block.span]))
        return sums @ self.factor @ self.factor.T


def null_deviance(estimate: Estimate, has_intercept: bool) -> float:
    """Keeps the offset and the weights. Without an intercept, η is the offset alone."""
    if estimate.rho is not None:
        return quasi.null_deviance(estimate, has_intercept)
    link = estimate.link
    ones = estimate.rows.derive(
        lambda block: block._replace(X=Dense(np.ones((block.X.shape[0], 1))))
    )
    if not has_intercept:
        return float(ones.total(lambda b: deviances(b, link, b.eta(np.zeros(1))).sum()))
    null = quasi.binomial_fit(ones, link)
    return float(ones.total(lambda block: null.deviances(block).sum()))
