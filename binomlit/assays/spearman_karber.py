"""The Spearman–Kärber estimate of the median effective dose, which assumes no link (chapter 12)."""

import numpy as np
import pandas as pd
from scipy import special

from binomlit.assays.curves import Curves, Heterogeneity, is_informative, pearson_test
from binomlit.data.matrix import Floats
from binomlit.estimators.floor_ceiling_model import Series
from binomlit.inference.uncertainty import tail_of

# Replicates alone leave few degrees of freedom, so their test is given a more generous level.
REPLICATE_LEVEL = 0.3


def spearman_karber_doses(curves: Curves, level: float, trim: float | None) -> pd.DataFrame:
    """The table of `Assay.spearman_karber`."""
    if trim is not None and not 0 <= trim < 0.5:
        raise ValueError(f"trim must be at least 0 and less than 0.5; got {trim!r}.")
    design_info, test = curves.design_info, replicate_factor(curves)
    mean, se, trims = np.array([spearman_karber(one, trim) for one in design_info.doses.series]).T
    se = se * np.sqrt(max(test.factor, 1)) if test else se
    half = -special.stdtrit(test.df if test else np.inf, tail_of(level)) * se
    columns = design_info.scale.in_units(np.transpose([mean, se, mean - half, mean + half]), "dose")
    return pd.DataFrame(columns | {"trim": trims}, design_info.by_group_and_q([0.5]))


@np.errstate(divide="ignore", invalid="ignore")
def spearman_karber(series: Series, trim: float | None) -> tuple[float, float, float]:
    """The trimmed mean of the tolerances on the scale of x, its binomial error, and the trim.

    The trim is the least that the data allow, unless one is given. If they do not span it, or do
    not pass one half, the estimate is nan. With no partial response, only its error is.

    Implements: spearman-karber, trimmed-spearman-karber (chapter 12).
    """
    sign, series = (-1, series.mirrored()) if _falls(series) else (1, series)
    p, c, d = net_proportions(series)
    least = float(max(p[0], 1 - p[-1]))
    trim = least if trim is None else trim
    if trim >= 0.5 or trim < least - 1e-12:
        return np.nan, np.nan, least
    # On each stretch between doses, the shares of its length at which p reaches the two cuts.
    x, low, change = series.x, p[:-1], np.diff(p)
    start = np.where(change > 0, (trim - low) / change, low <= trim).clip(0, 1)
    end = np.where(change > 0, (1 - trim - low) / change, low < 1 - trim).clip(0, 1)
    width, middle = np.diff(x), (start + end) / 2
    mean = float((change * (end - start)) @ (x[:-1] + middle * width)) / (1 - 2 * trim)
    # How far the mean falls as each net proportion rises.
    inside = width * (end - start) / (1 - 2 * trim)
    on_net = np.append(inside * (1 - middle), 0) + np.append(0, inside * middle)
    # The rows that give an unknown floor or ceiling move every net proportion. Controls come first.
    m, on_rows = np.append(sum(series.controls), series.trials), np.append(0.0, on_net)
    on_rows[int(not m[0])] -= np.isnan(series.floor) * on_net @ (1 - p)
    on_rows[-1] -= np.isnan(series.ceiling) * on_net @ p
    gross = c + (d - c) * np.append(0.0, p)
    error = np.sqrt(on_rows**2 @ (gross * (1 - gross) / np.maximum(m, 1))) / (d - c)
    return sign * mean, error if ((p > 0) & (p < 1)).any() else np.nan, trim


def net_proportions(series: Series) -> tuple[Floats, float, float]:
    """The proportions, made monotone and to run from the floor to the ceiling; and those two.

    With no link, an unknown floor is the response of the controls, or else at the lowest dose,
    and an unknown ceiling is that at the highest.
    """
    from scipy.optimize import isotonic_regression

    y, m = np.column_stack([np.cumsum(series.controls), (series.successes, series.trials)])
    smooth = isotonic_regression(
        y[m > 0] / m[m > 0], weights=m[m > 0], increasing=not _falls(series)
    ).x
    c, d = np.where(np.isnan(series[4:]), [smooth.min(), smooth.max()], series[4:])
    return ((smooth[-len(series.x) :] - c) / (d - c if d > c else np.inf)).clip(0, 1), c, d


def _falls(series: Series) -> bool:
    return not sum(series.controls) and series.trend < 0


@np.errstate(all="ignore")
def replicate_factor(curves: Curves) -> Heterogeneity | None:
    """Pearson's test among the batches that had the same dose, if its factor is to be applied."""
    doses, asked = curves.design_info.doses, curves.overdispersion
    y, m, cell = doses.successes, doses.trials, doses.cells[2]
    total = np.bincount(cell, m)[cell]
    p = np.bincount(cell, y)[cell] / total
    # Controls are often the only replicates, and would set every limit by one degree of freedom.
    rows = is_informative(m, p) & (doses.x > -np.inf)
    test = pearson_test(((y - m * p) ** 2 / (m * p * (1 - p)))[rows], (m / total)[rows])
    return test if test and asked and (test.p_value < REPLICATE_LEVEL or asked != "auto") else None
