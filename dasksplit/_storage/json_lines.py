"""Format the rows of a typed table as JSON Lines."""

from __future__ import annotations

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from dasksplit._base.errors import SplitError
from dasksplit._storage.schemas import UNNAMED_INDEX

_ROWS_AT_ONCE = 2**12


def as_json_lines(table: pa.Table) -> pa.Table:
    """Return a table with one line of JSON for each row, as `TextSink` takes it."""
    names = [name for name in table.column_names if not name.startswith(UNNAMED_INDEX)]
    encode, chunks = json.JSONEncoder(ensure_ascii=False).encode, []
    for batch in table.to_batches(_ROWS_AT_ONCE):
        columns = ([_plain(value, name) for value in batch[name].to_pylist()] for name in names)
        rows = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        chunks.append(pa.array([encode(row) + "\n" for row in rows], pa.large_string()))
    return pa.table({"": pa.chunked_array(chunks, pa.large_string())})


def _plain(value: Any, column: str) -> Any:
    """Return a value in the types that JSON has."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and not math.isinf(value):
        return None if math.isnan(value) else value
    if isinstance(value, list | tuple):
        return [_plain(item, column) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item, column) for name, item in value.items()}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise SplitError(
        f"JSON cannot hold the value {value!r:.40} of column {column!r}. Convert that column, or "
        "write Parquet."
    )
