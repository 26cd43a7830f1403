"""`dose_response`, and the `Assay` that it returns, which hands on each question (chapter 12)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from binomlit.assays.curves import LINKS, Curves, Heterogeneity, fit_curves
from binomlit.assays.design_info import SCALES, Columns, read_assay
from binomlit.assays.effective_doses import (
    NOT_PARALLEL,
    Parallelism,
    compare_links,
    effective_doses,
    parallelism,
    potencies,
)
from binomlit.assays.fit import asymptote_limit
from binomlit.assays.report import AssayReport, cautions, without_curves, write_report
from binomlit.assays.spearman_karber import spearman_karber_doses
from binomlit.data.matrix import Floats
from binomlit.data.table import Table
from binomlit.errors import DataError, NoMaximumError, SeparationWarning, one_of, warn
from binomlit.estimators.floor_ceiling_model import Doses
from binomlit.estimators.methods import OVERDISPERSIONS
from binomlit.estimators.quasi import binomial_fit
from binomlit.fit import Fit
from binomlit.likelihood.links import Link

# Fewer controls than this can all respond by chance, and leave a curve that can still be fitted.
TELLING_CONTROLS = 10


def dose_response(
    data: Any,
    successes: str = "dead",
    trials: str | int | None = None,
    dose: str = "dose",
    by: str | None = None,
    parallel: bool = False,
    link: Any = "probit",
    scale: str = "log10",
    overdispersion: str | None = "auto",
    *,
    floor: float | str | None = None,
    ceiling: float | str | None = None,
    missing: str = "raise",
) -> "Assay":
    """Analyse a quantal assay: curves, effective doses, controls, potency and a figure.

    The model is p = c + (d − c) F(a + b x), where x is the dose on the chosen scale. The floor c
    is the natural response rate, and d is the ceiling (chapter 12).

    Parameters
    ----------
    data : pandas or Polars DataFrame
        One row for each batch of subjects, or for each subject. It is not changed.
    successes, dose : str
        The columns of the number that responded, and of the dose in any unit. On a log scale,
        rows at dose 0 are controls, with p = c.
    trials : str or int, optional
        The column of the number treated, or one number for every row, as in ``trials=20``.
        Leave it out for 0/1 rows.
    by : str, optional
        A column of groups, each of which gets a curve. At most 100 groups. A control whose
        label is blank, or is that of no treated row, belongs to no curve.
    parallel : bool
        Whether the groups share one slope.
    link : str, SymPy expression or Link
        F: "probit", "logit", "cloglog", "loglog" or "cauchit"; or F as an expression in η.
    scale : {"log10", "log", "linear"}
        Use "linear" for doses that are logarithms already.
    overdispersion : {"auto", None, "quasi", "williams", "betabinomial"}
        "auto" applies Finney's heterogeneity factor if Pearson's test has p < 0.15. Both leave
        out the batches near 0% and 100%, which say little of it. "quasi" always applies the
        dispersion of `glm`, from all the batches, and None applies nothing. The last two choices
        need curves that run from 0 to 1.
    floor : float, "estimate" or "shared", optional
        By default the controls give it. A group with its own controls has its own floor, and
        controls that belong to no curve serve the groups that have none. Any other floor is zero;
        "estimate" estimates those too, from the doses alone. "shared" estimates one floor for
        all the groups. A number fixes it, as for the guessing rate of a forced choice.
    ceiling : float or "estimate", optional
        By default one. "estimate" gives each group its own, as for lapses or for dead seeds.
    missing : {"raise", "drop"}
        What to do with a row that misses a value.

    Returns
    -------
    Assay
        It prints as a report. Where no curve fits best, as when fewer than two doses give a
        partial response, there is a `SeparationWarning`, and the report says what is left.

    Raises
    ------
    DataError
        For a bad record, a negative dose on a log scale, a single dose, or a response that falls
        from the level of the controls.

    Examples
    --------
    >>> import binomlit as bl
    >>> moths = bl.datasets.load("budworm")
    >>> assay = bl.dose_response(moths, "dead", "total", "dose", by="sex")
    >>> assay.effective_dose(0.5)["dose"].round(1).to_dict()
    {('F', 0.5): 9.9, ('M', 0.5): 4.7}
    >>> task = {"contrast": [0.5, 1, 2, 4, 8, 16], "right": [21, 23, 28, 34, 39, 39], "n": 40}
    >>> assay = bl.dose_response(task, "right", "n", "contrast", link="logit", floor=0.5)
    >>> assay.effective_dose(0.5)["dose"].round(2).item()  # 75% correct
    2.45
    """
    one_of(("auto", *OVERDISPERSIONS), overdispersion, "overdispersion")
    if one_of((True, False), parallel, "parallel") and by is None:
        raise ValueError("parallel=True needs by=, the column of the groups that share a slope.")
    floor, ceiling = (
        _asymptote("floor", floor, "estimate", "shared"),
        _asymptote("ceiling", ceiling, "estimate"),
    )
    low, high = (v if isinstance(v, float) else end for end, v in enumerate((floor, ceiling)))
    if low >= high:
        raise ValueError(f"The floor must lie below the ceiling; got {low:g} and {high:g}.")
    curve, columns = Link.named(link), Columns(successes, trials, dose, by)
    design_info = read_assay(
        Table(data),
        columns,
        SCALES[one_of(SCALES, scale, "scale")],
        bool(parallel),
        missing,
        floor,
        ceiling,
    )
    _require_a_curve(design_info.doses)
    if design_info.doses.description and overdispersion in ("williams", "betabinomial"):
        raise ValueError(
            f"overdispersion={overdispersion!r} is not available with a natural response rate, "
            'a floor or a ceiling. Use "quasi", which is the heterogeneity factor.'
        )
    curves = fit_curves(design_info, curve, overdispersion)
    if reasons := " ".join(without_curves(curves)):
        warn(reasons, SeparationWarning)
    for caution in cautions(curves):
        warn(caution)
    return Assay(curves)


@dataclass(frozen=True, eq=False, repr=False)
class Assay:
    """What `dose_response` returns. It prints as its `report`.

    Throughout, q is a share of the way from the floor to the ceiling, so that 0.5 gives the ED50
    (or LD50, or LC50). Limits use Student's t where the heterogeneity factor applies.
    """

    _curves: Curves

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @cached_property
    def fit(self) -> Fit:
        """The regression behind the curves. Its `predict` takes doses in the user's units.

        If some group has no curve, this is the binomial fit with infinite coefficients; or, with
        a floor or a ceiling, it raises `NoMaximumError`.
        """
        curves, doses = self._curves, self._curves.design_info.doses
        if curves.doses.levels != doses.levels:
            self._require_curves(not doses.description)
            curves = replace(curves, doses=doses, estimate=binomial_fit(doses.rows, curves.link))
        return curves.fit

    @property
    def natural_rate(self) -> Any:
        """The floor c, or chance of a response with no dose. A Series if groups have their own."""
        return self._by_group(self._curves.asymptotes[0], 0, "natural_rate")

    @property
    def natural_rate_se(self) -> Any:
        """Its standard error; nan where c is zero or was fixed."""
        return self._by_group(self._curves.asymptotes[1], 0, "natural_rate_se")

    @property
    def ceiling(self) -> Any:
        """The ceiling d, which the response tends to. A Series if groups have their own."""
        return self._by_group(self._curves.asymptotes[0], 1, "ceiling")

    def natural_rate_limits(self, level: float = 0.95) -> Any:
        """Profile likelihood limits for c, which hold at the boundary c = 0 too.

        They are a pair; or a DataFrame of `lower` and `upper`, if groups have their own floors.
        """
        curves, design_info = self._curves, self._curves.design_info
        if not np.isnan(design_info.doses.asymptotes[floors := design_info.doses.ends[0]]).any():
            raise ValueError(
                "The natural rate was not estimated: it was fixed, or the assay has no controls."
            )
        self._require_curves(curves.estimate)
        target = curves.uncertainty.quantile(level)
        limits = {
            k: tuple(asymptote_limit(curves.estimate, k, side, target) for side in (-1, 1))
            for k in set(floors)
        }
        table = pd.DataFrame([limits[k] for k in floors], design_info.groups, ["lower", "upper"])
        return table if len(limits) > 1 else limits[floors[0]]

    @property
    def heterogeneity(self) -> Heterogeneity | None:
        """Pearson's test and the factor. None on 0/1 rows, or with too few batches that count."""
        return self._curves.heterogeneity

    def effective_dose(
        self, q: Any = 0.5, level: float = 0.95, method: str = "fieller"
    ) -> pd.DataFrame:
        """The doses at which F(η) = q, in the user's units.

        Parameters
        ----------
        q : float or sequence of float
            Between 0 and 1.
        method : {"fieller", "profile", "delta"}
            Of the limits. If the slope could be zero at this level, the first two are −inf and inf
            (0 and inf on a log scale). The third never says so. Near an estimated ceiling that
            the data do not pin down, as for an ED90 with lapses, prefer "profile".

        Returns
        -------
        DataFrame
            By q, or by group and q: `dose`, its `se` by the delta method, `lower`, `upper`, and
            `extrapolated`, which marks a dose outside those that the group was given. A group
            with no curve is nan; if no group has one, `NoMaximumError` says why.

        Examples
        --------
        >>> import binomlit as bl
        >>> assay = bl.dose_response(bl.datasets.load("rotenone"), "affected", "total", "dose")
        >>> assay.effective_dose([0.5, 0.99]).round(2).reset_index()
              q   dose    se  lower  upper  extrapolated
        0  0.50   4.85  0.25   4.36   5.35         False
        1  0.99  17.28  2.57  13.57  25.03          True
        """
        self._require_curves(self._curves.estimate)
        return effective_doses(self._curves, _shares(q), level, method)

    @cached_property
    def parallelism(self) -> Parallelism | None:
        """The test that the groups share a slope. None unless two have a slope of their own."""
        return parallelism(self._curves)

    def relative_potency(
        self,
        reference: Any = None,
        level: float = 0.95,
        method: str | None = None,
        *,
        q: float | None = None,
    ) -> pd.DataFrame:
        """The reference group's dose over the dose with the same effect in each other group.

        It is one number only if the lines are parallel. So it comes from the fit with one slope,
        whatever `parallel` was, and there is a warning if the data reject that.

        Parameters
        ----------
        reference : optional
            One of the groups. By default the first, in sorted order.
        method : {None, "fieller", "profile", "delta"}
            Fieller's by default.
        q : float, optional
            Compare the assay's own curves at this one response instead, by the delta method.
            This is the lethal dose ratio, and needs no parallel lines.

        Returns
        -------
        DataFrame
            By group: `potency`, `se`, `lower` and `upper`. On a linear scale parallel lines lie a
            fixed distance apart, so the first column is `shift`, a difference of doses.

        Examples
        --------
        >>> import binomlit as bl
        >>> assay = bl.dose_response(bl.datasets.load("budworm"), "dead", "total", "dose", "sex")
        >>> assay.relative_potency("F").round(2).reset_index()
          sex  potency    se  lower  upper
        0   M     2.05  0.45   1.34   3.21
        """
        if q is not None:
            if method not in (None, "delta") or np.ndim(q):
                raise ValueError(
                    "With q=, give one proportion. Its limits are by the delta method."
                )
            return potencies(self._curves, reference, level, "delta", _shares(q))
        table = potencies(
            self._curves.with_slopes(parallel=True), reference, level, method or "fieller"
        )
        if self.parallelism and self.parallelism.p_value < NOT_PARALLEL:
            warn(
                f"The lines are not parallel (p = {self.parallelism.p_value:.2g}), so no one "
                "potency holds at every response. Pass q=0.5 to compare the groups at their ED50."
            )
        return table

    def compare_links(self, links: Sequence[Any] = LINKS, q: Any = (0.5, 0.9)) -> pd.DataFrame:
        """The binomial fit under each link, best first; nan where some group has no curve.

        The columns are `deviance`, `aic`, `delta_aic`, the `p_value` of Pearson's test, and the
        effective doses at `q`, which show whether the choice matters.
        """
        several = [links] if isinstance(links, str) or not np.iterable(links) else links
        return compare_links(self._curves.design_info, map(Link.named, several), _shares(q))

    def spearman_karber(self, level: float = 0.95, trim: float | None = None) -> pd.DataFrame:
        """The ED50 with no link assumed, as the trimmed mean of the tolerances.

        The proportions are first made monotone, and corrected for the floor and the ceiling by
        Abbott's formula. An estimated floor is here the response of the controls, or else at the
        lowest dose, and an estimated ceiling is that at the highest. `trim` is the share cut from
        each tail: by default, the least the data allow. The heterogeneity factor comes from
        batches that had the same dose, and by default applies if their test has p < 0.3. Without
        replicates the errors are binomial.

        Returns
        -------
        DataFrame
            `dose`, `se`, `lower`, `upper` and `trim`, for each group. The dose is nan if the
            response does not span the trim, and its error is nan if no response is partial.
        """
        return spearman_karber_doses(self._curves, level, trim)

    def report(
        self, q: Any = (0.5, 0.9), level: float = 0.95, method: str = "fieller"
    ) -> AssayReport:
        """Tables and notes that print as text, show in a notebook, and export for a manuscript."""
        return write_report(self._curves, self.parallelism, _shares(q), level, method)

    summary = report

    def plot(
        self,
        q: Any = 0.5,
        level: float = 0.95,
        method: str = "fieller",
        ax: Any = None,
    ) -> Any:
        """The data, each curve with its band, and the effective doses at `q` with their limits.

        Each row is a point whose area follows its trials; 0/1 rows are added up by dose. It
        draws on `ax`, or else on a new pyplot figure, which ``plt.show()`` or ``savefig`` puts out.
        """
        from binomlit.assays.figure import draw

        return draw(self._curves, _shares(() if q is None else q), level, method, ax)

    def _by_group(self, asymptotes: Floats, end: int, name: str) -> Any:
        places, groups = self._curves.design_info.doses.ends[end], self._curves.design_info.groups
        values = asymptotes[places]
        return pd.Series(values, groups, name=name) if np.ptp(places) else float(values[0])

    def _require_curves(self, are_enough: Any) -> None:
        if not are_enough:
            raise NoMaximumError(" ".join(without_curves(self._curves)))


