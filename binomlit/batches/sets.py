"""Data sets that share a design, given by the user or drawn from a model (chapter 13).

A block of them is an ordinary block of rows whose counts have a leading axis, so the likelihood and
Newton's method serve them all at once.
"""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from binomlit.data.labels import Labels, coefficient_names, shared_labels
from binomlit.data.matrix import Dense, Floats, Indices, Matrix
from binomlit.data.records import (
    as_matrix,
    as_numbers,
    check_design,
    checked_counts,
    valid_records,
    whole_counts,
)
from binomlit.data.rows import Block
from binomlit.errors import DataError
from binomlit.likelihood.links import Link

# Counts that are worked on together. A pass keeps about a dozen arrays of this size in the cache.
CHUNK_ENTRIES = 1 << 15
# Counts that are drawn, fitted and forgotten together.
MOST_DRAWN = 1 << 21


def some_sets(sets: Block, which: Any) -> Block:
    """One data set, or several. A single row serves them all."""
    parts: Any = (v[which] if np.ndim(v) > 1 else v for v in sets[1:5])  # type: ignore
    return Block(sets.X, *parts)


def chunks(sets: Block, which: Indices) -> list[Indices]:
    """Those data sets, in groups of bounded size."""
    size = max(CHUNK_ENTRIES // max(sets.X.shape[0], sets.X.shape[1] ** 2 // 4), 1)
    return [which[first : first + size] for first in range(0, len(which), size)]


class SharedDesign(Dense):
    """A design that keeps each row's xx', so that every data set's X'WX is one matrix product."""

    def __init__(self, array: Floats) -> None:
        super().__init__(array)
        self.products = (array.T[:, None] * array.T).reshape(array.shape[1] ** 2, len(array))

    def row_squares(self, cov_factor: Floats) -> Floats:
        return (cov_factor @ cov_factor.mT).reshape(len(cov_factor), -1) @ self.products

    def gram(self, weights: Floats) -> Floats:
        return (self.products @ weights.T).reshape(*self.shape[1:] * 2, *weights.shape[:-1]).T


def checked_design(
    X: Any, names: Sequence[str] | None, *columns: Any
) -> tuple[Matrix, tuple[str, ...], Labels]:
    """The design, its names, and the labels of its rows, which the columns must share."""
    data_labels = Labels(labels=shared_labels(X, *columns))
    if hasattr(X, "__dask_graph__"):
        raise DataError("Many fits need the design in one process. Pass X.compute(), or use Model.")
    matrix = as_matrix(X, data_labels)
    names = coefficient_names(X, names, matrix.shape[1])
    if not matrix.shape[0]:
        raise DataError("There are no rows to fit.")
    check_design(matrix, names, data_labels)
    return matrix, names, data_labels


def checked_sets(X: Matrix, data_labels: Labels, successes: Any, **given: Any) -> Block:
    """Private copies of successes, trials, offset and weights, refused at the first bad record."""
    successes, count = _numbers(successes, "successes"), X.shape[0]
    if np.shape(successes)[1:] != (count,):
        raise DataError(
            f"'successes' must have a row for each data set, with a count for each of the "
            f"{count:,} rows of X, but its shape is {np.shape(successes)}."
        )
    trials, *others = (_numbers(given[name], name, successes.shape) for name in given)
    if not valid_records(successes, trials, *others).all():
        successes, trials, *_ = columns = (*whole_counts(successes, trials), *others)
        for place in np.flatnonzero(~valid_records(*columns).all(axis=1))[:1]:
            record = (one[place] if np.ndim(one) > 1 else one for one in columns)
            _refuse(place, checked_counts, data_labels, *record)
    return Block(X, successes, (1.0 if trials is None else trials) - successes, *others)


def _numbers(values: Any, name: str, shape: tuple[int, ...] = ()) -> Any:
    """A copy. Given the shape of the successes, it has that shape or is one row for them all."""
    try:
        column = None if values is None else as_numbers(values, name, Labels()).copy()
    except DataError as error:
        if error.row is not None and np.ndim(values) == 2:
            # What was named as the row is the data set, so look for the row within it.
            _refuse(error.row, as_numbers, np.asarray(values, object)[error.row], name, Labels())
        raise
    if column is None or shape in ((), column.shape):
        return column
    if column.shape not in ((), shape[1:], (1, shape[1])):
        raise DataError(
            f"{name!r} must be one number, a row of {shape[1]:,} for all the data sets, "
            f"or a row for each, but its shape is {column.shape}."
        )
    return np.broadcast_to(column.ravel(), shape[1])


def _refuse(place: int, check: Callable[..., Any], *record: Any) -> None:
    """Raise the check's error, with the data set named before the row."""
    try:
        check(*record)
    except DataError as error:
        raise DataError(f"Data set {place}, r{str(error)[1:]}", error.row) from None


def simulated_sets(
    block: Block, link: Link, beta: Floats, rho: float, replicates: int, seed: int
) -> Iterator[Block]:
    """That many data sets with the design, trials and offset of an unweighted block."""
    rng, size = np.random.default_rng(seed), max(MOST_DRAWN // block.X.shape[0], 1)
    for done in range(0, replicates, size):
        yield draw(block, link, beta, rho, rng, min(size, replicates - done))


def draw(
    block: Block, link: Link, beta: Floats, rho: float, rng: np.random.Generator, *count: int
) -> Block:
    """The block with new counts, binomial or else beta-binomial; or `count` such data sets."""
    p, size = link.probability(link.clip(block.eta(beta))), (*count, block.X.shape[0])
    if rho:
        a, b = np.maximum(np.array([p, 1 - p]) * (1 / rho - 1), 1e-300)
        p = rng.beta(a, b, size)
    successes = rng.binomial(block.trials.astype(np.int64), p, size).astype(float)
    return block._replace(successes=successes, failures=block.trials - successes)


def require_replicates(replicates: int) -> None:
    if not isinstance(replicates, Integral) or replicates < 2:
        raise ValueError(f"replicates must be a whole number, at least 2; got {replicates!r}.")
