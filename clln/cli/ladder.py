"""`clln ladder`."""

from pathlib import Path
from typing import Annotated

import typer

from clln.cli.console import Json, Workers, progress, say

_LIST = "Separated by commas."


def ladder(
    protocol: Annotated[
        str,
        typer.Argument(
            metavar="[NAME or FILE]",
            help="scaling, quick, overclamp, hardware, calibration-budget, sensitivity, "
            "time-step, or a TOML file.",
        ),
    ] = "scaling",
    out: Annotated[Path | None, typer.Option(help="The folder. results/NAME by default.")] = None,
    sizes: Annotated[str | None, typer.Option(help=f"Lattice sides. {_LIST}")] = None,
    methods: Annotated[str | None, typer.Option(help=_LIST)] = None,
    draws: Annotated[int | None, typer.Option(help="Device draws for each task.")] = None,
    epochs: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Train every method at every size, and write the results, tables and figure.

    Run it again to resume, or to add draws, sizes or methods.
    """
    from clln import ladder as ladders
    from clln.cli.ladder_report import publish
    from clln.ladder.folder import RESULT

    changes = {
        "sizes": _items(sizes),
        "methods": _items(methods),
        "draws": draws,
        "epochs": epochs,
        "seed": seed,
    }
    chosen = ladders.Protocol.load(protocol, **{k: v for k, v in changes.items() if v is not None})
    name = Path(protocol).stem
    folder = out or Path("results") / name
    with progress(name, f"Interrupted. Finished work is in {folder}; run again to resume.") as tell:
        result = ladders.run(chosen, folder, workers=workers, progress=tell)
    publish(result, folder / RESULT, as_json)
    say(f"\nThe results, tables and figure are in {folder}")


def _items(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()
