"""Converts a table into Dask arrays that estimators can take without further preparation."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._columns.fields import stored_names
from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import FrameSource
from dasksplit._models.data.features import feature_names, is_number, matrix_type, stack_blocks
from dasksplit._models.data.lists import list_lengths, require_same_width, spread_lists
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule
from dasksplit._sources.tables import Table, as_frame
from dasksplit._splitters.data import DataToSplit, count_rows


def to_arrays(
    frame: Table, features: Sequence[Hashable], y: Hashable | list[Hashable] | None = None
) -> da.Array | tuple[da.Array, da.Array]:
    """Return aligned Dask arrays with known chunk sizes and no empty block.

    Finding the chunk sizes takes one pass that counts the rows. The arrays themselves are lazy.

    Parameters
    ----------
    frame : table
        A Dask frame, such as one side of a split. It may also be a `Dataset`, a path or URL, a
        pandas or Polars DataFrame, a Polars LazyFrame, or an Arrow table.
    features : list of str
        The feature columns, which hold numbers or equally long lists of them. Nulls become NaN. A
        name may refer to a field of a struct or JSON object, such as ``"meta.size"``.
    y : str or list of str, optional
        The name of the label column or field. A list of numeric ones gives a matrix.

    Returns
    -------
    X : dask.array.Array
        The features, as a two-dimensional array of floats.
    y : dask.array.Array
        The labels, with the same row chunks as `X`. It is returned only if `y` is given.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import dasksplit as ds
    >>> df = dd.from_dict({"a": range(6), "y": [0, 1] * 3}, npartitions=3)
    >>> X, y = ds.to_arrays(df[df.a > 1], ["a"], "y")
    >>> X.chunks, y.chunks
    (((2, 2), (1,)), ((2, 2),))
    """
    frame = as_frame(frame)
    names = feature_names(features, frame)
    if not isinstance(y, str | int | list | None):
        raise TypeError("In to_arrays, y must be the name of a column, or a list of names.")
    labels = [] if y is None else feature_names(y if isinstance(y, list) else [y], frame)
    source = FrameSource(frame[stored_names([*names, *labels], frame.columns)])
    # X and y may be computed separately, and must still line up. A rule with a position locator
    # gives them the same checks as a split by row position.
    locator = count_rows(DataToSplit(source, [], [], "error")).locator
    broadcast = Broadcast(Rule([locator], []))

    def array(columns: list[Hashable], dtype: np.dtype[Any], width: int | None) -> da.Array:
        inputs = broadcast.value.inputs(source.info, columns, "error")
        step = partial(_values, columns if width else columns[0], width, dtype, inputs)
        graph, keys = source.tasks("values", step, [*columns, *inputs.columns], broadcast)
        return stack_blocks(graph, dict(zip(keys, locator.lengths, strict=True)), dtype, width)

    def matrix(columns: list[Hashable]) -> da.Array:
        lengths = list_lengths(source, columns)
        width = sum(lengths.get(name, 1) for name in columns)
        return array(columns, matrix_type(source.meta_of(columns)), width)

    X = matrix(names)
    if y is None:
        return X
    if isinstance(y, list):
        return X, matrix(labels)
    label = source.meta_of(labels)[y].dtype
    return X, array(
        labels, np.dtype(getattr(label, "numpy_dtype", label) if is_number(label) else object), None
    )


def _values(
    columns: Any,
    width: int | None,
    dtype: np.dtype[Any],
    inputs: Inputs,
    blocks: Iterable[Block],
    partition: int,
    rule: Rule,
) -> Array:
    """Return one partition as an array: 2-D if `columns` is a list, and 1-D if it is one name."""
    (located,) = rule.walk(blocks, partition, inputs)
    assert isinstance(located.block, PandasBlock)
    values = located.block.select(columns if isinstance(columns, list) else [columns])[columns]
    if width:
        values = spread_lists(values)
        require_same_width(values.shape[1], width)
        return np.ascontiguousarray(values.astype(dtype))
    if dtype.kind != "f" and values.isna().any():
        raise SplitError(f"The label {columns!r} has nulls. Drop those rows first, with dropna.")
    return np.asarray(values.astype(dtype))
