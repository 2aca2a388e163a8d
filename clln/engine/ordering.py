"""An order of elimination that keeps the factor sparse."""

import importlib.util

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from clln.engine.fill_in import column_counts
from clln.engine.memory import IntArray

_BOTH_TRIED = range(100, 20_000)  # nodes; minimum degree wins below, and dissection above


def fill_reducing_order(joined: sparse.csr_array) -> IntArray:
    """Of the nodes of a symmetric adjacency matrix. Each subtree of the elimination tree comes in
    one piece, which gives wide panels and locality."""
    size = joined.shape[0]
    if size < 3 or joined.nnz == 0:
        return np.arange(size)
    dissects = size >= _BOTH_TRIED.start and importlib.util.find_spec("pymetis")  # not on Windows
    orders = [_nested_dissection(joined)] if dissects else []
    if size < _BOTH_TRIED.stop or not dissects:
        orders.append(_minimum_degree(joined))
    candidates = [(_tree(joined, order), order) for order in orders]
    (_, parents), order = min(candidates, key=lambda candidate: candidate[0][0])
    tree = sparse.csr_array((np.ones(size), (parents, np.arange(size))), shape=(size + 1,) * 2)
    return order[csgraph.depth_first_order(tree, size, return_predecessors=False)[:0:-1]]


def _minimum_degree(joined: sparse.csr_array) -> IntArray:
    # SciPy gives this order only with a factorization, so ask for the cheapest.
    matrix = (sparse.diags_array(joined.sum(axis=0) + 1) - joined).tocsc()
    options = {"SymmetricMode": True}
    return np.argsort(linalg.spilu(matrix, 1, permc_spec="MMD_AT_PLUS_A", options=options).perm_c)


def _nested_dissection(joined: sparse.csr_array) -> IntArray:
    import pymetis

    # Allowing uneven halves finds shorter cuts: on lattices it saves a third of the work.
    options = pymetis.Options(nseps=4, ufactor=400, seed=0)
    adjacency = pymetis.CSRAdjacency(joined.indptr, joined.indices)
    return np.array(pymetis.nested_dissection(adjacency=adjacency, options=options)[0])


def _tree(joined: sparse.csr_array, order: IntArray) -> tuple[int, IntArray]:
    """The work of factorizing in this order, and each node's parent."""
    counts, parents = column_counts(joined[order][:, order], len(order))
    return int(counts @ (counts + 10)), parents
