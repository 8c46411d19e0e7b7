"""The worker tasks of a write, which assign rows to folds and stage a file for each fold."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._base.pooling import pool
from dasksplit._base.settings import setting
from dasksplit._columns.blocks import ArrowBlock
from dasksplit._engine.running import Broadcast, run_each
from dasksplit._engine.source import Partitions, Source
from dasksplit._output.scattering import destinations, take_in_turn, take_together
from dasksplit._output.tables import Shape, stored_table, without_nanoseconds
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._storage.footers import for_some_rows, with_geometry_types
from dasksplit._storage.layout import folder_name, part_name
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import Sink, TextSink

_FEWEST_TASKS = 32


@dataclass(frozen=True)
class Receipt:
    """A task's record of one staged file.

    A retried task stages new files under new names. Only the receipts of its last attempt are used.
    """

    staged: str  # The file's name in the staging folder.
    path: str  # Its final path in the output.
    rows: int
    size: int
    schema: bytes
    # The number of rows from each partition, in the file's order.
    origins: dict[int, int] = field(default_factory=dict)

    def entry(self) -> dict[str, Any]:
        """Return the file as a manifest lists it."""
        return {"path": self.path, "rows": self.rows, "bytes": self.size}

    @property
    def folder(self) -> str:
        """The folder of the file's fold."""
        return self.path.rpartition("/")[0]


@dataclass
class Staged:
    """The files that one or more tasks have staged, and their row counts."""

    receipts: list[Receipt] = field(default_factory=list)
    # The row count of each folder that `only` excludes.
    unwritten: Counter[str] = field(default_factory=Counter)
    unused: int = 0  # Rows that belong to no fold, because they lie between parts.
    # Counts by partition: all rows, those that the rule dropped, and those newer than the plan.
    read: Counter[int] = field(default_factory=Counter)
    dropped: Counter[int] = field(default_factory=Counter)
    newer: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class Stager:
    """Stages files. It holds all that a task needs except the rule, which is broadcast."""

    inputs: Inputs
    column: str
    only: list[str] | None
    sink: Sink
    attempts: FsPath
    run: str
    from_pandas: bool
    # Columns whose nanosecond times are written in microseconds, if that loses nothing.
    coarsened: Collection[str]
    shape: Shape | None  # The shape of the existing output, in an append.
    first_number: int  # Added to the partition numbers in file names.
    pooled_bytes: int  # Blocks below this size are joined and share a file.
    names_folds: bool = True  # Whether a file's name ends with the name of its fold.

    @property
    def may_need_one_schema(self) -> bool:
        """Whether the staged files may differ in their types, until `to_one_schema` has run."""
        return (self.from_pandas or bool(self.coarsened)) and not isinstance(self.sink, TextSink)

    def stage_source(self, source: Source, rule: Broadcast) -> Staged:
        """Stage all partitions, on whichever scheduler is active."""
        runs = partition_runs(source, list(range(source.npartitions)))
        total = Staged()
        for staged in source.map_runs(
            "write", [(partial(self._stage_run, r[0]), r) for r in runs], rule
        ):
            total.receipts += staged.receipts
            total.unused += staged.unused
            for name in ("unwritten", "read", "dropped", "newer"):
                getattr(total, name).update(getattr(staged, name))
        return total

    def _stage_run(self, first: int, partitions: Partitions, rule: Rule) -> Staged:
        """Stage consecutive partitions in one task. `first` is the number of the first."""
        staged, extension = Staged(), self.sink.extension
        pools = _pooled(self._located(rule, partitions, staged), self.pooled_bytes)
        for number, (located, lengths) in enumerate(pools):
            table = located.block.to_arrow()
            if extension == "parquet":
                table = table.combine_chunks()  # Otherwise Arrow does this once for each fold.
            table = for_some_rows(without_nanoseconds(table, self.coarsened))
            schema = table.schema.serialize().to_pybytes()
            name = partial(part_name, self.first_number + first, number, self.run)
            origins: dict[str, dict[int, int]] = {}
            wanted = self._wanted(located, rule, staged, name, lengths, origins)
            # Folds share no row, so together they take no more memory than the block.
            together = rule.scheme.folds is not None and extension == "parquet"
            for path, part in (take_together if together else take_in_turn)(table, wanted):
                receipt = self._stage(part, path, schema)
                staged.receipts.append(replace(receipt, origins=origins[path]))
        return staged

    def _wanted(
        self,
        located: LocatedRows,
        rule: Rule,
        staged: Staged,
        name: Callable[[Any, str], str],
        lengths: Counter[int],
        origins: dict[str, dict[int, int]],
    ) -> Iterator[tuple[str, Array]]:
        """Yield the path and the rows of each file to write.

        This also fills in `origins`, and adds the counts of unwritten rows to `staged`.
        """
        ends = np.cumsum(list(lengths.values()))
        for fold, split, rows in destinations(located, rule):
            if fold is None:
                staged.unused += len(rows)
                continue
            folder = folder_name(self.column, fold, split)
            if self.only is not None and str(fold) not in self.only:
                staged.unwritten[folder] += len(rows)
            elif len(rows):
                path = f"{folder}/{name(fold if self.names_folds else None, self.sink.extension)}"
                counts = np.diff(rows.searchsorted(ends), prepend=0).tolist()
                origins[path] = {at: n for at, n in zip(lengths, counts, strict=True) if n}
                yield path, rows

    def _located(
        self, rule: Rule, partitions: Partitions, staged: Staged
    ) -> Iterator[tuple[int, LocatedRows]]:
        """Apply the rule to each block, count its rows, and convert it to the stored types."""
        for partition, blocks in partitions:
            for located in rule.walk(blocks, partition, self.inputs):
                if not len(located.block):
                    continue
                staged.read[partition] += len(located.block)
                staged.dropped[partition] += len(located.block) - len(located)
                staged.newer[partition] += rule.count_newer(located.units)
                table = stored_table(located.block)
                if self.shape:
                    table = self.shape.conform(table, from_pandas=self.from_pandas)
                yield partition, LocatedRows(ArrowBlock(table), located.units, located.kept)

    def _stage(self, table: pa.Table, path: str, schema: bytes) -> Receipt:
        staged = f"{uuid.uuid4().hex}.tmp"
        with (self.attempts / staged).open("wb") as stream:
            self.sink.write(with_geometry_types(table), stream)
            size = stream.tell()
        return Receipt(staged, path, table.num_rows, size, schema)

    def to_one_schema(self, receipts: list[Receipt]) -> list[Receipt]:
        """Rewrite the staged files whose schema differs from the common one.

        Schemas can differ because the types of pandas object columns are inferred per partition.
        """
        schemas = {raw: read_schema(raw) for raw in dict.fromkeys(r.schema for r in receipts)}
        union = SchemaUnion(integers_may_be_floats=True)
        for at, schema in enumerate(schemas.values()):
            union.add(schema, "a later partition" if at else "the first partition")
        common = union.schema()
        odd = [(r, common) for r in receipts if not schemas[r.schema].equals(common)]
        mended = {r.path: r for r in run_each("retype", self._restage, odd)}
        return [mended.get(receipt.path, receipt) for receipt in receipts]

    def _restage(self, receipt: Receipt, schema: pa.Schema) -> Receipt:
        with (self.attempts / receipt.staged).open("rb") as stream:
            table = pq.ParquetFile(stream).read()
        try:
            mended = self._stage(table.cast(schema), receipt.path, schema.serialize().to_pybytes())
        except pa.ArrowInvalid as error:
            raise SplitError(
                f"A column's type differs between partitions, and one type cannot hold its values "
                f'({error}). Read the data with dtype_backend="pyarrow".'
            ) from None
        return replace(mended, origins=receipt.origins)


