"""Locators say which unit a row belongs to: a group, a hash or a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import UNSEEN_WAYS, SplitError, listed, null_rows
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, complete_rows, key_values, take_keys
from dasksplit._columns.conversions import to_timestamp
from dasksplit._columns.fields import Field
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.key import input_columns
from dasksplit._columns.key_kinds import as_planned, key_kind, refuse_rounded
from dasksplit._columns.labels import Labels
from dasksplit._columns.table import KeyTable
from dasksplit._columns.whole_numbers import with_suffix

# The units of the rows that are kept and, unless that is all of them, their positions.
Found: TypeAlias = tuple[Array, Array | None]
Locate: TypeAlias = Callable[[Block, Array | None], Found]


@dataclass(frozen=True)
class TableInfo:
    """What is known of the table that a plan is applied to."""

    columns: list[Hashable]
    origin: str  # Equal for tables that hold the same rows in the same order.
    steady: bool  # Whether every read gives the rows in the same order.
    rewritable: bool = False  # Whether it reads files, and would not notice if they changed.

    def has(self, name: Hashable) -> bool:
        """Tell whether a name means a column, or a field of one."""
        return name in self.columns or Field.find(name, self.columns) is not None


@dataclass(frozen=True)
class Inputs:
    """What one application of a rule reads of its table."""

    required: list[Hashable]
    checked: dict[str, list[Hashable]]  # For each unit, columns that only serve to check the rows.
    unseen: str = "error"

    @property
    def columns(self) -> list[Hashable]:
        """Return every column to read."""
        checked = (name for names in self.checked.values() for name in names)
        return list(dict.fromkeys([*self.required, *checked]))


class KeyListing(NamedTuple):
    """Every key that a plan knows, with its unit."""

    names: list[Hashable]
    keys: Keys
    units: Array
    nulls_are_keys: bool  # Otherwise a null stands for a column that the row says nothing about.
    caveat: str | None  # Why a join with these keys would miss rows.


class Regrouping(NamedTuple):
    """A plan's groups as they are once new rows have come."""

    groups: GroupLocator
    piles: Array  # Draws by those groups.
    select: Callable[[Block], Block] | None = None  # Drops the rows that are not to be counted.


class Locator(ABC):
    """Maps rows to units."""

    unit: str  # The name under which conditions find them.
    missing: str
    grouping: ClassVar[str] = "grouped"  # How a summary says that rows are grouped.
    # Why there is no `key_listing`, if there is none.
    why_no_table: ClassVar[str] = "a row's fold depends on its time"

    @property
    def why_no_new_rows(self) -> str | None:
        """Why an output cannot take new rows, if so. `{splitter}` stands for its splitter."""
        return None

    @property
    @abstractmethod
    def required(self) -> list[Hashable]:
        """The columns that the units come from."""

    @property
    def group_key(self) -> list[Hashable]:
        """The columns or keys that define this locator's groups, if it has any."""
        return []

    @property
    def key_columns(self) -> list[Hashable]:
        """The columns that `group_key` reads."""
        return input_columns(self.group_key)

    @property
    def keeps_groups_whole(self) -> bool:
        """Whether all rows of a group get the same unit."""
        return bool(self.group_key)

    @property
    def group_table(self) -> GroupLocator | None:
        """The locator with the table of planned groups: this one, or one that it holds."""
        return None

    def with_group_table(self, table: GroupLocator) -> Locator:
        """Return this locator with another `group_table`."""
        raise TypeError(f"{type(self).__name__} has no table of groups.")

    def key_listing(self) -> KeyListing | None:
        """List the planned keys, if the unit of a row depends on its key alone."""
        return None

    def find_units(self, keys: Keys) -> Array:
        """Return the unit of each key of a `key_listing`, or -1 if it is unknown."""
        return np.full(len(keys[0]), -1)

    def regroup(self, rows: Any, piles: Array, *, adding: bool) -> Regrouping | None:
        """Prepare the table of groups for the rows of a `Source`, if it can take new groups.

        With `adding`, those rows come on top of the planned ones.
        """
        return None

    @property
    def axis_label(self) -> str:
        """What the units are, for the axis of a picture."""
        return f"groups, ordered by {listed(self.key_columns)}"

    def key_kinds(self) -> dict[Hashable, str | None]:
        """Return what each key column held when it was planned, as far as that is known."""
        return {}

    @property
    def drops_rows(self) -> bool:
        """Whether some rows may be left out, other than those of unseen keys."""
        return self.missing == "drop"

    def handling(self, missing: str | None, conflicts: str) -> Self:
        """Return a locator that treats nulls, and rows that link folds, in these ways."""
        return self

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        """Choose further columns to read, in order to deliver the `wanted` ones safely."""
        return []

    @abstractmethod
    def open(self, partition: int, inputs: Inputs) -> AbstractContextManager[Locate]:
        """Provide what locates given rows, or with None all, of each block of a partition."""

    @abstractmethod
    def sample(self, most: int) -> Array:
        """Return evenly spaced units, for a picture."""


