"""Random effects: the binomial mixed model, by maximum marginal likelihood (chapter 17)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from binomlit.data.grouping import Grouping
from binomlit.data.matrix import Floats
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError, FitError, NoMaximumError
from binomlit.estimators.laplace import Laplace
from binomlit.estimators.marginal import GroupedRows, Marginal
from binomlit.estimators.quadrature import TOLERANCE, Quadrature
from binomlit.fitting.constrained import Restricted
from binomlit.fitting.estimate import Estimate, Refit
from binomlit.fitting.information import conditioned_factor
from binomlit.fitting.mle import MLEstimate, maximum_likelihood
from binomlit.fitting.newton import OptimiserResult
from binomlit.fitting.subsample import gathered
from binomlit.likelihood.binomial import Likelihood, substitute

# The most terms that may vary with one factor, and the most entries in the design.
MOST_TERMS, MOST_ENTRIES = 4, 200_000_000
# In standard errors. An entry of L that is smaller than this is zero.
NEGLIGIBLE = 1e-3
# An entry of L whose variance the other parameters inflate this many times lies on a ridge.
MOST_INFLATION = 1e4
# Groups of very different sizes can give ℓ one maximum near an sd of zero, and one further out. So
# a refit tries these sds too, and a fit that gains less than this over zero starts again there.
FURTHER_SDS, SMALL_GAIN = (0.2, 0.6), 5.0
# With fewer groups than this, intervals for what varies between groups are too narrow.
FEW_GROUPS = 30


def mixed(
    rows: Rows, likelihood: Likelihood, groupings: Sequence[Grouping], names: Sequence[str]
) -> "MixedEstimate":
    """The maximum of the true integral for one grouping factor, and of Laplace's for several.

    Implements: random-intercept-model, random-slopes (chapter 17).
    """
    if not likelihood.link.has_one_maximum:
        raise ValueError(
            f"Under the {likelihood.link.name} link a random effect is not supported: the integral "
            "needs a probability at every η, and one mode for each group. Use the logit, probit, "
            "cloglog or loglog link."
        )
    fixed = maximum_likelihood(rows, likelihood)
    grouped, transform = _grouped_rows(fixed, groupings)
    if fixed.separation is not None:
        terms = ", ".join(repr(names[j]) for j in np.flatnonzero(fixed.separation.direction)[:12])
        raise NoMaximumError(
            f"The data are separated, so whatever the random effects, no finite estimate exists "
            f"for {terms}. Merge or leave out the levels that have one outcome only, or give "
            "their factor a random effect in place of a fixed one."
        )
    is_exact = len({one.factor for one in groupings}) == 1
    if is_exact and len(transform) > 1:
        _check_covariance(grouped, groupings[0].factor)
    criterion = Quadrature(grouped) if is_exact else Laplace(grouped)
    # Coefficients given the group are larger than those that ignore it.
    identity = np.equal(*grouped.entries) / math.sqrt(len(transform))
    best = criterion.maximum(np.append(1.15 * fixed.theta, identity))
    if best.point.value < (at_zero := fixed.criterion.at(fixed.theta).value) + SMALL_GAIN:
        other = criterion.copy().maximum(np.append(fixed.theta, 0 * identity))
        best = other if other.point.value > best.point.value + TOLERANCE else best
    best, factor = _fitted(criterion, best)
    estimate = fixed.recast(
        MixedEstimate,
        description="maximum likelihood by "
        + ("adaptive quadrature" if is_exact else "Laplace's approximation"),
        likelihood_name="full" if is_exact else "Laplace",
        groupings=tuple(groupings),
        criterion=criterion,
        theta=best.theta,
        theta_cov_factor=factor,
        cov_factor=fixed.basis.transform @ factor[: len(fixed.theta)],
        iterations=best.iterations,
        relative_loglik=float(best.point.value),
        fixed=fixed,
        gain=float(best.point.value - at_zero),
        term_transform=transform,
    )
    return estimate if is_exact else _with_laplace_error(estimate, names)


def _grouped_rows(fixed: MLEstimate, groupings: Sequence[Grouping]) -> tuple[GroupedRows, Floats]:
    """The rows with orthonormal columns Z T in place of Z, and T."""
    rows, transform = fixed.rows, fixed.basis.transform
    if rows.count * transform.shape[1] > MOST_ENTRIES:
        raise DataError(
            f"With random effects the design may have {MOST_ENTRIES:,} entries, and this one has "
            f"{rows.count:,} rows of {transform.shape[1]:,}. Make a large factor random too."
        )
    weights = rows.column(lambda block: block.weigh(block.used.astype(float)))
    for row in np.flatnonzero(weights % 1)[:1].tolist():
        raise DataError(
            "With random effects a weight must be a whole number, which repeats its row within its "
            f"group, but row {row} has {weights[row]:g}.",
            row,
        )
    used = np.flatnonzero(weights)
    block = gathered(substitute(rows, transform)).take(used)
    groupings = [one.take(used) for one in groupings]
    _check_groupings(groupings, block.successes, block.failures)
    T = block_diag(*map(_orthonormalising, groupings))
    grouped = GroupedRows(
        X=np.ascontiguousarray(block.X.dense()),
        Z=np.hstack([one.Z for one in groupings]) @ T,
        counts=np.array([block.successes, block.failures]),
        offset=block.offsets,
        link=fixed.link,
        codes=[one.codes for one in groupings for _ in one.terms],
        sizes=[len(one.levels) for one in groupings for _ in one.terms],
        entries=np.nonzero(block_diag(*(np.tri(len(one.terms)) for one in groupings))),
    )
    return grouped, T


def _check_groupings(groupings: Sequence[Grouping], successes: Floats, failures: Floats) -> None:
    """Refuse what is not supported, and variances that these data cannot measure."""
    if not (successes.any() and failures.any()):
        raise NoMaximumError(
            f"The response has no {'failures' if successes.any() else 'successes'}, so the data "
            "say nothing of how the groups differ. Leave out the random effects."
        )
    if len({one.factor for one in groupings}) > 1:
        if any(one.Z.shape[1] > 1 or (one.Z != 1).any() for one in groupings):
            raise ValueError(
                "With several grouping factors, each may have a random intercept only, as in "
                "(1 | a) + (1 | b). For random slopes, keep one factor."
            )
        # Named by their first rows, the same groups look the same.
        firsts = (np.unique(one.codes, True, True)[1:] for one in groupings)
        if len({first[place].tobytes() for first, place in firsts}) < len(groupings):
            raise DataError(
                f"Two of {', '.join(repr(one.factor) for one in groupings)} put the rows into the "
                "same groups, so their variances cannot be told apart. Leave one out."
            )
    elif (count := sum(len(one.terms) for one in groupings)) > MOST_TERMS:
        raise ValueError(
            f"{count} terms vary with {groupings[0].factor!r}, and the limit is {MOST_TERMS}: the "
            "work of the integral multiplies with each."
        )
    for one in groupings:
        y, f = np.bincount(one.codes, successes), np.bincount(one.codes, failures)
        if np.count_nonzero(y + f) < 2:
            raise DataError(
                f"{one.factor!r} has one group only, so its variance cannot be estimated. Leave "
                "out its random effect."
            )
        if (y + f).max() <= 1:
            raise DataError(
                f"Each group of {one.factor!r} is a single trial, whose mean fixes its variance, "
                "so a random effect cannot be estimated. Leave it out."
            )
        if not (y * f).any():
            raise NoMaximumError(
                f"No group of {one.factor!r} has both successes and failures, so the likelihood "
                "rises as its sd tends to infinity. Fit one 0/1 row for each group."
            )


def _check_covariance(rows: GroupedRows, factor: str) -> None:
    """Refuse a design in which two Σ give the same z'Σz between any two trials of a group.

    With A the sum of zz' in a group, their difference E would make the sum of A E A zero, once
    each trial's product with itself is taken out: its mean fixes its variance.
    """
    codes, trials = rows.codes[0], rows.counts.sum(axis=0)
    sizes = np.bincount(codes, trials * np.vecdot(rows.Z, rows.Z))[codes] + 1e-300
    own = rows.Z.T[:, None] * rows.Z.T / sizes  # scaled, so that no group drowns the rest
    A = np.apply_along_axis(lambda values: np.bincount(codes, values), 2, trials * own)
    sums = (np.inner(A, A) - np.inner(trials * own, own)).swapaxes(1, 2)[rows.entries]
    if np.linalg.matrix_rank((sums + sums.mT).reshape(len(sums), -1), rtol=1e-11) < len(sums):
        raise DataError(
            f"The design does not determine all the variances and correlations of the terms that "
            f"vary with {factor!r}: some repeat the others, or no group has enough trials at "
            "different values of them. Fit fewer. For a 0/1 column t that is constant within "
            f"groups, (1 | {factor}) + (0 + t | {factor}) gives those with t = 1 an extra variance."
        )


def _orthonormalising(grouping: Grouping) -> Floats:
    """The T for which Z T has orthogonal columns of mean square one, whatever the units of Z."""
    # Rows of zeros make the triangle square, however few rows there are.
    Z = np.vstack([grouping.Z / math.sqrt(len(grouping.Z)), np.zeros((len(grouping.terms),) * 2)])
    triangle = np.linalg.qr(Z).R
    if (abs(triangle.diagonal()) <= 1e-10 * abs(triangle).max(axis=0)).any():
        raise DataError(
            f"Of the terms that vary with {grouping.factor!r} ({', '.join(grouping.terms)}), one "
            "is zero or a combination of the others. Leave it out."
        )
    return np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])


def _fitted(criterion: Marginal, best: OptimiserResult) -> tuple[OptimiserResult, Floats]:
    """The maximum, with exact zeros in L where it has reached them, and θ's covariance factor.

    ℓ is even in each column of L. So its diagonal can be made positive, and a column of zeros is
    uncorrelated with the other parameters, and drops out of the information.
    """
    theta, information = best.theta, criterion.observed_information(best)
    width, columns = criterion.rows.X.shape[1], criterion.rows.entries[1]
    sizes = np.abs(theta[width:]) * np.sqrt(np.abs(information.diagonal()[width:]))
    is_free = np.append(np.ones(width, bool), np.bincount(columns, sizes)[columns] > NEGLIGIBLE)
    inner = conditioned_factor(information[np.ix_(is_free, is_free)])[0]
    inflation = np.vecdot(inner, inner) * information.diagonal()[is_free]  # nan with no inverse
    if not (np.isfinite(inflation).all() and (inflation[width:] < MOST_INFLATION).all()):
        raise FitError(
            "The data do not determine all the variances and correlations of the random effects. "
            "That needs groups of more than a few trials. Fit fewer random terms."
        )
    signs = np.copysign(1, criterion.rows.split(theta)[1].diagonal())[columns]
    signed = np.diag(np.append(np.ones(width), signs))[:, is_free]
    return best._replace(theta=signed @ theta[is_free]), signed @ inner


def _best_refit(
    criterion: Marginal, start: Floats, held: Floats, values: Floats
) -> OptimiserResult:
    """From that start, and again from further out if Newton's step there enlarges a small sd."""
    best, rows = criterion.maximum(start, held, values), criterion.rows
    is_sd = np.append(np.zeros(rows.X.shape[1], bool), np.equal(*rows.entries))
    is_small = is_sd & ~held.any(axis=0) & (abs(best.theta) < FURTHER_SDS[0])
    for sd in FURTHER_SDS if is_small.any() else ():
        further = np.where(is_small, np.copysign(sd, best.theta), best.theta)
        stepped = Restricted(criterion, held, values).maximise(further, tolerance=np.inf).theta
        if (stepped[is_small] / further[is_small] > 1).any():
            other = criterion.maximum(further, held, values)
            best = other if other.point.value > best.point.value else best
    return best


