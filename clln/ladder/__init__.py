"""Scaling ladders: the same tasks and draws, over network sizes and methods."""

from typing import TYPE_CHECKING

from clln.lazy import exports

if TYPE_CHECKING:
    from clln.ladder.folder import read as read
    from clln.ladder.limits import tolerance_table as tolerance_table
    from clln.ladder.protocol import Conditions as Conditions
    from clln.ladder.protocol import Protocol as Protocol
    from clln.ladder.runner import estimate as estimate
    from clln.ladder.runner import run as run
    from clln.ladder.search import Search as Search
    from clln.ladder.searching import tolerance as tolerance
    from clln.ladder.tables import comparisons as comparisons
    from clln.ladder.tables import summary as summary

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "folder": "read",
        "limits": "tolerance_table",
        "protocol": "Conditions Protocol",
        "runner": "estimate run",
        "search": "Search",
        "searching": "tolerance",
        "tables": "comparisons summary",
    },
)
