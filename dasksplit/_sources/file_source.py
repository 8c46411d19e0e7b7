"""What the datasets of all formats have in common as sources."""

from __future__ import annotations

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias, TypeVar

import pyarrow as pa
from dask.tokenize import tokenize

from dasksplit._base.arrays import Array
from dasksplit._base.settings import setting
from dasksplit._base.tables import take_rows
from dasksplit._engine.cluster import check_visible
from dasksplit._engine.running import run_each
from dasksplit._engine.source import Scan, Source, previewed
from dasksplit._keys.blocks import ArrowBlock, Block
from dasksplit._keys.canonical import Keys, canonical
from dasksplit._keys.conversions import as_numbers, date_orders
from dasksplit._rules.locators import Inputs, TableInfo
from dasksplit._rules.rule import Rule
from dasksplit._sources.decimal_commas import with_decimal_points
from dasksplit._sources.files import DataFile, source_changed
from dasksplit._sources.formats import list_source
from dasksplit._sources.times import read_times
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import Sink

T = TypeVar("T")
# Turns a piece into pairs of a table and its form for writing, or None if that is the table.
Reader: TypeAlias = Callable[[Any], Iterable[tuple[pa.Table, pa.Table | None]]]

_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class ColumnNotes:
    """What blocks must know of the whole dataset to read its columns alike."""

    time_format: str | None
    day_first: dict[str, bool | None]
    spelled: dict[Hashable, str]  # The column that each name in another case or spacing means.
    decimal_commas: set[str]  # The columns whose first rows have numbers such as 12,5.

    def times(self, column: pa.Array, name: Hashable) -> pa.Array:
        """Return a canonical column as timestamps."""
        day_first = self.day_first.get(self.spelled.get(name, str(name)))
        return read_times(column, name, self.time_format, day_first)


@dataclass(eq=False)
class FileBlock(ArrowBlock):
    """Rows from a file. They are written as `stored` if that is given, and else as they are."""

    stored: pa.Table | None
    notes: ColumnNotes

    def _arrow(self, name: Hashable) -> pa.ChunkedArray:
        return self.table[self.notes.spelled.get(name, name)]

    def _python(self, name: Hashable) -> list[Any]:
        return list(self._arrow(name).to_pylist())

    def times(self, names: Sequence[Hashable]) -> Keys:
        return [self.notes.times(self.keys([name])[0], name) for name in names]

    def numbers(self, name: Hashable) -> pa.Array:
        (column,) = self.keys([name])
        has_commas = self.notes.spelled.get(name, name) in self.notes.decimal_commas
        return as_numbers(with_decimal_points(column) if has_commas else column, name)

    def to_arrow(self) -> pa.Table:
        return self.table if self.stored is None else self.stored

    def take(self, rows: Array) -> Self:
        stored = None if self.stored is None else take_rows(self.stored, rows)
        return replace(super().take(rows), stored=stored)


