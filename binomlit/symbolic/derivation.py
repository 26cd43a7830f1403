"""One row's log-likelihood and its derivatives in η, from the probability mass (chapter 4)."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import mpmath
import sympy as sp
from sympy.core.function import AppliedUndef

from binomlit.symbolic.curves import CURVES, checked_limits, named_curve
from binomlit.symbolic.precision import CORNERED, Outcome, eta, smooth_pieces
from binomlit.symbolic.sums import (
    WORKING_DIGITS,
    Sums,
    exact_number,
    precise_number,
    precise_row,
    summed,
)

y = sp.Symbol("y", integer=True, nonnegative=True)
m = sp.Symbol("m", integer=True, positive=True)


def derive(link: Any) -> "Derivation":
    """Differentiate the log-probability of y successes in m trials, under one link.

    Parameters
    ----------
    link : str or SymPy expression
        The name of a built-in link, an expression for p in one symbol of any name, or
        `h(eta)` for an unspecified link.

    Raises
    ------
    ValueError
        If the expression has other free symbols, is no probability, or is not monotone.

    Examples
    --------
    >>> derive("logit").hessian
    -m*exp(eta)/(exp(eta) + 1)**2
    >>> derive("logit").exact([[1, 0], [1, 1]], [1, 2], [2, 4], [0, sp.log(3)]).score
    Matrix([
    [-1],
    [-1]])
    """
    return _derivation(named_curve(link))


@lru_cache(maxsize=64)
def _derivation(curve: sp.Expr) -> "Derivation":
    if not curve.atoms(AppliedUndef) and curve not in CURVES.values():  # h(η) has no values
        checked_limits(curve)
    return Derivation(sp.piecewise_fold(smooth_pieces(curve)) if curve.has(*CORNERED) else curve)


@dataclass(frozen=True)
class Derivation:
    """One row's quantities, as expressions in the symbols `eta`, `y` and `m`."""

    probability: sp.Expr

    @cached_property
    def loglik(self) -> sp.Expr:
        """ℓ, the logarithm of the probability mass, binomial coefficient included.

        Implements: count-model, link-on-probability (chapter 1).
        """
        p, q = sp.symbols("p q", positive=True)
        mass = sp.binomial(m, y) * p**y * q ** (m - y)
        log_mass = sp.expand_log(sp.log(mass), force=True)
        return log_mass.xreplace({p: self.probability, q: 1 - self.probability})

    @cached_property
    def score(self) -> sp.Expr:
        """ℓ′(η)."""
        return self._tidy(self.loglik.diff(eta))

    @cached_property
    def hessian(self) -> sp.Expr:
        """ℓ″(η), which is minus the observed information."""
        return self._tidy(self.loglik.diff(eta, 2))

    @cached_property
    def information(self) -> sp.Expr:
        """The mean of −ℓ″(η). Since ℓ″ is linear in y, the mean puts m p in place of y."""
        p = self.probability
        if _is_small(p):
            return _shortest(-self.hessian.subs(y, m * p))
        # Chapter 4 proves that the mean is this, and here SymPy could not be relied on to find it.
        return m * p.diff(eta) ** 2 / (p * (1 - p))

    @cached_property
    def is_concave(self) -> bool:
        """Whether SymPy can show that ℓ″ ≤ 0 for every y. False leaves the question open."""
        curvatures = (self.hessian.subs({y: count, m: 1}) for count in (0, 1))
        return _is_small(self.probability) and all(sp.factor(c).is_nonpositive for c in curvatures)

    @cached_property
    def outcomes(self) -> tuple[Outcome, Outcome]:
        """ℓ, ℓ′ and ℓ″ at high precision, for one success and for one failure."""
        return Outcome(self.loglik.subs({y: 1, m: 1})), Outcome(self.loglik.subs({y: 0, m: 1}))

    def exact(
        self,
        X: Any,
        successes: Any,
        trials: Any,
        beta: Any,
        offset: Any = None,
        weights: Any = None,
    ) -> Sums:
        """The sums over a design, as SymPy expressions and matrices.

        Entries may be integers, fractions, constants such as log(3), or symbols. A float
        stands for the decimal that it prints as. `trials` may be one number for all rows.
        """
        row = sp.Tuple(self.probability, self.loglik, self.score, self.hessian, self.information)
        sums = summed(
            # The counts go in first, so that an outcome never seen adds 0 even where its log is −∞.
            lambda count, size, at: row.xreplace({y: count, m: size}).subs(eta, at),
            exact_number,
            X,
            beta,
            successes=successes,
            trials=trials,
            offset=offset,
            weights=weights,
        )
        return Sums(*(sp.Matrix(part) if isinstance(part, list) else part for part in sums))

    @mpmath.workdps(WORKING_DIGITS)
    def precise(
        self,
        X: Any,
        successes: Any,
        trials: Any,
        beta: Any,
        offset: Any = None,
        weights: Any = None,
    ) -> Sums:
        """The sums over a design, as mpmath numbers and lists of them, each row to 30 digits.

        A float stands for its exact binary value, as it does in `binomlit.Model`.
        """
        success, failure = map(cache, self.outcomes)
        return summed(
            lambda count, size, at: precise_row(count, size, success(at), failure(at)),
            precise_number,
            X,
            beta,
            successes=successes,
            trials=trials,
            offset=offset,
            weights=weights,
        )

    def _tidy(self, expression: sp.Expr) -> sp.Expr:
        """The shortest of a few equal forms of an expression that is linear in y and m."""
        success, failure = expression.subs({y: 1, m: 1}), expression.subs({y: 0, m: 1})
        if not _is_small(self.probability):
            return y * success + (m - y) * failure
        difference, success, failure = map(_shortest, (success - failure, success, failure))
        return min(y * success + (m - y) * failure, y * difference + m * failure, key=sp.count_ops)

    def _repr_latex_(self) -> str:
        rows = {
            "p": self.probability,
            r"\ell": self.loglik,
            r"\ell'": self.score,
            r"\ell''": self.hessian,
            r"\mathcal{I}": self.information,
        }
        lines = r" \\[1ex] ".join(f"{name} &= {sp.latex(row)}" for name, row in rows.items())
        return rf"$\displaystyle \begin{{aligned}} {lines} \end{{aligned}}$"


def _is_small(p: sp.Expr) -> bool:
    """Factoring reads exp(851η/500) as a polynomial of degree 851, and would never finish."""
    return (
        sp.count_ops(p) < 12
        and all(abs(number.p) * number.q < 13 for number in p.atoms(sp.Rational))
        and not p.has(sp.Piecewise)
    )


def _shortest(expression: sp.Expr) -> sp.Expr:
    return min(sp.factor(sp.together(expression)), expression, key=sp.count_ops)