class ValueLocator(Locator):
    """Maps rows to units by their values alone, wherever they stand."""

    columns: list[Hashable]

    @property
    def required(self) -> list[Hashable]:
        return input_columns(self.columns)

    @property
    def group_key(self) -> list[Hashable]:
        return self.columns

    def open(self, partition: int, inputs: Inputs) -> AbstractContextManager[Locate]:
        return nullcontext(partial(self.locate, inputs))

    @abstractmethod
    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        """Locate some rows of a block, or with None all."""


def spread(count: int, most: int) -> Array:
    """Return up to `most` evenly spaced numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def usable_rows(
    keys: Keys, names: Sequence[Hashable], missing: str, *, can_group: bool = True
) -> Array | None:
    """Apply the `missing` option: return the rows to keep, or None for all."""
    kept = None if missing == "group" else complete_rows(keys)
    if kept is not None and missing == "error":
        error = null_rows(len(keys[0]) - len(kept), names, can_group=can_group)
        raise SplitError(f"In one partition, {error.args[0]}")
    return kept


@dataclass(eq=False)
class GroupLocator(ValueLocator):
    """The unit is the number of the row's key in a table."""

    unit = "group"

    columns: list[Hashable]
    table: KeyTable
    missing: str
    dropping_labels: Labels | None = None  # Set if planning dropped rows for a null label.

    @property
    def group_table(self) -> GroupLocator:
        return self

    def with_group_table(self, table: GroupLocator) -> GroupLocator:
        return table

    def key_listing(self) -> KeyListing:
        has_null = any(column.null_count for column in self.table.keys)
        caveat = "A key is null, and = matches no null in SQL. Join with IS NOT DISTINCT FROM."
        units = np.arange(len(self.table))
        return KeyListing(self.columns, self.table.keys, units, True, caveat if has_null else None)

    def find_units(self, keys: Keys) -> Array:
        return self.table.find(keys)

    def regroup(self, rows: Any, piles: Array, *, adding: bool) -> Regrouping:
        return Regrouping(self, piles)

    def key_kinds(self) -> dict[Hashable, str | None]:
        kinds = (key_kind(column.type) for column in self.table.keys)
        return dict(zip(self.columns, kinds, strict=True))

    def handling(self, missing: str | None, conflicts: str) -> Self:
        return replace(self, missing=missing or self.missing)

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        labels = self.dropping_labels.columns if self.dropping_labels else []
        return labels if all(map(info.has, labels)) else []

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        keys, checked = take_keys(block.keys(self.columns), rows), inputs.checked[self.unit]
        labels = self.dropping_labels.read(block) if self.dropping_labels and checked else []
        kept = usable_rows(keys + take_keys(labels, rows), self.columns + checked, self.missing)
        keys = take_keys(keys, kept)
        units = self.table.find(keys)
        if not len(units) or units.min() >= 0:
            return units, kept
        if inputs.unseen == "error":
            raise self._unseen(take_keys(keys, np.flatnonzero(units < 0)[:100]))
        seen = np.flatnonzero(units >= 0)
        return units[seen], seen if kept is None else kept[seen]

    def _unseen(self, keys: Keys) -> SplitError:
        examples = listed(list(dict.fromkeys(key_values(keys))), 5)
        return SplitError(
            f"{listed(self.columns)} has keys that the plan has never seen, such as {examples}. "
            + UNSEEN_WAYS
        )

    def sample(self, most: int) -> Array:
        return spread(len(self.table), most)


