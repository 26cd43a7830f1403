"""Conditional logistic regression: maximum likelihood given each stratum's total (chapter 16)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from binomlit.data.grouping import Grouping
from binomlit.data.matrix import Dense, Floats, Mask, Matrix, Sparse
from binomlit.data.rows import Block, Rows
from binomlit.errors import AliasWarning, DataError, FitError, warn
from binomlit.estimators.conditional_likelihood import ConditionalLikelihood
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Estimate, Refit
from binomlit.fitting.information import ascent_step, conditioned_factor
from binomlit.fitting.mle import limits
from binomlit.fitting.newton import FEW_ITERATIONS, LAST_STEP, Maximum, certified_factor, maximise
from binomlit.fitting.rank import Basis
from binomlit.fitting.separation.decision import LOGIT, Separation, find_cone
from binomlit.fitting.subsample import gathered
from binomlit.likelihood.binomial import Likelihood
from binomlit.likelihood.mass import saturated_log_mass

CONSTANT = (
    "Constant within every stratum that has both outcomes: {}. The strata already allow for such a "
    "term, so it has no coefficient, though its interaction with a term that varies has one."
)


def conditional(
    rows: Rows,
    likelihood: Likelihood,
    strata: Grouping,
    names: Sequence[str],
    weight_kind: str | None = None,
) -> Estimate:
    """The conditional estimate. Of `likelihood`, the binomial one, only the link is needed."""
    if not likelihood.link.canonical:
        raise ValueError(
            f"strata() needs the logit link. Under the {likelihood.link.name} link a stratum's "
            "total is not sufficient for its intercept, so conditioning on it does not remove "
            f"that. Use link='logit', or a random intercept, (1 | {strata.factor})."
        )
    lengths = np.sqrt(rows.total(lambda b: b.X.gram(b.used.astype(float)).diagonal()))
    whole = ConditionalLikelihood.of(
        as_counts(rows, weight_kind), strata.codes, np.arange(rows.count), lengths
    )
    if not len(whole.strata):
        raise DataError(
            f"No stratum of {strata.factor!r} has both a success and a failure, so the totals "
            "leave nothing to compare. Each matched set needs a label that all its rows share."
        )
    if constant := np.compress(whole.column_scale == 0, names).tolist():
        warn(CONSTANT.format(", ".join(constant)), AliasWarning)
    maximum, separation = conditional_maximum(whole), None
    overlap: Any = maximum.likelihood
    if maximum.cone is not None:
        separation = Separation(
            "quasi-complete" if len(overlap.positions) else "complete",
            _signs(maximum.cone, np.eye(len(names))),
            np.setdiff1d(whole.positions, overlap.positions),
        )
    return ConditionalEstimate(
        description="conditional maximum likelihood",
        likelihood_name="conditional",
        rows=rows,
        link=likelihood.link,
        groupings=(strata,),
        criterion=overlap,
        theta=maximum.theta,
        basis=maximum.basis,
        cov_factor=maximum.basis.transform @ maximum.cov_factor,
        iterations=maximum.iterations,
        separation=separation,
        likelihood=whole,
        cone=maximum.cone,
        constant=constant,
    )


def as_counts(rows: Rows, weight_kind: str | None) -> Block:
    """All the rows as one dense block, with the repeats of each added into its counts."""
    if weight_kind != "frequency" and rows.total(
        lambda b: (b.weigh(b.trials) != b.trials * b.used).sum()
    ):
        raise DataError(
            "Conditioning counts the ways in which the trials could have fallen, so its only "
            "weights are repeats of a row. If these are, fit with weight_kind='frequency'. That "
            "repeats a row within any stratum: to repeat the whole stratum, copy its rows under "
            "a new label."
        )
    return gathered(rows)


@np.errstate(all="ignore")
def conditional_maximum(
    likelihood: ConditionalLikelihood, may_be_separated: bool = True
) -> Maximum:
    """The steps of an ordinary fit: rank, start, Newton, and the proof that the maximum exists."""
    basis = likelihood.basis()
    criterion: Any = likelihood if basis.is_plain else likelihood.with_columns(basis.transform)
    # Start where the columns cancel as much of the offset as they can.
    X, offset = criterion.block.X, criterion.block.offset
    start = -ascent_step(X.gram(np.ones(X.shape[0])), X.transpose_times(offset))
    theta, point, converged, iterations = maximise(criterion, start, FEW_ITERATIONS, LAST_STEP)
    term_scale = likelihood.column_scale @ np.abs(basis.transform)
    factor, is_proved = certified_factor(point, criterion.column_scale, term_scale)
    if converged and is_proved:
        return Maximum(criterion, basis, theta, factor, iterations)

    if may_be_separated and (separation := _recession_cone(likelihood, basis)):
        limit = conditional_maximum(likelihood.keep(separation[1]), may_be_separated=False)
        return limit._replace(
            basis=basis._replace(transform=limit.basis.transform), cone=separation[0]
        )

    # The maximum exists, but a far row can make it slow to reach.
    theta, point, converged, more = maximise(criterion, theta, 300)
    factor, is_conditioned = conditioned_factor(point.information)
    if not (converged and is_conditioned):
        raise FitError(
            "The strata are not separated, but no conditional estimate could be settled. Look for "
            "extreme values in the columns and the offset."
        )
    return Maximum(criterion, basis, theta, factor, iterations + more)


def _recession_cone(likelihood: ConditionalLikelihood, basis: Basis) -> tuple[Any, Mask] | None:
    """The directions that put no control above a case of its stratum, and the rows that overlap.

    Each pair of a case and a control gives one row, their difference, which must not go down. A
    stratum with very many pairs keeps its own rows and gets an intercept, which asks the same.
    """
    from scipy import sparse

    block, strata, X = likelihood.block, likelihood.strata, likelihood.block.X.dense()
    member = sparse.csr_array((np.ones(len(strata)), (np.arange(len(strata)), strata)))
    pairs = (member.T @ (block.successes > 0)) * (member.T @ (block.failures > 0))
    # One more intercept costs about as much as five pairs for each that there is already.
    is_large = pairs > 5 * (member.sum(axis=0) + np.argsort(np.argsort(-pairs)))
    own, small = np.flatnonzero(is_large[strata]), member[:, ~is_large]
    cases, controls = (small * (count > 0)[:, None] for count in (block.successes, block.failures))
    case, control = (cases @ controls.T).nonzero()
    design = np.vstack([X[case] - X[control], X[own]])
    intercepts = member[np.append(case, own)][:, is_large]
    sides = Block(
        Sparse(sparse.hstack([design, intercepts])) if is_large.any() else Dense(design),
        np.append(np.ones(len(case)), block.successes[own]),
        np.append(np.zeros(len(case)), block.failures[own]),
    )
    transform = sparse.block_diag([basis.transform, np.eye(intercepts.shape[1])]).toarray()
    cone = find_cone(Rows.split(sides), LOGIT, Basis(transform, basis.aliased))
    if cone is None:
        return None
    is_tied = cone.plane.margins(sides.X) == 0
    tied = np.append(np.append(case, own)[is_tied], control[is_tied[: len(case)]])
    return cone, np.isin(np.arange(len(strata)), tied)


def _signs(cone: Any, contrasts: Floats) -> Floats:
    """Which way each goes to infinity. The cone may have intercepts after the coefficients."""
    intercepts = len(cone.subspace.vectors) - contrasts.shape[1]
    return cone.signs(Dense(np.pad(contrasts, [(0, 0), (0, intercepts)])))


@dataclass(frozen=True, kw_only=True, eq=False)
class ConditionalEstimate(Estimate):
    """Under separation, `theta`, `criterion` and `cov_factor` are of the rows that overlap."""

    separation_advice = "For exact limits use fit.exact(term)."

    likelihood: ConditionalLikelihood  # of every row, as a function of β
    cone: Any
    constant: list[str]  # the columns that vary within no informative stratum

    @property
    def parameter_count(self) -> int:
        return len(self.basis.transform) - len(self.basis.aliased)

    @property
    def coef(self) -> Floats:
        return super().coef if self.cone is None else limits(super().coef, self.separation[1])

    @property
    def loglik(self) -> float:
        """Added into one count, the repeats of a row could be ordered in more ways than apart.

        The two masses have the same p = y/m, so only their binomial coefficients differ.
        """
        return self.relative_loglik + self.rows.total(
            lambda block: np.sum(
                block.weigh(saturated_log_mass(block.successes, block.failures))
                - saturated_log_mass(block.weigh(block.successes), block.weigh(block.failures))
            )
        )

    @property
    def deviance(self) -> float:
        """Against a probability of one for the counts, which with 0/1 rows is the saturated fit."""
        return -2 * self.loglik

    def linear(self, X: Matrix) -> Floats:
        finite = super().linear(X)
        return finite if self.cone is None else limits(finite, _signs(self.cone, X.dense()))

    def within_strata(self) -> Estimate:
        """With differences for its rows, since it is their span that makes two models nested."""
        return replace(self, rows=Rows.split(self.likelihood.block))

    def is_concave(self, depth: float) -> bool:
        return True

    def objection(self, question: str) -> str | None:
        if question == "risks":
            return (
                "conditioning removes the strata's intercepts, and with them every risk. For odds "
                "ratios see odds_ratios() and contrast()"
            )
        return super().objection(question)

    def notes(self, number: Callable[[float], str]) -> Iterator[str]:
        (strata,), kept = self.groupings, self.likelihood
        count = len(np.unique(strata.codes[self.rows.column(lambda block: block.used)]))
        mixed, varied = kept.strata[-1] + 1, len(kept.informative_strata())
        idle = {
            "only one outcome": count - mixed,
            "the same predictors in every row": mixed - varied,
        }
        yield f"Conditional on the totals of {strata.factor}. Strata: {count:,}." + "".join(
            f" No information comes from {how_many:,} with {what}."
            for what, how_many in idle.items()
            if how_many
        )
        if self.constant:
            yield CONSTANT.format(", ".join(self.constant))

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """The least upper bound of ℓ subject to contrasts @ β = values."""
        # A hypothesis about finite coefficients alone leaves the separated rows separated.
        if np.isfinite(self.coef[contrasts.any(axis=0)]).all():
            within = Restricted(self.criterion, contrasts @ self.basis.transform, values)
            theta, _, converged, _ = within.maximise(
                self.theta if start is None else start, FEW_ITERATIONS
            )
            if converged:
                return Refit(
                    self.basis.transform @ theta, self.criterion.relative_loglik(theta), theta
                )
        beta, maximum = self._maximum_under(contrasts, values)
        return Refit(beta, maximum.relative_loglik, None)

    def score_statistic(self, contrasts: Floats, values: Floats) -> float:
        """U'𝓘⁻¹U at the best fit that meets the hypothesis, from the rows that overlap there.

        Implements: mantel-haenszel, mcnemar (chapter 16).
        """
        beta, maximum = self._maximum_under(contrasts, values)
        tied: Any = maximum.likelihood
        overlap = self.likelihood.keep(np.isin(self.likelihood.positions, tied.positions))
        transform = overlap.basis().transform
        point = overlap.with_columns(transform, beta).at(np.zeros(transform.shape[1]))
        return float(point.score @ ascent_step(point.information, point.score))

    def _maximum_under(self, contrasts: Floats, values: Floats) -> tuple[Floats, Maximum]:
        """The hypothesis as a model of its own, and the finite part of its coefficients."""
        kept = np.delete(np.eye(contrasts.shape[1]), self.basis.aliased, axis=1)
        within = Restricted(self.likelihood.with_columns(kept), contrasts @ kept, values)
        smaller = self.likelihood.with_columns(kept @ within.directions, kept @ within.origin)
        maximum = conditional_maximum(smaller)
        return kept @ within.theta(maximum.beta), maximum
