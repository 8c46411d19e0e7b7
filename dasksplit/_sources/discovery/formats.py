"""Separate a dataset's data files from companions such as a README, and detect their format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

from dasksplit._base.errors import SplitError, listed
from dasksplit._sources.discovery.files import DataFile, find_files, glob_root
from dasksplit._storage.paths import FsPath

_COMPANION = re.compile(r"(readme|license|notice).*|.*\.(md|json|ya?ml|plan|crc|png|svg|pdf)")
# Hugging Face keeps the results of `map` and `filter` beside the data, as cache-*.arrow.
_DERIVED = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_SPARK_PART = re.compile(r"part-(\w-)?\d{5}[-\w]*|\d{6}_\d+(_copy_\d+)?")
_LOOKS_LIKE_DATA = re.compile(r".*\.(csv|tsv|parquet|jsonl|ndjson|arrow|feather)\b.*")
_EXPORT = "Export it as Parquet or CSV."
_UNREADABLE = {
    rb"ORC[\0-\x08\n-\x1f]": f"an ORC file. {_EXPORT}",
    rb"SQLite format 3\0": "a SQLite database. Export the table as Parquet or CSV.",
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"FEA1": "a Feather file of version 1. Save it again with a current Arrow.",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV.",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)": (
        "an Excel or OpenDocument workbook. Save the sheet as CSV."
    ),
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Fetch that with `git lfs pull`.",
}


class Format(Protocol):
    """What discovery needs to know of a format. `FileSource` explains each of these."""

    suffixes: ClassVar[tuple[str, ...]]
    signatures: ClassVar[tuple[bytes, ...]]

    @classmethod
    def recognises(cls, file: DataFile) -> bool: ...


F = TypeVar("F", bound=Format)
Formats: TypeAlias = Sequence[type[Format]]


def format_suffix(location: FsPath) -> str:
    """Return the file's extension in lower case, looking past that of its compression."""
    name = _uncompressed_name(location)
    return name[name.rfind(".") :] if "." in name else ""


def format_of(file: DataFile, formats: Sequence[type[F]]) -> type[F]:
    """Return the format of a data file."""
    return _known_format(file, formats) or next(kind for kind in formats if kind.recognises(file))


def refuse_unreadable(file: DataFile) -> None:
    """Raise a helpful error if a file has a known but unsupported format, such as ORC."""
    start = _start(file)
    for signature, what in _UNREADABLE.items():
        if re.match(signature, start, re.DOTALL):
            raise SplitError(f"{file.location} is {what}")


class Listing(NamedTuple):
    """The files of a source, classified mainly by their names."""

    data: list[DataFile]
    others: list[DataFile]  # Files of no known format, which are skipped with a warning.
    companions: list[DataFile]  # Hidden files, and those such as a README.


def list_source(location: FsPath, format: str | None, formats: Formats) -> Listing:
    """List the files of a source."""
    json_is_data = format == "jsonl" or format_suffix(location) == ".json"
    visible, companions = find_files(location)
    files: list[DataFile] = []
    for file in visible:
        if file.location == location or not _DERIVED.fullmatch(file.location.name.lower()):
            is_data = file.location == location or not _is_companion(file, json_is_data, formats)
            (files if is_data else companions).append(file)
    data = files if format else _data_files(location, files, formats)
    paths = {file.location.path for file in data}
    return Listing(data, [f for f in files if data and f.location.path not in paths], companions)


def _data_files(location: FsPath, files: list[DataFile], formats: Formats) -> list[DataFile]:
    """Select the data files. Raise if a file that would be skipped looks like data."""
    data = [file for file in files if _known_format(file, formats)]
    if not data:
        chosen = glob_root(location) != location  # Files that a glob matches count as data.
        data = [f for f in files if chosen or f.location == location or _is_plain_part(f)]
        for file in [] if data else files[:10]:
            refuse_unreadable(file)
        return data

    paths = {file.location.path for file in data}
    others = [file for file in files if file.location.path not in paths]
    suffixes = {format_suffix(file.location) for file in data}
    for other in others:
        name = other.location.name.lower()
        if (
            name.endswith(COMPRESSED)
            or _LOOKS_LIKE_DATA.fullmatch(name)
            or format_suffix(other.location) in suffixes
        ):
            refuse_unreadable(other)
            known = [suffix for kind in formats for suffix in kind.suffixes]
            raise SplitError(
                f"{other.location} looks like part of the data, but is damaged or has an unknown "
                f"extension. Restore it, give it one of {listed(known, len(known))}, or move "
                "it away."
            )
    return data


def _uncompressed_name(location: FsPath) -> str:
    name = location.name.lower()
    return name.rpartition(".")[0] if name.endswith(COMPRESSED) else name


def _start(file: DataFile) -> bytes:
    return file.location.read(0, 64) if file.size else b""


def _known_format(file: DataFile, formats: Sequence[type[F]]) -> type[F] | None:
    """Detect a format by extension, or else by first bytes: Hive and Athena write no extension."""
    suffix = format_suffix(file.location)
    if named := [kind for kind in formats if suffix in kind.suffixes]:
        return named[0]
    start = _start(file)
    return next((kind for kind in formats if start.startswith(kind.signatures)), None)


def _is_plain_part(file: DataFile) -> bool:
    """Tell whether a file is a .txt file, or is named like a part file from Spark or Hive."""
    name = _uncompressed_name(file.location)
    return name.endswith(".txt") or bool(_SPARK_PART.fullmatch(name.removesuffix(".json")))


def _is_companion(file: DataFile, json_is_data: bool, formats: Formats) -> bool:
    name = file.location.name.lower()
    if name.endswith(".json") and (json_is_data or _is_plain_part(file)):
        return False
    return bool(_COMPANION.fullmatch(name) and not _known_format(file, formats))
