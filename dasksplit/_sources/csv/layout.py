"""Detect a CSV file's separator, quoting style, header and first data row.

The user's options always win. Where they are not given, the defaults are used unless the first
lines show that those are wrong.
"""

from __future__ import annotations

import codecs
import csv
import itertools
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from dasksplit._base.errors import SplitError
from dasksplit._sources.csv.header import count_title_rows, judge_header
from dasksplit._sources.csv.sniffing import has_backslash_quotes, sniff_separators
from dasksplit._sources.text.files import Head, check_encoding, not_text
from dasksplit._sources.text.records import Dialect, unclosed_quote
from dasksplit._storage.paths import FsPath

# Excel's way to declare the separator: a first line such as "sep=;".
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_SEPARATOR = re.compile(r'[^"\r\n]|[^"\r\n\w\\]{2,8}')
_ROWS = 100


@dataclass(frozen=True)
class CsvOptions:
    """The user's options for reading CSV. An option that is None is detected."""

    separator: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    no_header: bool = False
    quotes: str | None = None
    infer_types: bool = False

    def __post_init__(self) -> None:
        sep = self.separator
        if sep is not None and not (sep.isascii() and _SEPARATOR.fullmatch(sep)):
            raise SplitError(
                f"sep (--sep) must be ASCII marks such as ';' or '::', or 'tab', not {sep!r}. "
                "Regular expressions are not supported."
            )
        if len(sep or "") > 1 and self.quotes not in (None, "none"):
            raise SplitError(
                f"Cells that {sep!r} separates cannot be quoted. Leave out quotes (--quotes)."
            )
        if self.quotes not in (None, "double", "backslash", "none"):
            raise SplitError(f"quotes must be double or backslash, not {self.quotes!r}.")
        check_encoding(self.encoding)


@dataclass(frozen=True)
class Layout:
    """The detected layout of one CSV file."""

    dialect: Dialect
    header: str | None  # The header's original text, or None if there is no header.
    cells: list[str]  # The header's cells. Without a header, an empty string for each column.
    first: int  # The byte offset of the first data row.
    below: list[list[str]]  # The first data rows, for checks and error messages.
    notes: list[str]  # Assumptions to warn the user about.


@dataclass(frozen=True)
class _Row:
    """A parsed row, and the range of lines that it spans."""

    cells: list[str]
    start: int
    stop: int


def find_layout(location: FsPath, head: Head, options: CsvOptions, usual: str) -> Layout | None:
    """Detect a file's layout, or return None if the file is empty.

    `usual` is the default separator for the file's extension.
    """
    body = head.text.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    skipped, separator = options.skip_rows or 0, options.separator
    # Tolerate invalid bytes here. The reader refuses them later, unless they are in skipped lines.
    lines = [line.decode("utf-8-sig", "replace") for line in body]
    if lines and (stated := _SEP_LINE.fullmatch(lines[0])):
        skipped, separator = max(skipped, 1), separator or stated[1]
    lines[:skipped] = [""] * min(skipped, len(lines))

    notes: list[str] = []
    separator = separator or _choose_separator(lines, usual, options, notes)
    # As in pandas, a separator of several characters turns quoting off. MovieLens, which uses "::",
    # has stray quotes in its titles.
    quotes = "none" if len(separator) > 1 else options.quotes
    quotes = quotes or ("backslash" if has_backslash_quotes(lines, separator) else "double")
    rows = _rows(lines, separator, quotes)
    if not rows:
        if head.is_all and not "".join(lines).strip(f"{separator} \t\r\n"):
            return None
        raise unclosed_quote(location, b"".join(body[skipped:]))
    table, has_header = [row.cells for row in rows], not options.no_header
    top = 0
    if options.skip_rows is None and has_header:
        top = count_title_rows(table)
        has_header = judge_header(location, table[top:], notes)
    row = rows[top]
    if separator != usual and not options.separator:
        notes.append(f"Took {separator!r} for the separator. To change it, pass sep (--sep).")
    if quotes == "backslash" and not options.quotes:
        notes.append('Took \\" for a quote inside a cell. To change it, pass quotes (--quotes).')
    if len(row.cells) > 2 and all(cell.startswith(" ") for cell in row.cells[1:]):
        notes.append("It has a space after each separator, which is kept as part of the cell.")
    if top:
        notes.append(
            f"Took line {row.start + 1} for the {'header' if has_header else 'first row'}, and "
            "left out the lines above it. To change how many, pass skip_rows (--skip-rows)."
        )
    try:
        header = b"".join(body[row.start : row.stop]).decode() if has_header else None
    except UnicodeError as error:
        raise not_text(location, head.encoding, error) from None
    first = len(head.text) - sum(map(len, body[row.stop if has_header else row.start :]))
    cells = row.cells if has_header else [""] * len(row.cells)
    dialect = Dialect(separator, head.encoding, quotes)
    return Layout(dialect, header, cells, first, table[top + has_header : top + 30], notes)


def _rows(lines: list[str], separator: str, quotes: str | None) -> list[_Row]:
    """Parse the first rows that are not blank."""
    if len(separator) > 1:
        filled = (at for at, line in enumerate(lines) if line.strip(f"{separator} \t\r\n"))
        first = itertools.islice(filled, _ROWS)
        return [_Row(lines[at].rstrip("\r\n").split(separator), at, at + 1) for at in first]
    reader = csv.reader(
        lines,
        delimiter=separator,
        quotechar=None if quotes == "none" else '"',
        escapechar="\\" if quotes == "backslash" else None,
    )
    rows, start = [], 0
    with suppress(csv.Error):  # A cell is too long. The rows before it are enough.
        for cells in reader:
            if "".join(lines[start : reader.line_num]).strip(f"{separator} \t\r\n"):
                rows.append(_Row(cells, start, reader.line_num))
            start = reader.line_num
            if len(rows) == _ROWS:
                break
    return rows


def _choose_separator(lines: list[str], usual: str, options: CsvOptions, notes: list[str]) -> str:
    """Return `usual`, unless another separator clearly fits the first lines better."""

    def table(separator: str) -> list[list[str]]:
        return [row.cells for row in _rows(lines, separator, options.quotes)]

    def common_width(rows: list[list[str]], share: float) -> int:
        widths = Counter(map(len, reversed(rows))).most_common(1)
        return next((width for width, count in widths if count >= share * len(rows)), 0)

    start = "".join(itertools.islice(filter(None, lines), _ROWS))
    tables = {other: table(other) for other in ",;\t|" if other != usual and other in start}
    width = common_width(table(usual), 1)
    if "::" in start and common_width(table("::"), 1) > max(width, 1):
        return "::"
    if any(width < 2 or common_width(rows, 1) > width for rows in tables.values()):
        for sniffed in sniff_separators(lines):
            if sniffed and (rows := tables.get(sniffed)):
                # A file may have one column whose values contain this separator. Its header would
                # then look like a title, so require evidence from the types.
                top = count_title_rows(rows, certain=width == 1) if options.skip_rows is None else 0
                if len(rows[top]) == common_width(rows, 0) > 1:
                    return sniffed
    for other, rows in tables.items():
        if common_width(rows, 0.6 if width < 2 else 1) > 1 and (other in ";\t" or width < 2):
            shown = "tab" if other == "\t" else f"'{other}'"
            notes.append(
                f"It also splits evenly at {other!r}. If that is the separator, pass sep={other!r} "
                f"(--sep {shown})."
            )
    return usual
