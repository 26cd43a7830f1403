import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import binomlit as bl
from binomlit.inference.profile import crossing
from binomlit.inference.profile_shortcuts import Contours
from tests.inference.conftest import quietly

Z = stats.norm.ppf(0.975)


@pytest.mark.parametrize(
    ("distance", "want"),
    [
        (lambda v: 1e-6 * v, 2e6),
        (lambda v: 1e6 * v, 2e-6),
        (math.log1p, math.expm1(2)),
        (lambda v: v**9, 2 ** (1 / 9)),
        (lambda v: v if v < 0.7 else math.inf, 0.7),
        (lambda v: 0.0 if v < 3 else 5.0, 3),
        (lambda v: max(math.sin(v), v - 8), 10),
        (lambda v: min(v, 1.5), math.inf),
    ],
    ids=["wide", "narrow", "flattening", "steep", "wall", "jump", "wavy", "level"],
)
def test_crossing(distance, want):
    assert crossing(distance, 0.0, 1.0, 2.0) == pytest.approx(want, rel=1e-8)


def test_crossing_retreats_from_a_failed_refit_but_never_guesses():
    def distance(value):
        if value > 3:
            raise bl.FitError("too far")
        return value

    assert crossing(distance, 0.0, 20.0, 2.0) == pytest.approx(2)
    with pytest.raises(bl.FitError):
        crossing(distance, 0.0, 20.0, 4.0)


def test_a_limit_takes_a_few_refits(births, monkeypatch):
    fit, calls = bl.glm("low ~ age + lwt + race + smoke", births), []
    monkeypatch.setattr(Contours, "fill", lambda *_: None)
    refit = type(fit._estimate).refit
    monkeypatch.setattr(type(fit._estimate), "refit", lambda *a: calls.append(1) or refit(*a))
    assert fit.confint().size * 2 >= len(calls) > 0


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(1, 40),
    st.floats(0, 1),
    st.sampled_from(["logit", "probit", "cloglog", "loglog", "log"]),
)
@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
def test_the_interval_for_one_proportion_is_the_same_under_every_link(m, share, link):
    y = round(m * share)

    def excess(p):
        return 2 * (stats.binom.logpmf(y, m, y / m) - stats.binom.logpmf(y, m, p)) - Z * Z

    lower = optimize.brentq(excess, 1e-12, y / m) if y else 0
    upper = optimize.brentq(excess, y / m, 1 - 1e-12) if y < m else 1
    fit = bl.Model([1], [y], m, link=link).fit()
    assert_allclose(fit.link.probability(fit.confint().iloc[0]), [lower, upper], atol=1e-8)


@pytest.mark.parametrize("m", [1e9, 1e12, 1e15])
def test_profile_meets_wald_at_huge_counts(m):
    fit = bl.Model([[1, 0], [1, 1], [1, 2]], np.array([0.25, 0.5, 0.625]) * m, m).fit()
    reach = fit.confint().sub(fit.coef, axis=0).div(fit.se, axis=0)
    assert_allclose(reach, [[-Z, Z]] * 2, rtol=2 / m**0.5 + 1e-7)


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_aliasing_leaves_the_other_limits_as_they_are(births, method):
    got = quietly("low ~ age + lwt + I(age + lwt) + smoke", births).confint(method=method)
    assert got.loc["I(age + lwt)"].isna().all()
    assert_allclose(got.dropna(), bl.glm("low ~ age + lwt + smoke", births).confint(method=method))


def test_a_raw_cubic_in_the_year_loses_no_digits():
    year = np.arange(1990.0, 2020.0)
    table = {"year": year, "t": year - 2005, "y": 20 + year * 7 % 11, "m": [60] * 30}
    raw, centred = (
        bl.glm(f"y ~ {x} + I({x}**2) + I({x}**3)", table, trials="m") for x in ("year", "t")
    )
    for ask in (
        lambda fit: fit.confint().iloc[-1],
        lambda fit: fit.robust().se.iloc[-1],
        lambda fit: fit.drop1("rao").iloc[-1],
        lambda fit: fit.predict(table).se,
        lambda fit: fit.compare(bl.glm("y ~ year", table, trials="m")),
    ):
        assert_allclose(ask(raw), ask(centred), rtol=1e-6)
    assert_allclose(raw.marginal_effects(), centred.marginal_effects(), rtol=1e-5)


def test_separation(separated):
    assert separated.confint(method="wald").loc["NV"].isna().all()
    rest = bl.glm("HG ~ PI + EH", bl.datasets.load("endometrial").query("NV == 0"))
    assert_allclose(separated.confint().drop("NV"), rest.confint())
    flat = quietly("y ~ x", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}).confint()
    assert flat.loc["Intercept"].tolist() == [-np.inf, np.inf]
    assert 0 < flat.loc["x", "lower"] < flat.loc["x", "upper"] == np.inf


