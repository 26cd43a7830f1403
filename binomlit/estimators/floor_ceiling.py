"""The maximum likelihood estimate with floors and ceilings (chapter 12).

The likelihood is not concave. Its local maxima differ in how many of the low doses they leave on
the floor, and how many of the high ones on the ceiling, so the search has a start for each window
of doses in between. The best curve counts only if it beats every step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from binomlit.data.matrix import Floats, Mask, Matrix
from binomlit.data.rows import Block, blas_held
from binomlit.errors import FitError
from binomlit.estimators.floor_ceiling_model import (
    Doses,
    FloorCeilingLikelihood,
    RowTerms,
    Series,
    angle_of,
    row_terms,
)
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Estimate, Refit
from binomlit.fitting.information import inverse_factor
from binomlit.fitting.multistart import maximise_from, rivals_of
from binomlit.fitting.newton import OptimiserResult, Rival
from binomlit.fitting.rank import Basis
from binomlit.likelihood.links import Link
from binomlit.likelihood.mass import row_deviance

# A run that has not converged by now is on its way to a step, and all but level with it.
MAX_ITER = 30
# A start is tried unless its bound exceeds the deviance that has been reached by this much.
SLACK = 4.0
# Another local maximum is reported if its log-likelihood is within this much of the best.
CLOSE_RIVAL = 4.0
# Among more groups than this, no one of them moves a shared parameter by much.
FEW_GROUPS = 12
# A series of more doses than this is first explored with its neighbours pooled, into this many.
MOST_DOSES = 200
# A curve's deviance must be this much below a step's to be told from it.
LEAST_GAIN = 2e-7


@blas_held()
def floor_ceiling_estimate(doses: Doses, link: Link) -> "FloorCeilingEstimate | dict[int, Floats]":
    """The estimate; or the groups that have no best curve, with the x that each leaves at c.

    Implements: natural-boundary (chapter 12).
    """
    search = Search(doses, link)
    likelihood, width = search.likelihood, len(search.transform)
    results = search.maxima([(search.pooled or search).through(0)])
    best = results[0]
    for tied in (one for one in results if 2 * (best.point.value - one.point.value) < LEAST_GAIN):
        if steps := search.unbeaten_steps(tied.theta):
            return steps
    # An angle so near a multiple of π/2 that c or 1 − d is 10⁻¹⁴ is on the boundary.
    edges = np.round(best.theta / (np.pi / 2)) * (np.pi / 2)
    is_held = (abs(best.theta - edges) < 1e-7) & (np.arange(len(edges)) >= width)
    is_held &= likelihood.relative_loglik(np.where(is_held, edges, best.theta)) > -np.inf
    theta = np.where(is_held, edges, best.theta)
    inner = inverse_factor(likelihood.at(theta, expected=True).information[~is_held][:, ~is_held])
    if not best.converged or inner is None:
        raise FitError(
            "The likelihood has no single maximum in the curve, its floor and its ceiling. "
            "Give floor= or ceiling= a number, or try another link."
        )
    factor = np.eye(len(theta) + len(likelihood.held))[:, np.flatnonzero(~is_held)] @ inner
    angles = likelihood.parameters(theta)[search.place_of]
    rivals, near_steps = search.rivals(results)
    return FloorCeilingEstimate(
        method="ml",
        rows=doses.rows,
        link=replace(link, name=f"{link.name} {doses.description}", concave=False, canonical=False),
        criterion=likelihood,
        theta=theta,
        basis=Basis(search.transform),
        cov_factor=search.transform @ factor[:width],
        asymptote_factor=np.sin(2 * angles[:, None]) * factor[search.place_of],
        angles=angles,
        iterations=best.iterations,
        rivals=rivals,
        steps=near_steps,
        search=search,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class FloorCeilingEstimate(Estimate):
    """`linear` gives η, which is −inf at a control. `eta` gives F⁻¹(p), which `link` turns into p.

    The errors are those of the model in which any asymptote at 0 or 1 is held there.
    """

    has_extra_parameters = True  # even if the asymptotes are fixed, since `link` is F alone

    search: "Search"
    asymptote_factor: Floats  # the rows of the covariance factor for the asymptotes, unscaled
    angles: Floats  # of all the asymptotes
    steps: tuple[Rival, ...]  # nearly vertical curves that fit almost as well

    @property
    def asymptotes(self) -> Floats:
        """The values, and their standard errors."""
        given, factor = self.search.doses.asymptotes, self.asymptote_factor
        values = np.where(np.isnan(given), np.sin(self.angles) ** 2, given)
        return np.array([values, np.linalg.norm(factor, axis=1) * np.sqrt(self.dispersion)])

    def linear(self, X: Matrix) -> Floats:
        return np.where(self.search.doses.decode(X)[0], X.times(self.beta), -np.inf)

    def terms_at(self, X: Matrix) -> RowTerms:
        return row_terms(self.link, self.linear(X), *self.angles[self.search.doses.decode(X)[1]])

    @np.errstate(all="ignore")
    def eta(self, block: Block) -> Floats:
        """F⁻¹(p). Near one p has lost its digits, which Newton recovers from the log odds."""
        X, places = block.X.distinct() or (block.X, slice(None))
        log_p, log_q = self.terms_at(X).logs
        quantile = np.where(log_q > -27, self.link.eta_at(np.exp(log_p)), self.linear(X))
        for _ in range(3):
            at = self.link.terms(quantile)
            change = (log_p - log_q - at.log_p + at.log_q) / (at.rise + at.fall)
            quantile += np.where(np.isfinite(change), change, 0.0)
        return quantile[places]

    @np.errstate(all="ignore")
    def errors(self, X: Matrix) -> Floats:
        """The standard error of p, by the delta method in all the parameters; and p (1 − p)."""
        (logs, gradients, *_), ends = self.terms_at(X), self.search.doses.decode(X)[1]
        on_p, se = np.exp(logs[0]) * gradients[:, 0], np.zeros(X.shape[0])
        for of_beta, others in zip(
            self.cov_factor.T, self.asymptote_factor.T * np.sqrt(self.dispersion)
        ):
            se = np.hypot(se, (on_p * [X.times(of_beta), *others[ends]]).sum(axis=0))
        return np.array([se, np.exp(logs.sum(axis=0))])

    def leverages(self) -> Floats:
        """Each row's share of the parameters, with the asymptotes that are not at 0 or 1."""
        se, pq, m = self.rows.column(lambda block: [*self.errors(block.X), block.trials])
        values = m * se**2 / np.where(pq, pq * self.dispersion, np.inf)
        return np.where(values > 1 - 1e-9, 1.0, values)

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """The best fit under the hypothesis, with the asymptotes estimated afresh."""
        to_beta = self.basis.transform @ np.eye(len(self.basis.transform), len(self.theta))
        starts = [self.theta] if start is None else [start, self.theta]
        for theta, _, converged, _ in self.search.maxima(starts, contrasts @ to_beta, values):
            return Refit(
                to_beta @ theta, self.criterion.relative_loglik(theta), theta if converged else None
            )
        raise FitError("The fit under the hypothesis did not converge.")


