"""One run of a chapter, which forks where it first comes to each planted error.

Up to that moment the run with the error and the run without it are the same, so they share that
work. The child goes on with the error switched on, until a cell fails or the chapter ends.
"""

import builtins
import gc
import json
import linecache
import marshal
import os
import resource
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from itertools import pairwise
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from tqdm import tqdm

from tools.mutants.switches import SWITCH

LENIENCY = 10  # how much longer a cell may take where only a real hang should end it
_MOST_BYTES = 8 << 30
_WAITING_PER_CPU_SECOND = 40
_HUNG = "a cell ran out of time"


class Outcome(NamedTuple):
    """How a run ended: "passed", "caught" by the check of a claim, or "stopped" by an error."""

    ending: str
    reason: str = ""


def limit_time(seconds: int) -> None:
    """End this process after that much CPU time, or a long wait, even inside a compiled loop."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.alarm(seconds * _WAITING_PER_CPU_SECOND)


def run_cells(notebook: Path, between_cells: Callable[[], None] = lambda: None) -> Outcome:
    """Run a notebook's cells until one fails. What they print is not compared."""
    from binomlit.book import CheckFailed

    namespace = {"__name__": "__main__"}
    try:
        for i, cell in enumerate(json.loads(notebook.read_text(encoding="utf-8"))["cells"]):
            if cell["cell_type"] == "code":
                source, name = "".join(cell["source"]), f"<cell {i}>"
                linecache.cache[name] = (len(source), None, source.splitlines(True), name)
                exec(compile(source, name, "exec"), namespace)
                between_cells()
    except CheckFailed as failure:
        return Outcome("caught", failure.claim)
    except Exception as error:
        return Outcome("stopped", " ".join(f"{type(error).__name__}: {error}".split())[:150])
    return Outcome("passed")


class ChapterRun:
    """To be called in a new process, which has not imported the library.

    `modules` holds the marshalled code of each file that has switches. The errors numbered in
    `to_try` are tried, unless `folder` shows that another run has seen them fail. It gives each
    its seconds of CPU time for a cell, the least of which is `seconds`.
    """

    def __init__(
        self,
        notebook: Path,
        modules: dict[str, bytes],
        to_try: dict[int, int],
        folder: Path,
        seconds: int,
    ) -> None:
        self.notebook, self.modules, self.to_try = notebook, modules, to_try
        self.folder, self.seconds = folder, seconds
        self.seen: set[tuple[int, ...]] = set()
        self.outcomes: dict[int, Outcome] = {}
        self.planted: int | None = None
        self.cell_ends: list[float] = []

    def __call__(self) -> tuple[Outcome, set[int], dict[int, Outcome]]:
        """How the chapter ends with no error, the errors that it comes to, and those it tried."""
        self._prepare()
        self._between_cells()
        try:
            outcome = run_cells(self.notebook, self._between_cells)
            if self.planted is not None:
                self._report(os.getpid()).write_text(json.dumps(outcome))
        finally:
            if self.planted is not None:
                os._exit(0)
        # Running out of time shows nothing where an untouched cell comes near the limit too.
        if any(end - start > self.seconds / 2 for start, end in pairwise(self.cell_ends)):
            self.outcomes = {n: each for n, each in self.outcomes.items() if each.reason != _HUNG}
        return outcome, {number for numbers in self.seen for number in numbers}, self.outcomes

    def _between_cells(self) -> None:
        self.cell_ends.append(time.process_time())
        limit_time(self.seconds * LENIENCY if self.planted is None else self.to_try[self.planted])

    def _prepare(self) -> None:
        if "binomlit" in sys.modules:
            raise RuntimeError("The library was imported before its errors could be planted.")
        from_disk = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            code = self.modules.get(os.path.realpath(loader.path))
            return marshal.loads(code) if code else from_disk(loader, name)

        SourceFileLoader.get_code = get_code
        setattr(builtins, SWITCH, self._switch)
        os.chdir(self.notebook.parent)
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
        warnings.simplefilter("ignore")
        with suppress(ValueError, OSError):  # not every system has this limit
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))

        from binomlit import book
        from binomlit.book import figures

        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a child would leak
        gc.freeze()  # or each child would copy every page that the collector looks at
        # Drawing is a third of the time, and no check reads it.
        book.show_figure = figures.show_figure = lambda drawing: None

    def _switch(self, numbers: tuple[int, ...]) -> int | None:
        """The number of the error that is switched on in this process, if any."""
        is_new = self.planted is None and numbers not in self.seen
        if is_new and threading.current_thread() is threading.main_thread():
            self.seen.add(numbers)
            for number in numbers:
                if number in self.to_try and not (self.folder / str(number)).exists():
                    self._fork(number)
                    if self.planted is not None:
                        break
        return self.planted

    def _fork(self, number: int) -> None:
        remaining = signal.alarm(0)
        if not (child := os.fork()):
            self.planted = number
            limit_time(self.to_try[number])
            return
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        signal.alarm(remaining)
        if status == 0:
            outcome = Outcome(*json.loads(self._report(child).read_text()))
        elif status == -signal.SIGPROF:
            outcome = Outcome("stopped", _HUNG)
        else:
            outcome = Outcome("passed", f"ended from outside, with status {status}")
        self.outcomes[number] = outcome
        if outcome.ending != "passed":
            (self.folder / str(number)).touch()

    def _report(self, process: int) -> Path:
        return self.folder / f"{process}.json"
