"""Tables of effects on p, and the average marginal effects among them (chapters 9 and 15)."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.design_info import Change, Contrast, DesignInfo, Slope
from binomlit.data.matrix import Dense, Floats
from binomlit.data.progress import tracked
from binomlit.data.rows import Block, Rows, counted
from binomlit.errors import FitError, warn
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.separation.sides import uneven
from binomlit.inference.contrasts import values_of
from binomlit.inference.group_risks import population
from binomlit.inference.least_squares import working_weights
from binomlit.inference.likelihood_region import LikelihoodRegion
from binomlit.inference.profile_shortcuts import PROFILING, tangents_of
from binomlit.inference.risks import SCALES, SLOPE, Average, Population, Quantity, interpolated
from binomlit.inference.uncertainty import Uncertainty, limits_table, tail_of

# A table of more marginal effects than this has Wald limits unless others are asked for.
MOST_PROFILED = 50
# So has one whose every skewness is bounded by this, as it is with about 100 events in each of two
# arms. Wald's coverage falls short of the profile's by its square over 6, here 0.1 in a hundred.
SLIGHT_SKEW = 0.07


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
    """Each ψ with its error by the delta method, its limits, and if `tested` the p-value of ψ = 0.

    With `prefers_wald` and no method, only the rows that have no standard error are profiled.
    `tukey_means` is the number of means among whose pairs the limits must all hold at once.
    The quantities must all be reported in one way.
    """
    estimate, chosen = uncertainty.estimate, uncertainty.choose("method", method)
    points = [quantity.fitted for quantity in quantities]
    values = np.array([point.value for point in points], dtype=float)
    gradients = np.reshape([point.score for point in points], (-1, len(estimate.beta)))
    se = np.where(np.isfinite(values), uncertainty.errors(gradients), np.nan)
    df = np.broadcast_to(uncertainty.degrees(gradients), values.shape)
    targets = (
        _tukey_bound(level, tukey_means, df) if tukey_means > 2 else uncertainty.quantile(level, df)
    )
    unit = se * estimate.wald_scale
    table = np.column_stack([values - targets * unit, values + targets * unit, values / unit])
    is_wald = chosen == "wald" or (prefers_wald and not method)
    name = uncertainty.describe("wald" if is_wald else chosen)
    profiled = np.flatnonzero(
        ~np.isnan(values) & (np.isnan(se) | (not is_wald)) & (chosen != "wald")
    )
    if is_wald:
        uncertainty.caution()
        name += f", or {estimate.profile_name} where there is no error" * bool(len(profiled))
    if len(profiled):
        region = LikelihoodRegion(estimate, targets[0])
        for row in tracked(profiled, PROFILING):
            try:
                table[row] = region.profile(quantities[row], tested)
            except FitError as error:
                table[row] = np.nan
                warn(f"The profile limits of {labels.tolist()[row]!r} are nan. {error}")
    if (lacking := np.isnan(values) | np.isnan(se) & (chosen == "wald")).any():
        warn(
            f"The estimate or its limits are nan for {', '.join(map(str, labels[lacking][:8]))}. "
            "It rests on an aliased or infinite coefficient, is a ratio of 0 to 0, leads past "
            "p = 1, or leaves a term of the formula with no value or no derivative; or a robust "
            "error rests on rows of leverage one."
        )
    ends = np.reshape([quantity.scale.ends for quantity in quantities], (-1, 2)).T
    reported = quantities[0].scale.reported if quantities else np.positive
    estimates, lower, upper = reported(np.clip([values, *table.T[:2]], *ends))
    columns = {
        "estimate": estimates,
        "se": se,
        "lower": lower,
        "upper": upper,
        "p_value": _p_values(uncertainty, table[:, 2], tukey_means, df) if tested else None,
    }
    return limits_table(columns, labels, name)


def _tukey_bound(level: float, means: int, df: Floats) -> Floats:
    """The critical value of the largest t among the pairs of that many means.

    Implements: tukey (chapter 15).
    """
    from scipy.stats import studentized_range

    different, places = np.unique(df, return_inverse=True)
    return studentized_range.isf(2 * tail_of(level), means, different)[places] / np.sqrt(2)


def _p_values(uncertainty: Uncertainty, statistic: Floats, means: int, df: Floats) -> Floats:
    """The two-sided tail of t, or of the largest t among the pairs of more than two means.

    Implements: tukey (chapter 15).
    """
    single = uncertainty.p_value(statistic, df)
    if means <= 2:
        return single
    from scipy.stats import studentized_range

    # The range's own tail is one less an integral, so far out it is rounding error. There
    # Bonferroni's upper bound is safe, and for normal errors all but exact.
    largest = studentized_range.sf(np.sqrt(2) * np.abs(statistic), means, df)
    return np.clip(np.where(largest < 1e-10, 1, largest), single, single * comb(means, 2))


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
    is_wald = len(labels) > MOST_PROFILED or not method and _is_ample(uncertainty.estimate, effects)
    return effect_table(uncertainty, effects, labels, level, method, prefers_wald=is_wald)


@np.errstate(all="ignore")
def _is_ample(estimate: Estimate, effects: list[Quantity]) -> bool:
    """Whether the data are so ample that a profile would add nothing to Wald's limits.

    If one standard error of an effect moves a row's η by u, then Σ W |u|³ bounds its skewness.
    """
    is_regular = estimate.link.has_one_maximum and not estimate.has_extra_parameters
    if not (effects and is_regular) or estimate.separation or estimate.groupings or estimate.t_df:
        return False
    tangents = tangents_of(estimate.cov_factor, np.array([one.fitted.score for one in effects]))

    def skewness(block: Block) -> Floats:
        moves = np.abs(block.X.times(tangents))
        return moves * moves * moves @ working_weights(estimate, block)

    return bool((estimate.rows.total(skewness) <= SLIGHT_SKEW).all())


def _effects(estimate: Estimate, change: Change) -> list[Quantity]:
    def rows(of_block: Callable[..., Population], *arguments: Any) -> Callable[[], Rows]:
        return partial(estimate.rows.derive, partial(of_block, estimate, change, *arguments))  # type: ignore[arg-type]

    if not isinstance(change, Contrast):
        return [Quantity((Average.over(rows(_with_slope), estimate),), SLOPE)]
    levels = [rows(_at_level, level) for level in range(len(change.labels) + 1)]
    known = interpolated(levels, change.each_level, estimate)
    first, *others = (known.get(k) or Average.over(one, estimate) for k, one in enumerate(levels))
    return [Quantity((other, first), SCALES["difference"]) for other in others]


def _at_level(estimate: Estimate, change: Contrast, level: int, block: Block) -> Population:
    X = change.design(level, block) if block.used.any() else counted(block).X
    return (
        _undefined(estimate, block)
        if X is None
        else population(estimate, counted(block)._replace(X=X))
    )


def _with_slope(estimate: Estimate, change: Slope, block: Block) -> Population:
    derivative = change.derivative(block) if block.used.any() else counted(block).X
    if derivative is None:
        return _undefined(estimate, block)
    part = population(estimate, counted(block), None, derivative)
    if np.isfinite(estimate.coef).all():
        return part
    # The data determine an uneven sum of the rows only if they determine each of them.
    mixture = part.derivative.transpose_times(uneven(derivative.shape[0]))
    return part if np.isfinite(values_of(estimate, mixture[None])) else _undefined(estimate, block)


def _undefined(estimate: Estimate, block: Block) -> Population:
    return population(
        estimate, Block(Dense(np.zeros((1, block.X.shape[1]))), *np.full((2, 1), np.nan))
    )
