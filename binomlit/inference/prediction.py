"""Predictions, with intervals for the probability and for a future count (chapter 9)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from binomlit.data.design_info import DesignInfo
from binomlit.data.grouping import Grouping
from binomlit.data.labels import Labels, labels_of, require_same_rows
from binomlit.data.matrix import Floats, Mask
from binomlit.data.records import as_column, checked_counts
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, warn
from binomlit.estimators.beta_binomial_distribution import correlation, count_quantile
from binomlit.fitting.estimate import Estimate
from binomlit.inference.contrasts import as_contrasts, representatives
from binomlit.inference.profile import profile_table
from binomlit.inference.uncertainty import Uncertainty, limits_table, tail_of
from binomlit.likelihood.links import OVERSHOOT, Link, curve

# Where Wald limits fail (at infinite η, or on a boundary), this many rows are profiled unasked.
MOST_PROFILED = 200


def predict(
    uncertainty: Uncertainty,
    design_info: DesignInfo,
    new: Any,
    level: float,
    method: str | None,
    trials: Any,
    offset: Any,
) -> pd.DataFrame:
    """Limits for η, passed through the curve. By default they are Wald's, unless those fail."""
    estimate, link = uncertainty.estimate, uncertainty.estimate.link
    rows, counts, data_labels, _ = requested_rows(estimate.rows, design_info, new, trials, offset)
    offset = rows.column(lambda block: block.offsets)
    if new is None:
        eta = rows.column(estimate.eta)
    else:
        eta = rows.column(lambda block: estimate.linear(block.X)) + offset
        _warn_of_gaps(link, eta, data_labels)
    se = rows.column(lambda block: uncertainty.errors_from(block.X.row_squares))
    is_held = estimate.on_boundary & (eta >= link.largest_eta - OVERSHOOT)
    se[is_held | ~np.isfinite(eta)] = np.nan
    half_width, target = uncertainty.quantiles(level, rows) * se, uncertainty.quantile(level)
    ends, name = (eta + np.outer([-1, 1], half_width)).T, uncertainty.describe("wald")

    chosen = np.isnan(se) & bool(estimate.separation) | bool(method or estimate.on_boundary)
    chosen &= uncertainty.choose("method", method) == "profile"
    if (
        not chosen.any()
        or (limits := _profile_limits(estimate, rows, chosen, target, method)) is None
    ):
        uncertainty.caution()
    else:
        ends[chosen] = limits + offset[chosen, None]
        name = uncertainty.describe("profile") + f" where η is not finite, else {name}" * (
            not chosen.all()
        )

    at = rows.column(lambda block: _through_curve(link, eta[block.span], ends[block.span]))
    columns = {
        "probability": at[0],
        "se": at[1] * se,
        "lower": at[2],
        "upper": at[3],
        "eta": eta,
        "eta_se": se,
    }
    return tabulate(uncertainty, columns, counts, half_width / target, level, data_labels, name)


def _through_curve(link: Link, eta: Floats, ends: Floats) -> Floats:
    """Four rows: p, the size of its slope, and its limits, which a falling curve swaps."""
    at, limits = curve(link, eta), link.probability(link.clip(ends.T[np.argsort(link.limits)]))
    return np.vstack([at.p, np.abs(at.slope), np.where(link.is_outside(eta), np.nan, limits)])


def tabulate(
    uncertainty: Uncertainty,
    columns: dict[str, Floats],
    counts: Floats | None,
    spread: Floats,
    level: float,
    data_labels: Labels,
    method: str,
) -> pd.DataFrame:
    """The columns by input row, and then any future counts, for an η with that `spread`."""
    if counts is not None:
        p_ends = np.column_stack([columns["lower"], columns["upper"]])
        lower, upper = count_limits(uncertainty, counts, columns["eta"], spread, p_ends, level)
        columns = columns | {
            "trials": counts,
            "count": counts * columns["probability"],
            "count_lower": lower,
            "count_upper": upper,
        }
    return limits_table(
        {key: data_labels.per_input_row(one, key) for key, one in columns.items()}, None, method
    )


