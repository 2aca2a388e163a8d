"""One run: an arm, a rate and a seed, trained epoch by epoch."""

import io
import logging
import math
import pickle
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from clln.digital.datasets import Data, Split
from clln.digital.feedback import KolenPollack
from clln.digital.graphs import Graphed
from clln.digital.learner import Learner, alignment
from clln.digital.protocol import Protocol, Training
from clln.errors import InputError, StoreError
from clln.store import write_whole

_AT_ONCE = 250  # images, in evaluation and for the alignment
_MOST_RECORDED = 25 * 10**10  # multiply-adds: autograd keeps every sweep of a relaxation
_STEPS_BETWEEN_CHECKS = 10  # reading the loss makes a GPU wait
_log = logging.getLogger("clln")


@torch.no_grad()
def accuracy(model: nn.Module, split: Split) -> float:
    """NaN if an output is not finite."""
    was_training, right = model.training, 0.0
    model.eval()
    for start in range(0, len(split), _AT_ONCE):
        images, labels = split.take(slice(start, start + _AT_ONCE))
        outputs = model(images)
        right += int((outputs.argmax(1) == labels).sum()) if outputs.isfinite().all() else math.nan
    model.train(was_training)
    return right / len(split)


def _optimizer(learner: Learner[Any], training: Training) -> torch.optim.SGD:
    synapses, multiples = learner.model.synapses, dict[torch.Tensor, float]()
    if training.layer_rates is not None:
        if len(training.layer_rates) != len(synapses):
            raise InputError(
                f"training.layer_rates has {len(training.layer_rates)} values. "
                f"Give {len(synapses)}, one for each layer of weights."
            )
        for layer, multiple in zip(synapses, training.layer_rates, strict=True):
            multiples |= dict.fromkeys(layer.parameters(), multiple)
        if isinstance(learner, KolenPollack):  # a pair aligns only at one rate
            multiples |= zip(learner.feedback, training.layer_rates[1:], strict=True)
    groups: dict[float, list[torch.Tensor]] = {}
    for parameter in learner.parameters():
        groups.setdefault(multiples.get(parameter, 1.0), []).append(parameter)
    return torch.optim.SGD(
        [{"params": group, "multiple": multiple} for multiple, group in groups.items()],
        momentum=training.momentum,
        weight_decay=training.decay,
    )


class Run:
    """With a `checkpoint`, it goes on from the last finished epoch, as if never stopped."""

    def __init__(
        self,
        protocol: Protocol,
        data: Data,
        arm: str,
        rate: float,
        seed: int,
        checkpoint: Path | None = None,
    ) -> None:
        self.training, self.data, self.rate, self.seed = protocol.training, data, rate, seed
        self._steps = data.train.batch_count(self.training.batch)
        self.learner = protocol.learner(arm, seed, data.shape).to(data.train.labels.device)
        self.optimizer, self.checkpoint = _optimizer(self.learner, self.training), checkpoint
        self.history: list[dict[str, Any]] = []
        self.diverged, self.seconds = False, 0.0
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)

    def _restore(self, path: Path) -> None:
        content = path.read_bytes()
        try:
            if zipfile.ZipFile(io.BytesIO(content)).testzip():  # torch skips these checksums
                raise zipfile.BadZipFile
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, ValueError, EOFError):
            _log.warning("The checkpoint %s is damaged, so its run starts again.", path)
            path.replace(path.with_suffix(".damaged"))
            return
        try:
            self.learner.load_state_dict(state["learner"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.history, self.diverged = state["history"], state["diverged"]
            self.seconds = state["seconds"]
        except (KeyError, RuntimeError, TypeError, ValueError, IndexError):
            raise StoreError(f"{path} is not a checkpoint of this run. Move it away.") from None

    def _save(self, path: Path) -> None:
        content = io.BytesIO()
        state = {"learner": self.learner.state_dict(), "optimizer": self.optimizer.state_dict()}
        progress = {"history": self.history, "diverged": self.diverged, "seconds": self.seconds}
        torch.save(state | progress, content)
        write_whole(path, content.getbuffer(), replace=True)

    def finish(self, progress: Callable[[float], None]) -> None:
        teacher = Graphed(self.learner)
        while not self.diverged and len(self.history) < self.training.epochs:
            start = time.perf_counter()
            loss = self._epoch(teacher, progress)
            self.seconds += time.perf_counter() - start
            score = accuracy(self.learner, self.data.validation) if math.isfinite(loss) else loss
            self.diverged = not math.isfinite(score)
            if not self.diverged:
                fit = _MOST_RECORDED // sum(self.learner.model.multiply_adds)
                sample = self.data.validation.take(slice(min(max(fit, 2), _AT_ONCE)))
                cosines = alignment(self.learner, *sample)
                self.history.append({"loss": loss, "validation": score, "alignment": cosines})
            if self.checkpoint:
                self._save(self.checkpoint)

    def _epoch(self, teacher: Graphed, progress: Callable[[float], None]) -> float:
        training, epoch, split = self.training, len(self.history), self.data.train
        steps, total = self._steps, torch.zeros((), device=split.labels.device)
        batches = split.batches(
            training.batch, seed=self.seed, epoch=epoch, augment=training.augment
        )
        for step, (images, labels) in enumerate(batches):
            done = (epoch + step / steps) / training.epochs
            for group in self.optimizer.param_groups:
                group["lr"] = self.rate * group["multiple"] * training.factor(done)
            total += teacher.teach(images, labels)
            self.optimizer.step()
            if step % _STEPS_BETWEEN_CHECKS == 0:
                progress(done)
                if not total.isfinite():
                    break
        return float(total) / steps
