"""Recognise tables whose log, and not their folder, says which files count."""

from __future__ import annotations

import re
from contextlib import suppress

from dasksplit._base.errors import SplitError
from dasksplit._sources.files import DataFile, glob_root
from dasksplit._storage.paths import FsPath

_DELTA = "a Delta table"
_LOG_FOLDERS = ("_delta_log", "metadata", ".hoodie", "_spark_metadata")
_LOGS = {
    _DELTA: re.compile(r"(|.*/)_delta_log/.+"),
    "an Iceberg table": re.compile(r"(|.*/)metadata/[^/]+\.metadata\.json(\.gz)?"),
    "a Hudi table": re.compile(r"(|.*/)\.hoodie/hoodie\.properties"),
    "a Spark streaming table": re.compile(r"(|.*/)_spark_metadata/\d+(\.compact)?"),
}


def is_delta_table(location: FsPath) -> bool:
    """Tell whether a folder is the root of a Delta table."""
    return bool(_log_files(location, "_delta_log"))


def refuse_table_files(location: FsPath, files: list[DataFile]) -> None:
    """Refuse files that belong to a table, whether the source holds it or lies inside it."""
    root = glob_root(location)
    is_file = [file.location for file in files] == [root]
    found = [] if is_file else [(root, name) for name in root.files(follow_links=True)]
    folder = root
    while (above := folder.parent) != folder and above.path:
        folder = above
        found += [(folder, name) for log in _LOG_FOLDERS for name in _log_files(folder, log)]
    tables = {
        (str(table := base / match[1][:-1] if match[1] else base), kind): table
        for base, name in found
        if any(log in name for log in _LOG_FOLDERS)
        for kind, log in _LOGS.items()
        if (match := log.fullmatch(name))
    }
    for (_, kind), table in tables.items():
        if any(table.holds(file.location) for file in files):
            way_round = (
                f"Name the table itself, {table}."
                if kind == _DELTA
                else "Read the table with its own engine, and export it as Parquet or Delta."
            )
            raise SplitError(
                f"{location} has files of {kind}, {table}. Read without its log, they would "
                f"include deleted or unfinished rows. {way_round}"
            )


def _log_files(folder: FsPath, log: str) -> list[str]:
    # Users may be barred from the folders above their data.
    with suppress(OSError):
        if folder.fs.isdir(path := (folder / log).path):
            listed = (name.rstrip("/") for name in folder.fs.ls(path, detail=False))
            return [f"{log}/{name.rpartition('/')[2]}" for name in listed if name != path]
    return []
