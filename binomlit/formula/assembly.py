"""The design matrix, from each factor's values: rows of numbers, or a code for each row."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.coded import Factored, Recoded, Repeated, Slot
from binomlit.data.matrix import Dense, Matrix
from binomlit.data.records import MOST_STORED
from binomlit.errors import DataError
from binomlit.formula.coding import Coding, Part, Product

# Codes cost more than they save in a design this small, or for a term this narrow.
SMALL_DESIGN = 1 << 16
NARROW_TERM = 6
# Merging pays once there are this many rows, and this many of them for each possible row.
LONG = 1 << 12
REPEATS = 4
# A column of numbers is tried as a factor if twice this many rows show no more values than this.
FEW_VALUES = 256


@np.errstate(over="ignore", invalid="ignore")
def design_matrix(
    products: Sequence[Product], codings: Sequence[Coding], values: Sequence[Any], count: int
) -> Matrix:
    """If the factors' values have far fewer combinations than rows, each is stored only once."""
    pairs = list(zip(codings, values))
    if count < LONG or prod(_glimpse(*pair) for pair in pairs) * REPEATS > count:
        return _assemble(products, values, count)
    coded = [(one, np.arange(len(c.levels))) if c.levels else _by_value(one) for c, one in pairs]
    sizes = [options.shape[-1] for _, options in coded]
    if (total := prod(sizes)) * REPEATS > count:
        return _assemble(products, values, count)
    # The narrowest integers that hold every combination are the quickest to add.
    places = np.zeros(count, dtype=np.min_scalar_type(-total - 1))
    for (codes, _), size in zip(coded, sizes):
        places *= size
        places += codes
    choices = np.indices(sizes).reshape(len(sizes), total)
    combinations = [options[..., chosen] for (_, options), chosen in zip(coded, choices)]
    return Repeated(_assemble(products, combinations, total), places.astype(np.intp))


def _glimpse(coding: Coding, values: Any) -> int:
    """A floor on the number of different values, or the number of rows if they are many."""
    seen = len(coding.levels or pd.unique(values[0, : 2 * FEW_VALUES]))
    return seen if coding.levels or seen <= FEW_VALUES else values.shape[1]


def _by_value(numbers: Any) -> tuple[Any, Any]:
    """Codes for the different rows of a transform's columns, and those rows."""
    codes, different = pd.factorize(numbers[0], use_na_sentinel=False)
    options = different[None]
    for column in numbers[1:]:
        own, different = pd.factorize(column, use_na_sentinel=False)
        codes, pairs = pd.factorize(codes * len(different) + own)
        options = np.vstack(
            [options[:, pairs // len(different)], different[pairs % len(different)]]
        )
    return codes, options


def _assemble(products: Sequence[Product], values: Sequence[Any], count: int) -> Matrix:
    """Dense, but for the terms that have many levels."""
    is_small = count * products[-1].columns.stop <= SMALL_DESIGN
    coded = [] if is_small else [one for one in products if _level_columns(one) > NARROW_TERM]
    dense = [one for one in products if is_small or _level_columns(one) <= NARROW_TERM]
    ends = list(accumulate((len(one.columns) for one in dense), initial=0))
    stored = count * (ends[-1] + 2 * sum(len(one.columns) // _level_columns(one) for one in coded))
    if stored > MOST_STORED:
        raise DataError(
            f"The design would hold {stored:,} numbers, and the limit is {MOST_STORED:,}. "
            "Use fewer terms, or pass a sparse, memory-mapped or Dask design to Model."
        )
    numbers = np.empty((ends[-1], count))
    for one, start, stop in zip(dense, ends, ends[1:]):
        numbers[start:stop] = _multiplied(one.parts, one.scale, values)
    if not coded:
        return Dense(numbers.T)
    columns = np.array([j for one in dense for j in one.columns], dtype=np.intp)
    if all(part.contrasts is None for one in coded for part in one.parts):
        slots = [slot for one in coded for slot in _slots(one, values, one.columns.start)]
        return Factored(numbers, columns, slots)
    # Other contrasts are applied to stored indicators, which follow the dense columns.
    from scipy import sparse

    by_part = (
        [sparse.eye(len(p.names)) if p.contrasts is None else p.contrasts for p in one.parts]
        for one in coded
    )
    blocks = [reduce(sparse.kron, reversed(own)) for own in by_part]
    starts = accumulate((block.shape[0] for block in blocks), initial=len(columns))
    slots = [slot for one, start in zip(coded, starts) for slot in _slots(one, values, start)]
    coding = sparse.csr_array(sparse.block_diag([sparse.eye(len(columns)), *blocks]))
    order = np.argsort([j for one in dense + coded for j in one.columns])
    return Recoded(Factored(numbers, np.arange(len(columns)), slots), coding[:, order])


def _multiplied(parts: Sequence[Part], scale: float, values: Sequence[Any]) -> Any:
    """A product's columns, one in each row of the result."""
    columns, *others = [_dense(part, values[part.factor]) for part in parts] or [1.0]
    for own in others:
        columns = (own[:, None] * columns).reshape(len(own) * len(columns), own.shape[1])
    return columns if scale == 1 else scale * columns


def _dense(part: Part, values: Any) -> Any:
    if part.places is None:
        return values[-len(part.names) :]
    if part.contrasts is not None:
        return part.contrasts.toarray().T.take(values, axis=1)
    return (part.places == np.arange(1, len(part.names) + 1)[:, None]).take(values, axis=1)


def _slots(one: Product, values: Sequence[Any], start: int) -> list[Slot]:
    """A code for each combination of levels, and a slot for each combination of numbers."""
    first, *others = (part for part in one.parts if part.places is not None)
    codes, cells = first.places.take(values[first.factor]), first.places.max()
    for part in others:
        own = part.places.take(values[part.factor])
        codes = np.where((own > 0) & (codes > 0), codes + (own - 1) * cells, 0)
        cells *= part.places.max()
    sizes = [len(part.names) if part.places is None else part.places.max() for part in one.parts]
    levels_first = np.argsort([part.places is None for part in one.parts], kind="stable")
    grid = np.arange(start, start + prod(sizes)).reshape(sizes, order="F").transpose(levels_first)
    numeric = [part for part in one.parts if part.places is None]
    columns = grid.reshape(cells, -1, order="F").T
    if not numeric and one.scale == 1:
        return [Slot(columns[0], codes)]
    entries = _multiplied(numeric, one.scale, values) * np.ones((1, len(codes)))
    return [Slot(own, codes, entry) for own, entry in zip(columns, entries)]


def _level_columns(one: Product) -> int:
    return prod(len(part.names) for part in one.parts if part.places is not None)
