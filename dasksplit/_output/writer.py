"""Write every fold in one pass, check the rows against the plan, and publish them."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._base.settings import refuse_long_list, setting
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._output.inputs import Delivery, deliveries_of
from dasksplit._output.publishing import Publisher
from dasksplit._output.staging import Staged, Stager, read_schema
from dasksplit._output.tables import Shape, in_microseconds
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.solution import Solution
from dasksplit._sources.discovery.files import refuse_inside_source
from dasksplit._storage.layout import Manifest, check_fold_names, encode_manifest, folder_name
from dasksplit._storage.paths import FsPath
from dasksplit._storage.sinks import JsonSink, TextSink


@dataclass(frozen=True)
class WriteOptions:
    """The options of `Plan.write` that decide what the files hold."""

    column: str
    format: str | None
    only: list[str] | None
    unseen: str
    missing: str | None
    conflicts: str
    repeats: str

    def __post_init__(self) -> None:
        if self.format not in (None, "parquet", "jsonl"):
            raise SplitError(
                'format must be "parquet", "jsonl", or None for that of the source, not '
                f"{self.format!r}."
            )
        if self.repeats not in ("error", "skip", "keep"):
            raise SplitError(f'repeats must be "error", "skip" or "keep", not {self.repeats!r}.')

    def dropping(self, rule: Rule) -> list[str]:
        """Return the names of the options that are set to "drop"."""
        missing = rule.locators[0].missing
        given = {"unseen": self.unseen, "missing": missing, "conflicts": self.conflicts}
        return [name for name, value in given.items() if value == "drop"]


def check_output(source: Source, out: FsPath, column: str, overwrite: bool) -> None:
    """Check the fold column's name, and that the output would not overwrite other data."""
    if not column or column[0] in "_." or quote(column, safe="") != column or column == "split":
        raise SplitError(
            f"{column!r} cannot name the fold directories. Use letters, digits and underscores, "
            "start with a letter, and avoid 'split'."
        )
    source.refuse_column(column)
    refuse_inside_source(source.locations(), out, "output")
    Publisher.to(out, overwrite).check_replaceable()


def chosen_folds(rule: Rule, only: Any) -> list[str] | None:
    """Resolve `only` to a list of fold names, or to None if it selects all folds."""
    if only is None:
        return None
    names = list(map(str, TRAIN_TEST if rule.scheme.folds is None else rule.scheme.folds))
    given = [only] if isinstance(only, str) or not hasattr(only, "__iter__") else only
    known = set(names)
    # Commas separate names, unless the whole text is the name of a fold.
    wanted = {n for text in map(str, given) for n in ([text] if text in known else text.split(","))}
    if not wanted or wanted - known:
        raise SplitError(
            f"only (--only) must name some of {listed(names)}, "
            f"not {listed(sorted(wanted - known)) or 'none'}."
        )
    return None if wanted == known else [name for name in names if name in wanted]


def in_format(source: Source, rule: Rule, format: str | None) -> Source:
    """Set a source up to be written in a format. None keeps its own."""
    if format is None or format == source.sink.extension == "jsonl":
        return source
    source = source.written_as_parquet(rule)
    if format == "jsonl":
        source = copy.copy(source)
        source.sink = JsonSink()
    return source


def write_output(
    solution: Solution,
    plan_file: Callable[[], bytes],
    rule: Broadcast,
    source: Source,
    out: FsPath,
    options: WriteOptions,
    overwrite: bool,
) -> None:
    """Write the folds of a source. The caller must have run `check_output`."""
    publisher = Publisher.to(out, overwrite)
    stager = make_stager(rule.value, source, options, publisher)
    deliveries = deliveries_of(source)
    with publisher.staging():
        publisher.check_visible()
        staged = stage(stager, source, rule)
        warn_of_left_out(staged, rule.value, options)
        if not staged.receipts:
            some = f"in {listed(options.only or [])}" if staged.unwritten else "in the plan"
            raise SplitError(f"The data is empty, or none of its rows is {some}.")
        if stager.may_need_one_schema:
            staged.receipts = stager.to_one_schema(staged.receipts)
        _check_sizes(solution, source, stager, staged)
        manifest = {
            "only": options.only,
            "separator": stager.sink.separator,
            "shape": _shape(source, stager, staged).to_json(),
            "dropped_rows": staged.dropped.total(),
            "unused_rows": staged.unused,
            "unwritten": staged.unwritten,
            "sources": source_notes(source),
            **_inputs_and_files(deliveries, staged, options.dropping(rule.value)),
        }
        publisher.commit(
            checked_moves(publisher, source, staged), plan_file(), encode_manifest(manifest)
        )


