"""Read a canonical column as numbers or as times."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError

_ZONE_SUFFIX = r"\d[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)$"


def as_numbers(column: pa.Array, name: Hashable) -> pa.Array:
    """Return the column as floats."""
    try:
        if pa.types.is_large_string(column.type):
            column = pc.utf8_trim_whitespace(column)
        numbers = column.cast(pa.float64(), safe=False)
    except pa.ArrowException as error:
        raise SplitError(
            f"Column {name!r} must hold numbers, with a point for decimals and no thousands "
            f"separator. {error}"
        ) from None
    return pc.if_else(pc.is_nan(numbers), None, numbers)


def as_times(column: pa.Array, name: Hashable) -> pa.Array:
    """Return the column as timestamps in microseconds. Text must be ISO 8601."""
    kind = column.type
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.timestamp("us"))
    if pa.types.is_large_string(kind):
        return as_times(_parse_iso(pc.utf8_trim_whitespace(column), name), name)
    if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        raise SplitError(
            f"Column {name!r} holds {kind} values, not timestamps or dates. "
            "Convert it with dask.dataframe.to_datetime."
        )
    return column.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)


def to_timestamp(moment: int, zone: str | None) -> pd.Timestamp:
    """Turn microseconds since 1970 into a timestamp."""
    naive = pd.Timestamp(np.datetime64(int(moment), "us"))
    return naive.tz_localize("UTC").tz_convert(zone) if zone else naive


def _parse_iso(text: pa.Array, name: Hashable) -> pa.Array:
    zoned = pc.match_substring_regex(text.drop_null()[:1], _ZONE_SUFFIX)[0].as_py()
    microseconds = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    try:
        return microseconds.cast(pa.timestamp("us", "UTC" if zoned else None))
    except pa.ArrowInvalid as error:
        value = str(error).partition("'")[2].partition("'")[0]
        raise SplitError(
            f"Column {name!r} holds {value!r}. Only ISO 8601 times such as 2024-01-31 14:00, all "
            "with a UTC offset or all without, are unambiguous. Give the format with "
            "--time-format, such as '%d/%m/%Y', or convert with dask.dataframe.to_datetime."
        ) from None
