"""Checks that name a claim, say how strong they are, and raise `CheckFailed` when it is false.

Each takes the claim's label, then the two sides: scalars, sequences, arrays, pandas objects or
SymPy matrices of one shape, or expressions in `sp.MatrixSymbol`. A scalar on the right is
compared with every entry on the left.

`note` says in a few words what is compared. `illustration=True` marks a check that shows an
instance of a theorem and does not establish it. `internal=True` marks one whose sides both come
from the library.

A check that could not fail, such as one with a huge tolerance or with the same thing on both
sides, is refused with `ValueError`.
"""

import math
import re
import statistics
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import mpmath
import sympy as sp
from sympy.core.assumptions import failing_assumptions
from sympy.core.function import AppliedUndef

from binomlit.book.verdicts import CheckFailed, Pair, Verdict, entries, is_rounded

_WIDEST_RELATIVE_TOLERANCE = 0.05
_WIDEST_TOLERANCE_AT_ZERO = 1e-6
_FEWEST_REPLICATES = 100
_STANDARD_ERRORS = 4
_UNREDUCED = "SymPy cannot reduce the difference to zero"

# Ways to bring a difference to zero.
_REWRITINGS: tuple[Callable[[Any], Any], ...] = (
    lambda e: e,
    lambda e: sp.cancel(sp.together(e)),
    lambda e: sp.cancel(sp.together(sp.expand(e.rewrite(sp.erf) if e.has(sp.erfc) else e))),
)
_SLOW_REWRITINGS: tuple[Callable[[Any], Any], ...] = (
    lambda e: sp.expand(e.replace(sp.log, lambda argument: sp.log(sp.factor(argument)))),
    sp.simplify,
    lambda e: sp.simplify(sp.expand(e.rewrite(sp.exp))),
)


def proved(
    claim: str,
    left: Any,
    right: Any,
    note: str = "",
    illustration: bool = False,
    *,
    internal: bool = False,
) -> None:
    """Check an identity in symbols: SymPy must reduce left − right to zero.

    Unevaluated sums, limits, derivatives and integrals are carried out first.

    Examples
    --------
    >>> p = sp.Symbol("p")
    >>> proved("variance", p - p**2, p * (1 - p))
    ✓ proved [variance] -p**2 + p = p*(1 - p)
    """
    verdict = Verdict(claim, note, illustration, internal)
    compared = verdict.pairs(left, right, rounded=False)
    if not _has_symbols(compared):
        raise ValueError(
            f"{claim}: neither side holds a symbol. Pass the two sides before they are "
            "simplified (sp.Limit, sp.Sum), or use check.exact for one instance."
        )
    _require_equal(verdict, compared)
    verdict.passed("proved", "", verdict.relation(left, "=", right))


def exact(
    claim: str,
    got: Any,
    want: Any,
    note: str = "",
    illustration: bool = False,
    *,
    internal: bool = False,
) -> None:
    """Check one instance with no rounding: integers, fractions, SymPy constants, or names.

    Examples
    --------
    >>> exact("three-of-four", 4 * sp.Rational(1, 2) ** 4, sp.Rational(1, 4))
    ✓ exact [three-of-four] 4 * sp.Rational(1, 2) ** 4 = 1/4
    """
    verdict = Verdict(claim, note, illustration, internal)
    _require_equal(verdict, verdict.pairs(got, want, rounded=False))
    verdict.passed("exact", "", verdict.relation(got, "=", want))


def numerical(
    claim: str,
    got: Any,
    want: Any,
    note: str = "",
    illustration: bool = False,
    *,
    internal: bool = False,
    rtol: float | None = None,
    atol: float = 0.0,
) -> None:
    """Check that ``|got − want| ≤ atol + rtol |want|`` in every entry.

    `rtol` is 1e-12 if neither tolerance is given. Infinities must match, and nan never does.
    No entry may be allowed more than 5% of its own size, unless the allowance is under 1e-6
    and under 1e-6 of the largest entry.

    Examples
    --------
    >>> numerical("tenths", 0.1 + 0.2, sp.Rational(3, 10))
    ✓ numerical [tenths] 0.1 + 0.2 ≈ 3/10 · 1 value within a relative 1e-12
    """
    verdict = Verdict(claim, note, illustration, internal)
    rtol = (0.0 if atol else 1e-12) if rtol is None else rtol
    with mpmath.workdps(50):
        compared = verdict.pairs(got, want, rounded=True)
        sizes = [abs(b) for _, b, _ in compared if abs(b) != math.inf] or [0]
        at_zero = _WIDEST_TOLERANCE_AT_ZERO * min(max(sizes) or 1, 1)
        spare = _WIDEST_RELATIVE_TOLERANCE - rtol
        if not (rtol >= 0 <= spare and 0 <= atol <= max(spare * min(sizes), at_zero)):
            raise ValueError(
                f"{claim}: rtol={rtol}, atol={atol} is too wide for values as small as "
                f"{float(min(sizes)):.2g}. Use rtol, or check the small values apart."
            )
        wrong = [
            (a, b, where)
            for a, b, where in compared
            if a != b and not abs(a - b) <= atol + rtol * abs(b) < math.inf
        ]
        limits = [f"a relative {_short(rtol)}"] * (rtol > 0) + [_short(atol)] * (atol > 0)
        tolerance = f"within {' plus '.join(limits)}" if limits else "equal to the last bit"
        for a, b, where in wrong[:1]:
            reason = f"{len(wrong)} of {_count(compared)} not {tolerance}"
            verdict.failed(reason + (where and f", first{where}"), got=a, want=b, difference=a - b)
    relation = verdict.relation(got, "≈", want, _first_values(compared[: len(entries(want))], atol))
    verdict.passed("numerical", f"{_count(compared)} {tolerance}", relation)


