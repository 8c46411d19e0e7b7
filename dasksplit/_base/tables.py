"""Select rows from Arrow tables, whatever their column types and number of chunks."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array


def take_rows(table: pa.Table, rows: Array) -> pa.Table:
    """Select rows by position. Unlike Arrow's `take`, this also supports view types."""
    if not len(rows):
        return table.slice(0, 0)
    is_chunked = table.num_columns == 1 and table.column(0).num_chunks > 1
    if is_chunked and (np.diff(rows) >= 0).all():
        return _take_by_chunk(table, rows)
    try:
        return pc.take(table, rows, boundscheck=False)
    except pa.ArrowNotImplementedError:
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_tables(table.slice(run[0], len(run)) for run in runs).combine_chunks()


def _take_by_chunk(table: pa.Table, ascending: Array) -> pa.Table:
    """Select rows from each chunk separately.

    This serves tables whose one column holds the records of a text file. Arrow's `take` would first
    concatenate all chunks, and would repeat that copy for every fold.
    """
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    parts = np.split(ascending, ascending.searchsorted(starts[1:-1]))
    return pa.concat_tables(
        take_rows(pa.table(batch), rows - start)
        for batch, rows, start in zip(batches, parts, starts, strict=False)
        if len(rows)
    )
