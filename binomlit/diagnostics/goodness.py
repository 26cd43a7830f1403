"""Tests of the model as a whole, each with a p-value only where it can be trusted (chapter 10)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binomlit.data.matrix import Floats, Indices
from binomlit.data.rows import Block
from binomlit.diagnostics.residuals import residuals
from binomlit.estimators.pearson import Evidence, evidence
from binomlit.fitting.estimate import Estimate
from binomlit.inference.contrasts import representatives
from binomlit.inference.least_squares import (
    depends_on_eta_alone,
    fit_cov_factor,
    row_scores,
    working_weights,
)
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.mass import log_mass, row_deviance

LEVEL = 0.05
# A test at that level is offered if it would reject a true model between these shares of the time.
SIZES = (0.02, 0.08)
_MOST_ROWS = 1000  # stand for all of them
# Rows that expect fewer than this of their rarer outcome have all their likely counts listed.
_LISTED_BELOW, _COUNTS = 15, np.arange(50.0)[:, None]
TOO_SMALL = "groups too small for χ²"
MOST_RANGES = 10
# A sum of counts is near enough to normal once it has this variance.
LEAST_VARIANCE = 2.5


class Test(NamedTuple):
    statistic: float
    df: int
    p_value: float = np.nan
    note: str = ""


def goodness_of_fit(uncertainty: Uncertainty) -> pd.DataFrame:
    """The deviance and X², also with equal rows pooled, and the tests of link and calibration."""
    estimate, sandwich = uncertainty.estimate, uncertainty.sandwich
    weights = estimate.rows.column(lambda block: block.weigh(block.used.astype(float)))
    is_weighted = bool((weights != estimate.rows.column(estimate.repeats)).any())
    unsuited = {
        "maximum on the boundary p = 1": estimate.on_boundary,
        "clustered rows are not independent": sandwich and sandwich.clusters,
        "weights are not counts of rows": (weights % 1).any() or estimate.weight_kind == "sampling",
    }
    no_chi_squared = _first(
        {
            "already used for the dispersion": estimate.overdispersion,
            "the data are separated": estimate.is_at_infinity,
            **unsuited,
        }
    )
    tests = _whole_tests(
        estimate, no_chi_squared or "weighted rows: see the pooled test" * is_weighted
    )
    equals = representatives(estimate.rows)
    merged = _pooled(estimate, equals)
    if not no_chi_squared and (is_weighted or merged.df_resid < estimate.df_resid):
        tests |= {f"pooled {name}": test for name, test in _whole_tests(merged, "").items()}
    if objection := _first(
        {"p depends on more than η": not depends_on_eta_alone(estimate), **unsuited}
    ):
        tests |= dict.fromkeys(["link", "calibration"], Test(np.nan, 0, note=objection))
    else:
        # Rounding can part equal rows, and their order in the table may follow their outcomes.
        added = _added_terms(estimate, estimate.rows.column(estimate.eta)[equals])
        tests |= {
            name: _added_test(estimate, *one, tests["pearson"]) for name, one in added.items()
        }
    table = pd.DataFrame(list(tests.values()), index=pd.Index(list(tests), name="test"))
    table.loc[table.p_value.notna() & (table.note == "") & is_weighted, "note"] = (
        "weights count rows"
    )
    return table


def _first(reasons: dict[str, Any]) -> str:
    """The first reason that holds, or an empty string."""
    return next((reason for reason, holds in reasons.items() if holds), "")


def spread_to_report(estimate: Estimate) -> Evidence | None:
    """The evidence of overdispersion, with a p-value only if the table of tests would give it."""
    spread = None if estimate.objection("independence") else evidence(estimate)
    return spread and spread._replace(p_value=_whole_tests(estimate, "")["pearson"].p_value)


@np.errstate(over="ignore")
def _whole_tests(estimate: Estimate, objection: str) -> dict[str, Test]:
    """The deviance and Pearson's statistic, against a model that fits every row."""
    rows, df = estimate.rows, estimate.df_resid
    repeats = rows.column(estimate.repeats)
    totals = {
        kind: float(residuals(estimate, kind) ** 2 @ repeats) for kind in ("deviance", "pearson")
    }
    objection = objection or _first(
        {
            "no degrees of freedom left": df < 1,
            "0/1 rows: χ² does not apply": not rows.total(lambda b: b.used @ (b.trials > 1)),
        }
    )
    if objection or not (spread := evidence(estimate)):
        return {kind: Test(one, df, note=objection or TOO_SMALL) for kind, one in totals.items()}
    tests = {}
    for kind, size in _true_sizes(estimate, df).items():
        p_value = float(special.chdtrc(df, totals[kind]))
        is_doubtful = kind == "pearson" and p_value < LEVEL / 50 and not spread.overdispersed
        note = _first(
            {
                TOO_SMALL: not SIZES[0] <= size <= SIZES[1],
                "large only in groups too small for χ²": is_doubtful,
            }
        )
        tests[kind] = Test(totals[kind], df, np.nan if note else p_value, note)
    return tests


