"""Which estimator answers which request, and what the user is warned of (chapters 5, 8, 11, 16)."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from binomlit.data.grouping import Grouping
from binomlit.data.rows import Block, Rows
from binomlit.errors import AliasWarning, DataError, SeparationWarning, one_of, warn
from binomlit.estimators.beta_binomial import beta_binomial
from binomlit.estimators.bias_reduction import adjusted_root, mean_bias
from binomlit.estimators.firth import firth
from binomlit.estimators.pearson import can_vary
from binomlit.estimators.quasi import quasi, williams
from binomlit.fitting.estimate import Estimate
from binomlit.fitting.mle import maximum_likelihood
from binomlit.likelihood.binomial import Likelihood

ESTIMATORS: dict[str, Callable[[Rows, Likelihood], Estimate]] = {
    "ml": maximum_likelihood,
    "firth": firth,
    "mean_bias": mean_bias,
    "median_bias": partial(adjusted_root, method="median_bias"),
}
# Each of these starts from the binomial maximum likelihood estimate.
OVERDISPERSION_ESTIMATORS: dict[str, Callable[..., Estimate]] = {
    "quasi": quasi,
    "williams": williams,
    "betabinomial": beta_binomial,
}
METHODS, OVERDISPERSIONS = tuple(ESTIMATORS), (None, *OVERDISPERSION_ESTIMATORS)
MOST_NAMED = 12
# With fewer trials to a level than this, the other coefficients are over a tenth too large.
FEWEST_TRIALS = 11


def estimate(
    rows: Rows,
    likelihood: Likelihood,
    names: Sequence[str],
    method: str,
    overdispersion: str | None,
    weight_kind: str | None = None,
    groupings: Sequence[Grouping] = (),
    is_stratified: bool = False,
) -> Estimate:
    """Fit `rows`, whose likelihood is given, and warn of anything out of the ordinary."""
    has_options = (method, overdispersion) != ("ml", None)
    if has_options:
        one_of(METHODS, method, "method")
        one_of(OVERDISPERSIONS, overdispersion, "overdispersion")
    if overdispersion and ESTIMATORS[method] is not maximum_likelihood:
        raise ValueError(
            f"method={method!r} adjusts the score of a binomial likelihood, so it cannot be "
            f"combined with overdispersion={overdispersion!r}. Choose one of the two."
        )
    if overdispersion and weight_kind == "sampling":
        raise ValueError(
            "Sampling weights give robust errors, which already allow for overdispersion. Leave "
            f"out overdispersion={overdispersion!r}; for rows in clusters, call robust(cluster)."
        )
    if not likelihood.row_count:
        raise DataError("No row has both trials and weight, so there is nothing to fit.")
    if groupings and has_options:
        option = f"overdispersion={overdispersion!r}" if overdispersion else f"method={method!r}"
        raise ValueError(
            f"A model with strata or random effects is fitted by maximum likelihood, so leave out "
            f"{option}. For small strata see fit.exact(); for extra variation, a random effect."
        )
    if groupings and weight_kind == "sampling":
        raise ValueError("A model with strata or random effects takes no sampling weights.")
    if is_stratified:
        from binomlit.estimators.conditional import conditional

        fitted = conditional(rows, likelihood, groupings[0], names, weight_kind)
    elif groupings:
        from binomlit.estimators.mixed import mixed

        fitted = mixed(rows, likelihood, groupings, names)
    else:
        fitted = ESTIMATORS[method](rows, likelihood)
    if weight_kind:
        fitted = replace(fitted, weight_kind=weight_kind)
    if overdispersion:
        fitted = allow_overdispersion(fitted, overdispersion)
    if not fitted.is_bias_reduced:
        _warn_of_maximum(fitted, names)
    if bias := small_levels(fitted, names):
        warn(bias)
    explained = getattr(fitted, "constant", ())  # within strata, which have their own warning
    if dropped := ", ".join(
        repr(names[j]) for j in fitted.basis.aliased if names[j] not in explained
    ):
        warn(
            f"Dropped {dropped}: each is zero or a combination of earlier columns, "
            "so its coefficient is nan.",
            AliasWarning,
        )
    return fitted


def allow_overdispersion(binomial: Estimate, kind: str) -> Estimate:
    """From the binomial estimate to an overdispersed one, if the data can show overdispersion.

    Implements: single-trial-dispersion (chapter 11).
    """
    if not binomial.rows.total(lambda b: (can_vary(binomial, b) & (b.trials > 1)).sum()):
        raise DataError(
            f"overdispersion={kind!r} needs groups of several trials, but every row is one trial "
            "or is fitted at 0% or 100%, so its mean fixes its variance. If rows belong to "
            "litters, plates or subjects, add them up into counts and pass trials=, or use "
            "fit.robust(cluster=...)."
        )
    return OVERDISPERSION_ESTIMATORS[kind](binomial)


def _warn_of_maximum(fitted: Estimate, names: Sequence[str]) -> None:
    """One warning each for separation, a maximum on the boundary, and rival maxima."""
    if fitted.separation is not None:
        warn(_separation(fitted, names), SeparationWarning)
    if count := len(fitted.active_set):
        warn(
            f"The maximum lies on the boundary: {_rows(count)} fitted with p = 1 exactly. The "
            "standard errors treat that as known, so they can be too small, and a coefficient "
            "that it fixes has none. Use profile intervals, or another link."
        )
    if count := len(fitted.rivals):
        others = "another local maximum" if count == 1 else f"{count} other local maxima"
        drop = fitted.rivals[0].drop
        gap = "just as high" if drop < 1e-8 else f"lower by {drop:.3g} in log-likelihood"
        warn(
            f"Under the {fitted.link.name} link the likelihood has {others}, the best {gap}. "
            "The highest found is reported, and its standard errors describe that peak alone."
        )


def small_levels(estimate: Estimate, names: Sequence[str]) -> str | None:
    """What to tell the user, if the widest factor has too few trials to a level.

    With n trials in L levels that are not fitted perfectly, maximum likelihood inflates the other
    coefficients by about n/(n − L), however rare the events. For a moderate effect that is under
    half a standard error while n > L²/2. The adjusted scores of chapter 8 remove nearly all of it.

    Implements: small-strata-bias (chapter 16).
    """
    is_ample = estimate.rows.count > FEWEST_TRIALS * len(names) and not estimate.is_at_infinity
    if is_ample or len(names) < 6 or estimate.is_bias_reduced or estimate.groupings:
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


def _separation(fitted: Estimate, names: Sequence[str]) -> str:
    kind, direction, rows = fitted.separation
    fates = {1.0: "tends to +inf", -1.0: "tends to -inf"}
    terms = [
        f"{names[j]!r} {fates.get(direction[j], 'is undetermined')}"
        for j in np.flatnonzero(direction).tolist()
    ]
    if len(terms) > MOST_NAMED:
        terms[MOST_NAMED:] = [f"and {len(terms) - MOST_NAMED:,} more have no finite limit"]
    return (
        f"{kind.capitalize()} separation: {_rows(len(rows))} fitted perfectly, so no finite "
        f"maximum exists: {', '.join(terms)}. {fitted.separation_advice}"
        + " For the exact limits of one proportion, use binomlit.proportion."
        * (len(names) == 1 and not fitted.groupings)
    )


def _rows(count: int) -> str:
    return "1 row is" if count == 1 else f"{count:,} rows are"
