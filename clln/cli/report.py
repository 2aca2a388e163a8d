"""`clln report`."""

import importlib
from pathlib import Path
from typing import Annotated

import typer

from clln.cli.console import Json
from clln.errors import StoreError

_PUBLISHERS = {
    "digital": "digital",
    "ladder": "ladder_report",
    "tolerance": "tolerance_report",
    "train": "train_report",
}


def report(
    place: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of results, or a file.")],
    as_json: Json = False,
) -> None:
    """Make the tables and figures again, from stored results."""
    from clln import store

    place = place.expanduser()
    files = sorted(place.glob("*.h5")) if place.is_dir() else [place]
    if not files:
        unfinished = (place / "protocol.json").exists()
        remedy = "Run its command again to finish it." if unfinished else "Check the path."
        raise StoreError(f"{place} holds no finished result. {remedy}")
    for file in files:
        result = store.load(file)
        if (kind := result.attrs.get("kind")) not in _PUBLISHERS:
            raise StoreError(f"{file} holds a result of kind {kind!r}. Open it with clln.load.")
        importlib.import_module(f"clln.cli.{_PUBLISHERS[kind]}").publish(result, file, as_json)
