"""What the rows and columns of a model mean when it was made from a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column
from binomlit.data.design_info import Change, DesignInfo, NewRows, Term
from binomlit.data.labels import Labels
from binomlit.data.records import check_design
from binomlit.data.rows import Rows
from binomlit.data.table import Table
from binomlit.formula.changes import Changes
from binomlit.formula.coding import Product, crossed
from binomlit.formula.design import Design
from binomlit.formula.groups import GroupDesign
from binomlit.formula.screening import conform, frame_for
from binomlit.formula.transform import Transform


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaDesignInfo(DesignInfo):
    design: Design
    groups: Sequence[GroupDesign]
    trials: Transform | None
    offset: Transform | None
    fitted: dict[str, Column]  # the columns that the model uses, in the fitted rows

    def terms(self, rows: Rows) -> list[Term]:
        products = (one for one in self.design.products if one.parts)
        return [self._term(place, list(own)) for place, own in groupby(products, lambda p: p.term)]

    def _term(self, place: int, products: list[Product]) -> Term:
        label, factors, _ = self.design.terms[place]
        columns = [j for one in products for j in one.columns]
        name = " × ".join(self.design.factors[f].name for f in factors)
        plain = list(map(self._plain_labels, products))
        levels = [label for own in plain for label in own] if all(plain) else None
        first = self.design.codings[factors[0]].reference_first() if len(factors) == 1 else []
        reference = str(first[0]) if first and levels else None
        return Term(label, columns, frozenset(factors), name, levels, reference)

    def _plain_labels(self, product: Product) -> list[str]:
        """No labels for a spline's basis, contrasts with no reference, or a factor's own odds."""
        by_part = []
        for factor, names, places, contrasts in product.parts:
            levels = self.design.codings[factor].levels or []
            own = [str(level) for level, place in zip(levels, places if levels else ()) if place]
            is_plain = contrasts is None and (levels or len(names) == 1)
            by_part.append(own or [self.design.factors[factor].name] if is_plain else [])
        is_odds = all(part.places is not None and part.places.all() for part in product.parts)
        return [] if is_odds else crossed(by_part, " × ")

    def variables(self, rows: Rows) -> pd.DataFrame:
        series = {
            name: self.fitted[name].series()
            if levels is None
            else pd.Categorical.from_codes(self.fitted[name].codes_among(levels), levels)
            for name, levels in self._levels().items()
        }
        return pd.DataFrame(series, index=pd.RangeIndex(rows.count), copy=False)

    def _levels(self) -> dict[str, list[Any] | None]:
        """Those of each column that a predictor uses, reference first, or None if it has none."""
        columns = {name: self.fitted[name] for one in self._predictors for name in one.columns}
        own = {n: c.levels_in_use() for n, c in columns.items() if c.kind in ("text", "category")}
        pairs = reversed(list(zip(self.design.factors, self.design.codings)))
        own |= {factor.name: coding.reference_first() for factor, coding in pairs if coding.levels}
        return {name: own.get(name) for name in columns}

    def encode(self, new: Any) -> NewRows:
        """Rows that are empty, or that miss a value under missing="drop", are left out."""
        table = Table(new)
        trials, offset = (
            [one] if one and {*one.columns} <= {*table.names} else []
            for one in (self.trials, self.offset)
        )
        with frame_for(self._predictors + offset, table, self.missing, is_new=True) as frame:
            conform(frame, self._predictors + offset, self.fitted)
            groupings = tuple(group.encode(frame) for group in self.groups)
            values = self.design.values(frame)
            shift = frame.numbers(offset[0].label, offset[0](frame)) if offset else None
        X = self.design.matrix(values, frame.count)
        check_design(X, self.names, frame.data_labels)
        counts = self._trials(trials[0], table, frame.data_labels) if trials else None
        return NewRows(X, shift, counts, frame.data_labels, groupings)

    def _trials(self, trials: Transform, table: Table, predicted: Labels) -> Any:
        """Those of the new rows, or None if any is not given. A probability needs none."""
        with frame_for([trials], table, "drop", is_new=True) as frame:
            conform(frame, [trials], self.fitted)
            counts = frame.numbers(trials.label, trials(frame))
        counts = predicted.in_use(np.asarray(frame.data_labels.per_input_row(counts, "trials")))
        return None if np.isnan(counts).any() else counts

    def changes(self, rows: Rows) -> Iterator[Change]:
        return Changes(self.design, self.fitted, rows).of(self._levels())

    @property
    def _predictors(self) -> list[Transform]:
        return [*self.design.factors, *(one for g in self.groups for one in g.design.factors)]
