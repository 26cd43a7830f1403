"""Separation is decided exactly, and gives the limits of the estimate."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import binomlit as bl
from binomlit.data.matrix import Dense
from binomlit.fitting.separation import decision
from binomlit.fitting.separation.cone import Search
from binomlit.fitting.separation.decision import find_separation
from binomlit.fitting.start import find_start
from binomlit.likelihood.links import BUILT_IN
from tests.cases import REFERENCE, assert_matches, fit_of
from tests.fitting import oracle
from tests.fitting.designs import LINKS, estimate_of, problem

pytestmark = pytest.mark.filterwarnings("error")

SEPARATED = [
    case
    for case in REFERENCE.values()
    if case["method"] == "ml"
    and case["expected"].get("separation", {"status": "none"})["status"] != "none"
]


def line(x, successes, **options):
    return bl.Model(np.column_stack([np.ones(len(x)), x]), successes, **options)


def assert_agrees_with_oracle(made, separation, aliased):
    up, down = made.sides()
    edges, want_aliased = oracle.edges(made.whole, up, down)
    assert list(aliased) == want_aliased
    assert (separation is None) == (len(edges) == 0)
    if separation is not None:
        separated = (up | down) & (oracle.signs(made.whole, edges) != 0)
        units = np.eye(len(made.units), dtype=int)
        np.testing.assert_array_equal(separation.direction, oracle.signs(units, edges))
        np.testing.assert_array_equal(separation.rows, np.flatnonzero(separated))
        assert (separation.kind == "complete") == (separated == (up | down)).all()
    return edges


@pytest.mark.parametrize("first", range(0, 2400, 400))
def test_random_designs_agree_with_a_rational_decision(first):
    separated = 0
    for seed in range(first, first + 400):
        made = problem(seed)
        try:
            found = estimate_of(made.model())
        except bl.NoMaximumError:
            assert made.link == "log", seed
            continue
        edges = assert_agrees_with_oracle(made, found.separation, found.basis.aliased)
        assert np.isfinite(found.relative_loglik) and np.isfinite(found.cov_factor).all()
        separated += len(edges) > 0
    assert 150 < separated < 300


@pytest.mark.parametrize("route", ["floating point", "whole numbers", "signs in whole numbers"])
def test_each_route_gives_the_signs_of_new_rows(route, monkeypatch):
    if route == "whole numbers":
        monkeypatch.setattr(decision, "proposals", lambda *args, **options: ())
    if route == "signs in whole numbers":
        monkeypatch.setattr(Search, "settle", lambda *args: np.zeros((2, len(args[-1])), bool))
    for seed in range(2150, 2400):
        made = problem(seed, ("logit",))
        model = made.model(sparse.csr_array if seed % 3 == 0 else np.asarray)
        likelihood = model._likelihood()
        basis = find_start(likelihood).basis
        cone = decision.find_cone(likelihood.rows, model.link, basis)
        separation = cone and decision.describe(cone, model._records.rows)
        edges = assert_agrees_with_oracle(made, separation, basis.aliased)
        if cone:
            new = np.random.default_rng(seed).integers(-2, 3, (6, len(made.units)))
            new = np.vstack([new, made.whole])
            got = cone.signs(Dense(new * made.units))
            np.testing.assert_array_equal(got, oracle.signs(new, edges))


@pytest.mark.parametrize("case", SEPARATED, ids=[case["id"] for case in SEPARATED])
def test_reference_limits(case):
    fit, want = fit_of(case), case["expected"]
    separation = fit._estimate.separation
    assert separation.kind == want["separation"]["status"]
    assert separation.rows.tolist() == want["separation"]["perfect_rows"]
    infinite = np.array(want["separation"]["infinite"], dtype=float)
    np.testing.assert_array_equal(separation.direction, infinite)
    assert_matches(np.where(infinite == 0, fit.coef, np.nan), want["coef"], case)
    for field in {"se", "loglik", "deviance", "fitted"} & set(want):
        assert_matches(getattr(fit, field), want[field], case)


@pytest.mark.parametrize("link", LINKS[:5])
@pytest.mark.parametrize("gap", [1e-7, 1e-12])
def test_a_thin_overlap_is_not_separation(gap, link):
    found = estimate_of(line([1, 2, 3 + gap, 3, 4, 5], [0, 0, 0, 1, 1, 1], link=link))
    assert found.separation is None and np.isfinite(found.coef).all()
    if link == "logit":  # the score equation is 2 exp(−slope) = gap / 2, to first order
        assert found.coef[1] == pytest.approx(np.log(4 / ((3 + gap) - 3)), rel=1e-5)
    apart = estimate_of(line([1, 2, 3 - gap, 3, 4, 5], [0, 0, 0, 1, 1, 1], link=link))
    assert apart.separation.kind == "complete"


@pytest.mark.parametrize("pair", [(0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2)])
def test_values_that_differ_by_rounding_are_tied(pair):
    found = estimate_of(line([0.1, *pair, 0.5], [0, 0, 1, 1]))
    assert found.separation.rows.tolist() == [0, 3]


def test_standardising_keeps_a_tie_along_a_line():
    X = np.array([[0, 3], [1, 2], [3, 0], [0, 0], [1, 1], [3, 3], [2, 2.0]])
    found = estimate_of(line((X - X.mean(0)) / X.std(0), [1, 0, 1, 0, 0, 1, 1]))
    assert found.separation.rows.tolist() == [3, 4, 5, 6]


def test_a_decreasing_link_turns_the_directions_round():
    logit = BUILT_IN["logit"]

    def terms(eta):
        rising = logit.terms(-eta)
        return rising._replace(rise=-rising.rise, fall=-rising.fall)

    falling = bl.Link("falling", terms, lambda p: -logit.eta_at(p), limits=(1.0, 0.0))
    with pytest.warns(bl.SeparationWarning):
        fit = line([1, 2, 2, 3], [0, 0, 1, 1], link=falling).fit()
    assert fit.coef.tolist() == [np.inf, -np.inf]
    np.testing.assert_allclose(fit.fitted, [0, 0.5, 0.5, 1])


def test_rows_that_count_for_nothing_get_the_limit_too():
    model = line([1, 4, 0, 2.5, 9], [0, 1, 1, 1, 0], weights=[1, 1, 0, 0, 0])
    with pytest.warns(bl.SeparationWarning, match=r"'x0' tends to -inf.*firth") as caught:
        fit = model.fit()
    assert len(caught) == 1
    np.testing.assert_array_equal(fit.fitted, [0, 1, 0, np.nan, 1])


def test_many_levels_in_many_blocks():
    rng = np.random.default_rng(0)
    count, levels = 70_000, 200
    level, x = rng.integers(levels, size=count), rng.normal(size=count)
    y = (rng.random(count) < 1 / (1 + np.exp(-x))) & (level % 10 != 0)
    dummies = sparse.csr_array((np.ones(count), (np.arange(count), level)))[:, 1:]
    model = bl.Model(sparse.hstack([np.column_stack([np.ones(count), x]), dummies]), y)
    separation = find_separation(
        model._records.rows, model.link, find_start(model._likelihood()).basis
    )
    # The reference level has no successes, so a level like it can go either way.
    by_level = np.where(np.arange(1, levels) % 10 == 0, np.nan, 1)
    np.testing.assert_array_equal(separation.direction, [-1, 0, *by_level])
    np.testing.assert_array_equal(separation.rows, np.flatnonzero(level % 10 == 0))


def wide_design(shape, rng):
    if shape == "dense":
        return rng.normal(size=(400, 45))
    level = np.repeat(np.arange(120), 4)
    return np.column_stack([np.ones(480), rng.normal(size=(480, 2)), np.eye(120)[level, 1:]])


@pytest.mark.parametrize("shape", ["dense", "factor"])
def test_wide_signs_agree_with_linear_programs_and_need_no_exact_arithmetic(shape, monkeypatch):
    monkeypatch.delattr("binomlit.fitting.separation.exact.Simplex.against")
    rng = np.random.default_rng(1)
    X = wide_design(shape, rng)
    y = X @ (rng.normal(size=X.shape[1]) ** (3 if shape == "dense" else 1)) > 0
    direction = estimate_of(bl.Model(X, y)).separation.direction[:45]
    wrong_way, units = sparse.csr_array((1 - 2 * y)[:, None] * X), np.eye(X.shape[1])[:45]
    down, up = (
        np.array([linprog(unit, wrong_way, 0 * y, bounds=(-1, 1)).fun < -1e-7 for unit in aims])
        for aims in (units, -units)
    )
    np.testing.assert_array_equal(direction, np.where(up & down, np.nan, 1.0 * up - down))
    assert 0 < np.isnan(direction).sum() < 45


@pytest.mark.parametrize("seed", range(4))
def test_sparse_signs_are_those_of_whole_numbers(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    level, x = np.repeat(np.arange(24), 4), rng.integers(-4, 5, (96, 1 + seed % 2))
    X = np.column_stack([np.ones(96), x, np.eye(24)[level, 1:]])
    eta = X @ rng.integers(-2, 3, X.shape[1])
    y = np.where(level % 7 == seed, rng.random(96) < 0.5, eta + rng.random(96) > 0.5)
    new = Dense(np.vstack([np.eye(X.shape[1]), X[::16] + np.eye(X.shape[1])[1] / 2]))
    with monkeypatch.context() as patch:
        patch.delattr("binomlit.fitting.separation.exact.Simplex.against")
        cone = estimate_of(bl.Model(X, y)).cone
        quick = cone.signs(new)
    monkeypatch.setattr(Search, "settle", lambda *args: np.zeros((2, len(args[-1])), bool))
    np.testing.assert_array_equal(quick, cone.signs(new))


def test_floating_point_alone_settles_a_wide_dense_design(monkeypatch):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(100, 70)), rng.random(100) < 0.5
    monkeypatch.delattr("binomlit.fitting.separation.exact.Simplex.against")
    direction = estimate_of(bl.Model(X, y)).separation.direction
    assert np.isnan(direction).all()
    for aim in np.eye(70)[0], -np.eye(70)[0]:
        assert linprog(aim, (1 - 2 * y)[:, None] * X, 0 * y, bounds=(-1, 1)).fun < -0.1


def test_a_far_outlier_in_a_wide_design_needs_no_exact_arithmetic(monkeypatch):
    monkeypatch.delattr("binomlit.fitting.separation.exact.Simplex.interior")
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 30))
    y = rng.random(600) < 0.5 + 0.5 * np.tanh(X[:, 0])
    X[0, 0], y[0] = 99_999_999, True
    with_it, without = bl.Model(X, y).fit(), bl.Model(X[1:], y[1:]).fit()
    np.testing.assert_allclose(with_it.coef, without.coef, rtol=1e-8)


@pytest.mark.parametrize("kind", ["complete", "quasi-complete", None])
def test_one_row_decides_a_long_table(kind):
    x = np.random.default_rng(0).permutation(np.r_[-12_000:0, 1:12_001]) / 1e4
    last = {"complete": -1e-4, "quasi-complete": 1e-4, None: 0.1}[kind]
    separation = estimate_of(line([*x, last], [*(x > 0), False])).separation
    assert (separation and separation.kind) == kind
