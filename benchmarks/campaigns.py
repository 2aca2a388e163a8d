"""Real campaigns: `python benchmarks/campaigns.py [kills] [cores] [dask] [draws] [sizes]`."""

import contextlib
import math
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

import clln

MANY_SHARDS = ["ladder", "--sizes=4", "--draws=250"]


def start(*arguments, module="clln"):
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def measured(process):
    """Seconds until it ends, and its peak memory in GB."""
    began = time.perf_counter()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.args
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


def same_bits(first, second):
    xr.testing.assert_identical(clln.ladder.read(first), clln.ladder.read(second))


@contextlib.contextmanager
def cluster(workers):
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    processes = [start("scheduler", f"--port={port}", *local, module="dask")]
    processes += [
        start("worker", address, "--nthreads=1", "--no-nanny", *local, module="dask")
        for _ in range(workers)
    ]
    try:
        with Client(address) as client:
            client.wait_for_workers(workers)
            client.run(lambda: len(clln.ladder.run(clln.ladder.Protocol(sizes=[4], epochs=1))))
            yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()


def kills():
    arguments, moments = MANY_SHARDS, random.Random(0)
    measured(start(*arguments, "--out=unbroken"))
    for _ in range(20):
        process = start(*arguments, "--out=killed", "--workers=1")
        time.sleep(moments.uniform(1, 3.5))
        assert process.poll() is None, "the ladder ended before it could be killed"
        process.kill()
        process.wait()
    kept = len(list(Path("killed/shards").glob("*.h5")))
    assert kept, "every kill came before any work was stored"
    measured(start(*arguments, "--out=killed"))
    same_bits("unbroken", "killed")
    print(f"20 kills, through which {kept} shards were finished: the same bits")

    with cluster(2) as (address, workers):
        process = start(*arguments, "--out=cluster", f"--scheduler={address}")
        while not any(Path("cluster/shards").glob("*.h5")):
            time.sleep(0.05)
        workers[0].kill()
        measured(process)
    same_bits("unbroken", "cluster")
    print("A scheduler with two workers, one killed: the same bits")

    for name in ("scaling", "large"):
        process = start("ladder", name)
        time.sleep(8)
        process.send_signal(signal.SIGINT)
        began = time.perf_counter()
        assert process.wait() == 130
        print(f"Ctrl-C stops `{name}` in {time.perf_counter() - began:.2f} s")


def ladder_seconds(draws, **options):
    began = time.perf_counter()
    clln.ladder.run(clln.ladder.Protocol(draws=draws), tempfile.mkdtemp(dir="."), **options)
    return time.perf_counter() - began


def cores():
    threads = [ladder_seconds(1, workers=count) for count in (1, 2)]
    print(f"Threads: {threads[0]:.1f} s and {threads[1]:.1f} s, {threads[0] / threads[1]:.2f}x")


def dask():
    workers = []
    for count in (1, 2):
        with cluster(count) as (address, _):
            workers.append(ladder_seconds(3, client=address))
    print(f"Dask: {workers[0]:.1f} s and {workers[1]:.1f} s, {workers[0] / workers[1]:.2f}x")


def draws():
    found = [
        measured(start("ladder", "hardware", f"--draws={n}", f"--out=d{n}")) for n in (25, 250)
    ]
    for count, (seconds, gigabytes) in zip((25, 250), found, strict=True):
        print(f"hardware, {count} draws: {seconds:.1f} s, {gigabytes:.2f} GB")


def sizes():
    for law, update in [("linear", "epoch"), ("linear", "sample"), ("mosfet", "sample")]:
        small, large = (_seconds_an_epoch(size, law, update) for size in (32, 128))
        print(
            f"{law}, by {update}: {1e6 * small:,.0f} and {1e6 * large:,.0f} µs a run and epoch, "
            f"edges^{math.log(large / small, 16):.2f}"
        )
    for law in ("linear", "mosfet"):
        Path("big.toml").write_text(
            f'law = "{law}"\nsizes = [128]\nmethods = ["sdil"]\ndraws = 1\nepochs = 3'
        )
        print(
            f"{law}, 32,768 edges: {measured(start('ladder', 'big.toml', '--out', law))[1]:.2f} GB"
        )
    code = "import clln; clln.solve(clln.lattice(512), 2.33, {0: 0, 131328: 0.45})"
    print(
        "One solve at 512 x 512: {:.0f} s, {:.2f} GB".format(
            *measured(subprocess.Popen([sys.executable, "-c", code]))
        )
    )


def _seconds_an_epoch(size, law, update):
    """Less the cold start, with 25 µs pulses."""
    network, few = clln.lattice(size, law), 6 * (128 // size) ** 2

    def seconds(epochs):
        began = time.perf_counter()
        clln.train(
            network,
            clln.tasks.ring(),
            draws=8,
            epochs=epochs,
            pulse=25e-6,
            update=update,
            workers=1,
        )
        return time.perf_counter() - began

    seconds(1)
    return (min(seconds(4 * few) for _ in range(2)) - min(seconds(few) for _ in range(2))) / (
        8 * 3 * few
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kills, cores, dask, draws, sizes)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or parts:
            parts[name]()
