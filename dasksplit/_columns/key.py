"""Define `Key`, the interface for a value that is computed for each row from its columns.

A key can be used wherever a column name can. Sources read the key's input columns, and `Block.keys`
calls the key to get its values. Splitters, rules and checks therefore treat a key like any other
column. The keys that users can pass as `groups` are in the package `_keys`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError

NOT_STORED = {"stored": False}  # Marks a dataclass field that plan files leave out.


class Countable(Protocol):
    """The part of a `Source` that a key may use in order to learn from all rows."""

    @property
    def is_text(self) -> bool:
        """Whether the rows come from files without column types, such as CSV."""

    @property
    def tables(self) -> Sequence[Any]:
        """The sources that hold the rows, for a key that runs tasks of its own."""

    def count(self, aggregation: Any) -> Any:
        """Run an `Aggregation` over the rows, and return its summary."""


@dataclass(frozen=True)
class Key(ABC):
    """Turns some columns into one value for each row. Rows with equal values are one group.

    A subclass must be a frozen dataclass. If it is declared with a kind, as in
    ``class Domain(Key, kind="domain")``, plan files can store its fields under that name.
    """

    kinds: ClassVar[dict[str, type[Key]]] = {}  # The classes that plan files can hold, by name.
    # Whether the key suits the splitters that hash, although it learns. What it learns must then be
    # small, and it must have a value for rows that it has not seen.
    can_be_hashed: ClassVar[bool] = False
    # Whether a row needs a value for all of the `identifiers`, and not for just one of them.
    needs_every_id: ClassVar[bool] = False

    columns: tuple[Hashable, ...]  # What the key reads: names of columns, or other keys.

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            Key.kinds[kind] = cls

    @classmethod
    def stored_fields(cls) -> list[str]:
        """Return the names of the dataclass fields that a plan file stores."""
        return [field.name for field in fields(cls) if field.metadata != NOT_STORED]

    @abstractmethod
    def read(self, block: Any) -> pa.Array:
        """Return the value of each row of a `Block`, or null for a row that has none."""

    def learn(self, rows: Countable) -> Key:
        """Return a key that is ready for `read`, after making any passes over the rows it needs."""
        return self

    @property
    def learns(self) -> bool:
        """Whether the key or one inside it learns, so that a row's value depends on other rows."""
        inner = keys_among(self.columns)
        return type(self).learn is not Key.learn or any(key.learns for key in inner)

    @property
    def identifiers(self) -> dict[Hashable, Hashable]:
        """For a key that joins rows by several columns, a map from each column to what reads it.

        No group is split if and only if none of these values occurs on two sides. The audit can
        therefore compare the values directly, without learning the groups.
        """
        return {}

    @property
    def shares_ids(self) -> bool:
        """Whether a value means the same in all of the `identifiers`."""
        return False

    @property
    def stands_alone(self) -> bool:
        """Whether the key must be all of the groups."""
        return bool(self.identifiers)

    @property
    def counted_rows(self) -> Array | None:
        """The number of rows with each key value 0, 1, 2 and so on, if `learn` has counted them."""
        return None

    @property
    def counted_size(self) -> tuple[int, int] | None:
        """The number of distinct values and their bytes, if `learn` has counted them."""
        return None

    def value_of(self, given: Any) -> Any:
        """Return the key's value for something that a user names, such as a placeholder."""
        return given

    def conflicts(self, block: Any) -> Array | None:
        """Tell which rows would join groups that a plan keeps apart, or return None if none can."""
        return conflicts_of(self.columns, block)

    def describe(self, value: Any) -> Any:
        """Return how a report shows one of the key's values."""
        return value

    def example_of(self, value: Any, rows: Countable) -> Any:
        """Like `describe`, but it may look through the rows for one that has this value."""
        return self.describe(value)

    def check_groups(self, values: pa.Array, sizes: Array, rows: Countable) -> None:  # noqa: B027
        """Warn about odd groups, given each value that a splitter has counted and its rows."""

    def finish_plan(self, solution: Any, rows: Countable) -> None:  # noqa: B027
        """Adjust the `Solution` that a splitter has made with this key."""


def input_columns(names: Iterable[Hashable]) -> list[Hashable]:
    """Replace each key among the names by the columns that it reads, and drop duplicates."""
    nested = (input_columns(name.columns) if isinstance(name, Key) else [name] for name in names)
    return list(dict.fromkeys(column for columns in nested for column in columns))


def keys_among(names: Iterable[Hashable]) -> list[Key]:
    """Return the `Key` objects among the names."""
    return [name for name in names if isinstance(name, Key)]


def conflicts_of(names: Iterable[Hashable], block: Any) -> Array | None:
    """Tell which rows are `conflicts` of any key among the names, or return None if none can be."""
    found = [mask for key in keys_among(names) if (mask := key.conflicts(block)) is not None]
    return np.asarray(np.any(found, axis=0)) if found else None


def learned(
    names: Sequence[Hashable], rows: Countable, *, from_plan: bool = False
) -> list[Hashable]:
    """Return the names, with each key replaced by the result of its `learn`.

    Keys that come from a plan keep what they learned for it. Only a key with `identifiers` learns
    again, because a plan stores its groups apart from it.
    """
    return [
        _learned(name, rows)
        if isinstance(name, Key) and (name.identifiers or not from_plan)
        else name
        for name in names
    ]


def _learned(key: Key, rows: Countable) -> Key:
    if joining := [inner for inner in keys_among(key.columns) if inner.stands_alone]:
        raise SplitError(f"{joining[0]!r} cannot be inside another key. Pass it by itself.")
    return replace(key, columns=tuple(learned(key.columns, rows))).learn(rows)


def identifiers_of(names: Sequence[Hashable]) -> dict[Hashable, Hashable]:
    """Return the `identifiers` of the key among the names that has some, or an empty dict.

    Such a key cannot be combined with other names, so that raises an error.
    """
    joining = [key for key in keys_among(names) if key.stands_alone]
    if joining and len(names) > 1:
        raise SplitError(f"{joining[0]!r} cannot be one of several keys. Pass it by itself.")
    return joining[0].identifiers if joining else {}


def id_spaces(names: Sequence[Hashable]) -> list[list[list[Hashable]]]:
    """Return the sets of values that no two sides may share, each as the keys that give its values.

    An ordinary key has one set. A key with `identifiers` has one for each, unless they share ids.
    """
    if not (identifiers := identifiers_of(names)):
        return [[list(names)]]
    keys = [[each] for each in identifiers.values()]
    return [keys] if keys_among(names)[0].shares_ids else [[key] for key in keys]


def has_value(name: Hashable, block: Any) -> Array:
    """Tell which rows are not null in a column or key."""
    columns = block.keys(list(identifiers_of([name]).values()) or [name])
    combine = np.all if isinstance(name, Key) and name.needs_every_id else np.any
    return np.asarray(combine([np.asarray(column.is_valid()) for column in columns], axis=0))
