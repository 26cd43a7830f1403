"""Trying many planted errors against the chapters, each only where a chapter comes to it."""

import marshal
import multiprocessing
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from tools.mutants import ROOT, PlantedError
from tools.mutants.chapter import LENIENCY, ChapterRun
from tools.mutants.switches import compile_with_switches

# A fork keeps only one thread, so no work may be given to others.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "DASK_SCHEDULER": "synchronous",
    "MPLBACKEND": "agg",
}
# Imported once, and not again after each fork.
_SLOW_IMPORTS = [
    *(
        "sympy",
        "sympy.tensor.tensor",
        "pandas",
        "formulaic",
        "IPython.display",
        "matplotlib.pyplot",
    ),
    *("scipy.stats", "scipy.optimize.elementwise", "scipy.interpolate", "tqdm.auto"),
]


class Result(NamedTuple):
    """An error was "caught" by a check, "stopped" a chapter, "survived", or was "unreached"."""

    ending: str
    chapters: str = ""
    reason: str = ""

    @property
    def is_noticed(self) -> bool:
        return self.ending in ("caught", "stopped")


class BrokenChapter(Exception):
    """A chapter fails with nothing planted, so that no catch would mean anything."""


@contextmanager
def fresh_processes(jobs: int) -> Iterator[ProcessPoolExecutor]:
    """A pool that gives each task a process which has not imported the library."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    with patch.dict(os.environ, _ENVIRONMENT):
        pool = ProcessPoolExecutor(jobs, context, max_tasks_per_child=1)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def trials(
    errors: Sequence[PlantedError],
    notebooks: Sequence[Path],
    jobs: int = 1,
    *,
    seconds: int = 60,
) -> list[Result]:
    """The result of each error.

    An error is tried first in the chapters that its module names, and then in any other that comes
    to it. A listed error is tried in its own chapter alone.

    A drawn error hangs a cell that takes `seconds` of CPU time. A hang is no catch for a listed
    error, which gets ten times as long, so that its result does not depend on the machine.
    """
    by_file: dict[str, dict[int, PlantedError]] = defaultdict(dict)
    for number, error in enumerate(errors):
        by_file[error.file][number] = error
    modules = {
        os.path.realpath(ROOT / file): marshal.dumps(compile_with_switches(file, own))
        for file, own in by_file.items()
    }
    named = {file: named_chapters(file) for file in by_file}

    def is_first(error: PlantedError, notebook: Path) -> bool:
        if error.chapter:
            return error.chapter == notebook.stem
        return len(notebooks) == 1 or notebook.name.startswith(named[error.file] or "")

    noticed: dict[int, Result] = {}
    reached: dict[Path, set[int]] = {}

    def limits(numbers: set[int]) -> dict[int, int]:
        return {n: seconds * (LENIENCY if errors[n].chapter else 1) for n in numbers}

    def run(plans: dict[Path, set[int]], folder: Path) -> None:
        with fresh_processes(jobs) as pool:
            runs = {
                notebook: pool.submit(
                    ChapterRun(notebook, modules, limits(numbers), folder, seconds)
                )
                for notebook, numbers in sorted(plans.items(), key=lambda plan: -len(plan[1]))
            }
            for notebook, future in runs.items():
                untouched, reached[notebook], outcomes = future.result()
                if untouched.ending != "passed":
                    raise BrokenChapter(f"{notebook.stem} fails untouched: {untouched.reason}")
                for number, (ending, reason) in outcomes.items():
                    if ending != "passed":
                        noticed.setdefault(number, Result(ending, notebook.stem, reason))

    first = {
        notebook: {n for n, e in enumerate(errors) if is_first(e, notebook)}
        for notebook in notebooks
    }
    with TemporaryDirectory() as folder:
        run(first, Path(folder))
        left = {n for n, e in enumerate(errors) if not (e.chapter or n in noticed)}
        second = {notebook: left & reached[notebook] - first[notebook] for notebook in notebooks}
        run({notebook: numbers for notebook, numbers in second.items() if numbers}, Path(folder))

    def missed(number: int) -> Result:
        chapters = [notebook.stem[:2] for notebook in notebooks if number in reached[notebook]]
        return Result("survived" if chapters else "unreached", " ".join(chapters))

    return [noticed.get(number) or missed(number) for number in range(len(errors))]


def named_chapters(file: str) -> tuple[str, ...]:
    """The chapters that the first line of a module names, as in "(chapters 4 and 6)"."""
    summary = (ROOT / file).read_text(encoding="utf-8").partition("\n")[0]
    return tuple(number.zfill(2) for number in re.findall(r"\d+", summary.partition("(chapter")[2]))
