"""The check of a purged split, whose train rows lie both before and after its test spans."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from dasksplit._audit.checks.base import Check, Finding, Scanned
from dasksplit._audit.checks.periods import settle_dates
from dasksplit._audit.checks.times import label_lines
from dasksplit._audit.report import AuditReport
from dasksplit._audit.request import Purge
from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import complete_rows, take_keys
from dasksplit._columns.instants import (
    EARLIEST,
    to_instant,
    to_nanoseconds,
)
from dasksplit._columns.order import untyped
from dasksplit._columns.ticks import to_fraction, to_tick
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_merged
from dasksplit._engine.source import Source


class PurgedTrain(Check):
    """Finds train rows that overlap a test span, its labels or its embargo.

    This check has no argument of its own. It runs when the plan is purged.
    """

    @property
    def is_wanted(self) -> bool:
        return self.request.purge is not None

    def conclude(self, scanned: Scanned, report: AuditReport) -> Finding:
        purge = self.request.purge
        assert purge is not None
        settle_dates(self.sides, purge.columns)
        overlaps = _overlaps(self.sides, _Spans(*purge))
        report.label_overlaps = [*(report.label_overlaps or ()), *overlaps]
        return Finding(bool(overlaps), label_lines(overlaps))


class _Spans(Purge):
    """The tasks that measure the test spans, and count the train rows that overlap them."""

    def _times(self, blocks: Iterable[Block]) -> Iterator[tuple[Array, Array]]:
        """Yield each block's times and label ends, skipping rows that have no time."""
        for block in blocks:
            read = untyped(self.times.read_columns(block, self.columns))
            times, *ends = take_keys(read, complete_rows(read[:1]))
            end = np.asarray(ends[0].fill_null(EARLIEST)) if ends else EARLIEST
            yield np.asarray(times), np.maximum(times, end)

    def after_embargo(self, tick: int) -> int:
        """Add the embargo to a time."""
        if isinstance(self.embargo, str):
            return to_tick(to_fraction(tick) + Fraction(self.embargo))
        return to_instant(to_nanoseconds(tick) + self.embargo)

    def extents(self, blocks: Iterable[Block], task: int) -> Array:
        """Return the first time and the last label end of the test rows in each span."""
        starts = np.array([to_instant(start) for start in self.starts], np.int64)
        firsts, reaches = starts.copy(), starts.copy()
        for times, ends in self._times(blocks):
            spans = starts[1:].searchsorted(times, side="right")
            np.minimum.at(firsts, spans, times)
            np.maximum.at(reaches, spans, ends)
        return np.stack([firsts, reaches])

    def intruders(self, closed: list[tuple[int, int]], blocks: Iterable[Block], task: int) -> Array:
        """For each period that is closed to training, count the rows that overlap it."""
        counts = np.zeros(len(closed), np.int64)
        for times, ends in self._times(blocks):
            counts += [np.count_nonzero((ends >= a) & (times <= b)) for a, b in closed]
        return counts


def _widest(extents: list[Array]) -> Array:
    return np.stack([np.min(extents, axis=0)[0], np.max(extents, axis=0)[1]])


def _overlaps(sides: Mapping[str, Source], purge: _Spans) -> list[dict[str, Any]]:
    """Return the periods that are closed to training but that train rows overlap.

    One pass over the test side finds the periods, and one over the train side counts the rows.
    """
    (train, trains), (test, tests) = sides.items()
    with named_pass("checking the purge"):
        extents = run_merged(*tests.pooled_tasks("check", purge.extents, purge.columns), _widest)
        closed = [(first, purge.after_embargo(reach)) for first, reach in extents.T.tolist()]
        tasks = trains.pooled_tasks("check", partial(purge.intruders, closed), purge.columns)
        counts = run_merged(*tasks, sum).tolist()
    return [
        {
            "sides": [train, test],
            "from": str(purge.times.timestamp(start)),
            "to": str(purge.times.timestamp(end)),
            "rows": rows,
        }
        for (start, end), rows in zip(closed, counts, strict=True)
        if rows
    ]