def _with_laplace_error(estimate: "MixedEstimate", names: Sequence[str]) -> "MixedEstimate":
    """Fit each factor alone in both ways, with the other factors' effects held as an offset."""
    rows, transform = estimate.criterion.rows, estimate.basis.transform
    beta, L = rows.split(estimate.theta)

    def errors_of(factor: Floats) -> Floats:
        """One for an aliased column, which nothing moves."""
        return np.linalg.norm(transform @ factor[: len(beta)], axis=1) + ~transform.any(axis=1)

    shift, errors = np.zeros(len(transform)), errors_of(estimate.theta_cov_factor)
    for j in np.flatnonzero(L.diagonal()):
        others, _ = estimate.criterion.posterior(
            estimate.theta, rows.codes, 1 - np.eye(len(L))[[j]]
        )
        alone = replace(
            rows,
            Z=rows.Z[:, [j]],
            offset=rows.offset + others,
            codes=[rows.codes[j]],
            sizes=[rows.sizes[j]],
            entries=np.tril_indices(1),
        )
        (exact, exact_factor), (rough, rough_factor) = (
            _fitted(way, way.maximum(np.append(beta, L[j, j])))
            for way in (Quadrature(alone), Laplace(alone))
        )
        shift += transform @ (exact.theta - rough.theta)[:-1]
        # Where the approximation is poor it inflates the standard errors, which would hide that.
        errors *= errors_of(exact_factor) / errors_of(rough_factor)
    shares = np.abs(shift) / errors
    if shares.max(initial=0.0) > 1:
        raise FitError(
            "Several grouping factors need Laplace's approximation, which is too rough for groups "
            f"with so little data: against quadrature for each factor alone, it moves "
            f"{names[int(shares.argmax())]!r} by {shares.max():.2g} standard errors. Keep the "
            "factor that varies most as the one random effect, and make the others fixed."
        )
    return replace(estimate, laplace_error=float(shares.max(initial=0.0)))


