"""How rows are written to one file."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_SAMPLE_ROWS = 4096
# Newer Arrow ends a page at 20,000 rows, long before its megabyte is full.
_LONG_PAGES = (
    {"max_rows_per_page": 2**17}
    if "max_rows_per_page" in inspect.signature(pq.write_table).parameters
    else {}
)


class Sink(ABC):
    """A file format."""

    extension: str
    separator: str | None = None
    quotes: str | None = None

    @abstractmethod
    def write(self, table: pa.Table, stream: Any) -> None:
        """Write a whole file."""


@dataclass
class ParquetSink(Sink):
    """Parquet, with Snappy and dictionaries for the columns that gain by them."""

    int96: bool = False
    extension = "parquet"

    def write(self, table: pa.Table, stream: Any) -> None:
        sample = table.slice(0, _SAMPLE_ROWS)
        repetitive = [name for name in table.column_names if _repeats(sample[name])]
        compression: Any = "snappy"
        statistics: Any = True
        # Choosing by column needs the names of all leaves, which only a flat table gives away.
        if all(_is_flat(kind) for kind in table.schema.types):
            noise = {name for name in table.column_names if _is_noise(sample[name])}
            compression = {n: "none" if n in noise else "snappy" for n in table.column_names}
            # No reader skips a file by the extremes of floats that are in no order.
            unordered = {name for name in noise if _floats_in_no_order(sample[name])}
            statistics = [name for name in table.column_names if name not in unordered]
        pq.write_table(
            table,
            stream,
            # Trying a dictionary on columns without repeats would double the time.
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
    if not (pa.types.is_floating(sample.type) or pa.types.is_integer(sample.type)):
        return False
    values = sample.drop_null().to_numpy().tobytes()
    return bool(pa.compress(values, "snappy").size >= 0.98 * len(values))


def _floats_in_no_order(sample: pa.ChunkedArray) -> bool:
    if not pa.types.is_floating(sample.type):
        return False
    values = sample.to_numpy()
    return bool(0.25 < np.count_nonzero(values[1:] > values[:-1]) / len(values) < 0.75)


def _repeats(sample: pa.ChunkedArray) -> bool:
    if pa.types.is_dictionary(sample.type):
        return True
    try:
        return bool(len(pc.unique(sample)) < len(sample) // 2)
    except pa.ArrowNotImplementedError:
        return False


class ArrowSink(Sink):
    """Arrow's IPC file format, uncompressed so that it can be mapped into memory."""

    extension = "arrow"

    def write(self, table: pa.Table, stream: Any) -> None:
        options = pa.ipc.IpcWriteOptions(unify_dictionaries=True, use_threads=False)
        with pa.ipc.new_file(stream, table.schema, options=options) as writer:
            writer.write_table(table)


@dataclass
class TextSink(Sink):
    """Text, from a table whose one column holds whole records and is named by any header."""

    separator: str | None = ","  # JSON Lines has none.
    quotes: str | None = None  # How the records quote cells, if all do so alike.

    def __post_init__(self) -> None:
        self.extension = {None: "jsonl", "\t": "tsv"}.get(self.separator, "csv")

    def write(self, table: pa.Table, stream: Any) -> None:
        stream.write(table.column_names[0].encode())
        for records in filter(len, table.column(0).chunks):
            stream.write(memoryview(joined(records)))


def joined(records: pa.Array) -> pa.Buffer:
    """Return the text of a run of records, without a copy."""
    _, offsets, data = records.buffers()
    ends = np.frombuffer(offsets, np.int64, len(records) + 1, 8 * records.offset)
    return data[int(ends[0]) : int(ends[-1])]
