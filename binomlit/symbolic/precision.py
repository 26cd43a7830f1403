"""Functions of η at high precision: the digits are doubled until the answer stops changing."""

from collections.abc import Callable
from typing import Any

import mpmath
import sympy as sp
from sympy.core.function import AppliedUndef

eta = sp.Symbol("eta", real=True)

SETTLED_DIGITS = 30
MOST_DIGITS = 1600
# With this many digits, what cancellation can still hide is far below the smallest float64.
DIGITS_FOR_ZERO = 400
NOTHING = mpmath.mpf("1e-360")
# The exponential of anything larger is beyond float64 many times over, and can take mpmath hours.
LARGEST_ARGUMENT = mpmath.mpf(2) ** 1100

_tail, _bounded, _log_either = sp.symbols("upper_tail bounded log_either", cls=sp.Function)
CORNERED = (sp.Abs, sp.Min, sp.Max, sp.Heaviside, sp.sign)
_INTEGRALS = (sp.erf, sp.erfc, sp.lowergamma, sp.uppergamma)
_SLOW_GROWING = (sp.log, sp.atan, sp.acot, sp.asinh, sp.Abs, sp.Piecewise, _log_either)


class Precise:
    """Functions of η that can be evaluated anywhere, to 30 significant digits."""

    def __init__(self, *expressions: sp.Expr) -> None:
        if sp.Tuple(*expressions).replace(_log_either, sp.Add).has(AppliedUndef):
            raise ValueError("An unspecified function has no values: give an expression for p.")
        self._expressions = sp.Tuple(*expressions).replace(
            lambda part: isinstance(part, _INTEGRALS), _by_its_tails
        )
        self._conditions = list(self._expressions.atoms(sp.Rel))
        self._region = _compile(self._conditions)
        self._forms: dict[tuple[bool, ...], tuple[list[sp.Expr], Callable]] = {}

    def __call__(self, at: Any) -> tuple[Any, ...]:
        """The values, with nan for any that is not real or does not settle."""
        # Far out p differs from its limit only in late digits, and so it does from p(0) near zero.
        late = max(abs(at), -mpmath.mag(at) / 3) if at else 0
        digits = int(min(SETTLED_DIGITS + 10 + late, DIGITS_FOR_ZERO))
        before = self.with_digits(at, digits)
        while True:
            now = self.with_digits(at, 2 * digits)
            settled = [
                _agree(a, b, digits) or (b == 0 and self.form_at(at)[i] == 0)
                for i, (a, b) in enumerate(zip(before, now))
            ]
            before, digits = now, 2 * digits
            if all(settled) or 2 * digits > MOST_DIGITS:
                return tuple(x if ok else mpmath.nan for x, ok in zip(now, settled))

    def with_digits(self, at: Any, digits: int) -> list[Any]:
        """The values at one working precision, of which cancellation may leave little."""
        with mpmath.workdps(digits):
            try:
                values = [mpmath.mpmathify(x) for x in self._form(at)[1](mpmath.mpf(at))]
            except (ArithmeticError, TypeError, ValueError, mpmath.libmp.NoConvergence):
                return [mpmath.nan] * len(self._expressions)  # 1/0, or outside a function's domain
            return [x.real if x.imag == 0 else mpmath.nan for x in values]

    @mpmath.workdps(2 * SETTLED_DIGITS)
    def form_at(self, at: Any) -> list[sp.Expr]:
        """The formulas that hold around one η."""
        return self._form(at)[0]

    def _form(self, at: Any) -> tuple[list[sp.Expr], Callable]:
        # Where pieces meet, every one is taken from the right, or their slopes would be mixed.
        region = tuple(self._region(mpmath.fadd(at, NOTHING, exact=True)))
        if region not in self._forms:
            form = list(self._expressions.xreplace(dict(zip(self._conditions, map(sp.S, region)))))
            self._forms[region] = form, _compile(form)
        return self._forms[region]


class Outcome(Precise):
    """The log-probability of one outcome of one trial, with its first two derivatives in η."""

    def __init__(self, log_chance: sp.Expr) -> None:
        log_chance = smooth_pieces(log_chance).replace(sp.log, lambda x: sp.log(_one_fraction(x)))
        value = log_chance
        if isinstance(value, sp.log):
            value = _log_either(value.args[0], _one_fraction(1 - value.args[0]))
        super().__init__(value, log_chance.diff(eta), log_chance.diff(eta, 2))


