"""Keep the latest rows of each group, and find the cut-off times of `LeaveLastOut` from them.

A row's "depth" is its rank in its group, counted from the latest row. The two latest rows of a
group are among the two latest rows of the partitions that hold them. Each partition can therefore
drop its deeper rows before the merge.

For example, partitions with the times 1, 5, 5 and 2, 9 keep 5, 5 and 2, 9. The merge keeps 9, 5, 5.
The cut-off is 5, which holds out three rows because of the tie.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, run_starts
from dasksplit._columns.canonical import (
    Keys,
    concat_keys,
    equal_rows,
    plain_integers,
    sort_order,
    take_keys,
)
from dasksplit._columns.instants import EARLIEST
from dasksplit._columns.order import untyped

_MOST_LANES = 6
_FEW_ROWS = 2**14


@dataclass(eq=False)
class Latest:
    """Entries of a group number and a time. The time is in the columns of `order`.

    `counts` has the number of rows that each entry stands for, or is None if each is one row.
    """

    groups: Array
    order: Keys
    counts: Array | None

    def __len__(self) -> int:
        return len(self.groups)

    @classmethod
    def merge(cls, parts: Sequence[Latest], depths: Array) -> Latest:
        """Concatenate parts. If the result is large, drop rows deeper than their group's depth."""
        wanted = int(depths.sum())
        if sum(map(len, parts)) <= max(2 * wanted, _FEW_ROWS):
            return cls._concat(parts)
        if depths.max() <= _MOST_LANES:
            parts = _thinned(parts, len(depths), int(depths.max()))
        joined = cls._concat(parts)
        if len(joined) <= 2 * wanted:
            return joined
        ranked, later = joined.ranked()
        return ranked.take(np.flatnonzero(later < depths[ranked.groups]))

    @classmethod
    def _concat(cls, parts: Sequence[Latest]) -> Latest:
        if len(parts) == 1:
            return parts[0]
        counts = None
        if any(part.counts is not None for part in parts):
            counts = np.concatenate([part.weights for part in parts])
        groups = np.concatenate([part.groups for part in parts])
        return cls(groups, concat_keys([part.order for part in parts]), counts)

    @property
    def weights(self) -> Array:
        """The number of rows that each entry stands for."""
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    def take(self, rows: Array) -> Latest:
        """Select entries."""
        counts = None if self.counts is None else self.counts[rows]
        return Latest(self.groups[rows], take_keys(self.order, rows), counts)

    def ranked(self) -> tuple[Latest, Array]:
        """Sort the entries by group, latest first, and combine tied entries into one.

        Return the sorted entries and, for each, the number of later rows in its group.
        """
        integers = plain_integers(untyped(self.order))
        by_time = (sort_order(self.order) if integers is None else integers.argsort())[::-1]
        # Packing group and position into one word and sorting that is many times faster than a
        # stable sort.
        bits = len(self).bit_length()
        words = np.sort(self.groups[by_time].astype(np.int64) << bits | np.arange(len(self)))
        rows = self.take(by_time[words & (2**bits - 1)])
        tied = rows.groups[1:] == rows.groups[:-1]
        tied &= equal_rows([c[1:] for c in rows.order], [c[:-1] for c in rows.order])
        starts = np.flatnonzero(np.append(True, ~tied))
        counts = np.add.reduceat(rows.weights, starts)
        ranked = Latest(rows.groups[starts], take_keys(rows.order, starts), counts)
        return ranked, rows_before(ranked.groups, counts)

    def cutoffs(self, depths: Sequence[Array]) -> list[tuple[Keys, Array]]:
        """Return a pair for each array of depths: each group's cut-off, and its rows held out.

        The cut-off is the time of the row at the group's depth, or null if there is no such row.
        """
        ranked, later = self.ranked()
        found = []
        for depth in depths:
            wanted = depth[ranked.groups]
            hits = np.flatnonzero((later < wanted) & (wanted <= later + ranked.weights))
            entries, held = np.full(len(depth), -1), np.zeros(len(depth), np.int64)
            entries[ranked.groups[hits]] = hits
            held[ranked.groups[hits]] = later[hits] + ranked.weights[hits]
            rows = pa.array(entries, mask=entries < 0)
            found.append(([column.take(rows) for column in ranked.order], held))
        return found


def rows_before(groups: Array, counts: Array) -> Array:
    """Return for each entry the rows in the earlier entries of its group. `groups` is sorted."""
    before, starts = counts.cumsum() - counts, run_starts(groups)
    return np.asarray(before - before[starts].repeat(np.diff(starts, append=len(groups))))


def _thinned(parts: Sequence[Latest], n_groups: int, depth: int) -> Sequence[Latest]:
    """Drop most of the rows that are too deep in their group, without sorting.

    The rows of each group are spread at random over `depth` buckets, called lanes. At least `depth`
    rows are at or above the smallest of the lanes' maxima, so no row below it is needed.
    """
    firsts = [plain_integers(untyped(part.order[:1])) for part in parts]
    values = [first for first in firsts if first is not None]
    if len(values) < len(parts):
        return parts
    rng, highest = np.random.default_rng(0), np.full(n_groups * depth, EARLIEST)
    for part, first in zip(parts, values, strict=True):
        lanes = np.multiply(part.groups, depth, dtype=np.intp)
        lanes += rng.integers(depth, size=len(lanes), dtype=np.uint8)
        np.maximum.at(highest, lanes, first)
    floors = functools.reduce(np.minimum, highest.reshape(-1, depth).T)
    pairs = zip(parts, values, strict=True)
    return [part.take(np.flatnonzero(v >= floors.take(part.groups))) for part, v in pairs]
