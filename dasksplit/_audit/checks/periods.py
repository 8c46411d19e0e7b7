"""Find the first time, the last time and the last label end of a side, or of each of its groups."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import (
    Keys,
    complete_rows,
    concat_keys,
    factorize,
    same_type,
    take_keys,
)
from dasksplit._columns.order import Order
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._engine.source import Source
from dasksplit._sources.base import FileSource


@dataclass(frozen=True)
class Periods:
    """The first time, last time and last label end of each key.

    Without keys, there is one period for all rows. A time may have several columns, of which the
    later ones break ties.
    """

    keys: Keys
    first: Keys
    last: Keys
    label_end: Keys  # One column, or none.

    def take(self, rows: Array) -> Periods:
        """Select periods by position."""
        return Periods(*(take_keys(columns, rows) for columns in vars(self).values()))

    def reduced(self) -> Periods:
        """Merge all periods of the same key into one."""
        codes, keys = factorize(self.keys) if self.keys else (np.zeros(len(self), np.int32), [])
        ends = (self.first, np.minimum), (self.last, np.maximum), (self.label_end, np.maximum)
        return Periods(keys, *(_extremes(times, codes, pick) for times, pick in ends))

    def __len__(self) -> int:
        return len(self.first[0])


@dataclass(frozen=True)
class FoundPeriods:
    """The periods found in some rows, and the numbers of rows with a null in each role."""

    periods: Periods | None = None
    without_time: int = 0
    without_key: int = 0
    without_label_end: int = 0


@dataclass(frozen=True, eq=False)
class FindPeriods(PooledAggregation[FoundPeriods, FoundPeriods]):
    """Finds the period of each group, or of all rows if `within` is empty."""

    time: Order
    within: list[Hashable]
    label_end: list[Hashable]
    groups_nulls: bool = False  # Whether a null in `within` is one more key.

    def reads(self) -> list[Hashable]:
        return self.time.columns + self.within + self.label_end

    def start(self) -> FoundPeriods:
        return FoundPeriods()

    def step(self, part: FoundPeriods, block: Block) -> FoundPeriods:
        times = self.time.read_typed(block)
        ends = Order(self.label_end, self.time.kinds).read_typed(block)
        keys, without_end = block.keys(self.within), sum(end.null_count for end in ends)
        if without_end:
            ends = [pc.coalesce(*comparable([ends[0], times[0]]))]
        rows, timed = complete_rows(times + keys * (not self.groups_nulls)), complete_rows(times)
        every = Periods(keys, times, times, ends)
        usable = every if rows is None else every.take(rows)
        n_timed = len(block if timed is None else timed)
        lacking = len(block) - n_timed, n_timed - len(usable), without_end
        return self.merge([part, FoundPeriods(usable.reduced() if usable else None, *lacking)])

    def merge(self, parts: Sequence[FoundPeriods]) -> FoundPeriods:
        found = [part.periods for part in parts if part.periods]
        if len(found) > 1:
            comparable([periods.first[0][:1] for periods in found])
            each = zip(*(vars(periods).values() for periods in found), strict=True)
            found = [Periods(*map(concat_keys, each)).reduced()]
        return FoundPeriods(
            next(iter(found), None),
            sum(part.without_time for part in parts),
            sum(part.without_key for part in parts),
            sum(part.without_label_end for part in parts),
        )

    def finish(self, total: FoundPeriods) -> FoundPeriods:
        return total


def comparable(times: Sequence[pa.Array]) -> list[pa.Array]:
    """Cast arrays of times to one type, or raise if they cannot be compared."""
    try:
        return same_type(times)
    except SplitError:
        kinds = dict.fromkeys(str(column.type) for column in times)
        raise SplitError(
            f"The times come as {' and '.join(kinds)}, which cannot be compared. Give them one "
            "type, and a time zone either on all or on none."
        ) from None


def is_before(left: Keys, right: Keys) -> Array:
    """Compare times row by row; later columns break ties."""
    before, tied = np.zeros(len(left[0]), bool), np.ones(len(left[0]), bool)
    for pair in zip(left, right, strict=True):
        a, b = comparable(pair)
        before |= tied & pc.less(a, b).to_numpy(zero_copy_only=False)
        tied &= pc.equal(a, b).to_numpy(zero_copy_only=False)
    return before


def _extremes(times: Keys, codes: Array, pick: np.ufunc) -> Keys:
    """Return the earliest or the latest time of each code."""
    rows, count = np.arange(len(codes)), int(codes.max()) + 1
    for at, column in enumerate(times):
        values = _sortable(column.take(rows) if at else column)
        best = np.full(count, values.min() if pick is np.maximum else values.max())
        pick.at(best, codes, values)
        tied = np.flatnonzero(values == best[codes])
        rows, codes = rows[tied], codes[tied]
    chosen = np.zeros(count, np.int64)
    chosen[codes] = rows
    return take_keys(times, chosen)


def _sortable(column: pa.Array) -> Array:
    """Return numbers that sort in the same order as the column's values."""
    if pa.types.is_timestamp(column.type):
        return np.asarray(column.view(pa.int64()))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(column)
    return np.asarray(pc.rank(column, tiebreaker="dense"))


def settle_dates(sides: Mapping[str, Source], columns: list[Hashable]) -> None:
    """Make all sides agree on whether a date such as 01/02/2025 has the day first.

    A side whose dates are all ambiguous takes the order that the other sides show.
    """
    files = [side for side in sides.values() if isinstance(side, FileSource)]
    for side in files:
        side.settle_date_orders(columns)
    for name in map(str, columns):
        orders = {side.notes.day_first.get(name) for side in files} - {None}
        if len(orders) == 1:
            for side in files:
                side.notes.day_first[name] = next(iter(orders))
