"""The columns that an analysis uses, checked together so that the first bad row is the one named.

    with ModelFrame(Table(data), ["dead", "total", "dose"]) as frame:
        successes, failures, *_ = frame.counts("dead", "total")
        dose = frame.numbers("dose")
        frame.refuse(dose < 0, "dose", "{} is negative. Correct it from its source.", dose)

A check notes its fault and carries on, and leaving the block raises the earliest. Nothing read
inside the block may be trusted until then. If there is no fault, it warns of any dropped rows.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from keyword import iskeyword
from typing import Any, Self

import numpy as np

from binomlit.data.column import Column, from_array
from binomlit.data.labels import Labels
from binomlit.data.matrix import Floats, Indices, Mask
from binomlit.data.records import NOT_FINITE, checked_counts
from binomlit.data.table import Table, listing, suggestion
from binomlit.data.text import (
    looks_numeric,
    read_as_numbers,
    require_no_total,
    spelling_clash,
    why_not_a_number,
)
from binomlit.errors import DataError, one_of, warn


class ModelFrame:
    """Some columns of a table, without the rows that are wholly empty or miss one of them.

    `optional` gives, by column, the rows (or True for all) in which the caller deals with a gap.
    `factor_remedy` says whether the caller has a formula to write a remedy in, and `is_new` that
    the rows are to be predicted at, and not fitted.
    """

    def __init__(
        self,
        table: Table,
        names: Iterable[str],
        missing: str = "raise",
        factor_remedy: bool = True,
        optional: Mapping[str, Any] | None = None,
        is_new: bool = False,
    ) -> None:
        self.missing = one_of(("raise", "drop"), missing, "missing")
        self.table, self.count = table, table.count
        self.factor_remedy, self.is_new = factor_remedy, is_new
        self._read = table.read(dict.fromkeys(names))
        self.columns = dict(self._read)
        self.data_labels = Labels(labels=table.labels)
        self.faults: list[DataError] = []
        self._gaps: dict[str, int] = {}
        if any(column.missing is not None for column in self.columns.values()):
            self._remove_gaps(optional or {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        # An error that follows a noted fault may be no more than its consequence.
        if self.faults and (error is None or isinstance(error, DataError)):
            raise min(self.faults, key=lambda fault: fault.row or 0) from None
        if error is None and not self.is_new:
            self.table.detach(self._read)
            if dropped := self.data_labels.missing_count:
                gaps = ", ".join(f"{count:,} in {name!r}" for name, count in self._gaps.items())
                warn(
                    f"Dropped {dropped:,} of {dropped + self.count:,} rows for missing values "
                    f"({gaps})."
                )

    def note(self, row: int, name: str, complaint: str) -> None:
        """Record a fault in a row of this frame."""
        self.faults.append(self.data_labels.error(row, name, complaint))

    def refuse(self, bad: Mask, name: str, complaint: Any, values: Any) -> None:
        """Record the first bad row, if any.

        The complaint is a function of its value, or has a {} for it. `values` may be a `Column`.
        """
        if np.count_nonzero(bad):
            row = int(bad.argmax())
            cell = values.cell(row) if isinstance(values, Column) else values[row]
            self.note(row, name, complaint(cell) if callable(complaint) else complaint.format(cell))

    def keep(self, rows: Indices) -> None:
        """Go on with only those rows."""
        self.data_labels = replace(
            self.data_labels,
            positions=self.data_labels.in_input(rows),
            input_count=self.table.count,
        )
        self.columns = {name: column.take(rows) for name, column in self.columns.items()}
        self.count = len(rows)

    def require_rows(self) -> None:
        if not self.count:
            gaps = f": each misses one of {listing(list(self._gaps))}" if self._gaps else ""
            raise DataError(f"There are no rows to fit{gaps}.")

    def numbers(self, name: str, column: Column | None = None, remedy: str = "") -> Floats:
        """A column that must hold finite numbers, with nan for a fault or a gap.

        One that was computed is passed in.
        """
        column = (column or self.columns[name]).as_numbers()
        if column.values.ndim > 1:
            raise DataError(f"{name} must give one number for each row.")
        if column.kind != "number":
            numbers, bad = read_as_numbers(column)
            self.refuse(bad, name, lambda cell: why_not_a_number(cell) + remedy, column)
            return numbers
        numbers = column.values.astype(float, copy=False)
        self.refuse(bad := np.isinf(numbers), name, NOT_FINITE, numbers)
        bad = bad if column.missing is None else bad | column.missing
        return np.where(bad, np.nan, numbers) if np.count_nonzero(bad) else numbers

    def codes(
        self, name: str, column: Column, levels: list[Any], among: Mask | None = None
    ) -> np.ndarray:
        """Each row's place among the levels. A row `among` those chosen with none is a fault."""
        codes = column.codes_among(levels)
        self.refuse(
            codes < 0 if among is None else (codes < 0) & among,
            name,
            lambda cell: (
                f"{cell!r} is not among the model's levels, which are {listing(levels)}."
                f"{suggestion(str(cell), levels)} Correct it, or leave the row out."
            ),
            column,
        )
        return codes

    def predictor(self, name: str, column: Column) -> Column:
        """A column of finite numbers, or of levels that seem meant as such."""
        is_infinite = column.values.dtype.kind == "f" and np.count_nonzero(np.isinf(column.values))
        if is_infinite or (column.kind == "text" and looks_numeric(column)):
            meant = self._if_meant(name, "the values are labels")
            return from_array(self.numbers(name, column, meant))
        self.require_one_spelling(name, column)
        return column

    def require_one_spelling(self, name: str, column: Column) -> None:
        """Note levels that differ only in case or spaces."""
        if clash := spelling_clash(column):
            self.note(clash[0], name, clash[1] + self._if_meant(name, "they are different levels"))

    def counts(
        self,
        successes: str,
        trials: str | float | None = None,
        offset: str | None = None,
        weights: str | None = None,
        computed: Mapping[str, Column] | None = None,
    ) -> list[Any]:
        """The checked successes, failures, offset and weights.

        They are the columns of those names, unless they were `computed`.
        """
        columns = {**self.columns, **(computed or {})}
        if isinstance(trials, float):
            columns["trials"], trials = from_array(np.full(self.count, trials)), "trials"
        names = successes, trials, offset, weights
        roles: Any = {role: name for role, name in zip(Labels().columns, names) if name}
        self.data_labels = replace(self.data_labels, **roles)
        self._require_no_words(successes, columns[successes].as_numbers())
        y = self.numbers(successes, columns[successes])
        m, shift, w = (None if n is None else self.numbers(n, columns[n]) for n in names[1:])
        try:
            y, m = checked_counts(self.data_labels, y, m, shift, w)
            if m is not None or w is not None:
                repeats = np.ones(self.count) if w is None else w
                counts = repeats * y, repeats * (1.0 if m is None else m)
                require_no_total(self.table, self.data_labels, *counts)
        except DataError as fault:
            self.faults.append(fault)
        return [y, (1.0 if m is None else m) - y, shift, w]

    def _remove_gaps(self, optional: Mapping[str, Any]) -> None:
        gaps = {name: c.missing for name, c in self.columns.items() if c.missing is not None}
        empty = np.zeros(self.count, dtype=bool)
        # Where the formula makes sense of a gap in every column, an empty row is an observation.
        if len(gaps) == len(self.columns) and not {*self.table.names} <= {*optional}:
            suspects = np.flatnonzero(reduce(np.logical_and, gaps.values()))
            empty[self.table.wholly_empty(suspects)] = True
        gaps = {name: gap & ~(empty | optional.get(name, False)) for name, gap in gaps.items()}
        incomplete = reduce(np.logical_or, gaps.values())
        self.data_labels = replace(self.data_labels, missing_count=int(incomplete.sum()))
        self._gaps = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
        remedy = f'pass missing="drop" to leave out every such row ({incomplete.sum():,} in all)'
        for name in self._gaps if self.missing == "raise" else ():
            self.note(
                int(gaps[name].argmax()),
                name,
                "the value is missing (nan or blank). Fill it in, or "
                f"{'leave the row out' if self.is_new else remedy}.",
            )
        self.keep(np.flatnonzero(~(empty | incomplete)))

    def _require_no_words(self, name: str, response: Column) -> None:
        """Words do not say which of them is the event."""
        if response.kind in ("text", "category") and not looks_numeric(response):
            levels = response.levels_in_use()
            remedy = (
                f"I({quoted(name)} == {levels[-1]!r}) ~ ..."
                if self.factor_remedy
                else f"a new column data[{name!r}] == {levels[-1]!r}."
            )
            self.note(
                0,
                name,
                f"{response.cell(0)!r} is text, and the response must be a count or True and "
                f"False. Say which of {listing(levels)} is the event, as in {remedy}",
            )

    def _if_meant(self, name: str, condition: str) -> str:
        written = quoted(name) if name in self.columns else name
        return f" If {condition}, write C({written})." if self.factor_remedy else ""


def quoted(name: str) -> str:
    """The name as a formula must write it."""
    return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"
