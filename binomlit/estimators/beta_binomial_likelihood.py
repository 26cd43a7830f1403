"""The beta-binomial log-likelihood and its derivatives, at a cost free of m (chapter 11).

With γ = ρ/(1 − ρ), the prior counts are a = p/γ and b = q/γ. Differences of log Γ cancel badly
when γ is small or m is huge, so Stirling's formula splits a row's mass into two parts that do not:
the divergence of y, m − y, a and b from their pooled share, and a small remainder for each total.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block, Rows
from binomlit.fitting.log_link import confinement, snap
from binomlit.fitting.newton import Confinement
from binomlit.likelihood.binomial import Point, row_observed, row_score, seen_terms
from binomlit.likelihood.links import Link
from binomlit.likelihood.mass import divergence, stirling_error

# The derivatives in t are 0/0 at t = 0, and have reached their limits long before this.
LEAST_T = 1e-15
# Below this p the mass is proportional to p, or free of it, for every γ that is ever tried.
LEAST_LOG_CHANCE = -300.0
# How far rounding can leave the η of a row at p = 1 from zero.
AT_ZERO = 1e-10
# The mass has a factor for the successes and one for the failures, over one for the trials.
_SIGNS = np.array([1.0, 1.0, -1.0])
# z δ′(z) and z² δ″(z) as series in 1/z, where δ is the error of Stirling's formula.
_BERNOULLI = np.array([-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6])
_SLOPE_SERIES = -_BERNOULLI / np.arange(12, 0, -2)


@dataclass(frozen=True)
class BetaBinomial:
    """The log-likelihood, up to a constant, as a function of the coefficients and then t.

    Here γ = sinh²(t)/M, and M is the largest group. Near zero γ goes as t², so the boundary ρ = 0
    is an ordinary maximum. Further out t goes as log γ, on which scale the likelihood has the same
    shape whatever the size of the groups.
    """

    rows: Rows  # not aggregated: two groups are not one group of twice the size
    link: Link
    column_scale: Floats
    most_trials: float
    is_t_fixed: bool = False  # if so, `at` gives a step that leaves t alone

    @staticmethod
    def of(rows: Rows, link: Link) -> "BetaBinomial":
        """For rows that all count, and whose columns are independent."""
        most = max(rows.each(lambda block: block.trials.max(initial=1.0)))
        return BetaBinomial(rows, link, np.append(rows.column_scale(), 1.0), most)

    @property
    def confine(self) -> Confinement | None:
        return confinement(self.rows) if self.link.is_constrained else None

    def gamma(self, t: Any) -> Any:
        return np.sinh(t) ** 2 / self.most_trials

    def t(self, gamma: float) -> float:
        return np.arcsinh(np.sqrt(gamma * self.most_trials))

    def eta(self, block: Block, theta: Floats) -> Floats:
        """η, which rounding error may not carry out of the link's domain."""
        return snap(block, block.eta(theta[..., :-1]), AT_ZERO * self.link.is_constrained)

    def at(self, theta: Floats) -> Point:
        """θ may have a leading axis, for a stack of data sets."""
        t = np.copysign(np.maximum(abs(theta[..., -1]), LEAST_T), theta[..., -1])
        point = self.rows.total(lambda block: self._block_sums(block, theta, self.gamma(t)))
        # The chain rule from λ = log γ to t.
        rates = np.ones_like(theta)
        rates[..., -1] = 0 if self.is_t_fixed else 2 / np.tanh(t)
        information = point.information * rates[..., None] * rates[..., None, :]
        information[..., -1, -1] += self.is_t_fixed or 2 * point.score[..., -1] / np.sinh(t) ** 2
        return Point(point.value, point.score * rates, information)

    @np.errstate(all="ignore")
    def _block_sums(self, block: Block, theta: Floats, gamma: Any) -> Point:
        """One block's share of ℓ and of its derivatives in β and λ = log γ.

        Implements: beta-binomial-derivatives (chapter 11).
        """
        X, y, f = block.X, block.successes, block.failures
        terms = self.link.terms(self.eta(block, theta))
        row, seen = row_term(y, f, *terms[:2], gamma[..., None]), seen_terms(y, f, terms)
        drift_y, drift_f = row.success_drift * seen.rise, row.failure_drift * seen.fall
        # ℓ curves upward in a row that is held at p = 1. A stiffness there keeps the information
        # positive, and changes nothing in the directions that are left free.
        stiffness = 1e4 * row.successes * seen.rise * (terms.log_p == 0)
        observed = row_observed(row.successes, row.failures, seen) + stiffness
        within = X.gram(block.weigh(observed - drift_y * seen.rise - drift_f * seen.fall))
        cross = X.transpose_times(block.weigh(drift_y - drift_f))[..., None]
        corner = block.weigh(row.information).sum(axis=-1)[..., None, None]
        score = X.transpose_times(block.weigh(row_score(row.successes, row.failures, seen)))
        return Point(
            # Rounding p moves a row's ℓ by √m ulps. The line search allows for rounding in
            # proportion to the value, so the constant is chosen to be of that size.
            block.weigh(row.value - np.sqrt(y + f)).sum(axis=-1),
            np.append(score, block.weigh(row.slope).sum(axis=-1, keepdims=True), axis=-1),
            np.block([[within, cross], [cross.mT, corner]]),
        )

    def row(self, block: Block, theta: Floats, part: Callable[..., Any]) -> Any:
        """`row_value` or `row_term` for a block at θ."""
        logs = self.link.log_probabilities(self.eta(block, theta))
        return part(
            block.successes, block.failures, *logs, self.gamma(max(abs(theta[-1]), LEAST_T))
        )

    def relative_loglik(self, theta: Floats) -> float:
        """ℓ less that of the binomial with p = y/m in every row."""
        return float(self.rows.total(lambda b: b.weigh(self.row(b, theta, row_value)).sum()))

    def effective_rows(self, theta: Floats) -> Rows:
        """The rows with their effective counts at θ.

        ℓ is convex in log p and log q, so the binomial likelihood of these counts touches it from
        below at θ: coefficients that raise the one raise the other.
        """

        def of_block(block: Block) -> Block:
            row = self.row(block, theta, row_term)
            return block._replace(successes=row.successes, failures=row.failures)

        return self.rows.derive(of_block)


