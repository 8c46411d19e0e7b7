"""The linked group of each value, and blocks that show that group as a column."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys
from dasksplit._keys.linked import Linked
from dasksplit._keys.table import KeyTable

NO_VALUE, UNSEEN = -1, -2


def crosses_sides(sides: Array) -> Array:
    """Tell which rows have two different numbers, given columns by rows. Negative is none."""
    return np.asarray(((sides >= 0) & (sides != sides.max(axis=0))).any(axis=0))


@dataclass(eq=False)
class Links:
    """For each linked column: its distinct values, and the number of each one's group."""

    linked: Linked
    tables: list[KeyTable]
    groups: list[Array]

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return 1 + max(int(groups.max(initial=-1)) for groups in self.groups)

    def find(self, columns: Keys) -> Array:
        """Return columns by rows: the group of each value, `NO_VALUE` or `UNSEEN`."""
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
        """Name one value of a group."""
        return next(
            f"{name}={table.keys[0][int((groups == group).argmax())].as_py()!r}"
            for name, table, groups in zip(
                self.linked.columns, self.tables, self.groups, strict=True
            )
            if group in groups
        )

    def of_rows(self, block: Block) -> LinkedBlock:
        """Add the group column to rows that these links were made from, less any of two groups."""
        found = self.find(self.linked.read(block))
        rows, conflicts = LinkedBlock(block, self.linked, found.max(axis=0)), crosses_sides(found)
        return rows.take(np.flatnonzero(~conflicts)) if conflicts.any() else rows


@dataclass(eq=False)
class LinkedBlock(Block):
    """A block with one more column, named by `linked`: the group, or null for a row of no value."""

    block: Block
    linked: Linked
    groups: Array

    def __len__(self) -> int:
        return len(self.block)

    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        if name == self.linked:
            return pa.array(self.groups, mask=self.groups < 0)
        return self.block._arrow(name)

    def _python(self, name: Hashable) -> list[Any]:
        return self.block._python(name)

    def times(self, names: Sequence[Hashable]) -> Keys:
        return self.block.times(names)

    def numbers(self, name: Hashable) -> pa.Array:
        return self.block.numbers(name)

    def to_arrow(self) -> pa.Table:
        return self.block.to_arrow()

    def take(self, rows: Array) -> LinkedBlock:
        return LinkedBlock(self.block.take(rows), self.linked, self.groups[rows])
