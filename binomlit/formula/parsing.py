"""A formula's response, terms and offsets. formulaic does the algebra of terms."""

import ast
import re
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from formulaic import Formula as TermAlgebra
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from binomlit.errors import DataError
from binomlit.formula.expression import Expression, Use, dotted_name, hide, read_expression, reveal

# Quoted text, which is left alone, or a backquoted name.
_QUOTED = re.compile(r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `([^`]*)` """, re.VERBOSE)
# In an outline: brackets that group terms, and a chain such as x.abs().round() or (a - b).dt.days.
_GROUP = re.compile(r"(?<![\w)\]])\((_*)\)(?!\.)")
_CHAIN = re.compile(r"[\w.]*(?:[(\[]_*[)\]])+(?:\.\w+(?:[(\[]_*[)\]])*)+")
# In an outline: a term of the sum that is strata(...), or is wholly in brackets.
_SUMMAND = re.compile(r"(?:^|(?<=\+))\s*(strata)?\((_*)\)\s*(?=[+-]|$)")
# A column of labels, which C() says are all meant as they are spelt.
_LABELS = re.compile(r"\s*(?:([\w.]+)|(?:C|factor|as_factor)\(\s*([\w.]+)\s*\))\s*")
# Expanding a formula into more products than this takes seconds.
MOST_PRODUCTS = 200_000


class Term(NamedTuple):
    """A product of factors, given by their places in the formula. The intercept has none."""

    label: str
    factors: tuple[int, ...]
    scale: float = 1.0


class GroupTerm(NamedTuple):
    """(terms | columns): the terms' coefficients vary between the combinations of the columns."""

    uses: tuple[Use, ...]
    factors: tuple[Expression, ...] = ()
    terms: tuple[Term, ...] = (Term("Intercept", ()),)


class Formula(NamedTuple):
    response: Expression
    trials: Expression | None  # from cbind(successes, failures)
    offsets: tuple[Expression, ...]
    factors: tuple[Expression, ...]
    terms: tuple[Term, ...]
    mentioned: tuple[str, ...]  # the bare names on the right, even those that are taken away
    groups: tuple[GroupTerm, ...]
    is_stratified: bool  # whether the one group term is of strata, and not a random effect


@lru_cache(maxsize=64)
def parse(text: str, columns: tuple[str, ...], reserved: tuple[str | None, ...] = ()) -> Formula:
    """Read a formula. A "." stands for each column that is neither response nor `reserved`."""
    hidden = _hide_names(text)
    outline = _outline(hidden)
    # Inside brackets, ~ is Python's "not".
    cut = outline.find("~") if "~" in outline else hidden.find("~")
    if cut < 0 or not hidden[:cut].strip() or not hidden[cut + 1 :].strip():
        raise DataError(f"A formula has the form 'successes ~ predictors'; got {text!r}.")
    try:
        response, trials = _response(hidden[:cut].strip(), columns)
        rest, groups, is_stratified = _group_terms(hidden[cut + 1 :], columns)
        parts = [part for part in (response, trials, *groups) if part]
        taken = {*reserved, *(use.name for part in parts for use in part.uses)}
        free = [hide(name) for name in columns if name not in taken]
        offsets, factors, terms, mentioned = _predictors(rest, columns, free)
        return Formula(response, trials, offsets, factors, terms, mentioned, groups, is_stratified)
    except (FormulaicError, SyntaxError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read the formula {text!r}: {reveal(cause).rstrip('.')}. A column name that "
            "has spaces or signs in it, or is a Python keyword, goes between `backquotes`."
        ) from error


def _hide_names(text: str) -> str:
    hidden = _QUOTED.sub(lambda m: m[0] if m[1] is None else f" {hide(m[1])} ", text)
    return re.sub(r"(?<=\w) \.(?=[^\W\d])", ".", hidden).replace("as.factor(", "as_factor(")


def _outline(text: str) -> str:
    """The text with all that is in quotes or brackets blanked."""
    depth, marks = 0, []
    for mark in _QUOTED.sub(lambda match: "_" * len(match[0]), text):
        depth -= mark in ")]}"
        marks.append("_" if depth else mark)
        depth += mark in "([{"
    return "".join(marks)


def _braced(text: str) -> str:
    """With each chain of methods in braces, without which formulaic would cut it short."""
    for group in reversed(list(_GROUP.finditer(_outline(text)))):
        text = text[: group.start(1)] + _braced(text[slice(*group.span(1))]) + text[group.end(1) :]
    for chain in reversed(list(_CHAIN.finditer(_outline(text)))):
        start, end = chain.span()
        text = f"{text[:start]}{{{text[start:end]}}}{text[end:]}"
    return text


def _named(text: str, columns: tuple[str, ...]) -> Expression:
    """A column, whose name may have dots in it, or an attribute of one, as in visit.dt.year."""
    name = reveal(text)
    if name in columns or not any(name.startswith(f"{column}.") for column in columns):
        return Expression.of_column(name)
    return read_expression(ast.parse(text, mode="eval").body, columns)


def _response(text: str, columns: tuple[str, ...]) -> tuple[Expression, Expression | None]:
    if reveal(text) in columns or re.fullmatch(r"[\w.]+", text):
        return _named(text, columns), None
    node = ast.parse(text, mode="eval").body
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
        raise DataError(
            f"The response {reveal(text, quote=True)!r} is not a count of successes. Write "
            "'successes ~ ...' with trials=, or 'cbind(successes, failures) ~ ...'. "
            "If the arithmetic is meant, put it inside I()."
        )
    if isinstance(node, ast.Set) and len(node.elts) == 1:
        node = node.elts[0]
    if not (isinstance(node, ast.Call) and dotted_name(node.func) == "cbind"):
        return read_expression(node, columns), None
    if len(node.args) != 2 or node.keywords:
        raise DataError("cbind takes two columns: cbind(successes, failures).")
    successes, failures = node.args
    trials: ast.expr = ast.BinOp(successes, ast.Add(), failures)
    if isinstance(failures, ast.BinOp) and isinstance(failures.op, ast.Sub):
        trials = failures.left if ast.dump(failures.right) == ast.dump(successes) else trials
    return read_expression(successes, columns), read_expression(trials, columns)


def _group_terms(text: str, columns: tuple[str, ...]) -> tuple[str, tuple[GroupTerm, ...], bool]:
    """The right-hand side without its group terms; those terms; and whether they are strata."""
    groups: list[GroupTerm] = []
    strata: tuple[Use, ...] = ()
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
        raise DataError("A group's intercept and slopes may always be correlated. Write '|' once.")
    offsets, factors, terms, _ = _predictors(left, columns, [])
    if offsets or not terms:
        raise DataError("Before '|' come the terms that vary by group, as in (1 + x | g).")
    nested = accumulate(_labels(part, ":") for part in right.split("/"))
    return [GroupTerm(uses, factors, terms) for uses in nested]


def _labels(text: str, separator: str) -> tuple[Use, ...]:
    found = [_LABELS.fullmatch(part) for part in text.split(separator)]
    if not all(found):
        raise DataError(
            f"Groups are named by columns, as in strata(a, b), (1 | a), (1 | a:b) or (1 | a/b); "
            f"got {reveal(text, quote=True).strip()!r}. Add the labels to the table as a column."
        )
    return tuple(
        Use(reveal(one[1] or one[2]), "grouping" if one[1] else "declared") for one in found if one
    )


def _predictors(text: str, columns: tuple[str, ...], free: list[str]) -> tuple[Any, ...]:
    """The offsets, factors, terms and mentioned names of a right-hand side."""
    text, context = f"~ {_braced(text)}", {"__formulaic_variables_available__": free}
    tokens = list(DefaultFormulaParser().get_tokens(text))
    operators = "".join(token.token for token in tokens if token.kind.value == "operator")
    if "|" in operators or any(token.token.startswith("strata(") for token in tokens):
        raise DataError(
            "A random effect or strata() is added as a term of its own, in brackets: "
            "'y ~ x + (1 + x | g)' or 'y ~ x + strata(g)'."
        )
    tree: Any = DefaultFormulaParser().get_ast(text, context=context)
    _count_products(tree.args[0], len(free))
    places: dict[str, int] = {}
    factors: list[Expression] = []
    offsets, terms = [], []
    for term in TermAlgebra(text, _context=context):
        own, scale = [], 1.0
        for factor in term.factors:
            if factor.eval_method.value == "literal":
                scale *= float(factor.expr)
                continue
            if factor.eval_method.value == "lookup":
                expression = _named(factor.expr, columns)
            else:
                node = ast.parse(factor.expr, mode="eval").body
                if len(term.factors) == 1 and (inner := _offset_in(node)):
                    offsets.append(read_expression(inner, columns))
                    break
                expression = read_expression(node, columns)
            if places.setdefault(expression.label, len(factors)) == len(factors):
                factors.append(expression)
            own.append(places[expression.label])
        else:
            label = ":".join(factors[place].label for place in own) or "Intercept"
            terms.append(Term(label, tuple(dict.fromkeys(own)), scale))
    bare = (_named(token.token, columns) for token in tokens if token.kind.value == "name")
    mentioned = tuple(use.name for one in bare for use in one.uses)
    return tuple(offsets), tuple(factors), tuple(terms), mentioned


def _offset_in(node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Call) and dotted_name(node.func) == "offset" and len(node.args) == 1:
        return node.args[0]
    return None


def _count_products(node: Any, free: int) -> int:
    """A bound on the work of expanding the formula, whose powers are checked meanwhile."""
    total = 0
    # A long sum is a deep tree, so its left edge is followed by a loop.
    while getattr(node, "args", None) and node.operator.symbol in "+-":
        node, *others = node.args
        total += sum(_count_products(other, free) for other in others)
    if not hasattr(node, "operator"):
        return total + 1
    symbol, sizes = node.operator.symbol, [_count_products(a, free) for a in node.args]
    if symbol == ".":
        total += free
    elif symbol in ("^", "**"):
        base, power = (reveal(str(side), quote=True) for side in node.args)
        if not hasattr(node.args[0], "operator"):
            raise DataError(
                f"In a formula {base}{symbol}{power} means {base} crossed with itself, which is "
                f"only {base}. For the power, write I({base}**{power})."
            )
        total += sizes[0] ** min(int(power), 20) if power.isdecimal() else 1
    else:
        total += sizes[0] * sizes[-1] + (sum(sizes) if symbol == "*" else 0)
    if total > MOST_PRODUCTS:
        raise DataError(
            f"The formula expands into more than the limit of {MOST_PRODUCTS:,} products. "
            "Use interactions of a lower order."
        )
    return total
