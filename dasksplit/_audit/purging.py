"""The check of a purged split, whose train rows lie on both sides of its test spans."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dasksplit._audit.report import AuditReport
from dasksplit._base.arrays import Array
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged
from dasksplit._engine.source import Source
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import complete_rows, take_keys
from dasksplit._keys.instants import (
    EARLIEST,
    instant_timestamp,
    read_instants,
    to_instant,
    to_nanoseconds,
)
from dasksplit._keys.order import untyped


@dataclass(frozen=True)
class Purge:
    """The first time of each test span of one split, and the embargo, in nanoseconds."""

    columns: list[Hashable]  # The time, and perhaps the label end.
    starts: list[int]
    embargo: int
    zone: str | None

    def _times(self, blocks: Iterable[Block]) -> Iterator[tuple[Array, Array]]:
        for block in blocks:
            read = untyped(read_instants(block, self.columns))
            times, *ends = take_keys(read, complete_rows(read[:1]))
            end = np.asarray(ends[0].fill_null(EARLIEST)) if ends else EARLIEST
            yield np.asarray(times), np.maximum(times, end)

    def extents(self, blocks: Iterable[Block], task: int) -> Array:
        """Return each span's first time and last label end, as the test rows have them."""
        starts = np.array([to_instant(start) for start in self.starts], np.int64)
        firsts, reaches = starts.copy(), starts.copy()
        for times, ends in self._times(blocks):
            spans = starts[1:].searchsorted(times, side="right")
            np.minimum.at(firsts, spans, times)
            np.maximum.at(reaches, spans, ends)
        return np.stack([firsts, reaches])

    def intruders(self, closed: list[tuple[int, int]], blocks: Iterable[Block], task: int) -> Array:
        """Count the train rows whose label period meets each closed period."""
        counts = np.zeros(len(closed), np.int64)
        for times, ends in self._times(blocks):
            counts += [np.count_nonzero((ends >= a) & (times <= b)) for a, b in closed]
        return counts


def _widest(extents: list[Array]) -> Array:
    return np.stack([np.min(extents, axis=0)[0], np.max(extents, axis=0)[1]])


def check_purge(sides: Mapping[str, Source], purge: Purge, report: AuditReport) -> None:
    """Find train rows that meet a test span, its labels or its embargo."""
    (train, trains), (test, tests) = sides.items()
    with named_pass("checking the purge"):
        extents = run_merged(*tests.pooled_tasks("check", purge.extents, purge.columns), _widest)
        closed = [
            (first, to_instant(to_nanoseconds(reach) + purge.embargo))
            for first, reach in extents.T.tolist()
        ]
        tasks = trains.pooled_tasks("check", partial(purge.intruders, closed), purge.columns)
        counts = run_merged(*tasks, sum).tolist()
    report.label_overlaps = [
        {
            "sides": [train, test],
            "from": str(instant_timestamp(start, purge.zone)),
            "to": str(instant_timestamp(end, purge.zone)),
            "rows": rows,
        }
        for (start, end), rows in zip(closed, counts, strict=True)
        if rows
    ]
