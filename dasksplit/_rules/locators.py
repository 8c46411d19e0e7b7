"""Locators map each row to a unit: its group's number, the hash of its key, or its time."""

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
from dasksplit._columns.key import Key, input_columns
from dasksplit._columns.key_kinds import as_planned, key_kind, refuse_rounded
from dasksplit._columns.labels import Labels
from dasksplit._columns.table import KeyTable
from dasksplit._columns.whole_numbers import with_suffix

# The units of the rows that are kept, and the positions of those rows among the given ones. The
# positions are None if every row is kept.
Found: TypeAlias = tuple[Array, Array | None]
Locate: TypeAlias = Callable[[Block, Array | None], Found]
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class TableInfo:
    """What is known of the table that a plan is applied to."""

    columns: list[Hashable]
    origin: str  # Equal for tables that hold the same rows in the same order.
    steady: bool  # Whether every read gives the rows in the same order.
    # Whether the table reads files and would not notice if they were rewritten.
    rewritable: bool = False

    def has(self, name: Hashable) -> bool:
        """Tell whether the table has this column, or a column that could hold it as a field."""
        if isinstance(name, Key):
            return all(map(self.has, name.columns))
        return name in self.columns or Field.find(name, self.columns) is not None


@dataclass(frozen=True)
class Inputs:
    """The columns to read when a rule is applied to a table, and what to do with unseen keys."""

    required: list[Hashable]
    # For each locator's unit, the extra columns that are read only to check the rows.
    checked: dict[str, list[Hashable]]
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
    nulls_are_keys: bool  # If False, a null means that the entry does not depend on that column.
    caveat: str | None  # Why a plain join with these keys would miss rows, if it would.


class Regrouping(NamedTuple):
    """A plan's groups and their piles, updated for new rows."""

    groups: GroupLocator
    piles: Array  # Shape (draws, groups).
    select: Callable[[Block], Block] | None = None  # Drops the rows that are not to be counted.


class Locator(ABC):
    """Maps rows to units."""

    unit: str  # The name by which a rule's conditions refer to this locator's units.
    missing: str
    grouping: ClassVar[str] = "grouped"  # The word that a plan's summary uses for the grouping.
    is_split: ClassVar[bool] = True  # False if it only filters rows, and parts no train from test.
    takes_any_key: ClassVar[bool] = False  # True if it hashes keys, so that none is unseen.
    # The reason that an error gives when `key_listing` returns None.
    why_no_table: ClassVar[str] = "a row's fold depends on its time"

    @property
    def why_no_new_rows(self) -> str | None:
        """The reason why rows cannot be appended to an output, or None if they can.

        The caller replaces ``{splitter}`` in the text with the output's splitter.
        """
        return None

    @property
    @abstractmethod
    def required(self) -> list[Hashable]:
        """The columns that are needed to compute the units."""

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
        """The locator that holds the table of planned groups: this one, one inside it, or None."""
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
        """Update the groups for the rows of a `Source`, or return None if no groups can be added.

        `adding` is True if `rows` has only additional rows, and not the planned ones.
        """
        return None

    @property
    def axis_label(self) -> str:
        """The label for the axis of units in a plot."""
        return f"groups, ordered by {listed(self.key_columns)}"

    def key_kinds(self) -> dict[Hashable, str | None]:
        """Return the kind, such as "integers", that each key column had when planned, if known."""
        return {}

    @property
    def drops_rows(self) -> bool:
        """Whether rows may be left out for a reason other than an unseen key."""
        return self.missing == "drop"

    def handling(self, missing: str | None, conflicts: str) -> Self:
        """Return this locator with other `missing` and `conflicts` options."""
        return self

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        """Choose extra columns for checking the rows, when the caller reads the `wanted` ones."""
        return []

    @abstractmethod
    def open(self, partition: int, inputs: Inputs) -> AbstractContextManager[Locate]:
        """Return a context manager that gives the function which locates one partition's blocks.

        The function takes a block and the positions of the rows to locate, or None for all rows.
        """

    @abstractmethod
    def sample(self, most: int) -> Array:
        """Return up to `most` evenly spaced units, for a plot."""


class ValueLocator(Locator):
    """A locator that uses only the values of a row, and not its position."""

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
        """Locate the given rows of a block, or all its rows if `rows` is None."""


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


