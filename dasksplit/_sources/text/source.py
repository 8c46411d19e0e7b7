"""The base of the CSV and JSON Lines sources, which parse rows but write the original text."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, Self

import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.pooling import pool
from dasksplit._rules.rule import Rule
from dasksplit._sources.base import FileSource, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.discovery.formats import refuse_unreadable
from dasksplit._sources.text.records import Dialect, Span, read_records
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import ParquetSink

_CHUNK = 2**22


@dataclass(frozen=True)
class TextPiece:
    """A span of a text file."""

    file: DataFile
    dialect: Dialect
    span: Span

    def records(self, block_size: int, *, strict: bool = False) -> Iterator[pa.Array]:
        """Yield arrays of records that are small enough to be parsed in the CPU cache."""
        chunk = max(min(block_size // 2, _CHUNK), 1)
        runs = read_records(self.file.location, self.dialect, self.span, chunk, strict=strict)
        return (run for run in runs if len(run))


class TextSource(FileSource):
    """Text files. A partition is a span of `dasksplit.block-size`, or a whole compressed file."""

    to_parquet = False

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        refuse_unreadable(files[0])  # Almost any bytes would pass for a column of text.
        super().__init__(location, files, options)

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        self.settle_columns()
        converted = copy.copy(self)
        converted.to_parquet, converted.sink = True, ParquetSink()
        return converted

    def in_partitions(self, lengths: Array) -> Self:
        count = len(lengths)
        # Plans of format 1 may count each text file as one partition.
        firsts = [piece for piece in self.pieces if piece.span.start == piece.span.first]
        if count == self.npartitions or count != len(firsts):
            return self
        whole = copy.copy(self)
        whole.pieces = [replace(piece, span=replace(piece.span, stop=None)) for piece in firsts]
        whole.npartitions = count
        whole.info = replace(self.info, origin=f"{self.info.origin}-whole")
        return whole


def parsed_blocks(
    runs: Iterable[pa.Array], parse: Callable[[pa.Array], Any], block_size: int, keep: bool
) -> Iterator[tuple[pa.Table, pa.ChunkedArray]]:
    """Parse arrays of records and join them into blocks. With `keep`, also yield the records."""
    # Aim for half a block, because the text is in memory as records, as cells, and again for the
    # folds.
    return pool(
        (_parsed(run, parse, keep) for run in runs), _joined, attrgetter("size"), block_size // 2
    )


class _Parsed(NamedTuple):
    table: pa.Table
    records: list[pa.Array]  # Empty unless they are kept.
    size: int


def _parsed(records: pa.Array, parse: Callable[[pa.Array], Any], keep: bool) -> _Parsed:
    table = parse(records)
    return _Parsed(table, [records] if keep else [], max(records.nbytes, table.nbytes))


def _joined(runs: list[_Parsed]) -> tuple[pa.Table, pa.ChunkedArray]:
    records = pa.chunked_array([each for run in runs for each in run.records], pa.large_string())
    return pa.concat_tables(run.table for run in runs), records
