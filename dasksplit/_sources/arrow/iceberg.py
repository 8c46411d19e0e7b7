"""One snapshot of an Iceberg table as a source. PyIceberg reads metadata, and workers the files.

PyIceberg's own scan is not used. It cannot read a part of a file, and it turns a null list of
structs into an empty one.
"""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from dask.utils import natural_sort_key

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._base.settings import setting
from dasksplit._sources.arrow.parquet import Footer, RowGroups, read_footer, read_row_groups
from dasksplit._sources.base import FileSource, Reader, ReadOptions
from dasksplit._sources.discovery.files import DataFile
from dasksplit._sources.discovery.lake_tables import TableLog, log_files
from dasksplit._storage.paths import FsPath, StorageOptions

_METADATA = r"[^/]+\.metadata\.json(\.gz)?"
_HINT = "version-hint.text"
_DATA, _POSITION_DELETES, _EQUALITY_DELETES = range(3)
_S3_CREDENTIALS = {
    "access-key-id": "key",
    "secret-access-key": "secret",
    "session-token": "token",
    "profile-name": "profile",
}
_REWRITE = "Rewrite all its data files as Parquet, as Spark's rewrite_data_files does."


@dataclass(frozen=True)
class _Origin:
    """Where a field of the table is in a file."""

    field_id: int
    name: str | None  # The file may lack the field.
    parts: tuple[_Origin, ...] = ()
    default: Any = None


@dataclass(frozen=True)
class _Layout:
    """Maps the columns of some data files, which share one schema, to the table's columns."""

    stored: pa.Schema
    origins: dict[str, _Origin]
    lacking: dict[int, str]  # The required fields that only a partition value can give.


@dataclass(frozen=True)
class _Piece:
    row_groups: RowGroups
    layout: _Layout
    partition_values: dict[int, Any]
    deleted: bytes | None  # A bit for each row, if any is deleted.

    @property
    def file(self) -> DataFile:
        return self.row_groups.file


class IcebergSource(FileSource):
    """The live rows of an Iceberg table, in the order in which their files were committed."""

    format = "Iceberg"
    format_names = ("iceberg",)
    log = TableLog("an Iceberg table", "metadata", _METADATA)

    @classmethod
    def open_table(cls, given: Any, options: ReadOptions) -> Self | None:
        tables = sys.modules.get("pyiceberg.table")  # Whoever has a table has imported this.
        if tables and isinstance(given, tables.Table):
            url = _plain(given.metadata.location)
            access = _storage_options(url, given.io.properties, options.storage_options)
            return cls(_Table(FsPath.of(url, access), given.metadata), options)
        if not isinstance(given, str | os.PathLike):
            return None
        location = FsPath.of(given, options.storage_options)
        if re.fullmatch(_METADATA, location.name) and location.fs.isfile(location.path):
            return cls(_from_file(location, options.storage_options), options)
        names = [name.partition("/")[2] for name in log_files(location, "metadata")]
        if options.format or any(re.fullmatch(_METADATA, name) for name in names):
            return cls(_from_folder(location, names), options)
        return None

    def __init__(self, table: _Table, options: ReadOptions) -> None:
        snapshot, schema = table.version(options.version)
        entries, deletes = _live_files(table, snapshot)
        with ThreadPoolExecutor(2 if table.root.local else 16) as pool:
            files = list(pool.map(table.find, (entry.data_file.file_path for entry in entries)))
        super().__init__(table.root, files, options)
        self.about = {"format": "iceberg", "version": snapshot.snapshot_id}

        with _reading(f"the schema of {table}"):
            declared = pa.schema(map(_arrow_field, schema.fields))
            mapping = table.metadata.name_mapping()
        masks, specs = _deleted_rows(table, entries, deletes), table.metadata.specs()
        layouts: dict[bytes, _Layout] = {}
        footers = self._for_each_file(partial(read_footer, setting("block-size")))
        for entry, file, footer in zip(entries, files, footers, strict=True):
            stored, recorded = _stored_schema(footer), entry.data_file
            with _reading(f"{file.location} as a file of {table}"):
                if (key := stored.serialize().to_pybytes()) not in layouts:
                    layouts[key] = _layout(schema, stored, mapping.root if mapping else None)
                values = _partition_values(specs[recorded.spec_id], recorded.partition)
                _check_file(footer, recorded.record_count, layouts[key], values)
            mask = masks.pop(recorded.file_path, None)
            self.pieces += [
                _Piece(replace(run, index=None), layouts[key], values, _cut(mask, run))
                for run in footer.pieces
            ]
        # Columns can change without a new snapshot.
        self._describe(declared, self.about, repr(schema), repr(mapping))

    def _reader(self, columns: list[str] | None, block_size: int) -> Reader:
        return partial(_read_piece, self._schema_of(columns), block_size)

    def live_rows(self, partition: int) -> bytes | None:
        piece: _Piece = self.pieces[partition]
        return piece.deleted


