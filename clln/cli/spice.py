"""`clln spice verify` and `clln spice export`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clln.cli.console import Json, Workers, numbered, print_table, progress, say
from clln.errors import InputError

if TYPE_CHECKING:
    from clln.spice.verification import DesignReport, Report

app = typer.Typer(
    help="Check against ngspice, or write a netlist.", no_args_is_help=True, rich_markup_mode=None
)
_FIGURE, _CHECKS = "verify.png", "checks.json"


@app.command()
def verify(
    designs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME or FILE]...",
            help="plain, autozero, or a design's TOML file. Both built-in ones by default.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder. A new one under results/ by default.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    time_limit: Annotated[float, typer.Option(help="Seconds for one run of ngspice.")] = 300,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Measure sampler circuits, extract their parameters, and check the engine against ngspice.

    The exit status is 1 if a check fails.
    """
    from clln import spice
    from clln.plot.canvas import write_figure
    from clln.plot.spice import spice_figure
    from clln.spice.extraction import as_toml
    from clln.store import exists_error, writable_folder, write_whole

    given = designs or ["plain", "autozero"]
    chosen = {Path(name).stem: spice.Design.load(name) for name in given}
    if len(chosen) < len(given):
        raise InputError("Two designs have the same name. Give each file its own.")
    folder = out or _unused(Path("results/spice"))
    for name in (_FIGURE, _CHECKS, *(f"{design}.toml" for design in chosen)):
        if (folder / name).exists():
            raise exists_error(folder / name)
    writable_folder(folder)
    with progress("ngspice") as tell:
        report = spice.verify(
            chosen, seed=seed, workers=workers, time_limit=time_limit, progress=tell
        )
    for design in report.designs:
        if design.is_modelled:
            text = as_toml(design.sampler)
            write_whole(folder / f"{design.name}.toml", text.encode(), replace=False)
        else:
            say(f"The model does not describe {design.name}, so it gets no sampler file.")
    figures = json.dumps(report.describe(), indent=2)
    write_whole(folder / _CHECKS, figures.encode(), replace=False)
    write_figure(spice_figure(report), folder / _FIGURE)
    print(figures) if as_json else _print_report(report)
    say(f"\nThe sampler files, checks and figure are in {folder}")
    raise typer.Exit(0 if report.passed else 1)


@app.command()
def export(
    task: Annotated[
        str | None,
        typer.Argument(metavar="[TASK]", help="A built-in task or a task file, with its network."),
    ] = None,
    sample: Annotated[int, typer.Option(min=0, help="Which of the task's inputs to apply.")] = 0,
    network: Annotated[
        str | None, typer.Option(help="A lattice's side, or a CSV or GraphML file.")
    ] = None,
    law: Annotated[str | None, typer.Option(help="linear, mosfet, ekv or soft.")] = None,
    source: Annotated[
        list[str] | None, typer.Option(metavar="NODE=VOLTS", help="Drive a node. Repeat it.")
    ] = None,
    gates: Annotated[
        str, typer.Option(help="Volts on every gate, or a stored result of training.")
    ] = "2.33",
    device: Annotated[
        str | None, typer.Option(help="A preset or a file. The result's or task's by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Likewise.")] = None,
    draw: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[Path | None, typer.Option(help="A new file. Printed by default.")] = None,
) -> None:
    """Write a network with its gates, device draw and inputs as a netlist for plain ngspice."""
    from clln.spice.runs import Run
    from clln.store import writable_folder, write_whole

    run = Run.of(task, network, law).with_gates(gates, draw).with_device(device, seed)
    text = run.netlist(sample, source or [])
    if out is None:
        print(text, end="")
    else:
        writable_folder(out.parent)
        write_whole(out, text.encode(), replace=False)
        say(f"Run it with: ngspice -b {out}")


def _unused(folder: Path) -> Path:
    choices = map(folder.with_name, numbered(folder.name))
    return next(path for path in choices if not any(path.glob("*")) and not path.is_file())


def _print_report(report: "Report") -> None:
    for design in report.designs:
        _print_corners(design)
    print_table(
        "Checks. A misfit is a share of what is allowed: 10% of the residual, or 5 µV.",
        ["", "check", "found", "limit", ""],
        (
            [
                check.subject,
                check.name,
                *(f"{v:.3g} {check.unit}".removesuffix(" 1") for v in (check.value, check.limit)),
                "pass" if check.passed else "FAIL",
            ]
            for check in report.checks
        ),
    )
    failed = sum(not check.passed for check in report.checks)
    print(f"\nFAIL: {failed} of {len(report.checks)} checks" if failed else "\nPASS")


def _print_corners(design: "DesignReport") -> None:
    rows = []
    for each in [design.measurements[0], *design.corners]:
        case, sampler = each.case, each.extraction.sampler
        values: list[Any] = [
            1e9 * case.parts["capacitance"],
            1e3 * case.level,
            case.temperature,
            1e15 * sampler.injected_charge,
            1e12 * sampler.bias_current,
            sampler.switch_resistance or None,
            1e6 * sampler.offset,
            1e6 * sampler.gain_error,
            1e6 * abs(each.residual).max(),
            1e6 * abs(each.residual - each.predicted).max(),
        ]
        rows.append(["–" if value is None else f"{round(value, 2) + 0:,.4g}" for value in values])
    header = ["nF", "level, mV", "°C", "charge, fC", "bias, pA", "switch, Ω", "offset, µV"]
    header += ["gain, ppm", "residual, µV", "model off by, µV"]
    print_table(f"{design.name}: one mismatched circuit at each corner", header, rows)
