"""Curves p = F(η): the six with names, an unspecified one, and a reader's own (chapter 4).

A reader's curve must be a continuous, strictly monotone probability for every η. No algorithm
decides that for every expression. `checked_limits` scans η, and looks closer wherever the curve's
values and its derivatives disagree.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import mpmath
import sympy as sp

from binomlit.symbolic.precision import Precise, eta, smooth_pieces

h = sp.Function("h")

CURVES = {
    "logit": 1 / (1 + sp.exp(-eta)),
    "probit": (1 + sp.erf(eta / sp.sqrt(2))) / 2,
    "cloglog": 1 - sp.exp(-sp.exp(eta)),
    "loglog": sp.exp(-sp.exp(-eta)),
    "cauchit": sp.Rational(1, 2) + sp.atan(eta) / sp.pi,
    "log": sp.exp(eta),
}

SCAN_DIGITS = 40
# Steps of 0.1 near zero, growing to |η| = 10⁹. The odd start avoids round numbers, where a formula
# such as η/|η| may read 0/0.
_STEPS = [*(i / 10 for i in range(-70, 70)), *(s * i for s in (-1, 1) for i in range(8, 22))]
SCAN = sorted(math.sinh(step + 0.0137) for step in _STEPS)
UNEXPLAINED_CHANGE = 1e-9
NARROWEST = 1e-30
NEGLIGIBLE_SLOPE = 1e-300
MOST_LOOKS = 5000
FAR = mpmath.mpf(2) ** 300


def named_curve(link: object) -> sp.Expr:
    """The curve of a built-in link, or else the expression as a function of `eta`."""
    if isinstance(link, str) and link.lower() in CURVES:
        return CURVES[link.lower()]
    if isinstance(link, str):
        raise ValueError(
            f"link must be one of {', '.join(map(repr, CURVES))}, or a SymPy expression "
            f"(text is never evaluated); got {link!r}."
        )
    return in_eta(link)


def in_eta(expression: object) -> sp.Expr:
    """The expression with `eta` for its one symbol, and its decimals read as exact fractions."""
    if isinstance(expression, sp.Lambda):
        expression = expression.expr
    if not isinstance(expression, sp.Expr) or expression.is_Matrix:
        raise TypeError(
            "p must be a SymPy expression in one symbol, such as 1 / (1 + sympy.exp(-eta)). "
            f"Text and Python functions are never evaluated; got {expression!r}."
        )
    symbols = sorted(expression.free_symbols, key=str)
    if not symbols:
        raise ValueError(f"p = {expression} is constant: it must depend on one symbol, for η.")
    if len(symbols) > 1:
        raise ValueError(
            f"p = {expression} has the free symbols {', '.join(map(str, symbols))}, and must have "
            "only one, for η. Give the others values with .subs()."
        )
    exact = {x: sp.nsimplify(x, rational=True) for x in expression.atoms(sp.Float)}
    return expression.xreplace({symbols[0]: eta, **exact})


@lru_cache(maxsize=64)
@mpmath.workdps(SCAN_DIGITS)
def checked_limits(curve: sp.Expr) -> tuple[float, float]:
    """p at η = −∞ and at η = ∞, or a ValueError that says why the curve is no link."""
    smooth = smooth_pieces(curve)
    try:
        values = Precise(smooth, smooth.diff(eta), smooth.diff(eta).diff(eta))
        places = [_look(values, at) for at in sorted(SCAN, key=abs)]
        _require_monotone(values, sorted(places))
        low, high = (_limit(curve, values, side) for side in (-1, 1))
        if low == high:
            raise _Fault(f"is not monotone: it tends to {low:g} at both ends")
    except (NameError, NotImplementedError) as error:
        raise ValueError(
            f"p = {curve} cannot be used: mpmath cannot evaluate its derivatives."
        ) from error
    except _Fault as fault:
        hint = ' For p = exp(η) with η ≤ 0, use link="log".' if curve == sp.exp(eta) else ""
        raise ValueError(f"p = {curve} {fault}.{hint}") from None
    return low, high


class _Fault(Exception):
    """What is wrong with a curve, and the evidence."""


class Place(NamedTuple):
    at: Any
    p: Any
    slope: Any
    curvature: Any


def _look(values: Precise, at: Any) -> Place:
    """At one precision, which is five times as quick, unless that leaves a doubt."""
    place = Place(mpmath.mpf(at), *values.with_digits(at, SCAN_DIGITS))
    # A tiny slope that is right is the same at a second precision. Rounding error is not.
    is_noise = NEGLIGIBLE_SLOPE < abs(place.slope) < 1e-20 and not mpmath.almosteq(
        place.slope, values.with_digits(at, SCAN_DIGITS + 10)[1], rel_eps=1e-5, abs_eps=0
    )
    if is_noise or not _is_probability(place.p):
        place = Place(place.at, *values(at))
    if not _is_probability(place.p):
        value = "not a real number" if mpmath.isnan(place.p) else mpmath.nstr(place.p, 6)
        raise _Fault(f"is not a probability: at η = {float(at):.4g} it is {value}")
    return place


def _require_monotone(values: Precise, places: list[Place]) -> None:
    """Halve each gap until the slopes at its ends explain the change across it."""
    gaps, seen = list(pairwise(places)), list(places)
    _require_one_direction(seen)
    while gaps and len(seen) < MOST_LOOKS:
        a, b = gaps.pop()
        width = b.at - a.at
        # The trapezium rule, with its end correction.
        explained = width * (a.slope + b.slope) / 2 + width**2 * (a.curvature - b.curvature) / 12
        if abs(b.p - a.p - explained) <= UNEXPLAINED_CHANGE:
            continue
        if width < NARROWEST * max(1, abs(a.at)):
            raise _Fault(f"is not continuous: it jumps at η = {float(a.at):z.4f}")
        seen.append(_look(values, (a.at + b.at) / 2))
        gaps += [(a, seen[-1]), (seen[-1], b)]
    _require_one_direction(seen)
    for place in sorted(seen, key=lambda place: abs(place.at)):
        if place.slope == 0 and values.form_at(place.at)[1].equals(0):
            raise _Fault(
                f"is not strictly monotone: it is flat at η = {float(place.at):.4g}, "
                "so p does not determine η"
            )


def _require_one_direction(places: list[Place]) -> None:
    slopes = {one.slope: float(one.at) for one in places if abs(one.slope) > NEGLIGIBLE_SLOPE}
    if slopes and min(slopes) < 0 < max(slopes):
        raise _Fault(
            f"is not monotone: it rises at η = {slopes[max(slopes)]:.4g} "
            f"and falls at η = {slopes[min(slopes)]:.4g}"
        )


def _limit(curve: sp.Expr, values: Precise, side: int) -> float:
    near, far = (_look(values, side * at).p for at in (FAR, FAR**3))
    if abs(near) < 1e-30:
        return 0.0
    if abs(near - far) <= 1e-18 * abs(far):
        return float(far)
    limit = sp.limit(curve, eta, side * sp.oo)  # for a tail as slow as 1 / log η
    if not (limit.is_comparable and 0 <= limit <= 1):
        raise _Fault(f"is not a probability with limits: it tends to {limit}")
    return float(limit)


def _is_probability(p: Any) -> bool:
    """Allowing for the rounding of the scan's own arithmetic."""
    return bool(p >= -1e-30 and p - 1 <= 1e-30)
