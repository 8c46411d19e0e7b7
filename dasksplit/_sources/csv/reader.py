"""Parse a span of a CSV file into cells, and keep its original records for writing."""

from __future__ import annotations

import codecs
import csv
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dasksplit._base.errors import SplitError
from dasksplit._sources.csv.types import ColumnTypes
from dasksplit._sources.csv.writing import CsvForm
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.text.quoting import without_backslashes
from dasksplit._sources.text.source import TextPiece, parsed_blocks
from dasksplit._storage.sinks import joined

_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class CsvPiece(TextPiece):
    """A span of a CSV file, with the file's column names and its header, if it has one."""

    names: list[str]
    header: str | None


@dataclass(frozen=True)
class CsvReader:
    """Reads some columns of a CSV piece."""

    columns: list[str]
    # What will be written: the original "records", the parsed "cells", or None if nothing.
    stored: str | None
    types: ColumnTypes  # The types in which cells are written.
    quotes_are_stated: bool  # Whether the user chose the quoting style.
    block_size: int
    form: CsvForm | None = None  # In an append, the CSV format of the output.
    # Key columns that the plan knows as typed values, so they are converted before the rule sees
    # them.
    typed_keys: Collection[str] = ()

    def __call__(self, piece: CsvPiece) -> Iterator[tuple[pa.Table, pa.Table | None]]:
        with piece.file.reading():
            # Malformed quoting does no harm in a record that is copied unchanged. It would corrupt
            # cells that are parsed and written, so it is an error there.
            strict = self.stored == "cells" or self._rewrites(piece)
            runs = piece.records(self.block_size, strict=strict)
            runs = (rows for run in runs if len(rows := _without_header(piece, run)))
            parse, keep = partial(self._parse, piece), self.stored == "records"
            for table, records in parsed_blocks(runs, parse, self.block_size, keep):
                yield self._block(piece, table, records)
                del table, records

    def _rewrites(self, piece: CsvPiece) -> bool:
        """Tell whether a piece's records must be reformatted to match the output."""
        if self.form is None or self.stored != "records":
            return False
        hive = [name for name in piece.file.hive if name not in piece.names]
        own = CsvForm(piece.names + hive, piece.dialect.separator, piece.dialect.quotes)
        return own != replace(self.form, quotes=self.form.quotes or own.quotes)

    def _parse(self, piece: CsvPiece, records: pa.Array) -> pa.Table:
        dialect, separator = piece.dialect, piece.dialect.separator
        if len(separator) > 1:  # Arrow supports only separators of one character.
            records, separator = _with_short_separator(piece, records), _UNIT_SEPARATOR
        text = joined(records)
        # Arrow is a quarter faster if it need not look for quotes.
        is_quoted = dialect.quotes != "none" and bool(
            (np.frombuffer(text, np.uint8) == ord('"')).any()
        )
        if is_quoted and dialect.separator == "\t" and not self.quotes_are_stated:
            _refuse_swallowed_rows(piece, records)
        if is_quoted and dialect.quotes == "backslash":
            text = pa.py_buffer(without_backslashes(text.to_pybytes(), dialect.separator))
        if text[:3].to_pybytes() == codecs.BOM_UTF8:  # Arrow would drop it from the first cell.
            text = pa.py_buffer(b"\n" + text.to_pybytes())
        wrong: list[str] = []

        def note(row: Any) -> str:
            wrong.append(row.text)
            return "skip"

        present = set(piece.names)
        held = [name for name in self.columns if name in present] or piece.names[:1]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=piece.names, block_size=len(text) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=is_quoted and '"',
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(held, pa.string()),
                include_columns=held,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        if wrong or table.num_rows != len(records):
            advice = (
                "Quote cells that hold the separator, remove totals and notes below the data, or "
                "check sep (--sep), quotes (--quotes) and skip_rows (--skip-rows)."
            )
            row = (wrong or [records[0].as_py()])[0].replace(separator, dialect.separator)
            raise ragged(piece.file, row, len(piece.names), advice)
        return table

    def _block(
        self, piece: CsvPiece, table: pa.Table, records: pa.ChunkedArray
    ) -> tuple[pa.Table, pa.Table | None]:
        """Add the hive columns, and return the parsed table and the table to write, if any."""
        hive = {name: value for name, value in piece.file.hive.items() if name not in piece.names}
        for name in filter(hive.__contains__, self.columns):
            values = pa.repeat(pa.scalar(hive[name], pa.string()), len(table))
            table = table.append_column(name, values)
        if self.stored is None:
            return self.types.convert(table, self.typed_keys), None
        if self.stored == "cells":
            stored = self.types.convert(table.select(self.columns))
            return self.types.convert(table, self.typed_keys), stored
        if self.form and self._rewrites(piece):
            return table, self.form.records(table)
        header = piece.header or _line(piece, piece.names).rstrip("\r\n") + "\n"
        if hive:
            ending = _line(piece, ["", *hive.values()])
            texts = [pa.scalar(text, pa.large_string()) for text in (ending, "")]
            records = pc.binary_join_element_wise(pc.utf8_rtrim(records, "\r\n"), *texts)
            header = header.rstrip("\r\n") + _line(piece, ["", *hive])
        return table, pa.table({header: records})


def ragged(file: DataFile, record: str, width: int, advice: str) -> SplitError:
    """Return the error for a row with too few or too many cells."""
    return SplitError(
        f"{file.location} has {width} column{'s' * (width != 1)} in its header, but not in the row "
        f"{record.strip()[:60]!r}. {advice}"
    )


def _line(piece: CsvPiece, cells: Iterable[str | None]) -> str:
    """Format cells as one line, with the piece's separator."""
    if len(separator := piece.dialect.separator) > 1:
        return separator.join(cell or "" for cell in cells) + "\r\n"
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue()


def _with_short_separator(piece: CsvPiece, records: pa.Array) -> pa.Array:
    if pc.match_substring(records, _UNIT_SEPARATOR).true_count:
        raise SplitError(
            f"{piece.file.location} has the control character 0x1f in a cell, which cannot be "
            "read with a separator of several characters. Save it with a one-character separator."
        )
    return pc.replace_substring(records, piece.dialect.separator, _UNIT_SEPARATOR)


def _without_header(piece: CsvPiece, records: pa.Array) -> pa.Array:
    """Drop repeated header lines, which come from concatenating files.

    A file with one column is left alone, because there the header could also be a value.
    """
    if piece.header is None or len(piece.names) < 2:
        return records
    header = piece.header.rstrip("\r\n")
    forms = [header, f"\ufeff{header}"]
    if not any(pc.starts_with(records, form).true_count for form in forms):
        return records
    copies = pc.is_in(pc.utf8_rtrim(records, "\r\n"), pa.array(forms, records.type))
    return records.filter(pc.invert(copies))


def _refuse_swallowed_rows(piece: CsvPiece, records: pa.Array) -> None:
    """Refuse a multi-line quoted cell whose lines all look like whole rows.

    This happens when TSV was written without quoting and a cell starts with a quote.
    """
    tabs = np.asarray(pc.count_substring(records, "\t"))
    width = len(piece.names) - 1
    for record in records.filter(tabs >= max(2 * width, 1)).to_pylist() if width else ():
        lines = record.encode().splitlines()
        if len(lines) > 1 and all(line.count(b"\t") == width for line in lines):
            raise SplitError(
                f"{piece.file.location} has lines that are either rows or one quoted cell, "
                f"from {record[:60]!r}. If quotes are ordinary characters here, pass "
                'no_quotes=True (--no-quotes); if they enclose cells, quotes="double" '
                "(--quotes double)."
            )
