"""Progress bars, messages and logs. They go to standard error; results go to standard output."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from operator import length_hint
from weakref import WeakSet

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from statevar.torchrun import is_main_process

_LINE_INTERVAL_SECONDS = 5

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
console.quiet = not is_main_process()
_progress_bars: WeakSet[Progress] = WeakSet()


def escape_control_characters(text: str) -> str:
    """Escape the characters that a terminal would interpret, as a file name may contain."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def log_message(message: str) -> None:
    """Print `message` for the user, above any progress bar."""
    console.print(escape_control_characters(message))


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log_message(f"{record.name}: {record.getMessage()}")


def enable_debug_logging() -> None:
    """Print the diagnostics that statevar's modules log."""
    logger = logging.getLogger("statevar")
    logger.addHandler(_ConsoleHandler())
    logger.setLevel(logging.DEBUG)


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


@contextmanager
def track_progress(
    description: str, total: int | None, completed: int = 0
) -> Iterator[Callable[[int, int | None], None]]:
    """Show the progress of a task, and yield a function `update(completed, total)`.

    A terminal or notebook shows a bar. Any other stream gets a line every few seconds, and one at
    the end. `total` is None if it is unknown.
    """
    is_plain = not (console.is_interactive or console.is_jupyter)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        redirect_stdout=False,
        disable=is_plain,
    )
    task_id = progress.add_task(description, total=total, completed=completed)
    (task,), last_line_time = progress.tasks, console.get_time()

    def update_progress(completed: int, total: int | None) -> None:
        nonlocal last_line_time
        progress.update(task_id, completed=completed, total=total)
        if is_plain and console.get_time() - last_line_time > _LINE_INTERVAL_SECONDS:
            line = f"{description}: {completed}" + (f" of {total}" if total else "")
            seconds = task.time_remaining
            log_message(line + (f", about {_format_duration(seconds)} left" if seconds else ""))
            last_line_time = console.get_time()

    _progress_bars.add(progress)
    with nullcontext() if is_plain else progress:
        yield update_progress
        progress.update(task_id, completed=task.completed or 1, total=task.completed or 1)
    if is_plain:
        log_message(f"{description}: done in {_format_duration(task.elapsed or 0)}")


def stop_progress_bars() -> None:
    """Stop every bar. One that an error left open in a generator would print after the error."""
    for progress in _progress_bars:
        progress.live.stop()
        progress.disable = True


def track_items[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, and show the progress through `total` of them (default: their length)."""
    total = total or length_hint(items) or None
    with track_progress(description, total) as update_progress:
        for completed, item in enumerate(items, 1):
            yield item
            update_progress(completed, total)


def track_task(description: str) -> AbstractContextManager[object]:
    """Show that a task of unknown length is running within the block."""
    return track_progress(description, None)
