"""Recognise tables whose log, and not their folder, says which files count."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from dasksplit._base.errors import SplitError
from dasksplit._sources.discovery.files import DataFile, glob_root
from dasksplit._storage.paths import FsPath


class TableLog(NamedTuple):
    """How a kind of table is recognised by its log."""

    table: str  # Its name in a message, such as "a Delta table".
    folder: str
    files: str  # A pattern for the log's files in that folder.


_UNREADABLE = (
    TableLog("a Hudi table", ".hoodie", r"hoodie\.properties"),
    TableLog("a Spark streaming table", "_spark_metadata", r"\d+(\.compact)?"),
)


def refuse_table_files(location: FsPath, files: list[DataFile], readable: list[TableLog]) -> None:
    """Refuse files that belong to a table, whether the source holds it or lies inside it."""
    logs = [*readable, *_UNREADABLE]
    root = glob_root(location)
    is_file = [file.location for file in files] == [root]
    found = [] if is_file else [(root, name) for name in root.files(follow_links=True)]
    folder = root
    while (above := folder.parent) != folder and above.path:
        folder = above
        found += [(folder, name) for log in logs for name in log_files(folder, log.folder)]
    tables = {
        (str(table := base / match[1][:-1] if match[1] else base), log): table
        for base, name in found
        for log in logs
        if log.folder in name
        and (match := re.fullmatch(f"(|.*/){re.escape(log.folder)}/(?:{log.files})", name))
    }
    for (_, log), table in tables.items():
        if any(table.holds(file.location) for file in files):
            way_round = (
                f"Name the table itself, {table}."
                if log in readable
                else "Read the table with its own engine, and export it as Parquet or Delta."
            )
            raise SplitError(
                f"{location} has files of {log.table}, {table}. Read without its log, they would "
                f"include deleted or unfinished rows. {way_round}"
            )


def log_files(folder: FsPath, log: str) -> list[str]:
    """List the files of the log folder `log`, by their paths below the table's folder."""
    # Users may be barred from the folders above their data.
    with suppress(OSError):
        if folder.fs.isdir(path := (folder / log).path):
            listed = (name.rstrip("/") for name in folder.fs.ls(path, detail=False))
            return [f"{log}/{name.rpartition('/')[2]}" for name in listed if name != path]
    return []
