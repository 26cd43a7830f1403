"""Exact conditional limits and tests for one coefficient of a logit model (chapter 16).

Given the strata's totals and the other coefficients' sufficient statistics, the coefficient's own
statistic T = Σ x y has a distribution that depends on that coefficient alone.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import gammaln, softmax

from binomlit.data.matrix import Floats, Indices, Mask
from binomlit.data.rows import Block, counted
from binomlit.errors import DataError, FitError
from binomlit.estimators.conditional import ConditionalEstimate, as_counts
from binomlit.fitting.estimate import Estimate
from binomlit.inference.contrasts import kept_columns
from binomlit.inference.uncertainty import tail_of

# The most partial sums that are formed for one row, and for all: about 300 MB and two seconds.
MOST_AT_ONCE, MOST_SUMS = 10_000_000, 100_000_000
# However few its sums, a row takes the time of this many.
SUMS_PER_ROW = 5_000
TOO_LARGE = (
    f"The exact distribution is too large: it takes more than {MOST_SUMS:,} partial sums, or "
    f"{MOST_AT_ONCE:,} at once. Round the predictors more coarsely, leave some out, or use the "
    "profile limits of confint(), which are close to the exact ones in large samples."
)


def exact(estimate: Estimate, names: Sequence[str], term: str, level: float) -> pd.DataFrame:
    """One row: the conditional estimate, central limits, and twice the smaller tail at zero.

    Implements: fisher-exact, exact-limits, exact-at-extreme (chapter 16).
    """
    tail, column = tail_of(level), _column_of(term, names, estimate.basis.aliased)
    block, strata = _rows_of(estimate)
    kept = kept_columns(estimate.basis)
    X, units = _in_whole_units(block.X.dense()[:, kept], np.take(names, kept).tolist())
    excess, log_weights = distribution(X, block, strata, kept == column)

    def mean(values: Any, beta: float) -> float:
        return float(softmax(log_weights + beta * excess) @ values)

    def root(rising: Callable[[float], float]) -> float:
        """Infinite if the function keeps one sign, and nan if it is zero throughout."""
        far = np.ptp(log_weights) + 100  # past this, one end has all the probability
        is_below, is_above = rising(-far) >= 0, rising(far) <= 0
        if is_below or is_above:
            return np.inf * (is_above - is_below)
        return brentq(rising, -far, far, xtol=1e-14, maxiter=500) / units[kept == column].item()

    table = pd.DataFrame(
        {
            "estimate": root(lambda beta: mean(excess, beta)),
            "lower": root(lambda beta: mean(excess >= 0, beta) - tail),
            "upper": root(lambda beta: tail - mean(excess <= 0, beta)),
            "p_value": min(1.0, 2 * min(mean(excess >= 0, 0.0), mean(excess <= 0, 0.0))),
        },
        [names[column]],
    )
    table.attrs["method"] = "exact conditional"
    return table


def _column_of(term: str, names: Sequence[str], aliased: Sequence[int]) -> int:
    """The coefficient with that name, or the only one of the term with that name."""
    columns = [j for j, name in enumerate(names) if term in (name, re.sub(r"\[.*?\]", "", name))]
    if len(columns) != 1:
        shown = ", ".join(repr(names[j]) for j in (columns or range(len(names)))[:12])
        fault = f"has {len(columns)} columns" if columns else "is not in the model"
        raise ValueError(
            f"exact() takes a term of one column; {term!r} {fault}. Name one of {shown}."
        )
    if columns[0] in aliased:
        raise ValueError(f"{term!r} was dropped from the fit as aliased, so it has no coefficient.")
    return columns[0]


def _rows_of(estimate: Estimate) -> tuple[Block, Indices | None]:
    """The rows that count and their strata, if the model is one that conditioning suits."""
    if isinstance(estimate, ConditionalEstimate):
        whole = estimate.likelihood
        varied = whole.keep(np.isin(whole.strata, whole.informative_strata()))
        return varied.block, varied.strata
    if not estimate.link.canonical:
        raise ValueError(
            f"exact() needs the logit link. Under the {estimate.link.name} link the coefficients "
            "have no sufficient statistics on which to condition."
        )
    if estimate.overdispersion or estimate.groupings:
        raise ValueError(
            "exact() needs independent binomial counts, so it does not suit a fit with "
            "overdispersion or random effects. To allow for groups exactly, use strata()."
        )
    return counted(as_counts(estimate.rows, estimate.weight_kind)), None


def _in_whole_units(X: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Each column as whole multiples of its own largest unit, and those units."""
    hundredths = np.rint(100 * X)
    is_whole = (np.abs(100 * X - hundredths) < 1e-7 + 1e-15 * np.abs(hundredths)) & (abs(X) < 1e9)
    for j in np.flatnonzero(~(is_whole.all(axis=0) & hundredths.any(axis=0)))[:1]:
        raise DataError(
            "exact() needs predictors that are whole numbers under 10⁹, or have at most two "
            f"decimals, since it counts the outcomes that give the same sums. {names[j]!r} does "
            "not. Round or rescale it, or use the profile limits of confint()."
        )
    units = np.gcd.reduce(hundredths.astype(np.int64), axis=0)
    return hundredths / units, units / 100


