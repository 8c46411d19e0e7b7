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
from dasksplit._counting.rows import wider_watch
from dasksplit._rules.positions import not_planned
from dasksplit._rules.rule import Rule
from dasksplit._sources.arrow.parquet import ParquetSource, RowGroups
from dasksplit._sources.base import Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.lazy_queries import files_behind_keys
from dasksplit._storage.paths import FsPath

_QUERY = "query-"  # Starts the origin of rows that came from a query.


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

    If `needed` is given, only those columns are kept. `runs_again` says that a plan which is made
    from these rows will be applied to another run of the query.
    """

    is_temporary = True

    def __init__(
        self, frame: Any, needed: Sequence[Hashable] | None, *, runs_again: bool = True
    ) -> None:
        import polars as pl

        columns: list[Any] = list(frame.collect_schema())
        if needed and set(kept := stored_names(needed, columns)) <= set(columns):
            frame = frame.select(pl.selectors.by_name([name for name in columns if name in kept]))
        self._folder = _TemporaryFolder()
        frame.sink_parquet(
            path := os.path.join(self._folder.path, "rows.parquet"), compression="lz4"
        )
        location = FsPath.of(path)
        file = DataFile.listed(location, location.fs.info(location.path), {})
        super().__init__(location, [file], ReadOptions())
        if runs_again:
            self.info = replace(self.info, origin=f"{_QUERY}{self.info.origin}")
        self._runs: list[RowGroups] = self.pieces
        self.pieces = [self._range(run.first_row, run.rows) for run in self._runs]

    def scan_in_polars(self) -> Any:
        """Return a LazyFrame of the stored rows, which keeps their file for as long as it lives."""
        import polars as pl

        return pl.scan_parquet(self.location.path, glob=False).map_batches(
            partial(_unchanged, self._folder),
            predicate_pushdown=True,
            projection_pushdown=True,
            slice_pushdown=True,
            streamable=True,
        )

    def require_order_of(self, frame: Any) -> None:
        """Refuse a query that gives its rows in another order when it runs again."""
        if _order_checksum(frame) != _order_checksum(self.scan_in_polars()):
            raise SplitError(
                "This LazyFrame gives other rows or another order on each run, as after a join, "
                "group_by or unique, so the predictions would not line up with it. Sort it by a "
                "unique key, or write it with sink_parquet and pass that path."
            )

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
        # A query's order is often arbitrary, so a plan keeps as many fingerprints as it can.
        return wider_watch(labels[:1], self.stored_columns)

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


def _unchanged(keep_alive: _TemporaryFolder, batch: Any) -> Any:
    return batch


def steady_query(frame: Any, rule: Rule, keys: Sequence[Hashable]) -> tuple[Any, list[FsPath]]:
    """Return a query on whose runs a rule agrees, and the files that must not change for that.

    Where runs could disagree unnoticed, the query is run once, and all sides read that result.
    """
    files: list[FsPath] | None = []
    if rule.by_position and rule.by_position.origin.startswith(_QUERY):
        files = None  # Rows that look alike could change places.
    elif rule.is_split and keys:
        files = files_behind_keys(frame, keys)
    return (LazyFrameSource(frame, None).scan_in_polars(), []) if files is None else (frame, files)


def _order_checksum(frame: Any) -> Any:
    """Digest the rows of a query together with their order, in one streamed run."""
    import polars as pl

    # A sum of floats differs in its last digits from run to run.
    rounded = frame.with_columns(pl.selectors.float().cast(pl.Float32))
    hashes = rounded.select(row=pl.struct(pl.all()).hash()).with_row_index()
    folder = _TemporaryFolder()
    path = os.path.join(folder.path, "checksum.parquet")
    hashes.select(pl.struct("index", "row").hash().sum()).sink_parquet(path)
    return pl.read_parquet(path, glob=False).item()
