"""Shows the progress of long work: a bar on a terminal, and a line now and then in a pipe."""

import contextlib
import time
from collections.abc import Callable, Iterator

import rich.progress

from tfengine.core.console import console, log

PROGRESS = "is_progress"  # marks its log records

_SECONDS_BEFORE_A_BAR = 1.0
_SECONDS_BETWEEN_LINES = 5.0


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of examples done. Quick work shows nothing."""
    last, bar = time.monotonic(), None

    def show(done: int) -> None:
        nonlocal last, bar
        waited = time.monotonic() - last
        text = f"{label}: {done:,}{f' of {total:,}' if total else ''} examples"
        if not console.is_interactive:
            if waited >= _SECONDS_BETWEEN_LINES:
                log.info(text, extra={PROGRESS: True})
                last = time.monotonic()
        elif waited >= _SECONDS_BEFORE_A_BAR:
            if bar is None:
                bar = stack.enter_context(_bar())
                bar.add_task(text, total=total)
            bar.update(bar.task_ids[0], completed=done, description=text)

    with contextlib.ExitStack() as stack:
        yield show


def _bar() -> rich.progress.Progress:
    return rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(bar_width=None),
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
        transient=True,
    )
