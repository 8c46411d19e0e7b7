"""Read and compare the columns that order rows: a time, and any columns that break its ties."""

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
    """The columns that order rows, and whether to read each as "time", "number" or "text".

    The kind "auto" follows the column's type. With "auto", text is parsed as a time only in the
    first column.
    """

    columns: list[Hashable]
    kinds: list[str]

    def read(self, block: Block) -> Keys:
        """Return the columns in a form that sorts correctly. Times become instants, as integers."""
        return untyped(self.read_typed(block))

    def read_typed(self, block: Block) -> Keys:
        """Like `read`, but type instants as timestamps, so they are never compared with numbers."""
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
    """View the timestamp columns, which hold instants, as plain integers."""
    return [c.view(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in order]


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def coarse_ranks(column: pa.Array) -> Array:
    """Map numbers or instants of any type to int64 values that sort in the same order.

    The values pass through float64, so two close values may get the same rank. Their order is never
    reversed.
    """
    bits = (np.asarray(untyped([column])[0].cast(pa.float64(), safe=False)) + 0.0).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.int64(2**63 - 1)))


def at_or_after(rows: Keys, cutoffs: Keys) -> Array:
    """Tell for each row whether it is at or after its cut-off.

    Later columns break the ties of earlier ones. The result is False where the cut-off is null.
    """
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