def distribution(
    X: Floats, block: Block, strata: Indices | None, is_own: Mask
) -> tuple[Floats, Floats]:
    """The values that T can take, less the one seen, and the logs of their weights at β = 0.

    It goes through the rows, keeping each different vector of partial sums Σ x (count − y) from
    which the rows to come could still bring all but T's to zero. The last counts the successes of
    the stratum in hand.

    Implements: exact-distribution (chapter 16).
    """
    # Equal rows merge. In this order, columns of few values have few sums open at a time.
    order = np.argsort([len(np.unique(values)) for values in X.T], kind="stable")
    labels = np.zeros(len(X)) if strata is None else strata
    distinct, places = np.unique(
        np.column_stack([labels, X[:, order], block.offsets]),
        axis=0,
        return_inverse=True,
    )
    groups, offset, own = distinct[:, 0], distinct[:, -1], is_own[order].argmax()
    X = np.column_stack([distinct[:, 1:-1], np.full(len(distinct), strata is not None)])
    y, m = (np.bincount(places, one).astype(float) for one in (block.successes, block.trials))
    work = SUMS_PER_ROW * len(X) * (1 + X.shape[1] / 10)
    if work > MOST_SUMS or (m @ np.abs(X)).max() > 2**52:
        raise FitError(TOO_LARGE)
    low, high = _open_range(X, y, m, groups)
    low[:, own], high[:, own] = -np.inf, np.inf

    sums, log_weights = np.zeros((X.shape[1], 1)), np.zeros(1)
    for i, x in enumerate(X):
        # The least and the greatest count of this row that each vector allows.
        least, most = np.zeros(len(log_weights)), np.full(len(log_weights), m[i])
        for j in np.flatnonzero(x):
            ends = (low[i, j], high[i, j])[:: int(np.sign(x[j]))]
            least = np.maximum(least, y[i] + np.ceil((ends[0] - sums[j]) / x[j]))
            most = np.minimum(most, y[i] + np.floor((ends[1] - sums[j]) / x[j]))
        choices = np.maximum(most - least + 1, 0)
        formed = choices.sum() * max(len(x), 4)
        if formed > MOST_AT_ONCE or (work := work + formed) > MOST_SUMS:
            raise FitError(TOO_LARGE)
        source = np.repeat(np.arange(len(choices)), choices.astype(np.intp))
        count = np.arange(len(source)) + (least + choices - np.cumsum(choices))[source]
        log_ways = offset[i] * (count - y[i]) - gammaln(count + 1) - gammaln(m[i] - count + 1)
        sums, log_weights = _merged(
            sums.take(source, axis=1) + np.outer(x, count - y[i]), log_weights[source] + log_ways
        )
    return sums[own], log_weights


def _open_range(X: Floats, y: Floats, m: Floats, strata: Any) -> Floats:
    """After each row, the least and the greatest partial sums that the later rows could cancel."""
    ends = np.sort([X * y[:, None], X * (y - m)[:, None]], axis=0).cumsum(axis=1)
    ranges = ends[:, -1:] - ends
    ranges[..., -1] -= ranges[:, np.searchsorted(strata, strata, side="right") - 1, -1]
    return ranges


def _merged(sums: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Each different column of sums once, with the total of its weights."""
    digits = sums - sums.min(axis=1, keepdims=True)
    sizes = np.cumprod(np.append(1, digits.max(axis=1) + 1))
    if sizes[-1] > 2**53:
        raise FitError(TOO_LARGE)
    keys = sizes[:-1] @ digits
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    log_weights = np.logaddexp.reduceat(log_weights[order], starts)
    return sums.take(order[starts], axis=1), log_weights - log_weights.max()
