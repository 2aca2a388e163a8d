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

from clln import folders, store
from clln.errors import ExistsError, StoreError
from clln.spec import Place, flattened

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

    def finished(self, cell: str) -> Iterator[xr.Dataset]:
        for file in self._files[cell]:
            try:
                intact = file.stem.endswith(_checksum(file.read_bytes()))
            except OSError:
                intact = False
            if intact:
                yield store.load(file)
            else:
                _log.warning("The shard %s is damaged, so it is computed again.", file)

    def keep(self, cell: str, draws: range, result: xr.Dataset) -> None:
        content, files = store.encode(result), self._files[cell]
        stem = f"{cell}-{draws.start}-{draws.stop}-"
        file = self._shards / f"{stem}{_checksum(content)}.h5"
        store.writable_folder(self._shards)
        store.write_whole(file, content, replace=True)
        for other in [other for other in files if other.name.startswith(stem)]:
            files.remove(other)  # it was damaged, or these draws would not have been computed
            if other != file:
                other.unlink(missing_ok=True)
        files.append(file)

    def conclude(self, result: xr.Dataset) -> None:
        """An earlier result is a part of this one, as `claim` has checked."""
        file = self.path / f"{result.attrs['kind']}.h5"
        with contextlib.suppress(StoreError):
            if store.load(file).identical(result):
                return
        store.write_whole(file, store.encode(result), replace=True)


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
    conflict = finished and _conflict(finished, wanted, whole=True)
    if begun and any((path / "shards").glob("*.h5")):
        conflict = conflict or _conflict(begun, wanted, whole=False)
    if conflict:
        raise StoreError(
            f"{place} was made under another protocol: {conflict}. Choose another folder."
        )
    return Folder(path)


@contextlib.contextmanager
def claim(place: Place, protocol: dict[str, Any]) -> Iterator[Folder]:
    """Take such a folder for this process alone."""
    with folders.exclusive(place, "shards") as path:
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
    for kind in ("ladder", "tolerance"):
        if (file := path / f"{kind}.h5").exists():
            result = store.load(file)
            if result.attrs.get("kind") != kind:
                raise store.exists_error(file)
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


def _conflict(stored: dict[str, Any], wanted: dict[str, Any], whole: bool) -> str | None:
    """With `whole`, the new result must also hold all that the stored one does."""
    if ("search" in stored) != ("search" in wanted):
        return f"it holds {'a tolerance search' if 'search' in stored else 'a ladder'}"
    if whole and (lost := folders.shortfall(stored, wanted, _GROWING, "draws")):
        return lost
    shared = {name: v for name, v in stored["variants"].items() if name in wanted["variants"]}
    there = flattened(stored | {"variants": shared})
    fixed = (key for key in there if key not in (*_GROWING, "draws", "description"))
    found = folders.difference(there, flattened(wanted), fixed)
    return found and found.removeprefix("variants.default.")


def read(place: Place) -> xr.Dataset:
    """A finished ladder, from its folder or its file."""
    path = Path(place).expanduser()
    if (path / _PROTOCOL).exists() and not any(path.glob("*.h5")):
        raise StoreError(f"The ladder in {place} is not finished. Run its command again to resume.")
    return folders.result_in(path, "ladder", "ladder")
