"""The locators, dealers and schemes for splits by time.

They cover named parts in time order, purged k-fold, testing only on new groups, and holding out
each group's last rows.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, null_rows
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, complete_rows, take_keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.instants import instant_timestamp, read_instants, to_instant
from dasksplit._columns.order import Order, at_or_after
from dasksplit._columns.ticks import read_ticks, to_number, to_tick
from dasksplit._rules.dealers import Dealer, cuts_reached
from dasksplit._rules.locators import (
    Found,
    GroupLocator,
    Inputs,
    TimeLocator,
    ValueLocator,
    hashable_keys,
)
from dasksplit._rules.schemes import NO_FOLD, TEST, TRAIN, UNUSED, LeaveOut, Scheme, TimeColumns


@dataclass(eq=False)
class InstantLocator(TimeLocator):
    """A `TimeLocator` whose ticks are instants, so that it keeps nanosecond precision."""

    read_columns = staticmethod(read_instants)

    def timestamp(self, moment: int) -> pd.Timestamp:
        return instant_timestamp(moment, self.zone)

    def tick(self, nanoseconds: int) -> int:
        return to_instant(nanoseconds)


@dataclass(eq=False)
class NumberLocator(TimeLocator):
    """A `TimeLocator` for plain numbers, such as steps or week numbers."""

    is_numeric = True
    read_columns = staticmethod(read_ticks)

    def timestamp(self, moment: int) -> Any:
        return to_number(moment)

    def sample(self, most: int) -> Array:
        numbers = np.linspace(to_number(self.first), to_number(self.last), most)
        moments = np.array([to_tick(Fraction(number)) for number in numbers], np.int64)
        return moments[:, None].repeat(len(self.columns), axis=1)


@dataclass(eq=False)
class TimeDealer(Dealer):
    """Assigns times to consecutive parts.

    A row gets `NO_FOLD` if it is before the first part, if it is in the gap before the next part,
    or if its label period reaches into a later part.
    """

    starts: Array  # The first time of each part.
    ends: Array  # The exclusive end of each part.

    @property
    def time_bounds(self) -> tuple[Array, Array]:
        return self.starts, self.ends

    def deal(self, units: Array, draw: int) -> Array:
        times = units[:, 0]
        parts = cuts_reached(self.starts[1:], times)
        used = (times >= self.starts[0]) & (times < self.ends[parts])
        if units.shape[1] > 1:
            used &= cuts_reached(self.starts[1:], units[:, 1]) <= parts
        return np.where(used, parts, NO_FOLD)


@dataclass(eq=False)
class PurgedSpans(Scheme):
    """The scheme of `PurgedKFold`: each combination of `n_tested` time spans tests once.

    A row trains only if its label period overlaps no test span, including that span's labels and
    embargo.
    """

    # The first time of each span. The first span also takes all earlier times, and the last span
    # all later ones.
    starts: Array
    reaches: Array  # The latest label end among each span's rows.
    embargo_ends: Array
    n_tested: int

    @property
    def n_splits(self) -> int:
        return LeaveOut(len(self.starts), self.n_tested).n_splits

    def tested(self, split: int) -> list[int]:
        """Return the spans that test in one split."""
        return LeaveOut(len(self.starts), self.n_tested).left_out(split)

    def edges(self, splits: range) -> Array:
        return np.append(self.starts, self.embargo_ends + 1)

    def time_columns(self, splits: range, times: TimeLocator, by_period: bool) -> TimeColumns:
        tested = list(map(self.tested, splits))
        return {
            "test_spans": [",".join(map(str, spans)) for spans in tested],
            "test_start": [times.timestamp(self.starts[spans[0]]) for spans in tested],
        }

    def roles(self, units: Array, split: int) -> Array:
        times, ends = units[:, 0], np.maximum(units[:, 0], units[:, -1])
        spans, tested = cuts_reached(self.starts[1:], times), self.tested(split)
        trains = np.ones(len(times), bool)
        for span in tested:
            trains &= (ends < self.starts[span]) | (times > self.embargo_ends[span])
        return np.where(np.isin(spans, tested), np.int8(TEST), trains.view(np.int8))

    def check(self, units: Array) -> None:
        spans = cuts_reached(self.starts[1:], units[:, 0])
        ends = np.maximum(units[:, 0], units[:, -1])
        if ((ends > self.reaches[spans]) & (spans < len(self.starts) - 1)).any():
            raise SplitError(
                "Some rows have labels that end later than any in their span did when it was "
                "planned. The train rows that overlap those labels are not purged. Plan again on "
                "this data."
            )


@dataclass(eq=False)
class NewGroups(Scheme):
    """Keeps later rows out of a test set unless their group is new.

    `starts` cuts time into periods. With named parts, a row is kept only in the period in which its
    group first appears. With windows, a row tests only if its group has no row before the window.
    The scheme reads the time and then the group. It is always combined with a `Parts` or `Windows`
    scheme.
    """

    starts: Array  # The first time of each period, from the second period on.
    first_periods: Array  # The period in which each group first appears.

    @property
    def n_splits(self) -> int:
        return len(self.starts)

    @property
    def group_periods(self) -> tuple[Array, Array]:
        return self.starts, self.first_periods

    def roles(self, units: Array, split: int) -> Array:
        is_new = self.first_periods[units[:, -1]] > split
        later = np.where(is_new, np.int8(TEST), np.int8(UNUSED))
        return np.where(units[:, 0] < self.starts[split], np.int8(TRAIN), later)

    def fold_codes(self, units: Array) -> Array:
        periods = cuts_reached(self.starts, units[:, 0])
        return np.where(self.first_periods[units[:, -1]] == periods, periods, NO_FOLD)

    def check(self, units: Array) -> None:
        if (cuts_reached(self.starts, units[:, 0]) < self.first_periods[units[:, -1]]).any():
            raise SplitError(
                "Some groups that the plan takes for new have earlier rows in this data, so "
                "they would leak. Plan again on this data."
            )


@dataclass(eq=False)
class OrderedGroups:
    """Reads each row's group number and the columns that order it in time."""

    is_by_time: ClassVar[bool] = True

    groups: GroupLocator
    order: Order

    @property
    def columns(self) -> list[Hashable]:
        """The columns to read."""
        return self.groups.columns + self.order.columns

    @property
    def _groups_nulls(self) -> bool:
        return not self.is_by_time and self.groups.missing == "group"

    def _values(self, block: Block, rows: Array | None) -> Keys:
        return take_keys(self.order.read_typed(block), rows)

    def read(
        self, inputs: Inputs, block: Block, rows: Array | None = None
    ) -> tuple[Array, Keys, Array | None]:
        """Return the group numbers, the order columns and the positions of the rows that are kept.

        The positions are None if every row is kept.
        """
        groups, kept = self.groups.locate(inputs, block, rows)
        order = take_keys(self._values(block, rows), kept)
        timed = None if self._groups_nulls else complete_rows(order)
        if timed is None:
            return groups, order, kept
        if self.groups.missing != "drop":
            error = null_rows(
                len(groups) - len(timed), self.order.columns, can_group=not self.is_by_time
            )
            raise SplitError(f"In one partition, {error.args[0]}")
        return groups[timed], take_keys(order, timed), timed if kept is None else kept[timed]