def test_boundary_limits_match_a_search_over_the_feasible_set(on_boundary):
    x, y = np.arange(4), np.array([2, 4, 8, 10])
    assert on_boundary.boundary.rows.tolist() == [3]
    for slope in on_boundary.confint().loc["x"]:
        tops = np.linspace(-0.5, 0, 20001)[:, None]
        best = stats.binom.logpmf(y, 10, np.exp(tops + slope * (x - 3))).sum(axis=1).max()
        assert 2 * (on_boundary.loglik - best) == pytest.approx(Z * Z, rel=1e-6)
    assert on_boundary.predict({"x": [3]}).upper.item() == 1
    with pytest.warns(bl.FitWarning, match="boundary"):
        on_boundary.confint(method="wald")


def test_an_interval_holds_a_rival_that_is_not_rejected():
    table = {"x": [-100, -1, 0, 1, 100], "y": [1, 1, 5, 9, 0], "m": [1, 10, 10, 10, 1]}
    fit = quietly("y ~ x", table, trials="m", link="cauchit")
    lower, upper = fit.confint(0.999).loc["x"]
    assert fit.rivals.index[0] < stats.chi2.ppf(0.999, 1) / 2
    assert lower < min(fit.coef["x"], fit.rivals.x.iloc[0]) < 0 < 1.3 < upper


def test_a_quasi_profile_is_scaled_and_uses_t(seeds):
    plain = bl.glm("germinated ~ seed + root", seeds, trials="total")
    quasi = bl.glm("germinated ~ seed + root", seeds, trials="total", overdispersion="quasi")
    level = 2 * special.ndtr(stats.t.ppf(0.975, 18) * quasi.dispersion**0.5) - 1
    for method in ("profile", "wald"):
        assert_allclose(quasi.confint(method=method), plain.confint(level, method))


@pytest.mark.parametrize("kind", ["williams", "betabinomial", "quasi"])
def test_a_limit_is_where_the_test_turns(seeds, kind):
    fit = bl.glm("germinated ~ root", seeds, trials="total", overdispersion=kind)
    name = fit.coef.index[1]
    assert_allclose(fit.contrast([name, name], fit.confint().loc[name]).p_value, 0.05, rtol=1e-6)


def test_methods_that_do_not_suit_are_refused(births):
    fit = bl.glm("low ~ smoke", births)
    median = bl.glm("low ~ smoke", births, method="median_bias")
    for other in (fit.robust(small_sample=False), median):
        assert_allclose(other.confint().upper, other.coef + Z * other.se)
        assert other.drop1().attrs["test"] == "wald"
        with pytest.raises(ValueError, match="Use 'wald'"):
            other.confint(method="profile")
        with pytest.raises(ValueError, match="Use 'wald'"):
            other.drop1("lrt")
    with pytest.raises(ValueError, match="estimated dispersion"):
        fit.drop1("f")
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.confint(95)
    with pytest.raises(ValueError, match="must be one of"):
        fit.confint(method="exact")


def test_a_contrast_is_a_coefficient_of_the_recoded_model(births):
    fit = bl.glm("low ~ race + age", births)
    recoded = bl.glm("low ~ race + age", births.replace({"race": {"white": "a"}}))
    weights = {"race[T.other]": 1, "race[T.white]": -1}
    forms = [weights, [0, 1, -1, 0], [weights], {"a": weights}, pd.DataFrame([weights])]
    for form in [*forms, pd.Series(weights), np.array([[0, 1, -1, 0]])]:
        assert_allclose(fit.contrast(form), recoded.contrast("race[T.other]"))


@pytest.mark.parametrize(
    ("weights", "message"),
    [("age - 1", "nearest is 'age'"), ([1], "each of the 2"), ([0, 0], "not all zero"), ([], "No")],
)
def test_bad_contrasts(births, weights, message):
    with pytest.raises(ValueError, match=message):
        bl.glm("low ~ age", births).contrast(weights)


def test_ratios(births, separated):
    risks = births.groupby("smoke").low.mean()
    odds = risks / (1 - risks)
    logit, log, probit = (bl.glm("low ~ smoke", births, link=g) for g in ("logit", "log", "probit"))
    assert logit.odds_ratios().odds_ratio.item() == pytest.approx(odds[1] / odds[0])
    assert log.risk_ratios().risk_ratio.item() == pytest.approx(risks[1] / risks[0])
    assert separated.odds_ratios().loc["NV"].tolist() == [np.inf, pytest.approx(3.611459), np.inf]
    with pytest.raises(ValueError, match="risk_ratios"):
        log.odds_ratios()
    with pytest.raises(ValueError, match="neither"):
        probit.odds_ratios()
