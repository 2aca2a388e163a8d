"""`clln tolerance`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clln.cli.campaign import Draws, Memory, Out, Scheduler, Sizes, interrupted, load_protocol
from clln.cli.console import Json, Workers, progress, say


def tolerance(
    parameter: Annotated[
        str, typer.Argument(help="A field such as sampler.offset_spread or device.read_noise.")
    ] = "sampler.offset_spread",
    best: Annotated[
        float | None, typer.Option(help="Search from this value, in SI units...")
    ] = None,
    worst: Annotated[float | None, typer.Option(help="...to this one.")] = None,
    target: Annotated[float, typer.Option("--yield", help="The share of runs to yield.")] = 0.9,
    allowance: Annotated[
        float, typer.Option(help="Final error allowed over that of ideal parts: 0.02 for 2 points.")
    ] = 0.0,
    method: str = "sdil-cds",
    protocol: Annotated[
        str, typer.Option(help="The ladder that gives conditions, sizes and tasks.")
    ] = "tolerance",
    out: Out = None,
    sizes: Sizes = None,
    draws: Draws = None,
    epochs: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find the worst parts that still meet a yield, at each network size.

    A run yields if it ends with no more errors than the same run with ideal parts.
    """
    from clln.cli.tolerance_report import publish
    from clln.ladder import Search, tolerance

    span: dict[str, Any] = {
        key: value for key, value in [("best", best), ("worst", worst)] if value is not None
    }
    chosen = load_protocol(protocol, sizes=sizes, draws=draws, epochs=epochs, seed=seed)
    search = Search(parameter=parameter, method=method, target=target, allowance=allowance, **span)
    folder = (out or Path("results") / f"tolerance-{search.parameter}").expanduser()
    with progress(search.parameter, interrupted(folder)) as tell:
        result = tolerance(
            search, chosen, folder, workers=workers, memory=memory, client=scheduler, progress=tell
        )
    publish(result, folder / "tolerance.h5", as_json)
    say(f"\nThe result, table and figure are in {folder}")
