"""CSV and TSV files as a source. Every cell is text, and only an empty one is missing."""

from __future__ import annotations

import copy
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import setting
from dasksplit._columns.key_kinds import is_text_kind
from dasksplit._engine.source import Scan
from dasksplit._rules.rule import Rule
from dasksplit._sources.base import Reader, ReadOptions
from dasksplit._sources.conversions import has_decimal_commas
from dasksplit._sources.csv.header import column_names
from dasksplit._sources.csv.layout import CsvOptions, Layout, find_layout
from dasksplit._sources.csv.reader import CsvPiece, CsvReader, ragged
from dasksplit._sources.csv.types import ColumnTypes
from dasksplit._sources.csv.writing import CsvForm
from dasksplit._sources.discovery.files import DataFile, hive_fields
from dasksplit._sources.discovery.formats import format_suffix
from dasksplit._sources.text.files import Head, can_seek, read_head
from dasksplit._sources.text.records import spans
from dasksplit._sources.text.source import TextSource
from dasksplit._storage.layout import is_part_name
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import TextSink

_TOTALS = re.compile(rb'[\r\n]"?((?:grand )?totals?|sum|summe|gesamt):?"?[,;\t|]', re.IGNORECASE)
_TAIL = 2**12


class CsvSource(TextSource):
    """Files of separated values, which all have the same columns and separator."""

    format = "CSV"
    format_names = ("csv", "tsv")
    suffixes = (".csv", ".tsv", ".tab")
    is_text = True

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(location, files, options)
        self._options = CsvOptions(
            options.separator,
            options.encoding,
            options.skip_rows,
            options.no_header,
            options.quotes,
            options.infer_types,
        )
        self._types = ColumnTypes({}, set())
        self._form: CsvForm | None = None
        self._typed_keys: set[str] = set()
        layouts = self._layouts()
        first_file, self._layout = layouts[0]
        names, block_size = column_names(self._layout.cells), setting("block-size")
        for file, layout in layouts:
            own = names if layout.cells == self._layout.cells else column_names(layout.cells)
            if odd := sorted(set(own) ^ set(names)):
                raise SplitError(
                    f"The headers of {file.location} and {first_file.location} differ in "
                    f"{listed(odd)}. Give all files the same columns or, if their first lines are "
                    "data, pass no_header=True (--no-header)."
                )
            if layout.dialect.separator != self._layout.dialect.separator:
                raise SplitError(
                    f"{file.location} and {first_file.location} have different separators. Save "
                    "all files with the same one."
                )
            parts = spans(
                file.location, file.size, layout.dialect.encoding, layout.first, block_size
            )
            self.pieces += [CsvPiece(file, layout.dialect, s, own, layout.header) for s in parts]
        hive = [field.name for field in hive_fields(files) if field.name not in names]
        if self._layout.dialect.separator != ",":
            rows = [row for row in self._layout.below if len(row) == len(names)]
            columns = zip(names, zip(*rows, strict=True), strict=False)
            self.notes.decimal_commas.update(n for n, cells in columns if has_decimal_commas(cells))
        quotes, *others = {layout.dialect.quotes for _, layout in layouts}
        self.sink = TextSink(self._layout.dialect.separator, None if others else quotes)
        schema = pa.schema((name, pa.string()) for name in names + hive)
        self._describe(schema, replace(self._options, infer_types=False))

    @classmethod
    def recognises(cls, file: DataFile) -> bool:
        return True

    def _layouts(self) -> list[tuple[DataFile, Layout]]:
        """Detect the layout of each non-empty file, and warn about what was assumed."""
        suffix = f".{self.options.format or ''}".rstrip(".") or format_suffix(
            self.files[0].location
        )
        usual = "\t" if suffix in (".tsv", ".tab") else ","
        # The first file's header bytes and layout, which are reused for files that start the same.
        model: list[tuple[bytes, Layout]] = []

        def look(file: DataFile) -> Layout | None:
            with file.reading():
                head = read_head(
                    file.location, self._options.encoding, self._options.skip_rows or 0
                )
                for start, like in model:
                    if _is_like(head, start, like):
                        return like
                options = self._options
                if is_part_name(file.location.name):  # Our own files start with their header.
                    options = replace(options, skip_rows=options.skip_rows or 0)
                layout = find_layout(file.location, head, options, usual)
                if layout is None:
                    return None
                _check_width(file, layout)
                layout.notes.extend(_note_totals(file, head))
            if not model and layout.header:
                model.append((head.text[: layout.first], layout))
            return layout

        look(self.files[0])
        found = zip(self.files, self._for_each_file(look), strict=True)
        layouts = [(file, layout) for file, layout in found if layout]
        if not layouts:
            raise SplitError(f"{self.location} is empty: it has no header and no rows.")
        notes = {note: file for file, layout in reversed(layouts) for note in layout.notes}
        for note, file in list(notes.items())[:5]:
            warn(f"{file.location}: {note}")
        return layouts

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        converted = super().written_as_parquet(rule, like)
        held = {f.name: f.type for f in like or () if f.name in self.declared.names}
        if set(held.values()) - {pa.string()} if held else self._options.infer_types:
            commas = self.notes.decimal_commas
            kinds = {str(self.resolve(name)): kind for name, kind in rule.key_kinds().items()}
            typed = {n for n in held if kinds.get(n) and not is_text_kind(kinds[n])}
            keys = {str(self.resolve(n)) for each in rule.locators for n in each.key_columns}
            whole = {name for name, kind in held.items() if pa.types.is_integer(kind)}
            untyped = ColumnTypes({}, commas, whole)
            fitting = partial(_fitting_types, converted.reader(None), untyped, keys - typed)
            converted._types = untyped.common(self.each_piece("types", fitting), held)
            converted._typed_keys = typed
        return converted

    def written_as_text(self, columns: list[str], separator: str, quotes: str | None) -> Self:
        form = CsvForm(columns, separator, quotes or self._options.quotes)
        converted = copy.copy(self)
        converted._form, converted.sink = form, TextSink(form.separator, form.quotes)
        return converted

    def is_same_table(self, file: DataFile) -> bool:
        own = self._layout
        with file.reading():
            head = read_head(file.location, self._options.encoding, self._options.skip_rows or 0)
            layout = find_layout(file.location, head, self._options, own.dialect.separator)
        if layout is None or not layout.below:
            return False
        if own.header and layout.header:
            return set(layout.cells) == set(own.cells)
        return len(own.cells) > 1 and {len(row) for row in layout.below} == {len(own.cells)}

    def written_fields(self) -> list[pa.Field]:
        return [f.with_type(self._types.types.get(f.name, f.type)) for f in self.declared]

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        if columns is None and self._options.infer_types and not self.to_parquet:
            warn(
                'infer_types (--infer-types) has no effect without format="parquet" '
                "(--format parquet)."
            )
        return super().scan(columns)

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        stored = None if columns is not None else "cells" if self.to_parquet else "records"
        stated = self._options.quotes is not None
        names = self._schema_of(columns).names
        return CsvReader(
            names, stored, self._types, stated, block_size, self._form, self._typed_keys
        )

    def unknown_column(self, name: Hashable) -> SplitError:
        layout, wanted = self._layout, str(name).strip().casefold()
        names = zip(column_names(layout.cells), layout.cells, strict=True)
        if renamed := [n for n, cell in names if n != cell and cell.strip().casefold() == wanted]:
            return SplitError(
                f"{self.location} has several columns named {name!r}. Choose one of "
                f"{listed(renamed)}."
            )
        error = super().unknown_column(name)
        if any(name in row for row in layout.below):
            return SplitError(f"{error} {_title_advice(layout)}")
        return error


