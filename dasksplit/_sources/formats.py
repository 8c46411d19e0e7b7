"""Tell a dataset's files from their companions, and one format from another."""

from __future__ import annotations

import re
from typing import NamedTuple

from dasksplit._base.errors import SplitError, listed
from dasksplit._sources.files import DataFile, find_files, glob_root
from dasksplit._sources.text_files import COMPRESSED, open_bytes
from dasksplit._storage.paths import FsPath

FORMATS = {
    "parquet": "Parquet",
    "csv": "CSV",
    "tsv": "CSV",
    "jsonl": "JSON Lines",
    "arrow": "Arrow",
}
_BY_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "CSV"),
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "Arrow"),
}
_BY_START = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
# Hugging Face keeps the results of `map` and `filter` beside the data, as cache-*.arrow.
_COMPANION = re.compile(r"(readme|license|notice).*|.*\.(md|json|ya?ml|plan|crc|png|svg|pdf)")
_DERIVED = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
_SPARK_PART = re.compile(r"part-(\w-)?\d{5}[-\w]*|\d{6}_\d+(_copy_\d+)?")
_LOOKS_LIKE_DATA = re.compile(r".*\.(csv|tsv|parquet|jsonl|ndjson|arrow|feather)\b.*")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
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


def format_suffix(location: FsPath) -> str:
    """Return the file's extension in lower case, looking past that of its compression."""
    name = _uncompressed_name(location)
    return name[name.rfind(".") :] if "." in name else ""


def format_of(file: DataFile) -> str:
    """Name the format of a data file. Text that does not start like JSON is CSV."""
    if known := _known_format(file):
        return known
    if format_suffix(file.location) == ".json":
        return "JSON Lines"
    with file.reading(), open_bytes(file.location) as stream:
        return "JSON Lines" if _JSON_OBJECT.match(stream.read(64)) else "CSV"


def refuse_unreadable(file: DataFile) -> None:
    """Name a file of a format that is known, but not read."""
    start = _start(file)
    for signature, what in _UNREADABLE.items():
        if re.match(signature, start, re.DOTALL):
            raise SplitError(f"{file.location} is {what}")


class Listing(NamedTuple):
    """The files of a source, by what their names say."""

    data: list[DataFile]
    others: list[DataFile]
    companions: list[DataFile]  # Hidden files, and those such as a README.


def list_source(location: FsPath, format: str | None) -> Listing:
    """List the files of a source."""
    json_is_data = format == "jsonl" or format_suffix(location) == ".json"
    visible, companions = find_files(location)
    files: list[DataFile] = []
    for file in visible:
        if file.location == location or not _DERIVED.fullmatch(file.location.name.lower()):
            is_data = file.location == location or not _is_companion(file, json_is_data)
            (files if is_data else companions).append(file)
    data = files if format else _data_files(location, files)
    paths = {file.location.path for file in data}
    return Listing(data, [f for f in files if data and f.location.path not in paths], companions)


def _data_files(location: FsPath, files: list[DataFile]) -> list[DataFile]:
    data = [file for file in files if _known_format(file)]
    if not data:
        chosen = glob_root(location) != location  # A glob names its files as a path does.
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
            raise SplitError(
                f"{other.location} looks like part of the data, but is damaged or has an unknown "
                f"extension. Restore it, give it one of {listed(list(_BY_SUFFIX), 12)}, or move "
                "it away."
            )
    return data


def _uncompressed_name(location: FsPath) -> str:
    name = location.name.lower()
    return name.rpartition(".")[0] if name.endswith(COMPRESSED) else name


def _start(file: DataFile) -> bytes:
    return file.location.read(0, 64) if file.size else b""


def _known_format(file: DataFile) -> str | None:
    """Go by the extension, or else by the first bytes: Hive and Athena write none."""
    if known := _BY_SUFFIX.get(format_suffix(file.location)):
        return known
    start = _start(file)
    return next((name for magic, name in _BY_START.items() if start.startswith(magic)), None)


def _is_plain_part(file: DataFile) -> bool:
    name = _uncompressed_name(file.location)
    return name.endswith(".txt") or bool(_SPARK_PART.fullmatch(name.removesuffix(".json")))


def _is_companion(file: DataFile, json_is_data: bool) -> bool:
    name = file.location.name.lower()
    if name.endswith(".json") and (json_is_data or _is_plain_part(file)):
        return False
    return bool(_COMPANION.fullmatch(name) and not _known_format(file))
