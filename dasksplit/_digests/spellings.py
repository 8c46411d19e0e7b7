"""Parse text that holds numbers, booleans or times, so that "7" and "7.0" compare equal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array
from dasksplit._columns.canonical import canonical
from dasksplit._columns.conversions import NO_NUMBER
from dasksplit._columns.whole_numbers import without_point_zero

_EDGE = rb"-?(?:inf|[\d.]+(?:e[-+]\d+)?)"
_INTERVAL = re.compile(rb"[(\[]%b, %b[)\]]" % (_EDGE, _EDGE))
_NULLS = [*NO_NUMBER, "nan", "NaN", "NaT"]
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), 1.0),
    **dict.fromkeys(("false", "False", "FALSE"), 0.0),
    **dict.fromkeys(("inf", "Inf", "Infinity"), np.inf),
    **dict.fromkeys(("-inf", "-Inf", "-Infinity"), -np.inf),
}
# Codes such as 007, +4930 and 0e12 are not parsed as numbers.
_INTEGER = r"^(-0|(0|-?[1-9]\d{0,18})(\.0+)?)$"
_FLOAT = r"^-?((0|[1-9]\d{0,15})?[.,]\d+|[1-9]([.,]\d+)?[eE][-+]?[012]?\d?\d)$"
_MAY_BE_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"
_TIME = (
    r"^(?P<year>\d{4})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?$"
)
_ZONED = r":\d.*(Z|UTC|[-+][\d:]+)$"


class Spelling(Enum):
    """A normalisation that is applied to text before it is compared."""

    EDGES = auto()  # Drop the final ".0" from an interval's edges.

    def apply(self, text: pa.Array) -> pa.Array:
        """Return text in the form in which it is compared."""
        return pc.replace_substring_regex(canonical(text), r"(\d)\.0(, |[)\]]$)", r"\1\2")


def edge_type(text: pa.Array) -> pa.DataType | None:
    """Return the edges' type if the text holds intervals such as "(0, 5]", or else None.

    The bins of `pd.cut` look like this when they are read as text. Only the first cell is checked.
    """
    first = text[0].as_buffer()
    if first.size > 64 or not _INTERVAL.fullmatch(cell := first.to_pybytes()):
        return None
    return pa.float64() if b"." in cell else pa.int64()


def parsed_cells(text: pa.Array, *, is_key: bool) -> Iterator[tuple[Array, pa.Array]]:
    """Parse a text column, and yield the row positions and the values for each resulting type.

    Each cell is parsed on its own, so its value does not depend on the rest of its block. Cells
    that mean null, such as "NA", are left out. In a key column, fractions and such null markers
    stay text, because "1.1" and "1.10" are different groups and "NA" is a valid group.
    """
    text = canonical(text)
    special = (
        pc.index_in(text, pa.array([*_WORDS, *([] if is_key else _NULLS)], text.type))
        .fill_null(-1)
        .to_numpy()
    )
    words = np.flatnonzero((special >= 0) & (special < len(_WORDS)))
    yield words, pa.array(np.array(list(_WORDS.values()))[special[words]])

    rows = np.flatnonzero(special < 0)
    text = text.take(rows) if len(rows) < len(text) else text
    for parse in (_integers, _times) if is_key else (_integers, _floats, _times):
        fits, values = parse(text)
        if len(values):
            yield rows[fits], values
            rows, text = rows[~fits], text.filter(~fits)
    # Saving a file with other line endings also changes those inside its cells.
    if pc.match_substring(text, "\r\n").true_count:
        text = pc.replace_substring(text, "\r\n", "\n")
    yield rows, text


def _matches(text: pa.Array, pattern: str) -> Array:
    return np.array(pc.match_substring_regex(text, pattern))


def _integers(text: pa.Array) -> tuple[Array, pa.Array]:
    """Return a mask of the cells that hold a 64-bit integer, and their values."""
    fits = _matches(text, _INTEGER)
    whole = without_point_zero(text.filter(fits))
    digits = pc.ascii_ltrim(whole, "-")
    in_range = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less(digits, str(2**63)))
    fits[fits] = np.asarray(in_range)
    return fits, whole.filter(in_range).cast(pa.int64())


def _floats(text: pa.Array) -> tuple[Array, pa.Array]:
    """Return a mask of the cells that hold a float, and their values.

    A comma counts as a decimal mark, unless it could separate thousands, as in "1,234".
    """
    fits = _matches(text, _FLOAT)
    if pc.match_substring(text, ",").true_count:
        fits &= ~_matches(text, _MAY_BE_THOUSANDS)
    return fits, pc.replace_substring(text.filter(fits), ",", ".").cast(pa.float64())


def _times(text: pa.Array) -> tuple[Array, pa.Array]:
    """Return a mask of the cells that hold an ISO 8601 time, and their values in nanoseconds.

    A library parser would choose the unit from all cells together, or fail on one bad cell.
    """
    fits = _matches(text, _TIME)
    fields = pc.extract_regex(text.filter(fits), _TIME)

    def number(name: str, width: int = 1) -> Array:
        return np.asarray(pc.ascii_rpad(fields.field(name), width, "0").cast(pa.int64()))

    months = (12 * (number("year") - 1970) + number("month") - 1).astype("M8[M]")
    days = months.astype("M8[D]").astype(np.int64) + number("day") - 1
    signs = np.where(np.asarray(pc.equal(fields.field("sign"), "-")), -1, 1)
    zone = signs * (60 * number("zone_hour") + number("zone_minute"))
    minutes = (24 * days + number("hour")) * 60 + number("minute") - zone
    # Years outside the nanosecond range overflow, in the same way as in the digests of timestamps.
    ticks = (60 * minutes + number("second")) * 10**9 + number("fraction", 9)
    has_zone = pc.match_substring_regex(text.filter(fits)[:1], _ZONED).true_count
    return fits, pa.array(ticks).view(pa.timestamp("ns", "UTC" if has_zone else None))
