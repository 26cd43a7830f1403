"""CR2 errors and their degrees of freedom, against the definitions with whole matrices."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import binomlit as bl
from binomlit.data.matrix import Dense
from binomlit.inference import clusters, sandwich, satterthwaite
from tests.inference.conftest import quietly


class Textbook:
    """Bell and McCaffrey's estimator for a weighted regression, from the n by n hat matrix."""

    def __init__(self, fit, X, y, m, cluster):
        eta, link = X @ fit.coef.to_numpy(), fit.link
        p = link.probability(eta)
        slope = (link.probability(eta + 1e-5) - link.probability(eta - 1e-5)) / 2e-5
        X = X * (slope * np.sqrt(m / (p * (1 - p))))[:, None]
        residuals, V = (y - m * p) / np.sqrt(m * p * (1 - p)), np.linalg.inv(X.T @ X)
        left = np.eye(len(y)) - X @ V @ X.T
        self.maps, scores = [], []  # from the errors, and from the residuals, to each V s_g
        for rows in (np.flatnonzero(cluster == g) for g in np.unique(cluster)):
            values, axes = np.linalg.eigh(left[np.ix_(rows, rows)])
            axes, values = axes[:, values > 1e-9], values[values > 1e-9]
            adjusted = V @ X[rows].T @ (axes / np.sqrt(values)) @ axes.T
            self.maps.append(adjusted @ left[rows])
            scores.append(adjusted @ residuals[rows])
        self.cov = np.array(scores).T @ np.array(scores)

    def df(self, contrasts):
        """Of a Wishart matrix with the same mean and total variance."""
        maps = np.atleast_2d(contrasts) @ np.array(self.maps)
        maps = np.linalg.solve(np.linalg.cholesky((maps @ maps.mT).sum(axis=0)), maps)
        P = np.einsum("gsi,hti->ghst", maps, maps)
        q = P.shape[-1]
        return q * (q + 1) / (np.einsum("ghst,ghts", P, P) + np.einsum("ghss,ghtt", P, P))


def made_up(seed, sizes, width=3):
    rng = np.random.default_rng(seed)
    cluster = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = np.column_stack([np.ones(len(cluster)), rng.normal(size=(len(cluster), width - 1))])
    X[:, 1] = rng.normal(size=len(sizes))[cluster]
    m = rng.integers(15, 40, len(X))
    return X, rng.binomial(m, rng.beta(12, 24, len(sizes))[cluster]), m, cluster


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(0, 999),
    st.lists(st.integers(1, 9), min_size=7, max_size=14),
    st.sampled_from(["logit", "probit", "cloglog", "log"]),
    st.sampled_from(["ml", "firth"]),
    st.booleans(),
)
def test_every_answer_follows_the_definition(seed, sizes, link, method, is_clustered):
    X, y, m, cluster = made_up(seed, sizes)
    fit = bl.Model(X, y, m, link=link).fit("ml" if link == "log" else method)
    want = Textbook(fit, X, y, m, cluster if is_clustered else np.arange(len(y)))
    robust = fit.robust(cluster if is_clustered else None)
    assert_allclose(robust.cov, want.cov, rtol=1e-5, atol=1e-10)

    table = robust.contrast(X[:4])
    df, se = [want.df(x) for x in X[:4]], np.sqrt(np.vecdot(X[:4] @ want.cov, X[:4]))
    assert_allclose(table.df, df, rtol=1e-5)
    assert_allclose(table.upper, table.estimate + stats.t.ppf(0.975, df) * se, atol=1e-5)
    assert_allclose(table.p_value, 2 * stats.t.sf(abs(table.estimate) / se, df), rtol=1e-4)
    assert_allclose(robust.predict().lower[:4], fit.link.probability(table.lower.to_numpy()))

    slopes, eta = fit.coef.to_numpy()[1:], want.df(np.eye(3)[1:])
    if eta > 1:
        f = slopes @ np.linalg.solve(want.cov[1:, 1:], slopes) * (eta - 1) / (2 * eta)
        got = robust.joint_test(["x1", "x2"]).iloc[0]
        assert_allclose(got, [2, f, stats.f.sf(f, 2, eta - 1), eta - 1], rtol=1e-4)