class RowTerm(NamedTuple):
    """A row's log-likelihood as a function of log p, log q and λ = log γ."""

    value: Floats  # less the binomial log P(y) at p = y/m
    successes: Floats  # y* = ∂/∂ log p, what the successes are worth as independent trials
    failures: Floats
    success_drift: Floats  # ∂y*/∂ log p, which is also −∂y*/∂λ
    failure_drift: Floats
    slope: Floats  # ∂/∂λ
    information: Floats  # −∂²/∂λ²


@np.errstate(all="ignore")
def row_value(y: Floats, f: Floats, log_p: Floats, log_q: Floats, gamma: float | Floats) -> Floats:
    """`RowTerm.value` alone, for y successes and f failures.

    Implements: beta-binomial-mass (chapter 11).
    """
    return _pool(y, f, log_p, log_q, gamma)[0]


@np.errstate(all="ignore")
def row_term(y: Floats, f: Floats, log_p: Floats, log_q: Floats, gamma: Any) -> RowTerm:
    """The value with its derivatives. Those in λ keep their relative accuracy as γ → 0."""
    value, counts, priors, gap, prior_divergence = _pool(y, f, log_p, log_q, gamma)
    pooled = priors + counts
    slopes, curves = _remainder_rates(counts, priors)
    effective = _effective(counts[:2], priors[:2], slopes[:2])
    drift = priors[:2] / pooled[:2] * _divergence(pooled[:2], priors[:2], counts[:2]) + curves[:2]
    squared_gap = gap * gap * pooled[2] / (pooled[0] * pooled[1])
    slope = prior_divergence + (slopes.T @ _SIGNS).T
    information = prior_divergence - squared_gap - (curves.T @ _SIGNS).T
    return RowTerm(value, effective[0], effective[1], drift[0], drift[1], slope, information)


