import errno
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import clln

RELEASED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def result():
    tasks = clln.tasks.ring_panel()[:2]
    return clln.train(clln.lattice(4), tasks, correction="static", epochs=5, draws=2, trace=True)


def test_a_result_comes_back_whole(result, tmp_path):
    clln.save(result, tmp_path / "new" / "run.h5")
    loaded = clln.load(tmp_path / "new" / "run.h5")
    xr.testing.assert_identical(loaded, result)
    assert loaded["failed"].dtype == bool
    clln.save(loaded.isel(task=0), tmp_path / "part.h5")
    with h5py.File(tmp_path / "part.h5") as file:
        assert file.attrs["format_version"] == 1
        assert np.array_equal(file["gates"], result["gates"][0])


def test_nothing_is_overwritten(result, tmp_path):
    (tmp_path / "run.h5").write_text("mine")
    with pytest.raises(FileExistsError, match="never overwritten"):
        clln.save(result, tmp_path / "run.h5")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_full_disk_leaves_nothing_behind(result, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(clln.StoreError, match=r"run\.h5: No space left"):
        clln.save(result, tmp_path / "run.h5")
    assert not list(tmp_path.iterdir())


def test_damage_is_an_error_and_not_a_number(result, tmp_path):
    clln.save(result, tmp_path / "run.h5")
    content = bytearray((tmp_path / "run.h5").read_bytes())
    (tmp_path / "short.h5").write_bytes(content[: len(content) // 2])
    content[content.index(result["outputs"].values[0, 0].tobytes()) + 3] ^= 1
    (tmp_path / "flipped.h5").write_bytes(content)
    for name in ("short.h5", "flipped.h5"):
        with pytest.raises(clln.StoreError, match=f"{name} is damaged"):
            clln.load(tmp_path / name)


def test_other_files_are_refused(result, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = [1]
    with pytest.raises(clln.StoreError, match="not a clln result"):
        clln.load(tmp_path / "other.h5")
    result.assign_attrs(format_version=2).to_netcdf(tmp_path / "later.h5", engine="h5netcdf")
    with pytest.raises(clln.StoreError, match="Upgrade clln"):
        clln.load(tmp_path / "later.h5")
    with pytest.raises(clln.StoreError, match="no file"):
        clln.load(tmp_path / "none.h5")


def test_a_tilde_is_the_home_folder(result, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    clln.save(result, "~/run.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert clln.load("~/run.h5").identical(result)


@pytest.mark.parametrize("kind", ["train", "ladder", "tolerance", "digital"])
def test_files_of_format_1_open_whole(kind, tmp_path, cli):
    """Never write these files again: they stand for what users have stored."""
    stored, sums = (
        clln.load(RELEASED / f"{kind}.h5"),
        json.loads((RELEASED / "sums.json").read_text()),
    )
    found = {
        name: float(values.where(np.isfinite(values), 0).sum()) for name, values in stored.items()
    }
    assert found == pytest.approx(sums[f"{kind}.h5"])
    shutil.copy(RELEASED / f"{kind}.h5", tmp_path)
    assert json.loads(cli("report", ".", "--json").stdout)


def test_a_run_of_format_1_resumes():
    network, task = clln.lattice(4), clln.tasks.ring()
    resumed = clln.resume(RELEASED / "train.h5", network, task, epochs=5)
    whole = clln.train(network, task, device="nominal", correction="static", epochs=10, draws=2)
    assert resumed["gates"].values == pytest.approx(whole["gates"].values, abs=1e-8)
