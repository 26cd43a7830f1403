import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import binomlit as bl
from tests.inference.conftest import quietly


def test_a_slope_through_transforms_over_nine_powers_of_ten():
    rng = np.random.default_rng(1)
    x, z = np.geomspace(1e-7, 1e2, 60), rng.normal(size=60)
    table = {"x": x, "z": z, "y": rng.binomial(9, special.expit(1 + np.log(x) / 5)), "m": [9] * 60}
    fit = bl.glm("y ~ log(x) + z + x:z", table, trials="m")

    def effect(b):
        p = 1 / (1 + np.exp(-(b[0] + b[1] * np.log(x) + b[2] * z + b[3] * x * z)))
        return np.mean(p * (1 - p) * (b[1] / x + b[3] * z))

    beta = fit.coef.to_numpy()
    gradient = np.array([effect(beta + 1e-30j * e).imag / 1e-30 for e in np.eye(4)])
    want = [effect(beta), np.sqrt(gradient @ fit.cov @ gradient)]
    assert_allclose(fit.marginal_effects().loc["x", ["estimate", "se"]], want, rtol=1e-9)


@pytest.mark.parametrize("terms", ["poly(age, 3)", "bs(age, df=3)"])
def test_effects_do_not_depend_on_how_the_curve_is_written(births, terms):
    want = bl.glm("low ~ age + I(age**2) + I(age**3)", births).marginal_effects()
    assert_allclose(bl.glm(f"low ~ {terms}", births).marginal_effects(), want, rtol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_has_the_effects_of_its_formula(births, form):
    X = form(births.assign(one=1.0)[["one", "age", "smoke"]].to_numpy())
    weights = births.index % 3
    got = bl.Model(X, births.low, weights=weights, offset=births.ht).fit().marginal_effects()
    fit = bl.glm("low ~ I(age) + C(smoke)", births.assign(w=weights), weights="w", offset="ht")
    assert_allclose(got, fit.marginal_effects(), rtol=1e-9)


def test_an_effect_that_the_data_do_not_determine_is_nan(births):
    births["copy"] = 2 * births.age
    hollow = births.query("not (race == 'white' and smoke == 1)")
    with pytest.warns(bl.FitWarning, match="nan for"):
        got = quietly("low ~ age + copy + lwt + race * smoke", hollow).marginal_effects()
    assert list(got.dropna().index) == ["lwt", "race[T.other]"]
    with pytest.warns(bl.FitWarning, match="no derivative"):
        got = bl.glm("low ~ poly(age.rank(), 2)", births).marginal_effects()
    assert got.isna().all(axis=None)


def test_a_separated_effect_has_limits_but_no_error(separated):
    table, got = bl.datasets.load("endometrial"), separated.marginal_effects()
    assert np.isnan(got.se["NV"]) and 0 < got.lower["NV"] < got.estimate["NV"] < got.upper["NV"] < 1
    without = separated.predict(table.assign(NV=0)).probability.mean()
    assert got.estimate["NV"] == pytest.approx(1 - without)
    rest = bl.glm("HG ~ PI + EH", table.query("NV == 0")).marginal_effects()
    assert_allclose(got.dropna().iloc[:, :2], rest.iloc[:, :2] * (table.NV == 0).mean())


def test_a_factor_effect_is_a_difference_of_proportions():
    table = pd.DataFrame({"g": list("ab"), "y": [3, 12], "m": [10, 20]})
    got = bl.glm("y ~ g", table, trials="m", link="cauchit").marginal_effects()
    assert_allclose(got.loc["g[T.b]", ["estimate", "se"]], [0.3, np.sqrt(0.21 / 10 + 0.24 / 20)])


@pytest.mark.parametrize(
    ("terms", "step"),
    [
        ("{} + lwt", "I(age >= 25)"),
        ("{} * smoke + age", "I(age < 25)"),
        ("{} + smoke", "pd.cut(age, [0, 20, 30, 50])"),
        ("{} + log(lwt)", "np.where(age > 25, 1, 0)"),
        ("{} + smoke", "np.floor(age / 10)"),
        ("{} + smoke", "I(lwt > 5 * age)"),
        ("{} + smoke", "C(visit.dt.year)"),
        ("{} * race", "visit.dt.year"),
        ("{} + lwt", "lwt.groupby(ftv).transform('mean')"),
        ("{} + smoke", "gappy.fillna(0)"),
    ],
)
def test_a_term_with_no_derivative_has_the_effect_that_it_would_have_as_a_column(
    births, terms, step
):
    births["visit"] = pd.Timestamp("2019-05-01") + pd.to_timedelta(births.index * 37 % 900, "D")
    births["gappy"] = births.lwt.mask(births.age < 20)
    names = {"pd": pd, "np": np, "I": pd.Series, "C": pd.Categorical}
    table = births.assign(made=eval(step, names, dict(births.items())))
    got = bl.glm("low ~ " + terms.format(step), table).marginal_effects()
    want = bl.glm("low ~ " + terms.format("made"), table).marginal_effects()
    want.index = want.index.str.replace("made", step)
    pd.testing.assert_frame_equal(got.sort_index(), want.sort_index(), rtol=1e-8, atol=0)


def test_the_effect_of_a_step_is_the_change_across_it_whatever_its_size(births):
    got = bl.glm("low ~ np.where(age > 25, 7, 2)", births).marginal_effects()
    assert_allclose(got.estimate, births.low.groupby(births.age > 25).mean().diff().iloc[1])


def test_a_row_on_a_jump_takes_the_slope_of_its_own_side(births):
    fit = bl.glm("low ~ I(age * (age >= 30))", births)
    slopes = fit.fitted * (1 - fit.fitted) * fit.coef.iloc[1] * (births.age >= 30)
    assert_allclose(fit.marginal_effects().estimate, slopes.mean(), rtol=1e-10, equal_nan=False)


@pytest.mark.parametrize("shift", [0.0, 0.3, np.pi])
def test_a_raw_cubic_far_from_zero_has_the_slope_of_a_centred_one(shift):
    t = np.arange(-15.0, 15) + shift
    table = {"year": t + 2005, "t": t, "y": 20 + np.arange(30) * 7 % 11}
    raw, centred = (bl.glm(f"y ~ {x} + I({x}**2) + I({x}**3)", table, 60) for x in ("year", "t"))
    assert_allclose(raw.marginal_effects(), centred.marginal_effects(), rtol=1e-6)


def test_a_periodic_term_is_not_mistaken_for_a_constant():
    hour = np.linspace(0, 64, 90)
    fit = bl.glm("y ~ np.sin(2 * np.pi * hour)", {"hour": hour, "y": np.arange(90) * 7 % 9}, 9)
    slopes = fit.fitted * (1 - fit.fitted) * fit.coef.iloc[1] * 2 * np.pi * np.cos(2 * np.pi * hour)
    assert_allclose(fit.marginal_effects().estimate, slopes.mean(), rtol=1e-7)


@pytest.mark.parametrize("terms", ["g", "x"])
def test_the_limits_of_an_effect_are_its_extremes_on_the_likelihood_s_contour(terms):
    x, y, m = np.array([0, 1 if terms == "g" else 2]), np.array([3, 9]), np.array([30, 12])
    fit = bl.glm(f"y ~ {terms}", {"g": ["a", "b"], "x": x, "y": y, "m": m}, trials="m")
    p = np.stack(np.meshgrid(np.linspace(0.01, 0.3, 1500), np.linspace(0.4, 0.97, 1500)), axis=-1)
    p = p[bl.logpmf(y, m, p).sum(axis=-1) > fit.loglik - 1.92073]
    slopes = np.diff(special.logit(p))[:, 0] / 2 * np.average(p * (1 - p), axis=1, weights=m)
    effects = np.diff(p) if terms == "g" else slopes
    got = fit.marginal_effects()[["lower", "upper"]].iloc[0]
    assert_allclose(got, [effects.min(), effects.max()], rtol=2e-4)


def test_many_effects_have_wald_limits_unless_told_otherwise():
    table = {"g": [f"g{i:02}" for i in range(53)], "y": [0, *(3 + np.arange(52) % 5)][::-1]}
    fit = quietly("y ~ g", table, trials=12)
    got = fit.marginal_effects()
    assert got.attrs["method"].startswith("Wald") and got.lower.notna().all()
    assert_allclose((got.upper - got.estimate)[:-1], 1.959964 * got.se[:-1], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit"])
@pytest.mark.parametrize("coding", ["g", "C(g, Sum)"])
def test_many_levels_get_the_effects_that_each_would_alone(link, coding):
    rng = np.random.default_rng(3)
    g, x = np.arange(900) % 150, rng.normal(size=900)
    y = rng.binomial(30, 1 / (1 + np.exp(-x / 2 - rng.normal(size=150)[g])))
    table = pd.DataFrame({"y": y, "g": pd.Categorical(g), "x": x, "o": rng.normal(0, 0.1, 900)})
    fit = bl.glm(f"y ~ {coding} + x", table, 30, link=link, offset="o")
    one_by_one = fit.pairwise("g", reference=0, method="wald", adjust=None).iloc[:, :4]
    np.testing.assert_allclose(fit.marginal_effects().iloc[:149], one_by_one, 1e-9, 1e-12)


def test_wald_limits_are_the_default_only_where_they_all_but_equal_the_profile():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"x": rng.normal(size=6000), "t": np.arange(6000) % 2})
    table["y"], table["rare"] = rng.random(6000) < 0.3, np.arange(6000) < 40
    fit = bl.glm("y ~ x + t", table)
    default, profile = fit.marginal_effects(), fit.marginal_effects(method="profile")
    assert default.attrs["method"] == "Wald"
    assert (abs(default - profile).max(axis=1) < 0.05 * default.se).all()
    assert "profile" in bl.glm("y ~ x + t + rare", table).marginal_effects().attrs["method"]
