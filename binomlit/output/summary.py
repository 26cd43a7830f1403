"""What a summary says: the model, its measures of fit, and notes on anything unusual."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from binomlit.data.design_info import DesignInfo
from binomlit.diagnostics.goodness import spread_to_report
from binomlit.estimators.methods import small_levels
from binomlit.fitting.estimate import Estimate
from binomlit.inference.uncertainty import Uncertainty
from binomlit.output.formats import Summary, number


class Measures(NamedTuple):
    """How well a model fits. A measure that it does not have is nan."""

    deviance: float
    null_deviance: float
    loglik: float
    aic: float


def summarise(
    table: pd.DataFrame,
    level: float,
    measures: Measures,
    uncertainty: Uncertainty,
    design_info: DesignInfo,
) -> Summary:
    """A table of coefficients with their limits, and all that should be read with it."""
    short = brief(table, uncertainty, design_info)
    notes = [f"{100 * level:g}% limits and p-values: {table.attrs['method']}.", *short.notes]
    if uncertainty.sandwich is None and (spread := spread_to_report(uncertainty.estimate)):
        notes.append(str(spread))
    facts = (*short.facts, _measures(measures, uncertainty.df_resid))
    return Summary(short.title, facts, table, tuple(notes))


def brief(table: pd.DataFrame, uncertainty: Uncertainty, design_info: DesignInfo) -> Summary:
    """The table with what can be said of it at once, without a refit."""
    title = "Binomial regression" + (f": {design_info.formula}" if design_info.formula else "")
    notes = (*_notes(uncertainty.estimate, design_info), *uncertainty.notes())
    return Summary(title, (_setting(uncertainty.estimate),), table, notes)


def _setting(estimate: Estimate) -> str:
    rows, are_repeats = estimate.rows, estimate.weight_kind == "frequency"
    count = rows.total(lambda block: estimate.repeats(block).sum())
    trials = rows.total(lambda block: block.weigh(block.trials).sum())
    weighted = rows.total(lambda block: int(block.weights is not None)) and not are_repeats
    offset = ", with an offset" * bool(rows.total(lambda block: int(block.offset is not None)))
    return (
        f"Link {estimate.link.name}, {estimate.description}{offset}. "
        f"{_counted(count, 'row')}, {_counted(trials, 'weighted ' * weighted + 'trial')}."
    )


def _measures(measures: Measures, df_resid: int) -> str:
    deviance = f"Deviance {measures.deviance:,.2f} on {df_resid:,} df"
    if not np.isnan(measures.null_deviance):
        deviance += f"; null deviance {measures.null_deviance:,.2f}"
    loglik = f"Log-likelihood {measures.loglik:,.2f}; AIC {measures.aic:,.2f}"
    parts = [(deviance, measures.deviance), (loglik, measures.loglik)]
    return " ".join(f"{text}." for text, value in parts if not np.isnan(value)).replace(" -", " −")


def _notes(estimate: Estimate, design_info: DesignInfo) -> Iterator[str]:
    if estimate.separation is not None:
        yield _separation(estimate, design_info)
    if design_info.names == ("Intercept",):
        yield "For the limits of one proportion, exact or Wilson's, use binomlit.proportion."
    if estimate.on_boundary:
        yield (
            "The maximum lies on the boundary: "
            f"p = 1 in {_counted(len(estimate.active_set), 'row')}. "
            "Standard errors and Wald limits can mislead there, and p-values are rough."
        )
    if estimate.rivals:
        yield (
            "The likelihood has more than one peak. This is the highest that was found; "
            "the others are in .rivals."
        )
    if aliased := [design_info.names[j] for j in estimate.basis.aliased]:
        yield f"Dropped as zero or a combination of earlier columns: {_listed(aliased)}."
    if bias := small_levels(estimate, design_info.names):
        yield bias
    if dropped := design_info.data_labels.missing_count:
        yield f"{_counted(dropped, 'row')} dropped for missing values."
    if empty := estimate.rows.count - estimate.rows.used_count():
        yield f"{_counted(empty, 'row')} left out for having no trials or no weight."
    yield from estimate.notes(number)


def _separation(estimate: Estimate, design_info: DesignInfo) -> str:
    record = estimate.separation
    names = _listed([name for name, way in zip(design_info.names, record.direction) if way != 0])
    start = (
        f"{record.kind.capitalize()} separation: {_counted(len(record.rows), 'row')} can be fitted "
        f"perfectly, and maximum likelihood has no finite estimate for {names}."
    )
    if estimate.is_bias_reduced:
        return f"{start} The finite values above owe their size to the adjusted score."
    return f"{start} Any finite values are limits. {estimate.separation_advice}"


def _counted(count: float, noun: str) -> str:
    return f"{count:,.2f}".removesuffix(".00") + f" {noun}" + "s" * bool(count != 1)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
