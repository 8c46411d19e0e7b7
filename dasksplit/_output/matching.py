"""Pair new rows with equal held ones, each held row once. A task does so for a range of digests."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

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


@dataclass
class Repeats:
    """The rows to leave out: files with a slot for each partition, and how many each one has."""

    files: list[SlotFile] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)
    examples: dict[int, int] = field(default_factory=dict)  # The first word of one digest.


def find_repeats(
    new: list[SlotFile], held: list[tuple[int, SlotFile]], modes: Array, attempts: FsPath
) -> Repeats:
    """Find the new rows that are held. `modes` says how each partition is compared."""
    # A task holds its share of the new digests whole, but only one file's share of the held ones.
    needed = max(
        2 * sum(file.rows for file in new) // ROWS_AT_ONCE,
        sum(file.rows for _, file in held) // ROWS_AT_ONCE // 8,
    )
    step = max(SLOTS >> needed.bit_length(), 1)
    shares = [range(start, start + step) for start in range(0, SLOTS, step)]
    with named_pass("comparing rows"):
        found = run_each("compare", _Matcher(new, held, modes, attempts), [[s] for s in shares])
    total = Repeats()
    for each in found:
        total.files += each.files
        total.examples = each.examples | total.examples
        for partition, rows in each.rows.items():
            total.rows[partition] = total.rows.get(partition, 0) + rows
    return total


@dataclass(frozen=True, eq=False)
class _Matcher:
    new: list[SlotFile]
    held: list[tuple[int, SlotFile]]
    modes: Array
    attempts: FsPath

    def __call__(self, slots: range) -> Repeats:
        new = np.concatenate([file.read(slots) for file in self.new])
        modes = self.modes[new[:, PARTITION]]
        # Rows that are written nowhere have been counted if their partition is resumed.
        settled = new[(modes == RESUMED) & (new[:, COPIES] == 0)]
        new = new[(modes != IGNORED) & (new[:, COPIES] > 0)]
        repeats = np.concatenate([settled, self._held_among(new, slots)])
        if not len(repeats):
            return Repeats()
        repeats = repeats[repeats[:, PARTITION].argsort(kind="stable")]
        starts = run_starts(repeats[:, PARTITION])
        partitions = repeats[starts, PARTITION].tolist()
        file = SlotFile.write(
            self.attempts, repeats[:, :WORDS], repeats[:, PARTITION], len(self.modes)
        )
        rows, examples = np.diff(starts, append=len(repeats)).tolist(), repeats[starts, 0].tolist()
        return Repeats([file], *(dict(zip(partitions, v, strict=True)) for v in (rows, examples)))

    def _held_among(self, new: Array, slots: range) -> Array:
        if not len(new):
            return new
        firsts = np.sort(new[:, 0])
        held, supply = self._candidates(firsts[run_starts(firsts)], slots)
        if not len(held):
            return new[:0]
        new = new[new[:, PARTITION].argsort(kind="stable")]  # The earliest rows are the repeats.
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
