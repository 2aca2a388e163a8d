"""Recordings from files of either kind."""

from collections.abc import Iterable
from pathlib import Path

from clln.board.matlab import read_matlab
from clln.board.recording import Recording
from clln.board.traces import read_traces
from clln.errors import InputError
from clln.spec import Place


def read(file: Place) -> Recording:
    """A `.mat` file of the published board, or a `.toml` file that points to traces in CSV."""
    path = Path(file)
    if path.suffix.lower() == ".csv":
        raise InputError(f"{path}: give the TOML file that describes it. See docs/board.md.")
    return read_traces(path) if path.suffix.lower() == ".toml" else read_matlab(path)


def read_all(places: Iterable[Place]) -> tuple[list[Recording], list[InputError]]:
    """What can be read, and why the rest cannot. A folder stands for its `.mat` files."""
    recordings, problems = [], []
    for place in map(Path, places):
        files = sorted(place.glob("*.mat")) if place.is_dir() else [place]
        if not files:
            problems.append(InputError(f"{place} holds no .mat file. Name the files."))
        for file in files:
            try:
                recordings.append(read(file))
            except InputError as error:
                problems.append(error)
    return recordings, problems
