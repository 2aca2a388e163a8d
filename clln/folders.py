"""Folders in which long work is kept and resumed: holding one, and comparing its settings."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from clln import store
from clln.errors import StoreError
from clln.spec import Place


@contextlib.contextmanager
def exclusive(place: Place, work: str) -> Iterator[Path]:
    """A writable folder, held against other processes, whose subfolder `work` is cleared of what a
    killed one left half-written."""
    folder = store.writable_folder(Path(place).expanduser())
    try:
        held = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise StoreError(
            f"Another process is working in {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        for leftover in (folder / work).glob(".*.partial"):
            leftover.unlink()
        yield folder


def difference(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], keys: Iterable[str]
) -> str | None:
    for key in keys:
        if stored.get(key) != wanted.get(key):
            return f"{key} is {stored.get(key)!s:.60} there and {wanted.get(key)!s:.60} here"
    return None


def shortfall(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], lists: Iterable[str], count: str
) -> str | None:
    """What a new result would lack of the stored one, whose `lists` and `count` may only grow."""
    for key in lists:
        if lost := [item for item in stored[key] if item not in wanted[key]]:
            return f"its {key} include {lost[0]!r}, and these do not"
    if stored[count] > wanted[count]:
        return f"it has {stored[count]} {count}, and this has {wanted[count]}"
    return None


def result_in(place: Place, kind: str, what: str) -> xr.Dataset:
    """From a folder, where it is named for its kind, or from its file."""
    path = Path(place).expanduser()
    result = store.load(path := path / f"{kind}.h5" if path.is_dir() else path)
    if result.attrs.get("kind") != kind:
        raise StoreError(f"{path} is not a {what}. Open it with clln.load.")
    return result
