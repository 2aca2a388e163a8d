"""A task file: one network, one task, and how to train. docs/tasks.md describes it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import xarray as xr
from pydantic import BeforeValidator, Field, InstanceOf

from clln.circuit import topologies
from clln.circuit.elements import FIXED, Fixed
from clln.circuit.network import Network
from clln.devices.device import RandomGates
from clln.errors import InputError, remedy_for
from clln.learning.settings import Settings
from clln.learning.training import train
from clln.spec import NonNegative, Place, Spec, checked, choose, from_toml, locate
from clln.tasks import files
from clln.tasks.task import Task

_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(train).parameters.items()
    if name in Settings.model_fields
}


@checked
def _file(file: str, law: Any = "mosfet", decimal: str | None = None) -> Network:
    return Network.load(file, law, decimal)


_TOPOLOGIES: Mapping[str, Callable[..., Network]] = {
    "lattice": topologies.lattice,
    "layered": topologies.layered,
    "bipartite": topologies.bipartite,
    "random": topologies.random_network,
    "file": _file,
}


class _Additions(Spec):
    add: tuple[dict[str, Any], ...] = ()
    source_resistance: NonNegative | dict[str, NonNegative] | None = None


def _network(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    keys = {"kind": "file" if "file" in table else "lattice", **table}
    additions = _Additions(
        **{name: keys.pop(name) for name in _Additions.model_fields if name in keys}
    )
    network = choose("network", keys, Network, _TOPOLOGIES)
    for entry in additions.add:
        part = dict(entry)
        ends = part.pop("between", None)
        if not isinstance(ends, list) or len(ends) != 2:
            raise InputError("Each added edge needs `between = [first node, second node]`.")
        network = network.with_edge(*ends, choose("part", part, Fixed, FIXED) if part else None)  # type: ignore[arg-type, call-arg]
    if additions.source_resistance is not None:
        network = network.with_source_resistance(additions.source_resistance)  # type: ignore[arg-type]
    return network


def _training(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    known = [*Settings.model_fields, "gates"]
    if unknown := [key for key in table if key not in known]:
        raise InputError(f"Unknown key {unknown[0]!r}. {remedy_for(unknown[0], known)}")
    keys = _DEFAULTS | dict(table)
    gates = keys.pop("gates", None)
    return {
        **dict(Settings(**keys)),
        "gates": RandomGates(**gates) if isinstance(gates, dict) else gates,
    }


class Experiment(Spec):
    """`training` holds keyword arguments for `clln.train`."""

    description: str = ""
    network: Annotated[InstanceOf[Network], BeforeValidator(_network)]
    task: Annotated[InstanceOf[Task], BeforeValidator(files.resolve)]
    training: Annotated[dict[str, Any], BeforeValidator(_training)] = Field(
        default={}, validate_default=True
    )

    @classmethod
    def load(cls, name: Place) -> Self:
        """A built-in task by name, or a TOML file."""
        return from_toml(locate("task", name, "tasks"), lambda values: cls(**values))

    def train(self, **changes: Any) -> xr.Dataset:
        return train(self.network, self.task, **self.training | changes)
