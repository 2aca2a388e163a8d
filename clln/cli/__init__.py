"""The `clln` command. Commands import the package when they run, so that `--help` is quick."""

import logging
import sys
from typing import Annotated

import typer

from clln import __version__
from clln.cli import board, digital, ladder, report, spice, tolerance, train
from clln.errors import CllnError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(ladder.ladder)
app.command()(train.train)
app.command()(tolerance.tolerance)
app.command()(digital.digital)
app.command()(report.report)
app.add_typer(board.app, name="board")
app.add_typer(spice.app, name="spice")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"clln {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate contrastive local learning networks, their component errors, and SDIL."""


def main() -> None:
    logging.getLogger("clln").addHandler(logging.StreamHandler())
    try:
        app(prog_name="clln")
    except CllnError as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(2)
