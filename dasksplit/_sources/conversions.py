"""Interpret the values in files: times in a given or detected format, and decimal commas."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError
from dasksplit._columns.conversions import as_numbers, as_times

_EPOCH = re.compile(r"(?:epoch-)?(s|ms|us|ns)|%s")
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1e-3}
_YEAR_10000 = 253_402_300_800 * 10**6

# Numbers with a decimal comma, such as 1.234,5. Dots or spaces may separate the thousands.
_GROUPING = "[. \u00a0\u202f]"
_NUMBER = rf"^\s*-?(\d+|[1-9]\d{{0,2}}({_GROUPING}\d{{3}})+)(,\d+)?\s*$"
_MAY_BE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


def is_epoch(time_format: str) -> bool:
    """Tell whether a time format is a unit since 1970, such as "epoch-ms", and not a pattern."""
    return bool(_EPOCH.fullmatch(time_format))


def read_times(
    column: pa.Array, name: Hashable, time_format: str | None, day_first: bool | None
) -> pa.Array:
    """Return a canonical column as timestamps in microseconds."""
    if not time_format or pa.types.is_temporal(column.type) or column.null_count == len(column):
        return as_times(column, name, day_first)
    try:
        if epoch := _EPOCH.fullmatch(time_format):
            return _since_epoch(column, name, epoch[1] or "s")
        return as_times(by_pattern(column, name, time_format), name)
    except SplitError as mismatch:
        # The format may be meant for another time column, so try ISO 8601 if this column looks like
        # it.
        text = column.cast(pa.large_string())
        if "%Y-" in time_format or not pc.all(pc.match_substring_regex(text, r"^\d{4}-")).as_py():
            raise mismatch from None
        return as_times(column, name)


def by_pattern(column: pa.Array, name: Hashable, pattern: str) -> pa.Array:
    """Parse a column with a `strptime` pattern."""
    values = column.cast(pa.large_string()).to_pandas().str.strip()
    try:
        times = pd.to_datetime(values, format=pattern, errors="coerce", utc="%z" in pattern)
    except ValueError as error:
        raise SplitError(f"time_format (--time-format) {pattern!r} is not valid: {error}") from None
    if len(wrong := values[times.isna() & values.notna()]):
        raise SplitError(
            f"Column {name!r} holds {wrong.iloc[0]!r}, which does not match "
            f"time_format (--time-format) {pattern!r}. Correct the format or the value."
        )
    return pa.array(times, from_pandas=True)


def _since_epoch(column: pa.Array, name: Hashable, unit: str) -> pa.Array:
    moments = pc.round(pc.multiply(as_numbers(column, name), _MICROSECONDS[unit]))
    if pc.any(pc.greater(pc.abs(moments), float(_YEAR_10000))).as_py():
        raise SplitError(
            f"Column {name!r} has times past the year 9999 if it counts {unit!r} since 1970. "
            "Set time_format (--time-format) to the column's unit: epoch-s, epoch-ms, epoch-us or "
            "epoch-ns."
        )
    # Use integers if possible, because floats would be off by up to a microsecond.
    if unit == "ns":
        try:
            return pc.divide(column.cast(pa.int64()), 1000).cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            pass
    return moments.cast(pa.int64()).cast(pa.timestamp("us"))


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Tell whether some cell is a number whose comma can only be the decimal mark."""
    return any(
        "," in cell and re.match(_NUMBER, cell) and not _MAY_BE_THOUSANDS.fullmatch(cell)
        for cell in cells
    )


def with_decimal_points(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Rewrite numbers such as "1.234,5" as "1234.5", and leave other text as it is."""
    plain = pc.replace_substring(pc.replace_substring_regex(text, _GROUPING, ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), plain, text)
