"""A study's folder: its settings, its runs and checkpoints, and the assembled result."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from clln import folders, store
from clln.digital.protocol import Protocol
from clln.errors import StoreError
from clln.spec import Place, flattened

KIND = "digital"
RESULT, RUNS = "digital.h5", "runs"
_WRITTEN = (RESULT, "digital.csv", "digital.png", RUNS)
_SETTINGS = "settings.json"


def _fixed(protocol: dict[str, Any]) -> dict[str, Any]:
    """All that decides a run. Arms and seeds can be added later."""
    return flattened({key: x for key, x in protocol.items() if key not in ("arms", "seeds")})


def _conflict(path: Path, protocol: Protocol, wanted: dict[str, Any]) -> str | None:
    if not (path / _SETTINGS).exists():
        taken = (name for name in _WRITTEN if (path / name).exists())
        return next((f"it has a {name} of its own" for name in taken), None)
    try:
        stored = _fixed(json.loads((path / _SETTINGS).read_bytes()))
    except (ValueError, AttributeError):
        stored = {}
    if "track" not in stored:
        return f"its {_SETTINGS} is not a digital study's"
    conflict = folders.difference(stored, wanted, wanted)
    if not conflict and (path / RESULT).exists():
        earlier = store.configuration_of(read(path))
        return folders.shortfall(earlier, protocol.describe(), ["arms"], "seeds")
    return conflict


@contextlib.contextmanager
def claim(place: Place, protocol: Protocol, checksum: str) -> Iterator[Path]:
    """Take a folder that is new, or whose study is a part of this one."""
    wanted = _fixed(protocol.describe()) | {"data": checksum, "model_version": store.MODEL_VERSION}
    with folders.exclusive(place, RUNS) as path:
        if conflict := _conflict(path, protocol, wanted):
            raise StoreError(f"{path} holds other work: {conflict}. Choose another folder.")
        if not (path / _SETTINGS).exists():
            store.write_whole(
                path / _SETTINGS, json.dumps(wanted, indent=1).encode(), replace=False
            )
        store.writable_folder(path / RUNS)
        yield path


def read(place: Place) -> xr.Dataset:
    """A finished study, from its folder or its file."""
    return folders.result_in(place, KIND, "digital study")