def _added_terms(estimate: Estimate, eta: Floats) -> dict[str, tuple[float, int]]:
    """Rao's statistic and its df for two functions of η, or nan where the counts are too few.

    The tests hold however small the groups. "link" adds η², which bends the curve. "calibration"
    adds a level for each of some ranges of η that hold equal shares of the variance. Rows with
    equal covariates must be given equal η.
    """
    weights, tests = (
        estimate.rows.column(partial(working_weights, estimate)),
        dict.fromkeys(["link", "calibration"], (np.nan, 0)),
    )
    test = partial(_score_test, estimate, weights, fit_cov_factor(estimate, weights))
    eta = np.where(weights > 0, eta, 0.0)
    variances = estimate.rows.column(partial(_variances, estimate)) * (weights > 0)
    count = int(min(variances.sum() / LEAST_VARIANCE, MOST_RANGES))
    if count >= 1:
        centred = eta - np.average(eta, weights=weights)
        is_flat = np.abs(centred[weights > 0]).max() <= 1e-9 * (1 + np.abs(eta).max())
        tests["link"] = (0.0, 0) if is_flat else test(lambda rows: centred[None, rows] ** 2, 1e-6)
    if count >= 3:
        places = np.unique(eta, return_inverse=True)[1]
        sizes = np.bincount(places, variances)
        middles = (np.cumsum(sizes) - sizes / 2)[places]
        ranges = np.minimum(middles * count // sizes.sum(), count - 1)
        levels = np.unique(ranges[weights > 0])[:, None]
        # What the model's own columns nearly explain is left to a few rows, and is not normal.
        tests["calibration"] = test(lambda rows: (ranges[rows] == levels).astype(float), 0.1)
    return tests


def _score_test(
    estimate: Estimate,
    weights: Floats,
    cov_factor: Floats,
    columns: Callable[[slice], Floats],
    least_share: float,
) -> tuple[float, int]:
    """The score for the columns, less its regression on that for β, so any method will do.

    Implements: added-terms-test (chapter 10).
    """

    def sums(block: Block) -> Floats:
        added = columns(block.span)
        left = np.vstack([added * weights[block.span], row_scores(estimate, block)])
        return np.hstack([left @ added.T, block.X.transpose_times(left)])

    total = estimate.rows.total(sums)
    own, crossed = total[:, : len(total) - 1], total[:, len(total) - 1 :] @ cov_factor
    scale = np.sqrt(own.diagonal())
    left = (own - crossed @ crossed[:-1].T) / scale
    shares, directions = np.linalg.eigh(left[:-1] / scale[:, None])
    kept = shares > least_share
    return float(((left[-1] @ directions[:, kept]) ** 2 / shares[kept]).sum()), int(kept.sum())


@np.errstate(all="ignore")
def _variances(estimate: Estimate, block: Block) -> Floats:
    """Of the counts, in units of the variance of independent trials."""
    pq = np.exp(sum(estimate.link.log_probabilities(estimate.eta(block))))
    effective = block.weigh(block.trials) / estimate.variance_factor(block.trials)
    return np.where(block.used, effective * pq / max(estimate.dispersion, 1), 0.0)


def _added_test(estimate: Estimate, statistic: float, df: int, pearson: Test) -> Test:
    # An estimated dispersion includes the misfit, so measure it by what the added terms leave.
    left, left_df = pearson.statistic - statistic, round(estimate.t_df or 0) - df
    if note := _first(
        {
            "too few successes or failures": np.isnan(statistic),
            "already part of the model": not df,
            "no degrees of freedom left": estimate.overdispersion and not min(left, left_df) > 0,
        }
    ):
        return Test(np.nan, df, note=note)
    if not estimate.overdispersion:
        return Test(statistic, df, float(special.chdtrc(df, statistic)))
    ratio = statistic / df / (left / left_df)
    return Test(
        ratio, df, float(special.fdtrc(df, left_df, ratio)), f"F on {df} and {left_df:,} df"
    )


@np.errstate(all="ignore")
def _true_sizes(estimate: Estimate, df: int) -> dict[str, float]:
    """About how often each statistic would pass the upper 5% point of χ², were the model true.

    No rule on the counts alone settles it: a small bias in each row adds up over many rows. So the
    mean and variance of each statistic are worked out at the fitted probabilities.
    """

    def of_block(block: Block) -> Floats:
        log_rarer = np.minimum(*estimate.link.log_probabilities(estimate.eta(block)))
        return np.stack([block.trials, np.maximum(log_rarer, -600), estimate.repeats(block)])

    m, log_p, repeats = estimate.rows.column(of_block)
    order = np.argsort(np.log(m) + log_p)
    ends, count = np.cumsum(repeats[order]), min(repeats.sum(), _MOST_ROWS)
    chosen = order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count, "right")]
    critical = special.chdtri(df, LEVEL)
    mean, variance = df * _row_moments(m[chosen], log_p[chosen], critical).mean(axis=2)
    # The multiple of a χ² variable that has this mean and variance.
    sizes = special.gammaincc(mean**2 / variance, critical * mean / variance)
    return dict(zip(("deviance", "pearson"), sizes))


