"""Mean and median bias reduction: the root of an adjusted score (chapter 8).

In general that score is not the gradient of anything, so there is no value for a line search to
raise. Newton's steps are damped instead, wherever they fail to do as they predict. Damped steps
follow the path on which θ moves as the score pushes it, so they end at a root that attracts, as
a maximum would.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from binomlit.data.matrix import Floats, Mask
from binomlit.data.rows import Rows
from binomlit.errors import FitError
from binomlit.estimators.adjusted_scores import (
    LOW_SENSITIVITY,
    Adjusted,
    AdjustedScore,
    adjusted_estimate,
    adjusted_start,
)
from binomlit.estimators.firth import LOOSE, firth, middle_of
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.information import ascent_step, conditioned_factor
from binomlit.fitting.log_link import feasible_start
from binomlit.fitting.newton import NEGLIGIBLE_STEP, NOISY_STEP
from binomlit.fitting.start import StartingPoint, reconditioning
from binomlit.likelihood.binomial import Likelihood, row_expected

MOST_STEPS = 300
# Where η's standard error is this large, the score is lost in the adjustment's rounding error.
LARGEST_ERROR = 1e12


def mean_bias(rows: Rows, likelihood: Likelihood) -> Estimate:
    """Under the canonical link this is Firth's estimate, and the penalty picks among the roots."""
    if not likelihood.link.canonical:
        return adjusted_root(rows, likelihood, "mean_bias")
    fit = firth(rows, likelihood)
    return fit.recast(
        RootEstimate,
        method="mean_bias",
        description="mean bias reduction",
        criterion=fit.criterion.likelihood,
    )


def _score_of(method: str, likelihood: Likelihood, transform: Floats) -> AdjustedScore:
    """The one place where a method's name becomes its adjustment."""
    kinds = {"firth": (True, None), "mean_bias": (False, None), "median_bias": (False, transform)}
    return AdjustedScore(likelihood, *kinds[method])


@dataclass(frozen=True, kw_only=True, eq=False)
class RootEstimate(Estimate):
    """The root of an adjusted score. It maximises nothing, so it has no profile."""

    is_bias_reduced = True

    def objection(self, question: str) -> str | None:
        if question not in ("profile", "f", "lrt", "rao") or self.weight_kind == "sampling":
            return super().objection(question)
        return f"method={self.method!r} solves an equation, and maximises no likelihood"


def adjusted_root(rows: Rows, likelihood: Likelihood, method: str) -> Estimate:
    """Where ℓ is not concave there can be several roots, and Firth's estimate is the start."""
    link = likelihood.link
    if link.concave or link.is_constrained:
        start = adjusted_start(likelihood)
    else:
        near = firth(rows, likelihood)
        start = StartingPoint(near.criterion.likelihood, near.basis, near.theta)
    if not (answer := reconditioning(start, partial(_find_root, method=method), 4)):
        advice = (
            f'with every p below 1. Under the {link.name} link method="ml" can fit p = 1; or use '
            "another link."
            if link.is_constrained
            else f'under the {link.name} link; there may be none. Try method="firth".'
        )
        raise FitError(f"No root of the adjusted score for method={method!r} was found {advice}")
    root, here, steps = answer
    return adjusted_estimate(
        RootEstimate,
        rows,
        root,
        here,
        likelihood.column_scale,
        method=method,
        description=method.replace("_", " ") + " reduction",
        criterion=root.likelihood,
        iterations=steps,
    )


