"""A ladder's folder: its protocol, its finished shards, and the assembled result."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from clln import store
from clln.errors import StoreError
from clln.ladder.protocol import flattened
from clln.ladder.shards import Cell, Shard
from clln.spec import Place

RESULT = "ladder.h5"
_PROTOCOL = "protocol.json"
_GROWING = ("sizes", "methods")
_log = logging.getLogger("clln")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._shards = path, path / "shards"

    def finished(self, cell: Cell) -> list[xr.Dataset]:
        found = []
        for path in sorted(self._shards.glob(f"{cell.name}-*.h5")):
            try:
                found.append(store.load(path))
            except StoreError:
                _log.warning("The shard %s is damaged, so it will be computed again.", path)
                path.replace(path.with_suffix(".damaged"))
        return found

    def keep(self, shard: Shard, result: xr.Dataset) -> None:
        store.save(result, self._shards / f"{shard.name}.h5")

    def conclude(self, result: xr.Dataset) -> None:
        """An earlier result is a part of this one, as `claim` has checked."""
        with contextlib.suppress(StoreError):
            if store.load(self.path / RESULT).identical(result):
                return
        store.write_whole(self.path / RESULT, store.encode(result), replace=True)


@contextlib.contextmanager
def claim(place: Place, protocol: dict[str, Any]) -> Iterator[Folder]:
    """Take a folder that is new, or whose ladder is a part of this one."""
    path = store.writable_folder(place)
    wanted = {"model_version": store.MODEL_VERSION, **protocol}
    lock = filelock.FileLock(path / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StoreError(
            f"Another process is running a ladder in {path}. Wait, or choose another folder."
        ) from None
    try:
        if (stored := _stored_protocol(path)) and (conflict := _conflict(stored, wanted)):
            raise StoreError(f"{path} holds another ladder: {conflict}. Choose another folder.")
        for leftover in path.glob("**/.*.partial"):
            leftover.unlink()
        if stored != wanted:
            store.write_whole(path / _PROTOCOL, json.dumps(wanted, indent=1).encode(), replace=True)
        yield Folder(path)
    finally:
        lock.release()


def _stored_protocol(path: Path) -> dict[str, Any] | None:
    if (path / _PROTOCOL).exists():
        try:
            stored = json.loads((path / _PROTOCOL).read_bytes())
            if {"draws", "variants", *_GROWING} <= stored.keys():
                return stored
        except (ValueError, AttributeError):
            pass
        raise StoreError(f"{path / _PROTOCOL} is not a ladder's protocol. Choose another folder.")
    if (path / RESULT).exists():
        result = read(path)
        return {
            "model_version": int(result.attrs["model_version"]),
            **store.configuration_of(result),
        }
    for name in ("summary.csv", "comparisons.csv", "ladder.png", "ladder.pdf"):
        if (path / name).exists():
            raise StoreError(f"{path / name} would be overwritten. Choose another folder.")
    return None


def _conflict(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    for key in (*_GROWING, "variants"):
        if lost := [item for item in stored[key] if item not in wanted[key]]:
            return f"its {key} include {lost[0]!r}, and this protocol's do not"
    if stored["draws"] > wanted["draws"]:
        return f"it has {stored['draws']} draws, and this protocol has {wanted['draws']}"
    here = flattened(wanted)
    for key, value in flattened(stored).items():
        if key not in (*_GROWING, "draws", "description") and here.get(key) != value:
            return (
                f"{key.removeprefix('variants.default.')} is {value} there and {here.get(key)} here"
            )
    return None


def read(place: Place) -> xr.Dataset:
    """A finished ladder, from its folder or its file."""
    path = Path(place) / RESULT if Path(place).is_dir() else Path(place)
    if not path.exists() and path.with_name(_PROTOCOL).exists():
        raise StoreError(f"The ladder in {place} is not finished. Run its command again to resume.")
    result = store.load(path)
    if result.attrs.get("kind") != "ladder":
        raise StoreError(f"{path} is not a ladder. Open it with clln.load.")
    return result
