"""Run the passes over the data that find each group's n-th latest row, for `LeaveLastOut`.

If few rows are held out, one pass keeps them all in memory. If many are, such as a fifth of every
group, that memory would grow with the number of rows. In that case, each pass counts the rows in
slices of each group's time range, and narrows the range to the slice that has the wanted row. A
last pass keeps the few rows that are still needed.
"""

from __future__ import annotations

import numpy as np

from dasksplit._base.arrays import Array, code_type
from dasksplit._columns.canonical import Keys
from dasksplit._columns.instants import EARLIEST
from dasksplit._counting.latest import CountSlices, FindExtents, KeepLatest
from dasksplit._engine.source import Source
from dasksplit._rules.over_time import OrderedGroups

# The most rows to keep in one pass. The limit is `_PER_GROUP` rows per group if that is more.
ROWS_KEPT = 2**18
_PER_GROUP = 4


def find_cutoffs(
    source: Source, rows: OrderedGroups, depths: list[Array]
) -> list[tuple[Keys, Array]]:
    """Return a pair for each array of depths: each group's cut-off, and its rows held out.

    A depth counts rows back from the group's latest row. The deepest array must come first.
    """
    most = max(_PER_GROUP * len(depths[0]), ROWS_KEPT)
    if depths[0].sum() <= most:
        return _cutoffs(source, KeepLatest(rows, depths[0], None), depths)
    extents = source.count(FindExtents(rows))
    assert extents is not None
    found = []
    for depth in depths:
        left, ceilings = _narrow(source, rows, depth, extents, most)
        ((cutoffs, held),) = _cutoffs(source, KeepLatest(rows, left, ceilings), [left])
        found.append((cutoffs, held + depth - left))
    return found


def _cutoffs(source: Source, keep: KeepLatest, depths: list[Array]) -> list[tuple[Keys, Array]]:
    latest = source.count(keep)
    assert latest is not None
    return latest.cutoffs(depths)


def _narrow(
    source: Source, rows: OrderedGroups, depths: Array, extents: Array, most: int
) -> tuple[Array, Array]:
    """Narrow each group's time range around its cut-off, until few rows have to be kept.

    Return the depth of each cut-off below the top of its narrowed range, and those tops, which
    `KeepLatest` calls ceilings.
    """
    left, lows, highs = depths.copy(), extents[1].copy(), extents[2].copy()
    while left[wide := (lows < highs) & (left > _PER_GROUP)].sum() > most // 2:
        n_slices = max(most // int(wide.sum()), 2 * _PER_GROUP)
        groups, slots = np.flatnonzero(wide), np.full(len(wide), -1, code_type(len(wide)))
        slots[groups] = np.arange(len(groups))
        width = (highs - lows)[groups].view(np.uint64) // np.uint64(n_slices) + np.uint64(1)
        count_type = code_type(int(extents[0].max()))
        counts = source.count(
            CountSlices(rows, slots, lows[groups], highs[groups], width, n_slices, count_type)
        )
        assert counts is not None
        # The rows from each slice on. The cut-off is in the last slice that has enough of them.
        from_slice = counts[:, ::-1].cumsum(axis=1, dtype=count_type)[:, ::-1]
        numbers = np.count_nonzero(from_slice >= left[groups, None], axis=1) - 1
        chosen = np.arange(len(groups)), numbers
        left[groups] -= from_slice[chosen] - counts[chosen]
        lows[groups] += (numbers.astype(np.uint64) * width).view(np.int64)
        room = (highs[groups] - lows[groups]).view(np.uint64)
        highs[groups] = lows[groups] + np.minimum(width - np.uint64(1), room).view(np.int64)
    return left, np.where(left > 0, highs, EARLIEST)