def read_schema(serialized: bytes) -> pa.Schema:
    """Return the schema of a receipt."""
    return pa.ipc.read_schema(pa.py_buffer(serialized))


def partition_runs(source: Source, partitions: list[int]) -> list[list[int]]:
    """Group small partitions into tasks, but leave enough tasks to keep the workers busy."""
    length = 1
    if (size := source.stored_bytes()) is not None:
        mean = size // source.npartitions + 1
        length = max(min(setting("block-size") // mean, len(partitions) // _FEWEST_TASKS), 1)
    return [partitions[at : at + length] for at in range(0, len(partitions), length)]


def _pooled(
    blocks: Iterable[tuple[int, LocatedRows]], pooled_bytes: int
) -> Iterator[tuple[LocatedRows, Counter[int]]]:
    """Join small blocks, because each extra file slows down the write and every later read.

    Each joined block comes with the number of its rows from each partition.
    """

    def can_follow(first: _Piece, piece: _Piece) -> bool:
        return piece.size() < pooled_bytes and _alike(first.table, piece.table)

    pieces = (_Piece(partition, rows, rows.block.to_arrow()) for partition, rows in blocks)
    return pool(pieces, _joined, _Piece.size, pooled_bytes, can_follow)


class _Piece(NamedTuple):
    partition: int
    located: LocatedRows
    table: pa.Table

    def size(self) -> int:
        return int(self.table.get_total_buffer_size())


def _alike(first: pa.Table, other: pa.Table) -> bool:
    """Tell whether two tables can be joined without changing their schema or categories."""
    # Joining different dictionaries would reorder their categories.
    return first.schema.equals(other.schema, check_metadata=True) and all(
        first.column(at).chunk(0).dictionary.equals(other.column(at).chunk(0).dictionary)
        for at, kind in enumerate(first.schema.types)
        if pa.types.is_dictionary(kind)
    )


def _joined(pieces: list[_Piece]) -> tuple[LocatedRows, Counter[int]]:
    lengths = Counter[int]()
    for piece in pieces:
        lengths[piece.partition] += len(piece.table)
    located = [piece.located for piece in pieces]
    if len(pieces) == 1:
        return replace(located[0], block=ArrowBlock(pieces[0].table)), lengths
    table = pa.concat_tables(piece.table for piece in pieces).combine_chunks()
    units = {n: np.concatenate([each.units[n] for each in located]) for n in located[0].units}
    kept = None
    if any(each.kept is not None for each in located):
        starts: Sequence[int] = [0, *accumulate(len(piece.table) for piece in pieces[:-1])]
        pairs = zip(starts, located, strict=True)
        kept = np.concatenate([start + each.rows(np.arange(len(each))) for start, each in pairs])
    return LocatedRows(ArrowBlock(table), units, kept), lengths
