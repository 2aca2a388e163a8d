"""What the commands share: options, progress and tables."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Workers = Annotated[int | None, typer.Option(help="Threads. All cores by default.")]
_SECONDS_BETWEEN_LINES = 10


def numbered(name: str) -> Iterator[str]:
    """Names to try for a new result: `run`, `run-2`, `run-3` and so on."""
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def say(message: str) -> None:
    """For people. Standard output is kept for results."""
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(title: str, if_interrupted: str = "Interrupted.") -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share done: a bar on a terminal, and lines in a log."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
    )
    task, next_line = bar.add_task(title, total=1), time.monotonic() + 2

    def advance(share: float) -> None:
        nonlocal next_line
        bar.update(task, completed=share)
        left = bar.tasks[0].time_remaining
        if console.is_terminal:
            bar.start()  # not before, so that it does not draw over the compiler's notice
        elif left is not None and time.monotonic() > next_line:
            say(f"{title}: {share:.0%}, about {left:,.0f} s left")
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    try:
        yield advance
    except KeyboardInterrupt:
        say(if_interrupted)
        raise typer.Exit(130) from None
    finally:
        if console.is_terminal:
            bar.stop()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*row)
    print(f"\n{title}")
    Console(markup=False, highlight=False, width=1000).print(table)  # never cuts a number short
