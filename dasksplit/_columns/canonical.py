"""Convert key columns to one canonical form, and sort, compare and number them.

The canonical form makes equal values compare as equal, however each partition stored them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.text_words import is_plain_text, text_order

# Canonical columns of equal length. The values of one row together form one key.
Keys: TypeAlias = list[pa.Array]

_TEXT_TYPES = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
_BYTES_TYPES = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)


def canonical(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Remove the differences that come only from how a column was stored.

    The result has one chunk, no dictionary encoding, and one standard width for its kind of value.
    NaN becomes null, and -0.0 becomes 0.0.
    """
    if isinstance(values, pa.ChunkedArray):
        chunks = [canonical(chunk) for chunk in values.chunks] or [pa.nulls(0)]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        return canonical(values.storage)
    if pa.types.is_dictionary(kind):
        return canonical(values.dictionary).take(values.indices)
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return values.cast(pa.int64())
    if pa.types.is_floating(kind):
        floats = values.to_numpy(zero_copy_only=False).astype(np.float64) + 0.0
        return pa.array(floats, from_pandas=True)
    if any(matches(kind) for matches in _TEXT_TYPES):
        return values.cast(pa.large_string())
    if any(matches(kind) for matches in _BYTES_TYPES):
        return values.cast(pa.large_binary())
    if pa.types.is_date(kind):
        return values.cast(pa.date32())
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return values.cast(pa.decimal128(38, kind.scale))
    return values


def same_type(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Cast columns to one common type. Raise an error if that would change a value."""
    kinds = list(dict.fromkeys(column.type for column in columns))
    if len(kinds) == 1:
        return list(columns)
    # The type of an empty or all-null column is arbitrary, so ignore it.
    value_types = [column.type for column in columns if column.null_count < len(column)] or kinds[
        :1
    ]
    try:
        schemas = [pa.schema([("key", kind)]) for kind in _comparable(value_types)]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        return [
            column.cast(common)
            if column.null_count < len(column)
            else pa.nulls(len(column), common)
            for column in columns
        ]
    except pa.ArrowException:
        names = " and ".join(
            str(kind).removeprefix("large_") for kind in dict.fromkeys(value_types)
        )
        raise SplitError(
            f"The key or label has the types {names}, whose values cannot be matched exactly. "
            "Give it one type in every partition, column and table. With a plan, give it the type "
            "that it was planned with."
        ) from None


def _comparable(kinds: list[pa.DataType]) -> list[pa.DataType]:
    """Adjust time zones, dates and signed integers, so that Arrow finds a common type."""
    if all(pa.types.is_timestamp(kind) and kind.tz for kind in kinds):
        return [pa.timestamp(kind.unit, "UTC") for kind in kinds]
    if any(pa.types.is_timestamp(kind) for kind in kinds):
        return [pa.timestamp("s") if pa.types.is_date(kind) else kind for kind in kinds]
    if pa.uint64() in kinds:
        return [pa.uint64() if kind == pa.int64() else kind for kind in kinds]
    return kinds


def concat_keys(parts: Sequence[Keys]) -> Keys:
    """Concatenate the keys of several partitions."""
    return [pa.concat_arrays(same_type(columns)) for columns in zip(*parts, strict=True)]


def take_keys(keys: Keys, rows: Array | None) -> Keys:
    """Return the keys at the positions `rows`, or all keys if `rows` is None."""
    return keys if rows is None else [column.take(rows) for column in keys]


def as_table(keys: Keys) -> pa.Table:
    """Wrap keys in a table whose columns are numbered."""
    return pa.table(keys, names=[str(number) for number in range(len(keys))])


def sort_order(keys: Keys) -> Array:
    """Return the positions that sort the keys by value, column by column, with nulls last."""
    if is_plain_text(keys):
        return text_order(keys[0])
    table = as_table(keys)
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.asarray(order).view(np.int64)


def equal_rows(left: Keys, right: Keys) -> Array:
    """Compare keys row by row. A null equals a null."""
    equal = np.ones(len(left[0]), bool)
    for pair in zip(left, right, strict=True):
        a, b = same_type(pair)
        if pa.types.is_null(a.type):
            continue
        same = pc.equal(a, b)
        if same.null_count:
            same = pc.coalesce(same, pc.and_(a.is_null(), b.is_null()))
        equal &= same.to_numpy(zero_copy_only=False)
    return equal


def complete_rows(keys: Keys) -> Array | None:
    """Return the positions of the rows that have no null, or None if no row has a null."""
    valid = [np.asarray(column.is_valid()) for column in keys if column.null_count]
    return np.flatnonzero(np.logical_and.reduce(valid)) if valid else None


def plain_integers(keys: Keys) -> Array | None:
    """Return the keys as a NumPy array if they are one int64 column without nulls, else None.

    Callers use this to choose a faster path.
    """
    if len(keys) == 1 and keys[0].type == pa.int64() and not keys[0].null_count:
        return np.asarray(keys[0])
    return None


def factorize(keys: Keys) -> tuple[Array, Keys]:
    """Return a code for each row, and the distinct keys in order of first appearance."""
    encoded = [column.dictionary_encode(null_encoding="encode") for column in keys]
    codes = np.asarray(encoded[0].indices.fill_null(0))
    if len(keys) == 1:
        return codes, [encoded[0].dictionary]
    for column in encoded[1:]:
        pairs = codes.astype(np.int64) * len(column.dictionary)
        codes = pd.factorize(pairs + np.asarray(column.indices.fill_null(0)))[0]
    return codes, take_keys(keys, np.unique(codes, return_index=True)[1])


def key_values(keys: Keys) -> list[object]:
    """Return the keys as Python values. A key of several columns becomes a tuple."""
    columns = [column.to_pylist() for column in keys]
    return list(columns[0] if len(columns) == 1 else zip(*columns, strict=True))
