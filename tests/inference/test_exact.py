"""Exact conditional limits. The answers made in R are in tests/estimators/test_conditional.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import binomlit as bl
from tests.estimators.conditional_oracle import is_informative, outcomes, tables
from tests.inference.conftest import quietly

BIRTHS = bl.datasets.load("birthwt")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(tables(), st.sampled_from(["a + strata(s)", "a + b + strata(s)", "a + b", "a + C(s)"]))
def test_the_answer_is_that_of_enumeration(table, terms):
    table = table if "(s)" in terms else table.assign(s=0)
    assume(is_informative(table) and (table.s.nunique() > 1 or "C" not in terms))
    fit = quietly(f"y ~ {terms}", table, trials="m", offset="o")
    assume(not fit.aliased)
    counts, log_ways = outcomes(table)
    changes = counts - table.y.to_numpy()
    kept = changes @ table.b.to_numpy() * ("b" in terms) == 0
    excess, logs = (
        (changes @ table.a.to_numpy())[kept],
        (log_ways + changes @ table.o.to_numpy())[kept],
    )
    answer = fit.exact("a", 0.9).iloc[0]

    def mean(values, beta):
        return special.softmax(logs + beta * excess) @ values

    tails = mean(excess >= 0, 0), mean(excess <= 0, 0)
    assert answer.p_value == pytest.approx(min(1, 2 * min(tails)))
    for limit, side in (answer.lower, -1), (answer.upper, 1):
        if (side * excess > 0).any():
            assert mean(side * excess <= 0, limit) == pytest.approx(0.05)
        else:
            assert limit == side * np.inf
            assert answer.estimate == limit if excess.any() else np.isnan(answer.estimate)
    if excess.min() < 0 < excess.max():
        assert mean(excess, answer.estimate) == pytest.approx(0, abs=1e-10)


def test_two_groups_give_fishers_limits():
    cells = [[700, 1300], [640, 1500]]
    table = {"x": [1, 0], "y": [700, 640], "m": [2000, 2140]}
    answer = np.exp(bl.glm("y ~ x", table, trials="m").exact("x").iloc[0])
    want = stats.contingency.odds_ratio(cells)
    assert answer.tolist()[:3] == pytest.approx([want.statistic, *want.confidence_interval()])


def test_many_pairs_give_the_binomial_test():
    x = np.repeat([[1, 0], [0, 1], [1, 1]], [330, 270, 20_000], axis=0).ravel()
    table = {"x": x, "y": np.tile([1, 0], len(x) // 2), "s": np.arange(len(x)) // 2}
    answer, test = bl.glm("y ~ x + strata(s)", table).exact("x").iloc[0], stats.binomtest(330, 600)
    want = [*special.logit([0.55, *test.proportion_ci()]), test.pvalue]
    assert answer.tolist() == pytest.approx(want)


def test_a_common_unit_is_taken_out():
    whole = bl.glm("low ~ ptl + smoke", BIRTHS).exact("ptl").iloc[0]
    scaled = bl.glm("low ~ ptl + smoke", BIRTHS.eval("ptl = 0.1 * ptl + 7\nsmoke = 1e6 * smoke"))
    np.testing.assert_allclose(scaled.exact("ptl").iloc[0], whole * [10, 10, 10, 1])


def test_frequency_weights_are_repeats_and_the_method_does_not_matter():
    counted = BIRTHS.groupby(["low", "smoke", "race"], observed=True).size().reset_index(name="w")
    want = bl.glm("low ~ smoke + race", BIRTHS, method="firth").exact("smoke")
    fit = bl.glm("low ~ smoke + race", counted, weights="w", weight_kind="frequency")
    pd.testing.assert_frame_equal(fit.exact("smoke"), want)


def test_one_level_of_a_factor_is_named_by_its_coefficient():
    answer = bl.glm("low ~ race", BIRTHS).exact("race[T.white]")
    two_levels = bl.glm("low ~ race", BIRTHS[BIRTHS.race != "other"])
    pd.testing.assert_frame_equal(answer, two_levels.exact("race"))


@pytest.mark.parametrize(
    ("terms", "term", "options", "message"),
    [
        ("smoke", "smoke", {"link": "probit"}, "needs the logit link"),
        ("smoke", "smoke", {"weights": "age"}, "weight_kind='frequency'"),
        ("smoke + log(age)", "smoke", {}, r"'log\(age\)' does not"),
        ("I(smoke * 1e-12)", "I(smoke * 1e-12)", {}, "Round or rescale"),
        ("race", "race", {}, "'race' has 2 columns"),
        ("race", "smoke", {}, "'smoke' is not in the model"),
        ("smoke + I(2 * smoke)", "I(2 * smoke)", {}, "aliased"),
    ],
)
def test_what_does_not_suit_is_refused_with_the_reason(terms, term, options, message):
    with pytest.raises(ValueError, match=message):
        quietly(f"low ~ {terms}", BIRTHS, **options).exact(term)


def test_overdispersion_and_a_bad_level_are_refused():
    fit = bl.glm(
        "dead ~ ldose", bl.datasets.load("budworm"), trials="total", overdispersion="quasi"
    )
    with pytest.raises(ValueError, match="independent binomial counts"):
        fit.exact("ldose")
    with pytest.raises(ValueError, match="level"):
        bl.glm("low ~ smoke", BIRTHS).exact("smoke", 95)


@pytest.mark.parametrize(
    ("formula", "table", "trials"),
    [
        ("low ~ smoke + age + lwt", BIRTHS, None),
        ("y ~ smoke", {"smoke": [0, 1], "y": [4e11, 5e11], "m": [1e12, 1e12]}, "m"),
        ("y ~ smoke", {"smoke": np.arange(50_000), "y": np.arange(50_000) % 2}, None),
    ],
)
def test_too_large_an_enumeration_is_refused(formula, table, trials):
    with pytest.raises(bl.FitError, match="more than 100,000,000 partial sums"):
        bl.glm(formula, table, trials=trials).exact("smoke")