@dataclass(eq=False)
class HashLocator(ValueLocator):
    """The unit is the hash of the row's key."""

    unit = "hash"
    why_no_table = "it hashes each key, and stores none"

    columns: list[Hashable]
    salt: int
    missing: str
    kinds: list[str | None] | None = None  # What the planned columns held, where that is known.
    # What whole numbers in text are made to end in, so that 7 and 7.0 have one hash. Older plans
    # have None, and hash text as it is.
    whole_suffix: str | None = None

    @property
    def axis_label(self) -> str:
        return f"hash of {listed(self.columns)}"

    def key_kinds(self) -> dict[Hashable, str | None]:
        return dict(zip(self.columns, self.kinds or (), strict=False))

    def handling(self, missing: str | None, conflicts: str) -> Self:
        return replace(self, missing=missing or self.missing)

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        keys = take_keys(block.keys(self.columns), rows)
        if self.kinds:
            keys = list(map(as_planned, keys, self.kinds, self.columns))
            for name, key, kind in zip(self.columns, keys, self.kinds, strict=True):
                if kind == "integers" and pa.types.is_floating(key.type):
                    refuse_rounded(block.column(name), name)
        keys = [with_suffix(column, self.whole_suffix) for column in keys]
        kept = usable_rows(keys, self.columns, self.missing)
        return hash_rows(take_keys(keys, kept), self.salt), kept

    def sample(self, most: int) -> Array:
        return np.arange(most, dtype=np.uint64) * np.uint64((2**64 - 1) // most)


@dataclass(eq=False)
class TimeLocator(ValueLocator):
    """The unit is the row's time and, if there is a second column, the end of its label period."""

    unit = "time"

    columns: list[Hashable]
    first: int
    last: int
    zone: str | None
    missing: str

    @property
    def group_key(self) -> list[Hashable]:
        return []

    def handling(self, missing: str | None, conflicts: str) -> Self:
        # A null time belongs to no window, so it cannot be one more value.
        return self if missing in (None, "group") else replace(self, missing=str(missing))

    def read(self, block: Block) -> Keys:
        """Return the columns in the ticks that `first` and `last` count: microseconds."""
        return block.times(self.columns)

    def timestamp(self, moment: int) -> pd.Timestamp:
        """Turn ticks into a timestamp."""
        return to_timestamp(moment, self.zone)

    @property
    def range_text(self) -> str:
        """The planned data's range, for a message."""
        return f"the data runs from {self.timestamp(self.first)} to {self.timestamp(self.last)}"

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        times = take_keys(self.read(block), rows)
        kept = usable_rows(times, self.columns, self.missing, can_group=False)
        times = take_keys(times, kept)
        for name, column in zip(self.columns, times, strict=True):
            if len(column) and (column.type.tz is None) != (self.zone is None):
                raise SplitError(
                    f"Column {name!r} has {'a' if column.type.tz else 'no'} time zone, unlike "
                    "the planned time column. Give both a time zone, or neither."
                )
        return np.stack([column.cast(pa.int64()) for column in times], axis=1), kept

    def sample(self, most: int) -> Array:
        moments = np.linspace(self.first, self.last, most).astype(np.int64)
        return moments[:, None].repeat(len(self.columns), axis=1)
