"""Find the groups that chains of links make.

Each distinct value is a node, and each row ties its values together. With the users a, b, c as
nodes 0, 1, 2 and the devices x, y as 3, 4, the rows (a, x), (b, y) and (c, x) give the groups
0, 1, 0, 0, 1: a and c share x. Groups are numbered by their lowest node, so the order of the rows
changes nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array


def linked_groups(n_nodes: int, pairs: Sequence[tuple[Array, Array]]) -> Array:
    """Return each node's group, given arrays of nodes that are tied row by row; -1 ties none.

    Examples
    --------
    >>> linked_groups(5, [(np.array([0, 1, 2]), np.array([3, 4, 3]))]).tolist()
    [0, 1, 0, 0, 1]
    """
    # SciPy takes a quarter of a second to load, which most commands need not spend.
    from scipy.sparse import coo_array, csgraph

    ties = [np.stack(pair)[:, (pair[1] >= 0) & (pair[0] != pair[1])] for pair in pairs]
    ends = np.concatenate(ties, axis=1).astype(np.int32)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(n_nodes, n_nodes))
    labels = csgraph.connected_components(graph, directed=False)[1] if n_nodes else ends[0]
    return np.asarray(pd.factorize(labels)[0], np.int32)
