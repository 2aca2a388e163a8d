import os
from pathlib import Path

import numpy as np
import pytest

import clln
from clln.board.fitting import twin_of
from clln.devices.board import Board


@pytest.fixture(scope="session")
def recordings():
    folder = os.environ.get("CLLN_RECORDINGS")
    if not folder:
        pytest.skip("CLLN_RECORDINGS does not name the folder of the board's recordings")
    if not Path(folder, "ring").is_dir():
        pytest.skip(f"CLLN_RECORDINGS = {folder} holds no recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def made_up():
    """A twin of a 4 x 4 board that has every error, wired for the ring task."""
    normal = np.random.default_rng(5).normal

    def each(mean, spread, count=32):
        return normal(mean, spread, count).tolist()

    learners = {
        "gain": each(3, 0.5),
        "gain_split": each(0, 0.005),
        "input_offset": each(0, 1e-3),
        "common_mode": each(0, 0.003),
        "output_offset": each(1, 5),
        "gate_feedback": each(-0.3, 0.4),
        "pickup": each(10, 30),
        "crosstalk": each(0, 0.01),
        "rise_limit": each(60, 5),
        "fall_limit": each(50, 5),
        "rise_slope": each(-0.1, 0.02),
        "fall_slope": each(0.2, 0.02),
        "charge": each(0, 1e-5),
        "creep": each(-0.005, 0.005),
        "lowest_gate": each(0.9, 0.05),
        "highest_gate": each(4.8, 0.1),
    }
    setup = {
        "sources": (15, 13, 7, 5),
        "outputs": (8, 10),
        "jumpers": [(0, 10)],
        "source_resistance": (5, 10, 60, 30),
        "clamped_source_resistance": (6, 10, 55, 20),
        "source_offset": (0.002, -0.005, 0.008, 0.0),
        "clamp_resistance": 25,
        "clamp_offset": (0.002, -0.001),
        "feedback_offset": (-0.002, 0.001),
        "clock_ratio": 8,
        "learners": learners,
    }
    transistors = {
        "threshold_shift": each(0, 0.1),
        "threshold_split": each(0, 0.01),
        "strength": each(1, 0.04),
        "strength_split": each(0, 0.005),
    }
    return twin_of(
        Board(
            law=clln.laws.Soft(threshold=0.6, slope_factor=1.15, softness=0.1),
            ends=clln.lattice(4).edges.tolist(),
            readout_gain=each(1, 0.005, 16),
            readout_offset=each(0, 2e-3, 16),
            transistors=transistors,
            setups=[setup],
        )
    )