def _is_like(head: Head, start: bytes, layout: Layout) -> bool:
    """Tell whether a file starts with a known header, so that its layout can be reused."""
    new_escapes = layout.dialect.quotes == "double" and b'\\"' in head.text
    same_start = head.text.startswith(start) and start.endswith(b"\n")
    return same_start and head.encoding == layout.dialect.encoding and not new_escapes


def _check_width(file: DataFile, layout: Layout) -> None:
    """Raise if the header has fewer cells than the rows, which suggests that it is a title."""
    if layout.below and len(layout.cells) < min(map(len, layout.below[-2:])):
        row = layout.dialect.separator.join(layout.below[-1])
        raise ragged(file, row, len(layout.cells), _title_advice(layout))


def _title_advice(layout: Layout) -> str:
    taken = "No line was taken for the header"
    if layout.header:
        taken = f"The line taken for the header is {layout.header.strip()[:60]!r}"
    return (
        f"{taken}. If lines such as a title stand above the real "
        "header, pass their number, blank ones included, as skip_rows (--skip-rows)."
    )


def _note_totals(file: DataFile, head: Head) -> list[str]:
    """Return a warning if the file's last row looks like a row of totals."""
    tail = head.text if head.is_all else b""
    if not head.is_all and can_seek(file.location, head.encoding):
        tail = file.location.read(file.size - _TAIL, file.size)
    tail = tail[-_TAIL:].rstrip(b",;\t\r\n ")
    found = list(_TOTALS.finditer(tail))
    if len(found) != 1 or len(tail[found[0].end() :].splitlines()) > 1:
        return []
    return [f"Its last row starts with {found[0][1].decode()!r}. If it holds totals, remove it."]


def _fitting_types(
    read: Reader, types: ColumnTypes, keys: set[str], piece: Any
) -> dict[str, list[pa.DataType]]:
    return types.fitting((table for table, _ in read(piece)), keys)
