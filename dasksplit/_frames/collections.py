"""Inspect Dask collections, and build new ones from task graphs.

Higher layers call these functions, so that they need not use Dask's private API themselves.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import cache
from typing import Any, TypeAlias

import dask
import dask.array as da
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import has_known_categories
from dask.highlevelgraph import HighLevelGraph

from dasksplit._base.errors import SplitError, warn
from dasksplit._engine.tasks import Graph

Collection: TypeAlias = dd.DataFrame | dd.Series | dd.Index
SUPPORTED_DASK = "2025.2.0", "2026.11.0"


def private_api() -> Any:
    """Import and return `internals`, or raise if this Dask version lacks a name that it uses."""
    try:
        from dasksplit._frames import internals
    except (ImportError, AttributeError) as error:
        oldest, newest = SUPPORTED_DASK
        raise SplitError(
            f"Lazy frames need Dask {oldest} to {newest}, and {dask.__version__} lacks a name that "
            f'they use ({error}). Install "dask<={newest}", or a newer dasksplit. Data in memory '
            "and saved plans work without it."
        ) from error
    _warn_once_if_newer(dask.__version__)
    return internals


@cache
def _warn_once_if_newer(installed: str) -> None:
    newest = SUPPORTED_DASK[1]
    found, tested = ([int(n) for n in re.findall(r"\d+", v)[:3]] for v in (installed, newest))
    if found > tested:
        warn(
            f"Dask {installed} is newer than {newest}, the newest that dasksplit was tested with. "
            "Lazy frames rely on Dask's internals. If they fail, upgrade dasksplit or install "
            f'"dask<={newest}".'
        )


def columns_used(series: Collection) -> set[Hashable]:
    """Name the columns of its frame that a series is computed from."""
    return set(private_api().columns_used(series))


def with_columns(frame: dd.DataFrame, columns: dict[Hashable, Collection]) -> dd.DataFrame:
    """Add columns that have the same rows as the frame. Their names need not be strings."""
    return private_api().with_columns(frame, columns)


def has_unknown_categories(empty: pd.Series) -> bool:
    """Tell whether a column is categorical, with categories that Dask has not unified."""
    return isinstance(empty.dtype, pd.CategoricalDtype) and not has_known_categories(empty)


def graph_frame(name: str, tasks: Graph, meta: Any, npartitions: int) -> Any:
    """Return the lazy frame or series whose i-th partition is the task ``(name, i)``."""
    return private_api().graph_frame(name, tasks, meta, npartitions)


def graph_array(name: str, tasks: Graph, chunks: tuple[Any, ...], dtype: Any) -> da.Array:
    """Return the lazy array whose blocks are the tasks ``(name, i, ...)``."""
    return da.Array(HighLevelGraph({name: tasks}, {name: set()}), name, chunks, dtype=dtype)
