"""Many responses on one design, each with the answer of its own single fit (chapter 13).

First all the data sets take Newton's steps together, as one stack. Those that end without a proof
of their maximum are fitted singly. Separation and aliasing depend only on which rows have a success
and which a failure, so each such fit shows on which rows and columns others like it can be stacked.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from binomlit.batches.sets import SharedDesign, checked_design, checked_sets, chunks, some_sets
from binomlit.data.matrix import Dense, Floats, Indices, Mask
from binomlit.data.progress import progress_bar
from binomlit.data.rows import Block, Rows, threaded_map
from binomlit.errors import (
    AliasWarning,
    DataError,
    FitError,
    FitWarning,
    SeparationWarning,
    one_of,
    quietly,
    warn,
)
from binomlit.estimators.beta_binomial import stacked_maxima
from binomlit.estimators.bias_reduction import stacked_roots
from binomlit.estimators.methods import METHODS, estimate
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.log_link import AT_ZERO, Constrained, moved_inside
from binomlit.fitting.newton import LAST_STEP, certify, maximise
from binomlit.fitting.rank import find_basis
from binomlit.fitting.start import least_squares_start
from binomlit.likelihood.binomial import Likelihood, deviances
from binomlit.likelihood.links import Link
from binomlit.likelihood.mass import saturated_log_mass

# Past this many rows × coefficients², a fit is nearly all arithmetic, and stacking gains nothing.
MOST_PRODUCTS, MOST_COLUMNS = 1 << 19, 40
# After each of these numbers of steps, the data sets that have converged leave the stack.
NEWTON_STAGES, SCORING_STAGES = (4, 2, 3, 6), (8, 2, 3, 7)

Progress = Callable[[int], Any]  # is told each time that so many more data sets are done


def fit_many(
    X: Any,
    successes: Any,
    trials: Any = None,
    link: Any = "logit",
    *,
    offset: Any = None,
    weights: Any = None,
    names: Sequence[str] | None = None,
    method: str = "ml",
    progress: bool = True,
) -> "ManyFits":
    """Fit many responses on one design. Each gets the answer that `Model(...).fit()` gives it.

    Fits of small designs are made all at once (chapter 13). Where there may be several maxima or
    roots, as under cauchit or for a bias reduction of separated data, each different data set
    takes as long as a single fit.

    Parameters
    ----------
    X : array, data frame or sparse matrix
        The design, used as given: no intercept is added.
    successes : array_like
        A row for each data set, with a count for each row of X.
    trials, offset, weights : array_like, optional
        One number, one row for all the data sets, or a row for each.
    link, names, method
        As for `Model` and `Model.fit`.
    progress : bool
        Whether to show a bar once the run has proved long.

    Raises
    ------
    DataError
        Naming the data set and the row of the first bad record.

    Warns
    -----
    FitWarning
        Once for each kind of unusual outcome, with the number of data sets that have it.

    Examples
    --------
    >>> many = fit_many([[1, 0], [1, 1]], [[1, 3], [2, 2], [3, 1]], trials=4)
    >>> (many.coef[:, 1].round(3) + 0).tolist()
    [2.197, 0.0, -2.197]
    """
    estimator = Estimator(Link.named(link), one_of(METHODS, method, "method"))
    columns = {"successes": successes, "trials": trials, "offset": offset, "weights": weights}
    # In a frame of data sets, it is the columns that are labelled like the rows of X.
    by_row = (v.iloc[:0].T if hasattr(v, "iloc") and v.ndim == 2 else v for v in columns.values())
    matrix, names, data_labels = checked_design(X, names, *by_row)
    sets = checked_sets(matrix, data_labels, **columns)
    with progress_bar(len(sets.successes), progress) as bar:
        many = ManyFits(sets, estimator, bar.update, names)
    _warn_of(many, estimator.is_plain)
    return many


class Estimator(NamedTuple):
    """How each data set is to be fitted."""

    link: Link
    method: str = "ml"
    overdispersion: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it is the default, which maximises the binomial likelihood itself."""
        return self == Estimator(self.link)

    def fit(self, rows: Rows) -> Estimate:
        """A single fit, whose warnings are left for the caller to count."""
        likelihood = Likelihood.of(rows, self.link)
        names = [""] * len(likelihood.column_scale)
        with quietly():
            return estimate(rows, likelihood, names, self.method, self.overdispersion)


