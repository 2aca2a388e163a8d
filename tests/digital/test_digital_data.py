"""Readers, splits and downloads, on files and a server that the tests make."""

import functools
import gzip
import hashlib
import http.server
import os
import pickle
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

from clln import InputError, StoreError, digital
from clln.digital import datasets, download, formats

FASHION = Path("/usr/share/datasets/fashion-mnist")
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def images(count, shape, seed):
    generator = np.random.default_rng(seed)
    return generator.integers(256, size=(count, *shape), dtype=np.uint8), np.arange(count) % 10


def write_idx(folder, zipped=True, mark="-"):
    folder.mkdir(parents=True, exist_ok=True)
    for part, count in (("train", 24), ("t10k", 7)):
        for kind, array in zip(("images", "labels"), images(count, (5, 6), count), strict=True):
            content = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
            content += array.astype(np.uint8).tobytes()
            path = folder / f"{part}-{kind}{mark}idx{array.ndim}-ubyte{'.gz' * zipped}"
            path.write_bytes(gzip.compress(content) if zipped else content)
    return folder


def python_2_pickle(pixels, labels):
    """As the published batches are: Python 2 strings, and labels appended in batches."""

    def text(value):
        return b"U" + bytes([len(value)]) + value + b"q\x01"

    def appended(values):
        return b"(" + b"".join(b"K" + bytes([value]) for value in values) + b"e"

    array = b"cnumpy.core.multiarray\n_reconstruct\nK\x00\x85(K\x01M\x00\x0c"
    array += b"T" + struct.pack("<I", pixels.size) + pixels.tobytes() + b"t"
    named = text(b"labels") + b"]q\x05" + appended(labels[:2]) + appended(labels[2:])
    return b"\x80\x02}(" + named + text(b"data") + array + text(b"filenames") + b"]u."


def write_cifar(folder, form):
    folder.mkdir(parents=True)
    for number, name in enumerate(BATCHES):
        pixels, labels = images(4, (3072,), number)
        if form == "binary":
            (folder / f"{name}.bin").write_bytes(np.c_[labels.astype(np.uint8), pixels].tobytes())
        elif form == "python 2":
            (folder / name).write_bytes(python_2_pickle(pixels, labels.tolist()))
        else:
            content = {b"labels": labels.tolist(), b"data": pixels, b"filenames": [b"a.png"] * 4}
            (folder / name).write_bytes(pickle.dumps(content))


@pytest.mark.parametrize(
    ("inner", "zipped", "mark"),
    [(".", True, "-"), (".", False, "."), ("MNIST/raw", False, "-"), ("mnist", True, "-")],
)
def test_idx_files_as_they_are_found(tmp_path, inner, zipped, mark):
    write_idx(tmp_path / inner, zipped, mark)
    data, (pixels, labels) = digital.load_data("mnist", tmp_path), images(7, (5, 6), 7)
    np.testing.assert_array_equal(data.test.pixels[:, 0], pixels)
    np.testing.assert_array_equal(data.test.labels, labels)
    both = torch.cat([data.train.pixels, data.validation.pixels]).flatten(1).tolist()
    assert sorted(both) == sorted(images(24, (30,), 24)[0].tolist())
    assert (len(data.train), len(data.validation)) == (22, 2)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("train-images-idx3", lambda content: content[:-9], "holds 711 of 720 values"),
        ("train-images-idx3", lambda _: b"<html>Not found</html>", "not an IDX file"),
        ("train-images-idx3", lambda _: b"", "not an IDX file"),
        ("t10k-labels-idx1", lambda content: content[:-1] + b"\x1a", "a label is 26"),
        ("t10k-labels-idx1", lambda c: c[:7] + b"\x06" + c[8:-1], "7 images and 6 labels"),
        ("train-images-idx3", lambda content: content[:16] + bytes(720), "blank"),
    ],
)
def test_damaged_idx_files_are_named(tmp_path, name, spoil, message):
    path = write_idx(tmp_path, zipped=False) / f"{name}-ubyte"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        digital.load_data("mnist", tmp_path)


def test_a_cut_or_oversized_gzip_is_refused(tmp_path, monkeypatch):
    path = write_idx(tmp_path) / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"t10k-images-idx3-ubyte\.gz cannot be read"):
        digital.load_data("mnist", tmp_path)
    monkeypatch.setattr(formats, "MOST_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100 bytes"):
        digital.load_data("mnist", tmp_path)


