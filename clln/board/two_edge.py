"""The published two-edge network, which alternates between two tasks and never comes to rest."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from clln.board.fitting import twin_of
from clln.board.matlab import load_variables
from clln.circuit.solution import solve
from clln.devices.board import REFERENCE_GATE, Board, Learners, Setup
from clln.devices.device import Device
from clln.errors import InputError
from clln.learning.experiment import Experiment
from clln.learning.trace import Trace
from clln.spec import FloatArray, finite_array, read_text

_PULSE = 5e-5  # s, at most
_SETTLING = 6.0  # s, in which the cycle forms
_START = 3.0  # V


def read_drift(file: Path) -> tuple[FloatArray, FloatArray]:
    """Times, and gates as (time, 2) for G₋ and G₊."""
    variables = load_variables(file)
    if missing := [name for name in ("time", "GMINUS", "GPLUS") if name not in variables]:
        raise InputError(f"{file} is not a drift test: the field {missing[0]} is missing.")
    table = finite_array(str(file), [np.ravel(variables[x]) for x in ("time", "GMINUS", "GPLUS")])
    return table[0], table[1:].T


def read_table(file: Path) -> FloatArray:
    """One of the published tables, which have no header."""
    try:
        return np.loadtxt(read_text(file).splitlines(), delimiter=",", ndmin=2)
    except ValueError as error:
        raise InputError(f"{file} is not a table of numbers: {error}") from None


def device_from_drift(drifts: Sequence[tuple[FloatArray, FloatArray]]) -> Device:
    """Each edge's bias and upper rail, from one drift test on each task.

    On one task the gates slide along its line of solutions. Learning pushes only in a known
    direction, so across that direction the gates' velocity is the bias's. The slide speeds up as
    the gates rise, which gives the bias's growth with the gate.
    """
    experiment = Experiment.load("two-edge")
    network, task = experiment.network, experiment.task
    sources, labels = dict(zip(task.sources, task.inputs.T, strict=True)), task.labels[:, 0]
    terms, speeds = [], []
    for times, gates in drifts:
        # The first two readings precede learning; the slide ends when a gate meets its rail.
        ending = 2 + int((gates[2:].max(axis=1) > gates[2:].max() - 0.2).argmax())
        middle = np.append(gates[(2 + ending) // 2], 0.0)
        outputs = solve(network, middle, sources).voltage("output")
        sample = int(abs(outputs - labels).argmin())
        drops = sources["high"][sample] - labels[sample], labels[sample] - sources["low"][sample]
        slide = gates[2:ending]
        above = (slide[1:] + slide[:-1]) / 2 - REFERENCE_GATE
        terms += [(*drops, total) for total in above @ drops]
        speeds += (np.diff(slide @ drops) / np.diff(times[2:ending])).tolist()
    if len(terms) < 3 or np.linalg.matrix_rank(terms) < 3:
        raise InputError("The drift tests must show the gates sliding, on each of the two tasks.")
    *bias, growth = np.linalg.lstsq(np.array(terms), np.array(speeds))[0].tolist()
    highest = np.max([gates[2:].max(axis=0) for _, gates in drifts], axis=0)
    return device_with(bias, growth, highest.tolist())


def device_with(
    bias: Sequence[float], growth: float = 0.0, highest_gate: Sequence[float] = (5.0, 5.0)
) -> Device:
    """Ideal parts, but for a bias in V/s on G₋ and G₊, which grows by `growth` for each volt."""
    experiment = Experiment.load("two-edge")
    network = experiment.network
    sources, outputs = experiment.task.terminals(network)
    stiff, nodes = (0.0,) * len(sources), len(network.nodes)
    setup = Setup(
        sources=tuple(sources),
        outputs=(int(outputs[0, 0]),),
        source_resistance=stiff,
        clamped_source_resistance=stiff,
        source_offset=stiff,
        clamp_offset=(0.0,),
        feedback_offset=(0.0,),
        learners=Learners(
            output_offset=tuple(bias),
            gate_feedback=(growth, growth),
            lowest_gate=(Device().lowest_gate,) * 2,
            highest_gate=tuple(highest_gate),
        ),
    )
    board = Board(
        law=network.law,
        ends=network.edges[network.learners].tolist(),
        readout_gain=(1.0,) * nodes,
        readout_offset=(0.0,) * nodes,
        setups=(setup,),
    )
    return twin_of(board)


def limit_cycle(device: Device, period: float, points: int = 61) -> xr.Dataset:
    """One run, with a trace of its last cycle."""
    experiment = Experiment.load("two-edge")
    epochs = max(math.ceil(_SETTLING / period), 4)
    result = experiment.replace(task=experiment.task.replace(period=period)).train(
        device=device,
        epochs=epochs,
        pulse=period / 2 / math.ceil(period / 2 / _PULSE),
        gates=_START,
        trace=Trace(at=tuple(epochs - np.linspace(1, 0, points)), keep=("gates",)),
    )
    return result.isel(task=0, draw=0)
