"""Tests of the model as a whole, each with a p-value only where it can be trusted (chapter 10)."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binomlit.data.matrix import Floats, Indices
from binomlit.data.rows import Block, Rows
from binomlit.diagnostics.added_terms import Added, AddedTerms
from binomlit.diagnostics.residuals import residuals
from binomlit.estimators.pearson import Evidence, evidence, residual_df
from binomlit.fitting.estimate import Estimate
from binomlit.inference.least_squares import depends_on_eta_alone
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.mass import log_mass, row_deviance

LEVEL = 0.05
# A test at that level is offered if it would reject a true model between these shares of the time.
SIZES = (0.02, 0.08)
_MOST_ROWS = 1000  # stand for all of them
# Rows that expect fewer than this of their rarer outcome have all their likely counts listed.
_LISTED_BELOW, _COUNTS = 15, np.arange(50.0)[:, None]
TOO_SMALL = "groups too small for χ²"


class Test(NamedTuple):
    statistic: float
    df: int
    p_value: float = np.nan
    note: str = ""


def goodness_of_fit(uncertainty: Uncertainty) -> pd.DataFrame:
    """The deviance and X², also with equal rows pooled, and the tests of link and calibration."""
    estimate = uncertainty.estimate
    weighted, fractional = estimate.rows.total(partial(_odd_weights, estimate))
    objection = ""
    if estimate.on_boundary:
        objection = "maximum on the boundary p = 1"
    elif uncertainty.sandwich is not None and uncertainty.sandwich.clusters:
        objection = "clustered rows are not independent"
    elif fractional or estimate.weight_kind == "sampling":
        objection = "weights are not counts of rows"
    no_chi_squared = objection
    if estimate.overdispersion:
        no_chi_squared = "already used for the dispersion"
    elif estimate.is_at_infinity:
        no_chi_squared = "the data are separated"

    tests = _whole_tests(
        estimate, no_chi_squared or "weighted rows: see the pooled test" * bool(weighted)
    )
    pearson, (places, examples) = tests["pearson"], _patterns(estimate.rows)
    if not no_chi_squared:
        merged = _pooled(estimate, places, examples)
        if weighted or residual_df(merged) < uncertainty.df_resid:
            tests |= {f"pooled {name}": test for name, test in _whole_tests(merged, "").items()}
    if not depends_on_eta_alone(estimate):
        objection = "p depends on more than η"
    if objection:
        tests |= dict.fromkeys(["link", "calibration"], Test(np.nan, 0, note=objection))
    else:
        eta = estimate.rows.column(estimate.eta)
        # Rounding can part equal rows, and their order in the table may follow their outcomes.
        added = AddedTerms(estimate, eta[examples][places])
        tests["link"] = _added_test(estimate, added.link(), pearson)
        tests["calibration"] = _added_test(estimate, added.calibration(), pearson)
    table = pd.DataFrame(list(tests.values()), index=pd.Index(list(tests), name="test"))
    if weighted:
        table.loc[table.p_value.notna() & (table.note == ""), "note"] = "weights count rows"
    return table


def spread_to_report(estimate: Estimate) -> Evidence | None:
    """The evidence of overdispersion, with a p-value only if the table of tests would give it."""
    spread = None if estimate.objection("independence") else evidence(estimate)
    return spread and spread._replace(p_value=_whole_tests(estimate, "")["pearson"].p_value)


def _odd_weights(estimate: Estimate, block: Block) -> Floats:
    """How many weights are not known to count repeats, and how many cannot."""
    weights = block.weigh(block.used.astype(float))
    return np.count_nonzero([weights != estimate.repeats(block), weights % 1], axis=1)


def _whole_tests(estimate: Estimate, objection: str) -> dict[str, Test]:
    """The deviance and Pearson's statistic, against a model that fits every row."""
    df, repeats = residual_df(estimate), estimate.rows.column(estimate.repeats)
    with np.errstate(over="ignore"):
        totals = {
            kind: float(residuals(estimate, kind) ** 2 @ repeats)
            for kind in ("deviance", "pearson")
        }
    if not objection and df < 1:
        objection = "no degrees of freedom left"
    elif not objection and not estimate.rows.total(lambda b: (b.used & (b.trials > 1)).sum()):
        objection = "0/1 rows: χ² does not apply"
    spread = None if objection else evidence(estimate)
    if spread is None:
        return {
            kind: Test(total, df, note=objection or TOO_SMALL) for kind, total in totals.items()
        }
    tests = {}
    for kind, size in _true_sizes(estimate, df).items():
        p_value, note = float(special.chdtrc(df, totals[kind])), ""
        if not SIZES[0] <= size <= SIZES[1]:
            p_value, note = np.nan, TOO_SMALL
        elif kind == "pearson" and p_value < LEVEL / 50 and not spread.overdispersed:
            p_value, note = np.nan, "large only in groups too small for χ²"
        tests[kind] = Test(totals[kind], df, p_value, note)
    return tests


