"""The findings of the board's paper beside their simulation, and one that it could not make."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clln.board import two_edge
from clln.board.validation import Comparison
from clln.circuit.topologies import lattice
from clln.devices.device import Device, resolve
from clln.errors import InputError
from clln.learning.clamps import Pull
from clln.learning.corrections import Corrections
from clln.learning.training import train
from clln.spec import FloatArray, Place
from clln.tasks.published import FULL_SCALE, RADII, ROTATIONS, ring_panel

# As the board ran them.
CLAMPS = {
    "standard": Pull(),
    "overclamp": Pull(eta=32 / 129, label=FULL_SCALE, timed=True, feedback=False),
}
METHODS: Mapping[str, Corrections] = {
    "raw": None,
    "static": "static",
    "sdil, plain sampler": "plain",
    "sdil, autozero sampler": "autozero",
    "sdil, ideal sampler": "neutral",
}


def two_edge_sweep(folder: Path) -> tuple[Device, pd.DataFrame]:
    """Squared span and mean squared error by period, with the bias from the drift tests alone."""
    drifts = [two_edge.read_drift(folder / f"exp1DriftTest_{number}.mat") for number in (1, 2)]
    device = two_edge.device_from_drift(drifts)
    spans, errors = (two_edge.read_table(folder / f"measured-{x}-exp1.csv") for x in ("DG2", "MSE"))
    if not (spans.shape[1] == errors.shape[1] == 2 and np.array_equal(spans[:, 0], errors[:, 0])):
        raise InputError(
            f"The measured tables in {folder} must hold the same periods, each with one value. "
            "Copy them again."
        )
    periods = spans[:, 0]
    cycles = [two_edge.limit_cycle(device, period) for period in periods]
    return device, pd.DataFrame(
        {
            "period": periods,
            "measured_span": spans[:, 1],
            "simulated_span": [cycle["cycle_span"].item() ** 2 for cycle in cycles],
            "measured_error": errors[:, 1],
            "simulated_error": [cycle["combined_loss"].item() for cycle in cycles],
        }
    )


def two_edge_cycles(folder: Path, device: Device) -> dict[float, tuple[FloatArray, FloatArray]]:
    """Measured and simulated gates, as (time, 2), by period."""
    cycles = {}
    for file in sorted(folder.glob("bowtie-exp1-*s.csv")):
        period = float(file.stem.removeprefix("bowtie-exp1-").removesuffix("s"))
        simulated = two_edge.limit_cycle(device, period)["trace_gates"].values[:, :2]
        cycles[period] = two_edge.read_table(file).T, simulated
    return cycles


def switching(comparisons: Iterable[Comparison]) -> pd.DataFrame:
    """By period: the squared distance between the gates at successive switches, late in the run,
    and the error there: the share of wrong samples, or for regression the mean square."""
    rows = []
    for item in comparisons:
        recording, protocol = item.recording, item.recording.protocol
        cycle = len(protocol.order)
        halves = np.flatnonzero(protocol.steps % cycle == cycle // 2)
        late = halves[-max(len(halves) // 5, 1) :]
        period = cycle * protocol.times[-1] / protocol.steps.sum()
        row: dict[str, Any] = {"goal": recording.task.goal, "period": period}
        runs: dict[str, Any] = {"measured": recording, "simulated": item.replay}
        for side, run in runs.items() if len(late) else ():
            outputs = run.outputs[np.append(late, late + 1)]
            squares = (outputs - recording.task.labels) ** 2
            error = squares if row["goal"] == "regression" else recording.error_of(outputs)
            span = ((run.gates[late + 1] - run.gates[late]) ** 2).sum(axis=1)
            row |= {f"{side}_span": span.mean(), f"{side}_error": error.mean()}
        rows.append(row)
    return pd.DataFrame(rows).sort_values(["goal", "period"], ignore_index=True)


def by_radius(comparisons: Iterable[Comparison]) -> pd.DataFrame:
    """The final error of ring recordings, by clamp and radius."""
    rows = []
    for item in comparisons:
        recording, figures = item.recording, item.figures()
        timed = getattr(recording.protocol.clamps[-1], "timed", False)
        rows.append(
            {
                "clamp": "overclamp" if timed else "standard",
                "radius": round(np.ptp(recording.task.inputs[:, 0]) / 2 / FULL_SCALE, 2),
                "measured_error": figures["measured_error"],
                "simulated_error": figures["predicted_error"],
            }
        )
    return pd.DataFrame(rows).sort_values(["clamp", "radius"], ignore_index=True)


def with_samplers(
    device: Place | Device = "twin",
    methods: Mapping[str, Corrections] = METHODS,
    rotations: Sequence[int] = ROTATIONS,
    seconds: float = 10.0,
    pulse: float = 4e-4,
    workers: int | None = None,
) -> pd.DataFrame:
    """The ring panel's final error on a twin, by clamp, correction and radius."""
    tasks, epochs, rows = ring_panel(RADII, rotations), round(seconds / pulse / 8), []
    for clamp, setting in CLAMPS.items():
        for method, correction in methods.items():
            result = train(
                lattice(4),
                tasks,
                device=device,
                clamp=setting,
                correction=correction,
                epochs=epochs,
                pulse=pulse,
                workers=workers,
            )
            errors = result["final_error"].values.reshape(len(RADII), -1).mean(axis=1)
            rows += [(clamp, method, *pair) for pair in zip(RADII, errors, strict=True)]
    return pd.DataFrame(rows, columns=["clamp", "method", "radius", "final_error"])


def without(device: Place | Device, *errors: str) -> Device:
    """A twin whose learning circuits lack some errors, to see what a prediction rests on."""
    device = resolve(device)
    if device.board is None:
        raise InputError("This needs a board's twin, such as device='twin'.")
    setups = [
        setup.replace(learners=setup.learners.replace(**dict.fromkeys(errors, ())))
        for setup in device.board.setups
    ]
    return device.replace(board=device.board.replace(setups=setups))
