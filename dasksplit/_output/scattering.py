"""Work out which folder each row of a block goes to, and build a table for each folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.tables import take_rows
from dasksplit._rules.rule import TRAIN_TEST, LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD

_WINDOW_ROWS = 2**16
_MOST_FOLDERS = 32  # With more folders, the extra calls cost more time than the CPU cache saves.


def take_in_turn(
    table: pa.Table, wanted: Iterable[tuple[str, Array]]
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each folder with a table of its rows, building only one table at a time."""
    for folder, rows in wanted:
        yield folder, take_rows(table, rows)


def take_together(
    table: pa.Table, wanted: Iterable[tuple[str, Array]]
) -> Iterator[tuple[str, pa.Table]]:
    """Yield the same as `take_in_turn`, but build all tables in one pass over the source table.

    The pass takes every folder's rows from one window while that window is in the CPU cache. Each
    folder's row numbers must be in ascending order.
    """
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
    """Yield (fold, split, rows) for each folder that a block's rows go to.

    If the scheme has a fold column, the split is None, and the fold is None for rows in no fold.
    Otherwise the fold is "train" or "test", and the split is its number.
    """
    folds = rule.scheme.folds
    if folds is not None:
        for code, rows in rows_by_code(rule.fold_codes(located.units)):
            yield None if code == NO_FOLD else folds[code], None, located.rows(rows)
        return
    for split in range(rule.scheme.n_splits):
        for side, rows in zip(TRAIN_TEST, rule.train_test_rows(located, split), strict=True):
            yield side, split, rows
