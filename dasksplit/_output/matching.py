"""Pair new rows with equal held ones, each held row once. A task does so for a range of digests."""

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

# How a partition is compared. A resumed one was appended before, but with rows left out. Its held
# rows are its own, so they do not use up those that new partitions are paired with.
IGNORED, NEW, RESUMED = range(3)
_BY_CHANCE = 0.001


@dataclass
class Repeats:
    """The rows to leave out: files with a slot for each partition, and how many each one has."""

    files: list[SlotFile] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)
    examples: dict[int, int] = field(default_factory=dict)  # The first word of one digest.
    overlap: bool = False  # Whether some are rows that new files share.


def find_repeats(
    new: list[SlotFile],
    held: list[tuple[int, SlotFile]],
    modes: Array,
    files: Array,
    attempts: FsPath,
) -> Repeats:
    """Find the new rows that are held, or that new files share because they overlap.

    For each partition, `modes` says how it is compared, and `files` has the number of its file.
    """
    # A task holds its share of the new digests whole, but only one file's share of the held ones.
    needed = max(
        2 * sum(file.rows for file in new) // ROWS_AT_ONCE,
        sum(file.rows for _, file in held) // ROWS_AT_ONCE // 8,
    )
    step = max(SLOTS >> needed.bit_length(), 1)
    shares = [[range(start, start + step)] for start in range(0, SLOTS, step)]
    matcher = _Matcher(new, held, modes, files, attempts)
    with named_pass("comparing rows"):
        found = run_each("compare", matcher, shares)
        if overlap := _files_overlap([twins for _, twins in found]):
            found = run_each("compare", replace(matcher, overlap=True), shares)
    total = Repeats(overlap=overlap)
    for each, _ in found:
        total.files += each.files
        total.examples = each.examples | total.examples
        for partition, rows in each.rows.items():
            total.rows[partition] = total.rows.get(partition, 0) + rows
    return total


class _Twins(NamedTuple):
    """New rows that equal an earlier new row: of their own file, or only of another."""

    within: int
    across: int
    file_rows: Array


def _files_overlap(parts: list[_Twins]) -> bool:
    """Tell files that overlap from the pieces of one table that has equal rows.

    Equal rows of one table fall into the same file as often as chance has it. Those of overlapping
    exports never do.
    """
    within, across, rows = (sum(each) for each in zip(*parts, strict=True))
    if not across:
        return False
    from scipy.special import bdtr

    chance = float(np.square(rows / np.sum(rows)).sum())
    return bool(bdtr(within, within + across, chance) < _BY_CHANCE)


@dataclass(frozen=True, eq=False)
class _Matcher:
    new: list[SlotFile]
    held: list[tuple[int, SlotFile]]
    modes: Array
    files: Array
    attempts: FsPath
    overlap: bool = False  # Whether a row of an earlier new file counts as held.

    def __call__(self, slots: range) -> tuple[Repeats, _Twins]:
        new = np.concatenate([file.read(slots) for file in self.new])
        new = new[new[:, PARTITION].argsort(kind="stable")]  # The earliest rows are the repeats.
        modes = self.modes[new[:, PARTITION]]
        # Rows that are written nowhere have been counted if their partition is resumed.
        is_repeat = (modes == RESUMED) & (new[:, COPIES] == 0)
        shared, twins = self._shared(new[modes == NEW])
        is_repeat[modes == NEW] = shared & self.overlap
        others = new[~is_repeat & (modes != IGNORED) & (new[:, COPIES] > 0)]
        repeats = np.concatenate([new[is_repeat], self._held_among(others, slots)])
        return self._staged(repeats) if len(repeats) else Repeats(), twins

    def _shared(self, new: Array) -> tuple[Array, _Twins]:
        """Tell which rows an earlier file has too, each as often as that file has it."""
        files = self.files[new[:, PARTITION]]
        file_rows = np.bincount(files, minlength=int(self.files.max()) + 1)
        if np.count_nonzero(file_rows) < 2:
            return np.zeros(len(new), bool), _Twins(0, 0, file_rows)
        codes, _ = _numbered(new[:, :WORDS])
        ones = np.ones(len(new), np.int64)
        in_file = _running_totals(pd.factorize(codes * len(file_rows) + files)[0], ones)
        shared = _running_totals(pd.factorize(codes * (len(new) + 1) + in_file)[0], ones) > 1
        first = in_file == 1
        return shared, _Twins(int((~first).sum()), int((shared & first).sum()), file_rows)

    def _staged(self, repeats: Array) -> Repeats:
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
        """Return the distinct held digests that start with these words, and how often each is held.

        A row stands in several splits, so its count is the highest that any one split has.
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
    """Select from sorted digests by their first words, and give them any word that they lack."""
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
    """Tell which new digests are held, and return how many of each held one are left over.

    A new row takes `copies` of an equal held one, of which there are `supply`. Earlier rows come
    first, and rows with the same index labels come before those of which one has none.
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
    """Give equal rows one number, and return also where one row of each number stands."""
    order = words[:, 0].argsort()
    differs = np.diff(words.take(order, axis=0), axis=0) != 0
    if (differs.any(axis=1) & ~differs[:, 0]).any():  # The first word nearly always decides.
        order = np.lexsort(words.T[::-1])
        differs = np.diff(words.take(order, axis=0), axis=0) != 0
    is_first = np.append(True, differs.any(axis=1))[: len(words)]
    codes = np.empty(len(words), np.int64)
    codes[order] = is_first.cumsum() - 1
    return codes, order[is_first]


def _running_totals(codes: Array, weights: Array) -> Array:
    """Add to each weight those of the earlier rows with the same code."""
    totals = weights.copy()
    repeated = np.flatnonzero(np.bincount(codes)[codes] > 1)
    order = repeated[codes[repeated].argsort(kind="stable")]
    sums, starts = weights[order].cumsum(), run_starts(codes[order])
    before = (sums - weights[order])[starts]
    totals[order] = sums - before.repeat(np.diff(starts, append=len(order)))
    return totals
