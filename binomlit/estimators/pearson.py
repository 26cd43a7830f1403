"""Pearson's statistic, and the evidence of overdispersion that it gives (chapter 11)."""

from typing import NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Floats, Mask
from binomlit.data.rows import Block
from binomlit.errors import DataError
from binomlit.fitting.estimate import Estimate
from binomlit.likelihood.mass import count_times

# A row whose binomial variance is less than this says little about dispersion: its squared
# residual is usually near zero and now and then huge. Every 0/1 row is of this kind.
LEAST_VARIANCE = 0.3


class Evidence(NamedTuple):
    """Pearson's statistic beside what binomial variation would give."""

    pearson: float
    df: int
    dispersion: float
    p_value: float
    overdispersed: bool

    def __str__(self) -> str:
        advice = (
            " The counts vary more than this binomial model allows. If no term is missing, "
            f"the standard errors are about {1 - max(self.dispersion, 1) ** -0.5:.0%} too small: "
            'refit with overdispersion="quasi", "williams" or "betabinomial".'
        )
        test = "groups too small for a p-value" if np.isnan(self.p_value) else worded(self.p_value)
        return (
            f"Dispersion {self.dispersion:.2f} (Pearson X² {self.pearson:.2f} on {self.df:,} df, "
            f"{test}).{advice * self.overdispersed}"
        )


def worded(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


@np.errstate(all="ignore")
def pearson_residuals(estimate: Estimate, block: Block) -> Floats:
    """Each row's weighted (y − m p) / √(m p q): zero for a row that is fitted perfectly."""
    log_p, log_q = estimate.link.log_probabilities(estimate.eta(block))
    root_odds = np.exp((log_p - log_q) / 2)
    gap = count_times(block.successes, 1 / root_odds) - count_times(block.failures, root_odds)
    return np.where(block.used, gap * np.sqrt(block.weigh(1 / block.trials)), 0.0)


def pearson_statistic(estimate: Estimate) -> float:
    """X² against the binomial variance, with the weights of the estimate's rows."""
    return float(estimate.rows.total(lambda b: np.square(pearson_residuals(estimate, b)).sum()))


@np.errstate(all="ignore")
def can_vary(estimate: Estimate, block: Block) -> Mask:
    """The rows that count, and are not fitted at p = 0 or 1, where no count has any variance."""
    return block.used & np.isfinite(sum(estimate.link.log_probabilities(estimate.eta(block))))


def dispersion_df(estimate: Estimate) -> int:
    """The observations that can vary, less the parameters that they determine. At least one.

    Implements: separated-dispersion (chapter 11).
    """
    # The covariance factor has a column for each direction that those rows leave free.
    varying = estimate.rows.total(lambda b: estimate.repeats(b) @ can_vary(estimate, b))
    if (df := round(float(varying)) - estimate.cov_factor.shape[1]) < 1:
        raise DataError(
            "Overdispersion needs residual degrees of freedom, but the model has as many "
            "parameters as rows, not counting rows fitted at 0% or 100%, which cannot vary. Use "
            "fewer terms, or keep replicate groups as rows of their own."
        )
    return df


def evidence(estimate: Estimate) -> Evidence | None:
    """The evidence of overdispersion in an ordinary fit, or None where X² is far from χ².

    That is so on 0/1 rows, where most rows expect almost no successes or almost no failures,
    under separation, and with weights other than frequencies, which scale X² but not its df.
    """
    if estimate.overdispersion or estimate.is_at_infinity:
        return None

    def sums(block: Block) -> Floats:
        if (block.trials <= 1).all():
            return np.zeros(3)
        variance = block.trials * np.exp(sum(estimate.link.log_probabilities(estimate.eta(block))))
        informative, repeats = variance >= LEAST_VARIANCE, estimate.repeats(block)
        reweighted = block.weigh(block.used.astype(float)) != repeats
        squares = pearson_residuals(estimate, block) ** 2
        return np.array([repeats @ informative, reweighted.sum(), squares[informative].sum()])

    informative, reweighted, informative_pearson = estimate.rows.total(sums)
    df, count = estimate.df_resid, estimate.observation_count
    if df < 1 or reweighted or 3 * informative < count:
        return None
    pearson = pearson_statistic(estimate)
    p_value = float(scipy.special.chdtrc(df, pearson))
    # One surprise in a sparse row can make X² large by itself, so the others must agree.
    agreed = scipy.special.chdtrc(df * informative / count, informative_pearson) < 0.05
    return Evidence(pearson, df, pearson / df, p_value, bool(p_value < 0.05 and agreed))
