"""Drawing the parts of particular networks from a device's distributions."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TypeAlias

import numpy as np

from clln import seeds
from clln.devices.device import Device
from clln.engine.parts import Electronics, Parts
from clln.spec import FloatArray

Identity: TypeAlias = tuple[int, str, int]  # seed, task, draw


def normals(runs: Sequence[Identity], purpose: str, *shape: int) -> FloatArray:
    return np.array([seeds.generator(*run, purpose).standard_normal(shape) for run in runs])


def electronics(device: Device) -> Electronics:
    return Electronics(**{field.name: getattr(device, field.name) for field in fields(Electronics)})


def draw_parts(device: Device, runs: Sequence[Identity], edges: int) -> Parts:
    """Each error has its own stream, so adding or scaling one leaves the others as they were."""

    def spread(size: float, purpose: str, *shape: int) -> FloatArray:
        return size * normals(runs, purpose, *shape) if size else np.zeros((len(runs), *shape))

    gains = 1 + spread(device.gain_spread, "gains", 2, edges)
    common_mode = wander = leakage = mismatch = None
    if device.common_mode_spread:
        common_mode = spread(device.common_mode_spread, "common mode", edges, 2)
    if device.wander:
        wander = spread(device.wander, "wander", edges)
    if device.gate_leakage_mean or device.gate_leakage_spread:
        leakage = device.gate_leakage_mean + spread(device.gate_leakage_spread, "leakage", edges)
        leakage = np.maximum(leakage, 0)
    twins_differ = bool(device.threshold_spread or device.strength_spread)
    if twins_differ or device.dead_fraction:
        shape = (2 if twins_differ else 1, edges)
        alive = [
            seeds.generator(*run, "dead").random(edges) >= device.dead_fraction for run in runs
        ]
        strength = np.maximum(1 + spread(device.strength_spread, "strength", *shape), 0)
        shift = spread(device.threshold_spread, "threshold", *shape)
        mismatch = np.stack([shift, strength * np.array(alive)[:, None]], axis=-1)
    return Parts(
        gain_free=gains[:, 0],
        gain_clamped=gains[:, 1],
        input_offset=spread(device.input_offset_spread, "input offset", edges),
        output_offset=device.output_offset_mean
        + spread(device.output_offset_spread, "output offset", edges),
        common_mode=common_mode,
        mismatch=mismatch,
        wander=wander,
        gate_leakage=leakage,
        key=np.concatenate([seeds.key(*run, "noise") for run in runs]),
    )
