"""Schema handling that the typed formats share.

This merges the files' schemas, converts tables to the merged schema and joins them into blocks. It
also replaces Arrow's view types, and turns a pandas RangeIndex into a column.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._base.errors import SplitError, listed
from dasksplit._base.pooling import pool
from dasksplit._sources.discovery.files import DataFile, hive_column, hive_fields
from dasksplit._storage.schemas import SchemaUnion

# Metadata with these prefixes describes the columns. It may differ between files in harmless ways,
# so it is kept even then. Other metadata is kept only if all files agree on it.
_DESCRIPTIONS = (b"pandas", b"geo", b"org.apache.spark")


def common_schema(files: list[DataFile], schemas: list[tuple[pa.Schema, bool]]) -> pa.Schema:
    """Merge the files' schemas, and add the hive columns.

    `schemas` has a pair for each file: its schema, and whether it has any rows.
    """
    union, notes = SchemaUnion(), {}
    distinct = {(id(s), rows): (s, rows, f) for f, (s, rows) in zip(files, schemas, strict=True)}
    for schema, has_rows, file in distinct.values():
        names = schema.names
        if len(set(names)) < len(names):
            twice = sorted({name for name in names if names.count(name) > 1})
            raise SplitError(
                f"{file.location} has several columns named {listed(twice)}. Rename them."
            )
        union.add(schema, str(file.location), has_rows=has_rows)
        if has_rows:
            notes[str(file.location)] = schema.metadata or {}
    _refuse_mixed_coordinates(notes)
    common = union.schema()
    agreed = {
        key: value
        for key, value in (common.metadata or {}).items()
        if key.startswith(_DESCRIPTIONS) or all(own.get(key) == value for own in notes.values())
    }
    hive = [field for field in hive_fields(files) if field.name not in common.names]
    return pa.schema([*common, *hive], agreed or None)


def _refuse_mixed_coordinates(notes: dict[str, dict[bytes, bytes]]) -> None:
    """Raise if a GeoParquet column has different coordinate systems in different files."""
    seen: dict[str, tuple[object, str]] = {}
    for owner, own in notes.items():
        for name, column in json.loads(own.get(b"geo", "{}")).get("columns", {}).items():
            crs = column.get("crs", "default")
            crs = crs.get("id", crs) if isinstance(crs, dict) else crs
            first_crs, first = seen.setdefault(name, (crs, owner))
            if crs != first_crs:
                raise SplitError(
                    f"Column {name!r} has one coordinate system in {first} and another in {owner}. "
                    "Project all files to the same one."
                )


def conform(columns: dict[str, pa.Array], schema: pa.Schema, rows: int, file: DataFile) -> pa.Table:
    """Cast a file's columns to the common schema. Missing ones come from its path, or are null."""
    arrays = []
    for field in schema:
        column = columns.get(field.name)
        if column is None:
            in_path = field.name in file.hive
            column = hive_column(file, field, rows) if in_path else pa.nulls(rows, field.type)
        try:
            arrays.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise SplitError(
                f"Column {field.name!r} of {file.location} is {column.type}, and does not fit the "
                f"{field.type} of other files ({error}). Give it one type in all files."
            ) from None
    return pa.Table.from_arrays(arrays, schema=schema)


def in_blocks(tables: Iterable[pa.Table], block_size: int) -> Iterator[pa.Table]:
    """Join consecutive tables until they fill half a block, so that outputs have few files."""
    return pool(
        tables,
        pa.concat_tables,
        pa.Table.get_total_buffer_size,
        block_size // 2,
        lambda first, table: table.schema == first.schema,
    )


def without_views(schema: pa.Schema) -> pa.Schema:
    """Replace string and binary views by `large_string` and `large_binary`.

    This includes views inside lists, structs, maps and dictionaries.
    """
    return pa.schema(map(_plain_field, schema), schema.metadata)


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(_plain(field.type))


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if pa.types.is_map(kind):
        return pa.map_(*map(_plain_field, (kind.key_field, kind.item_field)), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(_plain_field(kind.value_field))
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


@dataclass(frozen=True)
class RangeColumn:
    """A named pandas RangeIndex, which a file stores only as metadata.

    It must become a real column, because the rows of a fold no longer form a range.
    """

    name: str
    start: int
    step: int

    def values(self, first_row: int, rows: int) -> pa.Array:
        """Return the index of consecutive rows of the file."""
        return pa.array(self.start + self.step * np.arange(first_row, first_row + rows))


def without_range(schema: pa.Schema, rows: int | None) -> tuple[pa.Schema, RangeColumn | None]:
    """Remove a RangeIndex from a schema's pandas metadata, and add a named one as a column.

    An unnamed range only numbers the rows, so it is dropped. So is a range whose length differs
    from `rows`, the file's row count. With `rows=None`, the length is not checked.
    """
    described = schema.pandas_metadata or {}
    index = next(iter(described.get("index_columns", ())), None)
    if not isinstance(index, dict):
        return schema, None
    column = None
    described["index_columns"] = []
    fits = rows in (None, len(range(index["start"], index["stop"], index["step"])))
    if fits and index["name"] is not None and str(index["name"]) not in schema.names:
        column = RangeColumn(str(index["name"]), index["start"], index["step"])
        schema = schema.append(pa.field(column.name, pa.int64()))
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        described["columns"].append({"name": index["name"], "field_name": column.name, **types})
        described["index_columns"] = [column.name]
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(described)}), column