def test_two_arms_of_equal_clusters_give_welchs_error():
    arm, y = np.repeat([0, 1], [9, 4]), np.array([3, 9, 5, 7, 12, 4, 6, 8, 5, 14, 7, 11, 16])
    effect = bl.Model(np.c_[arm**0, arm], y, 20).fit().robust().marginal_effects().iloc[0]
    parts = [np.var(y[arm == a] / 20, ddof=1) / np.sum(arm == a) for a in (0, 1)]
    assert_allclose(effect.se, np.sqrt(sum(parts)))
    p, n = np.array([y[arm == a].mean() / 20 for a in (0, 1)]), np.array([9, 4])
    binomial = p * (1 - p) / n
    df = binomial.sum() ** 2 / (binomial**2 / (n - 1)).sum()
    assert_allclose(effect.upper, np.diff(p)[0] + stats.t.ppf(0.975, df) * effect.se)


def test_rare_events_cap_the_degrees_of_freedom():
    fit = bl.Model(np.ones(500), np.arange(500) < 5).fit().robust()
    kurtosis = stats.bernoulli(0.01).stats("k")
    assert_allclose(fit.contrast("x0").df, 2 * 500 / kurtosis)


def test_a_dominant_cluster_caps_the_degrees_of_freedom():
    m, y = np.array([1000] + [100] * 20), np.array([300] + [10, 50, 20, 40] * 5)
    rho = (np.square(y - 0.3 * m) / (0.21 * m) - 1).sum() / (m - 1).sum()
    variances = m * (1 + (m - 1) * rho)
    fit = bl.Model(np.ones(21), y, m).fit().robust(range(21))
    assert_allclose(fit.contrast("x0").df, 2 * variances.sum() ** 2 / (variances**2).sum())


def test_one_fit_shows_one_set_of_limits(births):
    fit = bl.glm("low ~ smoke + race", births).robust(births.index % 15)
    tables = [fit.confint(), fit.summary().table, fit.contrast(list(fit.coef.index))]
    tables.append(np.log(fit.odds_ratios()))
    for table in tables:
        assert_allclose(table[["lower", "upper"]][-3:], tables[0][-3:])
    for table in (tables[0], *tables[2:], fit.predict()):
        assert table.attrs["method"] == "Wald, from CR2 errors with Satterthwaite's df"
    assert_allclose(fit.drop1().p_value["smoke"], tables[1].p_value["smoke"])
    smaller = bl.glm("low ~ smoke", births)
    assert_allclose(fit.compare(smaller).iloc[0], fit.drop1().loc["race"])
    with pytest.raises(ValueError, match="same clusters"):
        fit.robust().compare(smaller.robust("age"))
    assert fit.predict(births[:0]).empty
    assert_allclose(pickle.loads(pickle.dumps(fit)).confint(), tables[0])


def test_a_coefficient_for_each_cluster_leaves_the_slope_its_error():
    X, y, m, cluster = made_up(1, [3, 5, 8, 2, 12, 6, 4])
    X = np.column_stack([X[:, 2], np.eye(7)[cluster]])
    fit = bl.Model(X, y, m).fit()
    with pytest.warns(bl.FitWarning, match="nan for x1, x2"):
        table = fit.robust(cluster).contrast(np.eye(8))
    want = Textbook(fit, X, y, m, cluster)
    assert_allclose(table.iloc[0][["se", "df"]], [want.cov[0, 0] ** 0.5, want.df(np.eye(8)[0])])
    assert table[1:].drop(columns="estimate").isna().all(axis=None)