def simulated(
    claim: str,
    draws: Any,
    want: Any,
    note: str = "",
    illustration: bool = False,
    *,
    internal: bool = False,
    expect: Literal["equal", "below", "above"] = "equal",
) -> None:
    """Check the mean of independent `draws`, one per replicate, against the number `want`.

    It must lie within four Monte Carlo standard errors of `want`, or, if `expect` is "below"
    or "above", more than four to that side. There must be draws on both sides of `want`, and
    four standard errors must be under a quarter of `want`; for a share, under 0.1 and under its
    distance from 0 and 1; and where `want` is 0, under an eighth of the draws' spread.

    Examples
    --------
    >>> tosses = [0, 1] * 5000
    >>> simulated("fair-coin", tosses, 0.5)
    ✓ simulated [fair-coin] tosses has mean ≈ 0.5 · 10,000 replicates, Monte Carlo error 0.005
    """
    verdict = Verdict(claim, note, illustration, internal)
    if any(len(index) != 1 for index in entries(draws)) or () not in entries(want):
        raise ValueError(f"{claim}: give one draw per replicate, and one number for their mean")
    compared = verdict.pairs(draws, want, rounded=True)
    values, target = [float(draw) for draw, _, _ in compared], float(compared[0][1])
    if not all(map(math.isfinite, [*values, target])):
        verdict.failed("a value is infinite")
    mean, n = statistics.fmean(values), len(values)
    # A share's spread is that at the target: its own is too small when nearly all draws agree.
    is_share = set(values) <= {0, 1} and 0 < target < 1
    spread = math.sqrt(target * (1 - target)) if is_share else statistics.pstdev(values)
    error = spread / math.sqrt(n)
    gap, margin = mean - target, _STANDARD_ERRORS * error
    sign, words, holds = {
        "equal": ("≈", "equal to", abs(gap) <= margin),
        "below": ("<", "clearly below", gap < -margin),
        "above": (">", "clearly above", gap > margin),
    }[expect]
    if not holds:
        verdict.failed(f"the mean is not {words} the target", mean=mean, want=want, error=error)
    widest = min(target, 1 - target, 0.1) if is_share else abs(target) / 4 or spread / 8
    if not (is_share or min(values) < target < max(values)):
        raise ValueError(f"{claim}: no draw lies on one side of {target:g}, so use check.less")
    if n < _FEWEST_REPLICATES or margin > widest:
        needed = max(math.ceil(n * (margin / widest) ** 2), _FEWEST_REPLICATES)
        raise ValueError(f"{claim}: {n} replicates could hide an error; use {needed:,} or more")
    relation = verdict.relation(draws, f"has mean {sign}", want, _first_values(compared[:1]))
    verdict.passed("simulated", f"{n:,} replicates, Monte Carlo error {error:.1g}", relation)


def less(
    claim: str,
    small: Any,
    large: Any,
    note: str = "",
    illustration: bool = False,
    *,
    internal: bool = False,
    or_equal: bool = False,
) -> None:
    """Check that ``small < large`` in every entry; either side may be a scalar.

    With symbols this is *proved* from their assumptions, with floats it is *numerical*, and
    otherwise it is *exact*.

    Examples
    --------
    >>> less("positive", 0, sp.exp(sp.Symbol("eta", real=True)))
    ✓ proved [positive] 0 < exp(eta)
    """
    verdict = Verdict(claim, note, illustration, internal)
    rounded = any(map(is_rounded, entries([small, large]).values()))
    if () in entries(small):
        compared = [(a, b, where) for b, a, where in verdict.pairs(large, small, rounded=rounded)]
    else:
        compared = verdict.pairs(small, large, rounded=rounded)
    sign = "≤" if or_equal else "<"
    for a, b, where in compared:
        if not ((a <= b if or_equal else a < b) if rounded else _is_positive(b - a, or_equal)):
            verdict.failed(f"cannot show that left {sign} right{where}", left=a, right=b)
    strength = "numerical" if rounded else "proved" if _has_symbols(compared) else "exact"
    verdict.passed(strength, _count(compared) * rounded, verdict.relation(small, sign, large))


