"""What the packages above may ask of Dask collections, and build from tasks."""

from __future__ import annotations

from dasksplit._frames.internals.expressions import (
    Collection,
    columns_used,
    graph_array,
    graph_frame,
    has_unknown_categories,
    with_columns,
)

__all__ = [
    "Collection",
    "columns_used",
    "graph_array",
    "graph_frame",
    "has_unknown_categories",
    "with_columns",
]
