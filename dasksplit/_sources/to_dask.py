"""A dataset as a Dask frame, in pandas types that lose nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dasksplit._sources.file_source import FileSource


def lazy_frame(source: FileSource) -> dd.DataFrame:
    """Return a frame with the source's partitions, which reads only the columns that it needs."""
    reader = _PartitionReader(source)
    meta = _to_pandas(source.declared.empty_table())
    return dd.from_map(reader, source.pieces, meta=meta, label="dataset", enforce_metadata=False)


class _PartitionReader:
    def __init__(self, source: FileSource) -> None:
        self._source = source.without_files()

    def __dask_tokenize__(self) -> object:
        return self._source.info.origin

    def __call__(self, piece: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
        declared = self._source.declared
        names = declared.names if columns is None else list(columns)
        read = self._source.reader(names or declared.names[:1])
        tables = [table.select(names) for table, _ in read(piece)]
        return _to_pandas(pa.concat_tables(tables or [declared.empty_table().select(names)]))


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    # Each file numbers its own categories, so they are read as their values.
    plain = [f.with_type(f.type.value_type) if _is_coded(f) else f for f in table.schema]
    if any(map(_is_coded, table.schema)):
        table = table.cast(pa.schema(plain))
    return table.to_pandas(types_mapper=_pandas_type, ignore_metadata=True, use_threads=False)


def _is_coded(field: pa.Field) -> bool:
    return bool(pa.types.is_dictionary(field.type))


def _pandas_type(kind: pa.DataType) -> Any:
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("int", "Int").replace("u", "U"))
    if pa.types.is_boolean(kind):
        return pd.BooleanDtype()
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pd.StringDtype("pyarrow")
    has_own_null = pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration
    return None if any(matches(kind) for matches in has_own_null) else pd.ArrowDtype(kind)
