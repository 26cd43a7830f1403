"""A progress bar that appears only once a run has proved to be long."""

import os
from collections.abc import Collection
from typing import Any

from tqdm import tqdm

QUIET_SECONDS = float(os.environ.get("TQDM_DELAY", 1.5))  # tqdm's own name for the setting


class Bar(tqdm):
    monitor_interval = 0  # no watching thread, which a browser's Python could not start


def progress_bar(total: int, wanted: bool, title: str | None = None, items: Any = None) -> Any:
    options = {"unit": "fit", "delay": QUIET_SECONDS, "miniters": 1, "leave": False}
    return Bar(items, desc=title, total=total, disable=not wanted, **options)


def tracked(items: Collection[Any], title: str) -> Any:
    """The items one by one, with a bar that counts them if there are several."""
    return progress_bar(len(items), len(items) > 1, title, items)
