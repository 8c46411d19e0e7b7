"""Convert blocks to the Arrow tables that are written.

Other tools must be able to read these tables. In an append, they must also match the `Shape` of the
existing output.
"""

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
from dasksplit._storage.schemas import UNNAMED_INDEX, SchemaUnion
from dasksplit._storage.sinks import Sink, TextSink


def stored_table(block: Block) -> pa.Table:
    """Return a block as an Arrow table, in types that its file format supports."""
    if not isinstance(block, PandasBlock):
        return block.to_arrow()
    frame = block.frame
    # Parquet can store intervals and periods, but not categoricals of them, so decode those.
    if coded := [name for name, dtype in frame.dtypes.items() if _has_compound_categories(dtype)]:
        frame = frame.copy(deep=False)
        for name in coded:
            values = frame[name].array
            # A null turns integer bounds into floats. Add a null and drop it again, so that every
            # partition gets the same type.
            frame[name] = values.categories.array.take(
                np.append(values.codes, -1), allow_fill=True
            )[:-1]
    table = replace(block, frame=frame).to_arrow()
    return _with_readable_metadata(table, block.meta.columns.name)


def _has_compound_categories(dtype: Any) -> bool:
    return isinstance(getattr(dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex)


def _with_readable_metadata(table: pa.Table, name: Any) -> pa.Table:
    """Fix the pandas metadata that pandas could not read back. `name` is the columns' name."""
    described = table.schema.pandas_metadata
    # pandas records some Arrow types, such as lists and structs, under names that it cannot parse.
    unreadable = [c for c in described["columns"] if not _is_readable(c["numpy_type"])]
    for column in unreadable:
        column["numpy_type"] = "object"
    # Declare the column labels as text, because readers add the fold column's name to them.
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
    """Cast the named columns' times to microseconds, for Spark, if that loses nothing."""
    for at, field in enumerate(table.schema):
        if field.name in names and (kind := in_microseconds(field.type)) != field.type:
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                table = table.set_column(at, field.with_type(kind), table.column(at).cast(kind))
    return table


def in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Replace nanosecond timestamps by microsecond ones in a type, including nested ones."""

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
    """The file format, columns and types that all files of an output share."""

    extension: str
    separator: str | None
    columns: list[str]
    schema: pa.Schema | None  # None for text, whose lines are copied.
    int96: bool = False
    quotes: str | None = None  # The CSV quoting style, if all files are known to use the same one.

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
        """Read a shape from its entry in a manifest."""
        text = stored["schema"]
        schema = text and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
        return cls(**{**stored, "schema": schema})

    def require_columns(self, names: list[str]) -> None:
        """Raise if the column names differ from the output's, apart from an unnamed index."""
        held = [name for name in self.columns if not name.startswith(UNNAMED_INDEX)]
        names = [name for name in names if not name.startswith(UNNAMED_INDEX)]
        # A line of JSON need not have every field.
        if self.extension != "jsonl" and (lacking := [n for n in held if n not in names]):
            raise other_schema(f"it lacks {listed(lacking)}")
        if added := [name for name in names if name not in held]:
            raise other_schema(f"the output has no {listed(added)}")

    def require_type(self, field: pa.Field, *, integers_may_be_floats: bool = False) -> None:
        """Raise if a column's type cannot be merged with its type in the output."""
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
        """Give a table the output's column order and types. Raise if a value would change."""
        if self.schema is None:
            return table
        self.require_columns(table.column_names)
        self._require_index(table.schema)
        fields, columns = [], []
        for held in self.schema:
            # The output has an unnamed index and the table has none, so number the rows.
            if held.name not in table.column_names:
                numbers = pa.array(np.arange(len(table)))
                table = table.append_column(held.name, numbers.cast(held.type))
            field, column = table.field(held.name), table[held.name]
            self.require_type(field, integers_may_be_floats=from_pandas)
            if column.null_count and not held.nullable:
                raise other_schema(f"{held.name!r} has nulls, which the output does not allow")
            # INT96 can store times of any unit, including dates outside the nanosecond range.
            any_unit = self.int96 and in_microseconds(held.type) == field.type
            if field.type != held.type and not any_unit:
                column = _cast(column, field, held)
            fields.append(held.with_type(column.type))
            columns.append(column)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields, self._footer(table)))

    def _require_index(self, schema: pa.Schema) -> None:
        """Refuse an unnamed index that only one of table and output has, unless it is integer."""
        assert self.schema is not None
        for own, other, who in ((schema, self.schema, "the output"), (self.schema, schema, "it")):
            for field in own:
                is_alone = field.name.startswith(UNNAMED_INDEX) and field.name not in other.names
                if is_alone and not pa.types.is_integer(field.type):
                    raise other_schema(f"{who} has no index of {field.type} values")

    def _footer(self, table: pa.Table) -> dict[bytes, bytes]:
        """Return the table's metadata, with the output's pandas metadata in place of its own."""
        assert self.schema is not None
        own = {k: v for k, v in (table.schema.metadata or {}).items() if k != b"pandas"}
        return own | {k: v for k, v in (self.schema.metadata or {}).items() if k == b"pandas"}


def _cast(column: pa.ChunkedArray, field: pa.Field, held: pa.Field) -> pa.ChunkedArray:
    try:
        cast = column.cast(held.type)
    except pa.ArrowException:
        raise _other_type(field, held) from None
    # Arrow's safe cast allows floats to be rounded, so check for that here.
    floats = pa.types.is_floating(field.type) and pa.types.is_floating(held.type)
    if floats and not np.array_equal(cast, column, equal_nan=True):
        raise _other_type(field, held)
    return cast


def _other_type(field: pa.Field, held: pa.Field) -> SplitError:
    return other_schema(f"{field.name!r} is {field.type}, and {held.type} in the output")


def other_schema(difference: str) -> SplitError:
    """Return the error for new data whose schema does not match the output's."""
    return SplitError(
        f"The new data has another schema than the output: {difference}. Nothing was appended. "
        "Make them agree, or split all the data into a new output."
    )
