"""The tasks of a write: each gives rows their folds, and stages a file for each fold."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError
from dasksplit._base.settings import setting
from dasksplit._engine.progress import reporting
from dasksplit._engine.running import Broadcast, run, run_each, unique_name
from dasksplit._engine.source import Source
from dasksplit._engine.tasks import Task
from dasksplit._keys.blocks import ArrowBlock, Block
from dasksplit._output.repeats import Fingerprint, file_fingerprint, sample_rows
from dasksplit._output.scattering import take_in_turn, take_together
from dasksplit._output.tables import Shape, stored_table, without_nanoseconds
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD
from dasksplit._sources.file_source import FileSource
from dasksplit._storage.footers import for_some_rows, with_geometry_types
from dasksplit._storage.layout import folder_name, part_name
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import Sink

_FEWEST_TASKS = 32


@dataclass(frozen=True)
class Receipt:
    """A staged file. A task that is tried again stages new ones, and only the last try counts."""

    staged: str
    path: str
    rows: int
    size: int
    schema: bytes

    @property
    def folder(self) -> str:
        """The folder of the file's fold."""
        return self.path.rpartition("/")[0]


@dataclass
class Staged:
    """What some tasks have done."""

    receipts: list[Receipt] = field(default_factory=list)
    rows: Counter[str] = field(default_factory=Counter)  # Read, kept, unused and newer.
    unwritten: Counter[str] = field(default_factory=Counter)  # The rows of folders not asked for.
    fingerprints: dict[int, Fingerprint] = field(default_factory=dict)


@dataclass(frozen=True)
class Stager:
    """All that a task needs, but for the rule."""

    inputs: Inputs
    column: str
    only: list[str] | None
    sink: Sink
    attempts: FsPath
    run: str
    from_pandas: bool
    coarsened: Collection[str]  # The columns whose nanoseconds the source did not store as such.
    shape: Shape | None  # That of the output which is appended to.
    first_number: int
    pooled_bytes: int  # Smaller blocks share a file.

    def stage_source(self, source: Source, rule: Broadcast, partitions: list[int]) -> Staged:
        """Stage partitions, on whichever scheduler is active."""
        scan, name = source.scan(None), unique_name("write")
        read, shared = reporting(scan.blocks, "writing"), rule.add_to(scan.graph)
        keys = []
        for numbers in _runs(source, partitions, self.pooled_bytes):
            # Progress counts a partition for each reader among a task's arguments.
            pairs = [each for at in numbers for each in (read, scan.parts[at])]
            keys.append(key := (name, numbers[0]))
            scan.graph[key] = Task(key, self._stage_run, shared, numbers, *pairs)
        total = Staged()
        for staged in run(scan.graph, keys):
            total.receipts += staged.receipts
            total.rows += staged.rows
            total.unwritten += staged.unwritten
            for at, sampled in staged.fingerprints.items():
                total.fingerprints[at] = file_fingerprint(source, at) | sampled
        return total

    def _stage_run(self, rule: Rule, numbers: list[int], *pairs: Any) -> Staged:
        staged = Staged()
        readers = zip(numbers, pairs[::2], pairs[1::2], strict=True)
        pools = _pooled(self._located(rule, readers, staged), self.pooled_bytes)
        for number, located in enumerate(pools):
            table = located.block.to_arrow()
            if self.sink.extension == "parquet":
                table = table.combine_chunks()  # Or Arrow would, once for each fold.
            table = for_some_rows(without_nanoseconds(table, self.coarsened))
            name = part_name(self.first_number + numbers[0], number, self.run, self.sink.extension)
            schema = table.schema.serialize().to_pybytes()
            wanted = self._wanted(located, rule, staged)
            # Folds share no row, so together they take no more memory than the block.
            together = rule.scheme.folds is not None and self.sink.extension == "parquet"
            for folder, part in (take_together if together else take_in_turn)(table, wanted):
                staged.receipts.append(self._stage(part, f"{folder}/{name}", schema))
        return staged

    def _wanted(
        self, located: LocatedRows, rule: Rule, staged: Staged
    ) -> Iterator[tuple[str, Array]]:
        """Yield each folder that is to be written, with its rows, and count the other rows."""
        for fold, split, rows in _destinations(located, rule):
            if fold is None:
                staged.rows["unused"] += len(rows)
                continue
            folder = folder_name(self.column, fold, split)
            if self.only is not None and str(fold) not in self.only:
                staged.unwritten[folder] += len(rows)
            elif len(rows):
                yield folder, rows

    def _located(
        self,
        rule: Rule,
        readers: Iterable[tuple[int, Callable[[Any], Iterable[Block]], Any]],
        staged: Staged,
    ) -> Iterator[LocatedRows]:
        for partition, read, part in readers:
            for located in rule.walk(read(part), partition, self.inputs):
                if not len(located.block):
                    continue
                newer = rule.count_newer(located.units)
                staged.rows.update(read=len(located.block), kept=len(located), newer=newer)
                table = stored_table(located.block)
                if self.shape:
                    table = self.shape.conform(table, from_pandas=self.from_pandas)
                sample_rows(staged.fingerprints.setdefault(partition, {}), table)
                yield LocatedRows(ArrowBlock(table), located.units, located.kept)

    def _stage(self, table: pa.Table, path: str, schema: bytes) -> Receipt:
        staged = f"{uuid.uuid4().hex}.tmp"
        with (self.attempts / staged).open("wb") as stream:
            self.sink.write(with_geometry_types(table), stream)
            size = stream.tell()
        return Receipt(staged, path, table.num_rows, size, schema)

    def to_one_schema(self, receipts: list[Receipt]) -> list[Receipt]:
        """Mend files whose types differ, as pandas infers those of objects by partition."""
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
            return self._stage(table.cast(schema), receipt.path, schema.serialize().to_pybytes())
        except pa.ArrowInvalid as error:
            raise SplitError(
                f"A column's type differs between partitions, and one type cannot hold its values "
                f'({error}). Read the data with dtype_backend="pyarrow".'
            ) from None


