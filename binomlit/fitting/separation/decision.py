"""Are the data separated? Newton's steps propose an answer, and two proofs confirm it (chapter 7).

On a logit likelihood the steps die away on the rows that overlap, and go on pushing the separated
rows towards their own sides. The first proof is that no direction of the recession cone moves a row
of the first kind. The second is a direction that moves every row of the second kind. Where rounding
leaves either in doubt, the question is decided in whole numbers.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from binomlit.data.matrix import Dense, Floats, Indices, Mask, Rebased, for_products
from binomlit.data.rows import Block, Rows
from binomlit.fitting.information import conditioned_factor
from binomlit.fitting.newton import maximise
from binomlit.fitting.rank import Basis, find_basis
from binomlit.fitting.separation.cone import Cone, Subspace
from binomlit.fitting.separation.exact import ExactPlane, Simplex, rounded
from binomlit.fitting.separation.sides import TIE, Plane, keep, side, sided, uneven, worst_rows
from binomlit.likelihood.binomial import Likelihood, Point
from binomlit.likelihood.links import Link

# Each step moves a separated row's logit by about one or more, and soon no other by this much.
SMALL_STEP = 0.05
# With more rows than this and no more columns than that, it pays to work on a few of the rows.
LONG, NARROW = 20_000, 50
LOGIT = Link.named("logit")


class Separation(NamedTuple):
    """How the data are separated (chapter 7).

    Attributes
    ----------
    kind : str
        "complete" if every row can be fitted perfectly, and "quasi-complete" otherwise.
    direction : Series
        By coefficient: +1 or −1 where maximum likelihood diverges that way, 0 where it has a
        finite limit, and nan where it can diverge either way.
    rows : array
        The 0-based positions in the input of the rows whose p tends to 0 or 1.
    """

    kind: str
    direction: Any  # an array, until `Fit` names its entries
    rows: Indices


def find_cone(rows: Rows, link: Link, basis: Basis) -> Cone | None:
    """The recession cone of aggregated rows, with aliased coefficients at zero; None if it is {0}.

    Implements: separating-direction, existence-theorem (chapter 7).
    """
    width = len(basis.transform)
    columns = np.delete(np.arange(width), basis.aliased)
    if not len(columns):
        return None
    rows = sided(rows, link)
    # Exact arithmetic is quick with few columns, and worth more steps to avoid with many.
    for beta, step in proposals(rows, basis.transform, rounds=3 if len(columns) < 8 else 15):
        if answer := _confirm(rows, columns, beta, step):
            return answer if isinstance(answer, Cone) else None
    return _exact_cone(rows, width, columns)


def find_separation(rows: Rows, link: Link, basis: Basis) -> Separation | None:
    """How the rows, as they were given, are separated; None if they overlap."""
    cone = find_cone(rows.derive(Block.aggregated), link, basis)
    return None if cone is None else describe(cone, rows)


def describe(cone: Cone, rows: Rows) -> Separation:
    """The cone's meaning for the coefficients, and for the rows as they were given."""
    plane = cone.plane
    separated = rows.column(lambda b: b.first + np.flatnonzero(b.used & (plane.margins(b.X) != 0)))
    kind = "complete" if len(separated) == rows.used_count() else "quasi-complete"
    return Separation(kind, cone.signs(Dense(np.eye(len(cone.subspace.vectors)))), separated)


def proposals(rows: Rows, transform: Floats, rounds: int) -> Iterator[tuple[Floats, Floats]]:
    """β and its latest step in a logit fit to sided rows, after every few steps."""
    if rows.count > LONG and len(transform) <= NARROW:
        yield from _from_nearest_rows(rows, transform)
    likelihood = Likelihood.of(rows, LOGIT)
    likelihood = likelihood if Basis(transform).is_plain else likelihood.with_columns(transform)
    theta = np.zeros(transform.shape[1])
    for _ in range(rounds):
        before = maximise(likelihood, theta, 7).theta
        theta = maximise(likelihood, before, 1).theta
        yield transform @ theta, transform @ (theta - before)
        if np.abs(theta - before) @ likelihood.column_scale < 1e-6:
            return


def _from_nearest_rows(rows: Rows, transform: Floats) -> Iterator[tuple[Floats, Floats]]:
    """A plane that separates completely, fitted to the rows that earlier planes served worst."""

    def pull(beta: Floats, block: Block) -> Floats:
        return side(block) * np.maximum(0.5 - side(block) * block.X.times(beta), 0)

    # Each row is turned round if it is a failure, so that all of them count as successes.
    theta, few = np.zeros(transform.shape[1]), np.zeros((0, transform.shape[1]))
    for _ in range(20):
        new = worst_rows(rows, partial(pull, transform @ theta), 400) @ transform
        if (new @ theta > 0).all():
            yield transform @ theta, transform @ theta
            return
        few = np.vstack([few, new])
        successes = Block(Dense(few), np.ones(len(few)), np.zeros(len(few)))
        theta = maximise(Likelihood.of(Rows([successes], len(few)), LOGIT), 0 * theta, 35).theta
        if not (few @ theta > 0).all():
            return


