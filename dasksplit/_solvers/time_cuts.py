"""Cut time between two timestamps, as near to given numbers of rows as can be.

A histogram with a bounded number of cells says which cell holds the wanted row. The next pass
counts only that cell and the one after it, more finely, until each cell is one timestamp. With the
times 1, 2, 2, 2, 3 and 3 rows wanted, the cut can leave 1 or 4 rows before it; 4 is nearer, so
the later part starts at 3.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise
from math import floor
from typing import NamedTuple, Protocol

from dasksplit._base.arrays import Array
from dasksplit._columns.instants import EARLIEST


class Cells(Protocol):
    """A histogram of instants, which is exact if `shift` is 0."""

    @property
    def counts(self) -> Array: ...
    @property
    def highest(self) -> Array: ...
    @property
    def shift(self) -> int: ...


Recount = Callable[[list[tuple[int, int]]], Sequence[Cells]]


class Cut(NamedTuple):
    """The rows before a cut, and the first time after it."""

    rows: int
    start: int


def cuts_around(whole: Cells, wanted: Sequence[Fraction], recount: Recount) -> list[list[Cut]]:
    """Return the possible cuts just before and after each wanted row, the nearer one first.

    `recount` makes a pass, and gives the histogram of each range, which includes only its end.
    """
    histograms, skipped = [whole] * len(wanted), [0] * len(wanted)
    lows = [EARLIEST] * len(wanted)
    while True:
        cuts, finer = [], {}
        for at, (histogram, rows) in enumerate(zip(histograms, wanted, strict=True)):
            running = skipped[at] + histogram.counts[:, 0].cumsum()
            cell = int(running.searchsorted(floor(rows), side="right"))
            before = int(running[cell - 1]) if cell else skipped[at]
            times = histogram.highest[cell : cell + 2].tolist()
            if histogram.shift:
                lows[at] = int(histogram.highest[cell - 1]) if cell else lows[at]
                finer[at], skipped[at] = (lows[at], times[-1]), before
            either = map(Cut, (before, int(running[cell])), times)
            cuts.append(
                [cut for _, cut in sorted((abs(c.rows - rows), c) for c in either if c.rows)]
            )
        if not finer:
            return cuts
        for at, histogram in zip(finer, recount(list(finer.values())), strict=True):
            histograms[at] = histogram


def even_cuts(whole: Cells, n_spans: int, recount: Recount) -> list[Cut]:
    """Cut spans of nearly equal rows; fewer than `n_spans` if there are too few distinct times."""
    total = int(whole.counts.sum())
    wanted = [Fraction(total * span, n_spans) for span in range(1, n_spans)]
    cuts = {near[0] for near in cuts_around(whole, wanted, recount) if near}
    # Where one timestamp has more than a span's rows, cuts fall together: halve the largest spans.
    while len(cuts) < n_spans - 1:
        edges = [0, *sorted(cut.rows for cut in cuts), total]
        spans = sorted(pairwise(edges), key=lambda span: span[0] - span[1])
        middles = cuts_around(whole, [Fraction(low + high, 2) for low, high in spans], recount)
        fresh = [cut for near in middles for cut in near if cut not in cuts]
        if not fresh:
            break
        cuts.add(fresh[0])
    return sorted(cuts)
