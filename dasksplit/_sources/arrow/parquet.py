"""Read Parquet files by row groups, and convert them to one common schema."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.pooling import pool
from dasksplit._base.settings import setting
from dasksplit._sources.arrow.parquet_batches import read_batches
from dasksplit._sources.arrow.schemas import (
    RangeColumn,
    common_schema,
    conform,
    in_blocks,
    without_range,
)
from dasksplit._sources.base import FileSource, Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._storage.footers import with_footer
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import ParquetSink


@dataclass(frozen=True)
class RowGroups:
    """One partition: consecutive row groups of one file."""

    file: DataFile
    numbers: list[int]
    first_row: int
    rows: int
    int96: list[str]  # The columns that hold INT96, Spark's legacy timestamp type.
    index: RangeColumn | None


@dataclass(frozen=True)
class Footer:
    """The schema and the pieces of a file, as read from its footer."""

    schema: pa.Schema
    pieces: list[RowGroups]
    only_int96: bool  # Whether the file has no timestamps other than INT96.


class ParquetSource(FileSource):
    """Parquet files. A partition is a run of row groups of about `dasksplit.block-size`."""

    format = "Parquet"
    format_names = ("parquet",)
    suffixes = (".parquet", ".parq", ".pq")
    signatures = (b"PAR1",)

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(location, files, options)
        schemas: list[tuple[pa.Schema, bool]] = []
        all_int96 = True
        for footer in self._for_each_file(partial(read_footer, setting("block-size"))):
            same = schemas and footer.schema.equals(schemas[-1][0], check_metadata=True)
            schemas.append((schemas[-1][0] if same else footer.schema, footer.pieces[0].rows > 0))
            self.pieces += footer.pieces
            all_int96 &= footer.only_int96
        self._as_int96 = all_int96 and any(piece.int96 for piece in self.pieces)
        self.sink = ParquetSink(int96=self._as_int96)
        self._describe(common_schema(files, schemas))

    def may_round_times(self) -> set[str]:
        # Spark's INT96 timestamps are read in nanoseconds, though they hold only microseconds.
        return set() if self._as_int96 else {name for p in self.pieces for name in p.int96}

    def is_same_table(self, file: DataFile) -> bool:
        footer = read_footer(setting("block-size"), file)
        return footer.pieces[0].rows > 0 and self._names_in_files() <= set(footer.schema.names)

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        return partial(read_row_groups, self._schema_of(columns), self._as_int96, block_size)


def read_footer(block_size: int, file: DataFile) -> Footer:
    """Read a file's schema, and group its row groups into pieces of about `block_size`."""
    with file.reading(), file.location.open("rb") as stream:
        parquet = pq.ParquetFile(stream)
        schema, metadata = parquet.schema_arrow, parquet.metadata
    schema = with_footer(schema, metadata)
    schema, index = without_range(schema, metadata.num_rows)

    leaves = [metadata.schema.column(at) for at in range(metadata.num_columns)]
    old_times, lossy, only_int96 = [], [], True
    for leaf in leaves:
        stored_as = leaf.physical_type
        if stored_as == "INT96":
            old_times.append(f"{leaf.path}.")
        elif stored_as == "INT64":
            only_int96 = only_int96 and leaf.logical_type.type != "TIMESTAMP"
        elif stored_as == "FIXED_LEN_BYTE_ARRAY" and leaf.converted_type == "INTERVAL":
            lossy.append(leaf.path)
    names = schema.names if old_times else []
    int96 = [name for name in names if any(path.startswith(f"{name}.") for path in old_times)]
    if lossy:
        warn(f"Arrow has no INTERVAL type, so {listed(lossy)} will be written as raw bytes.")

    runs: list[list[int]] = [[]]
    bounds, size = [0, 0], 0
    for at in range(metadata.num_row_groups):
        group = metadata.row_group(at)
        if not group.num_rows:
            continue
        # Dictionary and run-length encoding make the stored size far smaller than the size in
        # memory, so assume at least 8 bytes a value.
        group_size = max(group.total_byte_size, 8 * group.num_rows * len(leaves))
        if runs[-1] and size + group_size > block_size:
            runs.append([])
            bounds.append(bounds[-1])
            size = 0
        runs[-1].append(at)
        size += group_size
        bounds[-1] += group.num_rows
    pieces = [
        RowGroups(file, run, first, end - first, int96, index)
        for run, first, end in zip(runs, bounds, bounds[1:], strict=False)
    ]
    return Footer(schema, pieces, only_int96)


def read_row_groups(
    schema: pa.Schema, as_int96: bool, block_size: int, piece: RowGroups
) -> Iterator[tuple[pa.Table, None]]:
    """Yield a piece in tables that take about `block_size` in memory."""
    if piece.rows:
        with piece.file.reading(), piece.file.location.open("rb") as stream:
            tables = _tables(stream, schema, as_int96, block_size, piece)
            yield from ((table, None) for table in in_blocks(tables, block_size))


def _tables(
    stream: Any, schema: pa.Schema, as_int96: bool, block_size: int, piece: RowGroups
) -> Iterator[pa.Table]:
    old_times = [name for name in piece.int96 if name in schema.names]
    row, remote = piece.first_row, not piece.file.location.local
    pairs = read_batches(stream, piece.numbers, schema.names, old_times, block_size, remote)
    if not old_times:  # Join small batches first, because the work below has a cost for each.
        batches = (batch for batch, _ in pairs)
        pooled = pool(batches, _joined, pa.RecordBatch.get_total_buffer_size, block_size // 2)
        pairs = ((table, None) for table in pooled)
    for batch, coarse in pairs:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        if piece.index:
            columns[piece.index.name] = piece.index.values(row, batch.num_rows)
        row += batch.num_rows
        fitted = schema
        for name, column in _beyond_nanoseconds(batch, coarse).items() if old_times else ():
            if not as_int96:
                raise SplitError(
                    f"Column {name!r} of {piece.file.location} has INT96 times outside the "
                    "years 1678 to 2261, and the source also has timestamps of another kind. No "
                    "Parquet writer keeps both. Write the source with one kind of timestamp."
                )
            at = schema.get_field_index(name)
            columns[name], fitted = column, fitted.set(at, schema[at].with_type(column.type))
        yield conform(columns, fitted, batch.num_rows, piece.file)


def _joined(batches: list[pa.RecordBatch]) -> pa.Table:
    # Unlike `concat_tables`, this keeps the number of rows if no column of the file is read.
    return pa.Table.from_batches(batches)


def _beyond_nanoseconds(fine: pa.RecordBatch, coarse: pa.RecordBatch) -> dict[str, pa.Array]:
    """Return, in microseconds, the INT96 columns that silently overflow in nanoseconds."""
    wrapped = {}
    for name, column in zip(coarse.schema.names, coarse.columns, strict=True):
        try:
            pc.cast(column, fine[name].type)
        except pa.ArrowInvalid:
            wrapped[name] = column
    return wrapped
