"""Messages and progress bars. Both go to standard error, which leaves standard output for results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from time import monotonic
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")
_PROGRESS_LINE_INTERVAL_SECONDS = 5
_progress_lines_enabled = ContextVar("progress_lines_enabled", default=False)

# Markup is off because file and parameter names may contain brackets.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def log_info(message: str) -> None:
    """Print `message` to standard error, above any progress bar and without wrapping."""
    console.print(message, soft_wrap=True)


def create_progress_bar() -> progress.Progress:
    """Return a transient progress bar, which is disabled unless standard error is a terminal."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )


@contextmanager
def enable_progress_lines() -> Iterator[None]:
    """Inside the block, `track_progress` logs lines if standard error is not a terminal."""
    token = _progress_lines_enabled.set(True)
    try:
        yield
    finally:
        _progress_lines_enabled.reset(token)


def track_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `items` under a progress bar. `total` is needed when they have no length."""
    if _progress_lines_enabled.get() and not console.is_terminal:
        yield from _log_progress(items, description, total or length_hint(items))
        return
    with create_progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def _log_progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    log_info(f"{description}: 0/{total}")
    start = last_line = monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if (now := monotonic()) - last_line >= _PROGRESS_LINE_INTERVAL_SECONDS or count == total:
            log_info(f"{description}: {count}/{total} after {now - start:.0f} s")
            last_line = now
