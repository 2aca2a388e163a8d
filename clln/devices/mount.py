"""A device put to work on a network and a task's terminals."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from clln import seeds
from clln.circuit.network import Network
from clln.circuit.wiring import JUMPER, Wiring, wire
from clln.devices.board import REFERENCE_GATE, Board, Pairs, mismatch_in
from clln.devices.device import Device
from clln.devices.draws import Identity, draw_parts
from clln.engine.parts import Flaws, Parts
from clln.spec import FloatArray, IntArray

Changes = Mapping[str, FloatArray]  # added to a twin's errors, run by run


class Mount:
    """An ordinary device, which leaves the circuit as it is."""

    jumpers: Pairs = ()
    clamp_resistance = 0.0  # Ω
    clock_ratio = 1.0  # seconds on the clock for each second of pulses
    gain = 1.0  # how many times faster than its γ it learns
    source_offset: FloatArray | float = 0.0  # V, in the order of the sources

    def __init__(
        self, device: Device, network: Network, sources: Sequence[int], outputs: IntArray
    ) -> None:
        self.device, self.network, self.outputs = device, network, outputs
        self.sources, self.output_nodes = tuple(sources), tuple(outputs[outputs >= 0].tolist())

    def wire(self, training: bool) -> Wiring:
        terminals = self.sources, self.output_nodes
        return wire(self.network, *terminals, training, self.jumpers, self.clamp_resistance)

    def draw(self, runs: Sequence[Identity], changes: Changes | None = None) -> Parts:
        """With a mismatch for the learning edges alone."""
        return draw_parts(self.device, runs, len(self.network.learners))

    def engine_mismatch(self, wiring: Wiring, parts: Parts) -> FloatArray | None:
        return wiring.engine_mismatch(parts.mismatch)


class _TwinMount(Mount):
    """On the board's own network, every draw is that board. On any other, each edge is one of the
    board's, picked at random with all its errors, and outputs are read exactly."""

    def __init__(self, plain: Mount, board: Board, feedback: bool) -> None:
        """Source resistances that the network has are kept."""
        network, sources = plain.network, plain.sources
        board.check_law(network)
        setup = board.setup_for(network, sources, plain.output_nodes)
        places = [setup.sources.index(node) for node in sources]
        # No source is quite stiff, so that each has a resistor in which the copies can differ.
        ohms = np.maximum([setup.source_resistance, setup.clamped_source_resistance], JUMPER)
        ours = {
            node: ohms[:, place].tolist()
            for node, place in zip(sources, places, strict=True)
            if node not in network.source_resistance
        }
        network = _dressed(network, board.law, tuple((n, free) for n, (free, _) in ours.items()))
        super().__init__(plain.device, network, sources, plain.outputs)
        self.jumpers, self.clock_ratio = setup.jumpers, setup.clock_ratio
        self.clamp_resistance = 0.0 if feedback else setup.clamp_resistance
        self.gain = setup.learners.mean_gain
        self.source_offset = np.array(setup.source_offset)[places]
        self._board, self._setup = board, setup
        self._clamp_offset = setup.feedback_offset if feedback else setup.clamp_offset
        self._clamped_factor = {node: free / clamped for node, (free, clamped) in ours.items()}

    def draw(self, runs: Sequence[Identity], changes: Changes | None = None) -> Parts:
        """The measured errors go on top of any that the device draws."""
        parts, errors = super().draw(runs), self._errors(runs)
        errors |= {name: errors[name] + change for name, change in (changes or {}).items()}
        mismatch = np.stack([mismatch_in(errors, side) for side in (1, -1)], axis=1)
        if parts.mismatch is not None:
            mismatch[..., 0] += parts.mismatch[..., 0]
            mismatch[..., 1] *= parts.mismatch[..., 1]
        common_mode = np.stack([errors["common_mode"], 0 * errors["common_mode"]], axis=-1)
        offset = errors["output_offset"] - errors["gate_feedback"] * REFERENCE_GATE
        gain = np.sqrt(np.maximum(errors["gain"], 0))
        return dataclasses.replace(
            parts,
            gain_free=parts.gain_free * gain * (1 + errors["gain_split"]),
            gain_clamped=parts.gain_clamped * gain * (1 - errors["gain_split"]),
            input_offset=parts.input_offset + errors["input_offset"],
            output_offset=parts.output_offset + offset,
            common_mode=common_mode + (0 if parts.common_mode is None else parts.common_mode),
            mismatch=mismatch,
            flaws=self._flaws(errors),
        )

    def engine_mismatch(self, wiring: Wiring, parts: Parts) -> FloatArray | None:
        mismatch = wiring.engine_mismatch(parts.mismatch)
        assert mismatch is not None
        for edge, node in enumerate(wiring.behind, len(self.network.edges)):
            mismatch[:, 1, wiring.place[edge], 1] = self._clamped_factor.get(node, 1.0)
        return mismatch

    def _errors(self, runs: Sequence[Identity]) -> dict[str, FloatArray]:
        """Each edge's errors as (run, edge), and the clamp's offsets as (run, output node)."""
        board, count, known = self._board, len(self.network.learners), len(self._board.ends)
        picks = np.tile(np.arange(count), (len(runs), 1))
        if not board.is_wired_as(self.network):
            picks = np.array(
                [seeds.generator(*r, "edges").integers(known, size=count) for r in runs]
            )
        measured = board.transistors.arrays(known) | self._setup.learners.arrays(known)
        errors = {name: values[picks] for name, values in measured.items()}
        return errors | {"clamp_offset": np.tile(self._clamp_offset, (len(runs), 1))}

    def _flaws(self, errors: Mapping[str, FloatArray]) -> Flaws:
        terminals = np.zeros((len(errors["gain"]), *self.outputs.shape, 3))
        terminals[..., 0] = 1
        if self._board.is_wired_as(self.network):
            terminals[..., 0] = np.array(self._board.readout_gain)[self.outputs]
            terminals[..., 1] = np.array(self._board.readout_offset)[self.outputs]
        terminals[:, self.outputs >= 0, 2] = errors["clamp_offset"]
        limits = []
        for way in ("rise", "fall"):
            slope = errors[f"{way}_limit"] * errors[f"{way}_slope"]
            limits += [errors[f"{way}_limit"] - slope * REFERENCE_GATE, slope]
        return Flaws(
            lowest_gate=np.maximum(errors["lowest_gate"], self.device.lowest_gate),
            highest_gate=np.minimum(errors["highest_gate"], self.device.highest_gate),
            pumping=errors["charge"] / self._setup.pulse,
            creep=errors["creep"],
            gate_feedback=errors["gate_feedback"],
            pickup=errors["pickup"],
            crosstalk=-2 * self.device.gamma * errors["gain"] * errors["crosstalk"],
            limits=np.dstack(limits),
            terminals=terminals,
        )


def mount(
    device: Device,
    network: Network,
    sources: Sequence[int],
    outputs: IntArray,
    feedback: bool = True,
) -> Mount:
    """Without `feedback`, a twin's clamp drives through its resistance."""
    plain = Mount(device, network, sources, outputs)
    return plain if device.board is None else _TwinMount(plain, device.board, feedback)


@functools.lru_cache(maxsize=8)  # the same object again, so that its wiring is found again
def _dressed(network: Network, law: object, ohms: tuple[tuple[int, float], ...]) -> Network:
    return network.replace(law=law, source_resistance={**network.source_resistance, **dict(ohms)})
