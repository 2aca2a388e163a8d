"""Results on disk: netCDF-4 (HDF5), written whole or not at all. docs/format.md has the layout."""

import contextlib
import errno
import functools
import io
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import xarray as xr

from clln import __version__
from clln.errors import ExistsError, InputError, StoreError
from clln.spec import Place

FORMAT_VERSION = 1
MODEL_VERSION = 1  # raised when the same settings come to mean other physics or other draws


@functools.cache
def _libraries() -> str:
    return json.dumps({name: metadata.version(name) for name in ("numpy", "scipy", "numba")})


def provenance(kind: str, configuration: dict[str, Any]) -> dict[str, Any]:
    """The attributes of every result."""
    return {
        "format_version": FORMAT_VERSION,
        "model_version": MODEL_VERSION,
        "kind": kind,
        "configuration": json.dumps(configuration),
        "clln_version": __version__,
        "libraries": _libraries(),
    }


def configuration_of(result: xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["configuration"])


def marked(result: xr.Dataset) -> xr.Dataset:
    """The result, changed so that each array over its edges also says how it was made."""
    if "first_node" in result.coords and "configuration" in result.attrs:
        result.variables["first_node"].attrs["configuration"] = result.attrs["configuration"]
    return result


def writable_folder(place: Place) -> Path:
    """Make the folder and prove that it takes files, before long work depends on it."""
    folder = Path(place)
    with _naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "What was stored before is kept. Make room" if full else "Choose another place"
        raise StoreError(f"Cannot write to {path}: {cause}. {remedy}.") from None


def write_whole(path: Path, content: bytes | memoryview, *, replace: bool) -> None:
    """The file appears complete or not at all, even if the process is killed."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    with _naming(path):
        try:
            with scratch.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                scratch.replace(path)
            else:
                _publish(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def exists_error(path: Path) -> ExistsError:
    return ExistsError(f"{path} exists, and results are never overwritten. Choose another name.")


def _publish(scratch: Path, path: Path) -> None:
    try:
        os.link(scratch, path)  # unlike a rename, it fails if another process got there first
    except OSError:
        if os.path.lexists(path):
            raise exists_error(path) from None
        scratch.rename(path)  # a file system without hard links


def encode(result: xr.Dataset) -> memoryview:
    """The file's bytes. Checksums make damage an error, and not a wrong number."""
    checked = {
        name: {"fletcher32": True}
        for name, variable in result.data_vars.items()
        if variable.ndim and variable.size and variable.dtype.kind in "biuf"
    }
    result = result.drop_encoding().assign_attrs(format_version=FORMAT_VERSION)
    # Not to_netcdf, which would ask any Dask cluster for a lock on this private buffer.
    content = io.BytesIO()
    with xr.backends.H5NetCDFStore.open(content, mode="w", lock=False) as file:
        result.dump_to_store(file, encoding=checked)
    return content.getbuffer()


def save(result: xr.Dataset, path: Place) -> None:
    """Write a result to a new file."""
    if not isinstance(result, xr.Dataset):
        raise InputError(f"save takes a Dataset, then a path. It got a {type(result).__name__}.")
    path = Path(path).expanduser()
    writable_folder(path.parent)
    write_whole(path, encode(result), replace=False)


def load(path: Place) -> xr.Dataset:
    """Read a result into memory."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise StoreError(f"There is no file {path}. Check the path.")
    try:
        result = xr.load_dataset(path, engine="h5netcdf", decode_timedelta=False, phony_dims="sort")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise StoreError(f"{path} is damaged, or is not a clln result: {error}") from None
    version = result.attrs.get("format_version")
    if version is None:
        raise StoreError(f"{path} is not a clln result: it has no format_version.")
    if version != FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, and this clln reads {FORMAT_VERSION}. "
            "Upgrade clln."
        )
    return marked(result)
