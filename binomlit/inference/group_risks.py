"""Risks under random effects: given a known group, and averaged over the groups (chapter 17)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Dense, Floats, Matrix
from binomlit.data.rows import Block
from binomlit.fitting.estimate import Estimate
from binomlit.inference.prediction import requested_rows, tabulate
from binomlit.inference.risks import Population
from binomlit.inference.uncertainty import Uncertainty
from binomlit.likelihood.binomial import Point
from binomlit.likelihood.links import Link, curve

# How many values of η are held at once.
MOST_HELD = 1 << 16
# In standard errors: the step of a difference that gives an error to about that accuracy.
STEP = 1e-3
# Added to λ, since an sd of exactly zero has no slope to show how an average curves there.
NUDGE = 1e-9


def normal_rule(sd: Floats) -> list[Floats]:
    """Nodes over their weights, in batches, for the mean of F(η + sd u) with a standard normal u.

    F is a step on the scale of u when the sd is large, so the trapezoid rule, whose nodes are even,
    needs fewer than Gauss–Hermite's.
    """
    step = 0.5 / max(sd.max(initial=0.0), 0.8)
    nodes = step * np.arange(-np.ceil(8 / step), np.ceil(8 / step) + 1)
    weights = np.exp(-(nodes**2) / 2)
    count = min(1 + len(nodes) * len(sd) // MOST_HELD, len(nodes))
    return np.array_split(np.stack([nodes, weights / weights.sum()]), count, axis=1)


def averaged(link: Link, eta: Floats, sd: Floats) -> Floats:
    """The mean of p over groups whose effects have that sd; then its derivatives in η and the sd.

    Implements: averaged-risk (chapter 17).
    """
    means = np.zeros((3, len(eta)))
    for nodes, weights in normal_rule(sd):
        at = curve(link, eta + np.outer(nodes, sd))
        means += weights @ at.p, weights @ at.slope, (weights * nodes) @ at.slope
    return means


def predict(
    uncertainty: Uncertainty,
    design_info: DesignInfo,
    new: Any,
    level: float,
    method: str | None,
    trials: Any,
    offset: Any,
) -> pd.DataFrame:
    """Wald limits. They allow for doubt about a known group's effect, and about all of θ."""
    if method not in (None, "wald"):
        raise ValueError(f"With random effects, predictions have Wald limits; got {method!r}.")
    estimate: Any = uncertainty.estimate
    rows, counts, labels, groupings = requested_rows(
        estimate.rows, design_info, new, trials, offset
    )
    unknown = np.hstack([one.Z * (one.codes < 0)[:, None] for one in groupings])
    transform = estimate.basis.transform

    def eta_and_sd(theta: Floats) -> Floats:
        fixed = rows.column(lambda block: block.eta(transform @ theta[: transform.shape[1]]))
        sd = np.linalg.norm(unknown @ estimate.random_factor(theta), axis=1)
        return np.stack([fixed + estimate.group_part(groupings, theta)[0], sd])

    eta, sd = here = eta_and_sd(estimate.theta)
    eta += 0 * rows.column(lambda block: estimate.linear(block.X))  # nan where x'β is undetermined
    p, slope, slope_in_sd = averaged(estimate.link, eta, sd)
    # A change in the sd counts as the change in η that would move p as far.
    exchange = slope_in_sd / np.where(slope > 0, slope, 1.0)
    variances = np.tile(estimate.group_part(groupings, estimate.theta, True)[1], (2, 1))
    for direction in estimate.theta_cov_factor.T:
        of_eta, of_sd = (eta_and_sd(estimate.theta + STEP * direction) - here) / STEP
        variances += of_eta**2, (of_eta + exchange * of_sd) ** 2
    eta_se, se = np.sqrt(variances)
    half_width = uncertainty.quantile(level) * se
    lower, upper = (averaged(estimate.link, eta + side * half_width, sd)[0] for side in (-1, 1))
    columns = {
        "probability": p,
        "se": slope * se,
        "lower": lower,
        "upper": upper,
        "eta": eta,
        "eta_se": eta_se,
        "group_sd": sd,
    }
    return tabulate(
        uncertainty, columns, counts, np.hypot(se, sd), level, labels, uncertainty.describe("wald")
    )


