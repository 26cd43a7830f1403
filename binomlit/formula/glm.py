"""Binomial regression on a table."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from binomlit.data.column import from_array
from binomlit.data.records import checked_records
from binomlit.data.rows import Block, Rows
from binomlit.data.table import Table, column_name, listing
from binomlit.errors import DataError
from binomlit.fit import Fit
from binomlit.formula.design import Design
from binomlit.formula.design_info import FormulaDesignInfo
from binomlit.formula.expression import Expression
from binomlit.formula.groups import GroupDesign
from binomlit.formula.model_frame import Counts, ModelFrame
from binomlit.formula.parsing import parse
from binomlit.formula.screening import screen
from binomlit.formula.transform import Transform, optional_columns
from binomlit.model import Model


def glm(
    formula: str,
    data: Any,
    trials: str | int | None = None,
    *,
    link: Any = "logit",
    offset: str | None = None,
    weights: str | None = None,
    weight_kind: str | None = None,
    method: str = "ml",
    overdispersion: str | None = None,
    missing: str = "raise",
) -> Fit:
    """Fit a binomial regression to the columns of a table.

    Parameters
    ----------
    formula : str
        "successes ~ predictors", in formulaic's language. Text and categories are factors, and
        ``C(column)`` makes any column one. A name with spaces goes between backquotes. The
        response may also be ``I(status == "dead")`` or ``cbind(successes, failures)``.
        ``strata(set)`` conditions on each set's total (chapter 16). ``(1 | g)``, ``(1 + x | g)``,
        ``(1 | a) + (1 | b)`` and ``(1 | a/b)`` are random effects (chapter 17).
        It may use the caller's functions and constants, but takes its data from the table.
        A formula is Python code, so never run one that you do not trust; the table's names and
        values are never run.
    data : pandas or Polars DataFrame
        It is not changed, and changing it later does not change the fit.
    trials : str or int, optional
        The column of trials, or one number for all rows. By default each row is one trial.
    link : str, SymPy expression or Link
        "logit", "probit", "cloglog", "loglog", "cauchit" or "log"; or p as an expression in η.
    offset : str, optional
        A column to add to the linear predictor, as ``offset(...)`` in the formula is.
    weights : str, optional
        A column whose values multiply each row's log-likelihood.
    weight_kind : {None, "frequency", "sampling"}
        What the weights mean (chapter 9). Frequency weights count repeats of each row. Sampling
        weights give robust errors, whatever their scale. With None, a call that depends on the
        meaning of whole-number weights asks for it.
    method : {"ml", "firth", "mean_bias", "median_bias"}
        Maximum likelihood; the same with Jeffreys' penalty, which is Firth's bias reduction under
        the logit link only; or mean or median bias reduction under any (chapter 8).
    overdispersion : {None, "quasi", "williams", "betabinomial"}
        How to allow for more than binomial variation.
    missing : {"raise", "drop"}
        "drop" leaves out each row that misses a value the model needs, and warns of how many.
        A gap that the formula deals with, as ``x.fillna(0)`` does, is not a missing value.
        Wholly empty rows are always ignored.

    Raises
    ------
    DataError
        Naming the first bad row, its column and value, and what to do. Also for a model of more
        than 5,000 coefficients, or one whose design would hold more than 500 million numbers.

    Examples
    --------
    >>> table = {"dead": [2, 8], "total": [10, 10], "group": ["control", "treated"]}
    >>> glm("dead ~ group", table, trials="total").coef.round(3).to_dict()
    {'Intercept': -1.386, 'group[T.treated]': 2.773}
    """
    caller = sys._getframe(1)
    scope = ChainMap(caller.f_locals, caller.f_globals)
    model = formula_model(formula, data, trials, link, offset, weights, missing, scope, weight_kind)
    return model.fit(method, overdispersion)


def formula_model(
    formula: str,
    data: Any,
    trials: Any,
    link: Any,
    offset: Any,
    weights: Any,
    missing: str,
    scope: Mapping[str, Any],
    weight_kind: str | None = None,
) -> Model:
    """The model that `glm` fits. The formula finds functions and their options in `scope`."""
    if not isinstance(formula, str):
        raise DataError("The first argument is the formula, as text: glm('y ~ x', data).")
    table = Table(data)
    given = {"trials": trials, "offset": offset, "weights": weights}
    trials, offset, weights = named = tuple(
        column_name(*pair, table.names) for pair in given.items()
    )
    parsed = parse(formula, table.names, named)
    if isinstance(trials, float):
        trials = Expression("trials", (), repr(trials))
    for name in parsed.mentioned:
        if name not in table.names:
            raise table.absent(name)
    if parsed.trials and trials is not None:
        raise DataError("cbind(successes, failures) already gives the trials. Leave out trials=.")

    def bound(*expressions: Expression | str | None) -> list[Transform]:
        own = [Expression.of_column(e) if isinstance(e, str) else e for e in expressions]
        return [Transform(one, scope, table) for one in own if one is not None]

    response, totals = bound(parsed.response)[0], next(iter(bound(parsed.trials, trials)), None)
    offsets, factors = bound(*parsed.offsets, offset), bound(*parsed.factors)
    for one in [response, *factors]:
        if not one.uses:
            raise DataError(
                f"{one.label} uses no column of the table, which has {listing(table.names)}."
            )
    records = [response, *([totals] if totals else []), *offsets, *bound(weights)]
    slopes = [bound(*term.factors) for term in parsed.groups]
    predictors = [*factors, *(one for own in slopes for one in own)]
    labels = [use for term in parsed.groups for use in term.uses]
    names = [use.name for one in [*records, *predictors] for use in one.uses]
    optional = optional_columns([*records, *predictors, *bound(*(use.name for use in labels))])
    with ModelFrame(
        table, names + [use.name for use in labels], missing, optional=optional
    ) as frame:
        computed = [one for one in records if one.source is not None]
        screen(frame, [use for one in [*computed, *predictors] for use in one.uses] + labels)
        frame.require_rows()
        counts = _counts(frame, response, totals, offsets, weights)
        counted = _counted(counts) if totals or weights is not None else None
        if weight_kind == "frequency" and counts.weights is not None:
            for factor in predictors:
                factor.learn_from_repeats(frame, counts.weights * (counted is None or counted))
        design, values = Design.learn(parsed.terms, factors, frame, counted)
        groups = [GroupDesign.learn(*pair, frame, counted) for pair in zip(parsed.groups, slopes)]
    frame.report_dropped()
    groupings = tuple(group.fitted for group in groups)
    if parsed.is_stratified:
        design = replace(design, products=design.products[1:])
    if counted is not None and not (known := design.with_levels(values)).all():
        kept = np.flatnonzero(known)
        frame.keep(kept)
        values = [one[..., kept] for one in values]
        groupings = tuple(one.take(kept) for one in groupings)
        counts = Counts._make(None if part is None else part[kept] for part in counts)
    design_info = FormulaDesignInfo(
        names=design.names(),
        data_labels=frame.data_labels,
        formula=formula,
        groupings=groupings,
        is_stratified=parsed.is_stratified,
        design=design,
        groups=groups,
        offsets=offsets,
        trials=totals,
        table=table,
        fitted=frame.columns,
        values=values,
        missing=missing,
    )
    rows = Rows.split(Block(design.matrix(values, frame.count), *counts))
    return Model._of(
        checked_records(rows, design_info.names, frame.data_labels, False),
        design_info,
        link,
        weight_kind,
    )


def _counts(
    frame: ModelFrame,
    response: Transform,
    totals: Transform | None,
    offsets: list[Transform],
    weights: str | None,
) -> Counts:
    computed = {one.label: one.column(frame) for one in [response, totals, *offsets] if one}
    offset = " + ".join(one.label for one in offsets) if offsets else None
    if offset is not None and len(offsets) > 1:
        parts = [frame.numbers(one.label, computed[one.label]) for one in offsets]
        computed[offset] = from_array(np.sum(parts, axis=0))
    return frame.counts(response.label, totals.label if totals else None, offset, weights, computed)


def _counted(counts: Counts) -> Any:
    """The rows with both trials and weight, or None if that is all of them."""
    idle = (counts.successes == 0) & (counts.failures == 0)
    if counts.weights is not None:
        idle |= counts.weights == 0
    if idle.all():
        raise DataError("No row has both trials and weight, so there is nothing to fit.")
    return ~idle if idle.any() else None