class ManyFits:
    """The fits of many data sets. Each array has a row, or an entry, for each data set.

    Attributes
    ----------
    coef, se : array
        As in a single `Fit`: ±inf or nan under separation, and nan for an aliased column.
    names : tuple of str
        Of the coefficients.
    separated, aliased, boundary : array of bool
        Which data sets are separated, lost a column, or reach p = 1 under the log link. Fit one
        singly for the details.
    failed : array of bool
        Those whose single fit raises an error. All their numbers are nan.
    errors : dict
        The message of each such error, by data set.
    """

    def __init__(
        self, sets: Block, estimator: Estimator, advance: Progress, names: tuple[str, ...] = ()
    ) -> None:
        self._sets, self._estimator, self.names = sets, estimator, names
        (count, width), size, link = sets.X.shape, len(sets.successes), estimator.link
        self._coef, self.se = np.full((2, size, width), np.nan)
        self._deviance = np.full(size, np.nan)  # nan where it can wait until it is asked for
        flags = np.zeros((6, size), dtype=bool)
        self.separated, self.aliased, self.boundary, self.failed, self._rivals, self._done = flags
        self.errors: dict[int, str] = {}

        is_small = count * width**2 <= MOST_PRODUCTS and width <= MOST_COLUMNS
        is_smooth = link.has_one_maximum or (link.is_constrained and estimator.is_plain)
        if can_stack := is_small and is_smooth:
            with suppress(FitError, DataError):  # where the rank of the design cannot be settled
                self._fit_stacked(np.arange(size), sets.used.any(axis=0), None, advance)
        for chunk in chunks(sets, np.flatnonzero(~self._done)):
            self._fit_the_rest(chunk, can_stack and estimator.is_plain, advance)
        self.coef = self._coef.copy()

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        return (
            f"<ManyFits: {self._estimator.link.name} link, {len(self):,} data sets, "
            f"{len(self.names):,} coefficients; {self.separated.sum():,} separated, "
            f"{self.failed.sum():,} failed>"
        )

    @cached_property
    def deviance(self) -> Floats:
        """Each data set's deviance; under separation, its limit."""
        deviance, link = self._deviance.copy(), self._estimator.link
        for which in chunks(self._sets, np.flatnonzero(np.isnan(deviance) & ~self.failed)):
            block = some_sets(self._sets, which)
            eta = block.eta(np.nan_to_num(self._coef[which]))
            deviance[which] = deviances(block, link, eta).sum(axis=1)
        return deviance

    @cached_property
    def loglik(self) -> Floats:
        """Each data set's log-likelihood, with its binomial coefficients."""
        best = saturated_log_mass(self._sets.successes, self._sets.failures)
        return self._sets.weigh(best).sum(axis=1) - self.deviance / 2

    @cached_property
    def rivals(self) -> Mask:
        """Which data sets have other local maxima. Under a bias reduction, asking takes time."""
        # A stack proves that Firth's maximum is the highest, but not that it is the only one.
        for place in np.flatnonzero(np.isnan(self._deviance) & (not self._estimator.is_plain)):
            self._fit_singly(np.array([place]))
        return self._rivals

    def _fit_stacked(
        self, which: Indices, overlap: Any, model: Estimate | None, advance: Progress
    ) -> None:
        """Fit data sets together on some rows, a chunk to a thread, and keep what is proved.

        `model` is a single fit that is separated or aliased as these are expected to be.
        """
        original, ones = Dense(self._sets.X.dense()[overlap]), np.ones(overlap.sum())
        design = Rows.split(Block(original, ones, ones))
        transform, aliased, _ = model.basis if model else find_basis(design, original.shape[1])
        coef = model.coef if model else np.where(transform.any(axis=1), 0, np.nan)
        limits = np.where(np.isfinite(coef), 0, coef)  # what is reported if it is not finite
        X, rows = (
            SharedDesign(original.array @ transform),
            slice(None) if overlap.all() else overlap,
        )
        link, is_separated = self._estimator.link, bool(model and model.is_at_infinity)
        term_scale = (original_scale := original.column_scale()) @ np.abs(transform)

        def fit_chunk(chunk: Indices) -> None:
            given = some_sets(self._sets, chunk)
            counts = (given.weigh(given.successes)[:, rows], given.weigh(given.failures)[:, rows])
            block = Block(X, *counts, None if given.offset is None else given.offset[..., rows])
            try:
                proved, theta, factors = _stacked_fits(
                    block, self._estimator, transform, term_scale
                )
            except FitError:  # the single fits will each say what is wrong
                return
            places, factors = chunk[proved], np.tensordot(transform, factors, (1, 1))
            errors = np.sqrt(np.einsum("asb,asb->sa", factors, factors))
            if link.is_constrained or is_separated:
                eta = (done := some_sets(block, proved)).eta(theta)
                self._deviance[places] = deviances(done, link, link.clip(eta)).sum(axis=1)
                self.boundary[places] = ((link.room(eta) < AT_ZERO) & done.used).any(axis=1)
            # What the boundary holds fixed has an error that is mere rounding.
            is_fixed = self.boundary[places, None] & (errors * original_scale < 1e-12)
            self._coef[places] = theta @ transform.T + limits
            self.se[places] = np.where((limits == 0) & ~is_fixed, errors, np.nan)
            self.separated[places], self.aliased[places] = is_separated, bool(aliased)
            self._done[places] = True
            advance(len(places))

        list(threaded_map(fit_chunk, chunks(self._sets, which)))

    def _fit_the_rest(self, chunk: Indices, can_stack: bool, advance: Progress) -> None:
        """Fit one singly, and stack those that have its pattern in the rows that it leaves out.

        Implements: separation-pattern (chapter 13).
        """
        block, attempts = some_sets(self._sets, chunk), np.zeros(len(chunk))
        records = np.hstack([part for part in block[1:5] if part is not None and part.ndim == 2])
        patterns = (block.weigh(block.successes) > 0) + 2 * (block.weigh(block.failures) > 0)
        for i in (i for i, place in enumerate(chunk) if not self._done[place]):
            copies = chunk[(records == records[i]).all(axis=1) & ~self._done[chunk]]
            advance(len(copies))
            if (single := self._fit_singly(copies)) and can_stack:
                overlap, agrees = patterns[i] > 0, patterns == patterns[i]
                overlap[single.separation.rows if single.is_at_infinity else []] = False
                # One that differs elsewhere may be separated further, so it gets few attempts.
                is_alike = agrees.all(axis=1) | agrees[:, ~overlap].all(axis=1) & (attempts < 2)
                if len(alike := chunk[is_alike & ~self._done[chunk]]) > 1 and not overlap.all():
                    attempts += is_alike
                    self._fit_stacked(alike, overlap, single, advance)

    def _fit_singly(self, copies: Indices) -> Estimate | None:
        """One fit for data sets that are the same. An error is noted, and gives None."""
        self._done[copies] = True
        try:
            single = self._estimator.fit(Rows.split(some_sets(self._sets, copies[0])))
        except (FitError, DataError) as error:
            self.failed[copies] = True
            self.errors |= dict.fromkeys(copies.tolist(), str(error))
            return None
        self._coef[copies], self.se[copies] = single.coef, single.standard_errors(single.cov_factor)
        self.separated[copies] = single.separation is not None
        self.aliased[copies], self._rivals[copies] = bool(single.basis.aliased), bool(single.rivals)
        self.boundary[copies] = single.on_boundary
        # The beta-binomial's deviance is costly, and of no use to its bootstrap.
        self._deviance[copies] = np.nan if single.overdispersion else single.deviance
        return single


