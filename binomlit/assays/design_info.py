"""Reading a laboratory's table, and what the rows and coefficients of its fit mean (chapter 12)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binomlit.data.design_info import Change, Contrast, DesignInfo, NewRows, Slope, Term
from binomlit.data.matrix import Dense, Floats, Indices, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.data.table import Table, column_name
from binomlit.errors import DataError
from binomlit.estimators.floor_ceiling_model import (
    COMMON_CEILING,
    COMMON_FLOOR,
    FIRST_OWN,
    NO_FLOOR,
    Doses,
)
from binomlit.formula.model_frame import ModelFrame

# The groups share their dispersion, and so are fitted as one model.
MOST_GROUPS = 100


class Columns(NamedTuple):
    """The user's names."""

    successes: str
    trials: Any  # a name, one number for all rows, or None
    dose: str
    by: str | None


class Scale(NamedTuple):
    """How a dose becomes x, and back. On a log scale a control has x = −inf."""

    label: str  # of x, with {} for the column of doses
    x: Any
    dose: Any
    is_log: bool

    @np.errstate(all="ignore")
    def in_units(self, rows: Any, name: str) -> dict[str, Floats]:
        """Rows of an estimate, its error and its two limits in x, as columns in units of dose."""
        estimate, se, *limits = np.reshape(rows, (-1, 4)).T
        dose, (lower, upper) = self.dose(estimate), self.dose(limits)
        return {name: dose, "se": self.derivative(dose) * se, "lower": lower, "upper": upper}

    def derivative(self, dose: Floats) -> Floats:
        """Of the dose with respect to x."""
        return dose * np.log(self.dose(1.0)) if self.is_log else np.ones_like(dose)