@dataclass(frozen=True, kw_only=True, eq=False)
class MixedEstimate(Estimate):
    """The estimate, whose θ ends with the entries of L. Its `eta` is given each row's groups.

    Whatever has one entry for each random term is in the order of `random_terms`.
    """

    noise = TOLERANCE

    criterion: Marginal
    relative_loglik: float = np.nan  # kept, since the integral is costly
    fixed: MLEstimate  # the fit with no random effects
    gain: float  # in log-likelihood, over that
    theta_cov_factor: Floats  # of the inverse observed information; an sd of zero is held there
    term_transform: Floats  # from the working columns of Z to the user's
    laplace_error: float | None = None  # the most that it moves a coefficient, in standard errors

    @property
    def variance_parameter_count(self) -> int:  # type: ignore[override]
        return len(self.criterion.rows.entries[0])

    @property
    def random_terms(self) -> list[tuple[str, str]]:
        """The factor and the term of each random effect."""
        return [(one.factor, term) for one in self.groupings for term in one.terms]

    def random_factor(self, theta: Floats) -> Floats:
        """The Λ for which the effects have covariance ΛΛ'. It is linear in θ.

        It has one block on its diagonal for each grouping.
        """
        return self.term_transform @ self.criterion.rows.split(theta)[1]

    @property
    def random_sd(self) -> Floats:
        return np.linalg.norm(self.random_factor(self.theta), axis=1)

    @property
    def effects(self) -> Iterator[tuple[Floats, Floats]]:
        """For each random term, the groups' modes and their standard errors, at the estimated θ.

        Implements: shrinkage (chapter 17).
        """
        sizes = self.criterion.rows.sizes
        for count, z in zip(sizes, self.term_transform):
            # One row for each group, with this term alone. Its other groups do not matter.
            rows = [np.arange(count) % size for size in sizes], z[None]
            modes, variances = self.criterion.posterior(self.theta, *rows, with_variances=True)
            yield modes, np.sqrt(variances)

    def group_part(
        self, groupings: Sequence[Grouping], theta: Floats, with_variances: bool = False
    ) -> tuple[Floats, Any]:
        """For any rows, z'b at the modes and, if asked, its variance. Both are 0 in a new group."""
        codes = [np.maximum(one.codes, 0) for one in groupings for _ in one.terms]
        Z = np.hstack([one.Z * (one.codes >= 0)[:, None] for one in groupings])
        return self.criterion.posterior(theta, codes, Z @ self.term_transform, with_variances)

    @cached_property
    def _fitted_group_part(self) -> Floats:
        return self.group_part(self.groupings, self.theta)[0]

    def eta(self, block: Block) -> Floats:
        return super().eta(block) + self._fitted_group_part[block.span]

    @property
    def loglik(self) -> float:
        return self.fixed.loglik + self.gain

    @property
    def deviance(self) -> float:
        return self.fixed.deviance - 2 * self.gain

    def refit(self, contrasts: Floats, values: Floats, start: Floats | None = None) -> Refit:
        """The sds are fitted afresh, and may leave zero or reach it."""
        transform = self.basis.transform
        constraints = np.pad(contrasts @ transform, ((0, 0), (0, self.variance_parameter_count)))
        start = self.theta if start is None else start
        theta, point, _, _ = _best_refit(self.criterion.copy(), start, constraints, values)
        return Refit(transform @ theta[: transform.shape[1]], float(point.value), theta)

    def sd_distance(self, term: int) -> Callable[[float], float]:
        """The root of the likelihood-ratio statistic, as a function of that random term's sd."""
        rows, T = self.criterion.rows, self.term_transform
        beta, L = rows.split(self.theta)
        # Rotate the working columns of the term's grouping, so that its sd is one entry of L.
        grouping = np.repeat(range(len(self.groupings)), [len(g.terms) for g in self.groupings])
        own, rotation = np.flatnonzero(grouping == grouping[term]), np.eye(len(L))
        rotation[np.ix_(own, own)] = np.linalg.qr(T[term, own, None], "complete").Q
        criterion = (
            Quadrature(replace(rows, Z=rows.Z @ rotation)) if own[1:].size else self.criterion
        )
        L = np.linalg.qr(L.T @ rotation).R.T
        theta = np.append(beta, (L * np.copysign(1, L.diagonal()))[rows.entries])
        column = np.eye(len(theta))[len(beta) + np.flatnonzero(rows.entries[1] == own[0])]

        last_sd, search, start = 0.0, criterion, theta

        def distance(sd: float) -> float:
            nonlocal last_sd, search, start
            # A distant sd may have led to another maximum, so only a near one gives the start.
            if not abs(sd - last_sd) < last_sd / 4:
                search, start = criterion.copy(), theta
            # With an sd of zero the term's correlations mean nothing, and are held too.
            held = column[:1] if sd > 0 else column
            values = np.full(len(held), max(sd, 0.0) / np.linalg.norm(T[term]))
            best = _best_refit(search, start, held, values)
            last_sd, start = sd, best.theta
            return math.sqrt(self.statistic(self.relative_loglik - best.point.value))

        return distance

    def notes(self, number: Callable[[float], str]) -> Iterator[str]:
        factor, terms, sds = self.random_factor(self.theta), self.random_terms, self.random_sd
        for j, (name, term) in enumerate(terms):
            size = number(sds[j]) if sds[j] else "0, its boundary"
            correlations = (
                f", correlation with {terms[k][1]} {factor[k] @ factor[j] / (sds[k] * sds[j]):.3f}"
                for k in np.flatnonzero(factor[:j] @ factor[j])
            )
            yield f"Random {term} by {name}: sd {size}{''.join(correlations)}."
        for name, count in {one.factor: len(one.levels) for one in self.groupings}.items():
            if count < FEW_GROUPS:
                yield (
                    f"With only {count} groups of {name}, the limits tend to be too narrow for an "
                    "sd, and for a coefficient that rests on comparing the groups."
                )
        if self.laplace_error is not None:
            yield (
                "The likelihood is Laplace's approximation. Against quadrature for each factor "
                f"alone, it moves no coefficient by more than {self.laplace_error:.2f} se."
            )
