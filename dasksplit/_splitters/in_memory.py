"""Let pandas, NumPy and lists go through the same counts and rules as Dask frames."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from dasksplit._base.errors import SplitError, unknown_column
from dasksplit._engine.source import MemorySource
from dasksplit._keys.linked import Linked
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._splitters.data import DataToSplit


def row_count(data: Any) -> int:
    """Count the rows of an array, sparse matrix, frame or list."""
    shape = getattr(data, "shape", None)
    if not shape and not hasattr(data, "__len__"):
        raise TypeError(f"X must be a frame, an array or a list, not a {type(data).__name__}.")
    return int(shape[0]) if shape else len(data)


def memory_data(
    X: Any, y: Any, groups: Any, used: set[str], own_columns: list[Hashable]
) -> DataToSplit:
    """Gather the arguments named in `used`, and the columns of `X` that the splitter names."""
    if any(is_dask_collection(given) for given in (y, groups)):
        raise TypeError("y and groups can be Dask collections only if X is a Dask DataFrame.")
    columns = {name: _column_of(X, name) for name in own_columns}
    taken = [*own_columns, *(groups.columns if isinstance(groups, Linked) else ())]
    lengths = {} if X is None else {"X": row_count(X)}
    names: dict[str, list[Hashable]] = {"y": [], "groups": []}
    for role, given in (("y", y), ("groups", groups)):
        if given is None:
            continue
        if isinstance(given, Linked):
            if role == "y":
                raise TypeError("linked(...) names groups, not y. Pass it as groups=.")
            names[role] = list(given.columns) if role in used else []
            columns |= {name: _column_of(X, name) for name in names[role]}
            continue
        if not isinstance(given, str) and not hasattr(given, "__len__"):
            raise TypeError(
                f"{role} must be a column's name, or a value for each row; got {given!r}."
            )
        named = _named_columns(X, given)
        lengths[role] = row_count(given if named is None else X)
        for at, values in enumerate((named or _columns(given)) if role in used else ()):
            name = role if at == 0 else f"{role}[{at}]"
            names[role].append(f"{name} (given)" if name in taken else name)
            columns[names[role][-1]] = values
    if len(set(lengths.values())) > 1:
        raise SplitError(f"The inputs have inconsistent numbers of samples: {lengths}.")
    if not lengths and "groups" not in used:
        raise SplitError("The 'X' parameter should not be None.")
    index = pd.RangeIndex(next(iter(lengths.values()), 0))
    frame = pd.DataFrame({name: values.set_axis(index) for name, values in columns.items()}, index)
    return DataToSplit(MemorySource(frame), names["y"], names["groups"], "error", y_is_target=True)


def located_rows(data: DataToSplit, rule: Rule) -> LocatedRows:
    """Locate all rows of data in memory."""
    scan, inputs = data.source.scan(None), rule.inputs(data.source.info, [], "error")
    (located,) = rule.walk(scan.blocks(scan.parts[0]), 0, inputs)
    return located


def _column_of(X: Any, name: Hashable) -> pd.Series:
    if not isinstance(X, pd.DataFrame) and hasattr(X, "__arrow_c_stream__") and len(X.shape) == 2:
        table = pa.table(X)
        if name not in table.column_names:
            raise unknown_column(name, table.column_names)
        return pd.Series(pd.arrays.ArrowExtensionArray(table[name]))
    if not isinstance(X, pd.DataFrame):
        raise SplitError(f"The column {name!r} can only be looked up if X is a DataFrame.")
    if name in X.columns:
        return X[name]
    if name in X.index.names:
        return X.index.get_level_values(name).to_series()
    raise unknown_column(name, list(X.columns))


def _named_columns(X: Any, given: Any) -> list[pd.Series] | None:
    if isinstance(given, str):
        return [_column_of(X, given)]
    # A list with an item for each row is values, as in scikit-learn.
    could_be_names = (
        isinstance(X, pd.DataFrame) and isinstance(given, list) and len(given) != len(X)
    )
    if could_be_names and given and all(isinstance(n, str) and n in X.columns for n in given):
        return [X[name] for name in given]
    return None


def _columns(given: Any) -> list[pd.Series]:
    if isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return [pd.Series(given)]
    if not isinstance(given, pd.DataFrame):
        values = np.asarray(given)
        if values.dtype.kind in "SU" and isinstance(given, list):
            # NumPy would turn a NaN among strings into the string "nan".
            values = np.array(given, object)
        given = pd.DataFrame(values.astype(object) if values.dtype.kind in "SU" else values)
    return [column for _, column in given.items()]
