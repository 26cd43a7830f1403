"""One check under way: its sides lined up entry by entry, then a quiet line or an error."""

import ast
import inspect
import linecache
import math
import re
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from html import escape
from numbers import Rational
from types import FrameType
from typing import Any, NoReturn

import mpmath
import sympy as sp
from IPython.display import display

from binomlit.book.typeset import latex

RECORD_KEY = "binomlit_check"
"""Where, in the metadata of a notebook output, a check that passed leaves its record."""

_LONGEST_SIDE = 36  # characters, so that a typeset side, which cannot wrap, fits on a phone


class CheckFailed(AssertionError):
    """A claim did not hold. `claim` is its label, and `sides` names the values compared."""

    def __init__(self, claim: str, reason: str, **sides: Any) -> None:
        super().__init__(claim, reason)
        self.claim, self.reason, self.sides = claim, reason, sides

    def __str__(self) -> str:
        sides = "".join(f"\n  {name:>10}: {value}" for name, value in self.sides.items())
        return f"{self.claim}: {self.reason}{sides}"

    def _repr_html_(self) -> str:
        sides = "".join(f"<br>{name}: {_html(value)}" for name, value in self.sides.items())
        return (
            '<p class="check failed" role="alert" '
            'style="color:var(--pst-color-danger,#d72d47);overflow-x:auto">'
            f'<b style="color:inherit">✗ failed</b> {_html(self.claim)} {_html(self.reason)}'
            f"{sides}</p>"
        )

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback. The cell still ends in an error."""
        display(self)
        return [" ".join(f"CheckFailed: {self}".split())]


# One entry from each side, and its position as words for a message.
Pair = tuple[Any, Any, str]


@dataclass(frozen=True)
class Verdict:
    """A check's claim, how its sides are read, and the two ways in which it can end."""

    claim: str
    note: str = ""
    illustration: bool = False
    internal: bool = False
    written: tuple[str, ...] = field(default_factory=lambda: _written_sides(sys._getframe(3)))

    def pairs(self, left: Any, right: Any, *, rounded: bool) -> list[Pair]:
        """Pair the entries, as numbers if they may be `rounded` and otherwise exactly.

        A scalar on the right stands for all; nothing else broadcasts.
        """
        if len(set(self.written)) == 1 or (left is right and not isinstance(left, Hashable)):
            raise ValueError(f"{self.claim}: the two sides are one and the same")
        lefts, rights = entries(left), entries(right)
        if not lefts or not rights:
            self.failed("there is nothing to compare", left=left, right=right)
        if () in rights:
            rights = dict.fromkeys(lefts, rights[()])
        if lefts.keys() != rights.keys():
            shapes = [tuple(i + 1 for i in max(side)) for side in (lefts, rights)]
            self.failed("the two sides differ in shape", left=shapes[0], right=shapes[1])
        read = self._number if rounded else self._exact
        places = {index: f" at {list(index)}" if index else "" for index in lefts}
        return [(read(lefts[i], at), read(rights[i], at), at) for i, at in places.items()]

    def _exact(self, value: Any, where: str) -> Any:
        """The entry as a SymPy object, or as text. A float is refused."""
        if is_rounded(value):
            raise ValueError(
                f"{self.claim}: {value}{where} holds a floating-point number. "
                "Use sp.Rational, or check.numerical."
            )
        return value if value is None or isinstance(value, str) else sp.sympify(value, strict=True)

    def _number(self, value: Any, where: str) -> Any:
        """The entry as a float or an mpmath number. A nan fails the check."""
        # mpmath keeps the digits, and the range, that a float would lose.
        if isinstance(value, sp.Basic) and value.is_extended_real and value.is_number:
            value = mpmath.mpf(value.evalf(50)) if value.is_finite else float(value)
        elif not isinstance(value, mpmath.mpf):
            value = math.nan if value is None else float(value)
        if value != value:
            self.failed(f"a side is nan{where}")
        return value

    def relation(self, left: Any, sign: str, right: Any, values: str = "") -> list[Any]:
        """What was compared: each side itself if it is exact and short, or else as it was typed.

        Where that leaves only a name on the right, its `values` follow.
        """
        sides = [_if_short(left), _if_short(right)]
        if self.written and sides[0] == sides[1]:  # x = x would not say where either side came from
            sides[0] = None
        typed = [text if len(text) < 48 else f"{text[:40]}…" for text in self.written] or "……"
        first, second = (text if side is None else side for side, text in zip(sides, typed))
        is_name = values and isinstance(second, str) and re.search("[a-df-zA-Z…]", second)
        return [first, sign, second, values] if is_name else [first, sign, second]

    def passed(self, strength: str, detail: str = "", relation: Sequence[Any] = ()) -> None:
        """Show the line, which holds nothing that could differ between machines."""
        strength = "illustration, " * self.illustration + "internal, " * self.internal + strength
        text = "; ".join(part for part in (self.note, detail) if part)
        compared = " ".join(map(str, relation))
        shown = (escape(part) if i % 2 else _html(part) for i, part in enumerate(relation))
        html = (
            f'<p class="check" data-claim="{escape(self.claim)}"><b>✓ {strength}</b> '
            f'<span class="claim">{escape(self.claim)}</span> '
            f'<span class="compared">{" ".join(shown)}</span> '
            f'<span class="detail">{escape(text)}</span></p>'
        )
        plain = f"✓ {strength} [{self.claim}] {' · '.join(filter(None, [compared, text]))}"
        record = {
            "claim": self.claim,
            "strength": strength,
            "detail": text,
            "compared": compared,
            "internal": self.internal,
        }
        display(
            _Line({"text/plain": plain, "text/html": html}), raw=True, metadata={RECORD_KEY: record}
        )

    def failed(self, reason: str, **sides: Any) -> NoReturn:
        raise CheckFailed(self.claim, f"{reason} ({self.note})" if self.note else reason, **sides)


