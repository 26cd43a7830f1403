"""A Python expression in a formula, such as log(dose), and what it says about each name in it.

Columns are replaced by numbered places before anything runs, so no name is ever read as code.
"""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from unicodedata import normalize

from binomlit.errors import DataError
from binomlit.formula.model_frame import quoted
from binomlit.formula.vocabulary import BUILT_IN, DECLARERS, NAMESPACES, Role

_HIDDEN = re.compile(r"_column_([0-9a-f]*)_")
# Whoever calls .str or the like on a column knows that it is text, and is putting it right.
_BY_METHOD = dict.fromkeys(["str", "astype", "map", "replace"], "tidied") | {"between": "ordered"}
# Functions with no jump, to whose value more digits in the argument can do no harm.
_CONTINUOUS = re.compile(
    r"I|poly|bs|ns|cr|cs|cc|center|scale|standardize"
    r"|(np\.)?(log(2|10|1p)?|exp(2|10|m1)?|sqrt|abs|square|power|sin|cos|maximum|minimum)"
)


class Use(NamedTuple):
    """One mention of a column, and how it is used.

    - "plain": alone, or in continuous arithmetic.
    - "declared" in C(column), and "labelling" elsewhere inside C().
    - "tidied": before a method such as .str.
    - "matched" or "ordered": beside == or <, with any quoted text in `words`.
    - "grouping": as a key of groupby, or the label of strata or of a random effect.
    - "stored": in any other way, for which its type matters.
    """

    name: str
    how: str = "plain"
    words: tuple[str, ...] = ()


class Expression(NamedTuple):
    """One factor of a formula. A bare column has no source."""

    label: str
    uses: tuple[Use, ...]
    source: str | None = None
    outside: tuple[tuple[str, Role], ...] = ()  # the names in it that are not columns
    # Each call, attribute or item, with the columns that go into it. A method begins with a dot.
    steps: tuple[tuple[str, frozenset[str]], ...] = ()

    @staticmethod
    def of_column(name: str, how: str = "plain") -> "Expression":
        return Expression(name, (Use(name, how),))


def hide(name: str) -> str:
    """An identifier that stands for any column name while the formula is parsed."""
    is_safe = quoted(name) == name == normalize("NFKC", name) and not _HIDDEN.search(name)
    return name if is_safe else f"_column_{name.encode(errors='surrogatepass').hex()}_"


def reveal(text: str, quote: bool = False) -> str:
    """The text with the hidden names put back."""
    shown = quoted if quote else str
    return _HIDDEN.sub(lambda m: shown(bytes.fromhex(m[1]).decode(errors="surrogatepass")), text)


def read_expression(node: ast.expr, columns: Sequence[str]) -> Expression:
    """The expression, with its names sorted into columns and others."""
    reader = _Reader(columns)
    if (name := dotted_name(node)) in reader.columns and not isinstance(node, ast.Call):
        return Expression.of_column(reader.columns[name])
    label, source = reveal(ast.unparse(node), quote=True), ast.unparse(reader.rewritten(node, []))
    return Expression(label, tuple(reader.uses), source, tuple(reader.outside), tuple(reader.steps))


def dotted_name(node: Any) -> Any:
    """a.b.c, if that is all that the node is; or the name in Q("name")."""
    match node:
        case ast.Name(name):
            return reveal(name)
        case ast.Attribute(owner, name):
            return (head := dotted_name(owner)) and f"{head}.{name}"
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            return name


