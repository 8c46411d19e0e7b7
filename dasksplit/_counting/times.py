"""Aggregations that find the range of a time column, and make histograms of its times."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import complete_rows, take_keys
from dasksplit._counting.histogram import Histogram
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._rules.locators import TimeLocator


@dataclass(frozen=True)
class TimeRange:
    """The first and last time, in a locator's ticks, of the rows that have no null."""

    first: int | None = None
    last: int | None = None
    zone: str | None = None
    rows: int = 0
    null_rows: int = 0


@dataclass(frozen=True)
class FindTimeRange(PooledAggregation[TimeRange, TimeRange]):
    """Finds the range of the first column, over the rows that have no null in `columns`."""

    columns: list[Hashable]
    kind: type[TimeLocator]  # It reads the times, in its own ticks.

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> TimeRange:
        return TimeRange()

    def step(self, part: TimeRange, block: Block) -> TimeRange:
        times = self.kind.read_columns(block, self.columns)
        time = take_keys(times, complete_rows(times))[0]
        ends = pc.min_max(time.cast(pa.int64())).as_py()
        found = TimeRange(ends["min"], ends["max"], time.type.tz, len(time), len(block) - len(time))
        return self.merge([part, found])

    def merge(self, parts: Sequence[TimeRange]) -> TimeRange:
        zones = {part.zone for part in parts if part.rows}
        if len(zones) > 1:
            raise SplitError(
                f"The time column has several time zones ({', '.join(sorted(map(str, zones)))}). "
                "Convert it to one."
            )
        return TimeRange(
            min((part.first for part in parts if part.first is not None), default=None),
            max((part.last for part in parts if part.last is not None), default=None),
            next(iter(zones), None),
            sum(part.rows for part in parts),
            sum(part.null_rows for part in parts),
        )

    def finish(self, total: TimeRange) -> TimeRange:
        return total


@dataclass(frozen=True)
class CountInstants(PooledAggregation[list[Histogram], list[Histogram]]):
    """Makes a histogram of the first column for each range of instants.

    A range excludes its start and includes its end.
    """

    columns: list[Hashable]
    kind: type[TimeLocator]
    ranges: list[tuple[int, int]]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> list[Histogram]:
        return [Histogram.of_sorted(np.zeros(0, np.int64))] * len(self.ranges)

    def step(self, part: list[Histogram], block: Block) -> list[Histogram]:
        times = self.kind.read_columns(block, self.columns)
        ordered = np.sort(take_keys(times, complete_rows(times))[0].view(pa.int64()))
        edges = ordered.searchsorted(np.array(self.ranges, np.int64), side="right")
        return self.merge([part, [Histogram.of_sorted(ordered[low:high]) for low, high in edges]])

    def merge(self, parts: Sequence[list[Histogram]]) -> list[Histogram]:
        return [Histogram.merge(same_range) for same_range in zip(*parts, strict=True)]

    def finish(self, total: list[Histogram]) -> list[Histogram]:
        return total
