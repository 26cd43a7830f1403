"""Random effects: the integral against a plain sum, its derivatives, invariances and edges."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import binomlit as bl
from binomlit.errors import NoMaximumError
from binomlit.estimators import laplace, quadrature

LINKS = ["logit", "probit", "cloglog", "loglog"]
ONE, SLOPE, CROSSED = "y ~ x + (1 | g)", "y ~ x + (1 + x | g)", "y ~ x + (1 | g) + (1 | h)"
seeds = st.integers(0, 10_000)
few = settings(max_examples=10, deadline=None, derandomize=True)


def drawn(seed, groups=12, size=6, trials=8, sd=0.8, slope_sd=0.5, link="logit"):
    """Groups of unequal sizes, crossed with a factor h of five levels."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.r_[np.arange(groups), rng.integers(groups, size=groups * (size - 1))])
    x, h, offset = rng.normal(size=len(g)), rng.integers(5, size=len(g)), rng.random(len(g)) / 2
    eta = 0.5 * x - 0.4 + offset + rng.normal(0, sd, groups)[g]
    eta += slope_sd * (rng.normal(size=groups)[g] * x + rng.normal(size=5)[h])
    m = rng.integers((trials + 1) // 2, trials + 1, len(g))
    y = rng.binomial(m, bl.Link.named(link).probability(eta))
    return pd.DataFrame({"y": y, "m": m, "x": x, "g": g, "h": h, "o": offset})


def fit_of(formula, table, **options):
    return bl.glm(formula, table, trials="m", **options)


def summed(table, link, beta, factor, step=0.1):
    """The marginal log-likelihood by the trapezoid rule, on one grid for all groups."""
    line, q = np.arange(-7, 7, step), len(factor)
    u = np.stack(np.meshgrid(*[line] * q)).reshape(q, -1)
    X = np.column_stack([np.ones(len(table)), table.x])
    p = bl.Link.named(link).probability(
        (X @ beta + table.o.to_numpy())[:, None] + X[:, :q] @ factor @ u
    )
    rows = pd.DataFrame(stats.binom.logpmf(table[["y"]], table[["m"]], p))
    logs = rows.groupby(table.g).sum().to_numpy() + stats.norm.logpdf(u).sum(axis=0)
    return (special.logsumexp(logs, axis=1) + q * np.log(step)).sum()


def assert_same(one, other, scale=1.0):
    assert one.loglik == pytest.approx(other.loglik, abs=1e-4)
    assert_allclose((one.coef * scale - other.coef) / other.se, 0, atol=1e-3)
    assert_allclose(one.se * scale, other.se, rtol=1e-3)


@few
@given(seeds, st.sampled_from(LINKS), st.sampled_from([ONE, SLOPE]))
def test_the_loglik_is_the_true_integral(seed, link, formula):
    table = drawn(seed, groups=8, size=4, trials=4, link=link)
    fit = fit_of(formula, table, link=link, offset="o")
    factor = fit._estimate.random_factor(fit._estimate.theta)
    assert fit.loglik == pytest.approx(summed(table, link, fit.coef, factor, 0.12), abs=1e-4)
    saturated = stats.binom.logpmf(table.y, table.m, table.y / table.m).sum()
    assert fit.deviance == pytest.approx(2 * (saturated - fit.loglik))


@few
@given(seeds, st.sampled_from(LINKS), st.sampled_from([ONE, SLOPE, CROSSED]))
def test_the_score_and_information_are_derivatives_of_the_value(seed, link, formula):
    estimate = fit_of(formula, drawn(seed, link=link), link=link)._estimate
    theta = estimate.theta + np.random.default_rng(seed).normal(0, 0.05, len(estimate.theta))
    criterion = estimate.criterion.copy()
    criterion.is_exact = True
    if formula != CROSSED:
        criterion.nodes = np.full_like(criterion.nodes, 41)
    here, steps = criterion.at(theta), 1e-4 * np.eye(len(theta))
    pairs = [(criterion.at(theta + step), criterion.at(theta - step)) for step in steps]
    assert_allclose([(a.value - b.value) / 2e-4 for a, b in pairs], here.score, 1e-4, 1e-4)
    falls = [(b.score - a.score) / 2e-4 for a, b in pairs]
    assert_allclose(falls, here.information, atol=1e-4 * abs(here.information).max())


@few
@given(seeds, st.sampled_from([ONE, SLOPE, CROSSED]))
def test_a_fit_depends_on_neither_order_nor_labels_nor_units(seed, formula):
    table = drawn(seed)
    changed = table.sample(frac=1, random_state=seed)
    changed = changed.assign(g="group " + (-changed.g).astype(str), x=changed.x * 1e6)
    assert_same(fit_of(formula, changed), fit_of(formula, table), scale=[1, 1e6])


@few
@given(seeds, st.sampled_from([ONE, SLOPE, CROSSED]))
def test_a_weight_repeats_its_row_within_its_group(seed, formula):
    table = drawn(seed).assign(w=lambda t: np.random.default_rng(seed).integers(4, size=len(t)))
    repeated = table.loc[table.index.repeat(table.w)]
    assert_same(fit_of(formula, table, weights="w"), fit_of(formula, repeated))


@few
@given(seeds, st.sampled_from([ONE, SLOPE, CROSSED]), st.floats(-3, 3))
def test_a_refit_is_the_fit_with_that_term_as_an_offset(seed, formula, distance):
    table = drawn(seed)
    fit = fit_of(formula, table)
    value = fit.coef["x"] + distance * fit.se["x"]
    smaller = fit_of(formula.replace("~ x", "~ 1"), table.assign(o=value * table.x), offset="o")
    statistic = fit.joint_test("x", value).statistic.item()
    assert statistic == pytest.approx(2 * (fit.loglik - smaller.loglik), abs=2e-4)


def test_groups_with_equal_data_count_as_often_as_they_occur():
    table = drawn(1)
    tripled = pd.concat([table.assign(g=table.g + 100 * copy) for copy in range(3)])
    once, thrice = fit_of(SLOPE, table), fit_of(SLOPE, tripled)
    assert thrice.loglik == pytest.approx(3 * once.loglik, abs=1e-4)
    assert_allclose(thrice.se * np.sqrt(3), once.se, rtol=1e-3)
    assert_allclose(thrice.fitted, np.tile(once.fitted, 3), atol=1e-4)


def test_a_slope_far_from_its_origin():
    table = drawn(2)
    near, far = fit_of(SLOPE, table), fit_of(SLOPE, table.assign(x=table.x + 2000))
    assert far.loglik == pytest.approx(near.loglik, abs=1e-4)
    assert_allclose(far.random_confint().iloc[1], near.random_confint().iloc[1], atol=1e-3)
    assert_allclose(far.fitted, near.fitted, atol=1e-4)


@pytest.mark.parametrize("term", [0, 1])
def test_the_profile_of_an_sd_is_the_best_over_all_else(term):
    table = drawn(3, groups=8, size=4, trials=4, sd=1.5)
    fit, sd = fit_of(SLOPE, table, offset="o"), 1.2

    def loss(free):
        sds = np.roll([sd, free[2]], term)
        factor = sds[:, None] * [[1, 0], [np.sin(free[3]), np.cos(free[3])]]
        return fit.loglik - summed(table, "logit", free[:2], factor, 0.2)

    least = optimize.minimize(loss, [*fit.coef, 1, 0], options={"gtol": 1e-3}).fun
    assert fit._estimate.sd_distance(term)(sd) ** 2 == pytest.approx(2 * least, abs=1e-3)


@pytest.mark.parametrize(
    "formula, term, without",
    [(ONE, 0, "y ~ x"), (SLOPE, 1, ONE), (SLOPE, 0, "y ~ x + (0 + x | g)")],
)
def test_an_sd_held_at_zero_is_the_model_without_its_term(formula, term, without):
    table = drawn(4)
    fit, smaller = fit_of(formula, table), fit_of(without, table)
    loss = fit._estimate.sd_distance(term)(0.0) ** 2 / 2
    assert loss == pytest.approx(fit.loglik - smaller.loglik, abs=1e-4)


def test_uncorrelated_terms_of_one_factor_get_the_true_integral():
    table = drawn(5, groups=8, size=4, trials=4)
    fit = fit_of("y ~ x + (1 | g) + (0 + x | g)", table, offset="o")
    assert fit._estimate.variance_parameter_count == 2
    assert fit.loglik == pytest.approx(summed(table, "logit", fit.coef, np.diag(fit.random_sd)))


def test_three_terms():
    table = drawn(6, groups=20, trials=30).assign(z=lambda t: t.h - 2.0)
    two, three = (fit_of(f"y ~ x + ({terms} | g)", table) for terms in ("x", "x + z"))
    loss = three._estimate.sd_distance(2)(0.0) ** 2 / 2
    assert loss == pytest.approx(three.loglik - two.loglik, abs=1e-4)


@pytest.mark.parametrize("formula", [ONE, SLOPE, CROSSED])
def test_with_no_variation_between_groups_the_fit_is_the_fixed_one(formula):
    g, x, h = np.indices((6, 3, 2)).reshape(3, -1)
    table = pd.DataFrame({"y": 3 + 2 * x, "m": 10, "x": x, "g": g, "h": h})
    fit = fit_of(formula, table)
    assert not fit.random_sd.any() and not fit.group_effects()[["estimate", "se"]].any(axis=None)
    assert_same(fit, fit_of("y ~ x", table))
    limits = fit.random_confint()
    assert not limits.lower.any() and (limits.upper > 0).all()
    assert fit._estimate.sd_distance(0)(0.0) == pytest.approx(0, abs=1e-2)
    assert "its boundary" in str(fit.summary())


def test_a_factor_that_is_also_fixed_has_an_sd_of_zero():
    table = drawn(7, trials=30)
    fit = fit_of("y ~ x + C(g) + (1 | g)", table)
    assert fit.random_sd.item() == 0
    assert_same(fit, fit_of("y ~ x + C(g)", table))


def test_a_correlation_of_one_is_an_answer():
    g, x = np.indices((7, 3)).reshape(2, -1)
    y = np.round(50 * special.expit((g - 3) * (1 + x) / 4))
    fit = fit_of(SLOPE, pd.DataFrame({"y": y, "m": 50, "x": x, "g": g}))
    assert fit.random_correlation == pytest.approx(1, abs=1e-12)
    assert np.isfinite(fit.confint()).all(axis=None)


def test_a_second_maximum_below_that_at_zero_is_passed_over():
    y, m = [5000] * 4 + [1, 9] * 3, [10_000] * 4 + [10] * 6
    table = pd.DataFrame({"y": y, "m": m, "g": range(10)})
    fit = fit_of("y ~ 1 + (1 | g)", table)
    distance = fit._estimate.sd_distance(0)
    assert fit.random_sd.item() == 0 and distance(0.3) > distance(1.0) > 0


@pytest.mark.parametrize(
    "large, trials, pairs",
    [([4900, 5100, 4950, 5060], 10_000, 2), ([490, 510, 480, 520], 1000, 2)],
)
def test_the_fit_and_its_limits_take_the_highest_of_the_maxima_in_an_sd(large, trials, pairs):
    """Large groups that nearly agree give one just beside zero, and small ones another far out."""
    y, m = np.c_[large + [1, 9] * pairs], np.c_[[trials] * 4 + [10] * 2 * pairs]
    fit = fit_of("y ~ 1 + (1 | g)", {"y": y.ravel(), "m": m.ravel(), "g": range(len(y))})
    u = np.linspace(-7, 7, 2001)

    def best(intercept):
        p = special.expit(intercept + np.geomspace(0.005, 2, 150)[:, None, None] * u)
        masses = stats.binom.pmf(y, m, p) @ stats.norm.pdf(u) * (u[1] - u[0])
        return np.log(masses).sum(axis=1).max()

    assert fit.loglik == pytest.approx(best(fit.coef.item()), abs=2e-3)
    assert fit.loglik - best(fit.confint().upper.item()) == pytest.approx(1.9207, abs=2e-3)


def test_a_direction_in_which_groups_hardly_vary_gets_few_nodes():
    table = drawn(20, groups=150, size=4, trials=1, sd=2.5, slope_sd=0)
    most = fit_of(SLOPE, table)._estimate.criterion.nodes.max(axis=0)
    assert most[1] < most[0]


@pytest.mark.parametrize("formula", [ONE, CROSSED])
def test_groups_of_a_hundred_million_trials(formula):
    """Their effects are as good as seen, so this is a normal model for them."""
    table = drawn(8, trials=10**8, slope_sd=0)
    fit = fit_of(formula, table, offset="o")
    seen = fit_of("y ~ 0 + C(g) + x", table, offset="o").coef.iloc[:-1]
    assert fit.random_sd.iloc[0] == pytest.approx(seen.std(ddof=0), rel=1e-3)
    assert fit.se.iloc[0] == pytest.approx(seen.std(ddof=0) / np.sqrt(12), rel=1e-3)


def test_a_large_group_with_no_failures():
    table = drawn(9, groups=6, size=3, trials=200, sd=2, link="cloglog")
    table.loc[table.g == 0, "y"] = table.m
    fit = fit_of(ONE, table, link="cloglog", offset="o")
    factor = np.diag(fit.random_sd)
    assert fit.loglik == pytest.approx(summed(table, "cloglog", fit.coef, factor, 0.002), abs=1e-4)


@pytest.mark.parametrize("formula", [ONE, SLOPE, CROSSED])
def test_aliased_columns_and_empty_groups_change_nothing(formula):
    table = drawn(10)
    padded = pd.concat([table, table.head(3).assign(g=99, y=0, m=0)], ignore_index=True)
    with pytest.warns(bl.AliasWarning):
        fit = fit_of(formula.replace("~ x", "~ x + I(2 * x)"), padded)
    plain = fit_of(formula, table)
    assert_allclose(fit.confint().dropna(), plain.confint(), atol=1e-4)
    assert_allclose(fit.fitted[: len(table)], plain.fitted, atol=1e-5)


def test_a_link_from_sympy():
    table = drawn(12, groups=6, size=3)
    own = bl.Link.from_sympy(1 / (1 + sp.exp(-sp.Symbol("eta"))))
    assert_same(fit_of(ONE, table, link=own), fit_of(ONE, table))


@pytest.mark.parametrize("formula", [SLOPE, CROSSED])
def test_no_answer_depends_on_what_was_asked_before(formula):
    fit = fit_of(formula, drawn(13))
    copied = pickle.loads(pickle.dumps(fit._estimate))
    fit.joint_test("x", 5.0), fit.random_confint()
    refits = (one.refit(np.eye(2)[1:], np.ones(1)) for one in (fit._estimate, copied))
    assert len({refit.relative_loglik for refit in refits}) == 1


@pytest.mark.parametrize("is_sparse", [False, True])
def test_laplace_against_dense_matrices(is_sparse, monkeypatch):
    """Three factors, the largest not first, and the inverse taken a few groups at a time."""
    monkeypatch.setattr(laplace, "MOST_HELD", 40)
    if is_sparse:
        monkeypatch.setattr(laplace, "SMALL_TABLE", -np.inf)
    table = drawn(14).assign(k=lambda t: t.g % 3)
    table["y"] = np.minimum(table.y + 2 * table.k, table.m)
    fit = fit_of("y ~ x + (1 | h) + (1 | g) + (1 | k)", table)
    assert fit.random_sd.all()
    Z = np.hstack([pd.get_dummies(table[name]) for name in "hgk"]).astype(float)
    sds, effects = np.repeat(fit.random_sd, [5, 12, 3]).to_numpy(), fit.group_effects()
    p, u, A = fit.fitted.to_numpy(), effects.estimate.to_numpy() / sds, Z * sds
    assert_allclose(A.T @ (table.y - table.m * p), u, atol=1e-6)
    H = np.eye(20) + A.T * (table.m.to_numpy() * p * (1 - p)) @ A
    at_mode = stats.binom.logpmf(table.y, table.m, p).sum() - u @ u / 2
    assert fit.loglik == pytest.approx(at_mode - np.linalg.slogdet(H)[1] / 2, abs=1e-6)
    assert_allclose(effects.se, sds * np.sqrt(np.linalg.inv(H).diagonal()))
    _, variances = fit._estimate.group_part(fit._estimate.groupings, fit._estimate.theta, True)
    assert_allclose(variances, np.vecdot(A @ np.linalg.inv(H), A))


def test_laplace_is_refused_where_it_is_far_off():
    with pytest.raises(bl.FitError, match="too rough.*'Intercept' by"):
        bl.glm("severe ~ treatment * month + (1 | patient) + (1 | visit)", toenail())


def test_laplace_is_judged_by_standard_errors_that_it_has_not_inflated():
    """It moves the intercept by 0.93 of its own standard error, and by 1.5 of the true one."""
    with pytest.raises(bl.FitError, match="too rough.*by 1.5 standard"):
        bl.glm("wheeze ~ smoke + (1 | child) + (1 | age)", bl.datasets.load("ohio"), link="probit")


def test_laplaces_information_is_smooth_beside_an_sd_of_zero():
    table = bl.datasets.load("ohio")
    estimate = bl.glm("wheeze ~ smoke + (1 | child) + (1 | age)", table, link="cloglog")._estimate
    assert estimate.random_sd[1] == 0
    near = [estimate.criterion.copy().at(estimate.theta + [0, 0, 0, sd]) for sd in (0, 1e-4, 1e-3)]
    curvatures = [point.information[-1, -1] for point in near]
    assert_allclose(curvatures, -near[2].score[-1] / 1e-3, rtol=1e-2)


def toenail():
    table = bl.datasets.load("toenail")
    return table.assign(visit=table.groupby("patient").cumcount())


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | h) + (1 | g)"])
def test_memory_grows_with_the_rows(random):
    def peak(groups):
        table = drawn(15, groups, size=3, trials=60).assign(h=lambda t: t.g // 10)
        tracemalloc.start()
        fit_of(f"y ~ x + {random}", table)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    fit_of(ONE, drawn(15, 3000, size=3))  # a first long fit sets up what later ones share
    assert peak(4000) < 15 * peak(400)


def test_the_summary_warns_of_few_groups():
    notes = [" ".join(fit_of(ONE, drawn(16, count))._estimate.notes(str)) for count in (8, 30)]
    assert "only 8 groups of g" in notes[0] and "only" not in notes[1]


REFUSED = {
    "one group only": (ONE, {"g": 1}, bl.DataError),
    "single trial": (ONE, {"m": 1, "y": lambda t: t.y % 2, "g": range(72)}, bl.DataError),
    "tends to infinity": (ONE, {"y": lambda t: t.m * (t.g % 2)}, NoMaximumError),
    "may be infinite": (ONE, {"y": lambda t: t.m * (t.x > t.g / 4 - 1.5)}, NoMaximumError),
    "separated.*'x'": (ONE, {"x": lambda t: t.y == 0}, NoMaximumError),
    "same groups": (CROSSED, {"h": lambda t: 20 - t.g}, bl.DataError),
    "intercept only": (SLOPE + " + (1 | h)", {}, ValueError),
    "limit is 4": ("y ~ x + (C(h) | g)", {}, ValueError),
    "combination of the others": ("y ~ x + (x + z | g)", {"z": lambda t: 1 - t.x}, bl.DataError),
    "design does not determine": (
        SLOPE,
        {"g": np.arange(72) // 2, "x": [0, 1] * 36, "m": 1, "y": lambda t: t.y % 2},
        bl.DataError,
    ),
    "no successes": (ONE, {"y": 0}, NoMaximumError),
    "no failures": (CROSSED, {"y": lambda t: t.m}, NoMaximumError),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_fitted_is_refused_with_the_reason(words):
    formula, changes, error = REFUSED[words]
    with pytest.raises(error, match=words):
        fit_of(formula, drawn(17).assign(**changes))


UNIDENTIFIED = {
    "(1 + t | g)": lambda d: d.g % 2,
    "(t | g)": lambda d: 2000 + d.g % 2,
    "(0 + C(t) | g)": lambda d: d.g % 3,
    "(1 + x + t | g)": lambda d: d.g % 2,
    "(1 | g) + (0 + t | g)": lambda d: 2 * (d.g % 2) - 1,
    "(1 | g) + (0 + C(t) | g)": lambda d: d.h % 2,
    "(C(t) | g)": lambda d: (d.h % 2) * (1 + d.g % 2),  # levels 1 and 2 never share a group
}


@pytest.mark.parametrize("random", UNIDENTIFIED)
def test_a_covariance_that_the_design_leaves_open_is_refused(random):
    with pytest.raises(bl.DataError, match=r"not determine.*\(1 \| g\) \+ \(0 \+ t \| g\)"):
        fit_of(f"y ~ x + t + {random}", drawn(0, 30).assign(t=UNIDENTIFIED[random]))


@pytest.mark.parametrize("random, levels", [("(1 | g) + (0 + t | g)", 2), ("(1 + t | g)", 3)])
def test_a_variance_may_depend_on_a_column_that_is_constant_within_groups(random, levels):
    table = drawn(0, 30).assign(t=lambda d: d.g % levels)
    fit, plain = (fit_of(f"y ~ x + t + {terms}", table) for terms in (random, "(1 | g)"))
    assert fit.loglik > plain.loglik - 1e-4


def test_factors_whose_variances_can_stand_in_for_each_other_are_refused():
    """In each school one of a and b is the school and the other is g, so a + b acts as both."""
    table = drawn(0, 40, trials=30, slope_sd=0).assign(school=lambda d: d.g // 2)
    table["y"] = np.minimum(table.y + 6 * (table.school % 3), table.m)
    table["a"] = np.where(table.school % 2, table.g, 2 * table.school)
    table["b"] = np.where(table.school % 2, 2 * table.school, table.g)
    with pytest.raises(bl.FitError, match="data do not determine"):
        fit_of("y ~ x + (1 | g) + (1 | school) + (1 | a) + (1 | b)", table)


@pytest.mark.parametrize("link", ["log", "cauchit"])
def test_a_link_without_one_mode_is_refused(link):
    with pytest.raises(ValueError, match=f"Under the {link} link"):
        fit_of(ONE, drawn(18), link=link)


def test_a_fractional_weight_is_refused_by_its_row():
    with pytest.raises(bl.DataError, match="whole number") as caught:
        fit_of(ONE, drawn(19).assign(w=lambda t: np.where(t.index == 7, 1.5, 1)), weights="w")
    assert caught.value.row == 7


def test_the_limit_on_nodes(monkeypatch):
    monkeypatch.setattr(quadrature, "MOST_NODES", 20)
    with pytest.raises(bl.FitError, match="has not settled"):
        bl.glm("severe ~ month + (1 | patient)", toenail())


def test_the_limit_on_the_dense_block():
    g, h = np.repeat(np.arange(2500), 2), np.tile(np.arange(2500), 2)
    with pytest.raises(bl.DataError, match="2,500 groups.*limit is 2,000"):
        fit_of("y ~ 1 + (1 | g) + (1 | h)", pd.DataFrame({"y": 1, "m": 3, "g": g, "h": h}))
