"""The terms of a formula that put rows into groups: strata(set) and (1 + x | g)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.grouping import Grouping
from binomlit.data.matrix import Indices, Mask
from binomlit.errors import DataError
from binomlit.formula.design import Design
from binomlit.formula.model_frame import ModelFrame
from binomlit.formula.parsing import GroupTerm
from binomlit.formula.transform import Transform


@dataclass(frozen=True, eq=False)
class GroupDesign:
    """A group term as the fitted rows fixed it, ready to encode new rows."""

    names: list[str]  # of the columns whose combinations are the groups
    levels: list[list[Any]]  # of each of them
    combinations: pd.MultiIndex  # the groups, as places among those levels
    design: Design  # of the columns Z
    fitted: Grouping

    @staticmethod
    def learn(
        term: GroupTerm, factors: Sequence[Transform], frame: ModelFrame, counted: Mask | None
    ) -> "GroupDesign":
        names = [use.name for use in term.uses]
        columns = [frame.columns[name].as_factor() for name in names]
        levels = [column.levels_in_use() for column in columns]
        places = [column.codes_among(own) for column, own in zip(columns, levels)]
        codes, combinations = _combined(places, levels)
        labels = [[own[i] for i in combinations.codes[k]] for k, own in enumerate(levels)]
        shown = [":".join(map(str, one)) for one in zip(*labels)] if names[1:] else labels[0]
        design, values = Design.learn(term.terms, factors, frame, counted)
        Z = design.matrix(values, frame.count).dense()
        fitted = Grouping(":".join(names), codes, shown, Z, design.names())
        return GroupDesign(names, levels, combinations, design, fitted)

    def encode(self, frame: ModelFrame) -> Grouping:
        """A row is in a new group if its label is new, blank or not given at all."""
        places = [self._places(frame, *pair) for pair in zip(self.names, self.levels)]
        codes = self.combinations.get_indexer(pd.MultiIndex.from_arrays(places))
        Z = self.design.matrix(self.design.values(frame), frame.count).dense()
        return self.fitted._replace(codes=codes, Z=Z)

    @staticmethod
    def _places(frame: ModelFrame, name: str, levels: list[Any]) -> Indices:
        if name not in frame.table.names:
            return np.full(frame.count, -1)
        column = frame.table.column(name).as_factor()
        given = column.levels_in_use()
        if given and {isinstance(one, str) for one in given}.isdisjoint(
            isinstance(one, str) for one in levels
        ):
            raise DataError(
                f"{name!r} has labels such as {given[0]!r}, but those of the fit are such as "
                f"{levels[0]!r}. Give them the same type, or leave the column out for new groups."
            )
        return frame.data_labels.in_use(column.codes_among(levels))


def _combined(places: list[Indices], levels: list[list[Any]]) -> tuple[Indices, pd.MultiIndex]:
    """Each row's group, and the combinations of levels that occur, in order."""
    sizes = [len(own) for own in levels]
    codes, cells = pd.factorize(np.ravel_multi_index(places, sizes), sort=True)
    ranges = [pd.RangeIndex(size) for size in sizes]
    return codes, pd.MultiIndex(ranges, np.unravel_index(cells, sizes), verify_integrity=False)
