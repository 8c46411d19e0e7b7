"""Tell a CSV file's header from the titles above it and from the data below it."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise
from typing import TypeAlias

from dasksplit._base.errors import SplitError
from dasksplit._keys.conversions import NO_NUMBER
from dasksplit._sources.csv_sniffing import sniff_types
from dasksplit._storage.paths import FsPath

Rows: TypeAlias = list[list[str]]

_MOST_TITLE_ROWS = 30
_NUMERAL = re.compile(r"\s*[-+$\u20ac\u00a3]?\.?\d[-+\d.,:/ TZeE%]*")
_ODD_NUMBERS = ("nan", "inf", "-inf", "infinity", "-infinity", "?", "-", ".")
_VARYING = re.compile(r"[\da-fA-F-]{16,}|\S+@\S+|\d+")
_YEAR = re.compile(r"(19|20)\d\d")


def count_title_rows(rows: Rows, *, certain: bool = False) -> int:
    """Count the rows above the table. With `certain`, only if the types of its columns show it."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    top, fullest = 0, 0
    for at, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        if at and len(row) == width and _filled(row) > fullest and _starts_table(rows, at, certain):
            top = at
        # pandas leaves its index without a name.
        if len(row) == width and all(cell.strip() for cell in row[1:]):
            break
        if len(row) == width or not row[0].startswith("#"):
            fullest = max(fullest, _filled(row))
    return top


def judge_header(location: FsPath, rows: Rows, notes: list[str]) -> bool:
    """Tell whether the first row is a header. Refuse one that could as well be data."""
    first, below = rows[0], [row for row in rows[1:] if row != rows[0] and len(row) == len(rows[0])]
    if not below:
        return True
    comes_again = len(first) > 1 and first in rows[1:]
    is_header = _is_header(first, below, first in rows[1:])
    if is_header is None:
        raise SplitError(
            f"The first line of {location}, {_shown(first)}, could be the header or a row of data. "
            "Pass skip_rows=0 (--skip-rows 0) if it is the header, or no_header=True (--no-header) "
            "if it is data. Lines above it add to skip_rows."
        )
    if not is_header:
        notes.append(
            "Its first line looks like data, so it is read without a header, as column_1, "
            "column_2 and so on. If that line is the header, pass --skip-rows 0."
        )
        return False
    if comes_again:
        notes.append("Its header comes again further down, and is left out there.")
    if len(below) > 2 and _is_text_above_values(below):
        notes.append(
            f"Took {_shown(below[0])} for data, though it has text above numbers. If it is the "
            "header, pass --skip-rows; if it holds units, remove it."
        )
    return True


def _is_header(first: list[str], below: Rows, comes_again: bool) -> bool | None:
    """Weigh each cell of the first row against its column. None means that it could be either."""
    cells = zip(first, zip(*below, strict=True), strict=True)
    columns = [(cell.strip(), [c.strip() for c in column]) for cell, column in cells]
    values = [(cell, [c for c in column if c not in NO_NUMBER]) for cell, column in columns]
    values = [(cell, column) for cell, column in values if cell not in NO_NUMBER and column]
    if any(_is_name_above_values(cell, column) for cell, column in values):
        return True
    alike = [(cell, column) for cell, column in values if _fits_column(cell, column)]
    if not alike:
        return None if len(first) == 1 and comes_again else True
    if _numerals(first) and _are_labels(first, below[0]):
        # 0,1,2 is how pandas names columns, but also a row of small counts.
        counts = all(c.isdigit() and int(c) < 10**3 for _, column in alike for c in column)
        is_small = all(cell.isdigit() and int(cell) < 10**3 for cell, _ in alike)
        return None if counts and is_small and len(alike) == len(_numerals(first)) else True
    if len(alike) == len(values) > 1 or all(_NUMERAL.fullmatch(cell) for cell, _ in values):
        return False
    return False if _recurring(first, below) > 1 else None


def _is_name_above_values(cell: str, column: list[str]) -> bool:
    """Tell a name above a column of numbers or times, or of codes that all have one pattern."""
    if _fits_column(cell, column):
        return False
    if all(map(_NUMERAL.fullmatch, column)):
        return cell.lower() not in _ODD_NUMBERS
    patterns = set(map(_pattern, column))
    return len(patterns) == 1 and len(set(column)) > 2 and _pattern(cell) == cell


