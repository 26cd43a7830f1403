"""The numbers behind the picture of a fit: each curve, its band, and the points around it."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats, Indices
from binomlit.data.rows import Block
from binomlit.data.table import listing
from binomlit.errors import DataError, quietly
from binomlit.inference.prediction import predict
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.links import Link
from binomlit.output.canvas import FEW_ROWS, bins, means, pooled

_GRID = 201
# Unasked, a picture has at most so many curves, and so many levels along its axis.
_CURVES, _LEVELS = 6, 30
_MOST_CURVES, _MOST_LEVELS = 12, 100

# The values of the predictors that pick out some rows; their curve, as x, p and its two limits;
# and their points, as x, the proportion and the trials.
Series = tuple[dict[str, Any], Floats, Floats]


class Picture(NamedTuple):
    x: str | None  # None for the linear predictor
    rows: pd.DataFrame  # those of `Observed`, each with its place x on the axis
    series: list[Series]
    held: dict[str, Any]  # the other predictors, and where they are held
    levels: Sequence[Any] = ()  # if x is a factor
    is_log: bool = False


class Observed:
    """The rows of a fit that count, with their weights put into the counts.

    A predictor is read only when it is wanted, so that no design is made dense.
    """

    def __init__(self, uncertainty: Uncertainty, design_info: DesignInfo) -> None:
        self.uncertainty, self.design_info = uncertainty, design_info
        self.estimate, rows = uncertainty.estimate, uncertainty.estimate.rows

        def of_block(block: Block) -> Floats:
            counts = block.weigh(block.successes), block.weigh(block.trials)
            return np.stack([*counts, self.estimate.eta(block), block.offsets, block.trials])

        table = pd.DataFrame(rows.column(of_block).T, columns=["y", "trials", "eta", "offset", "m"])
        self.rows = table[table.trials > 0]
        self.is_single = self.rows.m.max() <= 1  # whether every row is one trial
        self.variables = None if design_info.formula is None else design_info.variables(rows)
        self.names = list(design_info.names if self.variables is None else self.variables)

    def read(self, name: str) -> pd.Series:
        """A predictor in those rows. A factor, or a number with two values, is categorical."""
        if name not in self.names:
            raise DataError(
                f"{name!r} is not a predictor of this model. It has {listing(self.names)}."
            )
        if self.variables is None:
            unit = np.eye(1, len(self.names), self.names.index(name))[0]
            column = pd.Series(self.estimate.rows.column(lambda block: block.X.times(unit)))
        else:
            column = self.variables[name]
        if column.hasnans:
            raise DataError(f"{name!r} has missing values, so it has no place in the picture.")
        column = column.iloc[self.rows.index]
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
            return column
        return column.astype("category").cat.remove_unused_categories()

    def size(self, name: str) -> float:
        """How many levels a predictor has. A number has infinitely many."""
        return len(_levels(self.read(name))) or np.inf

    def typical(self, name: str) -> Any:
        """A predictor's commonest level, or its mean over trials."""
        if _levels(column := self.read(name)):
            return self.rows.trials.groupby(column, observed=True).sum().idxmax()
        return np.average(column.to_numpy(float), weights=self.rows.trials)

    def groups(self, rows: pd.DataFrame, by: Sequence[str]) -> list[tuple[dict, pd.DataFrame]]:
        """The values of the `by` predictors in each curve, and its share of the rows."""
        groups = rows.groupby([*map(self.read, by)] or [np.zeros(len(rows))], observed=True)
        if groups.ngroups > _MOST_CURVES:
            raise DataError(
                f"by={by!r} gives {groups.ngroups:,} curves, and a picture takes at most "
                f"{_MOST_CURVES}. Choose a predictor with fewer values."
            )
        return [(dict(zip(by, key)), own) for key, own in groups]


def _levels(column: pd.Series) -> list[Any]:
    return list(getattr(column.dtype, "categories", []))


def picture_of(seen: Observed, x: str | None, by: Sequence[str] | None, level: float) -> Picture:
    """Against the predictor `x`. If that is None, against the only one that will do, or η."""
    if x in (by or []):
        raise ValueError(f"x and by both name {x!r}.")
    is_simple = len(seen.names) <= _CURVES and (
        seen.variables is None or not seen.variables.isna().any(axis=None)
    )
    sizes = {name: seen.size(name) for name in seen.names if is_simple and name not in (by or [])}
    free = sorted((name for name in sizes if sizes[name] > 1), key=lambda name: -sizes[name])
    along = x or next(iter(free), "")
    rest = [name for name in free if name != along]
    split = rest if by is None and prod(sizes[name] for name in rest) <= _CURVES else by or []
    if x is not None:
        return _against_predictor(seen, x, split, level)
    if along and {*rest} <= {*split} and not _LEVELS < sizes[along] < np.inf:
        with suppress(DataError):  # some formulas have no value between the rows that were fitted
            picture = _against_predictor(seen, along, split, level)
            if not picture.held:  # unasked, the points are the proportions that were observed
                return picture
    return _against_eta(seen, by or [], level)


