"""Adapt frames, arrays and lists in memory, so that `split` runs the same code as on lazy data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from dasksplit._base.errors import SplitError
from dasksplit._columns.key import Key, keys_among
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._sources.arguments import is_values, plain_series
from dasksplit._sources.memory import MemorySource, PandasSource
from dasksplit._sources.selections import selections_of
from dasksplit._sources.tables import is_in_memory, memory_source
from dasksplit._splitters.data import DataToSplit


def row_count(data: Any) -> int:
    """Count the rows of an array, sparse matrix, frame or list."""
    shape = getattr(data, "shape", None)
    if not shape and not hasattr(data, "__len__"):
        raise TypeError(f"X must be a frame, an array or a list, not a {type(data).__name__}.")
    return int(shape[0]) if shape else len(data)


def memory_data(
    X: Any, y: Any, groups: Any, used: set[str], own_columns: list[Hashable], missing: str
) -> DataToSplit:
    """Gather what a splitter reads into a source with one partition.

    `used` says which of "y" and "groups" the splitter uses. `own_columns` lists the columns of `X`
    that its parameters name.
    """
    if any(is_dask_collection(given) for given in (y, groups)):
        raise TypeError("y and groups can be Dask collections only if X is a Dask DataFrame.")
    lengths = {} if X is None else {"X": row_count(X)}
    names: dict[str, list[Hashable]] = {"y": [], "groups": []}
    arrays: dict[str, list[pd.Series]] = {}
    for role, given in (("y", y), ("groups", groups)):
        if given is None:
            continue
        if (named := names_in(X, given, role)) is None:
            lengths[role] = row_count(given)
        if role in used:
            names[role], arrays[role] = named or [], _columns(given) if named is None else []
    columns = _columns_of(X, [*own_columns, *names["y"], *names["groups"]])
    for role, values in arrays.items():
        for at, column in enumerate(values):
            name = role if at == 0 else f"{role}[{at}]"
            names[role].append(f"{name} (given)" if name in columns else name)
            columns[names[role][-1]] = column
    if len(set(lengths.values())) > 1:
        raise SplitError(f"The inputs have inconsistent numbers of samples: {lengths}.")
    if not lengths and "groups" not in used:
        raise SplitError("The 'X' parameter should not be None.")
    index = pd.RangeIndex(next(iter(lengths.values()), 0))
    frame = pd.DataFrame({name: values.set_axis(index) for name, values in columns.items()}, index)
    source = PandasSource(frame).in_partitions(np.array([len(frame)]))
    source.selections = selections_of(X)
    return DataToSplit(source, names["y"], names["groups"], missing, True, is_arrays=True)


def located_rows(data: DataToSplit, rule: Rule) -> LocatedRows:
    """Locate all rows of data that `memory_data` has gathered."""
    assert isinstance(data.source, PandasSource)
    (located,) = data.source.locate(rule, rule.inputs(data.source.info, [], "error"))
    return located


def names_in(X: Any, given: Any, role: str) -> list[Hashable] | None:
    """Return the columns or keys that an argument names, or None if it has a value for each row."""
    items = given if isinstance(given, list) else [given]
    if role == "y" and any(key.identifiers for key in keys_among(items[:1])):
        raise TypeError("linked(...) names groups, not y. Pass it as groups=.")
    if isinstance(given, str | Key):
        return [given]
    if not hasattr(given, "__len__"):
        raise TypeError(f"{role} must be a column's name, or a value for each row; got {given!r}.")
    if not (isinstance(given, list) and given and is_in_memory(X)) or is_values(given, X):
        return None
    has = _source_of(X).info.has
    return (
        given if all(isinstance(n, Key) or (isinstance(n, str) and has(n)) for n in given) else None
    )


def _source_of(X: Any) -> MemorySource:
    """Return `X` as a source. Columns that share a name cannot be looked up, and are left out."""
    if isinstance(X, pd.DataFrame) and not X.columns.is_unique:
        X = X.loc[:, ~X.columns.duplicated(keep=False)]
    return memory_source(X)


def _columns_of(X: Any, names: list[Hashable]) -> dict[Hashable, pd.Series]:
    """Return the columns of `X` that hold these columns, fields and keys."""
    if not names:
        return {}
    if not is_in_memory(X) and hasattr(X, "__arrow_c_stream__") and len(X.shape) == 2:
        X = pa.table(X)
    if not is_in_memory(X):
        raise SplitError(f"The column {names[0]!r} can only be looked up if X is a DataFrame.")
    source = _source_of(X)
    source.require(names)
    return {name: source.series(name) for name in source.stored_names(names)}


def _columns(given: Any) -> list[pd.Series]:
    """Convert a one- or two-dimensional array-like to a list of pandas Series, one per column."""
    if isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return [pd.Series(given)]
    if is_values(given, None) and (
        isinstance(given, pa.Array | pa.ChunkedArray) or hasattr(given, "to_arrow")
    ):
        return [plain_series(given)]
    if not isinstance(given, pd.DataFrame):
        values = np.asarray(given)
        if values.dtype.kind in "SU" and isinstance(given, list):
            # NumPy would turn a NaN among strings into the string "nan".
            values = np.array(given, object)
        given = pd.DataFrame(values.astype(object) if values.dtype.kind in "SU" else values)
    return [column for _, column in given.items()]
