"""The parametric bootstrap: refits to counts that are drawn from a fit (chapter 13)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binomlit.batches.many import MOST_PRODUCTS, Estimator, ManyFits, Progress
from binomlit.batches.sets import draw, require_replicates, simulated_sets
from binomlit.data.design_info import DesignInfo
from binomlit.data.matrix import Floats, Mask
from binomlit.data.progress import progress_bar
from binomlit.data.rows import Block
from binomlit.errors import DataError, FitError, SeparationWarning, warn
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.subsample import gathered
from binomlit.inference.uncertainty import Uncertainty, tail_of


def bootstrap(
    uncertainty: Uncertainty, design_info: DesignInfo, replicates: int, seed: int, progress: bool
) -> "Bootstrap":
    """Draw each row's count from the fitted distribution, and refit by the fit's own method.

    Implements: parametric-bootstrap (chapter 13).
    """
    require_replicates(replicates)
    if reasons := [reason for reason, holds in _objections(uncertainty).items() if holds]:
        raise ValueError(f"This fit has no parametric bootstrap: {reasons[0]}.")
    estimate = uncertainty.estimate
    with progress_bar(replicates, progress) as bar:
        parts = zip(*_refits(estimate, replicates, seed, bar.update))
        coef, separated, failed = map(np.concatenate, parts)
    if not estimate.is_bias_reduced and (count := separated.sum()):
        warn(
            f"{count:,} of {replicates:,} replicates are separated. They stay in, so a standard "
            "error can be infinite; the percentile limits allow for them.",
            SeparationWarning,
        )
    if count := failed.sum():
        warn(f"{count:,} of {replicates:,} replicates have no estimate. They widen both limits.")
    own = pd.Series(estimate.coef, index=design_info.index(), name="coef")
    return Bootstrap(own, pd.DataFrame(coef, columns=own.index), separated, failed)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The estimates from data sets that were drawn from a fit. None of them is left out.

    Attributes
    ----------
    estimate : Series
        The fit's own coefficients.
    coef : DataFrame
        A row for each replicate: ±inf or nan where it is separated, and nan where it failed.
    separated, failed : array of bool
        Which replicates those are.
    """

    estimate: pd.Series
    coef: pd.DataFrame
    separated: Mask
    failed: Mask

    @property
    @np.errstate(invalid="ignore")
    def se(self) -> pd.Series:
        """The standard deviation of the replicates: inf if one is infinite, else nan if one is."""
        values = self.coef.to_numpy()
        spread = np.where(np.isinf(values).any(axis=0), np.inf, values.std(axis=0, ddof=1))
        return pd.Series(spread, index=self.estimate.index, name="se")

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Percentile limits. A replicate that is nan could lie anywhere, so it widens both."""
        return self.table(level)[["lower", "upper"]]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """`estimate`, `se`, `lower` and `upper`, and how far to trust them.

        `lower_error` and `upper_error` are the Monte Carlo standard errors of the limits, and
        `not_finite` counts the replicates that are ±inf or nan.
        """
        values, tail = self.coef.to_numpy(), tail_of(level)
        lower, lower_error = _lower_limit(values, tail)
        upper, upper_error = _lower_limit(-values, tail)
        columns = {"estimate": self.estimate, "se": self.se, "lower": lower, "upper": -upper}
        table = pd.DataFrame(columns | {"lower_error": lower_error, "upper_error": upper_error})
        table.loc[self.estimate.isna()] = np.nan
        table.attrs["method"] = "percentiles of the parametric bootstrap"
        return table.assign(not_finite=(~np.isfinite(values)).sum(axis=0))

    def _heading(self) -> str:
        return (
            f"Parametric bootstrap with 95% percentile limits. {len(self.coef):,} replicates: "
            f"{self.separated.sum():,} separated, {self.failed.sum():,} failed."
        )

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table().to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.table().to_html(float_format='{:.3g}'.format)}"


@np.errstate(invalid="ignore")
def _lower_limit(values: Floats, tail: float) -> tuple[Floats, Floats]:
    """The replicate of rank tail × (count + 1), and half the spread over one s.d. of that rank."""
    count, ordered = len(values), np.sort(np.where(np.isnan(values), -np.inf, values), axis=0)
    # With too few replicates for the level, the rank is zero and there is no limit.
    ranked = np.pad(ordered, ((1, 1), (0, 0)), constant_values=(-np.inf, np.inf))
    rank, rank_sd = int(tail * (count + 1) + 1e-9), np.sqrt(count * tail * (1 - tail))
    steps = int(np.ceil(rank_sd))
    spread = ranked[min(rank + steps, count + 1)] - ranked[max(rank - steps, 0)]
    return ranked[rank], spread * rank_sd / (2 * steps)


def _objections(uncertainty: Uncertainty) -> dict[str, Any]:
    """Each reason that a fit can have for no bootstrap, and whether this one has it."""
    estimate, rows = uncertainty.estimate, uncertainty.estimate.rows
    return {
        "sampling weights give no distribution to draw from": estimate.weight_kind == "sampling",
        "it would draw independent binomial counts, which robust errors do not assume": (
            uncertainty.sandwich is not None
        ),
        "it states a variance, but no distribution. Use overdispersion='betabinomial'": (
            not estimate.has_likelihood
        ),
        "it has a parameter besides the coefficients, such as a natural response rate": (
            estimate.has_extra_parameters and not estimate.variance_parameter_count
        ),
        "every replicate would be separated too. Use profile limits, or method='firth'": (
            estimate.is_at_infinity
        ),
        "the rows held at p = 1 would never vary. Use profile limits": estimate.on_boundary,
        "a weight that is not a whole number is no number of repeats to draw": any(
            rows.each(lambda block: block.weights is not None and (block.weights % 1).any())
        ),
    }


def _refits(
    estimate: Estimate, replicates: int, seed: int, advance: Progress
) -> Iterator[tuple[Any, Any, Any]]:
    """For some replicates at a time: the coefficients, which are separated, and which failed.

    A small design is gathered, to be fitted many times at once. A large one stays where it is.
    """
    link, beta, rho = estimate.link, estimate.beta, estimate.rho or 0.0
    estimator = Estimator(link, estimate.method, estimate.overdispersion)
    rows = estimate.rows.derive(_repeated if estimate.overdispersion else Block.aggregated)
    if rows.total(lambda block: block.X.shape[0]) * len(beta) ** 2 <= MOST_PRODUCTS:
        for sets in simulated_sets(gathered(rows), link, beta, rho, replicates, seed):
            many = ManyFits(sets, estimator, advance)
            yield many.coef, many.separated, many.failed
        return

    def redrawn(own_seed: int, block: Block) -> Block:
        return draw(block, link, beta, rho, np.random.default_rng([own_seed, block.first]))

    for own_seed in np.random.default_rng(seed).integers(2**63, size=replicates).tolist():
        try:
            single = estimator.fit(rows.derive(partial(redrawn, own_seed)))
            yield [single.coef], [single.separation is not None], [False]
        except (FitError, DataError):
            yield [np.full_like(beta, np.nan)], [False], [True]
        advance(1)


def _repeated(block: Block) -> Block:
    """Each group as often as its weight says, since overdispersed groups cannot be merged."""
    times = block.weigh(block.used.astype(float)).astype(np.intp)
    return block.take(np.repeat(np.arange(len(times)), times), block.first)._replace(weights=None)
