"""Turn a block into the table that is stored: readable by other tools, and like its output."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block, PandasBlock
from dasksplit._storage.schemas import SchemaUnion
from dasksplit._storage.sinks import Sink, TextSink

UNNAMED_INDEX = "__index_level_"


def stored_table(block: Block) -> pa.Table:
    """Return a block's rows in types that its file format has."""
    if not isinstance(block, PandasBlock):
        return block.to_arrow()
    frame = block.frame
    # Parquet has intervals and periods, but no dictionaries of them.
    if coded := [name for name, dtype in frame.dtypes.items() if _has_compound_categories(dtype)]:
        frame = frame.copy(deep=False)
        for name in coded:
            values = frame[name].array
            # A null turns integer bounds into floats, so every partition takes one.
            frame[name] = values.categories.array.take(
                np.append(values.codes, -1), allow_fill=True
            )[:-1]
    table = replace(block, frame=frame).to_arrow()
    return _with_readable_notes(table, block.meta.columns.name)


def _has_compound_categories(dtype: Any) -> bool:
    return isinstance(getattr(dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex)


def _with_readable_notes(table: pa.Table, name: Any) -> pa.Table:
    """Mend what pandas notes in a file's footer, where it could not read that back."""
    described = table.schema.pandas_metadata
    # pandas names Arrow's types, such as lists and structs, in ways that it cannot parse.
    unreadable = [c for c in described["columns"] if not _is_readable(c["numpy_type"])]
    for column in unreadable:
        column["numpy_type"] = "object"
    # Labels are described as text, since readers put the name of the fold column among them.
    if name is not None or len(described["column_indexes"]) > 1:
        name = name if name is None or isinstance(name, int) else str(name)
        types = {"pandas_type": "unicode", "numpy_type": "object", "metadata": None}
        described["column_indexes"] = [{"name": name, "field_name": name, **types}]
    elif not unreadable:
        return table
    return table.replace_schema_metadata(
        {**table.schema.metadata, b"pandas": json.dumps(described)}
    )


def _is_readable(dtype: str) -> bool:
    try:
        return not dtype.endswith("[pyarrow]") or pd.api.types.pandas_dtype(dtype) is not None
    except (TypeError, NotImplementedError, AssertionError):
        return False


def without_nanoseconds(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Store times in microseconds where that loses nothing, since Spark reads no finer ones."""
    for at, field in enumerate(table.schema):
        if field.name in names and (kind := in_microseconds(field.type)) != field.type:
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                table = table.set_column(at, field.with_type(kind), table.column(at).cast(kind))
    return table


def in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Return a type with microseconds in the place of nanoseconds, at any depth."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(in_microseconds(field.type))

    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(inner(kind.value_field))
    return kind


@dataclass(frozen=True)
class Shape:
    """What all files of an output have in common."""

    extension: str
    separator: str | None
    columns: list[str]
    schema: pa.Schema | None  # None for text, whose lines are copied.
    int96: bool = False
    quotes: str | None = None  # Of CSV, if all files are known to quote alike.

    @classmethod
    def of(cls, sink: Sink, schema: pa.Schema) -> Shape:
        """Return the shape of the files that a sink writes."""
        if isinstance(sink, TextSink):
            return cls(sink.extension, sink.separator, schema.names, None, quotes=sink.quotes)
        return cls(sink.extension, None, schema.names, schema, getattr(sink, "int96", False))

    def to_json(self) -> dict[str, Any]:
        """Return the shape as a manifest holds it."""
        schema = self.schema and base64.b64encode(self.schema.serialize()).decode()
        return {**vars(self), "schema": schema}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Shape:
        """Undo `to_json`."""
        text = stored["schema"]
        schema = text and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
        return cls(**{**stored, "schema": schema})

    def require_columns(self, names: list[str]) -> None:
        """Refuse other columns."""
        held = [name for name in self.columns if not name.startswith(UNNAMED_INDEX)]
        names = [name for name in names if not name.startswith(UNNAMED_INDEX)]
        # A line of JSON need not have every field.
        if self.extension != "jsonl" and (lacking := [n for n in held if n not in names]):
            raise other_schema(f"it lacks {listed(lacking)}")
        if added := [name for name in names if name not in held]:
            raise other_schema(f"the output has no {listed(added)}")

    def require_type(self, field: pa.Field, *, integers_may_be_floats: bool = False) -> None:
        """Refuse a column that holds another kind of value than the output's."""
        if self.schema is None or field.name not in self.schema.names:
            return
        held = self.schema.field(field.name)
        if held.type != field.type:
            union = SchemaUnion(integers_may_be_floats=integers_may_be_floats)
            for each in (held, field):
                union.add(pa.schema([each]), "")
            try:
                union.schema()
            except SplitError:
                raise _other_type(field, held) from None

    def conform(self, table: pa.Table, *, from_pandas: bool) -> pa.Table:
        """Give a table the output's order and widths of columns, if no value changes."""
        if self.schema is None:
            return table
        self.require_columns(table.column_names)
        self._require_index(table.schema)
        fields, columns = [], []
        for held in self.schema:
            if held.name not in table.column_names:  # The labels of an unnamed index.
                numbers = pa.array(np.arange(len(table)))
                table = table.append_column(held.name, numbers.cast(held.type))
            field, column = table.field(held.name), table[held.name]
            self.require_type(field, integers_may_be_floats=from_pandas)
            if column.null_count and not held.nullable:
                raise other_schema(f"{held.name!r} has nulls, which the output's does not allow")
            # INT96 holds times of any unit, also those that nanoseconds cannot reach.
            any_unit = self.int96 and in_microseconds(held.type) == field.type
            if field.type != held.type and not any_unit:
                column = _cast(column, field, held)
            fields.append(held.with_type(column.type))
            columns.append(column)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields, self._footer(table)))

    def _require_index(self, schema: pa.Schema) -> None:
        """Refuse an unnamed index that only one of the two has, unless it numbers the rows."""
        assert self.schema is not None
        for own, other, who in ((schema, self.schema, "the output"), (self.schema, schema, "it")):
            for field in own:
                is_alone = field.name.startswith(UNNAMED_INDEX) and field.name not in other.names
                if is_alone and not pa.types.is_integer(field.type):
                    raise other_schema(f"{who} has no index of {field.type} values")

    def _footer(self, table: pa.Table) -> dict[bytes, bytes]:
        assert self.schema is not None
        own = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
        return own | {k: v for k, v in (self.schema.metadata or {}).items() if k == b"pandas"}


def _cast(column: pa.ChunkedArray, field: pa.Field, held: pa.Field) -> pa.ChunkedArray:
    try:
        cast = column.cast(held.type)
    except pa.ArrowException:
        raise _other_type(field, held) from None
    # Arrow counts the rounding of floats as safe.
    floats = pa.types.is_floating(field.type) and pa.types.is_floating(held.type)
    if floats and not np.array_equal(cast, column, equal_nan=True):
        raise _other_type(field, held)
    return cast


def _other_type(field: pa.Field, held: pa.Field) -> SplitError:
    return other_schema(f"{field.name!r} is {field.type}, and {held.type} in the output")


def other_schema(difference: str) -> SplitError:
    """Describe new data that does not fit an output."""
    return SplitError(
        f"The new data has another schema than the output: {difference}. Nothing was appended. "
        "Make them agree, or split all the data into a new output."
    )
