"""Parquet files as a source, read by row groups under one schema."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import setting
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import DataFile, hive_column, hive_fields
from dasksplit._sources.pandas_index import RangeColumn, without_range
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import ParquetSink


@dataclass(frozen=True)
class _Piece:
    file: DataFile
    row_groups: list[int]
    rows_per_block: int
    int96: list[str]  # The columns that hold Spark's old timestamps.
    first_row: int
    index: RangeColumn | None


class ParquetSource(FileSource):
    """Parquet files. A partition is a run of row groups of about `dasksplit.block-size`."""

    format = "Parquet"

    def __init__(
        self,
        location: FsPath,
        files: list[DataFile],
        given_format: str | None,
        time_format: str | None,
    ) -> None:
        super().__init__(location, files, given_format, time_format)
        union, all_int96 = SchemaUnion(), True
        footers = self._for_each_file(partial(_read_footer, setting("block-size")))
        for file, (schema, pieces, only_int96) in zip(files, footers, strict=True):
            union.add(schema, str(file.location), has_rows=bool(pieces[0].row_groups))
            self.pieces += pieces
            all_int96 &= only_int96
        self._schema = union.schema()
        for field in hive_fields(files):
            if field.name not in self._schema.names:
                self._schema = self._schema.append(field)
        self._as_int96 = all_int96 and any(piece.int96 for piece in self.pieces)
        self.sink = ParquetSink(int96=self._as_int96)
        self._describe(self._schema)

    def reader(self, columns: list[str] | None) -> Callable[[Any], Iterable[Any]]:
        schema = self._schema if columns is None else pa.schema(map(self._schema.field, columns))
        return partial(_read_piece, schema, self._as_int96)


def _read_footer(block_size: int, file: DataFile) -> tuple[pa.Schema, list[_Piece], bool]:
    with file.reading(), file.location.open("rb") as stream:
        parquet = pq.ParquetFile(stream)
        schema, metadata = parquet.schema_arrow, parquet.metadata
    if twice := sorted({name for name in schema.names if schema.names.count(name) > 1}):
        raise SplitError(f"{file.location} has several columns named {listed(twice)}. Rename them.")

    schema, index = without_range(schema, metadata.num_rows)
    leaves = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    old_times = [f"{leaf.path}." for leaf in leaves if leaf.physical_type == "INT96"]
    int96 = [name for name in schema.names if any(p.startswith(f"{name}.") for p in old_times)]
    only_int96 = not any(leaf.logical_type.type == "TIMESTAMP" for leaf in leaves)

    if lossy := [leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"]:
        warn(f"Arrow has no INTERVAL type, so {listed(lossy)} will be written as raw bytes.")

    runs: list[list[int]] = [[]]
    first_rows, rows = [0], 0
    size, widest_row = 0, 1.0
    for at in range(metadata.num_row_groups):
        group = metadata.row_group(at)
        if not group.num_rows:
            continue
        # Dictionaries and run lengths make rows look far smaller than they are in memory.
        group_size = max(group.total_byte_size, 8 * group.num_rows * len(leaves))
        widest_row = max(widest_row, group_size / group.num_rows)
        if runs[-1] and size + group_size > block_size:
            runs.append([])
            first_rows.append(rows)
            size = 0
        runs[-1].append(at)
        size += group_size
        rows += group.num_rows
    rows_per_block = max(1, int(block_size / widest_row))
    starts = zip(runs, first_rows, strict=True)
    pieces = [_Piece(file, run, rows_per_block, int96, row, index) for run, row in starts]
    return schema, pieces, only_int96


def _read_piece(
    schema: pa.Schema, as_int96: bool, piece: _Piece
) -> Iterator[tuple[pa.Table, None]]:
    if not piece.row_groups:
        return
    with piece.file.reading(), piece.file.location.open("rb") as stream:
        old_times = [name for name in piece.int96 if name in schema.names]
        coarse = _batches(stream, piece, old_times, "us")
        row = piece.first_row
        for batch in _batches(stream, piece, schema.names, "ns"):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            if piece.index:
                columns[piece.index.name] = piece.index.values(row, batch.num_rows)
            row += batch.num_rows
            fields = list(schema)
            if old_times:
                for name, column in _beyond_nanoseconds(batch, next(coarse)).items():
                    if not as_int96:
                        raise SplitError(
                            f"Column {name!r} of {piece.file.location} has INT96 times outside the "
                            "years 1678 to 2261, beside timestamps of another kind, and no Parquet "
                            "writer keeps both. Write the source with one kind of timestamp."
                        )
                    at = schema.get_field_index(name)
                    columns[name], fields[at] = column, fields[at].with_type(column.type)
            yield (
                _conform(columns, pa.schema(fields, schema.metadata), batch.num_rows, piece.file),
                None,
            )


def _batches(stream: Any, piece: _Piece, names: list[str], unit: str) -> Iterator[pa.RecordBatch]:
    parquet = pq.ParquetFile(
        stream,
        coerce_int96_timestamp_unit=unit,
        pre_buffer=not piece.file.location.local,
        page_checksum_verification=True,
    )
    held = [name for name in names if name in parquet.schema_arrow.names]
    yield from parquet.iter_batches(piece.rows_per_block, piece.row_groups, held, use_threads=False)


def _beyond_nanoseconds(fine: pa.RecordBatch, coarse: pa.RecordBatch) -> dict[str, pa.Array]:
    """Return, in microseconds, the INT96 columns that silently wrap around in nanoseconds."""
    wrapped = {}
    for name, column in zip(coarse.schema.names, coarse.columns, strict=True):
        try:
            pc.cast(column, fine[name].type)
        except pa.ArrowInvalid:
            wrapped[name] = column
    return wrapped


def _conform(
    columns: dict[str, pa.Array], schema: pa.Schema, rows: int, file: DataFile
) -> pa.Table:
    arrays = []
    for field in schema:
        column = columns.get(field.name)
        if column is None:
            in_path = field.name in file.hive
            column = hive_column(file, field, rows) if in_path else pa.nulls(rows, field.type)
        try:
            arrays.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise SplitError(
                f"Column {field.name!r} of {file.location} is {column.type}, and does not fit the "
                f"{field.type} of other files ({error}). Give it one type in all files."
            ) from None
    return pa.Table.from_arrays(arrays, schema=schema)