def _added_test(estimate: Estimate, added: Added | None, pearson: Test) -> Test:
    if added is None:
        return Test(np.nan, 0, note="too few successes or failures")
    statistic, df = added
    if not df:
        return Test(np.nan, 0, note="already part of the model")
    if not estimate.overdispersion:
        return Test(statistic, df, float(special.chdtrc(df, statistic)))
    # An estimated dispersion includes the misfit, so measure it by what the added terms leave.
    left, left_df = pearson.statistic - statistic, round(estimate.t_df or 0) - df
    if left_df < 1 or not left > 0:
        return Test(np.nan, df, note="no degrees of freedom left")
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

    rows = estimate.rows.column(of_block)
    rows = rows[:, rows[2] > 0]
    rows = rows[:, np.argsort(np.log(rows[0]) + rows[1])]
    ends = np.cumsum(rows[2])
    count = min(ends[-1], _MOST_ROWS)
    rows = rows[:, np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count, "right")]
    critical, sizes = special.chdtri(df, LEVEL), {}
    for name, moments in _row_moments(rows[0], rows[1], critical).items():
        mean, variance = df * moments.mean(axis=1)
        # The multiple of a χ² variable that has this mean and variance.
        size = special.gammaincc(mean**2 / variance, critical * mean / variance)
        sizes[name] = float(np.nan_to_num(size))
    return sizes


def _row_moments(m: Floats, log_p: Floats, critical: float) -> dict[str, Floats]:
    """Each row's mean and variance, capped where one row would reject the model by itself."""
    p, q = np.exp(log_p), -np.expm1(log_p)
    y, f, log_p, log_q = np.broadcast_arrays(
        _COUNTS, np.maximum(m - _COUNTS, 0), log_p, np.log1p(-p)
    )
    chances = np.where(y <= m, np.exp(log_mass(y, f, log_p, log_q)), 0.0)
    terms = {
        "deviance": row_deviance(y, f, log_p, log_q),
        "pearson": (y - m * p) ** 2 / (m * p * q),
    }
    bias = 1 + (1 - p * q) / (6 * m * p * q)
    series = {
        "deviance": [bias, 2 * bias**2],
        "pearson": [np.ones_like(m), 2 + (1 - 6 * p * q) / (m * p * q)],
    }
    moments = {}
    for name, values in terms.items():
        values = np.minimum(values, max(critical, 20.0))
        mean = (chances * values).sum(axis=0)
        listed = [mean, (chances * (values - mean) ** 2).sum(axis=0)]
        moments[name] = np.where(m * p < _LISTED_BELOW, listed, series[name])
    return moments


def _patterns(rows: Rows) -> tuple[Indices, Indices]:
    """Each row's pattern of covariates and offset, and an example row of each pattern.

    Rows are equal if two arbitrary combinations of their entries agree to rounding error.
    """
    most = max(rows.each(lambda b: 0.0 if b.offset is None else np.abs(b.offset).max(initial=0.0)))
    scale = np.append(rows.column_scale(), most)
    mixtures = np.random.default_rng(0).uniform(1, 2, (2, len(scale))) / np.where(scale, scale, 1)

    def of_block(block: Block) -> Floats:
        keys = block.X.times(mixtures[:, :-1])
        return keys if block.offset is None else keys + mixtures[:, -1:] * block.offset

    keys = rows.column(of_block)
    order = np.argsort(keys[0])
    gaps = np.abs(np.diff(keys[:, order], prepend=-np.inf))
    is_new = (gaps > 8 * np.finfo(float).eps * len(scale)).any(axis=0)
    places = np.empty(len(order), dtype=np.intp)
    places[order] = np.cumsum(is_new) - 1
    return places, order[is_new]


def _pooled(estimate: Estimate, places: Indices, examples: Indices) -> Estimate:
    """The same estimate, with each pattern's weighted counts in one row and none in its others."""
    given = estimate.rows.column(
        lambda block: block.weigh(np.stack([block.successes, block.failures]))
    )
    counts = np.zeros_like(given)
    counts[:, examples] = [np.bincount(places, one) for one in given]

    def of_block(block: Block) -> Block:
        successes, failures = counts[:, block.span]
        return block._replace(successes=successes, failures=failures, weights=None)

    return replace(estimate, rows=estimate.rows.derive(of_block))