def smooth_pieces(expression: sp.Expr) -> sp.Expr:
    """An equal expression whose derivatives hold no delta function, and no 1 − tanh² to cancel."""
    return (
        expression.replace(sp.tanh, lambda x: 1 - 2 / (1 + sp.exp(2 * x)))
        .replace(sp.sign, _sign_in_two_pieces)
        .replace(lambda part: isinstance(part, CORNERED), lambda part: part.rewrite(sp.Piecewise))
    )


def _sign_in_two_pieces(x: sp.Expr) -> sp.Expr:
    """Zero goes to the side that it does in |x|. A piece of its own would have no slope."""
    return sp.Piecewise((1, x > 0 if x.could_extract_minus_sign() else x >= 0), (-1, True))


def _by_its_tails(integral: sp.Function) -> sp.Expr:
    """An integral in pieces, each of which is a constant and a small part.

    SymPy then cancels the constants, as no precision could: 1 − Φ(700) is about 10⁻¹⁰⁶⁴⁰⁵.
    """
    x, whole = integral.args[-1], sp.gamma(integral.args[0])
    if isinstance(integral, sp.lowergamma):
        return sp.Piecewise((whole - sp.uppergamma(*integral.args), x > 1), (integral, True))
    if isinstance(integral, sp.uppergamma):
        return sp.Piecewise((integral, x > 1), (whole - sp.lowergamma(*integral.args), True))
    erf = sp.Piecewise((1 - _tail(x), x > 1), (_tail(-x) - 1, x < -1), (sp.erf(x), True))
    return erf if isinstance(integral, sp.erf) else 1 - erf


def _one_fraction(chance: sp.Expr) -> sp.Expr:
    """Over a common denominator the ones in 1 − 1/(1 + x) cancel exactly, however small x is."""
    chance = sp.piecewise_fold(chance)
    if isinstance(chance, sp.Piecewise):
        return sp.Piecewise(*((_one_fraction(piece), where) for piece, where in chance.args))
    if not chance.is_Add or any(abs(x.exp) > 8 for x in chance.atoms(sp.Pow) if x.exp.is_number):
        return chance
    names = {function: sp.Dummy() for function in chance.atoms(sp.Function)}
    numerator, denominator = chance.xreplace(names).as_numer_denom()
    return (numerator.expand() / denominator).xreplace({name: f for f, name in names.items()})


def _agree(a: Any, b: Any, digits: int) -> bool:
    """To 30 digits, or, with digits enough, in being nothing. No infinity or nan agrees."""
    nothing = NOTHING if digits >= DIGITS_FOR_ZERO else 0
    return abs(a - b) < max(nothing, abs(b) * 10.0**-SETTLED_DIGITS)


def _compile(expressions: list[sp.Expr]) -> Callable:
    guarded = sp.Tuple(*expressions).replace(lambda part: part.has(eta), _guard)
    functions = {
        "upper_tail": lambda x: mpmath.erfc(x) if x < 1e100 else _far_tail(x),
        "log_either": lambda p, q: mpmath.log(p) if p < 0.5 else mpmath.log1p(-q),
        "bounded": lambda x: max(min(x, LARGEST_ARGUMENT), -LARGEST_ARGUMENT),
    }
    return sp.lambdify(eta, list(guarded), [functions, "mpmath"], cse=True, docstring_limit=0)


def _far_tail(x: Any) -> Any:
    """erfc(x) where x² is too large for mpmath's own, which converts it to a float."""
    return mpmath.gammainc(0.5, x * x) / mpmath.sqrt(mpmath.pi)


def _guard(part: sp.Basic) -> sp.Basic:
    if isinstance(part, sp.Pow) and part.exp.has(eta):
        return part.base ** _bounded(part.exp)
    if isinstance(part, sp.Function) and not isinstance(part, _SLOW_GROWING):
        return part.func(*(_bounded(x) if x.has(eta) else x for x in part.args))
    return part
