"""Standard errors from the spread of the scores, by row or by cluster (chapter 9)."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, from_pandas
from binomlit.data.design_info import DesignInfo
from binomlit.data.labels import Labels, labels_of, require_same_rows
from binomlit.data.matrix import Floats, Indices, for_products, product
from binomlit.data.rows import Block, Rows
from binomlit.data.text import spelling_clash
from binomlit.errors import DataError, warn
from binomlit.fitting.estimate import Estimate
from binomlit.inference.clusters import Clusters, as_matrix, corrected, totals
from binomlit.inference.contrasts import in_working_form
from binomlit.inference.least_squares import row_scores, working_weights
from binomlit.inference.satterthwaite import Satterthwaite, factor_of
from binomlit.inference.uncertainty import Sandwich, Uncertainty

FEW_CLUSTERS = 10


def sandwich(
    uncertainty: Uncertainty, design_info: DesignInfo, cluster: Any, small_sample: bool
) -> Sandwich:
    """V (Σ s s') V, formed in coordinates where V is the identity so that no digits are lost.

    Implements: sandwich (chapter 9).
    """
    estimate = uncertainty.estimate
    if small_sample and cluster is None:  # in a cluster, repeats and a weight are the same
        estimate.require_weight_kind("robust()")
    _require_residuals(estimate)
    bread = estimate.cov_factor / np.sqrt(estimate.dispersion)
    if cluster is None:
        count, (filling, batches) = None, _by_row(estimate, bread, small_sample)
    else:
        codes, count = _cluster_codes(estimate, design_info, cluster)
        filling, batches = _by_cluster(estimate, for_products(bread), codes, small_sample)
        if not small_sample and count < max(FEW_CLUSTERS, estimate.parameter_count + 1):
            warn(
                f"There are only {count} clusters for {estimate.parameter_count} coefficients, so "
                "without the small-sample correction the robust errors are likely to be too small."
            )
    df = Satterthwaite(bread, batches) if small_sample else None
    unmeasured = df.unmeasured() if df else bread[:, :0]
    result = Sandwich(for_products(bread) @ factor_of(filling), bread, unmeasured, count, df)
    if len(names := np.array(design_info.names)[result.is_lost & np.isfinite(estimate.coef)]):
        warn(
            f"The robust standard error is nan for {', '.join(names[:8])}"
            f"{f' and {len(names) - 8:,} more' * (len(names) > 8)}: rows or clusters that decide "
            "it are fitted exactly, and leave no spread to measure."
        )
    return result


def _require_residuals(estimate: Estimate) -> None:
    if estimate.has_extra_parameters:
        raise ValueError(
            "robust() replaces a model for the variance, and is for fits with no parameter "
            "beside the coefficients. Call it on the ordinary fit."
        )
    if estimate.separation is not None and estimate.is_bias_reduced:
        raise ValueError(
            "The data are separated, so the residuals of some rows come from the bias reduction "
            "alone, and sandwich errors would be far too small. Use the fit's own intervals, "
            "or with sampling weights method='ml'."
        )
    if estimate.df_resid <= 0:
        raise DataError(
            "The model has as many coefficients as rows, so there are no residuals from which to "
            "make robust errors."
        )


def _by_row(estimate: Estimate, bread: Floats, small_sample: bool) -> tuple[Floats, Rows]:
    """The filling when each observation is a cluster of its own, and those clusters.

    A row's weighted score is squared. A frequency weight counts observations, so it is divided out
    once; a sampling weight stays in twice.

    Implements: leverage-correction, two-kinds-of-weight (chapter 9).
    """
    transform, weights = (
        estimate.basis.transform,
        estimate.rows.column(partial(working_weights, estimate)),
    )
    cov_factor = for_products(in_working_form(transform, bread))

    def clusters(block: Block) -> Any:
        X = block.X if estimate.basis.is_plain else product(block.X, transform)
        copies = np.maximum(estimate.repeats(block), 1)
        weight = (weights[block.span] / copies)[:, None]
        leverage = weight * block.X.row_squares(bread)[:, None]
        moments = np.ones(len(copies)), _kurtosis(estimate, block)
        return Clusters(X, cov_factor, np.sqrt(weight), leverage, copies, *moments)

    def filling(block: Block) -> Floats:
        own = clusters(block)
        squares = row_scores(estimate, block) ** 2 / own.copies
        return own.X.gram(squares * own.inflation[:, 0] if small_sample else squares)

    return cov_factor.T @ estimate.rows.total(filling) @ cov_factor, estimate.rows.derive(clusters)


def _by_cluster(
    estimate: Estimate, bread: Any, codes: Indices, small_sample: bool
) -> tuple[Floats, Rows]:
    """The filling, with each cluster's score times (I − Z_g'Z_g)^−½ or else √(G/(G − 1)).

    Implements: leverage-correction (chapter 9).
    """
    rows, count = estimate.rows, codes.max() + 1
    by_row = rows.column(partial(row_scores, estimate))
    scores = rows.total(lambda b: totals(codes[b.span], by_row[b.span], count) @ b.X.entries())
    if not small_sample:
        return as_matrix(scores @ bread).gram(np.full(count, count / (count - 1))), Rows([], count)
    weights = rows.column(partial(working_weights, estimate))
    moments = _cluster_moments(estimate, weights, by_row, codes)
    scores, batches = corrected(scores @ bread, rows, bread, weights, codes, moments)
    return as_matrix(scores).gram(np.ones(count)), Rows(batches, count)


@np.errstate(all="ignore")
def _kurtosis(estimate: Estimate, block: Block) -> Floats:
    """The excess kurtosis of each row's binomial count.

    Implements: kurtosis-cap (chapter 9).
    """
    pq = np.exp(sum(estimate.link.log_probabilities(estimate.eta(block))))
    return np.where(block.trials * pq > 1e-200, (1 / pq - 6) / block.trials, 0.0)


@np.errstate(all="ignore")
def _cluster_moments(estimate: Estimate, weights: Floats, scores: Floats, codes: Indices) -> Floats:
    """Each cluster's design effect 1 + (trials − 1) ρ, and the excess kurtosis of its score."""

    def of_block(block: Block) -> Floats:
        repeats = estimate.repeats(block)
        # A weight that counts no repeats is in the working weight once, and in the variance twice.
        variance = block.weigh(weights[block.span]) / repeats
        cumulant = _kurtosis(estimate, block) * variance**2 / repeats
        columns = [variance, cumulant, scores[block.span], block.trials * repeats]
        return np.where(weights[block.span] > 0, columns, 0.0)

    variance, cumulant, score, trials = (
        np.bincount(codes, v) for v in estimate.rows.column(of_block)
    )
    rho = (score**2 / variance - 1)[trials > 0].sum() / (trials - 1)[trials > 0].sum()
    effects = 1 + (trials - 1) * np.clip(np.nan_to_num(rho), 0, 1)
    return np.stack([effects, np.nan_to_num(cumulant / variance**2)])


