"""Effective doses and relative potency, with limits by Fieller's theorem (chapter 12).

On the scale of x, each is a ratio of two linear combinations of the coefficients.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binomlit.assays.curves import Curves, fit_curves
from binomlit.assays.design_info import AssayDesignInfo
from binomlit.data.matrix import Floats
from binomlit.errors import FitError, NoMaximumError, one_of
from binomlit.fitting.estimate import Estimate
from binomlit.inference.profile import crossing, likelihood_ratio
from binomlit.inference.significance import Tester
from binomlit.likelihood.links import Link

LIMITS = {
    "fieller": "Fieller's theorem",
    "profile": "profile likelihood",
    "delta": "the delta method",
}
UNBOUNDED = (-np.inf, np.inf)
# A slope this small beside its standard error is zero but for rounding.
FLAT = 1e-9
# Below this p-value the lines are taken not to be parallel.
NOT_PARALLEL = 0.05


def effective_doses(curves: Curves, q: Floats, level: float, method: str) -> pd.DataFrame:
    """The table of `Assay.effective_dose`."""
    design_info = curves.design_info
    rows = _with_limits(curves, _effective_x(curves, q), level, method)
    low, high = np.repeat([one.x[[0, -1]] for one in design_info.doses.series], len(q), axis=0).T
    outside = np.maximum(low - rows[:, 0], rows[:, 0] - high) > 1e-9 * (high - low)
    columns = design_info.scale.in_units(rows, "dose") | {"extrapolated": outside}
    return pd.DataFrame(columns, design_info.by_group_and_q(q))


class Ratios(NamedTuple):
    """(constant + numerator @ β) / (denominator @ β), in rows. A group with no curve has nan."""

    constant: Floats
    numerator: Floats
    denominator: Floats

    def at(self, beta: Floats) -> Floats:
        return (self.constant + self.numerator @ beta) / (self.denominator @ beta)

    @np.errstate(all="ignore")
    def linearised(self, estimate: Estimate) -> tuple[Floats, Floats, Floats]:
        """The values, nan where the line is flat; and the delta method's two factors.

        The length of a row of the first is the ratio's standard error, and of the second, that of
        the denominator over its value.

        Implements: dose-delta (chapter 12).
        """
        slope, factor = (self.denominator @ estimate.beta)[:, None], estimate.cov_factor
        relative = self.denominator @ factor / slope
        value = np.where(
            FLAT * np.linalg.norm(relative, axis=1) < 1, self.at(estimate.beta), np.nan
        )
        spread = (self.numerator - value[:, None] * self.denominator) @ factor / slope
        return value, spread, relative


def _effective_x(curves: Curves, q: Floats) -> Ratios:
    """For each group and then each q, the x at which its line reaches F⁻¹(q).

    Implements: effective-dose (chapter 12).
    """
    intercepts, slopes = np.repeat(curves.lines, len(q), axis=1)
    return Ratios(np.resize(curves.link.eta_at(q), len(slopes)), -intercepts, slopes)


def _with_limits(curves: Curves, ratios: Ratios, level: float, method: str) -> Floats:
    """Rows of the value, its standard error and its two limits."""
    one_of(LIMITS, method, "method")
    if (estimate := curves.estimate) is None:
        return np.full((len(ratios.constant), 4), np.nan)
    value, spread, relative = ratios.linearised(estimate)
    se, target = np.linalg.norm(spread, axis=1), curves.uncertainty.quantile(level)
    # The delta method is Fieller's for a denominator that is known exactly.
    limits = fieller_limits(value, spread, relative if method == "fieller" else 0 * spread, target)
    limits[np.isnan(value) & ~np.isnan(ratios.denominator.sum(axis=1))] = UNBOUNDED
    for i in np.flatnonzero(np.isfinite(value) & (method == "profile")):
        limits[i] = profile_limits(estimate, Ratios(*(v[i] for v in ratios)), se[i], target)
    return np.column_stack([value, se, limits])


@np.errstate(all="ignore")
def fieller_limits(value: Floats, spread: Floats, relative: Floats, target: float) -> Floats:
    """The ends of {value + d : d² ≤ target² |spread − d relative|²}, for each row.

    Measuring from the estimate keeps large terms from cancelling.

    Implements: fieller (chapter 12).
    """
    g = target**2 * np.vecdot(relative, relative)
    lean, square = target**2 * np.vecdot(spread, relative), target**2 * np.vecdot(spread, spread)
    half = np.sqrt(lean**2 + (1 - g) * square)
    limits = np.column_stack([value - (lean + half) / (1 - g), value - (lean - half) / (1 - g)])
    return np.where(g[:, None] >= 1, UNBOUNDED, limits)


def profile_limits(estimate: Estimate, ratio: Ratios, se: float, target: float) -> Any:
    """Fieller's linear hypotheses for one ratio, each tested by the likelihood ratio."""

    def distance_of(contrast: Floats, held: Any) -> float:
        refit = estimate.refit(contrast[None], np.array([held]))
        return np.sqrt(likelihood_ratio(estimate, estimate.relative_loglik, refit))

    def distance(candidate: float) -> float:
        return distance_of(candidate * ratio.denominator - ratio.numerator, ratio.constant)

    # Far out on either side, the hypothesis becomes that of no slope.
    if distance_of(ratio.denominator, 0.0) <= target:
        return UNBOUNDED
    # A rival maximum or a step that the data do not reject belongs in the interval.
    maxima = ((estimate.beta, 0.0), *estimate.rivals, *getattr(estimate, "steps", ()))
    roots = [(ratio.at(beta), np.sqrt(2 * drop / estimate.dispersion)) for beta, drop in maxima]
    inside = sorted((float(x), root) for x, root in roots if root < target)
    return [
        crossing(distance, x, side * target * se, target, root)
        for side, (x, root) in ((-1, inside[0]), (1, inside[-1]))
    ]


