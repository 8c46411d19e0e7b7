"""Find the new rows that an output already holds, by comparing digests.

Each held row cancels at most one equal new row. For example, if the output holds a row twice and
the new data has it three times, one copy is new. Each task handles one range of digest slots.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, run_starts, starts_of
from dasksplit._engine.progress import named_pass
from dasksplit._engine.running import run_each
from dasksplit._output.digest_files import ROWS_AT_ONCE, SLOTS, SlotFile
from dasksplit._output.row_values import WORDS
from dasksplit._output.survey import COPIES, PARTITION
from dasksplit._storage.paths import FsPath

# The modes in which a partition is compared. A RESUMED partition was written before, but with some
# rows left out. Its rows are expected to be in the output, so they are matched separately and do
# not use up the held rows that NEW partitions are matched with.
IGNORED, NEW, RESUMED = range(3)
# The significance level of the test in `_files_overlap`.
_BY_CHANCE = 0.001


@dataclass
class Repeats:
    """The new rows to leave out of an append.

    `files` hold their digests, with one slot for each partition. `rows` counts them by partition.
    """

    files: list[SlotFile] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)
    # For each partition, the first word of one repeat's digest, to show that row in an error.
    examples: dict[int, int] = field(default_factory=dict)
    overlap: bool = False  # Whether some repeats are rows that several new files share.


def find_repeats(
    new: list[SlotFile],
    held: list[tuple[int, SlotFile]],
    modes: Array,
    files: Array,
    attempts: FsPath,
) -> Repeats:
    """Find the new rows that the output holds, or that overlapping new files share.

    For each partition, `modes` has its mode of comparison and `files` has the number of its file.
    """
    # Choose the number of tasks by memory. A task loads its slots from all new digest files at
    # once, but from only one held digest file at a time.
    needed = max(
        2 * sum(file.rows for file in new) // ROWS_AT_ONCE,
        sum(file.rows for _, file in held) // ROWS_AT_ONCE // 8,
    )
    step = max(SLOTS >> needed.bit_length(), 1)
    shares = [[range(start, start + step)] for start in range(0, SLOTS, step)]
    matcher = _Matcher(new, held, modes, files, attempts)
    with named_pass("comparing rows"):
        found = run_each("compare", matcher, shares)
        if overlap := _files_overlap([duplicates for _, duplicates in found]):
            found = run_each("compare", replace(matcher, overlap=True), shares)
    total = Repeats(overlap=overlap)
    for each, _ in found:
        total.files += each.files
        total.examples = each.examples | total.examples
        for partition, rows in each.rows.items():
            total.rows[partition] = total.rows.get(partition, 0) + rows
    return total


class _Duplicates(NamedTuple):
    """Counts of the new rows that equal an earlier new row."""

    within: int  # The earlier row is in the same file.
    across: int  # The earlier row is only in another file.
    file_rows: Array  # The number of rows in each file.


def _files_overlap(parts: list[_Duplicates]) -> bool:
    """Tell whether the new files overlap, or are pieces of one table that has duplicate rows.

    In one table, two equal rows land in the same file about as often as chance predicts. Rows that
    overlapping exports share are never in the same file. So a binomial test checks whether there
    are too few duplicates within files.
    """
    within, across, rows = (sum(each) for each in zip(*parts, strict=True))
    if not across:
        return False
    from scipy.special import bdtr

    chance = float(np.square(rows / np.sum(rows)).sum())
    return bool(bdtr(within, within + across, chance) < _BY_CHANCE)


@dataclass(frozen=True, eq=False)
class _Matcher:
    """The task that finds the repeats in one range of slots."""

    new: list[SlotFile]
    held: list[tuple[int, SlotFile]]
    modes: Array
    files: Array
    attempts: FsPath
    overlap: bool = False  # Whether a row of an earlier new file counts as held.

    def __call__(self, slots: range) -> tuple[Repeats, _Duplicates]:
        new = np.concatenate([file.read(slots) for file in self.new])
        # Sort by partition, so that the earliest of several equal rows count as the repeats.
        new = new[new[:, PARTITION].argsort(kind="stable")]
        modes = self.modes[new[:, PARTITION]]
        # In a resumed partition, rows that go to no written folder were counted by the earlier run.
        # Treat them as repeats, so that they are not counted twice.
        is_repeat = (modes == RESUMED) & (new[:, COPIES] == 0)
        shared, duplicates = self._shared(new[modes == NEW])
        is_repeat[modes == NEW] = shared & self.overlap
        others = new[~is_repeat & (modes != IGNORED) & (new[:, COPIES] > 0)]
        repeats = np.concatenate([new[is_repeat], self._held_among(others, slots)])
        return self._staged(repeats) if len(repeats) else Repeats(), duplicates

    def _shared(self, new: Array) -> tuple[Array, _Duplicates]:
        """Return a mask of the rows that an earlier new file also has, and count duplicates.

        The nth copy of a row in a file is shared only if an earlier file has at least n copies.
        """
        files = self.files[new[:, PARTITION]]
        file_rows = np.bincount(files, minlength=int(self.files.max()) + 1)
        if np.count_nonzero(file_rows) < 2:
            return np.zeros(len(new), bool), _Duplicates(0, 0, file_rows)
        codes, _ = _numbered(new[:, :WORDS])
        ones = np.ones(len(new), np.int64)
        in_file = _running_totals(pd.factorize(codes * len(file_rows) + files)[0], ones)
        shared = _running_totals(pd.factorize(codes * (len(new) + 1) + in_file)[0], ones) > 1
        first = in_file == 1
        return shared, _Duplicates(int((~first).sum()), int((shared & first).sum()), file_rows)

    def _staged(self, repeats: Array) -> Repeats:
        """Write the repeats' digests to a staged file with one slot for each partition."""
        repeats = repeats[repeats[:, PARTITION].argsort(kind="stable")]
        starts = run_starts(repeats[:, PARTITION])
        partitions = repeats[starts, PARTITION].tolist()
        file = SlotFile.write(
            self.attempts, repeats[:, :WORDS], repeats[:, PARTITION], len(self.modes)
        )
        rows = dict(zip(partitions, np.diff(starts, append=len(repeats)).tolist(), strict=True))
        return Repeats(
            [file], rows, dict(zip(partitions, repeats[starts, 0].tolist(), strict=True))
        )

    def _held_among(self, new: Array, slots: range) -> Array:
        """Return those of the new rows that match a held row."""
        if not len(new):
            return new
        firsts = np.sort(new[:, 0])
        held, supply = self._candidates(firsts[run_starts(firsts)], slots)
        if not len(held):
            return new[:0]
        groups = (new[self.modes[new[:, PARTITION]] == mode] for mode in (NEW, RESUMED))
        return np.concatenate(
            [rows[pair_off(rows[:, :WORDS], rows[:, COPIES], held, supply)[0]] for rows in groups]
        )

    def _candidates(self, firsts: Array, slots: range) -> tuple[Array, Array]:
        """Return the distinct held digests whose first word is in `firsts`, and their counts.

        One source row can be written to several splits, so a digest's count is its highest count in
        any one split, not the sum.
        """
        by_split = defaultdict(list)
        for split, file in self.held:
            by_split[split].append(file)
        held, supply = np.zeros((0, WORDS), np.uint64), np.zeros(0, np.int64)
        for files in by_split.values():
            found = [_starting_with(firsts, file.read(slots)) for file in files]
            every = np.concatenate([held, *found])
            codes, places = _numbered(every)
            counts = np.bincount(codes[len(held) :], minlength=len(places))
            counts[codes[: len(held)]] = np.maximum(counts[codes[: len(held)]], supply)
            held, supply = every[places], counts
        return held, supply


