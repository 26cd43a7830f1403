"""Every public call, under each link and method, on ordinary and awkward fits of several sizes.

`python -m tools.bench.sweep 200 log` times the cases whose names hold all those words.
"""

import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import pyplot

import binomlit as bl

SMALL, LARGE = (200, 1000), (5000, 100_000)
LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit", "log")
METHODS = ("ml", "firth", "mean_bias", "median_bias", "quasi", "williams", "betabinomial")
GROUPS = ("strata(set)", "(1 | set)", "(1 + x | set)", "(1 | set) + (1 | site)")
FORMULA = "y ~ f + t + x + z"
MOST_SECONDS = 10

Questions = dict[str, Callable[[Any], object]]

OF_A_FIT: Questions = {
    "repr": repr,
    "summary": lambda fit: str(fit.summary()),
    "confint": lambda fit: fit.confint(),
    "odds_ratios": lambda fit: fit.odds_ratios(),
    "risk_ratios": lambda fit: fit.risk_ratios(),
    "contrast": lambda fit: fit.contrast({"x": 1, "z": -1}),
    "joint_test": lambda fit: fit.joint_test(["x", "z"]),
    "drop1": lambda fit: fit.drop1(),
    "anova": lambda fit: fit.anova(),
    "table": lambda fit: str(fit.table()),
    "robust": lambda fit: str(fit.robust().summary()),
    "robust, clusters": lambda fit: str(fit.robust(np.arange(fit.rows_used) % 40).summary()),
    "marginal_effects": lambda fit: fit.marginal_effects(),
    "means": lambda fit: fit.means("t"),
    "pairwise": lambda fit: fit.pairwise("t" if "f[b]" in fit.coef else "f"),
    "predict": lambda fit: fit.predict(),
    # The default of 2,000 replicates would be most of the sweep's time.
    "bootstrap": lambda fit: fit.bootstrap(200 if fit.rows_used <= max(SMALL) else 10).confint(),
    "residuals": lambda fit: fit.residuals("quantile"),
    "cooks_distance": lambda fit: fit.cooks_distance,
    "goodness_of_fit": lambda fit: fit.goodness_of_fit(),
    "plot": lambda fit: fit.plot(),
    "plot_diagnostics": lambda fit: fit.plot_diagnostics(),
}
OF_A_CONDITIONAL_FIT: Questions = OF_A_FIT | {"exact": lambda fit: fit.exact("t")}
OF_A_MIXED_FIT: Questions = OF_A_FIT | {
    "random_confint": lambda fit: fit.random_confint(),
    "group_effects": lambda fit: fit.group_effects(),
}
OF_AN_ASSAY: Questions = {
    "repr": repr,
    "effective_dose": lambda assay: assay.effective_dose([0.5, 0.9]),
    "relative_potency": lambda assay: assay.relative_potency(),
    "plot": lambda assay: assay.plot(),
}


class Case(NamedTuple):
    name: str
    rows: int
    first: Callable[[], Any]  # the call whose result is questioned
    questions: Questions


class Timing(NamedTuple):
    seconds: float
    call: str
    case: str
    rows: int


def table(rows: int, kind: str, trials: int = 1, spread: float = 0.0) -> pd.DataFrame:
    """A factor, a treatment and two numbers. Rows come in sets of five, at twenty sites."""
    rng = np.random.default_rng(rows)
    f, t, (x, z) = rng.integers(0, 5, rows), rng.integers(0, 2, rows), rng.normal(size=(2, rows))
    sets = np.arange(rows) // 5
    eta = -1.6 + 0.15 * f + 0.4 * t + 0.25 * x + spread * rng.normal(size=rows)[sets]
    p = np.exp(np.minimum(eta + 0.9, 0)) if kind == "boundary" else 1 / (1 + np.exp(-eta))
    y = rng.binomial(trials, p) * (f != 2 if kind == "separated" else 1)
    y = trials * (x + z > 0.5) if kind == "completely separated" else y
    columns = {"y": y, "m": trials, "f": np.array([*"abcde"])[f], "t": t, "x": x, "z": z}
    return pd.DataFrame(columns | {"set": sets, "site": rng.integers(0, 20, rows)})


