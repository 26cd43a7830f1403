"""The labels of rows and the names of columns, which are followed or refused, never ignored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.errors import DataError


@dataclass(frozen=True)
class Labels:
    """What the caller calls their columns and rows, and which of the rows are in use."""

    successes: str = "successes"
    trials: str = "trials"
    offset: str = "offset"
    weights: str = "weights"
    labels: Any = None  # a frame's index, by position in the input
    positions: Any = None  # each row's position in the input, if some were dropped
    input_count: int | None = None  # and then how many rows the input had
    missing_count: int = 0  # how many were dropped for a missing value

    @property
    def columns(self) -> tuple[str, ...]:
        """In the order of a record."""
        return self.successes, self.trials, self.offset, self.weights

    def error(self, row: int, column: str, complaint: str) -> DataError:
        """An error that names a row and a column in the caller's words."""
        position = int(self.in_input(row))
        label = position if self.labels is None else self.labels[position]
        where = f"Row {position}" + ("" if str(label) == str(position) else f" (label {label})")
        return DataError(f"{where}, column {column!r}: {complaint}", position)

    def in_input(self, rows: Any) -> Any:
        """Where in the input these of the rows in use are."""
        return rows if self.positions is None else self.positions[rows]

    def in_use(self, per_input_row: Any) -> Any:
        """Without the entries for rows that were dropped."""
        return per_input_row if self.positions is None else per_input_row[self.positions]

    def per_input_row(self, values: Floats, name: str) -> Any:
        """Values for the rows in use, with nan for dropped ones, labelled if the input was."""
        if self.input_count is not None:
            in_use, values = values, np.full(self.input_count, np.nan)
            values[self.positions] = in_use
        if self.labels is None:
            return values

        import pandas as pd

        return pd.Series(values, index=self.labels, name=name)


def labels_of(given: Any) -> Any:
    """The index of a pandas object, and None for anything else."""
    return given.index if hasattr(given, "iloc") and not hasattr(given, "__dask_graph__") else None


def computed_together(columns: tuple[Any, ...]) -> tuple[Any, ...]:
    """With any Dask columns brought into memory, where their labels can be checked."""
    if not any(hasattr(one, "__dask_graph__") for one in columns):
        return columns
    import dask

    return dask.compute(*columns, traverse=False)


def shared_labels(*inputs: Any) -> Any:
    """The index of the first pandas input, with which those of the others must agree."""
    indexes = [index for index in map(labels_of, inputs) if index is not None]
    for index in indexes[1:]:
        require_same_rows(indexes[0], index, "The inputs")
    return indexes[0] if indexes else None


def require_same_rows(labels: Any, others: Any, what: str) -> None:
    """Rows are matched by position, so refuse labels that would match them otherwise.

    Labels that merely count 0, 1, 2, ... contradict only a reordering of themselves.
    """
    if labels is None or others is None or len(labels) != len(others) or labels.equals(others):
        return
    is_reordering = set(labels) == set(others)
    if is_reordering or not (_counts_rows(labels) or _counts_rows(others)):
        fault = "the same row labels in different orders" if is_reordering else "different labels"
        raise DataError(
            f"{what} have {fault}. Put them in one order, as values.loc[data.index] does, or pass "
            "arrays to match them by position."
        )


def in_order_of(names: Sequence[Any], values: Any, what: str) -> Any:
    """One value for each name: a Series or a dict is matched by name, and all else by position."""
    labels = labels_of(values)
    if labels is None and not isinstance(values, Mapping):
        return values
    by_name = {str(label): value for label, value in values.items()}
    absent = [name for name in names if str(name) not in by_name]
    if not absent and len(by_name) == len(values):
        return [by_name[str(name)] for name in names]
    is_unnamed = len({*names}) < len(names) or tuple(names) == default_names(len(names))
    if labels is not None and ((is_unnamed and len(absent) == len(names)) or _counts_rows(labels)):
        return values.to_numpy()
    fault = f"none is {absent[0]!r}" if absent else "one of them is repeated"
    raise DataError(
        f"{what} is matched by its labels, and {fault}. Correct them, or pass an array to match "
        "by position."
    )


@lru_cache(maxsize=16)
def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(width))


def coefficient_names(X: Any, names: Sequence[str] | None, width: int) -> tuple[str, ...]:
    given = getattr(X, "columns", default_names(width)) if names is None else names
    result = (given,) if isinstance(given, str) else tuple(map(str, given))
    if len(result) != width or len(set(result)) != width:
        raise DataError(f"X has {width} columns, and needs as many different names; got {result}.")
    return result


def coefficient_values(beta: Any, names: Sequence[str]) -> Floats:
    """β in the order of the names."""
    array = np.atleast_1d(np.asarray(in_order_of(names, beta, "beta"), dtype=float))
    if array.shape != (len(names),) or not np.isfinite(array).all():
        raise ValueError(f"beta must be {len(names)} finite numbers; got {beta!r}.")
    return array


def _counts_rows(labels: Any) -> bool:
    return labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))
