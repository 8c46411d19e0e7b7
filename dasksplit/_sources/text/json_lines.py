"""Read JSON Lines files. Values keep their JSON types, and the original lines are written."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._sources.base import Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile, hive_column, hive_fields
from dasksplit._sources.discovery.formats import format_suffix
from dasksplit._sources.text.files import open_bytes, read_head
from dasksplit._sources.text.records import Dialect, spans
from dasksplit._sources.text.source import TextPiece, TextSource, parsed_blocks
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import TextSink, joined

# A type of None marks a column whose values fit no single type. It is read as JSON text.
Types: TypeAlias = dict[str, pa.DataType | None]

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')


class JsonLinesSource(TextSource):
    """Files with an object on each line. Any line may bring a new column, or widen a type."""

    format = "JSON Lines"
    format_names = ("jsonl",)
    suffixes = (".jsonl", ".ndjson")

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        super().__init__(location, files, options)
        self.sink, self._encoding = TextSink(None), options.encoding
        self._types: Types = {}
        self._settled = False
        for pieces in self._for_each_file(partial(_pieces, self._encoding, setting("block-size"))):
            self.pieces += pieces
        for piece in self.pieces:
            with piece.file.reading():
                if (run := next(piece.records(2**17), None)) is not None:
                    self._declare(_types_of(piece.file.location, run))
                    return
        raise SplitError(f"{location} is empty: it has no rows.")

    @classmethod
    def recognises(cls, file: DataFile) -> bool:
        if format_suffix(file.location) == ".json":
            return True
        with file.reading(), open_bytes(file.location) as stream:
            return bool(_JSON_OBJECT.match(stream.read(64)))

    def _declare(self, types: Types) -> None:
        self._types = types
        hive = [field for field in hive_fields(self.files) if field.name not in types]
        self._describe(pa.schema([*_schema(types), *hive]))

    def settle_columns(self) -> None:
        if not self._settled:
            find = partial(_piece_types, self._types, setting("block-size"))
            self._declare(_united([self._types, *self.each_piece("columns", find)]))
            self._settled = True

    def is_same_table(self, file: DataFile) -> bool:
        with file.reading():
            runs = _pieces(self._encoding, setting("block-size"), file)[0].records(2**17)
            names = {name for run in islice(runs, 1) for name in _types_of(file.location, run)}
        # Lines may lack fields, so most of the names will do.
        return 2 * len(names & set(self._types)) > len(names | set(self._types))

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        keep = columns is None and not self.to_parquet
        return _Reader(self._schema_of(columns), self._types, keep, block_size)


def _pieces(encoding: str | None, block_size: int, file: DataFile) -> list[TextPiece]:
    with file.reading():
        head = read_head(file.location, encoding)
    first = len(codecs.BOM_UTF8) * head.text.startswith(codecs.BOM_UTF8)
    dialect = Dialect(" ", head.encoding, "none")
    parts = spans(file.location, file.size, head.encoding, first, block_size)
    return [TextPiece(file, dialect, span) for span in parts]


@dataclass(frozen=True)
class _Reader:
    """Reads a piece. With `keep`, it also returns the original lines, for writing."""

    schema: pa.Schema
    types: Types
    keep: bool
    block_size: int

    def __call__(self, piece: TextPiece) -> Iterator[tuple[pa.Table, pa.Table | None]]:
        names = [name for name in self.schema.names if name in self.types] or list(self.types)[:1]
        parse = partial(_parse, piece.file.location, {name: self.types[name] for name in names})
        hive = [field for field in self.schema if field.name not in self.types]
        with piece.file.reading():
            runs = piece.records(self.block_size)
            for table, lines in parsed_blocks(runs, parse, self.block_size, self.keep):
                for field in hive:
                    table = table.append_column(field, hive_column(piece.file, field, len(table)))
                if self.keep and hive:
                    lines = _with_values(lines, {f.name: table[f.name][0].as_py() for f in hive})
                yield table.select(self.schema.names), pa.table({"": lines}) if self.keep else None


def _with_values(lines: pa.ChunkedArray, values: dict[str, Any]) -> pa.ChunkedArray:
    """Add fields to the end of each line's JSON object."""
    ending = json.dumps(values)[1:].replace("\\", "\\\\")
    lines = pc.replace_substring_regex(lines, r"\}(\s*)$", rf", {ending}\1")
    return pc.replace_substring_regex(lines, r"^(\s*\{)\s*, ", r"\1")


def _schema(types: Types) -> pa.Schema:
    return pa.schema((name, pa.string() if kind is None else kind) for name, kind in types.items())


def _with_arrow(records: pa.Array, types: Types, other_fields: str) -> pa.Table | None:
    """Parse lines with Arrow's fast parser. Return None if they need Python's parser."""
    text = joined(records)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(_schema(types), unexpected_field_behavior=other_fields),
        )
        if len(table) == len(records):
            return table
    return None


def parse_lines(records: pa.Array) -> pa.Table:
    """Parse lines that are not in a file yet, into the types that they show."""
    return _parse("The table", _types_of("The table", records), records)


def _parse(origin: object, types: Types, records: pa.Array) -> pa.Table:
    """Parse lines into the given types, with Arrow if possible and otherwise in Python."""
    table = _with_arrow(records, types, "ignore")
    if table is not None:
        return table
    rows = _objects(origin, records)
    columns = {}
    for name, kind in types.items():
        values = [row.get(name) for row in rows]
        if kind is None:
            values = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        columns[name] = values
    return pa.table(columns, _schema(types))


def _objects(origin: object, records: pa.Array) -> list[dict[str, Any]]:
    rows = []
    for line in records.to_pylist():
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise SplitError(
                f"{origin} is not JSON Lines: the line {line.strip()[:60]!r} is not one "
                "whole JSON object. Fix it, or save the data with one object on each line."
            )
        rows.append(row)
    return rows


def _piece_types(types: Types, block_size: int, piece: TextPiece) -> Types:
    """Widen `types` until they cover every line of a piece."""
    with piece.file.reading():
        for run in piece.records(block_size):
            if _with_arrow(run, types, "error") is None:
                types = _united([types, _types_of(piece.file.location, run)])
    return types


def _types_of(origin: object, records: pa.Array) -> Types:
    """Infer the type of each field in some lines."""
    # Arrow's own inference would turn text into times, and round long integers.
    rows = _objects(origin, records)
    types: Types = dict.fromkeys(name for row in rows for name in row)
    for name in types:
        values = [row.get(name) for row in rows]
        with suppress(pa.ArrowException, OverflowError):
            kind = pa.array(values).type
            # Arrow would turn true into 1.0 in a column of floats, and text into a list of letters
            # in a column of lists. So check for mixed JSON types here.
            json_types = {float if type(v) is int else type(v) for v in values if v is not None}
            types[name] = kind if len(json_types) < 2 else None
    return types


def _united(parts: Iterable[Types]) -> Types:
    """Merge the types of several parts. A column whose types conflict gets None."""
    united: Types = {}
    for types in parts:
        for name, kind in types.items():
            known = united.setdefault(name, kind)
            if known != kind:
                united[name] = None if known is None or kind is None else _wider(known, kind)
    return united


def _wider(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    union = SchemaUnion(integers_may_be_floats=True)
    for kind in (a, b):
        union.add(pa.schema([("value", kind)]), "")
    with suppress(SplitError):
        return union.schema().types[0]
    return None
