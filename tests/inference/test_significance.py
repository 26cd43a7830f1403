import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import binomlit as bl
from tests.inference.conftest import quietly


@pytest.mark.parametrize("test", ["lrt", "rao", "wald"])
def test_drop1_counts_only_what_aliasing_leaves(births, test):
    births["white"] = (births.race == "white") * 1e6
    got = quietly("low ~ white + race + age", births).drop1(test)
    assert got.df.tolist() == [0, 1, 1]
    assert np.isnan(got.p_value["white"])
    births["other"] = births.race == "other"
    want = bl.glm("low ~ white + other + age", births).drop1(test)
    assert_allclose(got.iloc[1:], want.iloc[1:])


def test_drop1_under_separation(separated):
    table = bl.datasets.load("endometrial")
    smaller = [quietly(f"HG ~ {terms}", table) for terms in ("PI + EH", "NV + EH", "NV + PI")]
    assert_allclose(separated.drop1().statistic, [f.deviance - separated.deviance for f in smaller])
    rest = bl.glm("HG ~ PI + EH", table.query("NV == 0"))
    assert_allclose(separated.drop1("rao").iloc[1:], rest.drop1("rao"))
    assert_allclose(separated.compare(smaller[1]), separated.drop1().loc[["PI"]])
    with pytest.warns(bl.FitWarning, match="no Wald test"):
        wald = separated.drop1("wald")
    assert wald.statistic.isna().tolist() == [True, False, False]


def test_the_score_test_of_a_separated_table_is_pearsons():
    fit = quietly("y ~ g", {"g": list("abc"), "y": [0, 4, 9], "m": [8, 9, 9]}, trials="m")
    want = stats.chi2_contingency([[0, 4, 9], [8, 5, 0]])
    assert_allclose(fit.drop1("rao").iloc[0], [2, want.statistic, want.pvalue])


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "firth"}, {"method": "mean_bias"}]
    + [{"overdispersion": kind} for kind in ("quasi", "williams", "betabinomial")],
    ids=str,
)
def test_compare_agrees_with_drop1_however_the_smaller_is_coded(seeds, options):
    large, small = (
        bl.glm(f"germinated ~ {terms}", seeds, trials="total", link="probit", **options)
        for terms in ("seed * root", "0 + root + seed")
    )
    assert_allclose(small.compare(large), large.drop1())
    assert_allclose(large.compare(small, "wald"), large.drop1("wald"))


def test_an_offset_is_a_hypothesis_about_a_slope(births):
    births["shift"] = -0.01 * births.lwt
    large, small = bl.glm("low ~ lwt", births), bl.glm("low ~ 1", births, offset="shift")
    assert_allclose(large.compare(small).statistic, small.deviance - large.deviance)
    assert_allclose(large.compare(small, "rao"), large.joint_test("lwt", -0.01, test="rao"))


def test_compare_refuses_what_is_not_nested(births):
    large = bl.glm("low ~ age + lwt", births)
    others = {
        "not nested": bl.glm("low ~ smoke", births),
        "same model": bl.glm("low ~ lwt + I(age - lwt)", births),
        "same rows": bl.glm("low ~ age", births[1:]),
        "counts": bl.glm("smoke ~ age", births),
        "links": bl.glm("low ~ age", births, link="probit"),
        "method": bl.glm("low ~ age", births, method="firth"),
        "offset": bl.glm("low ~ age", births, offset="smoke"),
        "robust": bl.glm("low ~ age", births).robust(),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            large.compare(other)


def test_a_joint_test_drops_repeated_rows_and_refuses_contradictions(births):
    fit, names = bl.glm("low ~ race + age", births), ["race[T.other]", "race[T.white]"]
    rows = [*names, {names[0]: 1, names[1]: -1}]
    assert_allclose(fit.joint_test(rows), fit.drop1().loc[["race"]])
    with pytest.raises(ValueError, match="contradicts"):
        fit.joint_test(rows, [0, 0, 1])


def test_conditional_fits_are_compared_within_their_own_strata():
    cream = bl.datasets.load("cream").assign(order=lambda table: table.index % 3)
    large, small, pooled, others = (
        bl.glm(f"cured ~ {terms}", cream, trials="total")
        for terms in (
            "drug + C(order) + strata(centre)",
            "drug + order + strata(centre)",
            "drug",
            "drug + strata(order)",
        )
    )
    assert_allclose(large.compare(small).statistic, 2 * (large.loglik - small.loglik))
    with pytest.raises(ValueError, match="different likelihoods"):
        large.compare(pooled)
    with pytest.raises(ValueError, match="groups that the other lacks"):
        large.compare(others)
