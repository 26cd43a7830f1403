"""The record check: from the caller's arrays to blocks of valid binomial observations."""

from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from binomlit.data.labels import Labels
from binomlit.data.matrix import Dense, Floats, Mask, Matrix, Sparse, everywhere
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, one_of

# Above this, float64 cannot tell a whole number from its neighbour.
MOST_TRIALS = 2.0**53
# The information matrix is dense, and at this size takes 200 MB.
MOST_COEFFICIENTS = 5000
# The numbers in a design made from a formula: 4 GB of float64.
MOST_STORED = 500_000_000
# A design with more entries than this is borrowed from the caller instead of copied.
MOST_COPIED = 1 << 18
MISSING = "the value is missing (nan). Fill it in, or leave the row out."
NOT_FINITE = "{} is not finite. Correct it, or leave the row out."


def as_numbers(values: Any, column: str, data_labels: Labels) -> Floats:
    """`values` as float64, uncopied if it already is. Missing entries become nan."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(values), np.nan, as_numbers(values.data, column, data_labels)
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"The rows of {column!r} are not all of one length.") from error
    if array.dtype.kind in "fiub":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind not in "OUST":
        raise DataError(f"{column!r} holds {array.dtype} values. Convert them to real numbers.")

    import pandas as pd

    array = np.atleast_1d(np.asarray(values, dtype=object))
    array = np.where(pd.isna(array), np.nan, array)
    for index, value in np.ndenumerate(array):
        if isinstance(value, complex) or not isinstance(value, Number | np.bool_):
            raise data_labels.error(
                index[0], column, f"{value!r} is not a number. Convert it to one."
            )
    return array.astype(np.float64)


def checked_counts(
    data_labels: Labels, successes: Floats, trials: Any, offset: Any = None, weights: Any = None
) -> tuple[Floats, Any]:
    """The successes and trials as whole numbers, or the error for the first bad record.

    Implements: record-check (chapter 2).
    """
    if not everywhere(valid_records(successes, trials, offset, weights)):
        successes, trials = whole_counts(successes, trials)
        columns = (successes, trials, offset, weights)
        for at in map(tuple, np.argwhere(~valid_records(*columns))[:1]):
            record = [None if column is None else float(column[at]) for column in columns]
            raise data_labels.error(at[0], *describe_fault(data_labels, *record))
    return successes, trials


@np.errstate(invalid="ignore")
def whole_counts(successes: Floats, trials: Any) -> tuple[Floats, Any]:
    """Without the error of a count worked out from a rate: 0.07 × 100 is 7.000000000000001."""

    def rounded(counts: Floats) -> Floats:
        # The rate may be in single precision, or come from a subtraction such as 1 − 0.93.
        error = 1.2e-7 * np.abs(counts) + 2e-15 * (1 if trials is None else trials)
        whole = np.rint(counts) + 0.0
        return np.where(np.abs(counts - whole) <= np.minimum(error, 1e-3), whole, counts)

    return rounded(successes), None if trials is None else rounded(trials)


def valid_records(
    successes: Floats, trials: Floats | None, offset: Floats | None, weights: Floats | None
) -> Mask:
    """Which rows are valid. Without `trials`, each row is one trial."""
    if trials is None:
        valid = (successes == 0) | (successes == 1)
    else:
        valid = (successes >= 0) & (successes <= trials) & (trials <= MOST_TRIALS)
        valid &= (np.floor(successes) == successes) & (np.floor(trials) == trials)
    if offset is not None:
        valid &= np.isfinite(offset)
    if weights is not None:
        valid &= (weights >= 0) & (weights < np.inf)
    return valid


def describe_fault(data_labels: Labels, *record: Any) -> tuple[str, str]:
    """The column at fault in a record that is not valid, and what to tell its owner."""
    y, m, offset, weight = zip(data_labels.columns, record)
    trials = repr(m[1]).removesuffix(".0")
    # In order of precedence: the cells that a rule covers, what breaks it, and the complaint.
    rules: list[tuple[list[Any], Callable[[float], Any], str]] = [
        ([y, m, offset, weight], np.isnan, MISSING),
        ([y, m, offset, weight], np.isinf, NOT_FINITE),
        ([y, m, weight], lambda value: value < 0, "{} is negative. Correct it from its source."),
        (
            [y],
            lambda value: 0 < value < 1,
            "{} looks like a proportion. Give the number of successes, and the number of trials "
            "beside it.",
        ),
        (
            [y, m],
            lambda value: value % 1,
            "{} is not a whole number. Give counts, not percentages or averages; round a count "
            "that was worked out from a rounded proportion.",
        ),
        (
            [y],
            lambda value: m[1] is None,
            "{} is neither 0 nor 1. If the column holds counts, pass trials=; if it holds codes, "
            "make the event 1 and the rest 0.",
        ),
        (
            [y],
            lambda value: value > m[1],
            f"{{}} successes exceed the {trials} trials. Correct the record from its source.",
        ),
        (
            [m],
            lambda value: value > MOST_TRIALS,
            "{} is more than the limit of 2**53 trials in a row.",
        ),
    ]
    return next(
        (column, complaint.format(repr(value).removesuffix(".0")))
        for cells, breaks, complaint in rules
        for column, value in cells
        if value is not None and breaks(value)
    )


def check_weights(rows: Rows, kind: str | None, data_labels: Labels) -> None:
    """Refuse an unknown kind, and frequencies that are not whole numbers."""
    if kind is not None and one_of(("frequency", "sampling"), kind, "weight_kind") == "frequency":
        weights = rows.column(lambda block: block.weigh(np.ones(block.X.shape[0])))
        for row in np.flatnonzero(weights % 1)[:1]:
            raise data_labels.error(
                row,
                data_labels.weights,
                f"{float(weights[row])!r} is not a whole number, so it cannot count repeats. For "
                "survey or inverse-probability weights, use weight_kind='sampling'.",
            )


def with_mean_weight_one(rows: Rows) -> Rows:
    """Sampling weights have no scale of their own, but a deviance or a penalty would see one."""
    total = rows.total(lambda block: block.weigh(block.used.astype(float)).sum())
    mean = total / rows.used_count() if total else 1.0
    return rows.derive(lambda b: b if b.weights is None else b._replace(weights=b.weights / mean))


class Records(NamedTuple):
    """Checked rows."""

    rows: Rows
    column_scale: Floats
    checksum: Floats | None = None  # of a borrowed design

    def require_unchanged(self) -> None:
        if self.checksum is None:
            return
        # The margin allows for another order of summation, and no more.
        margin = 1e-13 * np.sqrt(self.rows.count) * self.column_scale
        if not (np.abs(self.rows.total(checksum) - self.checksum) <= margin).all():
            raise DataError(
                "X has been changed since the model was built, and a large X is not copied. "
                "Build the model again, or give it X.copy()."
            )


def checksum(block: Block) -> Floats:
    """A sum of the rows, with weights uneven enough to notice an edit or a reordering."""
    turns = np.arange(block.span.start + 1, block.span.stop + 1) * 0.6180339887498949
    return block.X.transpose_times(turns - np.rint(turns))


def as_matrix(X: Any, data_labels: Labels) -> Matrix:
    """The caller's design as a `Matrix`. A single column may come as a vector."""
    if hasattr(X, "tocsr"):
        return Sparse(with_columns(X).tocsr(copy=True))
    # Plain numbers may be too many to convert to float64 all at once.
    is_plain = type(X) in (np.ndarray, np.memmap) and np.can_cast(X.dtype, float)
    array = with_columns(X if is_plain else as_numbers(X, "X", data_labels))
    if array.size <= MOST_COPIED:
        return Dense(np.array(array, np.float64, order="F"))
    return Dense(np.asarray(array))


