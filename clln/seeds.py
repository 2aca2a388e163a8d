"""Random streams named by what they are for, so that batching and order never change a draw."""

import hashlib

import numpy as np

from clln.spec import FloatArray


def _digest(*identity: int | str) -> bytes:
    return hashlib.sha256(repr(identity).encode()).digest()


def generator(*identity: int | str) -> np.random.Generator:
    return np.random.default_rng(np.frombuffer(_digest(*identity), dtype="<u4"))


def key(*identity: int | str) -> FloatArray:
    """64 bits for the engine's counter-based noise, carried in an array of one float."""
    return np.frombuffer(_digest(*identity)[:8], dtype="<f8")