def _confirm(
    rows: Rows, columns: Indices, beta: Floats, step: Floats
) -> Cone | Literal["overlap"] | None:
    """The cone, or that all the rows overlap, or None if the proposal cannot be proved."""
    axes = np.eye(len(beta))[:, columns]
    if complete := _cone_if_separates(
        rows, columns, Subspace(columns, axes, TIE * axes), beta, rows
    ):
        return complete

    def is_moved(block: Block) -> Mask:
        return np.abs(block.X.times(step)) > SMALL_STEP

    if rows.total(lambda b: np.count_nonzero(is_moved(b) & (side(b) * b.X.times(step) <= 0))):
        return None
    overlapping = rows.derive(lambda block: keep(block, ~is_moved(block)))
    null_space = _proved_null_space(overlapping, beta)
    # It must hold the columns that are aliased in the whole design. Any others span the cone.
    if null_space is None or len(np.union1d(null_space.free, columns)) < len(beta):
        return None
    is_new = np.isin(null_space.free, columns)
    if not is_new.any():
        return "overlap"
    span = Subspace(
        null_space.free[is_new], null_space.vectors[:, is_new], null_space.slack[:, is_new]
    )
    # The rank was judged column by column. Each row must be tied by its own standard too.
    sizes = np.abs(span.vectors)
    for z in step[span.free], uneven(len(span.free)) / (rows.column_scale() @ sizes):
        if _count_off(overlapping, Plane(span.vectors @ z, TIE * sizes @ np.abs(z))):
            return None
    separated = rows.derive(lambda block: keep(block, is_moved(block)))
    return _cone_if_separates(rows, columns, span, step, separated)


def _count_off(rows: Rows, plane: Plane) -> int:
    return rows.total(lambda block: int(np.count_nonzero(plane.margins(block.X))))


def _cone_if_separates(
    rows: Rows, columns: Indices, span: Subspace, direction: Floats, separated: Rows
) -> Cone | None:
    """The cone, if the direction leaves the separated rows on their own sides by a wide margin."""
    interior = direction[span.free]
    wide = span.plane(interior, 10 + len(direction))
    if separated.total(lambda block: np.count_nonzero(side(block) * wide.margins(block.X) <= 0)):
        return None
    return Cone(rows, columns, span, interior, span.plane(interior))


def _proved_null_space(rows: Rows, beta: Floats) -> Subspace | None:
    """Prove that no direction of the cone moves these rows, and give those that move none.

    Take weights λ > 0, signed by each row's side, with X'λ = r. On the cone no term of λ'Xd is
    negative, so |ΛXd| ≤ λ'Xd = r'd ≤ |ΛXd| √(r'G⁻¹r) for G = X'Λ²X. If r'G⁻¹r < 1 then Xd = 0.
    A row that must stay on the plane may have any weight in r, and any other in G.

    The fit's own certificate has already failed when this is asked. That one bounds rounding error
    by each column's largest value, and this by the weighted rows, so a far outlier does no harm.
    """

    def multipliers(block: Block) -> Floats:
        eta = block.X.times(beta)
        return block.successes * scipy.special.expit(-eta) - block.failures * scipy.special.expit(
            eta
        )

    def weights(block: Block) -> Floats:
        return np.where(side(block) == 0, 1.0, multipliers(block) ** 2)

    basis = find_basis(rows, len(beta), weights)
    transform = basis.transform
    lengths = np.sqrt(rows.total(lambda block: block.X.gram(weights(block)).diagonal()))

    def sums(block: Block) -> Point:
        X = Rebased(block.X, transform)
        return Point(X.shape[0], X.transpose_times(multipliers(block)), X.gram(weights(block)))

    total = rows.total(sums)
    factor, is_conditioned = conditioned_factor(total.information)
    # How far r could move, had each entry of the original columns been rounded another way.
    rounding = TIE * np.sqrt(total.value) * (lengths @ np.abs(transform))
    bound = np.linalg.norm(total.score @ factor) + rounding @ np.linalg.norm(factor, axis=1)
    if not (is_conditioned and bound < 0.5):
        return None

    # One step of iterative refinement, then whole numbers wherever the error allows them.
    vectors = np.zeros((len(beta), 0)) if basis.null_space is None else basis.null_space.copy()
    factor = for_products(transform) @ factor
    for j in np.flatnonzero(lengths @ np.abs(vectors)):
        left = rows.total(lambda b, v=vectors[:, j]: b.X.transpose_times(weights(b) * b.X.times(v)))  # type: ignore[misc]
        vectors[:, j] -= factor @ (left @ factor)
    error = TIE * np.outer(np.linalg.norm(factor, axis=1), lengths @ np.abs(vectors))
    is_whole = np.abs(vectors - np.rint(vectors)) <= error
    vectors = np.where(is_whole, np.rint(vectors), vectors)
    slack = TIE * np.abs(vectors) + error * ~is_whole
    return Subspace(np.array(basis.aliased, dtype=int), vectors, slack)


def _exact_cone(rows: Rows, width: int, columns: Indices) -> Cone | None:
    """The recession cone of sided rows, by whole-number arithmetic alone."""
    simplex = Simplex(rows, width, columns)
    direction = simplex.interior()
    if not direction.any():
        return None
    free, vectors = simplex.echelon()
    span = Subspace(free, vectors, TIE * np.abs(vectors))
    return Cone(rows, columns, span, rounded(direction)[free], ExactPlane(direction))
