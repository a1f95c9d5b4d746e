"""A progress bar on standard error, for work that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

Report = Callable[[float], None]
"""Told how much of some work is done."""


class TitledReport(Protocol):
    """A `Report` that can also change the bar's title."""

    def __call__(self, done: float, /, new_title: str | None = None) -> None: ...


DELAY = 1.0
"""Seconds. Quicker work neither flashes a bar nor imports rich."""


@contextlib.contextmanager
def progress_bar(title: str, total: float, wanted: bool | None = None) -> Iterator[TitledReport]:
    """By default the bar shows only on a terminal, after `DELAY`, and is wiped at the end."""
    due = time.monotonic() + DELAY
    bar: Any = None

    def report(done: float, new_title: str | None = None) -> None:
        nonlocal bar
        if bar is None and (
            wanted or (wanted is None and time.monotonic() >= due and _on_terminal())
        ):
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(
                console=Console(stderr=True), transient=not wanted, redirect_stdout=False
            )
            bar.add_task(title, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, description=new_title)

    try:
        if wanted:
            report(0)
        yield report
    finally:
        if bar is not None:
            bar.stop()


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
