"""Reading the columns of a formula, and checking each in the way that its use calls for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, from_array
from binomlit.data.table import Table, listing, suggestion
from binomlit.errors import DataError
from binomlit.formula.model_frame import ModelFrame
from binomlit.formula.transform import Transform

_DATE = re.compile(r"\s*(\d{1,4}|[^\W\d]{3,9})[-/. ]+(\d{1,2}|[^\W\d]{3,9})[-/., ]+\d{1,4}\b.*")
# The one form of a date that has a single meaning, and that sorts as text.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")


def frame_for(
    transforms: Sequence[Transform], table: Table, missing: str, is_new: bool = False
) -> ModelFrame:
    """A gap is no missing value if every transform that uses its column deals with it."""
    names = [name for one in transforms for name in one.columns]
    required = {name for one in transforms for name in one.columns if name not in one.optional}
    optional = {name: True for name in names if name not in required}
    return ModelFrame(table, names, missing, optional=optional, is_new=is_new)


def screen(frame: ModelFrame, transforms: Sequence[Transform]) -> None:
    """Note the faults in the columns of a fit. C() and .str say that odd text is meant."""
    for name, how, words in dict.fromkeys(use for one in transforms for use in one.uses):
        column = frame.columns[name]
        if how == "ordered":
            _require_ordered_dates(frame, name, column, words)
        if how == "grouping" or (how == "matched" and words):
            _require_words(name, column, words)
            frame.require_one_spelling(name, column)
        elif how not in ("declared", "tidied") or column.kind == "number":
            frame.columns[name] = frame.predictor(name, column)
    _keep_finite(frame)


def conform(
    frame: ModelFrame, transforms: Sequence[Transform], fitted: Mapping[str, Column]
) -> None:
    """Give new rows the types that the fitted columns had, and note what cannot take them."""
    for name, how, _ in dict.fromkeys(use for one in transforms for use in one.uses):
        column, model = frame.columns[name], fitted[name]
        if model.kind == "number":
            column = _numbers_like(frame, name, model, how)
        elif model.kind == "other":
            column = _dates_like(frame, name, model)
        elif model.kind == "text" and how in ("tidied", "ordered"):
            column = replace(column, kind="text") if column.kind == "category" else column
            if how == "ordered":
                _require_ordered_dates(frame, name, column, ())
        else:
            # A category keeps the levels that no row has, since its codes count them.
            is_category = model.kind == "category"
            levels = model.levels if is_category else np.array(model.levels_in_use(), dtype=object)
            present = None if column.missing is None else ~column.missing
            codes = frame.codes(name, column, levels.tolist(), present)
            column = replace(model, values=codes, levels=levels, missing=column.missing)
        frame.columns[name] = column
    _keep_finite(frame)


def _keep_finite(frame: ModelFrame) -> None:
    """Go on with the rows that can be computed, where an earlier fault may yet be found."""
    if frame.faults:
        numbers = [frame.numbers(name) for name, c in frame.columns.items() if c.kind == "number"]
        frame.keep(np.flatnonzero(np.isfinite([np.ones(frame.count), *numbers]).all(axis=0)))
        frame.require_rows()


@np.errstate(invalid="ignore", over="ignore")
def _numbers_like(frame: ModelFrame, name: str, model: Column, how: str) -> Column:
    """In the fitted column's type, if that loses nothing or if a float's type decides the value."""
    numbers, given = frame.numbers(name), frame.columns[name].as_numbers()
    values = given.values if given.kind == "number" else numbers
    cast = values.astype(model.values.dtype, copy=False)
    is_rounded = how != "plain" and cast.dtype.kind == "f"
    return from_array(cast if is_rounded or (cast == values).all() else values, given.missing)


def _dates_like(frame: ModelFrame, name: str, model: Column) -> Column:
    """In the type, unit and time zone of the fitted column. Text is read only in ISO form."""
    column, example = frame.columns[name].as_factor(), model.levels[0]
    converted = [_date_like(example, level) for level in column.levels]
    frame.refuse(
        column.per_row(np.array([level is None for level in converted], dtype=bool), False),
        name,
        lambda cell: (
            f"{cell!r} is not of the kind that was fitted, such as {example}. Convert it, as "
            "pandas.to_datetime does for dates."
        ),
        column,
    )
    return replace(column, kind="other", levels=pd.Index(converted, dtype=model.levels.dtype))


def _date_like(example: Any, value: Any) -> Any:
    """The value in the example's form, or None if it has no sure meaning there."""
    if isinstance(example, date) and (isinstance(value, date) or _ISO_DATE.fullmatch(str(value))):
        moment = pd.to_datetime(value, errors="coerce")
        if moment is pd.NaT or (moment.tz is None) != (getattr(example, "tzinfo", None) is None):
            return None
        return moment if isinstance(example, datetime) else moment.date()
    return value if isinstance(example, type(value)) or isinstance(value, type(example)) else None


def _require_ordered_dates(frame: ModelFrame, name: str, column: Column, words: Any) -> None:
    """As text, 12/15/2023 comes before 6/15/2023."""
    cells = [*column.levels[:200], *words] if column.kind == "text" else []
    if not any(_DATE.match(str(cell)) for cell in cells):
        return
    remedy = "is compared as text, and not as a date. Convert the column with pandas.to_datetime."
    unordered = column.where(lambda cell: not _ISO_DATE.fullmatch(str(cell)))
    frame.refuse(unordered, name, "{!r} " + remedy, column)
    if unsure := [word for word in words if _DATE.match(word) and not _ISO_DATE.fullmatch(word)]:
        raise DataError(f"Beside {name!r}, {unsure[0]!r} {remedy}")


def _require_words(name: str, column: Column, words: tuple[str, ...]) -> None:
    """Comparing with a word that never occurs would give False in every row, and say nothing."""
    for word in words if column.kind != "other" else ():
        if word not in (levels := column.as_factor().levels_in_use()):
            raise DataError(
                f"The formula compares {name!r} with {word!r}, which is in no row. "
                f"Its values are {listing(levels)}.{suggestion(word, levels)}"
            )
