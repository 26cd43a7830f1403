"""Binomial regression on a table."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from binomlit.data.matrix import Mask, everywhere
from binomlit.data.records import checked_records
from binomlit.data.rows import Block, Rows
from binomlit.data.table import Table, column_name, listing
from binomlit.errors import DataError
from binomlit.fit import Fit
from binomlit.formula.design import Design
from binomlit.formula.design_info import FormulaDesignInfo
from binomlit.formula.groups import GroupDesign
from binomlit.formula.model_frame import ModelFrame
from binomlit.formula.parsing import parse
from binomlit.formula.screening import frame_for, screen
from binomlit.formula.transform import Transform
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
        What the weights mean (chapter 9). Frequency weights count repeats of each row, within its
        group if it has one. Sampling weights give robust errors, whatever their scale. With None, a
        call that depends on the meaning of whole-number weights asks for it.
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
    parsed = parse(formula, table.names, *(column_name(*one, table.names) for one in given.items()))
    if absent := [name for name in parsed.mentioned if name not in table.names]:
        raise table.absent(absent[0])

    def bound(expressions: Any) -> list[Any]:
        return [one and Transform(one, scope, table) for one in expressions]

    response, totals, shift, _ = records = bound(parsed.records)
    factors, slopes = bound(parsed.factors), [bound(group.factors) for group in parsed.groups]
    labels = bound(one for group in parsed.groups for one in group.labels)
    predictors = [*factors, *(one for own in slopes for one in own)]
    if idle := [one.label for one in [response, *predictors] if not one.uses]:
        raise DataError(f"{idle[0]} uses no column of the table, which has {listing(table.names)}.")
    with frame_for([*filter(None, records), *predictors, *labels], table, missing) as frame:
        frame.require_rows()
        screen(frame, [*(one for one in records if one and one.source), *predictors, *labels])
        counts, counted = _counts(frame, records, predictors, weight_kind)
        design = Design(parsed.terms, factors, frame, counted, parsed.is_stratified)
        groups = [GroupDesign(*pair, frame, counted) for pair in zip(parsed.groups, slopes)]
    groupings = tuple(group.fitted for group in groups)
    # A row that counts for nothing may have a level that has no place in the design.
    known = [] if counted is None else [codes >= 0 for codes in design.fitted if codes.ndim == 1]
    if known and not np.all(known):
        kept = np.flatnonzero(np.all(known, axis=0))
        frame.keep(kept)
        design.fitted = [values[..., kept] for values in design.fitted]
        groupings = tuple(one.take(kept) for one in groupings)
        counts = [None if one is None else one[kept] for one in counts]
    design_info = FormulaDesignInfo(
        names=design.names,
        data_labels=frame.data_labels,
        formula=formula,
        groupings=groupings,
        is_stratified=parsed.is_stratified,
        design=design,
        groups=groups,
        trials=totals,
        offset=shift,
        table=table,
        fitted=frame.columns,
        missing=missing,
    )
    rows = Rows.split(Block(design.matrix(design.fitted, frame.count), *counts))
    checked = checked_records(rows, design.names, frame.data_labels, False)
    return Model._of(checked, design_info, link, weight_kind)


def _counts(
    frame: ModelFrame, records: list[Any], predictors: list[Transform], weight_kind: str | None
) -> tuple[list[Any], Mask | None]:
    """The checked records, and the rows with both trials and weight, or None if that is all.

    The predictors learn their means and knots from those rows, each as often as it is repeated.
    """
    y, m, shift, w = (one and one.label for one in records)
    counts = frame.counts(y, m, shift, w, {one.label: one(frame) for one in records if one})
    successes, failures, _, weights = counts
    if m is None and w is None:
        return counts, None
    counted = (successes + failures != 0) & (weights is None or weights != 0)
    is_all, is_repeated = everywhere(counted), weight_kind == "frequency" and weights is not None
    if not (is_all or counted.any()):
        raise DataError("No row has both trials and weight, so there is nothing to fit.")
    for one in predictors if is_repeated or not is_all else ():
        one.learn(frame, counted * weights if is_repeated else counted)
    return counts, None if is_all else counted
