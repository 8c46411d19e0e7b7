"""Read each kind of table that can be a side as a source."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import dask.dataframe as dd
import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa
from narwhals.stable.v2.typing import IntoFrame

from dasksplit._base.errors import SplitError
from dasksplit._engine.source import MemorySource, Scan, Source
from dasksplit._keys.blocks import ArrowBlock
from dasksplit._rules.locators import TableInfo
from dasksplit._sources.dataset import Dataset, as_source

Side: TypeAlias = dd.DataFrame | pd.DataFrame | Dataset | pa.Table | IntoFrame

_PARTITION_ROWS = 2**18


class _TableSource(Source):
    """An Arrow table. It stays in Arrow, since pandas would round integers that have nulls."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self._starts = table, range(0, len(table) or 1, _PARTITION_ROWS)
        self.stored_columns = list(table.column_names)
        self.info = TableInfo(self.stored_columns, "memory", steady=True)
        self.npartitions = len(self._starts)

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        table = self._table if columns is None else self._table.select(list(dict.fromkeys(columns)))
        return Scan({}, [[_Rows(table.slice(at, _PARTITION_ROWS))] for at in self._starts], iter)


class _Rows(ArrowBlock):
    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would take the whole table's buffers to each worker.
        columns = [pa.concat_arrays(c.chunks) if c.chunks else c for c in self.table.columns]
        return ArrowBlock, (pa.table(columns, schema=self.table.schema),)


def side_source(name: object, side: Any) -> Source:
    """Return a side as a source. A LazyFrame is collected, since it is read more than once."""
    if isinstance(side, dd.DataFrame | Dataset):
        return as_source(side)
    if nw.dependencies.is_polars_lazyframe(side):
        side = side.collect()
    if nw.dependencies.is_polars_dataframe(side):
        side = side.to_arrow()
    if not isinstance(side, pd.DataFrame | pa.Table):
        raise TypeError(
            f"In sides, {name!r} must be a Dask, pandas or Polars DataFrame, a Polars LazyFrame, "
            f"an Arrow table or a Dataset, not a {type(side).__module__.partition('.')[0]} "
            f"{type(side).__name__}."
        )
    columns = side.column_names if isinstance(side, pa.Table) else side.columns
    if not pd.Index(columns).is_unique:
        raise SplitError(f"Side {name!r} has several columns of one name. Rename them.")
    if isinstance(side, pa.Table):
        return _TableSource(side)
    named = [level for level in side.index.names if level not in (None, *side.columns)]
    return MemorySource(side.reset_index(named) if named else side)
