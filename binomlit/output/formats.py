"""A summary as plain text, HTML, Markdown and LaTeX, in each of which any text stays text."""

import html
import math
import os
import re
import textwrap
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

WIDTH = 80
# On screen, a longer table shows only its first and last rows. The exports are always whole.
MOST_SHOWN = 60
NAME_STYLE = "padding:.25em .4em;text-align:left;min-width:6em"
NUMBER_STYLE = "padding:.25em .4em;text-align:right;white-space:nowrap"


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `Fit.summary` returns. It prints as text, and shows as a table in a notebook.

    Attributes
    ----------
    table : DataFrame
        The numbers, unrounded.
    title : str
        The model's name and formula.
    facts : tuple of str
        The lines above the table.
    notes : tuple of str
        The lines below it.
    """

    title: str
    facts: tuple[str, ...]
    table: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        cells = self._cells(_one_line, most=MOST_SHOWN)
        rows = [[name, *map(_ascii, numbers)] for name, *numbers in cells]
        above = [_wrapped(line) for line in (self.title, *map(_ascii, self.facts))]
        parts = [above, ["  ".join(row) for row in _padded(rows)], [*map(_wrapped, self.notes)]]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            numbers = "".join(f'<{tag} style="{NUMBER_STYLE}">{cell}</{tag}>' for cell in cells[1:])
            return f'<tr><th style="{NAME_STYLE}">{cells[0]}</th>{numbers}</tr>'

        head, *body = self._cells(_html, most=MOST_SHOWN)
        above = "<br>".join([f"<strong>{_html(self.title)}</strong>", *map(_html, self.facts)])
        below = "".join(f"<p>{_html(note)}</p>" for note in self.notes)
        return (
            '<div class="binomlit-summary tex2jax_ignore mathjax_ignore" '
            f'style="max-width:44em;overflow-wrap:anywhere"><p>{above}</p>'
            '<div style="overflow-x:auto;margin-bottom:.6em" tabindex="0">'
            '<table class="dataframe" style="font-size:min(1em,3vw);margin-left:0;'
            'overflow-wrap:normal;table-layout:auto">'
            f"<thead>{line(head, 'th')}</thead>"
            f"<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table></div>{below}</div>"
        )

    def to_markdown(self, digits: int | None = None) -> str:
        """A pipe table with its heading and notes, to `digits` significant digits."""
        head, *body = _padded(self._cells(_markdown, digits))
        rule = [":".ljust(len(head[0]), "-"), *(":".rjust(len(cell), "-") for cell in head[1:])]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
        above = [f"**{_markdown(self.title)}**", " ".join(map(_markdown, self.facts))]
        return "\n\n".join([*above, table, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self, digits: int | None = None) -> str:
        """A `table` environment with its caption and notes. It needs no LaTeX package."""
        cells = _padded(self._cells(_latex, digits))
        head, *body = (" & ".join(row) + r" \\" for row in cells)
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(self.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
            *(r"\hline", head, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\par\smallskip\raggedright\footnotesize",
            *map(_latex, (*self.facts, *self.notes)),
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def to_word(self, path: Any, digits: int | None = None) -> None:
        """Write a .docx file with the heading, the table and the notes."""
        import docx
        from docx.enum.text import WD_ALIGN_PARAGRAPH

        document, cells = docx.Document(), self._cells(_one_line, digits)
        document.add_paragraph(_one_line(self.title), "Caption")
        table = document.add_table(len(cells), len(cells[0]), "Light List")
        for row, texts in zip(table.rows, cells):
            for column, (cell, text) in enumerate(zip(row.cells, texts)):
                cell.paragraphs[0].add_run(text).bold = texts is cells[0]
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT if column else None
        document.add_paragraph(_one_line(" ".join((*self.facts, *self.notes))))
        document.save(path if hasattr(path, "write") else os.fspath(path))

    def _cells(
        self, escape: Callable[[str], str], digits: int | None = None, most: float = math.inf
    ) -> list[list[str]]:
        """The heading and the rows."""
        columns = list(self.table.columns)
        heading = ["", *(column.replace("p_value", "p") for column in columns)]
        rows = [
            [name, *(_cell(*each, digits or 4) for each in zip(columns, values))]
            for name, *values in self.table.itertuples()
        ]
        if len(rows) > most:
            rows[20:-20] = [[f"({len(rows) - 40:,} more)", *["..."] * len(columns)]]
        return [[escape(cell) for cell in row] for row in (heading, *rows)]


def that_apply(*notes: tuple[Any, str]) -> tuple[str, ...]:
    """Of pairs of a condition and a note, the notes whose conditions hold."""
    return tuple(note for applies, note in notes if applies)


def _cell(column: str, value: Any, digits: int) -> str:
    if isinstance(value, str):
        return value
    return p_value(value) if column == "p_value" else number(value, digits)


def number(value: float, digits: int = 4) -> str:
    size = f"{abs(value):#.{digits}g}".replace(".e", "e").removesuffix(".").replace("inf", "∞")
    return f"−{size}" if value < 0 else size


def p_value(value: float, decimals: int = 4) -> str:
    least = 10.0**-decimals
    return f"<{least:.{decimals}f}" if value < least else f"{value:.{decimals}f}"


def indented(text: str, escape: Callable[[str], str]) -> str:
    """The escaped text, set in from the margin in a way that its format keeps."""
    forms: dict[Any, str] = {
        _html: '<span style="font-weight:normal;margin-left:1em">{}</span>',
        _markdown: "&emsp;{}",
        _latex: r"\quad {}",
    }
    return forms.get(escape, "  {}").format(escape(text))


def _ascii(cell: str) -> str:
    return cell.replace("−", "-").replace("∞", "inf")


def _html(text: str) -> str:
    # Notebooks look for mathematics in the text of an output, but not across the end of a tag.
    escaped = html.escape(_one_line(text))
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _wrapped(text: str) -> str:
    return textwrap.fill(_one_line(text), WIDTH, break_on_hyphens=False)


def _padded(rows: list[list[str]]) -> list[list[str]]:
    first, *rest = (max(3, *map(len, column)) for column in zip(*rows))
    return [[row[0].ljust(first), *map(str.rjust, row[1:], rest)] for row in rows]


def _one_line(text: str) -> str:
    """Line breaks and a terminal's control codes become spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_{}\[\]<>|$&~#@^]|:(?=//))", r"\\\1", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.title() if letter.isupper() else name.lower()}$"


_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After a line break, a bracket or a star would be read as part of the command.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "−": "$-$",
    "∞": r"$\infty$",
    "²": "$^2$",
    "³": "$^3$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    # pdfLaTeX reads accented Latin letters as they are, but not Greek ones.
    **{letter: _greek(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}
