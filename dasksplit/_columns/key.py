"""The interface of a key: a value for each row that is computed from columns.

A key can stand wherever the name of a column does. Sources read the key's columns, and
`Block.keys` calls the key to get its values. Splitters, rules and checks therefore treat a key like
any other column.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError

NOT_STORED = {"stored": False}  # The metadata of a field that plan files leave out.


class Countable(Protocol):
    """All the rows that a key may learn from."""

    @property
    def is_text(self) -> bool:
        """Whether the rows come from files that know no types, as CSV does."""

    def count(self, aggregation: Any) -> Any:
        """Run an `Aggregation` over the rows, and return its summary."""


@dataclass(frozen=True)
class Key(ABC):
    """Turns some columns into one value for each row. Rows with equal values are one group.

    A subclass is a frozen dataclass. With ``class Domain(Key, kind="domain")``, plan files store
    its fields under that name.
    """

    kinds: ClassVar[dict[str, type[Key]]] = {}  # The classes that plan files can hold, by name.

    columns: tuple[Hashable, ...]  # What the key reads: names of columns, or other keys.

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            Key.kinds[kind] = cls

    @classmethod
    def stored_fields(cls) -> list[str]:
        """Name the fields that a plan file holds."""
        return [field.name for field in fields(cls) if field.metadata != NOT_STORED]

    @abstractmethod
    def read(self, block: Any) -> pa.Array:
        """Return the value of each row of a `Block`, or null for a row that has none."""

    def learn(self, rows: Countable) -> Key:
        """Return the key with whatever it must know of all the rows before `read` can work."""
        return self

    @property
    def learns(self) -> bool:
        """Whether the key must see all rows first, so that a row's value depends on other rows."""
        return type(self).learn is not Key.learn

    @property
    def identifiers(self) -> dict[Hashable, Hashable]:
        """For a key that joins rows by several values: what reads each value, by its column.

        The groups are whole exactly if no such value is on two sides. Checks can therefore compare
        these values, and need not learn the groups.
        """
        return {}

    @property
    def counted_rows(self) -> Array | None:
        """The rows of the values 0, 1, 2 and so on, if `learn` has counted them already."""
        return None

    def describe(self, value: Any) -> Any:
        """Return what stands for one of the key's values in a report."""
        return value

    def finish_plan(self, solution: Any) -> None:  # noqa: B027
        """Adjust the `Solution` that a splitter has made with this key."""


def input_columns(names: Iterable[Hashable]) -> list[Hashable]:
    """Replace each key by the names that it reads."""
    nested = (input_columns(name.columns) if isinstance(name, Key) else [name] for name in names)
    return list(dict.fromkeys(column for columns in nested for column in columns))


def keys_among(names: Iterable[Hashable]) -> list[Key]:
    """Return those of the names that are keys."""
    return [name for name in names if isinstance(name, Key)]


def learned(names: Sequence[Hashable], rows: Countable) -> list[Hashable]:
    """Let each key among the names learn from the rows."""
    return [name.learn(rows) if isinstance(name, Key) else name for name in names]


def identifiers_of(names: Sequence[Hashable]) -> dict[Hashable, Hashable]:
    """Return the `identifiers` of the groups that these names define, if they have any."""
    joining = [key for key in keys_among(names) if key.identifiers]
    if joining and len(names) > 1:
        raise SplitError(f"{joining[0]!r} cannot be one of several keys. Pass it by itself.")
    return joining[0].identifiers if joining else {}
