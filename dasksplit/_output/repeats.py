"""Recognise partitions that an output already holds, so that appending doubles nothing."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from dasksplit._base.errors import SplitError, warn
from dasksplit._engine.source import Source
from dasksplit._output.tables import UNNAMED_INDEX
from dasksplit._sources.delta import DeltaSource
from dasksplit._sources.file_source import FileSource
from dasksplit._storage.sinks import take_rows

# Digests of a partition: `path` and `version` of its file, its `start`, and a `sample` of its rows.
Fingerprint: TypeAlias = dict[str, str]
_START_ROWS, _SPREAD_ROWS = 4, 12


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode(errors="backslashreplace")).hexdigest()[:16]


def sample_rows(fingerprint: Fingerprint, table: pa.Table) -> None:
    """Take the next block of a partition into its fingerprint."""
    count = table.num_rows
    if not count:
        return
    first = min(count, _START_ROWS)
    spread = np.arange(1, _SPREAD_ROWS + 1) * (count - 1) // _SPREAD_ROWS
    sample, columns = take_rows(table, np.concatenate([np.arange(first), spread])), []
    for name, column in zip(sample.column_names, sample.columns, strict=True):
        if not name.startswith(UNNAMED_INDEX):
            with contextlib.suppress(OverflowError, ValueError):  # Times that Python lacks.
                columns.append(list(map(str, column.to_pylist())))
    rows = list(zip(*columns, strict=True))
    # Rows that repeat each other may well start two different files.
    if "sample" not in fingerprint and len(set(rows[:first])) == _START_ROWS:
        fingerprint["start"] = _digest(rows[:first])
    fingerprint["sample"] = _digest((fingerprint.get("sample"), count, rows))


def file_fingerprint(source: Source, partition: int) -> Fingerprint:
    """Return what is known of a partition without reading it."""
    if not isinstance(source, FileSource):
        return {}
    file = source.pieces[partition].file
    known = {"path": _digest(file.location), "version": _digest(file.version)}
    if isinstance(source, DeltaSource):
        known |= {"table": _digest(source.location), "live": _digest(source.live_rows(partition))}
    return known


def refuse_rewritten_table(source: Source, held: list[Fingerprint]) -> None:
    """Refuse a Delta table that has lost or moved rows of an earlier write."""
    if not isinstance(source, DeltaSource):
        return
    table = _digest(source.location)
    then = {(each["path"], each["live"]) for each in held if each.get("table") == table}
    now = (file_fingerprint(source, at) for at in range(source.npartitions))
    if then - {(each["path"], each["live"]) for each in now}:
        raise SplitError(
            f"Rows of {source.location} that the output holds have since been deleted, updated or "
            "compacted, so appending the table would double them. Append a frame of just the new "
            "rows, or split all the data again with overwrite=True (--overwrite)."
        )


def unchanged_files(source: Source, held: list[Fingerprint]) -> set[int]:
    """Return the partitions of files that were written before, and have not been touched since."""
    known = {(each["path"], each["version"]) for each in held if "path" in each}
    found = (file_fingerprint(source, at) for at in range(source.npartitions))
    return {at for at, each in enumerate(found) if (each.get("path"), each.get("version")) in known}


def same_rows(source: Source, new: Mapping[int, Fingerprint], held: list[Fingerprint]) -> set[int]:
    """Return the partitions whose rows were written before. Refuse those with only some such."""
    known = {
        kind: {each.get(kind) for each in held} - {None} for kind in ("sample", "start", "path")
    }
    repeated = {at for at, each in new.items() if each["sample"] in known["sample"]}
    repeated_files = {new[at].get("path") for at in repeated} - {None}
    reused: list[Any] = []
    for at, each in new.items():
        if at in repeated:
            continue
        if each.get("start") in known["start"] or each.get("path") in repeated_files:
            raise SplitError(
                f"{_name(source, at)} has rows that the output already holds, among others, so "
                "appending it would double them. Append only the new rows, or split all the data "
                "again with overwrite=True (--overwrite)."
            )
        if each.get("path") in known["path"]:
            reused.append(_name(source, at))
    if reused and not repeated:
        warn(
            f"{reused[0]} was written to this output before, and now starts with other rows, so "
            "it counts as new. The rows that it had then stay in the output."
        )
    return repeated


def _name(source: Source, partition: int) -> str:
    if isinstance(source, FileSource):
        return str(source.pieces[partition].file.location)
    return f"Partition {partition} of the frame"
