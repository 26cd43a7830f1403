"""A link from a SymPy expression: the one bridge from the symbolic side to the numerical one.

No rewriting keeps every reader's expression accurate in floating point. So it is only ever
evaluated at high precision, and a fit reads Chebyshev polynomials through those values (chapter 6).
The line is cut at 0, ±1, ±2, ±4, ..., and a cell is halved until its polynomials have converged.
Cells are built when first needed, and the one that holds an η does not depend on earlier requests.
"""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp
from numpy.polynomial.chebyshev import chebpts2, chebvander

from binomlit.data.matrix import Floats, Indices
from binomlit.symbolic import derive
from binomlit.symbolic.curves import checked_limits, in_eta

DEGREE = 16
# The outer nodes lie just inside the cell, so that a corner on its edge is seen from one side.
NODES = chebpts2(DEGREE + 1) * (1 - 2.0**-50)
TO_COEFFICIENTS = np.linalg.inv(chebvander(NODES, DEGREE))
CONVERGED = 1e-15
# Past this many halvings a cell holds a corner, and its few points are evaluated one by one.
MOST_HALVINGS = 30
# Where the functions stop being computable, the frontier is not worth finding exactly.
FRONTIER_HALVINGS = 4
LOG_BEYOND_FLOATS = 750

# mpmath's precision is global, and blocks of rows are evaluated on several threads.
_MPMATH = threading.Lock()


class Cell(NamedTuple):
    coefficients: Floats  # one row for each term
    signs: Floats  # ±1 where the polynomial gives log |value|, and 0 where it gives the value

    def at(self, place: Floats) -> Floats:
        """The terms at places from −1 to 1 across the cell."""
        values, signs = self.coefficients @ chebvander(place, DEGREE).T, self.signs[:, None]
        return np.where(signs == 0, values, signs * np.exp(values))


@lru_cache(maxsize=64)
def interpolated(expression: sp.Expr) -> "InterpolatedCurve":
    """One table for each expression in a process, however often its link is made or unpickled."""
    return InterpolatedCurve(expression)


def read_curve(expression: Any) -> "InterpolatedCurve":
    """The curve of a reader's expression, whatever its symbol is called."""
    return interpolated(in_eta(expression))


