"""What the rows and columns of a model mean when it was made from a formula."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column
from binomlit.data.design_info import Change, DesignInfo, NewRows, Term
from binomlit.data.matrix import Floats
from binomlit.data.records import check_design
from binomlit.data.rows import Rows
from binomlit.data.table import Table
from binomlit.formula.changes import formula_changes
from binomlit.formula.coding import Product
from binomlit.formula.design import Design
from binomlit.formula.expression import Use
from binomlit.formula.groups import GroupDesign
from binomlit.formula.model_frame import ModelFrame
from binomlit.formula.screening import conform
from binomlit.formula.transform import Transform, optional_columns


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaDesignInfo(DesignInfo):
    design: Design
    groups: Sequence[GroupDesign]
    offsets: Sequence[Transform]
    trials: Transform | None
    table: Table
    fitted: dict[str, Column]  # the columns that the model uses, in the fitted rows
    values: Sequence[Any]  # and each of the design's factors there
    missing: str

    def intercept(self, rows: Rows) -> int | None:
        return None if self.design.products[0].parts else 0

    def terms(self, rows: Rows) -> list[Term]:
        terms, start = [], 0
        for place, group in itertools.groupby(self.design.products, key=lambda one: one.term):
            products, factors = list(group), self.design.terms[place].factors
            columns = list(range(start, start + sum(one.width for one in products)))
            start += len(columns)
            labels = [self._plain_labels(one) for one in products]
            levels = None if None in labels else [label for each in labels for label in each or ()]
            name = " × ".join(map(self._plain_name, factors))
            first = self.design.codings[factors[0]].reference_first() if len(factors) == 1 else []
            reference = str(first[0]) if first and levels else None
            label = self.design.terms[place].label
            terms.append(Term(label, columns, frozenset(factors), name, levels, reference))
        return [term for term in terms if term.factors]

    def _plain_name(self, f: int) -> str:
        """The column's name, if the factor is that column or declares it to have levels."""
        uses, label = self.design.factors[f].uses, self.design.factors[f].label
        return uses[0].name if [use.how for use in uses] == ["declared"] else label

    def _plain_labels(self, product: Product) -> list[str] | None:
        """None for a spline's basis, other contrasts than with a reference, or a factor's odds."""
        if all(part.places is not None and part.places.all() for part in product.parts):
            return None
        by_part = []
        for part in product.parts:
            levels = self.design.codings[part.factor].levels
            if part.contrasts is not None or (levels is None and len(part.names) > 1):
                return None
            places = np.ones(1) if part.places is None else part.places
            names = levels or [self._plain_name(part.factor)]
            by_part.append([str(names[i]) for i in np.argsort(places) if places[i]])
        return [" × ".join(reversed(names)) for names in itertools.product(*reversed(by_part))]

    def variables(self, rows: Rows) -> pd.DataFrame:
        series = {use.name: self._variable(use.name) for use in _uses(self._predictors)}
        return pd.DataFrame(series, index=pd.RangeIndex(rows.count), copy=False)

    def encode(self, new: Any) -> NewRows:
        """Rows that are empty, or that miss a value under missing="drop", are left out."""
        table = Table(new)
        offsets = self.offsets if _has_all(table, self.offsets) else []
        trials = [self.trials] if self.trials and _has_all(table, [self.trials]) else []
        with self._frame(table, [*self._predictors, *offsets], self.missing) as frame:
            groupings = tuple(group.encode(frame) for group in self.groups)
            values = self.design.values(frame)
            offset = sum(_numbers(one, frame) for one in offsets) if offsets else None
        X = self.design.matrix(values, frame.count)
        check_design(X, self.names, frame.data_labels)
        counts = frame.data_labels.in_use(self._trials(trials[0], table)) if trials else None
        is_known = counts is not None and not np.isnan(counts).any()
        return NewRows(X, offset, counts if is_known else None, frame.data_labels, groupings)  # type: ignore[arg-type]

    def column(self, name: str) -> Column:
        return self.table.column(name)

    def changes(self, rows: Rows) -> Iterator[Change]:
        return formula_changes(self.design, self.values, self.fitted, self.variables(rows), rows)

    @property
    def _predictors(self) -> list[Transform]:
        designs = [self.design, *(group.design for group in self.groups)]
        return [factor for design in designs for factor in design.factors]

    @contextmanager
    def _frame(
        self, table: Table, transforms: Sequence[Transform], missing: str
    ) -> Iterator[ModelFrame]:
        uses, optional = _uses(transforms), optional_columns(transforms)
        names = [use.name for use in uses]
        with ModelFrame(table, names, missing, optional=optional, is_new=True) as frame:
            conform(frame, uses, self.fitted)
            yield frame

    def _trials(self, transform: Transform, table: Table) -> Floats:
        """Those of each new row, or nan where they are not given. A probability needs none."""
        with self._frame(table, [transform], "drop") as frame:
            counts = _numbers(transform, frame)
        return np.asarray(frame.data_labels.per_input_row(counts, "trials"))

    def _variable(self, name: str) -> Any:
        column = self.fitted[name]
        codings = [
            coding
            for factor, coding in zip(self.design.factors, self.design.codings)
            if factor.uses in [(Use(name),), (Use(name, "declared"),)]
            and coding.levels is not None
            and (factor.source is None or factor.uses[0].how == "declared")
        ]
        if not codings and column.kind in ("number", "other"):
            return column.series()
        column = column.as_factor()
        levels = codings[0].reference_first() if codings else column.levels_in_use()
        return pd.Categorical.from_codes(column.codes_among(levels), levels)


def _uses(transforms: Sequence[Transform]) -> list[Use]:
    return [use for one in transforms for use in one.uses]


def _has_all(table: Table, transforms: Sequence[Transform]) -> bool:
    return all(use.name in table.names for use in _uses(transforms))


def _numbers(transform: Transform, frame: ModelFrame) -> Floats:
    return frame.numbers(transform.label, transform.column(frame))
