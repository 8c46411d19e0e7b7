"""Keep the latest rows of each group, and find the cut-off times of `LeaveLastOut` from them.

A row's "depth" is its rank in its group, counted from the latest row. The two latest rows of a
group are among the two latest rows of the partitions that hold them. Each partition can therefore
drop its deeper rows before the merge.

For example, partitions with the times 1, 5, 5 and 2, 9 keep 5, 5 and 2, 9. The merge keeps 9, 5, 5.
The cut-off is 5, which holds out three rows because of the tie.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, rows_by_code, run_starts, starts_of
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

_MOST_LANES = 32
_RANKED_AT_ONCE = 2**17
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
            return cls.concat(parts)
        joined = cls.concat(_thinned(parts, depths))
        if len(joined) <= 2 * wanted:
            return joined
        return cls.concat(
            [r.take(np.flatnonzero(later < depths[r.groups])) for r, later in joined.ranked()]
        )

    @classmethod
    def concat(cls, parts: Sequence[Latest]) -> Latest:
        """Join the entries of several parts."""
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

    def ranked(self) -> Iterator[tuple[Latest, Array]]:
        """Sort the entries by group, latest first, and combine tied entries into one.

        Yield the sorted entries of some groups at a time, which takes less memory, and for each
        entry the number of later rows in its group.
        """
        pieces = 2 ** (len(self) // _RANKED_AT_ONCE).bit_length()
        # Mix the numbers, since those of one bucket have a common remainder.
        mixed = self.groups.astype(np.uint32) * np.uint32(0x9E3779B1) >> np.uint32(16)
        for _, rows in rows_by_code(mixed & np.uint32(pieces - 1)):
            yield self.take(rows)._ranked()

    def _ranked(self) -> tuple[Latest, Array]:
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
        held = np.zeros((len(depths), len(depths[0])), np.int64)
        hits = [[self.take(np.zeros(0, np.intp))] for _ in depths]
        for ranked, later in self.ranked():
            through = later + ranked.weights
            for depth, found, counts in zip(depths, hits, held, strict=True):
                wanted = depth[ranked.groups]
                rows = np.flatnonzero((later < wanted) & (wanted <= through))
                found.append(ranked.take(rows))
                counts[found[-1].groups] = through[rows]
        return [
            (self.concat(found).by_group(len(counts)), counts)
            for found, counts in zip(hits, held, strict=True)
        ]

    def by_group(self, n_groups: int) -> Keys:
        """Return the time of each group's only entry, or null if it has none."""
        entries = np.full(n_groups, -1)
        entries[self.groups] = np.arange(len(self))
        rows = pa.array(entries, mask=entries < 0)
        return [column.take(rows) for column in self.order]


def rows_before(groups: Array, counts: Array) -> Array:
    """Return for each entry the rows in the earlier entries of its group. `groups` is sorted."""
    before, starts = counts.cumsum() - counts, run_starts(groups)
    return np.asarray(before - before[starts].repeat(np.diff(starts, append=len(groups))))


def _thinned(parts: Sequence[Latest], depths: Array) -> Sequence[Latest]:
    """Drop most of the rows that are too deep in their group, without sorting.

    The rows of each group are spread at random over as many buckets as its depth, called lanes. At
    least that many rows are at or above the smallest of the lanes' maxima, so no row below it is
    needed.
    """
    firsts = [plain_integers(untyped(part.order[:1])) for part in parts]
    values = [first for first in firsts if first is not None]
    if len(values) < len(parts):
        return parts
    widths = depths.clip(1, _MOST_LANES)
    # If all groups have the same number of lanes, finding a row's lanes takes no lookup.
    is_even = widths.max() <= 2
    widths = np.full_like(widths, widths.max()) if is_even else widths
    starts, rng = starts_of(widths), np.random.default_rng(0)
    highest = np.full(int(widths.sum()), EARLIEST)
    for part, first in zip(parts, values, strict=True):
        for at in range(0, len(part), _RANKED_AT_ONCE):
            groups = part.groups[at : at + _RANKED_AT_ONCE].astype(np.intp)
            draws = np.frombuffer(rng.bytes(len(groups)), np.uint8).astype(np.int16)
            lanes = groups * widths[0] if is_even else starts.take(groups)
            lanes += (draws * (int(widths[0]) if is_even else widths.take(groups))) >> 8
            np.maximum.at(highest, lanes, first[at : at + _RANKED_AT_ONCE])
    floors = np.where(depths > _MOST_LANES, EARLIEST, np.minimum.reduceat(highest, starts))
    pairs = zip(parts, values, strict=True)
    return [part.take(np.flatnonzero(v >= floors.take(part.groups))) for part, v in pairs]
