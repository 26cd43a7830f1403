"""The library beside its peers, on the same data and at the same accuracy."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import binomlit as bl
from tools.bench import data, peers, r_peer
from tools.bench.measure import peak_megabytes, seconds_each

# A peer runs at the loosest of these tolerances that brings every coefficient this close to ours.
TOLERANCES = (1e-4, 1e-6, 1e-8, 1e-10, 1e-12)
AGREEMENT = 1e-6

Entrants = tuple[Callable[[], np.ndarray], dict[str, peers.Peer]]


class Contest(NamedTuple):
    name: str
    target: int
    entrants: Callable[[], Entrants]


def with_errors(fit: Any) -> np.ndarray:
    """The coefficients, once the standard errors have been computed too."""
    coef, _ = fit.coef, fit.se
    return np.asarray(coef)


def matrix(sample: data.Sample, link: str = "logit") -> Entrants:
    return lambda: with_errors(bl.Model(*sample, link=link).fit()), peers.for_matrix(sample, link)


def single_trials(rows: int, width: int, link: str = "logit", intercept: float = -0.5) -> Entrants:
    return matrix(data.single_trials(rows, width, link, intercept), link)


def beside_lbfgs(rows: int, width: int) -> Entrants:
    """At a tolerance of 1e-8, whatever it takes to agree."""
    ours, rivals = single_trials(rows, width)
    return ours, {"scikit-learn lbfgs": lambda _: rivals["scikit-learn lbfgs"](1e-8)}


def sorted_rows(rows: int, width: int) -> Entrants:
    X, y, _ = data.single_trials(rows, width)
    order = np.lexsort((X[:, 1], y))
    return matrix(data.Sample(X[order], y[order]))


def table(rows: int, levels: list[int], numbers: int = 0) -> Entrants:
    frame = data.factor_table(rows, levels, numbers)
    formula = "y ~ " + " + ".join(frame.columns[1:])
    rivals = peers.for_table(frame, formula, dense_fits=rows * sum(levels) < 1e8)
    return lambda: with_errors(bl.glm(formula, frame)), rivals


def firth(rows: int, width: int, profile: bool = False) -> Entrants:
    sample = data.single_trials(rows, width)

    def ours() -> np.ndarray:
        fit = bl.Model(*sample).fit(method="firth")
        return np.r_[with_errors(fit), np.ravel(fit.confint()) if profile else []]

    return ours, peers.for_firth(sample, profile)


def many(sets: int) -> Entrants:
    sample = data.dose_groups(sets)
    return lambda: with_errors(bl.fit_many(*sample)), peers.for_many(sample)


def pairs(rows: int, method: str, peer: Any) -> Entrants:
    """From a finished fit. The peer has only Wald's limits, so the estimates are compared."""
    frame = data.factor_table(rows, [4], 10)
    formula = "y ~ " + " + ".join(frame.columns[1:])
    fit = bl.glm(formula, frame)

    def ours() -> np.ndarray:
        return np.sort(fit.pairwise("f0", method=method).estimate)

    return ours, peer.for_pairs(frame, formula)


CONTESTS = [
    Contest("12 groups × 2", 2, lambda: matrix(data.dose_groups())),
    Contest("1,000 × 5", 2, partial(single_trials, 1000, 5)),
    Contest("10⁵ × 10", 3, partial(single_trials, 10**5, 10)),
    Contest("10⁶ × 20", 5, partial(single_trials, 10**6, 20)),
    Contest("2·10⁵ × 200", 2, partial(single_trials, 200_000, 200)),
    Contest("the same, beside lbfgs at 10⁻⁸", 2, partial(beside_lbfgs, 200_000, 200)),
    Contest("probit, 10⁶ × 20", 8, partial(single_trials, 10**6, 20, "probit")),
    Contest("glm, 2·10⁶ rows, four small factors", 10, partial(table, 2 * 10**6, [4, 6, 8, 12])),
    Contest("glm, 5·10⁵ rows, 1,000 levels", 2, partial(table, 500_000, [1000, 20], 4)),
    Contest("Firth, 10⁵ × 20", 2, partial(firth, 10**5, 20)),
    Contest("Firth with profile intervals, 2,000 × 10", 2, partial(firth, 2000, 10, True)),
    Contest("5,000 fits of 12 × 2", 200, partial(many, 5000)),
    Contest("15,000 × 8", 2, partial(single_trials, 15_000, 8)),
    Contest("cloglog, 3·10⁵ × 15", 2, partial(single_trials, 300_000, 15, "cloglog")),
    Contest("sorted rows, 3·10⁵ × 15", 2, partial(sorted_rows, 300_000, 15)),
    Contest("rare events, 3·10⁵ × 15", 2, partial(single_trials, 300_000, 15, "logit", -7)),
    Contest("glm, 200 rows", 2, partial(table, 200, [3], 2)),
]
# Questions put to a finished fit.
PAIRS = [
    Contest(f"six pairs, {limits} limits", target, partial(pairs, 10**5, limits.lower(), peer))
    for peer in ([r_peer, peers] if r_peer.is_installed() else [peers])
    for limits, target in [("profile", 10), ("Wald", 100)]
]


def run(contest: Contest) -> dict[str, Any]:
    """Seconds and megabytes for each entrant. Finding a peer's tolerance also warms it up."""
    ours, rivals = contest.entrants()
    answer = ours()
    calls: dict[str, Callable[[], object]] = {"binomlit": ours}
    with warnings.catch_warnings(action="ignore"):
        for name, peer in rivals.items():
            agreeing = (t for t in TOLERANCES if np.abs(peer(t) - answer).max() <= AGREEMENT)
            if tolerance := next(agreeing, None):
                calls[name] = partial(peer, tolerance)
        seconds = seconds_each(calls)
        megabytes = {name: peak_megabytes(call) for name, call in calls.items()}
    return {
        "name": contest.name,
        "target": contest.target,
        "seconds": seconds,
        "megabytes": megabytes,
        "disagreed": [name for name in rivals if name not in calls],
    }