class InterpolatedCurve:
    """The six terms of a link, in the order of `LinkTerms`, and its inverse."""

    def __init__(self, expression: sp.Expr) -> None:
        self.expression, self.limits = expression, checked_limits(expression)
        self.is_concave = self.limits == (0, 1) and derive(expression).is_concave
        self._outcomes = derive(expression).outcomes
        self._cell = cache(self._new_cell)
        self._precise = lru_cache(maxsize=256)(self._precise_terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return interpolated, (self.expression,)

    @np.errstate(all="ignore")
    def __call__(self, eta: Floats) -> Floats:
        """One array for each term, with nan where even 1,600 digits do not settle it."""
        flat, values = np.ravel(eta), np.full((6, np.size(eta)), np.nan)
        # The power of two above each |η|, with its sign. A cell includes its lower end.
        powers = np.maximum(np.frexp(np.where(flat < 0, np.nextafter(flat, 0), flat))[1], 0)
        ends = np.ldexp(np.where(flat < 0, -1.0, 1.0), powers) * (np.abs(flat) < 2.0**1020)
        for end in np.unique(ends[np.abs(ends) > 0]).tolist():
            low, high = sorted((float(int(end / 2)), end))
            self._fill(values, flat, (ends == end).nonzero()[0], low, high)
        return values.reshape(6, *np.shape(eta))

    @np.errstate(all="ignore")
    def eta_at(self, p: Floats) -> Floats:
        """The η that gives each p: infinite at the curve's limits, and nan beyond them."""
        wanted, places = np.unique(p, return_inverse=True)
        eta = np.select([wanted == limit for limit in self.limits], [-np.inf, np.inf], np.nan)
        inside = (min(self.limits) < wanted) & (wanted < max(self.limits))
        eta[inside] = self._solve(np.log(wanted[inside]) - np.log1p(-wanted[inside]))
        return eta[places].reshape(np.shape(p))

    def _solve(self, log_odds: Floats) -> Floats:
        """Newton's method on the log-odds, kept inside a bracket that widens and then narrows."""
        direction = np.sign(self.limits[1] - self.limits[0])
        eta = np.zeros_like(log_odds)
        low, high = eta - np.inf, eta + np.inf
        for _ in range(1200):  # enough doublings to cross the range of float64
            log_p, log_q, rise, fall, _, _ = self(eta)
            excess = log_p - log_q - log_odds
            too_high = np.where(np.isnan(excess), eta > 0, direction * excess > 0)
            low, high = np.where(too_high, low, eta), np.where(too_high, eta, high)
            stride = 1 + np.abs(eta)
            newton = eta - np.clip(excess / (rise + fall), -stride, stride)
            halved = np.clip((low + high) / 2, eta - stride, eta + stride)
            inside = ((low < newton) & (newton < high)) | (newton == eta)
            eta, before = np.where(inside, newton, halved), eta
            if (np.abs(eta - before) <= 1e-13 * stride).all():
                break
        return eta

    def _fill(
        self, values: Floats, eta: Floats, rows: Indices, low: float, high: float, halvings: int = 0
    ) -> None:
        """Put in the terms of the rows, whose η lie from `low` to `high`."""
        if not rows.size:
            return
        middle, radius = (low + high) / 2, (high - low) / 2
        if halvings > MOST_HALVINGS:
            with _MPMATH:
                for row in rows:
                    values[:, row] = [float(value) for value in self._precise(eta[row])]
        elif cell := self._cell(middle, radius, halvings >= FRONTIER_HALVINGS):
            values[:, rows] = cell.at((eta[rows] - middle) / radius)
        else:
            is_low = eta[rows] < middle
            self._fill(values, eta, rows[is_low], low, middle, halvings + 1)
            self._fill(values, eta, rows[~is_low], middle, high, halvings + 1)

    def _new_cell(self, middle: float, radius: float, may_give_up: bool) -> Cell | None:
        """None if some polynomial has not converged."""
        with _MPMATH, mpmath.workdps(40):
            samples = [self._precise(middle + mpmath.mpf(radius) * x) for x in NODES.tolist()]
            fits = [_polynomial(values, may_give_up) for values in zip(*samples)]
        return Cell(*map(np.array, zip(*fits))) if all(fits) else None

    def _precise_terms(self, eta: Any) -> tuple[Any, ...]:
        success, failure = (outcome(eta) for outcome in self._outcomes)
        return success[0], failure[0], success[1], -failure[1], -success[2], -failure[2]


def _polynomial(values: Sequence[Any], may_give_up: bool) -> tuple[Floats, float] | None:
    """Coefficients and a sign, as in `Cell`, or None if they have not converged."""
    constant = np.eye(DEGREE + 1)[0]
    logs = np.array([float(mpmath.log(abs(value))) for value in values])
    if np.isnan(logs).any():
        return (constant * np.nan, 0.0) if may_give_up or np.isnan(logs).all() else None
    if (logs < -LOG_BEYOND_FLOATS).all():
        return constant * 0, 0.0
    sign = float(mpmath.sign(values[0]))
    # On a log scale, a value that falls by many orders across the cell keeps its relative accuracy.
    if all(value * sign > 0 for value in values):
        if (logs > LOG_BEYOND_FLOATS).all():
            return constant * LOG_BEYOND_FLOATS, sign
        coefficients = _coefficients(logs, 1 + np.abs(logs).min() / 4)
        if coefficients is not None:
            return coefficients, sign
    plain = np.array([float(value) for value in values])
    coefficients = _coefficients(plain, np.abs(plain).max() + 1e-307)
    return None if coefficients is None else (coefficients, 0.0)


def _coefficients(values: Floats, scale: float) -> Floats | None:
    centre = values[DEGREE // 2]
    coefficients = TO_COEFFICIENTS @ (values - centre)
    coefficients[0] += centre
    return coefficients if np.abs(coefficients[-3:]).max() <= CONVERGED * scale < np.inf else None
