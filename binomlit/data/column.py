"""One column of a table, in a single form whatever library and type it came in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from binomlit.data.matrix import Indices, Mask, everywhere

# Most columns show all their levels in this many rows, which saves reading the rest.
GLANCE = 1 << 13


@dataclass(frozen=True, eq=False)
class Column:
    """A private copy of a column: numbers, or codes into a list of levels.

    A "category" was declared to be a factor by its type, and keeps the order of its levels. Other
    levels are sorted: numbers, then text by code point. "Other" covers dates, durations and
    whatever else is neither number nor text. A missing value has the code −1.
    """

    kind: Literal["number", "text", "category", "other"]
    values: np.ndarray  # a basis such as poly() has a row of numbers for each of its columns
    levels: Any = None  # an array of objects, or a pandas Index of anything else
    missing: Mask | None = None  # None if no value is missing
    ordered: bool = False

    def take(self, rows: Indices) -> "Column":
        missing = None if self.missing is None else _unless_none(self.missing[rows])
        return replace(self, values=self.values.take(rows, axis=-1), missing=missing)

    def cell(self, row: int) -> Any:
        """One value, as a plain Python object."""
        return self.take(np.array([row])).series().tolist()[0]

    def per_row(self, by_level: Any, if_missing: Any) -> np.ndarray:
        """Each row's entry in an array that has one for each level."""
        return np.append(by_level, np.array(if_missing, by_level.dtype)).take(self.values)

    def where(self, test: Callable[[Any], Any]) -> Mask:
        """The rows whose level passes the test."""
        return self.per_row(np.array([bool(test(level)) for level in self.levels], bool), False)

    def levels_in_use(self, among: Mask | None = None) -> list[Any]:
        codes = self.values if among is None else self.values[among]
        occurs = np.zeros(len(self.levels) + 1, dtype=bool)
        occurs[codes[:GLANCE]] = True
        if not everywhere(occurs[:-1]):
            occurs[codes] = True
        return self.levels[occurs[:-1]].tolist()

    def codes_among(self, levels: list[Any]) -> np.ndarray:
        """Each row's place in that list, or −1 if its level is not there."""
        column = self.as_factor()
        if (own := column.levels.tolist()) == levels:
            return column.values
        places = {level: place for place, level in enumerate(levels)}
        by_code = [places.get(level, -1) for level in own]
        return column.per_row(np.array(by_code, dtype=np.min_scalar_type(-len(levels) - 1)), -1)

    def as_factor(self) -> "Column":
        """With each different number as a level."""
        if self.kind != "number":
            return self
        numbers = self.values if self.missing is None else self.series()
        codes, levels = pd.factorize(numbers, sort=True)
        return Column("other", codes, pd.Index(levels), self.missing)

    def as_numbers(self) -> "Column":
        """With the levels in place of their codes, if they are all numbers."""
        if self.kind == "number" or not all(map(is_number, self.levels)):
            return self
        numbers = np.array(self.levels.tolist() or [0.0])
        numbers = numbers.astype(float) if numbers.dtype == object else numbers
        return Column("number", numbers[self.values], missing=self.missing)

    def series(self) -> pd.Series:
        """For pandas' own methods to work on."""
        if self.kind == "number":
            series = pd.Series(self.values, copy=True)
            return series if self.missing is None else series.mask(self.missing)
        levels = pd.Index(self.levels, tupleize_cols=False)
        if self.kind == "category":
            return pd.Series(pd.Categorical.from_codes(self.values, levels, self.ordered))
        return pd.Series(levels.array.take(self.values, allow_fill=True))


def is_number(cell: Any) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_)


def from_pandas(cells: Any) -> Column:
    """From a Series or its array. Blank text is missing, and objects that are numbers are such."""
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return from_array(np.asarray(cells).copy())
    if isinstance(dtype, pd.CategoricalDtype):
        codes = getattr(cells, "array", cells).codes.copy()
        return _coded(codes, dtype.categories, True, bool(dtype.ordered))
    if dtype.kind in "biuf":
        plain = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", float)))
        filled = cells.fillna(plain.type(0)).to_numpy(plain, copy=True)
        return from_array(filled, np.asarray(cells.isna()))
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        # The order of an Arrow dictionary means something only if it says so.
        category = pd.array(cells).__arrow_array__().to_pandas()
        return from_pandas(category if dtype.pyarrow_dtype.ordered else category.astype(object))
    try:
        return _coded(*pd.factorize(cells, sort=True))
    except TypeError:  # such as dates among numbers, which have no order
        return _coded(*pd.factorize(cells))


def from_polars(series: Any) -> Column:
    """Without pyarrow. An Enum is a category; a Categorical is one in code-point order."""
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Categorical or dtype == pl.String:
        for sample in series.head(GLANCE), series:
            words = sample.unique().drop_nulls().cast(pl.String).sort()
            coded = series.cast(pl.Enum(words), strict=False)
            if coded.null_count() == series.null_count():
                break
        series = coded
    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        levels = series.dtype.categories.to_numpy()
        return _coded(codes, levels, dtype != pl.String, dtype == pl.Enum)
    if dtype.is_decimal() or str(dtype).endswith("Int128"):
        return from_polars(series.cast(pl.Float64))
    if dtype.is_numeric() or dtype == pl.Boolean:
        absent = series.is_null().to_numpy() if series.null_count() else None
        return from_array(series.fill_null(strategy="zero").to_numpy().copy(), absent)
    return from_pandas(pd.Series(series.to_list()))


def from_array(values: np.ndarray, absent: Mask | None = None) -> Column:
    """Numbers, which are not copied."""
    if values.dtype.kind == "f":
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        absent = np.isnan(values) if absent is None else absent | np.isnan(values)
    return Column("number", values, missing=None if absent is None else _unless_none(absent))


def _coded(codes: np.ndarray, levels: Any, declared: bool = False, ordered: bool = False) -> Column:
    # Each reading of text from a pandas Index costs as much as a Newton step on a small table.
    is_object = levels.dtype.type in (str, np.object_)
    levels = np.asarray(levels, dtype=object) if is_object else pd.Index(levels)
    words = [level for level in levels if isinstance(level, str)] if is_object else []
    if not all(map(str.strip, words)):
        filled = np.array([bool(str(level).strip()) for level in levels])
        codes = np.append(np.where(filled, filled.cumsum() - 1, -1), -1)[codes]
        return _coded(codes, levels[filled], declared, ordered)
    missing = _unless_none(codes < 0)
    if declared or words:
        return Column("category" if declared else "text", codes, levels, missing, ordered)
    return Column("other", codes, levels, missing).as_numbers()


def _unless_none(mask: Mask) -> Mask | None:
    return mask if np.count_nonzero(mask) else None
