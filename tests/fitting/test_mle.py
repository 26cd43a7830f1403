"""Maxima that are slow to reach, on a boundary, among rivals, or not there at all."""

from dataclasses import dataclass

import mpmath
import numpy as np
import pytest

import binomlit as bl
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.information import ascent_step
from binomlit.fitting.mle import find_maximum
from binomlit.fitting.multistart import maximise_from
from binomlit.likelihood.binomial import Likelihood
from binomlit.likelihood.links import BUILT_IN, LinkTerms
from tests.fitting.designs import LINKS, estimate_of, problem

pytestmark = pytest.mark.filterwarnings("error")


def line(x, *counts, **options):
    return bl.Model(np.column_stack([np.ones(len(x)), x]), *counts, **options)


def guessing_terms(eta):
    """p = 1/2 + expit(η)/2."""
    logit = BUILT_IN["logit"].terms(eta)
    s = logit.fall
    rise = logit.bend_p / (1 + s)
    bend = rise * (rise - 1 + 2 * s)
    return LinkTerms(np.log((1 + s) / 2), logit.log_q - np.log(2), rise, s, bend, logit.bend_q)


GUESSING = bl.Link(
    "guessing", guessing_terms, lambda p: np.log((2 * p - 1) / (2 - 2 * p)), False, limits=(0.5, 1)
)


@pytest.mark.parametrize("link", LINKS[:4])
@pytest.mark.parametrize("far", [1e12, 1e30])
def test_a_far_point_on_its_own_side_changes_nothing(far, link):
    x, y = [1, 2, 3, 4, 5, 6], [0, 1, 0, 1, 0, 1]
    with_it, without = line([*x, far], [*y, 1], link=link).fit(), line(x, y, link=link).fit()
    np.testing.assert_allclose(with_it.coef, without.coef, rtol=1e-9)
    np.testing.assert_allclose(with_it.se, without.se, rtol=1e-8)


@pytest.mark.parametrize("link", ["logit", "cauchit", "log"])
def test_a_huge_uneven_offset(link):
    offset = 1000 * np.array([1, -1, 0, 0, 0.5, 1])
    model = line([1, 2, 3, 4, 5, 6], [1, 2, 1, 3, 2, 4], 5, link=link, offset=offset)
    assert np.abs(model.score(estimate_of(model).coef)).max() < 1e-8


def test_an_offset_that_overflows_the_link_is_refused():
    offset = 1000 * np.array([1, -1, 0, 0, 0.5, 1])
    with pytest.raises(bl.FitError, match="offset is on the scale of the link"):
        line([1, 2, 3, 4, 5, 6], [1, 2, 1, 3, 2, 4], 5, link="cloglog", offset=offset).fit()


def test_no_column_is_left():
    with pytest.warns(bl.AliasWarning):
        fit = bl.Model(np.zeros((2, 1)), [1, 2], 4).fit()
    assert fit.fitted.tolist() == [0.5, 0.5]


def test_rival_maxima_under_the_cauchit():
    model = line([-100, -1, 0, 1, 100], [1, 1, 5, 9, 0], [1, 10, 10, 10, 1], link="cauchit")
    with pytest.warns(bl.FitWarning, match="another local maximum"):
        fit = model.fit()
    (rival,) = fit._estimate.rivals
    assert (round(fit.coef["x1"], 3), round(rival.beta[1], 3)) == (-0.024, 1.314)
    assert rival.drop == pytest.approx(fit.loglik - model.loglik(rival.beta))


def test_a_run_does_not_stop_between_two_maxima():
    model = bl.Model([1.0, 1.0], [1, 1], 2, link="cauchit", offset=[-20, 20])
    results = maximise_from(model._likelihood(), [np.zeros(1)])
    left, right = sorted(result.theta[0] for result in results if result.converged)
    assert left == pytest.approx(-right) and right > 10


@pytest.mark.parametrize(
    "X, successes",
    [
        (np.ones((1, 1)), [4]),
        (np.column_stack([np.ones(4), np.arange(4)]), [5, 4, 4, 8]),
        (np.column_stack([np.ones(5), np.arange(5)]), [6, 5, 5, 10, 10]),
    ],
)
def test_a_step_that_fits_as_well_is_refused(X, successes):
    with pytest.raises(bl.NoMaximumError, match="floor"):
        bl.Model(X, successes, 10, link=GUESSING).fit()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_step_across_one_column_of_a_large_design_is_refused(intercept):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(400), rng.normal(size=(400, 4))])[:, not intercept :]
    successes = np.where(X[:, -1] > 0, 4, 2)
    with pytest.raises(bl.NoMaximumError, match="floor"):
        bl.Model(X, successes, 4, link=GUESSING).fit()


def test_a_floor_with_a_maximum():
    fit = line([0, 1], [6, 9], 10, link=GUESSING).fit()
    np.testing.assert_allclose(fit.fitted, [0.6, 0.9])


def test_separation_under_a_floor():
    model = line([0, 1], [0, 8], 10, link=GUESSING)
    estimate = estimate_of(model)
    assert estimate.coef.tolist() == [-np.inf, np.inf]
    assert estimate.relative_loglik == pytest.approx(10 * np.log(0.5))


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit", "log"])
@pytest.mark.parametrize("seed", range(3))
def test_holding_the_slope_of_a_timestamp_does_not_depend_on_its_origin(link, seed):
    rng = np.random.default_rng(seed)
    time, other = rng.integers(0, 50, 20), rng.normal(size=20)
    successes = rng.binomial(5, np.minimum(1, np.exp(time / 45 - 1)))
    designs = (np.column_stack([np.ones(20), time + origin, other]) for origin in (0, 1.7e9))
    estimates = [estimate_of(bl.Model(X, successes, 5, link=link)) for X in designs]
    for slope in np.array([[0.005], [0.02], [0.1]]):
        near, far = (one._cold_refit(np.eye(3)[1:2], slope).relative_loglik for one in estimates)
        assert far == pytest.approx(near, abs=1e-4)


