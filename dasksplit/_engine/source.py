"""A source is a table in partitions, which the engine can scan: a frame, files or arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from dasksplit._core.blocks import INDEX, Block, PandasBlock
from dasksplit._core.errors import SplitError, unknown_column
from dasksplit._core.locators import Reading, Target
from dasksplit._core.positions import PositionLocator, not_planned
from dasksplit._core.rule import Rule
from dasksplit._engine.cluster import check_local_source
from dasksplit._engine.dask_internals import Graph, Task
from dasksplit._engine.running import Parcel, run_each, run_merged, unique_name

T = TypeVar("T")


@dataclass
class Scan:
    """Tasks to add to a graph, an argument per partition, and what turns one into blocks."""

    graph: Graph
    parts: list[Any]
    blocks: Callable[[Any], Iterable[Block]]


class Source(ABC):
    """A table in partitions."""

    target: Target
    npartitions: int
    stored_columns: list[Hashable]  # What a written copy holds.
    declared: pa.Schema  # The types of those columns that have a known one.

    @abstractmethod
    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        """Read some columns, or with None all of them, in order to write them."""

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        """Choose the columns whose fingerprints a plan by position keeps."""
        return labels[:1] or first_and_last(self.target.columns)

    def identity(self, columns: Sequence[Hashable]) -> str:
        """Return a name that is equal only where those columns hold the same data."""
        return self.target.origin

    def locations(self) -> list[str]:
        """Return the paths that the table is read from, as far as they are known."""
        return []

    def check_reachable(self) -> None:
        """Refuse a source that the workers cannot read."""
        check_local_source(self.locations())

    def check_unchanged(self) -> None:  # noqa: B027
        """Refuse a source that has changed since it was opened."""

    def unknown_column(self, name: Hashable) -> SplitError:
        """Describe a missing column."""
        return unknown_column(name, self.target.columns)

    def require(self, columns: Iterable[Hashable]) -> None:
        """Refuse columns that the table lacks."""
        for name in columns:
            if name not in self.target.columns:
                raise self.unknown_column(name)

    def refuse_column(self, name: Hashable) -> None:
        """Refuse to add a column that the table has."""
        # DuckDB and Spark ignore letter case in column names.
        for column in self.stored_columns:
            if str(column).casefold() == str(name).casefold():
                fix = "" if name == "split" else ', or choose a name with column="..." (--column)'
                raise SplitError(f"The data already has a column {column!r}. Rename it{fix}.")

    def reading(self, rule: Rule, wanted: Sequence[Hashable], unseen: str) -> Reading:
        """Check that a rule fits this table, and decide what to read."""
        if unseen not in ("error", "drop"):
            raise SplitError(f'unseen must be "error" or "drop", not {unseen!r}.')
        locator = rule.locator
        if isinstance(locator, PositionLocator) and len(locator.lengths) != self.npartitions:
            raise not_planned(f"it has {self.npartitions} partitions, not {len(locator.lengths)}")
        reading = locator.reading(self.target, wanted, unseen)
        self.require(reading.required)
        return reading

    def tasks(
        self,
        label: str,
        step: Callable[..., Any],
        columns: Sequence[Hashable] | None,
        parcel: Parcel | None = None,
    ) -> tuple[Graph, list[Any]]:
        """Return a graph that calls ``step(blocks, partition[, parcel's value])``, and its keys."""
        scan, name = self.scan(columns), unique_name(label)
        shared = [parcel.add_to(scan.graph)] if parcel else []
        for at, part in enumerate(scan.parts):
            scan.graph[name, at] = Task((name, at), _step, step, scan.blocks, part, at, *shared)
        return scan.graph, [(name, at) for at in range(len(scan.parts))]

    def reduce(
        self,
        step: Callable[..., T],
        merge: Callable[[list[T]], T],
        columns: Sequence[Hashable],
        parcel: Parcel | None = None,
    ) -> T:
        """Summarise each partition, and merge the summaries."""
        merged: T = run_merged(*self.tasks("count", step, columns, parcel), merge)
        return merged

    def run_each(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        """Do work that needs no rows, where the rows would be processed."""
        return run_each("tally", function, calls)


def first_and_last(columns: list[Hashable]) -> list[Hashable]:
    """Pick two columns to watch, since one, such as a year, is often constant."""
    return list(dict.fromkeys(columns[:1] + columns[-1:]))


def _step(
    step: Callable[..., T], blocks: Callable[[Any], Iterable[Block]], part: Any, *arguments: Any
) -> T:
    return step(blocks(part), *arguments)


class MemorySource(Source):
    """One pandas frame, summarised in this process."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.block = PandasBlock(frame, frame)
        self.stored_columns = list(frame.columns)
        self.target = Target([*frame.columns, INDEX], "memory", steady=True)
        self.npartitions = 1

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        return Scan({}, [[self.block]], iter)

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        return []

    def reduce(
        self,
        step: Callable[..., T],
        merge: Callable[[list[T]], T],
        columns: Sequence[Hashable],
        parcel: Parcel | None = None,
    ) -> T:
        return step([self.block], 0, *([parcel.value] if parcel else []))

    def run_each(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        return [function(*call) for call in calls]