class _Reader:
    """Rewrites log(dose) as _call(0, _outside[0], _columns[0]).

    A path is the list of nodes from the whole expression down to one of its parts.
    """

    def __init__(self, columns: Sequence[str]) -> None:
        # Python's parser turns µ into μ, and the like.
        self.columns = {normalize("NFKC", n): n for n in columns} | {n: n for n in columns}
        self.uses: list[Use] = []
        self.outside: list[tuple[str, Role]] = []
        self.steps: list[tuple[str, frozenset[str]]] = []

    def rewritten(self, node: Any, above: list[Any]) -> Any:
        if not isinstance(node, ast.AST):
            return [self.rewritten(one, above) for one in node] if type(node) is list else node
        if isinstance(node, ast.Lambda | ast.comprehension | ast.NamedExpr):
            raise DataError("A formula cannot define names of its own. Compute that column first.")
        if isinstance(node, ast.BitXor):
            raise DataError("Inside a function, ^ is not a power in Python. Write **: I(x**2).")
        path, name, first = [*above, node], dotted_name(node), len(self.uses)
        if name in self.columns and not _is_function(path):
            self.uses.append(_use(self.columns[name], path))
            return python_of(f"_columns[{first}]")
        if self._is_outside(node):
            self.outside.append((name, self._role(path)))
            return python_of(f"_outside[{len(self.outside) - 1}]")
        new = type(node)(**{key: self.rewritten(one, path) for key, one in ast.iter_fields(node)})
        if isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
            head = getattr(node, "func", node)
            step = dotted_name(head) if self._is_outside(head) else f".{getattr(head, 'attr', '')}"
            self.steps.append((step, frozenset(use.name for use in self.uses[first:])))
        match new:
            case ast.Call():
                number = ast.Constant(len(self.steps))
                return ast.Call(ast.Name("_call"), [number, new.func, *new.args], new.keywords)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                new.left = ast.Call(ast.Name("_countable"), [new.left], [])
            case ast.UnaryOp(op=ast.USub()):
                new.operand = ast.Call(ast.Name("_countable"), [new.operand], [])
        return new

    def _is_outside(self, node: ast.AST) -> bool:
        """Whether it is a name, or a dotted name whose owner is no column."""
        if not isinstance(node, ast.Attribute):
            return dotted_name(node) is not None
        owner = dotted_name(node.value)
        return (owner not in self.columns or owner in NAMESPACES) and self._is_outside(node.value)

    def _role(self, path: list[Any]) -> Role:
        """What is given to a method, or to a function after its data, is an option."""
        is_option = any(
            child is not [*call.args, *call.keywords][0]
            if self._is_outside(call.func)
            else getattr(call.func, "attr", None) != "groupby"
            for call, child in _arguments(path)
        )
        return "function" if _is_function(path) else "option" if is_option else "data"


def _arguments(path: list[Any]) -> list[tuple[ast.Call, Any]]:
    """The calls that the path goes through, each with the argument that it takes."""
    return [(a, b) for a, b in pairwise(path) if isinstance(a, ast.Call) and b is not a.func]


def _is_function(path: list[Any]) -> bool:
    """Whether it is called, or is the Sum of C(g, Sum), even if a column has that name."""
    match path:
        case [*_, ast.Call(function, arguments), node]:
            is_contrasts = dotted_name(function) in DECLARERS and node in arguments[1:]
            return node is function or (is_contrasts and dotted_name(node) in BUILT_IN)
    return False


def _use(name: str, path: list[Any]) -> Use:
    match path:
        case [*_, ast.Attribute(attr=method), _] if method in _BY_METHOD:
            return Use(name, _BY_METHOD[method])
        case [*_, ast.Compare(left, [test, *_], others), _]:
            constants = (getattr(side, "value", None) for side in [left, *others])
            words = tuple(word for word in constants if isinstance(word, str))
            is_equality = isinstance(test, ast.Eq | ast.NotEq)
            return Use(name, "matched" if is_equality else "ordered", words)
    for call, argument in reversed(_arguments(path)):
        if dotted_name(call.func) in DECLARERS and [argument] == call.args[:1]:
            return Use(name, "declared" if argument is path[-1] else "labelling")
        if getattr(call.func, "attr", None) == "groupby":
            return Use(name, "grouping")
    return Use(name, "plain" if all(map(_is_continuous, path[:-1])) else "stored")


def _is_continuous(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_CONTINUOUS.fullmatch(dotted_name(node.func) or ""))
    arithmetic = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow | ast.USub
    return isinstance(getattr(node, "op", None), arithmetic)


def python_of(text: str) -> Any:
    return ast.parse(text, mode="eval").body
