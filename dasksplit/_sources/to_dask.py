"""Convert files or an in-memory table to a Dask frame, with pandas types that lose nothing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import dask.config
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import ArrowBlock, Block, PandasBlock
from dasksplit._columns.canonical import canonical
from dasksplit._engine.source import Source
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import Rule
from dasksplit._sources.arrow.schemas import without_views
from dasksplit._sources.base import FileSource
from dasksplit._sources.conversions import by_pattern, is_epoch
from dasksplit._sources.memory import MemorySource


def lazy_frame(source: Source, rule: Rule | None = None) -> dd.DataFrame:
    """Return a Dask frame with the source's partitions, which reads only the columns it needs.

    Time columns of `rule` become timestamps if only the dataset knows how to parse them. The rule's
    key columns are never converted.
    """
    if isinstance(source, MemorySource):
        return _from_memory(source)
    assert isinstance(source, FileSource)
    source.settle_columns()
    reader = _PartitionReader(source, _time_columns(source, rule))
    meta = _to_pandas(reader.schema.empty_table())
    return dd.from_map(reader, source.pieces, meta=meta, label="dataset", enforce_metadata=False)


def in_pandas(source: MemorySource, names: Sequence[Hashable]) -> pd.DataFrame:
    """Return some columns and fields of a table in memory, in the types of its `lazy_frame`."""
    frame = _pandas_rows(source.block(names), _category_types(source))
    return PandasBlock(frame, frame).select(names)


class _Partition:
    """A block in memory with its own token, so that Dask does not hash its rows."""

    def __init__(self, block: Block, types: dict[str, Any], name: tuple[str, int, int]) -> None:
        self.block, self.types, self._name = block, types, name

    def __dask_tokenize__(self) -> object:
        return self._name


def _from_memory(source: MemorySource) -> dd.DataFrame:
    blocks, types = enumerate(source.blocks(None)), _category_types(source)
    parts = [_Partition(block, types, (source.info.origin, at, len(block))) for at, block in blocks]
    meta = _pandas_rows(source.block(None, slice(0)), types)
    # Dask would otherwise turn dates, dicts and all other objects into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(_read_memory, parts, meta=meta, label="table", enforce_metadata=False)


def _read_memory(part: _Partition, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
    block = part.block
    if isinstance(block, PandasBlock):
        return block.frame if columns is None else block.frame[list(columns)]
    table = block.to_arrow()
    return _pandas_rows(ArrowBlock(table if columns is None else table.select(columns)), part.types)


def _pandas_rows(block: Block, types: dict[str, Any]) -> pd.DataFrame:
    if isinstance(block, PandasBlock):
        return block.frame
    frame = _to_pandas(block.to_arrow())
    return frame.astype({name: kind for name, kind in types.items() if name in frame.columns})


def _category_types(source: MemorySource) -> dict[str, Any]:
    """Give each categorical column of an Arrow table one list of categories for all partitions."""
    types = {}
    for field in [] if source.from_pandas else filter(_is_coded, source.declared):
        values = source.block([field.name]).array(field.name).dictionary.drop_null().unique()
        types[field.name] = pd.CategoricalDtype(values.to_pylist(), field.type.ordered)
    return types


def _time_columns(source: FileSource, rule: Rule | None) -> dict[str, pa.DataType]:
    """Return the columns to convert to timestamps, each with its resulting type.

    These are the columns whose parsing depends on the dataset's time format or date order, which a
    plain Dask frame would not know.
    """
    keys: list[Hashable] = []
    times: list[Hashable] = []
    for locator in rule.locators if rule else ():
        (times if isinstance(locator, TimeLocator) and not locator.is_numeric else keys).extend(
            locator.required
        )
    source.require(times)
    source.settle_date_orders(times)
    notes, pattern = source.notes, source.notes.time_format
    names = [str(n) for n in map(source.resolve, times) if n in source.declared.names]
    names = [name for name in names if pattern or notes.day_first.get(name) is not None]
    others = source.text_columns(set(source.declared.names) - {*names, *map(source.resolve, keys)})
    if pattern and not is_epoch(pattern) and others:
        sample = source.sample(others)
        for name in others:
            with suppress(SplitError):
                if len(by_pattern(canonical(sample[name]), name, pattern).drop_null()):
                    names.append(name)
    if not names:
        return {}
    sample = source.sample(names)
    return {name: notes.times(canonical(sample[name]), name).type for name in sorted(names)}


class _PartitionReader:
    """Reads a piece into pandas. It accepts `columns`, so Dask can push down projections."""

    def __init__(self, source: FileSource, times: dict[str, pa.DataType]) -> None:
        self._source, self._times = source.without_files(), times
        self.schema = pa.schema(f.with_type(times.get(f.name, f.type)) for f in source.declared)

    def __dask_tokenize__(self) -> object:
        return self._source.info.origin, list(self._times), self._source.notes.time_format

    def __call__(self, piece: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
        names = self.schema.names if columns is None else list(columns)
        read = self._source.reader(names or self.schema.names[:1])
        tables = [self._with_times(table.select(names)) for table, _ in read(piece)]
        return _to_pandas(pa.concat_tables(tables or [self.schema.empty_table().select(names)]))

    def _with_times(self, table: pa.Table) -> pa.Table:
        for at, name in enumerate(table.column_names):
            if name in self._times:
                times = self._source.notes.times(canonical(table[name]), name)
                table = table.set_column(at, self.schema.field(name), times.cast(self._times[name]))
        return table


def _to_pandas(table: pa.Table) -> pd.DataFrame:
    if (plain_text := without_views(table.schema)) != table.schema:
        table = table.cast(plain_text)
    # Each file has its own dictionary, so decode dictionary columns to plain values.
    plain = [f.with_type(f.type.value_type) if _is_coded(f) else f for f in table.schema]
    if any(map(_is_coded, table.schema)):
        table = table.cast(pa.schema(plain))
    return table.to_pandas(types_mapper=_pandas_type, ignore_metadata=True, use_threads=False)


def _is_coded(field: pa.Field) -> bool:
    return bool(pa.types.is_dictionary(field.type))


def _pandas_type(kind: pa.DataType) -> Any:
    """Return a nullable pandas dtype for an Arrow type, or None if the default has a null."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("int", "Int").replace("u", "U"))
    if pa.types.is_boolean(kind):
        return pd.BooleanDtype()
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return pd.StringDtype("pyarrow")
    has_own_null = pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration
    return None if any(matches(kind) for matches in has_own_null) else pd.ArrowDtype(kind)
