"""The power of a planned experiment, by simulation (chapter 13)."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from binomlit.batches.many import Estimator, ManyFits, Progress
from binomlit.batches.sets import checked_design, require_replicates, simulated_sets
from binomlit.data.labels import Labels, coefficient_values
from binomlit.data.matrix import Floats, Rebased
from binomlit.data.progress import progress_bar
from binomlit.data.records import checked_block
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, FitError, one_of, warn
from binomlit.fitting.rank import find_basis
from binomlit.inference.proportions import proportion
from binomlit.likelihood.binomial import substitute
from binomlit.likelihood.links import Link


def power(
    X: Any,
    beta: Any,
    trials: Any = None,
    link: Any = "logit",
    *,
    term: int | str | Sequence[int | str],
    test: str = "lrt",
    alpha: float = 0.05,
    offset: Any = None,
    names: Sequence[str] | None = None,
    replicates: int = 2000,
    seed: int = 0,
    progress: bool = True,
) -> "Power":
    """The chance that an experiment will reject "these coefficients are zero", if β is the truth.

    A test that rejects a true hypothesis too often has a flattering power, and in small groups
    the likelihood-ratio test does. So the result gives the test's `size` too.

    Implements: power-of-a-test (chapter 13).

    Parameters
    ----------
    X, trials, link, offset, names
        The planned experiment, as for `Model`.
    beta : array_like
        The true coefficients.
    term : int, str or a list of them
        The columns to test together, by position or by name.
    test : {"lrt", "wald"}
        The likelihood-ratio test has a result under separation too. Wald's, which is for one
        column, has none for an infinite estimate, and so does not reject.
    alpha : float
        The level of the two-sided test.
    replicates, seed : int
        How many experiments to simulate, and the seed of the random numbers.
    progress : bool
        Whether to show a bar once the run has proved long.

    Examples
    --------
    >>> study = power([[1, 0], [1, 1]], beta=[-1, 1], trials=70, term=1)
    >>> round(study.power, 1), round(study.se, 2)
    (0.8, 0.01)
    """
    require_replicates(replicates)
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05; got {alpha!r}.")
    estimator = Estimator(Link.named(link))
    matrix, names, data_labels = checked_design(X, names, trials, offset)
    beta, tested = coefficient_values(beta, names), _columns(term, names)
    if one_of(("lrt", "wald"), test, "test") == "wald" and len(tested) > 1:
        raise ValueError("test='wald' is for one column. For several, use test='lrt'.")
    block = checked_block(matrix, (0, trials, offset, None), names, data_labels)
    _require_possible(block, estimator.link, beta, names, data_labels)

    block, kept, size = block.aggregated(), np.delete(np.eye(len(names)), tested, axis=1), np.nan

    def outcomes(truth: Floats, advance: Progress) -> Iterator[list[Any]]:
        """For some replicates at a time: the p-values, which are separated, and which failed."""
        for sets in simulated_sets(block, estimator.link, truth, 0.0, replicates, seed):
            full = ManyFits(sets, estimator, advance)
            if test == "lrt":
                null = ManyFits(sets._replace(X=Rebased(sets.X, kept)), estimator, advance)
                statistic = null.deviance - full.deviance
            else:
                statistic = np.square(full.coef / full.se)[:, tested[0]]
            failed = np.isnan(statistic) if test == "lrt" else full.failed
            yield [special.chdtrc(len(tested), np.maximum(statistic, 0)), full.separated, failed]

    with progress_bar(replicates * (4 if test == "lrt" else 2), progress) as bar:
        p_values, separated, failed = np.hstack(list(outcomes(beta, bar.update)))
        with suppress(FitError):  # under the log link, the hypothesis may allow no probabilities
            null = outcomes(_nearest_null(block, beta, kept, estimator), bar.update)
            size = float(np.mean(np.hstack(list(null))[0] <= alpha))
    if count := int(failed.sum()):
        warn(f"{count:,} of {replicates:,} replicates have no estimate, and count as no rejection.")
    return Power(test, alpha, p_values, int(separated.sum()), size)


@dataclass(frozen=True, eq=False, repr=False)
class Power:
    """How often a test rejected, among all the simulated experiments.

    Attributes
    ----------
    p_values : array
        One for each replicate; nan where the test has no result, which counts as no rejection.
    separated : int
        The replicates with an infinite estimate. They are counted like any other.
    size : float
        The share rejected of as many experiments in which the hypothesis is true. The other
        coefficients are there those that fit the expected counts best.
    """

    test: str
    alpha: float
    p_values: Floats
    separated: int
    size: float

    @property
    def replicates(self) -> int:
        """How many experiments were simulated."""
        return len(self.p_values)

    @property
    def power(self) -> float:
        """The share of them with a p-value of at most `alpha`."""
        return float(np.mean(self.p_values <= self.alpha))

    @property
    def se(self) -> float:
        """The Monte Carlo standard error of `power`. Near 0 or 1, read `interval` instead."""
        return float(np.sqrt(self.power * (1 - self.power) / self.replicates))

    @property
    def interval(self) -> tuple[float, float]:
        """Exact (Clopper–Pearson) 95% limits for what endless replicates would give."""
        limits = proportion(round(self.power * self.replicates), self.replicates).iloc[0]
        return float(limits["lower"]), float(limits["upper"])

    @property
    def undecided(self) -> int:
        """The replicates in which the test has no result."""
        return int(np.isnan(self.p_values).sum())

    def __repr__(self) -> str:
        name = "Wald" if self.test == "wald" else "likelihood-ratio"
        lower, upper = self.interval
        return (
            f"Power {self.power:.3f} for the {name} test at alpha = {self.alpha:g}\n"
            f"95% Monte Carlo limits {lower:.3f} to {upper:.3f}\n"
            f"Size {self.size:.3f} with no effect; any excess over alpha inflates the power\n"
            f"{self.replicates:,} replicates: {self.separated:,} separated, "
            f"{self.undecided:,} with no result"
        )


def _columns(term: Any, names: Sequence[str]) -> list[int]:
    """A term is a name or a position, or several of them."""
    choices = [*names, *range(len(names)), *range(-len(names), 0)]
    terms = term if np.ndim(term) and len(term) else [term]
    return sorted({choices.index(one_of(choices, one, "term")) % len(names) for one in terms})


def _require_possible(
    block: Block, link: Link, beta: Floats, names: Sequence[str], data_labels: Labels
) -> None:
    for row in np.flatnonzero(block.used & np.isnan(link.probability(block.eta(beta))))[:1]:
        raise data_labels.error(
            row, "X", f"under the {link.name} link, beta gives no p from 0 to 1."
        )
    for j in find_basis(Rows.split(block.aggregated()), len(names)).aliased[:1]:
        raise DataError(
            f"Column {names[j]!r} is zero or a combination of earlier columns in the rows that "
            "have trials, so this experiment cannot estimate it. Change the design."
        )


def _nearest_null(block: Block, beta: Floats, kept: Floats, estimator: Estimator) -> Floats:
    """The fit of the kept columns to the expected counts, which the clip keeps from separation."""
    p = estimator.link.probability(block.eta(beta)).clip(1e-9, 1 - 1e-9)
    expected = block._replace(successes=block.trials * p, failures=block.trials * (1 - p))
    return kept @ estimator.fit(substitute(Rows.split(expected), kept)).beta
