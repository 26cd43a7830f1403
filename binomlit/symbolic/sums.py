"""From one row to a design: ℓ = Σ w ℓᵢ, U = Σ w ℓᵢ′ xᵢ and H = Σ w ℓᵢ″ xᵢ xᵢᵀ (chapter 4)."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import mpmath
import sympy as sp

# Enough for η = x'β to be exact, and for log C(m, y) to cancel at any m that float64 can count.
WORKING_DIGITS = 80


class Sums(NamedTuple):
    """What the methods of `binomlit.Model` with these names should return."""

    probability: Any
    expected_counts: Any
    loglik: Any
    score: Any
    hessian: Any
    information: Any


def summed(
    row_terms: Callable[[Any, Any, Any], Any],
    number: Callable[[Any], Any],
    X: Any,
    beta: Any,
    **columns: Any,
) -> Sums:
    """Add up the rows that have trials and weight, with each entry read by `number`.

    `row_terms` maps y, m and η to p, ℓ, ℓ′, ℓ″ and the information. The `columns` are the
    successes, trials, offset and weights, in that order.
    """
    X = X.to_numpy() if hasattr(X, "to_numpy") else X
    X = [[*map(number, x)] for x in (X.tolist() if hasattr(X, "tolist") else X)]
    beta, means, used = [*map(number, beta)], [], []
    records = (map(number, _column(name, given, len(X))) for name, given in columns.items())
    for i, (x, y, m, offset, weight) in enumerate(zip(X, *records)):
        if len(x) != len(beta):
            raise ValueError(f"Row {i} of X has {len(x)} entries, and beta has {len(beta)}.")
        if sp.sympify(y).is_negative or sp.sympify(m - y).is_negative:
            raise ValueError(f"Row {i} has {y} successes in {m} trials.")
        eta = sum(a * b for a, b in zip(x, beta)) + offset
        p, *terms = row_terms(y, m, eta)
        means.append((p, m * p))
        if weight * m != 0:
            used.append((weight, x, terms))
            if sp.sympify(p - 1).is_positive:
                raise ValueError(
                    f"Row {i} has η = {sp.N(eta, 4)}, where this link gives p = {sp.N(p, 4)}, "
                    "which is no probability. Choose a beta that keeps p within 1 in every row."
                )

    def total(which: int, *indices: int) -> Any:
        shares = (weight * terms[which] * prod(x[j] for j in indices) for weight, x, terms in used)
        return sum(shares, number(0))

    each = range(len(beta))
    return Sums(
        probability=[p for p, _ in means],
        expected_counts=[count for _, count in means],
        loglik=total(0),
        score=[total(1, j) for j in each],
        hessian=[[total(2, i, j) for j in each] for i in each],
        information=[[total(3, i, j) for j in each] for i in each],
    )


def _column(name: str, given: Any, count: int) -> list[Any]:
    """One number stands for all rows. Nothing stands for no offset, or else for ones."""
    given = (0 if name == "offset" else 1) if given is None else given
    values = list(given) if hasattr(given, "__len__") else [given] * count
    if len(values) != count or not values:
        raise ValueError(f"X has {count} rows, and {name} has {len(values)} values.")
    return values


@mpmath.workdps(WORKING_DIGITS)
def precise_row(y: Any, m: Any, success: tuple, failure: tuple) -> tuple[Any, ...]:
    """p, ℓ, ℓ′, ℓ″ and the information of a row, from ℓ, ℓ′ and ℓ″ of each single outcome."""
    seen = [(count, terms) for count, terms in ((y, success), (m - y, failure)) if count]
    # fdot rounds only once, so that y and m − y times their terms can cancel to any depth.
    loglik, score, hessian = (mpmath.fdot((n, terms[i]) for n, terms in seen) for i in range(3))
    # m p′²/(p q) as a product: the mean of −ℓ″ is the same number, but its two terms can cancel.
    information = -m * success[1] * failure[1]
    coefficient = mpmath.log(mpmath.binomial(m, y)) if len(seen) == 2 else 0
    return mpmath.exp(success[0]), coefficient + loglik, score, hessian, information


def exact_number(value: Any) -> sp.Expr:
    """A float stands for the decimal that it prints as."""
    number = sp.sympify(1 * value, strict=True)  # times one, a truth value is a number
    return sp.Rational(repr(float(number))) if number.is_Float else number


def precise_number(value: Any) -> Any:
    """A float stands for its binary value."""
    return mpmath.mpf(sp.sympify(1 * value, strict=True).evalf(WORKING_DIGITS))
