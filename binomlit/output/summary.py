"""What a summary says: the model, its measures of fit, and notes on anything unusual."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats
from binomlit.data.rows import Block
from binomlit.diagnostics.goodness import spread_to_report
from binomlit.estimators.methods import small_levels
from binomlit.fitting.estimate import Estimate
from binomlit.inference.uncertainty import Uncertainty
from binomlit.output.formats import Summary, number, that_apply


def summarise(
    table: pd.DataFrame,
    level: float,
    measures: Sequence[float],
    uncertainty: Uncertainty,
    design_info: DesignInfo,
) -> Summary:
    """A table of coefficients with their limits, and all that should be read with it.

    The measures are the deviance, the null deviance, ℓ and AIC: nan for any that the model lacks.
    """
    short = brief(table, uncertainty, design_info)
    notes = [f"{100 * level:g}% limits and p-values: {table.attrs['method']}.", *short.notes]
    if uncertainty.sandwich is None and (spread := spread_to_report(uncertainty.estimate)):
        notes.append(str(spread))
    facts = (*short.facts, _measures(measures, uncertainty.estimate.df_resid))
    return Summary(short.title, facts, table, tuple(notes))


def brief(table: pd.DataFrame, uncertainty: Uncertainty, design_info: DesignInfo) -> Summary:
    """The table with what can be said of it at once, without a refit."""
    estimate = uncertainty.estimate

    def totals(block: Block) -> Floats:
        repeats, trials = estimate.repeats(block), block.weigh(block.trials)
        has = block.weights is not None, block.offset is not None
        return np.array([repeats.sum(), np.count_nonzero(trials), trials.sum(), *has])

    count, used, trials, weights, offset = estimate.rows.total(totals)
    trial = "weighted trial" if weights and estimate.weight_kind != "frequency" else "trial"
    setting = (
        f"Link {estimate.link.name}, {estimate.description}{', with an offset' * bool(offset)}. "
        f"{_counted(count, 'row')}, {_counted(trials, trial)}."
    )
    title = "Binomial regression" + (f": {design_info.formula}" if design_info.formula else "")
    notes = _notes(estimate, design_info, empty=estimate.rows.count - used)
    return Summary(
        title, (setting,), table, (*notes, *estimate.notes(number), *uncertainty.notes())
    )


def _measures(measures: Sequence[float], df_resid: int) -> str:
    deviance, null, loglik, aic = (f"{value:,.2f}".replace("-", "−") for value in measures)
    beside = "" if null == "nan" else f"; null deviance {null}"
    sentences = that_apply(
        (deviance != "nan", f"Deviance {deviance} on {df_resid:,} df{beside}."),
        (loglik != "nan", f"Log-likelihood {loglik}; AIC {aic}."),
    )
    return " ".join(sentences)


def _notes(estimate: Estimate, design_info: DesignInfo, empty: int) -> tuple[str, ...]:
    names, dropped = design_info.names, design_info.data_labels.missing_count
    aliased, bias = [names[j] for j in estimate.basis.aliased], small_levels(estimate, names) or ""
    return that_apply(
        (estimate.separation, estimate.separation and _separation(estimate, design_info)),
        (
            names == ("Intercept",),
            "For the limits of one proportion, exact or Wilson's, use binomlit.proportion.",
        ),
        (
            estimate.on_boundary,
            "The maximum lies on the boundary: "
            f"p = 1 in {_counted(len(estimate.active_set), 'row')}. "
            "Standard errors and Wald limits can mislead there, and p-values are rough.",
        ),
        (
            estimate.rivals,
            "The likelihood has more than one peak. This is the highest that was found; "
            "the others are in .rivals.",
        ),
        (aliased, f"Dropped as zero or a combination of earlier columns: {_listed(aliased)}."),
        (bias, bias),
        (dropped, f"{_counted(dropped, 'row')} dropped for missing values."),
        (empty, f"{_counted(empty, 'row')} left out for having no trials or no weight."),
    )


def _separation(estimate: Estimate, design_info: DesignInfo) -> str:
    record = estimate.separation
    names = _listed([name for name, way in zip(design_info.names, record.direction) if way != 0])
    finite = (
        "The finite values above owe their size to the adjusted score."
        if estimate.is_bias_reduced
        else f"Any finite values are limits. {estimate.separation_advice}"
    )
    return (
        f"{record.kind.capitalize()} separation: {_counted(len(record.rows), 'row')} can be fitted "
        f"perfectly, and maximum likelihood has no finite estimate for {names}. {finite}"
    )


def _counted(count: float, noun: str) -> str:
    return f"{count:,.2f}".removesuffix(".00") + f" {noun}" + "s" * bool(count != 1)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
