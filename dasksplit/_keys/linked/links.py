"""Read the linked columns, and look up the linked group of each of their values."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys
from dasksplit._columns.key import Key
from dasksplit._columns.table import KeyTable

NO_VALUE, UNSEEN = -1, -2


def linking_values(key: Key, block: Block) -> Keys:
    """Read each linked column, with nulls in place of the ignored values."""
    return block.keys(list(key.identifiers.values()))


@dataclass(frozen=True)
class LinkingValue(Key):
    """Reads one linked column, and replaces each value in `ignore` with null."""

    ignore: tuple[Any, ...]

    def read(self, block: Block) -> pa.Array:
        (column,) = block.keys(self.columns)
        # Cast each ignored value to the column's type, so that -1 also matches "-1". CSV and the
        # command line have only text.
        fitting = []
        inner = self.columns[0]
        for value in map(inner.value_of, self.ignore) if isinstance(inner, Key) else self.ignore:
            with suppress(pa.ArrowException, OverflowError):
                fitting.append(pa.array([value]).cast(column.type))
        if not fitting or column.null_count == len(column):
            return column
        return pc.if_else(pc.is_in(column, pa.concat_arrays(fitting)), None, column)


@dataclass(eq=False)
class Links:
    """The distinct values of each linked column (`tables`), and each value's group (`groups`)."""

    linked: Key  # The key that these links were learned for.
    tables: list[KeyTable]
    groups: list[Array]

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return 1 + max(int(groups.max(initial=-1)) for groups in self.groups)

    def find(self, columns: Keys) -> Array:
        """Return each value's group, or `NO_VALUE` or `UNSEEN`, in the shape (columns, rows)."""
        found = np.full((len(columns), len(columns[0])), NO_VALUE, np.int64)
        for into, column, table, groups in zip(
            found, columns, self.tables, self.groups, strict=True
        ):
            if column.null_count == len(column):
                continue
            valid = np.asarray(column.is_valid()) if column.null_count else slice(None)
            if len(table):
                numbers = table.find([column.drop_null()])
                into[valid] = np.where(numbers < 0, UNSEEN, groups.take(numbers))
            else:
                into[valid] = UNSEEN
        return found

    def example(self, group: int) -> str:
        """Return one value of a group as text, such as ``user=7``, for use in messages."""
        return next(
            f"{name}={table.keys[0][int((groups == group).argmax())].as_py()!r}"
            for name, table, groups in zip(
                self.linked.columns, self.tables, self.groups, strict=True
            )
            if group in groups
        )

    def groups_of(self, block: Block) -> Array:
        """Read the linked columns of a block, and look up their values with `find`."""
        return self.find(linking_values(self.linked, block))
