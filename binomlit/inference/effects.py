"""Tables of effects on p, and the average marginal effects among them (chapters 9 and 15)."""

from collections.abc import Callable, Iterator
from functools import partial
from math import comb

import numpy as np
import pandas as pd

from binomlit.data.design_info import Change, Contrast, DesignInfo, counted
from binomlit.data.matrix import Dense, Floats, Matrix
from binomlit.data.progress import progress_bar
from binomlit.data.rows import Block
from binomlit.errors import FitError, warn
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.separation.sides import uneven
from binomlit.inference.contrasts import values_of
from binomlit.inference.group_risks import population
from binomlit.inference.likelihood_region import LikelihoodRegion
from binomlit.inference.risks import SCALES, SLOPE, Average, Population, Quantity
from binomlit.inference.uncertainty import Uncertainty, tail_of

# A table of more marginal effects than this has Wald limits unless others are asked for.
MOST_PROFILED = 50


@np.errstate(all="ignore")
def effect_table(
    uncertainty: Uncertainty,
    quantities: list[Quantity],
    labels: pd.Index,
    level: float,
    method: str | None,
    *,
    prefers_wald: bool = False,
    tested: bool = False,
    tukey_means: int = 0,
) -> pd.DataFrame:
    """Each ψ with its error and limits, and if `tested` the p-value of ψ = 0.

    With `prefers_wald` and no method, only the rows that have no standard error are profiled.
    `tukey_means` is the number of means among whose pairs the limits must all hold at once.
    """
    estimate, chosen = uncertainty.estimate, uncertainty.interval_method(method)
    points = [quantity.fitted for quantity in quantities]
    values = np.array([point.value for point in points], dtype=float)
    gradients = np.reshape([point.score for point in points], (-1, len(estimate.beta)))
    se = np.where(np.isfinite(values), uncertainty.errors(gradients), np.nan)
    df = np.broadcast_to(uncertainty.degrees(gradients), len(values))
    tail, critical = _reference(uncertainty, level, tukey_means)
    unit, targets = se * estimate.wald_scale, critical(df)
    table = np.column_stack([values - targets * unit, values + targets * unit, values / unit])
    name = uncertainty.describe("wald" if prefers_wald and not method else chosen)
    profiled = np.flatnonzero(
        ~np.isnan(values) & (np.isnan(se) | bool(method or not prefers_wald)) & (chosen != "wald")
    )
    if len(profiled) < np.count_nonzero(~np.isnan(values)):
        uncertainty.caution()
        name += f", or {estimate.profile_name} where there is no error" * bool(len(profiled))
    region = LikelihoodRegion(estimate, targets[0] if len(profiled) else np.nan)
    with progress_bar(len(profiled), True, "Profiling (method='wald' is immediate)") as bar:
        for row in profiled:
            try:
                table[row] = region.profile(quantities[row], tested)
            except FitError as error:
                table[row] = np.nan
                warn(f"The profile limits of {labels[row]!r} are nan. {error}")
            bar.update()
    if (lacking := np.isnan(values) | np.isnan(se) & (chosen == "wald")).any():
        warn(
            f"The estimate or its limits are nan for {', '.join(map(str, labels[lacking][:8]))}. "
            "It rests on an aliased or infinite coefficient, is a ratio of 0 to 0, leads past "
            "p = 1, or leaves a term of the formula with no value or no derivative; or a robust "
            "error rests on rows of leverage one."
        )
    reported = [
        quantity.scale.reported(np.clip([value, *ends], *quantity.scale.ends))
        for quantity, value, ends in zip(quantities, values, table[:, :2])
    ]
    frame = pd.DataFrame(reported, labels, ["estimate", "lower", "upper"], dtype=float)
    frame.insert(1, "se", se)
    frame.attrs["method"] = name
    return frame.assign(p_value=tail(table[:, 2], df)) if tested else frame


def _reference(uncertainty: Uncertainty, level: float, means: int) -> tuple[Callable, Callable]:
    """The two-sided tail and the critical value of t, or of the largest t among pairs of means.

    Implements: tukey (chapter 15).
    """
    if means <= 2:
        return uncertainty.p_value, partial(uncertainty.quantile, level)
    from scipy.stats import studentized_range

    def tail(statistic: Floats, df: Floats) -> Floats:
        # The range's own tail is one less an integral, so far out it is rounding error. There
        # Bonferroni's upper bound is safe, and for normal errors all but exact.
        single = uncertainty.p_value(statistic, df)
        largest = studentized_range.sf(np.sqrt(2) * np.abs(statistic), means, df)
        return np.clip(np.where(largest < 1e-10, 1, largest), single, single * comb(means, 2))

    def critical(df: Floats) -> Floats:
        different, places = np.unique(df, return_inverse=True)
        return studentized_range.isf(2 * tail_of(level), means, different)[places] / np.sqrt(2)

    return tail, critical


def marginal_effects(
    uncertainty: Uncertainty, design_info: DesignInfo, level: float, method: str | None
) -> pd.DataFrame:
    """The mean derivative of p in each number, and the mean change to each level of a factor."""
    if any((one.Z != 1).any() for one in design_info.groupings):
        raise ValueError(
            "With random slopes a predictor changes the spread between groups as well as η. "
            "Compare its values with pairwise(variable, at=[...]), which allows for both."
        )
    changes = list(design_info.changes(uncertainty.estimate.rows))
    labels = pd.Index([label for change in changes for label in change.labels])
    effects = [one for change in changes for one in _effects(uncertainty.estimate, change)]
    is_long = len(labels) > MOST_PROFILED
    return effect_table(uncertainty, effects, labels, level, method, prefers_wald=is_long)


def _effects(estimate: Estimate, change: Change) -> Iterator[Quantity]:
    def average(of_block: Callable[[Block], Population]) -> Average:
        return Average.over(partial(estimate.rows.derive, of_block), estimate)  # type: ignore[arg-type]

    if isinstance(change, Contrast):
        levels = range(len(change.labels) + 1)
        first, *others = (average(partial(_at_level, estimate, change, level)) for level in levels)
        yield from (Quantity((other, first), SCALES["difference"]) for other in others)
    else:
        yield Quantity((average(partial(_with_slope, estimate, change.derivative)),), SLOPE)


def _at_level(estimate: Estimate, change: Contrast, level: int, block: Block) -> Population:
    X = change.design(level, block) if block.used.any() else counted(block).X
    return (
        _undefined(estimate, block)
        if X is None
        else population(estimate, counted(block)._replace(X=X))
    )


def _with_slope(
    estimate: Estimate, derivative_of: Callable[[Block], Matrix | None], block: Block
) -> Population:
    derivative = derivative_of(block) if block.used.any() else counted(block).X
    if derivative is None:
        return _undefined(estimate, block)
    # The data determine an uneven sum of the rows only if they determine each of them.
    part = population(estimate, counted(block), None, derivative)
    mixture = part.derivative.transpose_times(uneven(derivative.shape[0]))
    if not np.isfinite(values_of(estimate, mixture[None])):
        return _undefined(estimate, block)
    return part


def _undefined(estimate: Estimate, block: Block) -> Population:
    return population(
        estimate, Block(Dense(np.zeros((1, block.X.shape[1]))), *np.full((2, 1), np.nan))
    )
