"""Scaling ladders: the same tasks and draws, over network sizes and methods."""

from clln.ladder.folder import read
from clln.ladder.protocol import Conditions, Protocol
from clln.ladder.runner import estimate, run
from clln.ladder.tables import comparisons, summary
from clln.ladder.tolerance import Search, tolerance, tolerance_table

__all__ = [
    "Conditions",
    "Protocol",
    "Search",
    "comparisons",
    "estimate",
    "read",
    "run",
    "summary",
    "tolerance",
    "tolerance_table",
]
