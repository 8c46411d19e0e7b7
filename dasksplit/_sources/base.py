"""`FileSource`, the base class of all file formats, and the blocks that its readers produce.

A piece is a small, picklable description of one partition, such as a byte range of a file or some
of its row groups. A reader turns a piece into Arrow tables on a worker.
"""

from __future__ import annotations

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import pyarrow as pa
from dask.tokenize import tokenize

from dasksplit._base.arrays import Array
from dasksplit._base.settings import setting
from dasksplit._base.tables import take_rows
from dasksplit._columns.blocks import ArrowBlock, Block
from dasksplit._columns.canonical import Keys, canonical
from dasksplit._columns.conversions import as_numbers, date_orders
from dasksplit._columns.key import input_columns
from dasksplit._engine.cluster import check_visible
from dasksplit._engine.running import run_each
from dasksplit._engine.source import Scan, Source, previewed
from dasksplit._rules.locators import Inputs, TableInfo
from dasksplit._rules.rule import Rule
from dasksplit._sources.conversions import read_times, with_decimal_points
from dasksplit._sources.discovery.files import DataFile, source_changed
from dasksplit._sources.discovery.formats import Listing
from dasksplit._sources.discovery.lake_tables import TableLog
from dasksplit._storage.paths import FsPath, StorageOptions

T = TypeVar("T")
# A reader yields pairs: a parsed table, and the table to write for the same rows, such as the
# original CSV lines. The second is None if the parsed table is the one to write.
Reader: TypeAlias = Callable[[Any], Iterable[tuple[pa.Table, pa.Table | None]]]

_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class ReadOptions:
    """The options of `open_dataset`. Each format uses those that apply to it."""

    format: str | None = None
    storage_options: StorageOptions = None
    separator: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    no_header: bool = False
    quotes: str | None = None
    infer_types: bool = False
    time_format: str | None = None
    version: int | None = None


@dataclass(frozen=True)
class ColumnNotes:
    """Facts about the whole dataset that make all blocks interpret a column in the same way."""

    time_format: str | None
    day_first: dict[str, bool | None]  # By column: whether dates start with the day, if known.
    # Maps a name that the user wrote with other letter case or outer spaces to the real column.
    spelled: dict[Hashable, str]
    decimal_commas: set[str]  # The columns whose first rows have numbers such as 12,5.

    def times(self, column: pa.Array, name: Hashable) -> pa.Array:
        """Return a canonical column as timestamps."""
        day_first = self.day_first.get(self.spelled.get(name, str(name)))
        return read_times(column, name, self.time_format, day_first)


