"""The data as blocks of rows. A sum over rows is computed block by block, on threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from operator import add
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from binomlit.data.matrix import Floats, Indices, Mask, Matrix, everywhere

T = TypeVar("T")

# BLAS leaves so few rows to one thread of its own accord.
FEW_ROWS = 8192


class Block(NamedTuple):
    """Some rows, in memory."""

    X: Matrix
    successes: Floats
    failures: Floats
    offset: Floats | None = None
    weights: Floats | None = None
    first: int = 0  # the position of the first of them among all the rows

    @property
    def trials(self) -> Floats:
        return self.successes + self.failures

    @property
    def span(self) -> slice:
        """Where these rows lie among all the rows."""
        return slice(self.first, self.first + self.X.shape[0])

    @property
    def used(self) -> Mask:
        """Rows with no trials or no weight count for nothing."""
        return self.weigh(self.trials) > 0

    @property
    def offsets(self) -> Floats:
        """The offset, with zeros in place of None."""
        return np.zeros(self.X.shape[0]) if self.offset is None else self.offset

    def weigh(self, values: Floats) -> Floats:
        return values if self.weights is None else self.weights * values

    def eta(self, beta: Floats) -> Floats:
        """The linear predictor of these rows.

        Implements: offset (chapter 3).
        """
        eta = self.X.times(beta)
        return eta if self.offset is None else eta + self.offset

    def take(self, rows: slice | Indices, first: int = 0) -> "Block":
        return Block(
            self.X.take(rows),
            self.successes[..., rows],
            self.failures[..., rows],
            None if self.offset is None else self.offset[rows],
            None if self.weights is None else self.weights[rows],
            first,
        )

    def aggregated(self) -> "Block":
        """The fewest rows with the same likelihood, up to a constant. Positions are not kept.

        Weights go into the counts, rows known to be equal merge, and empty rows are left out.

        Implements: merging-rows (chapter 13).
        """
        X, successes, failures = self.X, self.weigh(self.successes), self.weigh(self.failures)
        if self.offset is None and (distinct := X.distinct()):
            X, places = distinct
            successes = np.bincount(places, successes, X.shape[0]).astype(float, copy=False)
            failures = np.bincount(places, failures, X.shape[0]).astype(float, copy=False)
        return counted(Block(X, successes, failures, self.offset, None, self.first))


def counted(block: Block) -> Block:
    """Without the rows that count for nothing. A count of nan stays, so that its sums are nan."""
    kept = block.weigh(block.trials) != 0
    return block if everywhere(kept) else block.take(np.flatnonzero(kept), block.first)


class Rows:
    """All the rows, as blocks in this process. Other homes override `each` and `derive`."""

    def __init__(self, blocks: Sequence[Any], count: int) -> None:
        self.blocks = blocks
        self.count = count  # of the rows as given, whatever `derive` has done to them since

    @staticmethod
    def split(whole: Block) -> "Rows":
        count, most = whole.X.shape[0], whole.X.block_rows
        if count <= most:
            return Rows([whole], count)
        # An even number of equal blocks shares out evenly between threads.
        size = -(-count // (2 * -(-count // (2 * most))))
        starts = range(0, count, size)
        return Rows([whole.take(slice(i, i + size), whole.first + i) for i in starts], count)

    def each(self, function: Callable[[Block], T]) -> Iterator[T]:
        """The function's result for each block, in order."""
        if len(self.blocks) == 1 and self.count <= FEW_ROWS:
            return map(function, self.blocks)
        return threaded_map(function, self.blocks)

    def derive(self, function: Callable[[Block], Block]) -> "Rows":
        """Rows in the same home, with the function applied to each block."""
        return Rows(list(self.each(function)), self.count)

    def total(self, function: Callable[[Block], T]) -> T:
        """The sum of the function over the blocks, in an order that no thread count changes.

        Implements: block-sums (chapter 13).
        """
        return reduce(add, self.each(function))

    def column(self, function: Callable[[Block], Any]) -> Any:
        """One value for each row, from a function that gives them for a block."""
        return np.concatenate(list(self.each(function)), axis=-1)

    def used_count(self) -> int:
        """How many rows have both trials and weight."""
        return int(self.total(lambda block: np.count_nonzero(block.used)))

    def column_scale(self) -> Floats:
        """The largest absolute value in each column."""
        return reduce(np.maximum, self.each(lambda block: block.X.column_scale()))


# A pass is bound by memory traffic, which more threads than this do not speed up.
MOST_THREADS = 8

_holder = Lock()

# Until it has once freed a large array, glibc hands each block's temporaries back to the system,
# and fetching them again takes a third of a pass or more. This one is never touched.
np.empty(1 << 21)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_held() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that it was allowed.

    Its own threads gain nothing on a block, and cost tenfold when another program has a core.
    Only one caller at a time may hold it, or the last to finish would restore the wrong number.
    """
    if not _holder.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = [pool.num_threads for pool in _blas().lib_controllers]
        with _blas().limit(limits=1):
            yield min(allowed) if allowed else os.cpu_count() or 1
    finally:
        _holder.release()


def threaded_map(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Like `map`, on as many threads as BLAS may use, with BLAS held to one meanwhile."""
    with blas_held() as allowed:
        threads = min(allowed, MOST_THREADS) if len(items) > 1 else 1
        yield from (map if threads == 1 else _pool(threads, os.getpid()).map)(function, items)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, as a new thread is slow to reach a core of its own. A forked process needs its own."""
    return ThreadPoolExecutor(threads, "binomlit")
