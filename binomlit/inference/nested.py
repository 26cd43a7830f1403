"""Nested models: the test between two fits, and the model with no predictors (chapter 9)."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.coded import Repeated
from binomlit.data.design_info import DesignInfo
from binomlit.data.grouping import Grouping
from binomlit.data.matrix import Dense, Floats
from binomlit.data.rows import Block, Rows, counted
from binomlit.estimators.conditional import ConditionalEstimate
from binomlit.estimators.mixed import MixedEstimate
from binomlit.estimators.quasi import binomial_fit, discounted
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import inverse_factor
from binomlit.inference.contrasts import (
    as_reported,
    complement,
    design_transform,
    kept_columns,
)
from binomlit.inference.least_squares import depends_on_eta_alone
from binomlit.inference.random_effects import boundary_test
from binomlit.inference.significance import Tester
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.binomial import substitute

# A column lies in a design's span if regression leaves less than this share of its size.
LEFT_OVER = 1e-7
COLUMNS_AT_ONCE = 16
LABEL = "smaller against larger"


def compare(one: Uncertainty, other: Uncertainty, test: str | None) -> pd.DataFrame:
    """The smaller model becomes a hypothesis in the larger, with its penalty and dispersion.

    That cannot be done for random effects, which have a test of their own.
    """
    small, large = sorted(
        (one, other),
        key=lambda fit: (
            fit.estimate.variance_parameter_count,
            len(kept_columns(fit.estimate.basis)),
        ),
    )
    _require_alike(small, large)
    inner, outer = small.estimate, large.estimate
    if not _is_among(inner.groupings, outer.groupings):
        raise ValueError("The fits are not nested: each has groups that the other lacks.")
    contrasts, values = hypothesis(inner, outer)
    if isinstance(outer, MixedEstimate) and not _is_among(outer.groupings, inner.groupings):
        return boundary_test(inner, outer, test, LABEL)
    if not len(contrasts):
        raise ValueError("The two fits are the same model, so there is nothing to test.")
    tester = Tester(large, test)
    return tester.table([tester.run(contrasts, values, LABEL)], [LABEL])


def _require_alike(small: Uncertainty, large: Uncertainty) -> None:
    """Refuse fits that differ in more than their terms."""
    if {small.estimate.likelihood_name, large.estimate.likelihood_name} == {"full", "Laplace"}:
        raise ValueError(
            "The fits have different likelihoods: with several grouping factors it is Laplace's "
            "approximation, whose error can be as large as a test statistic. To ask whether a "
            "factor matters, see whether its limits from random_confint() reach zero."
        )
    for setting, kinds in {
        "likelihood_name": "likelihoods",
        "method": "methods",
        "overdispersion": "kinds of overdispersion",
        "weight_kind": "values of weight_kind",
    }.items():
        a, b = getattr(small.estimate, setting), getattr(large.estimate, setting)
        if a != b:
            raise ValueError(f"The fits have different {kinds} ({a!r} and {b!r}). Use the same.")
    links, probe = (small.estimate.link, large.estimate.link), np.linspace(-3, 3, 13)
    is_alike = np.allclose(links[0].probability(probe), links[1].probability(probe), equal_nan=True)
    if links[0].name != links[1].name or (depends_on_eta_alone(small.estimate) and not is_alike):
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


def _is_among(some: tuple[Grouping, ...], others: tuple[Grouping, ...]) -> bool:
    """Whether each has the groups of one of the others, and columns of Z that are among its."""

    def is_part(one: Grouping, other: Grouping) -> bool:
        columns = [other.terms.index(term) for term in one.terms if term in other.terms]
        codes = (pd.factorize(each.codes)[0] for each in (one, other))
        return np.array_equal(*codes) and np.array_equal(one.Z, other.Z[:, columns])

    return all(any(is_part(one, other) for other in others) for one in some)


def _records(block: Block) -> Floats:
    """Of the rows that count. Here and below the others are left out, since fits differ in them."""
    return np.stack([block.successes, block.failures, block.weigh(block.used.astype(float))])[
        :, block.used
    ]


def hypothesis(small: Estimate, large: Estimate) -> tuple[Floats, Floats]:
    """Contrasts and values that confine the larger model's columns to the smaller's, if any do."""
    if isinstance(small, ConditionalEstimate) and isinstance(large, ConditionalEstimate):
        small, large = small.within_strata(), large.within_strata()
    transform, kept = design_transform(large), kept_columns(large.basis)
    inner, outer = (
        substitute(small.rows, design_transform(small)),
        substitute(large.rows, transform),
    )
    gram = outer.total(lambda block: block.X.gram(block.used.astype(float)))
    express, scale = partial(_express, outer, inverse_factor(gram)), np.sqrt(gram.diagonal())
    # The smaller model's columns in the larger's terms. The hypothesis is orthogonal to them.
    identity = np.eye(len(kept_columns(small.basis)))
    pieces = np.array_split(identity, 1 + len(identity) // COLUMNS_AT_ONCE)
    images = np.concatenate([express(_times(inner, some)) for some in pieces]) * scale
    on_theta = complement((images / np.abs(images).max(axis=1, keepdims=True)).T) * scale
    offset = np.subtract(*(fit.rows.column(lambda b: b.offsets[b.used]) for fit in (small, large)))
    contrasts = np.zeros((len(on_theta), len(transform)))
    contrasts[:, kept] = np.linalg.solve(transform[kept].T, on_theta.T).T
    return as_reported(large.basis, contrasts), on_theta @ express(offset[None])[0]


def _times(rows: Rows, coefficients: Floats) -> Floats:
    return rows.column(lambda block: block.X.times(coefficients)[:, block.used])


def _express(rows: Rows, factor: Any, vectors: Floats) -> Floats:
    """Each vector as a combination of independent columns, which it must be. RR' is (X'X)⁻¹."""
    used = rows.column(lambda block: block.used)
    left, coefficients = np.zeros((len(vectors), len(used))), np.zeros((len(vectors), len(factor)))
    left[:, used] = vectors
    for _ in range(2):  # the second round repairs what the normal equations lose
        sums = rows.total(lambda block: block.X.transpose_times(left[:, block.span]))
        coefficients += sums @ factor @ factor.T
        left[:, used] = vectors - _times(rows, coefficients)
    if (np.abs(left).max(axis=1) > LEFT_OVER * np.abs(vectors).max(axis=1)).any():
        raise ValueError(
            "The fits are not nested: each has a column or an offset that the other cannot "
            "reproduce. Compare their aic."
        )
    return coefficients


def null_deviance(estimate: Estimate, design_info: DesignInfo) -> float:
    """Keeps the offset, the weights and any ρ. Without an intercept, η is the offset alone."""
    if estimate.groupings:
        return np.nan
    width = int(design_info.intercept(estimate.rows) is not None)

    def intercept_only(block: Block) -> Block:
        X = Repeated(Dense(np.ones((1, width))), np.zeros(block.X.shape[0], np.intp))
        return counted(block._replace(X=X))

    rows = estimate.rows.derive(intercept_only)
    if not width:
        return estimate.deviance_on(rows, np.zeros(0))
    null = binomial_fit(discounted(rows, estimate.rho) if estimate.rho else rows, estimate.link)
    return estimate.deviance_on(rows, null.beta) if estimate.rho else null.deviance
