"""Long tables: the same maximum and the same proof, from fewer and cheaper passes (chapter 13).

A fit to a sample of the rows gives a start. Most of the steps from there reuse an old information,
which spares X'WX. The last pass has the exact score and information, and unless it finds the step
negligible and rules out separation, nothing here is used. So the sample affects the time, and never
the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from binomlit.data.matrix import Dense, Floats, Mask
from binomlit.data.rows import Block, Rows
from binomlit.fitting.information import ascent_step
from binomlit.fitting.newton import FEW_ITERATIONS, Maximum, certified_factor, maximise
from binomlit.fitting.start import StartingPoint, find_start
from binomlit.likelihood.binomial import InformationKind, Likelihood, Point
from binomlit.likelihood.links import logit_terms

FEWEST_ROWS = 12_000
FEWEST_ROWS_A_COLUMN = 300
# The sample is gathered in one place as a dense array, so its size is bounded.
MOST_SAMPLE_ENTRIES = 1 << 23
# Moving no η by more than this changes the information, and so each variance, by about as much.
LAST_STEP = 2e-8


def maximum_from_subsample(original: Likelihood) -> Maximum | None:
    """The maximum for a long table, if there is only one and a sample leads straight to it.

    Implements: subsample-fit (chapter 13).
    """
    near = subsample_start(original, tolerance=1e-5) if original.link.has_one_maximum else None
    if near is None:
        return None
    (likelihood, basis, start), iterations = near
    scoring = IntegratedScore if likelihood.link.canonical else FisherScoring
    result = maximise(scoring(likelihood), start, 3, LAST_STEP)
    term_scale = original.column_scale @ np.abs(basis.transform)
    factor, proved = certified_factor(result.point, likelihood.column_scale, term_scale)
    if not (result.converged and proved):
        return None
    return Maximum(likelihood, basis, result.theta, factor, iterations + result.iterations)


def subsample_start(likelihood: Likelihood, tolerance: float) -> tuple[StartingPoint, int] | None:
    """A start within about the tolerance of the maximum, and the steps that it took.

    None on a short table, and where the sample is too poor a guide.
    """
    count, width = likelihood.row_count, len(likelihood.column_scale)
    size = min(max(count // 16, 100 * width, 2000), MOST_SAMPLE_ENTRIES // max(width, 1))
    if count < max(FEWEST_ROWS, FEWEST_ROWS_A_COLUMN * width) or size < 100 * width:
        return None
    sample = subsample(likelihood, size)
    sample, basis, start = find_start(replace(sample, rows=Rows.split(gathered(sample.rows))))
    rough = maximise(sample, start, FEW_ITERATIONS, tolerance=0.3)
    if basis.aliased or not rough.converged:
        return None
    whole = likelihood if basis.is_plain else likelihood.with_columns(basis.transform)
    quick: Any = IntegratedScore(whole) if whole.link.canonical else whole
    first_step = ascent_step(rough.point.information, quick.at(rough.theta, "none").score)
    near = maximise(Secant(quick), rough.theta + first_step, FEW_ITERATIONS, tolerance)
    if not near.converged:
        return None
    return StartingPoint(whole, basis, near.theta), 1 + near.iterations


def subsample(
    likelihood: Likelihood, size: int, is_certain: Callable[[Block], Mask] | None = None
) -> Likelihood:
    """About `size` rows, weighted back up, and besides them all those that are marked certain.

    As many rows are drawn with successes as without, so that rare events are there.
    """
    share = size / likelihood.row_count

    def of_block(block: Block) -> Block:
        rng, count = np.random.default_rng(block.first), block.X.shape[0]
        certain = is_certain(block) if is_certain else np.zeros(count, dtype=bool)
        chosen = [np.flatnonzero(certain)]
        weights = [np.ones(len(chosen[0]))]
        for outcome in block.successes > 0, block.successes == 0:
            stratum = np.flatnonzero(outcome & ~certain)
            drawn = min(int(share * count / 2) + 1, len(stratum))
            stride = len(stratum) / max(drawn, 1)
            # One row at random from each stretch: a fixed stride could fall in step with the data.
            chosen.append(stratum[((np.arange(drawn) + rng.random(drawn)) * stride).astype(int)])
            weights.append(np.full(drawn, stride))
        part, weight = block.take(np.concatenate(chosen), block.first), np.concatenate(weights)
        return part._replace(successes=weight * part.successes, failures=weight * part.failures)

    return likelihood.with_rows(of_block)


def gathered(rows: Rows) -> Block:
    """The rows as one dense block in this process, with any weights put into the counts."""

    def of_block(b: Block) -> tuple[Floats, Floats, Floats, Floats]:
        return b.X.dense(), b.weigh(b.successes), b.weigh(b.failures), b.offsets

    X, successes, failures, offset = map(np.concatenate, zip(*rows.each(of_block)))
    return Block(Dense(X), successes, failures, offset)


class IntegratedScore:
    """The logit likelihood's exact derivatives, with ℓ from them by the trapezium rule.

    Near the maximum only the line search reads ℓ, and its logarithms are a quarter of a fit's time.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        link = replace(likelihood.link, terms=partial(logit_terms, with_logs=False))
        self.likelihood = replace(likelihood, link=link)
        self.column_scale = likelihood.column_scale
        self.best: tuple[Floats, Point] | None = None

    def at(self, theta: Floats, kind: InformationKind = "observed") -> Point:
        point = self.likelihood.at(theta, kind)
        if self.best is None:  # ℓ's size stands for that of the sums, which the trials bound
            point.value = -self.likelihood.rows.total(lambda block: block.trials.sum())
        before, old = self.best or (theta, point)
        point.value = old.value + (theta - before) @ (old.score + point.score) / 2
        self.best = (theta, point) if point.value >= old.value else self.best
        return point


class Secant:
    """The likelihood with its information formed once, then corrected by each change in the score.

    Implements: secant-update (chapter 13).
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.column_scale = likelihood, likelihood.column_scale
        self.last: tuple[Floats, Point] | None = None

    def at(self, theta: Floats) -> Point:
        point = self.likelihood.at(theta, "none" if self.last else "observed")
        if self.last:
            before, old = self.last
            step, change = theta - before, old.score - point.score
            point.information = old.information
            if not step @ change > 0:
                return point
            # The BFGS update: the least alteration that makes information @ step equal the change.
            guess = old.information @ step
            point.information = point.information + np.outer(change, change / (step @ change))
            point.information -= np.outer(guess, guess / (step @ guess))
        self.last = theta, point
        return point


class FisherScoring:
    """The likelihood with the expected information, which the standard errors need anyway.

    Implements: irls-is-scoring (chapter 5).
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.column_scale = likelihood, likelihood.column_scale

    def at(self, theta: Floats) -> Point:
        return self.likelihood.at(theta, "expected")
