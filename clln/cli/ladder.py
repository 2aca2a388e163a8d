"""`clln ladder`."""

import dataclasses
import datetime
import json
from pathlib import Path
from typing import Annotated

import typer

from clln.cli.campaign import Draws, Memory, Out, Scheduler, Sizes, interrupted, load_protocol
from clln.cli.console import Json, Workers, progress, say


def ladder(
    protocol: Annotated[
        str,
        typer.Argument(
            metavar="[NAME or FILE]",
            help="scaling, quick, overclamp, hardware, cds, calibration-budget, sensitivity, "
            "time-step, large, or a TOML file.",
        ),
    ] = "scaling",
    out: Out = None,
    sizes: Sizes = None,
    methods: Annotated[str | None, typer.Option(help="Separated by commas.")] = None,
    draws: Draws = None,
    epochs: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate time and memory.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train every method at every size, and write the results, tables and figure.

    Run it again to resume, or to add draws, sizes or methods.
    """
    from clln import ladder as ladders

    chosen = load_protocol(
        protocol, sizes=sizes, methods=methods, draws=draws, epochs=epochs, seed=seed
    )
    name = Path(protocol).stem
    folder = (out or Path("results") / name).expanduser()
    if dry_run:
        found = ladders.estimate(chosen, folder, workers=workers, memory=memory)
        words = (
            f"{found.runs_left:,} of {found.runs:,} runs are left, in {found.shards:,} shards. On "
            f"{found.workers} threads of this machine they take about "
            f"{datetime.timedelta(seconds=round(found.seconds))} and {found.gigabytes:.2f} GB."
        )
        print(json.dumps(dataclasses.asdict(found), indent=1) if as_json else words)
        return
    with progress(name, interrupted(folder)) as tell:
        result = ladders.run(
            chosen, folder, workers=workers, memory=memory, client=scheduler, progress=tell
        )
    from clln.cli.ladder_report import publish

    publish(result, folder / "ladder.h5", as_json)
    say(f"\nThe results, tables and figure are in {folder}")