@dataclass(eq=False)
class FileBlock(ArrowBlock):
    """Rows from a file. If `stored` is set, it is written in place of the parsed table."""

    stored: pa.Table | None
    notes: ColumnNotes

    def _arrow(self, name: Hashable) -> pa.ChunkedArray:
        return self.table[self.notes.spelled.get(name, name)]

    def _names(self) -> Collection[Hashable]:
        return [*self.table.column_names, *self.notes.spelled]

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
    """Files that workers read directly, without going through pandas.

    A format is a subclass, listed in `registry.FORMATS`. Its constructor fills `pieces`, with one
    piece for each partition, and then calls `_describe`. Its `_reader` reads a piece on a worker.
    """

    format: ClassVar[str]  # The format's name in messages.
    format_names: ClassVar[tuple[str, ...]] = ()  # The values of `format=` that choose it.
    suffixes: ClassVar[tuple[str, ...]] = ()  # Its file extensions, in lower case.
    signatures: ClassVar[tuple[bytes, ...]] = ()  # What its files start with.
    # Set for a lake table, whose log lists its current files.
    log: ClassVar[TableLog | None] = None
    # Whether the files are a temporary copy of the user's table.
    is_temporary: ClassVar[bool] = False

    def __init__(self, location: FsPath, files: list[DataFile], options: ReadOptions) -> None:
        self.location, self.files, self.options = location, files, options
        self.notes = ColumnNotes(options.time_format, {}, {}, set())
        self.pieces: list[Any] = []
        self.about = {}
        # Lists the files again, to detect changes. None unless the files were found by listing.
        self.list_again: Callable[[], Listing] | None = None

    @classmethod
    def open_table(cls, given: Any, options: ReadOptions) -> Self | None:
        """Open what was passed to `open_dataset` if it is a lake table of this format."""
        return None

    @classmethod
    def recognises(cls, file: DataFile) -> bool:
        """Tell whether a file has this format, when no suffix or signature identifies it."""
        return False

    def resolve(self, name: Hashable) -> Hashable:
        """Return the one column that matches a name, ignoring letter case and outer spaces."""
        self.settle_columns()
        if name in self.info.columns or not isinstance(name, str):
            return name
        wanted = name.strip().casefold()
        fitting = [c for c in self.info.columns if str(c).strip().casefold() == wanted]
        return fitting[0] if len(fitting) == 1 else name

    def require(self, columns: Iterable[Hashable]) -> None:
        self.settle_columns()
        for name in input_columns(columns):
            super().require([column := self.resolve(name)])
            if column != name:
                self.notes.spelled[name] = str(column)

    def stored_names(self, names: Iterable[Hashable]) -> list[Hashable]:
        return super().stored_names(map(self.resolve, input_columns(names)))

    def inputs(self, rule: Rule, wanted: Sequence[Hashable], unseen: str) -> Inputs:
        inputs = super().inputs(rule, wanted, unseen)
        self.settle_date_orders(inputs.required)
        return inputs

    def settle_date_orders(self, columns: Iterable[Hashable]) -> None:
        """Find out whether dates such as 01/02/2025 start with the day or with the month.

        The first rows usually decide. If they are ambiguous, this takes a pass over the column.
        """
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
            # If both orders occur, day-first wins. A block that contradicts the chosen order raises
            # when it is read as times.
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
        self.require(columns)
        read = self._reader(list(map(str, self.stored_names(columns))), _SAMPLE_BYTES)
        for at in previewed(len(self.pieces)):
            yield from islice(_blocks(read, self.notes, self.pieces[at]), 1)

    def each_piece(self, label: str, function: Callable[[Any], T]) -> list[T]:
        """Call a function with each piece, in tasks."""
        self.check_reachable()
        return run_each(label, function, [(piece,) for piece in self.pieces])

    def is_same_table(self, file: DataFile) -> bool:
        """Tell whether a file holds rows of this table. It may raise for another format."""
        return False

    def _names_in_files(self) -> set[str]:
        """Return the names of the columns, without those that come from hive directories."""
        return set(self.declared.names) - set(self.files[0].hive)

    def live_rows(self, partition: int) -> object:
        """Return a value that changes when a lake table deletes rows of a partition's file."""
        return None

    def without_files(self) -> Self:
        """Return a copy that can read any piece, and is small enough to go with each task."""
        light = copy.copy(self)
        light.files, light.pieces = [], []
        return light

    def _describe(self, schema: pa.Schema, *options: object) -> None:
        """Set the schema and the table's identity. `options` are any that affect the rows read."""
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
        """Return a reader for some columns. With None, it reads all columns for writing."""
        return self._reader(columns, setting("block-size"))

    @abstractmethod
    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        """Return a picklable function that yields a piece in tables of about `block_size` bytes."""

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        self.require(columns or ())
        self.settle_date_orders(columns or ())
        names = None if columns is None else list(map(str, self.stored_names(columns)))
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
        # A lake table is read at a fixed version, which later commits do not change.
        if self.list_again is None:
            return
        then = {(file.location.path, file.version) for file in self.files}
        now = {(file.location.path, file.version) for file in self.list_again().data}
        if then != now:
            raise source_changed(FsPath(self.location.fs, min(path for path, _ in then ^ now)))


def _blocks(read: Reader, notes: ColumnNotes, piece: Any) -> Iterator[Block]:
    for table, stored in read(piece):
        yield FileBlock(table, stored, notes)


def _date_orders(read: Reader, name: str, piece: Any) -> set[bool | None]:
    columns = (canonical(table[name]).cast(pa.large_string()) for table, _ in read(piece))
    return {order for column in columns for order in date_orders(column)}
