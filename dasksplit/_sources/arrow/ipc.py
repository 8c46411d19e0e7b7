"""Read Arrow IPC files and streams, such as Feather files and Hugging Face datasets."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import pyarrow as pa

from dasksplit._base.settings import setting
from dasksplit._rules.rule import Rule
from dasksplit._sources.arrow.schemas import (
    RangeColumn,
    common_schema,
    conform,
    in_blocks,
    without_range,
    without_views,
)
from dasksplit._sources.base import FileSource, Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import ArrowSink, ParquetSink


@dataclass(frozen=True)
class _Piece:
    """One partition: a range of a file's record batches, or a whole stream."""

    file: DataFile
    batches: range | None  # None for a stream, which can only be read from its start.
    names: list[str]
    index: RangeColumn | None


class ArrowSource(FileSource):
    """Arrow files. A partition is about `dasksplit.block-size` of batches, or a whole stream."""

    format = "Arrow"
    format_names = ("arrow",)
    suffixes = (".arrow", ".arrows", ".feather", ".ipc")
    signatures = (b"ARROW1", b"\xff\xff\xff\xff")

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(location, files, options)
        schemas = []
        for schema, pieces in self._for_each_file(partial(_inspect_file, setting("block-size"))):
            schemas.append((schema, pieces[0].batches != range(0)))
            self.pieces += pieces
        self.sink = ArrowSink()
        self._describe(common_schema(files, schemas))

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        converted = copy.copy(self)
        converted.sink, converted.declared = ParquetSink(), without_views(self.declared)
        return converted

    def is_same_table(self, file: DataFile) -> bool:
        return self._names_in_files() <= set(_inspect_file(setting("block-size"), file)[0].names)

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        return partial(_read_piece, self._schema_of(columns), block_size)


def _inspect_file(block_size: int, file: DataFile) -> tuple[pa.Schema, list[_Piece]]:
    """Read a file's schema, and divide the file into pieces."""
    with file.reading(), file.location.open("rb") as stream:
        is_stream = stream.read(6) != b"ARROW1"
        stream.seek(0)
        reader = pa.ipc.open_stream(stream) if is_stream else pa.ipc.open_file(stream)
        stored = reader.schema
        # A named RangeIndex is valid only if its length matches the file's, so count the rows. Its
        # values count from the start of the file, so such a file stays in one piece.
        is_numbered = without_range(stored, None)[1] is not None
        rows = None
        if is_numbered:
            count = 0 if is_stream else reader.num_record_batches
            rows = sum(map(len, reader if is_stream else map(reader.get_batch, range(count))))
        schema, index = without_range(stored, rows)
        if is_stream:
            return schema, [_Piece(file, None, stored.names, index)]
        batches = reader.num_record_batches
    count = 1 if index else max(min(-(-file.size // block_size), batches), 1)
    bounds = pairwise(batches * at // count for at in range(count + 1))
    return schema, [_Piece(file, range(*ends), stored.names, index) for ends in bounds]


def _read_piece(
    schema: pa.Schema, block_size: int, piece: _Piece
) -> Iterator[tuple[pa.Table, None]]:
    with piece.file.reading(), piece.file.location.open("rb") as stream:
        tables = _tables(stream, schema, block_size, piece)
        yield from ((table, None) for table in in_blocks(tables, block_size))


def _tables(stream: Any, schema: pa.Schema, block_size: int, piece: _Piece) -> Iterator[pa.Table]:
    wanted = [at for at, name in enumerate(piece.names) if name in schema.names] or [0]
    options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    if piece.batches is None:
        batches = pa.ipc.open_stream(stream, options=options)
    else:
        batches = map(pa.ipc.open_file(stream, options=options).get_batch, piece.batches)
    row = 0
    for batch in batches:
        # Unlike Parquet, IPC buffers are used without decoding, so damage would go unnoticed.
        batch.validate(full=True)
        step = max(block_size * len(batch) // max(batch.get_total_buffer_size(), 1), 1)
        for start in range(0, len(batch), step):
            part = batch.slice(start, step)
            columns = dict(zip(part.schema.names, part.columns, strict=True))
            if piece.index:
                columns[piece.index.name] = piece.index.values(row, len(part))
            row += len(part)
            yield conform(columns, schema, len(part), piece.file)
