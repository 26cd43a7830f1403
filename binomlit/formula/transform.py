"""Computing an expression from a table, so that new rows get what the fitted rows got."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, from_array
from binomlit.data.matrix import Floats, Indices
from binomlit.data.table import Table
from binomlit.errors import DataError
from binomlit.formula.coding import Coding
from binomlit.formula.expression import Expression
from binomlit.formula.model_frame import ModelFrame
from binomlit.formula.values import (
    agree,
    cells,
    column_and_coding,
    comparable,
    in_row_order,
    operand,
)
from binomlit.formula.vocabulary import BUILT_IN, resolve

MOST_REPEATS = 20_000_000
# Whoever calls one of these on a column has said what its missing values mean.
FOR_GAPS = {
    *("isna", "isnull", "isnan", "notna", "notnull", "isfinite"),
    *("fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate", "fmin", "fmax"),
}
_KINDS = {"number": "numbers", "text": "text", "category": "categories"}
_compiled = lru_cache(maxsize=256)(compile)


class Transform:
    """An expression with a memory.

    The first use fixes the state of formulaic's transforms, and any summary such as x.mean().
    """

    def __init__(self, expression: Expression, scope: Mapping[str, Any], table: Table) -> None:
        self.label, self.uses, self.source, self.outside, steps = expression
        self.columns = dict.fromkeys(use.name for use in self.uses)
        # The column's name, if the expression is that column or declares it to have levels.
        self.name = self.uses[0].name if [u.how for u in self.uses] == ["declared"] else self.label
        found = {
            name: resolve(name, role, scope, table, self.columns) for name, role in self.outside
        }
        # Some built-in transforms cannot be pickled, so they are looked up afresh on each use.
        self.own = {name: one for name, one in found.items() if one is not BUILT_IN.get(name, ...)}
        self.coding = Coding(self.label)  # as far as the expression declares it
        self.memory: dict[int, Any] = {}  # for each call: its state, its summary, or None
        self.optional: set[str] = set()  # the columns whose gaps it deals with
        self.is_elementwise = True  # known, from its steps, to treat each row alone
        for name, columns in steps:
            inside = getattr(getattr(found.get(name), "__code__", None), "co_names", ())
            if FOR_GAPS & {name.rpartition(".")[2], *inside}:
                self.optional |= columns
            is_ours = name in BUILT_IN and name not in self.own or name.startswith("contr.")
            self.is_elementwise &= is_ours and name != "lag" or type(found.get(name)) is np.ufunc
        # Unless it is elementwise: the fitted rows' columns, and the value in them.
        self.fitted: tuple[list[Column], Column] | None = None

    def learn(self, frame: ModelFrame, repeats: Floats) -> None:
        """Fix any mean, scale or knots at what they would be if each row were repeated so often."""
        self(frame, np.flatnonzero(repeats))
        if frame.faults:
            self.memory = {}  # What was learnt is spoilt, and an earlier row may be at fault too.
        elif repeats.max() > 1 and any(one is not None for one in self.memory.values()):
            if repeats.sum() > MOST_REPEATS:
                raise DataError(
                    f"{self.label} is learnt from the repeated rows, of which there may be at most "
                    f"{MOST_REPEATS:,}. Put its constants or knots in the formula yourself."
                )
            self.memory = {}
            self(frame, np.repeat(np.arange(frame.count), np.ceil(repeats).astype(np.intp)))

    def __call__(self, frame: ModelFrame, rows: Indices | None = None) -> Column:
        """The value in all rows or some. After a fault it is zero, so that other checks go on."""
        if self.source is None:
            return frame.columns[self.label]
        columns = [frame.columns[use.name] for use in self.uses]
        columns = columns if rows is None else [column.take(rows) for column in columns]
        count, steps = frame.count if rows is None else len(rows), list[Any]()
        try:
            value = self.at(columns, count, steps)
        except DataError:
            if (broken := _first_broken(steps, count)) is None or self.optional:
                raise
            value = broken
        if not (bad := _undefined(value)).any():
            if rows is None and not (self.is_elementwise or frame.is_new):
                self.fitted = columns, value
            return value
        # One infinite step, such as log(0) inside center(), spoils every row.
        if bad.all() and (broken := _first_broken(steps, count)) is not None:
            value, bad = broken, _undefined(broken)
        elif bad.all() and not frame.is_new and dict in map(type, self.memory.values()):
            raise DataError(f"{self.label} is not defined: there are too few different values.")
        row = int(bad.argmax())
        where = dict.fromkeys(f"{u.name} = {c.cell(row)!r}" for u, c in zip(self.uses, columns))
        met = next((cell for cell in cells(value)[:, row] if cell in (np.inf, -np.inf)), np.nan)
        frame.note(
            row if rows is None else int(rows[row]),
            self.label,
            f"it meets {met} where {', '.join(where)}. Correct the value, choose a transform that "
            "is defined there, or leave the row out.",
        )
        return from_array(np.zeros(count))

    def at(self, columns: list[Column], count: int, steps: Any = None) -> Column:
        """The value in any rows, or an error if it depends on the rows that they come with.

        New rows are put above the fitted rows, which are turned upside down. A rank, a lag or a
        group's mean then changes in the fitted rows, and what does not change can be trusted.
        """
        if self.source is None:
            return columns[0]
        operands = [operand(c, use, self.is_elementwise) for c, use in zip(columns, self.uses)]
        if self.fitted is None:
            return self._compute(operands, columns, count, [] if steps is None else steps)
        fitted, expected = self.fitted
        total = count + expected.values.shape[-1]
        operands = [
            pd.concat([new, operand(old, use)[::-1]], ignore_index=True)
            for new, old, use in zip(operands, fitted, self.uses)
        ]
        together = self._compute(operands, columns, total, [])
        if not agree(together.take(np.arange(total - 1, count - 1, -1)), expected):
            raise DataError(
                f"{self.label} depends on the other rows of the table, or has changed since the "
                "fit, so it has no value for new rows. Add it to the table as a column, and fit "
                "again."
            )
        return together.take(np.arange(count))

    @np.errstate(all="ignore")
    def _compute(
        self, operands: list[Any], columns: list[Column], count: int, steps: Any
    ) -> Column:
        """Run the expression, and add to `steps` whatever is handed to a function on the way."""

        def call(number: int, function: Any, /, *arguments: Any, **options: Any) -> Any:
            if isinstance(function, np.ufunc) and len(arguments) != function.nin:
                # NumPy would write its result into the extra one.
                raise TypeError(f"{function.__name__} takes {function.nin} argument(s)")
            steps.extend([getattr(function, "__self__", None), *arguments])
            if getattr(function, "__is_stateful_transform__", False):
                data, state = in_row_order(arguments[0], count), self.memory.setdefault(number, {})
                return function(data, *arguments[1:], _state=state, **options)
            if self.memory.get(number) is not None:
                return self.memory[number]
            result = comparable(function(*arguments, **options), columns)
            self.memory.setdefault(number, result if _is_summary(result, count) else None)
            return result

        names = {
            "__builtins__": {},
            "_call": call,
            "_countable": _countable,
            "_columns": operands,
            "_outside": [
                comparable(self.own.get(name, BUILT_IN.get(name)), columns)
                for name, _ in self.outside
            ],
        }
        try:
            result = eval(_compiled(self.source, "<formula>", "eval"), names)
            if not self.uses and pd.api.types.is_number(result):
                result = np.full(count, result)
            value, coding = column_and_coding(result, count)
        except Exception as error:
            kinds = {
                u.name: _KINDS.get(c.kind) or f"{c.levels.dtype} values"
                for u, c in zip(self.uses, columns)
            }
            types = "".join(f" {name!r} holds {kind}." for name, kind in kinds.items())
            raise DataError(
                f"Cannot compute {self.label}: {str(error).rstrip('.')}.{types}"
            ) from error
        self.coding = coding._replace(label=self.label)
        return value


def _countable(operand: Any) -> Any:
    """NumPy would make True + True equal to True, and pandas −True equal to False."""
    return operand.astype(int) if getattr(operand, "dtype", None) == np.dtype(bool) else operand


def _is_summary(result: Any, count: int) -> bool:
    """Whether it is a value, such as a mean or some quantiles, but not one for each row."""
    is_several = isinstance(result, list | np.ndarray | pd.Series | pd.Index)
    return np.shape(result)[:1] != (count,) if is_several else pd.api.types.is_scalar(result)


def _undefined(value: Column) -> Any:
    bad = ~np.isfinite(np.atleast_2d(value.values)).all(axis=0)
    return bad if value.missing is None else bad | value.missing


def _first_broken(steps: list[Any], count: int) -> Column | None:
    """The first intermediate column that is not finite."""
    columns = (np.asarray(step) for step in steps if isinstance(step, pd.Series | np.ndarray))
    numbers = (one for one in columns if one.shape == (count,) and one.dtype == float)
    return next((from_array(one) for one in numbers if not np.isfinite(one).all()), None)