@pytest.mark.parametrize("form", ["binary", "python 2", "python 3"])
@pytest.mark.parametrize("archived", [False, True])
def test_cifar_in_each_form(tmp_path, form, archived):
    kind, inner = ("binary", "bin") if form == "binary" else ("python", "py")
    unpacked = tmp_path / ("elsewhere" if archived else "") / f"cifar-10-batches-{inner}"
    write_cifar(unpacked, form)
    if archived:
        with tarfile.open(tmp_path / f"cifar-10-{kind}.tar.gz", "w:gz") as archive:
            archive.add(unpacked, unpacked.name)
    train, test = formats.read_cifar(tmp_path)
    pixels = np.concatenate([images(4, (3072,), number)[0] for number in range(6)])
    np.testing.assert_array_equal(np.r_[train[0], test[0]], pixels.reshape(24, 3, 32, 32))
    np.testing.assert_array_equal(np.r_[train[1], test[1]], [0, 1, 2, 3] * 6)


def test_a_pickled_batch_is_never_executed(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar(tmp_path / "set", "python 3")
    (tmp_path / "set" / "test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="test_batch cannot be read"):
        digital.load_data("cifar10", tmp_path / "set")
    assert not (tmp_path / "ran").exists()


def test_missing_data_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r"no data_batch_1\.bin in .* --download"):
        digital.load_data("cifar10", tmp_path)
    with pytest.raises(InputError, match="--dataset"):
        digital.load_data("digits", tmp_path)


def test_digits_are_split_and_standardised_by_the_training_part():
    data = digital.load_data()
    assert [len(split) for split in (data.train, data.validation, data.test)] == [1198, 240, 359]
    inputs = data.train.take(slice(None))[0]
    assert (float(inputs.mean()), float(inputs.std())) == pytest.approx((0, 1), abs=1e-4)
    first, second = (
        torch.cat([labels for _, labels in data.train.batches(599, epoch=epoch)])
        for epoch in (0, 1)
    )
    assert not torch.equal(first, second)
    assert torch.equal(first.sort().values, data.train.labels.sort().values)


def test_a_batch_larger_than_the_split_is_refused():
    with pytest.raises(InputError, match="Give 1 to 240"):
        next(digital.load_data().validation.batches(256))


def test_augmentation_shifts_and_flips():
    picture = torch.arange(1, 2 * 10 * 11 + 1, dtype=torch.uint8).view(2, 10, 11)
    split = datasets.Split(picture.expand(3000, -1, -1, -1), torch.zeros(3000), 0.0, 1.0)
    padded = np.pad(picture.float().numpy(), [(0, 0), (4, 4), (4, 4)])
    crops = [padded[:, r : r + 10, c : c + 11] for r in range(9) for c in range(9)]
    found = {image.numpy().tobytes() for image in next(split.batches(3000, augment=True))[0]}
    assert found == {crop[..., ::way].tobytes() for crop in crops for way in (1, -1)}


@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist():
    data = digital.load_data("fashion-mnist")
    assert (len(data.train), len(data.validation), data.shape) == (55_000, 5_000, (1, 28, 28))
    assert data.test.labels.bincount().tolist() == [1000] * 10
    assert float(data.train.mean) / 255 == pytest.approx(0.286, abs=1e-3)
    with pytest.raises(InputError, match="holds fashion-mnist"):
        digital.load_data("mnist", FASHION)


@pytest.fixture
def served(tmp_path, monkeypatch):
    folder = write_idx(tmp_path / "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sums = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.iterdir()}
        source = download.Source(f"http://127.0.0.1:{server.server_port}/", sums)
        monkeypatch.setitem(download.SOURCES, "mnist", source)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_download_is_fetched_once(served, tmp_path):
    wanted = digital.load_data("mnist", served).checksum
    assert digital.load_data("mnist", tmp_path / "new", download=True).checksum == wanted
    for path in served.iterdir():
        path.unlink()
    assert digital.load_data("mnist", tmp_path / "new", download=True).checksum == wanted


def test_one_sets_files_never_pass_for_the_others(served, tmp_path):
    labels = write_idx(root := tmp_path / "root", zipped=False) / "train-labels-idx1-ubyte"
    content = labels.read_bytes()
    labels.write_bytes(content[:8] + bytes([9, 0, 0, 3, 0, 2, 7, 2, 5, 5]) + content[18:])
    fashion = digital.load_data("fashion-mnist", root).checksum
    with pytest.raises(InputError, match="holds fashion-mnist"):
        digital.load_data("mnist", root)
    assert digital.load_data("mnist", root, download=True).checksum != fashion
    assert digital.load_data("fashion-mnist", root).checksum == fashion


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda path: path.write_bytes(b"other"), "SHA-256"), (Path.unlink, "404")],
)
def test_a_bad_download_is_not_kept(served, tmp_path, spoil, message):
    spoil(served / "train-labels-idx1-ubyte.gz")
    with pytest.raises(StoreError, match=message):
        digital.load_data("mnist", tmp_path / "new", download=True)
    assert not list((tmp_path / "new").rglob("*train-labels*"))
