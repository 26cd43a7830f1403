"""Whether a factor's levels are so small that they bias the other coefficients (chapter 16)."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from binomlit.data.rows import Block
from binomlit.fitting.estimate import Estimate

# With fewer trials to a level than this, the other coefficients are over a tenth too large.
FEWEST_TRIALS = 11


def small_levels(estimate: Estimate, names: Sequence[str]) -> str | None:
    """What to tell the user, if the widest factor has too few trials to a level.

    With n trials in L levels that are not fitted perfectly, maximum likelihood inflates the other
    coefficients by about n/(n − L), however rare the events. For a moderate effect that is under
    half a standard error while n > L²/2. The adjusted scores of chapter 8 remove nearly all of it.

    Implements: small-strata-bias (chapter 16).
    """
    is_ample = estimate.rows.count > FEWEST_TRIALS * len(names) and not estimate.is_at_infinity
    if is_ample or estimate.is_bias_reduced or estimate.groupings:
        return None
    terms = np.array([re.sub(r"\[.*?\]", "", name) for name in names])
    ((factor, _),) = Counter(terms.tolist()).most_common(1)
    others = np.count_nonzero(np.isfinite(estimate.coef) & ~np.isin(terms, [factor, "Intercept"]))

    def trials_in_play(block: Block) -> float:
        """nan if the columns are not a factor's, but a spline's, say."""
        is_coded = not (
            block.X.times(np.cumsum(terms == factor) * (terms == factor) * 1.0) % 1
        ).any()
        trials = estimate.repeats(block) * block.trials
        return trials[np.isfinite(estimate.eta(block))].sum() if is_coded else np.nan

    levels, trials = estimate.cov_factor.shape[1] - others, estimate.rows.total(trials_in_play)
    if not (others and levels < trials < levels * min(FEWEST_TRIALS, levels / 2)):
        return None
    variable = re.sub(r"C\((\w+)[^:]*", r"\1", factor).replace(":", ", ")
    return (
        f"{factor!r} has only {trials / levels:.2g} trials to a level, so the other coefficients "
        f"are biased away from zero, by about {levels / (trials - levels):.0%}, and their limits "
        f"and p-values mislead. Put strata({variable}) in its "
        "place, under the logit link, to condition its levels out."
    )
