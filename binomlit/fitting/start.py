"""Where the iteration begins: well-conditioned columns, and a least-squares start (chapter 5)."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block
from binomlit.errors import DataError
from binomlit.fitting.information import ascent_step, conditioned_factor
from binomlit.fitting.rank import Basis, find_basis
from binomlit.likelihood.binomial import Likelihood, Point, row_expected

T = TypeVar("T")

WIDEST_SCALE = 1e140


class StartingPoint(NamedTuple):
    """A likelihood with independent, well-conditioned columns, and a start on it."""

    likelihood: Likelihood
    basis: Basis
    start: Floats


@np.errstate(over="ignore", invalid="ignore")
def find_start(likelihood: Likelihood) -> StartingPoint:
    """Regress each row's own η on X. Where that is ill-conditioned, change the columns first.

    Aliased columns are dropped, and nearly aliased ones are recombined.
    """
    width = len(likelihood.column_scale)
    regression = empirical_regression(likelihood)
    factor, has_full_rank = conditioned_factor(regression.information)
    if has_full_rank:
        start = factor.dot(regression.score.dot(factor))  # (X'WX)⁻¹X'Wz, by least squares
        return StartingPoint(likelihood, Basis(np.eye(width)), start)
    sizes = likelihood.column_scale[likelihood.column_scale > 0]
    if not ((sizes > 1 / WIDEST_SCALE) & (sizes < WIDEST_SCALE)).all():
        raise DataError(
            f"A column's largest value lies outside {1 / WIDEST_SCALE:g} to {WIDEST_SCALE:g}, "
            "so that its squares cannot be held. Rescale it."
        )
    basis = find_basis(likelihood.rows, width)
    likelihood = likelihood.with_columns(basis.transform)
    return StartingPoint(likelihood, basis, least_squares_start(likelihood))


def least_squares_start(likelihood: Likelihood) -> Floats:
    """The start in the columns as they are. For a stack of data sets, one start each."""
    regression = empirical_regression(likelihood)
    return ascent_step(regression.information, regression.score)


def empirical_regression(likelihood: Likelihood) -> Point:
    """X'Wz and X'WX, where z is the η at which each row alone would be fitted.

    They are the score and information, at zero, of the least-squares criterion.
    """
    link = likelihood.link
    low, high = link.limits

    def of_block(block: Block) -> Point:
        share, weights = padded_shares(block)
        weights = block.weigh(weights)
        if link.has_floor_or_ceiling:  # the share may lie beyond every p that the link can give
            share = low + (high - low) * np.clip((share - low) / (high - low), 0.02, 0.98)
        target = link.eta_at(share) if block.offset is None else link.eta_at(share) - block.offset
        return Point(0.0, block.X.transpose_times(weights * target), block.X.gram(weights))

    return likelihood.rows.total(of_block)


def padded_shares(block: Block) -> tuple[Floats, Floats]:
    """Each row's share of successes, kept off 0 and 1, and its weight m p (1 − p) at that share.

    The successes and the failures each get m/(2m + 8) more. That is a half in large groups, and a
    tenth for single trials, which gets typical slopes about right.
    """
    trials = block.trials
    added = (trials + 1e-200) / (2 * trials + 8)  # in a stack, a row can be empty
    share = (block.successes + added) / (trials + 2 * added)
    return share, trials * share * (1 - share)


def reconditioning(
    start: StartingPoint,
    attempt: Callable[[StartingPoint], tuple[StartingPoint, T | None]],
    most_attempts: int,
) -> T | None:
    """The first answer that an attempt gives. Each goes on from where the last one stopped.

    Columns that suited the start can be nearly aliased under the weights further on, so they are
    chosen afresh between attempts. An attempt returns where it stopped, and its answer or None.
    """
    for _ in range(most_attempts):
        start, answer = attempt(start)
        if answer is not None:
            return answer
        start = reconditioned(start)
    return None


@np.errstate(all="ignore")
def reconditioned(start: StartingPoint) -> StartingPoint:
    """The same point in columns that suit the weights there: `start` itself, if none are better."""
    likelihood, basis, theta = start
    link, information = likelihood.link, likelihood.at(theta, "expected").information
    if not np.isfinite(information).all() or conditioned_factor(information)[1]:
        return start

    @np.errstate(all="ignore")
    def weights(block: Block) -> Floats:
        return row_expected(block.trials, link.terms(block.eta(theta)))

    change, aliased, _ = find_basis(likelihood.rows, len(theta), weights)
    if aliased:
        return start
    basis = basis._replace(transform=basis.transform @ change)
    theta = np.linalg.solve(change, theta).astype(float)
    return StartingPoint(likelihood.with_columns(change), basis, theta)
