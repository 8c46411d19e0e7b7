"""A histogram of bounded size, whose result does not depend on how the data is partitioned."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from dasksplit._base.arrays import Array, run_starts
from dasksplit._columns.blocks import Block
from dasksplit._counting.aggregation import Aggregation

MAX_CELLS = 2**16
_SIGN = np.uint64(2**63)
_SMALLEST_BIN = 20


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts for each occupied cell, in ascending order.

    A value's cell is its bit pattern without the last `shift` bits. `shift` is the smallest number
    that leaves at most `MAX_CELLS` cells, so data with few distinct values is counted exactly.
    """

    cells: Array
    counts: Array  # One row per cell, one column per series that is counted.
    lowest: Array  # The smallest value in each cell.
    highest: Array
    shift: int

    @classmethod
    def of(cls, values: Array, counts: Array | None = None) -> Histogram:
        """Count values, once each or with the given weights."""
        values = values.astype(np.float64) + 0.0
        if counts is None:
            values, counts = np.sort(values), np.ones((len(values), 1), np.int64)
        else:
            order = np.argsort(values)
            values, counts = values[order], counts[order].astype(np.int64)
        bits = values.view(np.uint64)
        return _coarsen(np.where(values < 0, ~bits, bits | _SIGN), counts, values, values, 0)

    @classmethod
    def of_sorted(cls, integers: Array) -> Histogram:
        """Count 64-bit integers that are in ascending order."""
        counts = np.ones((len(integers), 1), np.int64)
        return _coarsen(integers.view(np.uint64) ^ _SIGN, counts, integers, integers, 0)

    @classmethod
    def merge(cls, parts: Sequence[Histogram]) -> Histogram:
        """Add histograms."""
        shift = max(part.shift for part in parts)
        cells = np.concatenate([part.cells >> np.uint64(shift - part.shift) for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        highest = np.concatenate([part.highest for part in parts])
        lowest = np.concatenate([part.lowest for part in parts])
        order = np.argsort(highest, kind="stable")
        return _coarsen(cells[order], counts[order], lowest[order], highest[order], shift)

    def quantile_edges(self, bins: int) -> Array:
        """Return the largest value of each quantile bin except the last.

        Equal values always share a bin. If one value fills a whole bin, the remaining rows are
        divided among the remaining bins. A label that is mostly zeros therefore still has its tail
        divided.
        """
        running = self.counts[:, 0].cumsum()
        total = int(running[-1]) if len(running) else 0
        smallest = max(2, min(total // bins, _SMALLEST_BIN))
        edges: list[float] = []
        done = 0
        for bins_left in range(bins, 1, -1):
            wanted = max((total - done) / bins_left, smallest)
            cell = int(running.searchsorted(done + wanted))
            below = int(running[cell - 1]) - done if 0 < cell < len(running) else 0
            if cell >= len(running) - 1:
                cell = len(running) - 2
            elif bins_left > 2 and below >= smallest and self.counts[cell, 0] >= wanted:
                cell -= 1  # This value fills a bin by itself, so end the bin just below it.
            if cell < 0 or running[cell] - done < 2:
                break
            if total - running[cell] < (smallest if edges else 2):
                break
            edges.append(self.highest[cell])
            done = int(running[cell])
        return np.array(edges, np.float64)


def _coarsen(cells: Array, counts: Array, lowest: Array, highest: Array, shift: int) -> Histogram:
    """Build a histogram from sorted cells, dropping low bits until at most `MAX_CELLS` remain."""
    if not len(cells):
        return Histogram(cells, counts, lowest, highest, shift)
    # Two neighbours fall into one cell once their highest differing bit is shifted out.
    differences = cells[1:] ^ cells[:-1]
    extra = 0
    if np.count_nonzero(differences) >= MAX_CELLS:
        extra = int(np.partition(differences, -MAX_CELLS)[-MAX_CELLS]).bit_length()
    cells = cells >> np.uint64(extra)
    starts = run_starts(cells)
    last = np.append(starts[1:], len(cells)) - 1
    sums, least = np.add.reduceat(counts, starts), np.minimum.reduceat(lowest, starts)
    return Histogram(cells[starts], sums, least, highest[last], shift + extra)


@dataclass(frozen=True)
class CountValues(Aggregation[Histogram, Histogram]):
    """Makes the histogram of a numeric column."""

    column: Hashable

    def reads(self) -> list[Hashable]:
        return [self.column]

    def start(self) -> Histogram:
        return Histogram.of(np.zeros(0))

    def step(self, part: Histogram, block: Block) -> Histogram:
        values = block.numbers(self.column).drop_null()
        return Histogram.merge([part, Histogram.of(np.asarray(values))])

    def merge(self, parts: Sequence[Histogram]) -> Histogram:
        return Histogram.merge(parts)

    def finish(self, total: Histogram) -> Histogram:
        return total
