"""Find the folders of a block's rows, and copy the rows into a table for each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.tables import take_rows
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD

_WINDOW_ROWS = 2**16
_MOST_FOLDERS = 32  # Beyond this, the calls cost more than the cache saves.


def take_in_turn(
    table: pa.Table, wanted: Iterable[tuple[str, Array]]
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each folder's table, holding one at a time."""
    for folder, rows in wanted:
        yield folder, take_rows(table, rows)


def take_together(
    table: pa.Table, wanted: Iterable[tuple[str, Array]]
) -> Iterator[tuple[str, pa.Table]]:
    """Do the same for ascending rows, serving all folders while a window is in the CPU's cache."""
    folders = dict(wanted)
    if len(table) <= _WINDOW_ROWS or not 1 < len(folders) <= _MOST_FOLDERS:
        yield from take_in_turn(table, folders.items())
        return
    pieces: dict[str, list[pa.Table]] = {folder: [] for folder in folders}
    for start in range(0, len(table), _WINDOW_ROWS):
        window = table.slice(start, _WINDOW_ROWS)
        for folder, rows in folders.items():
            first, end = rows.searchsorted([start, start + _WINDOW_ROWS])
            if first < end:
                pieces[folder].append(take_rows(window, rows[first:end] - start))
    for folder in folders:
        yield folder, pa.concat_tables(pieces.pop(folder))


def destinations(located: LocatedRows, rule: Rule) -> Iterator[tuple[Any, int | None, Array]]:
    """Yield a fold or None, its split if the scheme has no fold column, and its rows."""
    folds = rule.scheme.folds
    if folds is not None:
        for code, rows in rows_by_code(rule.fold_codes(located.units)):
            yield None if code == NO_FOLD else folds[code], None, located.rows(rows)
        return
    for split in range(rule.scheme.n_splits):
        for side, rows in zip(TRAIN_TEST, rule.train_test_rows(located, split), strict=True):
            yield side, split, rows
