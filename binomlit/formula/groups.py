"""The terms of a formula that put rows into groups: strata(set) and (1 + x | g)."""

from collections.abc import Sequence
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


class GroupDesign:
    """A group term as the fitted rows fixed it, ready to encode new rows.

    `levels` are those of each of the columns whose combinations are the groups, `cells` the groups'
    places among all such combinations, and `design` that of the columns Z.
    """

    def __init__(
        self, term: GroupTerm, factors: Sequence[Transform], frame: ModelFrame, counted: Mask | None
    ) -> None:
        columns = {one.label: frame.columns[one.label].as_factor() for one in term.labels}
        self.levels = {name: column.levels_in_use() for name, column in columns.items()}
        places = [columns[name].codes_among(own) for name, own in self.levels.items()]
        codes, self.cells = pd.Index(_cells(places, self.levels)).factorize(sort=True)
        chosen = np.unravel_index(self.cells, [len(own) + 1 for own in self.levels.values()])
        labels = [[own[i] for i in at.tolist()] for own, at in zip(self.levels.values(), chosen)]
        shown = [":".join(map(str, one)) for one in zip(*labels)] if labels[1:] else labels[0]
        self.design = Design(term.terms, factors, frame, counted)
        Z = self.design.matrix(self.design.fitted, frame.count).dense()
        self.fitted = Grouping(":".join(columns), codes, shown, Z, self.design.names)

    def encode(self, frame: ModelFrame) -> Grouping:
        """A row is in a new group if its label is new, blank or not given at all."""
        places = [_places(frame, *pair) for pair in self.levels.items()]
        Z = self.design.matrix(self.design.values(frame), frame.count).dense()
        return self.fitted._replace(codes=self.cells.get_indexer(_cells(places, self.levels)), Z=Z)


def _cells(places: list[Indices], levels: dict[str, list[Any]]) -> Any:
    """A number for each row's combination of levels. The place −1 wraps round to one of its own."""
    return np.ravel_multi_index(places, [len(own) + 1 for own in levels.values()], mode="wrap")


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
