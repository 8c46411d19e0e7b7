"""Add new rows to an output: those that it lacks, in its format, beside its files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Scan, Source
from dasksplit._output import repeats, unsampled
from dasksplit._output.journal import HeldOutput, commit_append
from dasksplit._output.publishing import Publisher
from dasksplit._output.staging import Staged
from dasksplit._output.tables import Shape, other_schema
from dasksplit._output.writer import (
    WriteOptions,
    checked_moves,
    make_stager,
    marked,
    rows_by_folder,
    sink_of,
    stage,
)
from dasksplit._rules.locators import TimeLocator
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.solution import Solution
from dasksplit._sources.file_source import FileSource
from dasksplit._sources.files import refuse_inside_source
from dasksplit._storage.layout import Mark, folder_name, part_number
from dasksplit._storage.sinks import ParquetSink


def append_output(
    held: HeldOutput,
    source: Source,
    rule: Rule,
    options: WriteOptions,
    grow: Callable[[Source], Solution],
    encode: Callable[[Solution], bytes],
) -> None:
    """Append what is new in a source. `grow` returns the plan that also covers given rows."""
    mark = held.mark if "shape" in held.mark else unsampled.upgraded(held)
    shape, options = Shape.from_json(mark["shape"]), _held_options(held, options)
    source = _in_shape(source, rule, shape, options)
    source.refuse_column(options.column)
    refuse_inside_source(source.locations(), held.location, "output")

    repeats.refuse_rewritten_table(source, mark["partitions"])
    known = repeats.unchanged_files(source, mark["partitions"])
    # Copies of known rows show only once they are read. That is rare, so it costs a second try.
    while new := [at for at in range(source.npartitions) if at not in known]:
        solution = grow(_SomePartitions(source, new))
        publisher = Publisher.to(held.location, overwrite=False)
        stager = make_stager(solution.rule, source, options, publisher)
        stager = replace(
            stager,
            sink=ParquetSink(shape.int96) if shape.extension == "parquet" else stager.sink,
            shape=shape,
            coarsened=(),
            first_number=max(part_number(file["path"]) for file in mark["files"]) + 1,
            pooled_bytes=0 if mark.get("unsampled") else stager.pooled_bytes,
        )
        with publisher.staging():
            staged = stage(stager, source, Broadcast(solution.rule), new, publisher)
            repeated = repeats.same_rows(source, staged.fingerprints, mark["partitions"])
            repeated |= unsampled.same_rows(held.location, mark, stager, staged)
            if repeated:
                known |= repeated | (set(new) - set(staged.fingerprints))
                continue
            if not (staged.receipts or staged.unwritten):
                if known and not staged.fingerprints:
                    break
                raise SplitError("The new data is empty, or none of its rows is in the plan.")
            moves = checked_moves(publisher, source, staged)
            plan = encode(_recounted(solution, mark, staged, options.column))
            commit_append(publisher, held, moves, plan, marked(mark, source, staged))
        if known:
            warn(f"Skipped {_counted(source, known)} that {held.location} already holds.")
        return
    warn(f"Nothing was appended: {held.location} already holds these rows.")


def _recounted(solution: Solution, mark: Mark, staged: Staged, column: str) -> Solution:
    """Give a plan by time the sizes of the grown output. Extending a group plan counts its own."""
    if not solution.rule.locator(TimeLocator):
        return solution
    rows, scheme = rows_by_folder(staged) + Counter(mark["unwritten"]), solution.rule.scheme
    for file in mark["files"]:
        rows[file["path"].rpartition("/")[0]] += file["rows"]
    if scheme.folds is None:
        splits = range(scheme.n_splits)
        sizes = [[rows[folder_name(column, side, at)] for side in TRAIN_TEST] for at in splits]
    else:
        sizes = [[rows[folder_name(column, fold)] for fold in scheme.folds]]
    about = dict(solution.about)
    if "unused_rows" in about:
        about["unused_rows"] = mark["unused_rows"] + staged.rows["unused"]
    return replace(solution, measures=["rows"], sizes=np.array(sizes)[:, :, None], about=about)


def _held_options(held: HeldOutput, given: WriteOptions) -> WriteOptions:
    column = unquote(held.mark["files"][0]["path"].split("/")[-2].partition("=")[0])
    only = held.mark["only"]
    if given.column not in ("fold", column):
        raise SplitError(
            f"{held.location} calls its folds {column!r}. Leave out column= (--column)."
        )
    if given.only not in (None, only):
        raise SplitError(
            f"{held.location} holds {listed(only) if only else 'all folds'}, and an append adds to "
            "the same. Leave out only= (--only)."
        )
    return replace(given, column=column, only=only)


def _in_shape(source: Source, rule: Rule, shape: Shape, options: WriteOptions) -> Source:
    """Refuse a source that is known not to fit, before a row is read."""
    if isinstance(source, FileSource) and "parquet" in (shape.extension, options.format):
        source = source.written_as_parquet(rule, shape.schema)
    sink = sink_of(source)
    if sink.extension != shape.extension:
        raise other_schema(f"it would be written as {sink.extension}, not as {shape.extension}")
    if sink.separator != shape.separator:
        raise other_schema(f"its separator is {sink.separator!r}, not {shape.separator!r}")
    shape.require_columns(list(dict.fromkeys(map(str, source.stored_columns))))
    for field in source.written_fields() if isinstance(source, FileSource) else source.declared:
        shape.require_type(field)
    return source


def _counted(source: Source, partitions: set[int]) -> str:
    count, what = len(partitions), "partition"
    if isinstance(source, FileSource):
        count, what = len({source.pieces[at].file.location.path for at in partitions}), "file"
    return f"{count:,} {what}{'s' * (count != 1)}"


class _SomePartitions(Source):
    """The partitions of a source that are to be appended, for counting."""

    def __init__(self, source: Source, partitions: list[int]) -> None:
        self._source, self._partitions = source, partitions
        self.info, self.npartitions = source.info, len(partitions)
        self.stored_columns, self.declared = source.stored_columns, source.declared

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        scan = self._source.scan(columns)
        return replace(scan, parts=[scan.parts[at] for at in self._partitions])

    def stored_bytes(self) -> int | None:
        size = self._source.stored_bytes()
        return size and size * self.npartitions // self._source.npartitions

    def unknown_column(self, name: Hashable) -> SplitError:
        return self._source.unknown_column(name)
