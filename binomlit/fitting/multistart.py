"""Newton's method from several starts, for an objective that need not be concave (chapter 7).

`maximise_from` serves every model, which supplies its own starts. Those of a binomial likelihood
follow it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from binomlit.data.matrix import Floats
from binomlit.data.rows import Block
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.information import ascent_factor, inverse_factor
from binomlit.fitting.newton import (
    NEGLIGIBLE_STEP,
    ROUNDING,
    Confinement,
    Objective,
    OptimiserResult,
    Rival,
    maximise,
)
from binomlit.fitting.start import empirical_regression, least_squares_start, padded_shares
from binomlit.fitting.subsample import subsample
from binomlit.likelihood.binomial import Likelihood, Point

# Enough to tell one maximum from another. The caller can follow the best run further.
MAX_ITER = 40
# A run is captured once a known maximum's own quadratic gives its score to within this share.
CAPTURED = 0.5
MOST_SADDLES, MOST_ROUNDS = 10, 10


def maximise_from(
    objective: Objective,
    starts: Iterable[Floats],
    restarts: Callable[[OptimiserResult], Iterable[Floats]] | None = None,
    *,
    known: Sequence[OptimiserResult] = (),
    within: Restricted | None = None,
    max_iter: int = MAX_ITER,
    tolerance: float = NEGLIGIBLE_STEP,
    captured: float = CAPTURED,
    confine: Confinement | None = None,
) -> list[OptimiserResult]:
    """Where the runs end, highest first and each place once. Some may not have converged.

    `restarts` gives more starts around the best result, and is asked again while they improve on
    it. `known` are results already in hand. `within` restricts the objective to a hypothesis; every
    θ, given or returned, is still the whole one. A run that stops on a saddle goes on from both
    sides of it. The smaller `captured` is, the nearer to a known maximum a run is followed.
    `confine` is as for `maximise`, and does not go with `within`.
    """
    results, waiting, saddles, searched = list(known), list(starts), 0, -np.inf
    free = within.free if within else slice(None)

    def run(start: Floats) -> OptimiserResult | None:
        """None if the start is impossible, or leads to a known maximum."""
        maxima = [one._replace(theta=one.theta[free]) for one in results if one.converged]
        exploring = Exploring(within or objective, maxima, captured)
        try:
            result = maximise(exploring, start[free], max_iter, tolerance, confine)
        except Captured:
            return None
        result = result._replace(theta=within.theta(result.theta)) if within else result
        return result if result.point.value > -np.inf else None

    for _ in range(MOST_ROUNDS):
        while waiting:
            if not (result := run(waiting.pop(0))):
                continue
            if result.converged and inverse_factor(result.point.information) is None:
                if saddles < MOST_SADDLES:
                    waiting[:0] = _beside_saddle(objective, within, result)
                result, saddles = result._replace(converged=False), saddles + 1
            if not any(same_place(objective, result, other) for other in results):
                results.append(result)
        # A run that was cut short beside a maximum can be the higher by rounding error alone.
        results.sort(key=lambda r: -r.point.value - ROUNDING * abs(r.point.value) * r.converged)
        if not (restarts and results and results[0].point.value > searched + 1e-6):
            break
        waiting, searched = list(restarts(results[0])), results[0].point.value
    return results


def rivals_of(
    best: OptimiserResult,
    results: Iterable[OptimiserResult],
    relative_loglik: Callable[[Floats], float],
    transform: Floats,
) -> tuple[Rival, ...]:
    """Every other run that converged, as β = transform @ (the leading part of θ)."""
    others = [result.theta for result in results if result.converged and result is not best]
    highest = relative_loglik(best.theta) if others else 0.0
    return tuple(
        Rival(transform @ theta[: transform.shape[1]], max(highest - relative_loglik(theta), 0.0))
        for theta in others
    )


def same_place(objective: Objective, one: OptimiserResult, other: OptimiserResult) -> bool:
    extent = 1 + np.abs(one.theta) @ objective.column_scale
    is_near = np.abs(one.theta - other.theta) @ objective.column_scale < 1e-6 * extent
    return bool(is_near and one.converged == other.converged)


def _beside_saddle(
    objective: Objective, within: Restricted | None, saddle: OptimiserResult
) -> list[Floats]:
    """A short move each way, in the direction in which the objective curves upward most."""
    scale = (within or objective).column_scale
    move = 0.5 * np.linalg.eigh(saddle.point.information / scale / scale[:, None])[1][:, 0] / scale
    move = within.directions @ move if within else move
    return [saddle.theta - move, saddle.theta + move]


class Captured(Exception):
    """The run would end on a maximum that is known."""


class Exploring:
    """An objective that gives up the run once it is on the slope of a known maximum."""

    def __init__(self, objective: Objective, maxima: list[OptimiserResult], share: float) -> None:
        self.share = share
        self.objective, self.column_scale, self.highest = objective, objective.column_scale, -np.inf
        factors = ((known, inverse_factor(known.point.information)) for known in maxima)
        self.maxima = [(known, factor) for known, factor in factors if factor is not None]

    def at(self, theta: Floats) -> Point:
        point = self.objective.at(theta)
        if point.value > self.highest:  # A lower point is a trial that the line search will reject.
            self.highest = point.value
            for known, factor in self.maxima:
                expected = known.point.information @ (known.theta - theta) @ factor
                error = point.score @ factor - expected
                is_below = point.value <= known.point.value
                if is_below and error @ error < self.share**2 * (expected @ expected):
                    raise Captured
        return point


def local_maxima(likelihood: Likelihood, first: Floats) -> list[OptimiserResult]:
    """The ends of the runs from `first` and from scattered starts, highest first.

    A long table is explored on a sample, and only the different ends are followed on every row.
    """
    sample = thinned(likelihood)
    starts = scattered_starts(sample, most_draws=30)
    results = maximise_from(sample, [first, *islice(starts, 17)])
    if sum(result.converged for result in results) > 1:
        # Where there are two maxima there may well be more, perhaps steeper than the best.
        results = maximise_from(sample, starts, lambda best: [5 * best.theta], known=results)
    if sample is likelihood:
        return results
    return maximise_from(likelihood, [first, *(result.theta for result in results)])


def scattered_starts(likelihood: Likelihood, most_draws: int = 7) -> Iterator[Floats]:
    """Starts that trust different rows, each as it is and made steeper.

    A rival maximum gives up on some rows in order to fit the others. So after the usual start
    come one that discounts the rows far from the rest, and some that favour rows at random.
    Large data get fewer, since a few rows matter less there and each run costs more.
    """
    start = least_squares_start(likelihood)
    yield start
    if not len(start):
        return
    yield from (0 * start, 5 * start)
    central = equal = likelihood.with_rows(_equalised)
    for _ in range(3):  # One far row can hide another, so the discount is repeated.
        factor = ascent_factor(empirical_regression(central).information)
        central = central.with_rows(partial(_discounted, factor))
    for draw in range(int(np.clip(2e6 // (likelihood.row_count * len(start)), 1, most_draws))):
        favoured = (central if draw % 2 else equal).with_rows(partial(_favoured, draw))
        start = least_squares_start(favoured if draw else central)
        yield from (start, 5 * start)


def thinned(likelihood: Likelihood) -> Likelihood:
    """A sample of a long table, with all its far rows, since they make the rivals."""
    width = len(likelihood.column_scale)
    size = 2000 + 100 * width
    if not width or likelihood.row_count < 2 * size:
        return likelihood
    factor = ascent_factor(likelihood.rows.total(lambda block: block.X.gram(block.trials)))

    def is_far(block: Block) -> np.ndarray:
        """The leverages add up to the width, so fewer than `size` rows can be."""
        return block.trials * block.X.row_squares(factor) > width / size

    return subsample(likelihood, size, is_far)


def _equalised(block: Block) -> Block:
    """Weights that undo those of the usual start, in which an endpoint group counts for little."""
    return block._replace(weights=1 / padded_shares(block)[1])


def _discounted(factor: Floats, block: Block) -> Block:
    """Less weight for each row whose leverage is above the middle one."""
    leverage = block.weigh(block.X.row_squares(factor))
    middle = np.median(leverage) if len(leverage) else 0.0
    return block._replace(weights=block.weigh(np.maximum(leverage / (middle or 1.0), 1) ** -2))


def _favoured(draw: int, block: Block) -> Block:
    """Random weights, so uneven that a few rows decide the regression."""
    normal = np.random.default_rng([draw, block.first]).standard_normal(block.X.shape[0])
    return block._replace(weights=block.weigh(np.exp(4 * normal)))
