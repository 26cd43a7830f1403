"""Questions put to a mixed fit, against a marginal likelihood that is summed on a fine grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import binomlit as bl
from tests.estimators.test_mixed import drawn

U = np.linspace(-9, 9, 721)
WEIGHTS = stats.norm.pdf(U) / stats.norm.pdf(U).sum()
HERDS = bl.datasets.load("cbpp")
DESIGN = np.column_stack([np.ones(len(HERDS)), *(HERDS.period == p for p in ("p2", "p3", "p4"))])
CUT = stats.chi2.ppf(0.95, 1) / 2


def loglik(theta):
    p = special.expit((DESIGN @ theta[:4])[:, None] + theta[4] * U)
    rows = stats.binom.logpmf(HERDS.cases.to_numpy()[:, None], HERDS[["size"]].to_numpy(), p)
    by_herd = pd.DataFrame(rows).groupby(HERDS.herd).sum()
    return special.logsumexp(by_herd, b=WEIGHTS, axis=1).sum()


def risk(eta, sd, curve=special.expit):
    return curve(np.asarray(eta)[..., None] + np.asarray(sd)[..., None] * U) @ WEIGHTS


@pytest.fixture(scope="module")
def fit():
    return bl.glm("cases ~ period + (1 | herd)", HERDS, "size")


@pytest.fixture(scope="module")
def slopes():
    rng = np.random.default_rng(5)
    group, x, arm = np.arange(240) // 6, rng.normal(1, 1, 240), np.arange(240) % 2
    a, b = rng.normal(0, [[0.8], [0.5]], (2, 40))
    y = rng.binomial(15, special.ndtr(-0.5 + 0.4 * arm + a[group] + (0.3 + b[group]) * x))
    table = pd.DataFrame({"y": y, "x": x, "arm": arm, "g": group})
    return table, bl.glm("y ~ arm + x + (1 + x | g)", table, 15, link="probit")


def extreme(fit, function, side):
    """The least or greatest value over the likelihood region."""
    start = np.append(fit.coef, fit.random_sd)
    inside = {"type": "ineq", "fun": lambda theta: loglik(theta) - fit.loglik + CUT}
    bounds = [(None, None)] * 4 + [(0.1, 3)]  # the likelihood is even in the sd
    found = optimize.minimize(
        lambda theta: -side * function(theta), start, bounds=bounds, constraints=inside, tol=1e-11
    )
    return function(found.x)


def test_the_limits_of_an_sd_are_those_of_the_likelihood_region(fit):
    want = [extreme(fit, lambda theta: theta[4], side) for side in (-1, 1)]
    np.testing.assert_allclose(fit.random_confint().loc["herd", ["lower", "upper"]], want, 1e-4)


def test_means_average_over_groups_and_profile_the_sd_too(fit):
    def second(theta):
        return risk(theta[0] + theta[1], theta[4])

    row = fit.means("period").loc["p2"]
    assert row.estimate == pytest.approx(second(np.append(fit.coef, fit.random_sd)), rel=1e-9)
    want = [extreme(fit, second, side) for side in (-1, 1)]
    np.testing.assert_allclose(row[["lower", "upper"]], want, 1e-4)


def test_a_new_group_gets_the_average_and_a_known_one_its_own(fit):
    table = fit.predict({"period": ["p1"] * 3, "herd": [1, 99, None]})
    own = fit.coef.iloc[0] + fit.group_effects().estimate[0]
    assert table.probability[0] == pytest.approx(special.expit(own))
    assert table.probability[0] == pytest.approx(fit.fitted[0])
    assert table.group_sd.tolist() == [0, *[fit.random_sd["herd"]] * 2]
    mean = fit.means("period", method="wald").loc["p1"]
    np.testing.assert_allclose(table.probability[1:], mean.estimate, 1e-9)
    np.testing.assert_allclose(table.se[1:], mean.se, 1e-3)
    np.testing.assert_allclose(fit.predict().probability, fit.fitted)


def test_averages_allow_for_slopes(slopes):
    table, fit = slopes
    (a, b), (intercept, arm, slope) = fit.random_sd, fit.coef
    sd = np.sqrt(a * a + 2 * fit.random_correlation * a * b * table.x + (b * table.x) ** 2)
    want = special.ndtr((intercept + arm + slope * table.x) / np.sqrt(1 + sd**2))
    assert fit.means("arm", method="wald").estimate[1] == pytest.approx(want.mean(), rel=1e-9)
    new = fit.predict(table.drop(columns="g").assign(arm=1))
    np.testing.assert_allclose(new.probability, want, 1e-9)
    assert fit.random_sd.index.tolist() == ["g", "x | g"]
    assert len(fit.plot_group_effects().axes) == 2
    with pytest.raises(ValueError, match="pairwise"):
        fit.marginal_effects()


def test_a_marginal_effect_is_the_slope_of_the_average():
    table = HERDS.assign(time=HERDS.period.str[1].astype(float), shift=np.sin(HERDS.herd))
    fit = bl.glm("cases ~ time + (1 | herd)", table, "size", offset="shift", link="cloglog")

    def average(step):
        eta = fit.coef.iloc[0] + fit.coef.time * (table.time + step) + table["shift"]
        p = risk(eta.to_numpy(), fit.random_sd.iloc[0], lambda x: -np.expm1(-np.exp(x)))
        return np.average(p, weights=table["size"])

    effect = fit.marginal_effects().loc["time"]
    assert effect.estimate == pytest.approx((average(1e-5) - average(-1e-5)) / 2e-5, rel=1e-6)
    assert effect.lower < effect.estimate < effect.upper


def test_an_sd_of_zero_is_tested_on_its_boundary(fit, slopes):
    plain = bl.glm("cases ~ period", HERDS, "size")
    statistic = 2 * (fit.loglik - plain.loglik)
    for test in fit.compare(plain), plain.compare(fit):
        assert test.iloc[0].tolist() == pytest.approx(
            [1, statistic, stats.chi2.sf(statistic, 1) / 2]
        )
    table, wide = slopes
    narrow = bl.glm("y ~ arm + x + (1 | g)", table, 15, link="probit")
    df, statistic, p_value = wide.compare(narrow).iloc[0]
    assert (df, p_value) == pytest.approx((2, stats.chi2.sf(statistic, [1, 2]).mean()), abs=0)


def test_groups_that_do_not_differ_give_zero():
    table = {"y": [3, 5] * 6, "g": np.arange(12) // 2}
    fit, plain = bl.glm("y ~ (1 | g)", table, 10), bl.glm("y ~ 1", table, 10)
    assert fit.compare(plain).p_value.item() == 1
    assert fit.random_confint().iloc[0, :2].tolist() == [0, 0]
    assert fit.random_confint().upper.item() > 0
    assert fit.random_correlation is None


def test_what_cannot_be_compared_or_answered_says_why(fit):
    with pytest.raises(ValueError, match="not nested"):
        fit.compare(bl.glm("cases ~ 1 + (1 | period)", HERDS, "size"))
    crossed = bl.glm("cases ~ 1 + (1 | herd) + (1 | period)", HERDS, "size")
    for other in fit, bl.glm("cases ~ 1", HERDS, "size"):
        with pytest.raises(ValueError, match="different likelihoods.*random_confint"):
            other.compare(crossed)
    for call in fit.robust, fit.bootstrap, fit.goodness_of_fit, fit.plot, fit.plot_diagnostics:
        with pytest.raises(ValueError, match="independent"):
            call()
    assert not hasattr(bl.glm("cases ~ period", HERDS, "size"), "random_sd")


def test_fits_with_other_strata_are_not_compared():
    pairs = bl.datasets.load("infert").assign(other=lambda table: table.set % 7)
    one = bl.glm("case ~ induced + strata(set)", pairs)
    with pytest.raises(ValueError, match="not nested"):
        one.compare(bl.glm("case ~ induced + spontaneous + strata(other)", pairs))


def test_an_sd_of_zero_may_grow_at_the_limits_of_an_average():
    """The groups agree at the estimate, but a distant mean is best explained by their spread."""
    table = pd.DataFrame({"y": [16, 20, 22, 26] * 2, "arm": np.repeat([0, 1], 4), "g": range(8)})
    table.loc[4:, "y"] = [15, 21, 21, 27]
    fit = bl.glm("y ~ arm + (1 | g)", table, 100)
    assert fit.random_sd.item() == 0

    def room(theta):
        p = special.expit((theta[0] + theta[1] * table[["arm"]].to_numpy()) + theta[2] * U)
        rows = stats.binom.pmf(table[["y"]], 100, p) @ WEIGHTS
        return np.log(rows).sum() - fit.loglik + CUT

    def end(side):
        inside = {"type": "ineq", "fun": room}
        found = optimize.minimize(
            lambda t: -side * risk(t[0], t[2]), [*fit.coef, 0.2], constraints=inside, tol=1e-12
        )
        return -side * found.fun

    np.testing.assert_allclose(fit.means("arm").loc[0, ["lower", "upper"]], [end(-1), end(1)], 1e-5)


@pytest.mark.parametrize(
    ("seed", "sd", "slope_sd", "level"), [(0, 0, 0, 0), (17, 1.5, 0.7, 1), (21, 0, 0, 1)]
)
def test_the_limits_of_an_average_with_slopes_in_a_few_small_groups(seed, sd, slope_sd, level):
    """The limits lie at other sds than the estimate's, where its integral is coarse."""
    table = drawn(seed, groups=8, size=4, trials=4, sd=sd, slope_sd=slope_sd)
    table["arm"] = (table.x > 0) * 1
    fit = bl.glm("y ~ arm + (1 + x | g)", table, "m")
    line = np.linspace(-6, 6, 49)
    u = np.stack(np.meshgrid(line, line)).reshape(2, -1)
    weights = np.exp(-(u**2).sum(axis=0) / 2)
    y, m, arm = (table[[name]].to_numpy() for name in ("y", "m", "arm"))
    Z, groups = np.column_stack([np.ones(len(table)), table.x]), np.eye(8)[table.g].T

    def loadings(t):
        return Z @ [[t[2], 0], [t[3], t[4]]]

    def room(t):
        eta = t[0] + t[1] * arm + loadings(t) @ u
        rows = np.log(special.comb(m, y)) + y * eta - m * np.logaddexp(0, eta)
        by_group = special.logsumexp(groups @ rows, b=weights / weights.sum(), axis=1)
        return by_group.sum() - fit.loglik + CUT

    def mean(t):
        risks = risk(t[0] + t[1] * level, np.linalg.norm(loadings(t), axis=1))
        return np.average(risks, weights=table.m)

    def end(side):
        start, inside = [*fit.coef, 0.5, -0.5, 0.2], {"type": "ineq", "fun": room}
        found = optimize.minimize(lambda t: -side * mean(t), start, constraints=inside, tol=1e-10)
        return mean(found.x)

    limits = fit.means("arm").loc[level, ["lower", "upper"]]
    np.testing.assert_allclose(limits, [end(-1), end(1)], atol=1e-4)
    assert np.isfinite(fit.pairwise("arm")).all(axis=None)
