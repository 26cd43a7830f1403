"""Fits with strata(): against R, against enumeration, and at the edges."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import binomlit as bl
from binomlit.estimators.methods import small_levels
from tests.cases import table_of
from tests.estimators.conditional_oracle import CASES, is_informative, moments, outcomes, tables
from tests.inference.conftest import quietly

INFERT = bl.datasets.load("infert")
MATCHED = "case ~ spontaneous + induced + strata(set)"
PAIRS = pd.DataFrame(
    {"s": np.repeat(range(6), 2), "y": [1, 0] * 4 + [0, 0, 1, 1], "x": [1, 0, 1, 0, 0, 1] + [1] * 6}
)
CREAM = "cured ~ drug + strata(centre)"
seeded = settings(max_examples=100, deadline=None, derandomize=True)


def sets(count, size, seed=0, slope=0.7):
    rng = np.random.default_rng(seed)
    s = np.repeat(np.arange(count), size)
    x, z = rng.normal(size=(2, len(s)))
    y = rng.random(len(s)) < special.expit(rng.normal(size=count)[s] + slope * x)
    return pd.DataFrame({"s": s, "x": x, "z": z, "y": y * 1})


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_reference(case):
    table = case["data"] if isinstance(case["data"], dict) else table_of(case)
    fit = quietly(data=table, **case["args"])
    for ask in case["asks"]:
        got = getattr(fit, ask["get"])
        got = got(**ask.get("args", {})) if callable(got) else got
        if "rows" in ask:
            assert got.index.tolist() == ask["rows"]
        for column, values in ask["expected"].items():
            want, tolerances = np.array(values, float), ask.get("tol", {}).get(column, (1e-6, 0))
            have, known = np.atleast_1d(got if column == "value" else got[column]), ~np.isnan(want)
            np.testing.assert_allclose(have[known], want[known], *tolerances, err_msg=ask["get"])


@seeded
@given(tables(), st.floats(-8, 8), st.floats(-2, 2))
def test_the_likelihood_and_its_derivatives_are_those_of_enumeration(table, a, b):
    assume(is_informative(table))
    fit = quietly("y ~ a + b + strata(s)", table, trials="m", offset="o")
    likelihood, beta = fit._estimate.likelihood, np.array([a, b])
    point, value = likelihood.at(beta), likelihood.relative_loglik(beta)
    want = moments(table, table[["a", "b"]].to_numpy(), beta, table.o.to_numpy())
    for have, expected in zip((value, point.score, point.information), want):
        np.testing.assert_allclose(have, expected, rtol=1e-11, atol=1e-12)


@seeded
@given(tables())
def test_the_maximum_and_its_infinite_coefficients_are_those_of_enumeration(table):
    assume(is_informative(table))
    fit = quietly("y ~ a + b + strata(s)", table, trials="m", offset="o")
    kept = table[[name for name in "ab" if name not in fit.aliased]]
    X = kept.to_numpy(float)
    gaps = (table.y.to_numpy() - outcomes(table)[0]) @ table[["a", "b"]].to_numpy()
    assert X.shape[1] == np.linalg.matrix_rank(gaps)
    gaps = (table.y.to_numpy() - outcomes(table)[0]) @ X
    for unit, coef in zip(np.eye(X.shape[1]), fit.coef[kept.columns]):
        # Along a separating direction, no other outcome gains on the one that was seen.
        down, up = (
            optimize.linprog(way * unit, -gaps, np.zeros(len(gaps)), bounds=(-1, 1)).fun < -1e-9
            for way in (1, -1)
        )
        assert (down, up) == (not coef > -np.inf, not coef < np.inf)
    estimate = fit._estimate
    beta = estimate.beta
    if fit.separation is not None:
        direction = (estimate.cone.subspace.vectors @ estimate.cone.interior)[:2]
        beta = beta + 1e4 * direction / np.abs(direction).max()
    value, score, _ = moments(table, table[["a", "b"]].to_numpy(), beta, table.o.to_numpy())
    assert fit.loglik == pytest.approx(value, abs=1e-8)
    np.testing.assert_allclose(score, 0, atol=1e-8)
    assert not fit.confint().loc[kept.columns].isna().any(axis=None)


@pytest.mark.parametrize(
    ("y", "m"),
    [
        ([40, 30], [90, 100]),
        ([4000, 3500], [9000, 11000]),
        ([12, 30], [1e12, 1e12]),
        ([1e12 - 12, 1e12 - 30], [1e12, 1e12]),
        ([5, 4e11], [20, 1e12]),
    ],
)
def test_large_counts_against_the_hypergeometric_in_fifty_digits(y, m):
    fit = bl.glm("y ~ x + strata(s)", {"y": y, "m": m, "x": [1, 0], "s": [0, 0]}, trials="m")
    with mpmath.workdps(50):
        total, beta = int(sum(y)), mpmath.mpf(fit.coef.x)
        span = range(int(max(0, total - m[1], y[0] - 500)), int(min(m[0], total, y[0] + 500)) + 1)
        ways = {
            k - int(y[0]): mpmath.binomial(int(m[0]), k) * mpmath.binomial(int(m[1]), total - k)
            for k in span
        }
        sums = [sum(k**j * w * mpmath.exp(beta * k) for k, w in ways.items()) for j in range(3)]
        assert fit.loglik == pytest.approx(float(mpmath.log(ways[0] / sums[0])), rel=1e-9)
        assert float(sums[1] / sums[0]) * fit.se.x == pytest.approx(0, abs=1e-8)
        assert fit.se.x == pytest.approx(float(sums[2] / sums[0]) ** -0.5, rel=1e-8)


def test_with_huge_counts_conditioning_changes_nothing():
    table = bl.datasets.load("cream").eval("cured = (cured + 1) * 1e10\ntotal = (total + 2) * 1e10")
    fit = bl.glm("cured ~ drug + strata(centre)", table, trials="total")
    plain = bl.glm("cured ~ drug + C(centre)", table, trials="total")
    assert fit.coef.drug == pytest.approx(plain.coef.drug, rel=1e-9)
    assert fit.se.drug == pytest.approx(plain.se.drug, rel=1e-7)
    np.testing.assert_allclose(fit.confint().loc["drug"], plain.confint().loc["drug"], rtol=1e-9)


def test_a_stratum_of_thousands_against_the_recursion():
    table = sets(1, 3000, slope=3)
    fit = bl.glm("y ~ x + strata(s)", table)
    eta, logs = fit.coef.x * table.x.to_numpy(), np.r_[0, np.full(table.y.sum(), -np.inf)]
    for one in eta:
        logs[1:] = np.logaddexp(logs[1:], logs[:-1] + one)
    assert fit.loglik == pytest.approx(table.y @ eta - logs[-1], rel=1e-11)


def test_order_origin_and_the_names_of_the_outcomes_do_not_matter():
    table = pd.concat([sets(1500, 7), sets(30, 45, 1).eval("s = s + 1500")], ignore_index=True)
    before = table.copy()
    fit = bl.glm("y ~ x + z + strata(s)", table)
    moved = table.sample(frac=1, random_state=0).eval("y = 1 - y\nx = x + 1e3 * s\no = 500 * z + s")
    other = bl.glm("y ~ x + z + strata(s)", moved, offset="o")
    np.testing.assert_allclose(other.coef + [0, 500], -fit.coef, atol=1e-8)
    np.testing.assert_allclose(other.se, fit.se, rtol=1e-8)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("far", [1e3, 1e6])
@pytest.mark.parametrize("size", [2, 6])
def test_a_far_row_that_agrees_with_the_slope_changes_nothing(far, size):
    table = sets(60, size)
    case = table.index[(table.y == 1) & (table.groupby("s").y.transform("mean") == 0.5)][0]
    fit = bl.glm("y ~ x + z + strata(s)", table.assign(x=table.x.mask(table.index == case, far)))
    np.testing.assert_allclose(
        fit.coef, bl.glm("y ~ x + z + strata(s)", table.drop(case)).coef, rtol=1e-7
    )


def test_nearly_aliased_columns_keep_their_digits():
    table = sets(50, 6)
    fit = bl.glm("y ~ x + z + strata(s)", table)
    near = bl.glm("y ~ x + I(x + 1e-7 * z) + strata(s)", table)
    assert near.coef.iloc[1] * 1e-7 == pytest.approx(fit.coef.z, rel=1e-6)


@pytest.mark.parametrize("size", [4, 400])
def test_a_level_with_no_controls_is_infinite_and_leaves_the_rest(size):
    table = sets(1200 // size, size)
    table["rare"] = (table.y == 1) & (table.index % 20 == 0)
    with pytest.warns(bl.SeparationWarning, match=r"tends to \+inf.*fit\.exact"):
        fit = bl.glm("y ~ x + rare + strata(s)", table)
    rest = bl.glm("y ~ x + strata(s)", table[~table.rare])
    assert fit.coef.tolist() == pytest.approx([rest.coef.x, np.inf])
    assert fit.separation.kind == "quasi-complete"
    np.testing.assert_allclose(fit.confint().loc["x"], rest.confint().loc["x"], rtol=1e-6)
    lower, upper = fit.confint().iloc[1]
    held = bl.glm("y ~ x + strata(s)", table.assign(o=lower * table.rare), offset="o")
    assert (2 * (fit.loglik - held.loglik), upper) == pytest.approx((3.841458821, np.inf))


def test_complete_separation_within_strata_that_overlap_when_pooled():
    table = sets(4, 300)
    table["y"] = table.x > table.s / 4
    fit = quietly("y ~ x + strata(s)", table)
    assert (fit.coef.x, fit.loglik, fit.separation.kind) == (np.inf, 0, "complete")
    assert len(fit.separation.rows) == len(table)
    assert 0 < fit.confint().lower.x < np.inf


def test_strata_with_no_information_are_counted():
    text = " ".join(str(bl.glm("y ~ x + strata(s)", PAIRS).summary()).split())
    assert "Strata: 6. No information comes from 2 with only one outcome." in text
    assert "from 1 with the same predictors in every row" in text
    assert "Dispersion" not in str(
        bl.glm(CREAM, bl.datasets.load("cream"), trials="total").summary()
    )


def test_a_term_that_is_constant_within_strata_is_reported():
    with pytest.warns(bl.AliasWarning) as caught:
        fit = bl.glm("case ~ age * induced + strata(set)", INFERT)
    (only,) = caught
    assert "Constant within every stratum that has both outcomes: age." in str(only.message)
    assert "Constant within" in str(fit.summary())
    assert fit.coef.isna().tolist() == [True, False, False]
    assert quietly("case ~ age + strata(set)", INFERT).summary().table.coef.isna().all()


def test_columns_that_differ_by_a_constant_of_the_stratum_are_aliased():
    table = sets(40, 4).eval("year = x / 10 + 1950.1 + s / 7")
    assert quietly("y ~ x + year + strata(s)", table).aliased == ["year"]


def test_the_score_test_is_mcnemars_and_mantel_and_haenszels():
    assert bl.glm("y ~ x + strata(s)", PAIRS).drop1("rao").statistic.x == pytest.approx(1 / 3)
    one_way = quietly("y ~ x + strata(s)", PAIRS[PAIRS.s != 2])
    assert one_way.drop1("rao").statistic.x == pytest.approx(2)
    cream = bl.datasets.load("cream")
    t, n = (cream.groupby("centre")[name].sum() for name in ("cured", "total"))
    drug = cream[cream.drug == 1].set_index("centre")
    variance = drug.total * (n - drug.total) * t * (n - t) / (n * n * (n - 1))
    want = (drug.cured - drug.total * t / n).sum() ** 2 / variance.sum()
    assert bl.glm(CREAM, cream, trials="total").drop1("rao").statistic.drug == pytest.approx(want)


def test_nested_fits_are_compared_within_strata():
    line = bl.glm(MATCHED, INFERT.eval("induced = induced + 1"))
    levels = bl.glm("case ~ spontaneous + C(induced) + strata(set)", INFERT)
    test = line.compare(levels).iloc[0]
    assert (test.df, test.statistic) == pytest.approx((1, 2 * (levels.loglik - line.loglik)))
    for other in ("case ~ induced", "case ~ induced + strata(age)"):
        with pytest.raises(ValueError, match="groups that the other lacks|likelihood"):
            line.compare(bl.glm(other, INFERT))


def test_the_other_questions_agree_with_each_other():
    fit = bl.glm(MATCHED, INFERT)
    assert fit.odds_ratios().odds_ratio.spontaneous == pytest.approx(7.2854, abs=1e-4)
    pd.testing.assert_frame_equal(fit.anova(), fit.drop1())
    gap = fit.contrast({"spontaneous": 1, "induced": -1}).iloc[0]
    same = bl.glm("case ~ I(spontaneous + induced) + strata(set)", INFERT)
    assert gap.statistic**2 == pytest.approx(2 * (fit.loglik - same.loglik))
    assert fit.aic == pytest.approx(4 - 2 * fit.loglik)


def test_a_weight_of_zero_leaves_a_row_out():
    kept = INFERT.index % 7 > 0
    fit = bl.glm(MATCHED, INFERT.assign(w=kept * 1), weights="w")
    np.testing.assert_allclose(fit.coef, bl.glm(MATCHED, INFERT[kept]).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "probit"}, "not sufficient for its intercept"),
        ({"weights": "age"}, "repeat the whole stratum"),
    ],
)
def test_what_does_not_suit_is_refused_with_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        bl.glm(MATCHED, INFERT, **options)


@seeded
@given(tables(), st.randoms())
def test_frequency_weights_repeat_a_row_within_its_stratum(table, random):
    table["w"] = [random.randrange(4) for _ in table.index]
    repeated = table.loc[table.index.repeat(table.w)]
    assume(len(repeated) and is_informative(repeated))
    formula, options = "y ~ a + b + strata(s)", {"trials": "m", "offset": "o"}
    fit = quietly(formula, table, weights="w", weight_kind="frequency", **options)
    same = quietly(formula, repeated, **options)
    for name in ("coef", "se", "loglik", "deviance", "aic", "rows_used"):
        np.testing.assert_allclose(getattr(fit, name), getattr(same, name), 1e-7, 1e-8)
    np.testing.assert_allclose(fit.confint(), same.confint(), 1e-5, 1e-5)
    np.testing.assert_allclose(fit.drop1("rao").statistic, same.drop1("rao").statistic, 1e-6, 1e-8)
    if "a" not in fit.aliased:
        np.testing.assert_allclose(fit.exact("a"), same.exact("a"), 1e-7, 1e-8)


def test_strata_that_all_have_one_outcome_are_refused():
    with pytest.raises(bl.DataError, match="No stratum of 'case' has both"):
        bl.glm("case ~ induced + strata(case)", INFERT)


def test_there_are_no_probabilities():
    with pytest.raises(ValueError, match="removes the strata's intercepts"):
        bl.glm(MATCHED, INFERT).predict()


def bias_of(formula, table, **options):
    fit = quietly(formula, table, **options)
    return small_levels(fit._estimate, fit.coef.index.tolist())


def test_small_levels_are_warned_of_and_strata_named():
    with pytest.warns(bl.FitWarning, match=r"only 3 trials to a level.*50%.*strata\(set\)"):
        fit = bl.glm("case ~ spontaneous + induced + C(set)", INFERT)
    assert "strata(set)" in str(fit)
    assert "about 100%" in bias_of("y ~ x + C(s)", sets(40, 2))


def test_the_stated_bias_is_the_real_one():
    table = sets(150, 5)
    ratio = quietly("y ~ x + C(s)", table).coef.x / bl.glm("y ~ x + strata(s)", table).coef.x
    assert "about 25%" in bias_of("y ~ x + C(s)", table)
    assert ratio == pytest.approx(1.25, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "shape", "options"),
    [
        ("y ~ x + C(s)", (30, 20), {}),
        ("y ~ x + C(s)", (6, 10), {}),
        ("y ~ C(s)", (40, 3), {}),
        ("y ~ x + C(s)", (40, 3), {"method": "firth"}),
        ("y ~ x + C(s)", (40, 3), {"trials": "m"}),
        ("y ~ x + bs(z, df=22)", (40, 5), {}),
    ],
)
def test_a_model_without_that_bias_is_left_alone(formula, shape, options):
    assert bias_of(formula, sets(*shape).assign(m=9), **options) is None
