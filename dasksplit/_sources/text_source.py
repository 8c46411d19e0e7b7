"""What CSV and JSON Lines have in common: rows that are parsed, but written back as text."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from dasksplit._rules.rule import Rule
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import DataFile
from dasksplit._sources.text_records import Dialect, Span, read_records
from dasksplit._storage.sinks import ParquetSink

_CHUNK = 2**22


@dataclass(frozen=True)
class TextPiece:
    """A span of a text file."""

    file: DataFile
    dialect: Dialect
    span: Span

    def records(self, block_size: int, *, strict: bool = False) -> Iterator[pa.Array]:
        """Yield runs of records, small enough to be parsed in the processor's cache."""
        chunk = max(min(block_size // 2, _CHUNK), 1)
        runs = read_records(self.file.location, self.dialect, self.span, chunk, strict=strict)
        return (run for run in runs if len(run))


class TextSource(FileSource):
    """Text files. A partition is a span of `dasksplit.block-size`, or a whole compressed file."""

    to_parquet = False

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        self.settle_columns()
        converted = copy.copy(self)
        converted.to_parquet, converted.sink = True, ParquetSink()
        return converted

    def in_partitions(self, count: int) -> Self:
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
    """Gather parsed runs into blocks, each with its records if they are to be kept."""
    tables: list[pa.Table] = []
    kept: list[pa.Array] = []
    size = 0

    def block() -> tuple[pa.Table, pa.ChunkedArray]:
        gathered = pa.concat_tables(tables), pa.chunked_array(kept, pa.large_string())
        tables.clear()
        kept.clear()
        return gathered

    for records in runs:
        tables.append(parse(records))
        kept += [records] * keep
        size += max(records.nbytes, tables[-1].nbytes)
        # Text grows in memory: it is held as records, as cells, and again for each fold.
        if size >= block_size // 2:
            yield block()
            size = 0
    if tables:
        yield block()
