"""How each factor becomes columns, and which columns each term gets: all as formulaic has it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.parser import types
from formulaic.transforms.contrasts import TreatmentContrasts

from binomlit.data.column import Column
from binomlit.data.matrix import Mask
from binomlit.data.records import MOST_COEFFICIENTS
from binomlit.data.table import listing
from binomlit.errors import DataError


class Term(NamedTuple):
    """A product of factors, given by their places in the formula. The intercept has none."""

    label: str
    factors: tuple[int, ...]
    scale: float = 1.0


class Part(NamedTuple):
    """One factor's share of a term."""

    factor: int
    names: list[str]
    places: Any = None  # for levels: each one's indicator, from 1, or 0 if it has none
    contrasts: Any = None  # from those indicators to the columns, if they are not the same


class Product(NamedTuple):
    """Columns that are all the products of some parts' columns, the first part varying fastest."""

    term: int
    parts: tuple[Part, ...]
    scale: float
    columns: range  # where they stand in the design


def crossed(labels: Iterable[Sequence[str]], mark: str) -> list[str]:
    """A label for each column of a product, from those of its parts."""
    return [mark.join(reversed(one)) for one in product(*reversed(list(labels)))]


class Coding(NamedTuple):
    """A factor's levels and contrasts, or the fields of a basis such as poly(), or neither."""

    label: str = ""
    levels: list[Any] | None = None
    fields: tuple[Any, ...] | None = None
    spans_intercept: bool = False  # if so, it loses a column beside an intercept
    contrasts: Any = None

    def learnt(self, column: Column, counted: Mask | None) -> "Coding":
        """What the formula declared, with the levels that the counted rows have."""
        if self.contrasts is None and column.kind == "number":
            return self
        levels = column.as_factor().levels_in_use(counted)
        _require_narrow(len(levels), self.label, "{!r} has {:,} levels")
        if self.contrasts is None:
            return Coding(self.label, levels, None, True, TreatmentContrasts())
        seen = set(levels)
        order = dict.fromkeys(levels if self.levels is None else self.levels)
        return self._replace(levels=[level for level in order if level in seen])

    def reference_first(self) -> list[Any]:
        """The levels, from the one with which the others are compared."""
        if not isinstance(self.contrasts, TreatmentContrasts):
            return self.levels or []
        reference = self.contrasts.get_drop_field(self.levels or [], reduced_rank=False)
        return sorted(self.levels or [], key=lambda level: level != reference)

    def part(self, factor: int, reduced: bool) -> Part:
        """Its columns, less one if it is `reduced` because another term holds their sum."""
        label, levels, contrasts = self.label, self.levels, self.contrasts
        if self.fields is not None:
            return Part(factor, [f"{label}[{field}]" for field in self.fields[reduced:]])
        if levels is None or len(levels) <= reduced:
            return Part(factor, [label] if levels is None else [])
        try:
            fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
            form = contrasts.get_factor_format(levels, reduced_rank=reduced)
            names = [form.format(name=label, field=field) for field in fields]
            if isinstance(contrasts, TreatmentContrasts):
                places = {level: place for place, level in enumerate(fields, start=1)}
                return Part(factor, names, np.array([places.get(level, 0) for level in levels]))
            from scipy.sparse import csr_array

            coded = contrasts.get_coding_matrix(levels, reduced_rank=reduced, sparse=True)
            matrix = csr_array(coded, dtype=float)
            if matrix.shape[0] != len(levels) or not np.isfinite(matrix.data).all():
                raise ValueError("They need one finite row for each level.")
        except ValueError as error:
            raise DataError(
                f"The contrasts of {label} do not suit its levels, which are {listing(levels)}. "
                f"{error}"
            ) from error
        return Part(factor, names, np.arange(1, len(levels) + 1), matrix)


def products_of(terms: Sequence[Term], codings: Sequence[Coding], first: int = 0) -> list[Product]:
    """The design's columns in order, from that product on. Too many are refused unnamed."""
    spanning = tuple(coding.spans_intercept for coding in codings)
    sizes = [max(len(c.levels or c.fields or [0]), 1 + c.spans_intercept) for c in codings]
    for term in terms:
        # Whatever its coding, the model spans every cell of each of its terms.
        _require_narrow(
            prod(sizes[f] for f in term.factors), term.label, "{!r} needs {:,} coefficients"
        )
    products, columns = [], range(0)
    for place, factors in _full_rank_layout(tuple(t.factors for t in terms), spanning)[first:]:
        parts = tuple(codings[f].part(f, reduced) for f, reduced in factors)
        columns = range(columns.stop, columns.stop + prod(len(part.names) for part in parts))
        products.append(Product(place, parts, terms[place].scale, columns))
    if not (width := columns.stop):
        raise DataError("The formula leaves no coefficient to estimate.")
    widest = terms[max(products, key=lambda one: len(one.columns)).term].label
    _require_narrow(width, widest, "The formula needs {1:,} coefficients, most of all for {0!r}")
    return [one for one in products if one.columns]


@lru_cache(maxsize=64)
def _full_rank_layout(
    terms: tuple[tuple[int, ...], ...], spanning: tuple[bool, ...]
) -> list[tuple[int, list[tuple[int, bool]]]]:
    """Ask formulaic, on a table of one row, which factors of each term lose a column."""
    one_row = pd.DataFrame({f"f{f}": ["a" if spans else 0.0] for f, spans in enumerate(spanning)})
    constant = [types.Factor("1", eval_method="literal")]
    formula = SimpleFormula(
        [types.Term([types.Factor(f"f{f}") for f in term] or constant) for term in terms],
        _ordering="none",
    )
    return [
        (place, [(int(one.factor.expr[1:]), one.reduced) for one in scoped.factors])
        for place, term in enumerate(formula.get_model_matrix(one_row).model_spec.structure)
        for scoped in term.scoped_terms
    ]


def _require_narrow(width: int, label: str, cause: str) -> None:
    if width > MOST_COEFFICIENTS:
        raise DataError(
            f"{cause.format(label, width)}, and the limit is {MOST_COEFFICIENTS:,} coefficients. "
            "Leave out a column that only identifies rows, merge rare levels, or use fewer "
            "interactions."
        )
