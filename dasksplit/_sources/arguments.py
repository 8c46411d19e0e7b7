"""Resolves arguments such as `y` and `groups`, which name columns or hold a value for each row."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.fields import Field
from dasksplit._columns.key import Key, input_columns
from dasksplit._counting.latest import FindOrderKinds
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._engine.source import Source
from dasksplit._frames.source import Attached, name_columns
from dasksplit._sources.dataset import Dataset
from dasksplit._sources.memory import MemorySource
from dasksplit._sources.tables import is_in_memory, memory_source, require_table


def resolve_columns(data: Any, given: Any, role: str, attached: Attached) -> list[Hashable]:
    """Resolve `y` or `groups` to column names and keys.

    A Dask series that is not a column of the frame is added to `attached`.
    """
    if isinstance(data, dd.DataFrame):
        return name_columns(data, given, role, attached)
    require_table(data)
    is_label = isinstance(data, pd.DataFrame) and isinstance(given, tuple) and given in data.columns
    is_list = isinstance(given, list | tuple) and not is_label and not is_values(given, data)
    names = [] if given is None else list(given) if is_list else [given]
    if is_in_memory(data):
        source = memory_source(data)
        names = [column_with(source, each) if is_values(each, data) else each for each in names]
    if not all(isinstance(name, str | int | tuple | Key) for name in names):
        raise TypeError(
            f"{role} must be a column's name, or a list of names. A plan cannot keep values that "
            "are not in the table, so make them a column."
        )
    if isinstance(data, Dataset):
        names = list(map(data._source.resolve, names))
    return list(dict.fromkeys(names))


def is_values(given: Any, table: Any) -> bool:
    """Tell whether an argument holds a value for each row of a table, and not names of columns.

    As in scikit-learn, a list that is as long as a table in memory holds values. The exception is
    a list of different column names, which a table with very few rows may match in length.
    """
    if isinstance(given, list):
        if not is_in_memory(table) or len(given) != len(table):
            return False
        columns = set(table.column_names if hasattr(table, "column_names") else table.columns)
        are_names = all(isinstance(n, Key) or (isinstance(n, str) and n in columns) for n in given)
        return not (are_names and len(set(given)) == len(given))
    if is_dask_collection(given):
        return False
    shape = getattr(given, "shape", ())
    return isinstance(given, pa.Array | pa.ChunkedArray) or (
        bool(shape) and shape[1:] in ((), (1,))
    )


def plain_series(values: Any) -> pd.Series:
    """Convert a list, array, series or one-column table to pandas, with no value changed."""
    if isinstance(values, pd.DataFrame):
        return values.iloc[:, 0]
    if is_in_memory(values):
        source = memory_source(values)
        return source.series(source.stored_columns[0])
    values = values.to_arrow() if hasattr(values, "to_arrow") else values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        # NumPy would hold integers with a null as floats, and round the large ones.
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    return pd.Series(values.ravel() if getattr(values, "ndim", 1) == 2 else values)


def column_with(source: MemorySource, values: Any) -> Hashable | None:
    """Return the name of the column that equals `values`, or None."""
    given = plain_series(values)
    if len(given) != source.rows:
        return None
    own = getattr(values, "name", given.name)
    for name in (
        [own] if isinstance(own, str) and own in source.stored_columns else source.stored_columns
    ):
        column = source.series(name)
        # Compare the first rows first, which rules out most columns cheaply.
        if all(
            _are_equal(column.iloc[rows], given.iloc[rows]) for rows in (slice(100), slice(None))
        ):
            return name
    return None


def _are_equal(one: pd.Series, other: pd.Series) -> bool:
    first, second = (
        pd.Index(each.to_numpy(object, na_value=None), object) for each in (one, other)
    )
    return bool(first.equals(second))


def require_fields(sources: Sequence[Source], names: Iterable[Hashable]) -> None:
    """Refuse a field that no row of any source has.

    JSON text and dicts declare no fields, so a misspelt one would be read as a column of nulls.
    The first blocks settle most fields, and only the others take a pass.
    """
    for name in input_columns(names):
        if not all(Field.find(name, source.info.columns) for source in sources):
            continue
        finder = _FindValue(name)
        first_blocks = (block for s in sources for block in islice(s.preview([name]), 1))
        if not any(finder.step(False, block) for block in first_blocks) and not any(
            source.count(finder) for source in sources
        ):
            raise SplitError(f"No row has a value in the field {name!r}. Check its spelling.")


@dataclass(frozen=True)
class _FindValue(PooledAggregation[bool, bool]):
    """Tells whether any row has a value in a field."""

    name: Hashable

    def reads(self) -> list[Hashable]:
        return [self.name]

    def start(self) -> bool:
        return False

    def step(self, part: bool, block: Block) -> bool:
        return part or bool(block.column(self.name).null_count < len(block))

    def merge(self, parts: Sequence[bool]) -> bool:
        return any(parts)

    def finish(self, total: bool) -> bool:
        return total


def time_kinds(source: Source, name: Hashable) -> set[str]:
    """Tell whether a column can be read as "time", as "number", or as both, like 20250131.

    The first rows settle it if only one fits them. Rows of the other kind raise when they are read.
    """
    finder = FindOrderKinds([name])
    for block in islice(source.preview([name]), 1):
        (column,) = block.keys([name])
        if pa.types.is_temporal(column.type):
            return {"time"}
        (kinds,) = finder.step(finder.start(), block)
        if column.null_count < len(column) and len(kinds) == 1:
            return kinds
    found: set[str] = source.totals(finder)[0][0]
    return found
