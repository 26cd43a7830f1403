"""The predictors of a formula, for marginal effects (chapter 9).

A column is followed through every term that has a value, or a derivative, as the column changes.
A term that has none is a predictor of its own, as if it were in the table: a step such as
I(age >= 65), a part of a date, or a function of the whole column.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, from_array
from binomlit.data.design_info import Change, Combination, Contrast, Slope, column_change
from binomlit.data.matrix import Floats, Indices, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError
from binomlit.formula.assembly import design_matrix
from binomlit.formula.design import Design
from binomlit.formula.values import cells


class Changes:
    """`columns` are those of the table, in the fitted `rows`."""

    def __init__(self, design: Design, columns: Mapping[str, Column], rows: Rows) -> None:
        self.design, self.columns, self.rows = design, columns, rows
        self.used = np.flatnonzero(rows.column(lambda block: block.used))

    def of(self, variables: Mapping[str, list[Any] | None]) -> Iterator[Change]:
        """The changes with those columns, each of which comes with its levels if it has any."""
        design, done = self.design, set[int]()
        for name, levels in variables.items():
            users = [f for f, one in enumerate(design.factors) if name in one.columns]
            column, alone = self.columns[name], self._alone(users)
            if alone and design.factors[users[0]].source is None and levels is None:
                yield column_change(self.rows, name, alone.start, len(design.names))
                continue
            followed: Any = ()
            if column.missing is None and (levels or column.kind == "number"):
                is_slope = not levels and not np.isin(column.values[self.used], (0, 1)).all()
                followed, change = (
                    self._by_slope(name, users) if is_slope else self._by_level(name, levels, users)
                )
            if followed:
                yield change
            yield from (self._as_predictor(f) for f in users if f not in {*followed, *done})
            done |= set(users) - set(followed)

    def _alone(self, factors: Collection[int]) -> range | None:
        """The columns of the design, if these are one factor, which is a term and in no other."""
        holding = [p for p in self.design.products if any(a.factor in factors for a in p.parts)]
        shapes = [(len(factors), len(one.parts), one.scale) for one in holding]
        return holding[0].columns if shapes == [(1, 1, 1)] else None

    def _by_level(self, name: str, levels: Any, users: list[int]) -> tuple[Any, Change]:
        """Set the column to each of its levels in turn, or to 0 and 1."""
        column, factors = self.columns[name], self.design.factors
        if levels:
            present, firsts = np.unique(column.codes_among(levels)[self.used], return_index=True)
            # The labels are those of the coefficients, as C(g)[T.b], so that the tables join.
            label = next((f.label for f in factors if f.name == name and f.source), name)
            labels = [f"{label}[T.{levels[code]}]" for code in present[1:]]
            settings = column.take(self.used[firsts])
        else:
            labels, settings = [name], from_array(np.array([0, 1], dtype=column.values.dtype))

        def at_levels(f: int, chosen: Indices, rows: Indices) -> Any:
            return self._encoded(f, rows, name, settings.take(chosen))

        followed = {}
        for f in users:
            with suppress(DataError):
                at_levels(f, np.zeros_like(self.used), self.used)
                followed[f] = partial(at_levels, f)
        return followed, self._contrast(labels, followed)

    def _by_slope(self, name: str, users: list[int]) -> tuple[Any, Change]:
        """Differentiate each factor, and then their products."""

        def moved(f: int, some: Indices, x: Floats) -> Floats:
            return self._encoded(f, self.used[some], name, from_array(x))

        slopes, x = {}, self.columns[name].values[self.used].astype(float)
        for f in [f for f in users if self.design.codings[f].levels is None]:
            with suppress(DataError):
                is_bare = self.design.factors[f].source is None
                slope = 1.0 if is_bare else derivative(partial(moved, f), x)
                if np.nan_to_num(slope).any():
                    slopes[f] = np.zeros_like(self.design.fitted[f])
                    slopes[f][:, self.used] = slope
        return slopes, Slope([name], partial(self._derivative, slopes))

    def _as_predictor(self, f: int) -> Change:
        """A factor that is changed while its columns stay as they are."""
        coding, values = self.design.codings[f], self.design.fitted[f]
        if coding.fields is not None:
            return Slope([coding.label], lambda block: None)
        if coding.levels is not None:
            ordered = coding.reference_first()
            labels = [f"{coding.label}[T.{level}]" for level in ordered[1:]]
            settings = pd.Index(coding.levels, dtype=object).get_indexer(ordered)
        else:
            labels, settings = [coding.label], np.unique(values[:, self.used])[None]
            if settings.size != 2:
                return Slope(labels, partial(self._derivative, {f: np.ones_like(values)}))
        return self._contrast(labels, {f: lambda chosen, rows: settings[..., chosen]})

    def _contrast(self, labels: list[str], settings: Mapping[int, Any]) -> Contrast:
        """`settings` give each changed factor's values, from some rows' levels and those rows."""

        def at_levels(chosen: Indices, rows: Indices) -> Matrix | None:
            return self._matrix(rows, {f: at(chosen, rows) for f, at in settings.items()})

        def design(level: int, block: Block) -> Matrix | None:
            rows = block.first + np.flatnonzero(block.used)
            return at_levels(np.full(len(rows), level), rows)

        every = np.arange(len(labels) + 1)
        is_shift = self._alone(settings) and len(self.design.factors[min(settings)].columns) == 1
        each_level = at_levels(every, np.full_like(every, self.used[0])) if is_shift else None
        return Contrast(labels, design, each_level)

    def _encoded(self, f: int, rows: Indices, name: str, column: Column) -> Any:
        """A factor's codes or numbers in those rows, with another column in place of that one."""
        factor, levels = self.design.factors[f], self.design.codings[f].levels
        given = [column if u.name == name else self.columns[u.name].take(rows) for u in factor.uses]
        value = factor.at(given, len(rows))
        return cells(value).astype(float) if levels is None else value.codes_among(levels)

    def _matrix(
        self, rows: Indices, changed: dict[int, Any], products: Any = None
    ) -> Matrix | None:
        if not all((np.isfinite(v) if v.ndim > 1 else v >= 0).all() for v in changed.values()):
            return None
        values = [
            changed[f] if f in changed else v.take(rows, -1)
            for f, v in enumerate(self.design.fitted)
        ]
        return design_matrix(
            products or self.design.products, self.design.codings, values, len(rows)
        )

    def _derivative(self, slopes: dict[int, Floats], block: Block) -> Matrix | None:
        """By the product rule: each factor's derivative in its place, and zero for other terms."""
        rows, parts = block.first + np.flatnonzero(block.used), list[Any]()
        for f, slope in slopes.items():
            products = [
                one if any(part.factor == f for part in one.parts) else one._replace(scale=0.0)
                for one in self.design.products
            ]
            X = self._matrix(rows, {f: slope[:, rows]}, products)
            parts.append((np.ones(len(rows)), X))
        return Combination(parts) if all(X for _, X in parts) else None


