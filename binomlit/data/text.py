"""What a spreadsheet leaves in text: numbers, two spellings of a level, and rows of totals."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from binomlit.data.column import Column, is_number
from binomlit.data.labels import Labels
from binomlit.data.matrix import Floats, Indices, Mask
from binomlit.data.table import Table, folded

_DIGITS = r"[-+−]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"[$€£]?\s*{_DIGITS}\s*(?:[%$€£*]|(?<=\s)[^\W\d][^\s\d]{{0,5}})?", re.I)
_BOUND = rf"[<>≤≥~]=?\s*{_DIGITS}"
_PLACEHOLDER = r"(?i:[-–—.?*]*|n[./]?[ad]\.?|nan|null|none|missing|unknown|#.*[!?a0])"
_THOUSANDS = r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"
# What to say of a cell where a number belongs, by the first pattern that it matches.
_COMPLAINTS = {
    _THOUSANDS: (
        "{0!r} is a number held as text. Read the file with decimal=',' and thousands='.' if the "
        "point marks thousands, or with decimal='.' if it does not."
    ),
    r"(?ai)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?": (
        "{0!r} is a number held as text. Convert the column, as pandas.to_numeric does."
    ),
    _BOUND: "{0!r} is text: a bound, not a number. Decide what number stands for it.",
    _PLACEHOLDER: (
        "{0!r} is text, not a number. If it marks a missing value, read the file with "
        "na_values=[{0!r}]."
    ),
    rf"(?=.*,)(?!.*[\s'’]){_DIGITS}": (
        "{0!r} is a number held as text. Read the file with decimal=',' if that is a decimal "
        "comma, or with thousands=',' if it is not."
    ),
    rf"(?=.*[.\s'’]){_DIGITS}": (
        "{0!r} is a number held as text. Remove the marks between its thousands."
    ),
    "(?s).*": "{0!r} is text, not a number. Leave only the number in the cell, with no unit.",
}


def looks_numeric(column: Column) -> bool:
    """Whether numbers are at least half of the different values that say anything.

    "<25" and "n/a" fit a column of numbers and one of labels alike, so they are not counted.
    Some 200 values are enough to tell.
    """
    levels = column.levels_in_use()
    cells = [str(level).strip() for level in levels[:: 1 + len(levels) // 200]]
    telling = [cell for cell in cells if not re.fullmatch(f"{_BOUND}|{_PLACEHOLDER}", cell)]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in telling)
    return numbers > 0 and 2 * numbers >= len(telling)


def read_as_numbers(column: Column) -> tuple[Floats, Mask]:
    """The numbers, nan where there is none; and the cells that keep the column from being such."""
    cells = np.array([float(c) if is_number(c) else str(c) for c in column.levels], dtype=object)
    numbers = column.per_row(pd.to_numeric(cells, errors="coerce").astype(float), np.nan)
    text = column.where(lambda cell: not is_number(cell))
    commas = column.where(lambda cell: re.fullmatch(r"[-+−]?\d+,\d+", str(cell)))
    thousands = text & column.where(lambda cell: re.fullmatch(_THOUSANDS, str(cell)))
    # One 1.000 leaves every 62,5 as text too, and is the cell to ask about.
    causes = text & np.isnan(numbers) & ~commas, thousands, commas
    return numbers, next(filter(np.any, causes), text)


def why_not_a_number(cell: Any) -> str:
    if not isinstance(cell, str):
        return f"{cell!r} is not a real number. Convert it to one."
    pattern = next(one for one in _COMPLAINTS if re.fullmatch(one, cell.strip()))
    return _COMPLAINTS[pattern].format(cell)


def spelling_clash(column: Column) -> tuple[int, str] | None:
    """The first row whose level differs from a tidier or commoner one only in spelling, and how."""
    levels = column.levels_in_use() if column.kind in ("text", "category") else []
    keys = {level: folded(str(level)).rstrip(".,;") for level in levels}
    if len(set(keys.values())) == len(keys):
        return None
    commonest = [level for level, _ in Counter(column.series().dropna()).most_common()]
    ranked = sorted(commonest, key=lambda level: str(level) != " ".join(str(level).split()))
    usual = {keys[level]: level for level in reversed(ranked)}
    row = int(column.where(lambda level: usual.get(keys.get(level, "")) != level).argmax())
    cell, other = column.cell(row), usual[keys[column.cell(row)]]
    squeezed = {"".join(str(level).casefold().split()) for level in (cell, other)}
    how = "case or spaces" if len(squeezed) == 1 else "a stray mark or the form of a letter"
    return row, f"{cell!r} differs from {other!r} only in {how}. Spell them alike."


_ALONE = re.compile(r"\W*((grand|sub)?\W*(totals?|sum)(\W*all)?|all|overall)\W*", re.I)
_AMONG_WORDS = re.compile(r"(\b|_)((sub)?totals?|sum|all|overall|both|combined)(\b|_)", re.I)


def require_no_total(table: Table, data_labels: Labels, successes: Floats, trials: Floats) -> None:
    """Refuse a row whose label and counts both say that it is a total of other rows."""
    rows = np.arange(len(trials))
    # A total is larger than the rows that it adds up, so only the largest are searched at first.
    larger = rows[trials >= 2 * trials.min(where=trials > 0, initial=np.inf)]
    largest = larger[np.argpartition(trials[larger], -64)[-64:]] if len(larger) > 64 else larger
    if len(rows) < 3 or not len(largest) or not _marks(table, data_labels, largest):
        return
    marks, counts = _marks(table, data_labels, rows), np.column_stack([successes, trials])
    marked = np.isin(rows, list(marks))
    own, rest = counts[marked].sum(axis=0), counts[~marked].sum(axis=0)
    # Subtotals, margins and a grand total each add all the other rows once more.
    times = round(own[1] / rest[1]) if rest[1] else 0
    is_multiple = times and len(marks) < len(rows) - 1 and np.allclose(own, times * rest, 1e-12)
    running = np.cumsum(np.vstack([[0, 0], counts * ~marked[:, None]]), axis=0)
    for row, (name, label) in sorted(marks.items()):
        is_half = _ALONE.fullmatch(label) and 2 * trials[row] >= trials.sum()
        # Or it adds up two or more unmarked rows just above it, or just below.
        adds_up = (np.abs(running - running[row]) == counts[row]).all(axis=1) & (trials[row] > 0)
        if is_multiple or is_half or (np.abs(np.flatnonzero(adds_up) - row - 0.5) > 2).any():
            raise data_labels.error(
                row,
                name,
                f"{label!r} seems to mark a total of the other rows. Leave the row out, or give "
                "it another label if it is a group of its own.",
            )


def _marks(table: Table, data_labels: Labels, rows: Indices) -> dict[int, tuple[str, str]]:
    """The column and label of those rows that are called something like a total."""
    return {
        row: (name, cell)
        for name, cells in table.text_in(data_labels.in_input(rows))
        for row, cell in zip(rows.tolist(), cells)
        if isinstance(cell, str) and _AMONG_WORDS.search(cell)
    }