def _cluster_codes(
    estimate: Estimate, design_info: DesignInfo, cluster: Any
) -> tuple[Indices, int]:
    """A number for each fitted row's cluster, and how many clusters have a row that counts."""
    data_labels, row_count = design_info.data_labels, estimate.rows.count
    if isinstance(cluster, str):
        name, column = cluster, design_info.column(cluster)
    else:
        name, column = "cluster", _given(cluster, data_labels, data_labels.input_count or row_count)
    used = np.flatnonzero(estimate.rows.column(lambda block: block.used))
    column = group_labels(column, name, used, data_labels)
    codes = np.zeros(row_count, dtype=np.intp)
    codes[used], different = pd.factorize(column.values)
    if len(different) < 2:
        raise DataError(f"{name!r} puts all rows in one cluster. Robust errors need many.")
    return codes, len(different)


def group_labels(column: Column, name: str, used: Indices, data_labels: Labels) -> Column:
    """A column of the input as a factor in the rows that count, with no gap or slip of spelling."""
    column = column.take(data_labels.in_input(used)).as_factor()
    if column.missing is not None:
        complaint = "the group is missing (nan or blank). Give every row a label."
        raise data_labels.error(used[column.missing.argmax()], name, complaint)
    if clash := spelling_clash(column):
        remedy = " If they are different groups, number them, as pandas.factorize does."
        raise data_labels.error(used[clash[0]], name, clash[1] + remedy)
    return column


def _given(cluster: Any, data_labels: Labels, count: int) -> Column:
    require_same_rows(data_labels.labels, labels_of(cluster), "The clusters and the data")
    labels = np.asarray(cluster, dtype=object if isinstance(cluster, list | tuple) else None)
    if labels.shape != (count,):
        raise DataError(
            f"cluster must be a column's name, or one label for each of the {count:,} input rows; "
            f"its shape is {labels.shape}."
        )
    return from_pandas(pd.Series(labels))
