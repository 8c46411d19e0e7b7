"""The formats that `open_dataset` reads, and how one of them is chosen for a path."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from dasksplit._base.errors import SplitError, listed, warn
from dasksplit._sources.arrow.delta import DeltaSource
from dasksplit._sources.arrow.iceberg import IcebergSource
from dasksplit._sources.arrow.ipc import ArrowSource
from dasksplit._sources.arrow.parquet import ParquetSource
from dasksplit._sources.base import FileSource, ReadOptions
from dasksplit._sources.csv.source import CsvSource
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.discovery.formats import format_of, list_source, refuse_unreadable
from dasksplit._sources.discovery.lake_tables import refuse_table_files
from dasksplit._sources.text.json_lines import JsonLinesSource
from dasksplit._storage.paths import FsPath

# CSV must stay last, because it accepts any file that no other format recognises.
FORMATS: list[type[FileSource]] = [
    ParquetSource,
    ArrowSource,
    DeltaSource,
    IcebergSource,
    JsonLinesSource,
    CsvSource,
]

_NO_ROWS = re.compile(r".*\.(crc|md|ya?ml|png|jpe?g|svg|pdf|wav|mp[34])")  # Never hold rows.


def open_source(given: Any, options: ReadOptions) -> FileSource:
    """Open a lake table, or else the files of a path, folder or glob."""
    names = [name for kind in FORMATS for name in kind.format_names]
    if options.format not in (None, *names):
        raise SplitError(
            f"format must be one of {listed(names, len(names))}, not {options.format!r}."
        )
    for kind in FORMATS:
        if options.format in (None, *kind.format_names) and (
            table := kind.open_table(given, options)
        ):
            return table
    location = FsPath.of(given, options.storage_options)
    if options.version is not None:
        tables = " or ".join(kind.format for kind in FORMATS if kind.log)
        raise SplitError(
            f"{location} is not a {tables} table, so it has no version {options.version}."
        )
    list_files = partial(list_source, location, options.format, FORMATS)
    files, others, companions = list_files()
    refuse_table_files(location, files, [kind.log for kind in FORMATS if kind.log])
    *some, last = (kind.format for kind in FORMATS if not kind.log)
    readable = f"{', '.join(some)} or {last}"
    if not files:
        raise SplitError(f"{location} holds no {readable} files.")
    try:
        source = open_files(location, files, options)
    except SplitError:
        for file in sorted(files, key=lambda file: file.size)[:20]:
            refuse_unreadable(file)
        raise
    source.list_again = list_files
    _refuse_skipped_rows(source, [*others, *companions])
    if skipped := [file.location.name for file in others]:
        warn(f"Skipped {listed(skipped, 5)} in {location}: not {readable} by their names.")
    return source


def open_files(location: FsPath, files: list[DataFile], options: ReadOptions) -> FileSource:
    """Open files of one format. Unless it is given, their names or first bytes tell which."""
    named = next((kind for kind in FORMATS if options.format in kind.format_names), None)
    examples = {named or format_of(file, FORMATS): file for file in files}
    if len(examples) > 1:
        found = " and ".join(f"{k.format} ({file.location.name})" for k, file in examples.items())
        extension = next(iter(examples.values())).location.name.rpartition(".")[2]
        raise SplitError(
            f"{location} holds both {found}. Choose with a glob, such as "
            f"'{location}/**/*.{extension}'."
        )
    (kind,) = examples
    return kind(location, files, options)


def _refuse_skipped_rows(source: FileSource, skipped: list[DataFile]) -> None:
    """Refuse a file that its name would leave out, but that holds rows of the same table."""
    for file in skipped:
        if _NO_ROWS.fullmatch(file.location.name.lower()) or not file.size:
            continue
        try:
            is_same_table = source.is_same_table(file)
        except SplitError:  # It is of another format.
            continue
        if is_same_table:
            raise SplitError(
                f"{file.location} has the format and the columns of {source.files[0].location}, "
                "but its path marks it as no data. To read it, name it like that file, with no _ "
                "or . in front of it or its folders. To leave it out, move it away."
            )
