"""Columns that put rows in order: a time, and then any that break its ties."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, same_type
from dasksplit._columns.instants import read_instants


@dataclass(eq=False)
class Order:
    """Columns, and for each whether it is read as "time", "number" or "text".

    The kind "auto" goes by the column's type. Text is then a time in the first column only.
    """

    columns: list[Hashable]
    kinds: list[str]

    def read(self, block: Block) -> Keys:
        """Return the columns in forms that compare rightly; times become instants."""
        return untyped(self.read_typed(block))

    def read_typed(self, block: Block) -> Keys:
        """Keep instants typed as timestamps, so that they are never compared with numbers."""
        return [self._column(block, at) for at in range(len(self.columns))]

    def _column(self, block: Block, at: int) -> pa.Array:
        name, kind = self.columns[at], self.kinds[at]
        (column,) = block.keys([name])
        is_text = pa.types.is_large_string(column.type)
        is_time = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
        if is_time or kind == "time" or (is_text and kind == "auto" and at == 0):
            return read_instants(block, [name])[0]
        if is_text and kind == "number":
            try:
                return pc.utf8_trim_whitespace(column).cast(pa.int64())
            except pa.ArrowInvalid:
                return block.numbers(name)
        if at == 0 and not (pa.types.is_null(column.type) or _is_number(column.type)):
            raise SplitError(
                f"Column {name!r} holds {column.type} values, not times or numbers. Convert it "
                "with dask.dataframe.to_datetime."
            )
        return column


def untyped(order: Keys) -> Keys:
    """Show instants as the integers that they are."""
    return [c.view(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in order]


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def coarse_ranks(column: pa.Array) -> Array:
    """Return integers that never put two numbers in the wrong order, whatever their type."""
    bits = (np.asarray(untyped([column])[0].cast(pa.float64(), safe=False)) + 0.0).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.int64(2**63 - 1)))


def at_or_after(rows: Keys, cutoffs: Keys) -> Array:
    """Compare row by row, column after column. Nothing reaches a null cut-off."""
    reached = None
    for pair in reversed(list(zip(rows, cutoffs, strict=True))):
        if any(column.null_count == len(column) for column in pair):
            return np.zeros(len(rows[0]), bool)
        value, cutoff = same_type(pair)
        if reached is None:
            reached = pc.greater_equal(value, cutoff)
        else:
            reached = pc.if_else(pc.equal(value, cutoff), reached, pc.greater(value, cutoff))
    return np.asarray(pc.fill_null(reached, False))
