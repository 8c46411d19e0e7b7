"""Read a canonical column as numbers or as times."""

from __future__ import annotations

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from dasksplit._base.errors import SplitError

_ZONE_SUFFIX = r"\d[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)$"
NO_NUMBER = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N"]
# Numbers with thousands separators. "1,234" does not match, because it may mean 1.234.
_THOUSANDS = r"^[-+]?\d{1,3},\d{3}((,\d{3})*\.\d+|(,\d{3})+)$"
_YEAR_LAST = r"^\s*(?P<first>[0-9]{1,2})[-/. ]+(?P<second>[0-9]{1,2})[-/. ]+[0-9]{4}"
_TWELVE_HOURS = re.compile(r"\d\d?(:[\d:.]+\s*)[AP]M", re.IGNORECASE)
_MOST_SPELLINGS = 8
_GIVE_FORMAT = (
    "Give the format with open_dataset(time_format=...) (--time-format), such as '%d/%m/%Y' or "
    "'epoch-s', or store the column as times."
)


def as_numbers(column: pa.Array, name: Hashable) -> pa.Array:
    """Return the column as floats. NaN and text such as "NA" become null."""
    try:
        is_text = pa.types.is_large_string(column.type)
        numbers = _parse_numbers(column) if is_text else column.cast(pa.float64(), safe=False)
    except pa.ArrowException as error:
        raise SplitError(
            f"Column {name!r} must hold numbers, such as 1234.5, with no unit and no ambiguous "
            f"separator. {error}"
        ) from None
    return pc.if_else(pc.is_nan(numbers), None, numbers)


def as_times(column: pa.Array, name: Hashable, day_first: bool | None = None) -> pa.Array:
    """Return the column as timestamps in microseconds.

    Text is parsed only if it is unambiguous. Integers such as 20250131 are read as dates.
    `day_first` says how to read a date such as 01/02/2025, if other rows have already shown the
    order.
    """
    kind = column.type
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.timestamp("us"))
    if pa.types.is_large_string(kind):
        return as_times(_parse(pc.utf8_trim_whitespace(column), name, day_first), name)
    if pa.types.is_integer(kind) and all(
        1900_01_01 <= end <= 2199_12_31 for end in pc.min_max(column).as_py().values()
    ):
        return as_times(column.cast(pa.large_string()), name)
    if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        raise SplitError(
            f"Column {name!r} holds {kind} values, not timestamps or dates. {_GIVE_FORMAT} "
            "To split by plain numbers, give numbers for all dates and durations."
        )
    return column.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)


def date_orders(text: pa.Array) -> set[bool | None]:
    """Return the orders of day and month that occur among dates such as 31/01/2025.

    The set has True if some date must have the day first, False if some date must have the month
    first, and None if some date does not show its order.
    """
    fields = pc.extract_regex(pc.unique(text), _YEAR_LAST).drop_null()
    first, second = (np.asarray(field.cast(pa.int8())) > 12 for field in fields.flatten())
    shown = {True: first & ~second, False: second & ~first, None: first == second}
    return {order for order, rows in shown.items() if rows.any()}


def to_timestamp(moment: int, zone: str | None) -> pd.Timestamp:
    """Turn microseconds since 1970 into a timestamp."""
    naive = pd.Timestamp(np.datetime64(int(moment), "us"))
    return naive.tz_localize("UTC").tz_convert(zone) if zone else naive


def _parse_numbers(text: pa.Array) -> pa.Array:
    """Parse text as floats, allowing outer spaces, markers of null and thousands separators."""
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    text = pc.if_else(pc.is_in(text, pa.array(NO_NUMBER, text.type)), None, text)
    is_grouped = pc.match_substring_regex(text, _THOUSANDS)
    return pc.if_else(is_grouped, pc.replace_substring(text, ",", ""), text).cast(pa.float64())


def _parse(text: pa.Array, name: Hashable, day_first: bool | None) -> pa.Array:
    """Parse text as times. Try Arrow's fast ISO 8601 parser first, and then other formats."""
    zoned = pc.match_substring_regex(text.drop_null()[:1], _ZONE_SUFFIX)[0].as_py()
    microseconds = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
    try:
        return microseconds.cast(pa.timestamp("us", "UTC" if zoned else None))
    except pa.ArrowInvalid:
        coded = text.dictionary_encode()
        return _parse_spellings(coded.dictionary, name, day_first).take(coded.indices)


def _parse_spellings(distinct: pa.Array, name: Hashable, day_first: bool | None) -> pa.Array:
    """Parse distinct values that may be written in several formats.

    Each round guesses the format of the first unparsed value, and parses all values that have that
    format.
    """
    orders = date_orders(distinct) | {day_first}
    if {True, False} <= orders:
        raise SplitError(
            f"Column {name!r} has dates with the day first and dates with the month first. "
            "Write them all in one way."
        )
    day_first = next(iter(orders - {None}), None)
    left = distinct.to_pandas()
    parts: list[pd.Series] = []
    while len(left):
        value, times = left.iloc[0], None
        pattern = _pattern(value, name, day_first) if len(parts) < _MOST_SPELLINGS else None
        if pattern:
            zoned = "%z" in pattern.lower()
            times = pd.to_datetime(left, format=pattern, errors="coerce", utc=zoned).dropna()
        if times is None or left.index[0] not in times.index:
            raise SplitError(
                f"Column {name!r} holds {value!r}, which is not a recognised time. {_GIVE_FORMAT}"
            )
        if parts and (times.dt.tz is None) != (parts[0].dt.tz is None):
            raise SplitError(
                f"Column {name!r} holds {value!r}. Give all its times a UTC offset, or none."
            )
        parts.append(times.dt.as_unit("us"))
        left = left.drop(times.index)
    return pa.array(pd.concat(parts).sort_index())


def _pattern(value: str, name: Hashable, day_first: bool | None) -> str | None:
    """Guess the `strptime` format of a value. Return None if no guess can be trusted."""
    year_last = re.match(_YEAR_LAST, value)
    if year_last and day_first is None:
        raise SplitError(
            f"Column {name!r} holds {value!r}. Only ISO 8601 times are unambiguous, unless some "
            f"date shows whether the day or the month comes first. {_GIVE_FORMAT}"
        )
    # pandas recognises a 12-hour clock only if the hour is the same on a 24-hour clock. So guess
    # the format from a copy whose hour is 11 AM.
    morning = _TWELVE_HOURS.sub(r"11\1AM", value)
    pattern = guess_datetime_format(morning, dayfirst=bool(year_last and day_first)) or ""
    fields = re.sub("[^Ydm]", "", "".join(re.findall("%(.)", pattern)))
    if "%b" in pattern.lower():
        return pattern if "Y" in fields else None
    in_order = fields == ("Ymd" if not year_last else "dmY" if day_first else "mdY")
    return pattern if in_order or pattern in ("%Y-%m", "%Y/%m") else None
