"""The log link's maximum meets the constraint η ≤ 0, or is refused."""

import numpy as np
import pytest
from scipy.optimize import linprog, nnls

import binomlit as bl
from binomlit.batches.sets import SharedDesign
from binomlit.data.rows import Block, Rows
from binomlit.fitting.log_link import Constrained, moved_inside
from binomlit.likelihood.binomial import Likelihood
from tests.fitting.designs import estimate_of, problem

pytestmark = pytest.mark.filterwarnings("error")


def line(x, *counts, **options):
    return bl.Model(np.column_stack([np.ones(len(x)), x]), *counts, **options)


def test_the_log_link_maximum_on_the_boundary():
    with pytest.warns(bl.FitWarning, match="boundary"):
        fit = line([0, 1], [3, 10], 10, link="log").fit()
    assert fit.fitted[1] == 1 and fit._estimate.active_set.tolist() == [1]
    np.testing.assert_allclose(fit.coef, [np.log(0.3), -np.log(0.3)], rtol=1e-12)
    np.testing.assert_allclose(fit.se, np.sqrt(0.7 / 3), rtol=1e-10)


def test_a_row_that_no_coefficient_can_move_from_one():
    found = estimate_of(bl.Model([0.0, 1.0], [5, 2], 5, link="log"))
    assert found.coef[0] == pytest.approx(np.log(0.4)) and found.active_set.tolist() == [0]


def test_a_ridge_under_the_log_link_is_refused():
    with pytest.raises(bl.NoMaximumError, match="not unique"):
        line([-1, 0, 1], [1, 2, 1], [1, 10, 1], link="log").fit()


def test_random_log_link_fits_meet_the_conditions_for_a_maximum():
    on_boundary = 0
    for seed in range(200):
        made = problem(seed, ("log",))
        if made.whole.max() > 1e9:
            continue
        used = made.weights * made.trials > 0
        X, y = made.whole[used], (made.weights * made.successes)[used]
        failures = (made.weights * made.trials)[used] - y
        try:
            found = estimate_of(made.model())
        except bl.NoMaximumError as error:
            room = -1e-5 * (failures > 0) - (0 if made.offset is None else made.offset[used])
            program = linprog(np.zeros(X.shape[1]), X, room, bounds=(None, None))
            assert (program.status == 0) == ("not unique" in str(error))
            continue
        eta = found.rows.column(found.eta)[used]
        score = (y - failures / np.expm1(-np.where(failures > 0, eta, -1))) @ X
        assert eta.max() <= 0
        assert (nnls(X[eta == 0].T, score)[1] if 0 in eta else np.abs(score).max()) < 1e-8
        on_boundary += 0 in eta
    assert on_boundary > 50


@pytest.mark.parametrize("trials", [1e4, 3e6, 1e9])
def test_a_probability_just_short_of_the_boundary_keeps_its_digits(trials):
    found = estimate_of(bl.Model(np.ones(2), [trials - 1, 0], [trials - 1, 1], link="log"))
    assert found.coef[0] == pytest.approx(np.log1p(-1 / trials), rel=1e-6, abs=0)
    assert not len(found.active_set)


@pytest.mark.parametrize("seed", [72, 137])
def test_minute_probabilities_on_the_boundary_are_refused(seed):
    made = problem(seed, ("log",))
    offset = np.random.default_rng(seed).uniform(-50, 50, len(made.trials)).round()
    with pytest.raises(bl.FitError, match="was not reached"):
        made._replace(offset=offset).model().fit()


def test_a_heavy_row_just_short_of_the_boundary_beside_a_timestamp():
    x, weights = 1.7e9 + np.array([0, 0, 1]), [1e6, 1, 1e6]
    fit = line(x, [1, 0, 1], [1, 1, 2], link="log", weights=weights).fit()
    np.testing.assert_allclose(fit.fitted, [1 - 1e-6, 1 - 1e-6, 0.5], rtol=1e-6)


def test_a_coefficient_that_the_boundary_fixes_has_no_standard_error():
    with pytest.warns(bl.FitWarning, match="boundary"):
        fit = line([0, 1e14], [10, 3], 10, link="log").fit()
    np.testing.assert_allclose(fit.se, [np.nan, 1e-14 * np.sqrt(0.7 / 3)])
    np.testing.assert_allclose(np.diag(fit.cov), fit.se**2)


def risky_table(seed, count):
    """Single trials, of which some have p = 1."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(count), rng.random((count, 2)), rng.random(count) < 0.3])
    return X, np.log(rng.random(count)) < X @ [-1.2, 0.9, 0.6, 0.2]


@pytest.mark.parametrize("count", [300, 70_000])
def test_a_table_of_any_length_meets_the_conditions_for_a_maximum(count):
    X, y = risky_table(0, count)
    found = estimate_of(bl.Model(X, y, link="log"))
    eta = found.rows.column(found.eta)
    score = np.where(y, 1, -1 / np.expm1(-np.where(y, -1, eta))) @ X
    assert eta.max() == 0 and nnls(X[eta == 0].T, score)[1] < 1e-10 * count


def test_a_long_table_of_nothing_but_successes():
    found = estimate_of(line(np.arange(900.0), np.ones(900), link="log"))
    assert len(found.active_set) == 900 and np.abs(found.coef).max() < 1e-14


@pytest.mark.parametrize("seed", range(10))
def test_holding_an_active_row_at_one_costs_nothing_and_beyond_it_is_impossible(seed):
    X, y = risky_table(seed, 150)
    X = X * [1, 0.1, 1e6, 0.3]
    found = estimate_of(bl.Model(X, y, link="log"))
    row = X[found.active_set[:1]]
    below, at, above = (found.refit(row, np.array([v])).relative_loglik for v in (-0.1, 0, 1e-6))
    assert at == pytest.approx(found.relative_loglik, abs=1e-10) and at > below > above == -np.inf


def test_a_stack_of_resamples_gives_the_single_fits():
    X, y = risky_table(1, 150)
    weights = np.random.default_rng(0).multinomial(150, np.full(150, 1 / 150), 20) * 1.0
    rows = Rows([Block(SharedDesign(X), weights * y, weights * ~y)], 150)
    stack = Constrained.over(Likelihood(rows, bl.Link.named("log"), np.ones(4)), np.ones(4))
    result = stack.maximise(moved_inside(rows, np.zeros((20, 4))), 20)
    factors, on_boundary = stack.cov_factor(result.theta)
    assert stack.certify(result).all() and on_boundary.any()
    for i, factor in enumerate(factors):
        single = estimate_of(bl.Model(X, y, link="log", weights=weights[i]))
        np.testing.assert_allclose(result.theta[i], single.coef, atol=1e-11)
        want = single.cov_factor @ single.cov_factor.T
        np.testing.assert_allclose(factor @ factor.T, want, atol=1e-11)
        assert on_boundary[i] == single.on_boundary


def test_many_levels_with_equal_counts_all_reach_the_boundary():
    level = np.repeat(np.arange(150), 3)
    found = estimate_of(bl.Model(np.eye(150)[level], np.where(level < 140, 2, 1), 2, link="log"))
    np.testing.assert_allclose(found.coef, np.log(np.repeat([1, 0.5], [140, 10])), atol=1e-12)
