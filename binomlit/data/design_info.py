"""What the rows and columns of a model mean to its user, and how the design changes with each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from binomlit.data.coded import Repeated
from binomlit.data.grouping import Grouping
from binomlit.data.labels import Labels, default_names, in_order_of, labels_of
from binomlit.data.matrix import Dense, Floats, Indices, Matrix
from binomlit.data.records import as_matrix, check_design
from binomlit.data.rows import Block, Rows, counted
from binomlit.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from binomlit.data.column import Column
    from binomlit.data.table import Table


class Contrast(NamedTuple):
    """A predictor with levels. There is a label for each level but the first.

    `design` gives that of a block's counted rows at a level, from 0, or None if it has none.
    If the predictor merely shifts η, `each_level` is the design of one row at every level in turn.
    """

    labels: list[str]
    design: Callable[[int, Block], Matrix | None]
    each_level: Matrix | None = None


class Slope(NamedTuple):
    """A numerical predictor x, with ∂X/∂x in a block's counted rows, or None if it has none."""

    labels: list[str]
    derivative: Callable[[Block], Matrix | None]


Change = Contrast | Slope


def column_change(rows: Rows, label: str, column: int, width: int) -> Change:
    """For a predictor that is one column of the design, and enters in no other way."""
    unit = np.eye(1, width, column)[0]

    def derivative(block: Block) -> Matrix:
        return Repeated(Dense(unit[None]), np.zeros(np.count_nonzero(block.used), np.intp))

    def design(level: int, block: Block) -> Matrix:
        X = counted(block).X
        return Combination([(np.ones(X.shape[0]), X), (level - X.times(unit), derivative(block))])

    if rows.total(lambda b: np.count_nonzero(~np.isin(b.X.times(unit)[b.used], (0, 1)))):
        return Slope([label], derivative)
    return Contrast([label], design)


class Combination(Matrix):
    """Σ diag(weights) X over some designs of one shape: a derivative, or a difference."""

    def __init__(self, parts: list[tuple[Floats, Matrix]]) -> None:
        self.parts, self.shape = parts, parts[0][1].shape

    def times(self, beta: Floats) -> Floats:
        return sum(weights * X.times(beta) for weights, X in self.parts)  # type: ignore[return-value]

    def transpose_times(self, values: Floats) -> Floats:
        return sum(X.transpose_times(weights * values) for weights, X in self.parts)  # type: ignore[return-value]

    def take(self, rows: slice | Indices) -> "Combination":
        return Combination([(weights[rows], X.take(rows)) for weights, X in self.parts])


class Term(NamedTuple):
    """A term of the model, other than the intercept."""

    label: str
    columns: list[int]
    factors: frozenset[Any]  # a term contains those whose factors are among its own
    name: str  # without the formula's syntax
    levels: list[str] | None  # a plain label for each column, unless they mean little one by one
    reference: str | None = None  # the level that has no column, if the others have indicators


class NewRows(NamedTuple):
    """Rows to predict at. The offset and trials are there if the new table gave them."""

    X: Matrix
    offset: Floats | None = None
    trials: Floats | None = None
    data_labels: Labels = Labels()
    groupings: tuple[Grouping, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class DesignInfo:
    """A design given as a matrix: each column is a term and a variable of its own.

    A design made from a formula overrides the methods.
    """

    names: tuple[str, ...]
    data_labels: Labels = Labels()
    formula: str | None = None
    table: "Table | None" = None
    missing: str = "raise"  # what is done with a row of a table that misses a value
    groupings: tuple[Grouping, ...] = ()  # of the fitted rows
    is_stratified: bool = False  # whether the one grouping is of strata, and not a random effect

    def intercept(self, rows: Rows) -> int | None:
        """The column that is in no term."""
        in_terms = (j for term in self.terms(rows) for j in term.columns)
        return min(set(range(len(self.names))).difference(in_terms), default=None)

    def terms(self, rows: Rows) -> list[Term]:
        """In the order of their columns, but for the first that is constant and not zero."""
        seen = np.concatenate(list(rows.each(_column_extremes)))
        constant = np.flatnonzero((seen == seen[0]).all(axis=0) & (seen[0] != 0))[:1].tolist()
        return [
            Term(name, [j], frozenset([j]), name, [name])
            for j, name in enumerate(self.names)
            if j not in constant
        ]

    def variables(self, rows: Rows) -> "pd.DataFrame":
        """The predictors as the user knows them, for the fitted rows, in the form `encode` takes.

        A factor is a categorical column whose first category is the reference.
        """
        import pandas as pd

        return pd.DataFrame(rows.column(lambda block: block.X.dense().T).T, columns=self.index())

    def changes(self, rows: Rows) -> Iterator[Change]:
        """How the design changes with each predictor."""
        for term in self.terms(rows):
            yield column_change(rows, term.label, term.columns[0], len(self.names))

    def encode(self, new: Any) -> NewRows:
        """The design of new rows. A frame's columns, or a Series for one row, go by name."""
        is_series = labels_of(new) is not None and np.ndim(new) == 1
        if is_series and (len(self.names) > 1 or self.names[0] in new.index):
            new = [in_order_of(self.names, new, "The new row")]
        given = [str(name) for name in getattr(new, "columns", [])]
        if given and set(self.names) <= set(given):
            new = new[[list(new.columns)[given.index(name)] for name in self.names]]
        elif given and (self.names != default_names(len(self.names)) or {*given} & {*self.names}):
            absent = next(name for name in self.names if name not in given)
            raise DataError(f"The new rows have no column {absent!r}.")
        data_labels = Labels(labels=labels_of(new))
        X = as_matrix(new, data_labels)
        if np.ndim(new) == 1 and len(self.names) > 1:
            X, data_labels = Dense(X.dense().T), Labels()
        if X.shape[1] != len(self.names):
            raise DataError(f"The new rows have {X.shape[1]} columns; X had {len(self.names)}.")
        check_design(X, self.names, data_labels)
        return NewRows(X, data_labels=data_labels)

    def column(self, name: str) -> "Column":
        """Any column of the user's table, with one value for each input row."""
        if self.table is None:
            raise DataError(f"This model has no table in which to find {name!r}. Pass the values.")
        return self.table.column(name)

    def index(self) -> "pd.Index":
        return _index(self.names).view()


@lru_cache(maxsize=16)
def _index(names: tuple[str, ...]) -> "pd.Index":
    """Building a pandas index of strings takes as long as a Newton step on a small table."""
    import pandas as pd

    return pd.Index(names)


def _column_extremes(block: Any) -> Floats:
    """Rows that show each column's least and greatest value among the rows that count."""
    used = np.flatnonzero(block.used)
    parts = (block.X.take(used[i : i + 4096]).dense() for i in range(0, len(used), 4096))
    return np.reshape([(one.min(0), one.max(0)) for one in parts], (-1, block.X.shape[1]))
