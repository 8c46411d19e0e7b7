"""What Parquet and CSV datasets have in common as sources."""

from __future__ import annotations

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import pandas as pd
import pyarrow as pa
from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._engine.cluster import check_visible
from dasksplit._engine.source import Scan, Source
from dasksplit._keys.blocks import ArrowBlock, Block
from dasksplit._keys.canonical import Keys
from dasksplit._keys.conversions import as_times
from dasksplit._rules.locators import TableInfo
from dasksplit._sources.files import DataFile, source_changed
from dasksplit._sources.formats import data_files
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import Sink

T = TypeVar("T")


def _parse_times(text: pa.Array, name: Hashable, pattern: str) -> pa.Array:
    values = text.to_pandas().str.strip()
    try:
        times = pd.to_datetime(values, format=pattern, errors="coerce", utc="%z" in pattern)
    except ValueError as error:
        raise SplitError(f"--time-format {pattern!r} is not valid: {error}") from None
    if len(wrong := values[times.isna() & values.notna()]):
        raise SplitError(
            f"Column {name!r} holds {wrong.iloc[0]!r}, which does not match --time-format "
            f"{pattern!r}. Correct the format or the value."
        )
    return pa.array(times, from_pandas=True)


@dataclass(eq=False)
class FileBlock(ArrowBlock):
    """Rows from a file. They are written as `stored` if that is given, and else as they are."""

    stored: pa.Table | None
    time_format: str | None

    def times(self, names: Sequence[Hashable]) -> Keys:
        times = []
        for name, column in zip(names, self.keys(names), strict=True):
            if self.time_format and column.type == pa.large_string():
                column = _parse_times(column, name, self.time_format)
            times.append(as_times(column, name))
        return times

    def to_arrow(self) -> pa.Table:
        return self.table if self.stored is None else self.stored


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
        self.given_format, self.time_format = given_format, time_format
        self.pieces: list[Any] = []
        self.about: dict[str, Any] = {}  # JSON for the plan and the output, such as a version.

    def resolve(self, name: Hashable) -> Hashable:
        """Return the one column that a name means if letter case and outer spaces do not count."""
        if name in self.info.columns or not isinstance(name, str):
            return name
        wanted = name.strip().casefold()
        fitting = [c for c in self.info.columns if str(c).strip().casefold() == wanted]
        return fitting[0] if len(fitting) == 1 else name

    def written_as_parquet(self) -> Self:
        """Return the same rows, to be written as Parquet."""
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

    @abstractmethod
    def reader(self, columns: list[str] | None) -> Callable[[Any], Iterable[Any]]:
        """Return what turns a piece into pairs of a table and its form for writing, or None."""

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        names = None if columns is None else [str(name) for name in dict.fromkeys(columns)]
        return Scan({}, list(self.pieces), partial(_blocks, self.reader(names), self.time_format))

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
            for file in data_files(self.location, self.given_format)[0]
        }
        if then != now:
            raise source_changed(FsPath(self.location.fs, min(path for path, _ in then ^ now)))


def _blocks(
    read: Callable[[Any], Iterable[Any]], time_format: str | None, piece: Any
) -> Iterator[Block]:
    for table, stored in read(piece):
        yield FileBlock(table, stored, time_format)
