"""Find each group's cut-offs when its distinct times, or its distinct items, are counted.

Equal values may lie in any partitions, so the workers exchange each row's group and value by
bucket. A bucket has whole groups, and gives only their cut-offs to the client.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from dasksplit._base.arrays import Array, code_type, rows_by_code, run_starts
from dasksplit._columns.blocks import Block
from dasksplit._engine.buckets import Buckets, Outbox, Words, buckets_for, loaded_values
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import Broadcast, run
from dasksplit._engine.source import Source
from dasksplit._rules.locators import GroupLocator, Inputs
from dasksplit._rules.over_time import OrderedGroups
from dasksplit._solvers.latest import Latest

# Given each group's number of distinct values, it returns how deep each cut-off is, or 0 for none.
Depths = Callable[[Array], Array]


def distinct_cutoffs(source: Source, rows: OrderedGroups, depths: Depths) -> list[Latest]:
    """Return each group's earliest value, and then its cut-off for each row of `depths`.

    The count of an entry is that of the group's rows at or after it.
    """
    buckets = buckets_for([source], 1)
    with named_pass("ranking values"):
        graph, sent = source.pooled_tasks(
            "rank", partial(_send, buckets), rows.columns, Broadcast(rows)
        )
        found = run(graph, by_bucket(graph, sent, buckets.count, partial(_cut, depths)))
    return [
        Latest.concat(same)
        for same in zip(*(each for bucket in found for each in bucket), strict=True)
    ]


def _send(
    buckets: Buckets, blocks: Iterable[Block], task: int, rows: OrderedGroups
) -> list[list[Words]]:
    outbox = Outbox(buckets)
    for block in blocks:
        groups, order, _ = rows.read(Inputs([], {GroupLocator.unit: []}), block)
        entries = Latest(groups.astype(code_type(len(rows.groups.table))), order, None)
        outbox.send_values(
            {at: entries.take(own) for at, own in rows_by_code(groups % buckets.count)}
        )
    return outbox.pieces


def _cut(depths: Depths, pieces: list[Words]) -> list[list[Latest]]:
    found = []
    for ranked, later in Latest.concat(loaded_values(pieces)).ranked() if pieces else ():
        starts = run_starts(ranked.groups)
        distinct = np.diff(starts, append=len(ranked))
        ranked.counts = later + ranked.weights
        found.append([ranked.take((starts + d - 1)[d > 0]) for d in (distinct, *depths(distinct))])
    return found
