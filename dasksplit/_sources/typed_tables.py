"""Bring files that declare their own types under one schema, in blocks of one size."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

import pyarrow as pa

from dasksplit._base.errors import SplitError, listed
from dasksplit._sources.files import DataFile, hive_column, hive_fields
from dasksplit._storage.schemas import SchemaUnion

# These notes describe the columns, and may differ between files in harmless ways.
_DESCRIPTIONS = (b"pandas", b"geo", b"org.apache.spark")


def common_schema(files: list[DataFile], schemas: list[tuple[pa.Schema, bool]]) -> pa.Schema:
    """Unite the files' schemas, each given with whether its file has rows, and add hive columns."""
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
    """Return a file's columns in the common schema."""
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
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if held and table.schema != held[0].schema:
            yield _joined(held)
            size = 0
        held.append(table)
        size += table.get_total_buffer_size()
        if 2 * size >= block_size:
            del table
            yield _joined(held)
            size = 0
    if held:
        yield _joined(held)


def _joined(held: list[pa.Table]) -> pa.Table:
    table = held[0] if len(held) == 1 else pa.concat_tables(held)
    held.clear()
    return table
