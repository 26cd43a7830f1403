"""A link as every fit computes it, against its expression at high precision (chapters 4 and 6)."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from binomlit import symbolic
from binomlit.errors import FitError
from binomlit.likelihood.links import Link
from binomlit.model import Model
from binomlit.output.verification import Comparison, Report
from binomlit.symbolic.sums import WORKING_DIGITS, precise_row

QUANTITIES = {
    "loglik": "log-likelihood",
    "score": "score",
    "hessian": "Hessian",
    "information": "information",
}
DISTANCES = (1e-9, 1e-3, 0.3, 1, 2, 3, 4.5, 6.58, 9, 13, 20, 30, 38, 60, 150, 400, 700)
ETAS = sorted({0.0, *(float(sign * distance) for distance in DISTANCES for sign in (-1, 1))})
# Where the inverse and the differences are tried, as shares of the way between the link's limits.
# They are not round, so as to miss the corners of a curve made of pieces.
SHARES = (1.3e-6, 0.0031, 0.093, 0.37, 0.62, 0.913, 0.9971, 1 - 1.7e-6)
INVERSE = "inverse link"
COUNTS = ((0, 1), (1, 1), (3, 7), (0, 40), (40, 40), (0, 10**12), (10**12, 10**12))
TOLERANCE = 1e-12
# A link from an expression is interpolated, which costs a digit or two.
INTERPOLATED_TOLERANCE = 1e-10
# The change in a value when η moves by this share of itself, 16 roundings, is not an error.
ROUNDING_OF_ETA = 2.0**-49


def verify(link: Any, expression: Any = None) -> Report:
    """Compare a link's log-likelihood, score, Hessian and information with their derivation.

    Each is computed by `Model`, through the sums that a fit runs, for rows of 1 to 10¹² trials,
    with no successes, with all, and with the expected number, for η from −700 to 700. At eight
    points along the curve they are also compared with finite differences of the expression itself,
    which owe nothing to SymPy's derivatives, and the link's inverse is checked.

    The relative error allowed is 1e-12, beyond what 16 roundings of η would cause. For a link made
    from an expression it is 1e-10, beyond that and 2e-13 of any terms that cancel.

    Parameters
    ----------
    link : str, Link or SymPy expression
    expression : SymPy expression, optional
        The p(η) that the link should be. By default the one it was made from, or is named after.

    Returns
    -------
    Report
        With `passed` and `eta_range`. It shows as a table.

    Examples
    --------
    >>> report = verify("cauchit")
    >>> report.passed, report.eta_range
    (True, (-700.0, 700.0))
    """
    link = Link.named(link)
    interpolated = link.expression is not None
    own = link.expression if interpolated else link.name
    derivation = symbolic.derive(own if expression is None else expression)
    tolerance = INTERPOLATED_TOLERANCE if interpolated else TOLERANCE
    tried = {
        eta: list(compare(link, derivation.outcomes, eta)) for eta in ETAS if link.room(eta) > 0
    }
    complete = [eta for eta, cases in tried.items() if None not in cases]
    cases = [case for cases in tried.values() for case in cases if case]
    cases += filter(None, _against_expression(link, derivation.probability))
    return Report(
        link=link.name,
        tolerance=tolerance,
        comparisons=tuple(_worst(name, cases) for name in (*QUANTITIES.values(), INVERSE)),
        eta_range=(min(complete, default=math.nan), max(complete, default=math.nan)),
        refused=tuple(eta for eta in tried if eta not in complete),
        loses_digits=tuple(_lossy(derivation, complete, tolerance)) if interpolated else (),
        tried=tuple(tried),
    )


def compare(
    link: Link, outcomes: Sequence[Callable[[Any], Any]], eta: float, counts: Any = COUNTS
) -> Iterator[Comparison | None]:
    """The error of each quantity at one η, for these counts and the expected. None if refused.

    `outcomes` give the true ℓ, ℓ′ and ℓ″ of one success and of one failure.
    """
    here, nearby = ([outcome(at) for outcome in outcomes] for at in (eta, _rounded(eta)))
    p = float(mpmath.exp(here[0][0]))
    expected = [(round(m * p), m) for m in (1000, 10**12) if not math.isnan(p)]
    for y, m in dict.fromkeys([*counts, *expected]):
        model = Model([[1.0]], [y], [m], link=link)
        wanted, moved = (precise_row(y, m, *terms)[1:] for terms in (here, nearby))
        slacks = [0] * 4 if link.expression is None else _interpolation_slacks(y, m, *here)
        for (method, quantity), want, other, slack in zip(
            QUANTITIES.items(), wanted, moved, slacks
        ):
            try:
                got = np.asarray(getattr(model, method)([eta])).item()
                error = _relative_error(got, want, abs(other - want) + slack)
                yield None if mpmath.isnan(want) else Comparison(quantity, 1, error, eta, y, m)
            except FitError:
                yield None


def _against_expression(link: Link, probability: sp.Expr) -> Iterator[Comparison | None]:
    """The inverse, and the derivatives against differences of p(η) as it was written.

    A link from an expression is built from SymPy's derivatives, which therefore cannot test it.
    """
    p_at = mpmath.workdps(WORKING_DIGITS)(sp.lambdify(symbolic.eta, probability, "mpmath"))

    @mpmath.workdps(WORKING_DIGITS)
    def differences(is_success: bool, eta: Any) -> tuple[Any, ...]:
        """Central differences, whose error is the square of the step."""
        step = mpmath.mpf(10) ** -20 * (abs(eta) or 1)
        chances = (p_at(eta + k * step) for k in (-1, 0, 1))
        left, middle, right = (mpmath.log(p if is_success else 1 - p) for p in chances)
        second = mpmath.chop(right - 2 * middle + left, 1e-70)  # on a straight line, only rounding
        return middle, (right - left) / (2 * step), second / step**2

    low, high = link.limits
    chances = low + (high - low) * np.array(SHARES)
    for p, eta in zip(chances.tolist(), link.eta_at(chances).tolist()):
        want = p_at(mpmath.mpf(eta)) if math.isfinite(eta) else mpmath.nan
        error = _relative_error(p, want, abs(p_at(_rounded(eta)) - want)) if want > 0 else math.inf
        yield Comparison(INVERSE, 1, error, eta, 0, 0)
        if error < INTERPOLATED_TOLERANCE:
            outcomes = partial(differences, True), partial(differences, False)
            yield from compare(link, outcomes, eta, COUNTS[:3])


@mpmath.workdps(WORKING_DIGITS)
def _rounded(eta: float) -> Any:
    return eta * (1 - mpmath.mpf(ROUNDING_OF_ETA))


def _interpolation_slacks(y: int, m: int, success: tuple, failure: tuple) -> list[Any]:
    """For each quantity. An interpolated term has 13 digits, and a difference of two has fewer."""
    smaller = (min(abs(y * success[k]), abs((m - y) * failure[k])) for k in (1, 2))
    cancelled = [abs(y - m * mpmath.exp(success[0])), *smaller, 0] if 0 < y < m else [0] * 4
    return [2e-13 * size + m * 1e-307 for size in cancelled]


def _relative_error(got: float, want: Any, slack: Any) -> float:
    if got == float(want):  # which includes overflow and underflow to the right value
        return 0.0
    if not math.isfinite(got):
        return math.inf
    # Below the smallest normal float, only absolute accuracy can be asked for.
    return float(max(abs(got - want) - slack, 0) / max(abs(want), np.finfo(float).tiny))


def _worst(quantity: str, cases: list[Comparison]) -> Comparison:
    cases = [case for case in cases if case.quantity == quantity]
    nothing = Comparison(quantity, 0, math.inf, math.nan, 0, 0)
    return max(cases, key=lambda case: case.error, default=nothing)._replace(points=len(cases))


@np.errstate(all="ignore")
def _lossy(derivation: symbolic.Derivation, etas: list[float], tolerance: float) -> list[float]:
    """Where log p or log(1 − p), taken from the expression in float64, misses the tolerance."""
    try:
        chances = sp.lambdify(symbolic.eta, derivation.probability, "scipy")(np.array(etas))
    except (NameError, NotImplementedError, TypeError):  # it has no floating-point form at all
        return etas
    logs = np.transpose([np.log(np.real(chances)), np.log(1 - np.real(chances))])
    return [
        eta
        for eta, both in zip(etas, logs)
        if any(
            _relative_error(got, outcome(eta)[0], 0) > tolerance
            for got, outcome in zip(both, derivation.outcomes)
        )
    ]
