"""One version of a Delta table as a source. `deltalake` reads the log, and workers the files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from dask.utils import natural_sort_key

from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import setting
from dasksplit._sources.arrow.parquet import RowGroups, read_footer, read_row_groups
from dasksplit._sources.base import FileSource, Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.discovery.lake_tables import TableLog, log_files
from dasksplit._storage.paths import FsPath

_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_S3_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
    "anon": "aws_skip_signature",
    "profile": "aws_profile",
}


@dataclass(frozen=True)
class _Piece:
    row_groups: RowGroups
    partition_values: dict[str, Any]
    live: bytes | None  # A bit for each row, if the file has a deletion vector.

    @property
    def file(self) -> DataFile:
        return self.row_groups.file


class DeltaSource(FileSource):
    """The live rows of a Delta table, in the order in which their files were written."""

    format = "Delta"
    format_names = ("delta",)
    log = TableLog("a Delta table", "_delta_log", ".+")

    @classmethod
    def open_table(cls, given: Any, options: ReadOptions) -> Self | None:
        if not isinstance(given, str | os.PathLike):
            return None
        location = FsPath.of(given, options.storage_options)
        is_table = options.format or log_files(location, "_delta_log")
        return cls(location, options) if is_table else None

    def __init__(self, location: FsPath, options: ReadOptions) -> None:
        table = _open(location, options.version)
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        _refuse_unreadable(location, table, mapping)
        added = _added_files(location, table)
        super().__init__(location, [file for file, _ in added], options)
        self.about = {"format": "delta", "version": table.version()}

        fields = list(pa.schema(table.schema().to_arrow()))
        self._stored = {field.name: _renamed(field, mapping == "name") for field in fields}
        masks = _live_rows(location, table)
        footers = self._for_each_file(partial(read_footer, setting("block-size")))
        for (file, action), footer in zip(added, footers, strict=True):
            values = action.get("partition") or {}
            mask = masks[file.location.path] if action.get("deletion_vector") else None
            self.pieces += [_Piece(run, values, _cut(mask, run)) for run in footer.pieces]
        self._describe(pa.schema(_renamed(field, False) for field in fields), self.about)

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        schema = self._schema_of(columns)
        return partial(_read_piece, schema, self._stored, block_size)

    def live_rows(self, partition: int) -> bytes | None:
        piece: _Piece = self.pieces[partition]
        return piece.live


def _open(location: FsPath, version: int | None) -> Any:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise SplitError(
            f"{location} is a Delta table. To read it, install dasksplit[delta]."
        ) from None
    try:
        return DeltaTable(str(location), version, _storage_options(location))
    except (DeltaError, OSError, ValueError) as error:
        which = "" if version is None else f"version {version} of "
        raise SplitError(f"Cannot read {which}the Delta table {location}: {error}") from None


def _storage_options(location: FsPath) -> dict[str, str]:
    """Put fsspec's options into the words of `deltalake`, which has a storage client of its own."""
    given = {} if location.local else dict(location.fs.storage_options)
    given |= given.pop("client_kwargs", None) or {}
    options = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in given.items()
        if isinstance(value, str | bool)
    }
    if not str(location).startswith(("s3://", "s3a://")):
        return options
    options = {
        _S3_OPTIONS.get(name, name): value
        for name, value in options.items()
        if name in _S3_OPTIONS or name.startswith("aws_")
    }
    if endpoint := options.get("aws_endpoint_url") or os.environ.get("AWS_ENDPOINT_URL"):
        options["aws_allow_http"] = str(endpoint.startswith("http://")).lower()
        if not {"AWS_REGION", "AWS_DEFAULT_REGION"} & set(os.environ):
            options.setdefault("aws_region", "us-east-1")
    return options


def _refuse_unreadable(location: FsPath, table: Any, mapping: str) -> None:
    protocol = table.protocol()
    unknown = sorted(set(protocol.reader_features or ()) - _KNOWN_FEATURES)
    if mapping not in ("none", "name"):
        unknown.append(f"column mapping by {mapping}")
    if protocol.min_reader_version > 3:
        unknown.append(f"reader version {protocol.min_reader_version}")
    if unknown:
        raise SplitError(
            f"The Delta table {location} uses {listed(unknown)}, which dasksplit cannot read. "
            "Export it as Parquet."
        )


