"""The binomial probability mass, split so that no large terms cancel (chapter 6).

log P(y) is its largest possible value, reached at p = y/m, less half the deviance.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from binomlit.data.labels import Labels, shared_labels
from binomlit.data.matrix import Floats
from binomlit.data.records import as_numbers, checked_counts


def logpmf(successes: ArrayLike, trials: ArrayLike, p: ArrayLike) -> Floats:
    """The log-probability of each count, exact at p = 0 and p = 1.

    Parameters
    ----------
    successes, trials, p : array_like
        Broadcast against each other.

    Examples
    --------
    >>> np.exp(logpmf([3, 0, 0], [4, 2, 10], [0.6, 0.25, 0.0])).round(4).tolist()
    [0.3456, 0.5625, 1.0]
    """
    given = {"successes": successes, "trials": trials, "p": p}
    data_labels = Labels(labels=shared_labels(*given.values()))
    arrays = np.broadcast_arrays(*(as_numbers(v, name, data_labels) for name, v in given.items()))
    y, m, chance = np.atleast_1d(*arrays)
    for at in map(tuple, np.argwhere(~((chance >= 0) & (chance <= 1)))[:1]):
        # An earlier row's counts may be at fault.
        checked_counts(data_labels, y[: at[0] + 1], m[: at[0] + 1])
        raise data_labels.error(at[0], "p", f"{chance[at]} is not a probability from 0 to 1.")
    y, m = checked_counts(data_labels, y, m)
    with np.errstate(divide="ignore"):
        masses = log_mass(y, m - y, np.log(chance), np.log1p(-chance))
    return masses.reshape(arrays[0].shape)[()]


def log_mass(
    successes: Floats, failures: Floats, log_p: Floats, log_q: Floats, gap: Floats | None = None
) -> Floats:
    """log P(y) for each row, binomial coefficient included. `gap` is y − m p, if known better.

    Implements: group-log-likelihood (chapter 2); saddle-point-form (chapter 6).
    """
    best = saturated_log_mass(successes, failures)
    return best - _half_deviance(successes, failures, log_p, log_q, gap)


def saturated_log_mass(successes: Floats, failures: Floats) -> Floats:
    """log P(y) at p = y/m, by Stirling's formula with its error terms. Zero at the endpoints."""
    mixed = (successes > 0) & (failures > 0)
    y, f = successes[mixed], failures[mixed]
    result = np.zeros(mixed.shape)
    result[mixed] = (
        stirling_error(y + f)
        - stirling_error(y)
        - stirling_error(f)
        + 0.5 * np.log((y + f) / (2 * np.pi * y * f))
    )
    return result


def stirling_error(n: Floats) -> Floats:
    """log n! less log(√(2πn) (n/e)ⁿ), for n > 0."""
    direct = special.gammaln(n + 1) - (n + 0.5) * np.log(n) + n - 0.5 * np.log(2 * np.pi)
    r = 1 / (n * n)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / n
    return np.where(n < 16, direct, series)


@np.errstate(all="ignore")
def row_deviance(successes: Floats, failures: Floats, log_p: Floats, log_q: Floats) -> Floats:
    """Twice the loss in log P(y) from p = y/m to the given p. All four have one shape.

    Implements: deviance-formula (chapter 5).
    """
    return 2 * _half_deviance(successes, failures, log_p, log_q, None)


@np.errstate(all="ignore")
def _half_deviance(
    successes: Floats, failures: Floats, log_p: Floats, log_q: Floats, gap: Floats | None
) -> Floats:
    half = 0.0 - count_times(successes, log_p) - count_times(failures, log_q)
    mixed = (successes > 0) & (failures > 0)
    if mixed.any():
        y, f, log_p, log_q = successes[mixed], failures[mixed], log_p[mixed], log_q[mixed]
        m = y + f
        mean_y, mean_f = m * np.exp(log_p), m * np.exp(log_q)
        # The smaller mean has the smaller rounding error.
        gap = np.where(mean_y < mean_f, y - mean_y, mean_f - f) if gap is None else gap[mixed]
        of_successes = divergence(y, mean_y, gap, np.log(y / m) - log_p)
        half[mixed] = of_successes + divergence(f, mean_f, -gap, np.log(f / m) - log_q)
    return half


@np.errstate(invalid="ignore")
def count_times(count: Floats, term: Floats) -> Floats:
    """count × term, where an outcome that was never seen adds nothing: 0 log 0 = 0.

    Implements: zero-log-zero (chapter 2).
    """
    product = count * term  # choosing row by row takes five times as long, and is seldom needed
    return count * np.where(count > 0, term, 0.0) if np.isnan(product).any() else product


def divergence(count: Floats, expected: Floats, gap: Floats, log_ratio: Floats) -> Floats:
    """y log(y/μ) − (y − μ), by its series in (y − μ)/(y + μ) where y is near μ.

    The caller gives y − μ and log(y/μ) as well as y and μ, each as exactly as it can.
    """
    v = gap / (count + expected)
    odd_powers = np.polyval(1 / np.arange(17.0, 1, -2), v * v)
    series = gap * v + 2 * count * v * v * v * odd_powers
    return np.where(np.abs(v) < 0.1, series, count * log_ratio - gap)
