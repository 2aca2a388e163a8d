"""A fit as figures, and as the TOML file that `device=` takes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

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
    lines = [*_table(kept, "", 6), "", "[fit]", *_table(summary(fit), "fit.", 3)]
    writable_folder(Path(file).parent)
    write_whole(Path(file), (_HEADING + "\n".join(lines) + "\n").encode(), replace=False)


def _table(fields: Mapping[str, Any], prefix: str, digits: int) -> Iterator[str]:
    below = []
    for name, value in fields.items():
        key = json.dumps(name) if "." in name else name
        if isinstance(value, list) and value and isinstance(value[0], dict):
            below += [(f"[[{prefix}{key}]]", key, item) for item in value]
        elif isinstance(value, dict) and prefix != "fit.population.":
            below.append((f"[{prefix}{key}]", key, value))
        else:
            yield f"{key} = {_value(value, digits)}"
    for header, key, table in below:
        yield from ("", header, *_table(table, f"{prefix}{key}.", digits))


def _value(value: Any, digits: int) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(x, digits)}' for key, x in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(_value(item, digits) for item in value)}]"
    if isinstance(value, str):  # a file's name need not be valid UTF-8
        return json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
    return repr(float(f"{value:.{digits}g}") if isinstance(value, float) else value)
