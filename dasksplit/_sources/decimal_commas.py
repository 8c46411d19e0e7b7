"""Numbers as much of Europe writes them, such as 1.234,5."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_GROUPING = "[. \u00a0\u202f]"
_NUMBER = rf"^\s*-?(\d+|[1-9]\d{{0,2}}({_GROUPING}\d{{3}})+)(,\d+)?\s*$"
_MAY_BE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Tell whether some cell is a number whose comma can only be the decimal mark."""
    return any(
        "," in cell and re.match(_NUMBER, cell) and not _MAY_BE_THOUSANDS.fullmatch(cell)
        for cell in cells
    )


def with_decimal_points(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Rewrite such numbers, and leave other text as it is."""
    plain = pc.replace_substring(pc.replace_substring_regex(text, _GROUPING, ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), plain, text)
