"""Scaling ladders: the same tasks and draws, over network sizes and methods."""

from clln.ladder.folder import read
from clln.ladder.protocol import Conditions, Protocol
from clln.ladder.runner import run
from clln.ladder.tables import comparisons, summary

__all__ = ["Conditions", "Protocol", "comparisons", "read", "run", "summary"]