@contextmanager
def raises(claim: str, kind: type[Exception], match: str = "", note: str = "") -> Iterator[None]:
    """Check that the block raises `kind`, with the pattern `match` in its message, and print it.

    Examples
    --------
    >>> with raises("no-log-of-zero", ZeroDivisionError):
    ...     1 / 0
    ZeroDivisionError: division by zero
    ✓ exact [no-log-of-zero] raises ZeroDivisionError
    """
    given = []
    try:
        yield
    except CheckFailed:
        raise
    except kind as error:
        given.append(error)
    _require_message(Verdict(claim, note), "raises", kind, match, given)


@contextmanager
def warns(claim: str, kind: type[Warning], match: str = "", note: str = "") -> Iterator[None]:
    """Check that the block gives a warning of this `kind`, and print it without a file name."""
    with warnings.catch_warnings(record=True, action="always", category=kind) as caught:
        yield
    for other in caught:
        if not issubclass(other.category, kind):
            warnings.warn(other.message, stacklevel=3)
    given = [each.message for each in caught if issubclass(each.category, kind)]
    _require_message(Verdict(claim, note), "warns with", kind, match, given)


def _require_message(verdict: Verdict, verb: str, kind: type, match: str, given: list[Any]) -> None:
    if kind in (Exception, Warning) and not match:
        raise ValueError(f"{verdict.claim}: any slip would pass; name a narrower kind, or a match")
    matching = [message for message in given if re.search(match, str(message))]
    if not matching:
        verdict.failed(f"nothing {verb} {kind.__name__}", got=given, want=match or "any message")
    print(f"{type(matching[0]).__name__}: {matching[0]}", flush=True)
    verdict.passed("exact", f"{verb} {kind.__name__}")


def _require_equal(verdict: Verdict, compared: list[Pair]) -> None:
    for left, right, where in compared:
        if reason := _why_unequal(left, right):
            verdict.failed(reason + where, left=left, right=right)


def _why_unequal(left: Any, right: Any) -> str | None:
    """None if SymPy reduces left − right to zero, and otherwise the reason why not."""
    if isinstance(left, sp.Basic) and isinstance(right, sp.Basic):
        left, right = left.doit(), right.doit()
        if sp.Tuple(left, right).has(sp.nan, sp.zoo):
            return "a side is undefined"
    if left == right:
        return None
    if not (isinstance(left, sp.Expr) and isinstance(right, sp.Expr)):
        return "the two sides differ"
    difference = left - right
    if isinstance(difference, sp.MatrixExpr):
        return None if difference.doit().expand().doit().is_ZeroMatrix else _UNREDUCED
    if any(rewrite(difference) == 0 for rewrite in _REWRITINGS):
        return None
    # A counterexample is quicker to find, and more use, than a simplification that fails.
    is_zero = (rewrite(difference) == 0 for rewrite in _SLOW_REWRITINGS)
    return _counterexample(difference) or (None if any(is_zero) else _UNREDUCED)


def _counterexample(difference: Any) -> str | None:
    """Try one point that meets the symbols' assumptions, and say if the difference is not zero."""
    symbols = sorted(difference.free_symbols, key=str)
    point = {
        symbol: (-1 if symbol.is_nonpositive else 1)
        * (sp.Integer(odd) if symbol.is_integer else sp.Rational(2, odd + 2))
        for symbol, odd in zip(symbols, range(2 * len(symbols) + 1, 1, -2))
    }
    if difference.has(AppliedUndef, sp.Sum, sp.Product, sp.Integral, sp.Indexed) or any(
        failing_assumptions(value, **symbol.assumptions0) for symbol, value in point.items()
    ):
        return None
    gap = difference.subs(point).evalf(40, chop=1e-35)
    if not (gap.is_number and gap.is_finite and abs(gap) > 1e-25):
        return None
    at = ", ".join(f"{symbol} = {value}" for symbol, value in point.items())
    return f"the two sides differ by {sp.N(gap, 6)}" + (f" when {at}" if at else "")


def _is_positive(expression: Any, or_zero: bool) -> bool:
    """Whether the assumptions on its symbols settle that the expression is positive."""
    forms = (rewrite(expression.doit()) for rewrite in (lambda e: e, sp.factor, sp.simplify))
    return any(
        form.is_extended_nonnegative if or_zero else form.is_extended_positive for form in forms
    )


def _has_symbols(compared: list[Pair]) -> bool:
    """Whether either side holds a symbol, free or bound."""
    sides = (side for pair in compared for side in pair[:2] if isinstance(side, sp.Basic))
    return any(side.has(sp.Symbol, sp.MatrixSymbol) for side in sides)


def _first_values(compared: list[Pair], atol: float = 0) -> str:
    """Those of the right side, to three digits."""
    # Rounding twice keeps a tie such as 0.3125 from turning on its last bit.
    values = [
        mpmath.nstr(mpmath.mpf(mpmath.nstr(mpmath.mpf(b), 7)), 3).removesuffix(".0")
        if abs(b) > atol
        else "0"
        for _, b, _ in compared[:2]
    ]
    return f"({', '.join(values)}{', …' * (len(compared) > 2)})"


def _count(compared: list[Pair]) -> str:
    return "1 value" if len(compared) == 1 else f"{len(compared):,} values"


def _short(tolerance: float) -> str:
    return f"{tolerance:.2g}".replace("e-0", "e-")
