"""An assay in words: a few tables, and notes on whatever is out of the ordinary (chapter 12)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from binomlit.assays.curves import HETEROGENEITY_LEVEL, Curves
from binomlit.assays.effective_doses import (
    LIMITS,
    NOT_PARALLEL,
    Parallelism,
    effective_doses,
    potencies,
)
from binomlit.assays.spearman_karber import (
    net_proportions,
    replicate_factor,
    spearman_karber_doses,
)
from binomlit.data.matrix import Floats
from binomlit.data.rows import blas_held
from binomlit.data.table import listing
from binomlit.estimators.floor_ceiling_model import NO_FLOOR
from binomlit.estimators.pearson import worded
from binomlit.output.formats import Summary, number, that_apply

SPREADS = {"williams": "Williams' method", "betabinomial": "the beta-binomial likelihood"}


@blas_held()
def write_report(
    curves: Curves, parallelism: Parallelism | None, q: Floats, level: float, method: str
) -> "AssayReport":
    design_info, doses = curves.design_info, curves.design_info.doses
    first, *others = (
        *(
            [_effective_doses(curves, q, level, method), _lines(curves, parallelism)]
            if curves.estimate
            else []
        ),
        *_asymptotes(curves),
        *_potency(curves, parallelism, level, method),
        _spearman_karber(curves, level),
    )
    trials, (responded, spared) = doses.trials, doses.controls.sum(axis=0)
    model = (
        f"Link {curves.link.name} {doses.description}".strip() + ", parallel lines" * doses.parallel
    )
    dropped = design_info.data_labels.missing_count
    setting = that_apply(
        (True, f"{model}. {np.count_nonzero(trials):,} rows, {trials.sum():,.0f} subjects."),
        (dropped, f"Rows dropped for missing values: {dropped:,}."),
        (responded + spared, f"Controls: {responded:,.0f} of {responded + spared:,.0f} responded."),
    )
    facts = (*setting, *without_curves(curves), *cautions(curves), f"{first.title}:")
    first = replace(first, title=f"Dose and response: {design_info.formula}", facts=facts)
    return AssayReport((first, *others))


@dataclass(frozen=True, eq=False, repr=False)
class AssayReport:
    """What `Assay.report` returns. It prints as text, and shows as tables in a notebook.

    Attributes
    ----------
    sections : tuple of Summary
        Each has its unrounded `table`, and can be exported alone.
    """

    sections: tuple[Summary, ...]

    def __repr__(self) -> str:
        return "\n\n\n".join(map(repr, self.sections))

    def _repr_html_(self) -> str:
        return "".join(section._repr_html_() for section in self.sections)

    def to_markdown(self, digits: int = 4) -> str:
        """Pipe tables with their headings and notes, to `digits` significant digits."""
        return "\n".join(section.to_markdown(digits) for section in self.sections)

    def to_latex(self, digits: int = 4) -> str:
        """`table` environments, which need no LaTeX package."""
        return "\n".join(section.to_latex(digits) for section in self.sections)


def _effective_doses(curves: Curves, q: Floats, level: float, method: str) -> Summary:
    table = effective_doses(curves, q, level, method)
    outside, is_unbounded = table.pop("extrapolated"), np.isinf(table["upper"]).any()
    table.index = [_label(key) + " *" * mark for key, mark in outside.items()]
    notes = that_apply(
        (True, _limits(curves, level, method)),
        (True, _heterogeneity(curves)),
        (outside.any(), "* Outside the doses tested, so it rests on the shape of the curve."),
        (
            is_unbounded,
            "Limits are unbounded where the data do not show that the slope is not zero.",
        ),
    )
    floors, ceilings = curves.asymptotes[0, curves.design_info.doses.ends]
    net = ", net of natural response" if floors.any() else ""
    net = ", between the floor and the ceiling" if (ceilings != 1).any() else net
    return Summary(f"Effective doses{net}", (), table, notes)


def _heterogeneity(curves: Curves) -> str:
    if (test := curves.heterogeneity) is None:
        is_grouped = curves.doses.trials.max() > 1
        cause = "with no residual df away from 0% and 100%" if is_grouped else "on 0/1 rows"
        return f"Heterogeneity cannot be tested {cause}, and no factor was applied."
    why = f"since p is {'' if test.applied else 'not '}below {HETEROGENEITY_LEVEL}"
    fate = (
        f"replaced by {SPREADS[curves.overdispersion]}, with rho {curves.estimate.rho:.3g}"
        if curves.overdispersion in SPREADS
        else f"{'applied to the variances' if test.applied else 'not applied'}, "
        f"{why if curves.overdispersion == 'auto' else 'as asked'}"
    )
    return (
        f"Heterogeneity: Pearson X² {test.statistic:,.2f} on {test.df:,} df, {worded(test.p_value)}"
        f"{', without the batches near 0% or 100%' * (test.df < curves.estimate.df_resid)}. "
        f"The factor, {number(test.factor, 3)}, was {fate}."
    )


def _lines(curves: Curves, test: Parallelism | None) -> Summary:
    info, beta, errors = curves.design_info, curves.estimate.beta, curves.uncertainty.errors
    values = [column for part in curves.doses.lines for column in (part @ beta, errors(part))]
    names = [str(name) if info.columns.by else "line" for name in curves.doses.levels]
    return Summary(
        f"The {curves.link.name} against {info.names[len(info.doses.levels)]}",
        (),
        pd.DataFrame(np.transpose(values), names, ["intercept", "se", "slope", "se"]),
        (_parallelism(curves, test),) if len(info.doses.levels) > 1 else (),
    )


def _parallelism(curves: Curves, test: Parallelism | None) -> str:
    if test is None:
        return "Parallelism cannot be tested: that needs two slopes, each with its error."
    df = curves.with_slopes(parallel=False).uncertainty.df
    is_of_some = test.df + 1 < len(curves.design_info.doses.levels)
    return (
        f"Parallelism{', among the groups with a slope of their own' * is_of_some}: "
        f"{'F' if df else 'likelihood ratio'} {test.statistic:,.2f} "
        f"on {test.df}{f' and {df}' if df else ''} df, {worded(test.p_value)}."
    )


def _asymptotes(curves: Curves) -> list[Summary]:
    doses = curves.design_info.doses
    rows = {
        f"{level} " * bool(np.ptp(places)) + name: curves.asymptotes[:, k]
        for name, places in zip(("natural response rate", "ceiling"), doses.ends)
        for level, k in zip(doses.levels, places)
        if np.isnan(doses.asymptotes[k])
    }
    table = pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se"])
    note = table["estimate"].isin((0, 1)).any(), "An estimate of 0 or 1 has no standard error."
    return [Summary("Floor and ceiling", (), table, that_apply(note))] if rows else []


def _potency(curves: Curves, test: Parallelism | None, level: float, method: str) -> list[Summary]:
    info, differ = curves.design_info, test is not None and test.p_value < NOT_PARALLEL
    if differ and not info.doses.parallel:
        q, method = np.array([0.5]), "delta"
        basis = "The lines are not parallel, so this holds at the ED50 alone."
    else:
        q, curves = None, curves.with_slopes(parallel=True)
        basis = "From parallel lines" + (", which the data reject." if differ else ".")
    if len(curves.doses.levels) < 2:
        return []
    reference, is_log = curves.doses.levels[0], info.scale.is_log
    title = f"{'Potency relative to' if is_log else 'Shift from'} {info.columns.by} {reference}"
    note = (
        f"The dose for {reference} {'over' if is_log else 'less'} the dose with the same effect "
        f"in each other group. {basis} {_limits(curves, level, method)}"
    )
    return [Summary(title, (), potencies(curves, reference, level, method, q).rename(str), (note,))]


def _spearman_karber(curves: Curves, level: float) -> Summary:
    table, test = spearman_karber_doses(curves, level, None), replicate_factor(curves)
    table.index = [_label(key) for key in table.index]
    is_found, groups = table["dose"].notna(), curves.design_info.doses.series
    notes = that_apply(
        (
            True,
            f"No link is assumed. {100 * level:g}% limits; trim is the share cut from each tail.",
        ),
        (
            test,
            "The limits allow for the variation between batches that had the same dose, "
            f"with t on {test.df if test else 0:,} df.",
        ),
        (
            any(np.isnan(g.ceiling) or (np.isnan(g.floor) and not sum(g.controls)) for g in groups),
            "The responses at the end doses stand for an unknown floor or ceiling.",
        ),
        (not is_found.all(), "There is no estimate where the response does not pass 50%."),
        (
            table["se"][is_found].isna().any(),
            "With no partial response the estimate is a midpoint, and has no error.",
        ),
    )
    return Summary("Spearman-Kärber estimate", (), table, notes)


def without_curves(curves: Curves) -> list[str]:
    """For each group that has no curve, why, and what can be said in its place."""
    return [
        f"No curve can be estimated{_for(curves, group)}: {_reason(curves, g)}"
        for g, group in enumerate(curves.design_info.doses.levels)
        if group not in curves.doses.levels
    ]


def _reason(curves: Curves, g: int) -> str:
    """The first of the reasons that applies."""
    doses, scale = curves.design_info.doses, curves.design_info.scale
    series, floor = doses.series[g], curves.asymptotes[0, doses.ends[0, g]]
    dose, y, f = scale.dose(series.x), series.successes, series.failures
    below, above = (dose[side * (net_proportions(series)[0] - 0.5) > 0] for side in (-1, 1))
    passing = (
        f"passes 50% between doses {min(below[-1], above[-1]):.4g} and "
        f"{max(below[0], above[0]):.4g}, and spearman_karber() gives an ED50 that needs no curve."
        if len(below) and len(above)
        else "does not pass 50% within the doses tested."
    )
    net = ", net of its floor and ceiling," * bool(floor or series.ceiling != 1)
    so = f"so there is no slope, and no effective dose from it. The response{net} {passing}"
    return that_apply(
        (
            len(dose) == 1 and not doses.parallel,
            "it has a single dose. parallel=True would borrow the slope of the other groups.",
        ),
        (not y.any(), f"no subject responded, which points to an ED50 above {dose[-1]:.4g}."),
        (not f.any(), f"every subject responded, which points to an ED50 below {dose[0]:.4g}."),
        (
            ((y > 0) & (f > 0)).sum() < 2 and not floor,
            f"with fewer than two partial responses, a step fits better than any curve, {so}",
        ),
        (
            y.sum() <= floor * (y + f).sum() * (1 + 1e-9),
            "the response does not rise above the natural rate.",
        ),
        (True, f"a single step from the natural rate fits at least as well as any curve, {so}"),
    )[0]


def cautions(curves: Curves) -> tuple[str, ...]:
    """Reasons to doubt a curve that was fitted."""
    if (estimate := curves.estimate) is None:
        return ()
    doses, slopes = curves.design_info.doses, curves.doses.lines[1] @ estimate.beta
    bare = [level for level, floor in zip(doses.levels, doses.ends[0]) if floor == NO_FLOOR]
    drop = estimate.rivals[0].drop if estimate.rivals else np.nan
    return that_apply(
        (
            estimate.on_boundary,
            'The curve reaches p = 1 at a tested dose. Trust only limits by method="profile".',
        ),
        (
            estimate.rivals,
            f"The likelihood has another maximum, lower by only {drop:.2g} in log-likelihood (see "
            'fit.rivals). Limits by method="profile" allow for it better than the others.',
        ),
        (
            bare and doses.controls[:, 0].any(),
            f"Controls responded, but there are none for {curves.design_info.columns.by} "
            f'{listing(bare)}, whose floor is taken as zero. Pass floor="shared" if the controls '
            'stand for every group, or floor="estimate".',
        ),
    ) + tuple(
        f"The fitted response{_for(curves, level)} falls as the dose rises, so the curve does not "
        "lead down to the controls. Do not extrapolate it."
        for level, series, slope in zip(curves.doses.levels, curves.doses.series, slopes)
        if slope < -1e-9 and sum(series.controls)
    )


def _for(curves: Curves, group: Any) -> str:
    by = curves.design_info.columns.by
    return "" if by is None else f" for {by} {group!r}"


def _limits(curves: Curves, level: float, method: str) -> str:
    df = curves.uncertainty.df
    return f"{100 * level:g}% limits by {LIMITS[method]}{f', with t on {df:,} df' if df else ''}."


def _label(key: Any) -> str:
    *group, share = key if isinstance(key, tuple) else (key,)
    return " ".join([*map(str, group), f"ED{100 * share:.10g}"])