def unseen_keys(names: list[Hashable], block: Block, rows: Array) -> SplitError:
    """Return the error for rows whose key is not in the plan. It shows what the key reads."""
    values = key_values(take_keys(block.keys(input_columns(names)), rows[:100]))
    shown = [value[:_SHOWN_CHARACTERS] if isinstance(value, str) else value for value in values]
    return SplitError(
        f"{listed(names)} has keys that the plan has never seen, such as "
        f"{listed(list(dict.fromkeys(shown)), 5)}. {UNSEEN_WAYS}"
    )


@dataclass(eq=False)
class GroupLocator(ValueLocator):
    """Maps each row to the number of its key in the table of planned keys."""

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
            unseen = np.flatnonzero(units < 0)
            for among in (kept, rows):
                unseen = unseen if among is None else among[unseen]
            raise unseen_keys(self.columns, block, unseen)
        seen = np.flatnonzero(units >= 0)
        return units[seen], seen if kept is None else kept[seen]

    def sample(self, most: int) -> Array:
        return spread(len(self.table), most)


def hashable_keys(
    block: Block,
    names: list[Hashable],
    rows: Array | None,
    kinds: list[str | None] | None,
    whole_suffix: str | None,
) -> Keys:
    """Read keys in the form in which they hash as they did when planned. See `HashLocator`."""
    keys = take_keys(block.keys(names), rows)
    if kinds:
        keys = list(map(as_planned, keys, kinds, names))
        for name, key, kind in zip(names, keys, kinds, strict=True):
            if kind == "integers" and pa.types.is_floating(key.type):
                refuse_rounded(block.column(name), name)
    return [with_suffix(column, whole_suffix) for column in keys]


@dataclass(eq=False)
class HashLocator(ValueLocator):
    """Maps each row to the hash of its key."""

    unit = "hash"
    why_no_table = "it hashes each key, and stores none"
    takes_any_key = True

    columns: list[Hashable]
    salt: int
    missing: str
    kinds: list[str | None] | None = None  # The kind of each column when it was planned, if known.
    # Whole numbers in text are respelled with this suffix, so that "7" and "7.0" have one hash.
    # Older plans have None, and hash text as it is.
    whole_suffix: str | None = None

    @property
    def axis_label(self) -> str:
        return f"hash of {listed(self.columns)}"

    def key_kinds(self) -> dict[Hashable, str | None]:
        return dict(zip(self.columns, self.kinds or (), strict=False))

    def handling(self, missing: str | None, conflicts: str) -> Self:
        return replace(self, missing=missing or self.missing)

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        keys = hashable_keys(block, self.columns, rows, self.kinds, self.whole_suffix)
        kept = usable_rows(keys, self.columns, self.missing)
        return hash_rows(take_keys(keys, kept), self.salt), kept

    def sample(self, most: int) -> Array:
        return np.arange(most, dtype=np.uint64) * np.uint64((2**64 - 1) // most)


@dataclass(eq=False)
class TimeLocator(ValueLocator):
    """Maps each row to its time and, if there is a second column, the end of its label period.

    The units have the shape (rows, columns). `first` and `last` are the earliest and the latest
    time of the planned data.
    """

    unit = "time"
    is_numeric: ClassVar[bool] = False  # Whether the columns hold plain numbers.

    columns: list[Hashable]
    first: int
    last: int
    zone: str | None
    missing: str

    @property
    def group_key(self) -> list[Hashable]:
        return []

    def handling(self, missing: str | None, conflicts: str) -> Self:
        # A null time belongs to no window, so missing="group" does not apply to times.
        return self if missing in (None, "group") else replace(self, missing=str(missing))

    @staticmethod
    def read_columns(block: Block, names: Sequence[Hashable]) -> Keys:
        """Return time columns in the same ticks as `first` and `last`, here microseconds."""
        return block.times(names)

    def tick(self, nanoseconds: int) -> int:
        """Turn nanoseconds since 1970 into ticks."""
        return nanoseconds // 1000

    def timestamp(self, moment: int) -> pd.Timestamp:
        """Turn ticks into a timestamp."""
        return to_timestamp(moment, self.zone)

    @property
    def range_text(self) -> str:
        """The planned data's range, for a message."""
        return f"the data runs from {self.timestamp(self.first)} to {self.timestamp(self.last)}"

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        times = take_keys(self.read_columns(block, self.columns), rows)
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