class Search:
    """θ holds each group's η at the middle of its doses, the slopes, and the `estimated` angles."""

    def __init__(self, doses: Doses, link: Link) -> None:
        _, count, coefficients = doses.lines.shape
        self.doses, self.centres = doses, np.array([one.x.mean() for one in doses.series])
        self.group, x, counts = doses.totals
        self.is_treated, ends = doses.decode(doses.design(self.group, x))
        self.estimated = np.intersect1d(ends, np.flatnonzero(np.isnan(doses.asymptotes)))
        groups, width = np.arange(count), coefficients + len(self.estimated)
        # The place of each asymptote among the parameters. The last of all is a control's η.
        self.place_of = width + np.arange(len(doses.asymptotes))
        self.place_of[self.estimated] = np.arange(coefficients, width)
        # For each group, the places of its η, slope, floor and ceiling, and which are its alone.
        self.places = np.array(
            [groups, count + groups * (not doses.parallel), *self.place_of[doses.ends]]
        )
        self.is_own = (np.bincount(self.places.ravel())[self.places] == 1) & (self.places < width)
        held, own = np.append(angle_of(doses.asymptotes), -np.inf), self.group * self.is_treated
        line = np.where(self.is_treated, self.places[:2, own], [[width + len(held) - 1], [width]])
        x = np.where(self.is_treated, x - self.centres[own], 0.0)
        places, shift = np.vstack([line, self.place_of[ends]]), np.eye(coefficients)
        self.likelihood = FloorCeilingLikelihood(x, counts, places, held, link, width)
        shift[groups, self.places[1]] = -self.centres
        self.transform: Any = np.linalg.solve(np.concatenate(doses.lines)[:coefficients], shift)
        is_long = max(len(one.x) for one in doses.series) > MOST_DOSES
        self.pooled = Search(doses.pooled(MOST_DOSES), link) if is_long else None

    @cached_property
    def starts(self) -> list[list["Start"]]:
        return [_starts(one, self.likelihood.link) for one in self.doses.series]

    @blas_held()
    def maxima(self, starts: list[Floats], *hypothesis: Floats) -> list[OptimiserResult]:
        """Where the runs end, best first, if need be with constraints @ θ = values.

        One group's curve is restarted at a time, for another round if that led somewhere better.
        Under a hypothesis, that is done for the groups that it names. A run may end near a step.
        """
        within, groups = None, np.arange(len(self.centres))
        if hypothesis:
            within = Restricted(self.likelihood, *hypothesis)
            named = np.flatnonzero(abs(hypothesis[0]).max(axis=0) > 1e-12)
            groups = groups[(np.isin(self.places, named) & self.is_own).any(axis=0)]
            groups = groups if len(groups) <= FEW_GROUPS else groups[:0]
        run = partial(maximise_from, self.likelihood, within=within, max_iter=MAX_ITER)
        rough = self.pooled.maxima(starts, *hypothesis) if self.pooled else []
        if self.pooled and rough and self.pooled.is_far_from_steps(rough[0]):
            least = rough[0].point.value - 2 * CLOSE_RIVAL
            return run([one.theta for one in rough if one.point.value > least])
        results = run(map(self._interior, starts))
        if self.doses.parallel and results:
            most = SLACK - 2 * self.likelihood.relative_loglik(results[0].theta)
            kinds = [k for k in (-2, -1) if sum(own[k].bound for own in self.starts) < most]
            results = run(map(self.through, kinds), known=results)
        for _ in range(0 if not results else 1 if len(groups) == 1 else 3):
            before = results[0].point.value
            for g in groups.tolist():
                moved = self._restarts(results[0], g, len(groups) > FEW_GROUPS)
                if len(groups) > FEW_GROUPS:
                    ends = self._screened(results[0], g, moved)
                    # One that is on its way to a step is only put on record.
                    steps = [one.theta for one in ends if not one.converged]
                    results = run(steps, known=results, max_iter=0)
                    moved = [one.theta for one in ends if one.converged]
                results = run(moved, known=results)
            if results[0].point.value < before + 1e-6:
                break
        return results

    def is_far_from_steps(self, best: OptimiserResult) -> bool:
        """Pooling hides steps and steep curves, so it is trusted only where they fit far worse."""
        deviances = self.likelihood.deviances(best.theta)
        return best.converged and all(
            min(up.bound, down.bound) > deviances[self._rows_of(g)].sum() + 10 * SLACK
            for g, (*_, up, down) in enumerate(self.starts)
        )

    def unbeaten_steps(self, theta: Floats) -> dict[int, Floats]:
        """The groups whose curves do no better than a limit, with the x that it leaves at c.

        Implements: natural-step (chapter 12).
        """
        series, rows = self.doses.series, self.is_treated
        curves = np.bincount(self.group[rows], self.likelihood.deviances(theta)[rows]) + LEAST_GAIN
        ends = np.sin(self.likelihood.parameters(theta)[self.places[2:].T]) ** 2
        limits = [_limits(one, *end) for one, end in zip(series, ends)]
        # Parallel lines become steps together, or one of them slides off to either side.
        for k in (0, 1) if self.doses.parallel else ():
            if sum(own[k][0] for own in limits) <= curves.sum():
                return {g: own[k][1] for g, own in enumerate(limits)}
        best = [min(own[2 * self.doses.parallel :], key=lambda step: step[0]) for own in limits]
        return {g: low for g, (deviance, low) in enumerate(best) if deviance <= curves[g]}

    def rivals(self, results: list[OptimiserResult]) -> list[tuple[Rival, ...]]:
        """The close local maxima that are curves, and the close results that are all but steps."""
        close = [one for one in results if one.point.value > results[0].point.value - CLOSE_RIVAL]
        # Angles that differ in sign give one curve, so only the lines are compared.
        lines = [(one.theta * self.likelihood.column_scale)[: len(self.transform)] for one in close]
        kinds: tuple[list[OptimiserResult], ...] = [], []
        for i, other in enumerate(close[1:], 1):
            if abs(lines[i] - lines[:i]).sum(axis=1).min() > 1e-4:
                is_step = not other.converged or bool(self.unbeaten_steps(other.theta))
                kinds[is_step].append(other._replace(converged=True))
        loglik = self.likelihood.relative_loglik
        return [rivals_of(results[0], kind, loglik, self.transform) for kind in kinds]

    def _rows_of(self, g: int) -> Mask:
        """A group's doses, and the controls that share its floor."""
        return self.group == np.where(self.is_treated, g, self.doses.ends[0, g])

    def _restarts(self, best: OptimiserResult, g: int, screened: bool) -> list[Floats]:
        """Starts that change one group's curve."""
        theta, turns = best.theta, self.doses.parallel and not screened
        # Parallel lines turn together, so a loss in one group may be repaid by the others.
        rows = turns | self._rows_of(g)
        reached = np.nan_to_num(self.likelihood.deviances(theta)[rows].sum(), nan=np.inf)
        own = [
            one
            for one in self.starts[g][int(best.converged and reached < SLACK) :]
            if one.bound < reached + SLACK
        ]
        if self.doses.parallel:
            own = own * turns + [one._replace(slope=float(theta[len(self.centres)])) for one in own]
        return [self._with(theta, [g], [start]) for start in own]

    def _screened(
        self, best: OptimiserResult, g: int, starts: list[Floats]
    ) -> list[OptimiserResult]:
        """The close rivals in one group's own parameters, which are quick to find."""
        held = np.delete(np.eye(len(best.theta)), self.places[self.is_own[:, g], g], axis=0)
        alone = Restricted(self.likelihood, held, held @ best.theta)
        known = [best._replace(point=alone.at(best.theta[alone.free]))]
        ends = maximise_from(self.likelihood, starts, known=known, within=alone, max_iter=MAX_ITER)
        losses = (2 * (best.point.value - one.point.value) for one in ends)
        return [one for one, loss in zip(ends, losses) if loss < SLACK and abs(loss) > LEAST_GAIN]

    def through(self, k: int) -> Floats:
        """θ from every group's start of one kind."""
        chosen = [own[k] for own in self.starts]
        if self.doses.parallel:
            slopes = [start.slope for start in chosen]
            slope = max(slopes, key=abs) if k else sum(slopes) / len(slopes)
            chosen = [start._replace(slope=slope) for start in chosen]
        return self._with(np.full(self.likelihood.width, 0.5), list(range(len(chosen))), chosen)

    def _with(self, theta: Floats, groups: list[int], chosen: list["Start"]) -> Floats:
        """θ with some groups' curves replaced. Parallel lines turn about where their η is zero."""
        x, eta, slope, *ends, _ = np.array(chosen).T
        values, count = self.likelihood.parameters(theta), len(self.centres)
        if self.doses.parallel and slope[0] * theta[count] > 0:
            values[:count] *= slope[0] / theta[count]
        values[self.places[:, groups]] = [
            eta + slope * (self.centres[groups] - x),
            slope,
            *map(angle_of, ends),
        ]
        return self._interior(values[: len(theta)])

    def _interior(self, theta: Floats) -> Floats:
        """With the angles off their stationary edges, and each floor below its ceilings."""
        values, angles = self.likelihood.parameters(theta), slice(len(self.transform), len(theta))
        values[angles] = np.arcsin(abs(np.sin(values[angles]))).clip(0.01, np.pi / 2 - 0.01)
        np.minimum.at(values, self.places[2], 0.99 * values[self.places[3]])
        return values[: len(theta)]


