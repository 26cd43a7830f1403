"""A fit's covariance, its reference distribution, and which methods suit it (chapter 9)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binomlit.data.matrix import Floats, Mask, for_products
from binomlit.data.rows import Rows
from binomlit.errors import one_of, warn
from binomlit.fitting.estimate import Estimate
from binomlit.inference.satterthwaite import Satterthwaite

# A sandwich standard error below this share of the model's is rounding error.
COLLAPSED = 1e-6
# Missing this share of a variance would take 95% limits down to 93.7%.
MOST_UNMEASURED = 0.1
WEIGHT_NOTES = {
    "frequency": "Frequency weights: each row counts as that many rows.",
    "sampling": "Sampling weights, scaled to a mean of one. They give no likelihood, and no AIC.",
}


def tail_of(level: float) -> float:
    """The probability that lies beyond each limit."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return (1 - level) / 2


def limits_table(columns: dict[str, Any], labels: Any, method: str) -> pd.DataFrame:
    """A table of the columns that are not None, which names its method in `attrs`."""
    table = pd.DataFrame({key: one for key, one in columns.items() if one is not None}, labels)
    table.attrs["method"] = method
    return table


class Sandwich(NamedTuple):
    """A robust covariance of β, as a factor: the covariance is R R'."""

    cov_factor: Floats
    bread: Floats  # the same for the binomial model
    unmeasured: Floats  # and for the part of that in which a leverage of one leaves no residual
    clusters: int | None
    satterthwaite: Satterthwaite | None  # None without the small-sample correction

    def errors(self, variances: Callable[[Floats], Floats]) -> Floats:
        """Standard errors, with nan where there were no residuals to measure the spread by."""
        robust, model, unmeasured = map(variances, (self.cov_factor, self.bread, self.unmeasured))
        is_lost = (robust < COLLAPSED**2 * model) | (unmeasured > MOST_UNMEASURED * model)
        return np.where(is_lost, np.nan, np.sqrt(robust))

    @property
    def is_lost(self) -> Mask:
        """The coefficients whose errors cannot be measured."""
        return np.isnan(self.errors(lambda factor: np.vecdot(factor, factor)))

    @property
    def name(self) -> str:
        plain, corrected = ("CR1", "CR2") if self.clusters else ("HC0", "HC2")
        return corrected if self.satterthwaite else plain


@dataclass(frozen=True)
class Uncertainty:
    """An estimate, with the covariance that the user chose for it."""

    estimate: Estimate
    sandwich: Sandwich | None = None

    @property
    def cov_factor(self) -> Floats:
        return self.estimate.cov_factor if self.sandwich is None else self.sandwich.cov_factor

    @property
    def df(self) -> float | None:
        """The degrees of freedom of Student's t, if the dispersion was estimated and is in use."""
        return self.estimate.t_df if self.sandwich is None else None

    @property
    def satterthwaite(self) -> Satterthwaite | None:
        """What gives each combination degrees of freedom of its own, if it has them."""
        return None if self.sandwich is None else self.sandwich.satterthwaite

    def degrees(self, gradients: Floats) -> Any:
        """The degrees of freedom of the combinations of β in the rows; inf for the normal."""
        return (
            self.satterthwaite.of_contrasts(gradients) if self.satterthwaite else self.df or np.inf
        )

    def errors(self, gradients: Floats) -> Floats:
        """Standard errors of the combinations of β in the rows."""
        weights = for_products(gradients)  # a row often picks out one coefficient of thousands
        errors = self.errors_from(lambda factor: np.square(weights @ factor).sum(axis=1))
        if self.estimate.on_boundary:
            # What the boundary fixes has no standard error, rather than one of zero.
            noise = np.abs(gradients) @ self.estimate.negligible_errors()
            errors[np.linalg.norm(weights @ self.estimate.cov_factor, axis=1) <= noise] = np.nan
        return errors

    def errors_from(self, variances: Callable[[Floats], Floats]) -> Floats:
        """The same, given a function from a covariance's factor to the combinations' variances."""
        return (
            self.sandwich.errors(variances)
            if self.sandwich
            else np.sqrt(variances(self.estimate.cov_factor))
        )

    def quantiles(self, level: float, rows: Rows) -> Any:
        """How many standard errors the Wald interval of each row's η extends to either side."""
        df = self.satterthwaite.of_rows(rows) if self.satterthwaite else None
        return self.estimate.wald_scale * self.quantile(level, df)

    def quantile(self, level: float, df: Any = None) -> Any:
        """The bound on |z| or |t| that holds with that probability. A robust fit needs `df`."""
        return -special.stdtrit((self.df or np.inf) if df is None else df, tail_of(level))

    def p_value(self, statistic: Floats, df: Any) -> Floats:
        """Two-sided, for a z or t statistic with the `df` that `degrees` gives."""
        return 2 * special.stdtr(df, -np.abs(statistic))

    def choose(self, argument: str, asked: str | None) -> str:
        """The "method" or "test" asked for, if it suits the fit; for None, the best that does."""
        known = {"method": ("profile", "wald"), "test": ("f", "lrt", "rao", "wald")}[argument]
        objections: dict[Any, Any] = {name: self.estimate.objection(name) for name in known}
        # Sampling weights bring a sandwich with them, and are the deeper reason.
        if self.sandwich is not None and self.estimate.weight_kind != "sampling":
            robust = "it rests on the likelihood, and would ignore the robust errors"
            objections |= {name: robust for name in known if name != "wald"}
        suited = [name for name in known if not objections[name]]
        if one_of((*known, None), asked, argument) and objections[asked]:
            raise ValueError(
                f"{argument}={asked!r} does not suit this fit: {objections[asked]}. "
                f"Use {' or '.join(map(repr, suited))}."
            )
        return asked or suited[0]

    def describe(self, method: str) -> str:
        """The name of an interval method as it applies to this fit."""
        name = "Wald" if method == "wald" else self.estimate.profile_name
        if self.sandwich is not None:
            df = " with Satterthwaite's df" * (self.satterthwaite is not None)
            return f"{name}, from {self.sandwich.name} errors{df}"
        return name if self.df is None else f"{name}, with t on {self.df:,.10g} df"

    def notes(self) -> Iterator[str]:
        """What a summary should say of robust errors and of weights."""
        if self.estimate.weight_kind:
            yield WEIGHT_NOTES[self.estimate.weight_kind]
        if (sandwich := self.sandwich) is not None:
            units = f"{sandwich.clusters:,} clusters" if sandwich.clusters else "independent rows"
            is_few = sandwich.satterthwaite is None and 0 < (sandwich.clusters or 0) < 30
            yield (
                f"Robust standard errors ({sandwich.name}), from {units}."
                + " With so few, they tend to be too small." * is_few
            )

    def caution(self) -> None:
        """Warn where results built on standard errors would look ordinary, and are not."""
        if self.estimate.on_boundary:
            warn(
                "The maximum lies on the boundary p = 1, where the estimates are not normally "
                "distributed and standard errors can mislead. Prefer profile intervals and "
                "likelihood-ratio tests."
            )
