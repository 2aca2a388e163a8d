"""A device's predictions beside a recording."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

import numpy as np

from clln.board.recording import Recording
from clln.board.replaying import Replay, replay
from clln.circuit.solution import solve_wired
from clln.circuit.wiring import wire
from clln.devices.board import Pairs, mismatch_in
from clln.devices.device import Device, resolve
from clln.errors import CllnError, ConvergenceError, InputError
from clln.learning.pool import Progress
from clln.resources import worker_count
from clln.spec import FloatArray, Place

EARLY = 0.3  # s of learning


@dataclass(frozen=True, repr=False)
class Comparison:
    recording: Recording
    nodes: FloatArray  # (state, node), predicted readings; NaN at the sources
    replay: Replay

    def figures(self) -> dict[str, Any]:
        recording = self.recording
        times, misses = recording.protocol.times, abs(self.nodes - recording.states.free)
        # Not the first snapshot, which the replay is given.
        early = 1 + int(abs(times[1:] - EARLY).argmin())
        gate_rms = np.sqrt(((self.replay.gates - recording.gates) ** 2).mean(axis=1))

        def final_error(outputs: FloatArray) -> float | None:
            error = float(recording.error_of(outputs[-1]))
            return None if recording.task.goal == "regression" or np.isnan(error) else error

        return {
            "file": str(recording.file),
            "node_median_v": float(np.nanmedian(misses)) if misses.size else None,
            "gate_rms_v": float(gate_rms[early]),
            "measured_error": final_error(recording.outputs),
            "predicted_error": final_error(self.replay.outputs),
            "gate_rms_at_s": float(times[early]),
            "final_gate_rms_v": float(gate_rms[-1]),
        }

    def __repr__(self) -> str:
        return f"Comparison({self.figures()})"


def predict_nodes(recording: Recording, device: Device) -> FloatArray:
    """What the free copy's nodes should read, given the measured gates and sources."""
    network, states, (sources, outputs) = recording.network, recording.states, recording.terminals
    jumpers: Pairs = ()
    gain, offset, mismatch = np.ones(1), np.zeros(1), None
    if board := device.board:
        network = network.replace(law=board.law)
        mismatch = mismatch_in(board.transistors.arrays(len(board.ends)), 1)
        gain, offset = np.array(board.readout_gain), np.array(board.readout_offset)
        jumpers = board.setup_for(network, sources, outputs).jumpers
    wiring = wire(network.replace(source_resistance={}), sources, jumpers=jumpers)
    pinned = ((states.free - offset) / gain)[:, sources]
    found = solve_wired(wiring, recording.gates[states.snapshot], pinned, mismatch)
    predicted = gain * found.voltages + offset
    predicted[:, sources] = np.nan
    return predicted


def validate(
    recording: Recording,
    device: Place | Device | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Comparison:
    """Node voltages from the measured gates, and the whole experiment from its first gates.

    The default device is the published board's `twin` for its own files, and else `ideal`.
    """
    if device is None:
        device = "ideal" if recording.file.suffix.lower() == ".toml" else "twin"
    device = resolve(device)
    try:
        if device.board and not device.board.is_wired_as(recording.network):
            raise InputError("its circuit is not the twin's. Fit a twin to it, or use 'ideal'.")
        nodes = predict_nodes(recording, device)
        return Comparison(recording, nodes, replay(recording, device, tick))
    except (InputError, ConvergenceError) as error:
        raise type(error)(f"{recording.file}: {error}") from None


def validate_all(
    recordings: Sequence[Recording],
    device: Place | Device | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> tuple[list[Comparison], list[CllnError]]:
    """What could be compared, in order, and why the rest could not."""
    stopped, done = threading.Event(), 0
    sizes = [1 + int(item.protocol.steps.sum()) for item in recordings]

    def tick() -> None:
        if stopped.is_set():
            raise CancelledError

    def attempt(recording: Recording) -> Comparison | CllnError:
        try:
            return validate(recording, device, tick)
        except CllnError as error:
            return error

    with ThreadPoolExecutor(worker_count(workers)) as pool:
        try:
            # The longest first, or one worker would be left with it while the others idle.
            order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
            futures = {pool.submit(attempt, recordings[index]): index for index in order}
            for future in as_completed(futures):
                done += sizes[futures[future]]
                if progress:
                    progress(done / sum(sizes))
        finally:
            stopped.set()
    found = [future.result() for future in sorted(futures, key=futures.__getitem__)]
    comparisons = [item for item in found if isinstance(item, Comparison)]
    return comparisons, [item for item in found if isinstance(item, CllnError)]
