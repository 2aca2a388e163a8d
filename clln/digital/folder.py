"""A study's folder: its settings, its runs and checkpoints, and the assembled result."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from clln import store
from clln.digital.protocol import Protocol
from clln.errors import StoreError
from clln.spec import Place

KIND = "digital"
RESULT, RUNS = "digital.h5", "runs"
_WRITTEN = (RESULT, "digital.csv", "digital.png", RUNS)
_SETTINGS = "settings.json"


def _fixed(protocol: dict[str, Any]) -> dict[str, Any]:
    """All that decides a run. Arms and seeds can be added later."""
    fixed: dict[str, Any] = {}
    for key, value in protocol.items():
        if isinstance(value, dict):
            fixed |= {f"{key}.{name}": setting for name, setting in value.items()}
        elif key not in ("arms", "seeds"):
            fixed[key] = value
    return fixed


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
    for key, value in wanted.items():
        if stored.get(key) != value:
            return f"{key} is {stored.get(key)} there and {value} here"
    if (path / RESULT).exists():
        earlier = store.configuration_of(read(path))
        if lost := [arm for arm in earlier["arms"] if arm not in protocol.arms]:
            return f"its arms include {lost[0]!r}, and these do not"
        if earlier["seeds"] > protocol.seeds:
            return f"it has {earlier['seeds']} seeds, and this has {protocol.seeds}"
    return None


@contextlib.contextmanager
def claim(place: Place, protocol: Protocol, checksum: str) -> Iterator[Path]:
    """Take a folder that is new, or whose study is a part of this one."""
    wanted = _fixed(protocol.describe()) | {"data": checksum, "model_version": store.MODEL_VERSION}
    with store.exclusive_folder(place, RUNS) as path:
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
    path = Path(place) / RESULT if Path(place).is_dir() else Path(place)
    result = store.load(path)
    if result.attrs.get("kind") != KIND:
        raise StoreError(f"{path} is not a digital study. Open it with clln.load.")
    return result
