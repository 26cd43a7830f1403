"""What `verify` found, as text for a terminal and as a table for a notebook."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from binomlit.output.formats import Summary, that_apply


class Comparison(NamedTuple):
    """The worst case of one quantity."""

    quantity: str
    points: int
    error: float  # relative, beyond what the rounding of η accounts for
    eta: float
    successes: int
    trials: int  # zero for the inverse link, which involves no counts


@dataclass(frozen=True, repr=False)
class Report:
    """What `verify` found.

    Attributes
    ----------
    passed : bool
        Whether all the quantities agree wherever the link agrees to compute.
    eta_range : tuple of float
        The lowest and highest η at which they were compared.
    refused : tuple of float
        The η tried at which the link declines to compute. No fit ends there.
    loses_digits : tuple of float
        The η tried at which the expression, typed into floating point as it stands, would miss
        the tolerance in log p or log(1 − p). The link does not evaluate it that way.
    """

    link: str
    tolerance: float
    comparisons: tuple[Comparison, ...]
    eta_range: tuple[float, float]
    refused: tuple[float, ...]
    loses_digits: tuple[float, ...]
    tried: tuple[float, ...]

    @property
    def passed(self) -> bool:
        return all(row.points and row.error <= self.tolerance for row in self.comparisons)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    def _summary(self) -> Summary:
        cells = {row.quantity: (str(row.points), self._verdict(row)) for row in self.comparisons}
        table = pd.DataFrame(cells, index=["points", "relative error"]).T
        notes = that_apply(
            (True, "Compared for η from {:g} to {:g}, and m up to 10¹².".format(*self.eta_range)),
            (self.refused, f"Not computed at {self._stretches(self.refused)}: no fit ends there."),
            (
                self.loses_digits,
                "In floating point the expression loses digits at "
                f"{self._stretches(self.loses_digits)}. The link does not evaluate it that way.",
            ),
        )
        return Summary(f"{'Passed' if self.passed else 'FAILED'}: {self.link}", (), table, notes)

    def _verdict(self, row: Comparison) -> str:
        counts = f", {row.successes:,} of {row.trials:,}" if row.trials else ""
        wrong = f"WRONG by {row.error:.1e} at η = {row.eta:g}{counts}"
        return f"within {self.tolerance:g}" if row.error <= self.tolerance else wrong

    def _stretches(self, etas: tuple[float, ...]) -> str:
        """Neighbours among the points tried, as ranges."""
        runs = [list(run) for chosen, run in groupby(self.tried, etas.__contains__) if chosen]
        ranges = (f"{run[0]:g} to {run[-1]:g}" if run[1:] else f"{run[0]:g}" for run in runs)
        return f"η = {' and '.join(ranges)}"