def test_one_treated_cluster_has_no_error():
    X, y, m, cluster = made_up(2, [6] * 12)
    X[:, 1] = cluster == 0
    with pytest.warns(bl.FitWarning, match="nan for x1:"):
        fit = bl.Model(X, y, m).fit().robust(cluster)
    with pytest.warns(bl.FitWarning, match="too few"):
        assert fit.drop1().p_value.isna().tolist() == [True, False]


@pytest.mark.parametrize("is_clustered", [False, True])
def test_blocks_and_pieces_change_nothing(monkeypatch, is_clustered):
    X, y, m, cluster = made_up(3, [1, 2, 2, 3, 40, 90, 7, 7, 25, 60])

    def answers(X):
        model = bl.Model(X, y, m, weights=1 + y % 3, weight_kind="sampling")
        fit = model.fit().robust(cluster if is_clustered else None)
        return [fit.confint(), fit.joint_test(["x1", "x2"]), fit.predict()]

    whole, chunked = answers(X), answers(da.from_array(X, (100, 3)))
    monkeypatch.setattr(Dense, "block_rows", 50)
    monkeypatch.setattr(clusters, "MOST_ENTRIES", 15)
    monkeypatch.setattr(satterthwaite, "_ENTRIES_AT_ONCE", 1)
    for got, want in zip(answers(X) + chunked, 2 * whole):
        assert_allclose(got, want, rtol=1e-7)


@pytest.mark.parametrize("is_clustered", [False, True])
def test_the_quick_bounds_lie_below_the_degrees_of_freedom(monkeypatch, is_clustered):
    X, y, m, cluster = made_up(4, [4, 9, 6] * 20)
    fit = bl.Model(X, y, m).fit().robust(cluster if is_clustered else None)
    df, rows = fit._uncertainty.satterthwaite, fit._estimate.rows
    exact, joint = df.of_rows(rows), df.of_hypothesis(np.eye(3))
    monkeypatch.setattr(satterthwaite, "MOST_WORK", 0)
    assert 0.95 * joint < df.of_hypothesis(np.eye(3)) < joint
    close = df.of_contrasts(X)
    monkeypatch.setattr(satterthwaite, "MOST_WORK_A_ROW", 0)
    rough = df.of_rows(rows)
    assert (
        (0.25 * exact < rough) & (rough < close) & (0.9 * exact < close) & (close < exact)
    ).all()


def test_rows_held_on_the_boundary_leave_the_others_their_errors():
    table = pd.DataFrame({"g": list("aaabbbcc"), "y": [2, 5, 3, 6, 4, 8, 10, 10], "m": 10})
    with pytest.warns(bl.FitWarning, match="boundary"):
        got = quietly("y ~ 0 + g", table, trials="m", link="log").robust().confint()
    want = bl.glm("y ~ 0 + g", table[:6], trials="m", link="log").robust().confint()
    assert_allclose(got[:2], want, rtol=1e-6)
    assert got[2:].isna().all(axis=None)


def test_clusters_of_one_row_and_copied_rows(births):
    fit, count = bl.glm("low ~ age + race", births, link="cloglog"), len(births)
    thrice = births.loc[births.index.repeat(3)]
    copied = bl.glm("low ~ age + race", thrice, link="cloglog")
    for one, cluster in ((fit, range(count)), (copied, thrice.index)):
        assert_allclose(one.robust(cluster).confint(), fit.robust().confint())
        want = fit.robust(small_sample=False).cov * count / (count - 1)
        assert_allclose(one.robust(cluster, small_sample=False).cov, want)


def test_cluster_labels_follow_dropped_and_empty_rows(births):
    births = births.assign(ward=(births.index % 40).astype(float), w=1.0)
    births.loc[3, ["age", "ward"]] = np.nan
    births.loc[5, ["w", "ward"]] = 0, 99
    fit = quietly("low ~ age", births, weights="w", missing="drop")
    want = bl.glm("low ~ age", births.drop([3, 5])).robust("ward").se
    assert_allclose(fit.robust("ward").se, want)
    assert_allclose(fit.robust(births.ward.tolist()).se, want)
    with pytest.raises(bl.DataError, match="missing") as caught:
        fit.robust(births.ward.mask(births.index == 7))
    assert caught.value.row == 7
    with pytest.raises(bl.DataError, match="each of the 189"):
        fit.robust([1, 2])
    with pytest.raises(bl.DataError, match="different orders"):
        fit.robust(births.ward[::-1])


