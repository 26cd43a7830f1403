"""How far each row lies from the fit, on several scales (chapter 10)."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block
from binomlit.errors import one_of
from binomlit.estimators.beta_binomial_distribution import correlation, count_tails
from binomlit.estimators.beta_binomial_likelihood import row_value
from binomlit.estimators.pearson import pearson_residuals
from binomlit.fitting.estimate import Estimate
from binomlit.likelihood.links import curve
from binomlit.likelihood.mass import log_mass, saturated_log_mass

# Made-up data often come from default_rng(0). Drawing from that same stream here would tie each
# row's draw to its outcome, so a whole-number seed is given a stream of its own.
_STREAM = 0x5175616E
# Below this, a tail is computed from the logarithm of the mass.
_LEAST_TAIL = 1e-240


def residuals(estimate: Estimate, kind: str, seed: Any = 0) -> Floats:
    """One residual for each fitted row, or for one of its repeats.

    Implements: residual-kinds (chapter 10).
    """
    if (
        one_of(("deviance", "pearson", "response", "working", "quantile"), kind, "kind")
        != "quantile"
    ):
        return estimate.rows.column(partial(_plain_residuals, estimate, kind))
    generator = np.random.default_rng([int(seed), _STREAM] if isinstance(seed, Integral) else seed)
    draws = np.maximum(generator.random(estimate.rows.count), 2.0**-54)
    return estimate.rows.column(partial(_quantile_residuals, estimate, draws))


@np.errstate(all="ignore")
def _plain_residuals(estimate: Estimate, kind: str, block: Block) -> Floats:
    if kind in ("response", "working"):
        p, q = np.exp(estimate.link.log_probabilities(estimate.eta(block)))
        slope = curve(estimate.link, estimate.eta(block)).slope if kind == "working" else 1.0
        # This is y/m − p, in a form that keeps its digits where p is near one.
        response = (block.successes * q - block.failures * p) / block.trials
        return response / np.where(slope == 0, np.nan, slope)
    signed = pearson_residuals(estimate, block) / np.sqrt(estimate.variance_factor(block.trials))
    if kind == "deviance":
        signed = np.copysign(np.sqrt(np.maximum(estimate.deviances(block), 0.0)), signed)
    return np.where(block.used, signed / np.sqrt(estimate.repeats(block)) + 0.0, 0.0)  # never −0


def _quantile_residuals(estimate: Estimate, draws: Floats, block: Block) -> Floats:
    """Standard normal whatever the trials; nan where the row counts for nothing."""
    logs = estimate.link.log_probabilities(estimate.eta(block))
    rho = correlation(estimate, block.trials)
    scores = normal_scores(block.successes, block.failures, *logs, rho, draws[block.span])
    return np.where(block.used, scores, np.nan)


@np.errstate(all="ignore")
def normal_scores(
    y: Floats, f: Floats, log_p: Floats, log_q: Floats, rho: Floats, draws: Floats
) -> Floats:
    """Φ⁻¹ of P(Y < y) + u P(Y = y), for the draws u.

    The probability on each side of the draw is kept as a logarithm, and the smaller is used.

    Implements: quantile-residual-normal (chapter 10).
    """
    log_u, log_rest = np.log(draws), np.log1p(-draws)
    # A single trial needs no incomplete beta function, which is slow.
    below = np.where(y > 0, np.logaddexp(log_q, log_u + log_p), log_u + log_q)
    above = np.where(y > 0, log_rest + log_p, np.logaddexp(log_p, log_rest + log_q))
    i = np.flatnonzero(y + f > 1)
    below[i] = _log_below(y[i], f[i], log_p[i], log_q[i], rho[i], draws[i])
    above[i] = np.log1p(-np.exp(below[i]))
    i = i[~(below[i] < np.log(0.99))]
    above[i] = _log_below(f[i], y[i], log_q[i], log_p[i], rho[i], 1 - draws[i])
    size = -special.ndtri_exp(np.fmin(below, above))
    return np.where(below < above, -size, size)


def _log_below(
    y: Floats, f: Floats, log_p: Floats, log_q: Floats, rho: Floats, draws: Floats
) -> Floats:
    """log(P(Y < y) + u P(Y = y))."""
    # Count the rarer outcome, since one minus a probability near one has lost its digits.
    is_rare = log_p < log_q
    counts = np.where(is_rare, [y - 1, y], [f, f - 1])
    tails = count_tails(counts, y + f, np.exp(np.minimum(log_p, log_q)), rho)
    short, reached = np.where(is_rare, *tails)
    result = np.log((1 - draws) * short + draws * reached)
    i = np.flatnonzero(reached < _LEAST_TAIL)
    result[i] = _log_far_below(y[i], f[i], log_p[i], log_q[i], rho[i], draws[i])
    return result


def _log_far_below(
    y: Floats, f: Floats, log_p: Floats, log_q: Floats, rho: Floats, draws: Floats
) -> Floats:
    """Past 33 standard deviations the masses shrink geometrically, to one part in a thousand."""
    gamma = rho / np.maximum(1 - rho, 1e-12)
    log_ratio = np.log(y / (f + 1)) + np.logaddexp(log_q, np.log(f * gamma))
    log_ratio -= np.logaddexp(log_p, np.log(np.maximum(y - 1, 0) * gamma))
    beyond = np.where(log_ratio < 0, np.minimum(1 / np.expm1(-log_ratio), y), y)
    mixed = saturated_log_mass(y, f) + row_value(y, f, log_p, log_q, gamma)
    mass = np.where((y + f) * rho > 1e-6, mixed, log_mass(y, f, log_p, log_q))
    return mass + np.log(draws + np.where(y > 0, beyond, 0))
