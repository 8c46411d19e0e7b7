"""Format cells as CSV records, for appended rows whose CSV format differs from the output's."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError


@dataclass(frozen=True)
class CsvForm:
    """A CSV format: the column order, the separator, and the quoting style if it is known."""

    columns: list[str]
    separator: str
    quotes: str | None

    def records(self, table: pa.Table) -> pa.Table:
        """Format a table for `TextSink`: one column of records, whose name is the header."""
        header = self._lines([pa.array([name]) for name in self.columns])[0].as_py()
        return pa.table({header: self._lines([table[name] for name in self.columns])})

    def _lines(self, columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
        cells = [self._cells(column.cast(pa.large_string()).fill_null("")) for column in columns]
        return _joined(_joined(*cells, self.separator), "", "\n")

    def _cells(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Quote and escape the cells that need it."""
        marks = [self.separator, "\n", "\r"] + ['"'] * (self.quotes != "none")
        special = functools.reduce(pc.or_, (pc.match_substring(text, mark) for mark in marks))
        if not pc.any(special).as_py():
            return text
        if self.quotes == "none":
            raise SplitError(
                f"The output quotes no cells, so it cannot hold {text.filter(special)[0].as_py()!r}"
                ". Nothing was appended. Split all the data again, with "
                'format="parquet" (--format parquet).'
            )
        if self.quotes == "backslash":
            escaped = pc.replace_substring_regex(text, r'(["\\])', r"\\\1")
        else:
            escaped = pc.replace_substring(text, '"', '""')
        return pc.if_else(special, _joined('"', escaped, '"', ""), text)


def _joined(*parts: pa.ChunkedArray | str) -> pa.ChunkedArray:
    """Concatenate strings row by row. The last argument is the separator."""
    typed = (pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts)
    return pc.binary_join_element_wise(*typed)
