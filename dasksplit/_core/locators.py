"""Locators say which unit a row belongs to: a group, a hash or a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._core.arrays import Array
from dasksplit._core.blocks import Block
from dasksplit._core.errors import SplitError, listed, null_rows
from dasksplit._core.hashing import hash_rows
from dasksplit._core.key_table import KeyTable
from dasksplit._core.keys import Keys, complete_rows, key_values, take_keys
from dasksplit._core.labels import Labels
from dasksplit._core.summaries import read_times


@dataclass(frozen=True)
class Target:
    """What is known of the table that a plan is applied to."""

    columns: list[Hashable]
    origin: str  # Equal for tables that hold the same rows in the same order.
    steady: bool  # Whether every read gives the rows in the same order.


@dataclass(frozen=True)
class Reading:
    """How one application of a plan reads its table."""

    required: list[Hashable]
    checked: list[Hashable]  # Further columns, read only to check the rows.
    unseen: str = "error"

    @property
    def columns(self) -> list[Hashable]:
        """Return every column to read."""
        return list(dict.fromkeys(self.required + self.checked))


@dataclass(frozen=True, eq=False)
class Placement:
    """The units of a block's rows. `kept` lists the rows that were not dropped, or is None."""

    block: Block
    units: Array
    kept: Array | None

    def rows(self, chosen: Array) -> Array:
        """Turn positions among the kept rows into positions in the block."""
        return chosen if self.kept is None else self.kept[chosen]


class Locator(ABC):
    """Maps rows to units."""

    missing: str

    @abstractmethod
    def reading(self, target: Target, wanted: Sequence[Hashable], unseen: str) -> Reading:
        """Decide what to read in order to deliver the `wanted` columns."""

    @abstractmethod
    def walk(
        self, blocks: Iterable[Block], partition: int, reading: Reading
    ) -> Iterator[Placement]:
        """Locate a partition's rows. The last checks run when the iterator ends."""

    @abstractmethod
    def sample(self, most: int) -> Array:
        """Return evenly spaced units, for a picture."""


def spread(count: int, most: int) -> Array:
    """Return up to `most` evenly spaced numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def usable_rows(keys: Keys, names: Sequence[Hashable], missing: str) -> Array | None:
    """Apply the `missing` option: return the rows to keep, or None for all."""
    kept = None if missing == "group" else complete_rows(keys)
    if kept is not None and missing == "error":
        raise SplitError(f"In one partition, {null_rows(len(keys[0]) - len(kept), names)}")
    return kept


@dataclass(eq=False)
class GroupLocator(Locator):
    """The unit is the number of the row's key in a table."""

    columns: list[Hashable]
    table: KeyTable
    missing: str
    dropping_labels: Labels | None = None  # Set if planning dropped rows for a null label.

    def reading(self, target: Target, wanted: Sequence[Hashable], unseen: str) -> Reading:
        labels = self.dropping_labels.columns if self.dropping_labels else []
        return Reading(self.columns, labels if set(labels) <= set(target.columns) else [], unseen)

    def walk(
        self, blocks: Iterable[Block], partition: int, reading: Reading
    ) -> Iterator[Placement]:
        for block in blocks:
            keys = block.keys(self.columns)
            labels = (
                self.dropping_labels.read(block) if self.dropping_labels and reading.checked else []
            )
            kept = usable_rows(keys + labels, reading.columns, self.missing)
            keys = take_keys(keys, kept)
            placement = Placement(block, self.table.find(keys), kept)
            if len(placement.units) and placement.units.min() < 0:
                if reading.unseen == "error":
                    raise self._unseen(take_keys(keys, np.flatnonzero(placement.units < 0)[:100]))
                seen = np.flatnonzero(placement.units >= 0)
                placement = Placement(block, placement.units[seen], placement.rows(seen))
            yield placement

    def _unseen(self, keys: Keys) -> SplitError:
        examples = listed(list(dict.fromkeys(key_values(keys))), 5)
        return SplitError(
            f"{listed(self.columns)} has keys that the plan has never seen, such as {examples}. "
            'Plan again, add them with plan.extend(df), or pass unseen="drop" (--unseen drop).'
        )

    def sample(self, most: int) -> Array:
        return spread(len(self.table), most)


@dataclass(eq=False)
class HashLocator(Locator):
    """The unit is the hash of the row's key."""

    columns: list[Hashable]
    salt: int
    missing: str

    def reading(self, target: Target, wanted: Sequence[Hashable], unseen: str) -> Reading:
        return Reading(self.columns, [])

    def walk(
        self, blocks: Iterable[Block], partition: int, reading: Reading
    ) -> Iterator[Placement]:
        for block in blocks:
            keys = block.keys(self.columns)
            kept = usable_rows(keys, self.columns, self.missing)
            yield Placement(block, hash_rows(take_keys(keys, kept), self.salt), kept)

    def sample(self, most: int) -> Array:
        return np.arange(most, dtype=np.uint64) * np.uint64((2**64 - 1) // most)


@dataclass(eq=False)
class TimeLocator(Locator):
    """The unit is the row's time and, if there is a second column, the end of its label period."""

    columns: list[Hashable]
    first: int
    last: int
    zone: str | None
    missing: str

    def reading(self, target: Target, wanted: Sequence[Hashable], unseen: str) -> Reading:
        return Reading(self.columns, [])

    def walk(
        self, blocks: Iterable[Block], partition: int, reading: Reading
    ) -> Iterator[Placement]:
        for block in blocks:
            times = read_times(block, self.columns)
            kept = usable_rows(times, self.columns, self.missing)
            times = take_keys(times, kept)
            for name, column in zip(self.columns, times, strict=True):
                if len(column) and (column.type.tz is None) != (self.zone is None):
                    raise SplitError(
                        f"Column {name!r} has {'a' if column.type.tz else 'no'} time zone, unlike "
                        "the planned time column. Give both a time zone, or neither."
                    )
            yield Placement(block, np.stack([t.cast(pa.int64()) for t in times], axis=1), kept)

    def sample(self, most: int) -> Array:
        return np.linspace(self.first, self.last, most).astype(np.int64)