def test_a_sandwich_with_nothing_to_measure_gives_no_number(births):
    fit = bl.glm("low ~ smoke", births)
    with pytest.raises(bl.DataError, match="one cluster"):
        fit.robust([1] * len(births))
    with pytest.warns(bl.FitWarning, match="nan for"):
        robust = fit.robust("smoke")
    assert robust.se.isna().all()
    assert robust.confint().isna().all(axis=None)
    with pytest.warns(bl.FitWarning, match="too few"):
        assert robust.drop1().p_value.isna().all()
    with pytest.raises(bl.DataError, match="no residuals"):
        bl.Model([[1, 0], [1, 1]], [2, 3], 9).fit().robust()


def test_a_sandwich_under_separation_is_that_of_the_other_rows(separated):
    rest = bl.glm("HG ~ PI + EH", bl.datasets.load("endometrial").query("NV == 0"))
    assert_allclose(separated.robust().se.drop("NV"), rest.robust().se)
    assert_allclose(separated.robust().confint().drop("NV"), rest.robust().confint())
    assert np.isnan(separated.robust().se["NV"])


def with_many_levels(seed, rows=1200, levels=210):
    rng = np.random.default_rng(seed)
    g, x = np.arange(rows) % levels, rng.normal(size=rows)
    y = rng.binomial(20, rng.beta(8, 12, rows)) * (g > 0)
    return pd.DataFrame({"g": pd.Categorical((g + 5) % levels), "x": x, "y": y, "m": 20})


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize("cluster", ["rows", "levels", "sets of levels", "crossed"])
def test_a_sparse_sandwich_is_the_dense_one(monkeypatch, cluster):
    table = with_many_levels(0)
    codes = table.g.cat.codes
    crossed = np.random.default_rng(1).integers(150, size=len(table))
    labels = {"levels": codes, "sets of levels": codes // 3, "crossed": crossed}.get(cluster)

    def answers():
        fit = bl.glm("y ~ g + x", table, trials="m")
        plain = fit.robust(labels, small_sample=False)
        return plain.cov, fit.robust(labels).contrast(["x", "g[T.1]", "g[T.5]"])

    sparse = answers()
    for module in (sandwich, clusters, satterthwaite):
        monkeypatch.setattr(module, "for_products", np.asarray)
    for got, want in zip(sparse, answers()):
        assert_allclose(got, want, rtol=1e-7, atol=1e-12)


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize(("formula", "least"), [("y ~ x + rare", 0.998), ("y ~ g + x", 0.8)])
def test_a_series_gives_the_errors_that_rotation_does(monkeypatch, formula, least):
    table = with_many_levels(2, rows=4000)
    cluster = np.random.default_rng(3).integers(500, size=len(table))
    fit = bl.glm(formula, table.assign(rare=cluster < 6), trials="m")
    terms, excess, calls = fit.coef.index[-4:].tolist(), clusters._series, []
    monkeypatch.setattr(clusters, "_series", lambda h: calls.append(h) or excess(h))
    got = fit.robust(cluster).contrast(terms)
    assert calls
    monkeypatch.setattr(clusters, "FEW_ROWS", 4000)
    want = fit.robust(cluster).contrast(terms)
    assert_allclose(got.se, want.se, rtol=1e-8)
    assert (least * want.df < got.df).all() and (got.df < 1.002 * want.df).all()


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize("count", [20, 5000])
def test_complete_separation_leaves_no_robust_error(count):
    x = np.arange(count) - 6.5
    fit = bl.Model(np.c_[x**0, x], x > 0).fit()
    for cluster in (None, np.arange(count) % 5):
        assert fit.robust(cluster).confint().isna().all(axis=None)