def read_schema(serialized: bytes) -> pa.Schema:
    """Return the schema of a receipt."""
    return pa.ipc.read_schema(pa.py_buffer(serialized))


def _runs(source: Source, partitions: list[int], pooled_bytes: int) -> Iterator[list[int]]:
    """Give a task many small files, but leave enough tasks to keep the workers busy."""
    length = 1
    if pooled_bytes and isinstance(source, FileSource):
        mean = sum(file.size for file in source.files) // source.npartitions + 1
        length = max(min(setting("block-size") // mean, len(partitions) // _FEWEST_TASKS), 1)
    return (partitions[at : at + length] for at in range(0, len(partitions), length))


def _pooled(blocks: Iterable[LocatedRows], pooled_bytes: int) -> Iterator[LocatedRows]:
    """Join small blocks, since each file has a cost for its writer and for every reader."""
    pool: list[LocatedRows] = []
    size = 0
    for located in blocks:
        table = located.block.to_arrow()
        own = table.get_total_buffer_size()
        if pool and (own >= pooled_bytes or not _alike(pool[0].block.to_arrow(), table)):
            yield _drained(pool)
            size = 0
        pool.append(located)
        size += own
        if size >= pooled_bytes:
            yield _drained(pool)
            size = 0
    if pool:
        yield _drained(pool)


def _alike(first: pa.Table, other: pa.Table) -> bool:
    # Joined dictionaries would have their categories in a new order.
    return first.schema.equals(other.schema, check_metadata=True) and all(
        first.column(at).chunk(0).dictionary.equals(other.column(at).chunk(0).dictionary)
        for at, kind in enumerate(first.schema.types)
        if pa.types.is_dictionary(kind)
    )


def _drained(pool: list[LocatedRows]) -> LocatedRows:
    """Empty a pool into one block."""
    if len(pool) == 1:
        return pool.pop()
    table = pa.concat_tables(each.block.to_arrow() for each in pool).combine_chunks()
    units = {name: np.concatenate([each.units[name] for each in pool]) for name in pool[0].units}
    kept = None
    if any(each.kept is not None for each in pool):
        starts: Sequence[int] = [0, *accumulate(len(each.block) for each in pool[:-1])]
        pairs = zip(starts, pool, strict=True)
        kept = np.concatenate([start + each.rows(np.arange(len(each))) for start, each in pairs])
    pool.clear()
    return LocatedRows(ArrowBlock(table), units, kept)


def _destinations(located: LocatedRows, rule: Rule) -> Iterator[tuple[Any, int | None, Array]]:
    """Yield a fold or None, its split if the scheme has no fold column, and its rows."""
    folds = rule.scheme.folds
    if folds is not None:
        for code, rows in rows_by_code(rule.fold_codes(located.units)):
            yield None if code == NO_FOLD else folds[code], None, located.rows(rows)
        return
    for split in range(rule.scheme.n_splits):
        for side, rows in zip(TRAIN_TEST, rule.train_test_rows(located, split), strict=True):
            yield side, split, rows
