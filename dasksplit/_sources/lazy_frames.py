"""A Polars LazyFrame as a source.

Its query runs once, and streams its rows into a temporary Parquet file. Every pass then reads that
file. So the rows are never in memory together, and a query without a fixed order, such as a join,
gives the same order in each pass.
"""

from __future__ import annotations

import copy
import os
import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask.config
import pyarrow as pa

from dasksplit._base.arrays import Array, starts_of
from dasksplit._base.errors import SplitError
from dasksplit._columns.fields import stored_names
from dasksplit._engine.source import first_and_last
from dasksplit._rules.positions import not_planned
from dasksplit._sources.arrow.parquet import ParquetSource, RowGroups
from dasksplit._sources.base import Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._storage.paths import FsPath


class _TemporaryFolder:
    """A folder that lasts as long as this object. A copy on a worker does not remove it."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self.path = tempfile.mkdtemp(prefix="dasksplit-rows-", dir=parent)
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class _RowRange:
    """Consecutive rows of the file, and the row groups that hold them."""

    file: DataFile
    runs: list[RowGroups]
    start: int
    stop: int


class LazyFrameSource(ParquetSource):
    """The rows of a LazyFrame.

    If `needed` is given, only those columns and the frame's first and last column are kept.
    """

    is_temporary = True

    def __init__(self, frame: Any, needed: Sequence[Hashable] | None) -> None:
        import polars as pl

        columns: list[Any] = list(frame.collect_schema())
        if needed is not None and set(kept := stored_names(needed, columns)) <= set(columns):
            # A plan by position recognises its rows by the first and the last column.
            kept += first_and_last(columns)
            frame = frame.select(pl.selectors.by_name([name for name in columns if name in kept]))
        self._folder = _TemporaryFolder()
        frame.sink_parquet(
            path := os.path.join(self._folder.path, "rows.parquet"), compression="lz4"
        )
        location = FsPath.of(path)
        file = DataFile.listed(location, location.fs.info(location.path), {})
        super().__init__(location, [file], ReadOptions())
        self._runs: list[RowGroups] = self.pieces
        self.pieces = [self._range(run.first_row, run.rows) for run in self._runs]

    def _range(self, start: int, rows: int) -> _RowRange:
        stop = start + rows
        runs = [
            run for run in self._runs if start < run.first_row + run.rows and run.first_row < stop
        ]
        return _RowRange(self.files[0], runs, start, stop)

    def in_partitions(self, lengths: Array) -> Self:
        if lengths.sum() != (rows := sum(run.rows for run in self._runs)):
            raise not_planned(f"it has {rows:,} rows, not {lengths.sum():,}")
        source = copy.copy(self)
        source.pieces = list(map(self._range, starts_of(lengths).tolist(), lengths.tolist()))
        source.npartitions = len(lengths)
        source.info = replace(self.info, origin=f"{self.info.origin}-{lengths.tolist()}")
        return source

    def may_round_times(self) -> set[str]:
        return set()

    def resolve(self, name: Hashable) -> Hashable:
        return name  # Polars tells names apart by their letter case.

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        return list(dict.fromkeys([*labels[:1], *first_and_last(self.stored_columns)]))

    def check_reachable(self) -> None:
        try:
            super().check_reachable()
        except SplitError:
            raise SplitError(
                f"A LazyFrame is streamed to a temporary file, and the workers cannot see "
                f"{self.location}. Set Dask's temporary-directory to a folder that they share with "
                "the client. Or write the frame with sink_parquet, and pass that path."
            ) from None

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        return partial(_read_range, super()._reader(columns, block_size), self._folder)


def _read_range(
    read: Reader, keep_alive: _TemporaryFolder, piece: _RowRange
) -> Iterator[tuple[pa.Table, None]]:
    """Yield a range's rows. `keep_alive` stops the folder's removal while the reader exists."""
    for run in piece.runs:
        row = run.first_row
        for table, _ in read(run):
            wanted = table[max(piece.start - row, 0) : max(piece.stop - row, 0)]
            row += len(table)
            if len(wanted):
                yield wanted, None