@np.errstate(all="ignore")
def _stacked_fits(
    block: Block, estimator: Estimator, transform: Floats, term_scale: Floats
) -> tuple[Indices, Floats, Floats]:
    """The data sets whose estimate is proved, their θ and its covariance factors.

    The link is concave, and the weights are in the counts.
    """
    link, rows = estimator.link, Rows([block], block.X.shape[0])
    whole = Likelihood(rows, link, block.X.column_scale())
    theta = least_squares_start(whole)
    theta = moved_inside(rows, theta) if link.is_constrained else theta
    newton = partial(_newton_steps, term_scale=term_scale)
    maxima = _in_stages(whole, newton, NEWTON_STAGES, np.arange(len(theta)), theta)
    if estimator.is_plain or not len(maxima[0]):
        return maxima
    if estimator.overdispersion:
        return _in_stages(whole, stacked_maxima, [8], *maxima[:2])
    scoring = partial(stacked_roots, method=estimator.method, transform=transform)
    return _in_stages(whole, scoring, SCORING_STAGES, *maxima[:2])


def _newton_steps(likelihood: Likelihood, theta: Floats, steps: int, term_scale: Floats) -> Any:
    """θ, which data sets have converged, the covariance factors, and which maxima are proved."""
    if not likelihood.link.is_constrained:
        result = maximise(likelihood, theta, steps, LAST_STEP)
        return result.theta, result.converged, *certify(likelihood, result, term_scale)
    bounded = Constrained.over(likelihood, term_scale)
    theta, _, converged, _ = result = bounded.maximise(theta, 2 * steps)
    return theta, converged, bounded.cov_factor(theta)[0], bounded.certify(result)


def _in_stages(
    whole: Likelihood, solve: Any, stages: Sequence[int], places: Indices, theta: Floats
) -> Any:
    """Solve for the data sets at those places, and set aside after each stage those that end."""
    finished = []
    for steps in stages:
        stack = whole.with_rows(partial(some_sets, which=places))
        theta, converged, factors, proved = solve(stack, np.asfortranarray(theta), steps)
        finished.append((places[proved], theta[proved], factors[proved]))
        if converged.all():
            break
        places, theta = places[~converged], theta[~converged]
    return tuple(map(np.concatenate, zip(*finished)))


def _warn_of(many: ManyFits, is_plain: bool) -> None:
    outcomes = [
        (
            many.separated & is_plain,
            "Separation",
            'Some coefficients are ±inf or nan: see `separated`, or use method="firth".',
            SeparationWarning,
        ),
        (
            many.aliased,
            "Aliased columns",
            "Their coefficients are nan. See `aliased`.",
            AliasWarning,
        ),
        (many.boundary, "A maximum on the boundary p = 1", "See `boundary`.", FitWarning),
        (many._rivals, "Other local maxima", "The highest is reported. See `rivals`.", FitWarning),
        (many.failed, "No estimate", "Their numbers are nan. See `errors`.", FitWarning),
    ]
    for flags, what, advice, category in outcomes:
        if count := np.count_nonzero(flags):
            where = f"{count:,} of {len(many):,} data sets, first in data set {flags.argmax()}"
            warn(f"{what} in {where}. {advice}", category)
