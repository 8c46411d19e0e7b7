"""Find the times at which to cut the data, so that the parts have nearly the wanted row counts.

A cut always lies between two distinct timestamps. A histogram with a bounded number of cells shows
which cell holds the wanted row. Each further pass counts only that cell and the next one, more
finely, until every cell is a single timestamp.

For example, with the times 1, 2, 2, 2, 3 and 3 rows wanted, a cut can have 1 or 4 rows before it. 4
is nearer, so the later part starts at time 3.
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
    """The number of rows before a cut, and the first time after it."""

    rows: int
    start: int


def cuts_around(whole: Cells, wanted: Sequence[Fraction], recount: Recount) -> list[list[Cut]]:
    """Return the possible cuts just before and just after each wanted row, the nearer one first.

    `recount` makes a pass over the data, and returns a histogram for each range of times. A range
    excludes its start and includes its end.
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
    """Return the cuts that make `n_spans` spans with nearly equal numbers of rows.

    There are fewer cuts if the data has too few distinct times.
    """
    total = int(whole.counts.sum())
    wanted = [Fraction(total * span, n_spans) for span in range(1, n_spans)]
    cuts = {near[0] for near in cuts_around(whole, wanted, recount) if near}
    # Cuts coincide where one timestamp has more rows than a span. Make up for the lost cuts by
    # halving the largest spans.
    while len(cuts) < n_spans - 1:
        edges = [0, *sorted(cut.rows for cut in cuts), total]
        spans = sorted(pairwise(edges), key=lambda span: span[0] - span[1])
        middles = cuts_around(whole, [Fraction(low + high, 2) for low, high in spans], recount)
        fresh = [cut for near in middles for cut in near if cut not in cuts]
        if not fresh:
            break
        cuts.add(fresh[0])
    return sorted(cuts)
