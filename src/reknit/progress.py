"""Progress of long steps. Silent unless a caller, such as the command line, is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def shown() -> Iterator[None]:
    """Draw the tasks started in this block as bars, where standard error is a terminal."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def task(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances this task by a number of steps."""
    display = _display.get()
    if display is None:
        yield lambda steps: None
        return
    bar = display.add_task(label, total=total)
    try:
        yield lambda steps: display.advance(bar, steps)
    finally:
        display.remove_task(bar)
