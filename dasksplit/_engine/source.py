"""The `Source` interface: a partitioned table that the engine can scan and aggregate.

Dask frames, files and tables in memory each have their own subclass.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, unknown_column
from dasksplit._columns.blocks import Block
from dasksplit._columns.fields import stored_names
from dasksplit._columns.key import input_columns
from dasksplit._counting.aggregation import Aggregation, Aggregations, merge_all, step_all
from dasksplit._counting.keyed import Bounded, KeyedAggregation
from dasksplit._counting.pooled import PooledAggregation, pooled
from dasksplit._engine.cluster import check_local_source, check_versions
from dasksplit._engine.exchange import by_bucket
from dasksplit._engine.memory import Memory, refuse_large_broadcast
from dasksplit._engine.progress import activity, named_pass, reporting
from dasksplit._engine.running import (
    Broadcast,
    active_client,
    run,
    run_each,
    run_merged,
    unique_name,
)
from dasksplit._engine.tasks import Graph, List, Task
from dasksplit._rules.locators import Inputs, TableInfo, spread
from dasksplit._rules.positions import not_planned
from dasksplit._rules.rule import Rule
from dasksplit._storage.sinks import ParquetSink, Sink

T = TypeVar("T")
# Pairs of a partition's number and its blocks.
Partitions: TypeAlias = Iterable[tuple[int, Iterable[Block]]]
_STORED_BYTES_PER_TASK = 2**26
_SMALL_PARTITION_BYTES = 2**22  # Measured on disk, not in memory.
_FEWEST_TASKS = 8
_PREVIEWED_PARTITIONS = 16


@dataclass
class Scan:
    """A description of how to read a source.

    `graph` holds any tasks that the read depends on. `parts` has one task argument for each
    partition, and `blocks` turns such an argument into blocks of rows.
    """

    graph: Graph
    parts: list[Any]
    blocks: Callable[[Any], Iterable[Block]]


class Selection(NamedTuple):
    """An earlier split that chose a table's rows: its rule, and the side or fold that was taken."""

    rule: Rule
    view: Any


