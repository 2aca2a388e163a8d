"""Readers of the usual image files. Each returns 8-bit (image, channel, row, column) and labels."""

import gzip
import math
import pickletools
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from clln.errors import InputError

Bytes: TypeAlias = NDArray[np.uint8]
Labelled: TypeAlias = tuple[Bytes, Bytes]
CLASSES = 10
MOST_BYTES = 2**30
_CIFAR_SHAPE = (3, 32, 32)
_CIFAR_PIXELS = math.prod(_CIFAR_SHAPE)
_DAMAGE = (OSError, EOFError, zlib.error, tarfile.TarError)


def _damaged(name: object, why: object) -> InputError:
    return InputError(f"{name} cannot be read: {why}. Get a fresh copy.")


def _find(folder: Path, names: Sequence[str]) -> Path | None:
    """The first of these files, in the folder or in the one that unpacking an archive makes."""
    places = [folder, folder / "raw", *sorted(folder.glob("cifar-10-batches-*"))]
    places += [folder / Path(name).stem for name in names]
    return next((path for p in places for name in names if (path := p / name).is_file()), None)


def _content(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except _DAMAGE as error:
        raise _damaged(path, error) from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} holds more than the limit of {MOST_BYTES:,} bytes. Split it.")
    return content


def _checked(name: object, images: Bytes, labels: Bytes) -> Labelled:
    if len(images) != len(labels) or not images.size:
        raise _damaged(name, f"there are {len(images):,} images and {len(labels):,} labels")
    if labels.max() >= CLASSES:
        raise _damaged(name, f"a label is {labels.max()}, and the classes are 0 to {CLASSES - 1}")
    return images, labels


def _idx(folder: Path, stem: str, axes: int) -> Bytes:
    names = [f"{stem}{mark}idx{axes}-ubyte{end}" for mark in "-." for end in ("", ".gz")]
    if (path := _find(folder, names)) is None:
        raise FileNotFoundError(names[1])
    content, header = _content(path), 4 + 4 * axes
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) < header:
        raise _damaged(path, f"it is not an IDX file of bytes with {axes} axes")
    shape = np.frombuffer(content[4:header], ">u4").tolist()
    if len(content) - header != math.prod(shape):
        raise _damaged(path, f"it holds {len(content) - header:,} of {math.prod(shape):,} values")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)


def read_idx(folder: Path) -> tuple[Labelled, Labelled]:
    """MNIST's and Fashion-MNIST's training and test sets, gzipped or not."""
    train, test = (
        _checked(
            folder, _idx(folder, f"{part}-images", 3)[:, None], _idx(folder, f"{part}-labels", 1)
        )
        for part in ("train", "t10k")
    )
    if train[0].shape[1:] != test[0].shape[1:]:
        raise _damaged(folder, "its training and test images differ in size")
    return train, test


def _pickled_batch(content: bytes) -> tuple[bytes, bytes]:
    """Lifts the pixels and the labels out of a pickle's opcodes, and executes none of them."""
    pixels, labels, key = b"", bytearray(), b""
    for _, value, _ in (op for op in pickletools.genops(content) if "PUT" not in op[0].name):
        if isinstance(value, str | bytes):
            key = value.encode("latin-1") if isinstance(value, str) else value
            pixels = max(pixels, key, key=len)
        elif key == b"labels" and isinstance(value, int) and 0 <= value < 256:
            labels.append(value)
    return pixels, bytes(labels)


def _cifar_batch(name: str, content: bytes) -> Labelled:
    try:
        if name.endswith(".bin"):
            rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + _CIFAR_PIXELS)
            pixels, labels = rows[:, 1:], rows[:, 0]
        else:
            pixels, labels = (np.frombuffer(part, np.uint8) for part in _pickled_batch(content))
        images = pixels.reshape(-1, *_CIFAR_SHAPE)
    except ValueError:
        raise _damaged(name, "it is not a whole CIFAR-10 batch") from None
    return _checked(name, images, labels)


def _archived(path: Path, stems: Sequence[str]) -> Iterator[tuple[str, Labelled]]:
    """Read in memory, so that no name in the archive becomes a path."""
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                stem = Path(member.name).name.removesuffix(".bin")
                if member.offset_data + member.size > MOST_BYTES:
                    raise _damaged(path, f"it holds more than {MOST_BYTES:,} bytes")
                if stem in stems and member.isfile() and (file := archive.extractfile(member)):
                    yield stem, _cifar_batch(f"{path}/{member.name}", file.read())
    except _DAMAGE as error:
        raise _damaged(path, error) from None


def read_cifar(folder: Path) -> tuple[Labelled, Labelled]:
    """CIFAR-10's binary or Python batches, unpacked or still in their archive."""
    stems = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    paths = {stem: path for stem in stems if (path := _find(folder, [f"{stem}.bin", stem]))}
    archive = _find(folder, ["cifar-10-binary.tar.gz", "cifar-10-python.tar.gz"])
    if archive and len(paths) < len(stems):
        batches = dict(_archived(archive, stems))
    else:
        batches = {stem: _cifar_batch(str(path), _content(path)) for stem, path in paths.items()}
    if missing := [stem for stem in stems if stem not in batches]:
        raise FileNotFoundError(f"{missing[0]}.bin")
    images, labels = zip(*(batches[stem] for stem in stems[:-1]), strict=True)
    return (np.concatenate(images), np.concatenate(labels)), batches[stems[-1]]