def _fits_column(cell: str, column: list[str]) -> bool:
    """Tell whether a cell is like those below it: a number, a code such as u17, or one of them."""
    if _NUMERAL.fullmatch(cell):
        return any(map(_NUMERAL.fullmatch, column))
    return cell in column or (_pattern(cell) != cell and _pattern(cell) in map(_pattern, column))


def _pattern(cell: str) -> str:
    """Replace what varies in a code: its numbers, a long hexadecimal id, or an e-mail address."""
    return _VARYING.sub("#", cell)


def column_names(cells: list[str]) -> list[str]:
    """Give each column a name of its own, and keep those that have one."""
    counts, names = Counter(cells), []
    taken, seen = set(cells), Counter[str]()
    for number, name in enumerate(cells, 1):
        if counts[name] > 1 or cells == [""]:
            seen[name] += 1
            name = f"{name}_{seen[name]}" if name.strip() else f"column_{number}"
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return names


def _starts_table(rows: Rows, at: int, certain: bool) -> bool:
    row, above = rows[at], rows[:at]
    below = [other for other in rows[at + 1 :] if len(other) == len(row)]
    if not below or _is_upper_header(above[-1], row):
        return False
    if _is_text_above_values([row, *below]):
        return True
    if certain or len(below) < len(rows) - at - 2 or not all(_is_title(t, row) for t in above):
        return False
    if all(title[0].startswith("#") and len(title) < len(row) for title in above):
        return True
    if _numerals(row):
        return _are_labels(row, below[0])
    return len(set(row)) == len(row) and not _recurring(row, below)


def _is_upper_header(upper: list[str], lower: list[str]) -> bool:
    """Tell a header of two rows whose first names a column that its second does not."""
    if len(upper) != len(lower) or _filled(upper) < 2 or upper[0].startswith("#"):
        return False
    names = [name for name in lower if name.strip()]
    unnamed = any(top.strip() and not own.strip() for top, own in zip(upper, lower, strict=True))
    return unnamed or len(set(names)) < len(names)


def _is_title(title: list[str], header: list[str]) -> bool:
    """Tell a title from a header that lacks names, or one whose values have unquoted commas."""
    if len(title) >= len(header):
        return not _filled(title[1:])
    if title[0].startswith("#"):
        return True
    is_prose = any(cell.startswith(" ") for cell in header) or (
        len(header) == 2 and " " not in title[0]
    )
    return 2 * _filled(title) <= len(header) and not is_prose


def _is_text_above_values(rows: Rows) -> bool:
    if _numerals(rows[0]) or not any(map(_numerals, rows[1:])):
        return False
    unlike_rest, typed = sniff_types(rows)
    cells = (cell.strip() for cell, is_typed in zip(rows[0], typed, strict=True) if is_typed)
    return unlike_rest and any(cell not in NO_NUMBER for cell in cells)


def _are_labels(first: list[str], second: list[str]) -> bool:
    """Tell whether the numbers in a row name columns, as 0, 1, 2 and 2023, 2024 do."""
    numerals = _numerals(first)
    if numerals == [str(number) for number in range(len(numerals))]:
        return len(numerals) > 1 or _filled(first) == len(numerals)
    under = (cell for name, cell in zip(first, second, strict=True) if name.strip() in numerals)
    if all(map(_YEAR.fullmatch, numerals)):
        return not all(map(_YEAR.fullmatch, under))
    try:
        steps = {round(float(b) - float(a), 6) for a, b in pairwise(numerals)}
    except ValueError:
        return False
    return len(numerals) > 3 and len(steps) == 1 and steps != {0}


def _recurring(row: list[str], below: Rows) -> int:
    return sum(
        bool(cell.strip()) and any(other[at] == cell for other in below if other != row)
        for at, cell in enumerate(row)
    )


def _numerals(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if _NUMERAL.fullmatch(cell)]


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _shown(row: list[str]) -> str:
    return repr(",".join(row)[:60])