@pytest.mark.parametrize("link", LINKS)
def test_a_refit_is_the_fit_with_the_column_as_an_offset(link):
    for seed in range(25):
        made = problem(seed, (link,))
        if made.whole.shape[1] < 2 or made.whole.max() > 1e9:
            continue
        try:
            estimate = estimate_of(made.model())
        except bl.NoMaximumError:
            continue
        if estimate.basis.aliased:
            continue
        refit = estimate.refit(np.eye(len(made.units))[-1:], -0.3 / made.units[-1:])
        offset = -0.3 * made.whole[:, -1] + (0 if made.offset is None else made.offset)
        smaller = made._replace(whole=made.whole[:, :-1], units=made.units[:-1], offset=offset)
        try:
            loglik = find_maximum(smaller.model()._likelihood()).relative_loglik
        except bl.NoMaximumError as error:
            loglik = error.height
        assert refit.relative_loglik == pytest.approx(loglik, abs=1e-8)
        assert refit.relative_loglik <= estimate.relative_loglik + 1e-8


PRECISE = {
    "logit": lambda eta: 1 / (1 + mpmath.exp(-eta)),
    "probit": mpmath.ncdf,
    "cloglog": lambda eta: -mpmath.expm1(-mpmath.exp(eta)),
    "log": mpmath.exp,
}


@pytest.mark.parametrize(
    "link, successes, offset",
    [
        ("logit", [1, 0], [-10, 14]),
        ("probit", [1, 0], [6, -4]),
        ("cloglog", [1, 0], [50, -50]),
    ],
)
def test_a_group_far_out_in_the_tails_keeps_its_digits(link, successes, offset):
    # The far group comes first, so that no column belongs to it alone.
    estimate = estimate_of(
        line([0, 0, 1], [*successes, 3], [1, 1, 7], link=link, offset=[*offset, 0])
    )
    with mpmath.workdps(250):
        h, at = PRECISE[link], mpmath.mpf(estimate.coef[0])

        def loglik(b):
            return mpmath.log(h(b + offset[0]) * (1 - h(b + offset[1])))

        step = mpmath.diff(loglik, at) / mpmath.diff(loglik, at, 2)
        weights = [mpmath.diff(h, at + o) ** 2 / h(at + o) / (1 - h(at + o)) for o in offset]
        assert abs(step) < 1e-8 and float(h(estimate.coef.sum())) == pytest.approx(3 / 7)
        assert np.linalg.norm(estimate.cov_factor[0]) == pytest.approx(float(sum(weights) ** -0.5))


@pytest.mark.parametrize(
    "link, offset",
    [("logit", [-70, 90]), ("logit", [90, -110]), ("probit", [-12, 30]), ("probit", [-40, 60])],
)
def test_information_beyond_the_arithmetic_is_refused(link, offset):
    with pytest.raises(bl.FitError, match="information is zero to the precision"):
        line([0, 0, 1], [1, 0, 3], [1, 1, 7], link=link, offset=[*offset, 0]).fit()


def test_a_refusal_has_the_public_name():
    with pytest.raises(bl.NoMaximumError) as caught:
        bl.Model([1.0], [4], 10, link=GUESSING).fit()
    assert caught.type is bl.NoMaximumError


def test_a_long_table_keeps_the_rival_that_two_far_rows_make():
    x = np.r_[-1e5, 1e5, np.linspace(-1, 1, 6000)]
    y = np.random.default_rng(0).random(6002) < 0.5 + np.arctan(0.5 * x) / np.pi
    model = line(x, np.r_[1, 0, y[2:]], link="cauchit")
    estimate = estimate_of(model)
    (rival,) = estimate.rivals
    assert estimate.coef[1] > 0.1 and -0.01 < rival.beta[1] < 0
    assert np.abs([model.score(estimate.coef), model.score(rival.beta)]).max() < 1e-4


def test_restarts_under_a_hypothesis_find_the_other_maximum():
    X, offset = [[1.0, 1.0], [1.0, -1.0]], [-20, 20]
    likelihood = bl.Model(X, [1, 2], [2, 4], link="cauchit", offset=offset)._likelihood()
    within = Restricted(likelihood, np.array([[0.0, 1.0]]), np.array([1.0]))
    start = np.array([19.0, 0.0])
    (lower,) = maximise_from(likelihood, [start], within=within)
    best, rival = maximise_from(likelihood, [start], lambda best: [-best.theta], within=within)
    assert best.theta[0] < 0 < rival.theta[0] == lower.theta[0]
    assert best.theta[1] == rival.theta[1] == 1 and best.point.value > rival.point.value


@pytest.mark.filterwarnings("ignore::binomlit.FitWarning")
@pytest.mark.parametrize("link", ["logit", "cauchit"])
def test_a_separated_and_aliased_fit_keeps_what_a_subclass_adds(link):
    @dataclass(frozen=True)
    class Grouped(Likelihood):
        groups: str

    x, level = np.arange(6.0), np.arange(6) < 2
    model = bl.Model(np.column_stack([x**0, x, 2 * x, level]), [0, 0, 1, 3, 2, 4], 5, link=link)
    maximum = find_maximum(Grouped(**vars(model._likelihood()), groups="pairs"))
    assert maximum.cone and maximum.basis.aliased == (2,)
    assert maximum.likelihood.groups == "pairs"


def test_the_step_goes_uphill_where_the_information_is_indefinite():
    step = ascent_step(np.diag([4.0, -2.0]), np.array([2.0, 2.0]))
    assert step == pytest.approx([0.5, 1.0])
