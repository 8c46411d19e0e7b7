"""Tell a CSV file's header from the titles above it and from the data below it."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise
from typing import TypeAlias

from dasksplit._keys.conversions import NO_NUMBER
from dasksplit._sources.csv_sniffing import sniff_types

Rows: TypeAlias = list[list[str]]

_MOST_TITLE_ROWS = 30
_NUMERAL = re.compile(r"\s*[-+]?\d[-+\d.,:/ TZeE]*")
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


def judge_header(rows: Rows, notes: list[str]) -> bool:
    """Tell whether the first row is a header, and note what is in doubt."""
    first, below = rows[0], [row for row in rows[1:] if row != rows[0] and len(row) == len(rows[0])]
    if not below:
        return True
    recurring, comes_again = _recurring(first, below), len(first) > 1 and first in rows[1:]
    if _numerals(first) or recurring:
        unlike_rest, typed = sniff_types([first, *below])
        is_data = not unlike_rest if any(typed) else recurring + comes_again > 1
        if is_data and not _has_name(first, below) and not _are_labels(first, below[0]):
            notes.append(
                "Its first line looks like data, so it is read without a header, as column_1, "
                "column_2 and so on. If that line is the header, pass --skip-rows 0."
            )
            return False
        if is_data or not any(typed):
            notes.append(f"Took {_shown(first)} for the header. If it is data, pass --no-header.")
    elif len(first) == 1 and first in rows[1:]:
        notes.append(f"Took {_shown(first)} for the header. If it is data, pass --no-header.")
    if comes_again:
        notes.append("Its header comes again further down, and is left out there.")
    if len(below) > 2 and _is_text_above_values(below):
        notes.append(
            f"Took {_shown(below[0])} for data, though it has text above numbers. If it is the "
            "header, pass --skip-rows; if it holds units, remove it."
        )
    return True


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
    if not below:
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


def _has_name(first: list[str], below: Rows) -> bool:
    """Tell whether a row may be a header such as sample,400.5,410.2: its words stand only there."""
    words = ["" if any(map(str.isdigit, cell)) else cell for cell in first]
    return bool(_filled(words)) and not _recurring(words, below)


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
