"""Treat "7" and "7.0" as the same key in text columns.

pandas writes an integer as 7, but as 7.0 once its column has a null. Text files of the same data
can therefore spell one key in both ways.
"""

from __future__ import annotations

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"^(0|-?[1-9]\d*)$"
_WITH_POINT = r"^(0|-?[1-9]\d*)\.0+$"


def without_point_zero(column: pa.Array) -> pa.Array:
    """Respell "7.0" as "7" in a canonical column. If nothing changes, return the same object."""
    if not pa.types.is_large_string(column.type):
        return column
    # The regular expression is slow, and few cells need it.
    chosen = pc.ends_with(column, "0").fill_null(False)
    cells = column.filter(chosen)
    if not pc.match_substring(cells, ".0").true_count:
        return column
    plain = pc.replace_substring_regex(cells, _WITH_POINT, r"\1")
    return column if plain.equals(cells) else pc.replace_with_mask(column, chosen, plain)


def parsed_integers(column: pa.Array) -> pa.Array:
    """Return text as integers if it spells them plainly, and else the column as it is."""
    if pa.types.is_large_string(column.type):
        with suppress(pa.ArrowException):
            plain = without_point_zero(column)
            if (integers := plain.cast(pa.int64())).cast(column.type).equals(plain):
                return integers
    return column


def with_suffix(column: pa.Array, suffix: str | None) -> pa.Array:
    """Respell each whole number to end in `suffix`, which is "" or ".0". None changes nothing."""
    if suffix is None or not pa.types.is_large_string(column.type):
        return column
    plain = without_point_zero(column)
    return pc.replace_substring_regex(plain, _PLAIN, rf"\1{suffix}") if suffix else plain


def suffixes_in(column: pa.Array) -> set[str]:
    """Return the endings, such as "" and ".0", of the whole numbers in a canonical text column."""
    if not pa.types.is_large_string(column.type):
        return set()
    whole = column.filter(pc.match_substring_regex(column, f"{_PLAIN}|{_WITH_POINT}"))
    return set(pc.replace_substring_regex(whole, r"^-?\d+", "").unique().to_pylist())
