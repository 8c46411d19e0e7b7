"""What Parquet and CSV datasets have in common as sources."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
from dask.tokenize import tokenize

from dasksplit._core.blocks import ArrowBlock, Block
from dasksplit._core.errors import SplitError
from dasksplit._core.locators import Target
from dasksplit._engine.cluster import check_visible
from dasksplit._engine.source import Scan, Source
from dasksplit._io.files import DataFile, source_changed
from dasksplit._io.formats import data_files
from dasksplit._io.sinks import Sink
from dasksplit._io.storage import Place

T = TypeVar("T")


@dataclass(frozen=True)
class TimeFormat:
    """The text columns that hold times, and their `strptime` format."""

    columns: tuple[Hashable, ...] = ()
    pattern: str | None = None

    def parse(self, text: pa.ChunkedArray, name: Hashable) -> pa.Array:
        """Read one of those columns."""
        values = text.to_pandas().str.strip()
        zoned = "%z" in (self.pattern or "")
        try:
            times = pd.to_datetime(values, format=self.pattern, errors="coerce", utc=zoned)
        except ValueError as error:
            raise SplitError(f"--time-format {self.pattern!r} is not valid: {error}") from None
        if len(wrong := values[times.isna() & values.notna()]):
            raise SplitError(
                f"Column {name!r} holds {wrong.iloc[0]!r}, which does not match --time-format "
                f"{self.pattern!r}. Correct the format or the value."
            )
        return pa.array(times, from_pandas=True)


@dataclass(eq=False)
class FileBlock(ArrowBlock):
    """Rows from a file. They are written as `stored` if that is given, and else as they are."""

    stored: pa.Table | None
    times: TimeFormat

    def _arrow(self, name: Hashable) -> pa.Array | pa.ChunkedArray:
        column = self.table[name]
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        if is_text and self.times.pattern and name in self.times.columns:
            return self.times.parse(column, name)
        return column

    def to_arrow(self) -> pa.Table:
        return self.table if self.stored is None else self.stored


class FileSource(Source):
    """Files that workers read directly, without going through pandas."""

    sink: Sink

    def __init__(self, place: Place, files: list[DataFile], times: TimeFormat) -> None:
        self.place, self.files, self.times = place, files, times
        self.pieces: list[Any] = []

    def _describe(self, schema: pa.Schema, *options: object) -> None:
        self.declared, columns = schema, schema.names
        self.stored_columns = list(columns)
        self.npartitions = len(self.pieces)
        listing = [(str(file.place), file.version) for file in self.files]
        self.target = Target(
            list(columns), tokenize(listing, self.npartitions, options), steady=True
        )

    def _for_each_file(self, function: Callable[[DataFile], T]) -> Iterator[T]:
        with ThreadPoolExecutor(2 if self.place.local else 16) as pool:
            yield from pool.map(function, self.files)

    @abstractmethod
    def _reader(self, columns: list[str] | None) -> Callable[[Any], Iterable[Any]]:
        """Return what turns a piece into pairs of a table and its form for writing, or None."""

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        names = None if columns is None else [str(name) for name in dict.fromkeys(columns)]
        return Scan({}, list(self.pieces), partial(_blocks, self._reader(names), self.times))

    def locations(self) -> list[str]:
        targets = (os.path.realpath(file.place.path) for file in self.files if self.place.local)
        linked = [path for path in targets if not self.place.holds(Place(self.place.fs, path))]
        return [str(self.place), *linked]

    def check_reachable(self) -> None:
        check_visible(self.place.fs, self.files[0].place.path, f"the source, {self.place}")

    def check_unchanged(self) -> None:
        then = {(file.place.path, file.version) for file in self.files}
        now = {(file.place.path, file.version) for file in data_files(self.place)[0]}
        if then != now:
            raise source_changed(Place(self.place.fs, min(path for path, _ in then ^ now)))


def _blocks(read: Callable[[Any], Iterable[Any]], times: TimeFormat, piece: Any) -> Iterator[Block]:
    for table, stored in read(piece):
        yield FileBlock(table, stored, times)
