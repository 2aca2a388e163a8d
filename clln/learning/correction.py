"""The base of all corrections."""

from abc import abstractmethod
from collections.abc import Sequence

from clln.devices.draws import Identity
from clln.engine.stage import StageSpec
from clln.spec import FloatArray, Kind


class Correction(Kind):
    @abstractmethod
    def stage(self) -> StageSpec | None:
        """The engine's form of this correction."""

    def draw_memory(self, runs: Sequence[Identity], edges: int) -> FloatArray | None:
        """Each edge's memory at the start, as (run, edge, value). None stands for zeros."""
        return None
