"""The bootstrap and power, against enumeration and large-sample theory."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import binomlit as bl
from binomlit.batches import bootstrap, many

TWO = np.array([[1, 0], [1, 1]])


def exact_power(m, p, test):
    """By closed forms for two groups, over every outcome."""
    total = 0.0
    for y in map(np.array, itertools.product(range(m + 1), repeat=2)):
        if test == "lrt":
            fall = stats.binom.logpmf(y, m, y / m) - stats.binom.logpmf(y, m, y.mean() / m)
            statistic = 2 * fall.sum()
        elif y.min() > 0 and y.max() < m:
            statistic = np.diff(special.logit(y / m))[0] ** 2 / (1 / y + 1 / (m - y)).sum()
        else:
            continue
        total += (statistic > stats.chi2.isf(0.05, 1)) * stats.binom.pmf(y, m, p).prod()
    return total


@pytest.mark.parametrize("test", ["lrt", "wald"])
def test_power_agrees_with_enumeration_when_half_are_separated(test):
    study = bl.power(TWO, [-2, 3], 8, term="x1", test=test, replicates=20_000)
    assert abs(study.power - exact_power(8, special.expit([-2, 1]), test)) < 4 * study.se
    assert study.separated > 7000 and study.undecided == (test == "wald") * study.separated
    assert study.interval[0] < study.power < study.interval[1]


def test_size_of_a_joint_test_and_of_a_test_of_everything():
    X = np.column_stack([np.ones(6), np.arange(6), np.arange(6) % 2])
    for term in ([1, 2], [0, 1, 2]):
        study = bl.power(X, [0, 0, 0], 200, "probit", term=term, offset=-0.3, replicates=4000)
        assert abs(study.power - 0.05) < 4 * study.se


@pytest.mark.parametrize("link", ["logit", "cloglog", "log"])
def test_size_is_taken_at_the_pooled_rate(link):
    low, high = bl.Link.named(link).eta_at(np.array([0.1, 0.6]))
    study = bl.power(TWO, [low, high - low], 8, link, term=1, replicates=10_000)
    assert abs(study.size - exact_power(8, [0.35, 0.35], "lrt")) < 0.01
    assert f"Size {study.size:.3f}" in repr(study)


def test_a_hypothesis_that_allows_no_probabilities_has_no_size():
    with pytest.warns(bl.FitWarning, match="no estimate"):
        study = bl.power([[1, 1], [1, -1]], [-2, 0], 9, "log", term=0, offset=1, replicates=5)
    assert np.isnan(study.size)


def test_power_is_seeded():
    first, again, other = (bl.power(TWO, [0, 1], 30, term=1, seed=s).p_values for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"term": "dose"}, "term must"),
        ({"term": 2}, "term must"),
        ({"alpha": 5}, "alpha"),
        ({"replicates": 0}, "replicates"),
        ({"term": [0, 1], "test": "wald"}, "one column"),
        ({"link": "log"}, "Row 1.*no p"),
        ({"trials": [5, 0]}, "cannot estimate"),
        ({"trials": [5, 2.5]}, "Row 1.*whole"),
    ],
)
def test_power_refuses(change, message):
    with pytest.raises(ValueError, match=message):
        bl.power(TWO, [-0.5, 1], **({"trials": 10, "term": 1} | change))


@pytest.mark.parametrize("gathered", [True, False])
def test_bootstrap_errors_approach_the_information_with_weights_and_offset(gathered, monkeypatch):
    if not gathered:
        monkeypatch.setattr(bootstrap, "MOST_PRODUCTS", 0)
    X = np.column_stack([np.ones(4), np.arange(4)])
    given = {"weights": [1, 4, 9, 0], "offset": [0.5, 0, 0, 1], "link": "probit"}
    fit = bl.Model(X, [200, 250, 330, 0], 500, **given).fit()
    count = 4000 if gathered else 400
    table = fit.bootstrap(count).table()
    assert_allclose(table["se"], fit.se, rtol=4 / np.sqrt(2 * count))
    limits, errors = table[["lower", "upper"]], table[["lower_error", "upper_error"]].to_numpy()
    assert (abs(limits - fit.confint()) < 5 * errors).all(axis=None)


def test_monte_carlo_error_of_a_limit_is_its_spread_over_runs():
    runs = np.random.default_rng(1).standard_normal((2000, 400))
    limits, errors = bootstrap._lower_limit(runs, 0.025)
    assert errors.mean() == pytest.approx(limits.std(), rel=0.15)
    assert (bootstrap._lower_limit(runs[:20], 0.025)[0] == -np.inf).all()


def test_separated_replicates_stay_in():
    with pytest.warns(bl.SeparationWarning, match="of 2,000 replicates"):
        boot = bl.Model(TWO, [1, 5], 10).fit().bootstrap()
    assert len(boot.coef) == 2000 and boot.separated.mean() == pytest.approx(0.9**10, abs=0.045)
    assert boot.se["x1"] == boot.confint().loc["x1", "upper"] == np.inf
    assert np.isfinite(boot.confint().loc["x1", "lower"])
    assert f"{boot.separated.sum()} separated" in repr(boot)


def test_an_undetermined_replicate_widens_both_limits():
    coef = pd.DataFrame({"<b>": np.r_[np.arange(90.0), np.full(9, np.nan)]})
    boot = bootstrap.Bootstrap(coef.iloc[45], coef, np.zeros(99, bool), np.zeros(99, bool))
    assert boot.confint(0.8).iloc[0].tolist() == [0, 89]
    assert "<b>" not in boot._repr_html_()


def test_a_fit_is_refitted_by_its_own_method():
    boot = bl.Model(TWO, [0, 4], 4).fit("firth").bootstrap(200)
    assert boot.separated.any() and np.isfinite(boot.coef).all(axis=None)
    y = np.random.default_rng(1).choice([8, 20, 32], 30)
    fit = bl.Model(np.ones(30), y, 40).fit(overdispersion="betabinomial")
    assert fit.bootstrap(60).se["x0"] == pytest.approx(fit.se["x0"], rel=0.35)


def test_a_formula_fit_keeps_its_names():
    fit = bl.glm("low ~ race + smoke", bl.datasets.load("birthwt"))
    assert list(fit.bootstrap(50).coef.columns) == list(fit.coef.index)


def test_fits_that_give_no_distribution_to_draw_from_are_refused():
    X, y = np.column_stack([np.ones(4), np.arange(4)]), [1, 6, 3, 9]
    with warnings.catch_warnings(action="ignore"):
        fits = {
            "robust": bl.Model(X, y, 10).fit().robust(),
            "no distribution": bl.Model(X, y, 10).fit(overdispersion="quasi"),
            "separated too": bl.Model(X, [0, 0, 10, 10], 10).fit(),
            "whole number": bl.Model(X, y, 10, weights=0.5).fit(),
            "p = 1": bl.Model(X, [3, 6, 9, 10], 10, link="log").fit(),
        }
    for reason, fit in fits.items():
        with pytest.raises(ValueError, match=reason):
            fit.bootstrap()


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("sizes", [[6, 12], [4, 900]])
def test_a_stack_of_beta_binomial_replicates_gives_their_single_fits(link, sizes, monkeypatch):
    rng = np.random.default_rng(2)
    X, m = np.column_stack([np.ones(14), rng.normal(size=14)]), np.tile(sizes, 7)
    model = bl.Model(X, rng.binomial(m, rng.beta(4, 4, 14)), m, link=link)
    fit = model.fit(overdispersion="betabinomial")
    stacked = fit.bootstrap(40).coef
    monkeypatch.setattr(many, "MOST_COLUMNS", 0)
    assert_allclose(stacked, fit.bootstrap(40).coef, rtol=1e-7, atol=1e-9)
