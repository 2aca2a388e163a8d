"""`clln digital`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clln.cli.console import Json, print_table, progress, say

if TYPE_CHECKING:
    import xarray as xr

_ARMS = (
    "Separated by commas: bp, fa, dfa, clean, noise, raw, norm-matched, static, sdil, "
    "sdil-fitted, task-fitted. ARM+BIAS gives one arm another bias."
)


def _option(meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning)


def digital(
    track: Annotated[
        str,
        typer.Argument(
            metavar="TRACK", help="dualprop, ep, resnet or sdil. Or a preset, or a TOML file."
        ),
    ],
    dataset: Annotated[str | None, _option("digits, mnist, fashion-mnist or cifar10.")] = None,
    data: Annotated[Path | None, _option("The data set's folder.")] = None,
    download: Annotated[bool, _option("Fetch missing data files.", "--download")] = False,
    out: Annotated[Path | None, _option("The folder. results/TRACK-DATASET by default.")] = None,
    arms: Annotated[str | None, _option(_ARMS)] = None,
    seeds: Annotated[int | None, _option("Runs of each arm.")] = None,
    seed: Annotated[int | None, _option("The first seed.")] = None,
    epochs: int | None = None,
    rates: Annotated[str | None, _option("Learning rates to try, separated by commas.")] = None,
    depth: Annotated[int | None, _option("Of a ResNet: 8, 20, 32, 56 or any 6n + 2.")] = None,
    bias: Annotated[str | None, _option("affine, curved, crosstalk or task-only.")] = None,
    strength: Annotated[float | None, _option("The bias's RMS over the signal's.")] = None,
    read_noise: Annotated[float | None, _option("The noise's RMS over the signal's.")] = None,
    test: Annotated[bool, _option("Use --no-test while you choose settings.")] = True,
    device: Annotated[str, _option("As torch names it, such as cpu or cuda.")] = "cpu",
    workers: Annotated[
        int | None, _option("Threads. All cores by default; one for digits.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a digital local learner through a biased teaching channel, with and without SDIL.

    Run it again to resume, or to add arms or seeds.
    """
    from clln import digital as tracks
    from clln.digital.folder import RESULT
    from clln.digital.protocol import preset_for

    preset = preset_for(track, dataset)
    protocol = tracks.Protocol.load(
        preset,
        **_given(dataset=dataset, arms=_items(arms), seeds=seeds, seed=seed),
        model=_given(depth=depth),
        training=_given(epochs=epochs, rates=_items(rates)),
        corruption=_given(bias=bias, strength=strength, read_noise=read_noise),
    )
    name = Path(preset).stem
    folder = (out or Path("results") / name).expanduser()
    with progress(name, f"Interrupted. Finished work is in {folder}; run again to resume.") as tell:
        result = tracks.run(
            protocol,
            folder,
            data=data,
            download=download,
            device=device,
            workers=workers,
            test=test,
            progress=tell,
        )
    if test:
        publish(result, folder / RESULT, as_json)
        say(f"\nThe results, table and figure are in {folder}")
    else:
        _print(result, as_json, tested=False)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _items(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def publish(result: "xr.Dataset", file: Path, as_json: bool) -> None:
    from clln.digital import figure, summary
    from clln.plot.canvas import write_figure
    from clln.store import write_whole

    text = summary(result).to_csv(index=False, float_format="%.6g")
    write_whole(file.with_suffix(".csv"), text.encode(), replace=True)
    write_figure(figure(result), file.with_suffix(".png"))
    _print(result, as_json, tested=True)


def _print(result: "xr.Dataset", as_json: bool, *, tested: bool) -> None:
    from clln.digital import summary

    table = summary(result)
    if not tested:
        table = table.drop(columns=table.filter(regex="^(test|minus)_").columns)
    if as_json:
        print(json.dumps({"summary": json.loads(table.to_json(orient="records"))}, indent=1))
        return
    rows = [_cells(row) for row in table.to_dict("records")]
    seeds = "one seed" if (count := result.sizes["seed"]) == 1 else f"mean of {count} seeds"
    title = f"Accuracy in %, {seeds}. A diverged run counts as chance."
    print_table(title, list(rows[0]), [list(row.values()) for row in rows])


def _cells(row: dict[str, Any]) -> dict[str, str]:
    def shown(name: str, form: str, factor: float = 1) -> str:
        return "-" if math.isnan(row[name]) else format(factor * row[name], form)

    cells = {"arm": row["arm"], "rate": shown("rate", "g")}
    cells["validation"] = shown("validation_accuracy", ".1f", 100)
    if "test_accuracy" in row:
        cells["test"] = shown("test_accuracy", ".1f", 100)
        cells["minus clean"] = shown("minus_clean", "+z.1f", 100)
    return cells | {
        "diverged": str(row["diverged"]),
        "layer 1 cosine": shown("alignment_1", "z.2f"),
        "neutral reads": shown("neutral_reads", ".2g"),
        "loss queries": shown("loss_queries", ".2g"),
        "multiply-adds": shown("multiply_adds", ".3g"),
    }
