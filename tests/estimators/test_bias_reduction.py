"""Bias reduction on awkward designs, against the adjusted score evaluated independently."""

import warnings

import numpy as np
import pytest
import sympy
from scipy import optimize, sparse

import binomlit as bl
from binomlit.estimators import firth as jeffreys
from tests.estimators.bias_oracle import assert_solves, floored

METHODS = ("firth", "mean_bias", "median_bias")
LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
each_method = pytest.mark.parametrize("method", METHODS)
pytestmark = pytest.mark.filterwarnings("ignore::binomlit.AliasWarning", "error::RuntimeWarning")


def line(x):
    return np.column_stack([np.ones(len(x)), x])


def random_design(rng, digits=9, spare=(0, 1, 3, 15)):
    """Often saturated, separated or aliased, with far points or up to 10⁹ trials."""
    k = rng.integers(1, 6)
    n = k + rng.choice(spare)
    X = [rng.normal(size=(n, k)), rng.standard_t(1.5, (n, k)), rng.integers(0, 2, (n, k))]
    X = X[rng.integers(3)].astype(float)
    X[:, 0] = 1
    m = np.floor(10 ** rng.uniform(0, rng.choice([0, 0, 1.3, digits]), n)).astype(int)
    eta = X @ rng.normal(size=k) * rng.choice([0.3, 1, 10])
    return X, rng.binomial(m, (1 + np.tanh(eta / 2)) / 2), m


@each_method
@pytest.mark.parametrize("link", LINKS)
def test_random_designs_with_offsets_and_weights(method, link):
    for seed in range(5):
        rng = np.random.default_rng([seed, LINKS.index(link), METHODS.index(method)])
        # Under cauchit, 10⁹ trials put η in the millions, and such a fit takes seconds.
        X, y, m = random_design(rng, 4 if link == "cauchit" else 9)
        offset, weights = rng.normal(size=len(y)) / 2, rng.choice([0.5, 1, 3], len(y))
        fit = bl.Model(X, y, m, link=link, offset=offset, weights=weights).fit(method)
        assert_solves(fit, method, link, X, weights * y, weights * m, offset)


def test_separation_is_reported_as_by_maximum_likelihood():
    separated = 0
    for seed in range(30):
        model = bl.Model(*random_design(np.random.default_rng(seed)), link=LINKS[seed % 4])
        with warnings.catch_warnings(action="ignore"):
            want = model.fit().separation
        got = model.fit("median_bias").separation
        assert (got is None) == (want is None)
        if want is not None:
            separated += 1
            assert (got.kind, list(got.rows)) == (want.kind, list(want.rows))
    assert 5 < separated < 25


@pytest.mark.parametrize(("method", "extra"), [("firth", 1 / 2), ("median_bias", 1 / 6)])
@pytest.mark.parametrize("m", [1, 7, 10**6, 10**15])
def test_one_group_with_no_successes_gains_a_part_of_a_count(method, extra, m):
    fit = bl.Model([[1.0]], [0], [m]).fit(method)
    assert fit.coef["x0"] == pytest.approx(np.log(extra / (m + extra)), rel=1e-10)


def test_a_tiny_reference_group_beside_a_huge_one():
    y, m = np.array([0, 3e14]), np.array([2, 1e15])
    fit = bl.Model(line([0, 1]), y, m).fit("firth")
    logits = np.log((y + 0.5) / (m - y + 0.5))
    np.testing.assert_allclose(fit.coef, [logits[0], logits[1] - logits[0]], rtol=1e-8)
    assert_solves(fit, "firth", "logit", line([0, 1]), y, m, within=1e-6)


@each_method
def test_a_far_point_under_cloglog(method):
    X, y, m = line([-1, 0, 1, 2, 800]), np.array([1, 4, 8, 10, 10]), np.full(5, 10)
    assert_solves(bl.Model(X, y, m, link="cloglog").fit(method), method, "cloglog", X, y, m)


@pytest.mark.parametrize("link", ["logit", "probit"])
@each_method
def test_many_columns_for_the_rows(method, link):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(22, 20)), rng.integers(0, 2, 22)
    assert_solves(bl.Model(X, y, link=link).fit(method), method, link, X, y, np.ones(22))