def with_columns(X: Any) -> Any:
    """A design of any kind, with a vector as one column. Other shapes are refused."""
    X = X.reshape(X.shape[0], 1) if X.ndim == 1 else X
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, but its shape is {X.shape}.")
    if not 0 < X.shape[1] <= MOST_COEFFICIENTS:
        raise DataError(
            f"The model has {X.shape[1]:,} coefficients; it must have from 1 to "
            f"{MOST_COEFFICIENTS:,}."
        )
    return X


def as_column(values: Any, column: str, count: int, data_labels: Labels) -> Floats:
    """A private copy with one number a row. A single number stands for every row."""
    return one_each(as_numbers(values, column, data_labels), column, count).flatten()


def one_each(array: Any, column: str, count: int) -> Any:
    if array.shape not in ((), (count,), (count, 1)):
        raise DataError(
            f"{column!r} must hold one number for each of the {count:,} rows of X, "
            f"but its shape is {array.shape}."
        )
    return array if array.shape else np.broadcast_to(array, (count,))


@np.errstate(invalid="ignore")
def check_design(X: Matrix, names: Sequence[str], data_labels: Labels, first: int = 0) -> None:
    """Refuse the first entry that is missing or infinite."""
    for start in range(0, X.shape[0], X.block_rows):
        part = X.take(slice(start, start + X.block_rows))
        for row in np.flatnonzero(part.times(np.zeros(X.shape[1])) != 0)[:1]:
            entries = part.take(np.array([row])).dense()[0]
            column = int(np.isfinite(entries).argmin())
            complaint = MISSING if np.isnan(entries[column]) else NOT_FINITE.format(entries[column])
            raise data_labels.error(first + start + row, names[column], complaint)


def checked_block(
    X: Matrix, columns: Sequence[Any], names: Sequence[str], data_labels: Labels
) -> Block:
    """A block from successes, trials, offset and weights, of which the last three may be None.

    The design is examined here only to see whether its fault comes before a bad record.
    """
    arrays: list[Any] = [
        None if values is None else as_column(values, label, X.shape[0], data_labels)
        for values, label in zip(columns, data_labels.columns)
    ]
    try:
        successes, trials = checked_counts(data_labels, *arrays)
    except DataError as error:
        first = 0 if data_labels.positions is None else data_labels.positions[0]
        check_design(X.take(slice((error.row or 0) - first)), names, data_labels)
        raise
    return Block(X, successes, (1.0 if trials is None else trials) - successes, *arrays[2:])


def checked_records(
    rows: Rows, names: Sequence[str], data_labels: Labels, borrowed: bool
) -> Records:
    """Check the design of rows whose counts are valid."""
    if rows.count == 0:
        raise DataError("There are no rows to fit.")

    def examined(block: Block) -> tuple[Floats, Any]:
        scale = block.X.column_scale()
        if not everywhere(np.isfinite(scale)):
            check_design(block.X, names, data_labels, block.first)
        return scale, checksum(block) if borrowed else None

    scales, sums = zip(*rows.each(examined))
    return Records(rows, reduce(np.maximum, scales), np.sum(sums, axis=0) if borrowed else None)
