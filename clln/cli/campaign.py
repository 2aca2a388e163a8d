"""The options that `clln ladder` and `clln tolerance` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Out = Annotated[Path | None, typer.Option(help="The folder. In results/ by default.")]
Sizes = Annotated[str | None, typer.Option(help="Lattice sides, separated by commas.")]
Draws = Annotated[int | None, typer.Option(help="Device draws for each task.")]
Memory = Annotated[float | None, typer.Option(help="GB to stay within. What is free by default.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
]


def load_protocol(name: str, **options: str | int | None) -> Any:
    """Options that were given take the place of the file's keys. Text is a list."""
    from clln.ladder import Protocol

    changes = {
        key: value.replace(",", " ").split() if isinstance(value, str) else value
        for key, value in options.items()
        if value is not None
    }
    return Protocol.load(name, **changes)


def interrupted(folder: Path) -> str:
    return f"Interrupted. Finished work is in {folder}; run the same command to resume."
