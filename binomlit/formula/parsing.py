"""A formula's response, terms and offsets. formulaic does the algebra of terms."""

import ast
import re
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from formulaic import Formula as TermAlgebra
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from binomlit.errors import DataError
from binomlit.formula.coding import Term
from binomlit.formula.expression import (
    Expression,
    hide,
    python_of,
    read_expression,
    reveal,
)

# Quoted text, which is left alone, or a backquoted name.
_QUOTED = re.compile(r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `([^`]*)` """, re.VERBOSE)
# In an outline: brackets that group terms, or a chain such as x.abs().round() or (a - b).dt.days.
_GROUP_OR_CHAIN = re.compile(
    r"(?<![\w)\]])(\(_*\))(?!\.)|[\w.]*(?:[(\[]_*[)\]])+(?:\.\w+(?:[(\[]_*[)\]])*)+"
)
# In an outline: a term of the sum that is strata(...), or is wholly in brackets.
_SUMMAND = re.compile(r"(?:^|(?<=\+))\s*(strata)?\((_*)\)\s*(?=[+-]|$)")
# A column of labels, which C() says are all meant as they are spelt.
_LABELS = re.compile(r"\s*(?:([\w.]+)|(?:C|factor|as_factor)\(\s*([\w.]+)\s*\))\s*")
# Expanding a formula into more products than this takes seconds.
MOST_PRODUCTS = 200_000


class GroupTerm(NamedTuple):
    """(terms | labels): the terms' coefficients vary between the combinations of the labels."""

    labels: tuple[Expression, ...]
    factors: tuple[Expression, ...] = ()
    terms: tuple[Term, ...] = (Term("Intercept", ()),)


class Formula(NamedTuple):
    records: tuple[Expression | None, ...]  # successes, trials, offset and weights
    factors: tuple[Expression, ...]
    terms: tuple[Term, ...]
    groups: tuple[GroupTerm, ...]
    is_stratified: bool  # whether the one group term is of strata, and not a random effect
    mentioned: tuple[str, ...]  # names that must be columns, even if they are then taken away


@lru_cache(maxsize=64)
def parse(text: str, columns: tuple[str, ...], trials: Any, offset: Any, weights: Any) -> Formula:
    """Read a formula, with the columns that `glm`'s arguments name. A "." stands for the rest."""
    hidden = _QUOTED.sub(lambda m: m[0] if m[1] is None else f" {hide(m[1])} ", text)
    hidden = re.sub(r"(?<=\w) \.(?=[^\W\d])", ".", hidden).replace("as.factor(", "as_factor(")
    # Inside brackets, ~ is Python's "not".
    cut = _outline(hidden).find("~") if "~" in _outline(hidden) else hidden.find("~")
    left, right = hidden[: max(cut, 0)].strip(), hidden[cut + 1 :]
    if not left or not right.strip():
        raise DataError(f"A formula has the form 'successes ~ predictors'; got {text!r}.")
    try:
        successes, totals = _response(left, columns)
        right, groups, is_stratified = _group_terms(right, columns)
        parts = [successes, totals, *(one for group in groups for one in group.labels)]
        taken = {trials, offset, weights, *(use.name for one in parts if one for use in one.uses)}
        free = [hide(name) for name in columns if name not in taken]
        factors, terms, offsets, mentioned = _predictors(right, columns, free)
        offsets += [hide(offset)] if offset is not None else []
        shift = read_expression(python_of(" + ".join(offsets)), columns) if offsets else None
    except (FormulaicError, SyntaxError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read the formula {text!r}: {reveal(cause).rstrip('.')}. A column name that "
            "has spaces or signs in it, or is a Python keyword, goes between `backquotes`."
        ) from error
    if totals and trials is not None:
        raise DataError("cbind(successes, failures) already gives the trials. Leave out trials=.")
    records = (successes, totals or _argument(trials), shift, _argument(weights))
    mentioned += [offset] if offset is not None else []
    return Formula(records, factors, terms, groups, is_stratified, tuple(mentioned))


def _argument(given: str | float | None) -> Expression | None:
    """The name of a column, or one number of trials."""
    if isinstance(given, float):
        return Expression("trials", (), repr(given))
    return None if given is None else Expression.of_column(given)


def _outline(text: str) -> str:
    """The text with all that is in quotes or brackets blanked."""
    text = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    depths = accumulate((mark in "([{") - (mark in ")]}") for mark in text)
    return "".join("_" if depth > (mark in "([{") else mark for mark, depth in zip(text, depths))


def _braced(text: str) -> str:
    """With each chain of methods in braces, without which formulaic would cut it short."""
    for match in reversed(list(_GROUP_OR_CHAIN.finditer(_outline(text)))):
        own = text[match.start() : match.end()]
        own = f"({_braced(own[1:-1])})" if match[1] else f"{{{own}}}"
        text = text[: match.start()] + own + text[match.end() :]
    return text


def _factor(text: str, columns: tuple[str, ...]) -> Expression:
    """A column, whose name may have dots in it, or Python, such as log(x) or visit.dt.year."""
    name, owners = reveal(text), (f"{column}." for column in columns)
    if name in columns or (re.fullmatch(r"[\w.]+", text) and not any(map(name.startswith, owners))):
        return Expression.of_column(name)
    return read_expression(python_of(text), columns)


def _response(text: str, columns: tuple[str, ...]) -> tuple[Expression, Expression | None]:
    """The successes, and the trials if cbind gives them."""
    match None if reveal(text) in columns or re.fullmatch(r"[\w.]+", text) else python_of(text):
        case ast.BinOp(op=ast.Add() | ast.Div()):
            raise DataError(
                f"The response {reveal(text, quote=True)!r} is not a count of successes. Write "
                "'successes ~ ...' with trials=, or 'cbind(successes, failures) ~ ...'. "
                "If the arithmetic is meant, put it inside I()."
            )
        case ast.Call(ast.Name("cbind"), [successes, failures], []):
            trials: ast.expr = ast.BinOp(successes, ast.Add(), failures)
            match failures:
                case ast.BinOp(whole, ast.Sub(), part) if ast.dump(part) == ast.dump(successes):
                    trials = whole
            return read_expression(successes, columns), read_expression(trials, columns)
        case ast.Call(ast.Name("cbind")):
            raise DataError("cbind takes two columns: cbind(successes, failures).")
        case ast.Set([braced]):
            return read_expression(braced, columns), None
    return _factor(text, columns), None


def _group_terms(text: str, columns: tuple[str, ...]) -> tuple[str, tuple[GroupTerm, ...], bool]:
    """The right-hand side without its group terms; those terms; and whether they are strata."""
    groups: list[GroupTerm] = []
    strata: tuple[Expression, ...] = ()
    for summand in reversed(list(_SUMMAND.finditer(_outline(text)))):
        inside = text[slice(*summand.span(2))]
        bar = _outline(inside).find("|")
        if summand[1]:
            strata = _labels(inside, ",") + strata
        elif bar >= 0:
            groups[:0] = _random_terms(inside[:bar], inside[bar + 1 :], columns)
        else:
            continue
        text = text[: summand.start()].removesuffix("+") + text[summand.end() :]
    if strata and groups:
        raise DataError("A formula can have strata() or random effects, but not both.")
    # The strata stand in for the intercept, so factors are coded as they are beside one.
    rest = text + " + 1" if strata or not text.strip() else text
    return rest, (GroupTerm(strata),) if strata else tuple(groups), bool(strata)


def _random_terms(left: str, right: str, columns: tuple[str, ...]) -> list[GroupTerm]:
    """(1 | a/b) stands for (1 | a) + (1 | a:b)."""
    if right.startswith("|"):
        raise DataError(
            "Write '|' once. For an intercept and a slope that are not correlated, give each a "
            "term of its own: (1 | g) + (0 + x | g)."
        )
    factors, terms, offsets, _ = _predictors(left, columns, [])
    if offsets or not terms:
        raise DataError("Before '|' come the terms that vary by group, as in (1 + x | g).")
    nested = accumulate(_labels(part, ":") for part in right.split("/"))
    return [GroupTerm(labels, factors, terms) for labels in nested]


def _labels(text: str, separator: str) -> tuple[Expression, ...]:
    found = [_LABELS.fullmatch(part) for part in text.split(separator)]
    if not all(found):
        raise DataError(
            f"Groups are named by columns, as in strata(a, b), (1 | a), (1 | a:b) or (1 | a/b); "
            f"got {reveal(text, quote=True).strip()!r}. Add the labels to the table as a column."
        )
    return tuple(
        Expression.of_column(reveal(one[1] or one[2]), "grouping" if one[1] else "declared")
        for one in filter(None, found)
    )


def _predictors(text: str, columns: tuple[str, ...], free: list[str]) -> tuple[Any, ...]:
    """The factors and terms of a right-hand side, the text of its offsets, and its bare names."""
    text, context = f"~ {_braced(text)}", {"__formulaic_variables_available__": free}
    tokens = list(DefaultFormulaParser().get_tokens(text))
    operators = "".join(token.token for token in tokens if token.kind.value == "operator")
    if "|" in operators or any(token.token.startswith("strata(") for token in tokens):
        raise DataError(
            "A random effect or strata() is added as a term of its own, in brackets: "
            "'y ~ x + (1 + x | g)' or 'y ~ x + strata(g)'."
        )
    _count_products(DefaultFormulaParser().get_ast(text, context=context), len(free))
    factors: dict[str, Expression] = {}
    offsets, terms = [], []
    for term in TermAlgebra(text, _context=context):
        literals = [one.expr for one in term.factors if one.eval_method.value == "literal"]
        texts = [one.expr for one in term.factors if one.expr not in literals]
        if len(term.factors) == 1 and re.fullmatch(r"offset\(_+\)", _outline(term.factors[0].expr)):
            offsets.append(texts[0].removeprefix("offset"))
            continue
        own = {one.label: one for one in (_factor(text, columns) for text in texts)}
        factors |= own
        places = tuple(map(list(factors).index, own))
        terms.append(Term(":".join(own) or "Intercept", places, prod(map(float, literals))))
    bare = (_factor(token.token, columns) for token in tokens if token.kind.value == "name")
    mentioned = [use.name for one in bare for use in one.uses]
    return tuple(factors.values()), tuple(terms), offsets, mentioned


def _count_products(node: Any, free: int) -> int:
    """A bound on the work of expanding the formula, whose powers are checked meanwhile."""
    total = 0
    # A long sum is a deep tree, so its left edge is followed by a loop.
    while getattr(node, "args", None) and node.operator.symbol in "~+-":
        node, *others = node.args
        total += sum(_count_products(other, free) for other in others)
    if not hasattr(node, "operator"):
        return total + 1
    symbol, sizes = node.operator.symbol, [_count_products(a, free) for a in node.args]
    if symbol in ("^", "**"):
        base, power = (reveal(str(side), quote=True) for side in node.args)
        if not hasattr(node.args[0], "operator"):
            raise DataError(
                f"In a formula {base}{symbol}{power} means {base} crossed with itself, which is "
                f"only {base}. For the power, write I({base}**{power})."
            )
        total += sizes[0] ** min(int(power), 20) if power.isdecimal() else 1
    else:
        total += free if symbol == "." else prod(sizes) + (sum(sizes) if symbol == "*" else 0)
    if total > MOST_PRODUCTS:
        raise DataError(
            f"The formula expands into more than the limit of {MOST_PRODUCTS:,} products. "
            "Use interactions of a lower order."
        )
    return total
