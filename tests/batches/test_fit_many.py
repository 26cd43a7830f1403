"""Every data set gets the answer of a single fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import binomlit as bl
from binomlit.batches.many import Estimator
from binomlit.data import progress

LINE = np.column_stack([np.ones(5), np.arange(5.0) - 2])


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", bl.FitWarning)
        return function(*arguments, **options)


def assert_as_single(X, y, trials, link="logit", method="ml", **others):
    many = quietly(bl.fit_many, X, y, trials, link, method=method, **others)
    for i, successes in enumerate(y):
        own = {k: v[i] if np.ndim(v) == 2 else v for k, v in (others | {"trials": trials}).items()}
        try:
            fit = quietly(bl.Model(X, successes, link=link, **own).fit, method)
        except (bl.FitError, bl.DataError) as error:
            assert many.errors[i] == str(error)
            assert np.isnan([*many.coef[i], *many.se[i], many.loglik[i]]).all()
            continue
        assert not many.failed[i]
        assert_allclose(many.coef[i], fit.coef, rtol=1e-7, atol=1e-9)
        assert_allclose(many.se[i], fit.se, rtol=1e-6, atol=1e-9)
        assert_allclose([many.loglik[i], many.deviance[i]], [fit.loglik, fit.deviance], 1e-7, 1e-8)
        assert many.separated[i] == (fit.separation is not None)
        assert many.aliased[i] == bool(fit.aliased)
        assert many.boundary[i] == (fit.boundary is not None)
    return many


@pytest.fixture
def single_fits(monkeypatch):
    calls, fit = [], Estimator.fit
    monkeypatch.setattr(Estimator, "fit", lambda *given: calls.append(1) or fit(*given))
    return calls


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "log"])
def test_small_samples_of_which_many_are_separated(link):
    y = np.random.default_rng(1).binomial(4, [0.01, 0.05, 0.5, 0.95, 0.99], (40, 5))
    many = assert_as_single(LINE, y, 4, link)
    assert 5 < (many.boundary if link == "log" else many.separated).sum() < 40


@pytest.mark.parametrize("link", ["logit", "probit", "log"])
def test_ordinary_data_need_no_single_fit(link, single_fits):
    y = np.random.default_rng(2).binomial(90, [0.1, 0.15, 0.2, 0.3, 0.45], (9000, 5))
    many = bl.fit_many(LINE, y, 90, link)
    assert not single_fits
    for i in (0, 4000, 8999):
        assert_allclose(many.coef[i], bl.Model(LINE, y[i], 90, link=link).fit().coef, rtol=1e-11)


def test_a_pattern_of_separation_is_decided_once(single_fits):
    X = np.column_stack([np.ones(4), [0, 1, 2, 0], [0, 0, 0, 1]])
    y = np.random.default_rng(3).binomial(50, [0.3, 0.5, 0.6, 0], (30, 4))
    many = assert_as_single(X, y, 50, "probit")
    assert len(single_fits) == 1 and (many.coef[:, 2] == -np.inf).all()


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["logit", "probit", "cloglog", "log"]))
def test_own_trials_weights_and_offsets_on_awkward_designs(seed, link):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(6), rng.integers(0, 3, (6, 2))])
    X[:, 1] += rng.choice([0, 2000])
    trials = rng.choice([0, 1, 9, 9, 9], (2, 6))[rng.integers(2, size=8)]
    y = rng.binomial(trials, rng.choice([0, 0.3, 0.5, 0.5], 6))
    offset, weights = rng.uniform(-1, 0, (8, 6)), rng.choice([0, 0.5, 1, 1, 3], 6)
    assert_as_single(X, y, trials, link, offset=offset, weights=weights)


def test_a_design_aliased_for_all_and_a_cubic_in_the_year():
    year = np.arange(1990.0, 2010)
    X = np.column_stack([year**0, year, 2 * year, year**2, year**3])
    y = np.random.default_rng(4).binomial(40, 0.4, (4, 20))
    with pytest.warns(bl.AliasWarning, match="4 of 4 data sets"):
        many = bl.fit_many(X, y, 40)
    for i, successes in enumerate(y):
        fit = quietly(bl.Model(X, successes, 40).fit)
        assert_allclose(many.coef[i], fit.coef, rtol=1e-6)
        assert_allclose(many.se[i], fit.se, rtol=1e-6)
        assert many.deviance[i] == pytest.approx(fit.deviance, rel=1e-6)


def test_rival_maxima_bias_reduction_sparse_and_huge_counts():
    X = np.column_stack([np.ones(5), [-100, -1, 0, 1, 100]])
    many = assert_as_single(X, [[1, 1, 5, 9, 0], [0, 3, 5, 7, 1]], [1, 10, 10, 10, 1], "cauchit")
    assert many.rivals[0]
    assert_as_single(LINE, [[0, 0, 1, 2, 2], [0, 1, 1, 2, 1]], 2, method="firth")
    assert_as_single(sparse.csr_array(LINE), [[0, 0, 1, 2, 2], [0, 1, 1, 2, 1]], 2)
    assert_as_single(LINE, np.random.default_rng(5).binomial(10**12, 0.3, (3, 5)), 10**12)


def test_a_failure_is_marked_and_counted_in_one_warning():
    trials = np.array([[4], [0], [4], [0]]) * np.ones(5)
    with pytest.warns(bl.FitWarning, match="No estimate in 2 of 4 data sets") as caught:
        many = bl.fit_many(LINE, trials / 4, trials)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert_array_equal(many.failed, [False, True, False, True])
    assert_allclose(many.coef[[0, 2], 0], -np.log(3))


@pytest.mark.parametrize(
    ("value", "message"), [(5, "exceed"), (np.nan, "missing"), (0.5, "proportion"), ("x", "number")]
)
def test_a_bad_record_is_named_by_data_set_and_row(value, message):
    y = np.ones((4000, 5), dtype=object if value == "x" else float)
    y[3500, 3] = value
    with pytest.raises(bl.DataError, match=f"Data set 3500, row 3.*{message}") as caught:
        bl.fit_many(LINE, y, 4)
    assert caught.value.row == 3


@pytest.mark.parametrize(("y", "trials"), [((5,), 4), ((5, 3), 4), ((3, 5), [4, 4, 4])])
def test_wrong_shapes_are_refused(y, trials):
    with pytest.raises(bl.DataError, match="shape"):
        bl.fit_many(LINE, np.ones(y), trials)


def test_columns_labelled_in_another_order_than_the_design_are_refused():
    X = pd.DataFrame(LINE, index=list("abcde"), columns=["one", "dose"])
    y = pd.DataFrame([[1, 2, 1, 3, 3]], columns=list("abcde"))
    assert bl.fit_many(X, y, 4).names == ("one", "dose")
    with pytest.raises(bl.DataError, match="different orders"):
        bl.fit_many(X, y[list("edcba")], 4)


def test_no_data_sets_and_later_changes():
    assert bl.fit_many(LINE, np.zeros((0, 5)), 4).coef.shape == (0, 2)
    y = np.array([[1.0, 2, 1, 3, 3]])
    many, fit = bl.fit_many(LINE, y, 4), bl.Model(LINE, y[0], 4).fit()
    y[:], many.coef[:] = 0, 0
    assert many.loglik[0] == pytest.approx(fit.loglik)


def test_only_a_long_run_shows_a_bar(capsys, monkeypatch):
    bl.fit_many(LINE, np.ones((2, 5)), 4)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    bl.fit_many(LINE, np.ones((2, 5)), 4)
    assert "0/2" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["firth", "mean_bias", "median_bias"])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_bias_reductions_of_ordinary_data_are_stacked(method, link, single_fits):
    y = np.random.default_rng(6).binomial(30, [0.15, 0.25, 0.4, 0.5, 0.7], (12, 5))
    assert_as_single(LINE, y, 30, link, method, offset=np.arange(5) % 2 / 4)
    assert not single_fits


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["firth", "mean_bias", "median_bias"]))
def test_bias_reductions_with_far_points_and_small_groups(seed, method):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(12), rng.standard_t(1, 12), rng.integers(0, 2, 12)])
    trials, link = rng.choice([1, 3, 10], 12), rng.choice(["logit", "logit", "probit"])
    assert_as_single(X, rng.binomial(trials, 0.4, (6, 12)), trials, str(link), method)


def test_rivals_under_firth_are_those_of_single_fits():
    X, m = np.column_stack([np.ones(4), [-1, 0, 1, 1000]]), [10, 10, 10, 4]
    many = assert_as_single(X, [[2, 5, 8, 4], [2, 5, 8, 3]], m, method="firth")
    assert many.rivals.tolist() == [True, False]


def test_one_finding_of_separation_serves_data_sets_that_differ_in_other_rows(single_fits):
    rng = np.random.default_rng(7)
    X = np.column_stack([np.ones(60), rng.normal(size=60), np.arange(60) < 4])
    many = assert_as_single(X, rng.binomial(1, 0.5 - X[:, 2] / 2, (20, 60)), 1)
    assert len(single_fits) == 1 and many.separated.all()


def test_maxima_on_the_boundary_are_stacked(single_fits):
    y = np.random.default_rng(8).binomial(12, [0.2, 0.3, 0.5, 0.7, 0.97], (30, 5))
    many = assert_as_single(LINE, y, 12, "log")
    assert 5 < many.boundary.sum() < 30 and not single_fits
    held = assert_as_single(np.eye(2), [[3, 9], [4, 9], [5, 8]], 9, "log")
    assert np.isnan(held.se[:2, 1]).all()
