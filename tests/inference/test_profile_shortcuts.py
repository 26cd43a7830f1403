"""Long tables and large factors get, without refits, the limits and tests that refits give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import binomlit as bl
from binomlit.inference.contrasts import as_reported
from binomlit.inference.profile import Profile
from binomlit.inference.profile_shortcuts import TOLERANCE, quick_profiles
from binomlit.likelihood.binomial import Likelihood
from tests.inference.conftest import quietly

LINKS = ["logit", "probit", "cloglog", "log"]


def settled_as_by_refits(fit, columns):
    """Compare what the shortcuts settle of these coefficients, and return the share settled."""
    estimate = fit._estimate
    columns = [j for j in columns if j not in estimate.basis.aliased]
    contrasts = as_reported(estimate.basis, np.eye(len(fit.coef))[columns])
    table = quick_profiles(estimate, contrasts, 1.96, tested=True)
    for contrast, (lower, upper, root) in zip(contrasts, table):
        profile = Profile(estimate, contrast, estimate.relative_loglik)
        unit = profile.se if np.isfinite(profile.centre) and profile.se > 1e-9 else 1.0
        if not np.isnan([lower, upper]).any():
            searched = [profile.limit(side, 1.96) for side in (-1, 1)]
            assert_allclose([lower, upper], searched, rtol=0, atol=TOLERANCE * unit)
        # Past 38.5 the p-value is zero in floating point, and either route may give infinity.
        if np.isinf(root) or abs(root) > 38.5 and np.isinf(profile.distance(0.0)):
            assert profile.distance(0.0) > 38.5
        elif not np.isnan([root, profile.centre]).any():
            searched = np.sign(profile.centre) * profile.distance(0.0)
            assert_allclose(root, searched, rtol=0, atol=TOLERANCE * max(1, root**2 / 4))
    return np.mean(~np.isnan(table))


def long_fit(seed, rows, link="logit", skewed=False, trials=1, **options):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(rows), rng.uniform(-1, 1, (rows, 3))])
    if skewed:
        X[:, 1] = rng.lognormal(size=rows)
    y = rng.binomial(trials, bl.Link.named(link).probability(X @ [-1.5, 0, 0.05, 0.6]))
    return bl.Model(X, y, trials, link=link).fit(**options)


def factor_table(seed, levels, rows, reference_share=0.0, trials=1):
    rng = np.random.default_rng(seed)
    g = rng.integers(levels, size=rows) * (rng.random(rows) >= reference_share)
    x = rng.normal(size=rows)
    p = 0.3 * np.exp(rng.uniform(-0.5, 0.3, levels)[g] + 0.2 * np.tanh(x))
    columns = {"x": x, "year": 2000 + rng.integers(9, size=rows), "shift": rng.random(rows) / 9}
    columns |= {"of_level": rng.normal(size=levels)[g], "m": trials, "y": rng.binomial(trials, p)}
    return pd.DataFrame({"g": pd.Categorical(g)} | columns)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from(LINKS), st.booleans(), st.sampled_from([1, 30]))
def test_a_long_table(seed, link, skewed, trials):
    assert settled_as_by_refits(long_fit(seed, 30_000, link, skewed, trials), range(4)) > 0.8


def test_a_long_quasi_fit():
    fit = long_fit(0, 30_000, trials=5, overdispersion="quasi")
    assert settled_as_by_refits(fit, range(4)) == 1


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.sampled_from(LINKS),
    st.sampled_from(["g", "g - 1", "x + g", "g + x + year", "of_level + g", "g + offset(shift)"]),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([None, 0, 1]),
)
def test_a_large_factor_with_or_without_separated_levels(seed, link, terms, first, second):
    table = factor_table(seed, 25, 1500)
    for level, outcome in enumerate([first, second]):
        if outcome is not None:
            table.loc[table.g == level, "y"] = outcome * (link != "log")
    fit = quietly(f"y ~ {terms}", table, link=link)
    settled = settled_as_by_refits(fit, [0, 1, 2, 3, len(fit.coef) - 1])
    # With a covariate of the levels, each coefficient involves three of them, and may need refits.
    assert settled > 0.4 or "of_level" in terms


@pytest.mark.parametrize("overdispersion", [None, "quasi", "williams"])
def test_a_large_factor_with_a_far_larger_reference_level(overdispersion):
    table = factor_table(1, 30, 9000, reference_share=0.9, trials=6)
    table.loc[::5, "y"] = 0
    fit = quietly("y ~ g + x", table, trials="m", overdispersion=overdispersion)
    assert settled_as_by_refits(fit, [0, 1, 2, 30]) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: long_fit(0, 300_000),
        lambda: quietly("y ~ g + x", factor_table(0, 300, 30_000)),
        lambda: quietly("y ~ g + x", factor_table(0, 300, 3000)),
    ],
    ids=["long", "many levels", "separated levels"],
)
def test_a_summary_takes_few_passes_over_the_rows(make, monkeypatch):
    fit, passes, at = make(), [], Likelihood.at
    monkeypatch.setattr(Likelihood, "at", lambda *a: passes.append(1) or at(*a))
    assert fit.summary().table[["lower", "upper", "p_value"]].notna().all(axis=None)
    assert 0 < len(passes) <= 20


def awkward_fit(seed, link, kind):
    rng = np.random.default_rng(seed)
    x, u, g = rng.normal(size=60), rng.normal(size=60), rng.integers(4, size=60)
    p = {
        "an empty level": 0.4 * (g != seed % 4),
        "a full level": np.where(g == seed % 4, 1, 0.3),
        "a step": 1.0 * (x + u / 3 > 0),
        "a steep rise": np.minimum(np.exp(x - 0.7), 1),
    }[kind]
    table = {"x": x, "u": 1000 + u, "g": pd.Categorical(g), "y": rng.binomial(1, p)}
    return quietly("y ~ x + u + g", table | {"o": rng.random(60) / 5}, offset="o", link=link)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.sampled_from(LINKS),
    st.sampled_from(["an empty level", "a full level", "a step", "a steep rise"]),
)
def test_separated_and_boundary_fits_need_few_refits(seed, link, kind):
    assert settled_as_by_refits(awkward_fit(seed, link, kind), range(6)) > 0.8


@pytest.mark.parametrize(("link", "kind"), [("probit", "a step"), ("log", "a steep rise")])
def test_their_predictions_need_none(link, kind, monkeypatch):
    fit = awkward_fit(1, link, kind)
    estimate, rows = fit._estimate, fit._estimate.rows.blocks[0].take(np.arange(8))
    profiles = [Profile(estimate, x, estimate.relative_loglik) for x in rows.X.dense()]
    ends = [[one.limit(side, stats.norm.ppf(0.975)) for side in (-1, 1)] for one in profiles]
    want = fit.link.probability(fit.link.clip(ends + rows.offset[:, None]))
    monkeypatch.delattr(Profile, "distance")
    assert_allclose(fit.predict()[["lower", "upper"]][:8], want, rtol=1e-7)