@dataclass(frozen=True, kw_only=True)
class OverGroups(Population):
    """A `Population` in which each row's p is averaged over the groups.

    The coefficients are followed by the entries λ of L, on which X has columns of zeros.
    """

    loadings: Floats  # for each entry of λ, the derivative of ZΛ, which is linear in them

    def sums(self, link: Link, eta: Floats, beta: Floats, with_hessian: bool) -> Point:
        """At a node u a row has η + u sd, and so the row of a design in which λ has u ∂sd/∂λ.

        Implements: averaged-risk (chapter 17).
        """
        count = len(self.loadings)
        entries = beta[-count:] + NUDGE
        loaded = np.tensordot(entries, self.loadings, 1)
        sd = np.linalg.norm(loaded, axis=1)
        sd_slopes = np.vecdot(self.loadings, loaded).T / np.where(sd > 0, sd, 1.0)[:, None]
        eta, total = eta if self.offset is None else eta + self.offset, Point(0.0, 0 * beta, 0.0)
        for nodes, weights in normal_rule(sd):
            rows = np.tile(np.arange(len(sd)), len(nodes))
            X = self.X.dense()[rows]
            X[:, -count:] = np.kron(nodes[:, None], sd_slopes)
            derivative = self.derivative and Dense(self.derivative.dense()[rows])
            part = Population(Dense(X), np.kron(weights, self.trials), None, derivative)
            total += part.sums(link, (eta + np.outer(nodes, sd)).ravel(), beta, with_hessian)
        if with_hessian and count > 1:  # with several entries the sd is curved in λ
            rates = self.trials * self._slopes_in_sd(link, eta, sd, beta) / np.where(sd > 0, sd, 1)
            squares = np.einsum("aik,bik,i->ab", self.loadings, self.loadings, rates)
            total.information[-count:, -count:] -= squares - sd_slopes.T * rates @ sd_slopes
        return total

    def _slopes_in_sd(self, link: Link, eta: Floats, sd: Floats, beta: Floats) -> Floats:
        """Each row's. They only steer a search, so for a marginal effect a difference will do."""
        slopes = averaged(link, eta, sd)[2]
        if self.derivative is None:
            return slopes
        return (slopes - averaged(link, eta - STEP, sd)[2]) / STEP * self.derivative.times(beta)


@dataclass(frozen=True, kw_only=True, eq=False)
class AveragedEstimate(Estimate):
    """A mixed estimate that counts λ among its coefficients, since averages depend on both."""

    noise = 1e-5

    unit_factors: Floats  # Λ for each unit vector in place of λ

    def is_concave(self, depth: float) -> bool:
        """Near its maximum. A search that finds otherwise gives way to the general one."""
        return True


def population(
    estimate: Estimate, block: Block, Z: Floats | None = None, derivative: Matrix | None = None
) -> Any:
    """The rows to average over. Z is the whole table's, and None for random intercepts."""
    merged = block.aggregated() if Z is None and derivative is None else block
    part = Population(merged.X, merged.weigh(merged.trials), merged.offset, derivative)
    if not isinstance(estimate, AveragedEstimate):
        return part
    factors = estimate.unit_factors

    def padded(X: Matrix) -> Matrix:
        return Dense(np.pad(X.dense(), [(0, 0), (0, len(factors))]))

    loadings = (
        np.ones((len(part.trials), factors.shape[1])) if Z is None else Z[block.span]
    ) @ factors
    derivative = derivative and padded(derivative)
    return OverGroups(padded(part.X), part.trials, part.offset, derivative, loadings=loadings)


def with_variances(uncertainty: Uncertainty) -> Uncertainty:
    """The same, but for a mixed estimate, which becomes an `AveragedEstimate`."""
    estimate: Any = uncertainty.estimate
    if not estimate.groupings:
        return uncertainty
    count, (transform, aliased, null_space) = estimate.variance_parameter_count, estimate.basis
    transform = block_diag(transform, np.eye(count))
    null_space = None if null_space is None else np.pad(null_space, [(0, count), (0, 0)])
    widened = estimate.recast(
        AveragedEstimate,
        criterion=estimate.criterion.copy(),
        basis=type(estimate.basis)(transform, aliased, null_space),
        cov_factor=transform @ estimate.theta_cov_factor,
        unit_factors=np.stack([*map(estimate.random_factor, np.eye(len(estimate.theta))[-count:])]),
    )
    return replace(uncertainty, estimate=widened)
