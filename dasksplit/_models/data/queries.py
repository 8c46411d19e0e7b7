"""Brings the rows of each query together, from whichever partitions they are in."""

from __future__ import annotations

from typing import Any

import numpy as np

from dasksplit._base.arrays import Array, rows_by_code, run_starts
from dasksplit._engine.buckets import Outbox, Words, even_buckets, loaded_values
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.running import unique_name
from dasksplit._engine.tasks import Graph, TaskRef, add_task
from dasksplit._models.data.rows import Rows, joined


def with_whole_queries(graph: Graph, keys: list[Any], n_buckets: int) -> list[Any]:
    """Add tasks that regroup some `Rows` into buckets, each sorted by query. Return their keys."""
    name, buckets = unique_name("send"), even_buckets(n_buckets, len(keys))
    sent = [
        add_task(graph, name, _send, TaskRef(key), buckets, at == 0).key
        for at, key in enumerate(keys)
    ]
    return by_bucket(graph, sent, n_buckets, _sorted)


def _send(rows: Rows, buckets: Any, is_first: bool) -> list[list[Words]]:
    assert rows.queries is not None
    # The first partition sends something to every bucket, so that an empty one knows its columns.
    chosen = dict.fromkeys(range(buckets.count * is_first), np.zeros(0, np.intp))
    chosen |= rows_by_code(buckets.numbers(rows.queries))
    outbox = Outbox(buckets)
    outbox.send_values({at: rows.take(positions) for at, positions in chosen.items()})
    return outbox.pieces


def _sorted(pieces: list[Words]) -> Rows:
    rows = joined(loaded_values(pieces))
    assert rows.queries is not None
    return rows.take(rows.queries.argsort(kind="stable"))


def query_sizes(queries: Array) -> Array:
    """Return the number of rows of each query, given each row's query in sorted order."""
    return np.diff(run_starts(queries), append=len(queries))
