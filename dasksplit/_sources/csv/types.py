"""Find the types that hold every value of a CSV file's columns without loss."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._columns.canonical import canonical
from dasksplit._columns.whole_numbers import without_point_zero
from dasksplit._sources.conversions import with_decimal_points

_WHOLE = r"-?(0|[1-9]\d*)"
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)?"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
# A float holds any integer of up to 15 digits exactly. Codes such as 007, +4930 and 12E345 are not
# treated as numbers.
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


@dataclass(frozen=True)
class ColumnTypes:
    """The types that CSV columns are converted to. Columns not in `types` stay text."""

    types: dict[str, pa.DataType]
    decimal_commas: set[str]
    # Columns that the output stores as integers, so that "7.0" is read as 7.
    whole: Collection[str] = ()

    def common(
        self, parts: list[dict[str, list[pa.DataType]]], held: Mapping[str, pa.DataType]
    ) -> ColumnTypes:
        """Choose a type for each column that fits its values in all partitions.

        `parts` has the result of `fitting` for each partition. `held` has the types of the output
        that is appended to, and those are preferred.
        """
        chosen = {}
        for name in {name for part in parts for name in part} | set(held):
            if name in held and canonical(pa.nulls(0, held[name])).type == pa.large_string():
                continue
            fitting = [k for k in _SPELLINGS if all(k in part.get(name, [k]) for part in parts)]
            if not any(name in part for part in parts):
                chosen[name] = held[name] if held[name] in _SPELLINGS else pa.null()
            elif fitting:
                chosen[name] = held[name] if held.get(name) in fitting else fitting[0]
        return replace(self, types=chosen)

    def convert(self, table: pa.Table, only: Collection[str] | None = None) -> pa.Table:
        """Cast a table's text columns to these types. `only` limits which columns are cast."""
        for at, name in enumerate(table.column_names):
            if name in self.types and (only is None or name in only):
                values, kind = self._plain(table[name], name), self.types[name]
                typed = pa.nulls(len(table)) if kind == pa.null() else values.cast(kind)
                table = table.set_column(at, name, typed)
        return table

    def fitting(
        self, tables: Iterable[pa.Table], keys: Collection[str]
    ) -> dict[str, list[pa.DataType]]:
        """List the types that fit all values of each column. All-null columns are left out.

        For a column in `keys`, a type fits only if it preserves the text of every value. Otherwise
        groups such as "1.1" and "1.10" would be written as one value, which could be in two folds.
        """
        fitting: dict[str, list[pa.DataType]] = {}
        for table in tables:
            for name in table.column_names:
                kinds = fitting.get(name, list(_SPELLINGS))
                if kinds and len(values := self._plain(table[name], name).drop_null()):
                    kinds = [kind for kind in kinds if _fits(values, kind)]
                    if name in keys:
                        cells = self._whole(table[name], name).drop_null()
                        kinds = [kind for kind in kinds if _spells_alike(values.cast(kind), cells)]
                    fitting[name] = kinds
        return fitting

    def _plain(self, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
        """Prepare cells for casting: normalise numbers, trim spaces, and make blanks null."""
        column = with_decimal_points(column) if name in self.decimal_commas else column
        trimmed = pc.ascii_trim_whitespace(column)
        return self._whole(pc.if_else(pc.equal(trimmed, ""), None, trimmed), name)

    def _whole(self, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
        return without_point_zero(canonical(column)) if name in self.whole else column


def _spells_alike(typed: pa.ChunkedArray, cells: pa.ChunkedArray) -> bool:
    """Tell whether typed values give the original cells when they are cast back to text."""
    return bool(canonical(typed).cast(pa.large_string()).equals(canonical(cells)))


def _fits(values: pa.ChunkedArray, kind: pa.DataType) -> bool:
    for part in (values[:1], values):  # The first value rules out most types.
        if not pc.all(pc.match_substring_regex(part, f"^({_SPELLINGS[kind]})$")).as_py():
            return False
    with suppress(pa.ArrowInvalid):
        values.cast(kind)
        return True
    return False
