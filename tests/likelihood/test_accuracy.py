"""Out to |η| = 700 and m = 10¹², ℓ, ℓ′ and ℓ″ are right to 1e-12, or to the rounding of η."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import binomlit as bl
from binomlit import symbolic
from binomlit.likelihood import binomial
from binomlit.verification import compare

pytestmark = pytest.mark.filterwarnings("error")

# Where the rarer outcome's probability is subnormal, and m times it is not.
UNDERFLOW = {
    "probit": (37.3, 37.9, 38.4, 38.6),
    "cloglog": (6.54, 6.57, 6.6, 6.615),
    "loglog": (-6.54, -6.57, -6.6, -6.615),
}


@pytest.mark.parametrize("name", symbolic.CURVES)
def test_the_promise_holds_at_random_and_awkward_points(name):
    rng = np.random.default_rng(6)
    scattered = rng.choice([-1, 1], 12) * np.exp(rng.uniform(-4, np.log(700), 12))
    etas = [*scattered, -700, 700, 0, -1e-300, -1e-13, 1e-6, -0.99, 1.01, *UNDERFLOW.get(name, ())]
    link, derivation = bl.Link.named(name), symbolic.derive(name)
    for eta in (float(eta) for eta in etas if eta < link.largest_eta):
        m = int(10 ** rng.uniform(2, 12))
        p = link.probability(eta)
        beside = min(round(m * p + 2 * np.sqrt(m * p * (1 - p))), m)
        counts = [(0, 10**12), (10**12, 10**12), (1, m), (m - 1, m), (beside, m), (1, 2)]
        for case in compare(link, derivation.outcomes, eta, counts):
            assert case.error <= 1e-12, case


def test_a_report_gives_its_range_and_reads_as_a_table():
    report = bl.verify("log")
    assert report.passed and report.eta_range == (-700, -1e-9) and not report.refused
    assert "Passed: log" in repr(report) and ">Hessian</th>" in report._repr_html_()


def test_a_slightly_wrong_link_fails_in_the_quantity_that_is_wrong():
    right = bl.Link.named("cauchit")

    def terms(eta):
        found = right.terms(eta)
        return found._replace(bend_q=found.bend_q * (1 + 1e-9))

    report = bl.verify(replace(right, name="<b>", terms=terms), symbolic.CURVES["cauchit"])
    assert not report.passed and "WRONG" in repr(report)
    assert [row.quantity for row in report.comparisons if row.error > 1e-12] == ["Hessian"]
    assert "&lt;b&gt;" in report._repr_html_()


@pytest.mark.parametrize("inverse", [lambda p: np.log(p / (1 - p)) + 1e-9, lambda p: p * np.nan])
def test_a_wrong_inverse_fails(inverse):
    report = bl.verify(replace(bl.Link.named("logit"), eta_at=inverse))
    assert [row.quantity for row in report.comparisons if row.error > 1e-12] == ["inverse link"]
    assert not report.passed


def test_the_sums_that_are_verified_are_those_that_a_fit_runs(monkeypatch):
    model, sums = bl.Model([[1.0]], [3], [7]), binomial.sums_of_terms
    right = model.fit().se.item()

    def wrong_sums(*arguments):
        point = sums(*arguments)
        return replace(point, information=1.01**2 * point.information)

    monkeypatch.setattr(binomial, "sums_of_terms", wrong_sums)
    assert model.fit().se.item() == pytest.approx(right / 1.01)
    assert not bl.verify("logit").passed


def test_exact_and_precise_sums_agree_with_the_model():
    X, y, m, beta = [[1, 0], [1, 3], [1, -1]], [0, 3, 5], [4, 7, 5], [0.25, -0.5]
    extras = {"offset": [0.5, 0, -1], "weights": [2, 0.5, 1]}
    model, derivation = bl.Model(X, y, m, link="cloglog", **extras), symbolic.derive("cloglog")
    for sums in (
        route(X, y, m, beta, **extras) for route in (derivation.exact, derivation.precise)
    ):
        for name, want in sums._asdict().items():
            want = np.array(sp.N(want) if hasattr(want, "evalf") else want, dtype=float)
            np.testing.assert_allclose(getattr(model, name)(beta), want.squeeze(), rtol=1e-13)
