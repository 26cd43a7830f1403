"""Links that a reader writes as one SymPy expression."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp

import binomlit as bl

pytestmark = pytest.mark.filterwarnings("error")

x = sp.Symbol("x")
LOGISTIC = 1 / (1 + sp.exp(-x))
SKEWED = 1 - (1 + sp.exp(x)) ** -2
CURVES = {
    "skewed": (SKEWED, (0, 1)),
    "floor and ceiling": (0.1 + 0.85 * (1 + sp.tanh(x)) / 2, (0.1, 0.95)),
    "decreasing, heavy tails": ((1 - x / (1 + abs(x))) / 2, (1, 0)),
    "pieces": (sp.Piecewise((sp.exp(x) / 2, x < 0), (1 - sp.exp(-x) / 2, True)), (0, 1)),
}
X, Y, M = np.column_stack([np.ones(5), np.arange(5.0)]), [8, 9, 19, 20, 33], [40, 30, 41, 29, 40]


@pytest.mark.parametrize(("curve", "limits"), CURVES.values(), ids=CURVES)
def test_the_fit_is_a_maximum_by_high_precision_differences(curve, limits):
    link = bl.Link.from_sympy(curve)
    assert link.limits == limits
    model = bl.Model(X, Y, M, link=link)
    coef, p = model.fit().coef, sp.lambdify(x, curve, "mpmath")

    def loglik(a, b):
        chances = (p(a + b * i) for i in range(5))
        return sum(
            y * mpmath.log(c) + (m - y) * mpmath.log(1 - c) for y, m, c in zip(Y, M, chances)
        )

    with mpmath.workdps(30):
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
        found = [float(mpmath.diff(loglik, tuple(coef), order)) for order in orders]
    np.testing.assert_allclose(found[:2], 0, atol=1e-9)
    np.testing.assert_allclose(model.hessian(coef).ravel(), found[2:], rtol=1e-11)
    eta = np.array([-1.5, 0.0, 0.7])
    np.testing.assert_allclose(link.eta_at(link.probability(eta)), eta, atol=1e-12)


@pytest.mark.parametrize("curve", [curve for curve, _ in CURVES.values()], ids=CURVES)
def test_each_kind_of_curve_is_verified(curve):
    assert bl.verify(curve).passed


@pytest.mark.parametrize("middle", [x, 1 - x])
def test_a_curve_written_with_a_sign_has_a_slope_at_its_middle(middle):
    laplace = (1 + sp.sign(middle) * (1 - sp.exp(-abs(middle)))) / 2
    assert bl.verify(laplace).passed
    sums = bl.symbolic.derive(laplace).exact([[1]], [1], [1], sp.solve(middle))
    assert sums.score[0] == middle.diff(x) and sums.information[0] == 1


def test_pieces_may_meet_on_either_side():
    left, right = sp.exp(x) / 2, 1 - sp.exp(-x) / 2
    assert bl.verify(sp.Piecewise((left, x <= 0), (right, True))).passed


BEETLES = bl.datasets.load("beetles")
COLUMNS = {"successes": "killed", "trials": "exposed", "dose": "log_dose", "scale": "linear"}
CALLS = {
    "Model": lambda link: bl.Model(X, Y, M, link=link).fit().coef,
    "glm": lambda link: bl.glm("killed ~ log_dose", BEETLES, trials="exposed", link=link).coef,
    "dose_response": lambda link: bl.dose_response(BEETLES, **COLUMNS, link=link).fit.coef,
    "compare_links": lambda link: bl.dose_response(BEETLES, **COLUMNS).compare_links(link),
    "fit_many": lambda link: bl.fit_many(X, [Y, Y[1:] + [30]], 50, link=link).coef,
    "power": lambda link: bl.power(X, [-1, 0.2], M, link, term=1, replicates=20).power,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_expression_serves_wherever_a_link_is_taken(call):
    np.testing.assert_allclose(call(LOGISTIC), call("logit"), rtol=1e-8)
    with pytest.raises(ValueError, match="not monotone"):
        call(sp.exp(-(x**2)))


@pytest.mark.parametrize("sums", ["exact", "precise"])
def test_the_derivation_refuses_a_row_where_the_log_link_passes_one(sums):
    with pytest.raises(ValueError, match="Row 1 has η = 1.099, where this link gives p = 3"):
        getattr(bl.symbolic.derive("log"), sums)([[0], [1]], [2, 4], [2, 4], [sp.log(3)])


@pytest.mark.parametrize("table", [sp.Matrix, np.array, pd.DataFrame])
def test_the_derivation_reads_a_design_of_any_kind(table):
    sums = bl.symbolic.derive("logit").exact(table([[1, 0], [1, 1]]), [1, 3], [2, 4], [0, 0])
    assert list(sums.score) == [1, 1]


def test_a_fit_is_right_where_the_expression_loses_every_digit():
    design, y, m = [*X, [1, 60]], [*(1000 * np.array(Y)), 0], [*(1000 * np.array(M)), 1]
    written = bl.Link.from_sympy((1 + sp.erf(x / sp.sqrt(2))) / 2)
    got, want = (bl.Model(design, y, m, link=link).fit() for link in (written, "probit"))
    assert want.coef @ np.array([1, 60]) > 20
    np.testing.assert_allclose([*got.coef, *got.se], [*want.coef, *want.se], rtol=1e-10)


def test_the_report_says_where_floating_point_would_fail():
    report = bl.verify((1 + sp.erf(x / sp.sqrt(2))) / 2)
    assert report.passed and report.eta_range == (-700, 700)
    assert {-9, 9} <= set(report.loses_digits) and 1 not in report.loses_digits


def test_separation_under_a_falling_curve_runs_the_other_way():
    with pytest.warns(bl.SeparationWarning):
        fit = bl.Model(X, [0, 0, 1, 1, 1], link=bl.Link.from_sympy(1 - LOGISTIC)).fit()
    assert fit.coef.tolist() == [np.inf, -np.inf]


def test_what_cannot_be_computed_is_refused():
    model = bl.Model([[1]], [0], [1], link=bl.Link.from_sympy(sp.sqrt(LOGISTIC)))
    with pytest.raises(bl.FitError, match="cannot be computed at η = 10000"):
        model.loglik([1e4])


def test_a_link_survives_pickling_whatever_its_symbol_is_called():
    link = bl.Link.from_sympy(SKEWED)
    assert pickle.loads(pickle.dumps(link)) == link
    assert bl.Link.from_sympy(SKEWED.subs(x, sp.Symbol("m", positive=True))) == link


def test_concavity_is_claimed_only_when_shown():
    assert bl.Link.from_sympy(SKEWED).concave
    assert not bl.Link.from_sympy(CURVES["floor and ceiling"][0]).concave


@pytest.mark.parametrize(
    ("curve", "message"),
    [
        (x, "not a probability"),
        (sp.exp(x), 'use link="log"'),
        (1.0001 * LOGISTIC, "not a probability"),
        (sp.sqrt(x), "not a real number"),
        (sp.exp(-(x**2)), "not monotone"),
        (LOGISTIC.subs(x, x - sp.exp(-((100 * x - 130) ** 2)) / 50), "not monotone"),
        (sp.Max(0, sp.Min(1, x)), "flat"),
        ((sp.Heaviside(x) + LOGISTIC) / 2, "jumps"),
        (sp.S.Half, "constant"),
        (LOGISTIC ** sp.Symbol("a"), "free symbols a, x"),
        (sp.Function("f")(x), "unspecified"),
    ],
)
def test_a_curve_that_is_no_link_is_refused(curve, message):
    with pytest.raises(ValueError, match=message):
        bl.Link.from_sympy(curve)


def test_text_is_never_evaluated():
    with pytest.raises(TypeError, match="never evaluated"):
        bl.Link.from_sympy("1 / (1 + exp(-x))")
    with pytest.raises(ValueError, match="never evaluated"):
        bl.symbolic.derive("1 / (1 + exp(-x))")
