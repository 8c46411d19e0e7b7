"""Sinks, each of which writes a table to one file in its format: Parquet, Arrow or text."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dasksplit._storage.json_lines import as_json_lines

_SAMPLE_ROWS = 4096
# Newer versions of Arrow end a page after 20,000 rows, long before it reaches its 1 MB limit.
_LONG_PAGES = (
    {"max_rows_per_page": 2**17}
    if "max_rows_per_page" in inspect.signature(pq.write_table).parameters
    else {}
)


class Sink(ABC):
    """Writes files in one format."""

    extension: str
    separator: str | None = None
    quotes: str | None = None

    @abstractmethod
    def write(self, table: pa.Table, stream: Any) -> None:
        """Write a whole file."""


@dataclass
class ParquetSink(Sink):
    """Writes Parquet, with Snappy and dictionary encoding only for columns that benefit."""

    int96: bool = False
    extension = "parquet"

    def write(self, table: pa.Table, stream: Any) -> None:
        sample = table.slice(0, _SAMPLE_ROWS)
        noise = {name for name in table.column_names if _is_noise(sample[name])}
        # Snappy would have found the repeats of such wide values, so they need no second look.
        distinct = {n for n in noise if sample[n].type.bit_width == 64 and not sample[n].null_count}
        repetitive = [n for n in table.column_names if n not in distinct and _repeats(sample[n])]
        compression: Any = "snappy"
        statistics: Any = True
        # Per-column settings need the name of every leaf column. Only in a flat table are those
        # simply the column names.
        if all(_is_flat(kind) for kind in table.schema.types):
            compression = {n: "none" if n in noise else "snappy" for n in table.column_names}
            # Statistics are not written for float columns with no order, where they would not help
            # a reader skip files.
            unordered = {name for name in noise if _floats_in_no_order(sample[name])}
            statistics = [name for name in table.column_names if name not in unordered]
        pq.write_table(
            table,
            stream,
            # Trying dictionary encoding on columns without repeats would double the write time.
            use_dictionary=repetitive,
            compression=compression,
            use_deprecated_int96_timestamps=self.int96,
            write_statistics=statistics,
            row_group_size=2**20,
            write_batch_size=2**13 if table.get_total_buffer_size() < 2**10 * len(table) else None,
            **_LONG_PAGES,
        )


def _is_flat(kind: pa.DataType) -> bool:
    return not getattr(kind, "storage_type", kind).num_fields


def _is_noise(sample: pa.ChunkedArray) -> bool:
    """Tell whether a column is numeric, and Snappy shrinks it by 2% at most."""
    if not (pa.types.is_floating(sample.type) or pa.types.is_integer(sample.type)):
        return False
    values = sample.drop_null().to_numpy().tobytes()
    return bool(pa.compress(values, "snappy").size >= 0.98 * len(values))


def _floats_in_no_order(sample: pa.ChunkedArray) -> bool:
    """Tell whether a column holds floats that rise about as often as they fall."""
    if not pa.types.is_floating(sample.type):
        return False
    values = sample.to_numpy()
    return bool(0.25 < np.count_nonzero(values[1:] > values[:-1]) / len(values) < 0.75)


def _repeats(sample: pa.ChunkedArray) -> bool:
    """Tell whether a column has few enough distinct values to benefit from a dictionary."""
    if pa.types.is_dictionary(sample.type):
        return True
    try:
        return bool(len(pc.unique(sample)) < len(sample) // 2)
    except pa.ArrowNotImplementedError:
        return False


class ArrowSink(Sink):
    """Writes Arrow IPC files, uncompressed so that they can be memory-mapped."""

    extension = "arrow"

    def write(self, table: pa.Table, stream: Any) -> None:
        options = pa.ipc.IpcWriteOptions(unify_dictionaries=True, use_threads=False)
        with pa.ipc.new_file(stream, table.schema, options=options) as writer:
            writer.write_table(table)


@dataclass
class TextSink(Sink):
    """Writes CSV or JSON Lines from records that are already formatted.

    The table has one column, which holds whole records with their line endings. The column's name
    is the header line, or is empty if there is no header.
    """

    separator: str | None = ","  # JSON Lines has none.
    quotes: str | None = None  # The quoting style, if all records use the same one.

    def __post_init__(self) -> None:
        self.extension = {None: "jsonl", "\t": "tsv"}.get(self.separator, "csv")

    def write(self, table: pa.Table, stream: Any) -> None:
        stream.write(table.column_names[0].encode())
        for records in filter(len, table.column(0).chunks):
            stream.write(memoryview(joined(records)))


@dataclass
class JsonSink(TextSink):
    """Writes JSON Lines from a table of typed columns."""

    separator: str | None = None

    def write(self, table: pa.Table, stream: Any) -> None:
        super().write(as_json_lines(table), stream)


def joined(records: pa.Array) -> pa.Buffer:
    """Return the concatenated text of a `large_string` array, without copying it."""
    _, offsets, data = records.buffers()
    ends = np.frombuffer(offsets, np.int64, len(records) + 1, 8 * records.offset)
    return data[int(ends[0]) : int(ends[-1])]