def test_the_penalty_is_that_of_the_users_columns():
    year = np.arange(1990.0, 2010)
    y, m = np.arange(20) // 2, np.full(20, 9)
    raw = bl.Model(np.vander(year, 4, increasing=True), y, m).fit("firth")
    centred = bl.Model(np.vander(year - 2000, 4, increasing=True), y, m).fit("firth")
    doubled = np.vander(year - 2000, 4, increasing=True)[:, [0, 1, 1, 2, 3]] * [1, 2, 1, 1, 1]
    aliased = bl.Model(doubled, y, m).fit("firth")
    np.testing.assert_allclose(raw.fitted, centred.fitted, rtol=1e-7)
    assert raw.penalized_loglik == pytest.approx(centred.penalized_loglik, abs=1e-6)
    assert aliased.aliased == ["x2"]
    assert aliased.penalized_loglik == pytest.approx(centred.penalized_loglik + np.log(2))


@each_method
def test_columns_that_are_nearly_aliased(method):
    X = line(1.7e9 + 3600 * np.arange(12.0))
    y, m = (np.arange(12) > 4).astype(int), np.ones(12)
    assert_solves(bl.Model(X, y, link="probit").fit(method), method, "probit", X, y, m, within=1e-6)


@each_method
def test_a_sparse_design_in_several_blocks_gives_the_fit_of_its_merged_rows(method):
    rng = np.random.default_rng(1)
    level = np.append(rng.integers(0, 3, 70_000), [3, 3])
    y = (rng.random(len(level)) < 0.3) & (level < 3)
    groups = np.column_stack([np.ones(4), np.eye(4)[:, 1:]])
    fit = bl.Model(sparse.csr_array(groups[level]), y, link="probit").fit(method)
    assert_solves(fit, method, "probit", groups, np.bincount(level, y), np.bincount(level))
    assert fit.separation.kind == "quasi-complete"


@each_method
def test_a_long_table_gives_the_fit_of_its_merged_rows(method):
    rng = np.random.default_rng(2)
    place, X = rng.integers(0, 8, 20_000), line(np.arange(8) / 4)
    y = rng.random(len(place)) < (1 + place) / 12
    fit = bl.Model(X[place], y).fit(method)
    assert_solves(fit, method, "logit", X, np.bincount(place, y), np.bincount(place))


def test_a_probed_hessian_gives_what_the_exact_one_does(monkeypatch):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(40, 3))
    model = bl.Model(X, X[:, 0] + X[:, 1] > 0)
    exact = model.fit("firth")
    statistics = exact.drop1()["statistic"]
    monkeypatch.setattr(jeffreys, "MOST_ENTRIES", 0)
    probed = model.fit("firth")
    np.testing.assert_allclose(probed.coef, exact.coef, rtol=1e-9)
    np.testing.assert_allclose(probed.drop1()["statistic"], statistics, rtol=1e-7)
    assert probed._estimate.iterations <= exact._estimate.iterations + 2


@pytest.mark.parametrize(
    ("link", "x", "y", "m"),
    [
        ("logit", [-1, 0, 1, 1000], [2, 5, 8, 1], [10, 10, 10, 1]),
        ("logit", [-1, 0, 1, 100], [1, 5, 9, 1], [10, 10, 10, 1]),
        ("cauchit", [-100, -1, 0, 1, 100], [1, 1, 5, 9, 0], [1, 10, 10, 10, 1]),
    ],
)
def test_the_highest_of_rival_maxima_is_found(link, x, y, m):
    model = bl.Model(line(x), y, m, link=link)
    fit = model.fit("firth")
    slopes = np.outer([-1, 1], np.geomspace(1e-4, 10, 100)).ravel()
    heights = [
        model.loglik([0, b]) + np.linalg.slogdet(model.information([0, b]))[1] / 2 for b in slopes
    ]
    assert fit.penalized_loglik >= max(heights)
    assert_solves(fit, "firth", link, line(x), y, m)


@pytest.mark.parametrize(("link", "slope"), [("logit", 8.0), ("cauchit", 3.0)])
def test_a_profile_of_symmetric_data_does_not_stop_between_two_maxima(link, slope):
    model = bl.Model(line([-1, 1, -1.5, 1.5]), [0, 1, 0, 1], link=link)
    reached = model.fit("firth")._estimate.refit(np.array([[0.0, 1]]), np.array([slope])).beta
    heights = [
        model.loglik(beta) + np.linalg.slogdet(model.information(beta))[1] / 2
        for beta in [reached, *([a, slope] for a in np.linspace(0, 15, 61))]
    ]
    assert heights[0] >= max(heights[1:]) - 1e-9


def test_a_lower_maximum_is_reported():
    fit = bl.Model(line([-1, 0, 1, 1000]), [2, 5, 8, 1], [10, 10, 10, 1]).fit("firth")
    slopes = sorted([fit.coef["x1"], *fit.rivals["x1"]])
    assert len(slopes) == 2 and slopes[0] < 0.01 and slopes[1] > 1


