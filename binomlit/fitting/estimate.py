"""What a fitting method found, in the form that every later question reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from binomlit.data.grouping import Grouping
from binomlit.data.matrix import Floats, Indices, Matrix
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError
from binomlit.fitting.newton import Objective
from binomlit.fitting.rank import Basis
from binomlit.likelihood.binomial import Likelihood, deviances, log_masses
from binomlit.likelihood.links import Link, LinkTerms

Kind = TypeVar("Kind", bound="Estimate")


class Criterion(Objective, Protocol):
    """An objective whose values are compared, in intervals and tests."""

    def relative_loglik(self, theta: Floats, /) -> float:
        """The value up to a constant, in a form whose differences keep their digits."""


class Refit(NamedTuple):
    """The best that the criterion can do under a hypothesis."""

    beta: Floats
    relative_loglik: float
    theta: Floats | None  # a start for a nearby hypothesis


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """A finite estimate with binomial variation. Other kinds override what differs.

    Each kind declares what it is and what it can answer, in the members from `description` to
    `notes`. The strings `method` and `overdispersion` only repeat what the user asked for.
    """

    is_bias_reduced: ClassVar[bool] = False
    profile_name: ClassVar[str] = "profile likelihood"
    separation_advice: ClassVar[str] = 'For finite estimates use method="firth".'
    noise: ClassVar[float] = 0.0  # in a refit's value, where the criterion is not exact
    variance_parameter_count: ClassVar[int] = 0  # of the parameters in θ, those that leave p alone

    description: str = "maximum likelihood"
    method: str = "ml"
    rows: Rows  # as they were given
    link: Link
    criterion: Criterion  # what was maximised, as a function of θ
    theta: Floats  # working coefficients, then any other parameters
    basis: Basis
    cov_factor: Floats  # the covariance of β is this times its transpose, dispersion included
    iterations: int = 0
    separation: Any = None
    active_set: Indices = field(default_factory=lambda: np.zeros(0, np.intp))  # rows held at p = 1
    rivals: tuple[Any, ...] = ()  # lower local maxima
    overdispersion: str | None = None
    dispersion: float = 1.0
    rho: float | None = None
    rho_se: float | None = None
    t_df: float | None = None  # of Student's t, where the scale of the errors was estimated
    weight_kind: str | None = None
    groupings: tuple[Grouping, ...] = ()  # strata, or the factors of random effects
    likelihood_name: str = "full"  # log-likelihoods that differ in this cannot be compared

    @property
    def parameter_count(self) -> int:
        return len(self.theta)

    @cached_property
    def observation_count(self) -> int:
        return round(self.rows.total(lambda block: self.repeats(block).sum()))

    @property
    def df_resid(self) -> int:
        return self.observation_count - self.parameter_count

    @property
    def has_extra_parameters(self) -> bool:
        """Whether θ holds more than the coefficients: a correlation, say, or a natural rate."""
        return self.parameter_count > len(self.basis.transform) - len(self.basis.aliased)

    @property
    def has_likelihood(self) -> bool:
        """Whether the counts are given a distribution, and not just a mean and a variance."""
        return self.t_df is None and self.weight_kind != "sampling"

    @property
    def is_at_infinity(self) -> bool:
        """Whether separation has sent some rows to the link's limits."""
        return self.separation is not None and not self.is_bias_reduced

    @property
    def on_boundary(self) -> bool:
        return len(self.active_set) > 0

    @property
    def penalised_loglik(self) -> float | None:
        """What was maximised, if that was the log-likelihood plus a penalty."""
        return None

    @property
    def loglik(self) -> float:
        """With the binomial coefficients, and without any penalty."""
        return float(self.rows.total(lambda block: self.log_masses(block).sum()))

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a model with one probability for each row."""
        return float(self.rows.total(lambda block: self.deviances(block).sum()))

    def objection(self, question: str) -> str | None:
        """Why the question does not suit this estimate, or None.

        It is a method ("profile", "f", "lrt", "rao" or "wald"), or what a call needs: "risks",
        a p for each row, or "independence" of the rows.
        """
        if question == "independence" and self.groupings:
            return "it needs a likelihood of independent rows, and this one ties those of a group"
        if question in ("profile", "f", "lrt", "rao") and self.weight_kind == "sampling":
            return "it rests on the likelihood, and sampling weights give none"
        if question == "f" and self.t_df is None:
            return "the F test is for an estimated dispersion, as in overdispersion='quasi'"
        if question == "rao" and (self.is_bias_reduced or self.has_extra_parameters):
            return "the score test is for the unpenalised binomial score"
        return None

    def notes(self, number: Callable[[float], str]) -> Iterator[str]:
        """What a summary says of the parameters besides β, each written by `number`."""
        if self.rho is not None:
            se = f" (se {number(self.rho_se)})" if self.rho_se and self.rho_se > 0 else ""
            size = number(self.rho) + se if self.rho else "0, its boundary: the fit is binomial"
            yield f"Correlation within a group: rho = {size}."
        elif self.t_df is not None:
            yield f"Dispersion {number(self.dispersion)}, from Pearson's statistic."

    def recast(self, kind: type[Kind], **changes: Any) -> Kind:
        """An estimate of another kind, with the changes and otherwise the fields of this one."""
        names = (entry.name for entry in fields(kind) if entry.name not in changes)
        return kind(**{name: vars(self)[name] for name in names if name in vars(self)}, **changes)

    @cached_property
    def beta(self) -> Floats:
        """Finite coefficients for computing η, with zero on aliased columns."""
        transform = self.basis.transform
        return transform @ self.theta[: transform.shape[1]]

    @property
    def coef(self) -> Floats:
        """The coefficients as they are reported."""
        coef = self.beta.copy()
        if self.basis.aliased:
            coef[list(self.basis.aliased)] = np.nan
        return coef

    @property
    def wald_scale(self) -> float:
        """The factor on t in a Wald limit, where the standard errors are known to be biased low."""
        return 1.0

    @property
    def relative_loglik(self) -> float:
        """The maximum of the criterion, on the scale of `refit`."""
        return self.criterion.relative_loglik(self.theta)

    def is_concave(self, depth: float) -> bool:
        """Whether the criterion is smooth and concave in θ to that depth below its maximum."""
        is_smooth = not (self.link.has_floor_or_ceiling or self.on_boundary)
        return isinstance(self.criterion, Likelihood) and self.link.concave and is_smooth

    def standard_errors(self, cov_factor: Floats) -> Floats:
        """nan for a coefficient that is not finite, or that the boundary p = 1 holds fixed."""
        errors = np.sqrt(np.vecdot(cov_factor, cov_factor))
        if self.on_boundary:
            errors[np.linalg.norm(self.cov_factor, axis=1) <= self.negligible_errors()] = np.nan
        return np.where(np.isfinite(self.coef), errors, np.nan)

    def negligible_errors(self) -> Floats:
        """For each coefficient, a standard error that is mere rounding, whatever its units."""
        scale = self.rows.column_scale()
        largest = min((np.linalg.norm(self.cov_factor, axis=1) * scale).max(), 1.0)
        return 1e-12 * largest / np.where(scale > 0, scale, 1.0)

    def linear(self, X: Matrix) -> Floats:
        """x'β for rows that the fit need not have seen: nan where the data do not determine it."""
        values = X.times(self.beta)
        null_space = self.basis.null_space
        if null_space is not None:
            noise = 1e-9 * (X.column_scale() @ np.abs(null_space))
            values[(np.abs(X.times(null_space.T)) > noise[:, None]).any(axis=0)] = np.nan
        return values

    def eta(self, block: Block) -> Floats:
        """η for a block of `rows`."""
        if block.used.all():
            return block.eta(self.beta)
        return np.where(block.used, block.X.times(self.beta), self.linear(block.X)) + block.offsets

    @np.errstate(all="ignore")
    def terms(self, block: Block) -> LinkTerms:
        """The link's terms for a block of `rows`. A row at infinite η has no derivatives."""
        eta = self.eta(block)
        terms = self.link.terms(eta)
        finite = np.isfinite(eta)
        if finite.all():
            return terms
        derivatives = (np.where(finite, term, 0.0) for term in terms[2:])
        return LinkTerms(*self.link.log_probabilities(eta), *derivatives)

    def log_masses(self, block: Block) -> Floats:
        """Each row's weighted log-likelihood; nan for a method that has none."""
        if not self.has_likelihood:
            return np.full(block.X.shape[0], np.nan)
        return log_masses(block, self.link, self.eta(block))

    def deviances(self, block: Block) -> Floats:
        """Each row's weighted deviance, not divided by the dispersion."""
        return self.deviances_at(block, self.eta(block))

    def deviances_at(self, block: Block, eta: Floats) -> Floats:
        binomial = deviances(block, self.link, eta)
        return binomial / self.variance_factor(block.trials) if self.rho else binomial

    def deviance_on(self, rows: Rows, beta: Floats) -> float:
        """The deviance of other columns at the same ρ. `beta` fits them under Williams' weights."""
        return float(rows.total(lambda b: self.deviances_at(b, b.eta(beta)).sum()))

    def repeats(self, block: Block) -> Floats:
        """How many observations each row stands for: none, one, or its frequency weight."""
        once = block.used.astype(float)
        return block.weigh(once) if self.weight_kind == "frequency" else once

    def require_weight_kind(self, what: str) -> None:
        """Ask what the weights mean, if they could be repeats and `what` depends on it."""

        def above_one_and_fractional(block: Block) -> Indices:
            weights = block.weigh(block.used.astype(float))
            return np.count_nonzero([weights > 1, weights % 1], axis=1)

        above_one, fractional = self.rows.total(above_one_and_fractional)
        if self.weight_kind is None and above_one and not fractional:
            raise DataError(
                f"The weights are whole numbers, and {what} depends on what they mean. Fit with "
                "weight_kind='frequency' if each counts repeats of its row, or with "
                "weight_kind='sampling' if they are survey or inverse-probability weights."
            )

    def variance_factor(self, trials: Floats) -> Floats:
        """Var(y) over the binomial m p (1 − p), apart from the dispersion.

        Implements: correlated-variance (chapter 11).
        """
        return 1 + (trials - 1) * (self.rho or 0.0)

    def statistic(self, loss: float) -> float:
        """The likelihood-ratio statistic where the criterion lies this far below its maximum."""
        return max(2 * loss, 0.0) / self.dispersion

    def whole_criterion(self) -> tuple[Criterion, Floats, Floats]:
        """The criterion of every row, separated or not; the transform to β; and a finite θ."""
        return self.criterion, self.basis.transform, self.theta

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """Maximise the criterion subject to contrasts @ β = values. `start` is a θ nearby.

        Each kind that maximises something has a way of its own.
        """
        raise ValueError(
            f"method={self.method!r} solves an equation and has no likelihood to profile. "
            'Use Wald intervals and tests, or method="firth".'
        )
