"""How an edge's current depends on its gate and on the voltages at its ends."""

from typing import Any

from clln.circuit.custom_law import Custom
from clln.circuit.elements import Diode, Ekv, Law, Linear, Mosfet, Resistor, Soft
from clln.circuit.table_law import Table
from clln.spec import choose

__all__ = [
    "Custom",
    "Diode",
    "Ekv",
    "Law",
    "Linear",
    "Mosfet",
    "Resistor",
    "Soft",
    "Table",
    "resolve",
]

NAMES: dict[str, Any] = {
    "linear": Linear,
    "mosfet": Mosfet,
    "ekv": Ekv,
    "soft": Soft,
    "card": Mosfet.from_card,
    "table": Table.from_csv,
}


def resolve(law: Any) -> Law:
    """A law from its name, from a table with a `kind`, or from a plain function."""
    if callable(law) and not isinstance(law, type):
        return Custom(function=law)
    return choose("law", law, Law, NAMES)  # type: ignore[type-abstract]
