"""Progress: a bar on a terminal, and a line for each step in a log."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

log = logging.getLogger("millsight")


@contextmanager
def progress(title: str, total: int, *, logs: bool = False) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with how many are done. Off a terminal, one that ``logs`` writes a line each time."""
    console = Console(stderr=True)
    if not console.is_terminal:
        log.info("%s: %s", title, f"{total:,}")
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=math.inf,  # an epoch can take longer than the default's half minute
    ) as bars:
        bar = bars.add_task(title, total=total)

        def show(done: int) -> None:
            bars.update(bar, completed=done)
            if logs and not console.is_terminal:
                left_s = bars.tasks[0].time_remaining
                log.info("%s: %s of %s%s", title, done, total, f", {timedelta(seconds=left_s)} left" if left_s else "")

        yield show