@np.errstate(all="ignore")
def _limits(series: Series, floor: float, ceiling: float) -> list[tuple[float, Floats]]:
    """The best rising step, the best falling one, the floor alone and the ceiling alone.

    Each is a deviance, and the values of x on the floor. A dose at the step takes its own
    proportion, as far as the floor and the ceiling allow.
    """
    (x, y, f), steps = series[:3], []
    p = np.array(np.broadcast_arrays(floor, np.clip(y / (y + f), floor, ceiling), ceiling))
    low, own, high = (row_deviance(y, f, np.log(one), np.log1p(-one)) for one in p)
    for order in (slice(None), slice(None, None, -1)):
        after = np.append(high[order][:0:-1].cumsum()[::-1], 0)
        k = np.argmin(totals := np.append(0, low[order][:-1].cumsum()) + own[order] + after)
        steps.append((totals[k], x[order][: k + (p[1][order][k] <= floor + 1e-9)]))
    return [*steps, (low.sum(), x), (high.sum(), x[:0])]


class Start(NamedTuple):
    """The line through (x, η) with this slope, between a floor and a ceiling."""

    x: float
    eta: float
    slope: float
    floor: float
    ceiling: float
    bound: float  # about the least deviance that the group and its controls can have near it


def _starts(series: Series, link: Link) -> list[Start]:
    """The line through all the doses, then other curves, and last a rising and a falling step."""
    *rising, up = _rising(series, link)
    _, *falling, down = (
        start._replace(x=-start.x, slope=-start.slope) for start in _rising(series.mirrored(), link)
    )
    return [*rising, *falling, up, down]


