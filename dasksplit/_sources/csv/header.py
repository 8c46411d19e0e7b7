"""Find a CSV file's header among its first rows, and give its columns unique names.

A file may have title rows above its header, or no header at all. The heuristics here compare a
candidate row with the rows below it, and raise an error when they cannot decide.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise
from typing import TypeAlias

from dasksplit._base.errors import SplitError
from dasksplit._columns.conversions import NO_NUMBER
from dasksplit._sources.csv.sniffing import sniff_types
from dasksplit._storage.paths import FsPath

Rows: TypeAlias = list[list[str]]

_MOST_TITLE_ROWS = 30
_NUMERAL = re.compile(r"\s*[-+$\u20ac\u00a3]?\.?\d[-+\d.,:/ TZeE%]*")
_ODD_NUMBERS = ("nan", "inf", "-inf", "infinity", "-infinity", "?", "-", ".")
_VARYING = re.compile(r"[\da-fA-F-]{16,}|\S+@\S+|\d+")
_LETTERS = re.compile(r"[^\W\d_]+")
_TIME = re.compile(r"\d[-/:]\d")
_YEAR = re.compile(r"(19|20)\d\d")


def count_title_rows(rows: Rows, *, certain: bool = False) -> int:
    """Count the title rows above the table. With `certain`, only column types are evidence."""
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    top, fullest = 0, 0
    for at, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        if at and len(row) == width and _filled(row) > fullest and _starts_table(rows, at, certain):
            top = at
        # A full row ends the titles. Its first cell may be empty, as pandas' index has no name.
        if len(row) == width and all(cell.strip() for cell in row[1:]):
            break
        if len(row) == width or not row[0].startswith("#"):
            fullest = max(fullest, _filled(row))
    return top


def judge_header(location: FsPath, rows: Rows, notes: list[str]) -> bool:
    """Tell whether the first row is a header, and raise if it could be either header or data.

    Assumptions that the user should know about are appended to `notes`.
    """
    first, below = rows[0], [row for row in rows[1:] if row != rows[0] and len(row) == len(rows[0])]
    comes_again = len(first) > 1 and first in rows[1:]
    is_header = _is_header(first, below, first in rows[1:])
    if is_header is None:
        raise SplitError(
            f"The first line of {location}, {_shown(first)}, could be the header or a row of data. "
            "Pass skip_rows=0 (--skip-rows 0) if it is the header, or no_header=True (--no-header) "
            "if it is data. If there are lines above it, count them in skip_rows."
        )
    if not is_header:
        notes.append(
            "Its first line looks like data, so it is read without a header, as column_1, "
            "column_2 and so on. If that line is the header, pass skip_rows=0 (--skip-rows 0)."
        )
        return False
    if comes_again:
        notes.append("Its header comes again further down, and is left out there.")
    if len(below) > 2 and _is_text_above_values(below):
        notes.append(
            f"Took {_shown(below[0])} for data, though it has text above numbers. If it is the "
            "header, pass skip_rows (--skip-rows); if it holds units, remove it."
        )
    return True


def _is_header(first: list[str], below: Rows, comes_again: bool) -> bool | None:
    """Compare each cell of the first row with its column. Return None if that is inconclusive."""
    if not below:
        return len(_numerals(first)) < max(_filled(first), 1) or _counts_up(first, 2)
    cells = zip(first, zip(*below, strict=True), strict=True)
    columns = [
        (c.strip(), [v.strip() for v in vs if v.strip() not in NO_NUMBER]) for c, vs in cells
    ]
    values = [(cell, column) for cell, column in columns if cell not in NO_NUMBER and column]
    names = sum(_is_name_above_values(cell, column) for cell, column in values)
    numbers = [(c, column) for c, column in values if _NUMERAL.fullmatch(c) and _fits(c, column)]
    if numbers and _are_labels(first, below[0]):
        # 0,1,2 are pandas' default column names and 2024 may name a year, but both can also be
        # data.
        all_whole = all(cell.isdigit() for _, column in numbers for cell in column)
        years = len(numbers) > 1 and all(_YEAR.fullmatch(cell) for cell, _ in numbers)
        return True if names or years or not all_whole or not first[0] or len(numbers) > 4 else None
    if names:
        return True if names > len(numbers) or _are_bands(numbers) else None
    if numbers:
        alike = sum(_fits(cell, column) for cell, column in values)
        is_first_id = _counts_up([first[0], *(row[0] for row in below[:2])], 3, start=None)
        return (
            False if alike == len(values) or is_first_id or _recurring(first, below) > 1 else None
        )
    if _recurring(first, below) > 1:
        return False
    unnamed = any(c in NO_NUMBER and vs and _numerals(vs) == vs for c, vs in columns[1:])
    doubtful = unnamed or (len(first) == 1 and comes_again)
    return None if doubtful or any(_fits(cell, column) for cell, column in values) else True


def _are_bands(numbers: list[tuple[str, list[str]]]) -> bool:
    """Tell whether numeric cells look like names, as wavelengths above their readings do.

    The numbers must increase, and each must be over 100 times the largest value below it.
    """
    try:
        tops = [float(cell) for cell, _ in numbers]
        most = [max(abs(float(value)) for value in column) for _, column in numbers]
    except ValueError:
        return False
    is_rising = len(tops) > 1 and tops == sorted(set(tops))
    return is_rising and all(top > 100 * below for top, below in zip(tops, most, strict=True))


def _counts_up(cells: list[str], fewest: int, start: int | None = 0) -> bool:
    """Tell whether there are at least `fewest` cells, and they are consecutive integers.

    They must begin at `start`, unless that is None.
    """
    if len(cells) < fewest or not all(map(str.isdecimal, cells)):
        return False
    lowest = int(cells[0]) if start is None else start
    return list(map(int, cells)) == list(range(lowest, lowest + len(cells)))


def _is_name_above_values(cell: str, column: list[str]) -> bool:
    """Tell whether a cell is a name above numbers, times, or codes that share one pattern."""
    if _fits(cell, column):
        return False
    if all(map(_NUMERAL.fullmatch, column)):
        return cell.lower() not in _ODD_NUMBERS
    patterns = set(map(_pattern, column))
    is_coded = len(patterns) == 1 and len(set(column)) > 2 and "#" in patterns.pop()
    return is_coded and "#" not in _pattern(cell)


def _fits(cell: str, column: list[str]) -> bool:
    """Tell whether a cell resembles the values below it.

    It does if both are numbers or both are times, if it equals one of the values, or if it is a
    code such as u17 with the same pattern as one of them.
    """
    if _NUMERAL.fullmatch(cell):
        is_time = bool(_TIME.search(cell))
        return any(_NUMERAL.fullmatch(c) and bool(_TIME.search(c)) == is_time for c in column)
    return cell in column or ("#" in _pattern(cell) and _pattern(cell) in map(_pattern, column))


def _pattern(cell: str) -> str:
    """Reduce a cell to a pattern: "#" for a number, long id or e-mail address, "a" for a word."""
    return _LETTERS.sub("a", _VARYING.sub("#", cell))


def column_names(cells: list[str]) -> list[str]:
    """Make the header's cells into unique column names. Those that are unique are kept."""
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
    """Tell whether row `at` is the table's header, so that the rows above it are titles."""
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
    """Tell whether two rows form a two-row header, so that the upper one is not a title.

    They do if the lower row repeats a name, or lacks a name that the upper row has.
    """
    if len(upper) != len(lower) or _filled(upper) < 2 or upper[0].startswith("#"):
        return False
    names = [name for name in lower if name.strip()]
    unnamed = any(top.strip() and not own.strip() for top, own in zip(upper, lower, strict=True))
    return unnamed or len(set(names)) < len(names)


def _is_title(title: list[str], header: list[str]) -> bool:
    """Tell whether a row is a title above `header`.

    It might instead be the real header, which looks short if it lacks some names or if the values
    below it have unquoted commas.
    """
    if len(title) >= len(header):
        return not _filled(title[1:])
    if title[0].startswith("#"):
        return True
    is_prose = any(cell.startswith(" ") for cell in header) or (
        len(header) == 2 and " " not in title[0]
    )
    return 2 * _filled(title) <= len(header) and not is_prose


def _is_text_above_values(rows: Rows) -> bool:
    """Tell whether the first row is text above typed columns, according to DuckDB's sniffer."""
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
    """Count the cells of a row whose value occurs again further down in the same column."""
    return sum(
        bool(cell.strip()) and any(other[at] == cell for other in below if other != row)
        for at, cell in enumerate(row)
    )


def _numerals(row: list[str]) -> list[str]:
    """Return the cells that look like numbers, dates or times."""
    return [cell.strip() for cell in row if _NUMERAL.fullmatch(cell)]


def _filled(row: list[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def _shown(row: list[str]) -> str:
    return repr(",".join(row)[:60])
