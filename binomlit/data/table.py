"""The caller's frame, held so that nothing done to it later can reach a fit."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from binomlit.data.column import GLANCE, Column, from_pandas, from_polars
from binomlit.data.matrix import Indices
from binomlit.data.rows import threaded_map
from binomlit.errors import DataError

# Text is slow to turn into codes, and in a table this long threads repay their cost.
_LONG = 1 << 17
# Control characters, a zero-width space and a byte-order mark.
_INVISIBLE = dict.fromkeys([*range(32), 0x200B, 0xFEFF])


class Table:
    """A pandas or Polars frame, or a dict of columns. Every name is taken as text.

    It is pickled with only the columns that a model uses, so that a saved fit gives nothing else
    away.
    """

    def __init__(self, data: Any) -> None:
        self.is_polars = type(data).__module__.startswith("polars") and hasattr(data, "to_series")
        if self.is_polars:
            self.labels, names, self.arrays = None, data.columns, data.get_columns()
        else:
            data = _as_pandas(data)
            self.labels, names = data.index.copy(deep=True), np.asarray(data.columns)
            # The public ways make a Series of each column, which doubles the time of a small fit.
            self.arrays = list(map(_readable, data._iter_column_arrays()))
        self.names, self.count = tuple(map(str, names)), len(data)
        self.used: dict[str, Column] = {}

    def detach(self, used: dict[str, Column]) -> None:
        """Keep the columns that a model has read, and copy any that might name its clusters."""
        others = [pair for pair in zip(self.names, self.arrays) if pair[0] not in used]
        kept = [(name, array) for name, array in others if not _is_measurement(array)]
        self.used, self.names = used, tuple(name for name, _ in kept)
        # Joining two parts copies them. Polars' `clone` could share memory with a NumPy array.
        self.arrays = [
            array[:1].append(array[1:]).rechunk() if self.is_polars else array.copy()
            for _, array in kept
        ]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"arrays": [], "names": ()}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def absent(self, name: str) -> DataError:
        """The error for a name that no column has."""
        fault, names = f"The table has no column {name!r}.", self.names
        if self.labels is not None and name in self.labels.names:
            return DataError(f"{fault} That is its index: data.reset_index() makes it a column.")
        if self.used:
            return DataError(
                f"{fault} The fit holds {listing([*self.used, *names])}. It "
                "keeps no unused measurements, and once pickled no unused columns at all: pass "
                "their values."
            )
        if len(names) == 1 and name in names[0] and any(mark in names[0] for mark in ",;|\t"):
            return DataError(
                f"{fault} Its only column is {names[0]!r}, so the file was read with the wrong "
                "separator. Give the right one, as in sep=';'."
            )
        if (match := nearest(name, names)) is not None:
            return DataError(f"{fault} The nearest name is {match!r}.")
        return DataError(
            f"{fault} Its columns are {listing(names)}. If that is not the header, skip the title "
            "line above it when reading the file. A formula takes no columns from Python variables."
        )

    def column(self, name: str) -> Column:
        """A private copy of any column that was kept."""
        if name in self.used:
            return self.used[name]
        if name not in self.names:
            raise self.absent(name)
        if self.names.count(name) > 1:
            raise DataError(f"The table has more than one column named {name!r}. Rename them.")
        array = self.arrays[self.names.index(name)]
        try:
            return from_polars(array) if self.is_polars else from_pandas(array)
        except (TypeError, NotImplementedError) as error:
            raise DataError(
                f"Column {name!r} must hold one number, word or date in each row, but "
                f"its type is {array.dtype} ({error})."
            ) from error

    def read(self, names: Collection[str]) -> dict[str, Column]:
        threads = self.count >= _LONG and not self.is_polars
        return dict(zip(names, (threaded_map if threads else map)(self.column, list(names))))

    def text_in(self, rows: Indices) -> Iterator[tuple[str, list[Any]]]:
        """The name of each column that is not of numbers, and its cells in those rows."""
        return (
            (name, list(array[rows]))
            for name, array in zip(self.names, self.arrays)
            if not (array.dtype.is_numeric() if self.is_polars else array.dtype.kind in "biufmM")
        )

    def wholly_empty(self, rows: Indices) -> Indices:
        """Those of the rows that have nothing in any column."""
        for array in self.arrays:
            rows = rows[np.array([_is_empty(cell) for cell in array[rows]], dtype=bool)]
        return rows


def column_name(argument: str, given: Any, names: Sequence[str]) -> Any:
    """The name that an argument gives, which is only ever looked up; or one number of trials."""
    if isinstance(given, str) or (given is None and argument not in ("successes", "dose")):
        return given
    if isinstance(given, int | np.integer | tuple) and str(given) in names:
        return str(given)
    if argument == "trials" and isinstance(given, Real) and not isinstance(given, bool):
        return float(given)
    raise DataError(
        f"{argument}= takes the name of a column, and not values. Add them to the table, as "
        f"data.assign(name=...) does, and pass {argument}='name'."
    )


def nearest(word: str, words: Iterable[Any]) -> Any:
    """The most similar of the words, whatever their case and spaces; None if none is similar."""
    by_folded = {folded(str(other)): other for other in words}
    matches = get_close_matches(folded(word), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(word: str, words: Iterable[Any]) -> str:
    """A sentence that offers the nearest of the words, if any is near."""
    match = nearest(word, words)
    return "" if match is None else f" The nearest is {match!r}."


def folded(text: str) -> str:
    """What is left when case, spaces and invisible marks are ignored."""
    return "".join(normalize("NFKC", text).casefold().split()).translate(_INVISIBLE)


def listing(items: Sequence[Any], most: int = 12) -> str:
    shown = ", ".join(repr(item) for item in items[:most]) or "none"
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def _as_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping | pd.Series):
        one_row = not any(np.ndim(values) for _, values in data.items())
        try:
            return pd.DataFrame([dict(data)] if one_row else dict(data))
        except ValueError as error:
            raise DataError(f"The columns do not make a table: {error}.") from error
    raise DataError(
        f"The data must be a pandas or Polars DataFrame, not a {type(data).__name__}. "
        "Read a file with pandas.read_csv, and collect a lazy frame first."
    )


def _readable(array: Any) -> Any:
    """pandas can hold Arrow's string views, but can do nothing with them."""
    is_view = isinstance(array.dtype, pd.ArrowDtype) and "string_view" in str(array.dtype)
    return np.array(array.__arrow_array__().to_pylist(), dtype=object) if is_view else array


def _is_measurement(array: Any) -> bool:
    """Whether a long column begins with fractions that are all different, unlike labels."""
    start = np.asarray(array[:GLANCE] if len(array) > GLANCE else [0])
    return start.dtype.kind == "f" and (start % 1).any() and len(pd.unique(start)) == GLANCE


def _is_empty(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True