@np.errstate(all="ignore")
def _rising(series: Series, link: Link) -> Iterator[Start]:
    x, y, f, n = series.x, series.successes, series.failures, len(series.x)
    p, (y0, f0) = (y + 0.5) / (y + f + 1), series.controls
    # Entry i of these is for the doses below dose i, and entry j for dose j and those above it.
    c, below = _plateaus(np.append(y0, y), np.append(f0, f), series.floor, p.min() / 2)
    d, above = _plateaus(
        np.append(y, 0)[::-1], np.append(f, 0)[::-1], series.ceiling, (1 + p.max()) / 2
    )[:, ::-1]
    d[n] = max(d[n], (1 + c[0]) / 2) if np.isnan(series.ceiling) else d[n]
    # In a longer series, only ten doses are tried as each end of the window.
    cuts = np.unique(np.linspace(0, n, min(n + 1, 10)).round().astype(int)).tolist()
    for i, j in product(cuts if series.floor else [0], cuts[::-1] if series.ceiling != 1 else [n]):
        if (j - i > 1 and c[i] < d[j]) or j - i == n:
            # Heavy tails can give up on the high doses, even with no ceiling.
            for rows in [slice(i, j)] + [slice(i, i + 2)] * (not link.concave):
                line = _line(x[rows], (y + f)[rows], p[rows], c[i], d[j], link)
                yield Start(*line, c[i], d[j], below[i] + above[j])
    # A step stands between two doses, or at one, which then takes its own proportion.
    i, j = np.arange(2 * n + 1) // 2, np.arange(1, 2 * n + 2) // 2
    net = np.where(i < j, (np.append(y / (y + f), 0)[i] - c[i]) / (d[j] - c[i]), 0.5)
    bounds = np.where((c[i] < d[j]) & (net > 0) & (net < 1), below[i] + above[j], np.inf)
    k, padded = bounds.argmin(), np.concatenate([x[:1] - 1, x, x[-1:] + 1])
    steep = (60.0 if link.concave else 1e6) / np.diff(padded)[i[k] : j[k] + 1].min()
    middle, eta = padded[[j[k], i[k] + 1]].mean(), float(link.eta_at(net[k]))
    yield Start(middle, eta, steep, c[i[k]], d[j[k]], bounds[k])


