"""Links: p and 1 − p in log form, with their derivatives (chapters 4 and 6).

No probability is ever clamped. Overflow to infinity is part of these forms, so callers silence
NumPy's warnings about it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from binomlit.data.matrix import Floats, Mask

# A row that the fit holds at the boundary can be computed to lie this far beyond it.
OVERSHOOT = 1e-9


class LinkTerms(NamedTuple):
    """log p and log q, where q = 1 − p, with their first two derivatives in η.

    The signs make the last four positive for an increasing link with a concave likelihood.
    """

    log_p: Floats
    log_q: Floats
    rise: Floats  # (log p)′ = p′/p
    fall: Floats  # −(log q)′ = p′/q
    bend_p: Floats  # −(log p)″
    bend_q: Floats  # −(log q)″


@dataclass(frozen=True)
class Link:
    """A curve from the linear predictor η to the probability p.

    Examples
    --------
    >>> Link.named("logit").probability([0.0]).tolist()
    [0.5]
    """

    name: str
    terms: Callable[[Floats], LinkTerms] = field(repr=False)
    eta_at: Callable[[Floats], Floats] = field(repr=False)  # the inverse: η for a given p
    concave: bool = field(default=True, repr=False)  # log p and log q both are
    canonical: bool = field(default=False, repr=False)  # observed information = expected
    limits: tuple[float, float] = field(default=(0.0, 1.0), repr=False)  # p at the two ends of η
    largest_eta: float = field(default=np.inf, repr=False)
    # p at η = 0 as a sum of two floats, for y − m p to keep its digits there (chapter 6).
    at_zero: tuple[float, float] | None = field(default=None, repr=False)
    expression: Any = field(default=None, repr=False)  # p(η) in SymPy, if it was made from one

    @property
    def has_floor_or_ceiling(self) -> bool:
        return self.limits not in ((0, 1), (1, 0))

    @property
    def is_constrained(self) -> bool:
        """Whether some η give no probability, as under the log link."""
        return self.largest_eta < np.inf

    @property
    def has_one_maximum(self) -> bool:
        """Whether the maximum is where the score is zero, and nowhere else."""
        return self.concave and not (self.is_constrained or self.has_floor_or_ceiling)

    def clip(self, eta: Floats) -> Floats:
        """The nearest η that gives a probability."""
        return np.minimum(eta, self.largest_eta)

    def room(self, eta: Any) -> Any:
        """How far η can increase and still give a probability."""
        return self.largest_eta - eta

    def is_outside(self, eta: Floats) -> Mask:
        """Where p would exceed one by more than rounding."""
        return eta > self.largest_eta + OVERSHOOT

    def probability(self, eta: ArrayLike) -> Floats:
        """p at each η: its limit at an infinite one, and nan where the link gives none."""
        return np.exp(self.log_probabilities(eta)[0])

    @np.errstate(all="ignore")
    def log_probabilities(self, eta: ArrayLike) -> tuple[Floats, Floats]:
        """log p and log(1 − p) at each η, infinite ones included."""
        eta = np.asarray(eta, dtype=float)
        at_an_end = np.isinf(eta) & (eta <= self.largest_eta)
        logs = np.reshape(self.terms(np.where(at_an_end, 0.0, eta).ravel())[:2], (2, *eta.shape))
        limit = np.where(eta[at_an_end] < 0, *self.limits)
        logs[:, at_an_end] = np.log(limit), np.log1p(-limit)
        return logs[0, ...], logs[1, ...]

    @staticmethod
    def from_sympy(expression: Any, name: str | None = None) -> "Link":
        """A link from one SymPy expression for p, in one symbol that stands for η.

        The curve may rise or fall, and may have a floor, a ceiling, heavy tails or pieces. It is
        never evaluated in floating point, so it need not be written with care for the tails.

        Parameters
        ----------
        expression : SymPy expression
        name : str, optional
            For summaries. By default, the expression.

        Raises
        ------
        ValueError
            If the expression has other free symbols, or if a scan of η finds that it is not a
            continuous, strictly monotone probability.
        TypeError
            If it is not a SymPy expression. Text is never evaluated.

        Examples
        --------
        >>> import sympy as sp
        >>> eta = sp.Symbol("eta")
        >>> guessing = Link.from_sympy(0.25 + 0.75 / (1 + sp.exp(-eta)))
        >>> guessing.probability([-np.inf, 0.0]).round(6).tolist()
        [0.25, 0.625]
        """
        from binomlit.likelihood.from_sympy import read_curve

        curve = read_curve(expression)
        return Link(
            name or f"p = {curve.expression}",
            _NamedTerms(curve),
            curve.eta_at,
            concave=curve.is_concave,
            limits=curve.limits,
            expression=curve.expression,
        )

    @staticmethod
    def named(link: Any) -> "Link":
        """The link that `link=` stands for: a built-in name, a SymPy expression or a `Link`.

        Implements: six-link-rates, only-logit, concave-links (chapter 4).
        """
        if isinstance(link, Link):
            return link
        if isinstance(link, str) and link.lower() in BUILT_IN:
            return BUILT_IN[link.lower()]
        if hasattr(link, "free_symbols"):  # isinstance would need SymPy to be imported
            return Link.from_sympy(link)
        raise ValueError(
            f"link must be one of {', '.join(map(repr, BUILT_IN))}, a SymPy expression for p, or "
            f"a Link; got {link!r}. For risk differences, as from an identity link, fit the logit "
            "and call fit.pairwise(variable)."
        )


@dataclass(frozen=True)
class _NamedTerms:
    """A function that gives six arrays, as one that gives `LinkTerms`. It pickles and compares."""

    arrays: Callable[[Floats], Floats]

    def __call__(self, eta: Floats) -> LinkTerms:
        return LinkTerms(*self.arrays(eta))


def logit_terms(eta: Floats, with_logs: bool = True) -> LinkTerms:
    """The logistic curve. Without its logarithms, which are most of the work, they are zero.

    Implements: inverse-logit (chapter 1); logistic-derivative, log-likelihood-in-eta (chapter 2);
    logistic-cdf (chapter 3); stable-logit (chapter 6).
    """
    odds = np.exp(eta)
    against = 1 / odds
    p, q = 1 / (1 + against), 1 / (1 + odds)
    variance = p * q
    if not with_logs:
        zeros = 0 * p
        return LinkTerms(zeros, zeros, q, p, variance, variance)
    # Working in place is a tenth of the time of a large fit.
    shared = np.log1p(np.minimum(odds, against), out=odds)
    log_p = np.minimum(eta, 0, out=against)
    log_q = log_p - eta
    log_p -= shared
    log_q -= shared
    return LinkTerms(log_p, log_q, q, p, variance, variance)


def probit_terms(eta: Floats) -> LinkTerms:
    """The normal distribution function.

    Implements: probit-cdf (chapter 3); stable-probit (chapter 6).
    """
    z = np.abs(eta)
    log_density = -0.5 * z * z - 0.5 * np.log(2 * np.pi)
    density = np.exp(log_density)
    hazard = np.sqrt(2 / np.pi) / special.erfcx(z * np.sqrt(0.5))
    tail = density / hazard
    bulk_ratio = density / (1 - tail)
    return _by_side(
        eta,
        rare=(log_density - np.log(hazard), hazard, hazard * _hazard_excess(z, hazard)),
        common=(np.log1p(-tail), bulk_ratio, bulk_ratio * (bulk_ratio + z)),
    )


def _hazard_excess(z: Floats, hazard: Floats) -> Floats:
    """The normal hazard less z. The subtraction loses z² ulps, so far out a fraction takes over."""
    excess = hazard - z
    far = z > 12
    if far.any():
        denominator = distance = z[far]
        for depth in range(14, 1, -1):
            denominator = distance + depth / denominator
        excess[far] = 1 / denominator
    return excess


def cauchit_terms(eta: Floats) -> LinkTerms:
    z = np.abs(eta)
    tail = np.arctan2(1, z) / np.pi
    kernel = 1 / (1 + z * z)
    decay = 2 * z * kernel
    hazard, bulk_ratio = kernel / (np.pi * tail), kernel / (np.pi * (1 - tail))
    return _by_side(
        eta,
        rare=(np.log(tail), hazard, hazard * (hazard - decay)),
        common=(np.log1p(-tail), bulk_ratio, bulk_ratio * (bulk_ratio + decay)),
    )


def _by_side(eta: Floats, rare: tuple[Floats, ...], common: tuple[Floats, ...]) -> LinkTerms:
    """Under a symmetric link, success is the rare outcome where η < 0, and failure elsewhere."""
    left = eta < 0
    log_p, rise, bend_p = (np.where(left, a, b) for a, b in zip(rare, common))
    log_q, fall, bend_q = (np.where(left, b, a) for a, b in zip(rare, common))
    return LinkTerms(log_p, log_q, rise, fall, bend_p, bend_q)


def cloglog_terms(eta: Floats) -> LinkTerms:
    """p = 1 − exp(−exp η).

    Implements: stable-cloglog (chapter 6).
    """
    rate = np.exp(eta)
    # Outside this range the terms of p no longer change in float64, but would read 0/0 or ∞·0.
    t = np.clip(rate, 5e-324, 800)
    p, q = -np.expm1(-t), np.exp(-t)
    p_per_rate = p / t
    log_p = np.where(t < 1, eta + np.log(p_per_rate), np.log1p(-q))
    rise = q / p_per_rate
    series = t * (1 / 2 + t * (1 / 12 - t * t * (1 / 720 - t * t / 30240)))
    excess = np.where(t < 0.03, series, rise + t - 1)
    return LinkTerms(log_p, -rate, rise, rate, rise * excess, rate)


def loglog_terms(eta: Floats) -> LinkTerms:
    log_q, log_p, fall, rise, bend_q, bend_p = cloglog_terms(-eta)
    return LinkTerms(log_p, log_q, rise, fall, bend_p, bend_q)


def log_terms(eta: Floats) -> LinkTerms:
    log_p = np.where(eta <= 0, eta, np.nan)
    p, q = np.exp(log_p), np.abs(np.expm1(log_p))
    log_q = np.where(p < 0.5, np.log1p(-p), np.log(q))
    nothing = log_p - log_p  # zero, or nan where p would exceed one
    return LinkTerms(log_p, log_q, nothing + 1, p / q, nothing, p / q / q)


def cloglog(p: Floats) -> Floats:
    return np.log(-np.log1p(-p))


def loglog(p: Floats) -> Floats:
    return -np.log(-np.log(p))


def cauchit(p: Floats) -> Floats:
    return np.sign(p - 0.5) / np.tan(np.pi * np.minimum(p, 1 - p))


# Each is the nearest float, and what that leaves over.
INVERSE_E = (0.36787944117144233, -1.2428753672788363e-17)
ONE_LESS_INVERSE_E = (0.6321205588285577, 1.2428753672788363e-17)

BUILT_IN = {
    link.name: link
    for link in (
        Link("logit", logit_terms, special.logit, canonical=True, at_zero=(0.5, 0.0)),
        Link("probit", probit_terms, special.ndtri, at_zero=(0.5, 0.0)),
        Link("cloglog", cloglog_terms, cloglog, at_zero=ONE_LESS_INVERSE_E),
        Link("loglog", loglog_terms, loglog, at_zero=INVERSE_E),
        Link("cauchit", cauchit_terms, cauchit, concave=False, at_zero=(0.5, 0.0)),
        Link("log", log_terms, np.log, largest_eta=0.0),
    )
}


class Curve(NamedTuple):
    """p and its first two derivatives in η."""

    p: Floats
    slope: Floats  # dp/dη
    bend: Floats  # d²p/dη²


@np.errstate(all="ignore")
def curve(link: Link, eta: Floats) -> Curve:
    """Flat at an infinite η, and nan where the link gives no probability."""
    eta = np.where(link.is_outside(eta), np.nan, link.clip(eta))
    terms = link.terms(np.where(np.isfinite(eta), eta, 0.0))
    p = np.exp(terms.log_p)
    ends = ~np.isfinite(eta)
    p[ends] = np.where(np.isnan(eta[ends]), np.nan, np.where(eta[ends] < 0, *link.limits))
    is_flat = np.isinf(eta) | (p == 0)
    slope = p * terms.rise
    bend = slope * terms.rise - p * terms.bend_p
    return Curve(p, np.where(is_flat, 0.0, slope), np.where(is_flat, 0.0, bend))
