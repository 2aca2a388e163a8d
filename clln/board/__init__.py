"""The simulator against a physical board: its recordings, their replay, and a fitted twin."""

from clln.board import findings, two_edge
from clln.board.fitting import Fit, fit
from clln.board.reading import read, read_all
from clln.board.recording import Recording
from clln.board.replaying import Replay, replay
from clln.board.twin_file import population, save_twin
from clln.board.validation import Comparison, validate, validate_all

__all__ = [
    "Comparison",
    "Fit",
    "Recording",
    "Replay",
    "findings",
    "fit",
    "population",
    "read",
    "read_all",
    "replay",
    "save_twin",
    "two_edge",
    "validate",
    "validate_all",
]