@dataclass(frozen=True)
class _Table:
    """A table's metadata, and the folder in which it is now."""

    root: FsPath
    metadata: Any

    def __str__(self) -> str:
        return f"the Iceberg table {self.root}"

    def version(self, snapshot_id: int | None) -> tuple[Any, Any]:
        """Return a snapshot and its schema, or else the current ones."""
        metadata = self.metadata
        if snapshot_id is None:
            if (snapshot := metadata.current_snapshot()) is None:
                raise SplitError(f"The Iceberg table {self.root} is empty: it has no snapshot.")
            return snapshot, metadata.schema()
        if (snapshot := metadata.snapshot_by_id(snapshot_id)) is None:
            newest = sorted(metadata.snapshots, key=lambda each: -each.timestamp_ms)
            known = listed([each.snapshot_id for each in newest], 5) if newest else "none"
            raise SplitError(
                f"The Iceberg table {self.root} has no snapshot {snapshot_id!r}. A version is the "
                f"id of a snapshot that has not expired. Newest first, it has {known}."
            )
        if snapshot.schema_id is None:  # Early writers did not record it.
            return snapshot, metadata.schema()
        if (schema := metadata.schema_by_id(snapshot.schema_id)) is None:
            raise SplitError(
                f"The Iceberg table {self.root} no longer has the schema of snapshot "
                f"{snapshot_id}. Choose a later version."
            )
        return snapshot, schema

    def locate(self, uri: str) -> FsPath:
        """Find a recorded path. The files below the table's folder have moved with it."""
        url, folder = _plain(uri), f"{_plain(self.metadata.location)}/"
        if url.startswith(folder):
            return self.root / url[len(folder) :].lstrip("/")
        protocol, fs = url.partition("://")[0] if "://" in url else "file", self.root.fs
        if protocol not in ([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol):
            raise SplitError(
                f"The Iceberg table {self.root} has a file on another kind of storage, {uri}. "
                f"{_REWRITE} If this is a copy, open the original."
            )
        return FsPath(fs, fs._strip_protocol(url))

    def find(self, uri: str) -> DataFile:
        """Describe a file that the snapshot needs."""
        file = self.locate(uri)
        with _reading(f"{file} of {self}"):
            try:
                return DataFile.listed(file, file.fs.info(file.path), {})
            except FileNotFoundError:
                raise SplitError(
                    f"The Iceberg table {self.root} needs {file}, which is gone. If the snapshot "
                    "has expired, open a later one. If the table was moved or copied, name the "
                    "metadata file in its new folder, which needs all its files."
                ) from None

    def new_input(self, uri: str) -> _Input:
        """Serve as PyIceberg's FileIO, so that all files are read with the same credentials."""
        return _Input(self.find(uri).location.read())


@dataclass(frozen=True)
class _Input:
    content: bytes

    def open(self) -> io.BytesIO:
        return io.BytesIO(self.content)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (SplitError, MemoryError):
        raise
    except Exception as error:  # Parsers and storage clients each have their own errors.
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise SplitError(f"Cannot read {what}: {cause}.") from None


def _plain(uri: str) -> str:
    """Spell a location in one way, where Hadoop has several."""
    return re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?", "", uri)).rstrip("/")


def _storage_options(url: str, properties: Mapping[str, Any], given: StorageOptions) -> Any:
    """Translate a table's S3 properties into s3fs options. The user's own options win."""
    if not url.startswith("s3://"):
        return given

    def value(name: str) -> Any:
        return properties.get(f"s3.{name}") or properties.get(f"client.{name}")

    options = dict(given or {})
    client = options["client_kwargs"] = dict(options.get("client_kwargs") or {})
    if not {"key", "username", "profile", "anon", "aws_access_key_id"} & {*options, *client}:
        if unknown := [f"s3.{name}" for name in ("signer", "role-arn") if value(name)]:
            raise SplitError(
                f"The Iceberg table {url} is reached through {listed(unknown)}, which workers "
                "cannot use. Pass a key and a secret, or a profile, as storage_options."
            )
        options |= {ours: value(name) for name, ours in _S3_CREDENTIALS.items() if value(name)}
        options["anon"] = str(value("anonymous")).lower() == "true"
    if value("endpoint") and "endpoint_url" not in client:
        options.setdefault("endpoint_url", value("endpoint"))
    if value("region"):
        client.setdefault("region_name", value("region"))
    config = options["config_kwargs"] = dict(options.get("config_kwargs") or {})
    if str(value("force-virtual-addressing")).lower() == "true":
        config.setdefault("s3", {"addressing_style": "virtual"})
    if proxy := value("proxy-uri"):
        config.setdefault("proxies", {"http": proxy, "https": proxy})
    return options


def _read_metadata(file: FsPath) -> Any:
    try:
        from pyiceberg.exceptions import ValidationError
        from pyiceberg.table.metadata import TableMetadataUtil
    except ImportError:
        raise SplitError(
            f"{file} belongs to an Iceberg table. To read it, install dasksplit[iceberg]."
        ) from None
    with _reading(f"{file} as the metadata of an Iceberg table"):
        content = file.read()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        try:
            return TableMetadataUtil.parse_raw(content.decode())
        except ValidationError as error:
            # Pydantic goes on to quote the input, which may hold credentials.
            cause = str(error).partition(" [type=")[0].splitlines()[-1].strip()
            raise ValueError(
                f"{cause}. If PyIceberg lacks a feature of the table, upgrade it or export the "
                "table as Parquet. If this is no table, pass format (--source-format)"
            ) from None


def _from_file(file: FsPath, options: StorageOptions) -> _Table:
    metadata = _read_metadata(file)
    if file.parent.name == "metadata" and "write.metadata.path" not in metadata.properties:
        return _Table(file.parent.parent, metadata)
    return _Table(FsPath.of(_plain(metadata.location), options), metadata)


def _from_folder(root: FsPath, names: list[str]) -> _Table:
    """Open a folder, if it shows which of its metadata files is current."""
    folder = root / "metadata"
    found = sorted((name for name in names if re.fullmatch(_METADATA, name)), key=natural_sort_key)
    if not found:
        raise SplitError(
            f"{root} is not an Iceberg table: it has no metadata/*.metadata.json. Name the "
            "table's folder or its metadata file."
        )

    def uncertain(why: str) -> SplitError:
        return SplitError(
            f"Cannot tell which metadata of the Iceberg table {root} is current: {why}. Pass the "
            "table from its PyIceberg catalog to open_dataset, or name its current metadata file. "
            f"The last by name is {folder / found[-1]}."
        )

    if log_files(root, ".hoodie"):
        raise uncertain("it describes a Hudi table, and may lag behind it")
    if _HINT not in names:
        # A commit that the catalog turned down leaves a file that looks like any other.
        if len(found) > 1:
            raise uncertain(f"without a {_HINT}, only its catalog knows which commits succeeded")
        return _Table(root, _read_metadata(folder / found[0]))
    with _reading(str(folder / _HINT)):
        hint = (folder / _HINT).read().decode().strip()
    pattern = rf"v?{re.escape(hint)}((\.gz)?\.metadata\.json(\.gz)?)?"
    hinted = [name for name in found if re.fullmatch(pattern, name)]
    if len(hinted) != 1:
        raise uncertain(f"its {_HINT} says {hint[:100]!r}, which fits {len(hinted)} files")
    (current,) = hinted
    metadata = _read_metadata(folder / current)
    known = {current, *(each.metadata_file.rpartition("/")[2] for each in metadata.metadata_log)}
    if number := _commit_number(current):  # The log forgets old files, but their numbers tell.
        known |= {name for name in found if 0 < _commit_number(name) < number}
    if others := [name for name in found if name not in known]:
        raise uncertain(
            f"its {_HINT} names {current}, but {listed(others, 3)} came from a later or failed "
            "commit, or from another table"
        )
    return _Table(root, metadata)


def _commit_number(name: str) -> int:
    return int(match[1]) if (match := re.match(r"v(\d+)\.", name)) else 0


def _live_files(table: _Table, snapshot: Any) -> tuple[list[Any], list[Any]]:
    """Return the manifest entries of the data files, in order, and of the position deletes."""
    from pyiceberg.avro.file import AvroFile
    from pyiceberg.manifest import read_manifest_list

    with _reading(f"{table.locate(snapshot.manifest_list)} of {table}"):
        listing = table.new_input(snapshot.manifest_list)
        # PyIceberg reads a truncated file as if it were whole, so check its closing marker.
        with AvroFile(listing) as avro:
            if not listing.content.endswith(avro.header.sync):
                raise ValueError("it is cut short. Restore it")
        manifests = list(read_manifest_list(listing))
    with ThreadPoolExecutor(1 if table.root.local else 16) as pool:
        per_manifest = list(pool.map(partial(_entries, table), manifests))

    # Format 1 has no sequence numbers, but lists the newest manifest first.
    ranked = [
        (entry.sequence_number or -at, natural_sort_key(entry.data_file.file_path), entry)
        for at, entries in enumerate(per_manifest)
        for entry in entries
    ]
    live = [entry for *_, entry in sorted(ranked, key=lambda each: each[:2])]
    data = [entry for entry in live if entry.data_file.content == _DATA]
    if not data:
        raise SplitError(
            f"The Iceberg table {table.root} is empty at snapshot {snapshot.snapshot_id}."
        )
    oldest, seen, deletes = data[0].sequence_number, set(), []
    for entry in live:
        file, kind, problem = entry.data_file, entry.data_file.file_format.name, None
        if file.content == _EQUALITY_DELETES:  # These apply only to rows of earlier commits.
            problem = "equality deletes" if entry.sequence_number > oldest else None
        elif file.key_metadata:
            problem = "encrypted files"
        elif file.content == _POSITION_DELETES:
            problem = None if kind in ("PARQUET", "PUFFIN") else f"position deletes in {kind}"
            deletes.append(entry)
        elif kind != "PARQUET":
            problem = f"{kind} data files"
        elif file.file_path in seen:
            problem = "a file that was added twice"
        if problem:
            raise SplitError(
                f"The Iceberg table {table.root} has {problem} ({file.file_path}), which dasksplit "
                f"cannot read. {_REWRITE} Or export it as Parquet."
            )
        seen.add(file.file_path)
    return data, deletes


def _entries(table: _Table, manifest: Any) -> list[Any]:
    with _reading(f"{table.locate(manifest.manifest_path)} of {table}"):
        entries = list(manifest.fetch_manifest_entry(table))
        counts = manifest.added_files_count, manifest.existing_files_count
        if None not in counts and len(entries) < sum(counts):
            raise ValueError(f"it lists {len(entries)} of its {sum(counts)} files. Restore it")
        if any(entry.sequence_number is None for entry in entries):
            raise ValueError(f"it has a file without a sequence number. {_REWRITE}")
    return entries


def _deleted_rows(table: _Table, entries: list[Any], deletes: list[Any]) -> dict[str, Array]:
    """Return a bit for each row of the data files that have deleted rows."""
    by_path = {entry.data_file.file_path: entry for entry in entries}
    masks: dict[str, Array] = {}
    # A Puffin file has an entry for each of its vectors. A later vector includes an earlier one.
    for delete in {each.data_file.file_path: each for each in deletes}.values():
        file = table.find(delete.data_file.file_path)
        read = _vectors if delete.data_file.file_format.name == "PUFFIN" else _positions
        with _reading(f"the deletes {file.location} of {table}"):
            for path, rows in read(file.location, delete.data_file.record_count):
                entry = by_path.get(path)
                if not len(rows) or not entry or entry.sequence_number > delete.sequence_number:
                    continue
                count = entry.data_file.record_count
                if not 0 <= rows.min() <= rows.max() < count:
                    raise ValueError(f"they name a row that {path} lacks. Restore both files")
                if path not in masks:
                    masks[path] = np.zeros(-(-count // 8), np.uint8)
                np.bitwise_or.at(masks[path], rows >> 3, (128 >> (rows & 7)).astype(np.uint8))
    return masks


def _positions(file: FsPath, count: int) -> Iterator[tuple[str, Array]]:
    with file.open("rb") as stream:
        parquet = pq.ParquetFile(
            stream, read_dictionary=["file_path"], page_checksum_verification=True
        )
        if parquet.metadata.num_rows != count:
            raise ValueError(f"it has {parquet.metadata.num_rows} rows, not {count}. Restore it")
        for batch in parquet.iter_batches(columns=["file_path", "pos"], use_threads=False):
            paths, rows = batch["file_path"], batch["pos"]
            for number in pc.unique(paths.indices):
                own = rows.filter(pc.equal(paths.indices, number))
                yield paths.dictionary[number.as_py()].as_py(), own.to_numpy()


def _vectors(file: FsPath, count: int) -> Iterator[tuple[str, Array]]:
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    from pyiceberg.table.puffin import PuffinFile

    puffin, counts = PuffinFile(file.read()), set()
    for content in map(puffin.get_blob_payload, puffin.footer.blobs):
        if zlib.crc32(content[4:-4]) != int.from_bytes(content[-4:], "big"):
            raise ValueError("a deletion vector does not match its checksum. Restore the file")
    for vector in deletion_vectors_from_puffin_file(puffin):
        counts.add(len(rows := vector.to_vector().to_numpy()))
        yield vector.referenced_data_file, rows
    if count not in counts:
        raise ValueError(f"it has no deletion vector of {count} rows. Restore it")


def _cut(mask: Array | None, run: RowGroups) -> bytes | None:
    if mask is None:
        return None
    first, skipped = divmod(run.first_row, 8)
    deleted = np.unpackbits(mask[first : first + run.rows // 8 + 2])[skipped : skipped + run.rows]
    return np.packbits(deleted).tobytes() if deleted.any() else None


def _partition_values(spec: Any, values: Any) -> dict[int, Any]:
    """Return the values of identity partitions by field id. The files need not hold those."""
    return {
        field.source_id: _plain_value(values[at])
        for at, field in enumerate(spec.fields)
        if str(field.transform) == "identity"
    }


def _plain_value(value: Any) -> Any:
    return value.bytes if isinstance(value, UUID) else value


def _check_file(footer: Footer, count: int, layout: _Layout, values: dict[int, Any]) -> None:
    if (rows := sum(run.rows for run in footer.pieces)) != count:
        raise ValueError(f"it has {rows} rows, but was committed with {count}. Restore it")
    if lacking := [name for number, name in layout.lacking.items() if values.get(number) is None]:
        raise ValueError(f"it lacks the required {listed(lacking)}. Make such columns optional")


def _stored_schema(footer: Footer) -> pa.Schema:
    """Return a file's columns, without a pandas range index, which no Iceberg table has."""
    index = footer.pieces[0].index
    return pa.schema(field for field in footer.schema if not index or field.name != index.name)


def _arrow_field(field: Any) -> pa.Field:
    from pyiceberg.io.pyarrow import schema_to_pyarrow

    kind = schema_to_pyarrow(field.field_type, include_field_ids=False)
    return pa.field(field.name, kind, field.optional)


def _layout(schema: Any, stored: pa.Schema, mapping: list[Any] | None) -> _Layout:
    """Match a table's fields with a file's, by their ids or else through the name mapping."""
    lacking: dict[int, str] = {}

    def of_struct(fields: Any, held: Any, mapped: list[Any] | None) -> tuple[_Origin, ...]:
        by_id = {_field_id(each, mapped): each for each in held}
        return tuple(of_field(field, by_id.get(field.field_id), mapped) for field in fields)

    def of_field(field: Any, held: pa.Field | None, mapped: list[Any] | None) -> _Origin:
        number, kind = field.field_id, field.field_type
        name, wanted = schema.find_column_name(number), _arrow_field(field).type
        if held is None or pa.types.is_null(held.type):
            default = _plain_value(field.initial_default) if held is None else None
            if field.required and default is None:
                lacking[number] = name
            return _Origin(number, None, default=default)
        if not _can_read(held.type, wanted):
            raise ValueError(f"it has {name!r} as {held.type}, and the table as {kind}. {_REWRITE}")
        if mapped is not None:
            mapped = next((each.fields for each in mapped if each.field_id == number), [])
        parts: tuple[_Origin, ...] = ()
        if pa.types.is_struct(wanted):
            parts = of_struct(kind.fields, held.type, mapped)
        elif pa.types.is_map(wanted):
            keys = of_field(kind.key_field, held.type.key_field, mapped)
            parts = keys, of_field(kind.value_field, held.type.item_field, mapped)
        elif pa.types.is_large_list(wanted):
            parts = (of_field(kind.element_field, held.type.value_field, mapped),)
        return _Origin(number, held.name, parts)

    origins = of_struct(schema.fields, stored, mapping)
    names = [field.name for field in schema.fields]
    return _Layout(stored, dict(zip(names, origins, strict=True)), lacking)


def _field_id(field: pa.Field, mapped: list[Any] | None) -> int | None:
    if (number := int((field.metadata or {}).get(b"PARQUET:field_id", -1))) >= 0:
        return number
    if mapped is None:
        raise ValueError(
            f"its column {field.name!r} has no field id. Set the table's property "
            "schema.name-mapping.default"
        )
    return next((each.field_id for each in mapped if field.name in each.names), None)


def _storage(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _can_read(held: pa.DataType, wanted: pa.DataType) -> bool:
    """Tell whether a cast between two types either keeps each value or raises."""
    held, wanted = (
        _storage(held.value_type if pa.types.is_dictionary(held) else held),
        _storage(wanted),
    )
    if pa.types.is_floating(held) and pa.types.is_floating(wanted):
        return bool(held.bit_width <= wanted.bit_width)
    if pa.types.is_date(held) and pa.types.is_timestamp(wanted):
        return True
    families = "u?int", "decimal", "timestamp", r"time\d", "date", "bool", "struct", "map"
    return any(
        all(re.match(f"(large_|fixed_size_)?({family})", str(kind)) for kind in (held, wanted))
        for family in (*families, "list", "string|binary")
    )


def _read_piece(
    schema: pa.Schema, block_size: int, piece: _Piece
) -> Iterator[tuple[pa.Table, None]]:
    stored, row = piece.layout.stored, 0
    origins = [piece.layout.origins[name] for name in schema.names]
    names = [each.name for each in origins if each.name is not None] or stored.names[:1]
    physical = pa.schema(map(stored.field, names))
    live = np.unpackbits(np.frombuffer(piece.deleted or b"", np.uint8)) == 0
    for table, _ in read_row_groups(physical, True, block_size, piece.row_groups):
        batches = [_project(batch, schema, origins, piece) for batch in table.to_batches()]
        start, row = row, row + len(table)
        table = pa.Table.from_batches(batches, schema)
        yield table.filter(live[start:row]) if piece.deleted else table, None


def _project(
    batch: pa.RecordBatch, schema: pa.Schema, origins: list[_Origin], piece: _Piece
) -> pa.RecordBatch:
    """Return rows of a file in the columns of the table."""

    def fitted(array: pa.Array | None, rows: int, kind: pa.DataType, origin: _Origin) -> pa.Array:
        if isinstance(kind, pa.BaseExtensionType):
            return kind.wrap_array(fitted(array, rows, kind.storage_type, origin))
        if array is None or origin.name is None:
            value = piece.partition_values.get(origin.field_id, origin.default)
            # `pa.nulls` would put nulls into the required fields of a struct.
            if pa.types.is_struct(kind) and "not null" in str(kind):
                return pa.array([value], kind).take(np.zeros(rows, np.int32))
            if value is None:
                return pa.nulls(rows, kind)
            return pa.repeat(pa.scalar(value, kind), rows)
        array = array.storage if isinstance(array, pa.ExtensionArray) else array
        if not origin.parts:
            return array.cast(kind)
        if array.offset:  # Arrow cannot put a mask on a slice.
            array = pa.concat_arrays([array])
        nulls = array.is_null() if array.null_count else None
        if pa.types.is_struct(kind):
            children = [
                fitted(None if part.name is None else array.field(part.name), rows, own.type, part)
                for own, part in zip(kind, origin.parts, strict=True)
            ]
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=nulls)
        if pa.types.is_map(kind):
            keys = fitted(array.keys, len(array.keys), kind.key_type, origin.parts[0])
            items = fitted(array.items, len(keys), kind.item_type, origin.parts[1])
            return pa.MapArray.from_arrays(array.offsets, keys, items, kind, mask=nulls)
        array = array.cast(pa.large_list(array.type.value_field))
        items = fitted(array.values, len(array.values), kind.value_type, origin.parts[0])
        return pa.LargeListArray.from_arrays(array.offsets, items, kind, mask=nulls)

    columns = []
    for field, origin in zip(schema, origins, strict=True):
        array = None if origin.name is None else batch[origin.name]
        with _reading(f"column {field.name!r} of {piece.file.location} as {field.type}"):
            columns.append(fitted(array, len(batch), field.type, origin))
    return pa.RecordBatch.from_arrays(columns, schema=schema)
