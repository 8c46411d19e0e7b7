"""List a dataset's files, detect changes to them, and read hive columns from their paths.

This module also checks that a path to be written does not overlap the source.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from dask.utils import natural_sort_key

from dasksplit._base.errors import SplitError, listed
from dasksplit._storage.layout import HIVE_NULL, refuse_incomplete
from dasksplit._storage.paths import FsPath, version_of

# Files that tools keep beside the data: copies, unfinished files and summaries. They are ignored.
_BOOKKEEPING = re.compile(
    r"(^|/)(\.[^/]*/|(_temporary|__MACOSX|_delta_log|_spark_metadata|_change_data)/|\._|\.[#~]"
    r"|_dasksplit|_(common_)?metadata$|_SUCCESS$)"
)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True)
class DataFile:
    """A file as it was when the dataset was opened."""

    location: FsPath
    version: tuple[Any, ...]
    hive: dict[str, str | None]
    etag: str | None = None

    @classmethod
    def listed(
        cls, location: FsPath, details: dict[str, Any], hive: dict[str, str | None]
    ) -> DataFile:
        """Build a `DataFile` from the details that fsspec returns for it."""
        return cls(location, version_of(details), hive, details.get("ETag") or details.get("etag"))

    def stamp(self) -> object:
        """Return a value that changes whenever the content does, or None if there is none.

        The modification time alone is not enough, because archive and build tools set it freely.
        """
        if self.location.local and os.name != "nt":  # On Windows, ctime is the creation time.
            try:
                found = os.stat(self.location.path)
            except FileNotFoundError:
                raise source_changed(self.location) from None
            return found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return self.etag and (self.size, self.etag)

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return int(self.version[0])

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap a read, so that errors name the file and a change to the file raises an error."""
        try:
            yield
        except SplitError:
            self._check_unchanged()
            raise
        except MemoryError:
            raise
        except Exception as error:  # Readers and decompressors each have their own errors.
            self._check_unchanged()
            raise SplitError(
                f"Cannot read {self.location}: {str(error).strip().rstrip('.')}. If the file is "
                "damaged, restore it or move it out of the source."
            ) from None
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        try:
            if self.location.version() == self.version:
                return
        except FileNotFoundError:
            pass
        raise source_changed(self.location)


class SourceChangedError(SplitError):
    """Raised when a source file is changed or removed during a run."""


def source_changed(location: FsPath) -> SplitError:
    """Return the error for a source that changed during a run."""
    return SourceChangedError(
        f"The source changed during the run, at {location}. Run again when nothing writes to it."
    )


def glob_root(location: FsPath) -> FsPath:
    """Return the folder above a glob's first wildcard, or a literal path itself."""
    if location.exists():
        return location
    while glob.has_magic(location.path) and not location.exists():
        location = location.parent
    return location


def overlaps(source: FsPath, other: FsPath) -> bool:
    """Tell whether `other` equals, contains or lies inside a source or a match of its glob."""
    root = glob_root(source)
    if root == source or not root.holds(other):
        return other.holds(root) or root.holds(other)
    below = (location.path[len(root.path) :].split("/")[1:] for location in (source, other))
    for pattern, name in zip(*below, strict=False):
        if "**" in pattern:
            break
        if not fnmatchcase(name, pattern):
            return False
    return True


def refuse_inside_source(sources: list[str], other: FsPath, what: str) -> None:
    """Refuse a path that overlaps any of a source's paths."""
    for text in sources:
        if ("://" in text) == other.local:
            continue
        source = (
            FsPath.of(text) if other.local else FsPath(other.fs, other.fs._strip_protocol(text))
        )
        if overlaps(source, other):
            raise SplitError(
                f"The {what} {other} is, holds or lies inside the source {source}. "
                "Choose a place outside the source."
            )


def find_files(source: FsPath) -> tuple[list[DataFile], list[DataFile]]:
    """List a file, folder or glob in Dask's order. Return the visible and the hidden files."""
    root = glob_root(source)
    if not root.exists():
        raise SplitError(f"{source} does not exist.")
    if root == source and not source.fs.isdir(source.path):
        return [DataFile.listed(source, source.fs.info(source.path), {})], []

    found, matches = root.files(follow_links=True), set()
    if root != source:
        pattern = glob.escape(root.path) + source.path[len(root.path) :]
        matches = {path[len(root.path) :].strip("/") for path in source.fs.glob(pattern)}
        found = {name: info for name, info in found.items() if matches & set(_ancestry(name))}
    refuse_incomplete(root, list(found))
    # A glob such as *.csv selects its files explicitly, so a leading underscore does not hide them.
    by_extension = root != source and bool(re.search(r"\.\w+$", source.name))
    files: list[DataFile] = []
    hidden: list[DataFile] = []
    for name in sorted(found, key=natural_sort_key):
        if not _BOOKKEEPING.search(name):
            file = DataFile.listed(
                root / name, _details(root / name, found[name]), _hive_values(name)
            )
            is_hidden = _is_hidden(name, is_named=by_extension and name in matches)
            (hidden if is_hidden else files).append(file)
    named: dict[str, FsPath] = {}
    for file in files if root.local else ():
        if (
            first := named.setdefault(os.path.realpath(file.location.path), file.location)
        ) != file.location:
            raise SplitError(
                f"{first} and {file.location} are one file. Remove the link, or use a glob."
            )
    return files, hidden


def _ancestry(name: str) -> list[str]:
    """Return every prefix of a relative path: "a", "a/b" and "a/b/c" for "a/b/c"."""
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def _details(location: FsPath, listed_details: dict[str, Any]) -> dict[str, Any]:
    # A listing describes a symlink and not its target, and a web server's listing has only names.
    vague = listed_details.get("islink") or listed_details["size"] is None
    return location.fs.info(location.path) if vague else listed_details


def _is_hidden(name: str, *, is_named: bool) -> bool:
    *folders, file = name.split("/")
    # A hive directory such as `_id=3` holds data.
    return file.startswith("." if is_named else ("_", ".")) or any(
        folder.startswith("_") and "=" not in folder for folder in folders
    )


def _hive_values(name: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {
        unquote(key): None if value == HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def hive_fields(files: list[DataFile]) -> list[pa.Field]:
    """Return the hive columns' fields. They are integers if that loses nothing, unlike `id=007`."""
    names = list(files[0].hive)
    for file in files:
        if set(file.hive) != set(names):
            raise SplitError(
                f"{file.location} lies under the hive columns [{listed(list(file.hive))}], but "
                f"{files[0].location} under [{listed(names)}]. Give all files the same directories."
            )
    fields = []
    for name in names:
        values = {value for file in files if (value := file.hive[name]) is not None}
        kind = pa.string()
        if values and all(_PLAIN_INTEGER.fullmatch(value) for value in values):
            bits = max(int(value).bit_length() for value in values)
            kind = pa.int32() if bits < 32 else pa.int64() if bits < 64 else kind
        fields.append(pa.field(name, kind))
    return fields


def hive_column(file: DataFile, field: pa.Field, rows: int) -> pa.Array:
    """Return a hive column for a file: the value in its path, repeated `rows` times."""
    return pa.repeat(pa.scalar(file.hive[field.name], pa.string()).cast(field.type), rows)
