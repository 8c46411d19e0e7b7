"""Carry Parquet footer metadata and geometry types from the source to the output files.

An output file has only some of the source's rows, and may have other columns. Metadata that would
be wrong for it is dropped.
"""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_GEO = b"geo"
_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
# These entries hold a copy of the schema. A library that reads by such a copy misses any column
# that the copy lacks.
_SCHEMA_COPIES = (_SPARK, b"parquet.avro.schema", b"avro.schema", b"iceberg.schema")
# These entries describe how one particular file was written.
_NOT_COPIED = (b"ARROW:schema", b"content_defined_chunking")
# Field metadata that passes a geometry type from the reader to the writer.
_GEOMETRY = b"dasksplit:geometry"


def with_footer(schema: pa.Schema, metadata: pq.FileMetaData) -> pa.Schema:
    """Add the footer's metadata and geometry types to a schema, where Arrow leaves them out."""
    entries = {**(metadata.metadata or {}), **(schema.metadata or {})}
    binary = {f.name for f in schema if f.type in (pa.binary(), pa.large_binary())}
    for leaf in map(metadata.schema.column, range(metadata.num_columns) if binary else ()):
        if leaf.path in binary and (geometry := _geometry(leaf.logical_type, entries)):
            at = schema.get_field_index(leaf.path)
            field = schema.field(at)
            schema = schema.set(
                at, field.with_metadata({**(field.metadata or {}), _GEOMETRY: geometry})
            )
    kept = {key: value for key, value in entries.items() if key not in _NOT_COPIED}
    return schema.with_metadata(kept) if kept else schema


def _geometry(logical_type: Any, entries: dict[bytes, bytes]) -> str | None:
    """Return the GeoArrow metadata for a Parquet geometry type, or None for any other type."""
    described = json.loads(logical_type.to_json())
    if described.get("Type") not in ("Geometry", "Geography"):
        return None
    crs = described.get("crs") or "OGC:CRS84"
    if crs.startswith("projjson:"):
        crs = entries.get(crs.removeprefix("projjson:").encode(), crs.encode()).decode()
    geometry = {"crs": json.loads(crs) if crs.startswith("{") else crs}
    if described["Type"] == "Geography":
        geometry["edges"] = described.get("algorithm", "spherical")
    return json.dumps(geometry)


def for_some_rows(table: pa.Table) -> pa.Table:
    """Drop the metadata that could be wrong for a file with only some of this table's rows.

    That is GeoParquet's bounding boxes and geometry types, and any copy of the schema that does not
    match the table's columns.
    """
    entries = dict(table.schema.metadata or {})
    for key in _SCHEMA_COPIES:
        fields = _json(table.schema, key).get("fields", ())
        if [field.get("name") for field in fields] != table.column_names:
            entries.pop(key, None)
    if geo := _json(table.schema, _GEO):
        for column in geo.get("columns", {}).values():
            column.pop("bbox", None)
            column["geometry_types"] = []  # An empty list means "unknown".
        entries[_GEO] = json.dumps(geo).encode()
    return table.replace_schema_metadata(entries or None)


def _json(schema: pa.Schema, key: bytes) -> dict[str, Any]:
    """Parse a metadata entry as a JSON object. Return {} if it is missing or invalid."""
    try:
        return dict(json.loads((schema.metadata or {})[key]))
    except (KeyError, ValueError, TypeError):
        return {}


class _Geometry(pa.ExtensionType):
    """An extension type that Arrow writes as a Parquet geometry, because of its name.

    It is never registered, so it does not conflict with GeoArrow's type of the same name.
    """

    def __init__(self, storage: pa.DataType, described: bytes) -> None:
        self._described = described
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._described

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, described: bytes) -> _Geometry:
        return cls(storage, described)


def with_geometry_types(table: pa.Table) -> pa.Table:
    """Before writing, restore the geometry type of the columns that `with_footer` tagged."""
    for at, field in enumerate(table.schema):
        notes = dict(field.metadata or {})
        if described := notes.pop(_GEOMETRY, None):
            kind = _Geometry(field.type, described)
            column = kind.wrap_array(table.column(at))
            table = table.set_column(at, pa.field(field.name, kind, field.nullable, notes), column)
    return table