@np.errstate(all="ignore")
def row_deviance(y: Floats, f: Floats, log_p: Floats, log_q: Floats, gamma: float) -> Floats:
    """Twice each row's loss of ℓ beside its own best p, at a fixed γ."""
    from scipy.optimize.elementwise import find_root

    def excess(logit: Floats, y: Floats, f: Floats) -> Floats:
        """Zero where p is the share of effective successes, which is between y/m and a half."""
        counts, priors = np.array([y, f]), scipy.special.expit([logit, -logit]) / gamma
        successes, failures = _effective(counts, priors, _remainder_rates(counts, priors)[0])
        return np.log(successes / failures) - logit

    loss, mixed = -row_value(y, f, log_p, log_q, gamma), (y > 0) & (f > 0)
    y, f = y[mixed], f[mixed]
    bracket = (np.minimum(np.log(y / f), 0) - 1, np.maximum(np.log(y / f), 0) + 1)
    best = find_root(excess, bracket, args=(y, f), tolerances={"xatol": 1e-14}).x
    loss[mixed] += row_value(
        y, f, scipy.special.log_expit(best), scipy.special.log_expit(-best), gamma
    )
    return 2 * np.maximum(loss, 0.0)


def _pool(
    y: Floats, f: Floats, log_p: Floats, log_q: Floats, gamma: float | Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The value, and the parts of it that its derivatives need.

    They are the counts (y, f, m), the priors (a, b, a + b), the gap between y and m times the
    pooled share (a + y)/(a + b + m), and the divergence of the priors from that share.
    """
    counts, logs = np.array([y, f, y + f]), np.array([log_p, log_q, np.zeros_like(y)])
    chances = np.exp(np.maximum(logs, LEAST_LOG_CHANCE))
    priors = chances / gamma
    pooled = priors + counts
    shares = pooled[:2] / pooled[2]
    gap = (y * chances[1] - f * chances[0]) / (1 + counts[2] * gamma)
    gaps = np.array([gap, -gap])
    of_prior = _divergence(priors[:2], priors[2] * shares, -gaps).sum(axis=0)
    of_data = _divergence(counts[:2], counts[2] * shares, gaps).sum(axis=0)
    after, before = stirling_error(np.array([pooled, priors]))
    remainder = after - before - 0.5 * np.log1p(counts / priors)
    shortfall = np.where(counts > 0, np.minimum(logs - LEAST_LOG_CHANCE, 0.0), 0.0)
    value = ((remainder + shortfall).T @ _SIGNS).T - of_prior - of_data
    return value, counts, priors, gap, of_prior


def _effective(count: Floats, prior: Floats, remainder_slope: Floats) -> Floats:
    """The effective count, Σ 1/(1 + j/prior) over j < count."""
    return prior * np.log1p(count / prior) - remainder_slope


def _divergence(count: Floats, expected: Floats, gap: Floats) -> Floats:
    return np.where(count > 0, divergence(count, expected, gap, np.log(count / expected)), expected)


def _remainder_rates(count: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The remainder's first two derivatives in −log prior."""
    pooled = prior + count
    kept, added = prior / pooled, count / pooled
    slopes, curves = _stirling_rates(np.array([pooled, prior]))
    change = kept * slopes[0] - slopes[1]
    return -added / 2 - change, change + (kept * kept * curves[0] - curves[1]) - kept * added / 2


def _stirling_rates(z: Floats) -> tuple[Floats, Floats]:
    """z δ′(z) and z² δ″(z)."""
    far = np.where(small := z < 16, z + 16, z)
    slope, curve = (
        np.polyval(series, 1 / (far * far)) / far for series in (_SLOPE_SERIES, _BERNOULLI)
    )
    # A small z is reached from z + 16. SciPy's own trigamma function takes five times as long.
    x, far = z[small], far[small]
    trigamma = (1 + (curve[small] - 0.5) / far) / far + sum(1 / (x + j) ** 2 for j in range(1, 17))
    slope[small] = x * (scipy.special.digamma(x + 1) - np.log(x)) - 0.5
    curve[small] = x * (x * trigamma - 1) + 0.5
    return slope, curve
