"""Tell a dataset's files from their companions, and Parquet from text."""

from __future__ import annotations

import re

from dasksplit._base.errors import SplitError, listed
from dasksplit._sources.files import DataFile, find_files, glob_root
from dasksplit._storage.paths import FsPath

_PARQUET = (".parquet", ".parq", ".pq")
_TEXT = (".csv", ".tsv", ".tab")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_COMPANION = re.compile(r"(readme|license|notice).*|.*\.(md|json|ya?ml|plan|crc|png|svg|pdf)")
_LOOKS_LIKE_DATA = re.compile(r".*\.(csv|tsv|parquet)\b.*")
OTHER_FORMATS = (".xls", ".xlsx", ".ods", ".json", ".jsonl", ".feather")


def format_suffix(location: FsPath) -> str:
    """Return the file's extension in lower case, looking past that of its compression."""
    name = location.name.lower()
    if name.endswith(_COMPRESSED):
        name = name.rpartition(".")[0]
    return name[name.rfind(".") :] if "." in name else ""


def is_parquet(file: DataFile) -> bool:
    """Tell Parquet from text. Hive and Athena write it without an extension."""
    suffix = format_suffix(file.location)
    if suffix in (*_PARQUET, *_TEXT):
        return suffix in _PARQUET
    return bool(file.size >= 4 and file.location.fs.cat_file(file.location.path, 0, 4) == b"PAR1")


def data_files(location: FsPath, format: str | None) -> tuple[list[DataFile], list[str]]:
    """List a dataset's files, and name any others that are not plainly companions."""
    files = [
        file
        for file in find_files(location)
        if file.location == location
        or not _COMPANION.fullmatch(file.location.name.lower())
        or _is_data(file)
    ]
    if format:
        return files, []
    data = [file for file in files if _is_data(file)]
    if not data:
        chosen = glob_root(location) != location  # A glob names its files as a path does.
        return [
            f
            for f in files
            if chosen or f.location == location or format_suffix(f.location) == ".txt"
        ], []

    paths = {file.location.path for file in data}
    others = [file.location for file in files if file.location.path not in paths]
    suffixes = {format_suffix(file.location) for file in data}
    for other in others:
        name = other.name.lower()
        if (
            name.endswith(_COMPRESSED)
            or _LOOKS_LIKE_DATA.fullmatch(name)
            or format_suffix(other) in suffixes
        ):
            raise SplitError(
                f"{other} looks like part of the data, but is damaged or has an unknown extension. "
                f"Restore it, give it one of {listed((*_PARQUET, *_TEXT))}, or move it away."
            )
    return data, [other.name for other in others]


def _is_data(file: DataFile) -> bool:
    return format_suffix(file.location) in _TEXT or is_parquet(file)
