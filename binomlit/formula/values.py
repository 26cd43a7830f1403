"""What goes into a formula's expression, and what comes out of it."""

from datetime import date
from inspect import getclosurevars
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, from_pandas
from binomlit.formula.coding import Coding
from binomlit.formula.expression import Use
from binomlit.formula.vocabulary import C, Declared

# The fourth power of a larger whole number could wrap round.
_SAFE_INTEGER = 1 << 15


def operand(column: Column, use: Use, is_elementwise: bool = False) -> Any:
    """The column as pandas has it, but with more digits wherever they can only help.

    A float32 dose of 0.2 is above 0.2 once it is widened, so only continuous arithmetic widens it.
    An elementwise expression needs no Series for that, nor for C(), and is quicker without.
    """
    how, is_number = use.how, column.kind == "number" and column.values.dtype.kind != "b"
    if is_elementwise and how == "declared":
        return column
    if is_elementwise and how == "plain" and is_number and column.missing is None:
        return column.values.astype(float)
    series = column.series().rename(use.name)
    if _holds_days(column):
        return pd.to_datetime(series.astype(object))
    if not is_number or (how != "plain" and series.dtype.kind == "f"):
        return series
    is_label = how not in ("plain", "stored", "ordered")
    is_small = how != "plain" and -_SAFE_INTEGER < series.min() <= series.max() < _SAFE_INTEGER
    return series.astype(np.int64 if is_label or is_small else float)


def comparable(constant: Any, columns: list[Column]) -> Any:
    """A date becomes a timestamp beside a column that does, to which it could not be compared."""
    is_converted = type(constant) is date and any(map(_holds_days, columns))
    return pd.Timestamp(constant) if is_converted else constant


def _holds_days(column: Column) -> bool:
    """Whether it holds dates with no time of day, which have no .dt until they are timestamps."""
    return column.kind == "other" and pd.api.types.infer_dtype(column.levels) == "date"


def in_row_order(result: Any, count: int) -> Any:
    """A Series or frame is matched to the rows by its labels, as when pandas adds a column."""
    if not isinstance(result, pd.Series | pd.DataFrame) or len(result) != count:
        return result
    if not (ordered := result.sort_index()).index.equals(pd.RangeIndex(count)):
        raise ValueError("its values have lost the labels of their rows")
    return ordered


def column_and_coding(result: Any, count: int) -> tuple[Column, Coding]:
    """An expression's value, and what it says of how that is to be coded."""
    about, coding = getattr(result, "__formulaic_metadata__", None), Coding()
    result = getattr(result, "__wrapped__", result)
    if about and about.kind.value == "categorical":
        # formulaic's own C() and hashed() keep their options in a closure.
        options = getclosurevars(about.encoder).nonlocals if about.encoder else {}
        order = options["levels"] if np.iterable(options.get("levels")) else None
        result = C(
            result, options.get("contrasts"), levels=order, spans_intercept=about.spans_intercept
        )
    if isinstance(result, Declared):
        result, coding = getattr(result.data, "__wrapped__", result.data), result.coding
    if isinstance(result, Column):
        return result, coding
    result = in_row_order(pd.DataFrame(result) if isinstance(result, dict) else result, count)
    if np.shape(result)[:1] != (count,) or np.ndim(result) > (1 if coding.contrasts else 2):
        raise ValueError("it must give one value for each row")
    if np.ndim(result) == 1:
        return from_pandas(result if hasattr(result, "dtype") else pd.Series(result)), coding
    array = np.array(result, dtype=float).T
    fields = getattr(result, "columns", getattr(about, "column_names", None) or range(len(array)))
    spans_intercept = bool(about and about.spans_intercept)
    return Column("number", array), Coding("", None, tuple(fields), spans_intercept)


def cells(column: Column) -> np.ndarray:
    """The numbers or levels, with a row of the result for each column of a basis."""
    if column.kind == "number":
        return np.atleast_2d(column.values)
    return column.per_row(column.levels.astype(object), None)[None]


def agree(column: Column, other: Column) -> bool:
    """Whether they are the same in every row, but for the rounding of a sum in another order."""
    one, two = cells(column), cells(other)
    if one.shape != two.shape or object in (one.dtype, two.dtype):
        return np.array_equal(one, two)
    spread = np.ptp(two.astype(float), axis=1, keepdims=True)
    return bool(np.isclose(one, two, rtol=1e-13, atol=1e-11 * spread).all())
