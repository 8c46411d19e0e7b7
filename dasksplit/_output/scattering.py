"""Copy a block's rows into a table for each folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._storage.sinks import take_rows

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
