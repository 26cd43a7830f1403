"""The distribution of a count whose trials are correlated: its tails and quantiles (chapter 11)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from binomlit.data.matrix import Floats
from binomlit.estimators.beta_binomial_likelihood import row_value
from binomlit.fitting.estimate import Estimate
from binomlit.likelihood.mass import log_mass

# The trapezium rule after a sinh substitution, in standard deviations of a bell-shaped integrand.
_STEPS, _STEP = np.linspace(-3.2, 3.2, 81, retstep=True)
_NODES, _WEIGHTS = 3 * np.sinh(_STEPS), 3 * np.cosh(_STEPS) * _STEP
# Once mρ is this small, the correlation changes no probability that matters by more than rounding.
_NEGLIGIBLE = 1e-13
# A quantile adds masses one at a time where the rarer outcome is expected no more often than this.
_MOST_EXPECTED, _MOST_ADDED = 300, 2000


def correlation(estimate: Estimate, trials: ArrayLike) -> Floats:
    """The ρ of the beta-binomial count that has the fit's variance, for each number of trials.

    Quasi and Williams fits state only a variance. No beta-binomial has less than the binomial's
    or more than m times it, so a dispersion outside that range is taken to the nearer end.
    """
    others = np.maximum(np.asarray(trials, dtype=float) - 1, 1)
    return np.clip((estimate.rho or 0.0) + (estimate.dispersion - 1) / others, 0.0, 1.0)


@np.errstate(all="ignore")
def count_tails(count: ArrayLike, trials: ArrayLike, p: ArrayLike, rho: ArrayLike = 0.0) -> Floats:
    """P(Y ≤ count) and P(Y > count) for a beta-binomial Y. The smaller one keeps its digits.

    Examples
    --------
    With p = 1/2 and ρ = 1/3, every count is equally likely.

    >>> count_tails([0, 1, 4], 4, 0.5, 1 / 3)[0].round(6).tolist()
    [0.2, 0.4, 1.0]
    """
    given = np.array(np.broadcast_arrays(count, trials, p, rho), dtype=float)
    y, m, chance, alike = given.reshape(4, -1)
    # Y ≤ y when the (y + 1)th least of m uniform numbers, a beta variable, exceeds the group's p.
    order, inside = np.array([y + 1, m - y]), (y >= 0) & (y < m)
    binomial = special.betaincc(*order, chance), special.betainc(*order, chance)
    tails = np.where(inside, np.where(alike < 1, binomial, [1 - chance, chance]), [y >= m, y < 0])
    varies = (m > 1) & (m * alike > _NEGLIGIBLE) & (alike < 1) & (chance > 1e-250) & (chance < 1)
    for i in np.array_split(np.flatnonzero(inside & varies), 1 + len(y) // 2048):
        size = (1 - alike[i]) / alike[i]
        tails[:, i] = _order_of_betas(size * [chance[i], 1 - chance[i]], order[:, i])
    return np.where(np.isnan(given).any(axis=0), np.nan, tails.reshape(2, *given.shape[1:]))


def count_quantile(
    level: ArrayLike, trials: ArrayLike, p: ArrayLike, rho: ArrayLike = 0.0
) -> Floats:
    """The least count y with P(Y ≤ y) ≥ level, for a beta-binomial Y.

    Where both outcomes are expected in their hundreds, or the answer is thousands from either
    end, it is that of a beta distribution with the same mean and variance.

    Examples
    --------
    >>> count_quantile([0.1, 0.5, 0.9], 4, 0.5, 1 / 3).tolist()
    [0.0, 2.0, 4.0]
    """
    wanted, m, chance, alike = np.array(np.broadcast_arrays(level, trials, p, rho), dtype=float)
    # Count the rarer outcome. The floor on ρ stands for the binomial, to eight digits.
    wanted = np.where(chance > 0.5, 1 - wanted, wanted)
    rare = np.maximum(np.minimum(chance, 1 - chance), 1e-100)
    alike = np.clip(alike, 1e-8 / np.maximum(m, 1), 1 - 1e-12)
    counts, few = np.full(m.shape, np.nan), m * rare <= _MOST_EXPECTED
    counts[few] = _quantile_by_adding(wanted[few], m[few], rare[few], alike[few] / (1 - alike[few]))
    size, rest = (m - 1) * (1 - alike) / (1 + (m - 1) * alike), np.isnan(counts)
    share = special.betaincinv((rare * size)[rest], ((1 - rare) * size)[rest], wanted[rest])
    counts[rest] = np.rint(m[rest] * share)
    return np.where(chance > 0.5, m - counts, counts)


def _quantile_by_adding(level: Floats, trials: Floats, p: Floats, gamma: Floats) -> Floats:
    """Add the masses from zero upwards, each from the one before; nan if that takes too long."""
    mass = np.exp(row_value(0 * trials, trials, np.log(p), np.log1p(-p), gamma))
    counts, rows = np.full(len(p), np.nan), np.arange(len(p))
    state = np.array([trials, p / gamma, (1 - p) / gamma, mass, level - mass])
    for y in range(_MOST_ADDED):
        if (done := (state[4] <= 0) | (state[0] <= y)).any():
            counts[rows[done]], rows, state = y, rows[~done], state[:, ~done]
        if not len(rows):
            break
        m, a, b, mass, lacking = state
        mass *= (m - y) * (a + y) / ((y + 1) * (b + (m - y - 1)))
        lacking -= mass
    return counts


def _order_of_betas(first: Floats, second: Floats) -> Floats:
    """P(A < B) and P(A > B) for independent beta variables, given as two rows of shapes each."""
    first_is_narrow = (1 / first).sum(axis=0) < (1 / second).sum(axis=0)
    narrow, wide = np.where(first_is_narrow, [first, second], [second, first])
    # Integrate for whichever order is the less likely, reflecting both variables if need be.
    reflect = special.betainc(*wide, narrow[0] / narrow.sum(axis=0)) > 0.5
    narrow, wide = np.where(reflect, [narrow[::-1], wide[::-1]], [narrow, wide])
    small = _chance_wide_is_less(narrow[:, :, None], wide[:, :, None])
    return np.where(first_is_narrow == reflect, [small, 1 - small], [1 - small, small])


def _chance_wide_is_less(narrow: Floats, wide: Floats) -> Floats:
    """The narrow density times the wide distribution function, integrated over the logit."""
    up, down = narrow + wide
    logits = np.log(up / down) + np.sqrt(1 / up + 1 / down) * _NODES
    log_x, log_rest = special.log_expit(logits), special.log_expit(-logits)
    alpha, beta, c, d, _ = np.broadcast_arrays(*narrow, *wide, logits)
    density = np.exp(log_mass(alpha, beta, log_x, log_rest)) * alpha * beta / (alpha + beta)
    below, low = np.empty(logits.shape), logits < 0
    below[low] = special.betainc(c[low], d[low], np.exp(log_x[low]))
    below[~low] = special.betaincc(d[~low], c[~low], np.exp(log_rest[~low]))
    return (np.sqrt(1 / up + 1 / down) * density * below) @ _WEIGHTS
