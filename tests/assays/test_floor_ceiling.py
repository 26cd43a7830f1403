"""Floors and ceilings, fixed and estimated. All the counts are made up."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import binomlit as bl
from tests.assays import oracle

SEEDS = {"dose": 2.0 ** np.arange(7), "dead": np.array([9, 12, 22, 41, 60, 68, 67]), "total": 80}
STRAINS = pd.DataFrame(
    {
        "strain": np.repeat(["field", "lab"], 6),
        "dose": [0, 1, 2, 4, 8, 16] * 2,
        "dead": [15, 16, 19, 27, 38, 41, 1, 2, 9, 24, 40, 43],
        "total": 50,
    }
)
BOTH = {"floor": "estimate", "ceiling": "estimate"}
OPTIONS = [BOTH, {"floor": 0.1}, {"ceiling": 0.9}, {"floor": 0.1, "ceiling": "estimate"}]


def assay_of(table=SEEDS, **options):
    return bl.dose_response(table, trials="total", **options)


def strains(table=STRAINS, **options):
    return assay_of(table, **{"by": "strain", "overdispersion": None} | options)


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize("seed", [*range(30), 106])
def test_the_supremum_is_found(seed):
    link, table, options = oracle.random_bounded_assay(seed)
    y, m = table["dead"], table["total"]
    with np.errstate(divide="ignore"):
        step, curve = oracle.best_bounded(link, np.log10(table["dose"]), y, m, **options)
    try:
        reached = oracle.kernel(y, m, assay_of(table, link=link, **options).fit.fitted.to_numpy())
    except bl.NoMaximumError:
        reached = step
    assert reached >= max(step, curve) - 1e-6


@pytest.mark.parametrize("name", ["floor", "ceiling"])
@pytest.mark.parametrize("value", [-0.1, 1.5, 50, True, np.True_, "0.5", np.nan, [0.5], "own"])
def test_values_without_a_meaning(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a proportion"):
        assay_of(**{name: value})


@pytest.mark.parametrize(
    "options", [{"floor": 0.5, "ceiling": 0.5}, {"floor": 1}, {"floor": "estimate", "ceiling": 0}]
)
def test_the_floor_lies_below_the_ceiling(options):
    with pytest.raises(ValueError, match="below the ceiling"):
        assay_of(**options)


def test_a_floor_of_zero_and_a_ceiling_of_one_are_the_ordinary_curve():
    controlled = {"dose": [0, *SEEDS["dose"]], "dead": [0, *SEEDS["dead"]], "total": 80}
    fixed = assay_of(controlled, floor=0, ceiling=1)
    pd.testing.assert_frame_equal(fixed.effective_dose(), assay_of().effective_dose())
    with pytest.raises(bl.DataError, match="Row 0.*floor=0 rules out"):
        strains(floor=0)


def test_fixed_ends_agree_with_glm_under_a_link_that_has_them():
    import sympy as sp

    link = bl.Link.from_sympy(0.1 + 0.8 / (1 + sp.exp(-sp.Symbol("eta"))))
    fit = assay_of(link="logit", floor=0.1, ceiling=0.9, overdispersion=None).fit
    same = bl.glm("dead ~ log10(dose)", SEEDS, "total", link=link)
    for name in ("coef", "se", "fitted", "aic", "null_deviance", "leverage", "cooks_distance"):
        np.testing.assert_allclose(getattr(fit, name), getattr(same, name), rtol=1e-6)
    for kind in ("deviance", "pearson", "quantile", "response", "working"):
        np.testing.assert_allclose(fit.residuals(kind), same.residuals(kind), rtol=1e-6)
    for name in ("confint", "drop1"):
        np.testing.assert_allclose(getattr(fit, name)(), getattr(same, name)(), rtol=1e-6)
    columns = ["probability", "se", "eta", "eta_se", "count"]
    np.testing.assert_allclose(fit.predict()[columns], same.predict()[columns], rtol=1e-6)


def test_prediction_and_leverage_count_both_ends_as_parameters():
    assay, x = assay_of(**BOTH), np.log10(SEEDS["dose"])

    def p_of(v):
        return v[2] + (v[3] - v[2]) * special.ndtr(v[0] + v[1] * x)

    best = np.array([*assay.fit.coef, assay.natural_rate, assay.ceiling])
    p, slopes = p_of(best), optimize.approx_fprime(best, p_of).T
    weights = 80 / (p * (1 - p))
    variance = np.einsum("ij,ij->j", slopes, np.linalg.solve(slopes * weights @ slopes.T, slopes))
    table = assay.fit.predict(SEEDS)
    np.testing.assert_allclose(table[["probability", "se"]].T, [p, variance**0.5], rtol=1e-5)
    np.testing.assert_allclose(assay.fit.leverage, weights * variance, rtol=1e-5)
    assert ((table["lower"] < p) & (p < table["upper"]) & (table["count_lower"] < 80 * p)).all()


def test_a_ceiling_at_one_is_still_in_doubt():
    table = SEEDS | {"dead": [2, 8, 22, 50, 70, 79, 80]}
    assay = assay_of(table, ceiling="estimate")
    far = assay.fit.predict({"dose": [1e6]}).iloc[0]
    assert assay.ceiling == 1 and 0.9 < far.lower < 0.995


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(-4, 4), min_size=7, max_size=7))
@example([-4, -4, -3, 2, 1, -3, -4])  # a slow run is cut short at the maximum
def test_counting_the_other_outcome_swaps_the_ends(changes):
    dead = SEEDS["dead"] + changes
    one, other = (assay_of(SEEDS | {"dead": y}, **BOTH) for y in (dead, 80 - dead))
    assert (one.natural_rate, one.ceiling) == pytest.approx(
        (1 - other.ceiling, 1 - other.natural_rate)
    )
    np.testing.assert_allclose(one.fit.coef, -other.fit.coef, rtol=1e-6)
    pd.testing.assert_frame_equal(one.spearman_karber(), other.spearman_karber())


@pytest.mark.parametrize("options", [{}, {"ceiling": "estimate"}])
def test_groups_with_their_own_controls_are_fitted_as_if_alone(options):
    together = strains(**options)
    for name, rows in STRAINS.groupby("strain"):
        alone = strains(rows, by=None, **options)
        for ask in (lambda a: a.effective_dose(method="profile"), lambda a: a.spearman_karber()):
            pd.testing.assert_frame_equal(ask(together).loc[name], ask(alone))
        pd.testing.assert_frame_equal(together.fit.predict(rows), alone.fit.predict(rows))
        assert together.natural_rate[name] == pytest.approx(alone.natural_rate)
        assert together.natural_rate_se[name] == pytest.approx(alone.natural_rate_se)
        limits = tuple(together.natural_rate_limits().loc[name])
        assert limits == pytest.approx(alone.natural_rate_limits())


def test_controls_of_no_curve_serve_only_the_groups_that_have_none():
    blank = STRAINS.assign(strain=STRAINS["strain"].mask(STRAINS.index == 6, "blank"))
    pd.testing.assert_series_equal(strains(blank).natural_rate, strains().natural_rate)
    np.testing.assert_allclose(strains(blank).fit.predict(blank), strains().fit.predict())


def test_a_group_without_controls_has_no_floor_and_is_told_so():
    with pytest.warns(bl.FitWarning, match="none for strain 'lab'.*shared"):
        assert strains(STRAINS.drop(6)).natural_rate["lab"] == 0
    assert strains(STRAINS.drop(6), floor="shared").natural_rate > 0
    assert strains(STRAINS.drop(6), floor="estimate").natural_rate["field"] > 0.2


def test_controls_of_different_groups_are_not_pooled():
    assert "pooled pearson" not in strains().fit.goodness_of_fit().index


def test_fits_with_different_ends_are_not_compared():
    for other in (strains(floor="shared"), strains(ceiling="estimate")):
        with pytest.raises(ValueError, match="Compare their aic"):
            strains(parallel=True).fit.compare(other.fit)


def test_parallelism_lets_every_end_move():
    free, tied = (strains(ceiling="estimate", parallel=tie) for tie in (False, True))
    assert free.parallelism.statistic == pytest.approx(tied.fit.deviance - free.fit.deviance)


@pytest.mark.parametrize("dead", [[10, 10, 70, 70], [8, 40, 70, 70], [40, 40, 40, 40]])
def test_a_step_between_the_ends_has_no_curve(dead):
    with pytest.warns(bl.SeparationWarning):
        assay = assay_of({"dose": [1, 2, 4, 8], "dead": dead, "total": 80}, **BOTH)
    with pytest.raises(bl.NoMaximumError):
        assay.effective_dose()
    assert "No curve" in repr(assay) and assay.plot().axes


def test_profile_limits_take_in_a_nearly_vertical_curve():
    y = np.array([10, 9, 13, 14, 18, 17, 20])
    assay = assay_of(SEEDS | {"dead": y, "total": 20}, floor=0.5, ceiling="estimate")
    step = np.array([0.5, 0.5, 0.5, 0.7, *[55 / 60] * 3])
    top = oracle.kernel(y, 20, assay.fit.fitted.to_numpy())
    assert 2 * (top - oracle.kernel(y, 20, step)) < special.chdtri(1, 0.05)
    row = assay.effective_dose(0.01, method="profile").iloc[0]
    assert row.lower <= 8 <= row.upper + 1e-9


@pytest.mark.parametrize("options", OPTIONS)
def test_every_question_is_answered_or_refused_and_survives_pickling(options):
    assay = strains(**options)
    fit = assay.fit
    assert (fit.residuals() ** 2).sum() == pytest.approx(fit.deviance)
    assert fit.leverage.sum() == pytest.approx(fit.rows_used - fit.df_resid)
    assert fit.goodness_of_fit()["p_value"][["link", "calibration"]].isna().all()
    assert assay.plot().axes and fit.plot().axes and fit.plot_diagnostics().axes
    assert assay.compare_links(["logit", "probit"]).notna().all().all()
    for refused in (
        fit.robust,
        fit.bootstrap,
        fit.marginal_effects,
        fit.odds_ratios,
        lambda: fit.drop1("rao"),
    ):
        with pytest.raises(ValueError, match="floor|ceiling|score test"):
            refused()
    loaded, loaded_fit = pickle.loads(pickle.dumps((assay, fit)))
    assert repr(loaded) == repr(assay) and loaded_fit.drop1().equals(fit.drop1())
    pd.testing.assert_frame_equal(loaded_fit.predict(), fit.predict())


def test_spearman_karber_between_estimated_ends_by_differences():
    dead = SEEDS["dead"].copy() * 10**7
    dead[-1] = 70 * 10**7

    def row(counts):
        table = SEEDS | {"dead": counts, "total": 8e8}
        return assay_of(table, overdispersion=None, **BOTH).spearman_karber().iloc[0]

    slopes = [(row(dead + h).dose - row(dead).dose) / 1000 for h in 1000 * np.eye(7)]
    se = np.sqrt(np.square(slopes) @ (dead * (1 - dead / 8e8)))
    assert row(dead).se == pytest.approx(se, rel=1e-4)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("blank", [None, ""])
def test_a_control_needs_no_label(blank, missing):
    named, unnamed = (STRAINS.copy() for _ in range(2))
    named.loc[[0, 6], "strain"], unnamed.loc[[0, 6], "strain"] = "water", blank
    got, want = strains(unnamed, missing=missing).fit, strains(named).fit
    pd.testing.assert_frame_equal(got.predict(unnamed), want.predict(named))
    assert len(got.plot().axes[0].get_legend().get_texts()) == 2
    unnamed.loc[3, "strain"] = blank
    with pytest.raises(bl.DataError, match="Row 3.*missing"):
        strains(unnamed)


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize("slope", [0.3, 3, 400])
@pytest.mark.parametrize("seed", range(3))
def test_pooling_a_long_series_changes_no_answer(monkeypatch, seed, slope):
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 0.5, 900)
    table = {
        "dose": 10**x,
        "dead": rng.binomial(5, 0.1 + 0.8 * special.ndtr(slope * x)),
        "total": 5,
    }
    pooled = repr(assay_of(table, **BOTH))
    monkeypatch.setattr("binomlit.estimators.floor_ceiling.MOST_DOSES", 900)
    assert pooled == repr(assay_of(table, **BOTH))


def test_the_floor_never_passes_a_fixed_ceiling():
    with pytest.warns(bl.SeparationWarning):
        assert strains(by=None, ceiling=0.1).natural_rate == pytest.approx(0.1)