def _starting_with(firsts: Array, ordered: Array) -> Array:
    """Select the sorted digests whose first word is in `firsts`, zero-padded to `WORDS` words."""
    words = np.ascontiguousarray(ordered[:, 0])
    if len(words) < len(firsts):
        rows = np.flatnonzero(firsts.take(firsts.searchsorted(words), mode="clip") == words)
    else:
        starts = words.searchsorted(firsts)
        found = words.take(starts, mode="clip") == firsts
        starts = starts[found]
        lengths = words.searchsorted(firsts[found], "right") - starts
        rows = np.arange(lengths.sum()) + (starts - starts_of(lengths)).repeat(lengths)
    return np.pad(ordered[rows], ((0, 0), (0, WORDS - ordered.shape[1])))


def pair_off(new: Array, copies: Array, held: Array, supply: Array) -> tuple[Array, Array]:
    """Match new digests with held ones. Return a mask of the matched ones, and the supply left.

    `supply` says how many of each held digest are available. A new row matches only if it can take
    `copies` of them, and earlier rows are served first. Rows whose index labels also agree are
    matched first. After that, a row without labels can match a row with any labels.
    """
    paired, supply = np.zeros(len(new), bool), supply.copy()
    new_has, held_has = new[:, 2] != 0, held[:, 2] != 0
    rounds = [(WORDS, np.True_, np.True_), (2, ~new_has, held_has), (2, new_has, ~held_has)]
    for width, may_ask, may_give in rounds:
        asking, giving = np.flatnonzero(~paired & may_ask), np.flatnonzero((supply > 0) & may_give)
        if not len(asking) or not len(giving):
            continue
        codes, places = _numbered(np.concatenate([new[asking, :width], held[giving, :width]]))
        asked, given = codes[: len(asking)], codes[len(asking) :]
        wanted = copies[asking].astype(np.int64)
        stock = np.bincount(given, supply[giving], len(places))
        served = _running_totals(asked, wanted) <= stock[asked]
        paired[asking[served]] = True
        used = np.bincount(asked[served], wanted[served], len(places)).astype(np.int64)
        supply[giving] = (_running_totals(given, supply[giving]) - used[given]).clip(
            0, supply[giving]
        )
    return paired, supply


def _numbered(words: Array) -> tuple[Array, Array]:
    """Factorize rows of words: return a code for each row, and one row's position for each code."""
    order = words[:, 0].argsort()
    differs = np.diff(words.take(order, axis=0), axis=0) != 0
    # Sorting by the first word is nearly always enough. Sort by all words only if some rows with
    # the same first word differ in another.
    if (differs.any(axis=1) & ~differs[:, 0]).any():
        order = np.lexsort(words.T[::-1])
        differs = np.diff(words.take(order, axis=0), axis=0) != 0
    is_first = np.append(True, differs.any(axis=1))[: len(words)]
    codes = np.empty(len(words), np.int64)
    codes[order] = is_first.cumsum() - 1
    return codes, order[is_first]


def _running_totals(codes: Array, weights: Array) -> Array:
    """Return the cumulative sum of the weights within each code, in row order."""
    totals = weights.copy()
    repeated = np.flatnonzero(np.bincount(codes)[codes] > 1)
    order = repeated[codes[repeated].argsort(kind="stable")]
    sums, starts = weights[order].cumsum(), run_starts(codes[order])
    before = (sums - weights[order])[starts]
    totals[order] = sums - before.repeat(np.diff(starts, append=len(order)))
    return totals
