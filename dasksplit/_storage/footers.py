"""What a Parquet footer says beside the columns, and what of it holds for a part of the rows."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_GEO = b"geo"
_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
# Libraries that read by these copies of the schema miss any column that the copy lacks.
_SCHEMA_COPIES = (_SPARK, b"parquet.avro.schema", b"avro.schema", b"iceberg.schema")
_OF_THE_ROWS = (b"ARROW:schema", b"content_defined_chunking")
_GEOMETRY = b"dasksplit:geometry"  # Carries a type from the reader to the writer, on its field.


def with_footer(schema: pa.Schema, metadata: pq.FileMetaData) -> pa.Schema:
    """Add to a file's schema what Arrow leaves out: the footer's entries and geometry types."""
    entries = {**(metadata.metadata or {}), **(schema.metadata or {})}
    binary = {f.name for f in schema if f.type in (pa.binary(), pa.large_binary())}
    for leaf in map(metadata.schema.column, range(metadata.num_columns) if binary else ()):
        if leaf.path in binary and (geometry := _geometry(leaf.logical_type, entries)):
            at = schema.get_field_index(leaf.path)
            field = schema.field(at)
            schema = schema.set(
                at, field.with_metadata({**(field.metadata or {}), _GEOMETRY: geometry})
            )
    kept = {key: value for key, value in entries.items() if key not in _OF_THE_ROWS}
    return schema.with_metadata(kept) if kept else schema


def _geometry(logical_type: Any, entries: dict[bytes, bytes]) -> str | None:
    """Describe a Parquet geometry type as GeoArrow does."""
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
    """Drop the entries that would be false of some of the rows, under these columns."""
    entries = dict(table.schema.metadata or {})
    for key in _SCHEMA_COPIES:
        fields = _json(table.schema, key).get("fields", ())
        if [field.get("name") for field in fields] != table.column_names:
            entries.pop(key, None)
    if geo := _json(table.schema, _GEO):
        for column in geo.get("columns", {}).values():
            column.pop("bbox", None)
            column["geometry_types"] = []  # That stands for "not known".
        entries[_GEO] = json.dumps(geo).encode()
    return table.replace_schema_metadata(entries or None)


def _json(schema: pa.Schema, key: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {})[key]))
    except (KeyError, ValueError, TypeError):
        return {}


class _Geometry(pa.ExtensionType):
    """Arrow writes a type of this name as a geometry. Unregistered, it leaves GeoArrow's alone."""

    def __init__(self, storage: pa.DataType, described: bytes) -> None:
        self._described = described
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._described

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, described: bytes) -> _Geometry:
        return cls(storage, described)


def with_geometry_types(table: pa.Table) -> pa.Table:
    """Give the columns that `with_footer` found to be geometries their type, for writing."""
    for at, field in enumerate(table.schema):
        notes = dict(field.metadata or {})
        if described := notes.pop(_GEOMETRY, None):
            kind = _Geometry(field.type, described)
            column = kind.wrap_array(table.column(at))
            table = table.set_column(at, pa.field(field.name, kind, field.nullable, notes), column)
    return table