def _regression(interface: str, link: str, method: str, kind: str, rows: int) -> Case:
    is_dispersed = method in METHODS[4:]
    frame = table(rows, kind, 8, 0.5) if is_dispersed else table(rows, kind)
    options = {"overdispersion" if is_dispersed else "method": method}
    dummies = pd.get_dummies(frame.f, dtype=float).add_prefix("f[").add_suffix("]")
    X = dummies.iloc[:, 1:].assign(one=1.0).join(frame[["t", "x", "z"]])

    def fit() -> Any:
        if interface == "glm":
            return bl.glm(FORMULA, frame, "m", link=link, **options)
        return bl.Model(X, frame.y, frame.m, link=link).fit(**options)

    return Case(f"{interface}, {link}, {method}, {kind}", rows, fit, OF_A_FIT)


def _assay(link: str, rows: int) -> Case:
    dose, group = np.resize([0, 1, 2, 4, 8, 16.0], rows), np.arange(rows) // 6 % 10
    dead = np.random.default_rng(rows).binomial(30, 0.1 + 0.9 * dose**2 / (dose**2 + 16))
    frame = pd.DataFrame({"dose": dose, "dead": dead, "n": 30, "group": group})
    fit = partial(bl.dose_response, frame, trials="n", by="group", link=link)
    return Case(f"dose_response, {link}", rows, fit, OF_AN_ASSAY)


def cases(rows: int) -> Iterator[Case]:
    """The smallest table gets every link with every method; others, each link and each method."""
    for interface, link, method in product(("glm", "Model"), LINKS, METHODS):
        is_crossed = rows == SMALL[0] and interface == "glm"
        is_plain = link == "logit" and method == "ml"
        is_repeat = interface == "Model" and rows != SMALL[0] and not is_plain
        if (is_crossed or link == "logit" or method == "ml") and not is_repeat:
            kinds = [
                "ordinary",
                "separated",
                "boundary" if link == "log" else "completely separated",
            ]
            yield from (_regression(interface, link, method, kind, rows) for kind in kinds)
    for groups, kind in product(GROUPS, ("ordinary", "separated")):
        fit = partial(bl.glm, f"{FORMULA} + {groups}", table(rows, kind, spread=1.0))
        questions = OF_A_MIXED_FIT if "|" in groups else OF_A_CONDITIONAL_FIT
        yield Case(f"glm, {groups}, {kind}", rows, fit, questions)
    frame = table(rows, "ordinary", 8)
    X, counts = frame[["t", "x"]].assign(one=1.0), np.tile(frame.y, (20, 1))
    for link in LINKS:
        yield Case(f"fit_many, {link}", rows, partial(bl.fit_many, X, counts, 8, link=link), {})
    yield from (_assay(link, rows) for link in LINKS[:3])
    for method in ("exact", "mid_p", "wilson", "jeffreys"):
        yield Case(
            f"proportion, {method}", rows, partial(bl.proportion, frame.y, 8, method=method), {}
        )


def _stop(*_: Any) -> None:
    raise TimeoutError


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """CPU seconds and the result, which is None if the call was refused or had to be stopped."""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    begun, result = time.process_time(), None
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            result = call()
    except (ValueError, bl.FitError, TimeoutError):
        pass
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - begun, result


def run(words: list[str]) -> Iterator[Timing]:
    """The first case is run twice, so that no call pays for an import."""
    pyplot.switch_backend("agg")
    every = (case for rows in (*SMALL, *LARGE) for case in cases(rows))
    chosen = (case for case in every if {*words} <= {str(case.rows), *case.name.split(", ")})
    list(_timings(next(cases(SMALL[0]))))
    for case in chosen:
        yield from _timings(case)


def _timings(case: Case) -> Iterator[Timing]:
    seconds, result = _timed(case.first)
    yield Timing(seconds, "the fit", case.name, case.rows)
    for name, question in case.questions.items() if result is not None else ():
        yield Timing(_timed(partial(question, result))[0], name, case.name, case.rows)
        pyplot.close("all")


if __name__ == "__main__":
    for timing in run(sys.argv[1:]):
        if timing.seconds > 0.3:
            print(
                f"{timing.seconds:6.2f} s  {timing.call}: {timing.case}, {timing.rows:,} rows",
                flush=True,
            )
