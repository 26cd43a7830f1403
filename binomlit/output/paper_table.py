"""A fit as a paper shows it: each predictor's counts, ratios and tests (chapter 15)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.design_info import DesignInfo, Term
from binomlit.data.matrix import Floats
from binomlit.data.rows import Block
from binomlit.inference.intervals import coefficient_table
from binomlit.inference.significance import anova
from binomlit.inference.uncertainty import Uncertainty
from binomlit.output.formats import Summary, indented, number, p_value
from binomlit.output.summary import brief

# The links under which exp(coef) has a name.
RATIOS = {"logit": "odds_ratio", "log": "risk_ratio", "cloglog": "hazard_ratio"}


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Summary):
    """What `Fit.table` returns. It prints, shows and exports as a `Summary` does.

    Its `table` has the columns `label`, `is_level`, `events`, `trials`, the ratio, `lower`, `upper`
    and `p_value`. A ratio's row is indexed by the coefficient's name, and a term's test by the
    term's, so that it joins with `odds_ratios`, `marginal_effects` and `anova`.
    """

    level: float

    @property
    def heading(self) -> str:
        """What the estimates are, and the level of their limits."""
        name = self.table.columns[4].replace("coef", "coefficient").replace("_", " ")
        return f"{name.capitalize()} ({100 * self.level:g}% CI)"

    def _cells(
        self, escape: Callable[[str], str], digits: int | None = None, most: float = math.inf
    ) -> list[list[str]]:
        rows = [["", *map(escape, ["Events/total", self.heading, "p"])]]
        for label, is_level, events, trials, *numbers, p in self.table.itertuples(index=False):
            counts = "" if np.isnan(trials) else f"{events:,.0f}/{trials:,.0f}"
            cells = counts, with_limits(numbers, digits or 3), "" if np.isnan(p) else p_value(p, 3)
            rows.append(
                [indented(label, escape) if is_level else escape(label), *map(escape, cells)]
            )
        return rows


@np.errstate(all="ignore")
def with_limits(numbers: Any, digits: int = 3) -> str:
    """An estimate and its limits. A reference level's are equal, and a mere test has none."""
    if numbers[1] == numbers[2]:
        return "reference"
    if np.isnan(numbers).all():
        return ""
    # A ratio for one small unit is near one, and needs more digits to be told from its limits.
    width = abs((numbers[2] - numbers[1]) / (numbers[0] or 1))
    digits += int(np.clip(np.nan_to_num(-np.log10(width)), 0, 6))
    return "{} ({} to {})".format(*(number(value, digits) for value in numbers))


@np.errstate(over="ignore")
def paper_table(
    uncertainty: Uncertainty, design_info: DesignInfo, level: float, method: str | None
) -> PaperTable:
    """The limits and p-values are those of `summary`, and the tests of terms those of `anova`."""
    estimate, terms = uncertainty.estimate, design_info.terms(uncertainty.estimate.rows)
    coefficients = coefficient_table(uncertainty, design_info.index(), level, method)
    joint = [term for term in terms if len(term.columns) > 1 or term.levels is None]
    tests = anova(uncertainty, terms, joint, "wald" if method == "wald" else None).p_value
    counts = estimate.rows.total(_counts)
    rows = dict(row for term in terms for row in _rows(term, coefficients, tests, counts))
    numbers = ["coef", "lower", "upper"]
    columns = ["label", "is_level", "events", "trials", *numbers, "p_value"]
    table = pd.DataFrame(rows.values(), list(rows), columns)
    table = table.astype({"is_level": bool} | dict.fromkeys(columns[2:], float))
    if kind := RATIOS.get(estimate.link.name):
        table = table.assign(**np.exp(table[numbers])).rename(columns={"coef": kind})
    short = brief(table, uncertainty, design_info)
    notes = [f"Limits and p-values: {coefficients.attrs['method']}.", *short.notes]
    if any(one.factors < other.factors for one in terms for other in terms):
        notes.append(
            "A predictor that is in an interaction has these estimates only where the others in "
            "it are at their reference level or zero. The interaction's rows are the changes."
        )
    return PaperTable(short.title, short.facts, table, tuple(notes), level)


def _counts(block: Block) -> Floats:
    """For each column and then a constant: its events, its trials, and whether it is not 0/1."""
    counts = block.weigh(np.stack([block.successes, block.trials]))
    used = block.used.astype(float)
    squares, sums = block.X.gram(used).diagonal(), block.X.transpose_times(used)
    is_number = (squares != sums) | (block.X.take(np.flatnonzero(used)).column_scale() > 1)
    by_column = np.vstack([block.X.transpose_times(counts), is_number])
    return np.column_stack([by_column, [*counts.sum(axis=1), 0]])


def _rows(
    term: Term, coefficients: pd.DataFrame, tests: pd.Series, counts: Floats
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A term's heading with its test, its reference level, and a row for each coefficient."""
    levels, reference = term.levels or [], term.reference
    is_indicator = len(term.factors) == 1 and levels == [term.name] and not counts[2, term.columns]
    if is_indicator:
        levels, reference = ["1"], "0"
    is_level = levels != [term.name]
    if is_level:
        # The coefficient of a 0/1 column has the term's own name, which must not be used twice.
        label = f"{term.label} (all)" if term.label in coefficients.index and levels else term.label
        yield label, {"label": term.name, "is_level": False, "p_value": tests.get(term.label)}
    if reference is not None:
        events, trials = counts[:2, -1] - counts[:2, term.columns].sum(axis=1)
        row = {"label": reference, "is_level": True, "events": events, "trials": trials}
        yield f"{term.label}[{reference}]", row | {"coef": 0.0, "lower": 0.0, "upper": 0.0}
    for column, label in zip(term.columns, levels):
        row = dict(coefficients.iloc[column]) | {"label": label, "is_level": is_level}
        if reference is not None:
            row |= {"events": counts[0, column], "trials": counts[1, column]}
        yield coefficients.index[column], row
