"""All use of Dask's private API, with one module for each job.

It is not imported until a Dask frame is used. `_frames.collections.private_api` does that, and
raises a clear error if the installed Dask is not supported.

Dask represents a lazy frame as a tree of expressions. In these modules a "node" is one expression,
and a "leaf" is a node without inputs. To "narrow" a frame is to read only some of its columns. To
"lower" it is to turn it into the operations that actually run.
"""

from dasksplit._frames.internals.alignment import with_columns
from dasksplit._frames.internals.deadlock import unlock_divisions
from dasksplit._frames.internals.derivation import columns_behind
from dasksplit._frames.internals.leaves import graph_frame
from dasksplit._frames.internals.lineage import columns_used, identity, is_plain_column, row_origin
from dasksplit._frames.internals.persisting import derived_frame
from dasksplit._frames.internals.pinning import Pinned, pin

__all__ = [
    "Pinned",
    "columns_behind",
    "columns_used",
    "derived_frame",
    "graph_frame",
    "identity",
    "is_plain_column",
    "pin",
    "row_origin",
    "with_columns",
]

unlock_divisions()
