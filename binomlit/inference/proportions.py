"""Limits for one proportion, and for the comparison of two (chapter 14)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize.elementwise import find_root

from binomlit.data.labels import Labels, shared_labels
from binomlit.data.matrix import Floats
from binomlit.data.records import as_numbers, checked_counts
from binomlit.errors import DataError, one_of
from binomlit.inference.uncertainty import limits_table, tail_of


@np.errstate(invalid="ignore")
def proportion(
    successes: Any, trials: Any, level: float = 0.95, method: str = "exact"
) -> pd.DataFrame:
    """The proportion of successes, with limits that hold for any count, 0 included.

    Implements: wilson-interval, clopper-pearson, mid-p-interval, jeffreys-interval (chapter 14).

    Parameters
    ----------
    successes, trials : int or array_like
        One count or several. A single number of trials serves for all.
    method : {"exact", "mid_p", "wilson", "jeffreys"}
        "exact" is Clopper and Pearson's interval, which never covers less than `level`. The
        others are shorter, and cover that much on average.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper`, with a row for each count.

    Examples
    --------
    >>> proportion([0, 5], 50).round(3)
       estimate  lower  upper
    0       0.0  0.000  0.071
    1       0.1  0.033  0.218
    """
    limits, tail = _METHODS[one_of(_METHODS, method, "method")], tail_of(level)
    y, m, labels = _counts(successes, trials)
    lower, upper = limits(y, m - y, tail)
    columns = {
        "estimate": y / m,
        "lower": np.where(y > 0, lower, 0.0),
        "upper": np.where(y < m, upper, 1.0),
    }
    return limits_table(columns, labels, method)


def _clopper_pearson(y: Floats, f: Floats, tail: float) -> tuple[Floats, Floats]:
    """P(Y ≥ y) is the beta distribution function I(y, f + 1) at p.

    Implements: binomial-tail (chapter 14).
    """
    return special.betaincinv(y, f + 1, tail), special.betainccinv(y + 1, f, tail)


def _mid_p(y: Floats, f: Floats, tail: float) -> tuple[Floats, Floats]:
    """The tail with half the observed count's mass is the mean of those with all and with none."""

    def excess(beyond: Callable[..., Floats], p: Floats, y: Floats, f: Floats) -> Floats:
        # A parameter near zero puts the whole beta distribution at one end.
        return beyond(y + 1e-300, f + 1, p) + beyond(y + 1, f + 1e-300, p) - 2 * tail

    lower, upper = _clopper_pearson(y, f, tail)
    ends = np.where(y > 0, lower, 1e-30), np.where(f > 0, upper, 1 - 2e-16)
    return (
        find_root(partial(excess, special.betainc), ends, args=(y, f)).x,
        find_root(partial(excess, special.betaincc), ends, args=(y, f)).x,
    )


def _wilson(y: Floats, f: Floats, tail: float) -> tuple[Floats, Floats]:
    """The roots of a quadratic. The smaller comes from their product, to keep its digits."""
    m, z = y + f, -special.ndtri(tail)
    upper = (y + z * z / 2 + z * np.sqrt(y * f / m + z * z / 4)) / (m + z * z)
    return y * y / (m * (m + z * z) * upper), upper


def _jeffreys(y: Floats, f: Floats, tail: float) -> tuple[Floats, Floats]:
    return special.betaincinv(y + 0.5, f + 0.5, tail), special.betainccinv(y + 0.5, f + 0.5, tail)


_METHODS = {"exact": _clopper_pearson, "mid_p": _mid_p, "wilson": _wilson, "jeffreys": _jeffreys}


@np.errstate(divide="ignore", invalid="ignore")
def two_proportions(
    successes: Any, trials: Any, scale: str = "difference", level: float = 0.95
) -> pd.DataFrame:
    """The first proportion against the second, by Miettinen and Nurminen's score method.

    Implements: two-proportion-score, pooled-score-test, miettinen-nurminen (chapter 14).

    Parameters
    ----------
    successes, trials : pair
        The first group's and the second's. Each may be an array, for several comparisons.
    scale : {"difference", "ratio", "odds_ratio"}

    Returns
    -------
    DataFrame
        `estimate`, `lower`, `upper`, and the `p_value` of the test that the two are equal.
        A ratio of 0 to 0 is nan, with limits 0 and inf.

    Examples
    --------
    >>> two_proportions([5, 0], [50, 50]).round(3)
       estimate  lower  upper  p_value
    0       0.1  0.024  0.214    0.022
    """
    lower_limit, z = _SCALES[one_of(_SCALES, scale, "scale")], -special.ndtri(tail_of(level))
    trials = [trials, trials] if np.isscalar(trials) else trials
    if not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in (successes, trials)):
        raise DataError(
            "two_proportions takes the two groups' successes as [y1, y2], and their trials as "
            "[m1, m2]. For several comparisons, make each of those four an array."
        )
    (y1, y2), (m1, m2) = (
        pair.T.to_numpy() if hasattr(pair, "columns") else pair for pair in (successes, trials)
    )
    y1, m1, y2, m2, labels = _counts(y1, m1, y2, m2)
    f1, f2, total = m1 - y1, m2 - y2, m1 + m2
    bound = z * z * total / (total - 1)
    # The upper limit is the lower one with the groups exchanged.
    lower, opposite = lower_limit(y1, f1, y2, f2, bound), lower_limit(y2, f2, y1, f1, bound)
    difference = (y1 * f2 - y2 * f1) / (m1 * m2)
    estimates = {
        "difference": difference,
        "ratio": y1 * m2 / (y2 * m1),
        "odds_ratio": y1 * f2 / (y2 * f1),
    }
    statistic = np.nan_to_num(difference**2 * m1 * m2 * (total - 1) / ((y1 + y2) * (f1 + f2)))
    columns = {
        "estimate": estimates[scale],
        "lower": lower,
        "upper": 0.0 - opposite if scale == "difference" else 1 / opposite,
        "p_value": special.chdtrc(1, statistic),
    }
    return limits_table(columns, labels, "Miettinen and Nurminen's score")


# Under each constraint the likelihood's maximum has a formula in its Lagrange multiplier λ, and the
# score statistic rises with λ. So a lower limit is where that statistic reaches `bound`. It is a
# sum of one term for each group, at λ for the first and at −λ for the second.


def _lower_difference(y1: Floats, f1: Floats, y2: Floats, f2: Floats, bound: Floats) -> Floats:
    """y − mp = λpq in the first group, and its negative in the second."""

    def term(multiplier: Floats, y: Floats, f: Floats) -> Floats:
        # A change in the sign of λ exchanges the outcomes.
        size, (y, f) = np.abs(multiplier), np.where(multiplier > 0, (y, f), (f, y))
        gap = y + f - size
        root = np.sqrt(gap * gap + 4 * size * f)
        q = np.where(gap > 0, 2 * f / (root + gap), (root - gap) / (2 * size))
        return size**2 * 2 * y / (y + f + size + root) * q / (y + f)

    multiplier = _multiplier(term, 1e20, bound, y1, f1, y2, f2)
    difference = (y1 * f2 - y2 * f1) / ((y1 + f1) * (y2 + f2))
    return np.where(y1 + f2 > 0, difference - bound / multiplier, -1.0)


def _lower_ratio(y1: Floats, f1: Floats, y2: Floats, f2: Floats, bound: Floats) -> Floats:
    """λ successes move from the first group to the second, and the failures stay."""

    def term(multiplier: Floats, y: Floats, f: Floats) -> Floats:
        return multiplier**2 * np.where(f > 0, f / ((y + f) * (y - multiplier)), 0.0)

    multiplier = _multiplier(term, y1, bound, y1, f1, y2, f2)
    # With no failures p₁ stays at one until λ = y₁, and then falls as far as the bound allows.
    odds_against = np.where(
        f1 > 0, f1 / (y1 - multiplier), np.maximum(bound - term(-y1, y2, f2), 0) / y1
    )
    second = (y2 + multiplier) / (y2 + f2 + multiplier)
    return np.where(y1 > 0, 1 / (1 + odds_against) / second, 0.0)


def _lower_odds_ratio(y1: Floats, f1: Floats, y2: Floats, f2: Floats, bound: Floats) -> Floats:
    """λ successes move from the first group to the second, and as many failures move back."""

    def term(shift: Floats, y: Floats, f: Floats) -> Floats:
        return shift**2 * (1 / (y - shift) + 1 / (f + shift))

    shift = _multiplier(term, np.minimum(y1, f2), bound, y1, f1, y2, f2)
    return np.where(y1 * f2 > 0, (y1 - shift) * (f2 - shift) / ((f1 + shift) * (y2 + shift)), 0.0)


def _multiplier(term: Callable[..., Floats], most: Any, bound: Floats, *counts: Any) -> Floats:
    """The λ at which the statistic reaches the bound, or `most` if it does not by then."""

    def excess(log_share: Floats, most: Floats, bound: Floats, *counts: Floats) -> Floats:
        multiplier = most * np.exp(log_share)
        return 1 - 2 / (
            1 + (term(multiplier, *counts[:2]) + term(-multiplier, *counts[2:])) / bound
        )

    result = find_root(excess, (-100.0, 0.0), args=(most, bound, *counts))
    return most * np.exp(np.where(result.success, result.x, 0.0))


_SCALES = {"difference": _lower_difference, "ratio": _lower_ratio, "odds_ratio": _lower_odds_ratio}


def _counts(*given: Any) -> list[Any]:
    """Successes and trials by turns, checked and of one length, and then any labels of the rows."""
    labels = Labels(labels=shared_labels(*given))
    names = [labels.successes, labels.trials] * 2
    arrays = [np.atleast_1d(as_numbers(one, name, labels)) for one, name in zip(given, names)]
    if any(one.ndim > 1 for one in arrays) or len({len(one) for one in arrays} - {1}) > 1:
        shapes = ", ".join(str(one.shape) for one in arrays)
        raise DataError(f"The counts must be numbers or lists of one length; got shapes {shapes}.")
    arrays = list(np.broadcast_arrays(*arrays))
    for first in range(0, len(arrays), 2):
        arrays[first : first + 2] = checked_counts(labels, *arrays[first : first + 2])
        for row in np.flatnonzero(arrays[first + 1] == 0)[:1]:
            raise labels.error(row, labels.trials, "with no trials there is no proportion.")
    return [*arrays, labels.labels]
