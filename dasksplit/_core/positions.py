"""The locator for rules that go by row position, and its guards against rows that move."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dasksplit._core.arrays import Array, rows_by_code, starts_of
from dasksplit._core.blocks import INDEX, Block
from dasksplit._core.errors import SplitError, listed
from dasksplit._core.key_table import KeyTable
from dasksplit._core.keys import take_keys
from dasksplit._core.labels import Labels
from dasksplit._core.locators import Locator, Placement, Reading, Target, spread, usable_rows
from dasksplit._core.summaries import add_fingerprints

STEADY_THE_ORDER = (
    "If the row order changes from one compute to the next, as after a shuffle or merge, "
    "persist() the frame or write it to Parquet first."
)


@dataclass(eq=False)
class PositionLocator(Locator):
    """The unit is the row's position once the rows are stably sorted by class."""

    lengths: Array  # Rows per partition, dropped ones included.
    class_rows: Array  # Partitions by classes.
    labels: Labels | None
    classes: KeyTable | None
    missing: str
    origin: str
    watched: list[Hashable]
    watches_all: bool
    fingerprints: Array  # Partitions by watched columns.

    @cached_property
    def _first_units(self) -> Array:
        return np.asarray(starts_of(self.class_rows) + starts_of(self.class_rows.sum(axis=0)))

    def reading(self, target: Target, wanted: Sequence[Hashable], unseen: str) -> Reading:
        return Reading(self.labels.columns if self.labels else [], self._checked(target, wanted))

    def _checked(self, target: Target, wanted: Sequence[Hashable]) -> list[Hashable]:
        present = [name for name in self.watched if name in target.columns or name == INDEX]
        if target.steady:
            # Any steady order gives disjoint splits. A few columns tell if it is the planned one.
            if target.origin == self.origin:
                return []
            if witnesses := [name for name in present if name != INDEX][:3]:
                return witnesses
            raise not_planned(f"it lacks {listed(self.watched, 3)}, by which its rows are checked")
        # A column that matches its fingerprint has the very values that were planned.
        if self.watches_all and set(wanted) <= set(self.watched):
            return [*wanted, INDEX]
        if self.watches_all and len(present) == len(self.watched):
            return present
        raise not_planned("its row order cannot be checked against the plan")

    def walk(
        self, blocks: Iterable[Block], partition: int, reading: Reading
    ) -> Iterator[Placement]:
        next_unit = self._first_units[partition].copy()
        end_unit = next_unit + self.class_rows[partition]
        fingerprints, rows = [0] * len(reading.checked), 0
        for block in blocks:
            fingerprints = add_fingerprints(fingerprints, block, reading.checked, rows)
            rows += len(block)
            placement = self._locate(block, next_unit)
            if (next_unit > end_unit).any():
                raise not_planned(f"partition {partition} has rows that the plan did not count")
            yield placement
        if rows != self.lengths[partition] or (next_unit != end_unit).any():
            raise not_planned(f"partition {partition} lacks rows that the plan counted")
        for name, found in zip(reading.checked, fingerprints, strict=True):
            if found != int(self.fingerprints[partition, self.watched.index(name)]):
                raise not_planned(f"in partition {partition}, {name!r} has other values or order")

    def _locate(self, block: Block, next_unit: Array) -> Placement:
        if self.labels is None or self.classes is None:
            next_unit += len(block)
            return Placement(block, np.arange(next_unit[0] - len(block), next_unit[0]), None)
        labels = self.labels.read(block)
        kept = usable_rows(labels, self.labels.columns, self.missing)
        codes = self.classes.find(take_keys(labels, kept))
        units = np.empty(len(codes), np.int64)
        for code, members in rows_by_code(codes):
            if code < 0:
                raise not_planned("it has a class that the plan has never seen")
            units[members] = np.arange(next_unit[code], next_unit[code] + len(members))
            next_unit[code] += len(members)
        return Placement(block, units, kept)

    def sample(self, most: int) -> Array:
        return spread(int(self.class_rows.sum()), most)


def not_planned(reason: str) -> SplitError:
    """Describe data that a plan by position does not fit."""
    return SplitError(
        f"This plan goes by row position, and the data is not what was planned: {reason}. "
        f"Make the plan from the very frame or files that you split. {STEADY_THE_ORDER}"
    )