SCALES = {
    "log10": Scale("log10({})", np.log10, partial(np.power, 10.0), True),
    "log": Scale("log({})", np.log, np.exp, True),
    "linear": Scale("{}", np.positive, np.positive, False),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class AssayDesignInfo(DesignInfo):
    columns: Columns
    scale: Scale
    doses: Doses
    labels: Indices  # each row's place among the groups; −1 for a control that serves none

    @property
    def groups(self) -> pd.Index:
        return pd.Index(self.doses.levels, name=self.columns.by, tupleize_cols=False)

    def by_group_and_q(self, q: Any) -> pd.Index:
        """The index of a table of effective doses."""
        index = pd.MultiIndex.from_product([self.groups, pd.Index(q, name="q")])
        return index.droplevel(0) if self.columns.by is None else index

    def terms(self, rows: Rows) -> list[Term]:
        (first, *others), by = map(str, self.doses.levels), str(self.columns.by)
        count, slope = len(others) + 1, self.names[len(others) + 1]
        slopes, each = list(range(count + 1, len(self.names))), [f"{g} × {slope}" for g in others]
        terms = [
            Term(by, list(range(1, count)), frozenset([0]), by, others, first),
            Term(slope, [count], frozenset([1]), slope, [slope]),
            Term(f"{by}:{slope}", slopes, frozenset([0, 1]), f"{by} × {slope}", each),
        ]
        return [term for term in terms if term.columns]

    def variables(self, rows: Rows) -> pd.DataFrame:
        *_, dose, by = self.columns
        groups = {by: pd.Categorical.from_codes(self.labels, self.doses.levels)} if by else {}
        return pd.DataFrame(groups | {dose: self.scale.dose(self.doses.x)})

    def changes(self, rows: Rows) -> Iterator[Change]:
        doses, scale, count = self.doses, self.scale, len(self.doses.levels)

        def design(group: int, block: Block) -> Matrix:
            return doses.design(group, doses.x[block.span][block.used])

        def derivative(block: Block) -> Matrix:
            group, x = doses.group[block.span][block.used], doses.x[block.span][block.used]
            return Dense(doses.lines[1, group] / scale.derivative(scale.dose(x))[:, None])

        if count > 1:
            yield Contrast(list(self.names[1:count]), design)
        yield Slope([self.columns.dose], derivative)

    def encode(self, new: Any) -> NewRows:
        """New rows give their doses in the user's own units."""
        table, doses, (_, trials, dose, by) = Table(new), self.doses, self.columns
        trials = trials if trials in table.names else None
        with _model_frame(
            table,
            self.columns._replace(successes=dose, trials=trials),
            self.scale,
            self.missing,
            is_new=True,
        ) as frame:
            x, group = _read_x(frame, dose, self.scale), np.zeros(frame.count, dtype=np.intp)
            complaint = "0 has no logarithm, and the assay had no controls to predict from."
            frame.refuse((x == -np.inf) & (not doses.description), dose, complaint, x)
            if by is not None:
                has_common = COMMON_FLOOR in doses.ends or doses.controls[COMMON_FLOOR].any()
                needs_group = (x > -np.inf) | (not has_common)
                group += frame.codes(by, frame.columns[by], doses.levels, needs_group)
            sizes = None if trials is None else frame.numbers(trials)
        X = doses.design(_groups_or_floors(group, x, doses.ends[0]), x)
        return NewRows(X, None, sizes, frame.data_labels)


def read_assay(
    table: Table,
    columns: Columns,
    scale: Scale,
    parallel: bool,
    missing: str,
    floor: Any,
    ceiling: Any,
) -> AssayDesignInfo:
    """Check the records, and give each its line, its floor and its ceiling."""
    columns = Columns(*(column_name(*role, table.names) for role in columns._asdict().items()))
    for (one, name), (other, same) in combinations(columns._asdict().items(), 2):
        if name == same and name is not None:
            raise DataError(
                f"{one}= and {other}= both name the column {name!r}. Each needs its own."
            )
    successes, trials, dose, by = columns
    with _model_frame(table, columns, scale, missing) as frame:
        frame.require_rows()
        y, f, *_ = frame.counts(successes, trials)
        x = _read_x(frame, dose, scale)
        complaint = "{:g} responded at dose 0, which floor=0 rules out."
        frame.refuse((x == -np.inf) & (y > 0) & (floor == 0), successes, complaint, y)
        if by is not None:
            frame.require_one_spelling(by, frame.columns[by])
    used, treated = y + f > 0, x > -np.inf
    if not (used & treated).any():
        kind = "a control, at dose 0" if used.any() else "empty"
        raise DataError(f"Every row is {kind}. A curve needs subjects at two doses or more.")
    groups = None if by is None else frame.columns[by].as_factor()
    levels = groups.levels_in_use(used & treated) if groups else [None]
    group = groups.codes_among(levels).astype(np.intp) if groups else np.zeros(len(x), np.intp)
    if len(levels) > MOST_GROUPS:
        raise DataError(
            f"{by!r} has {len(levels):,} groups, and one assay takes at most {MOST_GROUPS}. "
            "Analyse them in separate calls."
        )
    asymptotes, ends, description = _asymptotes(len(levels), group[used & ~treated], floor, ceiling)
    places = _groups_or_floors(group, x, ends[0])
    # A row that has no curve and no floor has no fitted value. It holds no response.
    has_floor = np.isin(places, [*ends[0], *places[used & ~treated]]) & (asymptotes[places] != 0)
    kept = np.flatnonzero(np.where(treated, group >= 0, has_floor))
    frame.keep(kept)
    # A picture shows the controls of no curve with the first group that they serve.
    served = np.append(np.flatnonzero(ends[0] == COMMON_FLOOR), -1)[0]
    slope, others = scale.label.format(dose), [f"{by}[T.{level}]" for level in levels[1:]]
    grouping = f"{by} {'+' if parallel else '*'} " if others else ""
    return AssayDesignInfo(
        names=("Intercept", *others, slope, *(f"{one}:{slope}" for one in others if not parallel)),
        data_labels=frame.data_labels,
        formula=f"{successes} ~ {grouping}{slope}",
        columns=columns,
        scale=scale,
        doses=Doses(
            x[kept],
            places[kept],
            y[kept],
            f[kept],
            levels,
            parallel and bool(others),
            asymptotes,
            ends,
            description,
        ),
        table=table,
        missing=missing,
        labels=np.where(group < 0, served, group)[kept],
    )


def _asymptotes(
    count: int, controlled: Indices, floor: Any, ceiling: Any
) -> tuple[Floats, Indices, str]:
    """The last three fields of `Doses`. `controlled` is the group of each control, or −1."""
    own, values = FIRST_OWN + np.arange(count), np.r_[0, np.nan, 1, np.full(2 * count, np.nan)]
    floors, ceilings = np.full(count, COMMON_FLOOR), np.full(count, COMMON_CEILING)
    if floor in (None, "estimate"):
        otherwise = COMMON_FLOOR if (controlled < 0).any() else own if floor else NO_FLOOR
        floors = np.where(np.isin(np.arange(count), controlled), own, otherwise)
    parts = ["natural response" + " by group" * bool(np.ptp(floors))] * bool(floors.any())
    if isinstance(floor, float):
        values[COMMON_FLOOR], parts = floor, [f"floor {floor:.10g}"] * (floor > 0)
    if ceiling == "estimate":
        ceilings, parts = own + count, [*parts, "an estimated ceiling" + " by group" * (count > 1)]
    elif ceiling not in (None, 1):
        values[COMMON_CEILING], parts = ceiling, [*parts, f"ceiling {ceiling:.10g}"]
    return values, np.array([floors, ceilings]), "with " * bool(parts) + " and ".join(parts)


def _groups_or_floors(group: Indices, x: Floats, floors: Indices) -> Indices:
    return np.where(x > -np.inf, group, np.append(floors, COMMON_FLOOR)[group])


def _model_frame(
    table: Table, columns: Columns, scale: Scale, missing: str, is_new: bool = False
) -> ModelFrame:
    """A control needs no group, so a blank label there is no missing value."""
    names, optional = [name for name in columns if isinstance(name, str)], {}
    if columns.by and scale.is_log:
        dose = table.column(columns.dose).as_numbers()
        optional = {columns.by: (dose.values == 0) & (dose.kind == "number")}
    return ModelFrame(table, names, missing, factor_remedy=False, optional=optional, is_new=is_new)


@np.errstate(all="ignore")
def _read_x(frame: ModelFrame, name: str, scale: Scale) -> Floats:
    dose = frame.numbers(name)
    frame.refuse(
        (dose < 0) & scale.is_log,
        name,
        "{:g} is negative, and has no logarithm. If the column already holds logarithms, "
        'pass scale="linear".',
        dose,
    )
    return scale.x(dose)
