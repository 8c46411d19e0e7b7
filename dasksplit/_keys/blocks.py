"""A block is a run of rows in memory, from pandas or from Arrow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.tables import take_rows
from dasksplit._keys.canonical import Keys, canonical
from dasksplit._keys.conversions import as_numbers, as_times

INDEX = "<index>"  # The name by which the index is read, whether or not it has its own.


class Block(ABC):
    """Rows whose columns can be read as keys."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray: ...

    @abstractmethod
    def _python(self, name: Hashable) -> list[Any]: ...

    @abstractmethod
    def to_arrow(self) -> pa.Table:
        """Return the rows as they are to be written."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """Return some rows, given in ascending order."""

    def keys(self, names: Sequence[Hashable]) -> Keys:
        """Return columns in canonical form."""
        keys = [canonical(self._arrow(name)) for name in names]
        for name, column in zip(names, keys, strict=True):
            if pa.types.is_nested(column.type):
                raise SplitError(
                    f"Column {name!r} holds {column.type} values, which cannot be keys or labels. "
                    "Use a column of numbers, text or times."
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
            values = (v.tolist() if isinstance(v, np.ndarray) else v for v in self._python(name))
            return pa.array([None if v is None else repr(v) for v in values], pa.large_string())


@dataclass(eq=False)
class ArrowBlock(Block):
    """Rows read from files."""

    table: pa.Table

    def __len__(self) -> int:
        return int(self.table.num_rows)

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
    """A partition of a Dask frame. `meta` has the columns and types that the frame declares."""

    frame: pd.DataFrame
    meta: pd.DataFrame
    stored: list[Hashable] | None = None  # The columns to write, if not all.

    def __len__(self) -> int:
        return len(self.frame)

    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        values = _column(self.frame, name)
        if values.dtype.kind == "f" and _column(self.meta, name).dtype.kind in "iu":
            return _restore_integers(values, name)
        categories = getattr(values.dtype, "categories", None)
        if isinstance(categories, pd.IntervalIndex):
            values = values.array.rename_categories(str)
        elif isinstance(categories, pd.PeriodIndex):  # Older pyarrow cannot convert those.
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
            return pa.Table.from_pandas(frame, preserve_index=keep_index, nthreads=1)
        except pa.ArrowException as error:
            raise SplitError(
                f"Parquet cannot store this frame: {error}. Give that column one type."
            ) from None


def _column(frame: pd.DataFrame, name: Hashable) -> pd.Series | pd.Index:
    if name in frame.columns:
        return frame[name]
    return frame.index if name == INDEX else frame.index.get_level_values(name)


def _restore_integers(values: pd.Series | pd.Index, name: Hashable) -> pa.Array:
    """Undo pandas' turning of integers into floats in a partition with a null."""
    floats = np.asarray(values, np.float64)
    if (np.abs(floats) >= 2.0**53).any():
        raise SplitError(
            f"Column {name!r} was read as floats in a partition with a null, which rounds its "
            'integers above 2**53. Read it with dtype_backend="numpy_nullable" or "pyarrow".'
        )
    restored = pa.array(floats, from_pandas=True)
    fractional = (np.nan_to_num(floats) % 1).any()
    return restored if fractional else restored.cast(pa.int64())
