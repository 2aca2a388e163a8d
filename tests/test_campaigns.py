"""Interruptions and clusters, with real processes. benchmarks/campaigns.py does more of each."""

import resource
import signal
import subprocess
import sys
import time

import pytest
import xarray as xr
from distributed import Client, LocalCluster

import clln
from clln import ladder

OPTIONS = {"sizes": [4, 12], "methods": ["raw", "static", "sdil", "noise"], "draws": 2}
PROTOCOL = ladder.Protocol.load("quick", **OPTIONS)
ARGUMENTS = ["ladder", "quick", "--sizes=4,12", "--methods=raw,static,sdil,noise", "--draws=2"]
TINY = ladder.Protocol(sizes=[4], methods=["raw", "sdil"], radii=[0.46], draws=2, epochs=20)


@pytest.fixture(scope="module")
def unbroken():
    return ladder.run(PROTOCOL, workers=1)


def shards_in(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("shards/*.h5")}


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job in the background inherits "ignore"


def start_until_a_new_shard(folder):
    before = len(shards_in(folder))
    command = [sys.executable, "-m", "clln", *ARGUMENTS, "--workers=1", f"--out={folder}"]
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_ctrl_c,
    )
    while len(shards_in(folder)) == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


def test_a_killed_or_interrupted_ladder_resumes_to_the_same_bits(unbroken, tmp_path):
    with start_until_a_new_shard(tmp_path) as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(clln.StoreError, match="Another process"):
            ladder.run(PROTOCOL, tmp_path)
        process.kill()
    with pytest.raises(clln.StoreError, match="not finished"):
        ladder.read(tmp_path)
    with start_until_a_new_shard(tmp_path) as process:
        process.send_signal(signal.SIGINT)
        assert (process.wait(), "resume" in process.stderr.read()) == (130, True)
    kept = shards_in(tmp_path)
    assert 2 <= len(kept) < 8
    xr.testing.assert_identical(ladder.run(PROTOCOL, tmp_path, workers=2), unbroken)
    xr.testing.assert_identical(ladder.read(tmp_path), unbroken)
    assert kept.items() <= shards_in(tmp_path).items()


def test_growing_a_ladder_computes_only_what_is_new(tmp_path):
    ladder.run(TINY, tmp_path)
    kept, grown = (
        shards_in(tmp_path),
        TINY.replace(draws=5, sizes=[4, 8], methods=["sdil", "raw", "static"]),
    )
    assert ladder.estimate(grown, tmp_path).runs_left == 8 * (5 * 2 * 3 - 2 * 2)
    xr.testing.assert_identical(ladder.run(grown, tmp_path), ladder.run(grown))
    assert kept.items() <= shards_in(tmp_path).items()
    assert ladder.estimate(grown, tmp_path).runs_left == 0


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"epochs": 21}, "epochs is 20 there and 21 here"),
        ({"device": "board"}, "device.gain_spread is 0.01 there and 0.011 here"),
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"draws": 1}, "it has 2 draws"),
        ({"methods": ["raw"]}, "its methods include 'sdil'"),
    ],
)
def test_another_protocol_is_refused(changes, difference, tmp_path):
    ladder.run(TINY, tmp_path)
    stored = (tmp_path / "ladder.h5").read_bytes()
    for _ in ("with its protocol file", "and without"):
        with pytest.raises(clln.StoreError, match=difference):
            ladder.run(TINY.replace(**changes), tmp_path)
        (tmp_path / "protocol.json").unlink(missing_ok=True)
    assert (tmp_path / "ladder.h5").read_bytes() == stored


def test_another_model_version_is_refused(tmp_path, monkeypatch):
    ladder.run(TINY, tmp_path)
    monkeypatch.setattr("clln.store.MODEL_VERSION", 2)
    with pytest.raises(clln.StoreError, match="model_version is 1 there and 2 here"):
        ladder.run(TINY, tmp_path)


def test_a_strangers_file_is_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(clln.StoreError, match="would be overwritten"):
        ladder.run(TINY, tmp_path)


def test_a_damaged_shard_is_named_and_costs_only_itself(tmp_path, caplog):
    first = ladder.run(TINY, tmp_path)
    (damaged, _), intact = shards_in(tmp_path).items()
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"x")
    xr.testing.assert_identical(ladder.run(TINY, tmp_path), first)
    assert damaged.name in caplog.text
    assert intact in shards_in(tmp_path).items()
    assert len(shards_in(tmp_path)) == 2


def test_a_disk_with_no_room_names_the_shard(cli, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    arguments = ["ladder", "quick", "--sizes=4", "--out=out"]
    assert cli(*arguments, "--methods=raw").returncode == 0
    kept = shards_in(tmp_path / "out")
    full = cli(*arguments, "--methods=raw,sdil", preexec_fn=no_room)
    assert "Cannot write to out/shards/4-" in full.stderr
    assert list((tmp_path / "out/shards").iterdir()) == list(kept)


def test_work_fits_the_memory_or_is_refused():
    with pytest.raises(clln.InputError, match="GB of memory"):
        ladder.run(TINY, memory=0.01)
    big = TINY.replace(sizes=[64], law="mosfet", methods=["raw"], epochs=1)
    one = ladder.estimate(big, workers=1).gigabytes
    assert ladder.estimate(big, workers=64, memory=one + 0.03).workers == 1


def test_a_cluster_that_loses_a_worker_gives_the_same_bits(unbroken, tmp_path):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victims = [cluster.workers[0].process.process]

        def kill_one(share):
            if share > 0 and victims:
                victims.pop()._process.kill()

        result = ladder.run(PROTOCOL, tmp_path, client=client.scheduler.address, progress=kill_one)
    assert not victims
    xr.testing.assert_identical(result, unbroken)