def _plateaus(y: Floats, f: Floats, fixed: float, default: float) -> Floats:
    """For ever more rows, the level that they share, and their deviance at about that level."""
    pooled_y, pooled_f = y.cumsum(), f.cumsum()
    estimated = (pooled_y + 1e-9 * default) / (pooled_y + pooled_f + 1e-9)
    level = estimated if np.isnan(fixed) else np.full(len(y), fixed)
    saturated = _loglik(y, f, y / np.maximum(y + f, 1)).cumsum()
    return np.array([level, 2 * (saturated - _loglik(pooled_y, pooled_f, level))])


def _loglik(y: Floats, f: Floats, p: Floats) -> Floats:
    return special.xlogy(y, p) + special.xlog1py(f, -p)


def _line(x: Floats, m: Floats, p: Floats, c: float, d: float, link: Link) -> tuple[Any, Any, Any]:
    """Weighted least squares of each dose's own η on x: the mean x, η there, and the slope."""
    net = np.clip((p - c) / max(d - c, 0.01), 0.25 / (m + 1), 1 - 0.25 / (m + 1))
    weights = m * (net * (1 - net)) ** 2 / ((c + net) * (2 - d - net))
    eta, centre = link.eta_at(net), weights @ x / weights.sum()
    slope = (weights * eta) @ (x - centre) / (weights @ (x - centre) ** 2) if len(x) > 1 else 0.0
    return centre, weights @ eta / weights.sum(), slope
