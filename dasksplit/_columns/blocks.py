"""Blocks give pandas frames and Arrow tables one interface for reading columns.

A block is a run of rows in memory. A partition is read as one or more blocks.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.tables import take_rows
from dasksplit._columns.canonical import Keys, canonical
from dasksplit._columns.conversions import as_numbers, as_times
from dasksplit._columns.fields import Field
from dasksplit._columns.key import Key

INDEX = "<index>"  # The column name that reads a frame's index, whether or not the index is named.


class Block(ABC):
    """A run of rows in memory.

    Wherever a method takes a column name, it also takes the name of a field, such as "meta.site",
    or a `Key`.
    """

    _known: Mapping[Hashable, pa.Array] = {}  # Precomputed key values, set by `with_values`.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _names(self) -> Collection[Hashable]:
        """Return the names of the stored columns."""

    @abstractmethod
    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        """Return a stored column as an Arrow array."""

    @abstractmethod
    def _python(self, name: Hashable) -> list[Any]:
        """Return a stored column as a list of Python objects."""

    @abstractmethod
    def to_arrow(self) -> pa.Table:
        """Return the rows as the Arrow table that is written to files."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """Return a block with the rows at these positions, which must be in ascending order."""

    def column(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        """Return a column, a field or a key as an Arrow array, without making it canonical."""
        if name in self._known:
            return self._known[name]
        key = name if isinstance(name, Key) else Field.find(name, self._names())
        return self._arrow(name) if key is None else key.read(self)

    def with_values(self, key: Key, values: pa.Array) -> Self:
        """Return a copy of the block that gives `values` for `key`, instead of computing them."""
        block = copy.copy(self)
        block._known = {key: values}
        return block

    def nested(self, name: Hashable) -> pa.Array | list[Any]:
        """Return a column that has fields, as an Arrow array or as a list of Python objects."""
        return self.array(name)

    def array(self, name: Hashable) -> pa.Array:
        """Return the result of `column` as one contiguous array."""
        values = self.column(name)
        if isinstance(values, pa.ChunkedArray):
            return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        return values

    def keys(self, names: Sequence[Hashable]) -> Keys:
        """Return columns in canonical form."""
        keys = [canonical(self.column(name)) for name in names]
        for name, column in zip(names, keys, strict=True):
            if pa.types.is_nested(column.type):
                raise SplitError(
                    f"Column {name!r} holds {column.type} values, which cannot be keys or labels. "
                    "Use a column of numbers, text or times, or a field, as in 'meta.site'."
                )
        return keys

    def times(self, names: Sequence[Hashable]) -> Keys:
        """Return columns as timestamps in microseconds."""
        return [as_times(self.keys([name])[0], name) for name in names]

    def numbers(self, name: Hashable) -> pa.Array:
        """Return a column as floats."""
        return as_numbers(self.keys([name])[0], name)

    def hashable(self, name: Hashable) -> pa.Array:
        """Return any column in a form that can be hashed; lists and objects become text."""
        try:
            return self.keys([name])[0]
        except SplitError:
            if isinstance(name, Key):
                raise
            values = (v.tolist() if isinstance(v, np.ndarray) else v for v in self._python(name))
            return pa.array([None if v is None else repr(v) for v in values], pa.large_string())


@dataclass(eq=False)
class ArrowBlock(Block):
    """A block that holds an Arrow table, such as rows read from files."""

    table: pa.Table

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def _names(self) -> Collection[Hashable]:
        return list(self.table.column_names)

    def _arrow(self, name: Hashable) -> pa.ChunkedArray:
        return self.table[name]

    def _python(self, name: Hashable) -> list[Any]:
        return list(self.table[name].to_pylist())

    def to_arrow(self) -> pa.Table:
        return self.table

    def take(self, rows: Array) -> Self:
        return replace(self, table=take_rows(self.table, rows))


@dataclass(eq=False)
class PandasBlock(Block):
    """A block that holds a pandas frame, such as a partition of a Dask frame.

    `meta` has the columns and types that the whole frame declares. A partition's own types can
    differ from them.
    """

    frame: pd.DataFrame
    meta: pd.DataFrame
    stored: list[Hashable] | None = None  # The columns to write. None means all of them.

    def __len__(self) -> int:
        return len(self.frame)

    def _names(self) -> Collection[Hashable]:
        return [*self.frame.columns, *self.frame.index.names]

    def nested(self, name: Hashable) -> pa.Array | list[Any]:
        if name in self.frame.columns and self.frame[name].dtype == object:
            return self._python(name)
        return super().nested(name)

    def select(self, names: Sequence[Hashable]) -> pd.DataFrame:
        """Return a pandas frame with these columns. Each field becomes a column of its own."""
        fields = [name for name in names if name not in self.frame.columns]
        if not fields:
            return self.frame[list(names)]
        values = {str(name): self.column(name).to_pandas().array for name in fields}
        return self.frame.assign(**values)[list(names)]

    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        values = _column(self.frame, name)
        if values.dtype.kind == "f" and _column(self.meta, name).dtype.kind in "iu":
            return _restore_integers(values, name)
        categories = getattr(values.dtype, "categories", None)
        if isinstance(categories, pd.IntervalIndex):
            values = values.array.rename_categories(str)
        elif isinstance(categories, pd.PeriodIndex):  # Older pyarrow cannot convert these.
            values = values.astype(categories.dtype)
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise SplitError(
                f"Column {name!r} mixes types, or holds objects that cannot be keys ({error}). "
                "Convert it with astype(str)."
            ) from None

    def _python(self, name: Hashable) -> list[Any]:
        return list(_column(self.frame, name))

    def take(self, rows: Array) -> Self:
        return replace(self, frame=self.frame.take(rows))

    def to_arrow(self) -> pa.Table:
        index = self.meta.index
        keep_index = index.name is not None or not isinstance(index, pd.RangeIndex)
        frame = self.frame[self.stored or list(self.meta.columns)].rename(columns=str)
        try:
            return _from_pandas(frame, keep_index)
        except pa.ArrowException as error:
            raise SplitError(
                f"Parquet cannot store this frame: {error}. Give that column one type."
            ) from None


def _from_pandas(frame: pd.DataFrame, keep_index: bool) -> pa.Table:
    """Convert a frame as Arrow does, but skip its slow search of float columns that have no NaN."""
    convert = partial(pa.Table.from_pandas, preserve_index=keep_index, nthreads=1)
    if keep_index or not len(frame) or any(kind == np.dtype(object) for kind in frame.dtypes):
        return convert(frame)
    # Without objects or an index, the types of the columns alone decide the schema.
    schema = convert(frame[:1]).schema
    columns = []
    for field, (_, column) in zip(schema, frame.items(), strict=True):
        is_float = column.dtype in (np.dtype(np.float32), np.dtype(np.float64))
        if is_float and not np.isnan(column.to_numpy().min()):
            columns.append(pa.array(column.to_numpy()))
        else:
            columns.append(pa.array(column, field.type, from_pandas=True))
    return pa.Table.from_arrays(columns, schema=schema)


def _column(frame: pd.DataFrame, name: Hashable) -> pd.Series | pd.Index:
    """Return a column, the index or a level of the index, by name."""
    if name in frame.columns:
        return frame[name]
    return frame.index if name == INDEX else frame.index.get_level_values(name)


def _restore_integers(values: pd.Series | pd.Index, name: Hashable) -> pa.Array:
    """Convert floats back to integers, where pandas made them floats to hold a null."""
    floats = np.asarray(values, np.float64)
    if (np.abs(floats) >= 2.0**53).any():
        raise SplitError(
            f"Column {name!r} was read as floats in a partition with a null, which rounds its "
            'integers above 2**53. Read it with dtype_backend="numpy_nullable" or "pyarrow".'
        )
    restored = pa.array(floats, from_pandas=True)
    fractional = (np.nan_to_num(floats) % 1).any()
    return restored if fractional else restored.cast(pa.int64())


def declared_types(meta: pd.DataFrame) -> pa.Schema:
    """Return the Arrow types of an empty frame's columns, leaving out object columns."""
    typed = meta.loc[:, [dtype != np.dtype(object) for dtype in meta.dtypes]]
    return pa.Schema.from_pandas(typed.rename(columns=str), preserve_index=False)
