"""Bias reduction as an adjustment to the score (chapter 8).

With W a row's working weight, V the inverse information and s = x'Vx the variance of the row's
η, Jeffreys' penalty adds ½ Σ s W′ x and mean bias reduction adds ½ Σ s W (p″/p′) x. The two agree
only under the logit link. Median bias reduction adds to the latter a shift for the skewness of
each coefficient.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.errors import NoMaximumError
from binomlit.fitting.estimate import Kind
from binomlit.fitting.information import conditioned_factor
from binomlit.fitting.log_link import feasible_start
from binomlit.fitting.newton import maximise
from binomlit.fitting.separation.decision import find_separation
from binomlit.fitting.start import StartingPoint, find_start
from binomlit.fitting.subsample import subsample_start
from binomlit.likelihood.binomial import Likelihood, Point, row_expected, sums_of_terms
from binomlit.likelihood.links import Link, LinkTerms

# Below this sensitivity, a step that ignores the adjustment's derivative gains a digit or more.
LOW_SENSITIVITY = 0.3
# A row with less leverage than this has no effect on the fit.
NEGLIGIBLE_LEVERAGE = 1e-13
# The step of a finite difference, in standard errors, and the most that one Newton step may take.
DIFFERENCE_STEP, MOST_DIFFERENCES = 1e-6, 30


class RowMoments(NamedTuple):
    """A block at one θ, as far as it is known before the information has been summed."""

    X: Matrix
    sums: Point  # of the plain log-likelihood
    terms: LinkTerms
    weight: Floats  # W
    slope: Floats  # W′
    skew: Floats  # the third moment of the row's score


@dataclass(slots=True)
class Adjusted(Point):
    """The penalised log-likelihood, the adjusted score, and a matrix by which to step."""

    sums: Point  # of the plain log-likelihood
    adjustment: Floats
    expected: Floats  # the expected information
    cov_factor: Floats  # triangular; times its transpose, the inverse of that
    is_conditioned: Any
    sensitivity: Any  # the largest s ((p′/p)² + (p′/q)²): small if the adjustment hardly varies
    largest_variance: Any  # the largest s


@dataclass(frozen=True)
class AdjustedScore:
    """The score of a likelihood, or of a stack of them, with one of the three adjustments."""

    likelihood: Likelihood
    is_penalty: bool = True  # whether it is Jeffreys', or else reduces the bias
    transform: Floats | None = None  # from θ to the coefficients, if it is their median bias

    @np.errstate(all="ignore")
    def at(self, theta: Floats) -> Adjusted:
        """The score is nan where the likelihood is undefined or the information is singular.

        Implements: bias-half-leverage, bias-add-half (chapter 8).
        """
        link = self.likelihood.link
        moments: Any = self.likelihood.rows.derive(partial(_row_moments, link, theta))  # type: ignore[arg-type]
        sums = moments.total(lambda rows: rows.sums)
        expected = (
            sums.information if link.canonical else moments.total(lambda r: r.X.gram(r.weight))
        )
        factor, is_conditioned = conditioned_factor(expected)
        parts, sensitivities, variances = zip(*moments.each(partial(self._share, factor)))
        adjustment = reduce(np.add, parts)
        if self.transform is not None:
            adjustment += np.vecdot(
                expected, median_shift(moments, factor, self.transform)[..., None, :]
            )
        value = sums.value + penalty(factor)
        return Adjusted(
            np.where(np.isfinite(value + adjustment.sum(axis=-1)), value, -np.inf)[()],
            sums.score + adjustment,
            sums.information,
            sums,
            adjustment,
            expected,
            factor,
            is_conditioned,
            reduce(np.maximum, sensitivities),
            reduce(np.maximum, variances),
        )

    @np.errstate(all="ignore")
    def _share(self, cov_factor: Floats, rows: RowMoments) -> tuple[Floats, Any, Any]:
        """A block's share of the adjustment, and its largest sensitivity and Var(η).

        W′ makes the adjustment the gradient of ½ log det 𝓘. The other factor is W p″/p′, in a form
        that divides by nothing.

        Implements: bias-leverage, bias-penalty-slope, bias-first-order, bias-part-ways (chapter 8).
        """
        variance, (_, _, rise, fall, *_) = rows.X.row_squares(cov_factor), rows.terms
        factor = rows.slope if self.is_penalty else (rows.slope + rows.skew) / 2
        counts = variance * rows.weight > NEGLIGIBLE_LEVERAGE
        return (
            rows.X.transpose_times(variance * factor) / 2,
            (variance * (rise * rise + fall * fall)).max(-1, initial=0.0, where=counts),
            variance.max(-1, initial=0.0),
        )

    def derivatives(
        self, theta: Floats, here: Adjusted, axes: Floats, slope: Floats
    ) -> tuple[Floats, Floats]:
        """Orthonormal columns Q, and the adjustment's derivatives D along them, by differences.

        The whole derivative would cost k evaluations. These few are chosen so that
        (slope − D Q') step = score gives the Newton step to three digits, however large k is.
        All are in the coordinates of `axes`, whose columns are steps of one standard error.
        """
        directions = changes = np.empty((len(slope), 0))
        for _ in range(min(len(slope), MOST_DIFFERENCES)):
            _, _, step, singular = scipy.linalg.lapack.dgesv(
                slope - changes @ directions.T, here.score @ axes
            )
            new = step - directions @ (step @ directions)
            length = np.linalg.norm(new)
            is_needed = not singular and length > 1e-3 * np.linalg.norm(step)
            there = is_needed and self.at(theta + axes @ new * (DIFFERENCE_STEP / length))
            if not there or there.value == -np.inf:
                break
            change = (there.adjustment - here.adjustment) @ axes / DIFFERENCE_STEP
            directions = np.column_stack([directions, new / length])
            changes = np.column_stack([changes, change])
        return directions, changes


def penalty(cov_factor: Floats) -> Any:
    """Half the log-determinant of the information."""
    return -np.log(cov_factor.diagonal(0, -2, -1)).sum(axis=-1)


def median_shift(moments: Any, cov_factor: Floats, transform: Floats) -> Floats:
    """The gap between each coefficient's mean and its median, as a step in θ.

    It is Σ W (p′(1 − 2p)/6pq − p″/2p′) Cov(η, β)³ / Var(β). Unlike the other adjustments it
    depends on which coefficients are the user's, β = transform @ θ.

    Implements: bias-median, bias-add-sixth (chapter 8).
    """
    transform = transform[transform.any(axis=1)]  # an aliased column has no coefficient to shift
    scaled = transform @ cov_factor
    # A few coefficients at a time, so that no array has an entry for every row and coefficient.
    covariances = np.moveaxis(scaled @ cov_factor.mT, -2, 0)
    batches = np.array_split(covariances, len(transform) // (64 if scaled.ndim == 2 else 1) or 1)

    def cubes(rows: RowMoments) -> Floats:
        factor = -(rows.skew + 3 * rows.slope) / 12
        return np.concatenate([np.vecdot(c * c * c, factor) for c in map(rows.X.times, batches)])

    return np.linalg.solve(transform, moments.total(cubes) / np.vecdot(scaled, scaled).T).T


@np.errstate(all="ignore")
def _row_moments(link: Link, theta: Floats, block: Block) -> RowMoments:
    trials, terms = block.trials, link.terms(block.eta(theta))
    weight = trials * terms.bend_p if link.canonical else row_expected(trials, terms)
    slope = skew = weight * (terms.rise - terms.fall)
    if not link.canonical:
        slope, skew = weight_slope(trials, terms), _zero_where_flat(skew, terms)
    return RowMoments(block.X, sums_of_terms(block, terms, "observed"), terms, weight, slope, skew)


def weight_slope(trials: Floats, terms: LinkTerms) -> Floats:
    """W′, the derivative in η of W = m (p′/p)(p′/q)."""
    return _zero_where_flat(trials * (terms.rise * terms.bend_q - terms.fall * terms.bend_p), terms)


def _zero_where_flat(values: Floats, terms: LinkTerms) -> Floats:
    """Far in a tail one ratio overflows as the other reaches zero, and the zero wins."""
    return values if np.isfinite(values.sum()) else np.where(terms.rise * terms.fall > 0, values, 0)


def adjusted_start(likelihood: Likelihood) -> StartingPoint:
    """Independent columns, and a start that has every p in (0, 1) and is near the estimate.

    That is a rough fit with k more trials, half of them successes, shared among the rows. It is
    Firth's estimate if all leverages are equal, and its passes cost half as much.
    """
    link = likelihood.link
    if link.concave and not link.is_constrained and (near := subsample_start(likelihood, 0.1)):
        return near[0]
    likelihood, basis, theta = find_start(likelihood)
    inside = feasible_start(likelihood, theta)
    if inside is None:
        raise NoMaximumError(
            f"Under the {link.name} link, no coefficients keep p below 1 in every row. "
            "Add an intercept, or use another link."
        )
    extra, middle = len(theta) / likelihood.row_count, sum(link.limits) / 2
    padded = likelihood.with_rows(
        lambda block: block._replace(
            successes=block.successes + extra * middle,
            failures=block.failures + extra * (1 - middle),
        )
    )
    # A rough last step is taken on trust, and could leave the link's domain.
    result = maximise(padded, inside, 30, 1e-9 if link.is_constrained else 0.1)
    # Under a floor or a ceiling it may have run off towards a step function.
    return StartingPoint(likelihood, basis, result.theta if result.converged else inside)


def adjusted_estimate(
    kind: type[Kind], rows: Rows, solution: StartingPoint, here: Adjusted, scale: Floats, **own: Any
) -> Kind:
    """What the bias reductions share. `scale` is that of the user's columns.

    The estimate often shows that the data are not separated, much as in chapter 7. One scoring
    step on the plain likelihood would leave row scores u − WΔη that are orthogonal to X, and none
    changes sign if Δη² ((p′/p)² + (p′/q)²) < 1 in every row. By Cauchy and Schwarz, Δη² is at most
    Var(η) times the squared length of the standardised score.
    """
    likelihood, basis, theta = solution
    errors = np.linalg.norm(here.cov_factor, axis=1)
    rounding = 2e-16 * (1 + abs(here.sums.value)) * scale @ np.abs(basis.transform) @ errors
    length = np.linalg.norm(here.sums.score @ here.cov_factor) + rounding
    rows_overlap = length * length * here.sensitivity < 0.25
    return kind(
        rows=rows,
        link=likelihood.link,
        theta=theta,
        basis=basis,
        cov_factor=basis.transform @ here.cov_factor,
        separation=None if rows_overlap else find_separation(rows, likelihood.link, basis),
        **own,
    )