def compare_links(design_info: AssayDesignInfo, links: Iterable[Link], q: Floats) -> pd.DataFrame:
    """The table of `Assay.compare_links`."""
    levels, rows = design_info.doses.levels, {}
    names = [f"ED{100 * one:g}" + f" {g}" * (len(levels) > 1) for g in levels for one in q]
    for link in links:
        rows[link.name] = [np.nan] * (3 + len(names))
        with suppress(FitError):
            if (curves := fit_curves(design_info, link, None)).doses.levels == levels:
                p_value = curves.heterogeneity.p_value if curves.heterogeneity else np.nan
                doses = effective_doses(curves, q, 0.95, "delta")["dose"]
                rows[link.name] = [curves.fit.deviance, curves.fit.aic, p_value, *doses]
    table = pd.DataFrame.from_dict(rows, "index", columns=["deviance", "aic", "p_value", *names])
    table.insert(2, "delta_aic", table["aic"] - table["aic"].min())
    return table.rename_axis("link").sort_values("aic", kind="stable")


def potencies(
    curves: Curves, reference: Any, level: float, method: str, q: Floats | None = None
) -> pd.DataFrame:
    """The table of `Assay.relative_potency`. Without one q, the lines must be parallel.

    In x, a potency is how much further along the reference's line lies than the group's.

    Implements: potency-ratio (chapter 12).
    """
    levels, scale = curves.design_info.doses.levels, curves.design_info.scale
    if len(levels) < 2:
        raise ValueError("Relative potency compares groups. Name a column of two or more in by=.")
    base = 0 if reference is None else levels.index(one_of(levels, reference, "reference"))
    if levels[base] not in curves.doses.levels:
        raise NoMaximumError(f"The reference group {levels[base]!r} has no curve to compare with.")
    others, (own, slopes) = np.delete(np.arange(len(levels)), base), curves.lines
    shifts = Ratios(np.zeros(len(others)), own[others] - own[base], slopes[others])
    columns = scale.in_units(
        _with_limits(curves, shifts, level, method)
        if q is None
        else _differences(curves, _effective_x(curves, q), base, level)[others],
        "potency" if scale.is_log else "shift",
    )
    table = pd.DataFrame(columns, curves.design_info.groups[others])
    table.attrs["reference"] = levels[base]
    return table


def _differences(curves: Curves, ratios: Ratios, base: int, level: float) -> Floats:
    """One effective dose less each of them, with limits by the delta method."""
    value, spread, _ = ratios.linearised(curves.estimate)
    gap, se = value[base] - value, np.linalg.norm(spread[base] - spread, axis=1)
    limits = gap[:, None] + np.outer(curves.uncertainty.quantile(level) * se, [-1, 1])
    # If either dose could be anywhere, so could their difference.
    upper = _with_limits(curves, ratios, level, "fieller")[:, 3]
    limits[upper + upper[base] == np.inf] = UNBOUNDED
    return np.column_stack([gap, se, limits])


class Parallelism(NamedTuple):
    """The test that the groups share a slope.

    Attributes
    ----------
    test : str
        "lrt" for the likelihood ratio, or "f" where the heterogeneity factor applies.
    statistic, df, p_value
        A small p-value says that the slopes differ.
    """

    test: str
    statistic: float
    df: int
    p_value: float


def parallelism(curves: Curves) -> Parallelism | None:
    """None unless two groups or more have a slope of their own."""
    separate = curves.with_slopes(parallel=False)
    if len(separate.doses.levels) < 2:
        return None
    tester, slopes = Tester(separate.uncertainty, None), separate.doses.lines[1]
    df, statistic, p_value = tester.run(slopes[1:] - slopes[0], 0.0, "parallelism")
    return Parallelism(tester.test, float(statistic), df, float(p_value))