def _against_predictor(seen: Observed, x: str, by: Sequence[str], level: float) -> Picture:
    """Curves in x, with any other predictors held and the points moved to match."""
    info, along = seen.design_info, seen.read(x)
    if len(levels := _levels(along)) > _MOST_LEVELS:
        raise DataError(f"{x!r} has {len(levels):,} levels; an axis takes at most {_MOST_LEVELS}.")
    typical = {name: seen.typical(name) for name in seen.names if name not in (x, *by)}
    held = {name: value for name, value in typical.items() if seen.size(name) > 1}
    rows = seen.rows.assign(x=(along.cat.codes if levels else along).astype(float))
    groups, offset = seen.groups(rows, by), None

    def new_rows(at: Any, key: dict[str, Any]) -> pd.DataFrame:
        own = [levels[int(code)] for code in at] if levels else at
        return pd.DataFrame(typical | key | {x: own})[seen.names]

    if info.encode(new_rows(rows.x[:1], groups[0][0])).offset is None:
        offset = float(np.average(rows.offset, weights=rows.trials))
        held |= {info.data_labels.offset: offset} if np.ptp(rows.offset) else {}
    is_logged = any(f"log{base}({x})" in name for name in info.names for base in ("", 2, 10))
    is_log = is_logged and not levels and rows.x.min() > 0
    # Where Wald limits fail they are profiled if that is quick, and otherwise left out.
    may_profile = 0 < len(levels) * len(groups) <= 12 and len(rows) <= 10 * FEW_ROWS
    series = []
    for key, own in groups:
        if levels:
            grid, places = np.unique(own.x, return_inverse=True)
        else:
            grid = _grid(own, is_log)
            places = bins(own.x, own.trials, keep_rows=not (seen.is_single or held))
        curve = _predicted(seen, new_rows(grid, key), offset, level, may_profile)
        points = pooled(places, own.x, own.y, own.trials)
        if is_log:
            points[0] = np.exp(means(places, np.log(own.x), own.trials))
        if held:
            reference = np.interp(points[0], grid, curve[0])
            points[1] = _moved(seen.estimate.link, own, places, points[1], reference)
        series.append((key, np.vstack([grid, curve]), points))
    return Picture(x, rows, series, held, levels, is_log)


def _grid(rows: pd.DataFrame, is_log: bool) -> Floats:
    grid = (np.geomspace if is_log else np.linspace)(rows.x.min(), rows.x.max(), _GRID)
    # Under separation the curve may be finite at one value of x alone.
    return np.union1d(grid, rows.x[np.isfinite(rows.eta)][:1] if np.isinf(rows.eta).any() else [])


@quietly()  # the picture shows the gaps, and its note explains them
def _predicted(
    seen: Observed, new: pd.DataFrame, offset: float | None, level: float, may_profile: bool
) -> Floats:
    """p and its limits at new rows."""
    method = None if may_profile else "wald"
    table = predict(seen.uncertainty, seen.design_info, new, level, method, None, offset)
    if seen.estimate.on_boundary and not may_profile:
        table[["lower", "upper"]] = np.nan
    return table[["probability", "lower", "upper"]].to_numpy().T


@np.errstate(all="ignore")
def _moved(
    link: Link, rows: pd.DataFrame, places: Indices, shares: Floats, reference: Floats
) -> Floats:
    """Points whose odds stand to the curve's as the observed odds stand to those fitted."""
    chances = np.exp(link.log_probabilities(rows.eta.to_numpy()))
    p, q = (means(places, chance, rows.trials) for chance in chances)
    up = reference * np.where(p > 0, shares / p, 1.0)
    down = (1 - reference) * np.where(q > 0, (1 - shares) / q, 1.0)
    return up / (up + down)


def _against_eta(seen: Observed, by: Sequence[str], level: float) -> Picture:
    """The link's own curve. Its band is that of the rows nearby, whose errors differ."""
    link, eta = seen.estimate.link, seen.rows.eta[np.isfinite(seen.rows.eta)]
    low, high = (eta.min(), eta.max()) if len(eta) else (0.0, 0.0)
    is_flat = high - low <= 1e-9 * (1 + abs(high))
    # Rows that separation sends to infinity are drawn beyond the ends of the curve.
    margin = 1.0 if is_flat else (high - low) / 8
    rows = seen.rows.assign(x=seen.rows.eta.clip(low - margin, high + margin))
    grid = np.linspace(low, high, min(len(eta), 1) if is_flat else _GRID)
    ends = link.clip(grid + np.outer([-1, 1], _typical_widths(seen, eta, grid, level)))
    curve = np.vstack([grid, link.probability(grid), np.sort(link.probability(ends), axis=0)])
    series = []
    for key, own in seen.groups(rows, by):
        places = bins(own.x, own.trials, keep_rows=not seen.is_single)
        sides = np.sign(own.eta) * np.isinf(own.eta)
        places = np.unique(3 * places + sides, return_inverse=True)[1]
        points = pooled(places, own.x, own.y, own.trials)
        if len(points[0]) < len(own) and not is_flat:
            # The curve bends within a bin, so put the point where it has the bin's mean p.
            p = means(places, link.probability(own.eta.to_numpy()), own.trials)
            inside = (p > min(link.limits) + 1e-9) & (p < min(max(link.limits), 1) - 1e-9)
            points[0, inside] = link.eta_at(p[inside])
        series.append((key, curve, points))
    return Picture(None, rows, series, {})


def _typical_widths(seen: Observed, eta: pd.Series, grid: Floats, level: float) -> Floats:
    """From the quadratic in η nearest to their squares, as a variance is with one predictor."""
    uncertainty, rows = seen.uncertainty, seen.estimate.rows
    errors = rows.column(lambda block: uncertainty.errors_from(block.X.row_squares))
    squares = pd.Series((uncertainty.quantiles(level, rows) * errors) ** 2)[eta.index].dropna()
    if seen.estimate.on_boundary or squares.empty:
        return np.full(len(grid), np.nan)
    domain = [eta.min(), eta.max() + (len(grid) == 1)]  # which must have some width
    quadratic, _ = Polynomial.fit(eta[squares.index], squares, 2, domain, full=True)
    return np.sqrt(np.maximum(quadratic(grid), squares.min() / 2))
