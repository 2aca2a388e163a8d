"""A measured board put to work on a network and a task's terminals."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clln import seeds
from clln.circuit.network import Network
from clln.circuit.wiring import JUMPER, Wiring
from clln.devices.board import REFERENCE_GATE, Board, Setup
from clln.devices.device import Device
from clln.devices.draws import Identity
from clln.engine.parts import Flaws, Parts
from clln.spec import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Mount:
    """On the board's own network, every draw is that board. On any other, each edge is one of the
    board's, picked at random with all its errors, and outputs are read exactly."""

    device: Device
    board: Board
    network: Network  # with the board's law and source resistances
    setup: Setup
    outputs: IntArray
    source_offset: FloatArray  # in the task's order
    clamped_conductance: dict[int, float]  # of each source, over the free copy's

    def errors(self, runs: Sequence[Identity], feedback: bool) -> dict[str, FloatArray]:
        """Each edge's errors as (run, edge), and the clamp's offsets as (run, output node)."""
        count, known = len(self.network.learners), len(self.board.ends)
        picks = np.tile(np.arange(count), (len(runs), 1))
        if not self.board.is_wired_as(self.network):
            picks = np.array(
                [seeds.generator(*r, "edges").integers(known, size=count) for r in runs]
            )
        measured = self.board.transistors.arrays(known) | self.setup.learners.arrays(known)
        errors = {name: values[picks] for name, values in measured.items()}
        offsets = self.setup.feedback_offset if feedback else self.setup.clamp_offset
        return errors | {"clamp_offset": np.tile(offsets, (len(runs), 1))}

    def fitted(self, parts: Parts, wiring: Wiring, errors: Mapping[str, FloatArray]) -> Parts:
        """Drawn parts, whose mismatch is already the engine's, with measured `errors` on top."""
        (runs, count), board = errors["gain"].shape, self.board
        mismatch = np.zeros((runs, 2, len(wiring.ends), 2))
        mismatch += [0.0, 1.0] if parts.mismatch is None else parts.mismatch
        for copy, sign in enumerate((1, -1)):
            shift, factor = np.moveaxis(mismatch[:, copy, :count], -1, 0)
            shift += errors["threshold_shift"] + sign * errors["threshold_split"]
            factor *= errors["strength"] * (1 + sign * errors["strength_split"])
        for edge, node in enumerate(wiring.behind, len(self.network.edges)):
            mismatch[:, 1, wiring.place[edge], 1] = self.clamped_conductance.get(node, 1.0)

        terminals, used = np.zeros((runs, *self.outputs.shape, 3)), self.outputs >= 0
        terminals[..., 0] = 1
        if board.is_wired_as(self.network):
            terminals[..., 0] = np.array(board.readout_gain)[self.outputs]
            terminals[..., 1] = np.array(board.readout_offset)[self.outputs]
        terminals[:, used, 2] = errors["clamp_offset"]

        common_mode = np.stack([errors["common_mode"], np.zeros((runs, count))], axis=-1)
        offset = errors["output_offset"] - errors["gate_feedback"] * REFERENCE_GATE
        gain = np.sqrt(np.maximum(errors["gain"], 0))
        limits = []
        for way in ("rise", "fall"):
            slope = errors[f"{way}_limit"] * errors[f"{way}_slope"]
            limits += [errors[f"{way}_limit"] - slope * REFERENCE_GATE, slope]
        return dataclasses.replace(
            parts,
            gain_free=parts.gain_free * gain * (1 + errors["gain_split"]),
            gain_clamped=parts.gain_clamped * gain * (1 - errors["gain_split"]),
            input_offset=parts.input_offset + errors["input_offset"],
            output_offset=parts.output_offset + offset,
            common_mode=common_mode + (0 if parts.common_mode is None else parts.common_mode),
            mismatch=mismatch,
            flaws=Flaws(
                lowest_gate=np.maximum(errors["lowest_gate"], self.device.lowest_gate),
                highest_gate=np.minimum(errors["highest_gate"], self.device.highest_gate),
                pumping=errors["charge"] / self.setup.pulse,
                creep=errors["creep"],
                gate_feedback=errors["gate_feedback"],
                pickup=errors["pickup"],
                crosstalk=-2 * self.device.gamma * errors["gain"] * errors["crosstalk"],
                limits=np.dstack(limits),
                terminals=terminals,
            ),
        )


def mount(
    device: Device, network: Network, sources: Sequence[int], outputs: IntArray
) -> Mount | None:
    """None for a device that is no twin. Source resistances that the network has are kept."""
    if (board := device.board) is None:
        return None
    board.check_law(network)
    setup = board.setup_for(network, sources, outputs[outputs >= 0].tolist())
    places = [setup.sources.index(node) for node in sources]
    # No source is quite stiff, so that each has a resistor in which the copies can differ.
    free, clamped = np.maximum([setup.source_resistance, setup.clamped_source_resistance], JUMPER)
    ours = {
        node: place
        for node, place in zip(sources, places, strict=True)
        if node not in network.source_resistance
    }
    return Mount(
        device=device,
        board=board,
        network=_dressed(network, board.law, tuple((n, float(free[k])) for n, k in ours.items())),
        setup=setup,
        outputs=outputs,
        source_offset=np.array(setup.source_offset)[places],
        clamped_conductance={node: free[k] / clamped[k] for node, k in ours.items()},
    )


@functools.lru_cache(maxsize=8)  # the same object again, so that its wiring is found again
def _dressed(network: Network, law: object, ohms: tuple[tuple[int, float], ...]) -> Network:
    return network.replace(law=law, source_resistance={**network.source_resistance, **dict(ohms)})