def requested_rows(
    fitted: Rows, design_info: DesignInfo, new: Any, trials: Any, offset: Any
) -> tuple[Rows, Floats | None, Labels, tuple[Grouping, ...]]:
    """The rows, the size of a future group at each, their place in the input, and their groups."""
    rows, labels, groupings = fitted, design_info.data_labels, design_info.groupings
    if new is None:
        if offset is not None or np.ndim(trials):
            raise ValueError("Without new rows, give no offset, and at most one number of trials.")
        if trials is None and any(fitted.each(lambda block: (block.trials > 1).any())):
            trials = fitted.column(lambda block: block.trials)
    else:
        given = design_info.encode(new)
        labels = replace(given.data_labels, trials=labels.trials, offset=labels.offset)
        count, groupings = given.X.shape[0], given.groupings
        offset = given.offset if offset is None else _in_use(offset, labels.offset, labels, count)
        if offset is None and any(fitted.each(lambda block: block.offset is not None)):
            column = f"the columns for {labels.offset!r}, or " * (design_info.formula is not None)
            raise DataError(f"The model has an offset, so new rows need {column}offset=.")
        trials = given.trials if trials is None else _in_use(trials, labels.trials, labels, count)
        rows = Rows.split(Block(given.X, np.zeros(count), np.zeros(count), offset))
    sizes = as_column(1 if trials is None else trials, labels.trials, rows.count, labels)
    _, sizes = checked_counts(labels, np.zeros(rows.count), sizes, offset)
    return rows, None if trials is None else sizes, labels, groupings


def _in_use(argument: Any, column: str, labels: Labels, count: int) -> Floats:
    """From one value for each new row, those of the `count` rows that were not dropped."""
    require_same_rows(labels.labels, labels_of(argument), f"{column!r} and the new rows")
    return labels.in_use(
        as_column(argument, column, labels.input_count or count, replace(labels, positions=None))
    )


def _profile_limits(
    estimate: Estimate, rows: Rows, chosen: Mask, target: float, method: str | None
) -> Floats | None:
    """Of x'β at the chosen rows. None if too many of them differ, and no method was asked for."""
    equals = representatives(rows.derive(lambda block: block._replace(offset=None)))
    different, places = np.unique(equals[chosen], return_inverse=True)
    if len(different) > MOST_PROFILED and not method:
        warn(
            f"More than {MOST_PROFILED} different rows call for profile limits, and have Wald "
            "limits or nan instead. method='profile' computes them all."
        )
        return None
    contrasts = as_contrasts(rows, np.isin(np.arange(rows.count), different))
    return profile_table(estimate, contrasts, contrasts.tolist(), target)[places, :2]


def _warn_of_gaps(link: Link, eta: Floats, data_labels: Labels) -> None:
    causes = {
        "the data do not determine p there (aliasing or separation)": np.isnan(eta),
        "the log link puts p above 1 there": link.is_outside(eta),
    }
    for cause, affected in causes.items():
        for row in np.flatnonzero(affected)[:1]:
            warn(
                f"The prediction is nan at {affected.sum():,} of the new rows, first at row "
                f"{data_labels.in_input(row)}: {cause}."
            )


@np.errstate(all="ignore")
def count_limits(
    uncertainty: Uncertainty, trials: Floats, eta: Floats, se: Floats, p_ends: Floats, level: float
) -> Floats:
    """Quantiles of a beta-binomial with the mean and variance of a future count, as two rows.

    Doubt about p is shared by all the trials of a group, so it acts as more correlation. Where p
    has no standard error, the limits are those of a count at each end of p's interval.

    Implements: future-count-variance (chapter 9).
    """
    estimate, tail = uncertainty.estimate, tail_of(level)
    widening = uncertainty.quantile(level) / -special.ndtri(tail)  # of Student's t over the normal
    mean, variance = _moments_of_p(estimate.link, eta, se * widening)
    doubt = np.nan_to_num(variance / (mean * (1 - mean))).clip(0, 1)
    # An estimated dispersion leaves the count's own variance in doubt too.
    others = np.maximum(trials - 1, 1)
    factor = (1 + others * correlation(estimate, trials)) * (widening * estimate.wald_scale) ** 2
    rho = np.clip((factor - 1) / others, 0, 1)
    rho = rho + (1 - rho) * doubt
    p = np.where(np.isnan(mean), p_ends.T, mean)
    p[:, np.isnan(p_ends).any(axis=1)] = np.nan
    return count_quantile([[tail], [1 - tail]], trials, p, rho)


def _moments_of_p(link: Link, eta: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of p when η is normal, by Gauss–Hermite quadrature."""
    nodes, weights = special.roots_hermitenorm(15)
    centre, (bias, square) = link.probability(link.clip(eta)), np.zeros((2, len(eta)))
    for node, weight in zip(nodes, weights / weights.sum()):
        change = link.probability(link.clip(eta + node * spread)) - centre
        bias, square = bias + weight * change, square + weight * change * change
    return np.clip(centre + bias, 0, 1), square - bias * bias
