"""Keep the latest rows of each group, and read cut-offs from them.

The two latest rows of a whole group are among the two latest of each piece of it, so pieces can be
thinned before they meet. From the times 1, 5, 5 and 2, 9, the pieces keep 5 (twice) and 2, 9;
together they keep 9 and 5 (twice). The cut-off is 5, and it holds out three rows, for the tie.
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
    """Rows by their group's number and their place in time. `counts` is None if each is one row."""

    groups: Array
    order: Keys
    counts: Array | None

    def __len__(self) -> int:
        return len(self.groups)

    @classmethod
    def merge(cls, parts: Sequence[Latest], depths: Array) -> Latest:
        """Join pieces and, once that pays, drop the rows that are too deep in their group."""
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
        """Sort by group, latest first, with ties as one entry; count the later rows of each."""
        integers = plain_integers(untyped(self.order))
        by_time = (sort_order(self.order) if integers is None else integers.argsort())[::-1]
        # A plain sort of group and position in one word is many times quicker than a stable one.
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
        """Return for each array of depths the groups' rows at that depth, and the rows held out."""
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
    """Count, for each entry of sorted groups, the rows of its group's entries before it."""
    before, starts = counts.cumsum() - counts, run_starts(groups)
    return np.asarray(before - before[starts].repeat(np.diff(starts, append=len(groups))))


def _thinned(parts: Sequence[Latest], n_groups: int, depth: int) -> Sequence[Latest]:
    """Drop most rows that are too deep in their group, without a sort.

    Rows are thrown into `depth` lanes at random. The lowest of a group's lane maxima has at least
    `depth` rows at or above it, so no row below it is needed.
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