def _row_moments(m: Floats, log_p: Floats, critical: float) -> Floats:
    """The means and then the variances of each row's terms in the deviance and in X².

    A term is capped where that one row would reject the model by itself.
    """
    p, q = np.exp(log_p), -np.expm1(log_p)
    y, f, log_p, log_q = np.broadcast_arrays(
        _COUNTS, np.maximum(m - _COUNTS, 0), log_p, np.log1p(-p)
    )
    chances = np.where(y <= m, np.exp(log_mass(y, f, log_p, log_q)), 0.0)
    terms = np.minimum(
        [row_deviance(y, f, log_p, log_q), (y - m * p) ** 2 / (m * p * q)], max(critical, 20.0)
    )
    means = (chances * terms).sum(axis=1)
    listed = [means, (chances * (terms - means[:, None]) ** 2).sum(axis=1)]
    bias = 1 + (1 - p * q) / (6 * m * p * q)
    series = [[bias, np.ones_like(m)], [2 * bias**2, 2 + (1 - 6 * p * q) / (m * p * q)]]
    return np.where(m * p < _LISTED_BELOW, listed, series)


def _pooled(estimate: Estimate, equals: Indices) -> Estimate:
    """The same estimate, with the weighted counts of equal rows in the one that stands for them."""
    given = estimate.rows.column(lambda b: b.weigh(np.stack([b.successes, b.failures])))
    y, f = (np.bincount(equals, counts, len(equals)).astype(float) for counts in given)
    rows = estimate.rows.derive(
        lambda block: block._replace(successes=y[block.span], failures=f[block.span], weights=None)
    )
    return replace(estimate, rows=rows)
