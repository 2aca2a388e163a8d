"""Ready-made networks. Their nodes are named 0, 1, 2 and so on."""

import itertools
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from clln import seeds
from clln.circuit.network import Network, check_size
from clln.errors import InputError
from clln.spec import Count, checked

Side = Annotated[Count, Field(le=512)]


@checked
def lattice(
    size: Side | tuple[Count, Count], law: Any = "mosfet", *, periodic: bool = True
) -> Network:
    """A lattice with `size` nodes a side, or with `size = (rows, columns)`.

    Node (r, c) has index r * columns + c. The edges to the right come first, then those downward.
    """
    rows, columns = size if isinstance(size, tuple) else (size, size)
    check_size(rows * columns, 2 * rows * columns)
    nodes = np.arange(rows * columns).reshape(rows, columns)
    edges = []
    for axis in (1, 0):
        pairs = np.stack([nodes, np.roll(nodes, -1, axis=axis)], axis=-1)
        wraps = periodic and nodes.shape[axis] > 1
        edges.append((pairs if wraps else np.delete(pairs, -1, axis=axis)).reshape(-1, 2))
    return Network(
        nodes=tuple(range(nodes.size)), edges=np.vstack(edges), law=law, grid=(rows, columns)
    )


@checked
def layered(sizes: Annotated[list[Count], Field(min_length=2)], law: Any = "mosfet") -> Network:
    """Layers of nodes, numbered in turn, each joined in full to the next."""
    check_size(sum(sizes), sum(a * b for a, b in itertools.pairwise(sizes)))
    layers = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    edges = [
        np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)
        for first, second in itertools.pairwise(layers)
    ]
    positions = [
        (1.3 * layer / (len(sizes) - 1), -(node + 0.5) / size)
        for layer, size in enumerate(sizes)
        for node in range(size)
    ]
    return Network(
        nodes=tuple(range(sum(sizes))),
        edges=np.vstack(edges),
        law=law,
        positions=np.array(positions),
    )


@checked
def bipartite(inputs: Count, outputs: Count, law: Any = "mosfet") -> Network:
    """Every one of the first `inputs` nodes joined to every one of the rest."""
    return layered([inputs, outputs], law)


@checked
def random_network(nodes: Count, edges: Count, law: Any = "mosfet", *, seed: int = 0) -> Network:
    """A random tree with random edges added: connected, and with no parallel edges."""
    check_size(nodes, edges)
    pairs = nodes * (nodes - 1) // 2
    if not nodes - 1 <= edges <= pairs:
        raise InputError(f"edges = {edges}: {nodes} nodes need from {nodes - 1} to {pairs:,}.")
    generator, later = seeds.generator(seed, "network"), np.arange(1, nodes)
    tree = np.sort(generator.permutation(nodes)[[generator.integers(later), later]], axis=0)
    # Pair (low, high) has the number high (high - 1) / 2 + low.
    taken = tree[1] * (tree[1] - 1) // 2 + tree[0]
    others = generator.choice(pairs, edges, replace=False)
    numbers = np.sort(np.concatenate([taken, others[~np.isin(others, taken)]])[:edges])
    high = ((1 + np.sqrt(1 + 8 * numbers)) / 2).astype(np.int64)
    ends = np.stack([numbers - high * (high - 1) // 2, high], axis=1)
    return Network(nodes=tuple(range(nodes)), edges=ends, law=law)
