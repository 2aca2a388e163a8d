"""Ready-made networks."""

from typing import Annotated

import numpy as np
from pydantic import Field

from clln.circuit import laws
from clln.circuit.network import Network
from clln.spec import Spec, Whole

Side = Annotated[Whole, Field(ge=2, le=512)]


class _Grid(Spec):
    size: Side


def lattice(size: int, law: str | laws.Law = "mosfet") -> Network:
    """A periodic square lattice with `size` nodes a side.

    Node (r, c) has index r * size + c. The edges to the right come first, then those downward.
    """
    size = _Grid(size=size).size
    nodes = np.arange(size * size).reshape(size, size)
    neighbours = [np.roll(nodes, -1, axis=axis).ravel() for axis in (1, 0)]
    edges = np.stack([np.tile(nodes.ravel(), 2), np.concatenate(neighbours)], axis=1)
    return Network(
        nodes=tuple(range(nodes.size)), edges=edges, law=laws.resolve(law), grid=(size, size)
    )
