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

from dasksplit._engine.source import Source
from dasksplit._frames.source import Attached, FrameSource, require_frame
from dasksplit._rules.rule import Rule
from dasksplit._sources.dataset import Dataset, open_dataset
from dasksplit._sources.lazy_frames import LazyFrameSource
from dasksplit._sources.memory import ArrowTableSource, MemorySource, PandasSource
from dasksplit._sources.selections import selections_of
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
    else:
        source = LazyFrameSource(data, needed) if is_lazy_frame(data) else memory_source(data)
        source.selections = selections_of(data)
    positions = rule.by_position if rule else None
    return source.in_partitions(positions.lengths) if positions else source


def as_frame(data: Table, rule: Rule | None = None) -> dd.DataFrame:
    """Return any table as a Dask frame, to which `rule` can be applied."""
    if isinstance(data, dd.DataFrame):
        require_frame(data)
        return data
    return lazy_frame(as_source(data, rule=rule), rule)


def for_predictions(data: Table) -> Table:
    """Return the data, after checking that results for its rows can be paired with them later."""
    if not is_lazy_frame(data):
        return data
    source = LazyFrameSource(data, None, runs_again=False)
    source.require_order_of(data)
    return Dataset(source)


def require_table(data: Any, role: str = "The data") -> None:
    """Refuse anything that is not a table."""
    if is_table(data):
        return
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    fix = " For SQL engines, join with plan.to_frame()."
    if library == "pyiceberg":
        fix = " Pass it to open_dataset first."
    elif is_dask_collection(data) or hasattr(data, "__array__"):
        fix = " Convert it to a frame with named columns."
    raise TypeError(
        f"{role} must be a Dask, pandas or Polars DataFrame, a Polars LazyFrame, an Arrow table, a "
        f"Dataset, or a path or URL, not a {library} {kind}.{fix}"
    )
