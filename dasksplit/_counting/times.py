"""Find the first and the last time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError
from dasksplit._counting.aggregation import Aggregation
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import complete_rows, take_keys


@dataclass(frozen=True)
class TimeRange:
    """The first and last time, in microseconds, of the rows that have no null."""

    first: int | None = None
    last: int | None = None
    zone: str | None = None
    rows: int = 0
    null_rows: int = 0


@dataclass(frozen=True)
class FindTimeRange(Aggregation[TimeRange, TimeRange]):
    """Finds the range of the first column."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> TimeRange:
        return TimeRange()

    def step(self, part: TimeRange, block: Block) -> TimeRange:
        times = block.times(self.columns)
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
