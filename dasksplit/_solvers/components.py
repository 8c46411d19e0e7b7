"""Find linked groups as the connected components of a graph.

Each distinct value is a node, and each row connects its values. For example, let the users a, b, c
be the nodes 0, 1, 2, and the devices x, y the nodes 3, 4. The rows (a, x), (b, y) and (c, x) then
give the groups 0, 1, 0, 0, 1, because a and c share x. Groups are numbered in the order of their
lowest node, so the order of the rows does not matter.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array


def linked_groups(n_nodes: int, pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Return the group of each node.

    Each pair holds two arrays of nodes, which are connected element by element. A -1 in the second
    array means no edge.

    Examples
    --------
    >>> linked_groups(5, [(np.array([0, 1, 2]), np.array([3, 4, 3]))]).tolist()
    [0, 1, 0, 0, 1]
    """
    # Import SciPy here, since it takes a quarter of a second to load and most commands skip it.
    from scipy.sparse import coo_array, csgraph

    ties = [np.stack(pair)[:, (pair[1] >= 0) & (pair[0] != pair[1])] for pair in pairs]
    ends = np.concatenate(ties, axis=1).astype(np.int32)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(n_nodes, n_nodes))
    labels = csgraph.connected_components(graph, directed=False)[1] if n_nodes else ends[0]
    return np.asarray(pd.factorize(labels)[0], np.int32)


def nearest_known(links: Array, rows: Array, sides: Array) -> Array:
    """Return for each node the known node that is the fewest links away, or -1 if there is none.

    `links` holds nodes in the shape (columns, links). `rows` counts the rows of each link, and
    links with more rows win ties. `sides` has the side of each known node, and -1 for each new
    node. A link between known nodes of two different sides is followed only as a last resort.

    Examples
    --------
    >>> nearest_known(np.array([[0, 1], [2, 2]]), np.array([1, 5]), np.array([0, 1, -1])).tolist()
    [0, 1, 1]
    """
    from scipy.sparse import coo_array, csgraph

    # Each link is a node too, so that all values of a row are equally near to each other.
    n_nodes, size = len(sides), len(sides) + len(rows)
    lengths = 1 + 1 / (1 + rows) + n_nodes * crosses_sides(np.append(sides, -1)[links])
    columns, numbers = np.nonzero(links >= 0)
    ends = np.array([links[columns, numbers], n_nodes + numbers], np.int32)
    graph = coo_array((lengths[numbers], tuple(ends)), shape=(size, size))
    found = csgraph.dijkstra(
        graph, False, np.flatnonzero(sides >= 0), return_predecessors=True, min_only=True
    )
    return np.asarray(np.maximum(found[2][:n_nodes], -1))


def crosses_sides(sides: Array) -> Array:
    """Tell which rows have two different numbers, in an array of shape (columns, rows).

    Negative numbers mean "no value", and are ignored.
    """
    return np.asarray(((sides >= 0) & (sides != sides.max(axis=0))).any(axis=0))
