"""The binomial log-likelihood: ℓ, ℓ′ and ℓ″ of one row in η, summed over rows (chapter 4)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np

from binomlit.data.matrix import Floats, everywhere, product
from binomlit.data.rows import Block, Rows
from binomlit.likelihood.links import Link, LinkTerms
from binomlit.likelihood.mass import log_mass, row_deviance

InformationKind = Literal["observed", "expected", "none"]
# Corrects, in place, the last digits of a block's row scores and weights. See `last_digits`.
Repair = Callable[..., None]


def row_score(successes: Floats, failures: Floats, terms: LinkTerms) -> Floats:
    """ℓ′(η).

    Implements: general-score, logit-score (chapter 1); score-in-eta (chapter 2);
    any-link-derivatives (chapter 4); two-sided-row (chapter 6).
    """
    return successes * terms.rise - failures * terms.fall


def row_observed(successes: Floats, failures: Floats, terms: LinkTerms) -> Floats:
    """−ℓ″(η).

    Implements: curvature-in-eta (chapter 2); any-link-derivatives, two-informations (chapter 4);
    two-sided-row (chapter 6).
    """
    return successes * terms.bend_p + failures * terms.bend_q


def row_expected(trials: Floats, terms: LinkTerms) -> Floats:
    """The mean of −ℓ″(η), which is m p′² / (p q).

    Implements: two-informations, any-link-information (chapter 4);
    working-weight-is-information (chapter 5); two-sided-row (chapter 6).
    """
    # Where one ratio has overflowed the other has reached zero, and so has their product.
    return trials * np.where((terms.rise == 0) | (terms.fall == 0), 0.0, terms.rise * terms.fall)


def seen_terms(successes: Floats, failures: Floats, terms: LinkTerms) -> LinkTerms:
    """The terms with zero for an outcome that a row never shows, however large they are there."""
    counts = (successes, failures) * 3
    return LinkTerms(*(np.where(count > 0, term, 0.0) for count, term in zip(counts, terms)))


@dataclass(slots=True)
class Point:
    """A function's value, gradient and negative Hessian at one place."""

    value: Any
    score: Floats
    information: Any

    def __add__(self, other: "Point") -> "Point":
        return Point(
            self.value + other.value, self.score + other.score, self.information + other.information
        )


@np.errstate(all="ignore")
def block_sums(
    block: Block, link: Link, beta: Floats, kind: InformationKind, repair: Repair | None = None
) -> Point:
    eta = block.eta(beta)
    return sums_of_terms(block, link.terms(eta), kind, repair and partial(repair, link, eta))


def sums_of_terms(
    block: Block, terms: LinkTerms, kind: InformationKind, repair: Repair | None = None
) -> Point:
    """One block's share of ℓ (without the binomial coefficients), the score and the information.

    Every binomial fit runs this sum, as do `Model.score`, `Model.hessian` and `Model.information`.

    Implements: logit-hessian (chapter 2); any-link-sums (chapter 4).
    """
    X, y, f = block.X, block.successes, block.failures
    seen = terms
    value = np.vecdot(y, terms.log_p) + np.vecdot(f, terms.log_q)
    if repair or not everywhere(abs(value) < np.inf):
        seen = seen_terms(y, f, terms)
        value = np.vecdot(y, seen.log_p) + np.vecdot(f, seen.log_q)
    scores, weights = row_score(y, f, seen), None
    if kind != "none":
        weights = row_observed(y, f, seen) if kind == "observed" else row_expected(y + f, terms)
    if repair:
        repair(block, terms, kind, scores, weights)
    return Point(value, X.transpose_times(scores), 0.0 if weights is None else X.gram(weights))


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood as a function of the coefficients, up to a constant.

    Another is derived only by `with_rows` and `with_columns`, so that whatever a subclass adds,
    such as a penalty or a grouping, goes with it.
    """

    rows: Rows  # aggregated, so that weights are already in the counts
    link: Link
    column_scale: Floats  # how far a unit change in each coefficient can move any row's η

    @classmethod
    def of(cls, rows: Rows, link: Link) -> Self:
        """The likelihood of rows as they were given, with their weights."""
        aggregated = rows.derive(Block.aggregated)
        return cls(aggregated, link, aggregated.column_scale())

    @cached_property
    def row_count(self) -> int:
        return self.rows.total(lambda block: block.X.shape[0])

    def with_rows(self, change: Callable[[Block], Block]) -> Self:
        """The same model for some of the rows, or for other counts or offsets."""
        return replace(self, rows=self.rows.derive(change))

    def with_columns(self, transform: Floats, origin: Floats | None = None) -> Self:
        """The same likelihood as a function of θ, where β = origin + transform @ θ."""
        rows = substitute(self.rows, transform, origin)
        return replace(self, rows=rows, column_scale=rows.column_scale())

    def at(
        self, beta: Floats, kind: InformationKind = "observed", repair: Repair | None = None
    ) -> Point:
        """ℓ, the score and one kind of information, in one pass over the rows.

        Implements: block-sums (chapter 13).
        """
        return self.rows.total(lambda block: block_sums(block, self.link, beta, kind, repair))

    def relative_loglik(self, beta: Floats) -> float:
        """ℓ up to another constant, in a form whose differences keep their digits at huge m."""
        return -0.5 * self.rows.total(lambda b: deviances(b, self.link, b.eta(beta)).sum())


def substitute(rows: Rows, transform: Floats, origin: Floats | None = None) -> Rows:
    """The rows whose η at θ is these rows' η at β = origin + transform @ θ."""

    def of_block(block: Block) -> Block:
        offset = block.eta(origin) if origin is not None and origin.any() else block.offset
        return block._replace(X=product(block.X, transform), offset=offset)

    return rows.derive(of_block)


def deviances(block: Block, link: Link, eta: Floats) -> Floats:
    """Each row's weighted contribution to the deviance."""
    rows = row_deviance(block.successes, block.failures, *link.log_probabilities(eta))
    return block.weigh(np.where(block.used, rows, 0.0))


def log_masses(block: Block, link: Link, eta: Floats) -> Floats:
    """Each row's weighted contribution to ℓ, binomial coefficient included.

    Implements: likelihood, log-likelihood (chapter 1).
    """
    rows = log_mass(block.successes, block.failures, *link.log_probabilities(eta))
    return block.weigh(np.where(block.used, rows, 0.0))
