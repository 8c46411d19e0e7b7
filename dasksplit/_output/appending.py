"""Append to an output: write the rows that it lacks as new files, in the output's format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._engine.running import Broadcast
from dasksplit._engine.source import Source
from dasksplit._output.held_rows import digest_files, stored_shape
from dasksplit._output.journal import HeldOutput, commit_append
from dasksplit._output.new_rows import NewRows
from dasksplit._output.publishing import Publisher
from dasksplit._output.repeats import Comparison
from dasksplit._output.row_values import RowValues
from dasksplit._output.staging import Staged, Stager
from dasksplit._output.tables import Shape, other_schema
from dasksplit._output.writer import (
    WriteOptions,
    checked_moves,
    in_format,
    make_stager,
    rows_by_folder,
    source_notes,
    stage,
    warn_of_left_out,
)
from dasksplit._rules.rule import TRAIN_TEST, Rule
from dasksplit._rules.solution import Solution
from dasksplit._sources.discovery.files import DataFile
from dasksplit._storage.layout import (
    Manifest,
    encode_manifest,
    folder_name,
    names_its_fold,
    part_number,
)
from dasksplit._storage.sinks import ParquetSink

# Warn if a part's share of the rows is further than this from the share that was asked for.
_MOST_DRIFT = 0.05


def append_output(
    held: HeldOutput,
    source: Source,
    solution: Solution,
    options: WriteOptions,
    grow: Callable[[Source], Solution],
    encode: Callable[[Solution], bytes],
) -> None:
    """Append the rows of a source that the output does not hold yet.

    `grow` returns the plan extended to cover the given rows. `encode` serialises a plan.
    """
    out, options = held.location, _held_options(held, options)
    source, shape = _in_shape(source, solution.rule, stored_shape(out, held.manifest), options)
    source.refuse_column(options.column)
    values = RowValues.of(shape, solution.rule, source)
    comparison = Comparison(held, source, solution.rule, options, values)
    staged = Staged()
    if comparison.new or comparison.resumed:
        publisher = Publisher.to(out, overwrite=False)
        stager = _stager(held, make_stager(solution.rule, source, options, publisher), shape)
        with publisher.staging():
            publisher.check_visible()
            rows = comparison.new_rows(publisher.attempts)
            if not (comparison.new or comparison.resumed or comparison.retried):
                raise SplitError("The new data is empty, so there is nothing to append.")
            if rows.npartitions:
                solution = grow(rows)
                staged = _stage(stager, rows, solution.rule, options)
            # A retry leaves the output unchanged. A new input is recorded in the manifest even if
            # none of its rows is added.
            if comparison.new or staged.receipts:
                solution = _recounted(solution, held.manifest, staged, options.column)
                _commit(publisher, comparison, rows, staged, encode(solution))
    _warn_of_skipped(comparison, staged)


def _stager(held: HeldOutput, stager: Stager, shape: Shape) -> Stager:
    """Adapt a stager to the output's format, file numbers and style of file names."""
    paths = [file["path"] for file in held.manifest["files"]]
    return replace(
        stager,
        sink=ParquetSink(shape.int96) if shape.extension == "parquet" else stager.sink,
        shape=shape,
        coarsened=(),
        first_number=max(map(part_number, paths)) + 1,
        # Name the new files like the old ones. If only some had the fold in their name, Hugging
        # Face would load only those.
        names_folds=names_its_fold(paths[0]),
    )


def _stage(stager: Stager, rows: NewRows, rule: Rule, options: WriteOptions) -> Staged:
    """Stage the new rows. Rows newer than the plan are an error unless they may be dropped."""
    staged = stage(stager, rows, Broadcast(rule))
    if staged.newer.total() and options.unseen != "drop":
        raise SplitError(
            f"{rule.describe_newer(staged.newer.total())} Or pass "
            'unseen="drop" (--unseen drop) to append only the other rows. Nothing was appended.'
        )
    warn_of_left_out(staged, rule, options)
    return staged


def _commit(
    publisher: Publisher, comparison: Comparison, rows: NewRows, staged: Staged, plan: bytes
) -> None:
    """Digest the staged files, build the new manifest, and add the files to the output."""
    held, digests, attempts = comparison.held, comparison.digests, publisher.attempts
    moves = checked_moves(publisher, comparison.source, staged)
    entries = [receipt.entry() for receipt in staged.receipts]
    if entries:
        found = attempts.files()
        files = [DataFile.listed(attempts / name, found[name], {}) for name in moves]
        # If the new rows had no index labels, `Shape.conform` made some up. Those do not identify
        # the rows, so they are not digested.
        labelled = any(survey.has_labels for survey in comparison.surveys.values())
        added = digest_files(files, entries, comparison.values, attempts, with_labels=labelled)
        digests.files += added.files
    dropped = {rows.partitions[at]: n for at, n in (staged.dropped + staged.newer).items()}
    # The dropped rows of resumed inputs were just counted again, so subtract their old count.
    dropped_again = sum(record.dropped for record in comparison.resumed.values())
    manifest = {
        "only": held.manifest["only"],
        "separator": held.manifest["separator"],
        "shape": comparison.values.shape.to_json(),
        "dropped_rows": held.manifest["dropped_rows"] - dropped_again + sum(dropped.values()),
        "unused_rows": held.manifest["unused_rows"] + staged.unused,
        "unwritten": Counter(held.manifest["unwritten"]) + staged.unwritten,
        "sources": held.manifest.get("sources", []) + source_notes(comparison.source),
        "inputs": [record.to_json() for record in comparison.updated_records(dropped)],
        "digests": digests.to_json(),
        "files": [
            {k: file[k] for k in ("path", "rows", "bytes")} for file in held.manifest["files"]
        ],
    }
    manifest["files"] += entries
    commit_append(publisher, held, moves | digests.moves(attempts), plan, encode_manifest(manifest))


