"""Image sets, split into training, validation and test."""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import platformdirs
import torch
from torch import Tensor
from torch.nn import functional

from clln import seeds
from clln.digital import formats
from clln.digital.download import SOURCES, fetch
from clln.errors import InputError, remedy_for
from clln.spec import Place

DATASETS = ("digits", *SOURCES)
_DEBIAN = Path("/usr/share/datasets")
_TORCHVISION = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST"}
# These two sets have the same file names and sizes. Their first labels tell them apart.
_OPENINGS = {
    (5, 0, 4, 1, 9, 2, 1, 3, 1, 4): "mnist",
    (9, 0, 0, 3, 0, 2, 7, 2, 5, 5): "fashion-mnist",
}
_HELD_OUT = {"digits": 1 / 6, "cifar10": 1 / 10}  # and otherwise 5,000 of 60,000
_SHIFT = 4


@dataclasses.dataclass(frozen=True)
class Split:
    """Pixels stay bytes until a batch is taken, and are then standardised by channel."""

    pixels: Tensor
    labels: Tensor
    mean: Tensor
    deviation: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, which: Tensor | slice) -> tuple[Tensor, Tensor]:
        return (self.pixels[which] - self.mean).div_(self.deviation), self.labels[which]

    def batch_count(self, size: int) -> int:
        if not 1 <= size <= len(self):
            raise InputError(
                f"A batch of {size:,} cannot be taken from {len(self):,} training images. "
                f"Give 1 to {len(self):,}."
            )
        return len(self) // size

    def batches(
        self, size: int, *, seed: int = 0, epoch: int = 0, augment: bool = False
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Shuffled and full. `augment` shifts each image by up to 4 pixels, and flips half."""
        generator = seeds.generator("batches", seed, epoch)
        order = torch.from_numpy(generator.permutation(len(self))).to(self.labels.device)
        for start in range(0, self.batch_count(size) * size, size):
            images, labels = self.take(order[start : start + size])
            yield _shifted_and_flipped(images, generator) if augment else images, labels


def _shifted_and_flipped(images: Tensor, generator: np.random.Generator) -> Tensor:
    count, _, height, width = images.shape
    rows, columns = (
        generator.integers(2 * _SHIFT + 1, size=(count, 1)) + np.arange(side)
        for side in (height, width)
    )
    columns = np.where(generator.random((count, 1)) < 0.5, columns, columns[:, ::-1])
    index = (np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :])
    padded = functional.pad(images, [_SHIFT] * 4).permute(0, 2, 3, 1)
    sent = tuple(torch.from_numpy(i).to(images.device, non_blocking=True) for i in index)
    return padded[sent].permute(0, 3, 1, 2)


@dataclasses.dataclass(frozen=True)
class Data:
    train: Split
    validation: Split
    test: Split
    checksum: str  # of the pixels and labels, whatever files they came in

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.pixels.shape[1:])


def _digits() -> tuple[formats.Labelled, formats.Labelled]:
    from sklearn.datasets import load_digits

    pixels, labels = (array.astype(np.uint8) for array in load_digits(return_X_y=True))
    images, order = pixels.reshape(-1, 1, 8, 8), seeds.generator("digits").permutation(len(labels))
    test, train = np.split(order, [len(order) // 5])
    return (images[train], labels[train]), (images[test], labels[test])


def _from_files(
    name: str, place: Place | None, download: bool
) -> tuple[formats.Labelled, formats.Labelled]:
    if place is not None:
        folder = Path(place).expanduser()
    elif not (folder := _DEBIAN / name).is_dir():
        folder = platformdirs.user_cache_path("clln") / "datasets" / name
    for inner in (name, _TORCHVISION.get(name, name)):
        if (folder / inner).is_dir():
            folder /= inner
    read = formats.read_cifar if name == "cifar10" else formats.read_idx
    try:
        train, test = read(folder)
    except FileNotFoundError as missing:
        fault = f"There is no {missing} in {folder}"
    else:
        if (found := _OPENINGS.get(tuple(train[1][:10].tolist()), name)) == name:
            return train, test
        fault = f"{folder} holds {found}"
    if not download:
        raise InputError(f"{fault}. Name the folder of {name} with --data, or add --download.")
    folder = folder if folder.name == name else folder / name  # so that sets can share a root
    fetch(SOURCES[name], folder)
    return _from_files(name, folder, download=False)


def load_data(
    name: str = "digits",
    folder: Place | None = None,
    *,
    download: bool = False,
    device: torch.device | str = "cpu",
) -> Data:
    """The validation split is a fixed random part of the published training set."""
    if name not in DATASETS:
        raise InputError(f"Unknown dataset {name!r}. {remedy_for(name, DATASETS)}")
    if name == "digits" and folder is not None:
        raise InputError(f"digits is built in. Say with --dataset which set {folder} holds.")
    (images, labels), test = _digits() if name == "digits" else _from_files(name, folder, download)
    digest = hashlib.sha256()
    for array in (images, labels, *test):
        digest.update(np.ascontiguousarray(array).data)
    order = seeds.generator("validation").permutation(len(labels))
    held, kept = np.split(order, [max(1, round(len(order) * _HELD_OUT.get(name, 1 / 12)))])
    parts = [(images[kept], labels[kept]), (images[held], labels[held]), test]
    mean, deviation = (torch.from_numpy(v).float().to(device) for v in _moments(parts[0][0]))
    train, validation, tested = (
        Split(
            torch.tensor(x, device=device), torch.tensor(y, device=device).long(), mean, deviation
        )
        for x, y in parts
    )
    return Data(train, validation, tested, digest.hexdigest())


def _moments(images: formats.Bytes) -> tuple[np.ndarray, np.ndarray]:
    """From histograms, which need no floating-point copy of the images."""
    channels = torch.from_numpy(images).unbind(1)
    counts = np.array(
        [torch.bincount(pixels.flatten(), minlength=256).numpy() for pixels in channels]
    )
    if (np.count_nonzero(counts, axis=1) < 2).any():
        raise InputError("The training images are blank. Check the files.")
    shares, levels = counts / counts.sum(1, keepdims=True), np.arange(256.0)
    mean = shares @ levels
    return mean[:, None, None], np.sqrt(shares @ levels**2 - mean**2)[:, None, None]