def _added_files(location: FsPath, table: Any) -> list[tuple[DataFile, dict[str, Any]]]:
    actions = pa.table(table.get_add_actions())
    wanted = ("path", "modification_time", "partition", "deletion_vector")
    rows = actions.select([name for name in wanted if name in actions.schema.names]).to_pylist()
    if not rows:
        raise SplitError(f"The Delta table {location} is empty at version {table.version()}.")
    rows.sort(key=lambda action: (action["modification_time"], natural_sort_key(action["path"])))
    listing, added = location.files(), []
    for action in rows:
        file = _locate(location, action["path"])
        try:
            details = listing.get(unquote(action["path"])) or file.fs.info(file.path)
        except FileNotFoundError:
            raise SplitError(
                f"Version {table.version()} of the Delta table {location} needs {file}, which is "
                "gone. If it was vacuumed, choose a later version."
            ) from None
        added.append((DataFile.listed(file, details, {}), action))
    return added


def _locate(table: FsPath, uri: str) -> FsPath:
    path = unquote(uri)
    if path.startswith(("/", "file:")) or "://" in path:
        return FsPath(table.fs, table.fs._strip_protocol(path))
    return table / path


def _live_rows(location: FsPath, table: Any) -> dict[str, pa.BooleanArray]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    from deltalake.exceptions import DeltaError

    try:
        return {
            _locate(location, uri.as_py()).path: mask.values
            for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
            for uri, mask in zip(batch["filepath"], batch["selection_vector"], strict=True)
        }
    except (DeltaError, pa.ArrowException, OSError, ValueError) as error:
        raise SplitError(
            f"Cannot read which rows version {table.version()} of the Delta table {location} has "
            f"deleted: {str(error).strip().rstrip('.')}. If a file was vacuumed, choose a later "
            "version. Otherwise export the table as Parquet."
        ) from None


def _cut(mask: pa.BooleanArray | None, run: RowGroups) -> bytes | None:
    if mask is None:
        return None
    live = np.ones(run.rows, bool)  # A mask may end at the last deleted row.
    part = mask[run.first_row : run.first_row + run.rows].to_numpy(zero_copy_only=False)
    live[: len(part)] = part
    return np.packbits(live).tobytes()


def _renamed(field: pa.Field, physical: bool) -> pa.Field:
    """Return a field without Delta's notes, under the names that the files or the users know."""
    kind, name = field.type, field.name
    if pa.types.is_struct(kind):
        kind = pa.struct([_renamed(child, physical) for child in kind])
    elif pa.types.is_map(kind):
        kind = pa.map_(*(_renamed(f, physical) for f in (kind.key_field, kind.item_field)))
    elif pa.types.is_list(kind):
        kind = pa.list_(_renamed(kind.value_field, physical))
    if physical:
        name = (field.metadata or {}).get(b"delta.columnMapping.physicalName", name)
    return pa.field(name, kind, field.nullable)


def _read_piece(
    schema: pa.Schema, stored: dict[str, pa.Field], block_size: int, piece: _Piece
) -> Iterator[tuple[pa.Table, None]]:
    values, row = piece.partition_values, 0
    in_files = [name for name in stored if name not in values]
    names = [name for name in schema.names if name not in values] or in_files[:1]
    physical = pa.schema(stored[name] for name in names)
    live = np.unpackbits(np.frombuffer(piece.live or b"", np.uint8)).view(bool)
    for table, _ in read_row_groups(physical, True, block_size, piece.row_groups):
        columns = []
        for field in schema:
            if field.name in values:
                columns.append(pa.repeat(pa.scalar(values[field.name], field.type), len(table)))
                continue
            column = table[stored[field.name].name].cast(stored[field.name].type)
            columns.append(pa.chunked_array([c.view(field.type) for c in column.chunks]))
        table = pa.Table.from_arrays(columns, schema=schema)
        row += len(table)
        yield table.filter(live[row - len(table) : row]) if piece.live else table, None
