"""A study: every arm and seed of one protocol."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from clln import store
from clln.digital.datasets import Data, load_data
from clln.digital.folder import KIND, RESULT, RUNS, claim
from clln.digital.protocol import Protocol
from clln.digital.training import Run, accuracy
from clln.errors import InputError
from clln.resources import worker_count
from clln.spec import Place


def _usable_device(name: str | torch.device) -> torch.device:
    try:
        return (torch.ones(1, device=name) + 1).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise InputError(f"The device {name!r} cannot be used: {reason}. Try cpu.") from None


@contextlib.contextmanager
def _threads(workers: int | None, dataset: str) -> Iterator[None]:
    before = torch.get_num_threads()
    usual = 1 if dataset == "digits" else before  # on 8 x 8 images a second thread only slows it
    torch.set_num_threads(usual if workers is None else worker_count(workers))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _record(run: Run, test_accuracy: float) -> xr.Dataset:
    epochs, layers = run.training.epochs, len(run.learner.model.synapses)
    curves = {
        "loss": np.full(epochs, np.nan),
        "validation": np.full(epochs, np.nan),
        "alignment": np.full((epochs, layers), np.nan),
    }
    for epoch, figures in enumerate(run.history):
        for name, value in figures.items():
            curves[name][epoch] = value
    return xr.Dataset(
        {
            "test_accuracy": test_accuracy,
            "validation_accuracy": ("epoch", curves["validation"]),
            "loss": ("epoch", curves["loss"]),
            "alignment": (("epoch", "layer"), curves["alignment"]),
            "diverged": run.diverged,
            "rate": run.rate,
            "seconds": ((), run.seconds, {"units": "s"}),
            **dataclasses.asdict(run.learner.counts),
        },
        {"epoch": np.arange(1, epochs + 1), "layer": np.arange(1, layers + 1)},
    )


@dataclasses.dataclass
class _Study:
    protocol: Protocol
    data: Data
    folder: Path | None
    test: bool
    progress: Callable[[float], None]
    _done: int = 0

    def _path(self, name: str) -> Path | None:
        return self.folder and self.folder / RUNS / name

    def _train(self, arm: str, rate: float, seed: int) -> Run:
        protocol, checkpoint = self.protocol, self._path(f"{arm}_seed{seed}_rate{rate!r}.pt")
        total = len(protocol.arms) * (protocol.seeds + len(protocol.training.rates) - 1)
        run = Run(protocol, self.data, arm, rate, seed, checkpoint)
        run.finish(lambda share: self.progress((self._done + share) / total))
        self._done += 1
        return run

    def _best(self, arm: str, rates: tuple[float, ...], seed: int) -> xr.Dataset:
        """Only the run that validation chose meets the test set, and only once."""
        path = self._path(f"{arm}_seed{seed}.h5")
        if path and path.exists():
            self._done += len(rates)
            return store.load(path)
        runs = (self._train(arm, rate, seed) for rate in rates)
        run = max(runs, key=lambda run: -1 if run.diverged else run.history[-1]["validation"])
        score = math.nan
        if self.test and not run.diverged:
            score = accuracy(run.learner, self.data.test)
            run.diverged = math.isnan(score)
        record = _record(run, score)
        if path and self.test:
            store.save(record, path)
        return record

    def assemble(self) -> xr.Dataset:
        protocol, device = self.protocol, str(self.data.train.labels.device)
        seeds = list(range(protocol.seed, protocol.seed + protocol.seeds))
        records: dict[str, list[xr.Dataset]] = {arm: [] for arm in protocol.arms}
        for seed, (arm, done) in itertools.product(seeds, records.items()):
            rates = (float(done[0]["rate"]),) if done else protocol.training.rates
            done.append(self._best(arm, rates, seed))
        result = xr.concat([xr.concat(row, "seed") for row in records.values()], "arm")
        attrs = {"torch": str(torch.__version__), "device": device, "data": self.data.checksum}
        result.attrs = store.provenance(KIND, protocol.describe()) | attrs
        return result.assign_coords(arm=list(protocol.arms), seed=seeds)


def run(
    protocol: Protocol | Place,
    out: Place | None = None,
    *,
    data: Place | None = None,
    download: bool = False,
    device: str | torch.device = "cpu",
    workers: int | None = None,
    test: bool = True,
    progress: Callable[[float], None] | None = None,
) -> xr.Dataset:
    """Run a study, by preset name, file or object. Returns (arm, seed, epoch, layer).

    `data` is the data set's folder. With `out`, work is stored there after every epoch, and work
    found there is not done again. `test=False` leaves the test set alone, and stores only
    checkpoints: use it while you choose settings. `workers` is the number of threads.
    """
    if not isinstance(protocol, Protocol):
        protocol = Protocol.load(protocol)
    loaded = load_data(protocol.dataset, data, download=download, device=_usable_device(device))
    for arm in protocol.arms:  # so that a bad setting is refused before any work, or any file
        Run(protocol, loaded, arm, protocol.training.rates[0], protocol.seed)
    with (
        _threads(workers, protocol.dataset),
        contextlib.nullcontext()
        if out is None
        else claim(out, protocol, loaded.checksum) as folder,
    ):
        result = _Study(protocol, loaded, folder, test, progress or (lambda _: None)).assemble()
        if folder and test and not _holds(folder / RESULT, result):
            store.write_whole(folder / RESULT, store.encode(result), replace=True)
    return result


def _holds(path: Path, result: xr.Dataset) -> bool:
    """Otherwise the stored result is a part of this one, as `claim` has checked."""
    return path.exists() and store.load(path).equals(result)
