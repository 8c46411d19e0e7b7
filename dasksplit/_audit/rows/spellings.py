"""Decide how to compare sides whose writers may have spelled or rounded a value differently."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import permutations
from statistics import median
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from dasksplit._columns.blocks import Block
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._digests.rows import stored_values
from dasksplit._engine.source import Source
from dasksplit._sources.base import FileSource

Cells: TypeAlias = dict[Hashable, list[str]]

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


@dataclass(frozen=True)
class SampleFractions(PooledAggregation[Cells, Cells]):
    """Collects a few values of each float column that are not whole numbers, written as text."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> Cells:
        return {}

    def step(self, part: Cells, block: Block) -> Cells:
        if part:  # The first block of each task is enough.
            return part
        first = block.take(np.arange(min(len(block), _SAMPLE_ROWS)))
        return {name: _fractions(stored_values(first, name)) for name in self.columns}

    def merge(self, parts: Sequence[Cells]) -> Cells:
        merged = {n: [cell for part in parts for cell in part.get(n, ())] for n in self.columns}
        return {name: cells[:: len(cells) // _SAMPLE_ROWS or 1] for name, cells in merged.items()}

    def finish(self, total: Cells) -> Cells:
        return total


def _fractions(column: pa.Array | list[Any]) -> list[str]:
    if isinstance(column, list) or column.type != pa.float64():
        return []
    values = column.drop_null().to_numpy()
    return list(map(repr, values[np.floor(values) < values].tolist()))


def unlike_spellings(
    sides: Mapping[str, Source], columns: list[Hashable], fractions: Mapping[str, Cells]
) -> dict[Hashable, str]:
    """Describe each column whose numbers, dates or durations are formatted differently by side.

    Such a column cannot prove that two rows differ. Only a sample of each side is looked at,
    because the result only decides which columns to distrust. `fractions` has each side's result
    of `SampleFractions`.
    """
    found: dict[Hashable, dict[str, list[str]]] = {}
    for name, side in sides.items():
        for column in filter(fractions[name].get, columns):
            found.setdefault(column, {})[name] = fractions[name][column]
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