def _written_sides(caller: FrameType) -> tuple[str, ...]:
    """The two sides as they stand in the call, if `linecache` has its source."""
    source = "".join(linecache.getlines(caller.f_code.co_filename))
    place: Any = inspect.getframeinfo(caller, context=0).positions
    call = source and ast.get_source_segment(source, place) or ""
    if not re.match(r"(\w+\.)*(proved|exact|numerical|simulated|less)\((?!\s*\*)", call):
        return ()
    sides = ast.parse(call).body[0].value.args[1:3]  # type: ignore[attr-defined]
    texts = [ast.unparse(side) for side in sides if not isinstance(side, ast.Starred)]
    return tuple(texts) if len(texts) == 2 else ()


def _if_short(side: Any) -> Any:
    """The side as one SymPy object, if it is short and holds no float or text; otherwise None."""
    values = list(entries(side).values())
    if len(values) > 6 or not all(isinstance(v, sp.Expr | Rational) for v in values):
        return None
    whole = sp.Tuple(*values) if len(values) > 1 else sp.sympify(values[0])
    return None if is_rounded(whole) or len(str(whole)) > _LONGEST_SIDE else whole


def _html(value: Any) -> str:
    """SymPy objects are typeset. Anything else is code, where MathJax does not look."""
    if isinstance(value, sp.Expr | sp.Tuple):
        return f'<span class="math">\\({escape(latex(value))}\\)</span>'
    return f"<code>{escape(str(value))}</code>"


def entries(value: Any) -> dict[tuple[int, ...], Any]:
    """Index the scalars in a scalar, sequence, array, table or SymPy matrix by position."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, sp.MatrixBase) and 1 in value.shape:
        value = list(value)  # SymPy has no vectors, only matrices of one column or row
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return {(): value}
    return {
        (i, *index): entry for i, part in enumerate(value) for index, entry in entries(part).items()
    }


def is_rounded(value: Any) -> bool:
    """Whether the value is, or holds, a floating-point number."""
    holds_one = isinstance(value, sp.Basic) and value.has(sp.Float)
    return holds_one or isinstance(value, float | complex | mpmath.mpf)


class _Line(dict):
    """An output by MIME type. Outside a notebook it is printed, as its plain text."""

    def __str__(self) -> str:
        return self["text/plain"]
