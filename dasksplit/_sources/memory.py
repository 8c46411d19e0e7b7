"""Tables in memory as sources: pandas frames, and Polars or Arrow tables."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array, starts_of
from dasksplit._base.errors import SplitError, listed, unknown_column
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import INDEX, ArrowBlock, Block, PandasBlock, declared_types
from dasksplit._counting.aggregation import Aggregation, merge_all, step_all
from dasksplit._engine.running import unique_name
from dasksplit._engine.source import Scan, Source, first_and_last
from dasksplit._rules.locators import Inputs, TableInfo
from dasksplit._rules.positions import not_planned
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._sources.arrow.schemas import without_range, without_views

_BYTES_PER_CELL = 16  # A guess, which only decides the size of a partition.


class MemorySource(Source):
    """A table in this process, cut into partitions of about `dasksplit.block-size`."""

    in_memory = True

    def __init__(self, rows: int, columns: list[Hashable], index_levels: list[Hashable]) -> None:
        if len(set(columns)) < len(columns):
            twice = [name for name in dict.fromkeys(columns) if columns.count(name) > 1]
            raise SplitError(f"The table has several columns named {listed(twice)}. Rename them.")
        self.rows, self.stored_columns = rows, list(dict.fromkeys(columns + index_levels))
        # The table may be changed in place, so its origin is unique and never matches that of a
        # plan. A plan by position therefore always checks the rows.
        self.info = TableInfo(list(self.stored_columns), unique_name("memory"), steady=True)
        step = max(setting("block-size") // (_BYTES_PER_CELL * max(len(columns), 1)), 1)
        self.lengths = np.diff([*range(0, rows or 1, step), rows])
        self.npartitions = len(self.lengths)

    @abstractmethod
    def block(self, names: Sequence[Hashable] | None, rows: slice = slice(None)) -> Block:
        """Return a slice of rows with the columns that `names` need. None selects all columns."""

    @abstractmethod
    def series(self, name: Hashable) -> pd.Series:
        """Return a stored column in pandas, with no value changed."""

    @abstractmethod
    def with_column(self, name: str, values: Any) -> Any:
        """Return the table with one more column: a pandas frame for pandas, and else Arrow."""

    def blocks(self, names: Sequence[Hashable] | None) -> Iterator[Block]:
        """Yield each partition."""
        for start, length in zip(starts_of(self.lengths), self.lengths, strict=True):
            yield self.block(names, slice(int(start), int(start + length)))

    def locate(self, rule: Rule, inputs: Inputs) -> list[LocatedRows]:
        """Apply a rule to each partition, in this process."""
        blocks = enumerate(self.blocks(inputs.columns))
        return [rows for at, block in blocks for rows in rule.walk([block], at, inputs)]

    def in_partitions(self, lengths: Array) -> Self:
        if lengths.sum() != self.rows:
            raise not_planned(f"it has {self.rows:,} rows, not {lengths.sum():,}")
        source = copy.copy(self)
        source.lengths, source.npartitions = lengths, len(lengths)
        return source

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        return Scan({}, [[block] for block in self.blocks(columns)], iter)

    def preview(self, columns: Sequence[Hashable]) -> Iterator[Block]:
        yield self.block(columns)

    def key_types(self, columns: list[Hashable]) -> list[pa.DataType | None]:
        return [column.type for column in self.block(columns).keys(columns)]

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        return list(dict.fromkeys([*labels[:1], *first_and_last(self.stored_columns)]))

    def totals(self, *aggregations: Aggregation[Any, Any]) -> list[Any]:
        names = [name for each in aggregations for name in each.reads()]
        self.require(names)
        parts = [step_all([block], at, aggregations) for at, block in enumerate(self.blocks(names))]
        return parts[0] if len(parts) == 1 else merge_all(parts, aggregations)

    def run_each(self, function: Any, calls: Sequence[Sequence[Any]]) -> list[Any]:
        return [function(*call) for call in calls]

    def unknown_column(self, name: Hashable) -> SplitError:
        return unknown_column(name, self.stored_columns)


class PandasSource(MemorySource):
    """A pandas frame. Its index can be read as a column."""

    from_pandas = True

    def __init__(self, frame: pd.DataFrame) -> None:
        levels = [name for name in frame.index.names if name is not None]
        super().__init__(len(frame), list(frame.columns), levels)
        self.info.columns.append(INDEX)
        # A shallow copy, so that sorting the user's frame in place does not move these rows.
        self.frame = frame.copy(deep=False)

    @cached_property
    def declared(self) -> pa.Schema:
        return declared_types(self.frame[:0])

    def block(self, names: Sequence[Hashable] | None, rows: slice = slice(None)) -> PandasBlock:
        frame = self.frame.iloc[rows]
        if names is not None:
            wanted = set(self.stored_names(names))
            frame = frame.iloc[:, [at for at, name in enumerate(frame.columns) if name in wanted]]
        return PandasBlock(frame, frame.iloc[:0])

    def series(self, name: Hashable) -> pd.Series:
        if name in self.frame.columns:
            return self.frame[name]
        return self.frame.index.get_level_values(name).to_series()

    def with_column(self, name: str, values: Any) -> pd.DataFrame:
        return self.frame.assign(**{name: values})

    def categories(self, name: Hashable) -> pd.Index | None:
        return getattr(dict(self.frame.dtypes).get(name), "categories", None)


class ArrowTableSource(MemorySource):
    """An Arrow table or a Polars frame.

    It is not converted to pandas, which would turn integer columns with nulls into floats and round
    them.
    """

    def __init__(self, table: Any) -> None:
        is_arrow = isinstance(table, pa.Table)
        self._table = _with_index_as_column(table) if is_arrow else table[:]
        columns = self._table.column_names if is_arrow else table.columns
        super().__init__(len(table), list(columns), [])

    @cached_property
    def declared(self) -> pa.Schema:
        return self.block(None, slice(0)).table.schema

    def block(self, names: Sequence[Hashable] | None, rows: slice = slice(None)) -> ArrowBlock:
        columns: list[Any] = self.stored_columns if names is None else self.stored_names(names)
        columns, table = columns or self.stored_columns[:1], self._table[rows]
        if isinstance(table, pa.Table):
            table = table.select(columns)
        else:  # Only the columns that are needed are converted.
            table = pa.table({name: _in_arrow(table.get_column(name)) for name in columns})
        plain = without_views(table.schema)
        return _Slice(table if plain == table.schema else table.cast(plain))

    def series(self, name: Hashable) -> pd.Series:
        return pd.Series(pd.arrays.ArrowExtensionArray(self.block([name]).table[name]))

    def with_column(self, name: str, values: Any) -> pa.Table:
        return self.block(None).table.append_column(name, pa.array(values, from_pandas=True))


def _in_arrow(column: Any) -> pa.Array:
    try:
        return column.to_arrow()
    except pa.ArrowException:
        raise SplitError(
            f"Column {column.name!r} holds {column.dtype}, which Arrow cannot hold. Cast it to "
            "another type, or drop it."
        ) from None


def _with_index_as_column(table: pa.Table) -> pa.Table:
    """Turn a named pandas RangeIndex, which the table has only as metadata, into a column."""
    schema, index = without_range(table.schema, len(table))
    columns = [*table.columns, *([index.values(0, len(table))] if index else [])]
    return pa.table(columns, schema=schema) if columns else table


class _Slice(ArrowBlock):
    """A block that copies its own rows when it is pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would take the buffers of the whole table to each worker.
        columns = [pa.concat_arrays(c.chunks) if c.chunks else c for c in self.table.columns]
        return ArrowBlock, (pa.table(columns, schema=self.table.schema),)
