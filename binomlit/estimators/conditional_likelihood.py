"""The likelihood of the counts given each stratum's total, under the logit link (chapter 16).

It is the binomial likelihood over the probability of the total, and no stratum's intercept is left
in that ratio. With one case to a stratum it has a closed form. Otherwise the probability of the
total is read from its characteristic function, which takes at most 26 terms whatever the trials.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from binomlit.data.matrix import Dense, Floats, Indices, Mask
from binomlit.data.rows import Block, Rows
from binomlit.fitting.rank import Basis, find_basis
from binomlit.likelihood.binomial import Point
from binomlit.likelihood.mass import log_mass

# exp(−37) is under the rounding error of a number near one.
NEGLIGIBLE_LOG = 37.0
# A batch this large stays in the cache, with its values at each frequency.
BATCH_ROWS = 8192


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood:
    """log P(counts | totals) as a function of the coefficients.

    It holds the strata that have both outcomes, in order, each as differences from its first row.
    """

    block: Block
    strata: Indices  # numbered from 0, in ascending order
    positions: Indices  # of these rows among all those that were given
    lengths: Floats  # of the columns before the differences, which sets their rounding error

    @classmethod
    def of(cls, block: Block, strata: Indices, positions: Indices, lengths: Floats) -> Self:
        """From dense rows in any order, with an offset, and any weights already in the counts."""
        varies = np.bincount(strata, block.successes) * np.bincount(strata, block.failures) > 0
        kept = np.flatnonzero(varies[strata] & block.used)
        kept = kept[np.argsort(strata[kept], kind="stable")]
        is_first = np.diff(strata[kept], prepend=-1) > 0
        block, strata = block.take(kept), np.cumsum(is_first, dtype=np.intp) - 1
        # `take` has made copies, which can be changed in place.
        first = np.flatnonzero(is_first)[strata]
        for column in (*block.X.dense().T, block.offset):
            column -= column[first]  # type: ignore[index, operator]
        return cls(block, strata, positions[kept], lengths)

    def keep(self, chosen: Mask) -> Self:
        """The likelihood of some rows, given their own totals."""
        block = self.block.take(np.flatnonzero(chosen))
        return self.of(block, self.strata[chosen], self.positions[chosen], self.lengths)

    def with_columns(self, transform: Floats, origin: Floats | None = None) -> Self:
        """The same likelihood as a function of θ, where β = origin + transform @ θ."""
        offset = self.block.offset if origin is None else self.block.eta(origin)
        block = self.block._replace(X=Dense(self.block.X.dense() @ transform), offset=offset)
        return type(self)(block, self.strata, self.positions, self.lengths @ np.abs(transform))

    def informative_strata(self) -> Indices:
        """Those whose rows differ. The others add only a constant."""
        return np.unique(self.strata[self.block.X.dense().any(axis=1)])

    def basis(self) -> Basis:
        """Independent columns, judged by how they vary within strata."""
        return find_basis(Rows.split(self.block), len(self.lengths), lengths=self.lengths)

    @cached_property
    def column_scale(self) -> Floats:
        return self.block.X.column_scale()

    @np.errstate(all="ignore")
    def at(self, beta: Floats) -> Point:
        """The log-likelihood less one, the score and the information.

        The line search allows for rounding in proportion to the value, and a log-likelihood near
        zero is a difference of terms of order one.

        Implements: conditional-likelihood (chapter 16).
        """
        total = Point(-1.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta))))
        for batch in self._batches:
            eta = np.einsum("j,jrs->rs", beta, batch.X) + batch.offset
            total += (one_case if batch.has_one_case else any_cases)(batch, eta)
        return total

    def relative_loglik(self, beta: Floats) -> float:
        """The log-likelihood itself, since its terms are formed without cancellation."""
        return float(self.at(beta).value) + 1

    @cached_property
    def _batches(self) -> list["Batch"]:
        return list(batches(self.block, self.strata))


class Batch(NamedTuple):
    """Strata side by side, on the last axis. Short ones are filled up with rows of no trials."""

    X: Floats  # columns × rows × strata
    successes: Floats
    trials: Floats
    offset: Floats
    has_one_case: bool


def batches(block: Block, strata: Indices) -> Iterator[Batch]:
    """Strata of about one size together, with the rarer outcome of each counted as its cases."""
    sizes, trials = np.bincount(strata), block.trials
    successes, failures = np.bincount(strata, block.successes), np.bincount(strata, block.failures)
    cases = np.where((successes > failures)[strata], block.failures, block.successes)
    signs, is_single = np.where(successes > failures, -1, 1), np.minimum(successes, failures) == 1
    shapes, starts = 2 * np.ceil(2 * np.log2(sizes)) + is_single, np.cumsum(sizes) - sizes
    for shape in np.unique(shapes):
        alike = np.flatnonzero(shapes == shape)
        for some in np.array_split(alike, min(len(alike), 1 + sizes[alike].sum() // BATCH_ROWS)):
            places = np.arange(sizes[some].max())[:, None]
            is_real = places < sizes[some]
            rows = starts[some] + places * is_real
            yield Batch(
                np.multiply(block.X.dense().take(rows.T, axis=0).T, signs[some], order="C"),
                cases[rows] * is_real,
                trials[rows] * is_real,
                block.offset[rows] * signs[some],  # type: ignore[index]
                is_single[some[0]],
            )


def one_case(batch: Batch, eta: Floats) -> Point:
    """The case falls on a row with a probability in proportion to m exp(η).

    Implements: one-case, conditional-score (chapter 16).
    """
    eta = eta - eta.max(axis=0)
    odds = batch.trials * np.exp(eta)
    shares = odds / (sums := odds.sum(axis=0))
    value = np.vdot(batch.successes, eta) + np.log(_sum(batch.successes, batch.trials) / sums).sum()
    X = _centred(batch.X, shares)
    return Point(value, np.tensordot(X, batch.successes - shares), _gram(X, shares))


def any_cases(batch: Batch, eta: Floats) -> Point:
    """P(total) is the mean over ξ = exp(i angle) round the circle of Π (q + p ξ)^m / ξ^total.

    Each term is the generating function of independent rows with a complex p. So the moments given
    the total are those of a mixture of such rows, with the terms as its weights.

    Implements: total-by-fourier, conditional-score (chapter 16).
    """
    y, m = batch.successes, batch.trials
    eta = eta + _intercepts(y, m, eta)
    value = log_mass(y, m - y, log_expit(eta), log_expit(-eta)).sum()
    # Each row counts its own less likely outcome, whose probability keeps its digits.
    signs, seen, p = np.where(eta > 0, -1, 1), np.where(eta > 0, m - y, y), expit(-np.abs(eta))
    variances = m * p * (1 - p)
    variance = variances.sum(axis=0)
    X = signs * _centred(batch.X, variances / np.maximum(variance, 1e-300))

    angle, weights = _frequencies(variance, m.sum(axis=0) - y.sum(axis=0))
    versine, sine = 2 * np.sin(angle / 2)[:, None] ** 2, signs * np.sin(angle)[:, None]
    factor = 1 - p * versine + 1j * p * sine  # frequencies × rows × strata
    log_size = _sum(m, np.log1p(-2 * p * (1 - p) * versine)) / 2
    phase = _sum(m, np.angle(factor)) - angle * _sum(signs, seen)
    weights = weights * np.exp(log_size + 1j * phase)
    probability = weights.real.sum(axis=0)
    weights /= probability

    tilted_mean, tilted_q = m * p * (1 - versine + 1j * sine) / factor, (1 - p) / factor
    scores = np.einsum("jrs,krs->jks", X, seen - tilted_mean, optimize=True)
    score = np.einsum("jks,ks->js", scores, weights).real
    within = np.einsum("krs,krs,ks->rs", tilted_mean, tilted_q, weights).real
    information = _gram(X, within) + _gram(scores - score[:, None], weights).real
    return Point(value - np.log(probability).sum(), score.sum(axis=1), information)


def _intercepts(successes: Floats, trials: Floats, eta: Floats) -> Floats:
    """Those that make each total about its own mean, so that its probability is not small.

    They are found by bisection, or are nan. Any others would give the same ratio, with fewer
    correct digits.
    """
    pooled = np.log(successes.sum(axis=0) / (trials - successes).sum(axis=0))
    low, high = pooled - eta.max(axis=0), pooled - eta.min(axis=0)
    intercept = pooled - _sum(trials, eta) / trials.sum(axis=0)
    for _ in range(200):
        p, q = expit(eta + intercept), expit(-eta - intercept)
        # The total less its mean, in a form that keeps its digits in both tails.
        gap, variance = _sum(successes, q) - _sum(trials - successes, p), _sum(trials, p * q)
        is_near = np.abs(gap) <= 0.1 * np.minimum(variance, np.sqrt(variance)) + 1e-9
        if is_near.all():
            break
        low, high = np.where(gap > 0, intercept, low), np.where(gap < 0, intercept, high)
        intercept = np.where(is_near, intercept, (low + high) / 2)
    return np.where(is_near, intercept, np.nan)


def _frequencies(variance: Floats, controls: Floats) -> tuple[Floats, Floats]:
    """The multiples of 2π/N that matter in each stratum, from 0 up, and their weights.

    The mean over N frequencies is the probability that the total is the one seen, give or take a
    multiple of N. No other is possible if N exceeds the controls, who outnumber the cases, and by
    Bernstein's inequality none matters if N is some nine standard deviations. A term's size is at
    most exp(−2 variance sin²(angle/2)), and that at the opposite angle is its conjugate.
    """
    third = NEGLIGIBLE_LOG / 3
    period = np.ceil(np.fmin(controls + 1, third + np.sqrt(third**2 + 6 * third * variance)))
    highest = np.arcsin(np.sqrt(np.fmin(1, NEGLIGIBLE_LOG / 2 / variance)))
    count = int(np.max(period * (highest / np.pi), where=variance >= 0, initial=0))
    period, multiples = np.maximum(period, 2 * count + 1), np.arange(count + 1)[:, None]
    return 2 * np.pi * multiples / period, np.where(multiples, 2, 1) / period


def _sum(weights: Any, values: Any) -> Any:
    """Over each stratum's rows."""
    return np.einsum("rs,...rs->...s", weights, values)


def _centred(X: Floats, shares: Floats) -> Floats:
    return X - _sum(shares, X)[:, None]


def _gram(X: Any, weights: Any) -> Any:
    flat = X.reshape(len(X), weights.size)
    return (flat * weights.ravel()) @ flat.T
