"""Text that stands for numbers, truth values or times, and can spell one value in several ways."""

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
# Codes such as 007, +4930 and 0e12 are no numbers.
_INTEGER = r"^-?(0|[1-9]\d{0,18})(\.0+)?$"
_FLOAT = r"^-?((0|[1-9]\d{0,15})?[.,]\d+|[1-9]([.,]\d+)?[eE][-+]?[012]?\d?\d)$"
_MAY_BE_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"
_TIME = (
    r"^(?P<year>\d{4})[-/](?P<month>0[1-9]|1[0-2])[-/](?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?$"
)
_ZONED = r":\d.*(Z|UTC|[-+][\d:]+)$"


class Spelling(Enum):
    """How text is compared."""

    EDGES = auto()  # Without the final .0 of an interval's edges.

    def apply(self, text: pa.Array) -> pa.Array:
        """Return text in the form in which it is compared."""
        return pc.replace_substring_regex(canonical(text), r"(\d)\.0(, |[)\]]$)", r"\1\2")


def edge_type(text: pa.Array) -> pa.DataType | None:
    """Return the type of the edges if text holds intervals, as the bins of `pd.cut` are read."""
    first = text[0].as_buffer()
    if first.size > 64 or not _INTERVAL.fullmatch(cell := first.to_pybytes()):
        return None
    return pa.float64() if b"." in cell else pa.int64()


def parsed_cells(text: pa.Array, *, is_key: bool) -> Iterator[tuple[Array, pa.Array]]:
    """Yield positions in a column of text, with the values that the cells there spell.

    Each cell is read by itself, so its value does not depend on the block that it is in. Cells
    that spell a null are left out. A key keeps its fractions and its nulls as text, since 1.1 and
    1.10 are two groups, and NA is one.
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
    if pc.match_substring(text, "\r\n").true_count:  # Saving with other line ends changes cells.
        text = pc.replace_substring(text, "\r\n", "\n")
    yield rows, text


def _matches(text: pa.Array, pattern: str) -> Array:
    return np.array(pc.match_substring_regex(text, pattern))


def _integers(text: pa.Array) -> tuple[Array, pa.Array]:
    fits = _matches(text, _INTEGER)
    whole = without_point_zero(text.filter(fits))
    digits = pc.ascii_ltrim(whole, "-")
    in_range = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less(digits, str(2**63)))
    fits[fits] = np.asarray(in_range)
    return fits, whole.filter(in_range).cast(pa.int64())


def _floats(text: pa.Array) -> tuple[Array, pa.Array]:
    fits = _matches(text, _FLOAT)
    if pc.match_substring(text, ",").true_count:
        fits &= ~_matches(text, _MAY_BE_THOUSANDS)
    return fits, pc.replace_substring(text.filter(fits), ",", ".").cast(pa.float64())


def _times(text: pa.Array) -> tuple[Array, pa.Array]:
    """Read ISO 8601 as nanoseconds. Libraries would choose a unit by all cells, or fail on one."""
    fits = _matches(text, _TIME)
    fields = pc.extract_regex(text.filter(fits), _TIME)

    def number(name: str, width: int = 1) -> Array:
        return np.asarray(pc.ascii_rpad(fields.field(name), width, "0").cast(pa.int64()))

    months = (12 * (number("year") - 1970) + number("month") - 1).astype("M8[M]")
    days = months.astype("M8[D]").astype(np.int64) + number("day") - 1
    signs = np.where(np.asarray(pc.equal(fields.field("sign"), "-")), -1, 1)
    zone = signs * (60 * number("zone_hour") + number("zone_minute"))
    minutes = (24 * days + number("hour")) * 60 + number("minute") - zone
    # Far years wrap around, just as the digests of typed times do.
    ticks = (60 * minutes + number("second")) * 10**9 + number("fraction", 9)
    has_zone = pc.match_substring_regex(text.filter(fits)[:1], _ZONED).true_count
    return fits, pa.array(ticks).view(pa.timestamp("ns", "UTC" if has_zone else None))
