"""`clln board`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clln.cli.console import Json, Workers, print_table, progress, say
from clln.errors import CllnError, InputError

if TYPE_CHECKING:
    from clln.board import Comparison, Recording

app = typer.Typer(no_args_is_help=True, help="Compare with, and fit to, a physical board.")
Files = Annotated[
    list[Path],
    typer.Argument(help="The board's .mat files, folders of them, or TOML files with CSV traces."),
]
DeviceName = Annotated[
    str | None,
    typer.Option(help="A twin's file, or a preset. By default `twin` for .mat, else `ideal`."),
]
Figures = Annotated[Path, typer.Option(help="The folder for figures.")]
_FIGURES = Path("results/board")


@app.command()
def validate(
    files: Files,
    device: DeviceName = None,
    out: Figures = _FIGURES,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Predict node voltages from measured gates, and replay each experiment from its start."""
    from clln.plot.board import comparison_figure
    from clln.plot.canvas import write_figure

    comparisons, problems = _compare(files, device, out, workers)
    stems = [item.recording.file.stem for item in comparisons]
    for number, (item, stem) in enumerate(zip(comparisons, stems, strict=True), 1):
        name = f"{stem}-{number}" if stems.count(stem) > 1 else stem
        write_figure(comparison_figure(item), out / f"{name}.png")
    rows = [item.figures() for item in comparisons]
    if as_json:
        print(json.dumps(rows, indent=2))
    elif rows:
        columns = {
            "nodes (mV)": ("node_median_v", 1e3, ".2f"),
            "gates (V)": ("gate_rms_v", 1, ".3f"),
            "at (s)": ("gate_rms_at_s", 1, ".2f"),
            "final gates (V)": ("final_gate_rms_v", 1, ".3f"),
            "measured error": ("measured_error", 1, ".1%"),
            "predicted": ("predicted_error", 1, ".1%"),
        }
        cells = [
            [Path(row["file"]).name]
            + ["-" if row[k] is None else format(s * row[k], f) for k, s, f in columns.values()]
            for row in rows
        ]
        print_table("Misses of the simulation", ["recording", *columns], cells)
    if rows:
        say(f"Figures are in {out}.")
    _finish(problems, bool(rows))


@app.command()
def fit(
    files: Files,
    out: Annotated[Path, typer.Option(help="The twin's TOML file.")],
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Fit a twin of a board, for use as a device."""
    from clln import board, store
    from clln.board.twin_file import summary

    if out.exists():
        raise store.exists_error(out)
    store.writable_folder(out.parent)
    recordings, problems = _read(files)
    with progress("Fitting") as advance:
        found = board.fit(recordings, workers, advance)
    board.save_twin(found, out)
    figures = summary(found)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        header = ["mean", "spread", "uncertainty", "undetermined"]
        rows = [[n, *(f"{row[k]:.3g}" for k in header)] for n, row in figures["population"].items()]
        print_table("Errors over the edges; .1 marks the second set-up", ["error", *header], rows)
        others = [name for name in found.undetermined if name not in figures["population"]]
        print("\nAlso undetermined, in whole or part:", ", ".join([*others, "the law's strength"]))
    say(f"The twin is in {out}. Check it with: clln board validate OTHER_FILES --device {out}")
    _finish(problems, True)


@app.command()
def findings(
    folder: Annotated[Path, typer.Argument(help="The published recordings; see docs/board.md.")],
    device: DeviceName = None,
    out: Figures = _FIGURES,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Simulate the findings of the board's paper, beside its measurements."""
    from clln.board import findings as study
    from clln.plot.board import findings_figure
    from clln.plot.canvas import write_figure

    places = [folder / name for name in ("ring", "task-switching", "regression-switching")]
    if missing := [place for place in (*places, folder / "two-edge") if not place.is_dir()]:
        raise InputError(f"There is no folder {missing[0]}. docs/board.md gives the layout.")
    pair, sweep = study.two_edge_sweep(folder / "two-edge")
    comparisons, problems = _compare(places, device, out, workers)
    ring = [item for item in comparisons if item.recording.file.parent == places[0]]
    if len(ring) in (0, len(comparisons)):
        raise InputError(f"{folder} needs both ring and switching recordings that can be read.")
    switching = study.switching(item for item in comparisons if item not in ring)
    tables = {"two_edge": sweep, "switching": switching, "ring": study.by_radius(ring)}
    cycles = study.two_edge_cycles(folder / "two-edge", pair)
    write_figure(findings_figure(tables, cycles), out / "findings.png")
    if as_json:
        records = {name: json.loads(x.to_json(orient="records")) for name, x in tables.items()}
        print(json.dumps(records, indent=2))
    for name, table in {} if as_json else tables.items():
        print_table(name, list(table), [list(map(_short, row)) for row in table.values])
    say(f"The figure is {out / 'findings.png'}.")
    _finish(problems, True)


def _short(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


def _read(files: Sequence[Path]) -> tuple[list["Recording"], list[CllnError]]:
    from clln import board

    recordings, problems = board.read_all(files)
    _report(problems)
    return recordings, list(problems)


def _compare(
    files: Sequence[Path], name: str | None, out: Path, workers: int | None
) -> tuple[list["Comparison"], list[CllnError]]:
    from clln import board, store
    from clln.devices.device import Device

    device = None if name is None else Device.load(name)
    recordings, problems = _read(files)
    if recordings:
        store.writable_folder(out)
    with progress("Replaying") as advance:
        comparisons, failures = board.validate_all(recordings, device, workers, advance)
    _report(failures)
    return comparisons, problems + failures


def _report(problems: Sequence[CllnError]) -> None:
    for problem in problems:
        say(f"skipped: {' '.join(str(problem).splitlines())}")


def _finish(problems: Sequence[CllnError], any_done: bool) -> None:
    """An aborted run is an ordinary thing to find among recordings, and no failure."""
    from clln.board.matlab import AbortedError

    if not any_done or not all(isinstance(problem, AbortedError) for problem in problems):
        raise typer.Exit(1 if any_done else 2)
