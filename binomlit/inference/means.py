"""The risk at each level of one predictor, other things equal, and its comparisons (chapter 15)."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations
from math import comb, isfinite, prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.design_info import DesignInfo, NewRows
from binomlit.data.matrix import Dense, Floats, Indices
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, one_of
from binomlit.inference.effects import effect_table
from binomlit.inference.group_risks import population
from binomlit.inference.risks import LOG_ODDS, RISK, SCALES, Average, Quantity
from binomlit.inference.sandwich import group_labels
from binomlit.inference.uncertainty import Uncertainty

# Rows of a table, and combinations of the other factors' levels in a balanced mean.
MOST_ROWS, MOST_CELLS = 1000, 200_000
MOST_KEPT = 500_000  # rows, over all the levels


def means(setting: "Setting", level: float, method: str | None) -> pd.DataFrame:
    """The errors are those of the means themselves, and Wald's limits are for their log-odds."""
    labels = setting.labels([(one,) for one in setting.levels], [setting.variable])
    is_wald = setting.uncertainty.choose("method", method) == "wald"
    scale = LOG_ODDS if is_wald else RISK
    risks = [Quantity((one,), scale) for group in setting.averages() for one in group]
    table = effect_table(setting.uncertainty, risks, labels, level, method)
    return table.assign(se=table.se * table.estimate * (1 - table.estimate)) if is_wald else table


def pairwise(
    setting: "Setting",
    scale: str,
    reference: Any,
    adjust: str | None,
    level: float,
    method: str | None,
) -> pd.DataFrame:
    """Each later level against an earlier one, or each of the others against the reference."""
    levels, count = setting.levels, len(setting.levels)
    on = SCALES[one_of(SCALES, scale, "scale")]
    is_tukey = one_of(("holm", "tukey", None), adjust, "adjust") == "tukey"
    if count < 2:
        raise ValueError(f"A comparison needs two levels of {setting.variable!r}; got {levels}.")
    if reference is None:
        setting.require_few(comb(count, 2))
        pairs = [(later, first) for first, later in combinations(range(count), 2)]
    else:
        first = levels.index(one_of(levels, reference, "reference"))
        pairs = [(other, first) for other in range(count) if other != first]
    labels = setting.labels(
        [(levels[a], levels[b]) for a, b in pairs], [setting.variable, "versus"]
    )
    quantities = [
        Quantity((group[a], group[b]), on) for group in setting.averages() for a, b in pairs
    ]
    table = effect_table(
        setting.uncertainty,
        quantities,
        labels,
        level,
        method,
        prefers_wald=is_tukey,
        tested=True,
        tukey_means=count * is_tukey,
    )
    if adjust == "holm":
        table["p_value"] = holm(table.p_value.to_numpy().reshape(-1, len(pairs))).ravel()
    table.attrs["adjust"] = adjust
    return table


def holm(p_values: Floats) -> Floats:
    """Adjust each row's p-values as one family. A nan is no member of it.

    Implements: holm (chapter 15).
    """
    order = np.argsort(p_values)
    left = np.isfinite(p_values).sum(axis=1, keepdims=True) - np.arange(p_values.shape[1])
    rising = np.maximum.accumulate(left * np.take_along_axis(p_values, order, 1), axis=1)
    return np.take_along_axis(np.minimum(rising, 1), np.argsort(order), 1)


