"""pandas stores an index of evenly spaced integers in a file's metadata, not as a column."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class RangeColumn:
    """A named index that must become a column, since a fold has only some of its rows."""

    name: str
    start: int
    step: int

    def values(self, first_row: int, rows: int) -> pa.Array:
        """Return the index of consecutive rows of the file."""
        return pa.array(self.start + self.step * np.arange(first_row, first_row + rows))


def without_range(schema: pa.Schema, rows: int | None) -> tuple[pa.Schema, RangeColumn | None]:
    """Turn a named range into a column, and forget an unnamed one, which only numbers the rows.

    `rows` is the length of the file, or None to take the range at its word.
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