# One-sided differences on five and on four points, from the increments over the first point.
FIVE_POINTS = np.array([48, -36, 16, -3]) / 12
FOUR_POINTS = np.array([36, -18, 4, 0]) / 12
AGREEMENT = 1e-9


@np.errstate(all="ignore")
def derivative(function: Callable[[Indices, Floats], Floats], x: Floats) -> Floats:
    """∂f/∂x in each row, with steps that shrink until two formulas agree; nan if they never do.

    `function` gives f's columns in some rows at other values of x.
    The first step is long: a polynomial's differences are exact, and lose fewest digits then.
    """
    low, high, at_x = x.min(), x.max(), function(np.arange(len(x)), x)
    result, unsettled = np.full(at_x.shape, np.nan), np.ones(len(x), dtype=bool)
    # Steps towards the middle keep inside a logarithm's domain. A row at a jump needs the others.
    inward = np.where(x > (low + high) / 2, -1.0, 1.0)
    # 79/128 is exact in binary, and unlikely to be a multiple of any period.
    longest = 79 / 128 * 2.0 ** np.floor(np.log2((high - low) or abs(high) or 1.0) - 3)
    typical_slope = np.ptp(at_x, axis=1, keepdims=True) / ((high - low) or 1.0)
    for direction in (inward, -inward):
        for size in longest / 16.0 ** np.arange(24):
            live = np.flatnonzero(unsettled & (size > 1e-11 * np.abs(x)))
            if not len(live):
                break
            step, start = direction[live] * size, at_x.take(live, axis=1)
            moves = np.stack([function(live, x[live] + j * step) - start for j in range(1, 5)], 1)
            change, error = FIVE_POINTS @ moves, np.abs((FIVE_POINTS - FOUR_POINTS) @ moves)
            allowed = AGREEMENT * (np.abs(change) + typical_slope * size) + 4e-15 * np.abs(start)
            settled = (error <= allowed).all(axis=0) & np.isfinite(change).all(axis=0)
            result[:, live], unsettled[live] = np.where(settled, change / step, np.nan), ~settled
    return result
