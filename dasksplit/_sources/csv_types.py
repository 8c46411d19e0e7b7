"""Find the types that hold every value of a CSV file's columns without loss."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

_WHOLE = r"-?(0|[1-9]\d*)"
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)?"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
# A float holds any integer of 15 digits. Codes such as 007, +4930 and 12E345 are no numbers.
_FLOAT = (
    r"-?((0|[1-9]\d{0,14})(\.\d{0,20})?|\.\d{1,20}|\d(\.\d{1,20})?[eE][-+]?[012]?\d?\d"
    r"|(?i:inf|infinity|nan))"
)
# The first type that fits is taken.
_SPELLINGS = {
    pa.int64(): _WHOLE,
    pa.uint64(): _WHOLE,
    pa.float64(): _FLOAT,
    pa.bool_(): "(?i:true|false)",
    pa.date32(): _DAY,
    pa.timestamp("us"): f"{_DAY}|{_MOMENT}",
    pa.timestamp("ns"): f"{_DAY}|{_MOMENT}",
    pa.timestamp("us", "UTC"): _MOMENT + _OFFSET,
    pa.timestamp("ns", "UTC"): _MOMENT + _OFFSET,
}


def fitting_types(tables: Iterable[pa.Table]) -> dict[str, list[pa.DataType]]:
    """List, for each column that has a value, the types that fit all its values."""
    fitting: dict[str, list[pa.DataType]] = {}
    for table in tables:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if fitting.get(name) != [] and len(values := _trimmed(column).drop_null()):
                fitting[name] = [k for k in fitting.get(name, _SPELLINGS) if _fits(values, k)]
    return fitting


def common_types(parts: list[dict[str, list[pa.DataType]]]) -> dict[str, pa.DataType]:
    """Choose a type for each column that one fits in all parts."""
    chosen = {}
    for name in {name for part in parts for name in part}:
        for kind in _SPELLINGS:
            if all(kind in part[name] for part in parts if name in part):
                chosen[name] = kind
                break
    return chosen


def with_types(table: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    """Convert the columns that have a type."""
    columns = zip(table.column_names, table.columns, strict=True)
    return pa.table({n: _trimmed(c).cast(types[n]) if n in types else c for n, c in columns})


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.ascii_trim_whitespace(column)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _fits(values: pa.ChunkedArray, kind: pa.DataType) -> bool:
    for part in (values[:1], values):  # The first value rules out most types.
        if not pc.all(pc.match_substring_regex(part, f"^({_SPELLINGS[kind]})$")).as_py():
            return False
    with suppress(pa.ArrowInvalid):
        return kind == pa.float64() or values.cast(kind) is not None
    return False