class FileSource(Source):
    """Files that workers read directly, without going through pandas."""

    format: str
    sink: Sink

    def __init__(
        self,
        location: FsPath,
        files: list[DataFile],
        given_format: str | None,
        time_format: str | None,
    ) -> None:
        self.location, self.files = location, files
        self.given_format, self.notes = given_format, ColumnNotes(time_format, {}, {}, set())
        self.pieces: list[Any] = []
        self.about: dict[str, Any] = {}  # JSON for the plan and the output, such as a version.

    def resolve(self, name: Hashable) -> Hashable:
        """Return the one column that a name means if letter case and outer spaces do not count."""
        if name in self.info.columns or not isinstance(name, str):
            return name
        wanted = name.strip().casefold()
        fitting = [c for c in self.info.columns if str(c).strip().casefold() == wanted]
        return fitting[0] if len(fitting) == 1 else name

    def require(self, columns: Iterable[Hashable]) -> None:
        self.settle_columns()
        for name in columns:
            super().require([column := self.resolve(name)])
            if column != name:
                self.notes.spelled[name] = str(column)

    def inputs(self, rule: Rule, wanted: Sequence[Hashable], unseen: str) -> Inputs:
        inputs = super().inputs(rule, wanted, unseen)
        self.settle_date_orders(inputs.required)
        return inputs

    def settle_columns(self) -> None:
        """Find the columns and their types, in a format whose first bytes do not tell them."""

    def settle_date_orders(self, columns: Iterable[Hashable]) -> None:
        """Find whether dates such as 01/02/2025 start with the day, which takes a pass at worst."""
        known = self.notes.day_first
        new = [n for n in self.text_columns(map(self.resolve, columns)) if n not in known]
        if self.notes.time_format or not new:
            return
        sample = self.sample(new)
        for name in new:
            orders = date_orders(canonical(sample[name]).cast(pa.large_string()))
            if orders == {None}:
                find = partial(_date_orders, self.reader([name]), name)
                orders = orders.union(*self.each_piece("dates", find))
            # Blocks that contradict this refuse to be read as times.
            known[name] = max((order for order in orders if order is not None), default=None)

    def text_columns(self, among: Iterable[Hashable]) -> list[str]:
        """Return those of the columns that hold text."""
        names = [name for name in map(str, among) if name in self.declared.names]
        empty = self._schema_of(list(dict.fromkeys(names)))
        return [f.name for f in empty if canonical(pa.nulls(0, f.type)).type == pa.large_string()]

    def sample(self, columns: list[str]) -> pa.Table:
        """Return the first rows."""
        read = self._reader(columns, _SAMPLE_BYTES)
        tables = (table for piece in self.pieces for table, _ in read(piece) if len(table))
        return next(tables, self._schema_of(columns).empty_table())

    def preview(self, columns: Sequence[Hashable]) -> Iterator[Block]:
        read = self._reader([str(self.resolve(name)) for name in columns], _SAMPLE_BYTES)
        for at in previewed(len(self.pieces)):
            yield from islice(_blocks(read, self.notes, self.pieces[at]), 1)

    def each_piece(self, label: str, function: Callable[[Any], T]) -> list[T]:
        """Call a function with each piece, in tasks."""
        self.check_reachable()
        return run_each(label, function, [(piece,) for piece in self.pieces])

    def is_same_table(self, file: DataFile) -> bool:
        """Tell whether another file has rows of this table. One of another format may raise."""
        return False

    def _stored_names(self) -> set[str]:
        return set(self.declared.names) - set(self.files[0].hive)

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        """Return the same rows, to be written as Parquet by a rule, beside files `like` these."""
        return self

    def written_fields(self) -> list[pa.Field]:
        """Return the columns in the types that they are written in."""
        return list(self.declared)

    def in_partitions(self, count: int) -> Self:
        """Return the rows in as many partitions as a plan by position has, if that can be done."""
        return self

    def without_files(self) -> Self:
        """Return a copy that can read any piece, and is small enough to go with each task."""
        light = copy.copy(self)
        light.files, light.pieces = [], []
        return light

    def _describe(self, schema: pa.Schema, *options: object) -> None:
        self.declared, columns = schema, schema.names
        self.stored_columns = list(columns)
        self.npartitions = len(self.pieces)
        listing = [(str(file.location), file.version) for file in self.files]
        self.info = TableInfo(
            list(columns), tokenize(listing, self.npartitions, options), steady=True
        )

    def _for_each_file(self, function: Callable[[DataFile], T]) -> Iterator[T]:
        with ThreadPoolExecutor(2 if self.location.local else 16) as pool:
            yield from pool.map(function, self.files)

    def _schema_of(self, columns: list[str] | None) -> pa.Schema:
        return self.declared if columns is None else pa.schema(map(self.declared.field, columns))

    def reader(self, columns: list[str] | None) -> Reader:
        """Return what reads some columns of a piece, or with None all, in order to write them."""
        return self._reader(columns, setting("block-size"))

    @abstractmethod
    def _reader(self, columns: list[str] | None, block_size: int) -> Reader: ...

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        self.require(columns or ())
        self.settle_date_orders(columns or ())
        names = None if columns is None else list({str(self.resolve(n)): 0 for n in columns})
        return Scan({}, list(self.pieces), partial(_blocks, self.reader(names), self.notes))

    def stored_bytes(self) -> int | None:
        return sum(file.size for file in self.files)

    def locations(self) -> list[str]:
        targets = (
            os.path.realpath(file.location.path) for file in self.files if self.location.local
        )
        linked = [
            path for path in targets if not self.location.holds(FsPath(self.location.fs, path))
        ]
        return [str(self.location), *linked]

    def check_reachable(self) -> None:
        check_visible(self.location.fs, self.files[0].location.path, f"the source, {self.location}")

    def check_unchanged(self) -> None:
        then = {(file.location.path, file.version) for file in self.files}
        now = {
            (file.location.path, file.version)
            for file in list_source(self.location, self.given_format).data
        }
        if then != now:
            raise source_changed(FsPath(self.location.fs, min(path for path, _ in then ^ now)))


def _blocks(read: Reader, notes: ColumnNotes, piece: Any) -> Iterator[Block]:
    for table, stored in read(piece):
        yield FileBlock(table, stored, notes)


def _date_orders(read: Reader, name: str, piece: Any) -> set[bool | None]:
    columns = (canonical(table[name]).cast(pa.large_string()) for table, _ in read(piece))
    return {order for column in columns for order in date_orders(column)}
