"""Encode plain numbers that stand for times as 64-bit integers, which sort like the numbers.

Up to 2**53, a tick is the bits of the number as a float, and the tick of a negative number is
negated. Larger numbers are whole, and continue in steps of one. So integers and floats have the
same ticks, and none is rounded.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys
from dasksplit._columns.order import Order

_EXACT = 2**53
_EDGE = int(np.float64(_EXACT).view(np.int64))  # The tick of `_EXACT`.
_LARGEST = 4 * 10**18  # Enough for nanoseconds since 1970.


def read_ticks(block: Block, names: Sequence[Hashable]) -> Keys:
    """Return columns of numbers as ticks, typed as timestamps like all other times."""
    columns = Order(list(names), ["number"] * len(names)).read_typed(block)
    return [
        _ticks(_as_printed(column, block, name), name).view(pa.timestamp("ns"))
        for column, name in zip(columns, names, strict=True)
    ]


def _as_printed(column: pa.Array, block: Block, name: Hashable) -> pa.Array:
    """Widen 32-bit floats by their digits, so that a stored 4.7 is not before the argument 4.7."""
    if not pa.types.is_floating(column.type) or block.column(name).type != pa.float32():
        return column
    coded = column.cast(pa.float32()).dictionary_encode()
    return coded.dictionary.cast(pa.string()).cast(pa.float64()).take(coded.indices)


def _ticks(column: pa.Array, name: Hashable) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.int64())
    if not any(
        f(column.type) for f in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    ):
        raise SplitError(
            f"Column {name!r} does not hold numbers, but the split goes by plain numbers. Give all "
            "its time columns the type that it was planned with."
        )
    is_whole = pa.types.is_integer(column.type)
    values = np.asarray(
        (column if is_whole else column.cast(pa.float64(), safe=False)).fill_null(0)
    )
    sizes = np.abs(values.astype(np.float64))
    if (largest := sizes.max()) > _LARGEST:
        raise SplitError(
            f"Column {name!r} holds {values[sizes.argmax()]}, and the limit is {_LARGEST:.0e}. "
            "Use a larger unit."
        )
    ticks = sizes.view(np.int64)
    if largest >= _EXACT:
        ticks = np.where(sizes < _EXACT, ticks, np.abs(values).astype(np.int64) + (_EDGE - _EXACT))
    is_null = np.asarray(column.is_null()) if column.null_count else None
    return pa.array(np.where(values < 0, -ticks, ticks), mask=is_null)


def to_tick(number: Fraction) -> int:
    """Return the tick of the nearest float or, beyond 2**53, of the number rounded down."""
    if abs(number) < _EXACT:
        return int(math.copysign(1, number)) * int(np.float64(abs(number)).view(np.int64))
    whole = min(max(math.floor(number), -_LARGEST - 1), _LARGEST + 1)
    return whole + (_EDGE - _EXACT) * (1 if whole > 0 else -1)


def to_number(tick: int) -> int | float:
    """Turn a tick into its number, which is an int if it is whole."""
    size = abs(int(tick))
    number = float(np.int64(size).view(np.float64)) if size < _EDGE else size - _EDGE + _EXACT
    return (int(number) if number % 1 == 0 else number) * (-1 if tick < 0 else 1)


def to_fraction(tick: int) -> Fraction:
    """Return a tick's number as it is written, so that 0.1 and 0.2 add up to 0.3."""
    return Fraction(str(to_number(tick)))
