"""A `Fit` whose answers allow for a floor and a ceiling (chapter 12)."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from binomlit.assays.design_info import AssayDesignInfo
from binomlit.data.matrix import Floats, Matrix
from binomlit.estimators.floor_ceiling import FloorCeilingEstimate
from binomlit.estimators.floor_ceiling_model import angle_of
from binomlit.fit import Fit
from binomlit.inference.prediction import count_limits
from binomlit.inference.profile import crossing
from binomlit.likelihood.links import curve


class FloorCeilingFit(Fit):
    """The fit of p = c + (d − c) F(η). Its `link` is F, and a control has η = −inf."""

    _estimate: FloorCeilingEstimate
    _design_info: AssayDesignInfo

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with the floors and ceilings, and one η for every treated row."""
        null = self._estimate.refit(np.eye(len(self.coef))[1:], np.zeros(len(self.coef) - 1))
        return self.deviance + 2 * (self._estimate.relative_loglik - null.relative_loglik)

    @cached_property
    def _leverages(self) -> Floats:
        return self._estimate.leverages()

    def marginal_effects(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, as is all else that takes p to depend on η alone."""
        raise ValueError(
            "With a natural response rate, a floor or a ceiling there are no marginal effects, "
            "means, ratios, robust errors or bootstrap. Use predict(), or limits by "
            'method="profile".'
        )

    robust = bootstrap = means = pairwise = table = plot_forest = marginal_effects

    def residuals(self, kind: str = "deviance", **options: Any) -> Any:
        """As `Fit.residuals`. A control has no working residual."""
        if kind != "working":
            return super().residuals(kind, **options)
        logs, gradients, *_ = self._estimate.terms_at(self._design_info.doses.matrix)
        slope = np.where(gradients[0, 0], np.exp(logs[0]) * gradients[0, 0], np.nan)
        response = super().residuals("response", **options)
        return response / self._design_info.data_labels.per_input_row(slope, kind)

    def plot(self, x: str | None = None, by: Any = None, **options: Any) -> Any:
        """As `Fit.plot`, against the dose by default, since η alone does not give p."""
        columns = self._design_info.columns
        return super().plot(x or columns.dose, by if x or by else columns.by, **options)

    def predict(
        self,
        new: Any = None,
        *,
        level: float = 0.95,
        method: str | None = None,
        trials: Any = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """As `Fit.predict`, at doses in the user's units, with doubt about c and d included.

        The probability includes natural response. Its limits are Wald limits for F⁻¹(p).
        """
        if method not in (None, "wald") or np.any(offset):
            raise ValueError(
                "With natural response or a ceiling, predict gives Wald limits and takes no offset."
            )
        table, estimate = super().predict(new, level=level, trials=trials), self._estimate
        X = self._design_info.doses.matrix if new is None else self._design_info.encode(new).X
        eta, rows = estimate.linear(X), table["eta"].notna().to_numpy()
        p, se, lower, upper, *normal = _band(estimate, X, self._uncertainty.quantile(level))
        eta_se = np.where(eta > -np.inf, np.sqrt(X.row_squares(estimate.cov_factor)), np.nan)
        columns = {
            "probability": p,
            "se": se,
            "lower": lower,
            "upper": upper,
            "eta": eta,
            "eta_se": eta_se,
        }
        if "trials" in table:
            sizes, ends = table["trials"].to_numpy()[rows], np.column_stack([lower, upper])
            low, high = count_limits(self._uncertainty, sizes, normal[0], normal[1], ends, level)
            columns |= {"count": sizes * p, "count_lower": low, "count_upper": high}
        table.loc[rows, list(columns)] = np.transpose(list(columns.values()))
        return table


@np.errstate(all="ignore")
def _band(estimate: FloorCeilingEstimate, X: Matrix, target: float) -> tuple[Floats, ...]:
    """p, its error and limits; then F⁻¹(p), and the error of that if the limits follow from it."""
    centre, se = estimate.quantiles(X), estimate.errors(X)[0]
    spread = np.nan_to_num(se / curve(estimate.link, centre).slope, posinf=0.0)
    p, *wald = estimate.link.probability(centre + np.outer([0, -target, target], spread))
    ends, asymptotes = np.sort(wald, axis=0), estimate.search.doses.decode(X)[1]
    # The errors hold an asymptote at 0 or 1, but no p is known to lie beyond where it may be.
    for edge, (places, outer) in enumerate(zip(asymptotes, (np.maximum, np.minimum))):
        for k in np.unique(places[estimate.asymptotes[0, places] == edge]):
            limit = asymptote_limit(estimate, k, 1 - 2 * edge, target)
            outer(ends[1 - edge], limit, out=ends[1 - edge], where=places == k)
    is_wald = (ends == wald).all(axis=0)
    return p, np.where(p, se, np.nan), *ends, centre, np.where(is_wald, spread, np.nan)


def asymptote_limit(estimate: FloorCeilingEstimate, which: int, side: int, target: float) -> float:
    """Where the root of the likelihood-ratio statistic for a floor or ceiling reaches `target`."""
    (value, se), search, edge = estimate.asymptotes[:, which], estimate.search, float(side > 0)
    if which not in search.estimated or value == edge:
        return float(value)
    on_angle = np.eye(1, len(estimate.theta), search.place_of[which])

    def distance(held: float) -> float:
        results = search.maxima([estimate.theta], on_angle, angle_of(np.clip([held], 0, 1)))
        best = estimate.criterion.relative_loglik(results[0].theta) if results else -np.inf
        return float(np.sqrt(estimate.statistic(estimate.relative_loglik - best)))

    at_edge = np.where(on_angle[0], angle_of(edge), estimate.theta)
    if estimate.criterion.relative_loglik(at_edge) > -np.inf and distance(edge) < target:
        return edge
    step = min(target * se or 10 / search.likelihood.counts.sum(), abs(edge - value) / 2)
    return crossing(distance, value, side * step, target)