class Setting:
    """The levels to which a variable is set, and the subgroups in which that is done."""

    def __init__(
        self,
        uncertainty: Uncertainty,
        design_info: DesignInfo,
        variable: str,
        by: str | Sequence[str] | None,
        average: str,
        at: Any,
    ) -> None:
        self.uncertainty, self.design_info, self.variable = uncertainty, design_info, variable
        self.estimate = estimate = uncertainty.estimate
        self.is_balanced = one_of(("observed", "balanced"), average, "average") == "balanced"
        self.by = [] if by is None else [by] if isinstance(by, str) else list(by)
        if len({variable, *self.by}) <= len(self.by):
            raise ValueError(
                f"by must name other columns than {variable!r}, each once; got {by!r}."
            )
        used = np.flatnonzero(estimate.rows.column(lambda block: block.used))
        self.table = design_info.variables(estimate.rows).iloc[used]
        self.trials, self.repeats, self.offset = estimate.rows.column(self._weights)[:, used]
        self.levels = _levels(self.table[one_of(self.table.columns, variable, "variable")], at)
        keys = pd.DataFrame({name: self._key(name, used) for name in self.by})
        groups = keys.groupby(self.by, observed=True).indices if self.by else {(): slice(None)}
        self.groups = [(key if len(self.by) != 1 else (key,), rows) for key, rows in groups.items()]

    def _weights(self, block: Block) -> Floats:
        return np.stack([block.weigh(block.trials), self.estimate.repeats(block), block.offsets])

    def _key(self, name: str, used: Indices) -> Any:
        """A predictor, or for observed means any column of the table, in the rows that count."""
        if self.is_balanced or name in self.table:
            return self.table[one_of(self.table.columns, name, "by")].array
        column = group_labels(
            self.design_info.column(name), name, used, self.design_info.data_labels
        )
        levels = column.levels_in_use()
        return pd.Categorical.from_codes(column.codes_among(levels), levels)

    def require_few(self, count: int) -> None:
        """Refuse a table with this many rows in each subgroup, if no one could read it."""
        if (total := count * len(self.groups)) > MOST_ROWS:
            raise ValueError(
                f"The table would have {total:,} rows, and the limit is {MOST_ROWS:,}. Choose "
                "some levels with at=, compare with one reference=, or use fewer subgroups."
            )

    def labels(self, rows: list[tuple[Any, ...]], names: list[str]) -> pd.Index:
        """The index of a table that has these rows in each subgroup."""
        self.require_few(len(rows))
        entries = [(*key, *row) for key, _ in self.groups for row in rows]
        index = pd.MultiIndex.from_tuples(entries, names=[*self.by, *names])
        return index if index.nlevels > 1 else index.get_level_values(0)

    def averages(self) -> list[list[Average]]:
        """For each subgroup, the average of p at each level."""
        make = self._balanced if self.is_balanced else self._observed
        # A few designs are kept for the profiles. Many are made again, to spare memory.
        keep: Any = cache if len(self.table) * len(self.levels) <= MOST_KEPT else partial
        return [
            [Average.over(keep(partial(make, rows, one)), self.estimate) for one in self.levels]
            for _, rows in self.groups
        ]

    def _observed(self, rows: Any, level: Any) -> Rows:
        """The subgroup's own rows, each with the variable at the level.

        Implements: standardised-risk (chapter 15).
        """
        new = self.design_info.encode(self.table.iloc[rows].assign(**{self.variable: level}))
        trials, offset = self.trials[rows], self.offset[rows] if self.offset.any() else None
        return Rows.split(Block(new.X, trials, 0 * trials, offset)).derive(
            partial(population, self.estimate, Z=_slopes(new))
        )

    def _balanced(self, rows: Any, level: Any) -> Rows:
        """One row: the mean design over the other factors' levels, with numbers at their means.

        Implements: balanced-mean (chapter 15).
        """
        values = {
            name: column.cat.categories
            if hasattr(column, "cat")
            else [np.average(column, weights=self.repeats)]
            for name, column in self.table.items()
        }
        values |= {name: self.table[name].iloc[rows].iloc[:1] for name in self.by}
        values[self.variable] = [level]
        if (cells := prod(map(len, values.values()))) > MOST_CELLS:
            raise DataError(
                f"A balanced mean would run over {cells:,} combinations of levels, and the limit "
                f'is {MOST_CELLS:,}. Use average="observed".'
            )
        grid = pd.MultiIndex.from_product(values.values(), names=list(values)).to_frame(index=False)
        new = self.design_info.encode(grid)
        mean, Z = new.X.transpose_times(np.ones(cells)) / cells, _slopes(new)
        offset = np.average(self.offset, weights=self.repeats, keepdims=True)
        block = Block(Dense(mean[None]), np.ones(1), np.zeros(1), offset)
        return Rows(
            [population(self.estimate, block, None if Z is None else Z.mean(axis=0)[None])], 1
        )


def _slopes(new: NewRows) -> Floats | None:
    """The columns of the random effects, unless they are all intercepts."""
    columns = [one.Z for one in new.groupings]
    return np.hstack(columns) if any((Z != 1).any() for Z in columns) else None


def _levels(column: pd.Series, at: Any) -> list[Any]:
    """Those stated, or else all of a factor's, or 0 and 1."""
    known = column.cat.categories.tolist() if hasattr(column, "cat") else None
    if at is not None:
        stated = list(dict.fromkeys(pd.Series(at).tolist()))
        if known is None and not (
            stated and all(isinstance(x, Real) and isfinite(x) for x in stated)
        ):
            raise ValueError(f"at must be finite values of {column.name!r}; got {at!r}.")
        return stated if known is None else [one_of(known, level, "at") for level in stated]
    if known is None and not column.isin([0, 1]).all():
        raise ValueError(
            f"{column.name!r} is a number, so say at which values, as in "
            f"at=[{column.quantile(0.25)}, {column.quantile(0.75)}]."
        )
    return known or np.array([0, 1], column.dtype).tolist()
