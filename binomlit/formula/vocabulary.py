"""The functions that a formula may call: formulaic's, a few of R's, and the caller's own."""

import builtins
import re
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from functools import partial, reduce
from inspect import signature
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from binomlit.data.matrix import Floats
from binomlit.data.records import MOST_COEFFICIENTS, MOST_STORED
from binomlit.data.table import Table, folded, nearest
from binomlit.errors import DataError
from binomlit.formula.coding import Coding

# The time to build a basis grows with the square of its degree.
HIGHEST_DEGREE = 100


def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    _state: Any = None,
) -> dict[int, Floats]:
    """Cubic B-splines, combined so as to be straight beyond the bounds. The columns are R's.

    Unless `knots` are given, they are at equally spaced quantiles of x.
    """
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    if not _state:
        low = x.min() if lower_bound is None else lower_bound
        high = x.max() if upper_bound is None else upper_bound
        if knots is None:
            shares = np.linspace(0, 1, max((df or 1) + 1 - include_intercept, 2))[1:-1]
            knots = np.quantile(x[(low <= x) & (x <= high)], shares)
        inner = np.sort(np.ravel(knots))
        if not low < high or ((inner <= low) | (inner >= high)).any():
            raise ValueError("its knots must lie inside its bounds. Lower df, or give knots=")
        _state["knots"] = np.concatenate([[low] * 4, inner, [high] * 4])
    every, first = _state["knots"], 1 - include_intercept
    basis = np.eye(len(every) - 4)[:, first:]
    curvature_at_bounds = BSpline(every, basis, 3)(every[[0, -1]], nu=2)
    spline = BSpline(every, basis @ np.linalg.qr(curvature_at_bounds.T, "complete").Q[:, 2:], 3)
    inside = x.clip(every[0], every[-1])
    columns = spline(inside) + (x - inside)[:, None] * spline(inside, nu=1)
    return dict(enumerate(columns.T, start=1))


def _limited(basis: Callable[..., Any]) -> Any:
    """The transform, refusing one that is too large before it is built."""
    parameters = signature(basis)

    @stateful_transform
    def limited(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        given = parameters.bind(x, *args, **options).arguments
        degree = given.get("degree", 0)
        width = max(given.get("df") or 0, np.size(given.get("knots", ())), degree)
        for size, noun, limit in [
            (width, "coefficients", MOST_COEFFICIENTS),
            (degree, "degrees", HIGHEST_DEGREE),
            (width * len(x), "numbers", MOST_STORED),
        ]:
            if size > limit:
                raise ValueError(f"it needs {size:,} {noun}, and the limit is {limit:,}")
        return basis(x, *args, _state=_state, **options)

    return limited


# Where a name stands: called, as an option such as knots=, or where data belong.
Role = Literal["function", "option", "data"]


class Declared(NamedTuple):
    """What C() returns: values that are meant as a factor, and how to code them."""

    data: Any
    coding: Coding


def C(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Declared:
    contrasts = TreatmentContrasts if contrasts is None else contrasts
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if not isinstance(contrasts, Contrasts | dict) and np.ndim(contrasts) != 2:
        raise ValueError(
            f"the second argument of C() must be contrasts; got {contrasts!r}. To choose the "
            "reference level, write C(column, contr.treatment('level'))."
        )
    contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
    order = None if levels is None else list(levels)
    return Declared(data, Coding("", order, None, spans_intercept, contrasts))


def _factor(data: Any, levels: Any = None) -> Declared:
    return C(data, levels=levels)


NAMESPACES = ("np", "contr")
# A name imported from one of these means ours: theirs takes no column, or is the same.
_NAMESAKES = re.compile(r"(c?math|mpmath|sympy|formulaic|patsy)\b")
DECLARERS = ("C", "factor", "as_factor")
BUILT_IN: dict[str, Any] = {
    **TRANSFORMS,
    "C": C,
    "factor": _factor,
    "as_factor": _factor,
    **{name: _limited(TRANSFORMS[name]) for name in ("poly", "cr", "cs", "cc")},
    # The end pieces go on past the data, as a polynomial's would.
    "bs": _limited(partial(TRANSFORMS["bs"], extrapolation="extend")),
    "ns": _limited(natural_spline),
    "exp10": partial(np.power, 10.0),  # formulaic 1.2 computes x**10 under this name
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "TRUE": True,
    "FALSE": False,
}
# What to write for a function of R's.
_FROM_R = {
    "relevel": "C(column, contr.treatment('level'))",
    "ifelse": "np.where(condition, a, b)",
    "c": "a list, [1, 2]",
    "mean": "np.mean(column), or center(column)",
    "cut": "pd.cut(column, [0, 10, 20])",
    "interaction": "a:b",
    "offset": "offset(...) as a term of its own",
    "cbind": "cbind(successes, failures) as the whole response",
}


def resolve(
    dotted: str, role: Role, scope: Mapping[str, Any], table: Table, beside: Collection[str]
) -> Any:
    """What a name that is not a column stands for. The caller's own meaning comes first.

    `beside` are the columns in the same expression.
    """
    root, *path = dotted.split(".")
    is_called = role == "function" and not path
    meanings = [names[root] for names in (scope, BUILT_IN, vars(builtins)) if root in names]
    home = getattr(scope.get(root), "__module__", None)
    if root in BUILT_IN and (root in NAMESPACES or _NAMESAKES.match(str(home))):
        meanings = [BUILT_IN[root]]
    meanings = [one for one in meanings if callable(one) or not is_called]
    if not meanings:
        raise _unknown_function(root) if is_called else table.absent(root)
    # A misspelt column must never be taken for a variable that happens to have its name.
    others = (folded(name) for name in table.names if name not in beside)
    is_misspelt = not path and not callable(meanings[0]) and folded(root) in others
    if is_misspelt or (path and _is_column(meanings[0], role, table)):
        raise table.absent(root)
    try:
        found = reduce(getattr, path, meanings[0])
    except AttributeError as error:
        raise DataError(f"The formula uses {dotted}, but {error}.") from error
    is_code = callable(found) or isinstance(found, ModuleType)
    if _is_column(found, role, table) or (is_code and role == "data"):
        raise table.absent(dotted)
    return found if is_code else deepcopy(found)


def _is_column(value: Any, role: Role, table: Table) -> bool:
    """Whether it seems to have an entry for each row, which new rows could not be given."""
    if isinstance(value, pd.Series | pd.DataFrame) and table.labels is not None:
        return len(value) == table.count or bool(table.labels.isin(value.index).all())
    is_listed = role == "data" and isinstance(value, list | tuple | range)
    shape = (len(value),) if is_listed else getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (table.count,)


def _unknown_function(name: str) -> DataError:
    in_numpy = f"np.{name}" if hasattr(np, name) else None
    match = _FROM_R.get(name) or nearest(name, BUILT_IN) or in_numpy
    remedy = "Define it first" if match is None else f"Perhaps you mean {match}"
    return DataError(
        f"The formula calls {name}(), and there is no such function. {remedy}. "
        "A column name with brackets or spaces in it goes between `backquotes`."
    )