class Source(ABC):
    """A partitioned table. Subclasses implement `scan`, and this class runs tasks over it."""

    info: TableInfo
    npartitions: int
    stored_columns: list[Hashable]  # The columns that are written to an output.
    declared: pa.Schema  # The types of the stored columns, where they are known.
    sink: Sink = ParquetSink()  # The format in which its folds are written.
    # JSON metadata to record in the plan and the output, such as a Delta table's version.
    about: Mapping[str, Any] = {}
    from_pandas = False  # Whether its blocks are pandas frames, whose types may vary.
    in_memory = False
    is_text = False  # Whether it comes from files without column types, such as CSV.
    # The splits that chose its rows, the latest first, as far as they are known.
    selections: Sequence[Selection] = ()

    @property
    def tables(self) -> list[Source]:
        """This source alone. A key can also learn from several."""
        return [self]

    @abstractmethod
    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        """Describe how to read some columns. None means all columns, as a write needs."""

    def preview(self, columns: Sequence[Hashable]) -> Iterator[Block]:
        """Yield a few blocks from different places in the table, read in this process."""
        return iter(())

    def key_types(self, columns: list[Hashable]) -> list[pa.DataType | None]:
        """Return the types of key columns, or None for one that is not known."""
        types = dict(zip(self.declared.names, self.declared.types, strict=True))
        return [types.get(str(name)) for name in columns]

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        """Choose the columns that a plan by position fingerprints to recognise its data."""
        return labels[:1] or first_and_last(self.info.columns)

    def identity(self, columns: Sequence[Hashable]) -> str:
        """Return a token that two sources share only if these columns hold the same data."""
        return self.info.origin

    def locations(self) -> list[str]:
        """Return the paths that the table is read from, as far as they are known."""
        return []

    def stored_bytes(self) -> int | None:
        """Return the total size of the files, or None if tasks do not read files directly."""
        return None

    def check_reachable(self) -> None:
        """Refuse a source that the workers cannot read."""
        check_local_source(self.locations())

    def check_cluster(self) -> None:
        """Raise if the cluster has a different dasksplit version, or cannot read the source."""
        check_versions()
        self.check_reachable()

    def check_unchanged(self) -> None:  # noqa: B027
        """Refuse a source that has changed since it was opened."""

    def unknown_column(self, name: Hashable) -> SplitError:
        """Return the error for a missing column."""
        return unknown_column(name, self.info.columns)

    def resolve(self, name: Hashable) -> Hashable:
        """Return the table's own spelling of a column's name."""
        return name

    def settle_columns(self) -> None:  # noqa: B027
        """Find all columns and their types, if the start of the files does not show them."""

    def require(self, columns: Iterable[Hashable]) -> None:
        """Refuse columns that the table lacks."""
        for name in input_columns(columns):
            if not self.info.has(name):
                raise self.unknown_column(name)

    def stored_names(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Return the columns that must be read in order to get these columns, fields or keys."""
        return stored_names(names, self.info.columns)

    def categories(self, name: Hashable) -> pd.Index | None:
        """Return the categories of a categorical pandas column."""
        return None

    def in_partitions(self, lengths: Array) -> Self:
        """Return the source cut into partitions of these lengths, if it can be repartitioned.

        A plan by position needs the same partitions that it was made from.
        """
        return self

    def written_as_parquet(self, rule: Rule, like: pa.Schema | None = None) -> Self:
        """Return the source set up to be written as Parquet when `rule` splits it.

        `like` is the schema of existing files that the new files must match.
        """
        return self

    def written_as_text(self, columns: list[str], separator: str, quotes: str | None) -> Self:
        """Return a CSV source set up to match existing CSV files in columns and dialect.

        Any other source is returned unchanged.
        """
        return self

    def written_fields(self) -> list[pa.Field]:
        """Return the columns with the types that they have in an output."""
        return list(self.declared)

    def may_round_times(self) -> set[str]:
        """Name the columns whose times may be written in microseconds, if that loses nothing.

        pandas often stores times in nanoseconds, which Spark cannot read.
        """
        return {*map(str, self.stored_columns), "__index_level_0__"} if self.from_pandas else set()

    def refuse_column(self, name: Hashable) -> None:
        """Raise if a new column called `name` would clash with an existing column."""
        # DuckDB and Spark ignore letter case in column names.
        for column in self.stored_columns:
            if str(column).casefold() == str(name).casefold():
                fix = "" if name == "split" else ', or choose a name with column="..." (--column)'
                raise SplitError(f"The data already has a column {column!r}. Rename it{fix}.")

    def inputs(self, rule: Rule, wanted: Sequence[Hashable], unseen: str) -> Inputs:
        """Check that a rule fits this table, and decide what to read."""
        if (by := rule.by_position) and len(by.lengths) != self.npartitions:
            raise not_planned(f"it has {self.npartitions} partitions, not {len(by.lengths)}")
        inputs = rule.inputs(self.info, wanted, unseen)
        self.require(inputs.required)
        return inputs

    def count(self, aggregation: Aggregation[Any, T]) -> T:
        """Run one aggregation over all rows, and return its summary."""
        summary: T = self.count_together(aggregation)[0]
        return summary

    def count_together(self, *aggregations: Aggregation[Any, Any]) -> list[Any]:
        """Compute several summaries in one pass."""
        totals = self.totals(*aggregations)
        return [each.finish(total) for each, total in zip(aggregations, totals, strict=True)]

    def totals(self, *aggregations: Aggregation[Any, Any]) -> list[Any]:
        """Return each aggregation's merged result for all rows, before its `finish` step."""
        if len(aggregations) == 1 and isinstance(aggregations[0], KeyedAggregation):
            with named_pass(activity(type(aggregations[0]).__name__)):
                return [self._keyed_total(aggregations[0])]
        return self._merged_totals(aggregations)

    def _keyed_total(self, aggregation: KeyedAggregation[T, Any]) -> T:
        """Run an aggregation whose result grows with the number of keys.

        The first pass gives the whole result if that fits in one task's memory, and otherwise a
        sample of the keys. In that case a second pass splits the keys into buckets by hash, and
        merges each bucket in its own task. A result that is known not to fit skips the first pass.
        """
        memory = Memory.of_cluster()
        estimate = aggregation.expected_extent()
        if estimate is None or memory.fits(estimate.bytes):
            bounded = Bounded(aggregation, memory.fits)
            (sample,) = self._merged_totals([bounded])
            if not sample.bits:
                total: T = sample.part
                return total
            estimate = bounded.estimate(sample)
        aggregation.refuse_extent(estimate)
        memory.refuse_groups(estimate)
        bits = (estimate.bytes // memory.largest_part).bit_length()
        step = partial(_step_and_cut, bits)
        graph, keys = self.pooled_tasks("count", step, aggregation.reads(), Broadcast(aggregation))
        merge = partial(_merge_and_pack, aggregation.for_merging())
        return aggregation.merge(run(graph, by_bucket(graph, keys, 2**bits, merge, merge)))

    def _merged_totals(self, aggregations: Aggregations) -> list[Any]:
        """Run aggregations in one pass, and merge their partial results in a tree."""
        columns = list(dict.fromkeys(name for each in aggregations for name in each.reads()))
        self.require(columns)
        shared = Broadcast(aggregations)
        pools = all(isinstance(each, PooledAggregation) for each in aggregations)
        tasks = self.pooled_tasks if pools else self.tasks
        graph, keys = tasks("count", step_all, columns, shared)
        with named_pass(activity(type(aggregations[0]).__name__)):
            return list(run_merged(graph, keys, merge_all, shared.add_to(graph)))

    def tasks(
        self,
        label: str,
        step: Callable[..., Any],
        columns: Sequence[Hashable] | None,
        *broadcasts: Broadcast,
    ) -> tuple[Graph, list[Any]]:
        """Return a graph with one task for each partition, and the keys of those tasks.

        Each task calls ``step(blocks, partition, *broadcast values)``.
        """
        return _tasks(self.scan(columns), label, step, broadcasts)

    def runs(self) -> list[slice]:
        """Group consecutive small partitions into runs. `pooled_tasks` has a task for each."""
        size, length = self.stored_bytes(), 1
        if size is not None and size < self.npartitions * _SMALL_PARTITION_BYTES:
            length = self.npartitions // max(size // _STORED_BYTES_PER_TASK, _FEWEST_TASKS) or 1
        return [slice(at, at + length) for at in range(0, self.npartitions, length)]

    def pooled_tasks(
        self,
        label: str,
        step: Callable[..., Any],
        columns: Sequence[Hashable],
        *broadcasts: Broadcast,
    ) -> tuple[Graph, list[Any]]:
        """Like `tasks`, but each run of small partitions is read by a single task."""
        scan = self.scan(columns)
        if self.stored_bytes() is not None:
            runs = [_Run(scan.parts[run]) for run in self.runs()]
            scan = Scan(scan.graph, runs, partial(_pooled_blocks, scan.blocks))
        return _tasks(scan, label, step, broadcasts)

    def map_runs(
        self,
        label: str,
        calls: Sequence[tuple[Callable[..., T], list[int]]],
        broadcast: Broadcast | None = None,
    ) -> list[T]:
        """Run one task for each pair of a function and the partitions that it reads.

        The function receives pairs of a partition's number and its blocks, with all columns. The
        broadcast value, if there is one, is its second argument.
        """
        scan, name = self.scan(None), unique_name(label)
        read = reporting(scan.blocks, activity(label))
        shared = List(*([broadcast.add_to(scan.graph)] if broadcast else []))
        for at, (function, partitions) in enumerate(calls):
            # The progress bar expects one partition for each reader among a task's arguments, so
            # pass the reader once per partition.
            pairs = [each for number in partitions for each in (read, scan.parts[number])]
            scan.graph[name, at] = Task((name, at), _call_run, function, shared, partitions, *pairs)
        return run(scan.graph, [(name, at) for at in range(len(calls))]) if calls else []

    def run_each(self, function: Callable[..., T], calls: Sequence[Sequence[Any]]) -> list[T]:
        """Call a function once for each list of arguments, where this source's tasks run.

        This is for work that reads no rows.
        """
        return run_each("tally", function, calls)


@dataclass(frozen=True)
class AllSides:
    """Several sides treated as one source, so that a key can learn from all their rows."""

    tables: list[Source]
    # False, because the audit has its own warning about keys that are spelled in two ways.
    is_text = False

    def count(self, aggregation: Aggregation[Any, Any]) -> Any:
        """Return the summary of all sides."""
        totals = [source.totals(aggregation)[0] for source in self.tables]
        return aggregation.finish(aggregation.merge(totals))


def previewed(count: int) -> list[int]:
    """Choose the partitions that `Source.preview` reads."""
    return list(spread(count, _PREVIEWED_PARTITIONS).tolist())


def first_and_last(columns: list[Hashable]) -> list[Hashable]:
    """Pick two columns to fingerprint. A single column, such as a year, is often constant."""
    return list(dict.fromkeys(columns[:1] + columns[-1:]))


@dataclass(frozen=True)
class _Run:
    """Consecutive partitions that one task reads."""

    parts: list[Any]


def _pooled_blocks(blocks: Callable[[Any], Iterable[Block]], run: _Run) -> Iterable[Block]:
    return pooled(block for part in run.parts for block in blocks(part))


def _tasks(
    scan: Scan, label: str, step: Callable[..., Any], broadcasts: Sequence[Broadcast]
) -> tuple[Graph, list[Any]]:
    name, blocks = unique_name(label), reporting(scan.blocks, activity(label))
    if active_client():
        refuse_large_broadcast(sum(broadcast._size for broadcast in broadcasts))
    shared = [broadcast.add_to(scan.graph) for broadcast in broadcasts]
    for at, part in enumerate(scan.parts):
        scan.graph[name, at] = Task((name, at), _step, step, blocks, part, at, *shared)
    return scan.graph, [(name, at) for at in range(len(scan.parts))]


def _call_run(
    function: Callable[..., T], shared: list[Any], partitions: list[int], *pairs: Any
) -> T:
    blocks = (read(part) for read, part in zip(pairs[::2], pairs[1::2], strict=True))
    return function(zip(partitions, blocks, strict=True), *shared)


def _step_and_cut(
    bits: int, blocks: Iterable[Block], task: int, aggregation: KeyedAggregation[T, Any]
) -> list[list[T]]:
    """Aggregate a task's blocks, and cut the result into ``2**bits`` buckets by key."""
    (part,) = step_all(blocks, task, [aggregation])
    return [[piece] for piece in aggregation.cut(aggregation.packed(part), bits, 2**bits)]


def _merge_and_pack(aggregation: KeyedAggregation[T, Any], pieces: list[T]) -> T:
    return aggregation.packed(aggregation.merge(pieces))


def _step(
    step: Callable[..., T], blocks: Callable[[Any], Iterable[Block]], part: Any, *arguments: Any
) -> T:
    return step(blocks(part), *arguments)