def _inputs_and_files(deliveries: list[Delivery], staged: Staged, dropping: list[str]) -> Manifest:
    """Return the manifest's "inputs" and "files" entries.

    Each file records which inputs its rows came from. The first append uses that to compute each
    input's checksum from the output's files.
    """
    inputs, files = [], []
    numbers: dict[int, int] = {}
    for number, delivery in enumerate(deliveries):
        numbers |= dict.fromkeys(delivery.partitions, number)
        rows, dropped = delivery.total(staged.read), delivery.total(staged.dropped)
        record = replace(delivery.record, rows=rows, dropped=dropped)
        inputs.append(replace(record, dropping=dropping if dropped else []).to_json())
    for receipt in staged.receipts:
        origins = Counter[int]()
        for partition, rows in receipt.origins.items():
            origins[numbers[partition]] += rows
        files.append(receipt.entry() | {"origins": origins})
    return {"inputs": inputs, "files": files}


def source_notes(source: Source) -> list[dict[str, Any]]:
    """Return the manifest's notes on a source, such as the version of a Delta table."""
    return [dict(source.about)] if source.about else []


def make_stager(rule: Rule, source: Source, options: WriteOptions, publisher: Publisher) -> Stager:
    """Check that a rule can be written for a source, and return the stager that does it."""
    scheme, sink = rule.scheme, source.sink
    if scheme.folds is None:
        source.refuse_column("split")
    if scheme.parts:
        check_fold_names(scheme.parts.names)
    refuse_long_list(2 * scheme.n_splits if scheme.folds is None else len(scheme.folds), "folders")
    inputs = source.inputs(rule, source.stored_columns, options.unseen)
    return Stager(
        inputs,
        options.column,
        options.only,
        sink,
        publisher.attempts,
        publisher.run,
        from_pandas=source.from_pandas,
        coarsened=source.may_round_times(),
        shape=None,
        first_number=0,
        pooled_bytes=setting("block-size") // 4,
    )


def stage(stager: Stager, source: Source, rule: Broadcast) -> Staged:
    """Stage a source, and check that every row is accounted for."""
    staged = stager.stage_source(source, rule)
    due = staged.read.total() - staged.dropped.total() - staged.unused
    placed = rows_by_folder(staged).total()
    if rule.value.scheme.folds is not None and placed != due:
        raise RuntimeError(f"{due:,} rows were to be written, but {placed:,} were.")
    return staged


def warn_of_left_out(staged: Staged, rule: Rule, options: WriteOptions) -> None:
    """Warn about rows left out because they are newer than the plan or would link two folds."""
    if newer := staged.newer.total():
        warn(rule.describe_newer(newer))
    if options.conflicts == "drop" and (dropped := staged.dropped.total()):
        others = {"unseen": " or have an unseen key", "missing": " or have a null"}
        also = "".join(others.get(name, "") for name in options.dropping(rule))
        warn(f"Left out {dropped:,} row{'s' * (dropped != 1)} that would link two folds{also}.")


def checked_moves(publisher: Publisher, source: Source, staged: Staged) -> dict[str, str]:
    """Map the staged files to their final paths. Raise if they or the source have changed."""
    source.check_unchanged()
    publisher.check_staged({receipt.staged: receipt.size for receipt in staged.receipts})
    return {receipt.staged: receipt.path for receipt in staged.receipts}


def _shape(source: Source, stager: Stager, staged: Staged) -> Shape:
    """Return the new output's shape, and warn about nanosecond times that Spark cannot read."""
    sink, schema = stager.sink, read_schema(staged.receipts[0].schema)
    if isinstance(sink, TextSink):
        names = list(dict.fromkeys(map(str, source.stored_columns)))
        return replace(Shape.of(sink, source.declared), columns=names)
    fine = [f.name for f in schema if in_microseconds(f.type) != f.type]
    if fine := [name for name in fine if name in stager.coarsened]:
        warn(
            f"{listed(fine)} has times finer than microseconds. They are kept, but Spark cannot "
            'read them. For Spark, round them first, with dt.floor("us").'
        )
    return Shape.of(sink, schema)


def rows_by_folder(staged: Staged) -> Counter[str]:
    """Count the rows that belong in each folder, written or not."""
    rows = Counter(staged.unwritten)
    for receipt in staged.receipts:
        rows[receipt.folder] += receipt.rows
    return rows


def _check_sizes(solution: Solution, source: Source, stager: Stager, staged: Staged) -> None:
    """Raise if a folder's row count differs from the planned one."""
    # A plan can be applied to other data than it was made from. Its sizes do not hold for that
    # data.
    if solution.sizes is None or source.identity(stager.inputs.required) != solution.data:
        return
    scheme, column, found = solution.rule.scheme, stager.column, rows_by_folder(staged)
    folds = solution.fold_table(len(scheme.folds or ()))
    if folds is not None:
        planned = {folder_name(column, fold): rows for fold, rows in folds["rows"].items()}
    else:
        sides = scheme.train_test_sizes(solution.sizes, range(scheme.n_splits))[:, :, 0]
        planned = {
            folder_name(column, side, split): rows
            for split, pair in enumerate(sides)
            for side, rows in zip(TRAIN_TEST, pair, strict=True)
        }
    for folder, rows in planned.items():
        if found[folder] != rows:
            raise SplitError(
                f"The plan has {rows:,} rows for {folder}, but the source gave "
                f"{found[folder]:,}: it has changed since it was counted. Plan again."
            )
