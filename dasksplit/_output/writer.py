"""Write every fold in one pass, check the rows against the plan, and publish them."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError, warn
from dasksplit._base.settings import refuse_long_list
from dasksplit._engine.cluster import check_versions, check_visible
from dasksplit._engine.running import Broadcast, run, run_each
from dasksplit._engine.source import Source
from dasksplit._keys.blocks import Block
from dasksplit._output.publishing import Publisher
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD
from dasksplit._rules.solution import Solution
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import refuse_inside_source
from dasksplit._storage.layout import encode_mark, part_name
from dasksplit._storage.paths import FsPath
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import ParquetSink, Sink, take_rows


@dataclass(frozen=True)
class _Receipt:
    """A staged file. A task that is tried again stages new ones, and only the last try counts."""

    staged: str
    path: str
    rows: int
    size: int
    schema: bytes  # Empty unless the partitions may disagree on it.


def check_output(source: Source, out: FsPath, column: str, overwrite: bool) -> None:
    """Refuse an output that would harm the source or other files."""
    if not column or column[0] in "_." or quote(column, safe="") != column or column == "split":
        raise SplitError(
            f"{column!r} cannot name the fold directories. Use letters, digits and underscores, "
            "start with a letter, and avoid 'split'."
        )
    source.refuse_column(column)
    refuse_inside_source(source.locations(), out, "output")
    Publisher.to(out, overwrite).check_replaceable()


def write_output(
    solution: Solution,
    plan_file: bytes,
    rule: Broadcast,
    source: Source,
    out: FsPath,
    *,
    column: str,
    overwrite: bool,
    unseen: str,
    format: str | None,
) -> None:
    """Write the folds of a source."""
    if format not in (None, "parquet"):
        raise SplitError(
            f'format must be "parquet", or None to keep that of the source, not {format!r}.'
        )
    if format and isinstance(source, FileSource):
        source = source.written_as_parquet()
    scheme = solution.rule.scheme
    check_output(source, out, column, overwrite)
    if scheme.folds is None:
        source.refuse_column("split")
    refuse_long_list(2 * scheme.n_splits if scheme.folds is None else len(scheme.folds), "folders")
    inputs = source.inputs(rule.value, source.stored_columns, unseen)
    check_versions()
    source.check_reachable()

    publisher = Publisher.to(out, overwrite)
    from_files = isinstance(source, FileSource)
    sink = source.sink if isinstance(source, FileSource) else ParquetSink()
    writer = _PartitionWriter(
        inputs, column, sink, publisher.attempts, publisher.run, not from_files
    )
    try:
        publisher.begin()
        check_visible(out.fs, publisher.probe.path, f"the folder of the output, {out.parent}")
        try:
            results = run(*source.tasks("write", writer.write_partition, None, rule))
            receipts = [receipt for _, written in results for receipt in written]
            rows = sum((counted for counted, _ in results), Counter[str]())
            if rows["newer"]:
                warn(rule.value.describe_newer(rows["newer"]))
            if not receipts:
                raise SplitError("The data is empty, or none of its rows is in the plan.")
            receipts = receipts if from_files else _to_one_schema(receipts, writer)
            _check_rows(solution, source, inputs, column, receipts, rows["kept"] - rows["unused"])
            source.check_unchanged()
            publisher.check_staged({receipt.staged: receipt.size for receipt in receipts})
            files = [{"path": r.path, "rows": r.rows, "bytes": r.size} for r in receipts]
            publisher.commit(
                {receipt.staged: receipt.path for receipt in receipts},
                plan_file,
                encode_mark(files, rows["read"] - rows["kept"], rows["unused"], sink.separator),
            )
        except FileNotFoundError:
            if publisher.probe.exists():
                raise
            raise publisher.lost_files() from None
    finally:
        publisher.clean_up()


def _folder(column: str, fold: object, split: int | None = None) -> str:
    above = "" if split is None else f"split={split}/"
    return f"{above}{column}={quote(str(fold), safe='')}"


@dataclass(frozen=True)
class _PartitionWriter:
    inputs: Inputs
    column: str
    sink: Sink
    attempts: FsPath
    run: str
    report_schema: bool

    def write_partition(
        self, blocks: Iterable[Block], partition: int, rule: Rule
    ) -> tuple[Counter[str], list[_Receipt]]:
        """Count the rows that were read, kept, unused and newer, and list the files staged."""
        counted, receipts = Counter[str](), []
        for number, located in enumerate(rule.walk(blocks, partition, self.inputs)):
            newer = rule.count_newer(located.units)
            counted.update(read=len(located.block), kept=len(located), newer=newer)
            table = located.block.to_arrow()
            schema = table.schema.serialize().to_pybytes() if self.report_schema else b""
            name = part_name(partition, number, self.run, self.sink.extension)
            for folder, rows in self._destinations(located, rule):
                if folder is None:
                    counted["unused"] += len(rows)
                elif len(rows):
                    receipts.append(self._stage(take_rows(table, rows), f"{folder}/{name}", schema))
        return counted, receipts

    def _destinations(self, located: LocatedRows, rule: Rule) -> Iterator[tuple[str | None, Array]]:
        folds = rule.scheme.folds
        if folds is not None:
            for code, rows in rows_by_code(rule.fold_codes(located.units)):
                folder = None if code == NO_FOLD else _folder(self.column, folds[code])
                yield folder, located.rows(rows)
            return
        for split in range(rule.scheme.n_splits):
            for side, rows in zip(TRAIN_TEST, rule.train_test_rows(located, split), strict=True):
                yield _folder(self.column, side, split), rows

    def _stage(self, table: pa.Table, path: str, schema: bytes) -> _Receipt:
        staged = f"{uuid.uuid4().hex}.tmp"
        with (self.attempts / staged).open("wb") as stream:
            self.sink.write(table, stream)
            size = stream.tell()
        return _Receipt(staged, path, table.num_rows, size, schema)

    def restage(self, receipt: _Receipt, schema: pa.Schema) -> _Receipt:
        """Write a staged file again, in another schema."""
        with (self.attempts / receipt.staged).open("rb") as stream:
            table = pq.ParquetFile(stream).read()
        try:
            return self._stage(table.cast(schema), receipt.path, b"")
        except pa.ArrowInvalid as error:
            raise SplitError(
                f"A column's type differs between partitions, and one type cannot hold its values "
                f'({error}). Read the data with dtype_backend="pyarrow".'
            ) from None


def _to_one_schema(receipts: list[_Receipt], writer: _PartitionWriter) -> list[_Receipt]:
    """Mend files whose types differ, since pandas infers those of objects for each partition."""
    schemas = {
        raw: pa.ipc.read_schema(pa.py_buffer(raw)) for raw in {r.schema: 0 for r in receipts}
    }
    union = SchemaUnion(integers_may_be_floats=True)
    for at, schema in enumerate(schemas.values()):
        union.add(schema, "a later partition" if at else "the first partition")
    common = union.schema()
    odd = [receipt for receipt in receipts if not schemas[receipt.schema].equals(common)]
    mended = {r.path: r for r in run_each("retype", writer.restage, [(r, common) for r in odd])}
    return [mended.get(receipt.path, receipt) for receipt in receipts]


def _check_rows(
    solution: Solution,
    source: Source,
    inputs: Inputs,
    column: str,
    receipts: list[_Receipt],
    kept: int,
) -> None:
    written: Counter[str] = Counter()
    for receipt in receipts:
        written[receipt.path.rpartition("/")[0]] += receipt.rows
    scheme = solution.rule.scheme
    if scheme.folds is not None and written.total() != kept:
        raise RuntimeError(f"{kept:,} rows were to be written, but {written.total():,} were.")
    # A plan may split another table, whose sizes it cannot know.
    if solution.sizes is None or source.identity(inputs.required) != solution.data:
        return
    folds = solution.fold_table(len(scheme.folds or ()))
    if folds is not None:
        planned = {_folder(column, fold): rows for fold, rows in folds["rows"].items()}
    else:
        sides = scheme.train_test_sizes(solution.sizes, range(scheme.n_splits))[:, :, 0]
        planned = {
            _folder(column, side, split): rows
            for split, pair in enumerate(sides)
            for side, rows in zip(TRAIN_TEST, pair, strict=True)
        }
    for folder, rows in planned.items():
        if written[folder] != rows:
            raise SplitError(
                f"The plan has {rows:,} rows for {folder}, but the source gave "
                f"{written[folder]:,}: it has changed since it was counted. Plan again."
            )
