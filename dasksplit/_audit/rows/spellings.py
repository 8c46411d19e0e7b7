"""Decide how to compare CSV sides, whose writers may have spelled the same value differently."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from itertools import permutations
from statistics import median

from dasksplit._engine.source import Source
from dasksplit._sources.base import FileSource

_SAMPLE_ROWS = 200
_FEWEST_FRACTIONS = 10
# With at least this many significant digits, a number was probably cut off by its writer, and is
# not just short in the data.
_FULL_PRECISION = 6
_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d{1,3})?")
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d[.\d]*")
_DATE = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d\d.*")


def parsed_columns(
    sides: Mapping[str, Source], columns: list[Hashable], keys: list[Hashable]
) -> dict[Hashable, bool]:
    """Return the columns to compare by their parsed values, each with whether it is a key.

    That is all columns if any side is CSV, and none otherwise.
    """
    has_csv = any(side.is_text for side in sides.values())
    return {name: name in keys for name in columns if has_csv}


def unlike_spellings(sides: Mapping[str, Source], columns: list[Hashable]) -> dict[Hashable, str]:
    """Describe each column whose numbers, dates or durations are formatted differently by side.

    Such a column cannot prove that two rows differ. Only the first rows of each side are sampled,
    because the result only decides which columns to distrust.
    """
    found: dict[str, dict[str, list[str]]] = {}
    for name, side in sides.items():
        if isinstance(side, FileSource) and side.is_text and (texts := side.text_columns(columns)):
            sample = side.sample(texts)
            for column in texts:
                cells = sample[column].drop_null()[:_SAMPLE_ROWS].to_pylist()
                found.setdefault(column, {})[name] = cells
    return {
        column: f"Column {column!r} is written like {a[0]!r} in {one} but like {b[0]!r} in {other}"
        for column, each in found.items()
        for (one, a), (other, b) in permutations(each.items(), 2)
        if a and b and (_is_rounded(a, b) or _are_other_dates(a, b) or _are_other_durations(a, b))
    }


def _is_rounded(cells: list[str], finer: list[str]) -> bool:
    """Tell whether most numbers in `finer` have more digits than any number in `cells`."""
    ours, theirs = _precisions(cells), [each for each in _precisions(finer) if each[0]]
    if min(len(ours), len(theirs)) < _FEWEST_FRACTIONS:
        return False
    most_decimals, most_digits = map(max, zip(*ours, strict=True))
    decimals, digits = map(median, zip(*theirs, strict=True))
    return bool(decimals > most_decimals or digits > most_digits >= _FULL_PRECISION)


def _precisions(cells: list[str]) -> list[tuple[int, int]]:
    """Return the decimal places and the significant digits of each number."""
    numbers = (Decimal(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell))
    parts = (number.normalize().as_tuple() for number in numbers)
    return [(max(-int(each.exponent), 0), len(each.digits)) for each in parts]


def _are_other_durations(cells: list[str], others: list[str]) -> bool:
    """Tell whether `cells` write "0 days" in durations, as pandas does, and `others` do not."""
    if not all(map(_DURATION.fullmatch, [*cells, *others])):
        return False
    return any(c.startswith("0 days") for c in cells) and any("day" not in c for c in others)


def _are_other_dates(cells: list[str], others: list[str]) -> bool:
    """Tell whether two samples of dates differ in their separators or their zero padding."""
    if not all(map(_DATE.fullmatch, [*cells, *others])):
        return False
    ours, theirs = ({re.sub(r"\w+", "0", cell) for cell in side} for side in (cells, others))
    padded = [any(re.search(r"(^|[-/. ])0\d[-/. ]", c) for c in side) for side in (cells, others)]
    bare = [any(re.search(r"(^|[-/. ])\d[-/. ]", c) for c in side) for side in (cells, others)]
    return ours.isdisjoint(theirs) or (padded[0] and bare[1])
