"""Turn any table that a user may pass into a source, or into a Dask frame.

A table is a Dask frame, a `Dataset`, a path or URL, a pandas or Polars frame, a Polars LazyFrame,
or an Arrow table. This module also resolves the `y` and `groups` arguments to a table's columns.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from dasksplit._columns.key import Key
from dasksplit._engine.source import Source
from dasksplit._frames.source import Attached, FrameSource, name_columns, require_frame
from dasksplit._rules.rule import Rule
from dasksplit._sources.dataset import Dataset, open_dataset
from dasksplit._sources.lazy_frames import LazyFrameSource
from dasksplit._sources.memory import ArrowTableSource, MemorySource, PandasSource
from dasksplit._sources.to_dask import lazy_frame

if TYPE_CHECKING:
    import polars as pl

Table: TypeAlias = (
    "dd.DataFrame | Dataset | str | os.PathLike[str] | pd.DataFrame | pl.DataFrame | pl.LazyFrame"
    " | pa.Table"
)


def _is_polars(data: Any, kind: str) -> bool:
    polars = sys.modules.get("polars")  # If Polars is not imported, this is no Polars frame.
    return polars is not None and isinstance(data, getattr(polars, kind))


def is_lazy_frame(data: Any) -> bool:
    """Tell whether data is a Polars LazyFrame."""
    return _is_polars(data, "LazyFrame")


def is_in_memory(data: Any) -> bool:
    """Tell whether data is a pandas or Polars frame, or an Arrow table."""
    return isinstance(data, pd.DataFrame | pa.Table | pa.RecordBatch) or _is_polars(
        data, "DataFrame"
    )


def is_lazy(data: Any) -> bool:
    """Tell whether data is read only when it is needed: files, or a frame of Dask or Polars."""
    is_stored = isinstance(data, Dataset | str | os.PathLike)
    return is_stored or is_dask_collection(data) or is_lazy_frame(data)


def is_table(data: Any) -> bool:
    """Tell whether data is any kind of table."""
    return isinstance(data, dd.DataFrame) or (
        not is_dask_collection(data) and (is_lazy(data) or is_in_memory(data))
    )


def opened(data: Any) -> Any:
    """Open a path or URL as a dataset, and return anything else as it is."""
    return open_dataset(data) if isinstance(data, str | os.PathLike) else data


def memory_source(data: Any) -> MemorySource:
    """Return a table in memory as a source. For a LazyFrame, return its columns with no rows."""
    if isinstance(data, pd.DataFrame):
        return PandasSource(data)
    if is_lazy_frame(data):
        return ArrowTableSource(data.collect_schema().to_frame())
    return ArrowTableSource(pa.table(data) if isinstance(data, pa.RecordBatch) else data)


def as_source(
    data: Table,
    attached: Attached | None = None,
    *,
    rule: Rule | None = None,
    needed: Sequence[Hashable] | None = None,
) -> Source:
    """Return any table as a source that the engine can scan.

    `attached` has the series that were passed along with a Dask frame. If `rule` goes by row
    position, the rows are divided into the planned partitions. `needed` names all columns that will
    be read, if those are known.
    """
    data = opened(data)
    require_table(data)
    source: Source
    if isinstance(data, dd.DataFrame):
        return FrameSource(data, attached)
    if isinstance(data, Dataset):
        source = data._source
    elif is_lazy_frame(data):
        source = LazyFrameSource(data, needed)
    else:
        source = memory_source(data)
    positions = rule.by_position if rule else None
    return source.in_partitions(positions.lengths) if positions else source


def as_frame(data: Table, rule: Rule | None = None) -> dd.DataFrame:
    """Return any table as a Dask frame, to which `rule` can be applied."""
    if isinstance(data, dd.DataFrame):
        require_frame(data)
        return data
    return lazy_frame(as_source(data, rule=rule), rule)


def require_table(data: Any, role: str = "The data") -> None:
    """Refuse anything that is not a table."""
    if is_table(data):
        return
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    fix = " For SQL engines, join with plan.to_frame()."
    if is_values(data) or is_dask_collection(data) or hasattr(data, "__array__"):
        fix = " Convert it to a frame with named columns."
    raise TypeError(
        f"{role} must be a Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow table, a "
        f"Dataset, or a path or URL, not a {library} {kind}.{fix}"
    )


def resolve_columns(data: Any, given: Any, role: str, attached: Attached) -> list[Hashable]:
    """Resolve `y` or `groups` to column names and keys.

    A Dask series that is not a column of the frame is added to `attached`.
    """
    if isinstance(data, dd.DataFrame):
        return name_columns(data, given, role, attached)
    require_table(data)
    is_label = isinstance(data, pd.DataFrame) and isinstance(given, tuple) and given in data.columns
    is_list = isinstance(given, list | tuple) and not is_label
    names = [] if given is None else list(given) if is_list else [given]
    if is_in_memory(data):
        names = [column_with(data, each) if is_values(each) else each for each in names]
    if not all(isinstance(name, str | int | tuple | Key) for name in names):
        raise TypeError(
            f"{role} must be a column's name, or a list of names. A plan cannot keep values that "
            "are not in the table, so make them a column."
        )
    if isinstance(data, Dataset):
        names = list(map(data._source.resolve, names))
    return list(dict.fromkeys(names))


def is_values(given: Any) -> bool:
    """Tell whether an argument is an array or series in memory, and not a column's name."""
    return not is_dask_collection(given) and (
        isinstance(given, pa.Array | pa.ChunkedArray) or len(getattr(given, "shape", ())) == 1
    )


def column_with(table: Any, values: Any) -> Hashable | None:
    """Return the name of an in-memory table's column that equals `values`, or None."""
    source, given = memory_source(table), plain_series(values)
    if len(given) != source.rows:
        return None
    own = getattr(values, "name", None)
    for name in [own] if own in source.stored_columns else source.stored_columns:
        column = source.series(name)
        # Compare the first rows first, which rules out most columns cheaply.
        if all(
            _are_equal(column.iloc[rows], given.iloc[rows]) for rows in (slice(100), slice(None))
        ):
            return name
    return None


def plain_series(values: Any) -> pd.Series:
    """Return the values of any array or series in pandas."""
    if not isinstance(values, pd.Series | pd.Index) and hasattr(values, "to_pandas"):
        return values.to_pandas()
    return pd.Series(values)


def _are_equal(one: pd.Series, other: pd.Series) -> bool:
    first, second = (
        pd.Index(each.to_numpy(object, na_value=None), object) for each in (one, other)
    )
    return bool(first.equals(second))
