"""Every use of Dask's private API, a file for each job.

Only `_frames.collections` imports it, and not before a Dask frame is used.
"""

from dasksplit._frames.internals.alignment import with_columns
from dasksplit._frames.internals.deadlock import unlock_divisions
from dasksplit._frames.internals.leaves import graph_frame
from dasksplit._frames.internals.lineage import columns_used, identity, is_plain_column, row_origin
from dasksplit._frames.internals.persisting import derived_frame
from dasksplit._frames.internals.pinning import Pinned, pin

__all__ = [
    "Pinned",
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
