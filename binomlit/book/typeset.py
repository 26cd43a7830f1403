"""Results as a reader should see them: equations, numbers in prose, and tables."""

import math
import re
from collections.abc import Mapping
from html import escape
from numbers import Integral, Real
from typing import Any

import sympy as sp
from IPython.display import display
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Text(str):
    """A string that a notebook shows without quotes."""

    __repr__ = str.__str__


def equation(*sides: Any) -> None:
    r"""Typeset ``a = b = ...``, where each side is a LaTeX string or a SymPy expression.

    For instance, ``equation(r"\ell'(\eta)", sp.diff(loglik, eta))``.
    """
    text = " = ".join(side if isinstance(side, str) else latex(side) for side in sides)
    display({"text/latex": rf"$\displaystyle {text}$", "text/plain": text}, raw=True)


def num(value: Any, digits: int = 3, *, sig: int | None = None, percent: bool = False) -> str:
    """Write a number for prose, to `digits` decimal places or `sig` significant figures.

    Examples
    --------
    >>> num(-60.71745), num(12000), num(0.9512, 1, percent=True), num(1.234e-7, sig=2)
    (−60.717, 12,000, 95.1%, 1.2 × 10⁻⁷)
    """
    number = float(value) * (100 if percent else 1)
    if sig is None or not math.isfinite(number):
        text = f"{number:z,.{0 if isinstance(value, Integral) else digits}f}".replace("inf", "∞")
    else:
        mantissa, power = f"{number:.{sig - 1}e}".split("e")
        if -4 <= int(power) < 6:
            text = f"{float(f'{mantissa}e{power}'):z,.{max(sig - 1 - int(power), 0)}f}"
        else:
            text = f"{mantissa} × 10{str(int(power)).translate(_SUPERSCRIPTS)}"
    return _Text(text.replace("-", "−") + "%" * percent)


def table(
    columns: Any, digits: int | Mapping[str, int] = 3, *, sig: int | None = None, index: bool = True
) -> None:
    """Show a dict of columns, or a pandas DataFrame, as a table.

    Floats are rounded as by `num`; `digits` may give the places by column. SymPy expressions,
    and ``$...$`` in text, are typeset. A frame's index is shown unless it only counts the rows.
    """
    shown = {name: list(values) for name, values in columns.items()}
    labels = getattr(columns, "index", None)
    if index and labels is not None and list(labels) != list(range(len(labels))):
        shown = {labels.name or "": list(labels), **shown}
    places = digits if isinstance(digits, Mapping) else dict.fromkeys(shown, digits)
    texts = [
        [str(name), *(_cell(value, places.get(name, 3), sig) for value in values)]
        for name, values in shown.items()
    ]
    sides = [
        "left" if all(type(v) is str and re.search("[a-zA-Z]{2}", v) for v in values) else "right"
        for values in shown.values()
    ]
    header, *body = zip(*texts, strict=True)
    rows = "".join(_row(row, sides, "td") for row in body)
    html = (
        f'<div class="book-table"><table><thead>{_row(header, sides, "th")}</thead>'
        f"<tbody>{rows}</tbody></table></div>"
    )
    plain = "\n".join(" | ".join(row) for row in (header, *body))
    display({"text/html": html, "text/plain": plain}, raw=True)


def _cell(value: Any, digits: int, sig: int | None) -> str:
    if isinstance(value, sp.Basic | sp.MatrixBase) and not isinstance(value, sp.Float):
        return f"${latex(value)}$"
    if isinstance(value, Real) and not isinstance(value, bool):
        return num(value, digits, sig=None if isinstance(value, Integral) else sig)
    return "" if value is None else str(value)


def _row(texts: tuple[str, ...], sides: list[str], tag: str) -> str:
    marked = (re.sub(r"\$(.+?)\$", r'<span class="math">\\(\1\\)</span>', escape(t)) for t in texts)
    cells = (f'<{tag} style="text-align:{s}">{text}</{tag}>' for text, s in zip(marked, sides))
    return f"<tr>{''.join(cells)}</tr>"


def latex(expression: Any) -> str:
    r"""LaTeX as a textbook would write it: y − mp, 1 − p and g′(p).

    Examples
    --------
    >>> y, m, p = sp.symbols("y m p")
    >>> print(latex(sp.factor(y / p - (m - y) / (1 - p))))
    \frac{y - m p}{p \left(1 - p\right)}
    """
    return _TextbookPrinter().doprint(expression)


class _TextbookPrinter(LatexPrinter):
    def _as_ordered_terms(self, expr: Any, order: Any = None) -> list[Any]:
        terms = super()._as_ordered_terms(expr, order)
        first = next((t for t in terms if not t.could_extract_minus_sign()), terms[0])
        return sorted(terms, key=lambda term: term is not first)

    def _print_Mul(self, expr: Any) -> str:
        if isinstance(expr, sp.Mul) and expr.as_coeff_Mul()[0].is_negative:
            for factor in expr.args:
                base, power = factor.as_base_exp()
                if base.is_Add and (base + 1).is_Symbol and power.is_Integer and power.is_odd:
                    others = (other for other in expr.args if other is not factor)
                    return self._print(sp.Mul(-1, *others, (-base) ** power))
        return super()._print_Mul(expr)

    def _print_log(self, expr: Any, exp: str | None = None) -> str:
        if exp is None and isinstance(expr.args[0], sp.binomial):
            return rf"\log{self._print(expr.args[0])}"
        return super()._print_log(expr, exp)

    def _print_Derivative(self, expr: Any) -> str:
        function, order = expr.expr, expr.derivative_count
        is_plain = isinstance(function, AppliedUndef) and len(function.args) == 1
        if not (is_plain and function.args[0].is_Symbol and order in (1, 2, 3)):
            return super()._print_Derivative(expr)
        name, primes = self._print(sp.Symbol(function.name)), "'" * order
        return f"{name}{primes}({self._print(function.args[0])})"
