"""The check of a purged split, whose train rows lie on both sides of its test spans."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dasksplit._audit.periods import comparable, read_time
from dasksplit._audit.report import AuditReport
from dasksplit._base.arrays import Array
from dasksplit._engine.running import run_merged
from dasksplit._engine.source import Source
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import complete_rows, take_keys
from dasksplit._keys.conversions import to_timestamp


@dataclass(frozen=True)
class Purge:
    """The test spans of one split, as first and last times, and the embargo after each."""

    columns: list[Hashable]  # The time, and perhaps the label end.
    spans: list[list[int]]
    embargo: int
    zone: str | None

    def _times(self, blocks: Iterable[Block]) -> Iterator[tuple[Array, Array]]:
        for block in blocks:
            times = comparable([read_time(block, name) for name in self.columns])
            ticks = [np.asarray(t.cast(pa.int64())) for t in take_keys(times, complete_rows(times))]
            yield ticks[0], np.maximum(ticks[0], ticks[-1])

    def reach(self, blocks: Iterable[Block], task: int) -> Array:
        """Return the last label end of each span, then 1 if a test row lies in none."""
        found = np.array([*(first for first, _ in self.spans), 0], np.int64)
        for times, ends in self._times(blocks):
            inside = [(first <= times) & (times <= last) for first, last in self.spans]
            for at, rows in enumerate(inside):
                found[at] = ends[rows].max(initial=found[at])
            found[-1] |= not np.any(inside, axis=0).all()
        return found

    def intruders(self, closed: list[tuple[int, int]], blocks: Iterable[Block], task: int) -> Array:
        """Count the train rows whose label period meets each closed period."""
        counts = np.zeros(len(closed), np.int64)
        for times, ends in self._times(blocks):
            counts += [np.count_nonzero((ends >= a) & (times <= b)) for a, b in closed]
        return counts


def check_purge(sides: Mapping[str, Source], purge: Purge, report: AuditReport) -> None:
    """Find train rows that meet a test span, its labels or its embargo."""
    (train, trains), (test, tests) = sides.items()
    tasks = tests.pooled_tasks("check", purge.reach, purge.columns)
    *reach, strays = run_merged(*tasks, partial(np.max, axis=0)).tolist()
    closed = [(span[0], end + purge.embargo) for span, end in zip(purge.spans, reach, strict=True)]
    tasks = trains.pooled_tasks("check", partial(purge.intruders, closed), purge.columns)
    report.label_overlaps = [
        {
            "sides": [train, test],
            "from": str(to_timestamp(start, purge.zone)),
            "to": str(to_timestamp(end, purge.zone)),
            "rows": rows,
        }
        for (start, end), rows in zip(closed, run_merged(*tasks, sum).tolist(), strict=True)
        if rows
    ]
    if strays:
        report.warnings.append(
            f"{test} has rows outside the planned spans, and the purge around them was not checked."
        )
