"""Decide how the text of CSV sides is compared."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping

import pyarrow as pa

from dasksplit._digests.spellings import Spelling
from dasksplit._engine.source import Source
from dasksplit._keys.whole_numbers import suffixes_in
from dasksplit._sources.csv import CsvSource

_SAMPLE_ROWS = 200
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+ ?(Z|UTC|[+-][\d:]+)?)?")
_NUMBER = re.compile(r"-?\d+(?:([.,])(\d+))?")


def mixes_whole_numbers(keys: pa.Array) -> bool:
    """Tell whether keys have both 7 and 8.0, so that they may be codes and not numbers."""
    return suffixes_in(keys) > {""}


def csv_forms(
    sides: Mapping[str, Source], columns: Iterable[Hashable]
) -> dict[tuple[Hashable, ...], Spelling]:
    """Let 7 equal 7.0 if a side is CSV, where the writer decides between them."""
    has_csv = any(isinstance(side, CsvSource) for side in sides.values())
    return {(name,): Spelling.NUMBERS for name in columns if has_csv}


def unlike_spellings(sides: Mapping[str, Source], columns: list[Hashable]) -> list[str]:
    """Warn of each column that the first rows of CSV sides write in different ways."""
    files = {name: side for name, side in sides.items() if isinstance(side, CsvSource)}
    found: dict[str, dict[str, dict[str, str]]] = {}
    for name, side in files.items():
        if len(files) > 1 and (texts := side.text_columns(columns)):
            sample = side.sample(texts)
            for column in texts:
                cells = sample[column].drop_null()[:_SAMPLE_ROWS].to_pylist()
                if styles := _styles([cell for cell in cells if isinstance(cell, str) and cell]):
                    found.setdefault(column, {})[name] = styles
    warnings = []
    for column, each in found.items():
        (first, styles), *rest = each.items()
        for other, theirs in rest:
            if styles.keys().isdisjoint(theirs):
                a, b = next(iter(styles.values())), next(iter(theirs.values()))
                warnings.append(
                    f"Column {column!r} is written like {a!r} in {first} but like {b!r} in "
                    f"{other}. It was compared as text, so identical rows may have been missed. "
                    "Write it in one way, or leave it out with ignore= (--ignore)."
                )
                break
    return warnings


def _styles(cells: list[str]) -> dict[str, str]:
    """Return a cell for each way in which values are written, or none if the cells do not tell."""
    if all(cell.lower() in ("true", "false") for cell in cells):
        return {f"{cell.islower()} {cell.isupper()}": cell for cell in cells}
    if all(map(_TIME.fullmatch, cells)):
        return {re.sub(r"\d", "0", cell): cell for cell in cells}
    numbers = [match for cell in cells if (match := _NUMBER.fullmatch(cell))]
    if len(numbers) < len(cells):
        return {}
    fractions = [match for match in numbers if match[1] and match[2].strip("0")]
    if padded := [match for match in fractions if match[2].endswith("0")]:
        return {f"{match[1]}{len(match[2])}": match[0] for match in padded}
    widths = {len(match[2]) for match in fractions}
    styles = {match[1]: match[0] for match in fractions}
    # Fractions of one width may be padded, with no zero among them by chance.
    return styles | {f"{m[1]}{len(m[2])}": m[0] for m in fractions if len(widths) == 1}
