"""A campaign's folder: its protocol, its finished shards, and the assembled result."""

import contextlib
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from clln import store
from clln.errors import ExistsError, StoreError
from clln.ladder.protocol import flattened
from clln.ladder.shards import Cell, Shard
from clln.spec import Place

RESULT = "ladder.h5"
_PROTOCOL = "protocol.json"
_WRITTEN = ("summary.csv", "comparisons.csv", "tolerance.csv", "ladder.*", "tolerance.p??")
_GROWING = ("sizes", "methods", "variants")
_log = logging.getLogger("clln")


class Folder:
    """A shard's file is named for its cell, its draws, and a checksum of its bytes."""

    def __init__(self, path: Path) -> None:
        self.path, self._shards = path, path / "shards"
        self._files = defaultdict(list)
        for file in sorted(self._shards.glob("*-*-*-*-*.h5")):
            self._files[file.stem.rsplit("-", 3)[0]].append(file)

    def finished(self, cell: Cell) -> Iterator[xr.Dataset]:
        for file in self._files[cell.name]:
            try:
                intact = file.stem.endswith(_checksum(file.read_bytes()))
            except OSError:
                intact = False
            if intact:
                yield store.load(file)
            else:
                _log.warning("The shard %s is damaged, so it is computed again.", file)

    def keep(self, shard: Shard, result: xr.Dataset) -> None:
        content, files = store.encode(result), self._files[shard.cell.name]
        file = self._shards / f"{shard.name}-{_checksum(content)}.h5"
        store.writable_folder(self._shards)
        store.write_whole(file, content, replace=True)
        for other in [other for other in files if other.name.startswith(f"{shard.name}-")]:
            files.remove(other)  # it was damaged, or these draws would not have been computed
            if other != file:
                other.unlink(missing_ok=True)
        files.append(file)

    def conclude(self, result: xr.Dataset, name: str) -> None:
        """An earlier result is a part of this one, as `claim` has checked."""
        with contextlib.suppress(StoreError):
            if store.load(self.path / name).identical(result):
                return
        store.write_whole(self.path / name, store.encode(result), replace=True)


def _checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def inspect(place: Place, protocol: dict[str, Any]) -> Folder:
    """A folder that is new, or whose stored work fits this protocol.

    A run that was refused or interrupted does not commit the folder to its sizes or draws.
    """
    path, wanted = Path(place).expanduser(), _versioned(protocol)
    begun = _begun_protocol(path)
    try:
        finished = _finished_protocol(path)
    except StoreError as error:
        if begun is None or isinstance(error, ExistsError):
            raise
        finished = begun  # the result is damaged, and will be assembled again
    if not (begun or finished):
        _refuse_strangers(path)
    conflict = finished and (_shortfall(finished, wanted) or _difference(finished, wanted))
    if begun and any((path / "shards").glob("*.h5")):
        conflict = conflict or _difference(begun, wanted)
    if conflict:
        raise StoreError(
            f"{place} was made under another protocol: {conflict}. Choose another folder."
        )
    return Folder(path)


@contextlib.contextmanager
def claim(place: Place, protocol: dict[str, Any]) -> Iterator[Folder]:
    """Take such a folder for this process alone."""
    with store.exclusive_folder(place, "shards") as path:
        folder = inspect(path, protocol)
        text = json.dumps(_versioned(protocol), indent=1)
        store.write_whole(path / _PROTOCOL, text.encode(), replace=True)
        yield folder


def _versioned(protocol: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps({"model_version": store.MODEL_VERSION, **protocol}))


def _begun_protocol(path: Path) -> dict[str, Any] | None:
    if (path / _PROTOCOL).exists():
        with contextlib.suppress(ValueError, AttributeError):
            stored = json.loads((path / _PROTOCOL).read_bytes())
            if {"draws", *_GROWING} <= stored.keys():
                return stored
        raise StoreError(f"{path / _PROTOCOL} is damaged, or is not clln's. Move it away.")
    return None


def _finished_protocol(path: Path) -> dict[str, Any] | None:
    for name in (RESULT, "tolerance.h5"):
        if (path / name).exists():
            result = store.load(path / name)
            if result.attrs.get("kind") != Path(name).stem:
                raise store.exists_error(path / name)
            return {
                "model_version": int(result.attrs["model_version"]),
                **store.configuration_of(result),
            }
    return None


def _refuse_strangers(path: Path) -> None:
    for file in (
        file for pattern in _WRITTEN for file in path.glob(pattern) if file.suffix != ".toml"
    ):
        raise StoreError(f"{file} would be overwritten. Choose another folder.")


def _shortfall(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    """What the new result would lack of the stored one."""
    if ("search" in stored) != ("search" in wanted):
        return None  # the greater difference
    for key in _GROWING:
        if lost := [item for item in stored[key] if item not in wanted[key]]:
            return f"its {key} include {lost[0]!r}, and this protocol's do not"
    if stored["draws"] > wanted["draws"]:
        return f"it has {stored['draws']} draws, and this protocol has {wanted['draws']}"
    return None


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    if ("search" in stored) != ("search" in wanted):
        return f"it holds {'a tolerance search' if 'search' in stored else 'a ladder'}"
    shared = {name: v for name, v in stored["variants"].items() if name in wanted["variants"]}
    here = flattened(wanted)
    for key, value in flattened(stored | {"variants": shared}).items():
        if key not in (*_GROWING, "draws", "description") and here.get(key) != value:
            name = key.removeprefix("variants.default.")
            return f"{name} is {value!s:.60} there and {here.get(key)!s:.60} here"
    return None


def read(place: Place) -> xr.Dataset:
    """A finished ladder, from its folder or its file."""
    path = Path(place).expanduser()
    path = path / RESULT if path.is_dir() else path
    if not path.exists() and path.with_name(_PROTOCOL).exists():
        raise StoreError(f"The ladder in {place} is not finished. Run its command again to resume.")
    result = store.load(path)
    if result.attrs.get("kind") != "ladder":
        raise StoreError(f"{path} is not a ladder. Open it with clln.load.")
    return result
