"""Rows that stay with Dask's workers, which compute the same block sums (chapter 13).

Each pass asks Dask for the chunks again, so the design may be larger than the memory of the whole
cluster. Nothing is persisted but counts that the caller held in memory, and a shuffled frame.
"""

import io
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, chain
from operator import add
from types import FunctionType
from typing import Any, TypeVar

import cloudpickle  # type: ignore[import-untyped]
import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from binomlit.data.design_info import DesignInfo
from binomlit.data.labels import Labels, coefficient_names, require_same_rows
from binomlit.data.records import (
    Records,
    as_column,
    as_matrix,
    checked_block,
    checked_records,
    one_each,
    with_columns,
)
from binomlit.data.rows import Block, Rows
from binomlit.errors import DataError

T = TypeVar("T")


class DaskRows(Rows):
    """`blocks` holds, for each chunk, the lazy arguments from which `read` makes its rows."""

    def __init__(
        self, chunks: Sequence[Any], count: int, read: bytes, steps: tuple[bytes, ...] = ()
    ) -> None:
        super().__init__(chunks, count)
        self.read, self.steps = read, steps

    def each(self, function: Callable[[Block], T]) -> Iterator[T]:
        return chain.from_iterable(self.by_chunk(lambda blocks: list(map(function, blocks))))

    def total(self, function: Callable[[Block], T]) -> T:
        return reduce(add, self.by_chunk(lambda blocks: reduce(add, map(function, blocks))))

    def derive(self, function: Callable[[Block], Block]) -> "DaskRows":
        return DaskRows(self.blocks, self.count, self.read, (*self.steps, _packed(function)))

    def by_chunk(self, job: Callable[[Iterator[Block]], T]) -> Sequence[T]:
        """One pass: what the job makes of each chunk's blocks, or the first row's `DataError`."""
        orders = dask.delayed([self.read, *self.steps, _packed(job)], traverse=False)
        results = dask.compute(*(dask.delayed(_work)(orders, *chunk) for chunk in self.blocks))
        for result in results:
            if isinstance(result, DataError):
                raise result
        return results


def distribute(
    X: Any, columns: Sequence[Any], names: Sequence[str] | None, data_labels: Labels
) -> tuple[Records, DesignInfo]:
    """Check a Dask design, with its successes, trials, offset and weights, in one pass."""
    X, columns = _paired(X, columns, data_labels)
    design = with_columns(_with_known_chunks(X)).rechunk({1: -1})
    (count, width), sizes = design.shape, design.chunks[0]
    names = coefficient_names(X, names, width)
    pieces = [_in_chunks(*pair, sizes, data_labels) for pair in zip(columns, data_labels.columns)]
    starts = accumulate(sizes, initial=0)
    chunks = zip(starts, design.to_delayed(optimize_graph=False)[:, 0], *pieces)
    filled = [chunk for chunk, size in zip(chunks, sizes) if size]

    # The first pass checks each chunk's design with its counts, so the first bad row is named.
    checking = DaskRows(filled, count, _packed(partial(_read, names, data_labels)))
    rows = DaskRows(filled, count, _packed(partial(_read, names, Labels())))
    records = checked_records(checking, names, data_labels, borrowed=True)._replace(rows=rows)
    return records, DesignInfo(names=names, data_labels=data_labels)


def _paired(X: Any, columns: Sequence[Any], data_labels: Labels) -> tuple[Any, Sequence[Any]]:
    """The inputs, with their rows in one order that holds from pass to pass."""
    if _is_frame(X):
        series = {f"_column_{j}": one for j, one in enumerate(columns) if _is_frame(one)}
        joined = (X.to_frame() if X.ndim == 1 else X).assign(**series)
        others = [one for one in columns if not _is_frame(one) and np.ndim(one)]
        if not others and _is_shuffled(joined):
            joined = joined.persist()
        X = joined.drop(columns=list(series)) if X.ndim > 1 else joined[joined.columns[0]]
        names = (f"_column_{j}" for j in range(len(columns)))
        columns = [joined[name] if name in series else one for name, one in zip(names, columns)]
    if any(dask.is_dask_collection(one) and _is_shuffled(one) for one in [X, *columns]):
        raise DataError(
            "A shuffle (set_index, sort_values or merge) gives the rows in a new order each time "
            "it is computed, so they cannot be paired by position. Pass X and the other inputs "
            "as columns of that one Dask frame."
        )
    labelled = next(filter(_is_frame, [X, *columns]), None)
    if labelled is not None and data_labels.labels is not None:
        require_same_rows(
            labelled.index.compute(), data_labels.labels, "The Dask and pandas inputs"
        )
    return X, columns


def _is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _is_shuffled(collection: Any) -> bool:
    """Whether computing it moves rows between partitions, where they arrive in no fixed order."""
    steps = {key_split(key) for key in collection.__dask_graph__()}
    return any(re.search("shuffle.partition|shuffle.transfer|hash.join", step) for step in steps)


def _with_known_chunks(values: Any) -> Any:
    if _is_frame(values):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.size) else values


def _in_chunks(
    values: Any, column: str, sizes: tuple[int, ...], data_labels: Labels
) -> Sequence[Any]:
    """The column's part for each chunk of the design."""
    if not dask.is_dask_collection(values):
        if values is None or np.isscalar(values):
            return [values] * len(sizes)
        # Persisting sends them to the workers once, and not with every pass.
        numbers = as_column(values, column, sum(sizes), data_labels)
        values = da.from_array(numbers, chunks=(sizes,), name=False).persist()
    values = one_each(_with_known_chunks(values), column, sum(sizes))
    return values.ravel().rechunk((sizes,)).to_delayed(optimize_graph=False)


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A function of one block may hold a whole estimate, but never needs its rows.
        if isinstance(value, DaskRows):
            return Rows, ((), value.count)
        # The wrapper that `errstate` makes cannot be pickled, so a local one is made again.
        is_quieted = isinstance(value, FunctionType) and value.__code__ is _quieted(add).__code__
        if is_quieted and "<locals>" in value.__qualname__:
            return _quieted, (value.__wrapped__,)
        return super().reducer_override(value)


def _quieted(function: Callable[..., T]) -> Callable[..., T]:
    return np.errstate(all="ignore")(function)


def _packed(function: Callable[..., Any]) -> bytes:
    """The function as it is now, whatever happens later to the variables that it refers to."""
    stream = io.BytesIO()
    _Packer(stream).dump(function)
    return stream.getvalue()


def _work(orders: Sequence[bytes], *chunk: Any) -> Any:
    """On a worker: cut the chunk into blocks that fit the cache, and take each through."""
    read, *steps, job = map(pickle.loads, orders)
    try:
        blocks = iter(Rows.split(read(*chunk)).blocks)
        for step in steps:
            blocks = map(step, blocks)
        return job(blocks)
    except DataError as error:
        return error  # Raised here, the quickest chunk's error would hide an earlier row's.


def _read(names: Sequence[str], data_labels: Labels, first: int, X: Any, *columns: Any) -> Block:
    from_first = replace(data_labels, positions=range(first, sys.maxsize))
    return checked_block(as_matrix(X, from_first), columns, names, from_first)._replace(first=first)
