"""Run DuckDB's CSV sniffer on the first lines of a file."""

from __future__ import annotations

import csv
import io
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dasksplit._columns.conversions import NO_NUMBER

_ROWS = 100


def sniff_separators(lines: list[str]) -> Iterator[str | None]:
    """Yield two guesses at the separator: one that fits all rows, then one that fits most."""
    for lenient in (False, True):
        yield _sniff(_plain(lines[:_ROWS]), ignore_errors=lenient).get("Delimiter")


def has_backslash_quotes(lines: list[str], separator: str) -> bool:
    """Tell whether quotes in cells are escaped with a backslash."""
    if not any('\\"' in line for line in lines):
        return False
    known = {"delim": separator, "quote": '"', "all_varchar": True}
    found = _sniff(_plain(lines), **known) or _sniff(_plain(lines), **known, ignore_errors=True)
    return found.get("Escape") == "\\"


def sniff_types(rows: list[list[str]]) -> tuple[bool, list[bool]]:
    """Tell whether the first row looks like a header, and which columns have a non-text type."""
    width, text = len(rows[0]), io.StringIO()
    cells = ([cell.strip()[:100] for cell in row] for row in rows[:_ROWS] if len(row) == width)
    csv.writer(text, lineterminator="\n").writerows(cells)
    found = _sniff(text.getvalue(), delim=",", quote='"', escape='"', skip=0, nullstr=NO_NUMBER)
    typed = [column["type"] != "VARCHAR" for column in found.get("Columns", ())]
    return found.get("HasHeader", True), typed if len(typed) == width else [False] * width


def _plain(lines: list[str]) -> str:
    # Mixed line endings and lines of only spaces confuse the sniffer.
    return "".join(line.rstrip("\r\n") + "\n" for line in lines if line.strip())


def _sniff(text: str, **options: Any) -> dict[str, Any]:
    import duckdb

    named = "".join(f", {name} = ${name}" for name in options)
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as cursor:
        (path := Path(folder, "head.csv")).write_bytes(text.encode())
        try:
            cursor.execute(
                f"from sniff_csv($path, comment = ''{named})", {"path": str(path), **options}
            )
        except duckdb.InvalidInputException:
            return {}  # The reader will report what is wrong with the file.
        names = [column[0] for column in cursor.description]
        return dict(zip(names, cursor.fetchone(), strict=True))


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