def _warn_of_skipped(comparison: Comparison, staged: Staged) -> None:
    out, files, rows = comparison.held.location, len(comparison.retried), comparison.repeated_rows
    skipped = [f"{n:,} {what}{'s' * (n != 1)}" for n, what in ((files, "file"), (rows, "row")) if n]
    if staged.receipts or (comparison.new and staged.unwritten):
        if skipped:
            warn(f"Skipped {' and '.join(skipped)} that {out} already holds.")
    elif comparison.new and not rows:
        warn("Nothing was appended: the plan leaves out every new row.")
    else:
        warn(f"Nothing was appended: {out} already holds these rows.")


def _recounted(solution: Solution, manifest: Manifest, staged: Staged, column: str) -> Solution:
    """Update the sizes of a plan that counted its rows to those of the output after the append.

    Those are plans by time, and plans that leave rows out. Extending a group plan already updates
    its sizes.
    """
    if not (solution.rule.by_time or solution.rule.scheme.leaves_rows_out):
        return solution
    rows, scheme = rows_by_folder(staged) + Counter(manifest["unwritten"]), solution.rule.scheme
    for file in manifest["files"]:
        rows[file["path"].rpartition("/")[0]] += file["rows"]
    if scheme.folds is None:
        splits = range(scheme.n_splits)
        sizes = [[rows[folder_name(column, side, at)] for side in TRAIN_TEST] for at in splits]
    else:
        sizes = [[rows[folder_name(column, fold)] for fold in scheme.folds]]
    about = dict(solution.about)
    if "unused_rows" in about:
        about["unused_rows"] = manifest["unused_rows"] + staged.unused
    if staged.read and (asked := about.get("shares")):
        _warn_of_moved_shares(list(scheme.folds or ()), asked, sizes[0])
    return replace(solution, measures=["rows"], sizes=np.array(sizes)[:, :, None], about=about)


def _warn_of_moved_shares(names: list[Any], asked: list[float], rows: list[int]) -> None:
    shares = np.array(rows) / sum(rows)
    if np.abs(shares - asked).max() > _MOST_DRIFT:
        parts = zip(names, shares, asked, strict=True)
        found = ", ".join(f"{name} has {now:.0%} (was {then:.0%})" for name, now, then in parts)
        warn(
            f"Appends keep the planned cuts in time, and have moved the parts' shares: {found}. "
            "To restore them, split all the data again."
        )


def _held_options(held: HeldOutput, given: WriteOptions) -> WriteOptions:
    """Take `column` and `only` from the output, and refuse options that contradict it."""
    column = unquote(held.manifest["files"][0]["path"].split("/")[-2].partition("=")[0])
    only = held.manifest["only"]
    if given.column not in ("fold", column):
        raise SplitError(
            f"{held.location} calls its folds {column!r}. Leave out column (--column)."
        )
    if given.only not in (None, only):
        raise SplitError(
            f"{held.location} holds {listed(only) if only else 'all folds'}, and an append adds to "
            "the same folds. Leave out only (--only)."
        )
    return replace(given, column=column, only=only)


def _in_shape(
    source: Source, rule: Rule, shape: Shape, options: WriteOptions
) -> tuple[Source, Shape]:
    """Set a source up to be written in the output's format, and check its columns and types."""
    source.settle_columns()
    if "parquet" in (shape.extension, options.format):
        source = source.written_as_parquet(rule, shape.schema)
    elif "jsonl" in (shape.extension, options.format):
        source = in_format(source, rule, "jsonl")
    elif source.is_text and shape.separator:
        source = source.written_as_text(shape.columns, shape.separator, shape.quotes)
        shape = replace(shape, quotes=source.sink.quotes)
    if (extension := source.sink.extension) != shape.extension:
        raise other_schema(f"it would be written as {extension}, not as {shape.extension}")
    shape.require_columns(list(dict.fromkeys(map(str, source.stored_columns))))
    for field in source.written_fields():
        shape.require_type(field)
    return source, shape
