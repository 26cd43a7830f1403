"""What the library raises, and what it warns of."""

import sys
import warnings
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_silenced: ContextVar[tuple[str, ...]] = ContextVar("silenced", default=())


class DataError(ValueError):
    """The data cannot be fitted as they stand.

    Attributes
    ----------
    row : int or None
        The 0-based position of the first bad row, if the fault lies in one.
    """

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class FitError(RuntimeError):
    """The records are valid, but no estimate that can be trusted was reached."""


class NoMaximumError(FitError):
    """The function to be maximised has no single highest point, or none could be shown to exist.

    Attributes
    ----------
    height : float or None
        The least upper bound of the log-likelihood, up to a constant, if it is known. That is all
        that a test or a profile needs of the fit under a hypothesis.
    """

    def __init__(self, message: str, height: float | None = None) -> None:
        super().__init__(message)
        self.height = height


class FitWarning(UserWarning):
    """The fit is right, but must not be read as an ordinary one."""


class AliasWarning(FitWarning):
    """Columns that are combinations of earlier ones were dropped."""


class SeparationWarning(FitWarning):
    """Some maximum likelihood estimates are infinite."""


def one_of(choices: Collection[Any], value: Any, argument: str) -> Any:
    """The value, or an error that lists what the argument could have been."""
    if not (isinstance(value, Hashable) and value in tuple(choices)):
        shown = ", ".join(map(repr, list(choices)[:12])) + ", ..." * (len(choices) > 12)
        raise ValueError(f"{argument} must be one of {shown}; got {value!r}.")
    return value


@contextmanager
def quietly(beginning: str = "") -> Iterator[None]:
    """Hold back the library's warnings that begin so, in this thread alone.

    `warnings.catch_warnings` would change the filters of the whole process.
    """
    token = _silenced.set((*_silenced.get(), beginning))
    try:
        yield
    finally:
        _silenced.reset(token)


def warn(message: str, category: type[Warning] = FitWarning) -> None:
    """Warn at the caller's own line, however deep in the library the cause was found."""
    if message.startswith(_silenced.get()):
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("binomlit."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
