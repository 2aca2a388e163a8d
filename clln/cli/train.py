"""`clln train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clln.cli.console import Json, Workers, numbered, progress, say

_VALUES_TRACED = 2**22


def train(
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK",
            help="ring, xor, nonlinear-regression, allostery, digits, two-edge, from-csv, "
            "or a TOML file.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A new .h5 file, or a folder. In results/ by default.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="ideal, nominal, board, or a file.")] = None,
    correction: Annotated[
        str | None, typer.Option(help="none, static, neutral, fitted or cds; join with commas.")
    ] = None,
    clamp: Annotated[str | None, typer.Option(help="standard or overclamp.")] = None,
    epochs: int | None = None,
    pulse: Annotated[float | None, typer.Option(help="Seconds of learning on a sample.")] = None,
    draws: int | None = None,
    seed: int | None = None,
    resume: Annotated[Path | None, typer.Option(help="Continue from this result.")] = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Train one circuit on one task, and write the result and a figure.

    Options take the place of the file's settings.
    """
    import clln
    from clln.cli.train_report import publish

    experiment, name = clln.Experiment.load(task), Path(task).stem
    given = {
        "device": device,
        "clamp": clamp,
        "epochs": epochs,
        "pulse": pulse,
        "draws": draws,
        "seed": seed,
    }
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if correction is not None:
        changes["correction"] = (
            None if correction.lower() == "none" else correction.replace(" ", "").split(",")
        )
    earlier = None if resume is None else clln.load(resume)
    runs = earlier["failed"].size if earlier else draws or experiment.training["draws"]
    points = min(60, _VALUES_TRACED // (max(runs, 1) * len(experiment.network.edges)))
    changes["trace"] = experiment.training["trace"] or clln.Trace(
        points=max(points, 2), keep=("gates",)
    )
    file = _new_file(out and out.expanduser(), name)
    with progress(name) as tell:
        changes |= {"workers": workers, "progress": tell}
        if earlier:
            result = clln.resume(earlier, experiment.network, experiment.task, **changes)
        else:
            result = experiment.train(**changes)
    clln.save(result, file)
    publish(result, file, as_json)
    say(f"\nThe result is {file}, and its figure {file.with_suffix('.png')}")


def _new_file(out: Path | None, name: str) -> Path:
    from clln import store

    def is_free(file: Path) -> bool:
        return not (file.exists() or file.with_suffix(".png").exists())

    if out is not None and out.suffix.lower() in (".h5", ".hdf5", ".nc"):
        store.writable_folder(out.parent)
        if not is_free(out):
            raise store.exists_error(out if out.exists() else out.with_suffix(".png"))
        return out
    folder = store.writable_folder(out or "results")
    return next(file for stem in numbered(name) if is_free(file := folder / f"{stem}.h5"))