@np.errstate(all="ignore")
def _find_root(
    start: StartingPoint, method: str
) -> tuple[StartingPoint, tuple[StartingPoint, Adjusted, int] | None]:
    """Where the steps stopped; and again with the score there and their number, if at a root."""
    likelihood, basis, theta = start
    score = _score_of(method, likelihood, basis.transform)
    here, damping, previous_size = score.at(theta), 0.0, np.inf
    for iteration in range(MOST_STEPS):
        largest_error = abs(here.cov_factor).sum(axis=1) @ likelihood.column_scale
        is_sound = here.value > -np.inf and here.is_conditioned and largest_error <= LARGEST_ERROR
        if damping > 1e9 or not is_sound:
            break
        # In these axes the expected information is the identity, and lengths are standard errors.
        axes, residual = here.cov_factor, here.score @ here.cov_factor
        slope = axes.T @ here.information @ axes + damping * np.eye(len(theta))
        if here.sensitivity > LOW_SENSITIVITY or damping:
            directions, changes = score.derivatives(theta, here, axes, slope)
            slope = slope - changes @ directions.T
        attracts = np.linalg.slogdet(slope).sign > 0
        move = np.linalg.solve(slope, residual) if attracts else np.nan * residual
        step = axes @ move
        # Far in a tail a step can be short because the slope is absurd, with no root in sight.
        is_near = not damping and np.linalg.norm(residual) < 1e-3
        size = float(abs(step) @ likelihood.column_scale) if is_near else np.inf
        if size <= NEGLIGIBLE_STEP or previous_size <= size <= NOISY_STEP:
            root = start._replace(start=theta + step)
            is_inside = feasible_start(likelihood, root.start) is root.start  # and not at p = 1
            return root, (root, here, iteration) if is_inside else None
        there = score.at(theta + step)
        # If the score were linear, the step would leave just damping × move of it.
        error = np.linalg.norm(there.score @ axes - damping * move)
        if error < np.linalg.norm(residual) / 4 or size <= NOISY_STEP:
            theta, here, previous_size = theta + step, there, size
            damping = damping / 2 if damping > 0.02 else 0.0
        else:
            damping = max(3 * damping, 0.25)
    return start._replace(start=theta), None


def stacked_roots(
    likelihood: Likelihood,
    theta: Floats,
    steps: int,
    method: str,
    transform: Floats,
) -> tuple[Floats, Mask, Floats, Mask]:
    """Some steps for a stack: θ, which have converged, the covariance factors, and which stand.

    A root stands if the rows' η are not too loose there. The others are left to single fits.
    """
    score = _score_of(method, likelihood, transform)
    for _ in range(steps):
        here = score.at(theta)
        theta = theta + (step := ascent_step(here.information, here.score))
    converged = abs(step) @ likelihood.column_scale <= NEGLIGIBLE_STEP
    is_sound = converged & (here.value > -np.inf) & here.is_conditioned
    if score.is_penalty and not likelihood.link.canonical:
        # With no proof to hand, this is where a single fit would not search.
        is_tight = here.largest_variance * middle_of(likelihood.link)[1] <= LOOSE
    else:
        is_tight = _is_tight(likelihood, theta, here)
    return theta, converged, here.cov_factor, is_sound & is_tight


def _is_tight(likelihood: Likelihood, theta: Floats, here: Adjusted) -> Mask:
    """Under the logit link, a proof that Firth's maximum is the highest. Under others, a guide.

    As log det is concave, the penalised likelihood lies below Σ (ℓ + ½ s W) plus a constant, with
    s = Var(η) held as it is here, and the two touch here. A row of that sum lies below its tangent
    by at least c = 1 − ½ s max(p, q) |p − q| times as far as its ℓ does. So it is enough that every
    c be positive, or that those which are make up for the rest. If η moves by t, ℓ falls from its
    tangent by between W ψ and 8mψ/7, where ψ = exp(−|t|) − 1 + |t|, and ψ/t² decreases in |t|.
    """
    link, (block,) = likelihood.link, likelihood.rows.blocks
    terms, variance = link.terms(block.eta(theta)), block.X.row_squares(here.cov_factor)
    gap, variance = abs(2 * np.exp(terms.log_p) - 1), variance * middle_of(link)[1]
    c = 1 - variance * gap * (1 + gap) / 4
    shortfall = 8 / 7 * variance.max(axis=1) * np.vecdot(block.trials, np.maximum(-c, 0))
    spare = row_expected(block.trials, terms) * (np.maximum(c, 0) - shortfall[:, None])
    return conditioned_factor(block.X.gram(spare))[1]
