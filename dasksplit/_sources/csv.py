"""CSV and TSV files as a source. Every cell is text, and only an empty one is missing."""

from __future__ import annotations

import copy
import csv
import io
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._sources.csv_records import Dialect, read_records
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import DataFile, hive_fields
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import ParquetSink, TextSink

_SEPARATORS = ",;\t|"
_HEAD = 30  # Records that are looked at to explain a fault.


@dataclass(frozen=True)
class _Piece:
    file: DataFile
    names: list[str]


class CsvSource(FileSource):
    """Text files. Each is one partition, and is streamed in blocks."""

    format = "CSV"

    def __init__(
        self,
        location: FsPath,
        files: list[DataFile],
        given_format: str | None,
        time_format: str | None,
        dialect: Dialect,
    ) -> None:
        super().__init__(location, files, given_format, time_format)
        self._dialect, self._to_parquet = dialect, False
        self._head: list[str] = []
        for file, head in zip(files, self._for_each_file(partial(_head, dialect)), strict=True):
            if head:
                self._head = self._head or head
                self.pieces.append(_Piece(file, _header(file, head, dialect)))
        if not self.pieces:
            raise SplitError(f"{location} is empty: it has no header and no rows.")
        first = self.pieces[0]
        for piece in self.pieces:
            if odd := sorted(set(piece.names) ^ set(first.names)):
                raise SplitError(
                    f"The headers of {piece.file.location} and {first.file.location} differ in "
                    f"{listed(odd)}. Give all files the same columns."
                )
        hive = [field.name for field in hive_fields(files) if field.name not in first.names]
        self.sink = TextSink(dialect.separator)
        self._describe(pa.schema((name, pa.string()) for name in first.names + hive), dialect)

    def written_as_parquet(self) -> Self:
        converted = copy.copy(self)
        converted._to_parquet, converted.sink = True, ParquetSink()
        return converted

    def _reader(self, columns: list[str] | None, block_size: int) -> Callable[[Any], Iterable[Any]]:
        names = [str(name) for name in self.stored_columns] if columns is None else columns
        stored = None if columns is not None else "cells" if self._to_parquet else "records"
        # Text grows in memory: it is held as records and again as cells.
        return _Reader(self._dialect, names, stored, block_size // 2)

    def unknown_column(self, name: Hashable) -> SplitError:
        error = super().unknown_column(name)
        if any(name in _cells(record, self._dialect.separator) for record in self._head[1:]):
            return SplitError(f"{error} {_title_advice(self._head)}")
        return error


def _head(dialect: Dialect, file: DataFile) -> list[str]:
    # With a wrong separator the quotes look wrong too, and the separator is the thing to report.
    runs = read_records(file.location, dialect, 2**16, check="none")
    with file.reading(), closing(runs):
        return list(itertools.islice(itertools.chain.from_iterable(runs), _HEAD))


def _cells(record: str, separator: str, quotes: bool = True) -> list[str]:
    try:
        return next(csv.reader([record], delimiter=separator, quotechar='"' if quotes else None))
    except csv.Error:  # An overlong cell; this only serves to look at the first lines.
        return []


def _header(file: DataFile, head: list[str], dialect: Dialect) -> list[str]:
    """Return the column names, or explain why the first line is not a header."""
    names = _cells(head[0], dialect.separator, dialect.quotes)
    for other in _SEPARATORS.replace(dialect.separator, ""):
        widths = [len(_cells(record, other)) for record in head]
        shown = "tab" if other == "\t" else f"'{other}'"
        if len(names) > 1 and other in ";\t" and len(head) > 1 and min(widths) == max(widths) > 1:
            warn(
                f"{file.location} also splits evenly at {other!r}. If it should, "
                f"pass --sep {shown}."
            )
        if len(names) == 1 and widths[0] > 1 and widths[0] in (widths[1:] or widths):
            raise SplitError(
                f"{file.location} has one column when it is cut at {dialect.separator!r}, and "
                f"seems to have another separator. Pass --sep {shown}."
            )
    if twice := sorted({name for name in names if names.count(name) > 1} - {""}):
        raise SplitError(
            f"{file.location} has several columns named {listed(twice)}. Rename them. "
            f"{_title_advice(head)}"
        )
    if names.count("") > 1 or (len(head) > 1 and len(names) > 1 and not any(names[1:])):
        raise SplitError(
            f"The first line of {file.location} leaves columns without a name. Name or remove "
            f"them. {_title_advice(head)}"
        )
    if len(head) > 1 and len(names) < len(_cells(head[-1], dialect.separator, dialect.quotes)):
        raise _ragged(file, head[-1], len(names), _title_advice(head))
    return names


def _title_advice(head: list[str]) -> str:
    return (
        f"The line taken for the header is {head[0].strip()[:60]!r}. If lines such as a title "
        "stand above the real header, pass their number, blank ones included, as --skip-rows."
    )


def _ragged(file: DataFile, record: str, width: int, advice: str) -> SplitError:
    return SplitError(
        f"{file.location} has {width} column{'s' * (width != 1)} in its header, but not in the row "
        f"{record.strip()[:60]!r}. {advice}"
    )


@dataclass(frozen=True)
class _Reader:
    dialect: Dialect
    columns: list[str]
    stored: str | None  # What is to be written: "records", "cells" or nothing.
    block_size: int

    def __call__(self, piece: _Piece) -> Iterator[tuple[pa.Table, pa.Table | None]]:
        header, size = None, 0
        tables: list[pa.Table] = []
        records: list[pa.Array] = []
        with piece.file.reading():
            # Records are copied as they are, but cells are only as good as their quoting.
            chunk, to_cells = min(self.block_size, 2**22), self.stored == "cells"
            for run in read_records(
                piece.file.location, self.dialect, chunk, check="all" if to_cells else "line breaks"
            ):
                if header is None and run:
                    header = run.pop(0)
                if not run or header is None:
                    continue
                records.append(pa.array(run, pa.large_string()))
                tables.append(self._parse(piece, records[-1]))
                size += records[-1].nbytes
                if size >= self.block_size:
                    yield self._block(piece, header, tables, records)
                    tables, records, size = [], [], 0
            if tables and header is not None:
                yield self._block(piece, header, tables, records)

    def _parse(self, piece: _Piece, records: pa.Array) -> pa.Table:
        ragged: list[str] = []

        def note(row: Any) -> str:
            ragged.append(row.text)
            return "skip"

        held = [name for name in self.columns if name in piece.names] or piece.names[:1]
        # The blank line keeps Arrow from taking a first cell's U+FEFF for a byte-order mark.
        text = b"\n" + records.buffers()[2].to_pybytes()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=piece.names, block_size=len(text) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char='"' if self.dialect.quotes else False,
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(held, pa.string()),
                include_columns=held,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        if ragged or table.num_rows != len(records):
            advice = (
                "Quote cells that hold the separator, remove totals and notes below the data, or "
                "check --sep and --skip-rows."
            )
            raise _ragged(piece.file, (ragged or [records[0].as_py()])[0], len(piece.names), advice)
        return table

    def _block(
        self, piece: _Piece, header: str, tables: list[pa.Table], records: list[pa.Array]
    ) -> tuple[pa.Table, pa.Table | None]:
        table = pa.concat_tables(tables)
        hive = {name: piece.file.hive[name] for name in self.columns if name not in piece.names}
        for name, value in hive.items():
            table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        if self.stored != "records":
            return table, table.select(self.columns) if self.stored else None
        lines = pa.chunked_array(records)
        if hive:
            ending = self._more_cells(hive.values())
            pieces = [pa.scalar(text, pa.large_string()) for text in (ending, "")]
            lines = pc.binary_join_element_wise(pc.utf8_rtrim(lines, "\r\n"), *pieces)
            header = header.rstrip("\r\n") + self._more_cells(hive)
        return table, pa.table({header: lines})

    def _more_cells(self, values: Iterable[str | None]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self.dialect.separator).writerow(["", *values])
        return line.getvalue()