@dataclass(eq=False)
class ShuffledItems(OrderedGroups):
    """Orders each group's rows at random, by a hash of the group and the columns of `order`."""

    is_by_time = False

    salt: int
    kinds: list[str | None]  # The kind of each of those columns when it was planned, if known.

    def _values(self, block: Block, rows: Array | None) -> Keys:
        return hashable_keys(block, self.order.columns, rows, self.kinds, "")

    def read(
        self, inputs: Inputs, block: Block, rows: Array | None = None
    ) -> tuple[Array, Keys, Array | None]:
        groups, items, kept = super().read(inputs, block, rows)
        hashes = hash_rows([pa.array(groups, pa.int64()), *items], self.salt)
        return groups, [pa.array(hashes.view(np.int64))], kept


@dataclass(eq=False)
class CutoffLocator(ValueLocator):
    """Maps each row to the number of cut-offs that it has reached, in time or in a random order.

    Each group has its own cut-offs. Unit 0 is the train part, and unit 1 the first held-out part.
    """

    unit = "cutoffs"
    why_no_table = "a row's fold depends on its time or its item"

    rows: OrderedGroups
    # For each held-out part, the time at which it starts in each group. The time is null for a
    # group that has no cut-off.
    cutoffs: list[Keys]

    def __post_init__(self) -> None:
        self.columns, self.missing = self.rows.columns, self.rows.groups.missing

    @property
    def group_key(self) -> list[Hashable]:
        return self.rows.groups.columns

    @property
    def keeps_groups_whole(self) -> bool:
        return False

    @property
    def group_table(self) -> GroupLocator:
        return self.rows.groups

    def with_group_table(self, table: GroupLocator) -> CutoffLocator:
        return replace(self, rows=replace(self.rows, groups=table))

    @property
    def why_no_new_rows(self) -> str:
        which = "last rows" if self.rows.is_by_time else "random items"
        return (
            f"holds out each group's {which} ({{splitter}}), and new rows change which those are. "
            "Split all the data again."
        )

    @property
    def axis_label(self) -> str:
        return "rows of an average group" + ", in time order" * self.rows.is_by_time

    def handling(self, missing: str | None, conflicts: str) -> CutoffLocator:
        return self.with_group_table(self.rows.groups.handling(missing, conflicts))

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        groups, order, kept = self.rows.read(_unchecked(inputs), block, rows)
        reached = np.zeros(len(groups), np.int8)
        for cutoffs in self.cutoffs:
            reached += at_or_after(order, take_keys(cutoffs, groups))
        return reached, kept

    def sample(self, most: int) -> Array:
        return np.arange(min(most, len(self.cutoffs) + 1))


def _unchecked(inputs: Inputs) -> Inputs:
    """Return inputs that ask the group locator to check no extra columns."""
    return Inputs(inputs.required, {GroupLocator.unit: []}, inputs.unseen)
