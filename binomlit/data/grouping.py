"""The groups that rows fall into: strata, or the levels of a random effect (chapters 16, 17)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from binomlit.data.matrix import Floats, Indices


class Grouping(NamedTuple):
    """One grouping factor, and the columns whose coefficients differ from group to group."""

    factor: str
    codes: Indices  # each row's place among the levels; −1 for a new row in a new group
    levels: Sequence[Any]
    Z: Floats  # rows × terms
    terms: tuple[str, ...]

    def take(self, rows: Indices) -> "Grouping":
        return self._replace(codes=self.codes[rows], Z=self.Z[rows])
