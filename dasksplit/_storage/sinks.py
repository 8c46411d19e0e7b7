"""How rows are written to one file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dasksplit._base.arrays import Array

_SAMPLE_ROWS = 4096


class Sink(ABC):
    """A file format."""

    extension: str
    separator: str | None = None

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
        # Choosing by column needs the names of all leaves, which only a flat table gives away.
        if all(_is_flat(kind) for kind in table.schema.types):
            compression = {
                n: "none" if _is_noise(sample[n]) else "snappy" for n in table.column_names
            }
        pq.write_table(
            table,
            stream,
            # Trying a dictionary on columns without repeats would double the time.
            use_dictionary=repetitive,
            compression=compression,
            use_deprecated_int96_timestamps=self.int96,
            row_group_size=2**20,
        )


def _is_flat(kind: pa.DataType) -> bool:
    return not getattr(kind, "storage_type", kind).num_fields


def _is_noise(sample: pa.ChunkedArray) -> bool:
    if not (pa.types.is_floating(sample.type) or pa.types.is_integer(sample.type)):
        return False
    values = sample.drop_null().to_numpy().tobytes()
    return bool(pa.compress(values, "snappy").size >= 0.98 * len(values))


def _repeats(sample: pa.ChunkedArray) -> bool:
    if pa.types.is_dictionary(sample.type):
        return True
    try:
        return bool(len(pc.unique(sample)) < len(sample) // 2)
    except pa.ArrowNotImplementedError:
        return False


@dataclass
class TextSink(Sink):
    """CSV or TSV, from a table whose one column holds whole records and is named by the header."""

    separator: str | None = ","

    def __post_init__(self) -> None:
        self.extension = "tsv" if self.separator == "\t" else "csv"

    def write(self, table: pa.Table, stream: Any) -> None:
        stream.write(table.column_names[0].encode())
        for records in table.column(0).chunks:
            _, offsets, data = records.buffers()
            ends = np.frombuffer(offsets, np.int64, len(records) + 1, 8 * records.offset)
            stream.write(memoryview(data)[ends[0] : ends[-1]])


def take_rows(table: pa.Table, rows: Array) -> pa.Table:
    """Select rows, also from columns of view types, which Arrow's `take` lacks."""
    try:
        return table.take(rows)
    except pa.ArrowNotImplementedError:
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_tables(table.slice(run[0], len(run)) for run in runs).combine_chunks()