def _shares(q: Any) -> Floats:
    shares = np.atleast_1d(np.asarray(q, dtype=float))
    if shares.ndim > 1 or not ((shares > 0) & (shares < 1)).all():
        raise ValueError(f"q must lie between 0 and 1, such as 0.9 for the ED90; got {q!r}.")
    return shares


def _asymptote(name: str, value: Any, *words: str) -> Any:
    is_share = isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
    if not (is_share or (isinstance(value, str | None) and value in (None, *words))):
        choices = " or ".join(map(repr, words))
        raise ValueError(f"{name} must be a proportion from 0 to 1, or {choices}; got {value!r}.")
    return float(value) if is_share else value


def _require_a_curve(doses: Doses) -> None:
    """Refuse an assay to which no curve of this family could apply."""
    if all(len(one.x) == 1 for one in doses.series):
        raise DataError(
            f"Only one dose was tested{' in each group' * (len(doses.levels) > 1)}"
            f"{', beside the controls' * bool(doses.controls.any())}. "
            "A curve needs two or more. To compare the proportions, use glm."
        )
    responses, others = doses.controls.sum(axis=0)
    y, f = doses.successes.sum() - responses, doses.failures.sum() - others
    remedy = (
        "If the column counts survivors, give the number affected instead. "
        'To fit a falling curve, pass scale="linear" or leave out the controls.'
    )
    if responses * f > others * y and sum(one.trend for one in doses.series) < 0:
        raise DataError(
            "The response is higher in the controls than at the doses, and falls as the dose "
            f"rises, so it is not an effect of the dose added to a natural rate. {remedy}"
        )
    if responses and not others and (responses >= TELLING_CONTROLS or not f):
        raise DataError(
            f"All {responses:,.0f} controls responded, which leaves nothing for a dose to do. "
            + remedy
        )
