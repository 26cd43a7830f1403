"""The right-hand side of a formula as the fitted rows fixed it, ready to encode any rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from binomlit.data.column import Column
from binomlit.data.matrix import Mask, Matrix
from binomlit.errors import DataError
from binomlit.formula.assembly import design_matrix
from binomlit.formula.coding import Coding, Term, crossed, products_of
from binomlit.formula.model_frame import ModelFrame, quoted
from binomlit.formula.transform import Transform


class Design:
    """The design that the counted rows call for. `fitted` has each factor's values in every row.

    A row that does not count may have a level of its own, whose code is −1. Strata take the place
    of the intercept.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        factors: Sequence[Transform],
        frame: ModelFrame,
        counted: Mask | None,
        is_stratified: bool = False,
    ) -> None:
        self.terms, self.factors = terms, factors
        columns = [_judged(factor, factor(frame), frame) for factor in factors]
        self.codings = [factor.coding.learnt(one, counted) for factor, one in zip(factors, columns)]
        self.fitted = [_encoded(*pair, frame, counted) for pair in zip(self.codings, columns)]
        self.products = products_of(terms, self.codings, first=is_stratified)
        self.names = tuple(
            name or "Intercept"
            for one in self.products
            for name in crossed((part.names for part in one.parts), ":")
        )
        if len(set(self.names)) < len(self.names):
            twice = Counter(self.names).most_common(1)[0][0]
            raise DataError(f"Two coefficients would be named {twice!r}. Rename a column or level.")

    def values(self, frame: ModelFrame) -> list[Any]:
        """Each factor's values in new rows."""
        return [_encoded(c, factor(frame), frame) for factor, c in zip(self.factors, self.codings)]

    def matrix(self, values: Sequence[Any], count: int) -> Matrix:
        return design_matrix(self.products, self.codings, values, count)


def _judged(factor: Transform, column: Column, frame: ModelFrame) -> Column:
    """The column as numbers or as levels. Only text and categories are levels unasked."""
    if column.kind == "number" or factor.coding.contrasts is not None:
        return column
    if column.kind == "other":
        name = quoted(factor.label) if factor.source is None else factor.label
        raise DataError(
            f"{factor.label!r} holds values such as {column.cell(0)!r}, which are neither real "
            "numbers nor text. Convert them to numbers (for dates, the days since a chosen one), "
            f"or write C({name}) to make each a level."
        )
    return column if factor.source is None else frame.predictor(factor.label, column)


def _encoded(coding: Coding, column: Column, frame: ModelFrame, among: Mask | None = None) -> Any:
    """A code for each row, or a row of numbers for each of the factor's columns."""
    if coding.levels is not None:
        return frame.codes(coding.label, column, coding.levels, among)
    numbers = column.values if column.kind == "number" else frame.numbers(coding.label, column)
    return np.array(numbers, dtype=float, copy=None, ndmin=2)
