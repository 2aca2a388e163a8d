"""A fit as figures, and as the TOML file that `device=` takes."""

from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from clln.board.dynamics import RATE_ERRORS
from clln.board.fitting import Fit
from clln.spec import FloatArray, Place
from clln.store import writable_folder, write_whole

_HEADING = """\
# A twin of one board, made by `clln board fit`. docs/board.md explains the fields.
# All under [fit] is for people to read. There, `name.1` belongs to the second set-up.
"""


def population(fit: Fit) -> dict[str, dict[str, float]]:
    """For each error: its mean and spread over edges, and one edge's typical uncertainty."""
    board = fit.device.board
    assert board is not None
    tables = {"": board.transistors} | {f".{n}": x.learners for n, x in enumerate(board.setups)}

    def row(name: str, values: FloatArray, key: str) -> dict[str, float]:
        relative = name in RATE_ERRORS and RATE_ERRORS[name].positive
        return {
            "mean": float(values.mean()),
            "spread": float(values.std(ddof=1)) if len(values) > 1 else 0.0,
            "uncertainty": float(np.median(fit.uncertainty[key] * (values if relative else 1))),
            "undetermined": len(fit.undetermined.get(key, [])),
        }

    return {
        name + ending: row(name, values, name + ending)
        for ending, table in tables.items()
        for name, values in table.arrays(len(board.ends)).items()
    }


def summary(fit: Fit) -> dict[str, Any]:
    return {
        "files": list(fit.files),
        "population": population(fit),
        "undetermined": fit.undetermined,
        "uncertainty": {name: values.tolist() for name, values in fit.uncertainty.items()},
    }


def save_twin(fit: Fit, file: Place) -> None:
    """Write a new file. One that exists is never replaced."""
    fields = fit.device.describe()
    kept = {name: fields[name] for name in ("read_period", "lowest_gate", "highest_gate", "board")}
    tables = _rounded(kept, 6) | {"fit": _rounded(summary(fit), 3)}
    text = f"{_HEADING}{tomlkit.dumps(tables)}"
    writable_folder(Path(file).parent)
    # A recording's name need not be valid UTF-8.
    write_whole(Path(file), text.encode(errors="replace"), replace=False)


def _rounded(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(item, digits) for name, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, digits) for item in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value
