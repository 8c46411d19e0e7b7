"""Read Parquet row groups in batches of bounded size in memory, whatever their encoding."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_BUFFER = 2**20
_FEW_ROWS = 256
_FEW_BATCHES = 16


def read_batches(
    stream: Any,
    row_groups: list[int],
    names: list[str],
    old_times: list[str],
    block_size: int,
    remote: bool,
) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch | None]]:
    """Yield batches of the named columns.

    `old_times` names the INT96 columns. Each batch comes with a second one that has those columns
    in microseconds, or with None if there are no such columns.
    """
    # With a buffer, the reader holds a page of each column and not the whole row group.
    buffer = 0 if remote else _BUFFER // 16
    parquet = pq.ParquetFile(
        stream, buffer_size=buffer, pre_buffer=False, page_checksum_verification=True
    )
    metadata, present = parquet.metadata, set(parquet.schema_arrow.names)
    held = [name for name in names if name in present]
    paths, wanted = parquet.reader.column_paths, set(held)
    leaves = [at for at, path in enumerate(paths) if path[0] in wanted]
    widest_row = max(_row_bytes(stream, metadata, at, leaves, block_size) for at in row_groups)
    rows = max(1, int(block_size / max(widest_row, 8)))
    fits = sum(metadata.row_group(at).total_byte_size for at in row_groups) <= block_size

    def batches(columns: list[str], unit: str) -> Iterator[pa.RecordBatch]:
        reader = parquet
        if remote or not fits or unit != "ns":
            reader = pq.ParquetFile(
                stream,
                metadata=metadata,
                coerce_int96_timestamp_unit=unit,
                # Without a buffer, each column of a row group is read whole.
                buffer_size=0 if fits else max(block_size // (4 * len(paths)), _BUFFER // 16),
                pre_buffer=remote and fits,
                page_checksum_verification=True,
            )
        yield from reader.iter_batches(rows, row_groups, columns, use_threads=False)

    coarse = batches(old_times, "us") if old_times else itertools.repeat(None)
    for batch in batches(held, "ns"):
        yield batch, next(coarse)


def _row_bytes(
    stream: Any, metadata: pq.FileMetaData, number: int, leaves: list[int], block_size: int
) -> float:
    """Estimate the bytes that one row of a row group takes in memory, erring on the high side."""
    group, size = metadata.row_group(number), 0.0
    for leaf in leaves:
        chunk = group.column(leaf)
        stored, values = chunk.total_uncompressed_size, chunk.num_values
        width, kind = 8.0, chunk.physical_type
        if kind == "FIXED_LEN_BYTE_ARRAY":
            width = metadata.schema.column(leaf).length
        elif kind == "BYTE_ARRAY" and "DELTA_BYTE_ARRAY" in chunk.encodings:
            # This encoding stores a shared prefix once, so each value may be as long as the column.
            width = min(stored, block_size / _FEW_ROWS)
        elif kind == "BYTE_ARRAY" and any("DICTIONARY" in name for name in chunk.encodings):
            # No value is longer than its column chunk. For a small chunk that bound is good enough:
            # reading it in a few batches is quicker than reading its dictionary first.
            small = stored * values <= _FEW_BATCHES * block_size
            width += stored if small else _longest_entry(stream, metadata, number, leaf)
        size += max(stored, width * values)
    return float(size / group.num_rows)


def _longest_entry(stream: Any, metadata: pq.FileMetaData, number: int, leaf: int) -> float:
    """Return the length of the longest value in a column chunk's dictionary.

    Reading one row is enough, because Arrow returns the whole dictionary with it.
    """
    parquet = pq.ParquetFile(
        stream, metadata=metadata, read_dictionary=[leaf], buffer_size=_BUFFER, pre_buffer=False
    )
    for batch in parquet.reader.iter_batches(1, [number], [leaf], use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if pa.types.is_dictionary(values.type) and len(values.dictionary):
            return float(pc.max(pc.binary_length(values.dictionary)).as_py())
        break
    # The first row had no value, or Arrow does not return this type as a dictionary, so guess.
    return float(min(metadata.row_group(number).column(leaf).total_uncompressed_size, 2**16))
