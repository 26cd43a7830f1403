"""A `Fit` whose answers allow for a floor and a ceiling (chapter 12)."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from binomlit.assays.design_info import AssayDesignInfo
from binomlit.data.matrix import Floats
from binomlit.data.rows import Rows
from binomlit.estimators.floor_ceiling import FloorCeilingEstimate
from binomlit.estimators.floor_ceiling_model import angle_of
from binomlit.fit import Fit
from binomlit.inference.prediction import requested_rows, tabulate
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
        estimate, uncertainty = self._estimate, self._uncertainty
        rows, counts, labels, _ = requested_rows(
            estimate.rows, self._design_info, new, trials, None
        )
        p, se, lower, upper, centre, spread = _band(estimate, rows, uncertainty.quantile(level))
        eta = rows.column(lambda block: estimate.linear(block.X))
        eta_se = rows.column(lambda block: uncertainty.errors_from(block.X.row_squares))
        columns = {
            "probability": p,
            "se": se,
            "lower": lower,
            "upper": upper,
            "eta": centre,  # a future count needs F⁻¹(p) here, and not the line's η
            "eta_se": np.where(eta > -np.inf, eta_se, np.nan),
        }
        table = tabulate(
            uncertainty, columns, counts, spread, level, labels, uncertainty.describe("wald")
        )
        table["eta"] = labels.per_input_row(eta, "eta")
        return table


@np.errstate(all="ignore")
def _band(estimate: FloorCeilingEstimate, rows: Rows, target: float) -> tuple[Floats, ...]:
    """p, its error and limits; then F⁻¹(p), and the error of that if the limits follow from it."""
    centre, se = rows.column(estimate.eta), rows.column(lambda b: estimate.errors(b.X)[0])
    spread = np.nan_to_num(se / curve(estimate.link, centre).slope, posinf=0.0)
    p, *wald = estimate.link.probability(centre + np.outer([0, -target, target], spread))
    ends = np.sort(wald, axis=0)
    asymptotes = rows.column(lambda block: estimate.search.doses.decode(block.X)[1])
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