def test_a_readers_link_with_a_floor():
    eta = sympy.Symbol("eta", real=True)
    link = bl.Link.from_sympy((1 + 3 / (1 + sympy.exp(-eta))) / 4)
    X, y, m = line([0, 1, 2, 3]), np.array([6, 9, 15, 20]), np.full(4, 20)
    for method in METHODS:
        assert_solves(bl.Model(X, y, m, link=link).fit(method), method, floored, X, y, m)
    below = bl.Model([[1.0]], [1], [20], link=link)
    assert_solves(below.fit("firth"), "firth", floored, np.ones((1, 1)), [1], [20])
    with pytest.raises(bl.FitError, match="No root"):
        below.fit("median_bias")


@each_method
def test_log_link_where_the_all_success_row_is_shielded(method):
    X, y, m = line([0, 1, 2, 3]), np.array([0, 1, 3, 6]), np.array([10, 1, 10, 10])
    fit = bl.Model(X, y, m, link="log").fit(method)
    assert_solves(fit, method, "log", X, y, m)


def test_log_link_profile_stays_below_one():
    fit = bl.Model([[1.0]], [9], [10], link="log").fit("firth")
    p = np.exp([fit.coef["x0"], *fit.confint().iloc[0]])
    heights = 9.5 * np.log(p) + 0.5 * np.log1p(-p)
    np.testing.assert_allclose(2 * (heights[0] - heights[1:]), 3.841458820694124, rtol=1e-6)


def test_log_link_with_an_unbounded_penalty_is_refused_though_a_local_maximum_exists():
    model = bl.Model(line([0, 1, 2]), [20, 20, 1], [100, 100, 1], link="log")
    with pytest.raises(bl.NoMaximumError, match="without bound"):
        model.fit("firth")


@pytest.mark.parametrize("method", METHODS[1:])
def test_log_link_with_no_feasible_root_is_refused(method):
    with pytest.raises(bl.FitError, match="No root"):
        bl.Model(line([0, 1]), [3, 10], [10, 10], link="log").fit(method)


def test_a_profile_follows_a_run_that_passes_close_to_a_lower_maximum():
    X, y, m = random_design(np.random.default_rng(820), 4, spare=(0, 1, 3, 15, 40))
    model = bl.Model(X, y, m, link="cauchit")
    fit = model.fit("firth")
    limit = fit.confint().iloc[3, 0]

    def loss(others):
        beta = np.append(others, limit)
        return -model.loglik(beta) - np.linalg.slogdet(model.information(beta))[1] / 2

    starts = np.outer([0.5, 1, 2, 4, 8], fit.coef.iloc[:3])
    best = -min(optimize.minimize(loss, start).fun for start in starts)
    assert 2 * (fit.penalized_loglik - best) == pytest.approx(3.841458820694124, rel=1e-5)


def test_under_complete_separation_no_better_maximum_lies_at_a_limit():
    rng = np.random.default_rng(1)
    X = line(rng.normal(size=(100, 2)))
    y = X[:, 1] + X[:, 2] > 0.5
    fit = bl.Model(X, y).fit("firth")

    def loss(others, column, limit):
        eta = X @ np.insert(others, column, limit)
        log_p, log_q = -np.logaddexp(0, -eta), -np.logaddexp(0, eta)
        information = (X.T * np.exp(log_p + log_q)) @ X + 1e-100 * np.eye(3)
        return -np.where(y, log_p, log_q).sum() - np.linalg.slogdet(information)[1] / 2

    for (column, _), limit in np.ndenumerate(fit.confint().to_numpy()):
        slope = limit / fit.coef.iloc[column] * np.delete(fit.coef.to_numpy(), column)
        starts = slope * rng.uniform(0.7, 1.3, (8, 2))
        best = -min(optimize.minimize(loss, start, (column, limit)).fun for start in starts)
        assert 2 * (fit.penalized_loglik - best) == pytest.approx(3.841458820694124, rel=1e-4)


def test_with_many_levels_a_profile_need_search_only_the_rows_that_it_moves(monkeypatch):
    rng = np.random.default_rng(4)
    X = np.column_stack([np.repeat(np.eye(13), 6, axis=0), rng.normal(size=78)])
    fit = bl.Model(X, rng.random(78) < 0.2).fit("firth")
    quick = fit.contrast(["x0", "x13"])
    monkeypatch.setattr(jeffreys, "MANY_COEFFICIENTS", 100)
    np.testing.assert_allclose(quick, fit.contrast(["x0", "x13"]), rtol=1e-6)
