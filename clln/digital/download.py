"""Fetching the public data sets. A file is kept only if its SHA-256 is the published one."""

import hashlib
import http.client
import logging
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clln.errors import StoreError
from clln.store import writable_folder, write_whole

_MOST_BYTES = 2**28
_PATIENCE = 60  # seconds of silence
_log = logging.getLogger("clln")


class Source(NamedTuple):
    address: str
    checksums: Mapping[str, str]


def _idx(address: str, *checksums: str) -> Source:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in kinds]
    return Source(address, dict(zip(names, checksums, strict=True)))


SOURCES = {
    "mnist": _idx(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist": _idx(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
}


def fetch(source: Source, folder: Path) -> None:
    """Downloads the files that the folder lacks, and leaves the others alone."""
    writable_folder(folder)
    for name, checksum in source.checksums.items():
        if (folder / name).exists():
            continue
        address = source.address + name
        _log.warning("Downloading %s", address)
        try:
            with urllib.request.urlopen(address, timeout=_PATIENCE) as reply:
                content = reply.read(_MOST_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise StoreError(
                f"Cannot download {address}: {error}. Try again, or put the file in {folder}."
            ) from None
        if (found := hashlib.sha256(content).hexdigest()) != checksum:
            raise StoreError(
                f"{address} has the SHA-256 {found}, not {checksum}, so it was not kept. Try again."
            )
        write_whole(folder / name, content, replace=False)
